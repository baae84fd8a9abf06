"""Every job of a configuration, and the check that its results folder is not another configuration file's."""

import os
from collections.abc import Collection
from dataclasses import replace
from importlib import metadata
from pathlib import Path
from typing import Any

from refgames.commands.configuration import Config
from refgames.config.sweeps import with_values
from refgames.config.values import plain
from refgames.jobs.fingerprint import check_reference, fingerprint, users_part
from refgames.jobs.freshness import survey
from refgames.jobs.job import AFTER, FIRST, Job, Output
from refgames.jobs.passing import packed
from refgames.jobs.receipts import job_name, receipt_file
from refgames.report.table import macro_name
from refgames.runtime.errors import UserError
from refgames.storage.digests import Selection
from refgames.storage.files import read_if_there, write_json
from refgames.study.exhibits import Exhibit
from refgames.study.jobs import StudyJobs


class Plan:
    def __init__(self, config: Config) -> None:
        self.config, self.results = config, config.results
        self.studies = {
            name: StudyJobs(study, config.sweeps[name], config.setup) for name, study in config.known.items()
        }
        style = Path(config.style) if config.style else None
        self.drawing = {
            name: [*jobs.drawing(config.name, config.extends, style)] for name, jobs in self.studies.items()
        }
        self.prechecks = self._prechecks()
        owners: dict[str, str] = {}
        for name, study in self.studies.items():
            for job in (job for job in study.computing if not job.is_download):
                if (other := owners.setdefault(job.step, name)) != name:
                    raise UserError(f"the studies {other} and {name} both have a rule {job.step}: rename the step")
                job.waits = [*job.waits, *(check["passed"] for check in self.prechecks)]

    def exhibits(self, studies: Collection[str]) -> list[Exhibit]:
        return [exhibit for name in studies for exhibit in self.config.known[name].exhibits(self.config.sweeps[name])]

    def jobs_of(self, study: str) -> list[Job]:
        return [*self.studies[study].computing, self.studies[study].joining, *self.drawing[study]]

    def jobs(self, wanted: Collection[str], among: Collection[str] | None = None) -> list[Job]:
        """The page, the ledger and the provenance cover the `wanted` studies, and any other that is finished."""

        def is_finished(study: str) -> bool:
            if not receipt_file(self.results, "judge_claims", study).exists():
                return False
            states = survey(self.jobs_of(study), self.results, self.config.keep_weights)
            return all(state.status == "done" or state.job.is_download for state in states)

        names = [name for name in self.studies if among is None or name in among]
        shown = [name for name in names if name in wanted or is_finished(name)]
        first_with: dict[str, str] = {}
        for later in (claim.options["id"] for name in shown for claim in self.config.known[name].all("claim")):
            if (first := first_with.get(macro_name(later))) == later:
                raise UserError(f"the claims {first} and {later} share a ledger: give yours another id")
            if first:
                raise UserError(f"the claims {first} and {later} would share their commands in LaTeX: change one id")
            first_with[macro_name(later)] = later
        return [*self.prechecks, *(job for name in names for job in self.jobs_of(name)), *self._summary(shown, wanted)]

    def _prechecks(self) -> list[Job]:
        every = (check for study in self.studies.values() for check in study.prechecks)
        checks = {fingerprint([check.function, plain(check.conditions)]): check for check in every}.values()
        if not checks:
            return []
        loads = tuple(sorted({name for check in checks for name in check.code if not name.endswith(":__name__")}))
        for reference in users_part(loads):
            check_reference(reference)
        models = [model for check in checks for model in check.named_inputs]
        job = Job(
            "try_plug_ins",
            "",
            "refgames.study.rehearsal:try_plug_ins",
            {"passed": "work/plug_ins.json"},
            {"checks": [{"subject": check.name, **plain(check.conditions)} for check in checks]},
            {AFTER: models},
            unchecked={"calls": [packed((check.stage, {**check.settings, **check.unchecked})) for check in checks]},
            loads=loads,
            is_local=not models,
            memory_mb=max(check.memory_mb for check in checks),
            seconds=1 + 15 * len(models),
            folder=self.results,
        )
        return [job]

    def _summary(self, shown: list[str], wanted: Collection[str]) -> list[Job]:
        config, folder = self.config, self.results

        def made(step: str, name: str) -> list[Output]:
            return [job[name] for study in shown for job in self.drawing[study] if job.step.startswith(step)]

        def paths(outputs: list[Output]) -> list[Path]:
            return [path for output in outputs for path in output.paths]

        unwanted = {job for study in shown if study not in wanted for job in self.jobs_of(study)}

        def job(step: str, stage: str, writes: Any, settings: Any, read: list[Output], **reads: Output) -> Job:
            """It finds the studies' files by itself, since one that is only shown must not be asked for."""
            found = Selection(folder, [str(path.relative_to(folder)) for path in paths(read)])
            inputs: Any = {**reads, AFTER: found, FIRST: [output for output in read if output.job not in unwanted]}
            return Job(step, "", f"refgames.report.{stage}", writes, settings, inputs, is_local=True, folder=folder)

        verdicts, for_page = made("judge_claims", "verdicts"), made("write_", "for_page")
        files = {"ledger": "claims.csv", "numbers": "numbers.tex"}
        ledger = job("write_ledger", "ledger:write_ledger", files, {"verdicts": paths(verdicts)}, verdicts)
        products = [output for name in shown for output in self.studies[name].aggregates if not output.is_folder]
        products += [*made("save_settings", "file"), *made("write_", "files"), ledger["ledger"], ledger["numbers"]]
        trainings = (computed for name in shown for computed in self.studies[name].computing if computed.training)
        axes = {f"{name}.{axis}": values for name in shown for axis, values in config.sweeps[name].axes.items()}
        settings = {
            "config": with_values(config.model_dump(exclude={*config.known} - {*shown}, context="shown"), axes),
            "studies": shown,
            "products": paths(products),
            "snakemake": metadata.version("snakemake"),
            "quoted": {name: config.known[name].declared.provenance for name in shown},
            "training_code": {
                job_name(receipt_file(folder, training.step, training.key)): fingerprint(training.call["code"])
                for training in trainings
                if config.keep_weights
            },
        }
        provenance = job(
            "write_provenance", "provenance:write_provenance", {"provenance": "provenance.json"}, settings, products
        )
        abouts = {name: config.known[name].about for name in shown}
        # The page runs none of a user's code, and a family's coordinates may be of their classes.
        exhibits = [replace(exhibit, arguments={}) for exhibit in self.exhibits(shown)]
        settings = {"exhibits": exhibits, "abouts": abouts, "tables": paths(for_page)}
        read, record = [*verdicts, *for_page], provenance["provenance"]
        page = job("write_page", "page:write_page", {"page": "index.html"}, settings, read, provenance=record)
        read, settings = [*read, *made("draw_", "files")], settings | {"whole": True}
        report = job("write_report", "page:write_page", {"page": "report.html"}, settings, read, provenance=record)
        page.loads = report.loads = tuple(about["section"] for about in abouts.values() if about["section"])
        return [ledger, provenance, page, report]


def _owner_file(config: Config) -> Path:
    return config.results / "work" / "owner.json"


def _as_owner(config: Config) -> dict[str, str]:
    settings = fingerprint([sweep.written() for sweep in config.sweeps.values()])
    return {"name": config.name, "file": os.path.relpath(config.file.resolve()), "settings": settings}


def check_owner(config: Config) -> bool:
    """A results folder belongs to the file that first wrote to it. One that asks for the same results may share it.

    Returns whether this file is the owner. One that has moved takes its folder along, and a copy has another name.
    """
    owner, candidate = read_if_there(_owner_file(config)), _as_owner(config)
    if owner.get("name") != config.name or owner["file"] == candidate["file"] or not Path(owner["file"]).exists():
        return True
    if owner["settings"] != candidate["settings"]:
        raise UserError(
            f"{config.results} holds the results of {owner['file']}: give {candidate['file']} a `name` of its own, "
            f"or hand the folder over by deleting {_owner_file(config)}"
        )
    return False


def claim_folder(config: Config) -> None:
    if check_owner(config):
        write_json(_owner_file(config), _as_owner(config))
