"""Tables as people, spreadsheets and pandas save them."""

import ast
import csv
import json
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from functools import cache, lru_cache
from itertools import chain, islice, tee, zip_longest
from pathlib import Path
from typing import Any, NamedTuple

from refgames.runtime.errors import UserError

EMPTY_CELLS = ("", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "None")
"""How spreadsheets, R and pandas write a cell that holds nothing."""
_NESTS = {"meta", "metadata", "info", "aux"}
_SEPARATORS = "\t,;|"
_MOST_TITLE_LINES = 50
_QUOTED = r"""'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*\""""
_ITEM = rf"\s*(?:{_QUOTED}|nan|NaN|None|null)"


SPLITS = {
    **dict.fromkeys(("train", "training", "restval", "trainval"), "train"),
    **dict.fromkeys(("dev", "development", "val", "valid", "validation", "validate", "eval"), "dev"),
    **dict.fromkeys(("test", "testing", "holdout", "heldout"), "test"),
}
"""The words for each part of a data set."""
_OF_A_LIST = "idx|ids?|index|indices|images?|imgs?|list|splits?|files?|names?|set|data|classes"
_WORDS = "|".join(sorted(SPLITS, reverse=True))  # so that "valid" is not "val" with "id"
SPLIT_WORD = re.compile(rf"(?<![a-z])({_WORDS})(?:{_OF_A_LIST})?\d*(?![a-z])", re.IGNORECASE)


class Record(NamedTuple):
    place: str
    """Such as "line 3"."""
    cells: Mapping[str, Any]
    """By the `plain_name` of each column, without the spaces around them."""
    text: str = ""
    """As it stands in a text table."""


@cache
def plain_name(name: str) -> str:
    """
    >>> plain_name(" File Name ")
    'file_name'
    """
    return re.sub(r"\W+", "_", name.casefold()).strip("_")


def read_lines(path: Path) -> Iterator[str]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        try:
            yield from file
        except UnicodeDecodeError:
            raise UserError(f"{path} is not UTF-8 text: save it as UTF-8") from None


def read_rows(
    path: Path, is_header: Callable[[list[str]], bool], expected: str, bare: tuple[str, list[str]] | None = None
) -> Iterator[Record]:
    """The rows below the first line that `is_header` accepts under some separator. Empty rows are passed over.

    `expected` says in words which columns that needs. `bare` is the separator and the names, where there is no header.
    """
    lines = read_lines(path)
    above, header, separator, names = (0, "", *bare) if bare else find_header(path, lines, is_header, expected)
    # Flickr30k's table has a bar and a space between its cells, and quotes that are part of a caption.
    quoting: Any = csv.QUOTE_NONE if "| " in header and '"' not in header else csv.QUOTE_MINIMAL
    lines, texts = tee(lines)
    rows, line = csv.reader(lines, delimiter=separator, quoting=quoting, skipinitialspace=True, strict=True), above + 1
    try:
        for row in rows:
            cells, text = _trimmed(row), "".join(islice(texts, above + rows.line_num + 1 - line))
            if len(cells) > len(names):
                mend = f"put quotes around a cell that holds {separator!r}, and give every column a name"
                raise UserError(f"{path}, line {line}: {len(cells)} cells under {len(names)} columns: {mend}")
            if separator == "\t" and any("\t" in cell.partition("\n")[2] for cell in cells):
                raise UserError(f"{path}, line {line}: a quote opens a cell that takes in the next rows: remove it")
            # Files that were joined repeat their header.
            if cells and (plain_name(cells[0]) != names[0] or list(map(plain_name, cells)) != names):
                yield Record(f"line {line}", dict(zip_longest(names, cells, fillvalue="")), text)
            line = above + rows.line_num + 1
    except csv.Error as error:
        raise UserError(f"{path}, line {line}: a quote is misplaced or never closed ({error})") from None


def find_header(
    path: Path, lines: Iterator[str], is_header: Callable[[list[str]], bool], expected: str
) -> tuple[int, str, str, list[str]]:
    widest: list[str] = []
    for number, line in enumerate(islice(lines, _MOST_TITLE_LINES), 1):
        for separator in _SEPARATORS:
            cells = _trimmed(cells_of(line, separator))
            names = _trimmed(list(map(plain_name, cells)))
            widest = cells if len(widest) < 2 <= len(cells) or not widest else widest
            if is_header(names):
                if twice := [name for name in names if name and names.count(name) > 1]:
                    raise UserError(f"{path}, line {number}: there are two columns named {twice[0]}: rename one")
                return number, line, separator, names
    found = ", ".join(repr(cell[:30]) for cell in widest[:30]) or "nothing"
    raise UserError(f"{path} has no header row that names {expected}. Its first row has {found}")


def cells_of(line: str, separator: str) -> list[str]:
    return next(csv.reader([line[: csv.field_size_limit()]], delimiter=separator, skipinitialspace=True), [])


