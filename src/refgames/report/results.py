"""A study's folder of results, as its tables, figures, claims and methods see it."""

import inspect
import pkgutil
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import compress
from operator import methodcaller
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd

from refgames.config.plugins import is_plug_in, with_settings
from refgames.config.sweeps import POINT, Point, label_of
from refgames.config.values import plain
from refgames.jobs.fingerprint import check_reference, code_hashes, fingerprint, users_part
from refgames.jobs.job import Job
from refgames.jobs.modules import is_ours
from refgames.jobs.passing import packed, unpacked
from refgames.jobs.reach import make_importable
from refgames.jobs.receipts import read_receipt, receipt_file
from refgames.runtime.errors import UserError
from refgames.storage.frames import read_csv, read_parquet
from refgames.study.grids import flattened, names_of
from refgames.study.jobs import StudyJobs
from refgames.study.loading import LoadedStudy, load_study
from refgames.study.rows import matches
from refgames.study.steps import Steps

T = TypeVar("T")


class Compared(NamedTuple):
    """A table that two results should agree on. A cell is the runs that differ in their seed alone."""

    rows: pd.DataFrame
    cell: Sequence[str]
    scores: Sequence[str] | None = None
    """The columns that are tested in each cell. By default, all that hold numbers."""
    groups: Sequence[str] = ()
    """Some columns of `cell`. Cells that share them spread alike, and are also tested together."""
    ranked: Sequence[str] = ()
    """Further columns, which leap too much from run to run to be tested in a lone cell."""
    items: str | None = None
    """The column of what each run was measured on, if that is a sample too."""


class Scores(NamedTuple):
    """What a sweep's tables and figure compare. Rows that share a group, a unit and a point are averaged."""

    table: pd.DataFrame
    groups: list[str]
    unit: list[str]
    metrics: list[str]
    note: str
    """Says what a unit is."""
    wins: tuple[str, ...] = ()
    """The metrics that count a unit as won or lost."""


