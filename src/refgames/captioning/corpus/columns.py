"""From the rows of a table of captions to entries: which column holds the image, the captions and the split."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

from refgames.captioning.corpus.options import CorpusOptions
from refgames.runtime.errors import UserError
from refgames.storage.delimited import EMPTY_CELLS, SPLITS, Record, listed_texts, plain_name, split_in

EXPECTED = "the columns `image` and `caption`, or others that corpus.image_column and corpus.caption_column name"
IMAGE_FILE = re.compile(r"([^.].*)\.(jpe?g|jfif|png|webp|avif|hei[cf]|bmp|gif|tiff?|p[bgp]m)", re.IGNORECASE)
# The first that a table has is taken.
_IMAGE = ("image", "image_path", "file_path", "filepath", "path", "image_name", "image_file", "file_name", "filename",
          "file", "img", "photo", r"(image|img|photo|picture|pic)s?(_?file)?(_?(name|path))?",
          r"(image|img|photo|picture)_?id")  # fmt: skip
_CAPTION = re.compile(r"(raw|\w*?(?:caption|comment|sentence|text|description|prompt)\w*?)(_?\d+)?")
# Many other tables have such columns too.
_MAYBE_IMAGE, _MAYBE_CAPTION = ("name", "id"), ("title", "alt")
# Beside one of these, a longer name is a rival only if it says "caption".
_PLAIN_WORDS = {"caption", "comment", "sentence", "text", "description", "raw"}
_ABOUT_A_CAPTION = re.compile(
    r"(^|_|caption|comment)(n|no|nr|num|len|idx|lang)(_|$)|context|texture"
    r"|(ids?|number|index|count|length|language|score|source|tokens|type)$"
)
_MAYBE_SPLIT = re.compile(
    rf"(\w+_)?(splits?|partition|k?fold|subset|set|phase|holdout|held_?out|(is_?|in_)?({'|'.join(SPLITS)}))(_\w+)?"
)


class Entry(NamedTuple):
    image: str
    """Its path from the corpus's folder, which may lead through a zip file. A table gives what it says."""
    split: str | None
    captions: list[str]


class Columns(NamedTuple):
    image: str
    captions: list[str]
    """One, or several that are numbered."""
    split: str | None
    left: list[str]

    def __str__(self) -> str:
        split = f"; {self.split} as the split" if self.split else ""
        left = f" Columns left: {', '.join(self.left[:30])}." if self.left else ""
        return f"Columns taken: {self.image} as the image; {', '.join(self.captions)} as the captions{split}.{left}"


def is_header(names: Sequence[str], options: CorpusOptions, plainly: bool = False) -> bool:
    if plainly:
        names = [name for name in names if name not in (*_MAYBE_IMAGE, *_MAYBE_CAPTION)]
    return bool(_image_column(names, options) and _caption_columns(names, options))


def entries_of(records: Iterable[Record], file: Path | str, options: CorpusOptions) -> tuple[list[Entry], Columns]:
    """One for each row, so an image may come several times."""
    if not (rows := list(records)):
        raise UserError(f"{file} holds no captions")
    columns, entries = _find_columns(rows, file, options), []
    for row in rows:
        try:
            _refuse_parted_caption(row, columns)
            texts = [text for name in columns.captions for text in _texts(row.cells.get(name))]
            if not all(isinstance(text, str) for text in texts):
                raise ValueError("a caption must be text, or a list of texts")
            split = _split_named(row.cells.get(columns.split), options) if columns.split else None
            tidied = [" ".join(unicodedata.normalize("NFC", text).split()) for text in texts]
            entries.append(Entry(_image_named(row.cells.get(columns.image), columns.image), split, tidied or [""]))
        except ValueError as error:
            raise UserError(f"{file}, {row.place}: {error}") from None
    if options.dev_value and not (options.ignore_split or any(entry.split == "dev" for entry in entries)):
        raise UserError(f"{file}: no row has corpus.dev_value, {options.dev_value}, in a column of splits")
    return entries, columns


def _find_columns(rows: list[Record], file: Path | str, options: CorpusOptions) -> Columns:
    names = list(dict.fromkeys(name for row in rows for name in row.cells if name))
    split = options.split_column and plain_name(options.split_column)
    image, kinds = _image_column(names, options), _caption_columns(names, options)
    if not (image and kinds) or (split and split not in names):
        expected = f"the column {split}, which corpus.split_column names" if image and kinds else EXPECTED
        raise UserError(f"{file}: expected {expected}, but found {', '.join(names[:30])}")
    # An id or a row's number may happen to be another image's name.
    files = [name for name in names if IMAGE_FILE.fullmatch(str(rows[0].cells.get(name)).rpartition("/")[2])]
    if files and image.endswith("id") and image not in files and not options.image_column:
        image = files[0]
    if "title" in names and kinds.keys() == {"comment"}:
        kinds["title"] = ["title"]
    if len(kinds) > 1 and "caption" not in kinds:
        raise UserError(f"{file}: the captions could be in {' or '.join(kinds)}: set corpus.caption_column")
    captions = kinds.get("caption") or kinds.popitem()[1]
    free = [name for name in names if name not in (image, *captions)]
    if options.ignore_split or options.train_list or options.dev_list:
        return Columns(image, captions, None, free)
    split = split or _split_column(rows, free, file, options)
    return Columns(image, captions, split, [name for name in free if name != split])


