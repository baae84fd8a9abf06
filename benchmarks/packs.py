"""A step of plain modules through `fit`, in a compiled pack of 8, against one run alone.

The sides take turns, each in a process of its own, and the clock is the processor's. Figures are medians over the
turns, so the first, which fills the compiler's cache, does not count.
"""

import json
import resource
import runpy
import subprocess
import sys
import time
from pathlib import Path
from statistics import geometric_mean, median

import numpy as np
import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from refgames import signalling
from refgames.jobs.runner import keep_freed_memory
from refgames.signalling import Agents, Attributes, Channel, Guess, Pair, Pick, Reconstruct, Vectors, World, fit

ROOT = Path(__file__).parents[1]
RUNS, STRETCH, TURNS = 8, 10, 5
SEEING = runpy.run_path(str(ROOT / "examples/seeing/seeing.py"))
IMAGES = Vectors(np.random.default_rng(0).normal(size=(1000, 512)))
BY_REWARD = {"estimator": "reinforce", "baseline": "batch"}
# A world, the agents' settings, and a batch's size. Nothing was tuned on the last two.
GAMES = {
    "teaching": (World(Attributes(8, 4), 4), Agents(hidden=100, vocabulary=8, message_length=2, **BY_REWARD), 100),
    "brevity": (
        World(Attributes(30, power=1)),
        Agents(hidden=48, vocabulary=10, message_length=8, end_symbol=True, **BY_REWARD),
        128,
    ),
    "seeing": (World(IMAGES, 1), SEEING["AGENTS"], 32),
    "small": (World(Attributes(5, 5, 5), 3), Agents(hidden=32, vocabulary=12, message_length=4), 48),
    "wide": (World(Attributes(10, 10), 9), Agents(hidden=128, vocabulary=20, message_length=3, **BY_REWARD), 64),
}


class Speaker(nn.Module):
    """As a user would write it."""

    def __init__(self, world: World, agents: Agents) -> None:
        super().__init__()
        self.length = agents.message_length
        self.meaning = nn.Linear(world.features, agents.hidden)
        self.cell = nn.LSTMCell(agents.vocabulary, agents.hidden)
        self.output = nn.Linear(agents.hidden, agents.vocabulary)
        self.channel = Channel(agents)

    def forward(self, targets: torch.Tensor) -> torch.Tensor:
        h = self.meaning(targets)
        c, symbols = torch.zeros_like(h), [h.new_zeros(len(h), self.cell.input_size)]
        for _ in range(self.length):
            h, c = self.cell(symbols[-1], (h, c))
            symbols.append(self.channel(self.output(h)))
        return torch.stack(symbols[1:], 1)


class Listener(nn.Module):
    """It picks a candidate, or names the target where it is shown no other."""

    def __init__(self, world: World, agents: Agents) -> None:
        super().__init__()
        self.cell = nn.LSTM(agents.vocabulary, agents.hidden, batch_first=True)
        self.output = nn.Linear(agents.hidden, world.features)

    def forward(self, symbols: torch.Tensor, candidates: torch.Tensor) -> torch.Tensor:
        described = self.output(self.cell(symbols)[0][:, -1])
        return (candidates @ described[..., None])[..., 0] if candidates.shape[1] > 1 else described


def new_pair(game: str, whose: str) -> Pair:
    world, agents, _ = GAMES[game]
    objective = {"teaching": Guess(0.05), "seeing": Guess(), "brevity": Reconstruct(world)}.get(game, Pick())
    if whose == "built in":
        receiver = signalling.Receiver if world.distractors else signalling.Reconstructor
        sender = signalling.Sender(agents, nn.Linear(world.features, agents.hidden))
        return Pair(sender, receiver(world, agents), agents, objective)
    if game == "seeing":
        return Pair(SEEING["InformedSender"](world.features), SEEING["Receiver"](world.features), agents, objective)
    return Pair(Speaker(world, agents), Listener(world, agents), agents, objective)


def measure(game: str, whose: str, runs: int) -> dict[str, float]:
    """The seconds of one run's step, and those until the first stretch was done."""
    (world, _, size), marks = GAMES[game], [time.process_time()]
    pairs = [new_pair(game, whose) for _ in range(runs)]

    def watch() -> dict[str, float]:
        marks.append(time.process_time())
        return {}

    options = {"batch_size": size, "every": STRETCH}
    if runs == 1:
        fit(pairs[0], world, 9 * STRETCH, watch=watch, **options)
    else:
        fit(pairs, world, 7 * STRETCH, watch=[watch, *[None] * (runs - 1)], compile_after=0, **options)
    return {"step": median(np.diff(marks[1:])) / STRETCH / runs, "start": marks[1] - marks[0]}


def floor(game: str, whose: str) -> float:
    """The seconds of a step's matrix products alone, at this core's speed on a large one."""
    from measuring import peak_flops

    (world, _, size), pair = GAMES[game], new_pair(game, whose)
    batch = signalling.Batch.of(world.draw(size, 0), world)
    with torch.backends.mkldnn.flags(False, allow_tf32=None), FlopCounterMode(display=False) as counter:
        pair(*batch)[0].backward()
    return counter.get_total_flops() / peak_flops()


def in_a_process(runs: int) -> list[dict[str, float]]:
    return json.loads(subprocess.check_output([sys.executable, __file__, str(runs)]))


CASES = [(game, whose) for whose in ("built in", "a user's") for game in GAMES]

if __name__ == "__main__":
    keep_freed_memory()
    torch.set_num_threads(1)
    if sys.argv[1:]:
        print(json.dumps([measure(*case, int(sys.argv[1])) for case in CASES]))
        sys.exit()
    from measuring import report

    turns = [[in_a_process(runs) for runs in (1, RUNS)] for _ in range(TURNS)]
    alone, packed = (
        [{key: median(turn[key] for turn in case) for key in case[0]} for case in zip(*side, strict=True)]
        for side in zip(*turns, strict=True)
    )
    gains: dict[str, list[float]] = {}
    for (game, whose), one, many in zip(CASES, alone, packed, strict=True):
        gain = one["step"] / many["step"]
        gains.setdefault(whose, []).append(gain)
        times = f"{1e3 * many['step']:.2f} ms, and {1e3 * one['step']:.2f} alone"
        detail = f"{times}; {many['step'] / floor(game, whose):.1f}× the floor; compiled in {many['start']:.0f} s"
        report(f"{game}, {whose}", gain, "×", detail)
    for whose, least in (("built in", 2), ("a user's", 1.5)):
        report(f"A pack, {whose}", geometric_mean(gains[whose]), "×", at_least=least)
    report("Peak memory of the packs' process", resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e3, "MB")
