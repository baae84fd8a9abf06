"""A page on which to read what pairs say, from a table with a row for each log's transcript.

The picture at the bottom shows which symbol goes with which attribute. Suppose that attribute 3 has the value 7 in 20%
of all rounds, and in 60% of those whose message starts with the symbol 4. That is half of the way from 20% to 100%. So
under position 1, the row of the symbol 4 shows a 7 in column 3, at half the full darkness.

A page holds about 3 MB, however large the grid is, and says when it shows a sample. It keeps the first rounds of each
log, and the runs of the first seed. If those are too many, it takes those that differ most. Its counts are always over
the whole log.
"""

import pandas as pd
from markupsafe import Markup

from refgames.metrics.repetition import MIN_OBJECTS, MIN_USES
from refgames.metrics.transcripts import run_names, sampled
from refgames.report.page import render
from refgames.runtime.errors import UserError


def explorer(transcripts: pd.DataFrame, runs: int | None = None) -> Markup:
    """Makes the page on which to read what pairs say, from rows that `transcript` gave.

    Columns other than `transcript`, `eval_env` and `epoch` name a run. `runs` is how many the whole grid has.
    """
    if "transcript" not in transcripts:
        raise UserError("an explorer needs transcripts: give it the rows of a step that returns transcript(log)")
    shown = sampled(transcripts)
    columns = shown.reindex(columns=["eval_env", "epoch"], fill_value="").astype(str)
    logs = columns.set_axis(["environment", "epoch"], axis=1).assign(run=run_names(shown))
    again = logs.groupby(list(logs)).cumcount()  # logs that nothing else tells apart
    logs["run"] += [f" ({count + 1})" * (count > 0) for count in again]
    # Nothing but "<" can end a script element, or start a comment in it.
    texts = [Markup(text.replace("<", r"\u003c")) for text in shown["transcript"]]
    counts = {"shown": run_names(shown).nunique(), "every": runs or run_names(transcripts).nunique()}
    counts |= {"min_uses": MIN_USES, "min_objects": MIN_OBJECTS}
    return render(__file__, logs=logs.to_dict("records"), texts=texts, every_log=len(transcripts), **counts)
