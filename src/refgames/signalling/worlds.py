"""What a game is about: its objects, and the rounds that are drawn from them.

An object is a row of whole numbers from 1, and agents see it as a vector of features.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from refgames.runtime.errors import UserError

MOST_LISTED = 2**22
Side = bool | Literal["validation"]
"""Which objects are meant: those of training (False), those that are held out (True), or those for validation."""
Marks = int | Callable | ArrayLike
_SIDES: dict[Any, str] = {
    False: "left for training",
    True: "held out",
    "validation": "kept for validation",
    None: "there",
}


class Rounds(NamedTuple):
    """Rounds of a game: the candidates of each, and where its target stands."""

    candidates: np.ndarray
    """[rounds, distractors + 1, attributes]."""
    position: np.ndarray
    """Where the target stands among them."""
    past: np.ndarray | None = None
    """[rounds, horizon, attributes]: the earlier targets, the latest first. Before the first round, values are 0."""
    messages: np.ndarray | None = None
    """What was said, if the rounds come from a record."""

    @property
    def targets(self) -> np.ndarray:
        return self.candidates[np.arange(len(self.position)), self.position]

    def take(self, rows: np.ndarray | slice) -> "Rounds":
        return Rounds._make(None if part is None else part[rows] for part in self)

    def batches(self, size: int) -> list["Rounds"]:
        """The rounds in their order, so many at a time."""
        return [self.take(slice(start, start + size)) for start in range(0, len(self.position), size)]


class Attributes:
    """Objects that are all combinations of some values, as `Attributes(8, 4)` has 8 colours and 4 shapes.

    An object is a row of whole numbers from 1. Agents see each value as one-hot, which is a 1 among zeros, or with
    `one_hot=False` as a number.

    With a `power`, the n-th object is a target in proportion to n ** -power. Distractors stay equally likely.

    `held_out` keeps objects from training. The number 5 takes those whose values add up to a multiple of 5. It may also
    be a function that marks objects, such as `lambda objects: objects[:, 0] == objects[:, 1]`, or a truth value for
    each object. With `Attributes`, a held-out target's distractors are any objects, since among the few held-out ones a
    single attribute could give it away. With `Vectors` and `Images`, they are held out too.

    `validation` keeps further objects, by which a training can be stopped or chosen. It marks them as `held_out` does,
    but a number takes those whose values add up to one more than a multiple of it.
    """

    is_tested_apart = False
    """Whether a held-out target's distractors are held out too. Among those, one attribute may give it away."""

    validation: Any = 0

    def __init__(
        self, *values: int, one_hot: bool = True, power: float = 0, held_out: Marks = 0, validation: Marks = 0
    ) -> None:
        if not values or not all(isinstance(count, int | np.integer) and count > 0 for count in values):
            raise UserError(f"Attributes{values} has no objects: give each attribute's values, as in Attributes(8, 4)")
        for name, marks in {"held_out": held_out, "validation": validation}.items():
            if isinstance(marks, float) or (isinstance(marks, int) and marks != 0 and marks < 2):
                raise UserError(f"{name} is {marks}: give a whole number from 2, such as 5 for one object in five")
        self.validation = validation
        self.values, self.one_hot, self.power, self.held_out = values, one_hot, power, held_out
        self.count, self.dtype = math.prod(map(int, values)), np.min_scalar_type(max(values))
        self.features = sum(values) if one_hot else len(values)
        self.square_length = float(
            len(values) if one_hot else sum((count + 1) * (2 * count + 1) / 6 for count in values)
        )
        """Of an object's features, on average. It serves to scale weights."""

    def every(self) -> np.ndarray:
        """All objects, from the most frequent. The last attribute changes fastest."""
        if self.count > MOST_LISTED:
            raise UserError(f"{self.count:,} objects are too many to list or to rank: use at most {MOST_LISTED:,}")
        return np.indices(self.values, self.dtype).reshape(len(self.values), -1).T + 1

    def is_held_out(self, objects: np.ndarray) -> np.ndarray:
        """With a number, those whose values add up to a multiple of it, which spreads them over all values."""
        return self._marked(objects, "held_out", remainder=0)

    def are_on(self, side: Side | None, objects: np.ndarray) -> np.ndarray:
        """With None, all are. An object that is held out never serves for validation."""
        if side is None:
            return np.ones(len(objects), bool)
        held_out = self.is_held_out(objects)
        if side not in (False, "validation"):
            return held_out
        return ~held_out & (self._marked(objects, "validation", remainder=1) == bool(side))

    def _marked(self, objects: np.ndarray, name: str, remainder: int) -> np.ndarray:
        if callable(marks := getattr(self, name)):
            return np.asarray(marks(objects.astype(np.int64)), dtype=bool)
        if isinstance(marks, int | np.integer):
            return objects.sum(-1) % marks == remainder if marks else np.zeros(objects.shape[:-1], bool)
        marks = np.asarray(marks)
        if marks.shape != (self.count,) or marks.dtype != bool:
            raise UserError(f"{name} should be true or false for each of the {self.count:,} objects")
        return marks.reshape(self.values)[tuple(np.moveaxis(objects - 1, -1, 0))]

    def supply(self, held_out: Side | None) -> float:
        """How many objects can be drawn. Too many to list count as infinitely many."""
        if self.count <= MOST_LISTED:
            return len(self._pools[held_out][0])
        return math.inf if self.are_on(held_out, self._any(100_000, np.random.default_rng(0))).any() else 0

    def draw(self, count: int, rng: Generator, held_out: Side | None = False, evenly: bool = False) -> np.ndarray:
        """Draws from the objects for training, from those that are held out, or with None, from all."""
        if self.count <= MOST_LISTED or self.power:
            objects, shares_so_far = self._pools[held_out]
            chosen = rng.integers(len(objects), size=count) if evenly else shares_so_far.searchsorted(rng.random(count))
            return objects[chosen]
        objects, rows = self._any(count, rng), np.arange(count)
        while len(rows := rows[~self.are_on(held_out, objects[rows])]):
            objects[rows] = self._any(len(rows), rng)
        return objects

    def see(self, objects: np.ndarray) -> np.ndarray:
        """Turns objects[..., attributes] into features[..., features]. The value 0, of an empty past, sets nothing."""
        if not self.one_hot:
            return objects.astype(np.float32)
        places = np.maximum(objects.astype(np.int64) - 1, 0) + np.cumsum([0, *self.values[:-1]])
        features = np.zeros((*objects.shape[:-1], self.features), np.float32)
        np.put_along_axis(features, places, objects > 0, -1)
        return features

    def _any(self, count: int, rng: Generator) -> np.ndarray:
        return rng.integers(1, self.values, (count, len(self.values)), endpoint=True).astype(self.dtype)

    @cached_property
    def _pools(self) -> dict[Any, tuple[np.ndarray, np.ndarray]]:
        """For each value of `held_out`, the objects with their cumulative chances."""
        objects, weights = self.every(), np.arange(1.0, self.count + 1) ** -self.power
        pools = {}
        for side in _SIDES:
            fits = self.are_on(side, objects)
            total = weights[fits].cumsum()
            pools[side] = objects[fits], total / total[-1:]
        return pools


