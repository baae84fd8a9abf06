"""Significance tests, on independent groups and on paired values, and the correction for running several.

The usual p-value of a rank test is an approximation that can be too small for few values. Up to 40 runs or games (200
for Wilcoxon's test), we therefore count how many rearrangements of the values give as large a difference. For two
groups we count them all, so three runs against three never give less than p = 0.10. For more groups we count among
9,999 shuffles with a fixed seed. The tests do not use the cells, so one can miss a difference that an interval shows.
"""

import math
import warnings
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from itertools import combinations
from typing import NamedTuple, TypeVar

import numpy as np
import pandas as pd
import scikit_posthocs
from numpy.typing import ArrayLike
from scipy import stats

K = TypeVar("K")
FEW = 40
# With many ties, a sum of signs moves in steps that are too coarse for the normal curve until about here.
_FEW_SIGNS = 200
_SHUFFLES = 9999
_MIN_FOR_NORMALITY = 8


class Outcome(NamedTuple):
    p: float = math.nan
    effect: float = math.nan
    obstacle: str = ""
    """Why the test could not be run, if it could not."""

    @property
    def shown(self) -> float | str:
        return f"not testable: {self.obstacle}" if self.obstacle else self.p


ALL_MISSING = Outcome(obstacle="only missing values")
TOO_FEW_VALUES = Outcome(obstacle="too few values")
TOO_FEW_GROUPS = Outcome(obstacle="too few groups")
NO_VARIATION = Outcome(obstacle="no variation")


def holm(outcomes: Mapping[K, Outcome]) -> dict[K, Outcome]:
    """Holm's step-down correction, over the tests that could be run.

    statsmodels has one too, but collects garbage at each call, which is slow once torch is loaded.

    >>> [outcome.p for outcome in holm({"a": Outcome(0.04), "b": Outcome(0.01), "c": Outcome(0.03)}).values()]
    [0.06, 0.03, 0.06]
    """
    ranked = sorted((key for key in outcomes if not outcomes[key].obstacle), key=lambda key: outcomes[key].p)
    corrected, floor = dict(outcomes), 0.0
    for rank, key in enumerate(ranked):
        floor = max(floor, min(1.0, outcomes[key].p * (len(ranked) - rank)))
        corrected[key] = outcomes[key]._replace(p=floor)
    return corrected


def normality(sample: ArrayLike) -> Outcome:
    """D'Agostino and Pearson's test. With few values, p is from seeded normal samples of as many."""
    values = _present(sample)
    if len(values) < _MIN_FOR_NORMALITY:
        return TOO_FEW_VALUES if len(values) else ALL_MISSING
    if np.ptp(values) == 0:
        return NO_VARIATION
    with warnings.catch_warnings(action="ignore"):  # that its own p is rough below 20 values
        statistic, p = stats.normaltest(values)
        if len(values) <= FEW:
            p = np.mean(np.append(_statistics_if_normal(len(values)), statistic) >= statistic)
    return NO_VARIATION if np.isnan(statistic) else Outcome(float(p))


@cache
def _statistics_if_normal(size: int) -> np.ndarray:
    return stats.normaltest(np.random.default_rng(0).normal(size=(size, _SHUFFLES))).statistic


def kruskal(groups: Mapping[K, ArrayLike]) -> Outcome:
    """Kruskal and Wallis's test, over the groups of at least two values. The effect is epsilon squared."""
    usable = _usable(groups)
    if isinstance(usable, Outcome):
        return usable
    (statistic, p), sizes = stats.kruskal(*usable.values()), np.array(list(map(len, usable.values())))
    if sizes.sum() <= FEW and len(sizes) == 2:
        p = by_splitting(usable.values())
    elif sizes.sum() <= FEW:
        starts, ranks = sizes.cumsum() - sizes, stats.rankdata(np.concatenate(list(usable.values())))
        p = _by_shuffling(lambda order: (np.add.reduceat(order, starts, -1) ** 2 / sizes).sum(-1), ranks)
    return Outcome(float(p), float(statistic / (sizes.sum() - 1)))


