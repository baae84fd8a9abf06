"""A plug-in is a user's function, which a setting names as `module:name`."""

import pkgutil
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from pathlib import Path
from traceback import extract_tb
from typing import Any

from refgames.runtime.errors import UserError

REFERENCE = re.compile(r"([^\W\d]\w*(?:\.[^\W\d]\w*)*):([^\W\d]\w*)")
SETTINGS: ContextVar[Mapping[str, Mapping[str, Any]]] = ContextVar("plug_ins")
"""Those of each plug-in that the job at hand loads, by its short name."""


def load_plug_in(reference: str) -> Any:
    """Our own function or a user's, with the settings that the configuration gives it."""
    found, settings = pkgutil.resolve_name(reference), SETTINGS.get({}).get(short_name(reference))
    return partial(found, **settings) if settings else found


@contextmanager
def with_settings(settings: Mapping[str, Mapping[str, Any]]) -> Iterator[None]:
    before = SETTINGS.set(settings)
    try:
        yield
    finally:
        SETTINGS.reset(before)


def is_plug_in(name: str) -> bool:
    """Whether a name has the form `module:name`."""
    return REFERENCE.fullmatch(name) is not None


def as_plug_in(name: str, built_in: Collection[str]) -> str:
    """Up to format version 2, a file that was dropped into the package went by its bare name."""
    return name if name in built_in or ":" in name else f"own:{name}"


def short_name(name: str) -> str:
    """A plug-in's name without its module, as results call it.

    >>> short_name("my_lab:zipf"), short_name("trg")
    ('zipf', 'trg')
    """
    return name.rpartition(":")[2]


@contextmanager
def blaming(plug_in: str) -> Iterator[None]:
    """Whatever goes wrong becomes one line that names the plug-in, and the place in its code if there is one."""
    if re.match(r"refgames\.(?!studies)", plug_in):  # the library's own messages name their cause
        yield
        return
    try:
        yield
    except UserError as error:
        raise UserError(f"{plug_in}: {str(error).removeprefix(f'{plug_in}: ')}") from error
    except (Exception, SystemExit) as error:  # the second from a module that parses a command line
        top = re.split("[.:]", plug_in)[0]
        frames = [
            frame for frame in extract_tb(error.__traceback__) if top in Path(frame.filename).with_suffix("").parts
        ]
        place = f" ({Path(frames[-1].filename).name}, line {frames[-1].lineno})" if frames else ""
        cause = " ".join(str(error).split())[:300]
        raise UserError(f"{plug_in}: {type(error).__name__}: {cause}{place}") from error


def expect_shape(what: str, array: Any, **axes: int) -> None:
    """Raises a `UserError` unless an array has these axes."""
    if list(array.shape) != list(axes.values()):
        mend = f"return [{', '.join(axes)}], here {list(axes.values())}"
        raise UserError(f"{what} have the shape {list(array.shape)}: {mend}")
