"""Where two sets of temporal runs differ by more than their seeds explain."""

from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd
from scipy.stats import norm, t

from refgames.report.agreement import LEVEL, TOLERANCE, gaps
from refgames.signalling.settings import COORDINATES
from refgames.stats.intervals import MIN_VALUES
from refgames.stats.significance import FEW, by_splitting

CELL = [*COORDINATES[:-1], "eval_env"]
_GROUP = ["architecture", "eval_env"]
_SCORES = ["accuracy", "topsim", "posdis", "bosdis"]
# Runs have longer tails than Student's t allows for, so a lone cell must also be this many standard errors off.
_LEAST_DEVIATIONS = 8


def differences(a: pd.DataFrame, b: pd.DataFrame, lags: list[int], own_metrics: Iterable[str]) -> list[str]:
    """Both are indexed by cell and seed. Within each kind, the worst comes first."""
    # A run's M leaps with one chance repeat or one rare message, so it is judged over whole groups alone.
    by_lag = [f"{kind}_m_{lag}" for kind in ("max", "mean") for lag in lags]
    ranked = [name for name in (*_SCORES, *by_lag, *own_metrics) if name in b]
    found = [_shifted_groups(a[ranked], b[ranked]), _outlying_cells(a[_SCORES], b[_SCORES])]
    return [text for kind in found for _, text in sorted(kind, reverse=True)]


def _shifted_groups(a: pd.DataFrame, b: pd.DataFrame) -> Iterator[tuple[float, str]]:
    """Van Elteren's test for each architecture, environment and metric: within cells, does one side rank higher?"""
    both = pd.concat({True: a, False: b}, names=["is_first"]).round(9)
    cells = both.groupby(CELL)
    size, is_first = cells.transform("count"), both.index.get_level_values("is_first").to_numpy(bool)
    centred = cells.rank() / (size + 1) - 0.5
    firsts = both.notna().mul(is_first, axis=0).groupby(CELL).transform("sum")
    variance = (centred**2 * firsts * (size - firsts) / (size * (size - 1))).groupby(_GROUP).sum()
    z = (centred[is_first].groupby(_GROUP).sum() / np.sqrt(variance)).stack().abs().dropna()
    means = [side.groupby(CELL).mean().groupby(_GROUP).mean().stack() for side in (a, b)]
    level, groups = LEVEL / max(len(z), 1), dict(iter(both.groupby(_GROUP)))
    for key, size_of_shift in z[z > norm.isf(level / 2)].items():
        architecture, environment, metric = key
        # Where nearly all runs tie, as at M = 100%, the normal curve takes two odd runs for a shift.
        strata = [own for _, own in groups[architecture, environment][metric].groupby(CELL)]
        if max(map(len, strata)) <= FEW and by_splitting(*((own.xs(True), own.xs(False)) for own in strata)) > level:
            continue
        gap = f"{means[0][key]:.4g} against {means[1][key]:.4g}"
        yield size_of_shift, f"{metric} of {architecture} on {environment}, over all its cells: {gap}"


def _outlying_cells(a: pd.DataFrame, b: pd.DataFrame) -> Iterator[tuple[float, str]]:
    """By the spread of the side that has more seeds, or the narrower of two alike, since an outlier widens its own."""
    cells = [side.groupby(CELL) for side in (a, b)]
    seeds = [int(side.size().max()) for side in cells]
    if max(seeds) < MIN_VALUES:  # fewer seldom include one of the runs that end far from the others
        return
    ours, theirs = (each.mean() for each in cells)
    margins = pd.concat(
        [_margin(side, ours.size) for side, own in zip((a, b), seeds, strict=True) if own == max(seeds)]
    )
    margins = margins.where(margins > TOLERANCE).groupby(CELL).min().fillna(0)
    margins *= np.sqrt(sum(1 / each.count() for each in cells))
    excess = (gaps(ours, theirs) / (margins + TOLERANCE)).stack()
    for (*cell, metric), size in excess[excess > 1].items():
        gap = " against ".join(f"{side.loc[tuple(cell), metric]:.4g}" for side in (ours, theirs))
        yield size, "{} of {}-{}-{}-p{} on {}: {}".format(metric, *cell, gap)


def _margin(runs: pd.DataFrame, tests: int) -> pd.DataFrame:
    """How far one run may stray in each cell: by the spread of seeds in its group.

    A cell whose seeds spread more than its group's, as where training is unstable, goes by its own.
    """
    means = runs.groupby(CELL).mean()
    centred = runs - runs.groupby(CELL).transform("mean")
    freedom = (runs.groupby(CELL).count() - 1).clip(lower=0).groupby(_GROUP).sum()
    deviations = np.maximum(t.isf(LEVEL / 2 / tests, freedom), _LEAST_DEVIATIONS)
    margins = deviations * np.sqrt((centred**2).groupby(_GROUP).sum() / freedom)
    pooled = margins.reindex(means.index.droplevel(CELL[1:-1])).set_axis(means.index)
    return np.fmax(pooled, _LEAST_DEVIATIONS * runs.groupby(CELL).std())