def _split_column(rows: list[Record], names: list[str], file: Path | str, options: CorpusOptions) -> str | None:
    """It is known by its name or by its values. One that only may be a split stops the reading."""
    if "split" in names:
        return "split"
    values = {}
    for name in names:
        if not isinstance(rows[0].cells.get(name), list | dict):
            distinct = {str(row.cells.get(name)).strip() for row in rows}
            if 1 < len(distinct) <= 20 and max(map(len, distinct)) <= 20:
                values[name] = distinct
    worded = {name: {*map(split_in, distinct)} for name, distinct in values.items()}
    sure = [name for name, splits in worded.items() if len(splits) > 1 and None not in splits]
    named = [*filter(_MAYBE_SPLIT.fullmatch, values)]
    maybe = sure or named or [name for name, splits in worded.items() if len(splits - {None}) > 1]
    if len(maybe) == 1 and (sure or options.dev_value):
        return maybe[0]
    if maybe:
        found = f"the column {maybe[0]}, with {', '.join(sorted(values[maybe[0]])[:6])}"
        mend = "set corpus.split_column and, for other values than train, val and test, corpus.dev_value"
        raise UserError(f"{file}: {found}, may be a split: {mend}; or set corpus.ignore_split")
    return None


def _image_column(names: Sequence[str], options: CorpusOptions) -> str:
    patterns = [re.escape(plain_name(options.image_column))] if options.image_column else (*_IMAGE, *_MAYBE_IMAGE)
    return next((name for pattern in patterns for name in names if re.fullmatch(pattern, name)), "")


def _caption_columns(names: Sequence[str], options: CorpusOptions) -> dict[str, list[str]]:
    """The columns of captions, by their name without its number.

    >>> _caption_columns(["caption_number", "caption_text", "alt_text_1", "alt_text_2"], CorpusOptions())
    {'caption_text': ['caption_text'], 'alt_text': ['alt_text_1', 'alt_text_2']}
    """
    if options.caption_column:
        given = [*map(plain_name, options.caption_column.split(","))]
        return {"caption": given} if {*given} <= {*names} else {}
    kinds: dict[str, list[str]] = {}
    for name in names:
        if (found := _CAPTION.fullmatch(name)) and not _ABOUT_A_CAPTION.search(found[1]):
            kinds.setdefault(found[1].removesuffix("s"), []).append(name)
    if not kinds.keys() & _PLAIN_WORDS:
        return kinds or {name: [name] for name in _MAYBE_CAPTION if name in names}
    return {kind: texts for kind, texts in kinds.items() if kind in _PLAIN_WORDS or "caption" in kind}


def _image_named(cell: Any, column: str) -> str:
    if type(cell) not in (str, int) or not str(cell).strip():
        raise ValueError(f"the {column} cell {'is no file name' if cell else 'is empty'}")
    return str(cell).strip().replace("\\", "/")


def _texts(cell: Any) -> list[Any]:
    """A cell holds a caption, or a list of them, which pandas and one form of Flickr30k write as text."""
    if isinstance(cell, list):
        return ["" if text is None else text for text in cell]
    if cell is None or cell != cell or cell in (*EMPTY_CELLS, "[]"):
        return []
    return listed_texts(cell) or [cell] if isinstance(cell, str) else [cell]


def _split_named(cell: Any, options: CorpusOptions) -> str:
    name = str(cell).strip().casefold()
    if options.dev_value:
        is_dev = name.removesuffix(".0") == options.dev_value.casefold().removesuffix(".0")
        return "dev" if is_dev else "test" if SPLITS.get(name, "train") != "train" else "train"
    if not (split := split_in(str(cell))):
        raise ValueError(f"{str(cell)!r} is no split: use train, val or test, or set corpus.dev_value")
    return split


def _refuse_parted_caption(row: Record, columns: Columns) -> None:
    """A comma in prose has a space after it. Where the row's others have none, it may belong to the caption."""
    for (name, caption), (next_name, rest) in pairwise(row.cells.items()) if row.text else ():
        stands_alone = next_name in (columns.split, columns.image) or (
            next_name in columns.captions and rest[:1].isupper()
        )
        if name not in columns.captions or not caption or not rest or stands_alone:
            continue
        for mark in ",;":
            in_a_number = caption[-1].isdigit() and re.match(r"\d{3} +\w", rest)  # "A crowd of 1,000 people"
            whole = f"{caption}{mark}{'' if in_a_number else ' '}{rest}"
            if whole in row.text and re.search(rf"{mark}\S", row.text):
                mend = "put quotes around the caption"
                raise ValueError(f"{whole!r} could be one caption, or end in the column {next_name}: {mend}")
