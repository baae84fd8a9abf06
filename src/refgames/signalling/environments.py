"""The eight built-in environments, none of which enumerates the object space, and a user's own."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from refgames.config.plugins import blaming, expect_shape, is_plug_in, load_plug_in
from refgames.runtime.errors import UserError
from refgames.signalling.settings import Game
from refgames.signalling.worlds import Attributes, Rounds, Side, World, fill, origins, past_of, shuffled

ALWAYS_SAME_TIMES = 10


class Recipe(NamedTuple):
    label: str
    draw: Callable[[int, Game, float, Generator], Rounds]
    repeats: bool = False
    """Whether it takes the repetition chance."""


class Environment(World):
    """An environment of the temporal study, as a world for `fit` and `play`."""

    def __init__(self, name: str, game: Game, repeat_chance: float = 0.5) -> None:
        objects = Attributes(*[game.values] * game.attributes, one_hot=False)
        super().__init__(objects, game.distractors, game.horizon, repeat_chance)
        self.name, self.game = name, game

    def draw(self, count: int, seed: int, held_out: Side = False) -> Rounds:
        if held_out:
            raise UserError(f"the environment {self.name} holds no objects out: use a World that does")
        rounds = draw_rounds(self.name, count, self.game, self.repeat_chance, seed)
        return rounds._replace(past=past_of(rounds.targets, self.horizon))


def draw_rounds(environment: str, count: int, game: Game, repeat_chance: float, seed: int) -> Rounds:
    """`environment` is one of `ENVIRONMENTS`, or a plug-in."""
    rng = np.random.default_rng(seed)
    if is_plug_in(environment):
        with blaming(environment):
            return _own_rounds(load_plug_in(environment)(count, game, repeat_chance, rng), count, game, rng)
    if environment not in ENVIRONMENTS:
        raise UserError(f"{environment!r} is no environment: use one of {', '.join(ENVIRONMENTS)}, or module:name")
    _, draw, repeats = ENVIRONMENTS[environment]
    return draw(count, game, repeat_chance if repeats else 0, rng)


def temporal_labels(targets: np.ndarray, horizon: int) -> np.ndarray:
    """The distance to each target's latest earlier appearance, or 0 if that is beyond the horizon.

    >>> temporal_labels(np.array([[1], [2], [1], [1], [3], [2]]), horizon=3).tolist()
    [0, 0, 2, 1, 0, 0]
    """
    labels = np.zeros(len(targets), dtype=np.int64)
    for lag in range(horizon, 0, -1):
        labels[lag:][(targets[lag:] == targets[:-lag]).all(1)] = lag
    return labels


def _always_same(count: int, game: Game, _: float, rng: Generator) -> Rounds:
    distinct = _distinct_objects(-(-count // ALWAYS_SAME_TIMES), game, rng)
    return _among_any(distinct.repeat(ALWAYS_SAME_TIMES, 0)[:count], game, rng)


def _never_same(count: int, game: Game, _: float, rng: Generator) -> Rounds:
    return _among_any(_distinct_objects(count, game, rng), game, rng)


def _repeating(among: Callable[..., Rounds], count: int, game: Game, chance: float, rng: Generator) -> Rounds:
    return among(any_objects(count, game, rng)[origins(count, game.horizon, chance, rng)], game, rng)


def _among_any(targets: np.ndarray, game: Game, rng: Generator) -> Rounds:
    return _placed(fill(targets, lambda rows: any_objects(len(rows), game, rng), game.distractors), rng)


def _among_neighbours(targets: np.ndarray, game: Game, rng: Generator) -> Rounds:
    return _placed(fill(targets, lambda rows: _neighbours(targets[rows], game, rng), game.distractors), rng)


def _placed(candidates: np.ndarray, rng: Generator) -> Rounds:
    """Move each round's first candidate, which is its target, to a random position."""
    rows, position = np.arange(len(candidates)), rng.integers(candidates.shape[1], size=len(candidates))
    candidates[rows, 0], candidates[rows, position] = candidates[rows, position], candidates[rows, 0]
    return Rounds(candidates, position)


