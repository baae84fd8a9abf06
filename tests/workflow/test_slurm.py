"""On the real Slurm of tests/local-slurm.sh, whose GPUs are scheduled but cannot be used."""

import json
import os
import re
import shutil
import subprocess
from contextlib import contextmanager
from datetime import datetime
from typing import NamedTuple

import pytest
from documents import lab_source
from plans import STUDY
from projects import add_users_study, configure, copy_project, jobs, run, snakemake, snakemake_command, tool, wait_until

import refgames

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif("SLURM_CONF" not in os.environ, reason="no local Slurm is running: see tests/local-slurm.sh"),
]

GPU_RULES = {
    "train_pack",
    "evaluate_pack",
    "extract_features",
    "embed_captions",
    "train_agent",
    "play_games",
    "judge_games",
    "score_fluency",
}
TRAINING_LOG = "results/tiny/logs/train_pack/base-p0.5-block0.log"


@pytest.fixture
def project(tmp_path, cache):
    project = copy_project(tmp_path / "project")
    configure(project, cache=cache, checkpoint_seconds=0.2, temporal__epochs=700)
    return project


@contextmanager
def submitting(project, *arguments, seconds=300):
    """Snakemake on Slurm, offline. It runs alongside the block, and must then succeed."""
    promptly = ["--slurm-init-seconds-before-status-checks", "1", "--seconds-between-status-checks", "1"]
    with (project / "log").open("w") as log:
        command = snakemake_command(*arguments, "--profile", "slurm", *promptly)
        process = subprocess.Popen(
            command, cwd=project, env=os.environ | {"HF_HUB_OFFLINE": "1"}, stdout=log, stderr=log
        )
    try:
        yield process
        assert process.wait(seconds) == 0
    finally:
        process.kill()
        print((project / "log").read_text()[-6000:])


class Record(NamedTuple):
    job: str
    rule: str
    state: str
    minutes: int
    asked: dict[str, str]
    gpu_flags: list[str]


def accounting(project):
    """Slurm's own records of the project's submissions, one for each start."""
    fields = "WorkDir,JobID,Comment,State,TimelimitRaw,ReqTRES,SubmitLine"
    command = ["sacct", "--allocations", "--duplicates", "--noheader", "--parsable2", "--format", fields]
    rows = [line.split("|", 6) for line in run(command, project).stdout.splitlines() if line.startswith(f"{project}|")]
    return [
        Record(
            job,
            re.sub(r"^rule_((\w+)_(?=\2))?|_wildcards.*", "", comment),  # a group goes by the name of its rule
            state.split()[0],
            int(minutes),
            dict(re.findall(r"([^,=]+)=([^,]+)", asked)),
            re.findall(r"--(?:gpus|gres)=\S+", line),
        )
        for _, job, comment, state, minutes, asked, line in rows
    ]


def saved_step(project):
    files = project.glob("results/tiny/work/trained/train_pack/*/[0-9]*.pt")
    return max((int(file.name.split("-")[0]) for file in files), default=0)


def training_job(project):
    queue = run(["squeue", "--noheader", "--format", "%i %k %Z"], project).stdout.splitlines()
    (job,) = (line.split()[0] for line in queue if "train_pack" in line and line.endswith(str(project)))
    return job


def pause_training(project, process):
    """So that it cannot end before the test acts, however busy the machine. Slurm wakes it along with a SIGTERM."""
    run(["scancel", "--signal", "STOP", job := training_job(project)], project)
    # Slurm marks it as stopped when the node answers, and a late mark would hide how it ended.
    wait_until(lambda: "STOPPED" in run(["squeue", "--jobs", job, "--format", "%T"], project).stdout, process)
    return job


def resumed_step(project):
    """The step from which the latest start of training went on, or 0."""
    try:
        found = re.search(r"resuming after step (\d+)", (project / TRAINING_LOG).read_text())
    except FileNotFoundError:  # each start deletes the log
        return 0
    return int(found[1]) if found else 0


def test_both_studies_complete_and_a_cancelled_job_resumes_with_more_resources(project, cache):
    shutil.copytree(cache, project / "cache", copy_function=os.link, ignore=shutil.ignore_patterns("timm*"))
    (project / "my_lab.py").write_text(lab_source())
    configure(project, cache="cache", temporal__metrics="my_lab:message_entropy", temporal__eval_rounds=[65])
    assert jobs(snakemake(project, "download", "--profile", "slurm"))["download_model"] == 1
    assert accounting(project) == []

    made = [f"results/tiny/{file}" for file in ("temporal/tables/table_1.csv", "pragmatic/figures/figure_4_1.png")]
    made.append(add_users_study(project))
    with submitting(project, *made, seconds=1200) as process:
        wait_until(lambda: saved_step(project), process)
        job = pause_training(project, process)
        assert f"train_pack base-p0.5-block0 (Slurm job {job} on " in tool(project, "status").stdout
        run(["scancel", job], project)

    assert all((project / file).is_file() for file in made)
    assert {"eval_rounds", "message_entropy"} <= set(refgames.open_results(project / "results/tiny").runs)
    assert resumed_step(project)
    records = accounting(project)
    assert {record.rule for record in records if "gres/gpu" in record.asked} == GPU_RULES
    assert {record.asked.get("gres/gpu", "1") for record in records} == {"1"}
    cancelled, retried = (record for record in records if record.rule == "train_pack")
    assert (cancelled.state, retried.state) == ("CANCELLED", "COMPLETED")
    assert retried.minutes > cancelled.minutes
    assert int(retried.asked["mem"].removesuffix("M")) > int(cancelled.asked["mem"].removesuffix("M"))


