"""From logits to symbols. A choice has no gradient, so in training an estimator stands in for one."""

from typing import Protocol

import torch
from torch import Tensor, nn


class Estimating(Protocol):
    """The settings of agents, as far as a channel reads them."""

    @property
    def estimator(self) -> str: ...

    @property
    def temperature(self) -> float: ...


class Channel(nn.Module):
    """From logits[rounds, ..., vocabulary] to symbols of that shape. In evaluation they are the one-hot argmax."""

    def __init__(self, agents: Estimating) -> None:
        super().__init__()
        self.estimator, self.temperature = agents.estimator, agents.temperature
        self.drawn: list[tuple[Tensor, Tensor]] = []
        """For `reinforce`: the log-probability and the entropy of each draw, [rounds, symbols]."""

    def forward(self, logits: Tensor) -> Tensor:
        if not self.training:
            return hardened(logits)
        noisy = logits + self.noise(logits)  # whose argmax is a sample from the softmax
        if self.estimator == "reinforce":
            symbols, log_probs = hardened(noisy), logits.log_softmax(-1).clamp(min=-1e4)  # a logit may be -inf
            log_prob, entropy = (symbols * log_probs).sum(-1), -(log_probs.exp() * log_probs).sum(-1)
            self.drawn.append((log_prob.reshape(len(logits), -1), entropy.reshape(len(logits), -1)))
            return symbols
        shares = (noisy / self.temperature).softmax(-1)
        return straight_through(shares) if self.estimator == "straight_through" else shares

    def noise(self, logits: Tensor) -> Tensor:
        """Gumbel noise."""
        return -(-torch.rand_like(logits).clamp(min=1e-12).log()).log()


def hardened(scores: Tensor) -> Tensor:
    return torch.zeros_like(scores).scatter_(-1, scores.argmax(-1, keepdim=True), 1)


def straight_through(shares: Tensor) -> Tensor:
    """One-hot symbols, with the gradient of the shares."""
    return hardened(shares) + (shares - shares.detach())


def expected_length(ends: Tensor) -> Tensor:
    """Up to and including the first end symbol, given its share in each place, ends[length, ...]."""
    going_on = length = torch.ones_like(ends[0])
    for end in ends[:-1]:  # not `cumprod`, whose gradient waits for the device
        going_on = going_on * (1 - end)
        length = length + going_on
    return length
