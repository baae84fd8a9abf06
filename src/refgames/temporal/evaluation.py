"""Trained and untrained pairs at play, on rounds that are drawn apart from their training data."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import one_hot

from refgames.progress import progress
from refgames.storage.tensors import read_tensors
from refgames.temporal.agents import Pairs
from refgames.temporal.batches import batches, columns, objects
from refgames.temporal.games import Rounds, draw_rounds
from refgames.temporal.grid import Run
from refgames.temporal.names import ENVIRONMENTS, REPEATING_ENVIRONMENTS
from refgames.temporal.records import Log, write_logs
from refgames.temporal.settings import Agents, Game


@torch.no_grad()
def evaluate_pack(
    runs: list[Run],
    game: Game,
    agents: Agents,
    eval_rounds: int,
    batch_size: int,
    weights: Path,
    records: Path,
    device: str = "cpu",
) -> None:
    """A run that diverged is recorded untrained only."""
    torch.set_flush_denormal(True)
    trained, untrained = (Pairs(runs, game, agents, device).eval() for _ in range(2))
    trained.load_state_dict(read_tensors(weights))
    diverged = {run for run, failed in zip(runs, trained.diverged(), strict=True) if failed}

    def logs() -> Iterator[Log]:
        for name in progress(list(ENVIRONMENTS), "environments"):
            rounds = [draw_rounds(name, eval_rounds, game, run.repeat_chance, run.stream("test", name)) for run in runs]
            yield from (log for log in play(trained, runs, name, rounds, batch_size) if log.run not in diverged)
            if name in REPEATING_ENVIRONMENTS:
                yield from play(untrained, runs, name, rounds, batch_size, trained=False)

    write_logs(records, logs())


def play(
    pairs: Pairs, runs: list[Run], environment: str, rounds: list[Rounds], batch_size: int, trained: bool = True
) -> Iterator[Log]:
    device = str(pairs.predicts_lag.device)
    targets, candidates = objects(rounds, device)
    said = [pairs.sender(batch.float()).max(2).indices for (batch,) in batches(batch_size, targets)]
    messages = torch.cat(said, 2).permute(1, 2, 0).to("cpu", torch.uint8).numpy()
    positions = np.stack([each.position for each in rounds])
    correct = _guess(pairs, list(messages), candidates, batch_size) == positions

    shuffled = [None] * len(runs)
    if trained and environment in REPEATING_ENVIRONMENTS:
        orders = [
            np.random.default_rng(run.stream("order", environment)).permutation(len(positions[0])) for run in runs
        ]
        mixed = columns([each.candidates[order] for each, order in zip(rounds, orders, strict=True)], device)
        guesses = _guess(pairs, [own[order] for own, order in zip(messages, orders, strict=True)], mixed, batch_size)
        shuffled = np.take_along_axis(guesses, np.argsort(orders), 1) == positions
    for index, run in enumerate(runs):
        yield Log(run, environment, trained, rounds[index].targets, messages[index], correct[index], shuffled[index])


def _guess(pairs: Pairs, messages: list[np.ndarray], candidates: Tensor, batch_size: int) -> np.ndarray:
    guesses = []
    for message, shown in batches(batch_size, columns(messages, str(candidates.device)), candidates):
        symbols = one_hot(message.long(), pairs.sender.agents.vocabulary).permute(1, 0, 3, 2).float()
        guesses.append(pairs.receiver(symbols, shown.float())[0].max(1).indices)
    return torch.cat(guesses, 1).cpu().numpy()
