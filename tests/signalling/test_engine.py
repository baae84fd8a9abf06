"""`fit` and `play`, on pairs and populations."""

import signal
from functools import partial

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.functional import one_hot
from torch.testing import assert_close

from refgames import UserError
from refgames.commands.cli import main
from refgames.metrics import topsim
from refgames.signalling import (
    Agents,
    Attributes,
    Guess,
    Pair,
    Population,
    Receiver,
    Reconstruct,
    Reconstructor,
    Rounds,
    Sender,
    World,
    at_random,
    at_the_end,
    fit,
    frozen,
    lag_controls,
    play,
    read_logs,
    replacing,
    scores,
    teach_receiver,
    teach_sender,
    write_logs,
)
from refgames.signalling.channel import transmit
from refgames.signalling.objectives import Batch, Turn
from refgames.storage.checkpoints import Checkpoints

WORLD = World(Attributes(3, 3), distractors=2)
AGENTS = Agents(hidden=16, vocabulary=4, message_length=2)
ESTIMATORS = ["gumbel", "straight_through", "reinforce"]
LOGITS = nn.Sequential(nn.Linear(6, 8), nn.Unflatten(1, (2, 4)))


def sender(agents=AGENTS):
    return Sender(agents, nn.Linear(WORLD.features, agents.hidden))


def receiver(agents=AGENTS):
    return Receiver(WORLD, agents)


def population(senders, receivers, agents=AGENTS, **options):
    torch.manual_seed(0)
    return Population(
        [sender(agents) for _ in range(senders)], [receiver(agents) for _ in range(receivers)], agents, **options
    )


def other(**changes):
    return AGENTS.model_copy(update=changes)


def weights(module):
    return [each.detach().clone() for each in module.parameters()]


class Naming(nn.Module):
    """It says the target's two values."""

    def forward(self, targets):
        return one_hot(targets.view(-1, 2, 3).argmax(2) + 1, 4).float()


class Matching(nn.Module):
    def forward(self, symbols, candidates):
        return (candidates @ symbols[..., 1:].flatten(1)[..., None])[..., 0]


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_a_population_of_one_equals_a_pair(estimator):
    agents = AGENTS.model_copy(update={"estimator": estimator})
    first, second = population(1, 1, agents, pairing=at_random), population(1, 1, agents)
    pair = Pair(*second.senders, *second.receivers, agents)
    curves = [fit(each, WORLD, 6, every=2, seed=1) for each in (first, pair)]
    assert curves[0].equals(curves[1])
    assert_close(weights(first), weights(pair), rtol=0, atol=0)
    assert not weights(pair)[1].equal(weights(population(1, 1, agents))[1])


@pytest.mark.parametrize("stop", [3, 4, 5, 9])
def test_a_stopped_population_ends_as_an_unbroken_one(tmp_path, stop):
    agents = Agents(hidden=8, vocabulary=4, estimator="reinforce", end_symbol=True, symbol_cost=0.1, noise=0.1)

    def trained(checkpoints=None, stop=None):
        players = population(2, 3, agents, objective=Guess(0.1), pairing=at_random)
        new_sender = replacing(players.senders, partial(sender, agents), 4)
        new_receiver = replacing(players.receivers, partial(receiver, agents), 6)

        def between(step):
            new_sender(step), new_receiver(step)
            if step == 3:
                players.senders[1] = frozen(players.senders[1])
            if step == stop:
                signal.raise_signal(signal.SIGTERM)

        def watch():
            return scores(play(players, WORLD, 20, controls={}))

        curve = fit(players, WORLD, 14, batch_size=3000, between=between, watch=watch, every=4, checkpoints=checkpoints)
        return players.state_dict(), curve

    with pytest.raises(SystemExit):
        trained(Checkpoints(tmp_path), stop)
    resumed, whole = trained(checkpoints := Checkpoints(tmp_path)), trained()
    assert_close(resumed[0], whole[0], rtol=0, atol=0)
    assert (resumed[1].equals(whole[1]), checkpoints.resumed_after) == (True, stop + 1)
    assert whole[1]["step"].tolist() == [4, 8, 12, 14]