def _own_rounds(drawn: Any, count: int, game: Game, rng: Generator) -> Rounds:
    if not isinstance(drawn, tuple):
        return _among_any(_own_objects("the targets", drawn, game, rounds=count), game, rng)
    if len(drawn) != 2:
        raise UserError(f"it returned {len(drawn)} things: return targets, or (targets, distractors)")
    targets = _own_objects("the targets", drawn[0], game, rounds=count)[:, None]
    distractors = _own_objects("the distractors", drawn[1], game, rounds=count, distractors=game.distractors)
    if (distractors == targets).all(2).any():
        raise UserError("a distractor equals its round's target: draw such a one again")
    return shuffled(np.hstack([targets, distractors]), rng)


def _own_objects(what: str, given: Any, game: Game, **axes: int) -> np.ndarray:
    objects = np.asarray(given)
    expect_shape(what, objects, **axes, attributes=game.attributes)
    if (wrong := objects[~np.isin(objects, np.arange(1, game.values + 1))]).size:
        raise UserError(f"{what} hold {wrong[0]}: use whole numbers from 1 to game.values, here {game.values}")
    return objects.astype(np.uint8)


def any_objects(count: int, game: Game, rng: Generator) -> np.ndarray:
    return rng.integers(1, game.values, (count, game.attributes), dtype=np.uint8, endpoint=True)


def _distinct_objects(count: int, game: Game, rng: Generator) -> np.ndarray:
    if count > game.values**game.attributes:
        raise ValueError(f"the game has fewer than {count} objects")
    found = any_objects(0, game, rng)
    while len(found) < count:
        found = np.concatenate([found, any_objects(count, game, rng)])
        found = found[np.sort(np.unique(found, axis=0, return_index=True)[1])]
    return found[:count]


def _neighbours(objects: np.ndarray, game: Game, rng: Generator) -> np.ndarray:
    """Each object with exactly one attribute changed."""
    changed, rows = objects.copy(), np.arange(len(objects))
    attribute = rng.integers(game.attributes, size=len(rows))
    value = rng.integers(1, game.values, len(rows))
    changed[rows, attribute] = value + (value >= objects[rows, attribute])
    return changed


def _walks(count: int, game: Game, chance: float, rng: Generator) -> Rounds:
    """The Hard environments behind the published numbers: the candidates of a round lie along a random walk."""
    walkers = any_objects(count, game, rng)

    def walk_on(rows: np.ndarray) -> np.ndarray:
        attribute = rng.integers(game.attributes, size=len(rows))
        walkers[rows, attribute] = rng.integers(1, game.values, len(rows), endpoint=True)
        return walkers[rows]

    fresh = Rounds(fill(walkers.copy(), walk_on, game.distractors), rng.integers(game.distractors + 1, size=count))
    # A repeated target takes the place of the walk's own, unless the walk happens to hold it already.
    targets = fresh.targets[origins(count, game.horizon, chance, rng)]
    present = (fresh.candidates == targets[:, None]).all(2)
    position = np.where(present.any(1), present.argmax(1), fresh.position)
    fresh.candidates[np.arange(count), position] = targets
    return Rounds(fresh.candidates, position)


ENVIRONMENTS = {
    "always_same": Recipe("Always Same", _always_same),
    "never_same": Recipe("Never Same", _never_same),
    "rg": Recipe("RG", partial(_repeating, _among_any)),
    "rg_hard": Recipe("RG Hard", partial(_repeating, _among_neighbours)),
    "trg": Recipe("TRG", partial(_repeating, _among_any), repeats=True),
    "trg_hard": Recipe("TRG Hard", partial(_repeating, _among_neighbours), repeats=True),
    "rg_hard_walk": Recipe("RG Hard walk", _walks),
    "trg_hard_walk": Recipe("TRG Hard walk", _walks, repeats=True),
}
