"""How long a user waits for the demo, and how much of that is start-up.

    python benchmarks/waiting.py [COMMIT]

It times what is committed. Keep the machine idle meanwhile.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import tomllib
from collections import Counter
from pathlib import Path

from measuring import report, seconds

ROOT = Path(__file__).parents[1]
RUN = ["-m", "snakemake", "--cores", "all"]


def timed(folder: Path, arguments: list[str] = RUN) -> float:
    variables = os.environ | {"PYTHONPATH": str(folder / "src"), "XDG_CACHE_HOME": str(folder / "kept")}
    variables.pop("PYTHONDONTWRITEBYTECODE", None)  # or every job would compile the package anew
    options = {"cwd": folder, "env": variables, "check": True, "capture_output": True}
    return seconds(lambda: subprocess.run([sys.executable, *arguments], **options))


def clone(commit: str, folder: Path) -> Path:
    subprocess.run(["git", "clone", "--quiet", "--no-checkout", ROOT, folder], check=True)
    subprocess.run(["git", "checkout", "--quiet", commit], cwd=folder, check=True)
    timed(folder, [*RUN, "download"])
    return folder


def demo(folder: Path) -> float:
    taken = timed(folder)
    print(split(folder / "results" / "demo"), flush=True)
    return taken


def status(folder: Path) -> float:
    command = tomllib.loads((folder / "pyproject.toml").read_text())["project"]["scripts"]["refgames"]
    return timed(folder, ["-c", f"import pkgutil; pkgutil.resolve_name('{command}')(['status'])"])


def edit_a_metric(folder: Path) -> float:
    (file,) = (each for each in folder.glob("src/**/*.py") if "def posdis(" in each.read_text())
    file.write_text(re.sub(r"(def posdis\(.*\n)", r"\1    edited = True\n", file.read_text()))
    return timed(folder)


WAITS = {
    "The demo": demo,
    "A rerun with nothing to do": timed,
    "refgames status": status,
    "Editing a metric": edit_a_metric,
}


def split(results: Path) -> str:
    taken = Counter()
    for file in results.glob("work/receipts/*/*.json"):
        taken[file.parent.name] += json.loads(file.read_text())["seconds"] * ("download" not in file.parent.name)
    return f"{taken.total():.0f} s in jobs: " + ", ".join(f"{step} {own:.0f}" for step, own in taken.most_common(8))


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("commit", nargs="?", default="HEAD")
    commit = parser.parse_args().commit
    with tempfile.TemporaryDirectory() as scratch:
        cloned = clone(commit, Path(scratch, "refgames"))
        for work, wait in WAITS.items():
            report(work, wait(cloned), " s")
