"""A user's memory, world and metric in the recall study, and a run that diverges."""

import importlib
import uuid

import pytest
from documents import lab_source
from plans import config_of, plan_of, results_of, run_without_snakemake

import refgames
from refgames.signalling import read_logs

SMALL = {
    "lures": 2, "message_lengths": 2, "symbol_costs": 0.05, "seeds": 0, "eval_rounds": 100,
    "agents": {"hidden": 8}, "training": {"steps": 3, "rounds": 50, "batch_size": 8},
}  # fmt: skip
EXPLODING = """
def exploding(world, agents):
    recall, pointing = mean_memory(world, agents)
    recall.bias.register_hook(lambda gradient: gradient * float("nan"))
    return recall, pointing
"""


@pytest.fixture
def lab(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)

    def settings(old="", new="", memories=("mean_memory",)):
        assert old in lab_source()
        name = f"lab_{uuid.uuid4().hex}"
        (tmp_path / f"{name}.py").write_text(lab_source().replace(old, new) + EXPLODING)
        importlib.invalidate_caches()
        own = {"world": f"{name}:skewed", "metrics": f"{name}:message_entropy"}
        return SMALL | own | {"memories": [f"{name}:{each}" for each in memories]}

    return settings


def test_they_reach_the_tables_and_a_diverging_run_stops_nothing_else(lab):
    config = config_of(recall=lab(memories=["exploding", "mean_memory"]), only="recall")
    run_without_snakemake(config, "recall")
    results = refgames.open_results(config.results)
    runs = results.recall_runs.set_index("memory")
    assert runs["diverged"].to_dict() == {"exploding": True, "mean_memory": False}
    assert runs["message_entropy"].isna().tolist() == [True, False]
    assert results.table("recall", "cells")["message_entropy"].tolist() == pytest.approx(
        [runs["message_entropy"].max()], abs=0.01
    )
    assert "exploding-lures2-length2-cost0.05-s0 diverged" in results_of("recall", config.results / "recall").caveats[0]

    log = next(log for log in read_logs(config.results / "work/recall/records.parquet") if log.trained)
    assert log.target.shape == (100, 3)
    assert (results.recall_pair(memory="mean_memory").play(100).choice == log.choice).all()


def test_the_tables_and_figures_are_drawn_even_if_every_run_diverges(lab):
    config = config_of(recall=lab(memories=["exploding"]), only="recall")
    run_without_snakemake(config, "recall")
    assert set(refgames.open_results(config.results).claims["verdict"]) == {"inconclusive"}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("past.mean(1) * targets", "past.mean((0, 1))", r"mean_memory: the sender's .* \[rounds, hidden\]"),
        ("super().forward(read) * (past", "(past", r"mean_memory: the receiver's .* \[rounds, prefixes, candidates\]"),
        (", MeanPointing(agents.hidden, 1)", "", "mean_memory: .*one for the sender and one for the receiver"),
        (", held_out=10", "", "skewed: .* 0 are held out"),
        ("Attributes(10, 10, 10, power=1, held_out=10)", "torch.eye(50)", r"skewed: .* use Attributes"),
    ],
)
def test_a_fault_is_named_before_any_training(lab, tmp_path, old, new, message):
    with pytest.raises(refgames.UserError, match=message):
        plan_of(recall=lab(old, new))["try_plug_ins"][""].run(passed=tmp_path / "passed")