@pytest.mark.parametrize(("together", "expected"), [(False, {2: [2], 4: [1], 6: [0], 8: [2]}), (True, {6: [0, 1, 2]})])
def test_agents_are_replaced_on_their_schedule_and_newcomers_learn(together, expected):
    players, replaced, at_birth = population(1, 3), {}, {}
    replace = replacing(players.receivers, receiver, 6, together)

    def between(step):
        before = [*players.receivers]
        replace(step)
        for place in (place for place in range(3) if players.receivers[place] is not before[place]):
            replaced.setdefault(step, []).append(place)
            at_birth[place] = weights(players.receivers[place])

    fit(players, WORLD, 9, between=between)
    assert replaced == expected
    assert not any(weights(players.receivers[place])[0].equal(own[0]) for place, own in at_birth.items())


def test_only_those_who_are_paired_learn_and_any_two_can_then_play():
    players = population(2, 2, pairing=lambda step, senders, receivers: [(1, 0)])
    before = [weights(each)[1] for each in (*players.senders, *players.receivers)]
    fit(players, WORLD, 150, learning_rate=0.03)
    after = [weights(each)[1] for each in (*players.senders, *players.receivers)]
    assert [*map(torch.equal, before, after)] == [True, False, False, True]
    own, crossed = (play(players, WORLD, sender=1, receiver=number, seed=0) for number in (0, 1))
    assert (own.correct.mean() > 0.7, crossed.correct.mean() < 0.5, crossed.sender, crossed.receiver) == (
        True,
        True,
        1,
        1,
    )
    assert (play(Pair(players.senders[1], players.receivers[0], AGENTS), WORLD, seed=0).choice == own.choice).all()


def test_new_agents_learn_a_language_from_its_records_and_from_a_frozen_speaker():
    torch.manual_seed(0)
    log, pupil, hearer = play(Pair(Naming(), Matching(), AGENTS), WORLD, 300, seed=0), sender(), receiver()
    assert teach_sender(pupil, AGENTS, log, WORLD, 80, learning_rate=0.03, every=10)["accuracy"].iloc[-1] > 0.9
    teach_receiver(hearer, AGENTS, log, WORLD, 120, learning_rate=0.03)
    taught = play(Pair(pupil, hearer, AGENTS), WORLD, 300, seed=0)
    assert ((taught.message == log.message).all(), taught.correct.mean() > 0.95) == (True, True)

    lesson = Pair(frozen(pupil), receiver(), AGENTS)
    assert fit(lesson, WORLD, 120, learning_rate=0.03, every=10)["accuracy"].iloc[-1] > 0.95
    assert_close(weights(lesson.sender), weights(pupil), rtol=0, atol=0)
    assert all(each.requires_grad for each in pupil.parameters())


def test_a_pair_learns_to_reconstruct_and_is_right_only_if_every_value_is():
    torch.manual_seed(0)
    pair = Pair(Naming(), Reconstructor(WORLD, AGENTS), AGENTS, Reconstruct(WORLD))
    before = play(pair, WORLD)
    assert (before.correct == (before.choice == before.target).all(1)).all()
    assert (before.choice == before.target).any(1).mean() > before.correct.mean()
    fit(pair, WORLD, 60, learning_rate=0.03)
    after = play(pair, WORLD)
    assert (after.correct.all(), after.correct_under["deaf"].mean() < 0.2) == (True, True)


def test_guessing_estimates_the_gradient_of_the_chance_to_miss():
    torch.manual_seed(0)
    logits, batch = torch.tensor([0.5, -0.5, 0]).requires_grad_(), Batch(None, position=torch.zeros(100_000).long())
    loss = Guess(0.3).losses(Turn(batch, None, None, logits.expand(100_000, 3))).mean()
    chances = logits.softmax(0)
    exact = 1 - chances[0] + 0.3 * chances @ chances.log()
    assert_close(torch.autograd.grad(loss, logits), torch.autograd.grad(exact, logits), atol=0.005, rtol=0)
    assert_close(loss, 1 - chances[0], atol=0.005, rtol=0)


