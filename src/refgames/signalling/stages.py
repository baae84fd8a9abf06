"""The jobs of a pack: it trains, and then plays rounds that are drawn apart from its training data."""

import logging
import pkgutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from refgames.config.plugins import short_name
from refgames.runtime.progress import Notes, progress
from refgames.signalling.environments import draw_rounds
from refgames.signalling.packs import Pack, Trainer
from refgames.signalling.playing import CONTROLS, evaluate
from refgames.signalling.records import Log, write_logs
from refgames.signalling.settings import Agents, Game, Run
from refgames.signalling.worlds import Rounds, lags_of, past_of
from refgames.storage.checkpoints import Checkpoints
from refgames.storage.frames import write_parquet
from refgames.storage.tensors import read_tensors, write_tensors

log = logging.getLogger(__name__)


def train_pack(
    code: tuple[str, str],
    runs: list[Run],
    game: Game,
    agents: Agents,
    epochs: int,
    train_rounds: int,
    batch_size: int,
    learning_rate: float,
    weights: Path,
    training_curves: Path,
    own_environments: Mapping[str, str] = {},
    tf32: bool = False,
    device: str = "cpu",
    checkpoints: Checkpoints | None = None,
) -> Notes:
    """Write the final weights, and each run's mean loss and accuracy in every epoch. Returns how it trained.

    `code` is from `Architecture.code`. `own_environments` has the plug-in behind each environment of a user's.
    """
    torch.set_flush_denormal(True)
    torch.backends.cuda.matmul.fp32_precision = "tf32" if tf32 else "ieee"
    data = training_batches(runs, game, train_rounds, batch_size, device, own_environments)
    trainer = make_pack(code, runs, game, agents, device).trainer(learning_rate, data)
    checkpoints = checkpoints or Checkpoints()
    totals = _train(trainer, data, epochs, checkpoints)

    for run, diverged in zip(runs, trainer.pairs.diverged(), strict=True):
        if diverged:
            log.warning("run %s diverged, and will be left out of the results", run.name)
    settings = {
        "game": game,
        "agents": agents,
        "epochs": epochs,
        "train_rounds": train_rounds,
        "batch_size": batch_size,
        "learning_rate": learning_rate,
        "tf32": tf32,
    }
    write_tensors(weights, trainer.pairs.state_dict(), {"runs": runs, "settings": settings})
    means = (totals / train_rounds).permute(2, 1, 0).numpy()
    frames = [
        pd.DataFrame({**asdict(run), "epoch": range(1, epochs + 1), "train_loss": loss, "train_accuracy": accuracy})
        for run, (loss, accuracy) in zip(runs, means, strict=True)
    ]
    write_parquet(training_curves, pd.concat(frames))
    return {**trainer.notes, "kernels": checkpoints.kernels}


def _train(trainer: Trainer, data: list[tuple[Tensor, ...]], epochs: int, checkpoints: Checkpoints) -> Tensor:
    """Goes through the same batches in every epoch. Returns the sums of losses and wins, [epochs, 2, runs]."""
    sums = torch.zeros(epochs, 2, len(data[0][0]), device=data[0][0].device)

    def restore(state: dict[str, Any]) -> None:
        sums[: len(state["sums"])] = state["sums"][:epochs]  # it may be of a shorter or a longer training
        trainer.restore(state)

    def loss(step: int) -> float:
        epoch, place = divmod(step, len(data))
        return float(sums[epoch, 0].nanmean()) / sum(batch[0].shape[-1] for batch in data[: place + 1])

    steps, kernels = epochs * len(data), trainer.notes["kernels"]
    for step in checkpoints.count(steps, lambda: trainer.state() | {"sums": sums}, restore, kernels, loss):
        epoch, place = divmod(step, len(data))
        sums[epoch] += trainer.step(*data[place])
    return sums.cpu()


def training_batches(
    runs: list[Run], game: Game, count: int, size: int, device: str, own_environments: Mapping[str, str] = {}
) -> list[tuple[Tensor, ...]]:
    """Each batch's targets, candidates, positions and lags. Rounds are consecutive, and tensors contiguous."""
    arrays = []
    for run in runs:
        environment = own_environments.get(run.train_env, run.train_env)
        rounds = draw_rounds(environment, count, game, run.repeat_chance, run.stream("training"))
        targets = rounds.targets
        arrays.append((targets, rounds.candidates, rounds.position, lags_of(targets, past_of(targets, game.horizon))))
    pieces = [_columns(part, device).split(size, -1) for part in zip(*arrays, strict=True)]
    return [tuple(part.contiguous() for part in batch) for batch in zip(*pieces, strict=True)]


@torch.no_grad()
def evaluate_pack(
    code: tuple[str, str],
    runs: list[Run],
    game: Game,
    agents: Agents,
    environments: list[str],
    controlled: list[str],
    eval_rounds: int,
    batch_size: int,
    weights: Path,
    records: Path,
    device: str = "cpu",
) -> Notes:
    """In the `controlled` environments, pairs also play untrained, and with their rounds shuffled.

    A run that diverged is recorded untrained only.
    """
    torch.set_flush_denormal(True)
    trained, untrained = (make_pack(code, runs, game, agents, device).eval() for _ in range(2))
    trained.load_state_dict(read_tensors(weights))
    diverged = {run for run, failed in zip(runs, trained.diverged(), strict=True) if failed}

    def played(pack: Pack, name: str, rounds: list[Rounds], shuffling: bool) -> Iterator[Log]:
        controls = {"shuffled": CONTROLS["shuffled"]} if shuffling else {}
        seeds = [run.stream("order", name) for run in runs]
        logs = evaluate(PackTeam(pack, device), agents, rounds, batch_size, controls, seeds)
        for run, log in zip(runs, logs, strict=True):
            yield log._replace(run=run, eval_env=name, trained=pack is trained)

    def logs() -> Iterator[Log]:
        for environment in progress(environments, "environments"):
            name = short_name(environment)
            rounds = [
                draw_rounds(environment, eval_rounds, game, run.repeat_chance, run.stream("test", name)) for run in runs
            ]
            yield from (log for log in played(trained, name, rounds, name in controlled) if log.run not in diverged)
            if name in controlled:
                yield from played(untrained, name, rounds, shuffling=False)

    write_logs(records, logs())
    return {"kernels": trained.kernels}


class PackTeam(NamedTuple):
    pack: Pack
    device: str

    def speak(self, rounds: Sequence[Rounds]) -> np.ndarray:
        return self.pack.speak(_columns([drawn.targets for drawn in rounds], self.device).float()).mT.cpu().numpy()

    def choose(self, rounds: Sequence[Any]) -> np.ndarray:
        heard = _columns([drawn.messages for drawn in rounds], self.device)
        shown = _columns([drawn.candidates for drawn in rounds], self.device)
        return self.pack.choose(heard, shown.float()).cpu().numpy()


def make_pack(code: tuple[str, str], runs: list[Run], game: Game, agents: Agents, device: str) -> Pack:
    kind, architecture = code
    return pkgutil.resolve_name(kind)(architecture, runs, game, agents, device)


def _columns(arrays: Sequence[np.ndarray], device: str) -> Tensor:
    """Stack each run's [rounds, ...] array as [runs, ..., rounds], with its axes reversed as the agents take them."""
    return torch.from_numpy(np.stack([array.T for array in arrays])).contiguous().to(device)
