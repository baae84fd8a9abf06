"""The committed results: whole, fit to pass on, rebuilt by today's code, and quoted truly by the manual."""

import copy
import shlex
from collections import Counter
from dataclasses import asdict

import pandas as pd
import pytest
from documents import blocks
from projects import ROOT
from twins import maker

from refgames.cli import main
from refgames.config import Config, load_config
from refgames.pragmatic.results import Results as PragmaticResults
from refgames.recall.results import Results as RecallResults
from refgames.report.ledger import read_ledger
from refgames.report.results import where
from refgames.signalling.feedback.runs import FeedbackRun
from refgames.signalling.feedback.training import STEPS_A_POINT, Learner
from refgames.signalling.runs import COORDINATES
from refgames.signalling.training import train_pack
from refgames.storage.files import checksum, read_json
from refgames.storage.frames import read_parquet
from refgames.temporal.agreement import agreement
from refgames.temporal.emergence import checks
from refgames.temporal.grid import packs
from refgames.temporal.results import Results

REFERENCE = ROOT / "results" / "reference"
PROVENANCE = read_json(REFERENCE / "provenance.json")
LEDGER = read_ledger(REFERENCE / "claims.csv")


@pytest.fixture(scope="module")
def temporal():
    return Results(REFERENCE / "temporal")


def lacking(page, *phrases):
    text = " ".join((ROOT / page).read_text(encoding="utf-8").split())
    return [phrase for phrase in phrases if phrase not in text]


def test_it_is_what_the_reduced_preset_wrote_less_the_sample_games():
    made_with, preset = Config.model_validate(PROVENANCE["config"]), load_config([ROOT / "config/reduced.yaml"])
    assert made_with.model_dump() == preset.model_dump()
    assert not [run for run in (PROVENANCE, *PROVENANCE["later_runs"]) if "dirty" in run["code"]["commit"]]
    expected = {name: digest for name, digest in PROVENANCE["sha256"].items() if "/sample_games." not in name}
    del expected["pragmatic/aggregates/samples.json"]
    files = [file for file in REFERENCE.rglob("*.*") if file.suffix != ".png" and file.name != "claims.json"]
    found = {file.relative_to(REFERENCE).as_posix(): checksum(file) for file in files if file.stem != "provenance"}
    assert found == expected


def test_it_is_small_and_shows_no_photograph():
    assert sum(file.stat().st_size for file in REFERENCE.rglob("*.*")) < 10e6
    assert {file.stem.partition("_by_")[0] for file in REFERENCE.glob("pragmatic/figures/*")} == {"accuracy"}


@pytest.mark.slow
def test_the_readme_rebuilds_it(tmp_path, monkeypatch, capsys):
    (tmp_path / "results").symlink_to(ROOT / "results")
    monkeypatch.chdir(tmp_path)
    (commands,) = (block for block in blocks("README.md", "sh") if "refgames compare" in block)
    assert [main(shlex.split(line, comments=True)[1:]) for line in commands.splitlines()] == [0, 0, 0]
    assert capsys.readouterr().out.splitlines()[-5:] == [
        "temporal tables: identical (82 tables)",
        "pragmatic tables: identical (46 tables)",
        "recall tables: identical (8 tables)",
        "claims: identical (31 claims, P9 aside)",
        "The results are identical, timing aside.",
    ]
    assert (tmp_path / "redrawn/temporal/figures/figure_8.pdf").is_file()


def test_one_seed_trains_the_same_packs():
    part, whole = (packs(load_config([ROOT / f"config/{name}.yaml"]).temporal) for name in ("one_seed", "reduced"))
    assert len(part) == len(whole) / 3
    assert all(runs == whole[name] for name, runs in part.items())


@pytest.mark.slow
@pytest.mark.parametrize("architecture", ["base", "temporal", "temporal_r", "attention"])
def test_todays_code_trains_its_first_epoch_again(temporal, architecture, tmp_path):
    """Another processor's rounding can move a run by 1% in one epoch. A change of method would move them all."""
    runs = packs(temporal.settings)[f"{architecture}-p0.5-block0"]
    seen = {key: getattr(temporal.settings, key) for key in ("game", "agents", "train_rounds", "batch_size")}
    train_pack(
        maker(runs),
        runs,
        **seen,
        epochs=1,
        learning_rate=0.001,
        weights=tmp_path / "weights",
        curves=tmp_path / "curves",
    )
    both = read_parquet(tmp_path / "curves").merge(temporal.aggregate("curves"), on=[*COORDINATES, "epoch"])
    gaps = (both["train_loss_x"] / both["train_loss_y"] - 1).abs()
    assert (len(gaps), gaps.min() < 1e-4, gaps.max() < 0.05) == (4, True, True), gaps


