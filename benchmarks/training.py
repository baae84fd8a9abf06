"""Packed training against plain modules, per run and step: as people write them, and tuned as far as torch goes."""

import statistics
from functools import partial

import torch
from baselines import plain_steps
from measuring import like_a_job, one_pack_each, peak_flops, report, side_by_side
from twins import next_noise, own_batch, packed, twin_of, twin_weights

from refgames.commands.configuration import load_config, preset_file
from refgames.signalling.packs import Trainer
from refgames.signalling.settings import Run
from refgames.signalling.stages import training_batches
from refgames.studies.temporal.settings import Temporal

STEPS_A_TURN = 4


def multiplications(settings: Temporal, architecture: str) -> int:
    """The multiply-adds of one step's matrix products: a forward pass, and a backward pass of twice as many."""
    h, v, length = settings.agents.hidden, settings.agents.vocabulary, settings.agents.message_length
    game, rounds = settings.game, settings.batch_size
    sender = length * (4 * h * h + v * h) + (length - 1) * 4 * h * v
    receiver = (length - 1) * 4 * h * h + length * 4 * h * v + (game.distractors + 1) * (game.attributes + 1) * h
    one_step, sequences = 4 * h * game.attributes, 4 * h * (game.attributes + 3 * h)
    attention = 2 * (5 * h * h + h * rounds)
    extra = {
        "base": one_step,
        "temporal": sequences,
        "temporal_r": one_step + sequences,
        "attention": one_step + attention,
    }
    return 3 * rounds * (sender + receiver + extra[architecture])


def check_agreement(settings: Temporal, runs: list[Run], batch: tuple[torch.Tensor, ...]) -> None:
    agents = settings.agents.model_copy(update={"dropout": 0})
    pairs = packed(runs, settings.game, agents)
    pair = twin_of(pairs, -1, runs[-1], settings.game, next_noise(pairs, settings.batch_size))
    losses, _ = pairs(batch[0].float(), batch[1].float(), *batch[2:])
    loss, _ = pair(*own_batch(batch, -1))
    (losses.sum() + loss).backward()
    torch.testing.assert_close(losses[-1], loss)
    for _, weight, twin in twin_weights(pairs, pair):
        tolerance = 1e-3 * float(twin.grad.abs().max())  # its own, since the sender's gradients are tiny at first
        torch.testing.assert_close(weight.grad[-1].view_as(twin), twin.grad, atol=tolerance, rtol=0)


def compare(settings: Temporal, runs: list[Run]) -> tuple[float, float]:
    """How many times faster we are than the stock baseline, and than the strongest."""
    batches = training_batches(runs, settings.game, STEPS_A_TURN * settings.batch_size, settings.batch_size, "cpu")
    check_agreement(settings, runs, batches[0])
    trainer = Trainer(packed(runs, settings.game, settings.agents), settings.learning_rate)
    baselines, own = plain_steps(settings, runs[-1]), [own_batch(batch, -1) for batch in batches]

    def turn(step, batches) -> None:
        for batch in batches:
            step(*batch)

    turns = partial(turn, trainer.step, batches), *(partial(turn, step, own) for step in baselines.values())
    ours, *theirs = (each / STEPS_A_TURN for each in side_by_side(*turns, turns=11))
    ours, floor = ours / len(runs), 2 * multiplications(settings, runs[0].architecture) / peak_flops()
    against = ", ".join(f"{each * 1e3:.2f} {name}" for name, each in zip(baselines, theirs, strict=True))
    detail = f"{ours * 1e3:.2f} ms against {against}; {ours / floor:.1f}× the floor of {floor * 1e3:.2f}"
    report(f"  {runs[0].architecture}, {len(runs)} runs a pack", theirs[0] / ours, "×", detail)
    return theirs[0] / ours, min(theirs) / ours


if __name__ == "__main__":
    like_a_job()
    for preset, sizes, target in (("paper", "published", 2.5), ("reduced", "published", 2.5), ("demo", "demo's", 5)):
        settings = load_config([preset_file(preset)], {"temporal": {"agents": {"attention": "causal"}}}).temporal
        ratios = [compare(settings, runs) for runs in one_pack_each(settings)]
        stock, strongest = map(statistics.geometric_mean, zip(*ratios, strict=True))
        report(f"Training at the {sizes} sizes, as in `{preset}`", stock, "×", at_least=target)
        report("The same, against the strongest plain baseline", strongest, "×")
