"""Locks that end with their process, however it ends, and so tell what is really running."""

import fcntl
import logging
import os
from pathlib import Path

log = logging.getLogger(__name__)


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
    try:
        with path.open("rb") as file:
            try:
                os.lockf(file.fileno(), os.F_TEST, 0)
            except (BlockingIOError, PermissionError):
                return True
    except OSError:  # no such file, or no locks
        pass
    return False