@pytest.mark.parametrize("seed", range(3))
def test_a_real_seed_is_within_the_spread_of_the_others_until_it_loses_two_points(temporal, seed):
    own, others, is_own = copy.copy(temporal), copy.copy(temporal), temporal.runs["seed"] == seed
    own.runs, others.runs = temporal.runs[is_own], temporal.runs[~is_own]
    assert agreement(own, others).verdict == "equal within the spread"
    own.runs = own.runs.eval("accuracy = accuracy - 0.02")
    assert agreement(own, others).verdict == "different"


@pytest.mark.parametrize("memory", ["none", "recurrent", "episodic"])
def test_todays_code_takes_the_first_steps_of_a_recall_run_again(memory):
    recall, run = RecallResults(REFERENCE / "recall"), FeedbackRun(memory, 4, 5, 0.05, 0)
    learner = Learner(run, recall.settings.game, recall.settings.agents, recall.settings.training)
    loss = sum(learner.step(number)[0].item() for number in range(STEPS_A_POINT)) / STEPS_A_POINT
    assert loss == pytest.approx(where(recall.aggregate("curves"), **asdict(run))["loss"].iloc[0], rel=2e-3)


def test_the_manual_quotes_the_ledger():
    rows = ["| {id} | {claim} | **{verdict}** | {published} | {measured} |".format(**row) for row in LEDGER]
    assert lacking("docs/findings.md", *rows) == []
    tally = Counter(row["verdict"] for row in LEDGER)
    headline = (
        f"{len(LEDGER)} claims, **{tally['reproduced']} are reproduced, {tally['not reproduced']} are not, "
        f"and {tally['inconclusive']} are inconclusive**"
    )
    assert lacking("README.md", headline) == []


def test_the_manual_quotes_the_controls(temporal):
    met = (
        checks(temporal)
        .query("architecture != 'base'")
        .groupby(COORDINATES)[["Criterion", "Passes", "Untrained"]]
        .any()
    )
    criterion, passes, untrained = met.sum()
    sums = where(temporal.aggregate("controls"), eval_env="trg", lag=4).sum(numeric_only=True)
    at_first = temporal.aggregate("untrained").query("architecture != 'base' and lag == 4")["messages"] > 0
    assert not lacking("README.md", f"only {passes} of {len(met)} runs", f"{untrained} meet the criterion")
    assert not lacking(
        "docs/findings.md",
        f"All {criterion} runs with a memory",
        f"{passes} of them passes",
        f"{sums['used_once'] / sums['messages']:.0%} of such messages are used once",
        f"right on {sums['right'] / sums['rounds']:.1%} of their rounds",
        f"on {sums['right_shuffled'] / sums['rounds']:.1%} with its history shuffled",
        f"{untrained} of the {len(met)} already meet the criterion, {met.loc['temporal', 'Untrained'].sum()} of them",
        f"stricter measure, {at_first.mean():.1%} do",
    )


def test_the_manual_quotes_the_decoders():
    results = PragmaticResults(REFERENCE / "pragmatic")
    sweep, hard = results.sweep.join(results.cells["samples"], on=["difficulty", "method"]), results.cells.loc["hard"]

    def row(difficulties, weight):
        own = where(sweep, difficulty=difficulties, speaker_weight=weight)
        kinds = (own[own["method"].str.fullmatch(kind)] for kind in ("mul.*", "beam.*", "div.*-0.01", "ham.*-0.8"))
        means = (f"{100 * kind.groupby('samples')['accuracy'].mean().mean():.1f}" for kind in kinds)
        return f"| {' and '.join(difficulties).capitalize()} | {weight} | {' | '.join(means)} |"

    assert not lacking(
        "docs/findings.md",
        f"{len(results.cells)} cells of {results.settings.games:,} games",
        *(row(games, weight) for games in (["easy", "hard"], ["nearest"]) for weight in (0.5, 0.001)),
        f"in {hard['listener_accuracy'].mean():.1%} of games, and the judge in {hard['accuracy'].mean():.1%}",
    )


def test_the_manual_quotes_the_costs():
    jobs = pd.concat(pd.DataFrame(run["jobs"].values(), run["jobs"]) for run in (PROVENANCE, *PROVENANCE["later_runs"]))
    hours = jobs["cpu_seconds"] / 3600
    assert not lacking(
        "docs/reproducing.md",
        f"| {hours.filter(like='block0').sum():.1f} core-hours |",
        f"| {hours.sum():.1f} core-hours |",
        f"at most {jobs['peak_memory_mb'].max() / 1000:.1f} GB of memory",
    )
