"""The wider channel, and the options of `fit` and `play` that a paper needs."""

import logging
from functools import partial

import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch import nn
from torch.nn.functional import one_hot
from torch.testing import assert_close
from torch.utils.tensorboard import SummaryWriter

from refgames import UserError
from refgames.captioning.photographs import Photographs
from refgames.commands.cli import main
from refgames.signalling import (
    Agents,
    Attributes,
    Batch,
    Channel,
    Images,
    Pair,
    Population,
    Receiver,
    Reconstructor,
    Sender,
    TransformerReader,
    TransformerSender,
    World,
    fit,
    lag_controls,
    play,
    read_logs,
    replacing,
    scores,
    teach_receiver,
    transcript,
    write_logs,
)
from refgames.storage.checkpoints import Checkpoints

WORLD = World(Attributes(3, 3), distractors=2)
AGENTS = Agents(hidden=16, vocabulary=4, message_length=2, heads=2, dropout=0)


def pair(world=WORLD, **changes):
    torch.manual_seed(0)
    agents = AGENTS.model_copy(update=changes)
    return Pair(Sender(agents, nn.Linear(world.features, agents.hidden)), Receiver(world, agents), agents)


def ending_in(function):
    class Own(nn.Linear):
        def forward(self, targets):
            return function(super().forward(targets).view(-1, 2, 4))

    return Pair(Own(6, 8), Receiver(WORLD, AGENTS), AGENTS)


@pytest.mark.parametrize("seeds", [(0, 1), range(2), np.arange(2)])
def test_a_packs_seeds_may_be_any_sequence(seeds):
    assert fit([pair(), pair()], WORLD, 2, seed=seeds)[1].equals(fit(pair(), WORLD, 2, seed=1))


@pytest.mark.parametrize("cell", ["lstm", "gru"])
def test_a_folded_embedding_gives_what_the_cell_and_the_embedding_do(cell):
    sender, targets = pair(cell=cell, estimator="continuous", message_length=3).sender, torch.randn(5, 6)
    h, expected = sender.meaning(targets), []
    state, fed = (h, 0 * h) if cell == "lstm" else h, sender.start.expand_as(h)
    for _ in range(3):
        state = sender.cell(fed, state)
        expected.append(sender.output(state[0] if cell == "lstm" else state))
        fed = sender.embedding(expected[-1])
    assert_close(sender(targets), torch.stack(expected, 1))


def test_symbols_above_255_are_played_stored_and_analysed(tmp_path):
    class Naming(nn.Module):
        def forward(self, targets):
            return one_hot(256 * targets.view(-1, 2, 3).argmax(2) + 300, 1000).float()

    class Matching(nn.Module):
        def forward(self, symbols, candidates):
            return (candidates @ symbols[..., 300::256].flatten(1)[..., None])[..., 0]

    log = play(Pair(Naming(), Matching(), Agents(vocabulary=1000, message_length=2)), WORLD, 200)
    write_logs(tmp_path / "records.parquet", [log])
    (again,) = read_logs(tmp_path / "records.parquet")
    assert (again.message == 256 * again.target.astype(int) + 44).all()
    assert [scores(again)[name] for name in ("accuracy", "topsim", "messages")] == [1, 1, 9]
    assert main(["analyse", str(tmp_path / "records.parquet")]) == 0
    assert fit(pair(vocabulary=1000), WORLD, 2)["loss"].notna().all()


