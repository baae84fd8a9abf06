"""A page on which to read what pairs say, from a table with a row for each log's transcript."""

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