def test_nothing_is_heard_after_the_end():
    agents = Agents(vocabulary=3, end_symbol=True)
    heard, said = transmit(one_hot(torch.tensor([[1, 0, 2], [2, 1, 1]]), 3).float(), agents)
    assert (heard.argmax(2).tolist(), said.tolist()) == ([[1, 0, 0], [2, 1, 1]], [[1, 1, 0], [1, 1, 1]])
    assert at_the_end(torch.tensor([[1.0, 2, 3]] * 2)[..., None], heard).tolist() == [[2], [3]]
    heard, said = transmit(torch.tensor([[[0.25, 0.75, 0], [0, 0, 1]]]), agents)
    assert (heard.tolist(), said.tolist()) == ([[[0.25, 0.75, 0], [0.25, 0, 0.75]]], [[1, 0.75]])


@pytest.mark.parametrize(
    ("end_symbol", "expected"), [(False, [0.1, 0.7, 0.1, 0.1]), (True, [0, 11 / 15, 2 / 15, 2 / 15])]
)
def test_noise_replaces_its_share_of_symbols_and_leaves_the_end_alone(end_symbol, expected):
    torch.manual_seed(0)
    symbols = one_hot(torch.tensor([1, 0]).expand(30_000, 2), 4).float()
    heard, _ = transmit(symbols, Agents(vocabulary=4, end_symbol=end_symbol, noise=0.4))
    assert heard[:, 0].mean(0).tolist() == pytest.approx(expected, abs=0.01)
    assert bool(heard[:, 1, 0].all()) == end_symbol


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_a_cost_shortens_messages_and_noise_costs_accuracy_under_every_estimator(estimator):
    agents = Agents(hidden=8, vocabulary=9, message_length=4, estimator=estimator, end_symbol=True, symbol_cost=1)
    players = population(1, 1, agents)
    assert play(players, WORLD).lengths.mean() > 3
    fit(players, WORLD, 30, learning_rate=0.05)
    assert play(players, WORLD).lengths.mean() == 1
    clear, noisy = (AGENTS.model_copy(update={"estimator": estimator, "noise": noise}) for noise in (0, 1))
    accuracies = [play(Pair(Naming(), Matching(), each), WORLD).correct.mean() for each in (clear, noisy)]
    assert accuracies == pytest.approx([1, 1 / 3], abs=0.04)


def test_metrics_stop_at_the_end_symbol():
    class Trailing(nn.Module):
        """It ends after as many symbols as its first value, and then says the second."""

        def forward(self, targets):
            first, second = targets.view(-1, 2, 3).argmax(2, keepdim=True).unbind(1)
            return one_hot(
                torch.where(torch.arange(4) == first, 0, torch.where(torch.arange(4) < first, 1, second + 1)), 4
            ).float()

    agents = Agents(hidden=4, vocabulary=4, message_length=4, end_symbol=True)
    log = play(Pair(Trailing(), receiver(agents), agents), WORLD, WORLD.each_once())
    assert np.unique(log.message, axis=0).tolist() == [[0, 0, 0, 0], [1, 0, 0, 0], [1, 1, 0, 0]]
    assert (scores(log)["length"], scores(log)["messages"], scores(log)["bosdis"]) == (2, 3, pytest.approx(1))
    assert scores(log)["topsim"] == topsim(log.target, log.message, padding=0)


def test_records_come_back_whole_and_the_controls_and_analyse_read_them(tmp_path, capsys):
    world = World(Attributes(3, 3), 2, horizon=2, repeat_chance=0.5)
    logs = [play(population(2, 1), world, 50, sender=number)._replace(run={"age": 3}) for number in (0, 1)]
    write_logs(tmp_path / "records.parquet", logs)
    for written, read in zip(logs, read_logs(tmp_path / "records.parquet"), strict=True):
        np.testing.assert_equal(tuple(read), tuple(written))
    assert set(read.correct_under) == {"other_history", "scrambled", "deaf"}
    assert lag_controls(read, 2)["lag"].tolist() == [1, 2]
    assert main(["analyse", str(tmp_path / "records.parquet")]) == 2
    assert "--where sender=0" in capsys.readouterr().err
    assert main(["analyse", str(tmp_path / "records.parquet"), "--where", "sender=1"]) == 0


