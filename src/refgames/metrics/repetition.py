"""M, the temporality of a message (Lipinski et al., Eq. 3–5), its controls, and words for the past.

On the first half of the rounds, the control "any lag" takes the messages that are used at least 5 times, for at least 3
objects, and at least 95% of the time on a repeat within the horizon. On the second half, they must pass the held-out
test and the ablation, each at the level 0.05. Scripted pairs with such a word pass, even if they use it for only an
eighth of the objects. Pairs that only describe fail, and so do pairs whose receiver ignores the word.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import bdtrc

from refgames.metrics.rows import as_rows, row_ids

MIN_USES = 5
MIN_OBJECTS = 3
ALPHA = 0.05
MIN_WORD_USES = 10
PURITY = 0.95


class Evidence(NamedTuple):
    """The controls that a log alone can answer."""

    messages: int
    """Messages with M = 100%: the paper's criterion is that there is one."""
    used_once: int
    supported: int
    """Those used at least 5 times, for at least 3 objects."""
    held_out_uses: int
    """Uses, in the second half of the log, of the messages that had M = 100% in the first."""
    held_out_repeats: int
    base_rate: float
    """The share of repeats in the second half."""
    held_out_p: float


class Ablation(NamedTuple):
    """The control that needs the receiver, to play the rounds again in a random order."""

    rounds: int
    """Rounds of the messages with M = 100%."""
    right: int
    right_shuffled: int
    ablation_p: float


class AnyLag(NamedTuple):
    """The controls of words for "seen before". They are chosen on a log's first half, and counted on its second."""

    words: int
    """Messages used at least 5 times, for at least 3 objects, and 95% of the time on a repeat at any lag."""
    uses: int
    repeats: int
    held_out_p: float
    right: int
    right_shuffled: int
    ablation_p: float

    @property
    def passes(self) -> bool:
        return max(self.held_out_p, self.ablation_p) < ALPHA


class Lexicon(NamedTuple):
    """By message id."""

    lags: np.ndarray
    """The lag of each lag word, and 0 for any other message."""
    familiar: np.ndarray
    """Whether it says "seen before": it falls on repeats as surely as a lag word does, but at no one lag."""


