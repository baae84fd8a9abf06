"""topsim (Brighton and Kirby, 2006), and posdis and bosdis (Chaabouni et al., 2020).

Each is NaN where it is undefined, as on a language of one message. Where messages differ in length, `padding` is the
value that fills their rows.
"""

import math
from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike
from rapidfuzz.distance import Levenshtein
from rapidfuzz.process import cdist

from refgames.metrics.rows import as_rows

_BLOCK_ROUNDS = 128


def topsim(meanings: ArrayLike, messages: ArrayLike, *, padding: int | None = None) -> float:
    """Spearman's correlation between the Hamming distances of meanings and the edit distances of messages.

    It is exact over all pairs of rounds: distances take few values, so a table of their counts holds everything.

    >>> topsim([[0, 0], [0, 1], [1, 1]], [[7, 3], [7, 4], [8, 4]])
    1.0
    """
    meaning_rows, message_rows = as_rows(meanings, messages)
    rows = zip(_recode(message_rows), message_rows != padding, strict=True)
    texts = ["".join(map(chr, codes[said].tolist())) for codes, said in rows]
    counts = _count_distances(_recode(meaning_rows), texts, message_rows.shape[1])
    if min(np.count_nonzero(counts.sum(axis)) for axis in (0, 1)) < 2:
        return math.nan
    shares = counts / counts.sum()
    by_meaning, by_message = shares.sum(1), shares.sum(0)
    # Mid-ranks, centred and scaled to the unit interval.
    x, y = (margin.cumsum() - margin / 2 - 0.5 for margin in (by_meaning, by_message))
    correlation = x @ shares @ y / math.sqrt((by_meaning @ x**2) * (by_message @ y**2))
    return round(float(correlation), 14)


def posdis(meanings: ArrayLike, messages: ArrayLike) -> float:
    """How far each position of a message tells of one attribute alone. Padding counts as a symbol.

    >>> posdis([[0, 0], [0, 1], [1, 0], [1, 1]], [[7, 3], [7, 4], [8, 3], [8, 4]])
    1.0
    """
    meaning_rows, message_rows = as_rows(meanings, messages)
    return _disentanglement(meaning_rows, message_rows.T)


def bosdis(meanings: ArrayLike, messages: ArrayLike, *, padding: int | None = None) -> float:
    """How far each symbol's count in a message tells of one attribute alone. Symbol 0 counts like any other."""
    meaning_rows, message_rows = as_rows(meanings, messages)
    symbols = np.unique(message_rows[message_rows != padding])
    return _disentanglement(meaning_rows, ((message_rows == symbol).sum(1) for symbol in symbols))


def _recode(values: np.ndarray) -> np.ndarray:
    """The same pattern in the smallest unsigned integers."""
    distinct, codes = np.unique(values, return_inverse=True)
    return codes.reshape(values.shape).astype(np.min_scalar_type(len(distinct)))


def _count_distances(meanings: np.ndarray, texts: list[str], longest: int) -> np.ndarray:
    """counts[h, e]: the ordered pairs of different rounds at Hamming distance h and edit distance e."""
    shape = (meanings.shape[1] + 1, longest + 1)
    counts = np.zeros(math.prod(shape), dtype=np.int64)
    code = np.min_scalar_type(len(counts))
    attributes = np.ascontiguousarray(meanings.T)
    for start in range(0, len(texts), _BLOCK_ROUNDS):
        stop = start + _BLOCK_ROUNDS
        edits = cdist(texts[start:stop], texts[start:], scorer=Levenshtein.distance, dtype=code)
        cells = np.zeros_like(edits)
        for attribute in attributes:
            cells += (attribute[start:stop, None] != attribute[start:]).view(np.uint8)
        cells *= shape[1]
        cells += edits
        # Pairs within the block appear in both orders, and those beyond it in one.
        counts += 2 * np.bincount(cells.ravel(), minlength=len(counts))
        counts -= np.bincount(cells[:, :_BLOCK_ROUNDS].ravel(), minlength=len(counts))
    counts[0] -= len(texts)
    return counts.reshape(shape)


def _disentanglement(meanings: np.ndarray, features: Iterable[np.ndarray]) -> float:
    """The mean, over the features that vary, of the gap between their two highest informations, over their entropy."""
    if meanings.shape[1] < 2:
        return math.nan
    attributes = [_recode(attribute).astype(np.int64) for attribute in meanings.T]
    attribute_entropies = np.array([_entropy(attribute) for attribute in attributes])
    gaps = []
    for feature in features:
        values, codes = np.unique(feature, return_inverse=True)
        if len(values) > 1:
            joint = np.array([_entropy(attribute * len(values) + codes) for attribute in attributes])
            second, first = np.sort(attribute_entropies - joint)[-2:]
            gaps.append((first - second) / _entropy(codes))
    return float(np.mean(gaps)) if gaps else math.nan


def _entropy(codes: np.ndarray) -> float:
    # Counting is the faster, unless the codes are far apart.
    counts = np.bincount(codes) if codes.max() < 10 * len(codes) else np.unique(codes, return_counts=True)[1]
    shares = counts[counts > 0] / len(codes)
    return float(-(shares * np.log(shares)).sum())
