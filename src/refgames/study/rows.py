"""What a step or a table returns, as rows. No column is lost on the way."""

from bisect import bisect_left
from collections.abc import Collection, Iterable, Mapping, Sequence
from enum import Enum
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from refgames.runtime.errors import Mistake, UserError
from refgames.storage.frames import stacked
from refgames.study.grids import flattened

_MEND = "return a dict of numbers, a list of those, or a DataFrame"


def rows_of(returned: Any, coordinates: Mapping[str, Any]) -> pd.DataFrame:
    """One job's rows, after its coordinates."""
    if isinstance(returned, pd.Series) and returned.name is None and not any(returned.index.names):
        returned = returned.to_dict()
    if isinstance(returned, Mapping):
        cells = {name: _plain(cell) for name, cell in _named(returned).items()}
        lengths = {name: len(cell) for name, cell in cells.items() if isinstance(cell, list | np.ndarray)}
        if len(set(lengths.values())) > 1:
            found = ", ".join(f"{name} has {length}" for name, length in lengths.items())
            raise UserError(f"its columns differ in length ({found}): return them from two steps")
        columns = {name: list(cell) if getattr(cell, "ndim", 1) > 1 else cell for name, cell in cells.items()}
        rows = pd.DataFrame(columns if lengths else [cells], copy=False)
    elif isinstance(returned, list) and all(isinstance(row, Mapping) for row in returned):
        rows = pd.DataFrame([{name: _plain(cell) for name, cell in _named(row).items()} for row in returned])
    elif isinstance(returned, pd.DataFrame | pd.Series):
        rows = with_index(returned)
    else:
        raise Mistake(f"it returned no rows, but {_kind(returned)}: {_MEND}")
    for name in rows.columns[rows.dtypes == "object"]:
        rows[name] = rows[name].map(_plain)
    refuse_column(rows, "format_version")
    for place, (name, value) in enumerate(flattened(coordinates).items()):
        if name in rows and not matches(rows.pop(name), value).all():
            raise Mistake(f"its column {name} holds other values than its coordinate {name}: rename the column")
        rows.insert(place, name, [_plain(value)] * len(rows) if value is None else _plain(value))
    if fault := _mixed_column(rows):
        raise UserError(fault)
    return rows


def refuse_column(rows: pd.DataFrame, name: str) -> None:
    if name in rows:
        raise Mistake(f"it returned a column {name}, and the results have their own of that name: rename it")


def with_index(returned: pd.DataFrame | pd.Series, labels: Collection[str] = ()) -> pd.DataFrame:
    """Its index becomes its first columns, unless that only counts the rows, or one of the `labels` names them."""
    frame = pd.DataFrame(returned)
    frame = frame.set_axis(_names(frame.columns), axis=1)
    index = frame.index
    is_a_count = not any(index.names) and index.dtype.kind == "i"
    if is_a_count and (index.equals(pd.RangeIndex(len(frame))) or frame.columns.isin(labels).any()):
        return frame.reset_index(drop=True)
    for name in frame.columns.intersection(index.names):
        if not frame[name].reset_index(drop=True).equals(pd.Series(index.get_level_values(name))):
            raise UserError(f"its index and a column are both named {name}: rename one")
        frame = frame.drop(columns=name)
    return frame.reset_index().rename(columns=str)


def check_together(jobs: Sequence[str], tables: Sequence[pd.DataFrame]) -> None:
    """Names the first job whose rows cannot be stored with those before it."""

    def fault(last: int) -> str:
        return _mixed_column(stacked(list(tables[: last + 1])))

    if fault(len(tables)):
        first = bisect_left(range(len(tables)), True, key=lambda last: bool(fault(last)))
        raise UserError(f"{jobs[first]}: with the rows of the other jobs, {fault(first)}")


def _mixed_column(rows: pd.DataFrame) -> str:
    """What is wrong with the first column that cannot be stored, if there is one."""
    for name in rows.columns[rows.dtypes == "object"]:
        try:
            pa.array(rows[name], from_pandas=True)
        except (pa.ArrowException, OverflowError, TypeError):
            kinds = " and ".join(dict.fromkeys(map(_kind, rows[name].dropna())))
            return f"its column {name} holds {kinds}: give it only numbers, or only words"
    return ""


def matches(column: pd.Series, value: Any) -> pd.Series:
    """Where a column holds a value. Numbers that differ by rounding alone, as 3 * 0.1 and 0.3 do, are the same."""
    if (value := _plain(flattened({"": value}).get("", value))) is None:
        return column.isna()
    if column.dtype.kind == "f" and isinstance(value, int | float) and not (column == value).any():
        return pd.Series(np.isclose(column, value, rtol=1e-6, atol=0), column.index)
    return column == value


def _named(cells: Mapping[Any, Any]) -> dict[str, Any]:
    return dict(zip(_names(cells), cells.values(), strict=True))


def _names(keys: Iterable[Any]) -> list[str]:
    """A name of several levels, as `agg` gives, becomes one."""
    names = [" ".join(map(str, key)).strip() if isinstance(key, tuple) else str(_plain(key)) for key in keys]
    if len(set(names)) < len(names):
        raise Mistake(f"it returned two columns named {max(names, key=names.count)}: rename one")
    return names


def _plain(cell: Any) -> Any:
    """A tensor becomes an array or a number, and a member of an enum its value."""
    if isinstance(cell, Enum):
        return cell.value
    if isinstance(cell, list):
        return [*map(_plain, cell)]
    if isinstance(cell, pd.Series | pd.Index):
        return cell.tolist()
    if hasattr(cell, "detach"):
        cell = (cell.float() if cell.is_floating_point() and cell.itemsize < 4 else cell).numpy(force=True)
    if not isinstance(cell, np.ndarray | np.generic):
        return cell
    # Arithmetic on small whole numbers would wrap around, and a stored cell has at most one dimension.
    if cell.ndim > 2 or cell.size < 100_000:
        return cell.tolist()
    return cell.astype(np.int64, copy=False) if cell.dtype.kind in "iu" and cell.ndim == 1 else cell


def _kind(value: Any) -> str:
    return "None" if value is None else f"a value of the type {type(value).__name__}"
