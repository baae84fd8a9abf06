"""The record that each finished job leaves with the results: what made its outputs, where, and how long it took."""

import os
import platform
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path
from typing import Any

from refgames import __version__
from refgames.changes import changes
from refgames.jobs.job import Job
from refgames.jobs.modules import PACKAGE, find_module
from refgames.jobs.reach import LIBRARIES
from refgames.storage.files import read_json

Receipt = dict[str, Any]
# In a downloaded model's folder, it names the revision.
SOURCE_FILE = "refgames-source.json"
# In the place of hashes, for weights of the first release.
UNKNOWN_CODE = {"refgames": "an earlier version"}


def receipt_file(results: Path, rule: str, key: str) -> Path:
    return results / "work" / "receipts" / rule / f"{'-'.join(Path(key).parts) or 'all'}.json"


def results_of(receipt: Path) -> Path:
    return receipt.parents[3]


def job_name(receipt: Path) -> str:
    return f"{receipt.parent.name} {receipt.stem}"


def read_receipt(file: Path) -> Receipt:
    """With its paths in the folder that now holds it, which may have been copied or renamed."""
    receipt = read_json(file)
    if written_in := re.match(r"results/[^/]+/", next(iter(receipt["outputs"]), "")):
        for side in ("inputs", "outputs"):
            receipt[side] = [
                str(results_of(file) / path.removeprefix(written_in[0])) if path.startswith(written_in[0]) else path
                for path in receipt[side]
            ]
    return receipt


def all_receipts(results: Path) -> list[Receipt]:
    """The oldest first."""
    return sorted(map(read_receipt, results.glob("work/receipts/*/*.json")), key=lambda receipt: receipt["finished"])


def size_of(path: Path) -> int:
    return sum(file.stat().st_size for file in (path.rglob("*") if path.is_dir() else [path]) if file.is_file())


def faults(receipt: Receipt, job: Job, keep_weights: bool = False) -> Iterator[str]:
    """Why the job's outputs are not those of today's settings and code."""
    any_code = bool(job.training and keep_weights)
    if "bytes" not in receipt or (receipt["call"]["code"] == UNKNOWN_CODE and not any_code):
        yield "an earlier version of refgames ran it"
        return
    for change in changes(receipt["call"], job.call):
        kind, *key = change.path
        if kind == "reads":
            yield f"it reads other {key[0]}"
        elif kind != "code":
            yield str(change._replace(path=tuple(key) or change.path))
        elif ":" not in key[0] and not any_code:
            yield f"{_file_of(key[0])} has changed"
    for path, size in zip(map(Path, receipt["outputs"]), receipt["bytes"], strict=True):
        if path.exists() and size_of(path) != size:
            yield f"{path} is damaged or was edited"


def _file_of(module: str) -> str:
    found = find_module(module)
    if not found or not found.file:
        return module
    return str(found.file.relative_to(Path.cwd()) if found.file.is_relative_to(Path.cwd()) else found.file)


def trace(results: Path, outputs: list[Path]) -> list[Receipt]:
    """The receipts of the jobs that led to these files. Those of jobs that have left the grid are passed over."""
    maker = {output: receipt for receipt in all_receipts(results) for output in receipt["outputs"]}
    found = {}
    waiting = list(map(str, outputs))
    while waiting:
        receipt = maker.get(waiting.pop())
        if receipt and receipt["job"] not in found:
            found[receipt["job"]] = receipt
            waiting += receipt["inputs"]
    return [found[job] for job in sorted(found)]


def release() -> dict[str, str | None]:
    """Our version, and the commit of the clone that the package stands in, if it does."""
    clone, commit = PACKAGE.parents[1], None
    if (clone / ".git").exists() and shutil.which("git"):  # a compute node may have no git
        command = ["git", "describe", "--always", "--dirty", "--abbrev=40"]
        commit = subprocess.run(command, cwd=clone, capture_output=True, text=True).stdout.strip() or None
    return {"version": __version__, "commit": commit}


def environment(device: str) -> dict[str, Any]:
    """The software and hardware of this process."""
    return {
        "python": platform.python_version(),
        "conda": Path(sys.prefix, "conda-meta").is_dir(),
        "packages": {package: metadata.version(package) for package in sorted(LIBRARIES.values())},
        "platform": platform.platform(),
        "cpu": _cpu_name(),
        "cores": os.cpu_count(),
        "gpu": sys.modules["torch"].cuda.get_device_name() if device == "cuda" else None,
    }


def _cpu_name() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    return next((line.partition(":")[2].strip() for line in lines if line.startswith("model name")), platform.machine())
