"""Every job of one study: those of its steps, the one that joins their tables, and those that draw from them."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, Self

from refgames.config.sweeps import Point, Sweep, as_yaml
from refgames.config.values import layout, plain
from refgames.jobs.job import AFTER, Job, Output, with_earlier
from refgames.jobs.naming import name_jobs
from refgames.runtime.errors import UserError
from refgames.study.declarations import Setup
from refgames.study.exhibits import FORMATS, Exhibit
from refgames.study.grids import Coordinates
from refgames.study.loading import SAVED_SETTINGS, LoadedStudy
from refgames.study.running import RETURNED
from refgames.study.step_jobs import StepJobs, code_in
from refgames.study.steps import Steps

_FAMILY_SECONDS = {"tables": 3, "tests": 10}  # the tests take far longer, and so are a job of their own


class StudyJobs:
    def __init__(self, study: LoadedStudy, sweep: Sweep[Any], setup: Setup) -> None:
        self.study, self.sweep = study, sweep
        named = {key: getattr(study.declared, key).replace("{study}", study.name) for key in ("rules", "work")}
        self.setup = setup._replace(**named)
        self._job = partial(Job, folder=setup.results)
        self._points = [(point, StepJobs(Steps(study, point.settings), self.setup)) for point in sweep.points]
        self.computing = name_jobs([(point, self._last(point, jobs)) for point, jobs in self._points], setup.results)
        self.joining = self._join()

    @classmethod
    def of_results(cls, study: LoadedStudy, results: Path, sweep: Sweep[Any] | None = None) -> Self:
        """Those that made a results folder, to find their files."""
        return cls(study, sweep or study.saved(results / study.name)[0], Setup(results))

    def runs(self, step: str) -> list[tuple[Coordinates, Point[Any], Job]]:
        """Each run of the step, with its point of the sweep and its job."""
        return [(run, point, job) for point, jobs in self._points for run, job in jobs.runs[step]]

    @property
    def warnings(self) -> list[str]:
        of_steps = {warning for _, jobs in self._points for warning in jobs.warnings}
        return [*self.study.declared.warnings(self.sweep, self.setup), *sorted(of_steps)]

    @property
    def prechecks(self) -> Iterator[Job]:
        """They are no jobs of their own, and run within one that all studies share."""
        if self.study.declared.rehearsed:
            settings = {"reference": self.study.reference, "settings": plain(self.sweep.main.settings)}
            downloads = [read for job in self.computing for read in job.made_inputs if read.job.is_download]
            yield Job(
                "",
                self.study.reference,
                "refgames.study.rehearsal:rehearse",
                {},
                settings,
                {AFTER: downloads},
                unchecked={"given": self.sweep.main.given or {}, "cache": self.setup.cache},
                loads=tuple(dict.fromkeys(marked.module for marked in self.study.marked)),
            )
        for _, jobs in self._points:
            yield from (job for marked in self.study.all("precheck") for job in jobs.of(jobs.steps[marked.name]))

    def _last(self, point: Point[Any], jobs: StepJobs) -> list[Job]:
        """A job whose files have no place for a key is made for the main point alone."""
        steps = [step for step in jobs.steps.values() if step.marked.kind == "step" and not step.options["lazy"]]
        planned = [job for step in steps for job in jobs.of(step)]
        planned += self.study.declared.plan(point.settings, self.setup)
        for job in with_earlier([job for job in planned if job.training]):
            job.feeds_training = RETURNED in job.writes and not job.training
        return [job for job in planned if point is self.sweep.main or job.has_key]

    def _join(self) -> Job:
        name = self.study.name
        files = []
        parts: dict[Job, Coordinates] = {}  # each with its point of the sweep
        for point, jobs in self._points:
            for table, step in jobs.steps.shown.items():
                for form in step.tables.get(table, ("csv", "parquet")):
                    files.append(f"{name}/{table}.csv" if form == "csv" else f"{name}/aggregates/{table}.parquet")
                parts |= dict.fromkeys(jobs.of(step), point.values)
        if not files:
            raise UserError(f"{self.study.reference} has no results: add a step that returns a dict of numbers")
        values = [job for job in parts if not job.through.tables]  # which may hold anything of the user's
        return self._job(
            f"join_{name}",
            "",
            "refgames.report.joining:join_points",
            {"joined": [*dict.fromkeys(files)]},
            {"points": [*parts.values()]},
            {"parts": [job[RETURNED] for job in parts]},
            loads=tuple(dict.fromkeys(code for job in values for code in job.loads)),
            memory_mb=max([2000 + 20 * sum(job.disk_mb for job in parts), *(job.memory_mb for job in values)]),
            seconds=2 + len(parts) / 100,
        )

    @property
    def aggregates(self) -> list[Output]:
        """What its jobs write into its own folder. That is all that its tables, figures and claims may read."""
        outputs = (Output(job, name) for job in (*self.computing, self.joining) for name in job.writes)
        return [output for output in outputs if output.pattern.startswith(f"{self.study.name}/")]

    def drawing(self, name: str, preset: str, style: Path | None = None) -> Iterator[Job]:
        """The saved settings follow the aggregates, so that they never describe older ones."""
        study, settings = self.study, self.sweep.main.settings
        pictures = [output for output in self.aggregates if output.is_folder]
        tables = [output for output in self.aggregates if not output.is_folder]
        saving = self._job(
            "save_settings",
            study.name,
            "refgames.report.saving:save_settings",
            {"file": f"{{key}}/{SAVED_SETTINGS}"},
            {
                "name": name,
                "preset": preset,
                "study": study.reference,
                "settings": plain(settings),
                "axes": self.sweep.axes,
            },
            {AFTER: tables},
            layout=layout(dict(settings)),
            unchecked={"given": as_yaml(self.sweep.given)},
            is_local=True,
        )
        yield saving

        # What is drawn may take derived values and settings, and call their methods.
        shared = [study.on_import, *(marked.reference for marked in study.all("derived")), *code_in(dict(settings))]

        def job(step: str, key: str, stage: str, writes: Any, loads: list[str], reads: Any, **settings: Any) -> Job:
            return self._job(
                step,
                key,
                f"refgames.report.stages:{stage}",
                writes,
                settings,
                {**reads, AFTER: [saving["file"], *tables, *reads.get(AFTER, [])]},
                unchecked={"study": study.reference, "results": self.setup.results},
                loads=tuple(dict.fromkeys([*shared, *loads])),
                is_tidy=True,
                memory_mb=4000,
                seconds=3,
                disk_mb=0.2,
            )

        families: dict[str, list[Exhibit]] = {}
        for exhibit in study.exhibits(self.sweep):
            if exhibit.kind == "table":
                families.setdefault("tests" if exhibit.prominence == "test" else "tables", []).append(exhibit)
            else:
                reads = {"style": style if exhibit.kind == "figure" else None, AFTER: pictures if exhibit.needs else []}
                files: Any = {"files": [f"{{key}}.{suffix}" for suffix in FORMATS[exhibit.kind]]}
                step = f"draw_{exhibit.kind}"
                yield job(step, exhibit.stem, step, files, [exhibit.function], reads, exhibit=exhibit)
        for family, members in families.items():
            step = f"write_{study.name}_{family}"
            files = {"files": [path for table in members for path in table.paths], "for_page": f"work/page/{step}.json"}
            writing = job(step, "", "write_tables", files, [table.function for table in members], {}, exhibits=members)
            writing.seconds = _FAMILY_SECONDS[family]
            yield writing
        claims = [claim.reference for claim in study.all("claim")]
        judging = job("judge_claims", study.name, "judge_claims", {"verdicts": "{key}/claims.json"}, claims, {})
        judging.sources = {"rules": [claim.text for claim in study.all("claim")]}  # no hash of code has docstrings
        yield judging
