"""Significance tests and intervals, as pure functions."""

from typing import TYPE_CHECKING

from refgames.runtime.exports import exports

if TYPE_CHECKING:
    from refgames.stats.intervals import (
        SHARE,
        Estimate,
        cliffs_delta,
        difference_of_means,
        difference_of_shares,
        mean_of,
        ratio_of_means,
        share_of,
    )
    from refgames.stats.significance import FEW, TOO_FEW_GROUPS, conover, fisher, holm, kruskal

__all__, __getattr__ = exports(__file__)
