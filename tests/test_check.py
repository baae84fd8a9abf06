"""`refgames check`, what `status` takes from it, and the setting bfloat16. The pretend device tries the checks."""

import json
from pathlib import Path

import pytest
from plans import plan_of

from refgames.commands import check
from refgames.commands.cli import main

SMALL = """
extends: demo
device: cpu
only: [temporal]
temporal: {architectures: [base, "checked_lab:own"], seeds: 0, epochs: 50, agents: {hidden: 8}}
"""


@pytest.fixture
def options(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("refgames.jobs.runner.prepare_process", lambda *_: None)
    Path("checked_lab.py").write_text("from refgames.signalling.agents import temporal as own")
    Path("small.yaml").write_text(SMALL)
    return ["--configfile", "small.yaml"]


def test_a_cpu_passes_in_small_and_status_takes_only_a_gpus_timings(options, capsys):
    def remaining():
        capsys.readouterr()
        main(["status", "--json", *options])
        return json.loads(capsys.readouterr().out)["remaining"]

    assert main(["check", *options]) == 0
    said = capsys.readouterr().out
    assert all(
        f"ok      {each}" in said
        for each in ("A pack of", "A population", "The decoder", "A study in one", "A step of 4 own runs")
    )
    assert (guessed := remaining())["gpu_hours_measured"] == 0

    found = json.loads(Path("cache/check-cpu.json").read_text())
    assert [sorted(each) for each in found["timings"].values()] == [["plain", "set_up", "step"]] * 2
    found["timings"] = {next(iter(found["timings"])): {"set_up": 400, "step": 1}}
    Path("cache/check-cuda.json").write_text(json.dumps(found))
    assert remaining()["gpu_hours_measured"] == 3  # three packs, of 50 epochs of 64 steps
    assert 3 < remaining()["gpu_hours"] < 3 + guessed["gpu_hours"]
    main(["status", *options])
    assert "3 are from `refgames check`" in capsys.readouterr().out


def some_checks(device):
    yield "The first", lambda: 1 / 0
    yield "The second", lambda: None


def test_a_fault_is_named_and_the_rest_goes_on_while_there_is_time(options, capsys, monkeypatch):
    monkeypatch.setattr(check, "_CHECKS", ["test_check:some_checks"])
    monkeypatch.setattr(check, "_LAST_START_S", 0)
    assert main(["check", *options]) == 1
    assert capsys.readouterr().out.splitlines()[1:5] == [
        "FAILED  The first. ZeroDivisionError: division by zero",
        "ok      The second",
        "ok      A study in one file",
        "skipped A step of 4 base runs, for lack of time",
    ]
    assert [*json.loads(Path("cache/check-cpu.json").read_text())["faults"]] == ["The first"]


@pytest.mark.parametrize(
    ("seats", "steps"),
    [({}, {"score_fluency"}), ({"judge": {"model": "a/b"}}, {"score_fluency", "encode_images", "judge_games"})],
)
def test_bfloat16_reaches_the_jobs_that_load_a_large_model_and_no_other(seats, steps):
    planned = plan_of(pragmatic={"bfloat16": True, **seats})
    assert {step for step, own in planned.items() for job in own.values() if job.settings.get("bfloat16")} == steps
