"""Captions and splits, as each source stores them."""

import csv
import json
import zipfile
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from refgames.errors import UserError
from refgames.pragmatic.corpus.layouts import COCO_SPLITS, FLICKR_SPLITS, coco_captions, find_layout

_FLICKR_IMAGE_FOLDERS = ("images", "Images", "Flicker8k_Dataset", "Flickr8k_Dataset")


class Entry(NamedTuple):
    image: str
    """Its path from the corpus's folder, which may lead through a zip file."""
    split: str
    captions: list[str]


def read_entries(root: Path, splits: Sequence[str] = ("train", "dev")) -> list[Entry]:
    kind, files = find_layout(root)
    return (_read_coco if kind == "coco" else _read_flickr)(root, files[0], splits)


def _read_coco(root: Path, annotations: Path, splits: Sequence[str]) -> list[Entry]:
    entries = []
    for split in splits:
        folder = COCO_SPLITS[split]
        file = (zipfile.Path(annotations) if annotations.suffix == ".zip" else root) / coco_captions(split)
        zipped = not (root / folder).is_dir() and (root / f"{folder}.zip").is_file()
        prefix = f"{folder}.zip/{folder}" if zipped else folder
        captions = defaultdict(list)
        try:
            content = json.loads(file.read_bytes())
            for annotation in content["annotations"]:
                captions[annotation["image_id"]].append(annotation["caption"])
            entries += [
                Entry(f"{prefix}/{each['file_name']}", split, captions[each["id"]]) for each in content["images"]
            ]
        except (ValueError, KeyError, TypeError) as error:
            raise UserError(f"{file} is not a COCO captions file: {error!r}") from error
    return entries


def _read_flickr(root: Path, captions_file: Path, splits: Sequence[str]) -> list[Entry]:
    folder = next((name for name in _FLICKR_IMAGE_FOLDERS if (root / name).is_dir()), None)
    if folder is None:
        raise UserError(f"{root} needs its photographs in a folder named {' or '.join(_FLICKR_IMAGE_FOLDERS)}")
    captions = _read_flickr_captions(captions_file)
    return [
        Entry(f"{folder}/{name}", split, captions[name])
        for split in splits
        for name in filter(None, map(str.strip, _lines(root / FLICKR_SPLITS[split])))
    ]


def _read_flickr_captions(path: Path) -> dict[str, list[str]]:
    """From `name#0<TAB>caption` lines, or from a table of image and caption."""
    lines = _lines(path)
    is_token_file = path.name.endswith(".token.txt")
    rows = csv.reader(lines, delimiter="\t", quoting=csv.QUOTE_NONE) if is_token_file else csv.reader(lines)
    captions = defaultdict(list)
    for row in rows:
        if not any(map(str.strip, row)):
            continue
        if len(row) != 2:
            expected = "a tab" if is_token_file else "a comma, with quotes around a caption that holds one"
            raise UserError(f"{path}, line {rows.line_num}: expected an image and a caption, separated by {expected}")
        name = row[0].strip()
        captions[name.partition("#")[0] if is_token_file else name].append(row[1])
    return captions


def _lines(path: Path) -> list[str]:
    try:
        return path.read_text(encoding="utf-8-sig").splitlines(keepends=True)
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text: save it as UTF-8") from error
