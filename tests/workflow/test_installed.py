"""`refgames run` in an empty folder, from a wheel and from a git address."""

import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pandas as pd
import pytest
from documents import blocks
from projects import PAGE_AND_FIGURES, ROOT, configure, copy_project, install, jobs, run, wait_until

pytestmark = pytest.mark.slow


def test_the_tutorial(tmp_path, installed):
    folder = tmp_path / "empty"
    (lab, script), (settings,), (line,) = (blocks("docs/tutorial.md", kind) for kind in ("python", "yaml", "sh"))
    folder.mkdir()
    (folder / "sizes.py").write_text("SCALE = 1")
    (folder / "my_lab.py").write_text(
        "import sizes\n" + lab.replace("self.look(targets)", "self.look(targets) * sizes.SCALE")
    )
    (folder / "mine.yaml").write_text(settings.replace("epochs: 4", "epochs: 1"))
    command = [installed, *line.split()[1:]]
    assert jobs(run(command, folder))["train_pack"] == 4

    study = folder / "results/mine/temporal"
    for name in re.findall(r"`((?:figures|tables)/\S+)`", (ROOT / "docs/tutorial.md").read_text()):
        assert (study / name).is_file(), name
    runs, means = pd.read_csv(study / "runs.csv"), pd.read_csv(study / "tables/sweep.csv")
    assert runs.groupby(["agents.vocabulary", "agents.message_length"]).size().tolist() == [6 * 9] * 4
    assert (len(means), set(means["n"]), means["From"].notna().all()) == (3 * 4, {6}, True)
    check = """
from refgames.signalling.records import read_logs
for log in read_logs(next(results.folder.glob("work/packs/*length=4*vocabulary=10/records.parquet"))):
    pair = results.pair(seed=log.run["seed"], **{"agents.vocabulary": 10}, agents_message_length=4)
    assert not log.trained or (pair.speak(log.target) == log.message).all()
"""
    asking = [installed.with_name("python"), "-c", script]
    assert "has changed" not in run([*asking[:2], script + check], folder).stdout

    def after_editing(file, old, new):
        (folder / file).write_text((folder / file).read_text().replace(old, new))
        planned = jobs(run([*command, "-n"], folder))
        return [planned.get(rule, 0) for rule in ("train_pack", "evaluate_pack", "measure_pack")]

    assert after_editing("my_lab.py", "np.log2", "np.log") == [0, 0, 4]
    assert after_editing("mine.yaml", "[5, 10]", "[5, 20, 10]") == [2, 2, 6]
    assert after_editing("sizes.py", "1", "2") == [6, 6, 6]
    assert "my_lab:gru_agents has changed since it was trained" in run(asking, folder).stdout
    after_editing("my_lab.py", "self.look(targets)", "self.look(targets.flip(0))")
    failed = run(command, folder, check=False)
    assert "my_lab:gru_agents: in the sender, a round sees a later one" in failed.stdout
    assert len(list(folder.glob("results/mine/work/packs/*/weights.safetensors"))) == 4


def test_a_study_in_one_file(tmp_path, installed):
    folder = tmp_path / "empty"
    (study, _, script), (settings,), (line,) = (blocks("docs/studies.md", kind) for kind in ("python", "yaml", "sh"))
    folder.mkdir()
    (folder / "noisy.py").write_text(study)
    (folder / "first.yaml").write_text(settings)
    command, results = [installed, *line.split()[1:]], folder / "results/first"
    assert jobs(run(command, folder))["noisy_train"] == 10
    assert pd.read_csv(results / "claims.csv")[["id", "verdict"]].to_numpy().tolist() == [["N1", "supported"]]
    page = (results / "index.html").read_text()
    assert all(
        part in page for part in ("noisy channel", "noisy/figures/accuracy_by_noise.png", "noisy/tables/means.tex")
    )
    run([installed.with_name("python"), "-c", f"{script}assert pair.sender[0].out_features == 24"], folder)
    shutil.unpack_archive(results / "source.zip", reviewer := tmp_path / "reviewer")
    run([installed, "run", "--configfile", "configuration.yaml"], reviewer)
    assert "identical" in run([installed, "compare", results, "results/first"], reviewer).stdout

    (folder / "noisy.py").write_text(study.replace("scatterplot", "stripplot"))
    assert jobs(run(command, folder)) == {"draw_figure": 1, "write_report": 1}
    (folder / "first.yaml").write_text(f"{settings}  seeds: [0, 1, 2, 3, 4, 5]")
    assert jobs(run([*command, "-n"], folder))["noisy_train"] == 2
    (folder / "first.yaml").write_text(settings.replace("500", "510"))
    run([*command[:2], "results/first/work/noisy/noise=0.5-seed=3/train.pt", *command[2:]], folder)
    assert "resuming after step 500" in (results / "logs/noisy_train/noise=0.5-seed=3.log").read_text()


