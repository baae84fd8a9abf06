"""A log's rounds as arrays, game by game, with an account of how they were read."""

import re
import unicodedata
from collections import Counter, defaultdict
from itertools import chain, groupby, pairwise
from operator import attrgetter
from os import PathLike
from pathlib import Path
from string import punctuation
from typing import Any, NamedTuple

import numpy as np

from refgames.logs.cells import length_of, message_of, outcome_of, target_of, word
from refgames.logs.columns import Columns, find_columns
from refgames.logs.files import read_records
from refgames.logs.options import NONE, LogOptions
from refgames.runtime.errors import UserError
from refgames.storage.delimited import SPLITS, Record

MAX_LENGTH = 200
"""Symbols of a message, and attributes of a target."""
MAX_SYMBOLS = 50_000
PADDING = -1
_PLACE = re.compile(r"\S+ ?\d+: ")
_PADS = re.compile(r"-\d+|[<\[_]+pad(ding)?[>\]_]+|PAD", re.IGNORECASE)
_ENDS = re.compile(r"0|</s>|[<\[](eos|end|stop)[>\]]|EOS", re.IGNORECASE)


class Rounds(NamedTuple):
    targets: np.ndarray
    messages: np.ndarray
    """Indices into `symbols`, then `PADDING`."""
    symbols: list[str]
    values: list[str]
    """What the codes of `targets` stand for."""
    correct: np.ndarray | None
    games: np.ndarray
    """A number for each round's game. The rounds of a game stand together."""
    is_discrete: bool
    """Whether each attribute takes a few values, and is no measurement."""
    reading: list[str]
    notes: list[str]
    """What the user should know besides."""


class _Round(NamedTuple):
    place: str
    target: list[str]
    message: list[str]
    correct: float
    number: tuple[int, ...]
    game: tuple[str, ...]


_Games = list[list[_Round]]


def read_log(source: Any, options: LogOptions) -> Rounds:
    """`source` is a path, a DataFrame, or a dict of arrays."""
    source = Path(source) if isinstance(source, str | PathLike) else source
    name, notes = str(source) if isinstance(source, Path) else "the table", list[str]()
    rows, options = read_records(source, name, options)
    names = list(dict.fromkeys(column for row in rows for column in row.cells))
    try:
        columns = find_columns(rows, names, options) if rows else None
        rounds = [_parse(row, columns, options) for row in rows if columns]
        if not columns or len(rounds) < 2:
            raise UserError(f"it has {len(rows)} rounds{' that match --where' * bool(options.where)}, but 2 are needed")
        for odd in rounds:
            if len(odd.target) != len(rounds[0].target):
                counts = f"{len(odd.target)} attributes, but the first has {len(rounds[0].target)}"
                raise UserError(f"{odd.place}: the target has {counts}. If targets are names, say --whole-target")
        games = _by_game(_joined(rounds) if options.join else rounds, notes)
        if any(played.number for played in chain(*games)):
            games = _in_order(games, columns.round, bool(options.round), notes)
        rounds = [*chain(*games)]
        said = _ended([played.message for played in rounds], options, bool(columns.length), notes)
        objects, correct = _attributes([played.target for played in rounds], options, notes), _outcomes(rounds)
        (targets, values), (messages, symbols) = _encode(objects), _encode(said)
        if len(symbols) > MAX_SYMBOLS:
            raise UserError(f"it has {len(symbols):,} different symbols, and the limit is {MAX_SYMBOLS:,}")
    except UserError as error:
        raise UserError(f"{name}{',' if _PLACE.match(str(error)) else ':'} {error}") from None
    notes += _oddities("attribute values", targets, values, "part them")
    notes += _oddities("symbols", messages, symbols, "" if options.symbols else "say so with --symbols letters")
    splits = Counter(part for played in rounds for part in played.game if part.casefold() in SPLITS)
    counts = f"{len(rounds):,} rounds, {len(games):,} game{'s' * (len(games) > 1)}"
    outcome = "" if correct is None else f", with the outcome {correct[0]:g}"
    reading = [
        f"Read {name}: {counts}{''.join(f', {count:,} rounds of {split}' for split, count in splits.items())}.",
        *columns.described(names),
        f"{rounds[0].place.capitalize()} is the target {objects[0]} and the message {said[0]}{outcome}.",
    ]
    numbers = np.repeat(range(len(games)), [*map(len, games)])
    return Rounds(targets, messages, symbols, values, correct, numbers, _is_discrete(objects, notes), reading, notes)


