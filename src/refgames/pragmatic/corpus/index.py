"""The one table that stands for a corpus: a row per usable image, with its split and captions."""

import hashlib
import logging
import unicodedata
from collections import Counter
from pathlib import Path

import pandas as pd

from refgames.errors import UserError
from refgames.pragmatic.corpus.images import ImageFolder
from refgames.pragmatic.corpus.readers import Entry, read_entries
from refgames.progress import progress
from refgames.storage.files import write_json
from refgames.storage.frames import write_parquet

log = logging.getLogger(__name__)


def index_corpus(root: Path, max_left_out: float, corpus: Path, summary: Path) -> None:
    """Read every image once, and leave out those that could not serve, naming each."""
    # Training images come first, so that of two equal images it is the development one that goes.
    entries = sorted(read_entries(root), key=lambda entry: (entry.split != "train", entry.image))
    kept: dict[str, Entry] = {}
    left_out = []
    with ImageFolder(root) as folder:
        for entry in progress(entries, "images checked"):
            captions = [caption for caption in map(_tidy, entry.captions) if caption]
            digest, fault = _inspect(folder, entry.image)
            if digest in kept:
                fault = f"duplicate of {kept[digest].image}"
            if fault or not captions:
                left_out.append({"image": entry.image, "reason": fault or "no caption"})
                log.warning("left out %(image)s: %(reason)s", left_out[-1])
            else:
                kept[digest] = entry._replace(captions=captions)

    if len(left_out) > max_left_out * len(entries):
        raise UserError(
            f"{root}: {len(left_out)} of {len(entries)} images are unusable, such as {left_out[0]['image']} "
            f"({left_out[0]['reason']}): mend them, or raise pragmatic.corpus.max_left_out"
        )
    sizes = Counter(entry.split for entry in kept.values())
    if min(sizes["train"], sizes["dev"]) < 2:
        raise UserError(f"{root} has {sizes['train']} training and {sizes['dev']} development images: each needs 2")
    content = "\n".join(f"{digest} {entry.split} {entry.captions}" for digest, entry in kept.items())
    write_parquet(corpus, pd.DataFrame(kept.values()))
    write_json(summary, {"images": sizes, "sha256": hashlib.sha256(content.encode()).hexdigest(), "left_out": left_out})


def _tidy(caption: str) -> str:
    return " ".join(unicodedata.normalize("NFC", caption).split())


def _inspect(folder: ImageFolder, image: str) -> tuple[str, str]:
    """The checksum of an image's pixels, or else why it has none."""
    try:
        picture = folder.load(image)
    except FileNotFoundError:
        return "", "missing"
    except OSError:
        return "", "unreadable"
    return hashlib.sha256(repr(picture.size).encode() + picture.tobytes()).hexdigest(), ""
