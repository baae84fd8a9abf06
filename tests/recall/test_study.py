"""The recall study's settings, verdicts and comparison."""

import shutil
import tempfile
from itertools import product
from pathlib import Path

import pandas as pd
import pytest
from plans import agreement, claims_of, plan_of, receipts, results_of, save, stale

from refgames.commands.configuration import load_config
from refgames.report.ledger import decide
from refgames.runtime.errors import UserError
from refgames.studies.recall.settings import COORDINATES, MEMORIES, Recall


@pytest.fixture
def load(tmp_path):
    def load(text):
        (tmp_path / "mine.yaml").write_text(text)
        return load_config([tmp_path / "mine.yaml"])

    return load


@pytest.mark.parametrize(
    ("text", "chosen"),
    [
        ("extends: demo", ["temporal", "pragmatic", "recall"]),
        ("only: [Recall, temporal]", ["temporal", "recall"]),
        ("studies: recall", ["recall"]),
    ],
)
def test_it_runs_unless_a_file_lists_others(load, text, chosen):
    assert load(text).chosen == chosen


@pytest.mark.parametrize(
    ("section", "message"),
    [
        ("{lures: 9}", "recall.lures: .* use at most 8"),
        ("{game: {attributes: 2, values: 3}, lures: 0}", "recall.game.distractors: .* only 3 are kept from training"),
        ("{memories: episodc}", "recall.memories.*episodic"),
    ],
)
def test_a_mistake_names_its_key_and_the_mend(load, section, message):
    with pytest.raises(UserError, match=message):
        load(f"recall: {section}")


def test_a_new_seed_trains_its_own_runs_and_more_evaluation_trains_none(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    kept, rules = receipts(plan_of(recall={"seeds": [0]})), ("train_recall", "evaluate_recall")
    assert stale(kept, plan_of(recall={"seeds": [0, 1]}), *rules) == [16, 1]
    assert stale(kept, plan_of(recall={"seeds": [0], "eval_rounds": [8000, 100]}), *rules) == [0, 1]


def results(*edits, seeds=5):
    """A grid on which every claim holds, until the runs that a query picks get other values."""
    settings, rows = Recall(), []
    for run in product(MEMORIES, settings.lures, [5], settings.symbol_costs, range(seeds)):
        remembers, has_words, noise = run[0] == "episodic", run[:2] == ("episodic", 4), run[-1] / 1000
        rows.append(
            dict(zip(COORDINATES, run, strict=True))
            | dict.fromkeys(["accuracy", "accuracy_new", "accuracy_repeats", "accuracy_unseen"], 0.99 + noise)
            | dict.fromkeys(["lag_word_share", "lag_word_share_unseen", "lags_named"], float(has_words))
            | {
                "length": 4 - 1.2 * remembers + noise,
                "familiar_word_share": float(remembers),
                "passes_controls": has_words,
                "passes_any_lag": remembers,
            }
        )
    runs = pd.DataFrame(rows)
    # Differences need some spread between seeds to have an interval that decides.
    runs[["accuracy_unseen", "lag_word_share_unseen"]] -= runs[["seed", "seed"]].to_numpy() / 10_000
    for query, column, value in edits:
        runs.loc[runs.eval(query), column] = value
    folder = Path(tempfile.mkdtemp(), "recall")
    save("recall", folder, {})
    found = results_of("recall", folder)
    found.runs = runs
    shutil.rmtree(folder.parent)
    return found


@pytest.mark.parametrize(
    ("edits", "failing"),
    [
        ([], []),
        ([("seed >= 0", "passes_controls", False)], ["R1", "R6"]),
        ([("seed >= 0", "accuracy_unseen", 0.9)], ["R2"]),
        ([("memory == 'episodic'", "accuracy", 0.9)], ["R3", "R7"]),
        ([("memory == 'episodic'", "length", 4.5)], ["R3", "R7"]),
        ([("memory == 'episodic'", "length", 3.2)], ["R7"]),
        ([("lures == 0", "lag_word_share", 0.5)], ["R4"]),
        (
            [("memory == 'recurrent'", "passes_controls", True), ("memory == 'episodic'", "passes_controls", False)],
            ["R1", "R5", "R6"],
        ),
        ([("seed >= 0", "accuracy_new", 0.86)], ["R6"]),
        (
            [("memory == 'attention'", "passes_controls", True), ("memory == 'episodic'", "passes_controls", False)],
            ["R1", "R6", "R8"],
        ),
        ([("lures == 0", "passes_any_lag", False)], ["R9"]),
    ],
)
def test_each_claim_fails_on_the_results_that_refute_it(edits, failing):
    verdicts = {name: decide(claim, results(*edits))["verdict"] for name, claim in claims_of("recall").items()}
    assert [name for name, verdict in verdicts.items() if verdict == "not supported"] == failing
    assert edits or set(verdicts.values()) == {"supported"}


def test_two_seeds_decide_nothing():
    assert {decide(claim, results(seeds=2))["verdict"] for claim in claims_of("recall").values()} == {"inconclusive"}


def test_a_comparison_tells_rounding_from_a_lost_language():
    lost = agreement(results(), results(("memory == 'episodic' and lures == 4", "lag_word_share", 0.1)))
    assert [each.partition(", message")[0] for each in lost.differences] == [
        "lag_word_share, memory episodic, lures 4"
    ] * 2
    assert agreement(results(), results(("seed == 0", "accuracy_new", 0.98))).verdict == "equal within the spread"
    assert agreement(results(), results(seeds=2)).verdict == "identical"
