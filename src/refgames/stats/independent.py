"""Tests on independent groups. They take counts of values, since the paper pools millions of messages."""

import warnings
from collections.abc import Mapping
from itertools import combinations
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from refgames.stats.outcome import ALL_MISSING, NO_VARIATION, TOO_FEW_GROUPS, TOO_FEW_VALUES, Outcome, holm

K = TypeVar("K")
_MIN_FOR_NORMALITY = 8


class Sample(NamedTuple):
    values: np.ndarray
    counts: np.ndarray

    @staticmethod
    def of(values: ArrayLike, counts: ArrayLike = 1) -> "Sample":
        """Missing values are left out."""
        array = np.asarray(values, dtype=float)
        present = ~np.isnan(array)
        return Sample(array[present], np.broadcast_to(np.asarray(counts, dtype=np.int64), array.shape)[present])

    @property
    def size(self) -> int:
        return int(self.counts.sum())


def normality(sample: Sample) -> Outcome:
    """D'Agostino and Pearson's test."""
    if sample.size < _MIN_FOR_NORMALITY:
        return TOO_FEW_VALUES if sample.size else ALL_MISSING
    if np.ptp(sample.values) == 0:
        return NO_VARIATION
    with warnings.catch_warnings(action="ignore"):  # that it is rough below 20 values, which the tables say
        p = float(stats.normaltest(np.repeat(sample.values, sample.counts)).pvalue)
    return NO_VARIATION if np.isnan(p) else Outcome(p)


def kruskal(groups: Mapping[K, Sample]) -> Outcome:
    """Kruskal and Wallis's test, over the groups of at least two values. The effect is epsilon squared."""
    ranks = _rank(groups)
    if isinstance(ranks, Outcome):
        return ranks
    explained = ranks.between / (ranks.between + ranks.within)
    return Outcome(float(stats.chi2.sf((sum(ranks.sizes.values()) - 1) * explained, len(ranks.sizes) - 1)), explained)


def conover(groups: Mapping[K, Sample]) -> dict[tuple[K, K], Outcome]:
    """Conover and Iman's test of every pair, with Holm's correction."""
    ranks = _rank(groups)

    def test(first: K, second: K) -> Outcome:
        if isinstance(ranks, Outcome):
            return ranks
        if first not in ranks.sizes or second not in ranks.sizes:
            return TOO_FEW_VALUES if groups[first].size and groups[second].size else ALL_MISSING
        if ranks.within == 0:
            return Outcome(obstacle="no variation within the groups")
        freedom = sum(ranks.sizes.values()) - len(ranks.sizes)
        error = np.sqrt(ranks.within / freedom * (1 / ranks.sizes[first] + 1 / ranks.sizes[second]))
        return Outcome(float(2 * stats.t.sf(abs(ranks.means[first] - ranks.means[second]) / error, freedom)))

    return holm({pair: test(*pair) for pair in combinations(groups, 2)})


def fisher(first: ArrayLike, second: ArrayLike) -> Outcome:
    """Fisher's exact test of two groups of successes and failures."""
    counts = np.array([np.bincount(np.asarray(group, dtype=bool), minlength=2) for group in (first, second)])
    if counts.sum(1).min() < 2:
        return TOO_FEW_VALUES
    return Outcome(float(stats.fisher_exact(counts).pvalue)) if counts.sum(0).all() else NO_VARIATION


class _Ranks(NamedTuple):
    sizes: dict
    means: dict
    between: float  # sums of squares
    within: float


def _rank(groups: Mapping[K, Sample]) -> _Ranks | Outcome:
    if len(groups) < 2:
        return TOO_FEW_GROUPS
    usable = {key: sample for key, sample in groups.items() if sample.size >= 2}
    if len(usable) < 2:
        return TOO_FEW_VALUES if any(sample.size for sample in groups.values()) else ALL_MISSING
    values, counts = map(np.concatenate, zip(*usable.values(), strict=True))
    distinct, index = np.unique(values, return_inverse=True)
    if len(distinct) == 1:
        return NO_VARIATION
    ties = np.bincount(index, counts)
    centred = ties.cumsum() - ties / 2 - ties.sum() / 2
    means, between, within = {}, 0.0, 0.0
    for key, sample in usable.items():
        own = centred[np.searchsorted(distinct, sample.values)]
        # Ranks are halves, so a constant group's mean is exact, and its sum of squares exactly 0.
        means[key] = float(own @ sample.counts / sample.size)
        between += sample.size * means[key] ** 2
        within += float((own - means[key]) ** 2 @ sample.counts)
    return _Ranks({key: sample.size for key, sample in usable.items()}, means, between, within)