def test_a_control_leaves_the_log_alone_and_deafness_is_at_chance_even_on_ordered_rounds():
    def mixing(rounds, rng):
        rng.shuffle(rounds.messages)
        return rounds

    pair, ordered = Pair(Naming(), Matching(), AGENTS), WORLD.each_once().take(np.tile(np.arange(9), 200))
    log = play(pair, WORLD, controls={"mixing": mixing})
    assert ((log.message == log.target).all(), log.correct_under["mixing"].mean() < 0.4) == (True, True)
    assert play(pair, WORLD, ordered, seed=0).correct_under["deaf"].mean() < 0.5
    assert (play(pair, WORLD).target != log.target).any()


def test_a_receiver_is_never_told_the_distractors():
    class Asking(nn.Module):
        def forward(self, symbols, distractors):
            return distractors.sum(2)

    assert play(Pair(Naming(), Asking(), AGENTS), WORLD).correct.mean() < 0.4


@pytest.mark.parametrize("is_a_terminal", [True, False])
def test_fit_shows_a_bar_in_a_terminal_alone_and_leaves_the_callers_state(capsys, monkeypatch, is_a_terminal):
    monkeypatch.setattr("refgames.runtime.progress._REPORT_EVERY_S", 0)
    monkeypatch.setattr("sys.stderr.isatty", lambda: is_a_terminal)
    players, before = population(1, 1).eval(), torch.get_rng_state()
    fit(players, WORLD, 3, seed=0)
    assert ("3/3" in capsys.readouterr().err) == is_a_terminal
    assert torch.get_rng_state().equal(before)
    assert not players.training


@pytest.mark.parametrize(
    ("mistake", "mend"),
    [
        (lambda: Population([sender()] * 2, [receiver()], AGENTS), "build each one anew"),
        (lambda: Population(sender(), [receiver()], AGENTS), "should be a list"),
        (lambda: play(population(1, 1), World(WORLD.objects)), "a single candidate, and cannot lose"),
        (lambda: play(Pair(sender(), Reconstructor(WORLD, AGENTS), AGENTS), WORLD), r"objective Reconstruct\(world\)"),
        (lambda: play(population(1, 1, objective=Reconstruct(WORLD)), WORLD), r"return \[rounds, 6\]"),
        (lambda: population(1, 1, objective=Guess), "with its brackets"),
        (lambda: fit(Pair(LOGITS, receiver(), AGENTS), WORLD, 1), "through a Channel"),
        (lambda: fit(Pair(sender(Agents(vocabulary=5)), receiver(), AGENTS), WORLD, 1), r"here \[128, 2, 4\]"),
        (lambda: fit(Pair(sender(), receiver(), other(estimator="reinforce")), WORLD, 1), "another estimator"),
        (lambda: fit(population(1, 1, other(length_penalty=1)), WORLD, 1), "symbol_cost instead"),
        (lambda: fit(population(1, 1, pairing=lambda *_: (0, 0)), WORLD, 1), "a list of"),
        (lambda: fit(population(1, 1), WORLD, 1, rounds=Rounds(np.zeros((1, 3, 2), int), np.zeros(1, int))), "from 1"),
        (lambda: play(population(1, 1), WORLD, WORLD.each_once(), held_out=True), "are not held out"),
        (lambda: teach_sender(sender(), other(message_length=1), play(population(1, 1), WORLD), WORLD, 1), "length"),
        (lambda: play(population(2, 1), WORLD, sender=2), "from 0 to 1"),
        (lambda: fit(frozen(population(1, 1)), WORLD, 1), "not frozen"),
        (lambda: replacing([sender()], sender, 5), r"population\.senders"),
        (lambda: teach_sender(Naming(), AGENTS, play(population(1, 1), WORLD), WORLD, 1), "one Channel"),
    ],
)
def test_a_mistake_names_its_mend(mistake, mend):
    with pytest.raises(UserError, match=mend):
        mistake()