class Vectors(Attributes):
    """Each row of an array is an object, which goes by its number, from 1. `held_out` may also mark the rows."""

    is_tested_apart = True

    def __init__(
        self,
        vectors: ArrayLike,
        power: float = 0,
        held_out: Marks = 0,
        names: Sequence[str] = (),
        validation: Marks = 0,
    ) -> None:
        rows = np.asarray(vectors, np.float32)
        if rows.ndim != 2 or not rows.size or not np.isfinite(rows).all():
            raise UserError(f"Vectors needs finite numbers of the shape [objects, features], not {list(rows.shape)}")
        super().__init__(len(rows), power=power, held_out=held_out, validation=validation)
        self._table, self.features, self.names = np.pad(rows, ((1, 0), (0, 0))), rows.shape[1], names
        self.square_length = float(np.square(rows).sum(1).mean())

    def see(self, objects: np.ndarray) -> np.ndarray:
        return self._table[objects[..., 0]]


class Images(Attributes):
    """Each item of an array or a data set is an object, which is read only when a batch shows it.

    So a memory map, or a `Dataset` that loads files, may hold more than fits in memory. Bytes are scaled to 0 to 1.

    Of a tuple, the first part is the image. Its axes stay as they are.
    """

    is_tested_apart = True

    def __init__(self, items: Any, names: Sequence[str] = (), **options: Any) -> None:
        if isinstance(items, str | PathLike):
            raise UserError("Images takes an array or a Dataset: for a folder, use Photographs(path=…, pixels=True)")
        super().__init__(len(items), **options)
        self.items, self.names = items, names
        self.features = self._item(1).size

    def see(self, objects: np.ndarray) -> np.ndarray:
        numbers, places = np.unique(objects[..., 0], return_inverse=True)
        return np.stack([*map(self._item, numbers.tolist())])[places.reshape(objects.shape[:-1])]

    def _item(self, number: int) -> np.ndarray:
        """An item that is a tuple has its label after the image. The object 0, of an empty past, is black."""
        item = self.items[max(number - 1, 0)]
        pixels = np.asarray(item[0] if isinstance(item, tuple) else item)
        return pixels.astype(np.float32) * (bool(number) / (255 if pixels.dtype == np.uint8 else 1))


