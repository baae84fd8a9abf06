"""A study in one file, in real jobs: what they share, what they must leave alone, and how a failure shows."""

import json
import sqlite3

import pandas as pd
import pytest
from documents import program
from plans import STUDY
from projects import tool

pytestmark = pytest.mark.slow

RUNS = "results/try/mine/runs.csv"


def run_study(folder, source, *arguments, **options):
    (folder / "mine.py").write_text(STUDY.format(source))
    (folder / "try.yaml").write_text("studies: [mine:study]")
    return tool(folder, "run", RUNS, *arguments, config="try.yaml", **options)


def test_every_job_and_its_workers_see_the_same_world(tmp_path):
    (tmp_path / "helper.py").write_text("import torch\nHELD_OUT = torch.randperm(99)[:9].tolist()")
    source = """
import multiprocessing, random
import numpy as np
from helper import HELD_OUT
WORLD = [HELD_OUT, random.random(), random.Random().random(), np.random.rand(), np.random.default_rng().random()]
class Settings(Section):
    seeds: list[int] = [0, 1, 2]
def world(): return repr([WORLD, list(set("abcdefghij"))])
@step(over="seeds", minutes=1)
def runs():
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return {"world": [world(), pool.apply(world)], "own": np.random.default_rng().random()}
"""
    run_study(tmp_path, source, PYTHONHASHSEED="random")
    runs = pd.read_csv(tmp_path / RUNS)
    assert (len(runs), runs["world"].nunique(), runs["own"].nunique()) == (6, 1, 3)


def test_an_edit_during_a_run_stops_the_jobs_that_it_would_change(tmp_path):
    source = """
from pathlib import Path
class Settings(Section):
    seeds: list[int] = [0, 1]
def value(): return 1
@step(over="seeds", minutes=1)
def runs():
    Path(__file__).write_text(Path(__file__).read_text().replace(": return 1", ": return 2", 1))
    return {"value": value()}
"""
    done = run_study(tmp_path, source, "--cores", "1", check=False)
    assert "mine_runs failed: mine.py has changed since this run began: run again" in done.stdout
    assert not (tmp_path / RUNS).exists()


def test_the_rehearsal_changes_no_file(tmp_path):
    program("cc")
    source = """
import atexit, os, shutil, sqlite3, subprocess
from pathlib import Path
import pandas as pd, torch
class Settings(Section):
    steps: int = 50
@step
def train(steps, checkpoints):
    for step in checkpoints.loop(steps, taken := []):
        taken.append(step)
    torch.save(done := len(taken), Path(__file__).with_name("model.pt"))
    os.makedirs("new/deep", exist_ok=True)
    pd.DataFrame({"done": [done]}).to_parquet("new/deep/rows.parquet")
    subprocess.run("echo more >> log.txt && mv log.txt moved.txt", shell=True, check=True)
    shutil.rmtree("old", ignore_errors=True)
    atexit.register(Path("at_exit").touch)
    assert sqlite3.connect("data.db").execute("select x from t").fetchall() == [(1,)]
    return torch.load("model.pt") + pd.read_parquet("new/deep/rows.parquet")["done"][0]
@step
def runs(train):
    print("the rehearsal came to", train)
    sqlite3.connect("data.db").executescript("drop table t")
"""
    (tmp_path / "old").mkdir()
    for name in ("model.pt", "log.txt", "old/file"):
        (tmp_path / name).write_text("mine")
    pd.DataFrame({"x": [1]}).to_sql("t", sqlite3.connect(tmp_path / "data.db"))
    before = {file: file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()}
    done = run_study(tmp_path, source, "--until", "try_plug_ins")
    assert "the rehearsal came to 6" in done.stdout
    assert {file: file.read_bytes() for file in before} == before
    made = {file.name for file in tmp_path.iterdir()} - {"old", *(file.name for file in before)}
    assert made == {"mine.py", "try.yaml", "results", ".snakemake"}


def test_without_a_compiler_it_says_what_it_leaves_out(tmp_path):
    source = "class Settings(Section): pass\n@step\ndef runs(): return {'x': 1}"
    assert "without a C compiler, mine:study is not rehearsed" in run_study(tmp_path, source, CC="none").stdout


def test_a_job_that_failed_or_was_killed_shows_in_status_until_it_has_run(tmp_path):
    source = """
import os
class Settings(Section):
    seeds: list[int] = [0, 1, 2, 3]
@step(over="seeds")
def runs(seed):
    if seed == 3 and os.environ.get("IS_TIGHT"):
        os.kill(os.getpid(), 9)
    return {"x": 1 / (seed != 2 or not os.environ.get("IS_TIGHT"))}
"""
    run_study(tmp_path, source, "--keep-going", check=False, IS_TIGHT="1")
    found = json.loads(tool(tmp_path, "status", "--json", config="try.yaml").stdout)
    assert found["rules"]["mine_runs"] == {"done": 2, "running": 0, "failed": 2, "stale": 0, "to do": 0}
    told = tool(tmp_path, "status", config="try.yaml").stdout
    assert "division by zero (mine.py, line 10): mine_runs seed=2" in told
    assert "as for lack of memory or time: mine_runs seed=3" in told
    run_study(tmp_path, source)
    assert "failed" not in tool(tmp_path, "status", config="try.yaml").stdout.splitlines()[0]


def test_a_returned_array_costs_about_its_size(tmp_path):
    source = """
import numpy as np
class Settings(Section):
    counts: list[int] = [1, 12_500_000]
@step(over="counts", minutes=1)
def features(count): return {"array": np.random.rand(count)}
@step(minutes=1)
def runs(features): return {"mean": features["array"].mean()}
"""
    run_study(tmp_path, source)
    for step in ("mine_features", "mine_runs"):
        receipts = (tmp_path / "results/try/work/receipts" / step).glob("*")
        small, large = sorted(json.loads(file.read_text())["peak_memory_mb"] for file in receipts)
        assert large - small < 130


def test_jobs_that_read_two_versions_of_a_file_are_not_joined_into_results(tmp_path):
    source = """
import os
class Settings(Section):
    seeds: list[int] = [0, 1]
@step(over="seeds", minutes=1)
def runs():
    return {"x": open("data.txt").read()}
"""
    (tmp_path / "data.txt").write_text("a")
    (tmp_path / "mine.py").write_text(STUDY.format(source))
    (tmp_path / "try.yaml").write_text("studies: [mine:study]")
    tool(tmp_path, "run", "results/try/work/mine/seed=0/runs.pt", config="try.yaml")
    (tmp_path / "data.txt").write_text("b")
    tool(tmp_path, "run", "results/try/work/mine/seed=1/runs.pt", config="try.yaml")
    # As if the first had run in this run too.
    only = ("--allowed-rules", "join_mine", "save_settings")
    done = tool(tmp_path, "run", "results/try/mine/aggregates/settings.json", *only, config="try.yaml", check=False)
    assert "data.txt changed during the run, so the jobs of mine_runs read two versions" in done.stdout
