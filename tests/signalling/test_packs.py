"""`fit` on a list of players. Most tests run the mapped graph as it is, since compiling one takes half a minute."""

import logging
import signal
from contextlib import ExitStack
from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn
from torch.distributions import Categorical
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode

from refgames import UserError
from refgames.signalling import (
    Agents,
    Attributes,
    Channel,
    Guess,
    Pair,
    Pick,
    Population,
    Receiver,
    Reconstruct,
    Reconstructor,
    Sender,
    TransformerReader,
    TransformerSender,
    World,
    at_random,
    checks,
    fit,
    frozen,
    remembering_pair,
    replacing,
    seeded,
)
from refgames.signalling.learning.graphs import Graph
from refgames.storage.checkpoints import Checkpoints

WORLD = World(Attributes(3, 3), distractors=2, horizon=2, repeat_chance=0.5)
SEEDS = [3, 4, 5]
# Adam would turn a gradient that is zero but for rounding into a whole step.
SMALL = {"batch_size": 16, "every": 2, "optimiser": torch.optim.SGD, "learning_rate": 0.1}


def agents_with(**changes):
    return Agents(**{"hidden": 8, "vocabulary": 4, "message_length": 2, "heads": 2} | changes)


def pair(objective=None, meaning=None, **changes):
    agents = agents_with(**changes)
    return Pair(Sender(agents, meaning or nn.Linear(6, 8)), Receiver(WORLD, agents), agents, objective)


def population(pairing=None):
    agents = agents_with(estimator="reinforce")
    senders, receivers = [Sender(agents, nn.Linear(6, 8))], [Receiver(WORLD, agents) for _ in range(2)]
    return Population(senders, receivers, agents, Guess(0.1), **({"pairing": pairing} if pairing else {}))


def turnover(players):
    senders = replacing(players.senders, lambda: population().senders[0], 4)
    receivers = replacing(players.receivers, lambda: population().receivers[0], 4)
    return lambda step: (senders(step), receivers(step))


def attending():
    agents = agents_with()
    receiver = Reconstructor(WORLD, agents, TransformerReader(agents))
    return Pair(TransformerSender(agents, nn.Linear(6, 8)), receiver, agents, Reconstruct(WORLD))


def built(make):
    players = []
    for seed in SEEDS:
        with seeded(seed):
            players.append(make())
    return players


@pytest.fixture
def graph_steps(monkeypatch):
    """Does without the compiler, and lists the steps whose gradients came from a graph."""
    steps, backward = [], Graph.backward
    monkeypatch.setattr(torch, "compile", lambda graph, **_: graph)
    monkeypatch.setattr(
        Graph, "backward", lambda graph, runs: steps.append(runs[0].begun.step) or backward(graph, runs)
    )
    return steps


def assert_a_pack_equals_its_runs_alone(make, between=lambda players: None, steps=6, **options):
    pack, alone, options = built(make), built(make), SMALL | options
    curves = fit(pack, WORLD, steps, seed=SEEDS, between=[*map(between, pack)], compile_after=3, **options)
    for packed, single, curve, seed in zip(pack, alone, curves, SEEDS, strict=True):
        expected = fit(single, WORLD, steps, seed=seed, between=between(single), **options)
        pd.testing.assert_frame_equal(curve, expected, atol=1e-5)
        assert_close(packed.state_dict(), single.state_dict(), atol=1e-5, rtol=1e-4)


KINDS = {
    "gumbel": partial(pair, Pick(names_lag=True), end_symbol=True, symbol_cost=0.1, noise=0.2),
    "straight through": partial(pair, estimator="straight_through", cell="gru"),
    "continuous": partial(pair, estimator="continuous", noise=0.1),
    "batch statistics": lambda: pair(meaning=nn.Sequential(nn.Linear(6, 8), nn.BatchNorm1d(8), nn.Dropout())),
    "a frozen part": lambda: pair(meaning=frozen(nn.Sequential(nn.Linear(6, 8), nn.BatchNorm1d(8)))),
    "an objective with a schedule": partial(remembering_pair, WORLD, message_length=2),
    "transformers": attending,
}


