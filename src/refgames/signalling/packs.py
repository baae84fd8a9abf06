"""A pack is the pairs of several runs, which take their steps together. Plain agents take turns."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import torch
from torch import Tensor, nn

from refgames.config.plugins import load_plug_in
from refgames.runtime.adam import Adam
from refgames.signalling.channel import expected_length
from refgames.signalling.objectives import Batch, Pick, Turn
from refgames.signalling.population import Pair, has_diverged
from refgames.signalling.settings import END, Agents, Game, Run


class Noise(Protocol):
    def state(self) -> list:
        """What `restore` needs to go on from here."""

    def restore(self, state: list) -> None: ...


class Pack(nn.Module, ABC):
    """No number crosses from one run to another, so a run that diverges leaves its packmates alone.

    Tensors are laid out with runs first, and rounds last.
    """

    noise: Noise
    kernels: str
    """What does its arithmetic, for the provenance."""

    @abstractmethod
    def forward(self, targets: Tensor, candidates: Tensor, position: Tensor, label: Tensor) -> tuple[Tensor, Tensor]:
        """Each run's mean loss on a batch, and its number of right choices."""

    @abstractmethod
    def speak(self, targets: Tensor) -> Tensor:
        """The messages, [runs, length, rounds]."""

    @abstractmethod
    def choose(self, messages: Tensor, candidates: Tensor) -> Tensor:
        """The position of the chosen candidate, [runs, rounds]."""

    @abstractmethod
    def diverged(self) -> list[bool]: ...

    def trainer(self, learning_rate: float, batches: Sequence[tuple[Tensor, ...]]) -> "Trainer":
        return Trainer(self, learning_rate)


class Trainer:
    """Adam works on each number alone, so one optimiser keeps every run's state apart."""

    def __init__(self, pairs: Pack, learning_rate: float) -> None:
        self.pairs = pairs
        self.notes = {"kernels": pairs.kernels}
        self.optimiser = Adam(pairs.parameters(), learning_rate)

    def step(self, targets: Tensor, candidates: Tensor, position: Tensor, label: Tensor) -> Tensor:
        """Returns each run's summed loss and its right choices, [2, runs], without waiting for the device."""
        losses, right = self.pairs(targets.float(), candidates.float(), position, label)
        self.optimiser.descend(losses.sum())
        return torch.stack([losses.detach() * position.shape[1], right])

    def state(self) -> dict[str, Any]:
        noise = self.pairs.noise.state()
        return {"weights": self.pairs.state_dict(), "optimiser": self.optimiser.state_dict(), "noise": noise}

    def restore(self, state: dict[str, Any]) -> None:
        """In place, since a captured step holds on to the addresses of its tensors."""
        self.pairs.load_state_dict(state["weights"])
        self.pairs.noise.restore(state["noise"])
        self.optimiser.load_state_dict(state["optimiser"])


class TemporalLoss(Pick):
    """The temporal paper's. With its length penalty, the receiver still hears what follows the symbol 0."""

    def __init__(self, agents: Agents, names_lag: bool) -> None:
        super().__init__(names_lag)
        self.penalty = agents.length_penalty

    def losses(self, turn: Turn) -> Tensor:
        losses, ends = super().losses(turn), turn.heard[:, :, END].T
        return losses / len(ends) + self.penalty * expected_length(ends) if self.penalty else losses


class GlobalNoise:
    """Plain modules draw from torch's global generators, so each run has its own states of those."""

    def __init__(self, seeds: Sequence[int], device: str) -> None:
        self.generators: list[Any] = [torch] if device == "cpu" else [torch, torch.get_device_module(device)]
        self.states = []
        for seed in seeds:
            torch.manual_seed(seed)
            self.states.append(self._current())

    def call(self, run: int, work: Callable, *arguments: Any) -> Any:
        for generator, state in zip(self.generators, self.states[run], strict=True):
            generator.set_rng_state(state)
        result = work(*arguments)
        self.states[run] = self._current()
        return result

    def state(self) -> list:
        return self.states.copy()

    def restore(self, state: list) -> None:
        self.states = state.copy()

    def _current(self) -> list[Tensor]:
        return [generator.get_rng_state() for generator in self.generators]


class PlainPack(Pack):
    noise: GlobalNoise
    kernels = "plain modules"

    def __init__(self, architecture: str, runs: Sequence[Run], game: Game, agents: Agents, device: str = "cpu") -> None:
        super().__init__()
        self.pairs: Any = nn.ModuleList()
        build = load_plug_in(architecture)  # first, since its module may set a seed
        for run in runs:
            torch.manual_seed(run.stream("weights"))
            sender, receiver = build(game, agents)
            self.pairs.append(Pair(sender, receiver, agents, TemporalLoss(agents, run.predicts_lag)))
        self.noise = GlobalNoise([run.stream("noise") for run in runs], device)
        self.to(device)

    def forward(self, targets: Tensor, candidates: Tensor, position: Tensor, label: Tensor) -> tuple[Tensor, Tensor]:
        losses, right = zip(*self._each(Pair.__call__, targets, candidates, position, label), strict=True)
        return torch.stack(losses), torch.stack(right).sum(1)

    def speak(self, targets: Tensor) -> Tensor:
        return torch.stack(self._each(lambda pair, seen: pair.speak(Batch(seen)), targets)).mT

    def choose(self, messages: Tensor, candidates: Tensor) -> Tensor:
        def chosen(pair: Pair, said: Tensor, shown: Tensor) -> Tensor:
            return pair.choose(said, Batch(None, shown))

        return torch.stack(self._each(chosen, messages, candidates))

    def diverged(self) -> list[bool]:
        return [*map(has_diverged, self.pairs)]

    def _each(self, work: Callable, *batch: Tensor) -> list[Any]:
        return [self.noise.call(run, work, pair, *own_share(batch, run)) for run, pair in enumerate(self.pairs)]


def own_share(batch: Sequence[Tensor], run: int) -> list[Tensor]:
    """One run's part of each tensor, with rounds first again."""
    return [part[run].permute(*reversed(range(part.dim() - 1))).contiguous() for part in batch]
