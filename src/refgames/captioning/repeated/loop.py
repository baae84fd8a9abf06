"""The loop of a repeated game. Players get pictures and positions, and never a name that could give a target away.

A speaker has `say(pictures, target, history)`, which returns a message. A listener has `pick(pictures, message,
history)`, which returns a score for each picture, or None if it names no picture.

- `pictures`: Each one's `open()` gives a PIL image, and `open` is None if the pictures are hidden. The two seats see
  them in different orders.
- `target`: A position in `pictures`.
- `history`: A `Turn` for each earlier trial that this player took part in.

Ties between scores are broken at random. Games go trial by trial, since each depends on the last. The loop alone knows
the targets, and it applies the controls, so that they hold for any player.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from random import Random
from typing import Any, NamedTuple

from refgames.runtime.errors import UserError
from refgames.runtime.progress import progress

CONTROLS = ("own", "no_history", "shuffled", "other", "blind", "moved")
_SPEAKER, _LISTENER = 0, 1


@dataclass(eq=False)
class Picture:
    """A picture is the same object whenever it comes back. `open()` gives a PIL image, unless it is hidden."""

    open: Callable[[], Any] | None = field(default=None, repr=False)  # or printing it would show its file's name


Pictures = tuple[Picture, ...]
"""No list, since a player that sorted it would no longer know the positions."""


class Turn(NamedTuple):
    """An earlier trial, as it stands in a player's history.

    `target` and `choice` are positions in its `pictures`, and `ago` counts repetitions.
    """

    pictures: Pictures
    target: int
    message: str
    choice: int | None
    ago: int


class Trial(NamedTuple):
    repetition: int
    pictures: list[str]
    target: str
    message: str | None = None
    choices: tuple[str, ...] = ()
    """Of each listener whose answer was recorded."""
    players: tuple[str, ...] = ("", "")
    """The speaker, and then the listeners."""
    stage: int = 1
    """It rises with each change of partners."""


class Recording(NamedTuple):
    games: list[list[Trial]]
    pictures: Mapping[str, Picture]
    reading: list[str]


def strangers(recording: Recording) -> list[list[int]]:
    """The numbers of the games, in groups that had the same pictures."""
    groups: dict[frozenset[str], list[int]] = {}
    for number, trials in enumerate(recording.games):
        groups.setdefault(frozenset(name for trial in trials for name in trial.pictures), []).append(number)
    return [*groups.values()]


def play(
    recording: Recording, speaker: Any = None, listener: Any = None, control: str = "own", games: int | None = None
) -> Any:
    """Plays the first so many games, and returns a row for each trial. An empty seat goes to the recorded person.

    A player that is given as a class is built anew for each game, so that it brings no memory from another.
    Under the control `other`, a game is left out if no other had its pictures.
    """
    import pandas as pd

    if control not in CONTROLS:
        raise UserError(f"there is no control {control!r}: use one of {', '.join(CONTROLS)}")
    if speaker and not listener:
        raise UserError("a recorded listener never heard this speaker: give it a model as its listener")
    if (not speaker or control == "other") and recording.games[0][0].message is None:
        raise UserError("nobody has played these games: give them a speaker, and leave out the control `other`")
    following = {
        game: recording.games[other]
        for group in strangers(recording)
        for game, other in zip(group, group[1:] + group[:1], strict=True)
        if game != other
    }
    numbers = [number for number in range(len(recording.games))[:games] if control != "other" or number in following]
    rows: list[dict[str, Any]] = []
    for number in progress(numbers, "games"):
        players = (player() if isinstance(player, type | partial) else player for player in (speaker, listener))
        rows += _Game(recording, number, control, following.get(number, [])).rows(*players)
    return pd.DataFrame(rows)


class _Game:
    def __init__(self, recording: Recording, number: int, control: str, others_trials: list[Trial]) -> None:
        self.number, self.control, self.trials = number, control, recording.games[number]
        self.pictures = {name: Picture() for name in recording.pictures} if control == "blind" else recording.pictures
        self.random = Random(number)
        # From this come the places of the pictures, since a table may list the target first.
        self.places = [{name: self.random.random() for name in self.pictures} for _ in (_SPEAKER, _LISTENER)]
        self.others_trials = others_trials
        self.played: list[Trial] = []

    def rows(self, speaker: Any, listener: Any) -> Iterator[dict[str, Any]]:
        for index, trial in enumerate(self.trials):
            if speaker:
                names = self._order(trial, index, _SPEAKER)
                history = self._history(trial, _SPEAKER)
                trial = trial._replace(message=speaker.say(self._shown(names), names.index(trial.target), history))
                if not isinstance(trial.message, str):
                    raise UserError(f"a speaker's `say` returned {trial.message!r}: return the message as text")
            if listener:
                names = self._order(trial, index, _LISTENER)
                scores = listener.pick(self._shown(names), trial.message, self._history(trial, _LISTENER))
                trial = trial._replace(choices=("" if scores is None else self._best(names, scores),))
            used = {
                earlier.target
                for earlier in self.played
                if earlier.repetition == trial.repetition and trial.players[_LISTENER] in earlier.players
            }
            self.played.append(trial)
            yield {
                "game": self.number,
                **{key: getattr(trial, key) for key in ("stage", "repetition", "pictures", "target", "message")},
                "pair": " ".join(sorted(trial.players)),
                "choice": trial.choices[0] if trial.choices else None,
                "correct": trial.choices.count(trial.target) / len(trial.choices) if trial.choices else math.nan,
                "unanswered": "" in trial.choices,
                "by_elimination": 0 if trial.target in used else 1 / len({*trial.pictures} - used),
            }

    def _best(self, names: list[str], scores: Any) -> str:
        try:
            values = [*map(float, scores)]
        except (TypeError, ValueError):
            values = []
        if isinstance(scores, Mapping) or len(values) != len(names) or any(map(math.isnan, values)):
            raise UserError(f"a listener's `pick` returned {scores!r}: list a score for each picture, or return None")
        return self.random.choice([name for name, value in zip(names, values, strict=True) if value == max(values)])

    def _order(self, trial: Trial, index: int, seat: int) -> list[str]:
        """Each seat has its own, so that a position is no use as a message."""
        names = sorted(trial.pictures, key=self.places[seat].__getitem__)
        if self.control == "moved":
            Random(f"{self.number} {index} {seat}").shuffle(names)
        return names

    def _shown(self, names: list[str]) -> Pictures:
        return tuple(self.pictures[name] for name in names)

    def _history(self, trial: Trial, seat: int) -> list[Turn]:
        """The earlier trials in which the seat's player took part, or as many of another game's."""
        source = {"no_history": [], "other": self.others_trials}.get(self.control, self.played)
        history = []
        for index, (own, earlier) in enumerate(zip(self.played, source, strict=False)):
            if trial.players[seat] in own.players:
                names = self._order(earlier, index, seat)
                choice = next((names.index(name) for name in earlier.choices[:1] if name), None)
                ago = trial.repetition - earlier.repetition
                history.append(Turn(self._shown(names), names.index(earlier.target), str(earlier.message), choice, ago))
        if self.control == "shuffled":
            self.random.shuffle(history)
        return history