class Results:
    """A study's settings and tables, as its tables, figures and claims get them.

    It shows one point of a sweep, by default the main one, so nothing that is drawn from it can pool over an axis.

    Each table of the study, each setting, and each function that it marks as `derived` is an attribute. Such a
    function may also take the place of any attribute from `answer` on.
    """

    def __init__(self, study: LoadedStudy, folder: Path, point: Point[Any] | None = None, **wanted: Any) -> None:
        self.study, self.folder, self._wanted = study, folder, wanted
        self.aggregates = folder / "aggregates"
        self.swept, self.saved = study.saved(folder)
        self.point = point or self.swept.main
        self.tables = Steps(study, self.point.settings).shown
        self.cache: Path | None = None
        """Where pretrained models are, if it has moved."""

    @staticmethod
    def of(study: LoadedStudy, folder: Path, point: Point[Any] | None = None) -> "Results":
        derived = {
            marked.name: cached_property(methodcaller("call", marked.reference)) for marked in study.all("derived")
        }
        return type("Results", (Results,), derived)(study, folder, point)

    def at(self, point: Point[Any]) -> "Results":
        """The same results at another point of the sweep."""
        return type(self)(self.study, self.folder, point)

    def only(self, **wanted: Any) -> "Results":
        """The same results, with only those rows of each table that `where` would choose."""
        return type(self)(self.study, self.folder, self.point, **wanted)

    def __getattr__(self, name: str) -> Any:
        if name in vars(self).get("tables", ()):
            return self.table(name)
        if "point" in vars(self) and name in names_of(self.point.settings):
            return getattr(self.settings, name)
        return object.__getattribute__(self, name)

    def call(self, function: str, /, **given: Any) -> Any:
        """A parameter's name says what it gets: `results`, a derived value, a table's rows, or a setting."""
        found = pkgutil.resolve_name(function)
        derived = {marked.name for marked in self.study.all("derived") if marked.reference != function}
        arguments = {}
        for name in inspect.signature(found).parameters:
            if name in given:
                arguments[name] = given[name]
            elif name == "results":
                arguments[name] = self
            elif name in derived:
                value = getattr(self, name)
                arguments[name] = value.copy() if isinstance(value, pd.DataFrame) else value
            elif name in self.tables:
                arguments[name] = self.table(name)
            elif name in names_of(self.point.settings):
                arguments[name] = getattr(self.settings, name)
        return found(**arguments)

    def table(self, name: str) -> pd.DataFrame:
        """Its rows at this point. They carry what a measure needs to notice a run that is missing from them."""
        rows = self.at_every_point(name)
        if self.point.values:
            rows = rows[rows[POINT] == self.point.label].loc[:, POINT:].drop(columns=POINT).reset_index(drop=True)
        rows = where(rows, **{column: values for column, values in self._wanted.items() if column in rows})
        planned = [plain(flattened(run)) for run in self.tables[name].grid.runs] if name in self.tables else []
        axes = [*planned[0]] if planned else []
        present = set(rows[axes].astype(object).where(rows[axes].notna(), None).itertuples(index=False, name=None))
        rowless = [run for run in planned if run and tuple(run.values()) not in present]
        rows.attrs = {"coordinates": axes, "rowless": rowless, "seeds": rows["seed"].nunique() if "seed" in rows else 0}
        return rows

    def at_every_point(self, name: str) -> pd.DataFrame:
        """The rows of a table. In a sweep, the column `point` has the label of each."""
        exact, readable = self.aggregates / f"{name}.parquet", self.folder / f"{name}.csv"
        return read_csv(readable) if readable.is_file() and not exact.is_file() else read_parquet(exact)

    def has(self, name: str) -> bool:
        """Whether they hold that table. Those of an earlier version of the study may not."""
        return (self.aggregates / f"{name}.parquet").is_file() or (self.folder / f"{name}.csv").is_file()

    def runs_of(self, step: str) -> list[tuple[dict[str, Any], Point[Any], Job]]:
        return StudyJobs.of_results(self.study, self.folder.parent, self.swept).runs(step)

    def job(self, step: str, /, **coordinates: Any) -> Job:
        """The job of the run with these coordinates. One that has a single value may be left out."""
        return the_run(self.runs_of(step), step, coordinates)[1]

    @contextmanager
    def opening(self, job: Job) -> Iterator[dict[str, Any]]:
        """Gives a finished job's settings, and the paths of its files. Meanwhile its plug-ins can be loaded."""
        receipt = receipt_file(job.folder, job.step, job.key)
        trained = read_receipt(receipt).get("call", {}).get("code", {}) if receipt.is_file() else {}
        for name in users_part(job.loads):
            if not is_plug_in(name) or name.endswith("__name__"):
                continue
            check_reference(name)
            make_importable((name,))
            if name in trained and trained[name] != fingerprint(code_hashes((name,))):
                warnings.warn(f"{name} has changed since it was trained, and may say other things", stacklevel=4)
        files = {name: job[name].paths[0] for name in job.writes}
        with with_settings(job.plug_ins):
            yield unpacked(packed({**job.settings, **job.unchecked, **files}))

    @cached_property
    def settings(self) -> Any:
        """With the classes of the study's file, and not with those that were made to plan it."""
        return unpacked(packed(self.point.settings))

    @property
    def configuration(self) -> str:
        name, preset = self.saved["name"], self.saved["preset"]
        if not is_ours(self.study.reference):  # no preset says anything of it
            return f"Configuration {name}"
        return f"Preset {preset}" if name == preset else f"Configuration {name}, on preset {preset}"

    def stamp(self, whole_sweep: bool = False) -> str:
        """The line that says what a table or a figure was drawn from."""
        if whole_sweep:
            return f"{self.configuration}: a sweep over {counted(len(self.swept.points), 'combination')} of settings."
        origin = f"{self.configuration}, at {self.point.label}" if self.point.values else self.configuration
        return f"{origin}: {self.extent}." if self.extent else f"{origin}."

    answer = ""
    """What these results say to the study's question, for a reader who knows none of its terms."""
    shortfall: str | None = None
    """Why these results cannot decide the study's claims, if they cannot."""
    caveats: Sequence[str] = ()
    other_judges: Mapping[str, Mapping[str, Any]] = {}
    """For a claim, these results as each further judge sees them. Their verdicts stand beside the ledger's own."""

    @property
    def for_claims(self) -> "Results":
        """These results as the ledger may see them."""
        return self

    @property
    def sample(self) -> tuple[int, str]:
        """How many there are of what its intervals are over, and what that is."""
        seeds = getattr(self.point.settings, "seeds", None)
        return (len(set(seeds)), "seeds") if isinstance(seeds, list) else (1, "times the runs")

    @property
    def extent(self) -> str:
        """How much was run, in a few words."""
        count, unit = self.sample
        return counted(count, "seed") if unit == "seeds" else ""

    @property
    def scores(self) -> Scores:
        """What a sweep compares. Unless a study says otherwise, the numbers of its last table that has any."""
        for name in reversed(self.tables):
            rows = self.at_every_point(name)
            cell = [column for column in self.table(name).attrs["coordinates"] if column != "seed"]
            metrics = [column for column in rows.select_dtypes(["number", "bool"]) if column not in (*cell, "seed")]
            if metrics and "transcript" not in rows:
                break
        labels = [label_of(run) or "all" for run in rows[cell].to_dict("records")] or "all"
        rows = rows.assign(Runs=labels, seed=rows.get("seed", 0))
        return Scores(rows, ["Runs"], ["seed"], metrics, "The unit is a seed, with the mean of its rows.")

    @property
    def compared(self) -> dict[str, Compared]:
        """What `refgames compare` sets against another run's, by a name. Unless a study says otherwise, every table."""
        found = {}
        for name in filter(self.has, self.tables):
            rows, step = self.table(name), self.tables[name]
            # A step that gathers other jobs returns their conditions as columns.
            gathers = step.gathers or step.options["by"] is not None
            words = rows.select_dtypes(exclude=["number", "bool"]) if gathers else []
            found[name] = Compared(rows, [*dict.fromkeys([*rows.attrs["coordinates"], *words])])
        return found