def test_continuous_messages_are_learnt_stored_and_scored(tmp_path, capsys):
    fit(players := pair(estimator="continuous"), WORLD, 100, learning_rate=0.02)
    write_logs(tmp_path / "records.parquet", [log := play(players, WORLD, 300, seed=0)])
    (again,) = read_logs(tmp_path / "records.parquet")
    assert_close(again.message, players.sender(torch.tensor(WORLD.see(log.target))).detach().numpy())
    assert log.correct.mean() > 0.95 > 0.5 > log.correct_under["deaf"].mean()
    assert (scores(log)["length"], np.isnan(scores(log)["posdis"])) == (2, True)
    literal = log._replace(message=WORLD.see(log.target)[:, None])
    assert scores(literal)["topsim"] == pytest.approx(1)

    assert main(["analyse", str(tmp_path / "records.parquet")]) == 2
    assert "message" in capsys.readouterr().err
    teaching = partial(teach_receiver, players.receiver, players.agents, world=WORLD, steps=1)
    for needs_symbols in (transcript, partial(lag_controls, horizon=2), teaching):
        with pytest.raises(UserError, match="continuous"):
            needs_symbols(log)


def test_noise_on_a_continuous_message_is_its_standard_deviation():
    heard = []
    players = pair(estimator="continuous", noise=0.5)
    players.receiver.register_forward_pre_hook(lambda _, given: heard.append(given[0]))
    log = play(players, WORLD, controls={})
    assert (torch.cat(heard).numpy() - log.message).std() == pytest.approx(0.5, abs=0.02)


@pytest.mark.parametrize("has_a_channel", [True, False])
def test_sampled_play_draws_symbols_and_choices_by_their_chances(has_a_channel):
    chances, agents = torch.tensor([0.2, 0.5, 0.3]), Agents(vocabulary=3, message_length=1)

    class Saying(nn.Module):
        def forward(self, targets):
            return (chances.log() if has_a_channel else chances).expand(len(targets), 1, 3)

    class Picking(nn.Module):
        def forward(self, symbols):
            return chances.log().expand(len(symbols), 3)

    players = Pair(nn.Sequential(Saying(), Channel(agents)) if has_a_channel else Saying(), Picking(), agents)
    for sampled, draws in {None: (0, 0), "sender": (1, 0), "receiver": (0, 1), "both": (1, 1)}.items():
        log = play(players, WORLD, 5000, sampled=sampled, controls={}, seed=0)
        for found, is_drawn in zip((log.message[:, 0], log.choice), draws, strict=True):
            shares = np.bincount(found, minlength=3) / 5000
            assert shares == pytest.approx(chances.tolist() if is_drawn else [0, 1, 0], abs=0.03)


def test_the_temperature_follows_its_schedule_and_is_then_as_before():
    def sharpness(players, **options):
        found = []
        players.sender.channel.register_forward_hook(lambda _, given, symbols: found.append(symbols.amax(1).mean()))
        fit(players, WORLD, 2, learning_rate=0, **options)
        players.train().sender(torch.zeros(100, 6))
        return [float(share.detach()) for share in found[-5::2]]

    hot, cold, after = sharpness(pair(), temperature=lambda done: 0.01 if done else 100)
    assert (hot < 0.27, cold > 0.98, 0.5 < after < 0.7) == (True, True, True)


def test_transformers_learn_and_no_state_sees_a_later_symbol():
    torch.manual_seed(0)
    reader = TransformerReader(AGENTS, layers=2)
    players = Pair(TransformerSender(AGENTS, nn.Linear(6, 16)), Receiver(WORLD, AGENTS, reader=reader), AGENTS)
    fit(players, WORLD, 120, batch_size=64, learning_rate=0.01)
    assert play(players, WORLD, 300).correct.mean() > 0.8
    first, second = (reader.eval()(one_hot(torch.tensor([[1], [last]]), 4).float())[0] for last in (2, 3))
    assert (first[0].allclose(second[0]), first[1].allclose(second[1])) == (True, False)


def test_an_optimiser_of_torchs_takes_each_parts_own_rate():
    players, before = pair(), pair().state_dict()
    rates = {"sender": 0.5, "receiver": lambda done: 0.1, "receiver.embedding": 0}
    fit(players, WORLD, 1, optimiser=torch.optim.SGD, learning_rate=rates)
    for name, rate in {
        "sender.output.bias": 0.5,
        "receiver.cell.bias_ih_l0": 0.1,
        "receiver.embedding.bias": 0,
    }.items():
        weight = players.get_parameter(name)
        assert_close(weight, before[name] - rate * weight.grad, atol=1e-8, rtol=1e-6)


