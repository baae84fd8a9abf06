"""Has a process load `opened.c`, which sees the files that compiled code and other programs use."""

import ctypes
import os
import platform
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from refgames.storage.files import atomic, short_digest

_SOURCE = Path(__file__).with_name("opened.c")
_BUILT = Path(".snakemake", "built")
_MARK = "REFGAMES_PRELOADED"


def preloading() -> dict[str, str]:
    """The variables with which a process loads it. There are none if this one was started so, or it cannot be built."""
    if _MARK in os.environ or sys.platform != "linux":
        return {}
    recipe = repr([_SOURCE.read_bytes(), platform.machine(), platform.libc_ver()])
    library = _BUILT / f"opened-{short_digest(recipe.encode())}.so"
    try:
        if not library.is_file():
            with atomic(library) as scratch:
                compiler = shlex.split(os.environ.get("CC") or "cc")
                options = ["-O2", "-shared", "-fPIC", "-o", str(scratch), str(_SOURCE), "-ldl"]
                subprocess.run([*compiler, *options], check=True, capture_output=True)
        # By its descriptor, since the variable cannot hold a path with a space.
        os.set_inheritable(descriptor := os.open(library, os.O_RDONLY), True)
    except (OSError, subprocess.CalledProcessError):
        return {}
    libraries = f"/proc/{os.getpid()}/fd/{descriptor} {os.environ.get('LD_PRELOAD', '')}"
    return {"LD_PRELOAD": libraries.strip(), _MARK: "1"}


def is_preloaded() -> bool:
    return hasattr(ctypes.CDLL(None), "refgames_watches")


def change_only(folder: Path) -> None:
    """From now on, what this process or its workers write elsewhere goes into the folder, and is read from there."""
    os.environ["REFGAMES_SCRATCH"] = os.environ["TMPDIR"] = tempfile.tempdir = str(folder)
