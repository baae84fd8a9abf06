"""Measures of a language, as pure functions on arrays."""

from typing import TYPE_CHECKING

from refgames.runtime.exports import exports

if TYPE_CHECKING:
    from refgames.metrics.compositionality import bosdis, posdis, topsim
    from refgames.metrics.diversity import distinct_ngrams
    from refgames.metrics.repetition import Talk, temporality
    from refgames.metrics.transcripts import sampled

__all__, __getattr__ = exports(__file__)
