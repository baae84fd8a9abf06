"""Which columns of a table, or keys of a JSON object, hold an image and its captions."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from refgames.errors import UserError

EXPECTED = "the columns `image` and `caption`"
# The first that a table has is taken. Other words serve only where it has none of these.
_IMAGE = ("image", "image_path", "file_path", "filepath", "path", "image_name", "image_file", "file_name", "filename",
          "file", "img", "photo", r"(image|img|photo|picture|pic)s?(_?file)?(_?(name|path))?",
          r"(image|img|photo|picture)_?id")  # fmt: skip
_CAPTION = (
    r"(captions?|comment|sentence|text|description|raw)(_?\d+)?",
    r"(\w*?(?:caption|comment|sentence|text|description|prompt)\w*?)(_?\d+)?",
)
_ABOUT_A_CAPTION = re.compile(
    r"(^|_)(n|no|nr|num|len|idx|lang)(_|$)|context|texture"
    r"|(ids?|number|index|count|length|language|score|source|tokens|type)$"
)


class Columns(NamedTuple):
    image: str
    captions: list[str]
    """One, or several that are numbered."""


def is_header(names: Sequence[str]) -> bool:
    return bool(_image_column(names) and _caption_columns(names))


def find_columns(names: Sequence[str], place: Path | str) -> Columns:
    image, kinds = _image_column(names), _caption_columns(names)
    if not image or not kinds:
        raise UserError(f"{place}: expected {EXPECTED}, but found {', '.join(names[:20]) or 'none'}")
    if len(kinds) > 1 and "caption" not in kinds:
        raise UserError(f"{place}: the captions could be in {' or '.join(kinds)}: name their column `caption`")
    return Columns(image, kinds.get("caption") or kinds.popitem()[1])


def _image_column(names: Sequence[str]) -> str | None:
    return next((name for pattern in _IMAGE for name in names if re.fullmatch(pattern, name)), None)


def _caption_columns(names: Sequence[str]) -> dict[str, list[str]]:
    """By their name without its number.

    >>> _caption_columns(["caption_number", "caption_text", "alt_text_1", "alt_text_2"])
    {'caption_text': ['caption_text'], 'alt_text': ['alt_text_1', 'alt_text_2']}
    """
    kinds: dict[str, list[str]] = {}
    for pattern in _CAPTION:
        for name in names:
            if (found := re.fullmatch(pattern, name)) and not _ABOUT_A_CAPTION.search(found[1]):
                kinds.setdefault(found[1].removesuffix("s"), []).append(name)
        if kinds:
            break
    return kinds
