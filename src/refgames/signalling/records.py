"""Evaluation records: a row per round, and a Parquet row group per log."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, is_dataclass
from itertools import takewhile
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from refgames.runtime.errors import UserError
from refgames.signalling.settings import END
from refgames.signalling.worlds import Rounds, past_of
from refgames.storage.frames import read_row_groups, write_row_groups

_UNDER = "correct_under_"
# The columns before `target` tell a file's logs apart.
_KEYS = ("eval_env", "trained", "sender", "receiver")
_ARRAYS = ("target", "message", "correct", "correct_shuffled", "candidates", "position", "choice")


class Log(NamedTuple):
    """The rounds that one pair played in one environment. Format versions 1 and 2 end with `correct_under`.

    - `target`, `candidates`, `position`: The objects, and where the target stood.
    - `message`, `lengths`: What was said.
    - `choice`, `correct`: The position that the receiver picked, or the object that it named, and whether that was
      right.
    - `correct_shuffled`, `correct_under`: Whether it was right under each control.

    A log also says which `sender` and `receiver` played, and `run` is for your own coordinates.
    """

    run: Any
    """Its coordinates, as a dataclass or a dict."""
    eval_env: str
    trained: bool
    target: np.ndarray
    message: np.ndarray
    correct: np.ndarray
    correct_shuffled: np.ndarray | None
    """With the rounds put to the receiver in a random order, where that control was run."""
    correct_under: Mapping[str, np.ndarray] = {}
    """Under further controls, by their names."""
    candidates: np.ndarray | None = None
    position: np.ndarray | None = None
    """Of the target among the candidates."""
    choice: np.ndarray | None = None
    """The position that the receiver picked, or the object that it named."""
    sender: int = 0
    receiver: int = 0
    end_symbol: bool = False
    """Whether the symbol 0 ends a message. If so, only zeros follow it."""

    @property
    def lengths(self) -> np.ndarray:
        """An end symbol counts. A message of the full length needs none."""
        if not self.end_symbol:
            return np.full(len(self.message), self.message.shape[1])
        return 1 + (self.message[:, :-1] != END).cumprod(1).sum(1)

    @property
    def is_continuous(self) -> bool:
        return self.message.ndim > 2

    @property
    def of_symbols(self) -> "Log":
        """The log itself, for what cannot work on continuous messages."""
        if self.is_continuous:
            raise UserError("this needs messages of symbols, and the log's are continuous: use another estimator")
        return self

    @property
    def has_outcomes(self) -> bool:
        return self.correct.dtype.kind != "f" or not np.isnan(self.correct).all()

    def without_outcomes(self) -> "Log":
        """As that of agents whose scores are NaN, and whose choices would be right only by chance."""
        unknown = np.full(len(self.target), np.nan)
        under = dict.fromkeys(self.correct_under, unknown)
        return self._replace(correct=unknown, correct_shuffled=None, correct_under=under)

    def rounds(self, horizon: int) -> Rounds:
        if self.candidates is None or self.position is None:
            raise UserError("this log is of an earlier format, which has no candidates: play its rounds again")
        return Rounds(self.candidates, self.position, past_of(self.target, horizon) if horizon else None, self.message)


def write_logs(path: str | PathLike[str], logs: Iterable[Log]) -> None:
    """Writes logs to one Parquet file of records."""
    write_row_groups(Path(path), map(_as_table, logs))


def read_logs(path: str | PathLike[str], kind: Any = dict) -> Iterator[Log]:
    """Reads the logs of a file of records. `kind` makes each log's `run` from its coordinates."""
    for table in read_row_groups(Path(path)):
        first = table.slice(0, 1).to_pylist()[0]
        run = kind(**{name: first[name] for name in takewhile("eval_env".__ne__, first)})
        constants = {name: first[name] for name in (*_KEYS, "end_symbol") if name in first}
        arrays: Any = {name: None if first.get(name) is None else _as_array(table[name]) for name in _ARRAYS}
        under = {name.removeprefix(_UNDER): _as_array(table[name]) for name in first if name.startswith(_UNDER)}
        log = Log(run, correct_under=under, **constants, **arrays)
        yield log.without_outcomes() if log.correct is None else log


def _as_table(log: Log) -> pa.Table:
    count, run = len(log.correct), asdict(log.run) if is_dataclass(log.run) else log.run or {}  # type: ignore[arg-type]
    if taken := run.keys() & {*_KEYS, *_ARRAYS, "end_symbol"}:
        raise UserError(f"a log's run has the coordinate {min(taken)}, which is a column of every record: rename it")
    keys = run | {name: getattr(log, name) for name in _KEYS}
    columns = {name: pa.repeat(value, count) for name, value in keys.items()}
    under = {_UNDER + name: correct for name, correct in log.correct_under.items()}
    for name, array in ({name: getattr(log, name) for name in _ARRAYS} | under).items():
        is_unknown = array is None or (name.startswith("correct") and not log.has_outcomes)
        columns[name] = pa.nulls(count, pa.bool_()) if is_unknown else _as_column(array)
    return pa.table(columns | {"end_symbol": pa.repeat(log.end_symbol, count)})


def _as_column(array: np.ndarray) -> pa.Array:
    column = pa.array(array.ravel())
    for size in array.shape[:0:-1]:
        column = pa.FixedSizeListArray.from_arrays(column, size)
    return column


def _as_array(chunks: pa.ChunkedArray) -> np.ndarray:
    column, shape = chunks.combine_chunks(), [len(chunks)]
    while not pa.types.is_primitive(column.type):
        column, shape = column.flatten(), [*shape, len(column[0])]
    return column.to_numpy(zero_copy_only=False).reshape(shape)