@pytest.mark.parametrize("kind", KINDS)
def test_each_run_trains_as_it_would_alone(kind, graph_steps):
    assert_a_pack_equals_its_runs_alone(KINDS[kind])
    assert graph_steps == [1, 2, 3, 4, 5]


def test_populations_are_replaced_within_one_graph(graph_steps):
    assert_a_pack_equals_its_runs_alone(population, turnover)
    assert graph_steps == [1, 2, 3, 4, 5]


def test_the_graph_follows_the_temperature_and_goes_on_without_runs_that_have_stopped(graph_steps):
    stopping = {"validation": WORLD.draw(40, seed=1), "patience": 1, "every": 1}
    assert_a_pack_equals_its_runs_alone(pair, steps=8, temperature=lambda done: 2 - 1.9 * done, **stopping)
    lengths = [*map(len, fit(built(pair), WORLD, 8, seed=SEEDS, **SMALL | stopping))]
    assert graph_steps and len(set(lengths)) > 1


def test_a_setting_that_changes_is_traced_again(graph_steps):
    def between(players):
        return lambda step: setattr(players.objective, "entropy_bonus", 0 if step < 3 else 5)

    assert_a_pack_equals_its_runs_alone(population, between)
    assert graph_steps == [1, 2, 4, 5]


@pytest.mark.usefixtures("without_progress")
@pytest.mark.parametrize("kind", ["gumbel", "an objective with a schedule"])
def test_between_two_rows_of_the_curve_no_number_is_read_back_so_a_card_would_never_wait(kind, graph_steps):
    begun, reading = [], set()

    class Reads(TorchDispatchMode):
        def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
            if torch.Tag.data_dependent_output in operator.tags:
                reading.update(begun[-1:])
            return operator(*args, **kwargs or {})

    def between(step):
        if step == 2:  # the graph has been traced
            watching.enter_context(Reads())
        begun.append(step)

    with ExitStack() as watching:
        options = {"batch_size": 16, "every": 4, "compile_after": 0, "validation": WORLD.draw(16, seed=1)}
        fit(built(KINDS[kind]), WORLD, 8, between=[between, None, None], **options)
    assert (graph_steps, reading) == ([*range(8)], {3, 7})


def test_the_check_for_a_card_fails_if_the_pack_differs_or_does_not_compile(graph_steps, monkeypatch):
    checks._compiled("cpu")
    monkeypatch.setattr(Graph, "backward", lambda graph, runs: [torch.ones(5)] * len(runs))
    with pytest.raises(AssertionError, match="not close"):
        checks._compiled("cpu")
    monkeypatch.setattr(torch, "compile", None)
    with pytest.raises(AssertionError, match="could not be compiled"):
        checks._compiled("cpu")


