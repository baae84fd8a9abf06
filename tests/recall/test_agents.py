"""Rounds with a past, the channel that ends, and the training of a pair."""

import signal

import numpy as np
import pytest
import torch

from refgames.signalling.learning.together import Together
from refgames.signalling.objectives import Batch, Turn
from refgames.signalling.remembering import PickAtAnyEnd
from refgames.signalling.settings import RememberingAgents
from refgames.signalling.worlds import World
from refgames.storage.checkpoints import Checkpoints
from refgames.studies.recall.settings import FeedbackGame, FeedbackRun, Schedule
from refgames.studies.recall.stages import Objects, RecallPair
from refgames.studies.recall.stages import train as train_run

GAME = FeedbackGame(attributes=4, values=5, distractors=5, horizon=4)
AGENTS = RememberingAgents(hidden=8, vocabulary=5)


def run_with(memory):
    return FeedbackRun(memory, 2, 3, 0.1, 0)


def pair_with(memory, game=GAME):
    """With the parts of some rounds."""
    pair = RecallPair(run_with(memory), game, AGENTS, Schedule())
    rounds = pair.world.draw(200, 0)
    return pair, rounds.targets, rounds.past, rounds.candidates


@pytest.mark.parametrize(("lures", "unseen"), [(0, False), (3, False), (8, True)])
def test_a_round_holds_the_last_targets_and_as_many_lures_as_they_can_give(lures, unseen):
    game = FeedbackGame()
    episodes = World(Objects(game), 10, 8, 0.5, lures).draw(600, seed=0, held_out=unseen)
    targets = [*map(tuple, episodes.targets)]
    for number, (target, candidates, position, past) in enumerate(zip(targets, *episodes[:3], strict=True)):
        recent, shown = targets[max(0, number - 8) : number][::-1], {*map(tuple, candidates)}
        assert [*map(tuple, past)] == recent + [(0,) * 8] * (8 - len(recent))
        assert (len(shown), tuple(candidates[position])) == (11, tuple(target))
        others = set(recent) - {tuple(target)}
        assert len(shown & others) == min(lures, len(others))
    assert ((episodes.candidates.sum(2) % 8 == 0) == unseen).all()
    assert 0.43 < (episodes.past == episodes.targets[:, None]).all(2).any(1).mean() < 0.57
    assert np.bincount(episodes.position).min() > 30


def test_the_loss_weighs_each_place_to_end_by_its_chance():
    # It ends at once with the chance 1/2, after one symbol with 1/2 × 1/4, and otherwise says both.
    ends, batch = torch.tensor([[1 / 2, 1 / 4]]).logit(), Batch(None, position=torch.tensor([1]), clock=lambda: 0.4)
    chances, lengths, right = np.array([1 / 2, 1 / 8, 3 / 8]), np.array([1, 2, 2]), np.array([0.5, 0.8, 0.9])
    scores = torch.tensor(np.log([np.stack([1 - right, right], 1)]))
    expected = chances @ (-np.log(right) + 0.3 * lengths + 0.1 * np.log(chances))
    # At this point of the training, the cost has risen by half, and the exploration has fallen by half.
    losses = PickAtAnyEnd(0.6, 0.3, 0.2).losses(Turn(batch, torch.zeros(1, 2, 3), None, scores, ends))
    assert losses.item() == pytest.approx(expected)


@pytest.mark.parametrize("memory", ["none", "recurrent", "episodic"])
def test_the_receiver_hears_nothing_after_the_end_in_training_or_in_play(memory):
    pair, _, past, candidates = pair_with(memory)
    messages = [[1, 0, 0], [1, 0, 4], [1, 4, 0]]
    ended, with_more, longer = (pair.choose(np.tile(each, (200, 1)), past, candidates) for each in messages)
    assert (ended == with_more).all()
    assert (ended != longer).any()

    symbols = torch.rand(200, 3, 5, requires_grad=True)
    pair.receiver(symbols, torch.rand(200, 6, 20), torch.rand(200, 4, 20))[:, 1].sum().backward()
    assert symbols.grad.abs().sum((0, 2)).bool().tolist() == [True, False, False]


@pytest.mark.parametrize(
    ("memory", "feedback", "expected"),
    [("none", True, [0, 0]), ("recurrent", True, [1, 1]), ("episodic", True, [1, 1]), ("episodic", False, [1, 0])],
)
def test_who_can_use_the_past(memory, feedback, expected):
    pair, target, past, candidates = pair_with(memory, GAME.model_copy(update={"feedback": feedback}))
    message, pasts = pair.speak(target, past), (past, np.roll(past, 100, 0))
    chosen = [pair.choose(message, each, candidates) for each in pasts]
    seen = [[torch.tensor(pair.world.see(part)) for part in (target, each)] for each in pasts]
    said = [pair.sender.train()(*each)[1][:, 0].detach() for each in seen]
    assert [bool((first != second).any()) for first, second in (said, chosen)] == expected


def train(folder, checkpoints=None, **changes):
    schedule = Schedule(steps=12, rounds=100, batch_size=8, **changes)
    train_run(
        run_with("episodic"), GAME, AGENTS, schedule, folder / "weights", folder / "curves", checkpoints=checkpoints
    )
    return [(folder / name).read_bytes() for name in ("weights", "curves")]


def test_a_stopped_training_ends_as_an_unbroken_one(tmp_path, monkeypatch):
    whole, step = train(tmp_path), Together.step
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(Together, "step", lambda *given: (given[1] == 5 and signal.raise_signal(15)) or step(*given))
        train(tmp_path, Checkpoints(tmp_path / "saved"))
    checkpoints = Checkpoints(tmp_path / "saved")
    assert (train(tmp_path, checkpoints), checkpoints.resumed_after) == (whole, 6)
