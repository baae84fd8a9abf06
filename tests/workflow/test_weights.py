"""Trained weights outlive every slip, and only current ones are served."""

import json
import os
import random
import re
import shutil
import signal
import subprocess
import time
from contextlib import chdir, contextmanager

import pandas as pd
import pytest
from plans import jobs_of
from projects import configure, copy_project, jobs, run, snakemake, snakemake_command, tool, wait_until

from refgames.commands.configuration import load_config
from refgames.storage.files import read_json

pytestmark = pytest.mark.slow

PACK = "base-p0.5-block0"
WEIGHTS = f"results/tiny/work/packs/{PACK}/weights.safetensors"
LOG = f"results/tiny/logs/train_pack/{PACK}.log"


@pytest.fixture
def project(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "a <b>copy")


@contextmanager
def stopped_at_the_end(project, number):
    """Snakemake trains alongside the block, and then it and its job get the signal, as from Ctrl-C."""
    with (
        (project / "console").open("w") as console,
        subprocess.Popen(snakemake_command(WEIGHTS), cwd=project, start_new_session=True, stderr=console) as process,
    ):
        try:
            yield process
        finally:
            if process.poll() is None:
                os.killpg(process.pid, number)
    if number == signal.SIGKILL:
        shutil.rmtree(project / ".snakemake/locks")


def trained_in_one_go(project):
    with chdir(project):
        config = load_config(["tiny.yaml"])
        job = jobs_of(config)["train_pack"][PACK]
    job.run(weights=project / "expected", training_curves=project / "curves")
    return (project / "expected").read_bytes()


def test_ctrl_c_after_a_change_loses_nothing_and_status_follows_the_run(project):
    before = (project / WEIGHTS).read_bytes()
    configure(project, temporal__epochs=100_000, checkpoint_seconds=0)
    with stopped_at_the_end(project, signal.SIGINT) as process:
        presence = project / f"results/tiny/work/running/train_pack/{PACK}.json"
        wait_until(lambda: presence.is_file() and read_json(presence).get("progress"), process)
        found = json.loads(tool(project, "status", "--json").stdout)
        assert "is being written" in tool(project, "clean", "--yes", check=False).stdout
        assert "needs its lock" in snakemake(project, "--unlock", check=False).stdout
    (running,) = found["running"]
    assert (running["job"], running["progress"]["loss"] > 0) == (f"train_pack {PACK}", True)
    assert running["progress"]["seconds_left"] > 60
    assert found["changed_settings"] == ["temporal.epochs was 2, and is 100000"]
    console = (project / "console").read_text()
    assert "Stopped by Ctrl-C" in console
    assert not re.search("failed|Traceback", console)

    configure(project, temporal__epochs=2)
    (left := project / "results/tiny/work/trained/.checkpoint.pt.0123abcd.partial").touch()
    snakemake(project, WEIGHTS)
    assert not left.exists()
    assert (project / WEIGHTS).read_bytes() == before
    assert "took the weights from" in (project / LOG).read_text()


def test_a_file_of_the_same_name_cannot_take_over_the_folder(project):
    (project / "exp2").mkdir()
    shutil.copy(project / "tiny.yaml", project / "exp2")
    snakemake(project, "results/tiny/claims.csv", "--force", config="exp2/tiny.yaml")
    (project / "exp2/tiny.yaml").write_text("extends: demo")
    done = snakemake(project, config="exp2/tiny.yaml", check=False)
    assert done.returncode == 2
    assert "results/tiny holds the results of tiny.yaml: give exp2/tiny.yaml a `name` of its own" in done.stdout


def test_a_restored_backup_is_current_and_only_clean_removes_weights(project):
    run(["cp", "-a", "results", "backup"], project)
    configure(project, temporal__learning_rate=0.002)
    snakemake(project, WEIGHTS)
    shelf = project / "results/tiny/work/trained/train_pack"
    unused, used = sorted(shelf.iterdir(), key=lambda folder: folder.stat().st_mtime)
    assert unused.name in tool(project, "clean").stdout
    assert unused.is_dir()
    tool(project, "clean", "--yes")
    assert list(shelf.iterdir()) == [used]

    shutil.rmtree(project / "results")
    run(["cp", "-r", "backup", "results"], project)
    configure(project, temporal__learning_rate=0.004)
    assert "Nothing to be done" in snakemake(project).stdout


def test_a_study_ends_in_a_page_that_names_older_code_and_snapshots_change_no_final_number(project):
    study = project / "results/tiny/temporal"
    before = (study / "runs.csv").read_bytes()
    shutil.rmtree(project / "results/tiny/pragmatic")
    stages = project / "src/refgames/signalling/stages.py"
    stages.write_text(stages.read_text().replace("set_flush_denormal(True)", "set_flush_denormal(bool(1))"))
    assert "holds no weights that" in tool(project, "clean", "--yes").stdout
    configure(project, keep_weights=True, temporal__snapshots=[1, 2])
    snakemake(project, "results/tiny/temporal/figures/snapshots.png", "results/tiny/temporal/tables/table_1.csv")

    assert (study / "runs.csv").read_bytes() == before
    assert not (study / "figures/figure_8.png").exists()
    snapshots, runs = pd.read_csv(study / "snapshots.csv"), pd.read_csv(study / "runs.csv")
    assert snapshots.groupby("epoch").size().to_dict() == {1: 16, 2: 16}
    assert snapshots.query("epoch == 2")["topsim"].tolist() == pytest.approx(runs["topsim"].tolist(), nan_ok=True)

    assert "train_pack" not in jobs(snakemake(project, "temporal"))
    provenance = read_json(project / "results/tiny/provenance.json")
    assert (provenance["studies"], provenance["kept_weights"][0]["jobs"]) == (["temporal"], [f"train_pack {PACK}"])
    assert "kept weights that other code" in (project / "results/tiny/index.html").read_text()
    assert set(pd.read_csv(project / "results/tiny/claims.csv")["study"]) == {"temporal"}


