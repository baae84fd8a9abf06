"""Each rule is driven to both verdicts, on made-up tables in which every claim holds until one thing is changed."""

import re
from dataclasses import asdict
from functools import partial

import numpy as np
import pandas as pd
import pytest
from plans import claims_of, results_of, row_of, save

from refgames.storage.files import write_json
from refgames.storage.frames import write_csv, write_parquet
from refgames.studies.pragmatic.grid import methods
from refgames.studies.pragmatic.settings import Pragmatic

CLAIMS = list(claims_of("pragmatic"))


def ledger(folder, change=None, wins_as_released="game < 0", **settings):
    settings = Pragmatic(**{"seeds": 0, "games": 400, **settings})
    cells = pd.DataFrame([{**asdict(method), "method": method.name} for method in methods(settings)])
    cells = cells.merge(pd.Series(settings.difficulties, name="difficulty"), how="cross")
    games = cells.merge(pd.DataFrame({"seed": 0, "game": range(settings.games)}), how="cross")
    sampled = games["decoder"] == "multinomial"
    bigrams = (
        games["penalty"].map({0.01: 0.5, 0.2: 0.3, 0.8: 0.2}).fillna(0.4)
        + games["groups"].astype(float).fillna(0) / 1000
    )
    luck = (games["game"] * 0.618034) % 1
    games = games.assign(
        distinct_2=bigrams + 0.04 * sampled,
        entropy=1.0 - 0.5 * sampled,
        surprisal=4.0 + sampled + (games["decoder"] == "beam"),
        runtime_s=30 - 29 * sampled,
    )
    skill = 0.3 * games["distinct_2"] - 0.04 * (games["decoder"] == "beam") + 0.03 * (games["penalty"] == 0.01)
    games["won"] = luck < np.where(games["difficulty"] == "easy", 0.84, 0.3) + skill
    if change:
        rows, column, value = change
        games.loc[games.eval(rows), column] = value
    measured = ["distinct_2", "entropy", "surprisal", "runtime_s"]  # which need some spread to have an interval
    games[measured] += np.random.default_rng(0).normal(0, 0.001, (len(games), len(measured)))
    games = games.assign(**{f"{name}_as_released": games[name] for name in ("won", "entropy", "surprisal")})
    games["won_as_released"] |= games.eval(wins_as_released)
    save("pragmatic", folder, settings.model_dump())
    write_json(folder / "aggregates" / "corpus.json", {"images": {"dev": 400}})
    write_csv(folder / "cells.csv", games.drop_duplicates(["difficulty", "method"]))
    write_parquet(folder / "aggregates" / "outcomes.parquet", games)
    results = results_of("pragmatic", folder)
    return partial(row_of, results)


BREAKS = [
    ("P1", ("method == 'beam-b5' and game < 120", "won", False)),
    ("P2", ("difficulty == 'hard' and game > 50", "won", True)),
    ("P3", ("decoder == 'beam'", "distinct_2", 0.25)),
    ("P4", ("groups == 25", "distinct_2", 0.4)),
    ("P5", ("decoder == 'beam'", "won", True)),
    ("P6", ("decoder == 'multinomial'", "won", True)),
    # A cell that shines only on the games that pick it gains nothing by that.
    ("P6", ("decoder == 'diverse_beam' and game % 2 == 1", "won", False)),
    ("P7", ("method == 'beam-b25'", "entropy", 0.1)),
    ("P8", ("penalty == 0.8 or penalty == 0.2", "won", True)),
    ("P9", ("decoder == 'diverse_beam'", "runtime_s", 2)),
    ("P10", ("decoder == 'multinomial'", "surprisal", 3)),
    ("P11", ("decoder == 'beam'", "surprisal", 3)),
    ("P12", ("decoder == 'multinomial'", "distinct_2", 0.3)),
    ("P13", ("decoder == 'multinomial'", "distinct_2", 0.6)),
]


def test_every_claim_is_reproduced_on_tables_like_the_published_ones(tmp_path):
    row = ledger(tmp_path)
    assert {claim: row(claim)["verdict"] for claim in CLAIMS} == {f"P{n}": "reproduced" for n in range(1, 14)}
    assert {claim_id for claim_id, _ in BREAKS} == set(CLAIMS)


@pytest.mark.parametrize(("claim_id", "change"), BREAKS)
def test_a_claim_is_not_reproduced_when_its_evidence_changes(tmp_path, claim_id, change):
    assert ledger(tmp_path, change)(claim_id)["verdict"] == "not reproduced"


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"corpus": {"builtin": "scenes"}, "hard_pool": 25}, "synthetic"),
        ({"games": 401}, "targets repeat"),
        ({"decoders": [{"decoder": "beam", "samples": 5}]}, "Not (testable|decided: the grid lacks some)"),
        ({"games": 50}, "fewer than 100 games"),
        ({"decoders": [{"decoder": "stochastic_beam", "samples": 5}]}, "Not testable"),
    ],
)
def test_synthetic_small_or_other_grids_decide_nothing(tmp_path, settings, reason):
    rows = list(map(ledger(tmp_path, **settings), CLAIMS))
    assert {row["verdict"] for row in rows} == {"inconclusive"}
    assert all(re.search(reason, row["measured"]) for row in rows)


def test_the_released_code_has_its_own_weight_and_its_own_hard_games(tmp_path):
    row = ledger(tmp_path, wins_as_released="decoder == 'multinomial' and difficulty == 'nearest'")
    assert (row("P6")["verdict"], row("P6")["numbers"]["released code gap"]["value"] < -0.4) == ("reproduced", True)
    assert "By the released code it is not reproduced. It has −" in row("P6")["measured"]
    assert row("P1")["measured"].endswith("By the released code it is the same.")