def _parse(row: Record, columns: Columns, options: LogOptions) -> _Round:
    cells = row.cells
    try:
        target = target_of(cells, columns.target, options.whole_target)
        message = message_of(cells, columns.message, options.symbols)
        if len(message) > MAX_LENGTH or (len(target) > MAX_LENGTH and not {*target} <= {"0", "1"}):
            raise ValueError(f"a target or a message is longer than {MAX_LENGTH}, which is the limit")
        for name in columns.maybe_length:
            if word(cells.get(name)) != str(len(message)):
                raise ValueError(
                    f"{name} may be the message's length: say --length {name} if so, or else --length none"
                )
        for name in columns.length:
            message = message[: length_of(cells, name, message, options.eos)]
        numbers = [word(cells.get(name)) for name in columns.round]
        if any(numbers) and not all(digits.isdecimal() for digits in numbers):
            raise ValueError(f"{' or '.join(columns.round)} is no whole number: mend it, or say --round none")
        game = tuple(word(cells.get(name)) for name in columns.game)
        if "" in game:
            raise ValueError(f"{columns.game[game.index('')]} is empty: fill it in, or say --game none")
        number = tuple(int(digits) for digits in numbers if digits)
        return _Round(row.place, target, message, outcome_of(cells, columns.correct), number, game)
    except (ValueError, SyntaxError, TypeError) as error:
        raise UserError(f"{row.place}: {error}") from None


def _joined(rounds: list[_Round]) -> list[_Round]:
    """A chat has a row for each line. Without rounds' numbers, lines about one target are a round."""
    chats = ([*lines] for _, lines in groupby(rounds, attrgetter("game", "number", "target")))
    return [
        chat[-1]._replace(place=chat[0].place, message=[symbol for line in chat for symbol in line.message])
        for chat in chats
    ]


def _by_game(rounds: list[_Round], notes: list[str]) -> _Games:
    """A log without a game's id may still show its games, by counting their rounds from the start again."""
    starts = [at for at, (first, second) in enumerate(pairwise(rounds), 1) if second.number < first.number]
    if not rounds[0].game and {rounds[at].number for at in starts} == {rounds[0].number}:
        notes.append("Wherever the rounds are counted from the start again, a new game begins.")
        return [rounds[start:stop] for start, stop in pairwise([0, *starts, None])]
    games = defaultdict(list)
    for played in rounds:
        games[played.game].append(played)
    return list(games.values())


def _in_order(games: _Games, columns: list[str], is_said: bool, notes: list[str]) -> _Games:
    """Sorts each game by its rounds' numbers. M depends on the order, which sorting a spreadsheet loses."""
    named = " and ".join(columns)
    for played in chain(*games):
        if not played.number:
            raise UserError(f"{played.place}: `{named}` is no whole number here, as it is elsewhere")
    ordered = [sorted(game, key=attrgetter("number")) for game in games]
    twins = [second for game in ordered for first, second in pairwise(game) if first.number == second.number]
    has_chats = any(len({(played.number, *played.target) for played in game}) < len(game) for game in games)
    if twins and (ordered != games or has_chats):
        mend = "name more columns with --game or --round, join a round's rows with --join, or say --round none"
        raise UserError(f"{twins[0].place}: another row has this {named}, so their order is not known: {mend}")
    if ordered != games:
        if columns[1:] and not is_said:
            mend = "name them with --round, the outer first, or say --round none"
            raise UserError(f"{named} may each order the rounds: {mend}")
        notes.append(f"The rounds were put in the order of the column `{named}`.")
    return ordered


def _ended(messages: list[list[str]], options: LogOptions, are_cut: bool, notes: list[str]) -> list[list[str]]:
    """The messages without their end symbols and their padding."""
    if options.eos:
        end = word(options.eos)
        notes += [f"The end symbol {end} is in no message."] * all(end not in message for message in messages)
        messages = [message[: message.index(end)] if end in message else message for message in messages]
    if options.padding == NONE:
        return messages
    # Padding stands at one side alone, and never between other symbols.
    outermost = sorted({symbol for message in messages for symbol in message[:1] + message[-1:]})
    pads = [word(options.padding)] if options.padding else [*filter(_PADS.fullmatch, outermost)]
    for pad in pads:
        bare = [_without(pad, message) for message in messages]
        if (pad[0] == "-" and len(pads) > 1) or any(pad in message for message in bare):
            if options.padding:
                mend = f"if it ends messages, say --eos {pad}"
                raise UserError(f"--padding: {pad} also stands between other symbols: {mend}")
            continue
        if not options.padding:
            notes.append(f"{pad} was taken for padding. If it is a symbol, say --padding none.")
        if bare == messages:
            notes.append(f"The padding {pad} is in no message.")
        messages = bare
    symbols = () if options.eos or options.padding or are_cut else sorted({*chain(*messages)})
    for end in filter(_ENDS.fullmatch, symbols):
        tails = [message[message.index(end) :] for message in messages if end in message]
        if any({*tail} != {end} for tail in tails):
            if end != "0":
                raise UserError(f"symbols follow {end}: say --eos {end} to drop them, or --padding none to keep them")
        elif max(map(len, messages)) > 1:
            mend = f"say --eos {end} if it ends or pads messages, and --padding none if it is a symbol like the others"
            if sum(len(tail) > 1 for tail in tails) > len(messages) / 4:
                raise UserError(f"nothing ever follows {end} but {end}: {mend}")
            notes.append(f"Nothing ever follows {end}, and it counts as a symbol: {mend}.")
    return messages