@dataclass(frozen=True)
class World:
    """Draws rounds from some objects.

    With the `repeat_chance`, a target is one of the last `horizon`. `lures` distractors come from those too.

    Agents see an object as a vector of `features` numbers. `play` takes `each_once()` in the place of a number of
    rounds. For other rounds, subclass this, and have `draw` return `Rounds(candidates, position)`.
    """

    objects: Attributes
    distractors: int = 0
    horizon: int = 0
    repeat_chance: float = 0
    lures: int = 0

    def __post_init__(self) -> None:
        if not isinstance(self.objects, Attributes):
            raise UserError(f"a world's objects are {type(self.objects).__name__}: use Attributes(…) or Vectors(…)")
        if (self.repeat_chance or self.lures) and not self.horizon:
            raise UserError("repeats and lures come from the past: give the world a horizon, such as 8")

    @property
    def features(self) -> int:
        return self.objects.features

    def see(self, objects: np.ndarray) -> np.ndarray:
        return self.objects.see(objects)

    def draw(self, count: int, seed: int, held_out: Side = False) -> Rounds:
        """Consecutive rounds, either without any object that is held out, or with such a one as each target."""
        self._check_supply(held_out)
        rng = np.random.default_rng(seed)
        targets = self.objects.draw(count, rng, held_out)
        if self.horizon:
            targets = targets[origins(count, self.horizon, self.repeat_chance, rng)]
        return self._around(targets, rng, held_out)

    def each_once(self, held_out: Side = False) -> Rounds:
        """A round for each object of training, or for each that is held out, from the most frequent."""
        if type(self).draw is not World.draw:
            raise UserError("this world draws rounds in its own way: give `play` a number of them")
        self._check_supply(held_out)
        objects = self.objects.every()
        return self._around(objects[self.objects.are_on(held_out, objects)], np.random.default_rng(0), held_out)

    def _of_distractors(self, held_out: Side) -> Side | None:
        return None if held_out and not self.objects.is_tested_apart else held_out

    def _check_supply(self, held_out: Side) -> None:
        if held_out not in _SIDES or (held_out == "validation" and not np.any(self.objects.validation)):
            raise UserError(f'held_out is {held_out!r}: use True, or "validation" with objects that have `validation`')
        for side, needed in ((held_out, 1), (self._of_distractors(held_out), self.distractors + 1)):
            if (supply := self.objects.supply(side)) < needed:
                raise UserError(
                    f"a round needs {needed} of the objects, but {supply} are {_SIDES[side]}: see `held_out`"
                )

    def _around(self, targets: np.ndarray, rng: Generator, held_out: Side) -> Rounds:
        """Where the past has too few other objects for the lures, new ones take their places."""
        past, taken = past_of(targets, self.horizon), np.zeros(len(targets), dtype=np.int64)
        offered, available = _distinct_others(targets, past, rng)

        def propose(rows: np.ndarray) -> np.ndarray:
            # Lures differ from the target and from each other, so none is refused and asked for again.
            proposed = self.objects.draw(len(rows), rng, self._of_distractors(held_out), evenly=True)
            luring = taken[rows] < np.minimum(available[rows], self.lures)
            proposed[luring] = offered[rows[luring], taken[rows[luring]]]
            taken[rows[luring]] += 1
            return proposed

        return shuffled(fill(targets, propose, self.distractors), rng)._replace(past=past if self.horizon else None)


