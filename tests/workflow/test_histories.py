"""Whatever has happened to a project, a run leaves the results that it would give in a new folder.

REFGAMES_HISTORIES says how many random histories to try.
"""

import os
import random
import shutil
import signal
import sqlite3
import subprocess
import sys
import time

import pandas as pd
import pytest
from projects import ROOT, configure, copy_project, run, snakemake, snakemake_command, tool

pytestmark = pytest.mark.slow

RUNS = "results/tiny/temporal/runs.csv"
PACK = "results/tiny/work/packs/base-p0.5-block0"
LAB = """
from pathlib import Path

def listed(rounds, game, repeat_chance, rng):
    return rng.integers({lowest}, int(Path("highest" + ".txt").read_text()), (rounds, game.attributes))
"""
CHOICES = {"learning_rate": (0.01, 0.02), "epochs": (2, 3), "eval_rounds": (65, 66), "lowest": (1, 2), "data": (5, 9)}


def write(project, state):
    """Each edit keeps its file's size and date."""
    settings = {f"temporal__{key}": state[key] for key in ("learning_rate", "epochs", "eval_rounds")}
    configure(project, checkpoint_seconds=0, temporal__train_envs=["lab:listed"], **settings)
    for name, text in {"lab.py": LAB.format(**state), "highest.txt": str(state["data"])}.items():
        (project / name).write_text(text)
        os.utime(project / name, (1e9, 1e9))


def results(project):
    return [(project / name).read_bytes() for name in (RUNS, f"{PACK}/weights.safetensors")]


class History:
    def __init__(self, folder, seed):
        self.folder, self.rng = folder, random.Random(seed)
        self.project = copy_project(folder / "project")
        self.state = {key: values[0] for key, values in CHOICES.items()}
        write(self.project, self.state)

    def edit(self):
        key = self.rng.choice(list(CHOICES))
        (self.state[key],) = set(CHOICES[key]) - {self.state[key]}
        write(self.project, self.state)

    def copy(self):
        run(["cp", "-r", self.project, moved := self.folder / f"copy {self.rng.random()}"], self.folder)
        self.project = moved
        if self.rng.random() < 0.5:
            shutil.rmtree(moved / ".snakemake", ignore_errors=True)

    def change_dates(self):
        for file in sorted(self.project.glob("results/**/*")):
            os.utime(file, (self.rng.uniform(1e9, 4e9),) * 2)

    def spoil(self):
        """An output or a receipt is deleted, or else an output has other bytes."""
        files = [*self.project.glob(f"{PACK}/*.*"), *self.project.glob("results/tiny/work/receipts/*/*.json")]
        if files and (file := self.rng.choice(sorted(files))):
            file.unlink() if file.suffix == ".json" or self.rng.random() < 0.5 else file.write_bytes(b"spoilt")

    def restore(self):
        """The first run's files, over part of today's."""
        part = self.rng.choice(["work/packs", "work/receipts", "temporal"])
        shutil.copytree(self.folder / "backup" / part, self.project / "results/tiny" / part, dirs_exist_ok=True)

    def kill(self):
        """Soon after a job has begun."""
        rule = self.rng.choice(["train_pack", "evaluate_pack", "measure_pack"])
        number, delay = self.rng.choice([signal.SIGINT, signal.SIGKILL, signal.SIGTERM]), self.rng.uniform(0, 3)
        shutil.rmtree(logs := self.project / "results/tiny/logs" / rule, ignore_errors=True)
        with subprocess.Popen(snakemake_command(RUNS), cwd=self.project, start_new_session=True) as process:
            while process.poll() is None and not any(logs.glob("*")):
                time.sleep(0.02)
            time.sleep(delay)
            if process.poll() is None:
                os.killpg(process.pid, number)
        shutil.rmtree(self.project / ".snakemake/locks", ignore_errors=True)

    def run(self):
        snakemake(self.project, RUNS, f"{PACK}/weights.safetensors")
        return results(self.project)


@pytest.mark.parametrize("seed", range(int(os.environ.get("REFGAMES_HISTORIES", 1))))
def test_results_equal_those_of_a_fresh_run(tmp_path, seed):
    history = History(tmp_path, seed)
    first, fresh = dict(history.state), history.run()
    shutil.copytree(history.project / "results/tiny", tmp_path / "backup")
    events = [history.edit, history.copy, history.change_dates, history.spoil, history.restore, history.kill]

    history.edit()
    for event in history.rng.sample(events, len(events)):
        event()
    write(new := copy_project(tmp_path / "new"), history.state)
    snakemake(new, RUNS)
    assert history.run() == results(new)
    assert (results(new) == fresh) == (history.state == first)

    write(history.project, first)
    history.state = dict(first)
    for event in history.rng.sample(events[1:], 3):
        event()
    assert history.run() == fresh
    assert not list(history.project.glob("results/**/.*.partial"))


