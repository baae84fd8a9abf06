"""A corpus's split, where its captions give none: from lists of images, from their paths, or else by seed.

The split comes from the first of these that there is:

1. A column or key of any name that holds `train`, `val` or `test`; or files of captions whose paths differ only in a
   split's name, such as `train/metadata.jsonl` and `validation/metadata.jsonl`.
2. Two lists of images, such as `splits/train.txt` and `splits/val.txt`, or `Flickr_8k.trainImages.txt` and
   `Flickr_8k.devImages.txt`; or one table or JSON file that gives each image's name its split.
3. The images' own paths, if each has a split's name, as `val/0.png` has. In `val/train/0.png`, the outer one counts.
4. A seed, which keeps a fifth of the images for the games.

What may be a split but cannot be used stops the run.
"""

import math
import re
from collections.abc import Collection, Sequence
from itertools import islice
from pathlib import Path, PurePosixPath

from refgames.captioning.corpus.columns import IMAGE_FILE, Entry
from refgames.captioning.corpus.locating import composed
from refgames.runtime.errors import UserError
from refgames.runtime.seeds import seed_from
from refgames.storage.delimited import SPLIT_WORD, SPLITS, cells_of, is_bare, read_lines, read_values, split_in

_ABOUT_A_SPLIT = re.compile(r"split|fold|partition|setid", re.IGNORECASE)
_NOT_TEXT = (".parquet", ".npy", ".npz", ".pkl", ".pickle", ".mat", ".pt", ".xlsx")
_MEND = "set corpus.train_list and corpus.dev_list, or corpus.ignore_split"
_PIECES_LOOKED_AT = 200


class Names:
    """Finds the entries that a list names, with or without their folders and their suffix."""

    def __init__(self, entries: Sequence[Entry]) -> None:
        self._by_name: dict[str, list[int]] = {}
        self._paths = [f"/{composed(entry.image)}" for entry in entries]
        for number, path in enumerate(self._paths):
            name = path.rpartition("/")[2]
            for key in {name, name.rpartition(".")[0] or name}:
                self._by_name.setdefault(key, []).append(number)

    def find(self, item: str, split: str | None = None) -> list[int]:
        """The images that an item names. Among several, those whose path fits the item's, or else the split."""
        folder, _, name = composed(item).replace("\\", "/").removeprefix("./").rpartition("/")
        found = self._by_name.get(name, [])
        if len(found) < 2:
            return found
        in_folder = [
            index for index in found if folder and self._paths[index].rpartition("/")[0].endswith(f"/{folder}")
        ]
        return in_folder or [index for index in found if split_in(self._paths[index]) == split] or found


def find_lists(files: Collection[Path], root: Path, names: Names) -> dict[str, Path]:
    """The lists of training and development images, or none. Any other file that may be a split stops the reading."""
    lists: dict[str | None, list[Path]] = {}
    for file in files:
        path, is_text = file.relative_to(root).as_posix(), file.suffix not in _NOT_TEXT
        split = split_in(path) if len(SPLIT_WORD.findall(file.stem)) < 2 else None
        says_so = split_in(file.stem) or _ABOUT_A_SPLIT.search(file.stem)
        pieces = _pieces(file, names) if is_text else []
        if pieces and not split and (says_so or any(piece.casefold() in SPLITS for piece in pieces)):
            lists.setdefault("both", []).append(file)
        elif (says_so and is_bare(_ABOUT_A_SPLIT.sub("", file.stem))) or (split and (pieces or not is_text)):
            lists.setdefault(split if is_text else None, []).append(file)
    if [*lists] == ["both"] and len(lists["both"]) == 1:
        return dict.fromkeys(("train", "dev"), lists["both"][0])
    # Beside `train.txt`, a `cat_train.txt` is about one class, and a `trainval.txt` is for another use.
    dev = _plainest(lists.get("dev") or lists.get("test", []))
    train = _plainest(
        [listing for listing in lists.get("train", []) if "dev" not in lists or "trainval" not in listing.stem]
    )
    if lists and [len(train), len(dev)] != [1, 1]:
        found = ", ".join(str(file) for listings in lists.values() for file in listings[:3])
        raise UserError(f"{found} may give a split, but no one list of training images and one of others: {_MEND}")
    return {"train": train[0], "dev": dev[0]} if lists else {}


def _plainest(files: list[Path]) -> list[Path]:
    return [file for file in files if is_bare(file.stem)] or files


def _pieces(file: Path, names: Names) -> list[str]:
    """The first cells of a file, if many of them name images."""
    with file.open(encoding="utf-8-sig", errors="replace") as text:
        cells = map(str.strip, re.split(r"""[\n,;|\t"\[\]{}:]""", text.read(20_000)))
    pieces = [word for cell in islice(filter(None, cells), _PIECES_LOOKED_AT) for word in _words(cell, names)]
    named = sum(bool(names.find(piece)) for piece in pieces if not piece.isdecimal())
    return pieces if 8 * named > len(pieces) else []


