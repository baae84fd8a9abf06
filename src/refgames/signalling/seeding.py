"""torch's random numbers, for trainings and evaluations that each have a stream of their own."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

Seed = int | tuple[object, ...]
_CPU = torch.device("cpu")


def as_coordinates(seed: Seed | None) -> tuple[object, ...]:
    """Without a seed, torch's own decides."""
    if isinstance(seed, tuple):
        return seed
    return (int(torch.randint(2**62, ())) if seed is None else seed,)


def reseed(seed: int, device: torch.device) -> None:
    """Not `torch.manual_seed`, which takes a stack trace for each kind of device that is not in use."""
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        torch.cuda.default_generators[device.index].manual_seed(seed)


@contextmanager
def seeded(seed: int, device: torch.device = _CPU) -> Iterator[None]:
    """A context in which torch's random numbers come from one seed.

    Afterwards the caller's numbers go on as if none had been drawn.
    """
    with torch.random.fork_rng([device] if device.type == "cuda" else []):
        reseed(seed, device)
        yield
