"""What the cells of a log mean."""

import ast
import math
import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import regex

from refgames.logs.options import MAX_ROUNDS
from refgames.metrics.diversity import words
from refgames.runtime.errors import UserError
from refgames.storage.delimited import EMPTY_CELLS, unquoted

_YES = ("true", "yes", "y", "t", "correct")
_NO = ("false", "no", "n", "f", "incorrect")
_NO_VALUE = set(EMPTY_CELLS) - {"None"}  # which can be a value, as of the attribute "hat"
_ROUNDING = 1e-5  # how far a mean in float32 can stray from 0 or 1
_LETTER = regex.compile(r"(?!\s)\X")
_SCALAR = re.compile(r"\b(?:np\.\w+|(?:\w+\.)?(?:[Tt]ensor|[Aa]rray))\(([^()\[\],]*)(?:,\s*\w+=[^()]*)?\)")
_DECIMAL = re.compile(r"-?\d{1,15}(\.\d*|(\.\d*)?[eE]\+\d\d?)")


def check_rounds(source: object, count: int) -> None:
    if count > MAX_ROUNDS:
        raise UserError(f"{source} has over {MAX_ROUNDS:,} rounds, which is the limit: analyse a part of it")


def target_of(cells: Mapping[str, Any], columns: list[str], is_whole: bool = False) -> list[str]:
    given = cells.get(columns[0])
    cells = {columns[0]: _values(given)} if isinstance(given, dict) else cells
    if not (values := _sequence(cells, columns, (lambda text: [text]) if is_whole else _split)):
        raise ValueError("the target is empty")
    if absent := _NO_VALUE.intersection(values):
        raise ValueError(f"the target has {min(absent)!r} in place of a value: give it one, or drop the round")
    return values


def message_of(cells: Mapping[str, Any], columns: list[str], symbols: str) -> list[str]:
    """`symbols` says how a text splits."""

    def at_the_separator(text: str) -> list[str]:
        return [piece for piece in text.split(symbols) if piece.strip()]

    ways: Any = {"": _split, "words": words, "whole": lambda text: [text], "letters": _LETTER.findall}
    split = ways.get(symbols, at_the_separator)
    if (message := _sequence(cells, columns, split)) is None:
        raise ValueError("the message is missing: write [] for one without symbols")
    is_listed = columns[1:] or isinstance(cells.get(columns[0]), list | tuple)
    return [word(part) for item in message for part in split(item)] if symbols and is_listed else message


def length_of(cells: Mapping[str, Any], column: str, message: list[str], eos: str) -> int:
    """EGG gives fractions for Gumbel-softmax games, where only the end symbol can say."""
    if (given := word(cells.get(column))).isdecimal() and int(given) <= len(message):
        return int(given)
    if not eos:
        mend = "cut the messages with --eos, split them otherwise with --symbols, or say --length none"
        raise ValueError(f"{column} is {given!r}, which is no count of its {len(message)} symbols: {mend}")
    return len(message)


def outcome_of(cells: Mapping[str, Any], columns: list[str]) -> float:
    """From one column, or from a guess and the right answer. NaN where the log does not say."""
    given = [word(cells.get(name)) for name in columns]
    if not given or any(text in EMPTY_CELLS for text in given):
        return math.nan
    if len(given) == 2:
        return float(given[0] == given[1])
    number = _unwrapped(given[0]).replace(",", ".").casefold()
    if number in _YES + _NO:
        return float(number in _YES)
    share = float(number) if re.fullmatch(r"-?(\d*\.?\d+|\d+\.)([eE][-+]?\d+)?", number) else math.inf
    share = next((end for end in (0.0, 1.0) if abs(share - end) < _ROUNDING), share)
    if not 0 <= share <= 1:
        raise ValueError(f"{columns[0]} is {given[0]!r}: use 1 or 0, or true or false")
    return share


def word(value: Any) -> str:
    """A symbol or an attribute's value as text, so that 3, 3.0 and "3" are one.

    >>> word(3), word(3.0), word("3.0e+00"), word(" red "), word(None)
    ('3', '3', '3', 'red', '')
    """
    if value is None or value != value:
        return ""
    if isinstance(value, list | tuple | dict):
        raise ValueError("a list holds lists, but each round needs a row of its own, with symbols and not their shares")
    text = str(value).strip()
    if _DECIMAL.fullmatch(text) and float(text).is_integer():
        return str(int(float(text)))
    return text if text.isascii() else unicodedata.normalize("NFC", text)


def _sequence(cells: Mapping[str, Any], columns: list[str], split: Callable[[str], Sequence[Any]]) -> list[str] | None:
    """None where the cells are empty, as against an empty list."""
    values = cells.get(columns[0]) if len(columns) == 1 else [cells.get(name) for name in columns]
    if not isinstance(values, list | tuple):
        if (text := word(values)) in EMPTY_CELLS:
            return None
        values = [] if text == "[]" else split(values.strip() if isinstance(values, str) else text)
    found = list(map(word, values))
    while len(columns) > 1 and found and found[-1] in EMPTY_CELLS:
        found.pop()
    if "" in found:
        raise ValueError(f"place {found.index('') + 1} of {columns[0]} is empty")
    return found


def _unwrapped(text: str) -> str:
    """Numbers as NumPy, torch and their like print them.

    >>> _unwrapped("[np.int64(4), tensor(2., device='cuda:0', grad_fn=<MulBackward0>)]")
    '[4, 2.]'
    """
    return _SCALAR.sub(r"\1", text) if "(" in text else text


def _split(text: str) -> Sequence[Any]:
    """
    >>> _split("4 2 14"), _split("tensor([4, 2])"), _split("4-2"), _split("('dark red', 1)"), _split("{'size': 2}")
    (['4', '2', '14'], ['4', '2'], ['4', '2'], ['dark red', '1'], [2])
    """
    text = re.sub(r"^c(?=\()", "", _unwrapped(text))  # as R writes a list
    if text.startswith("{") and ":" in text:
        return _values(ast.literal_eval(re.sub(r":\s*(true|false)\b", lambda found: found[0].title(), text)))
    if listed := re.fullmatch(r"(?:\w+\()?[\[({](.*?)[\])}](?:,.*\)|\))?", text, re.DOTALL):
        # Quotes match across a line break, so that such an item is refused and not taken for several.
        items = re.findall(r"""('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")|([^\s,;|]+)""", listed[1])
        if any(re.search(r"[\[\]]|\.\.\.", bare) for _, bare in items):
            raise ValueError("a list is nested, or was cut short with `...` when it was printed")
        if any("=" in bare or "(" in bare for _, bare in items):
            raise ValueError(f"{text[:60]!r} holds more than numbers or words: write it as a plain list")
        return [bare or unquoted(quoted) for quoted, bare in items]
    return re.split("[-_]", text) if re.fullmatch(r"\d+([-_]\d+)+", text) else re.findall(r"[^\s,;|]+", text)


def _values(attributes: Any) -> list[Any]:
    """The values of attributes that have names, in the order of those."""
    if not isinstance(attributes, dict):
        raise ValueError("expected a list, or attributes with their names")
    return [attributes[name] for name in sorted(attributes, key=str)]
