"""The one table that stands for a corpus: a row per usable image, with its split, its captions and a checksum."""

import hashlib
import logging
from collections import Counter
from pathlib import Path

import pandas as pd

from refgames.captioning.corpus.images import ImageFolder, UnusableError
from refgames.captioning.corpus.layouts import corpus_folder
from refgames.captioning.corpus.options import CorpusOptions
from refgames.captioning.corpus.reading import Wanted, read
from refgames.runtime.errors import UserError, harmless
from refgames.runtime.progress import progress
from refgames.storage.files import write_json
from refgames.storage.frames import read_parquet, write_parquet

log = logging.getLogger(__name__)


def index_corpus(
    source: Path,
    max_left_out: float,
    wanted: Wanted,
    corpus: Path,
    summary: Path,
    trained_on: Path | None = None,
    options: CorpusOptions | None = None,
) -> None:
    """Read every image once, and leave out the images and captions that could not serve, naming each.

    `trained_on` is the index of another corpus, whose agents are to play here.
    """
    entries, _, reading, has_captions = read(source, options or CorpusOptions(), wanted)
    log.info("%s", harmless("\n".join(reading)))
    seen = {}  # by its checksum, the name of each image that a later one must not repeat
    if trained_on:
        theirs = read_parquet(trained_on).query("split == 'train'")
        seen = dict(zip(theirs["sha256"], "the agents' training image " + theirs["image"], strict=True))
    kept, left_out, empty = {}, [], []
    # Training images come first, so that of two equal images it is the development one that goes.
    ordered = sorted(entries, key=lambda entry: (entry.split != "train", entry.image))
    with ImageFolder(corpus_folder(source)) as folder:
        for entry in progress(ordered, "images checked"):
            texts = [text for text in entry.captions if text]
            digest, fault = _inspect(folder, entry.image)
            if has_captions and not texts:
                fault = "no caption"
            elif digest in seen:
                fault = f"duplicate of {seen[digest]}"
            if fault:
                left_out.append({"image": entry.image, "reason": fault})
                log.warning("left out %s: %s", entry.image, fault)
                continue
            kept[digest], seen[digest] = entry._replace(captions=texts), entry.image
            for _ in entry.captions[len(texts) :]:
                empty.append({"image": entry.image, "reason": "an empty caption"})
                log.warning("left out an empty caption of %s", entry.image)

    captions = sum(len(entry.captions) for entry in entries)
    for faults, total, kind in ((left_out, len(entries), "images"), (empty, captions, "captions")):
        if len(faults) > max_left_out * total:
            raise UserError(
                f"{source}: {len(faults)} of {total} {kind} are unusable, such as {faults[0]['image']} "
                f"({faults[0]['reason']}): mend them, or raise corpus.max_left_out"
            )
    sizes = Counter(entry.split for entry in kept.values())
    if sizes["dev"] < 2 or (sizes["train"] < 2 and has_captions and not trained_on):
        raise UserError(f"{source} has {sizes['train']} training and {sizes['dev']} development images: each needs 2")
    content = "\n".join(f"{digest} {entry.split} {entry.captions}" for digest, entry in kept.items())
    write_parquet(corpus, pd.DataFrame(kept.values()).assign(sha256=list(kept)))
    checksum = hashlib.sha256(content.encode()).hexdigest()
    write_json(summary, {"images": sizes, "sha256": checksum, "left_out": left_out, "empty_captions": empty})


def _inspect(folder: ImageFolder, image: str) -> tuple[str, str]:
    """The checksum of an image's pixels, or else why it has none."""
    try:
        picture = folder.load(image)
    except FileNotFoundError:
        return "", "missing"
    except UnusableError as error:
        return "", str(error)
    except OSError:
        return "", "unreadable"
    return hashlib.sha256(repr(picture.size).encode() + picture.tobytes()).hexdigest(), ""