def _without(pad: str, message: list[str]) -> list[str]:
    places = [place for place, symbol in enumerate(message) if symbol != pad]
    return message[places[0] : places[-1] + 1] if places else []


def _attributes(targets: list[list[str]], options: LogOptions, notes: list[str]) -> list[list[str]]:
    """A one-hot attribute is a stretch of places in which every target has a single 1."""
    if options.one_hot and len(targets[0]) > 2 and {*chain(*targets)} == {"0", "1"}:
        ones = np.array(targets) == "1"
        if len(counts := np.unique(ones.sum(1))) == 1:
            places = ones.nonzero()[1].reshape(len(ones), *counts)
            if (places.max(0)[:-1] < places.min(0)[1:]).all():
                notes.append(f"The target is one-hot, and was read as {counts[0]} attributes.")
                return (places - places.min(0)).astype(str).tolist()
    if len(targets[0]) > MAX_LENGTH:
        raise UserError(f"a target has more than {MAX_LENGTH} attributes, which is the limit")
    return targets


def _is_discrete(targets: list[list[str]], notes: list[str]) -> bool:
    objects = len({*map(tuple, targets)})
    for number, values in enumerate(map(set, zip(*targets, strict=True)), 1):
        if len(values) > objects / 2 and any(re.fullmatch(r"-?\d*\.\d+(e-\d+)?|-?\de-\d+", value) for value in values):
            notes.append(
                f"Attribute {number} holds fractions, such as {max(values)}, that few objects share. posdis and bosdis "
                "need a few values, and are left out. topsim counts two numbers as different, however near they are."
            )
            return False
    return True


def _oddities(kind: str, rows: np.ndarray, words: list[str], mend: str) -> list[str]:
    found = []
    if mend and rows.shape[1] == 1 and words and len(words[-1]) > 1 + (words[-1].isdecimal() or kind != "symbols"):
        found.append(f"Each round has one of the {kind}, such as {words[-1]}. If that is several, {mend}.")
    kept = set(
        {unicodedata.normalize("NFKC", spelling).casefold().strip(punctuation): spelling for spelling in words}.values()
    )
    if twins := [
        spelling for spelling in words if sum(map(str.isalpha, spelling)) > 1 and spelling not in kept and mend
    ]:
        advice = "With --symbols words they do not" if kind == "symbols" else "If they are one, spell them alike"
        found.append(f"{twins[0]} and other {kind} that differ only in case or punctuation count apart. {advice}.")
    odd = [spelling for spelling in words if not spelling.removeprefix("-").isdecimal()]
    if 0 < len(odd) <= len(words) / 5:
        found.append(f"Most {kind} are whole numbers, but these count too: {', '.join(odd[:5])}.")
    return found


def _outcomes(rounds: list[_Round]) -> np.ndarray | None:
    correct = np.array([played.correct for played in rounds])
    if (empty := np.isnan(correct)).all():
        return None
    if empty.any():
        mend = "fill it in, or say --correct none"
        raise UserError(f"{rounds[empty.argmax()].place}: `correct` is empty here, but not everywhere: {mend}")
    return correct


def _encode(rows: list[list[str]]) -> tuple[np.ndarray, list[str]]:
    """Numbers are coded in their own order, so that ties between messages fall the same way in any form of a log."""
    words = sorted(set(chain(*rows)), key=lambda symbol: (len(symbol), symbol))
    codes = {symbol: code for code, symbol in enumerate(words)}
    coded = np.full((len(rows), max(1, *map(len, rows))), PADDING, np.int32)
    for number, row in enumerate(rows):
        coded[number, : len(row)] = [codes[symbol] for symbol in row]
    return coded, words
