"""Rounds that carry their own past, with recent targets among the distractors."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from refgames.signalling.environments import any_objects, fill, origins, shuffled
from refgames.signalling.feedback.settings import FeedbackGame
from refgames.signalling.settings import Game


class Episodes(NamedTuple):
    """A round holds all that its agents remember, so rounds can be played in any order."""

    target: np.ndarray
    past: np.ndarray
    """[rounds, horizon, attributes], the latest first. Before the first round, all values are 0."""
    candidates: np.ndarray
    position: np.ndarray


def draw_episodes(count: int, game: FeedbackGame, lures: int, seed: int, unseen: bool = False) -> Episodes:
    """Consecutive rounds, either without any object that `is_unseen`, or with no others.

    A lure is a distractor from the past. Where the past has too few other objects, a new one takes its place.
    """
    rng = np.random.default_rng(seed)
    targets = _objects(count, game, unseen, rng)[origins(count, game.horizon, game.repeat_chance, rng)]
    past = past_of(targets, game.horizon)
    offered, available = _distinct_others(targets, past, rng)
    taken = np.zeros(count, dtype=np.int64)

    def propose(rows: np.ndarray) -> np.ndarray:
        # Lures differ from the target and from each other, so none is refused and asked for again.
        proposed, luring = _objects(len(rows), game, unseen, rng), taken[rows] < np.minimum(available[rows], lures)
        proposed[luring] = offered[rows[luring], taken[rows[luring]]]
        taken[rows[luring]] += 1
        return proposed

    return Episodes(targets, past, *shuffled(fill(targets, propose, game), rng))


def past_of(targets: np.ndarray, horizon: int) -> np.ndarray:
    """
    >>> past_of(np.array([[5], [6], [7]]), horizon=2)[..., 0].tolist()
    [[0, 0], [5, 0], [6, 5]]
    """
    padded = np.pad(targets, ((horizon, 0), (0, 0)))
    return padded[horizon + np.arange(len(targets))[:, None] - np.arange(1, horizon + 1)]


def is_unseen(objects: np.ndarray, game: Game) -> np.ndarray:
    """One object in `game.values` is kept from training. No value, or part of an object, is kept from it."""
    return objects.sum(-1) % game.values == 0


def _objects(count: int, game: Game, unseen: bool, rng: Generator) -> np.ndarray:
    """The last attribute is chosen to give the sum its remainder."""
    objects = any_objects(count, game, rng)
    remainder = 0 if unseen else rng.integers(1, game.values, count)
    objects[:, -1] = (remainder - objects[:, :-1].sum(1, dtype=np.int64) - 1) % game.values + 1
    return objects


def _distinct_others(targets: np.ndarray, past: np.ndarray, rng: Generator) -> tuple[np.ndarray, np.ndarray]:
    """Each past with its usable objects first, in a random order, and how many those are."""
    usable = past.any(2) & (past != targets[:, None]).any(2)
    for lag in range(1, past.shape[1]):
        usable[:, lag] &= (past[:, :lag] != past[:, lag, None]).any(2).all(1)
    order = np.argsort(rng.random(usable.shape) + ~usable, 1)
    return np.take_along_axis(past, order[..., None], 1), usable.sum(1)
