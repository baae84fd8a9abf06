"""Signalling games on a device, against the CPU and against the clock. A check raises if the two differ."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor
from torch.testing import assert_close

from refgames.signalling import agents as plain
from refgames.signalling.fast.gpu.trainers import TOLERANCE, Batches, try_steps, widest_gap
from refgames.signalling.fast.kernels import Kernels
from refgames.signalling.fast.pairs import FastPack
from refgames.signalling.fast.streams import CountedStreams
from refgames.signalling.learning.fitting import fit
from refgames.signalling.learning.graphs import Graph
from refgames.signalling.objectives import Guess
from refgames.signalling.packs import Pack, PlainPack, Trainer
from refgames.signalling.population import Pair, Players, Population, replacing
from refgames.signalling.remembering import MEMORIES, remembering_pair
from refgames.signalling.seeding import seeded
from refgames.signalling.settings import BUILT_IN, Agents, Game, Run
from refgames.signalling.stages import make_pack, training_batches
from refgames.signalling.worlds import Attributes, World

_WORLD = World(Attributes(4, 4, 4), distractors=3, horizon=2, repeat_chance=0.5)
_SMALL = Agents(hidden=16, vocabulary=6, message_length=3, heads=2, dropout=0)


def checks(device: str) -> Iterator[tuple[str, Callable[[], None]]]:
    for name in BUILT_IN:
        yield f"Plain {name} agents", partial(_fitted, partial(_pair, name), device)
    for name in MEMORIES:
        yield f"Agents with the memory {name}", partial(_fitted, partial(remembering_pair, _WORLD, name), device)
    yield "A population with newcomers", partial(_fitted, _population, device)
    if device == "cuda":  # it takes half a minute
        yield "Plain agents, compiled together", partial(_compiled, device)
    for name in BUILT_IN:  # last, since a faulty kernel can spoil all that follows it
        yield f"A pack of {name}", partial(_pack, name, device)


def _runs(count: int) -> list[Run]:
    return [Run("tried", ("regular", "temporal")[seed % 2], "trg", 0.5, seed) for seed in range(count)]


def _torch_kernels(_: Tensor, gru: bool) -> Kernels:
    return Kernels(gru)


def _pack(name: str, device: str) -> None:
    """The path that a job would take, against torch's own arithmetic on the CPU. It must also resume bit for bit."""
    game, runs = Game(), _runs(2)
    agents, size = (Agents(dropout=0), 128) if device == "cuda" else (_SMALL, 8)
    pairs = partial(FastPack, str(BUILT_IN[name].packed), runs, game, agents)
    batches = {place: training_batches(runs, game, 5 * size // 2, size, place) for place in (device, "cpu")}
    trainer, on_host = _tuned(pairs(device), batches[device]), pairs("cpu", _torch_kernels)
    if device != "cpu":  # a card has other random numbers
        seeds = [run.stream("noise") for run in runs]
        on_host.noise = on_host.sender.noise = CountedStreams(seeds, "cpu", _torch_kernels)
    found, again = (try_steps(trainer, batches[device]) for _ in range(2))
    assert_close(again, found, rtol=0, atol=0, msg="the same steps from a restored state gave other numbers")
    _compare(found, try_steps(Trainer(on_host, 1e-3), batches["cpu"]))


def _tuned(pack: Pack, batches: Batches) -> Trainer:
    if fault := (trainer := pack.trainer(1e-3, batches)).notes.get("fallback"):
        raise AssertionError(f"it would train on the torch path, which is far slower. {fault}")
    return trainer


def _compare(found: dict[str, Tensor], expected: dict[str, Tensor]) -> None:
    part, gap = widest_gap({name: tensor.cpu() for name, tensor in found.items()}, expected)
    if not gap < TOLERANCE:
        raise AssertionError(f"{part} differs from the CPU's by {gap:.2g} of its size")


def _pair(name: str) -> Players:
    sender, receiver = getattr(plain, name)(_WORLD, _SMALL)
    return Pair(sender, receiver, _SMALL)


def _population() -> Players:
    agents = _SMALL.model_copy(update={"estimator": "reinforce", "cell": "gru", "end_symbol": True, "noise": 0.1})
    senders, receivers = zip(*(plain.base(_WORLD, agents) for _ in range(2)), strict=True)
    return Population(senders, receivers, agents, Guess())


def _fitted(make: Callable[[], Any], device: str) -> None:
    """Both devices get the CPU's random numbers, so that they must give the same curve and the same last gradients."""

    def learnt(device: str) -> dict[str, Tensor]:
        with seeded(0), patch("torch.rand_like", lambda like: torch.rand(like.shape).to(like)):
            players = make()
            between = replacing(players.senders, lambda: make().senders[0], 4) if hasattr(players, "senders") else None
            curve = fit(players, _WORLD, 4, batch_size=32, between=between, every=1, seed=0, device=device)
        gradients = {f"the gradient of {name}": weight.grad for name, weight in players.named_parameters()}
        return {"the loss": torch.tensor(curve["loss"].tolist())} | {
            name: gradient for name, gradient in gradients.items() if gradient is not None
        }

    _compare(learnt(device), learnt("cpu"))


def _compiled(device: str) -> None:
    """A pack of plain modules must compile, and give the curves that its runs give when they take turns."""

    def losses(compile_after: int) -> Tensor:
        with seeded(0):
            pack = [_pair("base"), _pair("base")]
        curves = fit(pack, _WORLD, 6, batch_size=32, every=1, seed=0, compile_after=compile_after, device=device)
        return torch.tensor([curve["loss"].tolist() for curve in curves])

    with patch.object(Graph, "backward", autospec=True, side_effect=Graph.backward) as backward:
        assert_close(losses(compile_after=0), losses(compile_after=100), rtol=TOLERANCE, atol=0)
    if not backward.called:
        raise AssertionError("they could not be compiled, so they would take turns, which is far slower")


def time_pack(
    code: tuple[str, str], plain: str | None, runs: int, game: Game, agents: Agents, size: int, tf32: bool, device: str
) -> dict[str, float]:
    """The seconds to set a pack up, those of a step, and those in which plain modules take a step of each run."""
    torch.backends.cuda.matmul.fp32_precision = "tf32" if tf32 else "ieee"
    torch.set_flush_denormal(True)
    started, batches = time.perf_counter(), training_batches(_runs(runs), game, 8 * size, size, device)
    trainer = _tuned(make_pack(code, _runs(runs), game, agents, device), batches)
    found = {"set_up": time.perf_counter() - started, "step": _step_seconds(trainer, batches)}
    if plain:
        alone = Trainer(PlainPack(plain, _runs(1), game, agents, device), 1e-3)
        found["plain"] = runs * _step_seconds(alone, training_batches(_runs(1), game, 8 * size, size, device))
    return found


def _step_seconds(trainer: Trainer, batches: Batches) -> float:
    trainer.step(*batches[0]).cpu()
    started, steps = time.perf_counter(), 0
    while time.perf_counter() - started < (0.2 if batches[0][0].is_cpu else 3):
        [trainer.step(*batch) for batch in batches][-1].cpu()  # which waits for the device
        steps += len(batches)
    return (time.perf_counter() - started) / steps