STUDY = """
import enum, pathlib, random, sqlite3, subprocess
import numpy as np, pandas as pd, torch
from pydantic import field_validator
from refgames import Section, Study, step, table

SKIPPED = np.random.rand({skipped})
WORLD = torch.randn(3).sum().item() + np.random.rand() + np.random.default_rng().random()
WORDS = list({{"ash", "elm", "fir", "oak", "{word}"}})

class Mood(enum.Enum):
    CALM, WILD = "calm", "wild"
    def gain(self): return {gain} if self is Mood.WILD else 1

class Line(Section):
    loss: float = 50
    def cost(self): return {cost} * self.loss
    @field_validator("loss")
    @classmethod
    def scaled(cls, loss): return loss / {scale}

class Settings(Section):
    moods: list[Mood] = [Mood.WILD]
    lines: dict[str, list[Line]] = {{"a": [Line()]}}
    rates: dict = {rates}
    steps: int = 3

def read(name):
    extra = len(list(pathlib.Path("more").iterdir())) + 10 * pathlib.Path("ex" + "tra").exists()
    return extra + float({reader})

@step(over="moods", longer="steps")
def train(mood, lines, rates, steps, checkpoints):
    start = WORLD + WORDS.index("oak") + read("data") + mood.gain() + lines["a"][0].cost()
    state = {{"x": start, "rates": repr(rates)}}
    for number in checkpoints.loop(steps, state):
        state["x"] += random.random() * {schedule}
    return state

@step
def runs(train):
    return train | {{"world": WORLD}}

@table
def shown(runs, lines):
    return runs.assign(loss=lines["a"][0].loss, same=runs["world"] == WORLD)

study = Study("mine", Settings, question="Why?")
"""
READERS = (
    'pd.read_parquet(f"{name}.parquet")["x"][0]',
    'sqlite3.connect(f"{name}.db").execute("select x from t").fetchone()[0]',
    'subprocess.check_output(["cat", f"{name}.txt"])',
)
EDITS = {
    "top-level code": {"skipped": (1, 2), "word": ("yew", "lime", "beech")},
    "methods": {"gain": (2, 3), "cost": (4, 5), "scale": (100, 10)},
    "types": {"rates": ("{1: 2, 3: 4}", "{3: 4, 1: 2}", "{'1': 2, '3': 4}")},
    "readers": {"reader": READERS},
    "files": {"data": (6, 7, 8)},
    "other files": {"more": (0, 1), "extra": (False, True)},
    "length": {"steps": (3, 5, 8)},
    "schedule": {"schedule": ("1", "number / steps")},
}


TABLE = "results/try/mine/tables/shown.csv"
IN_ONE_PROCESS = """
from plans import run_without_snakemake
from refgames.commands.configuration import load_config
run_without_snakemake(load_config(["try.yaml"]), "mine")
"""


def write_study(folder, state):
    (folder / "more").mkdir(parents=True, exist_ok=True)
    (folder / "mine.py").write_text(STUDY.format(**state))
    (folder / "try.yaml").write_text(f"studies: [mine:study]\nmine: {{steps: {state['steps']}}}")
    for file, is_there in ((folder / "more/one", state["more"]), (folder / "extra", state["extra"])):
        file.touch() if is_there else file.unlink(missing_ok=True)
    (data := pd.DataFrame({"x": [state["data"]]})).to_parquet(folder / "data.parquet")
    (folder / "data.txt").write_text(str(state["data"]))
    (folder / "data.db").unlink(missing_ok=True)
    data.to_sql("t", sqlite3.connect(folder / "data.db"))
    return folder


def assert_equals_a_plain_run(kept, new, state):
    """A plain run calls every job in a new folder, and knows no receipt."""
    tool(write_study(kept, state), "run", TABLE, config="try.yaml")
    run([sys.executable, "-c", IN_ONE_PROCESS], write_study(new, state), PYTHONPATH=ROOT / "tests", PYTHONHASHSEED="0")
    found, expected = (pd.read_csv(folder / TABLE) for folder in (kept, new))
    pd.testing.assert_frame_equal(found, expected, check_exact=True, obj=new.name)
    assert found["same"].all()


@pytest.mark.parametrize("seed", range(int(os.environ.get("REFGAMES_HISTORIES", 1))))
def test_so_do_those_of_a_users_study_after_each_kind_of_edit(tmp_path, seed):
    rng = random.Random(seed)
    state = {key: rng.choice(values) for kind in EDITS.values() for key, values in kind.items()}
    assert_equals_a_plain_run(tmp_path / "kept", tmp_path / "unedited", state)
    for kind in rng.sample(list(EDITS), len(EDITS)):
        key = rng.choice(list(EDITS[kind]))
        state[key] = rng.choice([value for value in EDITS[kind][key] if value != state[key]])
        assert_equals_a_plain_run(tmp_path / "kept", tmp_path / key, state)
