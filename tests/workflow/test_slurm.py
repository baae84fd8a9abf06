"""On the real Slurm of tests/local-slurm.sh, whose GPUs are scheduled but cannot be used."""

import os
import re
import subprocess

import pytest
from projects import configure, copy_project, run, snakemake, snakemake_command, wait_until

GPU_RULES = {
    "train_pack",
    "evaluate_pack",
    "extract_features",
    "embed_captions",
    "train_agent",
    "play_games",
    "score_fluency",
}


@pytest.fixture
def project(tmp_path, cache):
    if "SLURM_CONF" not in os.environ:
        pytest.skip("no local Slurm is running: see tests/local-slurm.sh")
    project = copy_project(tmp_path / "project")
    configure(project, cache=cache, checkpoint_seconds=0.2, temporal__epochs=1500)
    with (project / "slurm" / "config.yaml").open("a") as profile:
        profile.write("slurm-init-seconds-before-status-checks: 1\nseconds-between-status-checks: 1\n")
    return project


def accounting(project):
    """Slurm's own records of the project's submissions: (rule or group, state, minutes, resources)."""
    fields = "Comment,State,TimelimitRaw,ReqTRES,WorkDir"
    lines = run(
        ["sacct", "--allocations", "--noheader", "--parsable2", "--format", fields], project
    ).stdout.splitlines()
    rows = [line.split("|") for line in lines if line.endswith(str(project))]
    return [
        (
            re.sub(r"^rule_(play_(?=play))?|_wildcards.*", "", comment),
            state.split()[0],
            int(minutes),
            dict(re.findall(r"([^,=]+)=([^,]+)", asked)),
        )
        for comment, state, minutes, asked, _ in rows
    ]


@pytest.mark.slow
def test_both_studies_complete_and_a_cancelled_job_resumes_with_more_resources(project):
    snakemake(project, "download", "--profile", "slurm")
    assert accounting(project) == []

    with (project / "log").open("w") as log:
        command, offline = snakemake_command("--profile", "slurm"), os.environ | {"HF_HUB_OFFLINE": "1"}
        process = subprocess.Popen(command, cwd=project, env=offline, stdout=log, stderr=log)
    try:
        wait_until(lambda: list(project.glob("results/tiny/work/checkpoints/train_pack/*/*/*.pt")), process)
        queue = run(["squeue", "--noheader", "--format", "%i %k %Z"], project).stdout.splitlines()
        run(
            [
                "scancel",
                next(line.split()[0] for line in queue if "train_pack" in line and line.endswith(str(project))),
            ],
            project,
        )
        assert process.wait(1200) == 0, (project / "log").read_text()[-6000:]
    finally:
        process.kill()

    assert (project / "results/tiny/index.html").is_file()
    assert "resuming after step" in (project / "results/tiny/logs/train_pack/base-p0.5-block0.log").read_text()
    records = accounting(project)
    assert {rule for rule, _, _, asked in records if "gres/gpu" in asked} == GPU_RULES
    assert {asked.get("gres/gpu", "1") for *_, asked in records} == {"1"}
    cancelled, retried = (record for record in records if record[0] == "train_pack")
    assert (cancelled[1], retried[1]) == ("CANCELLED", "COMPLETED")
    assert retried[2] > cancelled[2]
    assert int(retried[3]["mem"].removesuffix("M")) > int(cancelled[3]["mem"].removesuffix("M"))
