import math

import numpy as np
import pandas as pd
import pytest
import scikit_posthocs
from scipy import stats
from statsmodels.stats.contingency_tables import cochrans_q

from refgames.stats.independent import conover, fisher, kruskal, normality
from refgames.stats.intervals import (
    cliffs_delta,
    difference_of_means,
    difference_of_shares,
    mean_of,
    paired_differences,
    share_of,
)
from refgames.stats.paired import cochran_q, conover_paired, friedman, mcnemar, sign_test

NAN = math.nan


def samples(*groups):
    return dict(enumerate(groups))


def test_kruskal_and_conover_by_hand():
    # Mean ranks 2, 5 and 8: H = 12 / 90 × 3 × (9 + 0 + 9) = 7.2, and the variance within groups is 1.
    groups = samples([1, 2, 3], [4, 5, 6], [7, 8, 9])
    assert kruskal(groups)[:2] == pytest.approx((math.exp(-3.6), 0.9))
    near, far = (2 * stats.t.sf(gap / math.sqrt(2 / 3), 6) for gap in (3, 6))
    assert [outcome.p for outcome in conover(groups).values()] == pytest.approx([2 * near, 3 * far, 2 * near])


def test_each_pair_keeps_its_names_whatever_their_order():
    found = conover({"z": [1, 2, 3], "a": [7, 8, 9], "m": [4, 5, 6]})
    assert found["z", "a"].p < found["z", "m"].p == pytest.approx(found["a", "m"].p)


@pytest.mark.parametrize(
    ("groups", "obstacle"),
    [
        ([[1, 1, 1], [1, 1]], "no variation"),
        ([[1], [2]], "too few values"),
        ([[1, NAN], [2, 3]], "too few values"),
        ([[NAN, NAN], []], "only missing values"),
    ],
)
def test_independent_tests_say_why_they_cannot_run(groups, obstacle):
    assert kruskal(samples(*groups)).shown == conover(samples(*groups))[0, 1].shown == f"not testable: {obstacle}"


@pytest.mark.parametrize("size", [2, 7, 30])
def test_conover_on_constant_groups_gives_no_p_value(size):
    groups = samples([60] * size, [100] * size, [100] * size)
    assert {outcome.shown for outcome in conover(groups).values()} == {"not testable: no variation within the groups"}


def test_one_empty_group_spoils_only_its_own_pairs():
    found = conover(samples([1, 2, 3], [NAN], [4, 5, 6]))
    assert found[0, 1].obstacle == "only missing values"
    assert found[0, 2] == conover(samples([1, 2, 3], [4, 5, 6]))[0, 1]


def test_normality_needs_eight_values_that_vary():
    assert [normality(values).obstacle for values in (range(7), [3] * 30, [NAN] * 30)] == [
        "too few values", "no variation", "only missing values",
    ]  # fmt: skip
    assert normality(np.arange(50) ** 4).p < 0.01 < normality(stats.norm.ppf(np.arange(1, 50) / 50)).p


def test_paired_tests_match_the_libraries():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.integers(0, 4, (30, 4)) + np.array([0, 0, 1, 1]), columns=list("abcd"))
    assert friedman(table).p == pytest.approx(stats.friedmanchisquare(*table.T.to_numpy()).pvalue)
    assert cochran_q(table > 1).p == pytest.approx(cochrans_q((table > 1).astype(int)).pvalue)
    expected = scikit_posthocs.posthoc_conover_friedman(table, p_adjust="holm")
    found = conover_paired(table)
    assert {pair: each.p for pair, each in found.items()} == pytest.approx({pair: expected.loc[pair] for pair in found})


def test_mcnemar_by_hand():
    # Six games differ, five of them one way: twice the chance of at most one head in six.
    won = pd.DataFrame({"a": [1] * 5 + [0] + [1] * 9, "b": [0] * 5 + [1] + [1] * 9})
    assert mcnemar(won)["a", "b"].p == pytest.approx(2 * 7 / 64)
    assert sign_test(pd.Series([0.5, 1, 1, 3, 0.1, -9, 0.1 + 0.2 - 0.3, NAN])).p == pytest.approx(2 * 7 / 64)


