"""95% intervals that hold with few values. Missing values are left out.

A Series whose index has the level `seed` holds the runs of a grid, and its other levels name their cells. The grid is
fixed and only the seeds are random, so the variance is taken within the cells.

Each kind of estimate has its method:

- A mean, or a mean difference within runs or games: Student's t.
- A difference between two groups of runs: Welch's t.
- A ratio of two means: Fieller's.
- A share of runs, or an accuracy that is averaged over cells: Clopper and Pearson's exact one. Newcombe's method joins
  two for their difference.
- The accuracy of one cell's games: Wilson's.
- A change in a share, on the same games or runs: Student's t after adding one gain and one loss, as Bonett and Price
  do.
- Cliff's δ: Cliff's asymmetric one.
- A pragmatic claim's mean or change: Student's t, with the variance that seeds and games give as two random factors. It
  is widened to include the interval over games alone.
- P8's rank correlation: A bootstrap, which draws the games again at random 2,000 times. Its longer arm is used on both
  sides, and a jackknife, which leaves out each seed in turn, widens it.

An interval needs 5 values. Values that are all the same do not show how far the next may lie. If a claim's score has
limits, as a share has, the interval allows for as many values at those limits as the sample could have missed.
Otherwise there is no interval.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import betaincinv, stdtrit

MIN_VALUES = 5
SHARE = (0, 1)
UNLIMITED = (-math.inf, math.inf)
_SIGNED = (-1, 1)
_RESAMPLES = 2000
_Z = 1.959963984540054


class Estimate(NamedTuple):
    """A value with the ends of its 95% interval.

    With fewer than `MIN_VALUES` values behind it, or no way to tell its error, it has no interval.
    """

    value: float
    low: float = math.nan
    high: float = math.nan


class _Mean(NamedTuple):
    value: float
    size: int
    variances: np.ndarray
    """What each cell adds to the variance of the mean."""
    freedom: np.ndarray


def wilson(share: np.ndarray, trials: float | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Wilson's score interval for a share of many trials. Of five, it can cover as little as 84%."""
    centre = share + _Z**2 / (2 * trials)
    reach = _Z * np.sqrt(share * (1 - share) / trials + _Z**2 / (4 * trials**2))
    scale = 1 + _Z**2 / trials
    return np.clip((centre - reach) / scale, 0, share), np.clip((centre + reach) / scale, share, 1)


def share_of(share: float, trials: int) -> Estimate:
    """A share of successes, with Clopper and Pearson's exact interval.

    Unlike scipy's `binomtest`, it takes trials that succeed in part.
    """
    if trials < MIN_VALUES:
        return Estimate(share if trials else math.nan)
    won, lost = share * trials, (1 - share) * trials
    low, high = betaincinv([won, won + 1], [lost + 1, lost], [0.025, 0.975])
    return Estimate(share, float(low) if won else 0.0, float(high) if lost else 1.0)


def mean_of(values: ArrayLike, limits: tuple[float, float] = UNLIMITED) -> Estimate:
    """The mean of some values, with Student's interval.

    Values that do not vary have an interval only if they have `limits`, which none can pass.
    """
    mean = _mean(values)
    reach = _reach(mean)
    if mean.size >= MIN_VALUES and math.isnan(reach) and np.isfinite(limits).all():
        unseen = share_of(0, mean.size).high  # so large a share of the values could lie anywhere else
        return Estimate(mean.value, *(mean.value + unseen * (limit - mean.value) for limit in limits))
    return _around(mean.value, reach, reach, limits)


def limits_of(values: ArrayLike) -> tuple[float, float]:
    """A guess at what a measure can be, from its values: a share, a correlation, something never negative, or anything.

    >>> limits_of([0.4, 1]), limits_of([-0.2, 0.9]), limits_of([2, 30])
    ((0, 1), (-1, 1), (0, inf))
    """
    known = pd.Series(values, dtype=float).dropna()
    usual = (SHARE, _SIGNED, (0, math.inf), UNLIMITED)
    return next(limits for limits in usual if known.between(*limits).all())


def change_of_share(differences: ArrayLike, most: float = 1) -> Estimate:
    """The change in paired successes. As Bonett and Price do, it adds a gain and a loss, since few may differ."""
    mean, padded = _mean(np.asarray(differences)), mean_of(np.append(differences, [-1, 1]), (-most, most))
    return padded._replace(value=mean.value) if mean.size >= MIN_VALUES else Estimate(mean.value)


