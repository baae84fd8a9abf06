"""A pair at play, and again with one thing changed for its receiver."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from refgames.signalling.feedback.rounds import draw_episodes, past_of
from refgames.signalling.feedback.runs import FeedbackRun
from refgames.signalling.feedback.settings import FeedbackGame
from refgames.signalling.records import Log

_ROUNDS_AT_ONCE = 500


class Players(Protocol):
    def speak(self, target: np.ndarray, past: np.ndarray) -> np.ndarray:
        """Messages [rounds, length], with 0 from their ends on."""

    def choose(self, message: np.ndarray, past: np.ndarray, candidates: np.ndarray) -> np.ndarray:
        """The position of each round's choice."""


def play(players: Players, run: FeedbackRun, game: FeedbackGame, count: int, unseen: bool = False) -> Log:
    environment = "unseen" if unseen else "usual"
    target, past, candidates, position = draw_episodes(count, game, run.lures, run.stream("test", environment), unseen)
    message = _in_parts(players.speak, target, past)
    rng = np.random.default_rng(run.stream("controls", environment))

    def correct(heard: np.ndarray = message, remembered: np.ndarray = past) -> np.ndarray:
        return _in_parts(players.choose, heard, remembered, candidates) == position

    order = rng.permutation(count)
    lags = rng.permuted(np.tile(np.arange(game.horizon), (count, 1)), axis=1)
    under = {
        "other_history": correct(remembered=np.roll(past, count // 2, 0)),
        "scrambled": correct(remembered=np.take_along_axis(past, lags[..., None], 1)),
        "deaf": correct(heard=np.roll(message, count // 2, 0)),
    }
    # The temporal study's ablation: the same rounds in a random order, each with its own message and candidates.
    shuffled = correct(remembered=past_of(target[order], game.horizon)[np.argsort(order)])
    return Log(run, environment, True, target, message, correct(), shuffled, under)


def _in_parts(work: Callable[..., np.ndarray], *arrays: np.ndarray) -> np.ndarray:
    starts = range(0, len(arrays[0]), _ROUNDS_AT_ONCE)
    return np.concatenate([work(*(each[start : start + _ROUNDS_AT_ONCE] for each in arrays)) for start in starts])
