"""What an agent makes of its past. Objects are one-hot, and a past is [rounds, horizon, features], the latest first.

A sender's memory adds to its meaning, and a receiver's to the candidates' scores. Neither is told of any repeat.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize, pad

_KEY_SIZE = 32
# The cosine from which two objects count as alike, and how sharply.
_THRESHOLD, _SHARPNESS = 0.7, 10


class Sizes(NamedTuple):
    features: int
    hidden: int
    horizon: int


class Likeness(nn.Module):
    """One key for present and past: with a query of its own, attention did not learn to find a repeat."""

    def __init__(self, features: int) -> None:
        super().__init__()
        self.key = nn.Linear(features, _KEY_SIZE, bias=False)

    def forward(self, past: Tensor, present: Tensor) -> Tensor:
        """Logits [rounds, horizon, objects], for present[rounds, objects, features]."""
        return _SHARPNESS * (normalize(self.key(past), dim=2) @ normalize(self.key(present), dim=2).mT - _THRESHOLD)


class EpisodicRecall(nn.Module):
    """Attends from the target to each lag or to none, and reads a learnt vector for each lag."""

    def __init__(self, sizes: Sizes, gain: float) -> None:
        super().__init__()
        self.likeness, self.gain = Likeness(sizes.features), gain
        self.lags = nn.Parameter(torch.randn(sizes.horizon, sizes.hidden))

    def forward(self, past: Tensor, target: Tensor) -> Tensor:
        attention = pad(self.likeness(past, target[:, None])[..., 0], (0, 1)).softmax(1)
        return self.gain * attention[:, :-1] @ self.lags


class EpisodicPointing(nn.Module):
    """Points at lags, and so at the candidates that are like what stood there."""

    def __init__(self, sizes: Sizes, gain: float) -> None:
        super().__init__()
        self.likeness, self.gain = Likeness(sizes.features), gain
        self.pointer = nn.Linear(sizes.hidden, sizes.horizon)

    def forward(self, past: Tensor, read: Tensor, candidates: Tensor) -> Tensor:
        """From read[rounds, prefixes, hidden] to scores[rounds, prefixes, candidates]."""
        return self.gain * self.pointer(read) @ self.likeness(past, candidates).sigmoid()


class RecurrentRecall(nn.Module):
    """A GRU's state after the past targets and this one, as in the temporal study."""

    def __init__(self, sizes: Sizes, gain: float) -> None:
        super().__init__()
        self.cell, self.gain = nn.GRU(sizes.features, sizes.hidden, batch_first=True), gain
        self.output = nn.Linear(sizes.hidden, sizes.hidden)

    def forward(self, past: Tensor, target: Tensor) -> Tensor:
        return self.gain * self.output(self.cell(torch.cat([past.flip(1), target[:, None]], 1))[1][0])


class RecurrentPointing(nn.Module):
    """Joins what it has read with a GRU's state after the past targets, into a description."""

    def __init__(self, sizes: Sizes, gain: float) -> None:
        super().__init__()
        self.cell, self.gain = nn.GRU(sizes.features, sizes.hidden, batch_first=True), gain
        self.from_past, self.from_message = (nn.Linear(sizes.hidden, sizes.hidden) for _ in range(2))
        self.output = nn.Linear(sizes.hidden, sizes.features)

    def forward(self, past: Tensor, read: Tensor, candidates: Tensor) -> Tensor:
        joined = self.from_past(self.cell(past.flip(1))[1][0])[:, None] + self.from_message(read)
        return self.gain * self.output(joined.relu()) @ candidates.mT


# The sender's and the receiver's.
MEMORIES = {"recurrent": (RecurrentRecall, RecurrentPointing), "episodic": (EpisodicRecall, EpisodicPointing)}