def read_results(study: str, results: Path) -> Results:
    """The results of the study that a reference names, with its file imported."""
    loaded = load_study(study)
    pkgutil.resolve_name(loaded.reference)  # before any of its other modules, as in a step
    return Results.of(loaded, results / loaded.name)


def where(table: pd.DataFrame, **wanted: object) -> pd.DataFrame:
    """The rows with these values. A list or a tuple allows any of its own."""
    fits = [table[name].isin(value if isinstance(value, list | tuple) else [value]) for name, value in wanted.items()]
    return table[np.logical_and.reduce(fits)] if fits else table


def counted(count: int, noun: str) -> str:
    """A number with its noun, as `counted(2, "run")` gives "2 runs"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def the_run(
    runs: Sequence[tuple[dict[str, Any], Point[Any], Job]], step: str, wanted: Mapping[str, Any]
) -> tuple[dict[str, Any], Job]:
    """The coordinates and the job of the run that is wanted, among those of a step."""
    if not runs:
        raise UserError(f"the study has no run of a step {step}")
    options = [(flattened(plain(run), ".") | point.values, (run, job)) for run, point, job in runs]
    return the_one("run", options, flattened(plain(wanted), "."))


def the_one(noun: str, options: Sequence[tuple[Mapping[str, Any], T]], wanted: Mapping[str, Any]) -> T:
    """The option whose coordinates are wanted. `agents.hidden` may be spelt `agents_hidden`, or `hidden`."""
    names = list(options[0][0])
    for key, value in wanted.items():
        meant = [name for name in names if key in (name, name.replace(".", "_"))]
        meant = meant or [name for name in names if key == name.rpartition(".")[2]]
        if len(meant) != 1:
            raise UserError(f"{key} names no one coordinate of a {noun}: use {', '.join(meant or names)}")
        offered = [coordinates[meant[0]] for coordinates, _ in options]
        options = [*compress(options, matches(pd.Series(offered), value))]
        if not options:
            raise UserError(f"no {noun} has {key}={value!r}: use one of {', '.join(map(repr, dict.fromkeys(offered)))}")
    if open_names := [name for name in names if len({coordinates[name] for coordinates, _ in options}) > 1]:
        raise UserError(f"{len(options)} {noun}s fit: say which {' and '.join(open_names)}")
    return options[0][1]
