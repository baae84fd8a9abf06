"""Brief jobs share a start-up, since importing torch or matplotlib takes longer than their work.

Snakemake starts a job, and names others like it that are ready. The job imports their libraries once, and runs
itself and then those, each in a fork, so that none sees another's work. Their files wait in a scratch folder until
Snakemake starts their own jobs, which only move them into place. One that failed early runs again, in its own name.
"""

import fcntl
import os
import signal
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from refgames.jobs.preload import preloading
from refgames.runtime.errors import UserError
from refgames.runtime.seeds import FIXED_HASHES, restart_with
from refgames.storage.files import read_json

# A job is done only when its process ends. So that begins no other after this long, and gives none any longer.
_MOST_SECONDS = 60


def main(order_file: str, log_file: str, scratch: str = "", *other_files: str) -> int:
    order, log = _read_order(Path(order_file)), Path(log_file)
    own_folder = Path(scratch, Path(order_file).stem)
    others = {folder: file for file in map(Path, other_files) if not (folder := Path(scratch, file.stem)).exists()}
    with suppress(KeyboardInterrupt):
        orders = dict(_orders_in(others))
        runs_users_code = any(planned["modules"] for planned in (order, *orders.values()))
        restart_with(FIXED_HASHES | (preloading() if runs_users_code else {}))
        is_taken = bool(scratch) and not _claim(own_folder)
        if is_taken and _collect(own_folder, order, log, waits=not others):
            return 0
        from refgames.jobs.runner import run_and_exit  # which collecting does without

        if not others:
            run_and_exit(order, log)
        sources = {file: then for planned in orders.values() for file, then in planned["sources"].items()}
        is_sound, deadline = is_taken or _prepare(order, sources), time.monotonic() + _MOST_SECONDS
        if not is_taken and (status := _in_a_fork(order, log)):
            return status
        if is_sound:
            _run_others(orders, sources, deadline)
        is_done = not is_taken or _collect(own_folder, order, log, waits=True)
        return 0 if is_done else _in_a_fork(order, log)
    return 130


def _read_order(file: Path) -> dict[str, Any]:
    order = read_json(file)
    return order | read_json(Path(order["shared"]))


def _orders_in(files: dict[Path, Path]) -> Iterator[tuple[Path, dict[str, Any]]]:
    for folder, file in files.items():
        with suppress(OSError, UserError):  # no fault of this job, and the other's own turn reports it
            yield folder, _read_order(file)


def _run_others(orders: dict[Path, dict[str, Any]], sources: dict[str, str], deadline: float) -> None:
    for folder in (folder for folder in orders if not folder.exists()):
        if time.monotonic() > deadline or not _prepare(orders[folder], sources):
            return
        if _claim(folder):
            _run_early(orders[folder], folder)


def _prepare(order: dict[str, Any], sources: dict[str, str]) -> bool:
    """Imports what it needs, and says whether all that is imported is the code that was planned."""
    from refgames.jobs.runner import is_as_planned, prepare_process

    with suppress(Exception):  # the job's own turn meets it again, and has a log
        prepare_process(order["conditions"]["threads"], order["imports"])
        return is_as_planned(sources)
    return False


def _claim(folder: Path) -> bool:
    with suppress(OSError):
        folder.mkdir(parents=True)
        return True
    return False


def _places(order: dict[str, Any], folder: Path) -> dict[str, Path]:
    """Where each of its files waits. The receipt comes last."""
    files = [*order["outputs"], order["receipt"]]
    return {file: folder / str(index) / Path(file).name for index, file in enumerate(files)}


def _run_early(order: dict[str, Any], folder: Path) -> None:
    with suppress(OSError), (folder / "lock").open("w") as lock:
        fcntl.lockf(lock, fcntl.LOCK_EX)
        places = _places(order, folder)
        for place in places.values():
            place.parent.mkdir()
        if _in_a_fork(order | {"elsewhere": places}, folder / "log", _MOST_SECONDS) == 0:
            (folder / "log").replace(folder / "finished")


def _collect(folder: Path, order: dict[str, Any], log: Path, waits: bool) -> bool:
    """Whether another process has done the job. One may be at it."""
    with suppress(OSError), (folder / "lock").open("w") as lock:
        fcntl.lockf(lock, fcntl.LOCK_EX if waits else fcntl.LOCK_EX | fcntl.LOCK_NB)
        for file, place in {str(log): folder / "finished", **_places(order, folder)}.items():
            Path(file).parent.mkdir(parents=True, exist_ok=True)
            place.replace(file)
        return True
    return False


def _in_a_fork(order: dict[str, Any], log: Path, most_seconds: int = 0) -> int:
    from refgames.jobs.runner import run_and_exit

    if not (child := os.fork()):
        signal.alarm(most_seconds)
        run_and_exit(order, log)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
