"""The seats of a game, in which a judge is a second listener. They exchange text, so any model can take one.

An image is a row number of the corpus. Each model keeps for itself what it has made of the images.

Our speaker's texts also carry their tokens, so our listener need not tokenise them again.
"""

import inspect
from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol, Self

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

    @classmethod
    def of(cls, texts: Sequence[str], found: Found) -> Self:
        """From a text for each of its utterances, game by game."""
        samples, numbers = found.tokens.shape[1], (part.cpu().numpy() for part in found[1:])
        return cls([texts[start : start + samples] for start in range(0, len(texts), samples)], *numbers)


class Speaker(Protocol):
    def propose(self, targets: np.ndarray, decode: Decode, distractors: np.ndarray | None = None) -> Candidates:
        """Some things that could be said of each target. The decoder gets the states of any distractors[games, n]."""


class Listener(Protocol):
    def score(self, texts: Sequence[Sequence[str]], shown: np.ndarray) -> np.ndarray:
        """Logits [games, texts, images] of how well each game's texts fit its images, shown[games, images]."""