class Talk:
    """A log's rounds, from which repeats are counted and words for the past are chosen.

    `objects` and `words` hold an id for each round's target and message. `games` has a number for each round's game,
    whose rounds must stand together. No lag reaches into another game.
    """

    def __init__(self, targets: ArrayLike, messages: ArrayLike, games: np.ndarray | None = None) -> None:
        target_rows, self.messages = as_rows(targets, messages)
        self.objects, self.words = row_ids(target_rows), row_ids(self.messages)
        self.uses = np.bincount(self.words)
        self.games = np.zeros(len(self.words), int) if games is None else games
        _, starts, own, sizes = np.unique(self.games, return_index=True, return_inverse=True, return_counts=True)
        self.late = np.arange(len(self.words)) >= (starts + sizes // 2)[own]
        """Marks the second half of each game, on which what is found in the first is tested."""

    def count(self, rounds: np.ndarray) -> np.ndarray:
        """For each word, how many of its rounds are marked."""
        return np.bincount(self.words[rounds], minlength=len(self.uses))

    def count_objects(self, rounds: np.ndarray | slice = slice(None)) -> np.ndarray:
        """For each word, how many different objects it stands for in these rounds."""
        base = max(len(self.words), 1)
        return np.bincount(np.unique((self.words * base + self.objects)[rounds]) // base, minlength=len(self.uses))

    @cached_property
    def meanings(self) -> np.ndarray:
        return self.count_objects()

    def is_repeat(self, lag: int) -> np.ndarray:
        """For each round, whether its target is that of `lag` rounds earlier. The first rounds never are."""
        if lag < 1:
            raise ValueError(f"lag must be at least 1, not {lag}")
        repeated = np.zeros(len(self.objects), dtype=bool)
        repeated[lag:] = (self.objects[lag:] == self.objects[:-lag]) & (self.games[lag:] == self.games[:-lag])
        return repeated

    def repeats_by_lag(self, horizon: int) -> np.ndarray:
        """[horizon, rounds]. A target that has come up twice is a repeat at both lags."""
        return np.stack([self.is_repeat(lag) for lag in range(1, horizon + 1)])

    def m(self, lag: int) -> np.ndarray:
        """Of each word, in percent."""
        return 100 * self.count(self.is_repeat(lag)) / self.uses

    def is_perfect(self, lag: int) -> np.ndarray:
        """For each word, whether its M is 100%."""
        return self.count(~self.is_repeat(lag)) == 0

    def most_used_temporal(self, horizon: int, count: int) -> list[tuple[int, int]]:
        """The most used words with M = 100%, each with its shortest such lag."""
        perfect = np.stack([self.is_perfect(lag) for lag in range(1, horizon + 1)])
        found = np.flatnonzero(perfect.any(0))
        ranked = found[np.argsort(-self.uses[found], kind="stable")[:count]]
        return [(int(word), int(perfect[:, word].argmax()) + 1) for word in ranked]

    def weigh_evidence(self, lag: int) -> Evidence:
        """Whether a word with M = 100% really means "the same as `lag` rounds ago"."""
        repeated, perfect, early_uses = self.is_repeat(lag), self.is_perfect(lag), self.count(~self.late)
        picked = (early_uses > 0) & (self.count(~self.late & repeated) == early_uses)
        later, base_rate = repeated[picked[self.words] & self.late], float(repeated[self.late].mean())
        return Evidence(
            messages=int(perfect.sum()),
            used_once=int((perfect & (self.uses == 1)).sum()),
            supported=int((perfect & (self.uses >= MIN_USES) & (self.meanings >= MIN_OBJECTS)).sum()),
            held_out_uses=len(later),
            held_out_repeats=int(later.sum()),
            base_rate=base_rate,
            held_out_p=_at_least(later.sum(), len(later), base_rate),
        )

    def ablate_history(self, lag: int, correct: np.ndarray, correct_shuffled: np.ndarray) -> Ablation:
        rounds = self.is_perfect(lag)[self.words]
        return ablation_of(correct[rounds], correct_shuffled[rounds])

    def weigh_any_lag(self, horizon: int, correct: np.ndarray, correct_shuffled: np.ndarray) -> AnyLag:
        """Whether some words mean "one of the last `horizon` targets", though they need not say which."""
        lexicon = self.choose_words(horizon, ~self.late, MIN_USES)
        repeated: np.ndarray = self.repeats_by_lag(horizon).sum(0) > 0
        chosen = lexicon.familiar | (lexicon.lags > 0)
        later = chosen[self.words] & self.late
        ablation, repeats = ablation_of(correct[later], correct_shuffled[later]), int(repeated[later].sum())
        held_out_p = _at_least(repeats, ablation.rounds, repeated[self.late].mean())
        return AnyLag(int(chosen.sum()), ablation.rounds, repeats, held_out_p, *ablation[1:])

    def choose_words(self, horizon: int, rounds: np.ndarray, min_uses: int = MIN_WORD_USES) -> Lexicon:
        """The words for "as before", from the marked `rounds` alone."""
        repeated, uses = self.repeats_by_lag(horizon), self.count(rounds)
        supported = (uses >= min_uses) & (self.count_objects(rounds) >= MIN_OBJECTS)
        at_lag = np.stack([self.count(rounds & each) for each in repeated])
        is_word = supported & (at_lag.max(0) >= PURITY * uses)
        is_old = supported & (self.count(rounds & repeated.any(0)) >= PURITY * uses)
        return Lexicon(np.where(is_word, at_lag.argmax(0) + 1, 0), is_old & ~is_word)

    def is_rightly_named(self, lags: np.ndarray) -> np.ndarray:
        """For each round, whether its target is that of the lag which its message names. The lag 0 names none.

        >>> Talk([7, 8, 7, 7], [1, 2, 3, 3]).is_rightly_named(np.array([1, 0, 2, 2])).tolist()
        [False, False, True, False]
        """
        earlier = np.arange(len(lags)) - lags
        return (lags > 0) & (earlier >= 0) & (self.objects == self.objects[earlier.clip(min=0)])


def temporality(targets: ArrayLike, messages: ArrayLike, lag: int) -> pd.DataFrame:
    """A row per message: its `uses`, the `repeats` among them of the target `lag` rounds earlier, the number of
    different `objects` that it stood for, and M as `percent`.

    >>> temporality([1, 2, 2, 2], [[5], [6], [7], [7]], lag=1)
      message  uses  repeats  objects  percent
    0    (5,)     1        0        1      0.0
    1    (6,)     1        0        1      0.0
    2    (7,)     2        2        1    100.0
    """
    talk = Talk(targets, messages)
    first_uses = np.unique(talk.words, return_index=True)[1]
    return pd.DataFrame(
        {
            "message": list(map(tuple, talk.messages[first_uses].tolist())),
            "uses": talk.uses,
            "repeats": talk.count(talk.is_repeat(lag)),
            "objects": talk.meanings,
            "percent": talk.m(lag),
        }
    )


def passes(evidence: Evidence, ablation: Ablation, lags: int) -> bool:
    """A log can pass at each of `lags` lags, so the level of both one-sided tests is divided among them."""
    return evidence.supported > 0 and max(evidence.held_out_p, ablation.ablation_p) < ALPHA / lags


def ablation_of(played: np.ndarray, shuffled: np.ndarray) -> Ablation:
    """McNemar's exact test: of the rounds on which shuffling mattered, those on which it hurt."""
    p = _at_least((played & ~shuffled).sum(), (played != shuffled).sum(), 0.5)
    return Ablation(len(played), int(played.sum()), int(shuffled.sum()), p)


def _at_least(successes: int, trials: int, chance: float) -> float:
    return float(bdtrc(successes - 1, trials, chance)) if successes else 1.0
