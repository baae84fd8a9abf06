import re
import shutil
import sys
from pathlib import Path

import pytest
from documents import lab_source
from projects import ROOT, copy_project, jobs, run, snakemake, tool

OPEN = """
import numpy, PIL.Image, refgames
from refgames.signalling.records import read_logs

results = refgames.open_results("results/second")
assert (len(results.runs), len(results.cells), len(results.recall_runs), len(results.claims)) == (36, 1, 1, 32)
for name in ("temporal", "linear_agents"):
    log = next(read_logs(results.folder / f"work/packs/{name}-p0.5-block0/records.parquet"))
    assert (results.pair(architecture=name, train_env=log.run["train_env"]).speak(log.target) == log.message).all()
stored = next(read_logs(results.folder / "work/recall/records.parquet"))
again = results.recall_pair().play(len(stored.target))
assert len(numpy.unique(stored.message, axis=0)) > 1
assert (again.message == stored.message).all() and (again.correct == stored.correct).all()
assert all((again.correct_under[name] == correct).all() for name, correct in stored.correct_under.items())
assert len(results.speaker().describe([PIL.Image.new("RGB", (32, 32))])) == 1
"""


@pytest.mark.slow
def test_what_the_first_release_wrote_still_opens_and_runs(cache, tmp_path):
    project = copy_project(tmp_path / "project")
    shutil.copytree(ROOT / "tests/released/results", project / "results")
    (project / "own.py").write_text(f"{lab_source()}\nclass one_back(OneBack): pass")
    config = (ROOT / "tests/released/released.yaml").read_text()
    config = re.sub("one_back|top_five", r'"own:\g<0>"', config)
    config = config.replace("agents: {", "agents: {attention: causal, ")
    (project / "upgraded.yaml").write_text(f"{config}name: released\nonly: [temporal, pragmatic]\n")
    (project / "cache").symlink_to(cache)
    done = run(
        [sys.executable, "-m", "pytest", ROOT / "tests/on_released.py"], project, PYTHONPATH=str(project / "src")
    )
    assert "skipped" not in done.stdout


@pytest.mark.slow
def test_what_the_second_release_wrote_still_opens_and_trains_nothing_if_its_weights_are_kept(cache, tmp_path):
    project = shutil.copytree(ROOT / "tests/released_2", copy_project(tmp_path / "project"), dirs_exist_ok=True)
    (project / "cache").symlink_to(cache)
    run([sys.executable, "-W", "error::UserWarning", "-c", OPEN], project, PYTHONPATH=str(project / "src"))
    tool(project, "redraw", "results/second", "table_1", "table_5_1", "lexicon", "--out", "drawn", config=None)
    assert "are identical" in tool(project, "compare", "results/second", "drawn", config=None).stdout

    weights = list(project.glob("results/second/work/[par]*/**/*.safetensors"))
    before, targets = [*map(Path.read_bytes, weights)], [str(file.relative_to(project)) for file in weights]
    snakemake(project, *targets, "--config", "keep_weights=true", config="second.yaml")
    logs = [log.read_text() for log in project.glob("results/second/logs/train_*/**/*.log")]
    assert ["took the weights from" in log for log in logs] == [True] * 8
    assert [*map(Path.read_bytes, weights)] == before


OPEN_THIRD = """
import PIL.Image, refgames
from refgames.signalling import Attributes, World, play, read_logs

results = refgames.open_results("results/third")
assert (len(results.runs), len(results.cells), len(results.recall_runs), len(results.claims)) == (36, 1, 1, 46)
log = next(read_logs(results.folder / "work/packs/linear_agents-p0.5-block0/records.parquet"))
pair = results.pair(architecture="linear_agents", train_env=log.run["train_env"])
assert (pair.speak(log.target) == log.message).all()
stored = next(read_logs(results.folder / "work/recall/records.parquet"))
assert (results.recall_pair().play(len(stored.target)).correct == stored.correct).all()
assert len(results.speaker().describe([PIL.Image.new("RGB", (32, 32))])) == 1
pair, runs = results.load("naming", "train", channel="noisy", seed=3), results.table("naming", "runs")
accuracy = play(pair, World(Attributes(3, 3), distractors=2), 200, seed=0).correct.mean()
assert accuracy == runs.query("channel == 'noisy' and seed == 3")["accuracy"].item()
"""


@pytest.mark.slow
def test_what_the_third_release_wrote_still_opens_and_trains_nothing_if_its_weights_are_kept(cache, tmp_path):
    project = shutil.copytree(ROOT / "tests/released_3", copy_project(tmp_path / "project"), dirs_exist_ok=True)
    (project / "cache").symlink_to(cache)
    run([sys.executable, "-W", "error::UserWarning", "-c", OPEN_THIRD], project, PYTHONPATH=str(project / "src"))
    drawn = ("table_1", "table_5_1", "lexicon", "naming", "claims")
    tool(project, "redraw", "results/third", *drawn, "--out", "drawn", config=None)
    assert "are identical" in tool(project, "compare", "results/third", "drawn", config=None).stdout

    results, options = project / "results/third", ("--config", "keep_weights=true")
    shelved, means = sorted(results.glob("work/trained/*/*")), (results / "naming/tables/means.csv").read_text()
    weights = [*results.glob("work/[par]*/**/*.safetensors"), *results.glob("work/naming/*/[tp]r*.pt")]
    before = [*map(Path.read_bytes, weights)]
    (results / "work/naming/channel=clean-seed=0/train.pt").unlink()  # so that it must come from the shelf
    targets = [str(file.relative_to(project)) for file in (*weights, results / "naming/tables/means.csv")]
    assert jobs(snakemake(project, *targets, *options, config="third.yaml"))["naming_runs"] == 10
    assert "took the weights from" in (results / "logs/naming_train/channel=clean-seed=0.log").read_text()
    assert (sorted(results.glob("work/trained/*/*")), [*map(Path.read_bytes, weights)]) == (shelved, before)
    assert (results / "naming/tables/means.csv").read_text() == means

    (project / "noise.txt").write_text("0.1")
    assert jobs(snakemake(project, targets[-1], "-n", *options, config="third.yaml"))["naming_train"] == 5
