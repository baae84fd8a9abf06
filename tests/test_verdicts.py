"""The measures of a claim, and the runs that they must not pass over."""

import math

import pandas as pd
import pytest
from plans import own_study, run_without_snakemake

from refgames import UserError, difference, mean, open_results, share, trend
from refgames.report.rules import Open, Quotes, Undecidable

# Seed n scores n more at size 2 than at size 1. Each run has two equal rows, which must count as one.
RUNS = pd.DataFrame(
    [{"size": size, "seed": seed, "score": 10 * seed + size * seed} for size in (1, 2) for seed in range(1, 6)] * 2
)
REACH = 2.7764 * (2.5 / 5) ** 0.5  # Student's t with 4 degrees of freedom, for the values 1 to 5


def test_each_seed_counts_once_and_a_difference_is_paired_by_seed():
    for measure in (
        difference(RUNS, "score", size=(2, 1)),
        trend(RUNS, "score", "size"),
        mean(RUNS, "score / 11", size=1),
    ):
        assert measure.estimate == pytest.approx((3, 3 - REACH, 3 + REACH), abs=1e-3)
    assert share(RUNS, "score > 0").estimate == pytest.approx((1, 0.025 ** (1 / 5), 1))
    unpaired = RUNS.assign(seed=RUNS["seed"] + 10 * RUNS["size"])
    assert difference(unpaired, "score", size=(2, 1)).estimate.low < -20


def test_a_verdict_needs_the_whole_interval():
    gap = difference(RUNS, "score", size=(2, 1))
    verdicts = (
        gap.above(1),
        gap.above(2),
        gap.above(5),
        gap.within(1, 5),
        gap.below(5) & gap.above(2),
        gap.below(9) & gap.below(1),
    )
    undecided = Open(True, pytest.approx(REACH**2, rel=1e-3))
    assert [each.finding(Quotes()).holds for each in verdicts] == [True, undecided, False, True, undecided, False]
    with pytest.raises(UserError, match="join two with &"):
        gap.above(5) and gap.above(1)
    with pytest.raises(UserError, match="no column seed"):
        mean(RUNS.drop(columns="seed"), "score")
    with pytest.raises(Undecidable, match="needs 5 seeds, and has 4"):
        mean(RUNS.query("seed > 1"), "score").above(0).finding(Quotes())


def found(verdict):
    return verdict.finding(Quotes())[:2]


@pytest.mark.parametrize("nothing", [math.nan, math.inf, None])
def test_survivors_decide_nothing_and_the_others_are_counted(nothing):
    runs = pd.DataFrame(
        [{"size": size, "seed": seed, "score": size + seed / 99} for size in (1, 2) for seed in range(9)]
    )
    runs["score"] = [nothing if row.seed > 6 and row.size == 2 else row.score for row in runs.itertuples()]
    for measure in (mean(runs, "score", size=2), difference(runs, "score", size=(2, 1)), trend(runs, "score", "size")):
        for verdict in (measure.above(0), measure.below(0)):
            holds, said = found(verdict)
            assert (holds, ", but 2 of " in said, said.endswith("have no value")) == (None, True, True)
    assert found(mean(runs, "score", size=1).above(0))[0] is True
    assert found(mean(runs, "score").above(0) & mean(runs, "score", size=1).below(0))[0] is False


def test_a_share_is_decided_only_if_the_runs_without_a_value_could_not_turn_it():
    runs = pd.DataFrame({"seed": range(40), "score": [1] * 30 + [math.nan] * 10})
    measure = share(runs, "score > 0.5")
    assert measure.estimate == pytest.approx((1, 0.588, 1), abs=1e-3)  # the lower end is that for 30 of 40
    assert [found(verdict)[0] is True for verdict in (measure.above(0.5), measure.above(0.7))] == [True, False]
    assert found(share(runs, "score < 0.5").below(0.2))[0] not in (True, False)
    assert found(measure.above(0.5))[1].endswith("but 10 of 40 runs have no value")
    assert share(runs, "score.isna()").estimate.value == 0.25


def test_unlike_conditions_decide_nothing():
    cells = [(talk, size, seed) for talk in ("on", "off") for size in (8, 64) for seed in range(6)]
    runs = pd.DataFrame([{"talk": talk, "size": size, "seed": seed} for talk, size, seed in cells])
    runs["score"] = runs["size"] + runs.index % 5
    assert found(difference(runs, "score", talk=("on", "off")).within(-9, 9))[0] is True
    for rows in (runs.query("talk == 'on' or size == 8"), runs.query("seed < 5 or size == 8")):
        holds, said = found(difference(rows, "score", talk=("on", "off")).above(-99))
        assert (holds, "size = 64" in said) == (None, True)
    assert found(mean(runs.query("seed < 5 or size == 8"), "score").above(0))[0] is None
    assert found(difference(runs.query("talk == 'on' or seed < 5"), "score", talk=("on", "off")).above(-99))[0] is None


def test_curves_that_end_early_are_not_passed_over():
    steps = [(seed, step) for seed in range(12) for step in range(10 if seed < 5 else 3)]
    curves = pd.DataFrame([{"seed": seed, "step": step, "won": step / 10 + seed / 999} for seed, step in steps])
    for measure in (
        mean(curves, "won", step=9),
        share(curves, "won > 0.5", step=9),
        difference(curves, "won", step=(9, 8)),
    ):
        holds, said = found(measure.above(0))
        assert (holds, "7 lack rows, such as seed = 5" in said) == (None, True)
    assert found(mean(curves, "won", step=2).above(0))[0] is True


def test_runs_may_have_rows_of_any_number():
    words = pd.DataFrame(
        [{"seed": seed, "word": word, "length": word % 3} for seed in range(6) for word in range(seed + 3)]
    )
    assert found(mean(words, "length").above(0))[0] is True


def test_a_job_that_returned_no_rows_is_a_run_without_a_value(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    source = """
class Settings(Section):
    seeds: list[int] = list(range(8))
@step(over="seeds")
def runs(seed): return [{"score": seed + 9}] if seed < 6 else []
@claim("A", "All")
def every(runs):
    "Above 0."
    return mean(runs, "score").above(0)
"""
    run_without_snakemake(own_study(source), "mine")
    (row,) = open_results("results/paper").claims.to_dict("records")
    assert (row["verdict"], "but 2 of 8 runs have no value" in row["measured"]) == ("inconclusive", True)


def test_an_interval_is_shown_within_what_its_measure_can_be_and_a_guess_at_that_decides_nothing():
    runs = pd.DataFrame({"seed": range(5), "won": [0.43, 1, 1, 0.63, 1]})
    runs = runs.assign(percent=100 * runs["won"], gain=2 * runs["won"] - 1.1)
    assert found(mean(runs, "won").above(0))[1].endswith("0.812 [0.481, 1]")
    assert found(mean(runs, "percent").limited_to(0, 100).above(0))[1].endswith("[48.1, 100]")
    assert found(mean(runs, "2 * won").above(0))[1].endswith("2.29]")
    assert isinstance(found(mean(runs, "won").below(1.05))[0], Open)


def test_rows_are_chosen_by_any_column_and_despite_rounding():
    runs = pd.DataFrame({"seed": range(5), "condition": "a", "table": 3 * 0.1, "column": 1, "along": 2, "x": range(5)})
    assert mean(runs, "x", table=0.3, column=1).count == share(runs, "x > 2", condition="a").count == 5
    with pytest.raises(Undecidable, match=r"no run with table = 0\.3001"):
        mean(runs, "x", table=0.3001)
