"""`refgames run` in an empty folder, from a wheel and from a git address."""

import os
import signal
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
from projects import configure, copy_project, jobs, run, wait_until

pytestmark = pytest.mark.slow

TIMED = ("table_4.", "performance_")


def install(folder, source):
    """Into an environment of its own, which borrows this one's libraries and so downloads none."""
    run([sys.executable, "-m", "venv", "--without-pip", folder], folder.parent)
    packages = next(folder.glob("lib/*/site-packages"))
    run([sys.executable, "-m", "pip", "--python", folder / "bin/python", "install", "--no-deps", source], folder.parent)
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    return folder / "bin" / "refgames"


def test_two_installs_give_the_same_tables_whatever_the_cores_and_after_a_kill(tmp_path, cache):
    source = copy_project(tmp_path / "source")
    run([sys.executable, "-m", "build", "--wheel"], source)
    (wheel,) = source.glob("dist/*.whl")
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.org"]
    for command in (["init"], ["add", ".", ":!*.pyc"], [*identity, "commit", "-m", "All"]):
        run(["git", *command], source)
    from_wheel, from_git = install(tmp_path / "wheel", wheel), install(tmp_path / "git", f"git+file://{source}")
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

    run([from_wheel, "run", "--configfile", "tiny.yaml"], first)
    assert (first / "results/tiny/index.html").is_file()
    assert jobs(run([from_wheel, "run", "--profile", "slurm", "-n"], first))["train_pack"] == 12

    command = [from_git, "run", "tables", "--cores", "1", "--configfile", "tiny.yaml"]
    with subprocess.Popen(command, cwd=second, start_new_session=True) as process:
        wait_until(lambda: list(second.glob("results/tiny/work/checkpoints/train_pack/*/*/*.pt")), process)
        os.killpg(process.pid, signal.SIGKILL)
    run([*command, "--unlock"], second)
    run(command, second)
    assert "resuming after step" in "".join(map(Path.read_text, second.glob("results/tiny/logs/train_pack/*")))

    tables = [
        path.relative_to(first) for path in first.glob("results/tiny/*/tables/*") if not path.name.startswith(TIMED)
    ]
    assert len(tables) > 150
    for path in [*tables, "results/tiny/temporal/runs.csv", "results/tiny/pragmatic/aggregates/outcomes.parquet"]:
        assert (first / path).read_bytes() == (second / path).read_bytes(), path
