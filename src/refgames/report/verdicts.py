"""The parts of a claim: a measure of a table with its 95% interval, and the verdict on whether that meets a bound.

Each seed counts once, with the mean of its rows. Rows of one run, and runs that
share a seed, are not independent, and counting them all would make an interval too narrow.
A run without a value is never passed over, since those that fail are seldom like the rest.

A run has no value if that is NaN or infinite, or if its job returned no rows. A share is decided only if it would hold,
or fail, whichever way those runs are counted. Nor is a claim decided if some seeds lack conditions that others have, or
one side of a difference does.

An interval is shown within what its measure can be. That is guessed from the column's values: 0 to 1, or else −1 to 1,
or else 0 and above. `mean(runs, "percent").limited_to(0, 100)` says it outright. The verdict always goes by the uncut
interval.
"""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from refgames.report.cells import lacking_cells, spelt
from refgames.report.rules import Finding, Quotes, Undecidable, all_of, within
from refgames.runtime.errors import Mistake, UserError
from refgames.stats.intervals import MIN_VALUES, UNLIMITED, Estimate, difference_of_means, limits_of, mean_of, share_of
from refgames.study.rows import matches

_PARTIAL = "the runs that are left cannot speak for the others"


@dataclass(frozen=True)
class Measure:
    label: str
    estimate: Estimate
    count: int
    """Of the seeds behind it."""
    limits: tuple[float, float]
    """What it cannot pass. Since they may be a guess, they cut the interval that is shown, and decide nothing."""
    note: str
    """Says which runs are not behind it."""
    is_partial: bool
    """Whether those could have changed it at will."""

    def limited_to(self, low: float, high: float) -> "Measure":
        """Says what the measure can be, as in `mean(runs, "percent").limited_to(0, 100)`."""
        return replace(self, limits=(low, high))

    def above(self, bound: float) -> "Verdict":
        return self.within(bound, math.inf)

    def below(self, bound: float) -> "Verdict":
        return self.within(-math.inf, bound)

    def within(self, low: float, high: float) -> "Verdict":
        """Claims that it lies between the bounds. For a difference, that says two things are as good as equal."""
        if not low < high:
            raise Mistake(f"within({low}, {high}) allows nothing: give the lower bound first")
        return Verdict(((self, low, high),))


@dataclass(frozen=True)
class Verdict:
    """It holds if each interval lies wholly within its bounds, and fails if one lies wholly outside."""

    parts: tuple[tuple[Measure, float, float], ...]

    def __and__(self, other: "Verdict") -> "Verdict":
        return Verdict(self.parts + other.parts)

    def __bool__(self) -> bool:
        raise Mistake("a verdict may be undecided, so it is neither true nor false: join two with &, not with `and`")

    def finding(self, quote: Quotes) -> Finding:
        said, holds = [], []
        for number, (measure, low, high) in enumerate(self.parts, 1):
            name = "value" if len(self.parts) == 1 else f"value {number}"
            value, *ends = measure.estimate
            shown = Estimate(value, *np.clip(ends, *measure.limits))
            found = f"{measure.label} is {quote.number(name, shown, '.3g')}{measure.note}"
            if math.isnan(shown.low) and not measure.is_partial:
                lack = "values that vary: for one at its ceiling, claim a share"
                if measure.count < MIN_VALUES:
                    lack = f"{MIN_VALUES} seeds, and has {measure.count}"
                raise Undecidable(f"the {found}, but an interval needs {lack}")
            said.append(f"The {found}")
            holds.append(None if measure.is_partial else within(measure.estimate, low, high))
        return Finding(all_of(holds), ". ".join(said), _PARTIAL if None in holds else "")