def test_a_copy_of_our_recall_study_is_a_users_and_gives_the_same_numbers(tmp_path, installed):
    copy = shutil.copytree(ROOT / "src/refgames/studies/recall", tmp_path / "empty/copied") / "study.py"
    copy.write_text(copy.read_text().replace('"recall",', '"echo",'))
    claims = copy.with_name("claims.py")  # which share a ledger with ours
    claims.write_text(re.sub(r'"R(\d)"', r'"E\1"', claims.read_text()))
    small = "{memories: episodic, lures: 2, seeds: [0, 1], training: {steps: 20}, eval_rounds: 100}"
    (tmp_path / "empty/both.yaml").write_text(
        f"extends: reduced\nstudies: [copied.study:study]\nonly: [recall, echo]\nrecall: {small}\necho: {small}"
    )
    drawn = ("tables", "results/both/echo/claims.json", "results/both/echo/figures/words.png")
    run([installed, "run", *drawn, "--configfile", "both.yaml"], tmp_path / "empty")
    ours, theirs = (
        {file.name: file.read_text() for file in tmp_path.glob(f"empty/results/both/{study}/**/*.csv")}
        for study in ("recall", "echo")
    )
    assert {"runs.csv", "cells.csv"} <= set(ours)
    assert theirs == ours


def test_two_installs_give_the_same_tables_whatever_the_cores_and_after_a_kill(tmp_path, cache, installed):
    source = copy_project(tmp_path / "source")
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.org"]
    for command in (["init"], ["add", ".", ":!*.pyc"], [*identity, "commit", "-m", "All"]):
        run(["git", *command], source)
    from_wheel, from_git = installed, install(tmp_path / "git", f"git+file://{source}")
    source.rename(tmp_path / "gone")
    first, second = tmp_path / "first", tmp_path / "second"
    for folder in (first, second):
        folder.mkdir()
        configure(
            folder,
            cache=cache,
            threads=2,
            checkpoint_seconds=0,
            temporal__epochs=100,
            temporal__architectures=["temporal"],
        )

    run([from_wheel, "run", *PAGE_AND_FIGURES, "--configfile", "tiny.yaml"], first)
    assert (first / "results/tiny/index.html").is_file()
    assert jobs(run([from_wheel, "run", "--profile", "slurm", "-n"], first))["train_pack"] == 12

    made = [
        f"results/tiny/{table}.tex" for table in ("temporal/tables/accuracy", "pragmatic/tables/pairs_entropy_easy")
    ]
    command = [from_git, "run", *made, "--cores", "1", "--configfile", "tiny.yaml"]
    with subprocess.Popen(command, cwd=second, start_new_session=True) as process:
        wait_until(lambda: list(second.glob("results/tiny/work/trained/train_pack/*/*.pt")), process)
        os.killpg(process.pid, signal.SIGKILL)
    run([*command, "--unlock"], second)
    run(command, second)
    assert "resuming after step" in "".join(map(Path.read_text, second.glob("results/tiny/logs/train_pack/*")))

    for path in [*made, "results/tiny/temporal/runs.csv", "results/tiny/pragmatic/aggregates/outcomes.parquet"]:
        assert (first / path).read_bytes() == (second / path).read_bytes(), path
