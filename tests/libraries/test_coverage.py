"""On seeded samples, intervals hold the truth at least 92% of the time, and tests see at most 6% false positives."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from refgames.stats.intervals import (
    change_of_share,
    cliffs_delta,
    correlation_of,
    crossed_correlation,
    crossed_mean,
    crossed_share,
    difference_of_means,
    difference_of_shares,
    mean_of,
    ratio_of_means,
    share_of,
)
from refgames.stats.significance import conover, conover_paired, friedman, kruskal, normality, wilcoxon

SIZES = [5, 9, 30]
# Each has a mean of 0 and a variance of 1. The last has a skewness of 1.
SHAPES = {
    "normal": lambda rng, size: rng.normal(size=size),
    "uniform": lambda rng, size: rng.uniform(-(3**0.5), 3**0.5, size),
    "skewed": lambda rng, size: rng.gamma(4, size=size) / 2 - 2,
}


def covered(estimates, truth, chances=None):
    return np.average([each.low <= truth <= each.high for each in estimates], weights=chances)


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("shape", SHAPES)
def test_intervals_of_plain_samples(shape, size):
    rng, draw = np.random.default_rng(0), SHAPES[shape]
    x, y = 11 + draw(rng, (2000, size)), 10 + 2 * draw(rng, (600, size))
    delta = np.sign(1 + draw(rng, 200_000) - 2 * draw(rng, 200_000)).mean()
    assert covered(map(mean_of, x), 11) >= 0.92
    assert covered(map(difference_of_means, x, y), 1) >= 0.92
    assert covered(map(ratio_of_means, x, y), 1.1) >= 0.92
    assert covered(map(cliffs_delta, x, y[:300]), delta) >= 0.92


@pytest.mark.parametrize(("cells", "seeds"), [(3, 3), (12, 2), (9, 1)])
@pytest.mark.parametrize("shape", SHAPES)
def test_intervals_over_a_grid_whose_cells_differ_in_mean_and_spread(shape, cells, seeds):
    index = pd.MultiIndex.from_product([range(cells), range(seeds)], names=["cell", "seed"])
    means, spreads = (np.linspace(*ends, cells).repeat(seeds) for ends in ((-10, 10), (1, 2)))
    grids = means + spreads * SHAPES[shape](np.random.default_rng(0), (500, len(index)))
    found = [mean_of(pd.Series(runs, index)) for runs in grids]
    assert covered(found, 0) >= 0.92
    # Ignoring the cells would cover too, but only by being far too wide.
    assert seeds == 1 or np.mean([each.high - each.low for each in found]) < 3


@pytest.mark.parametrize("size", SIZES)
def test_intervals_of_shares_over_every_outcome(size):
    counts = np.arange(size + 1)
    shares = [share_of(won / size, size) for won in counts]
    gaps = [difference_of_shares(*pair) for pair in product(shares, shares)]
    splits = [(up, down, size - up - down) for up, down in product(counts, counts) if up + down <= size]
    changes = [change_of_share(np.repeat([1, -1, 0], split)) for split in splits]
    for p, q in product([0.01, 0.03, 0.1, 0.3, 0.5, 0.9], repeat=2):
        first, second = stats.binom.pmf(counts, size, [[p], [q]])
        assert covered(shares, p, first) >= 0.95
        assert covered(gaps, p - q, np.outer(first, second).ravel()) >= 0.92
        if p + q < 1:
            assert covered(changes, p - q, stats.multinomial.pmf(splits, size, [p, q, 1 - p - q])) >= 0.92


@pytest.mark.slow
def test_the_interval_of_a_rank_correlation_holds_what_so_many_games_give_on_average():
    def spearman(means):
        return (stats.rankdata(means, axis=-1) - 4.5).mean(1) @ (np.arange(8) - 3.5) / 42

    won = np.random.default_rng(0).random((200, 200, 3, 8)) < 0.7 + 0.01 * np.arange(8)
    found = [correlation_of(spearman, games.astype(float)) for games in won]
    assert covered(found, np.mean([each.value for each in found])) >= 0.92


@pytest.mark.parametrize(("of_seeds", "of_games"), [(0, 0), (0.03, 0), (0, 0.2), (0.02, 0.1)])
def test_the_interval_over_seeds_and_games_holds_and_is_not_much_wider_than_it_must_be(of_seeds, of_games):
    rng = np.random.default_rng(0)
    chances = 0.5 + of_seeds * rng.normal(size=(600, 5, 1)) + of_games * rng.uniform(-1.7, 1.7, (600, 1, 200))
    found = [crossed_mean(won) for won in (rng.random(chances.shape) < chances).astype(float)]
    assert covered(found, 0.5) >= 0.92
    least = 2 * 1.96 * np.std([each.value for each in found])
    assert np.mean([each.high - each.low for each in found]) < 1.5 * least


def test_the_interval_of_a_rank_correlation_allows_for_seeds_that_differ():
    def spearman(means):
        return (stats.rankdata(means, axis=-1) - 4.5) @ (np.arange(8) - 3.5) / 42

    rng = np.random.default_rng(0)
    scores = 0.01 * np.arange(8) + rng.normal(0, 0.08, (150, 5, 1, 8)) + rng.normal(0, 0.2, (150, 5, 50, 8))
    found = [crossed_correlation(spearman, study) for study in scores]
    truth = np.mean([each.value for each in found])
    assert covered(found, truth) >= 0.92 > covered((correlation_of(spearman, study.mean(0)) for study in scores), truth)


# Each gets a row for a run or a game, and a column for each of three groups.
TESTS = {
    "kruskal": lambda table: [kruskal(dict(enumerate(table.T)))],
    "conover": lambda table: conover(dict(enumerate(table.T))).values(),
    "friedman": lambda table: [friedman(pd.DataFrame(table))],
    "paired conover": lambda table: conover_paired(pd.DataFrame(table)).values(),
    "wilcoxon": lambda table: [wilcoxon(pd.Series(table[:, 0] - table[:, 1]))],
}


@pytest.mark.parametrize("size", [3, 4, 5])
def test_false_positives_over_every_split_into_two_groups(size):
    orders = [np.argsort(picked) for picked in product((0, 1), repeat=2 * size) if sum(picked) == size]
    for name in ("kruskal", "conover"):
        assert np.mean([each.p < 0.05 for order in orders for each in TESTS[name](order.reshape(2, -1).T)]) <= 0.05


@pytest.mark.parametrize("size", [6, 16, 21, 26])
def test_false_positives_over_every_outcome_of_two_treatments_that_win_or_lose(size):
    tables = [np.eye(2)[(np.arange(size) < won).astype(int)] for won in range(size + 1)]
    for name in ("friedman", "paired conover", "wilcoxon"):
        rejected = [any(each.p < 0.05 for each in TESTS[name](table)) for table in tables]
        assert 0 < stats.binom.pmf(range(size + 1), size, 0.5) @ rejected <= 0.05


@pytest.mark.slow
@pytest.mark.parametrize("name", [*TESTS, "normality"])
def test_false_positives_with_few_values(name):
    """Pooled over the sizes and the shapes, with ties and without, since one rate needs thousands of trials."""
    rng = np.random.default_rng(0)
    if name == "normality":
        rejected = [normality(rng.normal(size=size)).p < 0.05 for size in [8, 9, 30] * 400]
    else:
        cases = product([3, *SIZES], SHAPES.values(), (0, 9), range(75))
        tables = (draw(rng, (size, 3)).round(digits) for size, draw, digits, _ in cases)
        rejected = [any(each.p < 0.05 for each in TESTS[name](table)) for table in tables]
    assert 0 < np.mean(rejected) <= 0.06


@pytest.mark.parametrize(("people", "games"), [(5, 12), (12, 36)])
def test_an_interval_over_people_and_games_covers(people, games):
    rng, (person, game) = np.random.default_rng(0), np.indices((people, games)).reshape(2, -1)
    covered = np.zeros(2)
    for _ in range(250):
        won = rng.normal(size=people)[person] / 2 + rng.normal(size=games)[game] + rng.normal(size=len(game)) > 0
        estimates = crossed_share(won, person, game), crossed_share(won, person, game, less=(person + game) % 2)
        covered += [each.low <= truth <= each.high for each, truth in zip(estimates, (0.5, 0), strict=True)]
    assert (covered / 250 >= 0.92).all(), covered
    perfect = crossed_share(np.ones(len(game)), person, game)
    assert 0.8 < perfect.low <= 0.025 ** (1 / len(game))
