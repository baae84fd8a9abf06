"""Lists that Python or JSON printed into a table's cell."""

import ast
import re

_QUOTED = r"""'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*\""""
_ITEM = rf"\s*(?:{_QUOTED}|nan|NaN|None|null)"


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
        raise ValueError(
            "a quoted item has a stray backslash or a line break: double a backslash that is meant"
        ) from None