def test_a_job_that_outlives_snakemake_is_kept_and_only_a_forced_one_starts_anew(project):
    shelf = project / "results/tiny/work/trained/train_pack"
    configure(project, temporal__epochs=3)
    with subprocess.Popen(snakemake_command(WEIGHTS), cwd=project) as process:
        wait_until((project / f"results/tiny/work/running/train_pack/{PACK}.json").exists, process)
        process.kill()
    shutil.rmtree(project / ".snakemake/locks")
    snakemake(project, WEIGHTS)
    assert len(list(shelf.glob("*/weights.safetensors"))) == 2
    # Snakemake may clear the outputs just as the first job has written them, which leaves its last checkpoint.
    assert re.search("took the weights from|resuming after step 9", (project / LOG).read_text())

    snakemake(project, WEIGHTS, "--forcerun", "train_pack")
    assert len(list(shelf.glob("*/weights.safetensors"))) == 3
    assert not re.search("took the weights|resuming", (project / LOG).read_text())


def test_a_failed_job_shows_its_cause_and_its_log(project):
    records = f"results/tiny/work/packs/{PACK}/records.parquet"
    (project / records).write_bytes(bytes(100))
    done = snakemake(project, f"results/tiny/work/packs/{PACK}/measures", "--allowed-rules=measure_pack", check=False)
    assert re.search(f"measure_pack failed: .*{records} is damaged", done.stdout)
    assert f"See results/tiny/logs/measure_pack/{PACK}.log" in done.stdout
    assert "Traceback" not in done.stdout


def test_the_shelf_keeps_weights_apart_by_the_data_that_a_plug_in_read(project):
    (project / "lab.py").write_text(
        "def listed(rounds, game, chance, rng): return rng.integers(1, int(open('top.txt').read()), (rounds, 3))"
    )
    weights = []
    for top, epochs in ("52", "93", "52"):  # the longer one must not go on from the shorter
        (project / "top.txt").write_text(top)
        configure(project, keep_weights=True, temporal__train_envs=["lab:listed"], temporal__epochs=int(epochs))
        snakemake(project, WEIGHTS)
        weights.append((project / WEIGHTS).read_bytes())
        assert "resuming" not in (log := (project / LOG).read_text())
    assert (weights[2], "took the weights from" in log) == (weights[0], True)
    (project / "top.txt").write_text("9")
    assert "train_pack is out of date: top.txt has changed" in snakemake(project, WEIGHTS).stdout
    assert (project / WEIGHTS).read_bytes() not in weights


def test_changes_kills_and_reruns_in_any_order_lose_no_run_and_serve_no_stale_one(tmp_path):
    project, rng = copy_project(tmp_path / "project"), random.Random(0)
    shelf, finished = project / "results/tiny/work/trained/train_pack", {}
    settings = [(epochs, rate) for epochs in (100, 102) for rate in (0.001, 0.002)]
    # Each kind of stop, and each setting to its end, one of them twice.
    moments = [(rng.choice(settings), stop) for stop in (signal.SIGINT, signal.SIGKILL, signal.SIGTERM)]
    moments += [(setting, None) for setting in (*settings, rng.choice(settings))]
    rng.shuffle(moments)
    for setting, stop in moments:
        configure(project, checkpoint_seconds=0, temporal__epochs=setting[0], temporal__learning_rate=setting[1])
        (project / LOG).unlink(missing_ok=True)
        if stop:
            with stopped_at_the_end(project, stop) as process:
                # When the outputs have just been deleted, or else in the midst of training.
                known = set(shelf.glob("*/*.pt")) if setting not in finished and rng.random() < 0.7 else None
                while process.poll() is None and not is_under_way(project, shelf, known):
                    time.sleep(0.01)
        else:
            ran = jobs(snakemake(project, WEIGHTS))
            log = (project / LOG).read_text() if ran else ""
            if setting in finished:
                assert not ran or "took the weights from" in log
            elif (100, setting[1]) in finished:
                assert int(re.search(r"resuming after step (\d+)", log)[1]) >= 200
            finished.setdefault(setting, trained_in_one_go(project))
            assert (project / WEIGHTS).read_bytes() == finished[setting]
        assert set(finished.values()) <= {file.read_bytes() for file in shelf.glob("*/weights.safetensors")}


def is_under_way(project, shelf, checkpoints):
    return (project / LOG).exists() and (checkpoints is None or bool(set(shelf.glob("*/*.pt")) - checkpoints))