def difference_of_means(first: ArrayLike, second: ArrayLike) -> Estimate:
    """The difference between the means of two independent samples, with Welch's interval.

    For paired samples, take `mean_of` their differences.
    """
    a, b = _mean(first), _mean(second)
    reach = _reach(a, b)
    return _around(a.value - b.value, reach, reach)


def ratio_of_means(first: ArrayLike, second: ArrayLike) -> Estimate:
    """The ratio of the means of two independent samples, with Fieller's interval unless the second may be 0."""
    a, b = _mean(first), _mean(second)
    ratio = a.value / b.value if b.value else math.nan
    t = _critical(a, b._replace(variances=ratio**2 * b.variances))
    clear_a, clear_b = (mean.value**2 - t**2 * float(mean.variances.sum()) for mean in (a, b))
    if not clear_b > 0:
        return Estimate(ratio)
    product = a.value * b.value
    root = math.sqrt(max(product**2 - clear_a * clear_b, 0))
    return Estimate(ratio, (product - root) / clear_b, (product + root) / clear_b)


def difference_of_shares(first: Estimate, second: Estimate) -> Estimate:
    """Newcombe's way to join the intervals of two independent shares."""
    down = math.hypot(first.value - first.low, second.high - second.value)
    up = math.hypot(first.high - first.value, second.value - second.low)
    return _around(first.value - second.value, down, up)


def cliffs_delta(first: ArrayLike, second: ArrayLike) -> Estimate:
    """The chance that a value of the first sample is the larger of a pair, less the chance that it is the smaller.

    Cliff's asymmetric interval, which is Wilson's for as many trials as would give Brunner and Munzel's error.
    """
    x, y = (pd.Series(sample, dtype=float).dropna() for sample in (first, second))
    if x.empty or y.empty:
        return Estimate(math.nan)
    signs, fewest = np.sign(x.to_numpy()[:, None] - y.to_numpy()), min(len(x), len(y))
    delta = float(signs.mean())
    if fewest < MIN_VALUES:
        return Estimate(delta)
    reach = _reach(_mean(pd.Series(signs.mean(1), x.index)), _mean(pd.Series(signs.mean(0), y.index)))
    # Samples that hardly overlap understate the error. Where they show none, take the largest that there can be.
    trials = fewest if math.isnan(reach) else min((1 - delta**2) * (_Z / reach) ** 2, 1.5 * fewest)
    return Estimate(delta, *(2 * float(end) - 1 for end in wilson(np.array((delta + 1) / 2), trials)))


def crossed_share(won: ArrayLike, people: ArrayLike, items: ArrayLike, less: ArrayLike | None = None) -> Estimate:
    """The share won of answers that share people and items. With `less`, that of the marked ones is subtracted.

    The variance is clustered both ways, after Cameron, Gelbach and Miller (2011). It is at least that of either way,
    and that of independent answers with one more won and one more lost. A single share has the exact interval for as
    many independent answers as would give that variance, as Korn and Graubard (1998) do.
    """
    answers = pd.Series(np.asarray(won, float))
    sides = answers.groupby(signs := np.ones(len(answers)) if less is None else 1 - 2 * np.asarray(less, int))
    value = float((sides.mean() * sides.mean().index).sum()) if len(answers) else math.nan
    errors = signs * (answers - sides.transform("mean")) / sides.transform("size")
    sums = [errors.groupby(np.asarray(by)).sum() for by in (people, items)]
    if (fewest := min(map(len, sums))) < MIN_VALUES:
        return Estimate(value)
    one, other = ((total**2).sum() * len(total) / (len(total) - 1) for total in sums)
    padded = (sides.sum() + 1) / (sides.size() + 2)
    spread = padded * (1 - padded)
    variance = max(one + other - (errors**2).sum(), one, other, (spread / sides.size()).sum())
    reach = stdtrit(fewest - 1, 0.975) * math.sqrt(variance)
    if less is None:
        return share_of(value, max(MIN_VALUES, int(spread.item() * (_Z / reach) ** 2)))
    return _around(value, reach, reach, _SIGNED)


