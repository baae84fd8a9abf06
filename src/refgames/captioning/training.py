"""Training of a speaker, a listener or a judge, stopped on a held-out slice of the training split."""

import logging
import math
from collections import deque
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal

import torch
from torch import Tensor

from refgames.captioning.agents import Listener, Speaker, read_features
from refgames.captioning.settings import Agent
from refgames.captioning.vocabulary import PAD
from refgames.runtime.adam import Adam
from refgames.runtime.errors import UserError
from refgames.runtime.progress import progress
from refgames.runtime.seeds import seed_from
from refgames.storage.checkpoints import Checkpoints
from refgames.storage.tensors import read_tensors, write_tensors

log = logging.getLogger(__name__)


def train_agent(
    role: Literal["speaker", "listener", "judge"],
    seed: int,
    agent: Agent,
    captions: Path,
    features: list[Path],
    weights: Path,
    device: str = "cpu",
    checkpoints: Checkpoints | None = None,
) -> None:
    torch.set_flush_denormal(True)
    torch.manual_seed(seed_from(role, seed))
    text, pictures = read_tensors(captions), read_features(features)
    fitted, held_out = _hold_out(text["image"], text["is_training"], agent.held_out)
    kind = Speaker if role == "speaker" else Listener
    model = kind(pictures.shape[1], len(text["blank"]), agent.hidden, agent.dropout)
    model.image.standardise_like(pictures[text["image"][fitted].unique()])
    if isinstance(model, Speaker):
        model.learn_vocabulary(text)
    model.to(device)
    pictures = pictures.to(device)

    def loss_on(rows: Tensor) -> Tensor:
        tokens, images = text["tokens"][rows].long(), text["image"][rows].to(device)
        longest = int((tokens != PAD).sum(1).max())
        return model.loss(pictures[images], tokens[:, :longest].to(device), images)

    with checkpoints or Checkpoints() as saver:
        best = _fit(model, loss_on, fitted, held_out, agent, seed_from(role, seed, "order"), device, saver)
    if not best:
        section = "speaker" if role == "speaker" else "listener"
        raise UserError(f"the {role} of seed {seed} diverged: lower {section}.learning_rate")
    write_tensors(weights, best, {"role": role, "seed": seed, "settings": agent})


def _hold_out(image: Tensor, is_training: Tensor, share: float) -> tuple[Tensor, Tensor]:
    """The captions to fit, and those of the held-out images, mixed so that a batch holds many images."""
    images = image[is_training].unique()
    is_held = torch.isin(image, images[torch.randperm(len(images))[: math.ceil(share * len(images))]])
    held_out = is_held.nonzero()[:, 0]
    return (is_training & ~is_held).nonzero()[:, 0], held_out[torch.randperm(len(held_out))]


def _fit(
    model: torch.nn.Module,
    loss_on: Callable[[Tensor], Tensor],
    fitted: Tensor,
    held_out: Tensor,
    agent: Agent,
    seed: int,
    device: str,
    checkpoints: Checkpoints,
) -> dict[str, Tensor]:
    """The weights of the epoch with the best held-out loss, or none if no loss was finite."""
    optimiser = Adam(model.parameters(), agent.learning_rate)
    random = torch if device == "cpu" else torch.get_device_module(device)
    steps, steps_per_epoch = 0, math.ceil(len(fitted) / agent.batch_size)
    best: dict[str, Any] = {"loss": math.inf, "epoch": -1, "weights": {}}
    if resumed := checkpoints.resume(agent.epochs * steps_per_epoch):
        steps, saved = resumed
        model.load_state_dict(saved["model"])
        optimiser.load_state_dict(saved["optimiser"])
        random.set_rng_state(saved["random"])
        best = saved["best"]

    def state() -> dict[str, Any]:
        return {
            "model": model.state_dict(),
            "optimiser": optimiser.state_dict(),
            "random": random.get_rng_state(),
            "best": best,
        }

    @lru_cache(1)
    def batches(epoch: int) -> tuple[Tensor, ...]:
        order = torch.randperm(len(fitted), generator=torch.Generator().manual_seed(seed_from(seed, epoch)))
        return fitted[order].split(agent.batch_size)

    recent: deque[Tensor] = deque(maxlen=20)
    for step in progress(
        range(agent.epochs * steps_per_epoch), "training steps", steps, lambda _: float(sum(recent) / len(recent))
    ):
        epoch, batch = divmod(step, steps_per_epoch)
        if epoch - best["epoch"] > agent.patience:
            break
        checkpoints.offer(step, state)
        optimiser.descend(latest := loss_on(batches(epoch)[batch]))
        recent.append(latest.detach())
        steps += 1
        if steps % steps_per_epoch == 0:
            model.eval()
            with torch.no_grad():
                loss = sum(float(loss_on(rows)) * len(rows) for rows in held_out.split(agent.batch_size)) / len(
                    held_out
                )
            model.train()
            log.info("epoch %d: held-out loss %.3f", epoch + 1, loss)
            if loss < best["loss"]:
                weights = {name: tensor.clone() for name, tensor in model.state_dict().items()}
                best = {"loss": loss, "epoch": epoch, "weights": weights}
    checkpoints.finish(steps, state())
    return best["weights"]
