"""What a setting holds: its form as JSON, what that form loses, and the classes whose methods come with it."""

from collections.abc import Callable, Iterator, Mapping, Set
from dataclasses import fields, is_dataclass
from enum import Enum
from typing import Any, TypeVar

from pydantic import BaseModel
from pydantic_core import PydanticSerializationError, to_jsonable_python

from refgames.runtime.errors import UserError

T = TypeVar("T")
_SCALARS = (str, int, float, bool, type(None))


def once_for_each(function: Callable[..., T]) -> Callable[..., T]:
    """Like `cache`, but by the identity of the arguments, so that settings which are loaded anew count as new."""
    known: dict[tuple[int, ...], tuple[Any, T]] = {}

    def remembering(*arguments: Any) -> T:
        if (key := tuple(map(id, arguments))) not in known:
            known[key] = arguments, function(*arguments)  # which keeps them alive, and so their identities theirs
        return known[key][1]

    return remembering


def fields_of(value: Any) -> dict[str, Any] | None:
    """The fields of a section or a dataclass, or None for anything else."""
    if type(value) in _SCALARS:  # as most are, and planning asks this of every value of every job
        return None
    if isinstance(value, BaseModel):
        return {name: getattr(value, name) for name in type(value).model_fields} | (value.model_extra or {})
    if is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in fields(value)}
    return None


def plain(value: Any) -> Any:
    """The value as JSON holds it, which is the same in every process.

    >>> plain({1: {"b", "a"}, 2: (3, 4)})
    {'1': ['a', 'b'], '2': [3, 4]}
    """
    if type(value) in _SCALARS:
        return value
    if isinstance(value, list | tuple):
        return [plain(part) for part in value]
    if isinstance(value, Set):
        return sorted(map(plain, value), key=repr)
    if isinstance(value, Mapping):
        return {plain_key(key): plain(part) for key, part in value.items()}
    if (named := fields_of(value)) is not None:
        return plain(named)
    try:
        return to_jsonable_python(value)
    except PydanticSerializationError:
        raise UserError(f"a setting holds {value!r}, which cannot be stored: use a word that stands for it") from None


def plain_key(key: Any) -> str:
    return key if type(key) is str else next(iter(to_jsonable_python({key: None})))


def layout(value: Any) -> list[str]:
    """What `plain` loses, and a step could tell: the classes in it, and the keys of each dict in their order.

    >>> layout({"rates": {100: 0.1, 0: 1.0}, "size": (4, 4)})
    ['100', '0', 'tuple']
    """
    found: list[str] = []
    for part in within(list(value.values())):
        if isinstance(part, Mapping):
            found += map(repr, part)
        elif isinstance(part, Enum | Set | tuple) or fields_of(part) is not None:
            found.append(type(part).__qualname__)
    return found


def classes_in(value: Any) -> list[type]:
    """Those of the sections, dataclasses, enums and named tuples in it, at any depth."""
    having_code = (part for part in within(value) if isinstance(part, Enum | tuple) or fields_of(part) is not None)
    return list(dict.fromkeys(map(type, having_code)))


def within(value: Any) -> Iterator[Any]:
    """The value, and all that it holds."""
    yield value
    if type(value) in _SCALARS:
        return
    if isinstance(value, Mapping):
        parts = [*value, *value.values()]
    elif isinstance(value, Set):
        parts = sorted(value, key=repr)
    elif isinstance(value, list | tuple):
        parts = list(value)
    else:
        parts = list((fields_of(value) or {}).values())
    for part in parts:
        yield from within(part)