@pytest.mark.parametrize(("wording", "flag"), [("gpu: 1", "--gpus=1"), ('gres: "gpu:1"', "--gres=gpu:1")])
def test_a_groups_jobs_take_turns_on_one_gpu_and_their_times_add_up(finished, tmp_path, wording, flag):
    project = shutil.copytree(finished, tmp_path / "project")
    profile = project / "slurm" / "config.yaml"
    profile.write_text(profile.read_text().replace("gpu: 1", wording, 1))
    records = [str(path.relative_to(project)) for path in project.glob("results/tiny/work/play/*/*.parquet")]

    with submitting(project, *records, "--force", "--printshellcmds"):
        pass

    (group,) = accounting(project)
    assert (group.gpu_flags, group.asked["gres/gpu"]) == ([flag], "1")
    receipts = [json.loads(path.read_text()) for path in project.glob("results/tiny/work/receipts/play_games/*")]
    first, second = sorted(receipts, key=lambda receipt: receipt["finished"])
    apart = datetime.fromisoformat(second["finished"]) - datetime.fromisoformat(first["finished"])
    assert apart.total_seconds() > second["seconds"]
    assert group.minutes == sum(map(int, re.findall(r"runtime=(\d+)", (project / "log").read_text())))


def test_a_users_step_gets_a_gpu_and_a_node_runs_no_code_but_that_which_was_planned(project):
    source = """
class Settings(Section):
    size: int = 1
@step
def first(device, size): return size
@step
def runs(first, size): return {"x": first + size + 1}
"""
    (project / "mine.py").write_text(STUDY.format(source))
    configure(project, only=None, studies=["mine:study"])
    with pytest.raises(AssertionError), submitting(project, "results/tiny/mine/runs.csv", "--retries", "0") as process:
        wait_until(lambda: accounting(project), process)
        configure(project, mine__size=5)
        (project / "mine.py").write_text(STUDY.format(source.replace("+ 1", "+ 2")))
    assert {record.rule: record.gpu_flags for record in accounting(project)} == {
        "mine_first": ["--gpus=1"],
        "mine_runs": [],
    }
    assert "mine.py has changed since this run began" in (project / "results/tiny/logs/mine_runs/all.log").read_text()
    receipt = json.loads((project / "results/tiny/work/receipts/mine_first/all.json").read_text())
    assert receipt["call"]["settings"] == {"size": 1}


def test_the_cap_on_time_holds_for_each_group_and_not_for_the_queue(finished, tmp_path):
    project = shutil.copytree(finished, tmp_path / "project")
    figures = len(list(project.glob("results/tiny/*/figures/*.png")))
    held = ["--forcerun", "draw_figure", "--set-resources", "draw_figure:slurm_extra='--hold'"]
    held += ["--groups", "draw_figure=draw", "--group-components", "draw=16"]
    command = snakemake_command("figures", *held, "--resources", "runtime=16", "--profile", "slurm")

    def minutes_by_job():
        """sacct leaves out a job that is held."""
        queue = run(["squeue", "--noheader", "--format", "%i %l %Z"], project).stdout.splitlines()
        return dict(line.split()[:2] for line in queue if line.endswith(str(project)))

    with subprocess.Popen(command, cwd=project) as process:
        try:
            wait_until(lambda: len(minutes_by_job()) == 2, process, seconds=90, pause=1)
        finally:
            process.kill()
            asked = minutes_by_job()
            run(["scancel", *asked], project, check=False)

    # A group has up to 16 figures, which would each ask for a minute.
    assert set(asked.values()) == {f"{figures - 16}:00", "16:00"}


def test_a_preempted_job_resumes_and_is_submitted_again_only_if_slurm_does_not_requeue_it(project):
    memory = 33000  # over half of the node's, so that an urgent job must displace it

    def preempt():
        pause_training(project, process)
        run(["srun", "--partition", "urgent", "--mem", str(memory), "--immediate=120", "true"], project.parent)

    requests = [f"train_pack:mem_mb={memory}", "train_pack:slurm_partition='cancel' if attempt == 1 else 'requeue'"]
    weights = "results/tiny/work/packs/base-p0.5-block0/weights.safetensors"
    with submitting(project, weights, "--set-resources", *requests) as process:
        wait_until(lambda: saved_step(project), process)
        preempt()
        step = wait_until(lambda: resumed_step(project), process, seconds=180)
        wait_until(lambda: saved_step(project) > step, process)
        preempt()

    assert resumed_step(project) > step
    cancelled, requeued, completed = accounting(project)
    assert (cancelled.state, completed.state) == ("PREEMPTED", "COMPLETED")
    assert cancelled.job != requeued.job == completed.job
