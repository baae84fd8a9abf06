"""From a sender's logits to symbols, and from those to what the receiver hears."""

from contextvars import ContextVar
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import one_hot, pad

from refgames.signalling.settings import END, Agents

ANNEALED: ContextVar[Any] = ContextVar("annealed", default=None)
"""The temperature of the step at hand, if its training sets one."""


class Channel(nn.Module):
    """The module through which a sender's scores become symbols.

    From logits[rounds, ..., vocabulary] to symbols of that shape. In evaluation they are the one-hot argmax.

    Under `gumbel`, symbols are soft in training and one-hot in `play`, so `fit` warns you if the agents do far worse
    with one-hot ones.

    A sender without a `Channel` should return, at each position, shares that sum to 1 over the vocabulary, as a
    Gumbel-softmax does. The estimator `straight_through` then takes the largest share, and `reinforce` samples from
    them. So does `gumbel`, unless the sender has drawn them at random itself.

    With the estimator `continuous`, the scores pass as they are, and `noise` is the standard deviation, up to 1, of
    Gaussian noise on each. `scores` then takes topsim by Euclidean distance, over at most 2,000 rounds. Whatever needs
    symbols refuses such messages.
    """

    def __init__(self, agents: Agents) -> None:
        super().__init__()
        self.estimator, self.temperature = agents.estimator, agents.temperature
        self.drawn: list[tuple[Tensor, Tensor]] = []
        """For `reinforce`, and in imitation: the log-probability and the entropy of each draw, [rounds, symbols]."""
        self.dictated: Tensor | None = None
        """In imitation, the symbols that are still to be said, [rounds, symbols]."""

    def forward(self, logits: Tensor) -> Tensor:
        if self.estimator == "continuous":
            return logits
        if self.dictated is not None:
            count = logits[0, ..., 0].numel()
            said, self.dictated = self.dictated[:, :count], self.dictated[:, count:]
            return self._noted(one_hot(said, logits.shape[-1]).view_as(logits).float(), logits)
        if not self.training:
            return hardened(logits)
        noisy = logits + self.noise(logits)  # whose argmax is a sample from the softmax
        if self.estimator == "reinforce":
            return self._noted(hardened(noisy), logits)
        temperature = self.temperature if ANNEALED.get() is None else ANNEALED.get()
        shares = (noisy / temperature).softmax(-1)
        return straight_through(shares) if self.estimator == "straight_through" else shares

    def noise(self, logits: Tensor) -> Tensor:
        return gumbel_like(logits)

    def _noted(self, symbols: Tensor, logits: Tensor) -> Tensor:
        log_probs = logits.log_softmax(-1).clamp(min=-1e4)  # a logit may be -inf
        log_prob, entropy = (symbols * log_probs).sum(-1), -(log_probs.exp() * log_probs).sum(-1)
        self.drawn.append((log_prob.reshape(len(logits), -1), entropy.reshape(len(logits), -1)))
        return symbols


def channels_of(sender: nn.Module) -> list[Channel]:
    return [module for module in sender.modules() if isinstance(module, Channel)]


def take_draws(channels: list[Channel]) -> list[Tensor]:
    """The log-probabilities and the entropies, [rounds, symbols], or nothing if no symbol was drawn."""
    drawn = [draw for channel in channels for draw in channel.drawn]
    for channel in channels:
        channel.drawn.clear()
    return [torch.cat(parts, 1) for parts in zip(*drawn, strict=True)]


def gumbel_like(logits: Tensor) -> Tensor:
    """Gumbel noise of a tensor's shape. The largest of logits plus such noise is a draw from their softmax."""
    return -(-torch.rand_like(logits).clamp(min=1e-12).log()).log()


def are_shares(symbols: Tensor) -> bool:
    """Whether each place holds numbers from 0 that sum to 1, but for rounding. NaN passes."""
    return not (symbols.min() < -1e-4 or (symbols.sum(2) - 1).abs().max() > 1e-3)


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


def transmit(symbols: Tensor, agents: Agents) -> tuple[Tensor, Tensor]:
    """What is heard, and for each place the chance that it was said, [rounds, length]. An end symbol is said.

    After its end, a message holds end symbols alone. Noise neither ends a message nor hides its end.
    """
    said = symbols.new_ones(symbols.shape[:2])
    if agents.is_continuous:
        return symbols + agents.noise * torch.randn_like(symbols) if agents.noise else symbols, said
    ending, words = symbols[..., : int(agents.end_symbol)], symbols[..., int(agents.end_symbol) :]
    if agents.noise:
        others = hardened(torch.rand_like(words)) * (1 - ending.sum(2, keepdim=True))
        words = torch.where(torch.rand_like(said)[..., None] < agents.noise, others, words)
    if not agents.end_symbol:
        return words if agents.noise else symbols, said
    going_on = (1 - symbols[..., END]).cumprod(1)
    said = pad(going_on[:, :-1], (1, 0), value=1)
    return torch.cat([1 - going_on[..., None], said[..., None] * words], 2), said


def at_the_end(states: Tensor, heard: Tensor) -> Tensor:
    """Picks from states[rounds, length, features] the one after each message's end symbol, or its last symbol."""
    ended = pad(heard[:, :-1, END], (0, 1), value=1)
    return ((ended - pad(ended[:, :-1], (1, 0)))[..., None] * states).sum(1)
