"""A trained pair, taken from its pack's weights."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from refgames.config.plugins import load_plug_in
from refgames.runtime.errors import UserError
from refgames.signalling.fast.pairs import as_plain, copy_run
from refgames.signalling.objectives import Batch
from refgames.signalling.population import Pair
from refgames.signalling.seeding import seeded
from refgames.signalling.settings import Architecture
from refgames.storage.tensors import read_tensors


class TrainedPair:
    """Rows are consecutive rounds. They are played in batches, as in evaluation."""

    def __init__(self, weights: Path, settings: Mapping[str, Any], run: int, architecture: Architecture) -> None:
        """`settings` are those of the job that trained its pack, and `run` is its place there."""
        game, agents = settings["game"], settings["agents"]
        with seeded(0):
            plain = architecture.plain
            build = load_plug_in(plain) if plain else partial(as_plain, str(architecture.packed))
            torch.default_generator.manual_seed(settings["runs"][run].stream("weights"))  # for unsaved tensors
            sender, receiver = build(game, agents)
        self._pair, tensors = Pair(sender, receiver, agents).eval(), read_tensors(weights)
        try:
            if architecture.is_packed(agents):
                copy_run(tensors, run, self._pair)
            else:
                prefix = f"pairs.{run}."
                of_agent = {
                    name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)
                }
                self._pair.load_state_dict(of_agent)
        except (RuntimeError, KeyError) as error:
            code = architecture.plain or architecture.packed
            raise UserError(f"{weights} does not fit today's {code}: use the code that trained it") from error
        self.sender, self.receiver = sender, receiver
        self.game, self.agents, self.batch_size = game, agents, settings["batch_size"]

    @torch.no_grad()
    def speak(self, targets: ArrayLike) -> np.ndarray:
        """From targets[rounds, attributes] to messages[rounds, length]."""
        objects = _rows("targets", targets, 2, self.game.attributes, 1, self.game.values).float()
        return torch.cat([self._pair.speak(Batch(batch)) for batch in objects.split(self.batch_size)]).numpy()

    @torch.no_grad()
    def listen(self, messages: ArrayLike, candidates: ArrayLike) -> np.ndarray:
        """For each round, the position of the chosen one among candidates[rounds, candidates, attributes]."""
        said = _rows("messages", messages, 2, self.agents.message_length, 0, self.agents.vocabulary - 1)
        shown = _rows("candidates", candidates, 3, self.game.attributes, 1, self.game.values).float()
        if len(said) != len(shown):
            raise UserError(f"there are {len(said)} messages, but candidates for {len(shown)} rounds")
        batches = zip(said.split(self.batch_size), shown.split(self.batch_size), strict=True)
        return torch.cat([self._pair.choose(heard, Batch(None, among)) for heard, among in batches]).numpy()


def _rows(name: str, given: ArrayLike, axes: int, width: int, low: int, high: int) -> Tensor:
    array = np.asarray(given, dtype=object)  # so that rows of unequal length show in the shape
    if array.ndim != axes or array.shape[-1] != width or not array.size:
        wanted = ", ".join(["rounds", *[name] * (axes - 2), str(width)])
        raise UserError(f"{name} should have the shape [{wanted}], not {list(array.shape)}")
    if not set(array.flat) <= set(range(low, high + 1)):
        raise UserError(f"{name} should hold whole numbers from {low} to {high}")
    return torch.from_numpy(array.astype(np.int64))
