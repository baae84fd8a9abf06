"""Brief jobs share a start-up, since importing torch or matplotlib takes longer than their work.

Snakemake starts a job, and names others like it that are ready. The job imports their libraries once, and runs
itself and then those, each in a fork, so that none sees another's work. Their files wait in a scratch folder until
Snakemake starts their own jobs, which only move them into place. One that failed early runs again, in its own name.

Jobs of one kind share a start-up on one Linux machine, or in one submission. All tables, figures and claims are one
kind, for example. A job is brief if it should take at most 30 s, and can write its files anywhere. For a minute, the
first begins others that fit its threads and memory. One that takes over a minute is stopped, and runs again from its
beginning. Each keeps its own log and receipt, and can be asked for alone.
"""

import fcntl
import os
import signal
import time
from contextlib import suppress
from pathlib import Path

from refgames.jobs.passing import Order
from refgames.jobs.preload import preloading
from refgames.runtime.errors import UserError
from refgames.runtime.seeds import FIXED_HASHES, restart_with
from refgames.storage.files import read_json, short_digest

# A job is done only when its process ends. So that begins no other after this long, and gives none any longer.
_MOST_SECONDS = 60


def main(order_file: str, log_file: str, scratch: str = "", *other_files: str) -> int:
    order, log = _read_order(order_file), Path(log_file)
    own_folder = Path(scratch, Path(order_file).stem)
    others: dict[Path, Order] = {}
    with suppress(KeyboardInterrupt):
        for file in other_files:
            if not (folder := Path(scratch, Path(file).stem)).exists():
                with suppress(OSError, UserError):  # no fault of this job, and the other's own turn reports it
                    others[folder] = _read_order(file)
        runs_users_code = any(planned["modules"] for planned in (order, *others.values()))
        restart_with(FIXED_HASHES | (preloading() if runs_users_code else {}))
        is_taken = bool(scratch) and not _claim(own_folder)
        if is_taken and _collect(own_folder, order, log, waits=not others):
            return 0
        from refgames.jobs.runner import run_and_exit  # which collecting does without

        if not others:
            run_and_exit(order, log)
        sources = {file: then for planned in others.values() for file, then in planned["sources"].items()}
        is_sound = is_taken or _prepare(order, sources)
        deadline = time.monotonic() + _MOST_SECONDS
        if not is_taken and (status := _in_a_fork(order, log)):
            return status
        for folder in (folder for folder in others if is_sound and not folder.exists()):
            if time.monotonic() > deadline or not _prepare(others[folder], sources):
                break
            if _claim(folder):
                _run_early(others[folder], folder)
        is_done = not is_taken or _collect(own_folder, order, log, waits=True)
        return 0 if is_done else _in_a_fork(order, log)
    return 130


def _read_order(file: str) -> Order:
    order = read_json(Path(file))
    return order | read_json(Path(order["shared"]))


def _prepare(order: Order, sources: dict[str, str]) -> bool:
    """Imports what the job needs, and says whether all that is imported is the code that was planned."""
    from refgames.jobs.runner import prepare_process

    with suppress(Exception):  # the job's own turn meets it again, and has a log
        prepare_process(order["conditions"]["threads"], order["imports"])
        # Not by `source_checksum`, which would give the forks these bytes in the place of later ones.
        return all(short_digest(Path(file).read_bytes()) == then for file, then in sources.items())
    return False


def _claim(folder: Path) -> bool:
    with suppress(OSError):
        folder.mkdir(parents=True)
        return True
    return False


def _places(order: Order, folder: Path) -> dict[str, Path]:
    """Where each of its files waits. The receipt comes last."""
    files = [*order["outputs"], order["receipt"]]
    return {file: folder / str(index) / Path(file).name for index, file in enumerate(files)}


def _run_early(order: Order, folder: Path) -> None:
    with suppress(OSError), (folder / "lock").open("w") as lock:
        fcntl.lockf(lock, fcntl.LOCK_EX)
        places = _places(order, folder)
        for place in places.values():
            place.parent.mkdir()
        if _in_a_fork(order | {"elsewhere": places}, folder / "log", _MOST_SECONDS) == 0:
            (folder / "log").replace(folder / "finished")


def _collect(folder: Path, order: Order, log: Path, waits: bool) -> bool:
    """Whether another process has done the job. One may be at it."""
    with suppress(OSError), (folder / "lock").open("w") as lock:
        fcntl.lockf(lock, fcntl.LOCK_EX if waits else fcntl.LOCK_EX | fcntl.LOCK_NB)
        for file, place in {str(log): folder / "finished", **_places(order, folder)}.items():
            Path(file).parent.mkdir(parents=True, exist_ok=True)
            place.replace(file)
        return True
    return False


def _in_a_fork(order: Order, log: Path, most_seconds: int = 0) -> int:
    from refgames.jobs.runner import run_and_exit

    if not (child := os.fork()):
        signal.alarm(most_seconds)
        run_and_exit(order, log)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
