import math
from collections.abc import Hashable, Iterable, Sequence

from refgames.metrics.segmentation import parted


def distinct_ngrams(utterances: Iterable[str | Sequence[Hashable]], n: int) -> tuple[int, float]:
    """The number of distinct word n-grams, and that number over the number of words.

    An utterance is a sequence of words, or a string, which is split at white space, or at each letter in a script
    without spaces. No n-gram spans two of them.

    >>> distinct_ngrams(["a red dog", "a red cat"], 2)
    (3, 0.5)
    """
    if n < 1:
        raise ValueError(f"n must be at least 1, not {n}")
    if isinstance(utterances, str):
        raise ValueError("expected several utterances, not one string")
    sequences = [tuple(parted(each) if isinstance(each, str) else each) for each in utterances]
    count = len({words[start : start + n] for words in sequences for start in range(len(words) - n + 1)})
    total = sum(map(len, sequences))
    return count, count / total if total else math.nan
