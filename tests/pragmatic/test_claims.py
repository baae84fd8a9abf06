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
SAMPLERS = ["multinomial", "cooled_multinomial"]
SAMPLED = f"decoder in {SAMPLERS}"
# Those of the thesis, without which no claim is decided, and the cooled sampler.
DECODERS = [grid for grid in Pragmatic().decoders if grid.decoder in (*SAMPLERS, "beam", "diverse_beam")]


def ledger(folder, change=None, wins=None, **settings):
    """`wins` has, for an outcome such as `listener_won`, the games that it alone gives as won."""
    settings = Pragmatic(**{"games": 400, "decoders": DECODERS, "difficulties": ["easy", "nearest"], **settings})
    cells = pd.DataFrame([{**asdict(method), "method": method.name} for method in methods(settings)])
    cells = cells.merge(pd.Series(settings.difficulties, name="difficulty"), how="cross")
    games = cells.merge(pd.DataFrame({"game": range(settings.games)}), how="cross")
    games = games.merge(pd.DataFrame({"seed": settings.seeds}), how="cross")
    sampled = games["decoder"].isin(SAMPLERS)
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
    games = games.assign(listener_won=games["won"], candidate_surprisal=games["surprisal"])
    games = games.assign(
        **{f"{name}_as_released": games[name] for name in ("won", "listener_won", "entropy", "surprisal")}
    )
    for outcome, rows in (wins or {}).items():
        games[outcome] |= games.eval(rows)
    save("pragmatic", folder, settings.model_dump())
    write_json(folder / "aggregates" / "corpus.json", {"images": {"dev": 400}})
    write_csv(folder / "cells.csv", games.drop_duplicates(["difficulty", "method"]))
    write_parquet(folder / "aggregates" / "outcomes.parquet", games.drop(columns=[*asdict(methods(settings)[0])]))
    results = results_of("pragmatic", folder)
    return partial(row_of, results)


BREAKS = [
    ("P1", ("method == 'beam-b5' and game < 120", "won", False)),
    ("P2", ("difficulty == 'nearest' and game > 50", "won", True)),
    ("P3", ("decoder == 'beam'", "distinct_2", 0.25)),
    ("P4", ("groups == 25", "distinct_2", 0.4)),
    ("P5", ("decoder == 'beam'", "won", True)),
    ("P6", (SAMPLED, "won", True)),
    # A cell that shines only on the games that pick it gains nothing by that.
    ("P6", ("decoder == 'diverse_beam' and game % 2 == 1", "won", False)),
    ("P8", ("penalty == 0.8 or penalty == 0.2", "won", True)),
    ("P9", ("decoder == 'diverse_beam'", "runtime_s", 2)),
    ("P10", (SAMPLED, "surprisal", 3)),
    ("P11", ("decoder == 'beam'", "surprisal", 3)),
    ("P12", (SAMPLED, "distinct_2", 0.3)),
    ("P13", (SAMPLED, "distinct_2", 0.6)),
]


def test_every_claim_is_reproduced_on_tables_like_the_published_ones(tmp_path):
    row = ledger(tmp_path)
    assert [claim for claim in CLAIMS if row(claim)["verdict"] != "reproduced"] == ["P7"]
    assert (row("P7")["basis"], row("P7")["numbers"]["gap"]["text"]) == ("untestable", "+0.50")
    assert {claim_id for claim_id, _ in BREAKS} == set(CLAIMS) - {"P7"}


@pytest.mark.parametrize(("claim_id", "change"), BREAKS)
def test_a_claim_is_not_reproduced_when_its_evidence_changes(tmp_path, claim_id, change):
    assert ledger(tmp_path, change)(claim_id)["verdict"] == "not reproduced"


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"corpus": {"builtin": "scenes"}, "hard_pool": 25}, "synthetic"),
        ({"games": 401}, "targets repeat"),
        ({"decoders": [{"decoder": "beam", "samples": 5}]}, "Not (testable|decided: the grid lacks some)"),
        ({"seeds": [0, 1, 2, 3]}, "fewer than 5 agent seeds"),
        ({"games": 50}, "fewer than 100 games"),
        ({"decoders": [{"decoder": "stochastic_beam", "samples": 5}]}, "Not testable"),
    ],
)
def test_synthetic_small_or_other_grids_decide_nothing(tmp_path, settings, reason):
    rows = list(map(ledger(tmp_path, **settings), CLAIMS))
    assert {row["verdict"] for row in rows} == {"inconclusive"}
    assert all(re.search(reason, row["measured"]) for row in rows)


@pytest.mark.parametrize(
    ("outcomes", "rows", "choice"),
    [
        (["listener_won", "listener_won_as_released"], SAMPLED, "judge"),
        (["won_as_released", "listener_won_as_released"], SAMPLED, "weight"),
        (["won", "listener_won", "won_as_released", "listener_won_as_released"], "decoder == 'multinomial'", "sampler"),
    ],
)
def test_a_claim_depends_on_the_choice_that_turns_it(tmp_path, outcomes, rows, choice):
    row = ledger(tmp_path, wins=dict.fromkeys(outcomes, rows))("P6")
    assert (row["verdict"], row["measured"].split(".")[0]) == ("depends", f"It depends on the choice of {choice}")


def test_a_lead_that_one_seed_of_five_gives_is_not_decided(tmp_path):
    """Over the games alone, diverse beam would lead by a clear 4 points."""
    alike = (f"{SAMPLED} or decoder == 'diverse_beam'", "won", False)
    outcomes = ["won", "listener_won", "won_as_released", "listener_won_as_released"]
    wins = dict.fromkeys(outcomes, "decoder == 'diverse_beam' and seed == 0 and game < 80")
    row = ledger(tmp_path, alike, wins)("P6")
    assert (row["verdict"], row["numbers"]["gap"]["text"]) == ("inconclusive", "+4.0")


def test_a_grid_without_one_reading_decides_nothing_by_the_others(tmp_path):
    row = ledger(tmp_path, decoders=[grid for grid in DECODERS if grid.decoder != "cooled_multinomial"])("P10")
    assert (row["verdict"], row["readings"][0][1]) == ("inconclusive", "reproduced")
    assert row["measured"].endswith("sampler = cooled: Not testable: the grid has no cooled_multinomial.")