def test_an_optimiser_keeps_its_state_over_a_resumption_and_a_newcomer_has_none(tmp_path):
    made = []

    def momentum(weights, lr):
        made.append(torch.optim.RMSprop(weights, lr, momentum=0.9))
        return made[-1]

    def trained(steps, checkpoints=None):
        first = pair()
        players = Population([first.sender], [first.receiver], AGENTS)
        between = replacing(players.receivers, lambda: Receiver(WORLD, AGENTS), 4)
        fit(players, WORLD, steps, optimiser=momentum, between=between, seed=0, checkpoints=checkpoints)
        return players

    trained(3, Checkpoints(tmp_path))
    assert_close(trained(6, Checkpoints(tmp_path)).state_dict(), (whole := trained(6)).state_dict(), rtol=0, atol=0)
    ages = [made[-1].state[agent.embedding.weight]["step"] for agent in (whole.senders[0], whole.receivers[0])]
    assert ages == [6, 2]


@pytest.mark.parametrize("values", [(5, 5), (5,) * 10])
def test_validation_objects_are_neither_trained_on_nor_held_out(values):
    world = World(Attributes(*values, held_out=5, validation=5), distractors=2)
    sides = (False, "validation", True)
    remainders = [{*world.draw(300, 0, side).targets.sum(1) % 5} for side in sides]
    assert remainders == [{2, 3, 4}, {1}, {0}]
    assert {*(world.draw(300, 0).candidates.sum(2) % 5).flat} == {2, 3, 4}
    assert play(pair(world), world, 10, held_out="validation").eval_env == "validation"


def test_early_stopping_keeps_the_best_weights_and_the_curve(tmp_path):
    def trained(steps, **options):
        players = pair()

        def spoil(step):
            if step == 60:
                players.receiver.embedding.weight.data.zero_()
                players.receiver.embedding.requires_grad_(False)

        options |= {"between": spoil, "validation": WORLD.draw(300, seed=1), "learning_rate": 0.03}
        return players, fit(players, WORLD, steps, every=20, seed=0, **options)

    (players, curve), (at_best, _) = trained(1000, patience=2), trained(60)
    assert curve["step"].tolist() == [20, 40, 60, 80, 100]
    assert curve["is_kept"].tolist() == [False, False, True, False, False]
    assert_close(players.state_dict(), at_best.state_dict(), rtol=0, atol=0)
    assert curve["validation_accuracy"][2] == play(players, WORLD, WORLD.draw(300, seed=1)).correct.mean() > 0.7

    trained(70, patience=2, checkpoints=Checkpoints(tmp_path))
    resumed, its_curve = trained(1000, patience=2, checkpoints=Checkpoints(tmp_path))
    assert_close(resumed.state_dict(), players.state_dict(), rtol=0, atol=0)
    assert its_curve.equals(curve)


