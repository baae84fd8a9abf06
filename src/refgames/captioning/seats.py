"""The two seats of a game. They exchange text, so any model can take either.

An image is a row number of the corpus. Each model keeps for itself what it has made of the images.
"""

import inspect
from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from refgames.decoding.core import Found

# A decoder with its settings. It still takes a step function, the first state, `bos` and `eos`.
Decode = Callable[..., Found]


def asks_for_distractors(decode: Decode) -> bool:
    return "distractors" in inspect.signature(decode).parameters


class Candidates(NamedTuple):
    """Each is [games, samples], as in `Found`."""

    texts: Sequence[Sequence[str]]
    lengths: np.ndarray
    log_prob: np.ndarray
    entropy: np.ndarray


class Speaker(Protocol):
    def propose(self, targets: np.ndarray, decode: Decode, distractors: np.ndarray | None = None) -> Candidates:
        """Some things that could be said of each target. The decoder gets the states of any distractors[games, n]."""


class Listener(Protocol):
    def score(self, texts: Sequence[Sequence[str]], shown: np.ndarray) -> np.ndarray:
        """Logits [games, texts, images] of how well each game's texts fit its images, shown[games, images]."""
