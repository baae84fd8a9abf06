"""Measures of a language, as pure functions on arrays."""

from refgames.metrics.compositionality import bosdis, posdis, topsim
from refgames.metrics.diversity import distinct_ngrams
from refgames.metrics.repetition import temporality

__all__ = ["bosdis", "distinct_ngrams", "posdis", "temporality", "topsim"]
