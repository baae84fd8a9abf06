"""The eight built-in environments, none of which enumerates the object space, and a user's own."""

from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from refgames.config.plugins import blaming, expect_shape, is_plug_in, load_plug_in
from refgames.runtime.errors import UserError
from refgames.signalling.settings import Game
from refgames.signalling.worlds import Attributes, Rounds, Side, World, fill, origins, past_of, shuffled


class Recipe(NamedTuple):
    """How a built-in environment draws its rounds."""

    label: str
    repeats: bool = False
    """Whether it takes the repetition chance."""
    distractors: str = "any"
    """Any objects, the target's "neighbours", or the steps of a "walk"."""
    times: int = 0
    """If it is set, each target comes up so many times in a row, and never again."""


ENVIRONMENTS = {
    "always_same": Recipe("Always Same", times=10),
    "never_same": Recipe("Never Same", times=1),
    "rg": Recipe("RG"),
    "rg_hard": Recipe("RG Hard", distractors="neighbours"),
    "trg": Recipe("TRG", repeats=True),
    "trg_hard": Recipe("TRG Hard", repeats=True, distractors="neighbours"),
    "rg_hard_walk": Recipe("RG Hard walk", distractors="walk"),
    "trg_hard_walk": Recipe("TRG Hard walk", repeats=True, distractors="walk"),
}


class Environment(World):
    """An environment of the temporal study, as a world for `fit` and `play`.

    For example, `Environment("trg_hard", Game())`.
    """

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
    _, repeats, distractors, times = ENVIRONMENTS[environment]
    chance = repeat_chance if repeats else 0
    if distractors == "walk":
        return _walks(count, game, chance, rng)
    if times:
        targets = _distinct_objects(-(-count // times), game, rng).repeat(times, 0)[:count]
    else:
        targets = _any_objects(count, game, rng)[origins(count, game.horizon, chance, rng)]
    return _around(targets, game, rng, is_hard=distractors == "neighbours")


def _around(targets: np.ndarray, game: Game, rng: Generator, is_hard: bool = False) -> Rounds:
    """Puts each target at a random position among distractors. Hard ones differ from it in exactly one attribute."""

    def propose(rows: np.ndarray) -> np.ndarray:
        if not is_hard:
            return _any_objects(len(rows), game, rng)
        neighbours, attribute = targets[rows], rng.integers(game.attributes, size=len(rows))
        value = rng.integers(1, game.values, len(rows))
        neighbours[np.arange(len(rows)), attribute] = value + (value >= targets[rows, attribute])
        return neighbours

    candidates = fill(targets, propose, game.distractors)
    rows, position = np.arange(len(targets)), rng.integers(game.distractors + 1, size=len(targets))
    candidates[:, 0] = candidates[rows, position]
    candidates[rows, position] = targets
    return Rounds(candidates, position)


def _own_rounds(drawn: Any, count: int, game: Game, rng: Generator) -> Rounds:
    if not isinstance(drawn, tuple):
        return _around(_own_objects("the targets", drawn, game, rounds=count), game, rng)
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


def _any_objects(count: int, game: Game, rng: Generator) -> np.ndarray:
    return rng.integers(1, game.values, (count, game.attributes), dtype=np.uint8, endpoint=True)


def _distinct_objects(count: int, game: Game, rng: Generator) -> np.ndarray:
    if count > game.values**game.attributes:
        raise ValueError(f"the game has fewer than {count} objects")
    found = _any_objects(0, game, rng)
    while len(found) < count:
        found = np.concatenate([found, _any_objects(count, game, rng)])
        found = found[np.sort(np.unique(found, axis=0, return_index=True)[1])]
    return found[:count]


def _walks(count: int, game: Game, chance: float, rng: Generator) -> Rounds:
    """The Hard environments behind the published numbers: the candidates of a round lie along a random walk."""
    walkers = _any_objects(count, game, rng)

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
