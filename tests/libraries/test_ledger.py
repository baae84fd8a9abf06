"""How much more data an undecided claim asks for."""

import math

import numpy as np
import pytest

from refgames.report.ledger import _needed
from refgames.report.rules import Open, Quotes, above, all_of, any_of, within
from refgames.stats.intervals import Estimate, mean_of


@pytest.mark.parametrize(
    ("estimate", "expected"),
    [
        (Estimate(1, -2, 2), Open(True, 9)),
        (Estimate(3, -3, 6), Open(True, 9)),  # the upper bound is nearer
        (Estimate(-1, -9, 1), Open(False, 4)),
        (Estimate(5, 2, 5.5), Open(False, 9)),
        (Estimate(4, 3, 5), Open(False, math.inf)),
    ],
)
def test_the_arm_towards_the_bound_counts(estimate, expected):
    assert within(estimate, 0, 4) == expected


def test_one_failure_settles_all_of_and_one_success_any_of():
    soon, late, failing = Open(True, 2), Open(True, 9), Open(False, 5)
    assert [all_of([soon, late, True]), all_of([soon, late, failing]), all_of([soon, False])] == [late, failing, False]
    assert [any_of([soon, late, failing]), any_of([failing, False]), any_of([failing, True])] == [soon, failing, True]


def test_so_many_seeds_with_the_same_mean_and_spread_do_decide():
    def sample(size):
        values = np.linspace(-1, 1, size)
        return 0.25 + values / values.std(ddof=1)

    needed = math.ceil(20 * above(mean_of(sample(20)), 0).growth)
    assert (above(mean_of(sample(needed)), 0), isinstance(above(mean_of(sample(needed * 3 // 4)), 0), Open)) == (
        True,
        True,
    )


def test_it_is_rounded_up_and_may_be_out_of_reach():
    assert _needed(Quotes(), 4.321, 1000, "games").endswith("about 4400 games")
    assert "no practical number of seeds" in _needed(Quotes(), 31, 10, "seeds")