def mean(table: pd.DataFrame, column: str, /, **where: Any) -> Measure:
    """The mean of a column, or of a formula over columns, in the rows with these values.

    >>> runs = pd.DataFrame({"seed": range(5), "accuracy": [0.8, 0.9, 0.9, 0.9, 1]})
    >>> mean(runs, "accuracy").above(0.8).finding(Quotes()).measured
    'The mean of accuracy is 0.9 [0.812, 0.988]'
    """
    runs = _Runs(table, column, where)
    means = runs.by_seed()
    return runs.measure(f"mean of {column}", mean_of(means), means.count(), runs.limits)


def share(table: pd.DataFrame, condition: str, /, **where: Any) -> Measure:
    """The share of runs that meet a condition, such as "accuracy > 0.9". A run without a value may go either way."""
    runs = _Runs(table, condition, where)
    if not runs.values.dropna().between(0, 1).all():
        raise UserError(f'{condition} is no condition: write one such as "{condition} > 0.9"')
    fewest, most = (runs.values.fillna(met).groupby(runs.rows["seed"]).mean() for met in (0, 1))
    low, high = share_of(fewest.mean(), len(fewest)).low, share_of(most.mean(), len(most)).high
    measure = runs.measure(f"share with {condition}", Estimate(runs.by_seed().mean(), low, high), len(most))
    return replace(measure, is_partial=bool(runs.lacking))


def difference(table: pd.DataFrame, column: str, /, **where: Any) -> Measure:
    """The difference between two conditions' means, with its interval over seeds.

    One keyword gives two values, as in `reset=(6000, 0)`. It is the mean at the first less that at the second.
    """
    if len(pairs := [key for key, value in where.items() if isinstance(value, tuple | list) and len(value) == 2]) != 1:
        raise Mistake(f'say what to compare, as in difference(runs, "{column}", size=(16, 8))')
    key, sides = pairs[0], where.pop(pairs[0])
    runs = _Runs(table, column, where, {key: sides})
    first, second = (runs.by_seed(matches(runs.rows[key], side)) for side in sides)
    label = f"difference in {column} between {spelt({key: sides[0]})} and {getattr(sides[1], 'value', sides[1])}"
    if first.index.intersection(second.index).empty:
        estimate, count = difference_of_means(first, second), min(first.count(), second.count())
    else:
        estimate, count = mean_of(gaps := first - second), gaps.count()
        if len(unpaired := first.index.symmetric_difference(second.index)):
            runs.note_lacking(len(unpaired), f"the partner of seed = {unpaired[0]}")
    least, most = runs.limits
    return runs.measure(label, estimate, count, (least - most, most - least))


def trend(table: pd.DataFrame, column: str, along: str, /, **where: Any) -> Measure:
    """By how much a column rises for each unit of another: the mean, over seeds, of the slope of a fitted line."""
    runs = _Runs(table, column, where)
    points = pd.DataFrame({"x": _values(runs.rows, along), "y": runs.values}).dropna()
    runs.values = points["y"].reindex(runs.rows.index)  # a row that lacks either has no value
    lines = (line for _, line in points.groupby(runs.rows["seed"]) if line["x"].nunique() > 1)
    if not (slopes := [np.polyfit(line["x"], line["y"], 1)[0] for line in lines]):
        raise Undecidable(f"no seed has two values of {along}")
    if runs.values.notna().all():
        runs.note_lacking(runs.rows["seed"].nunique() - len(slopes), f"a second value of {along}")
    return runs.measure(f"slope of {column} along {along}", mean_of(slopes), len(slopes))


