"""The control for words for the past that are only a part of a message, such as a lag symbol after a description.

A part is a run of up to three symbols. On the first half of the rounds, the control takes the parts that are used for
at least 3 objects, at least 95% of the time on a repeat, and so often that luck would do that less than once in 1,000
times. On the second half, one and the same object must get such a part more often when it is a repeat (Cochran, Mantel
and Haenszel's test), and the ablation must hurt on those rounds, each at the level 0.05. Scripted pairs with a lag
symbol pass in 20 of 20 logs, and none does if its receiver ignores the symbol. Of 24 trained pairs of the recall study,
with messages of three symbols, the 6 with an episodic memory pass, and none of the others. So does one of those 6
before training, when its memory already tells repeats from new objects.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import bdtrc, ndtr

from refgames.metrics.repetition import ALPHA, MIN_OBJECTS, PURITY, Talk, ablation_of

_LONGEST = 3
# A log has thousands of parts, and those that fall on repeats by luck would drown a real one.
_LUCK = 0.001


class AnyPart(NamedTuple):
    """The parts are chosen on a log's first half, and all else is counted on its second."""

    parts: int
    uses: int
    """The rounds whose message holds one of the parts."""
    repeats: int
    held_out_p: float
    """Whether one and the same object gets such a part more often when it is a repeat."""
    right: int | None = None
    right_shuffled: int | None = None
    ablation_p: float = math.nan

    @property
    def passes(self) -> bool:
        return self.held_out_p < ALPHA and self.ablation_p < ALPHA


def weigh_parts(
    talk: Talk,
    horizon: int,
    correct: np.ndarray | None = None,
    correct_shuffled: np.ndarray | None = None,
    padding: int | None = None,
) -> AnyPart:
    """Whether some run of up to three symbols, at one place or at any, means "one of the last `horizon` targets"."""
    repeated: np.ndarray = talk.repeats_by_lag(horizon).sum(0) > 0
    early, marked, count = ~talk.late, np.zeros(len(repeated), bool), 0
    base_rate = repeated[early].mean() if early.any() else 1
    for rounds, parts in _parts(talk.messages, padding):
        is_early, size = early[rounds], parts.max(initial=-1) + 1
        uses = np.bincount(parts[is_early], minlength=size)
        repeats = np.bincount(parts[is_early & repeated[rounds]], minlength=size)
        objects = np.bincount(_distinct(talk.objects[rounds[is_early]], parts[is_early])[1], minlength=size)
        chosen = (objects >= MIN_OBJECTS) & (repeats >= PURITY * uses)
        chosen[chosen] = bdtrc(repeats[chosen] - 1, uses[chosen], base_rate) < _LUCK
        marked[rounds[chosen[parts]]] = True
        count += int(chosen.sum())
    later = marked & talk.late
    held_out_p = _within_objects(talk.objects[talk.late], marked[talk.late], repeated[talk.late])
    found = AnyPart(count, int(later.sum()), int(repeated[later].sum()), held_out_p)
    if correct is None or correct_shuffled is None:
        return found
    ablation = ablation_of(correct[later], correct_shuffled[later])
    return found._replace(right=ablation.right, right_shuffled=ablation.right_shuffled, ablation_p=ablation.ablation_p)


def _parts(messages: np.ndarray, padding: int | None) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each kind of part, the rounds in which one occurs, and a number for which one that is."""
    symbols = pd.factorize(messages.ravel())[0].reshape(messages.shape)
    for size in range(1, min(_LONGEST, messages.shape[1]) + 1):
        rounds, places = np.nonzero((sliding_window_view(messages, size, axis=1) != padding).any(2))
        spelt = np.zeros(len(rounds), np.int64)
        for offset in range(size):
            spelt = pd.factorize(spelt * symbols.size + symbols[rounds, places + offset])[0]
        yield rounds, pd.factorize(spelt * messages.shape[1] + places)[0]
        yield _distinct(rounds, spelt)


def _distinct(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each pair of their values once."""
    base = second.max(initial=0) + 1
    return np.divmod(pd.unique(first * base + second), base)


def _within_objects(objects: np.ndarray, marked: np.ndarray, repeated: np.ndarray) -> float:
    """Cochran, Mantel and Haenszel's test, one-sided. A description is the same for an object, and so shows nothing."""
    rounds, marks, repeats = (np.bincount(objects, weights) for weights in (None, marked, repeated))
    rounds, marks, repeats = (counts[rounds > 1] for counts in (rounds, marks, repeats))
    has_others = np.bincount(objects)[objects] > 1
    excess = (marked & repeated & has_others).sum() - (marks * repeats / rounds).sum()
    variance = (marks * (rounds - marks) * repeats * (rounds - repeats) / (rounds**2 * (rounds - 1))).sum()
    return float(ndtr(-(excess - 0.5) / math.sqrt(variance))) if variance else 1.0
