"""Reading results: a study's folder as its tables, figures and claims see it, and the whole as `open_results` does."""

import inspect
import pkgutil
import warnings
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from functools import cached_property
from itertools import compress
from os import PathLike
from pathlib import Path
from typing import Any, Generic, NamedTuple, Self, TypeVar

import numpy as np
import pandas as pd

from refgames.config.plugins import is_plug_in, with_settings
from refgames.config.sweeps import POINT, Point, S, label_of, restored
from refgames.config.values import plain
from refgames.jobs.fingerprint import check_reference, code_hashes, fingerprint
from refgames.jobs.job import Job, Output
from refgames.jobs.reach import make_importable
from refgames.jobs.receipts import read_receipt, receipt_file
from refgames.report.agreement import Agreement, compare_runs, joined
from refgames.report.ledger import COLUMNS
from refgames.runtime.errors import UserError
from refgames.storage.files import read_json
from refgames.storage.frames import read_csv, read_parquet
from refgames.study.jobs import StudyJobs
from refgames.study.loading import OURS, SAVED_SETTINGS, LoadedStudy, load_study, studies_in
from refgames.study.rows import matches
from refgames.study.steps import grid, shown_steps

T = TypeVar("T")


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


class StudyResults(Generic[S]):
    """Reads aggregates alone, so nothing that is drawn from it can need a model or a corpus.

    It shows one point of a sweep, by default the main one, so nothing that is drawn from it can pool over an axis.
    """

    answer: Any = ""
    """What these results say to the study's question, for a reader who knows none of its terms."""
    shortfall: Any = None
    """Why these results cannot decide the study's claims, if they cannot."""

    def __init__(self, study: LoadedStudy, folder: Path, point: Point[S] | None = None) -> None:
        self.study, self.folder, self.aggregates = study, folder, folder / "aggregates"
        self.swept, self.saved = study.saved(folder)
        self.point: Point[S] = point or self.swept.main
        self.settings, self.steps = self.point.settings, shown_steps(study)

    def call(self, function: str, /, **arguments: Any) -> Any:
        """A table, figure or claim. A parameter's name says what it gets: `results`, a step's rows, or a setting."""
        found = pkgutil.resolve_name(function)
        named = inspect.signature(found).parameters
        offered = {"results": self, **arguments} | {name: self._rows(name) for name in named if name in self.steps}
        if self.steps and named.keys() - offered.keys():
            # With the classes of the study's file, and not with those that were made to plan it.
            model = pkgutil.resolve_name(self.study.reference).settings
            offered = dict(restored(model, **self.point.portable).main.settings) | offered
        return found(**{name: offered[name] for name in named if name in offered})

    def _rows(self, step: str) -> pd.DataFrame:
        """They carry what a measure needs to notice a run that is missing from them."""
        rows, axes = self.aggregate(step), list(self.steps[step].axes)
        present = set(rows[axes].astype(object).where(rows[axes].notna(), None).itertuples(index=False, name=None))
        planned = plain([*grid(self.steps[step], self.settings)]) if axes else []
        rowless = [at for at in planned if tuple(at.values()) not in present]
        seeds = rows["seed"].nunique() if "seed" in rows else 0
        rows.attrs = {"coordinates": axes, "rowless": rowless, "seeds": seeds}
        return rows

    def aggregate(self, name: str) -> pd.DataFrame:
        return self._own(read_parquet(self.aggregates / f"{name}.parquet"))

    def table(self, name: str) -> pd.DataFrame:
        """A CSV file, without the columns that a sweep put before its own."""
        table = read_csv(self.folder / name)
        return self._own(table.loc[:, POINT:] if self.point.values else table)

    def _own(self, table: pd.DataFrame) -> pd.DataFrame:
        if not self.point.values:
            return table
        return table[table[POINT] == self.point.label].drop(columns=POINT).reset_index(drop=True)

    def scores(self) -> Scores:
        """At every point of the sweep. Unless a study says otherwise, they are of its last step that has any."""
        for name, step in reversed(self.steps.items()):
            rows, cell = (
                read_parquet(self.aggregates / f"{name}.parquet"),
                [each for each in step.axes if each != "seed"],
            )
            metrics = [column for column in rows.select_dtypes(["number", "bool"]) if column not in (*cell, "seed")]
            if metrics and "transcript" not in rows:
                break
        labels = [label_of(each) or "all" for each in rows[cell].to_dict("records")] or "all"
        rows = rows.assign(Runs=labels, seed=rows.get("seed", 0))
        return Scores(rows, ["Runs"], ["seed"], metrics, "The unit is a seed, with the mean of its rows.")

    def agreement(self, other: Self) -> Agreement | None:
        """How far another run's results are the same. None if they share no cell."""
        parts = {}
        for name, step in self.steps.items():
            if (other.aggregates / f"{name}.parquet").is_file():
                ours, theirs = self.aggregate(name), other.aggregate(name)
                # A step that gathers other jobs returns their conditions as columns.
                words = ours.select_dtypes(exclude=["number", "bool"]) if step.gathers else []
                parts[name] = compare_runs(ours, theirs, [*dict.fromkeys([*step.axes, *words])])
        return joined(parts)

    def for_claims(self) -> Self:
        """As the ledger may see them."""
        return self

    def other_judges(self, claim: str) -> dict[str, Any]:
        """These results as each further judge sees them, by its name. Their verdicts stand beside the ledger's own."""
        return {}

    @property
    def sample(self) -> tuple[int, str]:
        """How many there are of what its intervals are over, and what that is."""
        seeds = getattr(self.settings, "seeds", None)
        return (len(set(seeds)), "seeds") if isinstance(seeds, list) else (1, "times the runs")

    @property
    def configuration(self) -> str:
        name, preset = self.saved["name"], self.saved["preset"]
        if self.study.name not in OURS:
            return f"Configuration {name}"
        return f"Preset {preset}" if name == preset else f"Configuration {name}, on preset {preset}"

    @property
    def origin(self) -> str:
        return f"{self.configuration}, at {self.point.label}" if self.point.values else self.configuration

    @property
    def stamp(self) -> str:
        """The line that says what a table or a figure was drawn from."""
        seeds = getattr(self.settings, "seeds", None)
        return f"{self.origin}: {counted(len(set(seeds)), 'seed')}." if isinstance(seeds, list) else f"{self.origin}."

    def stamp_of(self, whole_sweep: bool) -> str:
        if not whole_sweep:
            return self.stamp
        return f"{self.configuration}: a sweep over {counted(len(self.swept.points), 'combination')} of settings."

    @property
    def caveats(self) -> list[str]:
        said = f"The verdicts, and all but the sweep's own tables and figure, are for {self.point.label} alone."
        return [said] if self.point.values else []


