"""The eight environments. None of them enumerates the object space."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from refgames.temporal.settings import Game

ALWAYS_SAME_TIMES = 10


class Rounds(NamedTuple):
    candidates: np.ndarray
    """[rounds, distractors + 1, attributes], with values from 1."""
    position: np.ndarray
    """Where the target stands among them."""

    @property
    def targets(self) -> np.ndarray:
        return self.candidates[np.arange(len(self.position)), self.position]


def draw_rounds(environment: str, count: int, game: Game, repeat_chance: float, seed: int) -> Rounds:
    rng = np.random.default_rng(seed)
    chance = repeat_chance if environment.startswith("trg") else 0
    if environment.endswith("_walk"):
        return _walks(count, game, chance, rng)

    if environment == "never_same":
        targets = _distinct_objects(count, game, rng)
    elif environment == "always_same":
        targets = _distinct_objects(-(-count // ALWAYS_SAME_TIMES), game, rng).repeat(ALWAYS_SAME_TIMES, 0)[:count]
    else:
        targets = _objects(count, game, rng)[_origins(count, game.horizon, chance, rng)]

    def distractors(rows: np.ndarray) -> np.ndarray:
        return (
            _neighbours(targets[rows], game, rng) if environment.endswith("_hard") else _objects(len(rows), game, rng)
        )

    candidates = _fill(targets, distractors, game)
    rows, position = np.arange(count), rng.integers(game.distractors + 1, size=count)
    candidates[rows, 0], candidates[rows, position] = candidates[rows, position], targets
    return Rounds(candidates, position)


def temporal_labels(targets: np.ndarray, horizon: int) -> np.ndarray:
    """The distance to each target's latest earlier appearance, or 0 if that is beyond the horizon.

    >>> temporal_labels(np.array([[1], [2], [1], [1], [3], [2]]), horizon=3).tolist()
    [0, 0, 2, 1, 0, 0]
    """
    labels = np.zeros(len(targets), dtype=np.int64)
    for lag in range(horizon, 0, -1):
        labels[lag:][(targets[lag:] == targets[:-lag]).all(1)] = lag
    return labels


def _objects(count: int, game: Game, rng: Generator) -> np.ndarray:
    return rng.integers(1, game.values, (count, game.attributes), dtype=np.uint8, endpoint=True)


def _distinct_objects(count: int, game: Game, rng: Generator) -> np.ndarray:
    if count > game.values**game.attributes:
        raise ValueError(f"the game has fewer than {count} objects")
    found = _objects(0, game, rng)
    while len(found) < count:
        found = np.concatenate([found, _objects(count, game, rng)])
        found = found[np.sort(np.unique(found, axis=0, return_index=True)[1])]
    return found[:count]


def _origins(count: int, horizon: int, chance: float, rng: Generator) -> np.ndarray:
    """For each round, the round in which its target was drawn."""
    rounds = np.arange(count)
    lags = rng.integers(1, horizon, count, endpoint=True)
    origins = np.where((rng.random(count) < chance) & (lags <= rounds), rounds - lags, rounds)
    # A repeat may repeat a repeat. Each pass doubles how far back a round has been followed.
    while (origins != origins[origins]).any():
        origins = origins[origins]
    return origins


def _neighbours(objects: np.ndarray, game: Game, rng: Generator) -> np.ndarray:
    """Each object with exactly one attribute changed."""
    changed, rows = objects.copy(), np.arange(len(objects))
    attribute = rng.integers(game.attributes, size=len(rows))
    value = rng.integers(1, game.values, len(rows))
    changed[rows, attribute] = value + (value >= objects[rows, attribute])
    return changed


def _fill(first: np.ndarray, propose: Callable[[np.ndarray], np.ndarray], game: Game) -> np.ndarray:
    """Candidates that start with `first`. Each further one is proposed again, for the given rounds, until it is new."""
    # Padded so that eight attributes compare as one word.
    padded = np.zeros((game.distractors + 1, len(first), -(-game.attributes // 8) * 8), dtype=np.uint8)
    words, objects = padded.view(np.uint64), padded[..., : game.attributes]
    objects[0] = first
    for slot in range(1, len(objects)):
        rows = np.arange(len(first))
        while len(rows):
            objects[slot, rows] = propose(rows)
            rows = rows[(words[:slot, rows] == words[slot, rows]).all(2).any(0)]
    return np.ascontiguousarray(objects.swapaxes(0, 1))


def _walks(count: int, game: Game, chance: float, rng: Generator) -> Rounds:
    """The Hard environments behind the published numbers: the candidates of a round lie along a random walk."""
    walkers = _objects(count, game, rng)

    def walk_on(rows: np.ndarray) -> np.ndarray:
        attribute = rng.integers(game.attributes, size=len(rows))
        walkers[rows, attribute] = rng.integers(1, game.values, len(rows), endpoint=True)
        return walkers[rows]

    fresh = Rounds(_fill(walkers.copy(), walk_on, game), rng.integers(game.distractors + 1, size=count))
    # A repeated target takes the place of the walk's own, unless the walk happens to hold it already.
    targets = fresh.targets[_origins(count, game.horizon, chance, rng)]
    present = (fresh.candidates == targets[:, None]).all(2)
    position = np.where(present.any(1), present.argmax(1), fresh.position)
    fresh.candidates[np.arange(count), position] = targets
    return Rounds(fresh.candidates, position)
