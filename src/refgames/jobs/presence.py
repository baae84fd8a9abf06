"""Which jobs and runs are under way, here or on another node, how far each job has come, and which have failed."""

import atexit
import fcntl
import logging
import os
import platform
import shutil
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from refgames.jobs.receipts import results_of
from refgames.runtime.errors import UserError
from refgames.runtime.progress import Progress
from refgames.storage.files import SCRATCH, read_if_there, write_json

log = logging.getLogger(__name__)

FAILED = "failed: "
"""Starts the last line of a failed job's log."""
KILLED = "it was stopped from outside, as for lack of memory or time"
_RUNS = Path(".snakemake", "running")


def _file(receipt: Path, suffix: str) -> Path:
    return results_of(receipt) / "work" / "running" / receipt.parent.name / f"{receipt.stem}{suffix}"


class Presence(logging.Handler):
    """Holds a job's lock, and keeps its latest `Progress` in a file, which stays if the job fails or is killed.

    The record of a failure has its `cause`. A job that `is_early` has not failed until it does so in its own turn.
    """

    def __init__(self, receipt: Path, needs_lock: bool, is_early: bool) -> None:
        try:
            hold(lock := _file(receipt, ".lock"))
        except OSError as error:
            if needs_lock:
                mend = "keep `results` on a file system that has POSIX locks"
                raise UserError(f"{lock} cannot be locked ({error.strerror}): {mend}") from error
        self.file = _file(receipt, ".json")
        self.about = {
            "host": platform.node(),
            "slurm_job": os.environ.get("SLURM_JOB_ID"),
            "started": time.time(),
            "failure": None if is_early else KILLED,
        }
        self.has_failed = False
        write_json(self.file, self.about)
        super().__init__()  # from here on, `logging` closes it at the end

    def close(self) -> None:
        if not self.has_failed:
            self.file.unlink(missing_ok=True)

    def emit(self, record: logging.LogRecord) -> None:
        with suppress(OSError):  # not worth a job's life
            if isinstance(record.msg, Progress):
                write_json(self.file, self.about | {"progress": record.msg._asdict()})
            elif hasattr(record, "cause") and self.about["failure"]:
                self.has_failed = True
                write_json(self.file, self.about | {"failure": record.cause})


def last_report(receipt: Path) -> dict[str, Any]:
    """What a job has last said of itself, and whether it `is_alive`. It is empty unless the job runs or has failed."""
    is_alive = is_held(_file(receipt, ".lock"))
    report = read_if_there(_file(receipt, ".json"))
    return report and report | {"is_alive": is_alive}


def remove_scratch_files(results: Path) -> None:
    """Removes what killed jobs have left. A job may outlive its run, so nothing goes while any job is alive."""
    scratch = list(results.rglob(SCRATCH))  # first, since a job that starts later has other names
    if not any(map(is_held, results.glob("work/running/*/*.lock"))):
        for file in scratch:
            shutil.rmtree(file, ignore_errors=True) if file.is_dir() else file.unlink(missing_ok=True)


def live_runs() -> list[str]:
    """The names of the configurations that Snakemake is running in this folder. Ask before `announce_run`."""
    return sorted({file.name.rpartition("@")[0] for file in _RUNS.glob("*@*") if is_held(file)})


def announce_run(name: str) -> None:
    with suppress(OSError):
        hold(file := _RUNS / f"{name}@{platform.node()}-{os.getpid()}")
        atexit.register(file.unlink, missing_ok=True)


def hold(path: Path) -> None:
    """Lock a file until this process ends. Raises `OSError` on a file system that has no locks."""
    path.parent.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(path, os.O_CREAT | os.O_WRONLY, 0o666)
    try:
        fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        log.warning("waiting for another process that holds %s", path)
        fcntl.lockf(descriptor, fcntl.LOCK_EX)


def is_held(path: Path) -> bool:
    """Never ask about a lock of this process, since closing the file would end it."""
    with suppress(OSError), path.open("rb") as file:  # there may be no such file, or no locks
        try:
            os.lockf(file.fileno(), os.F_TEST, 0)
        except (BlockingIOError, PermissionError):
            return True
    return False
