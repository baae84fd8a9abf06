"""The stages, called one after the other as the workflow calls them."""

import numpy as np
import pytest
import torch
from plans import results_of, save
from twins import code_of, packed, twin_of

from refgames.commands.redraw import redraw
from refgames.metrics import temporality, topsim
from refgames.report.joining import join_points
from refgames.report.results import where
from refgames.signalling.environments import draw_rounds
from refgames.signalling.records import read_logs
from refgames.signalling.settings import Run
from refgames.signalling.stages import evaluate_pack, train_pack
from refgames.storage.frames import read_csv, read_parquet, write_parquet
from refgames.storage.tensors import read_tensors, write_tensors
from refgames.studies.temporal.measures import aggregate_runs, measure_pack, tally_compute
from refgames.studies.temporal.published import ENVIRONMENTS, REPEATING_ENVS
from refgames.studies.temporal.settings import Temporal, score_columns

SETTINGS = Temporal(
    architectures="temporal_r",
    train_envs="trg",
    repeat_chances=0.5,
    seeds=0,
    epochs=8,
    train_rounds=1025,
    eval_rounds=97,
    batch_size=32,
    learning_rate=0.01,
    game={"attributes": 3, "values": 5, "distractors": 2, "horizon": 4},
    agents={"hidden": 16, "vocabulary": 6, "message_length": 3},
)
(RUNS,) = SETTINGS.packs
WHERE = {"environments": list(ENVIRONMENTS), "controlled": list(REPEATING_ENVS)}
PAIRS = {
    "code": code_of(RUNS),
    "runs": RUNS,
    "game": SETTINGS.game,
    "agents": SETTINGS.agents,
    "batch_size": SETTINGS.batch_size,
}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pack")
    schedule = SETTINGS.model_dump(include={"epochs", "train_rounds", "learning_rate"})
    train_pack(**PAIRS, **schedule, weights=folder / "weights", training_curves=folder / "curves")
    return folder


def analyse(weights, curves, folder):
    study = folder / "temporal"
    evaluate_pack(**PAIRS, **WHERE, eval_rounds=SETTINGS.eval_rounds, weights=weights, records=folder / "records")
    measure_pack(4, folder / "records", folder / "measures", [])
    returned = aggregate_runs(list(ENVIRONMENTS), score_columns(4), [8], [], [folder / "measures"], [curves])
    point = folder / "work/tables"
    for name, table in returned.items():
        write_parquet(point / f"{name}.parquet", table)
    kept = ["runs.csv" if name == "runs" else f"aggregates/{name}.parquet" for name in returned]
    join_points([{}], [point], [study / file for file in kept])
    save("temporal", study, SETTINGS.model_dump())
    tally_compute([point], folder, study / "aggregates" / "compute.json")
    return results_of("temporal", study)


def test_the_smallest_game_can_be_trained_and_measured(tmp_path):
    """One symbol of two, one distractor, and a last batch of one round, in every architecture, with the variants."""
    agents = {"hidden": 4, "heads": 2, "vocabulary": 2, "message_length": 1, "cell": "gru", "length_penalty": 0.001}
    settings = Temporal(losses="temporal", train_envs="trg", repeat_chances=0.5, seeds=0, agents=agents)
    shared = {"game": settings.game.model_copy(update={"distractors": 1}), "agents": settings.agents, "batch_size": 8}
    weights, records = tmp_path / "weights", tmp_path / "records"
    for runs in settings.packs:
        train_pack(
            code_of(runs),
            runs,
            **shared,
            epochs=1,
            train_rounds=9,
            learning_rate=0.01,
            weights=weights,
            training_curves=tmp_path / "c",
        )
        evaluate_pack(code_of(runs), runs, **shared, **WHERE, eval_rounds=9, weights=weights, records=records)
        measure_pack(2, records, tmp_path, [])
        scores = read_parquet(tmp_path / "scores.parquet")
        assert (len(scores), set(scores["message_length"])) == (8, {1})
        assert scores["accuracy"].between(0, 1).all()


