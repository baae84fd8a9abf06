"""A whole results folder, opened in Python."""

import pkgutil
from functools import cached_property, partial
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from refgames.jobs.passing import packed, unpacked
from refgames.report.ledger import COLUMNS
from refgames.report.results import Results, read_results, the_run
from refgames.runtime.errors import UserError
from refgames.storage.files import read_json
from refgames.storage.frames import read_csv, read_parquet
from refgames.study.loading import OURS, SAVED_SETTINGS, load_study, studies_in
from refgames.study.running import RETURNED, values_from


def open_results(folder: str | PathLike[str], cache: str | PathLike[str] | None = None) -> Any:
    """Opens a results folder, as in `open_results("results/demo")`.

    `cache` is where pretrained models are, if it has moved.
    """
    return OpenFolder(Path(folder).expanduser(), Path(cache) if cache else None)


class OpenFolder:
    """It also has the methods that its studies mark."""

    def __init__(self, folder: Path, cache: Path | None) -> None:
        self.folder, self._cache = folder, cache
        if not any(folder.glob("*/aggregates")):
            raise UserError(f"{folder} is not a results folder: it has no folder of a study, with its aggregates")

    def __repr__(self) -> str:
        return f"open_results({str(self.folder)!r})"

    def __getattr__(self, name: str) -> Any:
        references = [] if name.startswith("_") else [*studies_in(self.folder).values(), *OURS]
        for study in map(load_study, references):
            for marked in study.all("method"):
                if marked.name == name:
                    method = partial(pkgutil.resolve_name(marked.reference), self.study(study.name))
                    setattr(self, name, method() if marked.options["as_attribute"] else method)
                    return getattr(self, name)
        return object.__getattribute__(self, name)

    def study(self, name: str) -> Results:
        """The results of one study, as its tables and figures see them."""
        self._file(name, SAVED_SETTINGS)
        results = read_results(studies_in(self.folder)[name], self.folder)
        results.cache = self._cache
        return results

    @cached_property
    def claims(self) -> pd.DataFrame:
        """The ledger. Each study keeps its own part, so this needs no run of the others."""
        rows = [row for name in studies_in(self.folder) for row in read_json(self._file(name, "claims.json"))["claims"]]
        return pd.DataFrame(rows, columns=list(COLUMNS))  # format version 1 has no basis

    def table(self, study: str, name: str) -> pd.DataFrame:
        """The rows of a step, at every point of a sweep, or else a table."""
        exact = self.folder / study / "aggregates" / f"{name}.parquet"
        if not (self.folder / study / f"{name}.csv").is_file() and (self.folder / study / "tables").is_dir():
            is_drawn = (self.folder / study / f"tables/{name}.csv").is_file() or not exact.is_file()
            return pd.read_csv(self._file(study, f"tables/{name}.csv")) if is_drawn else read_parquet(exact)
        table = read_csv(self._file(study, f"{name}.csv"))
        if not exact.is_file():
            return table
        rows = read_parquet(exact)  # in which the word "007" is no number, and "-noise" no formula
        return pd.concat([table.iloc[:, : table.shape[1] - rows.shape[1]], rows], axis=1)

    def load(self, study: str, step: str, /, **coordinates: Any) -> Any:
        """What a step returned. A coordinate that has a single value may be left out."""
        run, job = the_run(self.study(study).runs_of(step), step, coordinates)
        if RETURNED not in job.writes or job.through.tables:
            raise UserError(f"{step} returns no value: its files are {', '.join(map(str, job.outputs))}")
        return values_from(unpacked(packed(run)), True, job[RETURNED].paths)

    def _file(self, study: str, name: str) -> Path:
        if not (file := self.folder / study / name).is_file():
            raise UserError(f"there is no {file}: run the target `{study}` first")
        return file
