"""Tables, plots, the ledger and the page. These names are for figures, and for claims with a rule of their own."""

from typing import TYPE_CHECKING

from refgames.runtime.exports import exports

if TYPE_CHECKING:
    from refgames.report.plots import boxes, legend, panels, plot, points
    from refgames.report.rules import Finding, Holds, Quotes, Undecidable, above, all_of, any_of, below, within
    from refgames.report.style import GREY, colour, marker

__all__, __getattr__ = exports(__file__)