@pytest.mark.parametrize(
    ("columns", "obstacle"),
    [
        ({"a": [1, 0, 1], "b": [1, 0, 1]}, "no variation"),
        ({"a": [1], "b": [0]}, "too few values"),
        ({"a": [1, NAN], "b": [NAN, 0]}, "only missing values"),
    ],
)
def test_paired_tests_say_why_they_cannot_run(columns, obstacle):
    table = pd.DataFrame(columns)
    found = [friedman(table), cochran_q(table), mcnemar(table)["a", "b"], conover_paired(table)["a", "b"]]
    assert {outcome.obstacle for outcome in found} == {obstacle}


def test_one_group_and_unanimous_games_are_not_testable():
    assert kruskal(samples([1, 2, 3])).obstacle == friedman(pd.DataFrame({"a": [1, 2]})).obstacle == "too few groups"
    assert conover_paired(pd.DataFrame({"a": [1, 2], "b": [3, 4]}))["a", "b"].obstacle == "every game ranks them alike"


def per_run(test):
    def draw(rng, planted):
        accuracies = rng.permutation(np.round(stats.beta.ppf(np.arange(1, 37) / 37, 20, 1), 2)).reshape(4, 9)
        return test(samples(accuracies[0] - 0.15 * planted, *accuracies[1:]))

    return draw


def per_game(test, binary):
    def draw(rng, planted):
        scores = rng.permuted(rng.normal(size=(150, 1)) + rng.normal(size=(150, 4)), axis=1) + np.array(
            [planted, 0, 0, 0]
        )
        return test(pd.DataFrame(scores > -1 if binary else scores))

    return draw


@pytest.mark.parametrize(
    "draw",
    [
        per_run(kruskal),
        per_run(conover),
        per_game(cochran_q, True),
        per_game(mcnemar, True),
        per_game(friedman, False),
        per_game(conover_paired, False),
    ],
)
def test_shuffled_labels_are_seldom_rejected_and_a_planted_difference_is_found(draw):
    rng = np.random.default_rng(0)

    def rejections(planted, trials):
        found = [draw(rng, planted) for _ in range(trials)]
        return np.mean(
            [any(each.p < 0.05 for each in (one.values() if isinstance(one, dict) else [one])) for one in found]
        )

    assert rejections(0, 600) < 0.05 + 2 * math.sqrt(0.05 * 0.95 / 600)
    assert rejections(1, 50) > 0.9


def test_intervals_by_hand():
    # The textbook example of Newcombe (1998): 81 of 263.
    assert share_of(81 / 263, 263)[1:] == pytest.approx((0.2553, 0.3662), abs=1e-4)
    assert cliffs_delta([1, 3, 5], [2, 3]).value == pytest.approx((3 - 2) / 6)
    values = np.tile([0.0, 2.0], 200)
    assert mean_of([*values, NAN]) == pytest.approx((1, 1 - 1.96 / 20, 1 + 1.96 / 20), abs=0.01)
    reach = 1.96 * math.sqrt(2) / 20
    assert difference_of_means(values + 1, values) == pytest.approx((1, 1 - reach, 1 + reach), abs=0.015)
    assert paired_differences(pd.DataFrame({"a": 2 * values, "b": values}))["a", "b"] == pytest.approx(mean_of(values))


def test_few_values_have_no_interval():
    assert mean_of([1, 2, NAN]) == pytest.approx((1.5, NAN, NAN), nan_ok=True)
    assert np.isnan([*mean_of([NAN]), *cliffs_delta([], [1, 2]), *share_of(0, 0)]).all()


def test_the_difference_of_two_shares_has_newcombes_interval():
    # Examples (a) and (g) of his Table II, in Statistics in Medicine 17 (1998).
    assert difference_of_shares(share_of(56 / 70, 70), share_of(48 / 80, 80)) == pytest.approx(
        (0.2, 0.0524, 0.3339), abs=1e-4
    )
    assert difference_of_shares(share_of(1, 10), share_of(0, 20)) == pytest.approx((1, 0.6791, 1), abs=1e-4)


def test_fishers_test_counts_the_splits_that_are_as_uneven():
    assert fisher([True] * 5, [False] * 5).p == pytest.approx(2 / math.comb(10, 5))
    assert fisher([True] * 5, [True] * 5).shown == "not testable: no variation"