def _words(cell: str, names: Names) -> list[str]:
    return [cell] if names.find(cell) else cell.split()


def _listed(file: Path, split: str, names: Names) -> list[str]:
    """The names of that split in a file, which may hold several splits, and labels beside the names."""
    lines = [line.strip() for line in read_lines(file) if line.strip()]
    if lines and lines[0][0] in "[{":
        rows = [row for _, value in read_values(file) for row in _rows_of(value)]
    else:
        separator = max(",;|\t", key=lines[0].count) if lines else ""
        rows = [[line] if names.find(line) else [cell.strip() for cell in cells_of(line, separator)] for line in lines]
        rows = [_words(row[0], names) if not row[1:] and any(map(names.find, row[0].split())) else row for row in rows]
        rows = [[cell] for cell in rows[0]] if len(rows) == 1 else rows
    said = [next((SPLITS[cell.casefold()] for cell in row if cell.casefold() in SPLITS), None) for row in rows]
    if len(kinds := set(said) - {None}) > 1:
        wanted = "test" if split == "dev" and "dev" not in kinds else split
        rows = [row for row, word in zip(rows, said, strict=True) if word == wanted]
    columns = [[row[at] for row in rows if row[at:]] for at in range(max(map(len, rows), default=0))]
    # A header may come first. pandas writes the rows' numbers too, and labels may be numbers, as images may be.
    named = [column for column in columns if 2 * sum(bool(names.find(cell)) for cell in column) >= len(column)]
    named = [column for column in named if not column[-1].isdecimal()] or named
    named = [column for column in named if column[0] and 2 * len(set(column)) > len(column)] or named
    if not named or (named[1:] and named[0][-1].isdecimal()):
        raise UserError(f"{file} has no one column of the images' names: {_MEND}")
    first, *others = named[0]
    return [first, *others] if names.find(first) or IMAGE_FILE.fullmatch(first) else others


def _rows_of(value: object) -> list[list[str]]:
    """The rows in JSON: a list of names or of objects, a list for each split, or a split for each name."""
    if isinstance(value, dict) and all(isinstance(member, list) for member in value.values()):
        return [[*row, key] for key, member in value.items() for row in _rows_of(member)]
    if isinstance(value, dict) and all(str(member).casefold() in SPLITS for member in value.values()):
        return [[*item] for item in value.items()]
    items = value if isinstance(value, list) else [value]
    return [[*map(str, item.values() if isinstance(item, dict) else [item])] for item in items]


def by_lists(entries: list[Entry], lists: dict[str, Path], names: Names) -> list[Entry]:
    """With one list, the other split has all the rest. An image that is only listed has no captions."""
    listed: dict[str, dict[int | str, Entry]] = {split: {} for split in lists}
    for split, file in lists.items():
        for item in _listed(file, split, names):
            if len(found := names.find(item, split)) > 1:
                twins = " or ".join(entries[index].image for index in found[:2])
                raise UserError(f"{file}: {item} could be {twins}: give it its folder")
            entry = entries[found[0]] if found else Entry(item, None, [])
            listed[split][found[0] if found else item] = entry._replace(split=split)
    if len(lists) == 2 and listed["train"].keys() == listed["dev"].keys():
        raise UserError(f"{lists['dev']} may give a split, but does not say train or val of each image: {_MEND}")
    for split in {"train", "dev"} - listed.keys():
        (other,) = listed.values()
        listed[split] = {at: entry._replace(split=split) for at, entry in enumerate(entries) if at not in other}
    return [*listed["train"].values(), *listed["dev"].values()]


def by_paths(entries: list[Entry]) -> list[Entry] | None:
    """If every image's folder or name says its split. Some may only show a train, or a test tube."""
    splits = [split_in(entry.image.rpartition("/")[0]) or split_in(entry.image) for entry in entries]
    if None not in splits and "train" in splits and len(set(splits)) > 1:
        return [entry._replace(split=split) for entry, split in zip(entries, splits, strict=True)]
    folders = {folder: split_in(folder) for folder in {entry.image.rpartition("/")[0] for entry in entries}}
    if len(set(folders.values())) > 1 and {"dev", "test"} & set(folders.values()):
        found = ", ".join(sorted(folder for folder, split in folders.items() if split)[:5])
        raise UserError(f"the images in {found} may be a split, but the others are not all for training: {_MEND}")
    return None


def by_seed(entries: list[Entry], dev_share: float, seed: int) -> list[Entry]:
    """By a hash of each file's name, so that neither the order of the rows nor the images' folder matters."""
    ranked = sorted(
        entries, key=lambda entry: (seed_from(seed, composed(PurePosixPath(entry.image).name)), entry.image)
    )
    count = math.ceil(round(dev_share * len(ranked), 6))
    return [entry._replace(split="dev" if rank < count else "train") for rank, entry in enumerate(ranked)]
