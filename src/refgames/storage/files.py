"""Atomic writes, checksums, the format version, and JSON."""

import errno
import hashlib
import json
import os
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from numbers import Integral
from pathlib import Path
from typing import Any

from refgames.runtime.errors import UserError

# Each version has only added to the last, so the same code reads all.
FORMAT_VERSION = 4
SCRATCH = ".*.????????.partial"  # as `scratch_beside` names them
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def scratch_beside(path: Path) -> Path:
    return path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path, which takes the place of `path` only once it is wholly on disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = scratch_beside(path)
    try:
        yield scratch
        # A network file system may report a full disk no earlier than this.
        with scratch.open("rb+") as file:
            os.fsync(file.fileno())
        scratch.replace(path)
    except OSError as error:
        if error.errno in _NO_ROOM:
            raise OSError(error.errno, f"{os.strerror(error.errno)}: make room, and run again", str(path)) from error
        raise
    finally:
        scratch.unlink(missing_ok=True)


@contextmanager
def reading(path: Path, *signs: type[Exception]) -> Iterator[None]:
    """A parser says what it found, but not in which file."""
    try:
        yield
    except signs as error:
        cause = str(error).strip().partition("\n")[0]
        raise UserError(f"{path} is damaged ({cause}): restore it, or delete it so that it is made again") from error


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def short_digest(content: bytes | memoryview) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def check_version(path: Path, version: object) -> None:
    if version is None:
        raise UserError(f"{path} has no format version, so refgames did not write it")
    if str(version) not in map(str, range(1, FORMAT_VERSION + 1)):
        mend = f"this refgames reads up to {FORMAT_VERSION}: upgrade it"
        raise UserError(f"{path} has format version {version}, but {mend}")


def number_as_text(number: Any) -> str:
    """For a CSV file: a whole number in full, and any other to ten digits."""
    is_whole = isinstance(number, Integral) or (1e10 <= abs(number) <= 2**53 and number % 1 == 0)
    return str(int(number)) if is_whole else f"{number:.10g}"


def write_text(path: Path, text: str) -> None:
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def write_json(path: Path, content: Mapping[str, Any], indent: int | None = 1) -> None:
    """Writes a dict as JSON, with the format version. The file appears only once it is whole."""
    text = json.dumps({"format_version": FORMAT_VERSION, **content}, indent=indent, ensure_ascii=False)
    write_text(path, text + "\n")


def read_json(path: Path) -> dict[str, Any]:
    """Reads what `write_json` wrote."""
    return read_versioned(path)[0]


def read_if_there(path: Path) -> dict[str, Any]:
    """What `write_json` wrote, or an empty dict without the file. Another process may be removing it."""
    with suppress(FileNotFoundError):
        return read_json(path)
    return {}


def read_versioned(path: Path) -> tuple[dict[str, Any], int]:
    """Its content, and its format version."""
    with reading(path, ValueError):
        content = json.loads(path.read_bytes())
    check_version(path, version := content.pop("format_version", None))
    return content, int(version)
