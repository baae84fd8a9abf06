"""How far two results agree: the outcome of a comparison, and what the studies' comparisons share."""

import math
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy.stats import t

VERDICTS = ("identical", "equal within the spread", "too few seeds to tell", "different")
IDENTICAL, WITHIN_SPREAD, UNTOLD, DIFFERENT = VERDICTS
TOLERANCE = 1e-6
LEVEL = 0.01
"""The chance of a false alarm that each family of tests may take, shared among its tests."""
# Seeds can agree to the last digit, as at 100%, and then any gap would count.
_LEAST_GAP = 0.02


@dataclass(frozen=True)
class Agreement:
    shared: str
    """What was compared, such as "48 runs"."""
    identical: bool
    differences: list[str] = field(default_factory=list)
    """Where they differ by more than the spread, the worst first."""
    whole: bool = False
    """Whether neither has a cell or a seed that the other lacks."""
    has_spread: bool = True
    """Whether either side has the seeds to show how far runs differ by chance."""

    @property
    def verdict(self) -> str:
        if self.differences:
            return DIFFERENT
        if self.identical:
            return IDENTICAL
        return WITHIN_SPREAD if self.has_spread else UNTOLD


def are_identical(first: pd.DataFrame, second: pd.DataFrame) -> bool:
    """On the rows and columns that they share, of which there must be some."""
    first, second = first.align(second, join="inner")
    numbers = first.select_dtypes(["number", "bool"]).columns
    ours, theirs = (side[numbers].to_numpy(float) for side in (first, second))
    close = np.isclose(ours, theirs, TOLERANCE, TOLERANCE, equal_nan=True)
    texts = [side.drop(columns=numbers).astype(str) for side in (first, second)]
    return bool(first.size and close.all()) and texts[0].equals(texts[1])


def gaps(first: pd.DataFrame, second: pd.DataFrame) -> pd.DataFrame:
    """Infinite where one side alone has a value."""
    return (first - second).abs().mask(first.isna() != second.isna(), math.inf)


def compare_runs(
    first: pd.DataFrame, second: pd.DataFrame, coordinates: list[str], scores: list[str] | None = None
) -> Agreement | None:
    """Student's t on the means of each cell: of the runs that differ in their seed alone. None if they share no cell.

    Without the three runs that this needs, nothing tells chance from a fault.
    """
    cell = ["cell", *(name for name in coordinates if name != "seed")]
    run = [*cell, "seed"]
    a, b = (side.assign(cell="", seed=side.get("seed", 0)).astype(dict.fromkeys(run, str)) for side in (first, second))
    a, b = (side.set_index([*run, side.groupby(run).cumcount()]).sort_index() for side in (a, b))
    runs = [side.select_dtypes(["number", "bool"]).astype(float).groupby(run).mean() for side in (a, b)]
    twins = runs[0].index.intersection(runs[1].index)
    if (cells := runs[0].index.droplevel("seed").intersection(runs[1].index.droplevel("seed")).unique()).empty:
        return None
    shared, whole = f"{len(cells)} cells, with {len(twins)} runs in common", a.index.equals(b.index)
    if are_identical(a, b) and twins.droplevel("seed").nunique() == len(cells):
        return Agreement(shared, True, whole=whole)
    sides = [side[scores or runs[0].columns.intersection(runs[1].columns)].groupby(cell) for side in runs]
    ours, theirs = (side.mean().loc[cells] for side in sides)
    m, n = (side.count().loc[cells] for side in sides)
    squares = sum((side.var(ddof=0) * side.count()).loc[cells] for side in sides)
    margins = t.isf(LEVEL / 2 / max(ours.size, 1), m + n - 2) * np.sqrt(squares / (m + n - 2) * (1 / m + 1 / n))
    excess = ((ours - theirs).abs() / margins.clip(lower=_LEAST_GAP)).stack()
    differences = [
        f"{score}{''.join(f', {name} {at}' for name, at in zip(cell[1:], key[1:], strict=True))}: "
        + " against ".join(f"{side.stack()[(*key, score)]:.4g}" for side in (ours, theirs))
        for *key, score in excess[excess > 1].sort_values(ascending=False).index
    ]
    return Agreement(shared, False, differences, whole, has_spread=bool((m + n > 2).any(axis=None)))


def joined(parts: dict[str, Agreement | None]) -> Agreement | None:
    found = {name: part for name, part in parts.items() if part}
    differences = [f"{name}: {each}" for name, part in found.items() for each in part.differences]
    identical, whole = (all(getattr(part, key) for part in found.values()) for key in ("identical", "whole"))
    shared = "; ".join(f"{name}: {part.shared}" for name, part in found.items())
    has_spread = all(part.has_spread for part in found.values())
    return Agreement(shared, identical, differences, whole, has_spread) if found else None
