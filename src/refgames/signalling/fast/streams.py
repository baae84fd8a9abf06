"""Random numbers for a pack. Each run has a stream of its own, which its packmates cannot sway."""

import math
from abc import abstractmethod
from collections.abc import Sequence

import torch
from torch import Tensor

from refgames.signalling.fast.kernels import SPLITMIX_STEP, Backend
from refgames.signalling.packs import Noise


class Streams(Noise):
    @abstractmethod
    def bits(self, count: int) -> Tensor:
        """[runs, count] integers of 64 random bits."""

    def uniform(self, *shape: int) -> Tensor:
        """[runs, *shape], in [0, 1)."""
        return (self._pieces(torch.int32, shape) & (2**24 - 1)) * 2.0**-24  # as many bits as a float holds

    def below(self, chance: float, *shape: int) -> Tensor:
        """[runs, *shape], true with that chance to within 1 in 65,536."""
        return self._pieces(torch.int16, shape) < min(round(chance * 2**16), 2**16 - 1) - 2**15

    def _pieces(self, dtype: torch.dtype, shape: tuple[int, ...]) -> Tensor:
        """Random integers of a shorter kind, several from each draw."""
        count = math.prod(shape)
        return self.bits(-(-count * dtype.itemsize // 8)).view(dtype)[:, :count].unflatten(1, shape)


class GeneratorStreams(Streams):
    """On a CPU, each run has one of torch's generators."""

    def __init__(self, seeds: Sequence[int]) -> None:
        self.generators = [torch.Generator().manual_seed(seed) for seed in seeds]

    def uniform(self, *shape: int) -> Tensor:
        return torch.stack([torch.rand(shape, generator=generator) for generator in self.generators])

    def bits(self, count: int) -> Tensor:
        bits = torch.empty(len(self.generators), count, dtype=torch.int64)
        for row, generator in zip(bits, self.generators, strict=True):
            row.random_(-(2**63), None, generator=generator)
        return bits

    def state(self) -> list[Tensor]:
        return [generator.get_state() for generator in self.generators]

    def restore(self, state: list[Tensor]) -> None:
        for generator, saved in zip(self.generators, state, strict=True):
            generator.set_state(saved)


class CountedStreams(Streams):
    """On a GPU, each run has a counter on the device. One launch then serves all runs, and a graph can replay it."""

    def __init__(self, seeds: Sequence[int], device: str, backend: Backend) -> None:
        self.counters = torch.tensor(seeds).to(device)
        self.kernels = backend(self.counters, False)

    def bits(self, count: int) -> Tensor:
        bits = self.kernels.random_bits(self.counters, count)
        self.counters += (count * SPLITMIX_STEP + 2**63) % 2**64 - 2**63
        return bits

    def state(self) -> list[Tensor]:
        return [self.counters]

    def restore(self, state: list[Tensor]) -> None:
        self.counters.copy_(state[0])
