"""Each rule is driven to both verdicts, on made-up tables in which every claim holds until one thing is changed."""

from dataclasses import asdict
from functools import partial

import numpy as np
import pandas as pd
import pytest
from plans import claims_of, results_of, row_of, save

from refgames.signalling.settings import COORDINATES
from refgames.storage.frames import write_csv, write_parquet
from refgames.studies.temporal.published import ENVIRONMENTS
from refgames.studies.temporal.settings import Temporal

PRESSED = "loss == 'temporal' and train_env == 'trg'"

CLAIMS = list(claims_of("temporal"))


def as_published(settings):
    grid = pd.DataFrame([asdict(run) for pack in settings.packs for run in pack])
    runs = grid.merge(pd.Series(list(ENVIRONMENTS), name="eval_env"), how="cross")
    noise = np.random.default_rng(0).normal(0, 0.001, len(runs))
    pressed, repeating = runs.eval(PRESSED), runs["eval_env"].str.contains("trg|always")
    accuracy = runs["eval_env"].map({"rg_hard_walk": 0.72, "trg_hard_walk": 0.85}).fillna(0.98) - 0.01 * pressed
    largest = runs["eval_env"].str.contains("trg|always") * np.where(runs["architecture"] == "base", 60, 100)
    keys = runs[[*COORDINATES, "eval_env"]].assign(lag=4)
    repeats = (4 * repeating * runs["repeat_chance"]).astype(int)
    never_on_a_repeat = keys.assign(uses=1, repeats=0, messages=(40 * (1 - runs["repeat_chance"])).astype(int))
    describing = keys.assign(uses=4, repeats=repeats, messages=40 + keys["seed"])
    words = keys[repeating].query("architecture != 'base'").assign(uses=400, repeats=400, messages=1)
    return {
        "runs": runs.assign(
            accuracy=accuracy + noise,
            topsim=0.15 - 0.02 * pressed + noise,
            posdis=0.05 + runs["seed"] / 10_000,
            bosdis=0.05 - runs["seed"] / 10_000,
            **{f"max_m_{lag}": largest for lag in range(1, 9)},
            repeated_targets=runs["repeat_chance"] + noise,
            diverged=False,
        ),
        "usage": pd.concat([describing, never_on_a_repeat, words], ignore_index=True),
        "correctness": keys[repeating].assign(uses=10, right=10, messages=3),
        "controls": keys[repeating].assign(messages=3, supported=1, held_out_p=0.0, ablation_p=0.0, passes=True),
        "any_lag": keys[repeating].assign(passes=False),
        "any_part": keys[repeating].assign(passes=False),
        "descriptions": runs.assign(share=0.9, topsim=0.3 + 2 * noise, posdis=0.1, bosdis=0.1).query(
            "eval_env == 'trg'"
        ),
        "top_messages": keys[repeating].assign(lag=1, objects=12),
        "untrained": keys[repeating].assign(messages=0),
    }


def ledger(folder, *changes, **settings):
    settings = Temporal(**settings)
    tables = as_published(settings)
    for table, rows, column, value in changes:
        tables[table].loc[tables[table].eval(rows), column] = value
    # Scores need some spread between seeds to have an interval.
    tables["runs"]["topsim"] += tables["runs"]["seed"] / 10_000
    tables["usage"]["uses"] += tables["usage"].eval("seed / 10_000 * (uses != repeats)")
    save("temporal", folder, settings.model_dump())
    write_csv(folder / "runs.csv", tables.pop("runs"))
    for name, table in tables.items():
        write_parquet(folder / "aggregates" / f"{name}.parquet", table)
    results = results_of("temporal", folder)
    return partial(row_of, results)


BREAKS = [
    ("T1", ("runs", f"architecture == 'temporal' and {PRESSED}", "accuracy", 0.94)),
    ("T2", ("runs", "eval_env == 'rg_hard_walk'", "accuracy", 0.25)),
    ("T3", ("runs", "architecture == 'base' and eval_env == 'trg' and seed == 3", "max_m_7", 100)),
    ("T3", ("runs", "architecture == 'base' and eval_env == 'always_same'", "max_m_4", 50)),
    ("T4", ("runs", "architecture == 'temporal'", "max_m_4", 99)),
    ("T5", ("runs", "loss == 'regular'", "max_m_4", 80)),
    ("T5", ("runs", "loss == 'temporal'", "max_m_4", 100)),
    ("T6", ("usage", "eval_env == 'never_same' and seed == 0", "repeats", 1)),
    ("T6", ("usage", "eval_env == 'rg' and seed == 0", "repeats", 1)),
    ("T7", ("runs", "architecture == 'base' and eval_env == 'trg_hard_walk'", "accuracy", 0.8)),
    ("T8", ("runs", PRESSED, "accuracy", 0.99)),
    ("T8", ("runs", PRESSED, "accuracy", 0.9)),
    ("T9", ("runs", "architecture == 'temporal'", "topsim", 0.3)),
    ("T10", ("usage", "repeat_chance == 0.25 and uses == 1", "repeats", 1)),
    ("T11", ("correctness", "eval_env != 'trg'", "right", 9)),
    ("T12", ("runs", "architecture == 'base'", "posdis", 0.1)),
    ("T13", ("runs", "architecture == 'base'", "bosdis", 0.02)),
    ("T14", ("runs", PRESSED, "topsim", 0.16)),
    ("T15", ("controls", "seed > 1", "passes", False)),
    ("T17", ("runs", "repeat_chance == 0.75 and architecture == 'base'", "repeated_targets", 0.4)),
    ("T18", ("descriptions", "seed >= 0", "topsim", 0.14)),
    ("T20", ("runs", "eval_env == 'trg_hard_walk'", "max_m_4", 90)),
    ("T21", ("runs", "eval_env == 'trg_hard_walk' and architecture == 'base'", "accuracy", 0.8)),
    ("T22", ("runs", "train_env == 'rg'", "max_m_4", 90)),
    ("T23", ("runs", "loss == 'regular'", "accuracy", 0.9)),
    ("T23", ("runs", "loss == 'regular'", "topsim", 0.1)),
]


