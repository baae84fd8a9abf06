"""Every job of one study: those that it plans, the one that joins their tables, and those that draw from them."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, Self

from refgames.config.plugins import short_name
from refgames.config.sweeps import Point, Sweep, as_yaml
from refgames.config.values import layout, plain
from refgames.jobs.job import AFTER, Job, Output, with_earlier
from refgames.jobs.naming import name_jobs
from refgames.runtime.errors import UserError
from refgames.study.declarations import FORMATS, Exhibit, Precheck, Setup
from refgames.study.loading import SAVED_SETTINGS, LoadedStudy
from refgames.study.steps import code_in, schedule_in, shown_steps, step_jobs, steps_of

_STAGES = "refgames.report.stages"
_FAMILY_SECONDS = {"tables": 3, "tests": 10}  # the tests take far longer, and so are a job of their own


class StudyJobs:
    def __init__(self, study: LoadedStudy, sweep: Sweep[Any], setup: Setup) -> None:
        self.study, self.sweep, self.setup = study, sweep, setup
        self._job = partial(Job, folder=setup.results)
        self.prechecks: list[tuple[Precheck, dict[str, Any]]] = []
        """Each with the settings of its plug-ins."""
        self._shown: list[tuple[Point[Any], Job]] = []
        """The jobs of the steps whose rows are results."""
        planned = [(point, self._plan(point)) for point in sweep.points]
        self.computing = name_jobs(planned, setup.results)
        self.joining = self._join(planned)
        if steps_of(study.reference):
            arguments = {"point": sweep.main.portable, "cache": setup.cache}
            downloads = [each for job in self.computing for each in job.made_inputs if each.job.is_download]
            loads = tuple(dict.fromkeys(each.module for each in study.marked))
            rehearsal = Precheck(study.reference, "refgames.study.rehearsal:rehearse", arguments, loads, downloads)
            self.prechecks.append((rehearsal, {}))

    @property
    def warnings(self) -> Iterator[str]:
        yield from self.study.declared.warnings(self.sweep, self.setup)
        for step in steps_of(self.study.reference).values():
            if line := schedule_in(step, self.sweep.main.settings):
                cause = f"may use {step.marked.options['longer']} for more than when to stop (line {line})"
                yield str(step.marked.fault(f"{cause}, so in spite of `longer`, another length trains from the start"))

    @classmethod
    def of_results(cls, study: LoadedStudy, results: Path, sweep: Sweep[Any] | None = None) -> Self:
        """Those that made a results folder, to find their files."""
        return cls(study, sweep or study.saved(results / study.name)[0], Setup(results))

    def _plan(self, point: Point[Any]) -> list[Job]:
        """A job whose files have no place for a key is made for the main point alone."""
        by_step = step_jobs(self.study, point, self.setup)
        self._shown += [(point, job) for name in shown_steps(self.study) for job in by_step[name]]
        planned: list[Any] = [job for jobs in by_step.values() for job in jobs]
        planned += self.study.declared.plan(point.settings, self.setup)
        given = getattr(point.settings, "plug_ins", {})

        def settings_of(loads: tuple[str, ...]) -> dict[str, Any]:
            return {name: given[name] for name in map(short_name, loads) if name in given}

        self.prechecks += [(each, settings_of(each.loads)) for each in planned if isinstance(each, Precheck)]
        jobs = [each for each in planned if isinstance(each, Job)]
        jobs = [job for job in jobs if point is self.sweep.main or job.has_key]
        for job in with_earlier(jobs):
            job.plug_ins = settings_of(job.loads)
        return jobs

    def _join(self, planned: list[tuple[Point[Any], list[Job]]]) -> Job:
        shown = [file for name in shown_steps(self.study) for file in (f"{name}.csv", f"aggregates/{name}.parquet")]
        if not (files := [*shown, *self.study.declared.joined(self.sweep.main.settings)]):
            raise UserError(f"{self.study.reference} has no results: add a step that returns a dict of numbers")
        parts = [(point, job) for point, jobs in planned for job in jobs if "tables" in job.writes]
        outputs = [*(job["tables"] for _, job in parts), *(job["value"] for _, job in self._shown)]
        parts += self._shown
        return self._job(
            f"join_{self.study.name}",
            "",
            f"{_STAGES}:join_points",
            {"joined": [f"{self.study.name}/{file}" for file in files]},
            {"points": [point.values for point, _ in parts]},
            {"parts": outputs},
            unchecked={"study": self.study.reference},
            loads=tuple(dict.fromkeys(name for _, job in self._shown for name in job.loads)),
            memory_mb=max(
                [2000 + 20 * sum(job.disk_mb for _, job in parts), *(job.memory_mb for _, job in self._shown)]
            ),
            seconds=2,
        )

    @property
    def aggregates(self) -> list[Output]:
        """What its jobs write into its own folder. That is all that its tables, figures and claims may read."""
        outputs = (job[name] for job in (*self.computing, self.joining) for name in job.writes)
        own = self.setup.results / self.study.name
        return [each for each in outputs if each.paths[0].is_relative_to(own)]

    def drawing(self, name: str, preset: str, style: Path | None = None) -> Iterator[Job]:
        """The saved settings follow the aggregates, so that they never describe older ones."""
        study, results = self.study, self.setup.results
        pictures = [each for each in self.aggregates if each.is_folder]
        tables = [each for each in self.aggregates if each not in pictures]
        swept = {"settings": plain(self.sweep.main.settings), "axes": self.sweep.axes}
        saved = {"name": name, "preset": preset, "study": study.reference, **swept}
        writes, stage = {"file": f"{{key}}/{SAVED_SETTINGS}"}, f"{_STAGES}:save_settings"
        saving = self._job("save_settings", study.name, stage, writes, saved, {AFTER: tables}, is_local=True)
        saving.unchecked = {"given": as_yaml(self.sweep.given)}
        saving.sources = {"layout": layout(dict(self.sweep.main.settings))}
        yield saving

        # What is drawn from steps may take settings, and call their methods.
        sections = [study.on_import, *code_in(dict(self.sweep.main.settings))] if steps_of(study.reference) else []

        def job(step: str, key: str, stage: str, writes: Any, loads: list[str], reads: Any, **settings: Any) -> Job:
            return self._job(
                step,
                key,
                f"{_STAGES}:{stage}",
                writes,
                settings,
                {**reads, AFTER: [saving["file"], *tables, *reads.get(AFTER, [])]},
                unchecked={"study": study.reference, "results": results},
                loads=tuple(dict.fromkeys([study.declared.reader, *loads, *sections])),
                is_tidy=True,
                memory_mb=4000,
                seconds=3,
                disk_mb=0.2,
            )

        families: dict[str, list[Exhibit]] = {}
        for each in study.exhibits(self.sweep):
            if each.kind == "table":
                families.setdefault("tests" if each.prominence == "test" else "tables", []).append(each)
            else:
                reads = {"style": style if each.kind == "figure" else None, AFTER: pictures if each.needs else []}
                files: Any = {"files": [f"{{key}}.{suffix}" for suffix in FORMATS[each.kind]]}
                step = f"draw_{each.kind}"
                yield job(step, each.stem, step, files, [each.function], reads, exhibit=each)
        for family, own in families.items():
            step = f"write_{study.name}_{family}"
            files = {"files": [path for each in own for path in each.paths], "for_page": f"work/page/{step}.json"}
            writing = job(step, "", "write_tables", files, [each.function for each in own], {}, exhibits=own)
            writing.seconds = _FAMILY_SECONDS[family]
            yield writing
        claims = [each.reference for each in study.all("claim")]
        judging = job("judge_claims", study.name, "judge_claims", {"verdicts": "{key}/claims.json"}, claims, {})
        judging.sources = {"rules": [claim.text for claim in study.all("claim")]}  # no hash of code has docstrings
        yield judging