def test_watched_measures_reach_the_progress_and_tensorboard_during_the_training(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr("refgames.runtime.progress._REPORT_EVERY_S", 0)
    caplog.set_level(logging.DEBUG, "refgames")
    written = []

    def watch():
        events = EventAccumulator(str(tmp_path)).Reload()
        written[:] = [
            (event.step, event.value) for tag in events.Tags()["scalars"][-1:] for event in events.Scalars(tag)
        ]
        return {"undefined": float("nan"), "rows": len(written)}

    with SummaryWriter(tmp_path) as writer:
        fit(pair(), WORLD, 6, watch=watch, every=2, writer=writer)
    assert written == [(2, 0), (4, 1)]
    assert [record.msg.watched for record in caplog.records][2:4] == [{"rows": 0}, {"rows": 1}]
    assert ", rows 2.000, " in str(caplog.records[-1].msg)


def test_agents_train_their_own_vision_on_images_that_are_read_as_needed():
    class Files:
        read = []

        def __len__(self):
            return 10**6

        def __getitem__(self, number):
            self.read.append(number)
            return np.full((3, 4, 4), 255 * (np.arange(3) == number % 3)[:, None, None], np.uint8), "its label"

    def vision():
        return nn.Sequential(nn.Conv2d(3, 16, 4), nn.Flatten())

    torch.manual_seed(0)
    world = World(Images(Files(), held_out=5), distractors=1, horizon=1)
    players = Pair(Sender(AGENTS, vision()), Receiver(world, AGENTS, vision=vision()), AGENTS)
    fit(players, world, 60, batch_size=32, learning_rate=0.03)
    assert len(Files.read) < 10_000
    assert play(players, world, 300, held_out=True, controls={}).correct.mean() > 0.7  # a third have one colour
    batch = Batch.of(world.draw(2, 0), world)
    assert (batch.distractors.shape, batch.targets.max(), batch.past[0].max()) == ((2, 1, 3, 4, 4), 1, 0)


def test_photographs_as_pixels_need_no_encoder(tmp_path):
    images = Photographs(scenes=20, size=32, pixels=True, encoder="nowhere").load(tmp_path)
    seen = images.see(images.every())
    assert (seen.shape, images.is_held_out(images.every()).sum(), [*tmp_path.iterdir()]) == ((20, 3, 32, 32), 4, [])
    assert len(np.unique(seen, axis=0)) == 20 and 0 <= seen.min() < seen.max() <= 1


@pytest.mark.parametrize(
    ("mistake", "mend"),
    [
        (lambda: fit(pair(), WORLD, 1, learning_rate={"sender": 1}), "add 'receiver'"),
        (lambda: fit(pair(), WORLD, 1, learning_rate={"": 1, "speaker": 1}), "names 'speaker'"),
        (lambda: fit(pair(), WORLD, 1, optimiser=partial(torch.optim.SGD, lr=1)), "as `learning_rate`"),
        (lambda: fit(pair(), WORLD, 1, optimiser=torch.optim.SGD(pair().parameters())), "as its class"),
        (lambda: fit(pair(), WORLD, 1, patience=3), "`validation`"),
        (lambda: fit(pair(estimator="reinforce"), WORLD, 1, temperature=abs), "has no temperature"),
        (lambda: fit(pair(), WORLD, 1, temperature=abs), "above 0"),
        (lambda: WORLD.draw(5, 0, "validation"), "objects that have `validation`"),
        (lambda: WORLD.draw(5, 0, "test"), "use True"),
        (lambda: play(pair(), WORLD, held_out=5), "use True"),
        (lambda: fit(pair(), WORLD, 1, learning_rate=-0.1), "a number from 0"),
        (lambda: fit(pair(), WORLD, 1, optimiser=lambda weights, lr: torch.optim.SGD(weights, 0.5)), "as its class"),
        (lambda: fit(pair(), WORLD, 1, validation=100), "should be rounds"),
        (lambda: fit(pair(), WORLD, 1, temperature=0.5), "a fixed one in Agents"),
        (lambda: fit(Pair(pair().sender, Reconstructor(WORLD, AGENTS), AGENTS), WORLD, 1), "objective Reconstruct"),
        (lambda: fit(ending_in(lambda logits: one_hot(logits.argmax(2), 4).float()), WORLD, 1), "no gradient"),
        (lambda: fit(ending_in(lambda logits: Channel(AGENTS)(logits)), WORLD, 1), "build it once"),
        (lambda: Images("photos"), "use Photographs"),
        (lambda: play(pair(), WORLD, sampled=True), '"both"'),
        (lambda: TransformerReader(Agents(hidden=50)), "use a divisor"),
    ],
)
def test_a_mistake_names_its_mend(mistake, mend):
    with pytest.raises(UserError, match=mend):
        mistake()
