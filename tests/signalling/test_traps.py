"""Ways in which agents could be trained or scored wrongly, with no error."""

import math
from copy import deepcopy

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.functional import gumbel_softmax, one_hot

from refgames import analyse
from refgames.metrics import topsim
from refgames.signalling import (
    Agents,
    Attributes,
    Guess,
    Pair,
    Receiver,
    Sender,
    World,
    fit,
    frozen,
    play,
    read_logs,
    scores,
    transcript,
    write_logs,
)

WORLD = World(Attributes(5, 5), distractors=3)
AGENTS = Agents(hidden=16, vocabulary=6, message_length=2)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def pair_of(meaning=None, agents=AGENTS, objective=None):
    return Pair(Sender(agents, meaning or nn.Linear(10, 16)), Receiver(WORLD, agents), agents, objective)


@pytest.mark.parametrize("freeze", [frozen, lambda part: part.requires_grad_(False)])
def test_a_frozen_part_of_a_learning_agent_neither_drifts_nor_drops_out(freeze):
    eye = freeze(nn.Sequential(nn.Linear(10, 16), nn.BatchNorm1d(16), nn.Dropout()))
    before, modes, head = deepcopy(eye.state_dict()), set(), nn.BatchNorm1d(16)
    eye[2].register_forward_hook(lambda module, *_: modes.add(module.training))
    fit(pair_of(nn.Sequential(eye, head)), WORLD, 3)
    torch.testing.assert_close(eye.state_dict(), before, rtol=0, atol=0)
    assert (modes, head.running_mean.any()) == ({False}, True)


def test_a_candidate_may_be_masked():
    class Masking(Receiver):
        def forward(self, symbols, candidates):
            return super().forward(symbols, candidates)[0].index_fill(1, torch.tensor(0), -math.inf)

    pair = Pair(Sender(AGENTS, nn.Linear(10, 16)), Masking(WORLD, AGENTS), AGENTS, Guess(entropy_bonus=0.1))
    assert fit(pair, WORLD, 3)["loss"].notna().all()
    assert 0 not in (log := play(pair, WORLD)).choice
    assert log.has_outcomes


def test_single_rounds_teach_both_agents():
    world = World(Attributes(2), distractors=1)
    agents = Agents(hidden=8, vocabulary=2, message_length=1, estimator="reinforce", baseline="batch", entropy_bonus=0)
    pair = Pair(Sender(agents, nn.Linear(2, 8)), Receiver(world, agents), agents, Guess())
    before = [deepcopy(agent) for agent in (pair.sender, pair.receiver)]
    fit(pair, world, 20, batch_size=1)
    for old, new in zip(before, (pair.sender, pair.receiver), strict=True):
        assert not all(map(torch.equal, old.parameters(), new.parameters()))


class Dividing(nn.Linear):
    def forward(self, targets):
        return super().forward(targets / targets[:, :1])  # by 0, for most


@pytest.mark.parametrize("steps", [0, 3])
def test_agents_whose_scores_are_nan_get_no_score(steps, caplog, tmp_path):
    pair = pair_of(Dividing(10, 16))
    assert fit(pair, WORLD, steps)["accuracy"].isna().all()
    assert ("diverged" in caplog.text) == bool(steps)
    write_logs(tmp_path / "file", [play(pair, WORLD, 50), play(pair_of(), WORLD, 50)])
    lost, sound = read_logs(tmp_path / "file")
    assert np.isnan([lost.correct.mean(), lost.correct_under["deaf"].mean(), *scores(lost).values()]).all()
    assert 0 < scores(sound)["accuracy"] < 1
    assert '"outcomes":[]' in transcript(lost)["transcript"]


class Soft(nn.Module):
    def __init__(self, to_symbols):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(10, 12), nn.Dropout(0.01), nn.Unflatten(1, (2, 6)))
        self.to_symbols = to_symbols

    def forward(self, targets):
        return self.to_symbols(self.layers(targets))


def test_symbols_are_drawn_for_a_sender_that_returns_its_chances():
    heard = []
    for to_symbols in (lambda logits: (0 * logits).softmax(2), lambda logits: gumbel_softmax(0 * logits, tau=1e3)):
        pair = Pair(Soft(to_symbols), Receiver(WORLD, AGENTS), AGENTS)
        pair.receiver.register_forward_pre_hook(lambda _, given: heard.append(given[0].amax(2).mean().item()))
        fit(pair, WORLD, 1)
    assert (heard[0] > 0.4, heard[1]) == (True, pytest.approx(1 / 6, abs=1e-2))


def test_fit_says_so_if_its_accuracy_will_not_hold_in_play(caplog):
    def fitted(to_symbols):
        pair = Pair(Soft(to_symbols), Receiver(WORLD, AGENTS), AGENTS)
        accuracy = fit(pair, WORLD, 300, learning_rate=0.01)["accuracy"].iloc[-1]
        return accuracy - play(pair, WORLD).correct.mean(), "in play" in caplog.text

    gap, warned = fitted(lambda logits: logits.softmax(2))
    assert (gap < 0.1, warned) == (True, False)
    gap, warned = fitted(
        lambda logits: (logits.tanh() + 1e-3 * torch.randn_like(logits) + 5 * torch.eye(6)[0]).softmax(2)
    )
    assert (gap > 0.3, warned) == (True, True)


def test_a_random_language_has_no_topographic_similarity_however_often_its_objects_come_up():
    class Arbitrary(nn.Module):
        def __init__(self):
            super().__init__()
            self.words = torch.randint(6, (5, 5, 2))

        def forward(self, targets):
            return one_hot(self.words[targets[:, :5].argmax(1), targets[:, 5:].argmax(1)], 6).float()

    logs = [play(Pair(Arbitrary(), Receiver(WORLD, AGENTS), AGENTS), WORLD, 500, controls={}) for _ in range(20)]
    assert abs(np.mean([scores(log)["topsim"] for log in logs])) < 0.03
    assert np.mean([scores(log, every_round=True)["topsim"] for log in logs]) > 0.1
    log = logs[0]
    objects, first = np.unique(log.target, axis=0, return_index=True)
    found = analyse({"target": log.target, "message": log.message + 1})
    assert found["topsim_distinct"] == pytest.approx(scores(log)["topsim"]) == topsim(objects, log.message[first])
    assert found["topsim"] == pytest.approx(topsim(log.target, log.message))
