"""95% intervals."""

import math
from collections.abc import Callable
from functools import lru_cache
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

MIN_VALUES = 5
_RESAMPLES = 2000
_Z = 1.959963984540054


class Estimate(NamedTuple):
    """With fewer than `MIN_VALUES` values behind it, it has no interval."""

    value: float
    low: float = math.nan
    high: float = math.nan


def wilson(share: np.ndarray, trials: int | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Wilson's score interval for a share of successes."""
    centre = share + _Z**2 / (2 * trials)
    reach = _Z * np.sqrt(share * (1 - share) / trials + _Z**2 / (4 * trials**2))
    scale = 1 + _Z**2 / trials
    return np.clip((centre - reach) / scale, 0, share), np.clip((centre + reach) / scale, share, 1)


def share_of(share: float, trials: int) -> Estimate:
    if trials < MIN_VALUES:
        return Estimate(share if trials else math.nan)
    low, high = wilson(np.array(share), trials)
    return Estimate(share, float(low), float(high))


def bootstrap(statistic: Callable[..., np.ndarray], *samples: ArrayLike) -> Estimate:
    """A seeded percentile interval. Samples are resampled apart, by rows, and rows with a missing value are left out.

    `statistic(weights, values, ...)` gets, for each sample, weights[resamples, rows] that sum to 1 and the values.
    """
    arrays = [np.asarray(sample, dtype=float) for sample in samples]
    arrays = [array[~np.isnan(array).any(tuple(range(1, array.ndim)))] for array in arrays]
    if not all(map(len, arrays)):
        return Estimate(math.nan)

    def evaluate(counts: list[np.ndarray]) -> np.ndarray:
        return statistic(
            *(part for own, array in zip(counts, arrays, strict=True) for part in (own / len(array), array))
        )

    value = float(evaluate([np.ones((1, len(array))) for array in arrays])[0])
    if min(map(len, arrays)) < MIN_VALUES:
        return Estimate(value)
    resampled = evaluate([_resampled_counts(len(array), stream) for stream, array in enumerate(arrays)])
    resampled = resampled[~np.isnan(resampled)]
    return Estimate(value, *map(float, np.percentile(resampled, [2.5, 97.5]))) if len(resampled) else Estimate(value)


@lru_cache(maxsize=4)
def _resampled_counts(rows: int, stream: int) -> np.ndarray:
    """How often each resample draws each row."""
    rng = np.random.default_rng([rows, stream])
    return np.array([np.bincount(rng.integers(rows, size=rows), minlength=rows) for _ in range(_RESAMPLES)], np.uint8)


def mean_of(values: ArrayLike) -> Estimate:
    return bootstrap(np.matmul, values)


def difference_of_means(first: ArrayLike, second: ArrayLike) -> Estimate:
    """For independent samples. For paired ones, take `mean_of` their differences."""
    return bootstrap(lambda u, x, v, y: u @ x - v @ y, first, second)


def difference_of_shares(first: Estimate, second: Estimate) -> Estimate:
    """Newcombe's interval, from two of Wilson's. Unlike a bootstrap, it has a width where all values are alike."""
    gap = first.value - second.value
    down = math.hypot(first.value - first.low, second.high - second.value)
    return Estimate(gap, gap - down, gap + math.hypot(first.high - first.value, second.value - second.low))


def cliffs_delta(first: ArrayLike, second: ArrayLike) -> Estimate:
    """The chance that a value of the first sample is the larger of a pair, less the chance that it is the smaller."""
    return bootstrap(lambda u, x, v, y: (u @ np.sign(x[:, None] - y) * v).sum(1), first, second)


def paired_differences(table: pd.DataFrame) -> dict[tuple[str, str], Estimate]:
    """`mean_of` the difference of every two columns, over the complete rows, at the cost of one resampling."""
    complete = table.dropna()
    means = complete.mean()
    if len(complete) < MIN_VALUES:
        return {(a, b): Estimate(means[a] - means[b]) for a, b in combinations(table, 2)}
    resampled = dict(
        zip(table, (_resampled_counts(len(complete), 0) @ complete.to_numpy(float)).T / len(complete), strict=True)
    )
    return {
        (a, b): Estimate(means[a] - means[b], *np.percentile(resampled[a] - resampled[b], [2.5, 97.5]))
        for a, b in combinations(table, 2)
    }
