"""The record that each finished job leaves with the results: what made its outputs, where, and how long it took.

To know what changed, each job leaves a receipt in `work/receipts/`. It holds the job's settings, a hash of its code,
and a digest of each file that it read or wrote: a short text that changes whenever the file's contents do. A run
compares each receipt with today's settings, code and files, and prints the first difference, as in `train_pack is out
of date: …`. An output that was damaged or edited is made again, and a receipt that cannot be read stops the run.
"""

import os
import platform
import re
import shutil
import subprocess
import sys
from importlib import metadata
from pathlib import Path
from typing import Any

from refgames import __version__
from refgames.jobs.modules import PACKAGE
from refgames.jobs.reach import LIBRARIES
from refgames.storage.digests import digest_of
from refgames.storage.files import read_versioned
from refgames.storage.migrations import upgraded_record

Receipt = dict[str, Any]


def receipt_file(results: Path, step: str, key: str) -> Path:
    return results / "work" / "receipts" / step / f"{'-'.join(Path(key).parts) or 'all'}.json"


def results_of(receipt: Path) -> Path:
    return receipt.parents[3]


def job_name(receipt: Path) -> str:
    return f"{receipt.parent.name} {receipt.stem}"


def read_receipt(file: Path) -> Receipt:
    """With its paths in the folder that now holds it, which may have been copied or renamed. Empty without the file."""
    if not file.is_file():
        return {}
    receipt = upgraded_record(*read_versioned(file), digests="read")
    if written_in := re.match(r"results/[^/]+/", next(iter(receipt["outputs"]), "")):

        def here(path: str) -> str:
            return str(results_of(file) / path.removeprefix(written_in[0])) if path.startswith(written_in[0]) else path

        receipt |= {side: [*map(here, receipt[side])] for side in ("inputs", "outputs")}
        if "digests" in receipt:
            receipt["digests"] = {here(path): digest for path, digest in receipt["digests"].items()}
    return receipt


def all_receipts(results: Path) -> list[Receipt]:
    """The oldest first."""
    return sorted(map(read_receipt, results.glob("work/receipts/*/*.json")), key=lambda receipt: receipt["finished"])


def size_of(path: Path) -> int:
    return sum(file.stat().st_size for file in (path.rglob("*") if path.is_dir() else [path]) if file.is_file())


def is_as_written(receipt: Receipt, output: Path) -> bool:
    """Receipts of format version 2 hold sizes in the place of digests, and those of version 1 hold neither."""
    if "digests" in receipt:
        return digest_of(output) == receipt["digests"][str(output)]
    sizes = dict(zip(receipt["outputs"], receipt.get("bytes", []), strict=False))
    return output.exists() and sizes.get(str(output)) in (size_of(output), None)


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
    found = re.search(r"^model name\s*:(.*)", cpuinfo.read_text(), re.MULTILINE) if cpuinfo.exists() else None
    return found[1].strip() if found else platform.machine()
