"""Calls a step in its job: loads what it reads, seeds it, and stores what it returns.

Many steps need neither pandas nor torch, and planning does without both, so each is imported where it is used.
"""

import inspect
import pkgutil
from collections import namedtuple
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from refgames.config.plugins import blaming
from refgames.runtime.errors import Mistake
from refgames.runtime.seeds import drawing_from, reseed_unseeded

RETURNED = "return"
"""The name of the output that holds what a step returns. No parameter can have it."""


@dataclass(frozen=True)
class StepCall:
    function: str
    blamed: str
    """The name under which a fault is told."""
    seed: int
    loaders: Mapping[str, Callable[[Any, str], Any]]
    runs: list[dict[str, Any]]
    """The coordinates of each run of the job."""
    together: str | None
    tables: list[str]
    files: list[str]

    def __call__(self, /, **arguments: Any) -> Any:
        """Without a file for it, what the step returns is returned. A receipt keeps that as the job's notes."""
        with blaming(self.blamed):
            step = pkgutil.resolve_name(self.function)
            parameters = inspect.signature(step).parameters
            file = arguments.pop(RETURNED, None)
            device = arguments.setdefault("device", "cpu") if "device" in parameters else "cpu"
            if "checkpoints" in parameters and "checkpoints" not in arguments:
                from refgames.storage.checkpoints import Checkpoints

                arguments["checkpoints"] = Checkpoints()
            for name, load in self.loaders.items():
                arguments[name] = load(arguments[name], device)
            for path in (arguments[name] for name in self.files):
                Path(path).parent.mkdir(parents=True, exist_ok=True)
            if self.together:
                arguments[self.together] = list(arguments[self.together])
            if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
                arguments = {name: value for name, value in arguments.items() if name in parameters}
            reseed_unseeded(self.seed)
            with drawing_from(self.seed):
                returned = step(**arguments)
            if not file:
                return returned
            return self._store_tables(returned, file) if self.tables else self._store_value(returned, file)

    def _store_value(self, returned: Any, file: Path) -> None:
        from refgames.storage.tensors import write_object

        if not self.together:
            return write_object(file, {"coordinates": self.runs[0], "value": returned})
        if not isinstance(returned, list | tuple) or len(returned) != len(self.runs):
            raise Mistake(f"it takes {len(self.runs)} {self.together} together: return a list with a value for each")
        return write_object(file, {"runs": [*zip(self.runs, returned, strict=True)]})

    def _store_tables(self, returned: Any, folder: Path) -> None:
        from refgames.storage.frames import write_parquet
        from refgames.study.rows import rows_of

        if not isinstance(returned, Mapping) or set(returned) != set(self.tables):
            raise Mistake(f"it should return a dict of its tables, with the keys {', '.join(self.tables)}")
        for name, table in returned.items():
            write_parquet(folder / f"{name}.parquet", rows_of(table, self.runs[0]))


def runs_in(file: Path, device: str = "cpu") -> list[tuple[dict[str, Any], Any]]:
    """The coordinates and the value of each run that the file holds."""
    from refgames.storage.tensors import read_object

    stored = read_object(file, device)
    return stored.get("runs") or [(stored["coordinates"], stored["value"])]


def values_from(wanted: dict[str, Any], is_one: bool, files: list[Path], device: str = "cpu") -> Any:
    """The value of the run with these coordinates, or of all such runs by a named tuple of their coordinates."""
    runs = [(run, value) for file in files for run, value in runs_in(file, device) if wanted.items() <= run.items()]
    if is_one:
        return runs[0][1]
    coordinates = namedtuple("Coordinates", runs[0][0])  # type: ignore[misc]
    return {coordinates(*(tuple(at) if type(at) is list else at for at in run.values())): value for run, value in runs}


def rows_from(table: str, folders: list[Path], device: str) -> Any:
    from refgames.storage.frames import read_parquet, stacked

    return stacked([read_parquet(folder / f"{table}.parquet") for folder in folders])
