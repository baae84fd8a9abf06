"""Whether the rows behind a measure hold the same conditions for every seed, so that like is set against like."""

from collections.abc import Collection
from typing import Any

import pandas as pd


def lacking_cells(rows: pd.DataFrame, units: list[str], measured: Collection[str]) -> tuple[int, str]:
    """How many runs are missing from a full crossing of the `units` with the conditions, and one of them."""
    conditions = [name for name in rows.attrs.get("coordinates", ()) if name in rows and name not in units]
    conditions = [name for name in conditions if _varies(rows, units, name)]
    conditions += _further_conditions(rows, [*units, *conditions], measured)
    if not conditions:
        return 0, ""
    present = rows[[*units, *conditions]].drop_duplicates()
    full = present[units].drop_duplicates().merge(present[conditions].drop_duplicates(), "cross")
    absent = full.merge(present, "left", indicator=True).query("_merge == 'left_only'").drop(columns="_merge")
    return len(absent), spelt(absent.to_dict("records")[0]) if len(absent) else ""


def spelt(values: dict[Any, Any]) -> str:
    return ", ".join(f"{key} = {getattr(value, 'value', value)}" for key, value in values.items())


def _varies(rows: pd.DataFrame, keys: list[str], column: str) -> bool:
    return len(rows[[*keys, column]].drop_duplicates()) > len(rows[keys].drop_duplicates())


def _further_conditions(rows: pd.DataFrame, keys: list[str], measured: Collection[str]) -> list[str]:
    """Those that a step ran through by itself: the first columns that tell a run's rows apart, if any do.

    Unlike an outcome, a condition has values that recur from seed to seed. A running number is none.
    """
    found: list[str] = []
    for name in rows.columns:
        if not rows.duplicated([*keys, *found]).any():
            break
        column = rows[name]
        if name in keys or name in measured or column.dtype == bool or not column.map(pd.api.types.is_scalar).all():
            continue
        is_a_count = column.dtype.kind in "iu" and column.max() - column.min() + 1 == column.nunique() > 2
        recurs = rows.groupby(name)["seed"].nunique().min() > 1
        if recurs and not is_a_count and _varies(rows, [*keys, *found], name):
            found.append(name)
    return [] if rows.duplicated([*keys, *found]).any() else found