class _Runs:
    """The rows that a measure is taken over, their values, and the runs that should be among them but are not."""

    def __init__(self, table: pd.DataFrame, formula: str, where: dict[str, Any], sides: Mapping[str, Any] = {}) -> None:
        if "seed" not in table:
            raise UserError("the rows have no column seed, which says which of them are independent: return one")
        self.at = f" at {spelt(where)}" if where else ""
        self.limits = limits_of(_values(table, formula)) if formula in table else UNLIMITED
        rows = _chosen(_with_rowless(table, [*where, *sides]), where)
        for key, values in sides.items():
            rows = pd.concat([_chosen(rows, {key: value}) for value in values], ignore_index=True)
        self.rows, self.values = rows, _values(rows, formula)
        rows.attrs = table.attrs
        self.lacking = ""
        self.note_lacking(*lacking_cells(rows, ["seed", *sides], _columns_in(rows, formula)))
        # Where a seed has rows besides the chosen ones, as a curve has, each seed should have reached them.
        is_reached = table["seed"].isin(rows["seed"])
        if len(unreached := table["seed"][~is_reached].unique()) and is_reached.sum() > len(rows):
            self.note_lacking(len(unreached), spelt({"seed": unreached[0], **where}))

    def note_lacking(self, count: int, example: str) -> None:
        """Notes that so many runs lack rows. Only the first such gap is told."""
        if count and not self.lacking:
            self.lacking = f", but the seeds' conditions are unlike: {count} lack rows, such as {example}"

    def by_seed(self, chosen: Any = slice(None)) -> pd.Series:
        return self.values[chosen].groupby(self.rows["seed"]).mean()

    def measure(self, label: str, estimate: Estimate, count: int, limits: tuple[float, float] = UNLIMITED) -> Measure:
        """Adds to an estimate which rows it is of, and which runs are not behind it."""
        rows, note = self.rows, self.lacking
        if missing := self.values.isna().sum():
            coordinates = rows.columns.intersection(rows.attrs.get("coordinates", []))
            unit = "rows" if rows.duplicated(["seed", *coordinates]).any() else "runs"
            note = f", but {missing} of {len(rows)} {unit} have no value{note}"
        is_partial = bool(note)
        if not is_partial and (seeds := rows["seed"].nunique()) < rows.attrs.get("seeds", 0):
            note = f", from {seeds} of the {rows.attrs['seeds']} seeds"
        return Measure(label + self.at, estimate, count, limits, note, is_partial)


def _with_rowless(table: pd.DataFrame, chosen_by: list[str]) -> pd.DataFrame:
    """With an empty row for each job that returned none, if its conditions are among those of the table."""
    rowless = pd.DataFrame(table.attrs.get("rowless", []))
    if rowless.empty or "seed" not in rowless or not set(rowless) <= set(table):
        return table
    shared = [name for name in rowless if name != "seed" and name not in chosen_by]
    shared += [name for name in chosen_by if name in table and name not in rowless]
    conditions = table[shared].drop_duplicates()
    if shared:
        rowless = rowless.merge(conditions, "inner" if set(shared) & set(rowless) else "cross")
    return pd.concat([table, rowless], ignore_index=True)


def _chosen(table: pd.DataFrame, where: dict[str, Any]) -> pd.DataFrame:
    for key, value in where.items():
        if key not in table:
            raise UserError(f"the table has no column '{key}': use one of {', '.join(table)}")
        if (table := table[matches(table[key], value)]).empty:
            raise Undecidable(f"the grid has no run with {spelt({key: value})}")
    return table.reset_index(drop=True)


def _values(rows: pd.DataFrame, formula: str) -> pd.Series:
    """NaN where a run has none. A comparison would count such a run as a miss, unless it asks for just that."""
    try:
        values = (rows[formula] if formula in rows else rows.eval(formula)).astype(float)
    except (NameError, SyntaxError, ValueError):
        raise UserError(f"'{formula}' gives no numbers from the table's columns: use {', '.join(rows)}") from None
    used = [] if re.search(r"\b(isna|isnull|notna|notnull|fillna)\b", formula) else _columns_in(rows, formula)
    return values.where(np.isfinite(values) & rows[used].notna().all(axis=1))


def _columns_in(rows: pd.DataFrame, formula: str) -> list[str]:
    names = [formula] if formula in rows else re.findall(r"(?<=`)[^`]+(?=`)|\w+", formula)
    return list(rows.columns.intersection(names))
