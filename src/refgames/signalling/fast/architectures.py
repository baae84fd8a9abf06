"""The four architectures in the pack's layout.

`meaning` turns the sender's targets into the first state of its message cell. `summary` turns the receiver's last state
into the vector that scores the candidates. Both must give `pack.hidden` features, and neither may let a round see a
later one.

Many runs train as one model, so the first axis of every weight counts the runs, and inputs are
[runs, features, rounds]. Build from the layers of `layers.py`, and from `Product` and `gated_by`, or make a weight
with `pack.parameter(*shape, bound=...)`.
"""

import math
from functools import cache

import torch
from torch import Tensor, nn

from refgames.signalling.agents import Product, gated_by
from refgames.signalling.fast.layers import Linear, OneStepCell, PackParts, SequentialCell

# On a CPU, rounds attend in blocks, so that most of the masked half of the weights is never computed.
_BLOCK_ROUNDS = 32


class Base:
    """Neither agent remembers an earlier round."""

    def meaning(self, pack: PackParts, attributes: int) -> nn.Module:
        return OneStepCell(pack, attributes)

    def summary(self, pack: PackParts) -> nn.Module:
        return nn.Identity()


class Temporal:
    """Both agents read a batch as one sequence."""

    def meaning(self, pack: PackParts, attributes: int) -> nn.Module:
        return SequentialCell(pack, attributes)

    def summary(self, pack: PackParts) -> nn.Module:
        return gated_by(SequentialCell(pack, pack.hidden))


class TemporalR(Temporal):
    """The meanings of Base and Temporal, multiplied, with Temporal's receiver."""

    def meaning(self, pack: PackParts, attributes: int) -> nn.Module:
        return Product(OneStepCell(pack, attributes), SequentialCell(pack, attributes))


class Attention:
    """Base, with attention to the earlier rounds of a batch. As released, only the sender has that."""

    def meaning(self, pack: PackParts, attributes: int) -> nn.Module:
        return nn.Sequential(OneStepCell(pack, attributes), gated_by(CausalAttention(pack)))

    def summary(self, pack: PackParts) -> nn.Module:
        return gated_by(CausalAttention(pack, sees_past=pack.agents.attention == "causal"))


class CausalAttention(nn.Module):
    """A linear layer, sinusoidal positions, then `nn.MultiheadAttention` across rounds, or on each round alone."""

    def __init__(self, pack: PackParts, sees_past: bool = True) -> None:
        super().__init__()
        hidden = pack.hidden
        self.sees_past, self.drops_inputs = sees_past, pack.agents.attention == "released"
        self.heads, self.dropout, self.noise = pack.agents.heads, pack.agents.dropout, pack.noise
        self.linear = Linear(pack, hidden, hidden)
        self.in_proj_weight = pack.parameter(3 * hidden, hidden, bound=math.sqrt(6 / (4 * hidden)))
        self.in_proj_bias = pack.parameter(3 * hidden, 1, bound=0)
        self.out_proj = Linear(pack, hidden, hidden)
        nn.init.zeros_(self.out_proj.bias)

    def forward(self, inputs: Tensor) -> Tensor:
        _, hidden, rounds = inputs.shape
        positions, mask = _constants(hidden, rounds, inputs.device, inputs.dtype)
        placed = self.linear(inputs) + (positions if self.sees_past else positions[:, :1])
        kept = 1 - self.dropout if self.training else 1
        if self.drops_inputs:
            placed = self._dropped(placed, hidden, rounds, scale=1 / kept)
        if self.sees_past:
            attended = self._across_rounds(placed, mask)
        else:  # each head gives its one round the whole weight, whatever the query and the key
            values = torch.baddbmm(self.in_proj_bias[:, -hidden:], self.in_proj_weight[:, -hidden:], placed)
            attended = self._dropped(values.unflatten(1, (self.heads, -1)), self.heads, 1, rounds)
        return self.out_proj(attended.view_as(inputs) / kept)

    def _across_rounds(self, placed: Tensor, mask: Tensor) -> Tensor:
        runs, _, rounds = placed.shape
        projected = torch.baddbmm(self.in_proj_bias, self.in_proj_weight, placed)
        queries, keys, values = (part.reshape(runs * self.heads, -1, rounds) for part in projected.chunk(3, 1))
        size = _BLOCK_ROUNDS if placed.is_cpu else rounds
        attended = []
        for block, start in zip(queries.split(size, 2), range(0, rounds, size), strict=True):
            stop = start + block.shape[2]
            scores = torch.baddbmm(mask[start:stop, :stop], block.mT, keys[..., :stop], alpha=keys.shape[1] ** -0.5)
            weights = self._dropped(scores.softmax(2).unflatten(0, (runs, -1)), self.heads, stop - start, stop)
            attended.append(values[..., :stop] @ weights.flatten(0, 1).mT)
        return torch.cat(attended, 2)

    def _dropped(self, values: Tensor, *shape: int, scale: float = 1) -> Tensor:
        """In training, with a mask of that shape for each run. What is left is multiplied by `scale`."""
        if not (self.training and self.dropout):
            return values
        mask = self.noise.below(1 - self.dropout, *shape).view(torch.uint8)
        return values * (mask.to(values.dtype) if scale == 1 else mask * scale)


@cache
def _constants(hidden: int, rounds: int, device: torch.device, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    """The positions, [hidden, rounds], and the mask that hides later rounds."""
    feature = torch.arange(hidden, dtype=torch.float64)[:, None]
    angles = torch.arange(rounds) / 10_000 ** ((feature - feature % 2) / hidden)
    positions = torch.where(feature % 2 == 0, angles.sin(), angles.cos())
    return positions.to(device, dtype), torch.full((rounds, rounds), -math.inf).triu(1).to(device, dtype)
