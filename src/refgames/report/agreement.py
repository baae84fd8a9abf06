"""How far the runs of two results agree: whether they are identical, or differ by more than their seeds explain.

These tests can find a difference:

- Temporal, for each architecture, environment and metric: One side's runs rank higher within their cells (van Elteren's
  test). With up to 40 runs in a cell, an exact test must agree, since most runs may tie.
- Temporal, for each cell's accuracy, topsim, posdis and bosdis: The means differ by over 8 standard errors. The bound
  is so wide because a run now and then ends far from the others. The standard error comes from how much seeds differ,
  pooled over the architecture's cells, or from the cell's own seeds if they differ more. It is taken from the side with
  more seeds, and the test is left out if that has fewer than five.
- Any other study, for each cell: The means are further apart than Student's t allows. It needs three runs between the
  two sides. The pragmatic study adds the spread of its games, and tests accuracy, entropy, distinct n-grams and log
  perplexity. The recall study tests accuracies, length and the share of lag words, and yours every number.

No lone cell counts as different unless its means are over 0.02 apart. Each of the three allows a 1% chance of a false
alarm, which is shared among its tests.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import norm, t

from refgames.report.results import Compared
from refgames.stats.intervals import MIN_VALUES
from refgames.stats.significance import FEW, by_splitting

VERDICTS = ("identical", "equal within the spread", "too few seeds to tell", "different")
IDENTICAL, WITHIN_SPREAD, UNTOLD, DIFFERENT = VERDICTS
TOLERANCE = 1e-6
_LEVEL = 0.01
"""The chance of a false alarm that each family of tests may take, shared among its tests."""
# Seeds can agree to the last digit, as at 100%, and then any gap would count.
_LEAST_GAP = 0.02
# Runs have longer tails than Student's t allows for, so among many cells, one must be this many standard errors off.
_LEAST_DEVIATIONS = 8


class Agreement(NamedTuple):
    shared: str
    """What was compared, such as "48 runs"."""
    identical: bool
    differences: list[str]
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


def compare_runs(first: Compared, second: Compared) -> Agreement | None:
    """How far two tables of runs agree, or None if they share no cell."""
    cell = ["", *(name for name in first.cell if name != "seed")]  # the first makes one cell of a table without any
    run = [*cell, "seed"]
    tables = []
    for rows in (first.rows, second.rows):
        rows = rows.assign(**{"": ""}, seed=rows.get("seed", 0)).astype(dict.fromkeys(run, str))
        tables.append(rows.set_index([*run, rows.groupby(run).cumcount()]).sort_index())
    runs = [table.select_dtypes(["number", "bool"]).astype(float).groupby(run).mean() for table in tables]
    if (cells := runs[0].index.droplevel("seed").intersection(runs[1].index.droplevel("seed")).unique()).empty:
        return None
    twins = runs[0].index.intersection(runs[1].index)
    shared, whole = f"{len(cells)} cells, with {len(twins)} runs in common", tables[0].index.equals(tables[1].index)
    if _are_identical(*tables) and twins.droplevel("seed").nunique() == len(cells):
        return Agreement(shared, True, [], whole)

    numbers = runs[0].columns.intersection(runs[1].columns)
    scores = numbers if first.scores is None else numbers.intersection(first.scores)
    runs = [side[side.index.droplevel("seed").isin(cells)] for side in runs]
    by_items: Any = 0
    for table in tables if first.items else ():
        means = table.groupby([*cell, first.items])[scores].mean().groupby(cell)
        by_items += (means.var() / means.count()).loc[cells].fillna(0)
    seeds = [side.groupby(cell).size().max() for side in runs]
    has_spread = max(seeds) >= MIN_VALUES if first.groups else sum(seeds) > 2
    ranked = numbers.intersection([*scores, *first.ranked])
    found = [
        _shifted_groups([side[ranked] for side in runs], cell, [*first.groups]) if first.groups else (),
        _outlying_cells([side[scores] for side in runs], cell, [*first.groups], by_items) if has_spread else (),
    ]
    differences = [text for kind in found for _, text in sorted(kind, reverse=True)]
    return Agreement(shared, False, differences, whole, has_spread)


def _are_identical(first: pd.DataFrame, second: pd.DataFrame) -> bool:
    """On the rows and columns that they share, of which there must be some."""
    first, second = first.align(second, join="inner")
    numbers = first.select_dtypes(["number", "bool"]).columns
    ours, theirs = (side[numbers].to_numpy(float) for side in (first, second))
    close = np.isclose(ours, theirs, TOLERANCE, TOLERANCE, equal_nan=True)
    texts = [side.drop(columns=numbers).astype(str) for side in (first, second)]
    return bool(first.size and close.all()) and texts[0].equals(texts[1])


def _outlying_cells(
    runs: list[pd.DataFrame], cell: list[str], groups: list[str], by_items: Any
) -> Iterator[tuple[float, str]]:
    """Student's t on the means of each cell, with Satterthwaite's degrees of freedom where items add their variance."""
    sides = [side.groupby(cell) for side in runs]
    means, counts = [side.mean() for side in sides], [side.count() for side in sides]
    freedom = counts[0] + counts[1] - 2
    if groups:
        # The side with more seeds shows the spread, or the narrower of two alike, since an outlier widens its own.
        spreads = [side.var().where(count >= np.maximum(*counts)) for side, count in zip(sides, counts, strict=True)]
        # A cell goes by the spread of its group, unless its own is wider, as where training is unstable.
        variance: Any = np.fmin(*(np.fmax(spread, spread.groupby(groups).transform("mean")) for spread in spreads))
    else:
        variance = sum(side.var(ddof=0) * side.count() for side in sides) / freedom
    by_seeds = variance * (1 / counts[0] + 1 / counts[1]) + TOLERANCE**2
    deviations = t.isf(_LEVEL / 2 / max(freedom.size, 1), freedom * (1 + by_items / by_seeds) ** 2)
    margins = (_LEAST_DEVIATIONS if groups else deviations) * np.sqrt(by_seeds + by_items)
    excess = (means[0] - means[1]).abs() / margins.clip(lower=_LEAST_GAP)
    # Runs fail now and then, but not all those of one side alone.
    excess = excess.mask(means[0].isna() != means[1].isna(), math.inf).stack()
    for key, size in excess[excess > 1].items():
        yield size, _told(key, cell, [side.stack()[key] for side in means])


def _shifted_groups(runs: list[pd.DataFrame], cell: list[str], groups: list[str]) -> Iterator[tuple[float, str]]:
    """Van Elteren's test for each group and column: within its cells, does one side rank higher?"""
    both = pd.concat(runs, keys=[True, False], names=["is_first"]).round(9)
    size, is_first = both.groupby(cell).transform("count"), both.index.get_level_values("is_first").to_numpy(bool)
    centred = both.groupby(cell).rank() / (size + 1) - 0.5
    firsts = both.notna().mul(is_first, axis=0).groupby(cell).transform("sum")
    variance = (centred**2 * firsts * (size - firsts) / (size * (size - 1))).groupby(groups).sum()
    z = (centred[is_first].groupby(groups).sum() / np.sqrt(variance)).stack().abs().dropna()
    means = [side.groupby(cell).mean().groupby(groups).mean().stack() for side in runs]
    level, members = _LEVEL / max(len(z), 1), dict(iter(both.groupby(groups)))
    for key, shift in z[z > norm.isf(level / 2)].items():
        # Where nearly all runs tie, the normal curve takes two odd runs for a shift.
        strata = [values for _, values in members[key[:-1]][key[-1]].groupby(cell)]
        if max(map(len, strata)) > FEW or by_splitting(*((part.xs(True), part.xs(False)) for part in strata)) <= level:
            yield shift, _told(key, groups, [side[key] for side in means], ", over all its cells")


def _told(key: tuple[str, ...], names: list[str], values: list[float], scope: str = "") -> str:
    place = "".join(f", {name} {at}" for name, at in zip(names, key, strict=False) if name)
    return f"{key[-1]}{place}{scope}: {values[0]:.4g} against {values[1]:.4g}"
