"""What can be read from one log: its scores, a user's metrics, the controls of words for the past, a transcript."""

import math
from numbers import Real

import numpy as np
import pandas as pd

from refgames.config.plugins import blaming, load_plug_in
from refgames.metrics.compositionality import bosdis, posdis, topsim
from refgames.metrics.repetition import Talk, passes
from refgames.metrics.rows import first_of_each, row_ids
from refgames.metrics.transcripts import Transcript
from refgames.runtime.errors import UserError
from refgames.signalling.records import Log
from refgames.signalling.settings import END

_MOST_VECTORS = 2000  # for topsim, which holds all their distances at once


def scores(log: Log, every_round: bool = False) -> dict[str, float]:
    """A log's accuracy, topsim, posdis, bosdis, mean length and number of different messages.

    No metric reads a message beyond its end. All are NaN for agents that diverged.

    topsim is over the different pairs of an object and a message. Over `every_round`, as the temporal paper takes it,
    a target that comes up again makes a pair at the distance 0, and so even a random language scores above 0.

    To stop `topsim` or `bosdis` at the end symbol when you call it yourself, give it `padding=0`.
    """
    padding = END if log.end_symbol else None
    messages = log.message.reshape(len(log.message), -1)
    compared = slice(None) if every_round else first_of_each(log.target, messages)
    if log.is_continuous:
        from scipy.spatial.distance import pdist
        from scipy.stats import spearmanr

        pairs = pdist(log.target[compared][:_MOST_VECTORS], "hamming"), pdist(messages[compared][:_MOST_VECTORS])
        language = {"topsim": float(spearmanr(*pairs).statistic), "posdis": math.nan, "bosdis": math.nan}
    else:
        language = {
            "topsim": topsim(log.target[compared], messages[compared], padding=padding),
            "posdis": posdis(log.target, messages),
            "bosdis": bosdis(log.target, messages, padding=padding),
        }
    sizes = {"length": float(log.lengths.mean()), "messages": int(row_ids(messages).max() + 1)}
    found = {"accuracy": float(log.correct.mean())} | language | sizes
    return found if log.has_outcomes else dict.fromkeys(found, math.nan)


def own_score(metric: str, targets: np.ndarray, messages: np.ndarray) -> float:
    """Calls a user's metric by its name, and checks what it returns.

    A plug-in gets copies, of a type whose arithmetic does not wrap around at 256.
    """
    with blaming(metric):
        score = load_plug_in(metric)(targets.astype(np.int64), messages.astype(np.int64))
        number = score.item() if getattr(score, "shape", None) == () else score
        if not isinstance(number, Real) or math.isinf(number):
            found = number if isinstance(number, Real) else type(score).__name__
            raise UserError(f"it returned {found}: return one finite number, or NaN where it is undefined")
    return float(number)


def lag_controls(log: Log, horizon: int) -> pd.DataFrame:
    """For each lag, the evidence that some message means "as so many rounds ago", and whether it passes."""
    if not log.has_outcomes:
        return pd.DataFrame({"lag": range(1, horizon + 1), "passes": math.nan})
    if log.correct_shuffled is None:
        raise UserError("this log was played without the control `shuffled`: play it with the usual controls")
    talk, rows = Talk(log.target, log.of_symbols.message), []
    for lag in range(1, horizon + 1):
        evidence, ablation = talk.weigh_evidence(lag), talk.ablate_history(lag, log.correct, log.correct_shuffled)
        verdict = passes(evidence, ablation, horizon)
        rows.append({"lag": lag, **evidence._asdict(), **ablation._asdict(), "passes": verdict})
    return pd.DataFrame(rows)


def transcript(log: Log, horizon: int = 8) -> dict[str, str]:
    """A row for `refgames.explorer`. `horizon` is the longest lag that it counts.

    To compare moments of a training, return a row for each, as `transcript(log) | {"epoch": 10}`. In a notebook,
    `explorer(pandas.DataFrame([transcript(log)]))` gives the page as text.
    """
    shuffled = {} if log.correct_shuffled is None else {"shuffled": log.correct_shuffled}
    outcomes = {"as played": log.correct, **shuffled, **log.correct_under} if log.has_outcomes else {}
    messages = np.where(log.end_symbol & (log.message == END), -1, log.of_symbols.message.astype(int))
    told = Transcript(log.target, messages, horizon, outcomes, log.candidates, log.choice)
    return {"eval_env": log.eval_env, "transcript": told.as_json(28_000)}
