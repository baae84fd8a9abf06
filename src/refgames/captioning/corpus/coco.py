"""COCO 2017 (Lin et al., 2014), kept in its zip files."""

import errno
import hashlib
import logging
import shutil
from collections.abc import Mapping
from contextlib import suppress
from http import HTTPStatus
from http.client import HTTPException
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from refgames.runtime.errors import UserError

log = logging.getLogger(__name__)

_SERVER = "http://images.cocodataset.org"
# Each file's address, with its MD5 and its bytes.
COCO_FILES = {
    f"{_SERVER}/annotations/annotations_trainval2017.zip": ("f4bbac642086de4f52a3fdda2de5fa2c", 252_907_541),
    f"{_SERVER}/zips/train2017.zip": ("cced6f7f71b7629ddf16f17bbcfab6b2", 19_336_861_798),
    f"{_SERVER}/zips/val2017.zip": ("442b8da7639aecaf257c1dceb8ba8c80", 815_585_330),
}
_ATTEMPTS = 5
_TIMEOUT_S = 60


def download_coco(url: str, md5: str, sizes: Mapping[str, int], file: Path) -> None:
    """The file takes its name only once its checksum is right. What has arrived is kept for the next attempt.

    `sizes` are those of all the files that its folder is to hold, since their downloads share the disk.
    """
    partial = _partial(file)
    file.parent.mkdir(parents=True, exist_ok=True)
    # Measured first, so that what another download writes meanwhile is not counted twice.
    free = shutil.disk_usage(file.parent).free
    if _bytes_left(file.parent, sizes) > free:
        raise _no_room(file.parent, sizes, f"its disk has {_readable(free)} free")
    for attempt in range(1, _ATTEMPTS + 1):
        try:
            _fetch_rest(url, partial)
            break
        except (OSError, HTTPException) as error:
            # A quota does not show in the disk's free space.
            if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise _no_room(file.parent, sizes, "its disk or your quota is full") from None
            if attempt == _ATTEMPTS:
                raise UserError(f"{url} could not be downloaded whole: {error}. Run again to go on") from None
            log.warning("%s: %s; trying again", url, error)
    with partial.open("rb") as content:
        found = hashlib.file_digest(content, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()
    if found != md5:
        partial.unlink()
        raise UserError(f"{url} arrived with the checksum {found}, and not {md5}: run again to fetch it anew")
    partial.replace(file)


def _partial(file: Path) -> Path:
    return file.with_name(f"{file.name}.partial")


def _bytes_left(folder: Path, sizes: Mapping[str, int]) -> int:
    left = sum(sizes.values())
    for name in sizes:
        # In this order, since another download may give its part the file's name at any moment.
        for path in (_partial(folder / name), folder / name):
            with suppress(FileNotFoundError):
                left -= path.stat().st_size
                break
    return left


def _no_room(folder: Path, sizes: Mapping[str, int], cause: str) -> UserError:
    need = f"{folder} needs {_readable(_bytes_left(folder, sizes))} more for COCO, and {cause}"
    return UserError(f"{need}: make room, or set `cache` to a folder on a larger disk")


def _readable(size: int) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.0f} MB"


def _fetch_rest(url: str, partial: Path) -> None:
    from tqdm import tqdm  # planning imports this module, and needs no progress bar

    held = partial.stat().st_size if partial.exists() else 0
    try:
        response = urlopen(Request(url, headers={"Range": f"bytes={held}-"}), timeout=_TIMEOUT_S)
    except HTTPError as error:
        if error.code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE and held:
            return  # nothing is left to fetch
        raise
    held = held if response.status == HTTPStatus.PARTIAL_CONTENT else 0
    total = response.length and held + response.length
    with response, partial.open("ab" if held else "wb") as out:
        with tqdm.wrapattr(out, "write", total=total, initial=held, desc=partial.stem, mininterval=2) as counted:
            shutil.copyfileobj(response, counted)
        if response.length:
            raise ConnectionError(f"the connection closed {response.length:,} bytes short")
