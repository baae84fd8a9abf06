"""Objects, and the rounds that are drawn from them."""

import numpy as np
import pytest
from plain_lags import temporal_labels

from refgames import UserError
from refgames.signalling import Attributes, Environment, Game, Vectors, World
from refgames.signalling.objectives import Batch


def test_targets_follow_the_power_law_and_distractors_do_not():
    rounds = World(Attributes(4, power=1), distractors=1).draw(50_000, 0)
    assert np.bincount(rounds.targets[:, 0])[1:] / 50_000 == pytest.approx(np.array([12, 6, 4, 3]) / 25, abs=0.01)
    others = rounds.candidates[np.arange(50_000), 1 - rounds.position][rounds.targets == 1]
    assert np.bincount(others)[2:] / len(others) == pytest.approx([1 / 3] * 3, abs=0.01)


@pytest.mark.parametrize("values", [(5, 5), (300, 4), (8,) * 8])
@pytest.mark.parametrize("held_out", [4, lambda objects: objects[:, 0] == objects[:, 1]])
def test_held_out_combinations_never_come_up_in_training_and_every_value_does(values, held_out):
    world = World(Attributes(*values, held_out=held_out), distractors=2)
    training, test = world.draw(3000, 0), world.draw(300, 0, held_out=True)
    seen, unseen = {*map(tuple, training.candidates.reshape(-1, len(values)))}, {*map(tuple, test.targets)}
    assert not seen & unseen
    assert world.objects.is_held_out(test.candidates.reshape(-1, len(values))).mean() < 0.6  # distractors are any
    assert [len(set(column)) for column in zip(*seen, strict=True)] == list(values)
    assert {len({*map(tuple, shown)}) for shown in (*training.candidates, *test.candidates)} == {3}


def test_objects_are_seen_as_one_hot_values_or_as_their_vectors_and_an_empty_past_as_nothing():
    assert Attributes(3, 2).see(np.array([[2, 1], [0, 0]])).tolist() == [[0, 1, 0, 1, 0], [0] * 5]
    vectors = Vectors([[1, 2], [3, 4], [5, 6]], held_out=[False, True, False])
    assert vectors.see(np.array([[3], [0]])).tolist() == [[5, 6], [0, 0]]
    assert [World(vectors).each_once(side).targets.tolist() for side in (False, True)] == [[[1], [3]], [[2]]]


@pytest.mark.parametrize(
    "world", [Environment("trg", Game()), World(Vectors(np.eye(400)), 3, horizon=8, repeat_chance=0.5, lures=2)]
)
def test_a_batch_has_the_lags_and_the_distractors_of_its_rounds(world):
    batch = Batch.of(rounds := world.draw(300, 0), world)
    assert batch.lag.tolist() == temporal_labels(rounds.targets, 8).tolist()
    assert 0.4 < (batch.lag > 0).float().mean() < 0.6
    others = [np.delete(shown, place, 0) for shown, place in zip(rounds.candidates, rounds.position, strict=True)]
    assert batch.distractors.tolist() == world.see(np.array(others)).tolist()


@pytest.mark.parametrize(
    ("mistake", "mend"),
    [
        (lambda: Attributes([8, 4]), r"as in Attributes\(8, 4\)"),
        (lambda: Attributes(8, 4, held_out=0.2), "5 for one object in five"),
        (lambda: Environment("trg", Game()).each_once(), "in its own way"),
        (lambda: Vectors([1, 2]), r"\[objects, features\]"),
        (lambda: Vectors([[1, np.nan]]), "finite"),
        (lambda: World(np.eye(3)), r"use Attributes\(…\) or Vectors"),
        (lambda: World(Attributes(3), repeat_chance=0.5), "give the world a horizon"),
        (lambda: World(Attributes(3), distractors=3).draw(1, 0), "needs 4 of the objects, but 3 are left"),
        (lambda: World(Attributes(*[9] * 9)).draw(1, 0, held_out=True), "but 0 are held out"),
        (lambda: World(Attributes(*[9] * 9, power=1)).draw(1, 0), "too many to list or to rank"),
        (lambda: World(Vectors(np.eye(3), held_out=[0, 1])).draw(1, 0), "true or false for each of the 3"),
    ],
)
def test_a_mistake_names_its_mend(mistake, mend):
    with pytest.raises(UserError, match=mend):
        mistake()