def where(table: pd.DataFrame, **wanted: object) -> pd.DataFrame:
    """The rows with these values. A list or a tuple allows any of its own."""
    fits = [table[name].isin(own if isinstance(own, list | tuple) else [own]) for name, own in wanted.items()]
    return table[np.logical_and.reduce(fits)] if fits else table


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def open_results(folder: str | PathLike[str], cache: str | PathLike[str] | None = None) -> Any:
    """`cache` is where pretrained models are, if it has moved."""
    parts = (pkgutil.resolve_name(opened) for name in OURS if (opened := load_study(name).declared.opened))
    return type("Results", tuple(parts), {})(Path(folder).expanduser(), cache and Path(cache))


class OpenFolder:
    def __init__(self, folder: Path, cache: Path | None) -> None:
        self.folder, self._cache = folder, cache
        if not any(folder.glob("*/aggregates")):
            raise UserError(f"{folder} is not a results folder: it has no folder of a study, with its aggregates")

    def __repr__(self) -> str:
        return f"open_results({str(self.folder)!r})"

    @cached_property
    def claims(self) -> pd.DataFrame:
        """The ledger. Each study keeps its own part, so this needs no run of the others."""
        rows = [row for name in studies_in(self.folder) for row in read_json(self._file(name, "claims.json"))["claims"]]
        return pd.DataFrame(rows, columns=list(COLUMNS))  # format version 1 has no basis

    def table(self, study: str, name: str) -> pd.DataFrame:
        """The rows of a step, at every point of a sweep, or else a table."""
        if not (self.folder / study / f"{name}.csv").is_file() and (self.folder / study / "tables").is_dir():
            return pd.read_csv(self._file(study, f"tables/{name}.csv"))
        table = read_csv(self._file(study, f"{name}.csv"))
        if not (exact := self.folder / study / "aggregates" / f"{name}.parquet").is_file():
            return table
        rows = read_parquet(exact)  # in which the word "007" is no number, and "-noise" no formula
        return pd.concat([table.iloc[:, : table.shape[1] - rows.shape[1]], rows], axis=1)

    def load(self, study: str, step: str, /, **coordinates: Any) -> Any:
        """What a step of a user's study returned. A coordinate that has a single value may be left out."""
        from refgames.storage.tensors import read_object

        options = [
            (job.settings.get("coordinates", {}) | at, job) for at, _, job in self._jobs(study, f"{study}_{step}")
        ]
        if not options:
            raise UserError(f"{study} has no step {step}")
        pkgutil.resolve_name(studies_in(self.folder)[study])  # before any of its other modules, as in a step
        return read_object(self._work(the_one("job", options, coordinates)["value"]))["value"]

    def _file(self, study: str, name: str) -> Path:
        if not (file := self.folder / study / name).is_file():
            raise UserError(f"there is no {file}: run the target `{study}` first")
        return file

    def _work(self, output: Output) -> Path:
        if not (file := output.paths[0]).is_file():
            raise UserError(f"there is no {file}: trained agents need the `work` folder that their run wrote")
        return file

    def _plug_ins_of(self, job: Job, *names: str) -> AbstractContextManager[None]:
        """Within it, those of these names that are plug-ins can be loaded, with their settings."""
        receipt = receipt_file(self.folder, job.step, job.key)
        trained = read_receipt(receipt).get("call", {}).get("code", {}) if receipt.is_file() else {}
        for name in filter(is_plug_in, names):
            check_reference(name)
            make_importable((name,))
            if name in trained and trained[name] != fingerprint(code_hashes((name,))):
                warnings.warn(f"{name} has changed since it was trained, and may say other things", stacklevel=3)
        return with_settings(job.plug_ins)

    def _jobs(self, study: str, step: str) -> list[tuple[dict[str, Any], Any, Job]]:
        """Each with the swept values and the settings of a point that has it."""
        self._file(study, SAVED_SETTINGS)
        jobs = StudyJobs.of_results(load_study(studies_in(self.folder)[study]), self.folder).computing
        return [(point.values, point.settings, job) for job in jobs if job.step == step for point in job.points]


def the_one(noun: str, options: Sequence[tuple[Mapping[str, Any], T]], wanted: Mapping[str, Any]) -> T:
    """The option whose coordinates are wanted. `agents.hidden` may be spelt `agents_hidden`, or `hidden`."""
    names = list(options[0][0])
    for key, value in wanted.items():
        meant = [name for name in names if key in (name, name.replace(".", "_"))]
        meant = meant or [name for name in names if key == name.rpartition(".")[2]]
        if len(meant) != 1:
            raise UserError(f"{key} names no one coordinate of a {noun}: use {', '.join(meant or names)}")
        offered = dict.fromkeys(own[meant[0]] for own, _ in options)
        options = [*compress(options, matches(pd.Series([own[meant[0]] for own, _ in options]), value))]
        if not options:
            raise UserError(f"no {noun} has {key}={value!r}: use one of {', '.join(map(repr, offered))}")
    if open_names := [name for name in names if len({own[name] for own, _ in options}) > 1]:
        raise UserError(f"{len(options)} {noun}s fit: say which {' and '.join(open_names)}")
    return options[0][1]
