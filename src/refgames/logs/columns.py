"""Which of a log's columns hold what. A column that may be a length or a game's id is used, or the reading stops."""

import re
from collections.abc import Sequence
from functools import cache
from itertools import chain, groupby
from typing import NamedTuple

from refgames.logs.cells import word
from refgames.logs.options import NONE, LogOptions
from refgames.runtime.errors import UserError
from refgames.storage.delimited import SPLITS, Record, plain_name

EXPECTED = "the columns `target` and `message`, or others that --target and --message name"
# The first that a log has is taken.
_TARGET = ("target", "targets", "meaning", "meanings", "sender_input", "object", "attribute")
_MESSAGE = ("message", "messages", "msg", "utterance", "symbols", "symbol")
_CORRECT = ("correct", "is_correct", "success", "acc", "accuracy")
_ROLES = {"correct": "outcome"}
_NUMBER = r"_?(id|uuid|no|nr|num|number|idx|index|code|name)"
_LENGTH = re.compile(r"(message|msg|utterance|utt|seq|sequence)s?_?len(gth)?s?")
_MAYBE_LENGTH = re.compile(
    r"(\w+_)?len(gth)?s?(_\w+)?|n(um)?_?(symbols|tokens)|(symbol|token)_count|(message|msg)_size|eos_(pos|idx|index)"
)
_ROUND = re.compile(rf"(round|trial)({_NUMBER})?")
_BLOCK = re.compile(rf"(block|rep|repetition)({_NUMBER})?")
_GAME = re.compile(
    rf"(game|dyad|session|room|dialog|dialogue|conversation|chat|episode|run|seed|epoch)({_NUMBER})?"
    rf"|pair{_NUMBER}|eval_env|environment"
)
_MAYBE_GAME = re.compile(
    rf"(\w+_)?(participant|subject|subj|group|team|chain|generation|game|dyad|session|pair|seed|replicate|split)({_NUMBER})?"
)
# Two of these take turns in a game.
_PLAYER = re.compile(rf"(\w+_)?(worker|player|user|speaker|listener|director|matcher|sender|receiver|agent){_NUMBER}")
# Such a column may name games if the rows of each value stand together.
_ID = re.compile(r"(?!target|object|image|img|stim|item|message|label)\w*(id|uniq|level_0|is_train|is_test)")


class Columns(NamedTuple):
    """Each role has no column, one, or several."""

    target: list[str]
    message: list[str]
    correct: list[str]
    length: list[str]
    round: list[str]
    game: list[str]
    maybe_length: list[str]
    """These are harmless only if they agree with the messages as they stand."""

    def described(self, names: Sequence[str]) -> list[str]:
        taken = {role: columns for role, columns in self._asdict().items() if columns and role != "maybe_length"}
        left = [name for name in names if name and name not in chain(*taken.values())]
        roles = "; ".join(f"{', '.join(columns)} as the {_ROLES.get(role, role)}" for role, columns in taken.items())
        return [f"Columns taken: {roles}.", *[f"Columns left: {', '.join(left[:30])}."] * bool(left)]


def has_log_columns(names: Sequence[str], options: LogOptions) -> bool:
    roles = ((options.target, _TARGET), (options.message, _MESSAGE))
    return all({*map(plain_name, given)} <= {*names} if given else _named(names, usual) for given, usual in roles)


def find_columns(rows: Sequence[Record], names: list[str], options: LogOptions) -> Columns:
    """Raises a `UserError` that does not name the file."""
    given = {role: _given(role, wanted, names) for role, wanted in options if wanted and role in Columns._fields}
    if not has_log_columns(names, options):
        raise UserError(f"expected {EXPECTED}, but found {', '.join(names[:30]) or 'none'}")
    target, message = given.get("target") or _target(rows, names), given.get("message") or _one_kind(names, _MESSAGE)
    free = [name for name in names if name not in chain(target, message, *given.values())]
    correct = [name for name in _CORRECT if name in free][:1]
    if not correct and "guess" in free and "target_id" in free:
        correct = ["guess", "target_id"]
    if numbers := [*filter(_ROUND.fullmatch, free)]:
        numbers += filter(_BLOCK.fullmatch, free)
    # The alphabet puts the outer first.
    order = sorted(name for name in numbers if name == "round" or word(rows[0].cells.get(name)).isdecimal())
    length = [*filter(_LENGTH.fullmatch, free)][:1]
    maybe_length = [] if options.length or length else [*filter(_MAYBE_LENGTH.fullmatch, free)]
    game = [] if options.game else _games(rows, free)
    return Columns(target, message, correct, length, order, game, maybe_length)._replace(**given)


def _given(role: str, wanted: list[str], names: list[str]) -> list[str]:
    plain = [] if wanted == [NONE] and role not in ("target", "message") else [*map(plain_name, wanted)]
    for name in plain:
        if name not in names:
            raise UserError(f"--{role}: there is no column {name}: use one of {', '.join(filter(None, names[:30]))}")
    if len(plain) > 1 and role in ("correct", "length"):
        raise UserError(f"--{role} takes one column")
    return plain


def _named(names: Sequence[str], spellings: Sequence[str]) -> list[str]:
    """A column of such a name, or several that are numbered."""
    for spelling in spellings:
        if found := [match for name in names if (match := re.fullmatch(rf"{spelling}(?:_?(\d+))?", name))]:
            return [match[0] for match in sorted(found, key=lambda match: int(match[1] or -1))]
    return []


def _one_kind(names: Sequence[str], spellings: Sequence[str]) -> list[str]:
    first, *others = _named(names, spellings)
    if others and first in spellings:
        raise UserError(f"there are columns {first} and {others[0]}: say which, with --{spellings[0]}")
    return [first, *others]


def _target(rows: Sequence[Record], names: list[str]) -> list[str]:
    """A lone number beside another column of objects may be only the target's position among them."""
    found = _one_kind(names, _TARGET)
    rivals = _named([name for name in names if name not in found], (*_TARGET, "objects", "candidates", "input"))
    if rivals and len(found) == 1 and all(str(row.cells.get(found[0])).strip().isdecimal() for row in rows):
        mend = f"say which holds the object, with --target {','.join(rivals)} or --target {found[0]}"
        raise UserError(f"{found[0]} holds single numbers, which may be positions, beside {rivals[0]}: {mend}")
    return found


def _games(rows: Sequence[Record], names: list[str]) -> list[str]:
    """A column with one value tells no games apart, and nor does one with another value in every row."""

    @cache
    def cells(name: str) -> list[str]:
        return [str(row.cells.get(name)).strip() for row in rows]

    def groups(*columns: str) -> int:
        """Into how many groups these columns part the rows."""
        return len(set(zip(*map(cells, columns), strict=True))) or 1

    def is_split(name: str) -> bool:
        return all(str(row.cells.get(name)).casefold() in SPLITS for row in rows)

    likely = [name for name in names if (_GAME.fullmatch(name) or is_split(name)) and 1 < groups(name) < len(rows)]
    for name in names:
        is_player = _PLAYER.fullmatch(name)
        is_id = _ID.fullmatch(name) and len([*groupby(cells(name))]) == groups(name)
        if not (is_id or is_player or _MAYBE_GAME.fullmatch(name)):
            continue
        # One that follows from the game's id adds nothing.
        if groups(name) < len(rows) and groups(*likely, name) > groups(*likely) * (2 if likely and is_player else 1):
            mend = f"--game {','.join([*likely, name])} if it does, and otherwise --game {','.join(likely) or NONE}"
            raise UserError(f"the column {name} may tell games apart: say {mend}")
    return likely