def conover(groups: Mapping[K, ArrayLike]) -> dict[tuple[K, K], Outcome]:
    """Conover and Iman's test of every pair, or an exact one where a pair has few values, with Holm's correction."""
    pairs, usable = list(combinations(groups, 2)), _usable(groups)
    if isinstance(usable, Outcome):
        return dict.fromkeys(pairs, usable)
    outcomes = {
        pair: TOO_FEW_VALUES if all(len(_present(groups[key])) for key in pair) else ALL_MISSING for pair in pairs
    }
    if not any(map(np.ptp, usable.values())):  # the library would give p ≈ 1e-95, or NaN
        return outcomes | dict.fromkeys(combinations(usable, 2), Outcome(obstacle="no variation within the groups"))
    sizes = list(map(len, usable.values()))
    table = pd.DataFrame({"value": np.concatenate(list(usable.values())), "group": np.repeat(range(len(sizes)), sizes)})
    rough = cache(lambda: scikit_posthocs.posthoc_conover(table, "value", "group").to_numpy())
    for (i, a), (j, b) in combinations(enumerate(usable), 2):
        is_small = sizes[i] + sizes[j] <= FEW
        outcomes[a, b] = Outcome(by_splitting((usable[a], usable[b])) if is_small else float(rough()[i, j]))
    return holm(outcomes)


def fisher(first: ArrayLike, second: ArrayLike) -> Outcome:
    """Fisher's exact test of two groups of successes and failures."""
    counts = np.array([np.bincount(np.asarray(group, dtype=bool), minlength=2) for group in (first, second)])
    if counts.sum(1).min() < 2:
        return TOO_FEW_VALUES
    return Outcome(float(stats.fisher_exact(counts).pvalue)) if counts.sum(0).all() else NO_VARIATION


def friedman(table: pd.DataFrame) -> Outcome:
    """Friedman's test, corrected for ties. The effect is Kendall's W. On wins and losses, it is Cochran's Q."""
    ranks = _centred_ranks(table)
    if isinstance(ranks, Outcome):
        return ranks
    games, treatments = ranks.shape
    agreement = float((ranks.sum(0) ** 2).sum() / (games * (ranks**2).sum()))
    p, telling = stats.chi2.sf(games * (treatments - 1) * agreement, treatments - 1), ranks[ranks.any(1)]
    if treatments == 2:
        p = sign_test(pd.Series(ranks[:, 0])).p
    elif len(telling) <= FEW:
        p = _by_shuffling(lambda order: (order.sum(-2) ** 2).sum(-1), telling)
    return Outcome(float(p), agreement)


def mcnemar(won: pd.DataFrame) -> dict[tuple[str, str], Outcome]:
    """McNemar's exact test of every pair, with Holm's correction."""
    complete = won.dropna().astype(int)
    return holm({(a, b): sign_test(complete[a] - complete[b]) for a, b in combinations(won, 2)})


def sign_test(differences: pd.Series) -> Outcome:
    """Exact and two-sided, without the pairs that are equal."""
    moved = _moved(differences)
    if isinstance(moved, Outcome):
        return moved
    rarer = min((moved > 0).sum(), (moved < 0).sum())
    return Outcome(min(1.0, 2 * float(stats.binom.cdf(rarer, len(moved), 0.5))))


def conover_paired(table: pd.DataFrame) -> dict[tuple[str, str], Outcome]:
    """Conover's test of every pair after Friedman's, or an exact one where few rows tell, with Holm's correction."""
    pairs, ranks = list(combinations(table, 2)), _centred_ranks(table)
    if isinstance(ranks, Outcome):
        return dict.fromkeys(pairs, ranks)
    places, telling = combinations(range(ranks.shape[1]), 2), ranks[ranks.any(1)]
    if len(pairs) == 1:
        found = [friedman(table).p]
    elif len(telling) <= FEW:
        found = [_by_flipping(telling[:, i] - telling[:, j]) for i, j in places]
    elif (ranks == ranks[0]).all():
        return dict.fromkeys(pairs, Outcome(obstacle="every game ranks them alike"))
    else:
        rough = scikit_posthocs.posthoc_conover_friedman(table.dropna().to_numpy(float)).to_numpy()
        found = [float(rough[place]) for place in places]
    return holm(dict(zip(pairs, map(Outcome, found), strict=True)))


