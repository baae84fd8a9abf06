"""The record that each finished job leaves with the results: what made its outputs, where, and how long it took."""

import os
import platform
import sys
from importlib import metadata
from pathlib import Path
from typing import Any

from refgames.jobs.job import Job, fingerprint
from refgames.storage.files import read_json

# In a downloaded model's folder, it names the revision.
SOURCE_FILE = "refgames-source.json"
_PACKAGES = ("matplotlib", "numpy", "pandas", "pillow", "pyarrow", "rapidfuzz", "scipy", "tokenizers", "torch",
             "torchvision", "transformers")  # fmt: skip


def is_current(receipt: Path, job: Job) -> bool:
    """Whether the job has been run with today's settings and code."""
    return receipt.exists() and read_json(receipt)["fingerprint"] == fingerprint(job.call)


def trace(folder: Path, outputs: list[Path]) -> list[dict[str, Any]]:
    """The receipts of the jobs that led to these files. Those of jobs that have left the grid are passed over."""
    receipts = sorted(map(read_json, folder.glob("*/*.json")), key=lambda receipt: receipt["finished"])
    maker = {output: receipt for receipt in receipts for output in receipt["outputs"]}
    found = {}
    waiting = list(map(str, outputs))
    while waiting:
        receipt = maker.get(waiting.pop())
        if receipt and receipt["job"] not in found:
            found[receipt["job"]] = receipt
            waiting += receipt["inputs"]
    return [found[job] for job in sorted(found)]


def environment(device: str) -> dict[str, Any]:
    """The software and hardware of this process."""
    return {
        "python": platform.python_version(),
        "conda": Path(sys.prefix, "conda-meta").is_dir(),
        "packages": {package: metadata.version(package) for package in _PACKAGES},
        "platform": platform.platform(),
        "cpu": _cpu_name(),
        "cores": os.cpu_count(),
        "gpu": sys.modules["torch"].cuda.get_device_name() if device == "cuda" else None,
    }


def _cpu_name() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    return next((line.partition(":")[2].strip() for line in lines if line.startswith("model name")), platform.machine())
