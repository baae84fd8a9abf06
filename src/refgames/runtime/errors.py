import difflib
from collections.abc import Iterable


class UserError(Exception):
    """A mistake that the user can mend. It is shown as one message, without a traceback."""


class Mistake(UserError):
    """One in a user's code that no data or training could avoid, so that it is certain even in a rehearsal."""


class BadSetting(UserError):
    """Its message starts with a key, from within a section that only the study can name."""


def one_line(error: UserError | OSError) -> str:
    return f"{error.filename}: {error.strerror}" if isinstance(error, OSError) and error.filename else str(error)


def nearest(name: str, known: Iterable[str], otherwise: str) -> str:
    """The mend for a name that is not known."""
    found = difflib.get_close_matches(name, list(known), 1)
    return f"did you mean {found[0]}?" if found else otherwise


def harmless(text: str) -> str:
    """A user's words must not steer the terminal."""
    return "".join(char if char.isprintable() or char == "\n" else ascii(char)[1:-1] for char in text)
