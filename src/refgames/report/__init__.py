"""Tables, plots, the ledger and the page. These names are for figures, and for claims with a rule of their own.

In a results folder:

- `claims.csv` has the columns `study, id, claim, published, measured, verdict, basis, primary`.
- `numbers.tex` has a command for each verdict and quoted number. LaTeX allows no digits in a command's name, so T15's
  are named TFifteen….
- `<study>/tables/` has published values beside ours. A table's LaTeX label is `tab:<study>:<name>`, and in its CSV,
  text that starts like a spreadsheet formula gets a leading `'`. `<study>/tabulars/` has the cells alone.
- `<study>/figures/` has figures without a caption, so that you can write your own.
- `<study>/<step>.csv` has the rows of a step in a user's study.
- `conventions/people.csv` has the mean `words` and `accuracy` of people, for each `dataset` and `repetition`.
- `pragmatic/pictures/` has the images of the sample games, without which `redraw` cannot draw what shows photographs.
- `source_1.zip` and `source_2.zip` have the code and configuration of two folders that were merged.
- `work/` also has image features and a receipt for each job, and `work/trained/` all weights and checkpoints.

Every file that refgames reads back carries a `format_version`, and `provenance.json` gives the folder's. Each version
has only added to the last, so all open as they are. `storage/files.py` has today's number.
"""

from typing import TYPE_CHECKING

from refgames.runtime.exports import exports

if TYPE_CHECKING:
    from refgames.report.plots import boxes, legend, panels, plot, points
    from refgames.report.rules import Finding, Holds, Quotes, Undecidable, above, all_of, any_of, below, within
    from refgames.report.style import GREY, colour, marker

__all__, __getattr__ = exports(__file__)
