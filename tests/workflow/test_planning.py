"""Dry runs, with no data present."""

import json
import os
import re
import shutil

import pytest
from plans import STUDY, config_of
from projects import configure, copy_project, jobs, snakemake, tool

from refgames.captioning.corpus.scenes import draw_scenes
from refgames.commands.cli import snakemake_arguments
from refgames.commands.configuration import BUNDLE
from refgames.commands.plan import Plan
from refgames.storage.frames import read_parquet


@pytest.fixture
def project(tmp_path):
    return copy_project(tmp_path / "project")


def test_the_paper_preset_plans_every_run_and_cell(project):
    planned = jobs(snakemake(project, "-n", config="config/paper.yaml"))
    # 12 packs of 40 runs, and 42 decoder settings for each of 5 seeds.
    assert (planned["train_pack"], planned["play_games"], planned["download_coco"]) == (12, 210, 3)


def test_status_prices_the_paper_preset_at_once(project):
    before = sum(os.times()[2:4])
    found = json.loads(tool(project, "status", "--json", config="config/paper.yaml").stdout)
    assert sum(os.times()[2:4]) - before < 5
    assert found["rules"]["train_pack"] == {"done": 0, "running": 0, "failed": 0, "stale": 0, "to do": 12}
    assert 190 / 2 < found["remaining"]["core_hours"] < 2000
    assert not (project / "results").exists()


def test_the_paper_preset_has_every_numbered_table_and_figure():
    numbered = {
        (each.study, each.name) for each in Plan(config_of()).exhibits(["temporal", "pragmatic"]) if each.number
    }
    temporal = [f"table_{n}" for n in range(1, 81)] + [f"figure_{n}" for n in (6, *range(8, 25))]
    pragmatic = [f"table_5_{n}" for n in range(1, 13)] + [f"figure_{n}" for n in ("4_1", "4_2", "5_1", "5_2")]
    assert numbered == {("temporal", name) for name in temporal} | {("pragmatic", name) for name in pragmatic}


@pytest.mark.slow
def test_settings_too_long_for_a_command_line_reach_their_job(project):
    seeds = list(range(700))
    small = {"attributes": 2, "values": 3, "distractors": 1}
    configure(
        project,
        temporal__seeds=seeds,
        temporal__seeds_per_pack=700,
        temporal__train_envs=["rg", "trg"],
        temporal__epochs=1,
        temporal__train_rounds=2,
        temporal__eval_rounds=2,
        temporal__game=small,
        temporal__agents={"hidden": 2},
    )
    snakemake(project, "results/tiny/work/packs/base-p0.5-block0/curves.parquet")
    (receipt,) = project.glob("results/tiny/work/receipts/train_pack/*")
    assert receipt.stat().st_size > 2**17
    assert not list(project.glob(".snakemake/orders/*"))
    assert len(read_parquet(project / "results/tiny/work/packs/base-p0.5-block0/curves.parquet")) == 2800


GPU_STEPS = {
    *("train_pack", "evaluate_pack", "train_recall", "evaluate_recall", "extract_features", "embed_captions"),
    *("train_agent", "play_games", "judge_games", "score_fluency", "mine_on_card"),
}
TWO_STEPS = """
class Settings(Section):
    seeds: list[int] = [0]
@step
def on_card(device): return 1
@step
def runs(on_card): return {"x": 1}
"""
LISTING_RULES = """set-resources:
  train_pack: &gpu {gres: "gpu:a100:1", slurm_partition: cards, mem_mb: 777}
  train_agent: *gpu
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("section", "device", "wording", "steps"),
    [
        (None, "auto", ["gpu=1"], GPU_STEPS),
        (None, "cpu", ["gpu=1"], set()),
        (LISTING_RULES, "auto", ["gres=gpu:a100:1", "slurm_partition=cards"], GPU_STEPS),
        (LISTING_RULES, "auto", ["mem_mb=777"], {"train_pack", "train_agent"}),
        ("", "auto", ["gpu"], set()),
    ],
    ids=["ours", "on cpus", "a list of rules", "their own sizes", "no gpus"],
)
def test_a_job_that_takes_a_device_asks_for_a_gpu_in_the_sites_words(project, section, device, wording, steps):
    (project / "mine.py").write_text(STUDY.format(TWO_STEPS))
    configure(project, only=None, studies=["temporal", "pragmatic", "recall", "mine:study"], device=device)
    profile = (project / "slurm/config.yaml").read_text()
    profile = profile if section is None else re.sub(r"set-resources:.*?\n\n", section, profile, flags=re.S)
    (project / "slurm/config.yaml").write_text(profile)
    done = snakemake(project, "--profile", "slurm", "--dry-run")
    asked = re.findall(r"rule (\w+):\n(?:.+\n)*? +resources: (.*)", done.stdout)
    assert {rule for rule, own in asked if all(part in own for part in wording)} == steps
    assert "mine_runs" in dict(asked)


def test_a_mistake_stops_the_run_with_one_line(project):
    (project / "tiny.yaml").write_text("temporal: {epocs: 1}")
    done = snakemake(project, check=False)
    assert done.returncode == 2
    assert done.stdout.splitlines()[-1].endswith("tiny.yaml: temporal.epocs: unknown key: did you mean epochs?")
    assert "Traceback" not in done.stdout
    assert not (project / "results").exists()


@pytest.mark.slow
def test_only_the_pragmatic_study_needs_the_corpus(project):
    assert jobs(snakemake(project, "temporal", "-n", config="config/reduced.yaml"))["train_pack"] == 120
    done = snakemake(project, "-n", config="config/reduced.yaml", check=False)
    assert done.stdout.splitlines()[-1].startswith("pragmatic.corpus.path: there is no folder data/flickr8k")


def test_a_pool_too_large_for_a_users_corpus_is_refused_before_any_job(project):
    draw_scenes(2, 6, project / "photos")
    (project / "tiny.yaml").write_text("pragmatic: {corpus: {path: photos}}")
    last_line = snakemake(project, check=False).stdout.splitlines()[-1]
    assert last_line == "pragmatic.hard_pool: 1000 is over half of the 6 development images, so not hard: use at most 3"


def test_a_captions_file_may_have_braces_in_its_name(project):
    draw_scenes(30, 2, project / "photos")
    shutil.rmtree(project / "photos/annotations")
    rows = [f"{image.name},a shape\n" for image in project.glob("photos/train*/*")]
    (project / "photos/cap {y}.csv").write_text("image,caption\n" + "".join(rows))
    (project / "tiny.yaml").write_text("pragmatic: {corpus: {path: photos}, hard_pool: 2, difficulties: easy}")
    assert jobs(snakemake(project, "results/tiny/work/corpus.parquet", "-n"))["index_corpus"] == 1


def test_refgames_run_finds_the_bundled_profile_and_presets_unless_the_folder_has_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    words = ["temporal", "--profile=slurm", "--configfile", "config/reduced.yaml"]
    assert snakemake_arguments(words)[2:] == [
        "temporal", "--profile", str(BUNDLE / "slurm"), "--configfile", str(BUNDLE / "config/reduced.yaml"),
    ]  # fmt: skip
    (tmp_path / "slurm").mkdir()
    assert snakemake_arguments(words)[4] == "slurm"
    assert snakemake_arguments(["temporal"])[2:] == ["temporal", "--cores", "all"]
