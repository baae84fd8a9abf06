"""What a file or a folder holds, as one short text. A large file is read again only if it may have changed.

Digests of large files are remembered in `.snakemake/digests/`, with each file's size, times and inode. So a corpus is
read once, and again only after it has been touched or copied. With an unchanged corpus of 120,000 images, planning a
run takes under 10 seconds.
"""

import json
import logging
import os
import stat
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from refgames.runtime.errors import UserError
from refgames.storage.files import checksum, read_json, short_digest, write_json

log = logging.getLogger(__name__)

MEMORY = Path(".snakemake", "digests")
# In a downloaded model's folder, it names the revision. It is our note, and no part of the model.
SOURCE_FILE = "refgames-source.json"
# A clock may tick this slowly, so a file that is younger could change again and keep its times.
_SETTLED_NS = 2 * 10**9
_WORTH_REMEMBERING = 10**6
_WORTH_MENTIONING = 10**10
_COST_OF_OPENING = 10**4  # as so many bytes


class Selection(NamedTuple):
    """Some files by their paths from a folder, which itself may move. Without names, all that `root` holds."""

    root: Path
    names: Sequence[str] | None = None


def digest_of(root: Path, names: Sequence[str] | None = None) -> str | None:
    """The digest of a file or a folder, or None without one. A folder's names count, and its hidden files do not."""
    if not root.is_dir():
        return _checksums(str(root.absolute()), [""])[0]
    names = sorted(_visible_files(root) if names is None else names)
    return _digest([names, _checksums(f"{root.absolute()}/", names)])


def remembered(question: object, files: Sequence[str], answer: Callable[[], Any]) -> Any:
    """The answer, as JSON, which is worked out again only once one of these files or folders may have changed."""
    marks = [_mark(file, folders=True) for file in files]
    signature = _digest([files, marks])
    if (known := recall(question)).get("signature") == signature:
        return known["answer"]
    is_settled = all(mark[1] < time.time_ns() - _SETTLED_NS for mark in marks if mark)
    found = answer()
    if is_settled:
        remember(question, signature=signature, answer=found)
    return found


def remember(question: object, **content: Any) -> None:
    """Only in a folder where the workflow has run. It saves time and no more, so it may fail."""
    with suppress(OSError, UnicodeError):
        if MEMORY.parent.is_dir():
            write_json(MEMORY / f"{_digest(repr(question))}.json", content)


def recall(question: object) -> dict[str, Any]:
    with suppress(OSError, UserError):
        return read_json(MEMORY / f"{_digest(repr(question))}.json")
    return {}


def _visible_files(folder: Path) -> Iterator[str]:
    for parent, folders, files in os.walk(folder, followlinks=True):
        folders[:] = [name for name in folders if not name.startswith((".", "__pycache__"))]
        prefix = "".join(f"{part}/" for part in Path(parent).relative_to(folder).parts)
        yield from (prefix + name for name in files if not name.startswith(".") and name != SOURCE_FILE)


def _checksums(prefix: str, names: Sequence[str]) -> list[str | None]:
    """Each is remembered with its file's size, times and inode. No program can set the time of the last change."""
    known, settled = recall(prefix).get("files", {}), time.time_ns() - _SETTLED_NS
    marks = {name: mark for name in names if (mark := _mark(prefix + name))}
    unknown = [name for name, mark in marks.items() if known.get(name, [None])[0] != mark]
    cost = sum(marks[name][0] + _COST_OF_OPENING for name in unknown)
    if cost > _WORTH_MENTIONING:
        log.warning("reading %.0f GB of %s, to know what it holds", cost / 1e9, prefix)
    known |= {name: [marks[name], checksum(Path(prefix + name))[:16]] for name in unknown}
    if cost > _WORTH_REMEMBERING:
        remember(prefix, files={name: known[name] for name, mark in marks.items() if mark[1] < settled})
    return [known[name][1] if name in marks else None for name in names]


def _mark(file: str, folders: bool = False) -> list[int] | None:
    try:
        found = os.stat(file)  # noqa: PTH116 (a Path for each of 100,000 images would take longer than this)
    except (OSError, ValueError):
        return None
    is_readable = (folders or stat.S_ISREG(found.st_mode)) and os.access(file, os.R_OK)
    return [found.st_size, found.st_ctime_ns, found.st_mtime_ns, found.st_ino] if is_readable else None


def _digest(content: object) -> str:
    return short_digest(json.dumps(content).encode())
