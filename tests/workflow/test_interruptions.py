"""Real training jobs, run by the launcher, and really killed."""

import resource
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from plans import plan_of
from projects import wait_until

from refgames.captioning.settings import Agent
from refgames.commands.configuration import BUNDLE
from refgames.jobs.job import Job, Training
from refgames.jobs.runner import write_order
from refgames.storage.tensors import write_tensors

pytestmark = pytest.mark.slow


def temporal_job(folder, epochs=10, estimator="gumbel", **changes):
    settings = dict(
        architectures="attention", train_envs="trg", repeat_chances=0.5, seeds=0, epochs=epochs, train_rounds=160,
        batch_size=8, agents={"hidden": 8, "estimator": estimator}, **changes,
    )  # fmt: skip
    (job,) = plan_of(temporal=settings)["train_pack"].values()
    return replace(
        job, step="train", writes={"weights": "weights", "training_curves": "training_curves"}, folder=Path()
    )


def plain_job(folder, epochs=10):
    return temporal_job(folder, epochs, "reinforce")


def pragmatic_job(folder, epochs=10):
    generator = torch.Generator().manual_seed(0)
    captions = {
        "tokens": torch.randint(4, 12, (200, 5), generator=generator),
        "image": torch.arange(200) // 2,
        "is_training": torch.ones(200, dtype=torch.bool),
        "unspeakable": torch.arange(12) < 2,
        "blank": torch.arange(12) < 4,
    }
    write_tensors(folder / "captions", captions)
    write_tensors(folder / "features", {"features": torch.randn(100, 6, generator=generator)})
    agent = Agent(hidden=8, epochs=epochs, patience=10, batch_size=8)
    settings = {"role": "speaker", "seed": 0, "agent": agent}
    stage, reads = (
        "refgames.captioning.training:train_agent",
        {"captions": folder / "captions", "features": [folder / "features"]},
    )
    return Job("train", "job", stage, {"weights": "weights"}, settings, reads, training=Training("agent.epochs"))


def start(folder, job, every_s, **options):
    details = {"device": "cpu", "checkpoint_seconds": every_s, "keep_weights": False}
    order = write_order(folder.parent / "orders", job, Path(), **details)
    return subprocess.Popen([sys.executable, BUNDLE / "workflow" / "launch.py", order, "log"], cwd=folder, **options)


def steps_saved(folder):
    return max((int(path.name.split("-")[0]) for path in folder.glob("work/trained/train/*/[0-9]*.pt")), default=0)


def interrupt(folder, job, after_steps, number):
    with start(folder, job, every_s=0) as process:
        wait_until(lambda: steps_saved(folder) >= after_steps, process, pause=0.005)
        process.send_signal(number)
    assert not (folder / "weights").exists()
    return process.returncode


@pytest.mark.parametrize("make_job", [temporal_job, plain_job, pragmatic_job])
def test_training_ends_bit_identical_after_a_shorter_one_a_sigterm_and_a_sigkill(tmp_path, make_job):
    whole, broken = tmp_path / "whole", tmp_path / "broken"
    for folder in (whole, broken):
        folder.mkdir()
    assert start(whole, make_job(whole), every_s=1000).wait() == 0
    assert start(broken, make_job(broken, epochs=1), every_s=1000).wait() == 0
    (broken / "weights").unlink()
    job = make_job(broken)
    assert interrupt(broken, job, steps_saved(broken) + 20, signal.SIGTERM) == 143
    assert interrupt(broken, job, steps_saved(broken) + 30, signal.SIGKILL) == -9
    assert start(broken, job, every_s=1000).wait() == 0

    assert (broken / "log").read_text().count("resuming after step") == 3
    for name in {"weights", "training_curves"} & set(job.writes):
        assert (broken / name).read_bytes() == (whole / name).read_bytes()


def test_a_second_job_waits_and_never_takes_a_checkpoint_of_other_settings(tmp_path):
    with start(tmp_path, temporal_job(tmp_path), every_s=0) as first:
        wait_until(lambda: steps_saved(tmp_path), first)
        first.send_signal(signal.SIGSTOP)
        try:
            second = start(tmp_path, temporal_job(tmp_path, learning_rate=0.002), every_s=1000)
            wait_until(lambda: "waiting for another process" in (tmp_path / "log").read_text(), second)
        finally:
            first.kill()
    assert second.wait() == 0
    assert "resuming" not in (tmp_path / "log").read_text()


def test_a_write_that_runs_out_of_room_leaves_nothing_that_passes_for_a_result(tmp_path):
    def little_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000))

    assert start(tmp_path, temporal_job(tmp_path), every_s=1000, preexec_fn=little_room).wait() == 2
    assert "File too large" in (tmp_path / "log").read_text()
    assert sorted(path.name for path in tmp_path.rglob("*") if path.is_file()) == [
        "attention-p0.5-block0.json",  # which says that it failed
        "attention-p0.5-block0.lock",
        "log",
        "recipe.json",
    ]
