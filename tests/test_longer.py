"""A longer training goes on from a shorter one only where that gives what a fresh one would."""

import pytest
import torch
from plans import own_study
from torch import nn

from refgames.commands.plan import Plan
from refgames.signalling import Agents, Attributes, Pair, Pick, Receiver, Sender, World, fit
from refgames.storage.checkpoints import Checkpoints

pytestmark = pytest.mark.usefixtures("ours_unchanged")

SOURCE = """
import torch
from refgames.signalling import fit
class Plan(Section):
    steps: int = 9
    rate: float = 1
    def warm_up(self): return self.steps // 3
class Settings(Section):
    plan: Plan = Plan()
def plainly(plan, checkpoints): return checkpoints.loop(plan.steps)
def annealed(count, checkpoints): return [step / count for step in checkpoints.loop(count)]
@step(longer="plan.steps")
def train(plan, checkpoints):
    {}
@step
def runs(train): return dict(x=1)
"""


@pytest.mark.parametrize(
    ("body", "goes_on"),
    [
        ("for _ in checkpoints.loop(10 * plan.steps): print(f'of {plan.steps}', plan.rate)", True),
        ("fit(None, None, plan.steps, checkpoints=checkpoints)\n    return 1 / plan.steps", True),
        ("plainly(plan, checkpoints)", True),
        ("annealed(plan.steps, checkpoints)", False),
        ("checkpoints.loop(plan.steps, torch.optim.lr_scheduler.CosineAnnealingLR(None, plan.steps))", False),
        ("for step in checkpoints.loop(plan.steps): rate = step < plan.warm_up()", False),
        ("fit(None, None, plan.steps, every=plan.steps // 2, checkpoints=checkpoints)", False),
        ("half = plan.steps // 2\n    checkpoints.loop(plan.steps)", False),
    ],
)
def test_any_other_use_of_the_length_makes_it_train_afresh(tmp_path, monkeypatch, body, goes_on):
    monkeypatch.chdir(tmp_path)
    jobs = Plan(own_study(SOURCE.format(body))).studies["mine"]
    assert jobs.computing[0].training.length == ("plan.steps" if goes_on else None)
    assert ["in spite of `longer`" in warning for warning in jobs.warnings] == ([] if goes_on else [True])


class Phased(Pick):
    def losses(self, turn):
        return super().losses(turn) * (1 + turn.batch.progress)


@pytest.mark.parametrize(
    ("rate", "objective", "resumed_after"), [(0.1, Pick, 3), (lambda done: 1 - done, Pick, 0), (0.1, Phased, 0)]
)
def test_fit_knows_whether_it_follows_a_schedule(tmp_path, rate, objective, resumed_after):
    def weights(steps, checkpoints):
        torch.manual_seed(0)
        world, agents = World(Attributes(4), 1), Agents(hidden=4, vocabulary=3, message_length=1)
        pair = Pair(Sender(agents, nn.Linear(4, 4)), Receiver(world, agents), agents, objective())
        fit(pair, world, steps, learning_rate=rate, checkpoints=checkpoints)
        return [weight.tolist() for weight in pair.parameters()]

    weights(3, Checkpoints(tmp_path / "short"))
    longer, again = (Checkpoints(tmp_path / "long", alike=[tmp_path / "short"]) for _ in range(2))
    assert weights(6, longer) == weights(6, None) == weights(6, again)
    assert (longer.resumed_after, again.resumed_after) == (resumed_after, 6)


def test_what_happens_between_steps_to_a_part_of_an_agent_holds_and_is_resumed(tmp_path):
    def trained(steps, checkpoints=None):
        torch.manual_seed(0)
        world, agents = World(Attributes(4), 1), Agents(hidden=4, vocabulary=3, message_length=1)
        pair, first = Pair(Sender(agents, nn.Linear(4, 4)), Receiver(world, agents), agents), []

        def between(step):
            assert pair.training
            pair.eval()
            if step == 1:
                pair.sender.requires_grad_(False)
                pair.receiver.embedding = nn.Linear(4, 4)
                first.append(pair.receiver.embedding.weight.tolist())

        fit(pair, world, steps, between=between, checkpoints=checkpoints)
        assert pair.receiver.embedding.weight.tolist() not in first
        return [weight.tolist() for weight in pair.parameters()]

    trained(3, Checkpoints(tmp_path))
    assert trained(6, Checkpoints(tmp_path)) == trained(6)


def test_a_loop_keeps_gradients_frozen_weights_attributes_and_a_scheduler_that_was_not_listed(tmp_path):
    def trained(steps, folder=None):
        torch.manual_seed(0)
        model = nn.Linear(1, 1)
        model.gain, optimiser = 1, torch.optim.SGD(model.parameters(), 0.1)
        scheduler = torch.optim.lr_scheduler.StepLR(optimiser, 3)
        for step in Checkpoints(folder).loop(steps, model, optimiser):
            (model.gain * model(torch.rand(1))).backward()
            model.gain += 1
            if step == 1:
                model.bias.requires_grad_(False)
            if step % 2:
                optimiser.step()
                optimiser.zero_grad()
                scheduler.step()
        return model.weight.item(), model.bias.item()

    trained(3, tmp_path)
    assert trained(9, tmp_path) == trained(9)
