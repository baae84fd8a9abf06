"""What the explorer shows of one log: its first rounds, its messages, and which symbol goes with which attribute."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from refgames.metrics.repetition import MIN_OBJECTS, MIN_USES, Talk

MOST_CHARACTERS = 3_000_000
"""Of all the transcripts in a page."""
_MOST_USED, _MOST_TEMPORAL, _EXAMPLES = 15, 10, 3
_POSITIONS, _SYMBOLS, _ATTRIBUTES = 8, 26, 12


@dataclass
class Transcript:
    """`targets` and `messages` are rows of codes, and a negative code is no symbol."""

    targets: np.ndarray
    messages: np.ndarray
    horizon: int
    outcomes: Mapping[str, np.ndarray] = field(default_factory=dict)
    """Whether each round was won: as played, and then under each control."""
    candidates: np.ndarray | None = None
    choice: np.ndarray | None = None
    """A position among the candidates, or an object."""
    games: np.ndarray | None = None
    value: Callable[[Any], str] = str
    symbol: Callable[[Any], str] = str

    def as_json(self, size: int) -> str:
        """With as many rounds as fit in so many characters. All counts are over the whole log."""
        talk = Talk(self.targets, self.messages, self.games)
        fixed = {"total": len(talk.words), "outcomes": [*self.outcomes], "positions": self._positions(talk)}
        count = min(len(talk.words), size // 250 + 1)
        while True:
            content = fixed | {"rounds": self._rounds(talk, count), "words": self._words(talk, count)}
            text = json.dumps(content, separators=(",", ":")).replace("<", r"\u003c")  # as it will stand in a page
            if len(text) <= size or count == 1:
                return text
            count = max(1, int(0.9 * count * size / len(text)))

    def _object(self, row: np.ndarray) -> str:
        return " ".join(map(self.value, np.ravel(row)))

    def _message(self, number: int) -> str:
        return " ".join(self.symbol(code) for code in self.messages[number] if code >= 0)

    def _rounds(self, talk: Talk, count: int) -> list[list[Any]]:
        """Each with its target, word, outcome, its game's last round with that target, candidates, choice, game."""
        played, rows, last = next(iter(self.outcomes.values()), None), [], dict[tuple[int, int], int]()
        for number in range(count):
            won, key = None if played is None else float(played[number]), (talk.games[number], talk.objects[number])
            shown = [] if self.candidates is None else [*map(self._object, self.candidates[number])]
            choice = None if self.choice is None else self.choice[number]
            chosen = None if choice is None else self._object(choice) if choice.ndim else int(choice)
            rows.append(
                [
                    self._object(self.targets[number]),
                    int(talk.words[number]),
                    won,
                    last.get(key),
                    shown,
                    chosen,
                    int(key[0]),
                ]
            )
            last[key] = number
        return rows

    def _words(self, talk: Talk, count: int) -> dict[int, list[Any]]:
        """Each with its text, uses, number of objects, a few of those, repeats at each lag, and wins by outcome."""
        temporal = [word for word, _ in talk.most_used_temporal(self.horizon, _MOST_TEMPORAL)]
        chosen = {*talk.words[:count].tolist(), *np.argsort(-talk.uses, kind="stable")[:_MOST_USED].tolist(), *temporal}
        pairs = pd.DataFrame({"word": talk.words, "object": talk.objects}).drop_duplicates()
        examples: dict[int, list[int]] = {}
        for number, word in pairs[pairs["word"].isin(chosen)].groupby("word").head(_EXAMPLES)["word"].items():
            examples.setdefault(word, []).append(number)
        lags = np.array([*map(talk.count, talk.repeats_by_lag(self.horizon))]).T
        wins = np.array([np.bincount(talk.words, won) for won in self.outcomes.values()]).reshape(-1, len(lags)).T
        return {
            word: [
                self._message(numbers[0]),
                int(talk.uses[word]),
                int(talk.meanings[word]),
                [self._object(self.targets[number]) for number in numbers],
                lags[word].tolist(),
                [round(each, 2) if each % 1 else int(each) for each in wins[word].tolist()],
            ]
            for word, numbers in examples.items()
        }

    def _positions(self, talk: Talk) -> list[list[list[Any]]]:
        """For each position, its commonest symbols, each with its uses and what it tells of each attribute.

        A symbol of one object would seem to mean all its attributes, so it needs several.
        """
        attributes = [np.unique(each, return_inverse=True) for each in self.targets.T[:_ATTRIBUTES]]
        found = []
        for said in self.messages.T[:_POSITIONS]:
            uses = pd.Series(said[said >= 0]).value_counts().head(_SYMBOLS).sort_index()
            found.append(
                [
                    [self.symbol(code), count, [self._told(*each, said == code) for each in attributes]]
                    for code, count in uses[uses >= MIN_USES].items()
                    if len(np.unique(talk.objects[said == code])) >= MIN_OBJECTS
                ]
            )
        return found

    def _told(self, values: np.ndarray, codes: np.ndarray, rounds: np.ndarray) -> list[Any]:
        """The value that these rounds favour most, and by what percentage of the way from its usual share to all."""
        usual, here = (np.bincount(own, minlength=len(values)) / len(own) for own in (codes, codes[rounds]))
        gain = (here - usual) / (1 - usual).clip(min=1e-9)
        return [self.value(values[gain.argmax()]), round(100 * gain.max())]


def sampled(transcripts: pd.DataFrame) -> pd.DataFrame:
    """As many whole runs as fit in a page: those of the first seeds, and of one seed some that differ most."""
    transcripts = transcripts.reset_index(drop=True)
    sizes = transcripts["transcript"].str.len().astype(float)
    if "seed" in transcripts and sizes.sum() > MOST_CHARACTERS:
        totals = sizes.groupby(transcripts["seed"]).sum().cumsum()
        transcripts = transcripts[transcripts["seed"].isin(totals.index[: max(1, (totals <= MOST_CHARACTERS).sum())])]
    by_run = sizes[transcripts.index].groupby(names := run_names(transcripts), sort=False).sum()
    if by_run.sum() > MOST_CHARACTERS:
        chosen = _varied(_coordinates(transcripts[~names.duplicated()]), max(1, int(MOST_CHARACTERS / by_run.max())))
        transcripts = transcripts[names.isin(by_run.index[chosen])]
    if len(transcripts) > 1 and (sizes := sizes[transcripts.index]).sum() > 2 * MOST_CHARACTERS:  # one long run
        places = np.linspace(len(sizes) - 1, 0, max(1, int(MOST_CHARACTERS / sizes.max())))
        return transcripts.iloc[np.unique(places.round().astype(int))]
    return transcripts


def _varied(runs: pd.DataFrame, count: int) -> list[int]:
    """The places of so many runs, each the least like those before it. Even steps could fall in step with the grid."""
    values, likeness, places = runs.astype(str).to_numpy(), np.zeros(len(runs)), []
    for _ in range(count):
        places.append(int(likeness.argmin()))
        likeness += (values == values[places[-1]]).sum(1) ** 2  # which counts the pairs of values that they share
        likeness[places[-1]] = np.inf
    return places


def _coordinates(transcripts: pd.DataFrame) -> pd.DataFrame:
    return transcripts.drop(columns=["eval_env", "epoch", "transcript"], errors="ignore")


def run_names(transcripts: pd.DataFrame) -> pd.Series:
    rows = _coordinates(transcripts)
    names = [
        ", ".join(value if isinstance(value, str) else f"{key} {value}" for key, value in row.items())
        for row in rows.to_dict("records")
    ]
    return pd.Series(names or "", transcripts.index, dtype=object)