def _trimmed(row: list[str]) -> list[str]:
    cells = [cell.strip() for cell in row]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def records_of(table: Any, name: str, unit: str = "row") -> Iterator[Record]:
    """The rows of a DataFrame, or of a dict of arrays or lists with an item for each row."""

    def plain(cell: Any) -> Any:
        cell = cell.tolist() if hasattr(cell, "tolist") else cell
        return [*map(plain, cell)] if isinstance(cell, list | tuple) else None if str(cell) == "<NA>" else cell

    if not hasattr(table, "items"):
        raise UserError(f"{name} is a {type(table).__name__}: give a path, a DataFrame, or a dict of arrays")
    if hasattr(table, "reset_index") and (table.index.nlevels > 1 or table.index.name not in (None, *table)):
        table = table.reset_index()
    columns = {plain_name(str(key)): plain(column) for key, column in table.items()}
    if len({len(column) for column in columns.values() if isinstance(column, list)}) != 1:
        raise UserError(f"{name} needs columns of one length")
    rows = (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))
    return (Record(f"{unit} {number}", cells) for number, cells in enumerate(rows, 1))


def read_objects(path: Path, by_keys: Callable[[dict[str, Any]], dict[str, Any] | None]) -> Iterator[Record]:
    """JSON: an object a line, a list of them, pandas' other forms, or one object that `by_keys` makes rows of."""
    values = read_values(path)
    first = list(islice(values, 2))
    for line, value in chain(first, values):
        found = {f"line {line}": value}
        if isinstance(value, dict) and value:
            found = by_keys(value) or (len(first) == 1 and _from_pandas(value)) or found
        elif isinstance(value, list):
            found = {f"item {number}": item for number, item in enumerate(value, 1)}
        for place, item in found.items():
            if not isinstance(item, dict):
                raise UserError(f"{path}, {place}: expected an object, with a key for each column")
            for nest in item.keys() & _NESTS:
                if isinstance(item[nest], dict):
                    item |= {f"{nest}.{name}": cell for name, cell in item[nest].items()}
            yield Record(place, {plain_name(key): cell for key, cell in item.items()})


def _from_pandas(value: dict[str, Any]) -> dict[str, Any]:
    """Its orientations "table", "split" and "columns", or a list for each column."""
    columns, rows = list(value.values()), []
    if isinstance(value.get("data"), list) and value.keys() & {"schema", "columns"}:
        rows = [
            dict(zip(map(str, value.get("columns") or ()), row, strict=False)) if isinstance(row, list) else row
            for row in value["data"]
        ]
    elif all(isinstance(column, dict) and column.keys() == columns[0].keys() for column in columns):
        rows = [
            {name: cells[index] for name, cells in value.items()}
            for index in sorted(columns[0], key=lambda key: int(key) if key.isdecimal() else 0)
        ]
    elif all(isinstance(column, list) and len(column) == len(columns[0]) > 1 for column in columns):
        rows = [dict(zip(value, row, strict=True)) for row in zip(*columns, strict=True)]
    return {f"row {number}": row for number, row in enumerate(rows, 1)}


def read_values(path: Path) -> Iterator[tuple[int, Any]]:
    """Each value at the top of the file, with the line on which it starts."""

    def without_twins(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(found := dict(pairs)) < len(pairs):
            [(twin, _)] = Counter(key for key, _ in pairs).most_common(1)
            raise UserError(f"{path}, line {line}: the key {twin!r} stands twice")
        return found

    text, decoder = "".join(read_lines(path)), json.JSONDecoder(object_pairs_hook=without_twins)
    line, start, end, visible = 1, 0, 0, re.compile(r"\S")
    while following := visible.search(text, end):
        line, start = line + text.count("\n", start, following.start()), following.start()
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise UserError(f"{path}, line {error.lineno}: this is not JSON: {error.msg}") from None
        except RecursionError:
            raise UserError(f"{path}, line {line}: this is nested too deeply") from None
        yield line, value


def listed_texts(cell: str) -> list[str]:
    """The texts in a list or a tuple, or none where the cell is neither.

    >>> listed_texts("['A dog', nan]"), listed_texts("('A', 'B')"), listed_texts('("Stop")')
    (['A dog'], ['A', 'B'], [])
    """
    if not re.fullmatch(rf"\[({_ITEM},?)+\s*\]|\(({_ITEM},)+({_ITEM})?\s*\)", cell):
        return []
    return list(map(unquoted, re.findall(_QUOTED, cell))) or [""]


def unquoted(item: str) -> str:
    try:
        # JSON writes an emoji as two escapes, which UTF-16 joins.
        return str(ast.literal_eval(item)).encode("utf-16", "surrogatepass").decode("utf-16")
    except (SyntaxError, UnicodeError):
        mend = "double a backslash that is meant"
        raise ValueError(f"a quoted item has a stray backslash or a line break: {mend}") from None


@lru_cache(1000)
def split_in(path: str) -> str | None:
    """That of its outermost part which is a split's name and no more, or else of the last such word in it.

    >>> [*map(split_in, ["val/bullet_train/1.png", "Flickr_8k.trainImages.txt", "trainlist01", "trainer"])]
    ['dev', 'train', 'train', None]
    """
    word = split_word_in(path)
    return word and SPLITS[word[1].lower()]


def split_word_in(path: str) -> Any:
    parts = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", path).split("/")  # as in trainImages
    for part in filter(is_bare, parts):
        if word := SPLIT_WORD.search(part):
            return word
    return next(reversed([*SPLIT_WORD.finditer("/".join(parts))]), None)


def is_bare(name: str) -> bool:
    """Whether it says no more than which split something is, as `val_ids` does."""
    return not re.sub(rf"{_OF_A_LIST}|[\W_\d]", "", SPLIT_WORD.sub("", name), flags=re.IGNORECASE)