def past_of(targets: np.ndarray, horizon: int) -> np.ndarray:
    """
    >>> past_of(np.array([[5], [6], [7]]), horizon=2)[..., 0].tolist()
    [[0, 0], [5, 0], [6, 5]]
    """
    padded = np.pad(targets, ((horizon, 0), (0, 0)))
    return padded[horizon + np.arange(len(targets))[:, None] - np.arange(1, horizon + 1)]


def lags_of(targets: np.ndarray, past: np.ndarray) -> np.ndarray:
    """How many rounds ago each target last came up, or 0 if its past does not hold it.

    >>> targets = np.array([[1], [2], [1], [1], [3], [2]])
    >>> lags_of(targets, past_of(targets, horizon=3)).tolist()
    [0, 0, 2, 1, 0, 0]
    """
    same = (past == targets[:, None]).all(2)
    return (same.argmax(1) + 1) * same.any(1)


def origins(count: int, horizon: int, chance: float, rng: Generator) -> np.ndarray:
    """For each round, the round in which its target was drawn."""
    rounds = np.arange(count)
    lags = rng.integers(1, horizon, count, endpoint=True)
    drawn = np.where((rng.random(count) < chance) & (lags <= rounds), rounds - lags, rounds)
    # A repeat may repeat a repeat. Each pass doubles how far back a round has been followed.
    while (drawn != drawn[drawn]).any():
        drawn = drawn[drawn]
    return drawn


def fill(first: np.ndarray, propose: Callable[[np.ndarray], np.ndarray], distractors: int) -> np.ndarray:
    """Candidates that start with `first`. Each further one is proposed again, for the given rounds, until it is new."""
    # Padded so that eight bytes compare as one word.
    attributes, in_a_word = first.shape[1], 8 // first.itemsize
    padded = np.zeros((distractors + 1, len(first), -(-attributes // in_a_word) * in_a_word), dtype=first.dtype)
    words, objects = padded.view(np.uint64), padded[..., :attributes]
    objects[0] = first
    for slot in range(1, len(objects)):
        rows = np.arange(len(first))
        while len(rows):
            objects[slot, rows] = propose(rows)
            rows = rows[(words[:slot, rows] == words[slot, rows]).all(2).any(0)]
    return np.ascontiguousarray(objects.swapaxes(0, 1))


def shuffled(candidates: np.ndarray, rng: Generator) -> Rounds:
    """The first candidate is the target. Distractors may be of several kinds, whose order would give it away."""
    order = rng.permuted(np.indices(candidates.shape[:2])[1], axis=1)
    return Rounds(np.take_along_axis(candidates, order[..., None], 1), order.argmin(1))


def _distinct_others(targets: np.ndarray, past: np.ndarray, rng: Generator) -> tuple[np.ndarray, np.ndarray]:
    """Each past with its usable objects first, in a random order, and how many those are."""
    usable = past.any(2) & (past != targets[:, None]).any(2)
    for lag in range(1, past.shape[1]):
        usable[:, lag] &= (past[:, :lag] != past[:, lag, None]).any(2).all(1)
    order = np.argsort(rng.random(usable.shape) + ~usable, 1)
    return np.take_along_axis(past, order[..., None], 1), usable.sum(1)