def test_every_claim_is_reproduced_on_tables_like_the_published_ones(tmp_path):
    row = ledger(tmp_path)
    assert [claim for claim in CLAIMS if row(claim)["verdict"] != "reproduced"] == ["T19"]
    assert (row("T19")["basis"], row("T19")["numbers"]["uses"]["value"]) == ("untestable", 400)
    assert {claim_id for claim_id, _ in BREAKS} == set(CLAIMS) - {"T16", "T19"}


@pytest.mark.parametrize(
    ("claim_id", "change", "choice"),
    [
        ("T1", ("runs", f"architecture == 'attention' and {PRESSED}", "accuracy", 0.94), "architectures"),
        ("T10", ("usage", "repeat_chance == 0.75 and uses == 4", "uses", 12), "measure"),
        ("T12", ("runs", "architecture == 'attention'", "posdis", 0.1), "architectures"),
        ("T13", ("runs", "architecture == 'base'", "bosdis", 0.052), "test"),
        ("T14", ("runs", "train_env == 'trg'", "topsim", 0.13), "rivals"),
        ("T18", ("descriptions", "seed >= 0", "topsim", 0.2), "strength"),
    ],
)
def test_a_claim_depends_on_the_choice_that_turns_it(tmp_path, claim_id, change, choice):
    row = ledger(tmp_path, change)(claim_id)
    assert (row["verdict"], row["measured"].split(".")[0]) == ("depends", f"It depends on the choice of {choice}")


@pytest.mark.parametrize(("claim_id", "change"), BREAKS)
def test_a_claim_is_not_reproduced_when_its_evidence_changes(tmp_path, claim_id, change):
    assert ledger(tmp_path, change)(claim_id)["verdict"] == "not reproduced"


@pytest.mark.parametrize(("seeds", "verdict"), [(10, "inconclusive"), (36, "inconclusive"), (37, "not reproduced")])
def test_a_single_published_case_is_refuted_only_by_many_more_runs(tmp_path, seeds, verdict):
    """A seed has 12 TemporalR runs. (119 / 120) ** runs falls below 0.025 at 441."""
    change = ("top_messages", "architecture == 'temporal_r'", "objects", 11)
    row = ledger(tmp_path, change, seeds=list(range(seeds)))("T16")
    assert (row["verdict"], "about 37 seeds" in row["measured"]) == (verdict, verdict == "inconclusive")


def test_a_noisy_sample_does_not_confirm_that_there_is_no_difference(tmp_path):
    row = ledger(tmp_path, ("runs", "loss == 'regular' and train_env == 'rg'", "posdis", 0.5), seeds=[0])("T12")
    assert [verdict for _, verdict, _ in row["readings"]] == ["reproduced", "inconclusive"] * 2
    assert row["verdict"] == "depends"


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"agents": {"hidden": 32}}, "published size"),
        ({"agents": {"attention": "causal"}}, "not built as in the paper's released code"),
        ({"epochs": 1}, "fewer than 30"),
        ({"architectures": ["base", "attention"]}, "lack temporal, temporal_r"),
    ],
)
def test_small_agents_or_a_partial_grid_decide_only_what_holds_by_construction(tmp_path, settings, reason):
    row = ledger(tmp_path, **settings)
    assert [claim for claim in CLAIMS if row(claim)["verdict"] != "inconclusive"] == ["T3", "T6", "T17"]
    assert reason in row("T1")["measured"]


@pytest.mark.parametrize("architecture", ["base", "attention"])
def test_a_grid_of_one_run_is_not_testable(tmp_path, architecture):
    row = ledger(tmp_path, architectures=architecture, losses="regular", train_envs="rg", repeat_chances=0.5, seeds=0)
    tested = [claim for claim in CLAIMS if not row(claim)["measured"].startswith("Not testable: ")]
    assert tested == (["T3", "T6"] if architecture == "base" else ["T6", "T19"])


def test_what_a_verdict_averages_over_is_shown_beside_it(tmp_path):
    row = ledger(tmp_path, ("correctness", "eval_env == 'trg_hard_walk'", "right", 2))("T11")
    assert "66.7% [66.0, 67.0] of them are: 100.0% on Always Same, 100.0% on TRG, 0.0% on TRG Hard" in row["measured"]


def test_a_word_that_names_no_lag_counts_as_a_reference(tmp_path):
    changes = ("controls", "seed >= 0", "passes", False), ("any_lag", "seed > 1", "passes", True)
    assert ledger(tmp_path, *changes)("T15")["measured"].startswith("80.0% [74.4, 84.9] pass.")


def test_so_does_a_part_of_a_message(tmp_path):
    changes = ("controls", "seed >= 0", "passes", False), ("any_part", "seed > 1", "passes", True)
    assert ledger(tmp_path, *changes)("T15")["measured"].startswith("80.0% [74.4, 84.9] pass.")