class Sampling(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(6, 8)

    def forward(self, targets):
        return self.layer(targets) + Categorical(logits=targets, validate_args=False).sample()[:, None]


class Counting(Sampling):
    calls = 0

    def forward(self, targets):
        self.calls += 1
        return self.layer(targets)


class Hiding(Sampling):
    def __init__(self):
        super().__init__()
        self.offset = torch.randn(8)  # which is no buffer

    def forward(self, targets):
        return self.layer(targets) + 5 * self.offset


class Branching(Pick):
    def losses(self, turn):
        return super().losses(turn) * (2 if turn.batch.step > 3 else 1)


@pytest.mark.parametrize(
    ("make", "why"),
    [
        (lambda: pair(meaning=Sampling()), "draws from chances"),
        (lambda: pair(meaning=Counting()), "keep changing"),
        (lambda: pair(meaning=Hiding()), "in run 1, the graph and the modules differ"),
        (lambda: pair(Branching()), "could not be compiled"),
        (lambda: pair(temperature=1 + float(torch.rand(()))), "settings or pairings differ"),
        (lambda: population(at_random), "settings or pairings differ"),
    ],
)
def test_where_no_graph_would_be_right_the_runs_take_turns_and_the_log_says_why(make, why, graph_steps, caplog):
    assert_a_pack_equals_its_runs_alone(make)
    assert why in caplog.text
    assert not graph_steps


def test_a_value_that_changes_behind_the_graphs_back_stops_the_training(graph_steps):
    weight = [1]

    class Weighted(Pick):
        def losses(self, turn):
            return weight[0] * super().losses(turn)

    with pytest.raises(UserError, match="keep it in a buffer"):
        between = [lambda step: weight.__setitem__(0, 1 + step // 3), None, None]
        fit(built(lambda: pair(Weighted())), WORLD, 5, between=between, compile_after=0, **SMALL)


def test_a_run_that_diverges_harms_no_other(graph_steps, caplog):
    packs = built(pair), built(pair)
    for pack, rate in zip(packs, (0.1, float("inf")), strict=True):
        curves = fit(pack, WORLD, 4, seed=SEEDS, compile_after=0, **SMALL | {"learning_rate": [0.1, rate, 0.1]})
    assert [curve["accuracy"].isna().any() for curve in curves] == [False, True, False]
    assert "diverged" in caplog.text
    for place in (0, 2):
        assert_close(*(pack[place].state_dict() for pack in packs), rtol=0, atol=0)


def trained(steps, checkpoints=None, stop=None):
    pack = built(population)
    between = [*map(turnover, pack)]
    watch = [lambda: {"stopping": stop is not None and signal.raise_signal(signal.SIGTERM) is None}, None, None]
    options = {"batch_size": 16, "every": stop or 3, "seed": 0, "compile_after": 4, "checkpoints": checkpoints}
    fit(pack, WORLD, steps, between=between, watch=watch, **options)
    return [players.state_dict() for players in pack]


def assert_it_resumes_bit_for_bit(folder):
    with pytest.raises(SystemExit):
        trained(7, Checkpoints(folder), stop=3)
    assert_close(trained(7, checkpoints := Checkpoints(folder)), trained(7), rtol=0, atol=0)
    assert checkpoints.resumed_after == 3


def test_a_killed_pack_resumes_bit_for_bit_and_a_longer_one_goes_on_from_it(tmp_path, graph_steps):
    assert_it_resumes_bit_for_bit(tmp_path)
    assert_close(trained(9, checkpoints := Checkpoints(tmp_path)), trained(9), rtol=0, atol=0)
    assert checkpoints.resumed_after == 7


@pytest.mark.slow
def test_the_compiler_takes_the_graph(tmp_path, caplog):
    caplog.set_level(logging.INFO, "refgames")
    assert_it_resumes_bit_for_bit(tmp_path)
    assert_a_pack_equals_its_runs_alone(population, turnover)
    assert caplog.text.count("train as one compiled graph") == 4


def test_without_a_compiler_the_runs_take_turns(monkeypatch, caplog):
    def failing(*inputs):
        raise RuntimeError("no working C++ compiler was found")

    monkeypatch.setattr(torch, "compile", lambda graph, **_: failing)
    assert_a_pack_equals_its_runs_alone(pair)
    assert caplog.text.count("could not be compiled: no working C++ compiler") == 1


def test_one_seed_gives_each_run_its_own_rounds_and_a_short_pack_is_never_traced(graph_steps):
    with seeded(0):
        twins = [pair() for _ in range(2)]
    twins[1].load_state_dict(twins[0].state_dict())
    first, second = fit(twins, WORLD, 2, seed=0)
    assert not np.isclose(first["loss"], second["loss"], rtol=1e-6).any()
    assert not graph_steps


def test_pupils_may_share_a_frozen_teacher_but_no_weights_that_learn():
    agents = agents_with()
    teacher = nn.Sequential(nn.Linear(6, 8), nn.Unflatten(1, (2, 4)), Channel(agents))

    def school(sender):
        return [Pair(sender, Receiver(WORLD, agents), agents) for _ in range(2)]

    assert len(fit(school(frozen(teacher)), WORLD, 1)) == 2
    with pytest.raises(UserError, match="build each one anew"):
        fit(school(teacher), WORLD, 1)


@pytest.mark.parametrize(
    ("options", "mend"),
    [
        ({"seed": [0, 1]}, "a value for each of the 3"),
        ({"between": print}, "a value for each of the 3"),
        ({"temperature": [abs] * 3}, "the same for a whole pack"),
    ],
)
def test_a_mistake_names_its_mend(options, mend):
    with pytest.raises(UserError, match=mend):
        fit(built(pair), WORLD, 1, **options)