def wilcoxon(differences: pd.Series) -> Outcome:
    """Wilcoxon's signed-rank test, without the pairs that are equal."""
    moved = _moved(differences)
    if isinstance(moved, Outcome):
        return moved
    if len(moved) > _FEW_SIGNS:
        return Outcome(float(stats.wilcoxon(moved).pvalue))
    return Outcome(_by_flipping(np.sign(moved) * stats.rankdata(abs(moved))))


def _moved(differences: pd.Series) -> np.ndarray | Outcome:
    """The differences that are not 0, or why they cannot be tested."""
    present = _present(differences).round(12)
    if len(present) < 2:
        return TOO_FEW_VALUES if len(present) else ALL_MISSING
    return present[present != 0] if present.any() else NO_VARIATION


def _centred_ranks(table: pd.DataFrame) -> np.ndarray | Outcome:
    complete = table.dropna().to_numpy(float)
    if complete.shape[1] < 2:
        return TOO_FEW_GROUPS
    if len(complete) < 2:
        return TOO_FEW_VALUES if len(complete) else ALL_MISSING
    ranks = stats.rankdata(complete, axis=1) - (complete.shape[1] + 1) / 2
    return ranks if ranks.any() else NO_VARIATION


def _present(sample: ArrayLike) -> np.ndarray:
    values = np.asarray(sample, dtype=float)
    return values[~np.isnan(values)]


def _usable(groups: Mapping[K, ArrayLike]) -> dict[K, np.ndarray] | Outcome:
    """The groups that can be ranked, or why there are none."""
    if len(groups) < 2:
        return TOO_FEW_GROUPS
    present = {key: _present(sample) for key, sample in groups.items()}
    usable = {key: values for key, values in present.items() if len(values) >= 2}
    if len(usable) < 2:
        return TOO_FEW_VALUES if any(map(len, present.values())) else ALL_MISSING
    return usable if np.ptp(np.concatenate(list(usable.values()))) else NO_VARIATION


def _by_shuffling(statistic: Callable[[np.ndarray], np.ndarray], ranks: np.ndarray) -> float:
    """How often a seeded shuffle along the last axis gives as large a statistic. scipy's is ten times as slow."""
    shuffled = np.random.default_rng(0).permuted(np.broadcast_to(ranks, (_SHUFFLES, *ranks.shape)), axis=-1)
    return float(1 + (statistic(shuffled) >= statistic(ranks) - 1e-9).sum()) / (_SHUFFLES + 1)


def by_splitting(*strata: Iterable[ArrayLike]) -> float:
    """The share of all splits of each stratum into two such groups whose sums of ranks are, in total, as uneven.

    >>> round(by_splitting(([0], [1] * 9)), 9), round(by_splitting(([0], [1] * 9), ([0], [1] * 9)), 9)
    (0.1, 0.01)
    """
    chances, seen, expected = np.ones(1), 0, 0
    for first, second in (map(_present, stratum) for stratum in strata):
        ranks = (2 * stats.rankdata(np.concatenate([first, second]))).astype(int)
        ways = np.zeros((len(first) + 1, ranks.sum() + 1))  # to pick so many ranks, with such a sum
        ways[0, 0] = 1
        for rank in ranks:
            ways[1:, rank:] = ways[1:, rank:] + ways[:-1, :-rank]
        chances = np.convolve(chances, np.trim_zeros(ways[-1], "b") / ways[-1].sum())
        seen, expected = seen + ranks[: len(first)].sum(), expected + len(first) * (len(ranks) + 1)
    gaps = abs(np.arange(len(chances)) - expected)
    return min(1.0, float(chances[gaps >= gaps[seen]].sum()))


def _by_flipping(signed_ranks: np.ndarray) -> float:
    """The share of all choices of their signs whose sum is as far from 0."""
    ranks = (2 * signed_ranks).astype(int)
    chances = np.eye(1, abs(ranks).sum() + 1)[0]  # of each sum of the positive ones
    for rank in abs(ranks):
        chances = (chances + np.roll(chances, rank)) / 2
    return min(1.0, 2 * float(chances[: min(ranks[ranks > 0].sum(), -ranks[ranks < 0].sum()) + 1].sum()))