def crossed_mean(scores: np.ndarray, over_games: Callable[[np.ndarray], Estimate] = mean_of) -> Estimate:
    """The mean of scores[seeds, games], where both are a sample. Its interval includes the one `over_games`.

    The variance is that of an analysis of variance with two random factors. With too few seeds, the games alone count.
    """
    scores = scores[:, ~np.isnan(scores).any(0)]
    by_seed, by_game = scores.mean(1, keepdims=True), scores.mean(0)
    value, low, high = over_games(by_game)
    if min(scores.shape) < MIN_VALUES:
        return Estimate(value, low, high)
    seeds, games = _mean(by_seed[:, 0]), _mean(by_game)
    # What is owed neither to a seed nor to a game is in both variances, and should count once.
    shared = ((scores - by_seed - by_game + value) ** 2).sum() / ((seeds.size - 1) * (games.size - 1) * scores.size)
    reach = _reach(seeds, games._replace(variances=(games.variances - shared).clip(min=0)))
    return Estimate(value, float(np.fmin(low, value - reach)), float(np.fmax(high, value + reach)))


def crossed_correlation(statistic: Callable[[np.ndarray], np.ndarray], scores: np.ndarray) -> Estimate:
    """`correlation_of` the games of scores[seeds, games, ...], widened by Tukey's jackknife over the seeds."""
    value, low, high = correlation_of(statistic, scores.mean(0))
    if (seeds := len(scores)) < MIN_VALUES:
        return Estimate(value, low, high)
    without_one = statistic(np.nanmean(scores.sum(0) - scores, 1) / (seeds - 1))
    by_seeds = np.nan_to_num(_reach(_mean((seeds - 1) * without_one)))
    return _around(value, math.hypot(value - low, by_seeds), math.hypot(high - value, by_seeds), _SIGNED)


def correlation_of(statistic: Callable[[np.ndarray], np.ndarray], rows: np.ndarray) -> Estimate:
    """A seeded bootstrap of a correlation between means over many rows. `statistic` gets a stack of such means.

    Noise draws a correlation towards 0, and resampling does so again. So the longer arm is taken on both sides.
    """
    rows = rows[~np.isnan(rows).any(tuple(range(1, rows.ndim)))]
    size = len(rows)
    value = float(statistic(rows.mean(0, keepdims=True))[0]) if size else math.nan
    if size < MIN_VALUES:
        return Estimate(value)
    rng = np.random.default_rng(0)
    means = [np.tensordot(rng.multinomial(size, [1 / size] * size, 100), rows, 1) for _ in range(_RESAMPLES // 100)]
    reach = float(abs(np.percentile(statistic(np.concatenate(means) / size), [2.5, 97.5]) - value).max())
    return _around(value, reach, reach, _SIGNED) if reach or value else Estimate(value)


def _around(value: float, down: float, up: float, limits: tuple[float, float] = UNLIMITED) -> Estimate:
    """An interval that reaches so far down and up, but not beyond the limits."""
    return Estimate(value, *np.clip([value - down, value + up], *limits).tolist())


def _mean(sample: ArrayLike) -> _Mean:
    values = np.asarray(sample, dtype=float)
    present, cells = ~np.isnan(values), np.zeros(len(values), int)
    if isinstance(sample, pd.Series) and sample.index.nlevels > 1 and "seed" in sample.index.names:
        for name, codes, level in zip(sample.index.names, sample.index.codes, sample.index.levels, strict=True):
            if name != "seed":  # by their codes, since pandas would build a tuple for each row
                cells = pd.factorize(cells * (len(level) + 1) + codes)[0]
    values = values[present]
    size = len(values)
    value = float(values.mean()) if size else math.nan
    if size < MIN_VALUES:
        return _Mean(value, size, np.array([math.nan]), np.ones(1))
    _, cells, sizes = np.unique(cells[present], return_inverse=True, return_counts=True)
    if sizes.min() < 2:  # one run shows no spread, so count that between the cells too, which errs on the wide side
        cells, sizes = np.zeros_like(cells), np.array([size])
    errors = (values - (np.bincount(cells, values) / sizes)[cells]).round(12)
    variances = np.bincount(cells, errors**2) / (sizes - 1) * sizes / size**2
    return _Mean(value, size, variances, sizes - 1)


def _critical(*means: _Mean) -> float:
    """Student's t for a sum of means, with Welch and Satterthwaite's degrees of freedom. NaN if nothing varies."""
    variances, freedom = np.hstack([(mean.variances, mean.freedom) for mean in means])
    total = variances.sum()
    return float(stdtrit(total**2 / (variances**2 / freedom).sum(), 0.975)) if total > 0 else math.nan


def _reach(*means: _Mean) -> float:
    return _critical(*means) * math.sqrt(sum(mean.variances.sum() for mean in means))