def test_agents_learn_and_the_aggregates_agree_with_their_records(trained, tmp_path):
    results = analyse(trained / "weights", trained / "curves", tmp_path)
    curves = read_parquet(trained / "curves").groupby("epoch")["train_accuracy"].mean()
    # Chance is a third. Where between 0.5 and 0.9 so short a run ends depends on the processor's rounding.
    assert curves[8] > curves[1] + 0.1
    assert where(results.runs, eval_env="rg")["accuracy"].mean() > 0.5
    logs = [log for log in read_logs(tmp_path / "records", Run) if log.trained]
    assert len(logs) == len(results.runs) == 16
    for log in logs:
        own = {"loss": log.run.loss, "eval_env": log.eval_env}
        row, by_message = where(results.runs, **own).iloc[0], temporality(log.target, log.message, 3)
        expected = log.correct.mean(), topsim(log.target, log.message), by_message["percent"].max()
        assert (row["accuracy"], row["topsim"], row["max_m_3"]) == pytest.approx(expected)
        pooled = where(results.pooled_usage, lag=3, **own)
        assert np.repeat(pooled["m"], pooled["messages"]).tolist() == pytest.approx(sorted(by_message["percent"]))


@torch.no_grad()
def test_records_are_what_a_plain_pair_plays_in_order_and_shuffled(tmp_path):
    pairs, run = packed(RUNS, SETTINGS.game, SETTINGS.agents), RUNS[1]
    for weight in pairs.parameters():
        weight *= 4  # so that history sways the receiver, which a trained one may have learnt to ignore
    write_tensors(tmp_path / "weights", pairs.state_dict())
    evaluate_pack(**PAIRS, **WHERE, eval_rounds=97, weights=tmp_path / "weights", records=tmp_path / "records")
    pair = twin_of(pairs, 1, run, SETTINGS.game).eval()
    log = next(
        log
        for log in read_logs(tmp_path / "records", Run)
        if (log.run, log.eval_env, log.trained) == (run, "trg_hard", True)
    )
    rounds = draw_rounds("trg_hard", 97, SETTINGS.game, 0.5, run.stream("test", "trg_hard"))
    symbols = torch.cat([pair.sender(batch) for batch in torch.tensor(rounds.targets).float().split(32)])
    assert (symbols.argmax(2).numpy() == log.message).all()

    shuffled = np.random.default_rng(run.stream("order", "trg_hard")).permutation(97)
    for order, recorded in ((np.arange(97), log.correct), (shuffled, log.correct_shuffled)):
        candidates = torch.tensor(rounds.candidates).float()
        guesses = [
            pair.receiver(symbols[rows], candidates[rows])[0].argmax(1) for rows in torch.tensor(order).split(32)
        ]
        assert ((torch.cat(guesses).numpy() == rounds.position[order]) == recorded[order]).all()
    assert (log.correct != log.correct_shuffled).sum() > 5


@pytest.mark.parametrize("failed", [[0], [0, 1]])
def test_a_diverged_run_is_named_and_left_out(trained, tmp_path, failed):
    weights = {name: tensor.clone() for name, tensor in read_tensors(trained / "weights").items()}
    weights["sender.start"][failed] = torch.nan
    write_tensors(tmp_path / "weights", weights)
    results = analyse(tmp_path / "weights", trained / "curves", tmp_path)
    assert results.diverged == [RUNS[index].name for index in failed]
    assert RUNS[0].name in " ".join(results.caveats)
    runs = read_csv(tmp_path / "temporal" / "runs.csv")
    assert (
        runs["accuracy"].isna().tolist()
        == runs["diverged"].tolist()
        == [index in failed for index in (0, 1) for _ in range(8)]
    )
    out = tmp_path.with_name(f"{tmp_path.name}-redrawn")
    redraw(tmp_path, ["tables", "claims", "figure_8", "figure_15", "figure_23", "controls"], out)
    table = (out / "temporal" / "tables" / "table_1.md").read_text()
    assert "| TemporalR | Regular | TRG | – |" in table
    assert f"without {len(failed)} that diverged" in table
