"""A channel whose end symbol really ends a message."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid, pad

END = 0


class Speech(NamedTuple):
    """Before each symbol, the sender decides whether to end instead.

    Training weighs every place to end by its chance, so the length needs no estimator and can carry no hidden signal.
    """

    symbols: Tensor
    """[rounds, length, vocabulary - 1], one-hot or soft, of the symbols after `END`."""
    ends: Tensor
    """[rounds, length]: the logit of ending in each place."""

    @property
    def log_chances(self) -> Tensor:
        """[rounds, length + 1]: of ending after 0, 1, ... symbols. A message of the full length needs no end."""
        return pad(logsigmoid(-self.ends).cumsum(1), (1, 0)) + pad(logsigmoid(self.ends), (0, 1))

    @property
    def lengths(self) -> Tensor:
        """Of those messages, in which an end symbol counts."""
        longest = self.ends.shape[1]
        return torch.arange(1, longest + 2).clamp(max=longest)

    @property
    def message(self) -> Tensor:
        """[rounds, length]: it holds `END` from the first place where ending is the likelier choice."""
        return (self.symbols.argmax(2) + 1) * (self.ends < 0).cumprod(1)


def heard(message: Tensor, vocabulary: int) -> tuple[Tensor, Tensor]:
    """A message as `Speech.symbols`, and how many of them come before its first end."""
    return torch.eye(vocabulary)[message][..., 1:], (message != END).cumprod(1).sum(1)
