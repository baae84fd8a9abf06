"""From the records of one point's runs to the rows that all else is drawn from.

A scripted pair with real lag words passes the controls, and one whose receiver only picks the familiar candidate fails.
The bounds are on all repeats. Suppose that a pair has true words for lags 1 to 4, and on older repeats describes the
object. Those descriptions still work without the past, so the pair fails. The column `lags_named` of `runs.csv` shows
such a pair's words. The bounds suit the default game. With a much shorter horizon, or with nearly all targets
repeating, even a perfect pair keeps too much of its lead.

The columns of runs.csv:

- `memory, lures, message_length, symbol_cost, seed`: The coordinates.
- `accuracy_new`, `accuracy_repeats`, `accuracy`: On new objects, on repeats, and on all rounds.
- `length_new`, `length_repeats`, `length`: Symbols a round, likewise.
- `lag_word_share`, `familiar_word_share`: The share of repeats that are said with a true lag word, and with the
  commonest word for "seen before".
- `lags_named`: How many lags have a word.
- `accuracy_other_history`, `accuracy_scrambled`, `accuracy_deaf`, `accuracy_unseen`: On repeats, under each control.
- `lag_word_share_unseen`: With the same words, on unseen objects.
- `accuracy_untrained`, `lag_word_share_untrained`: On repeats, before training.
- `passes_temporal_controls`, `passes_controls`, `passes_any_lag`: Whether it passes the temporal study's at some lag,
  all the controls of lag words, and the control of words that need name no lag.
- `diverged`: Whether its weights ceased to be finite numbers. Its other columns are then empty.
- `entropy_bits`: The entropy of a target, given its past. Naming a target takes that much, but picking it from 11
  candidates takes less.

A run that diverged is named on the page, and left out of all tables and claims. In the tables, Fisher's exact test
compares how many runs pass. Kruskal–Wallis and Conover–Iman compare the memories on accuracy, length and words, or
exact tests do where the runs are few. Pairwise tests have Holm's correction.

`work/recall/records.parquet` holds every round, and `refgames analyse` reads one run's, as with
`--where eval_env=usual --where memory=episodic --where lures=2` in the demo.
"""

import logging
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from refgames import step
from refgames.config import short_name
from refgames.metrics import Talk, sampled
from refgames.signalling import Log, lag_controls, own_score, read_logs, transcript
from refgames.storage import read_parquet, stacked

from .settings import COORDINATES, SCORES, FeedbackGame, FeedbackRun

logger = logging.getLogger(__name__)

# Of a pair's lead over chance on repeats, the most that a control may leave, and the least that unseen objects must.
# A deaf receiver keeps some, since another round's lag word often fits this round too.
MOST_KEPT = {"other_history": 0.2, "scrambled": 0.5, "deaf": 1 / 3}
LEAST_KEPT_UNSEEN = 0.9
_DIALOGUE_ROUNDS = 16
_LEXICON = ["message", "lag", "uses", "objects", "true", "right"]
_DIALOGUE = ["round", "target", "repeats", "message", "lag", "correct"]


@step(
    by=[],
    tables=["runs.csv", "curves.parquet", "lexicons.parquet", "dialogues.parquet", "transcripts.parquet"],
    merge={"transcripts": None},
    minutes=lambda grid, eval_rounds: 0.03 + len(grid) * eval_rounds / 6e6,
)
def measure(
    game: FeedbackGame, records: Path, training_curves: list[Path], metrics: list[str], world: str | None
) -> dict[str, pd.DataFrame]:
    rows: dict[str, list[dict[str, Any]]] = defaultdict(list)
    told: list[dict[str, Any]] = []
    for run, played in groupby(read_logs(records, FeedbackRun), lambda log: log.run):
        usual, *others = played
        if not usual.trained:
            logger.warning("run %s diverged: its scores are missing", run.name)
            rows["runs"].append(asdict(run) | {"diverged": True})
            continue
        unseen, untrained = others
        for name, table in measure_run(game, usual, unseen, untrained).items():
            rows[name] += table.assign(**asdict(run)).to_dict("records")
        scores = rows["runs"][-1]
        scores |= {short_name(metric): own_score(metric, usual.target, usual.message) for metric in metrics}
        scores["diverged"] = False
        if world:  # whose objects have an entropy that we do not know
            del scores["entropy_bits"]
        if not told or run.seed == told[0]["seed"]:
            told += [asdict(run) | transcript(log, game.horizon) for log in (usual, unseen)]
    columns = {"runs": [*SCORES, *map(short_name, metrics), "diverged"], "lexicons": _LEXICON, "dialogues": _DIALOGUE}
    found = {name: pd.DataFrame(rows[name], columns=COORDINATES + further) for name, further in columns.items()}
    transcripts = sampled(pd.DataFrame(told, columns=[*COORDINATES, "eval_env", "transcript"]))
    curves = stacked(list(map(read_parquet, training_curves)))
    return found | {"curves": curves, "transcripts": transcripts.reset_index(drop=True)}


class _Talk(Talk):
    """A log, with its words. Those of a `known` log are taken over, and otherwise they are chosen on its first half."""

    def __init__(self, log: Log, horizon: int, known: "_Talk | None" = None) -> None:
        super().__init__(log.target, log.message)
        self.log, self.by_lag = log, self.repeats_by_lag(horizon)
        self.repeats: np.ndarray = self.by_lag.sum(0) > 0
        self.lexicon = self.choose_words(horizon, ~self.late)
        self.lags = self.lexicon.lags[self.words]
        if known:
            meant = dict(zip(map(bytes, known.log.message), known.lags, strict=True))
            self.lags = np.array([meant.get(bytes(message), 0) for message in log.message])
        self.named = self.is_rightly_named(self.lags)

    def share(self, rounds: np.ndarray) -> float:
        """The share of the second half's repeats that are among these rounds."""
        return _mean(rounds[self.repeats & self.late])


def measure_run(game: FeedbackGame, usual: Log, unseen: Log, untrained: Log) -> dict[str, pd.DataFrame]:
    """One run's rows of `runs`, `lexicons` and `dialogues`."""
    assert usual.correct_shuffled is not None
    talk, before = _Talk(usual, game.horizon), _Talk(untrained, game.horizon)
    anew = _Talk(unseen, game.horizon, known=talk)
    repeats = talk.repeats
    familiar = [talk.share(talk.words == word) for word in np.flatnonzero(talk.lexicon.familiar)]
    row = {
        "accuracy_new": _mean(usual.correct[~repeats]),
        "accuracy_repeats": _mean(usual.correct[repeats]),
        "length_new": _mean(usual.lengths[~repeats]),
        "length_repeats": _mean(usual.lengths[repeats]),
        "lag_word_share": talk.share(talk.named),
        **{f"accuracy_{name}": _mean(usual.correct_under[name][repeats]) for name in MOST_KEPT},
        "accuracy": _mean(usual.correct),
        "length": _mean(usual.lengths),
        "lags_named": len(np.unique(talk.lags[talk.named & talk.late])),
        "familiar_word_share": max(familiar, default=0.0),
        "accuracy_unseen": _mean(unseen.correct[anew.repeats]),
        "lag_word_share_unseen": anew.share(anew.named),
        "lag_word_share_untrained": before.share(before.named),
        "accuracy_untrained": _mean(untrained.correct[repeats]),
        "passes_temporal_controls": lag_controls(usual, game.horizon)["passes"].any(),
        "passes_any_lag": talk.weigh_any_lag(game.horizon, usual.correct, usual.correct_shuffled).passes,
        "entropy_bits": _entropy(talk, game),
    }
    row["passes_controls"] = _passes(row, 1 / (game.distractors + 1))
    return {
        "runs": pd.DataFrame([row]),
        "lexicons": pd.DataFrame(_lexicon(talk), columns=_LEXICON),
        "dialogues": pd.DataFrame(_dialogue(talk), columns=_DIALOGUE),
    }


def _passes(scores: dict[str, Any], chance: float) -> bool:
    lead = scores["accuracy_repeats"] - chance
    return bool(
        scores["lags_named"]
        and scores["passes_temporal_controls"]
        and all(scores[f"accuracy_{name}"] - chance <= most * lead for name, most in MOST_KEPT.items())
        and scores["accuracy_unseen"] - chance >= LEAST_KEPT_UNSEEN * lead
    )


def _entropy(talk: _Talk, game: FeedbackGame) -> float:
    """A target's entropy given its past: the mean surprise of the log's own targets, once the past is full."""
    recalled = game.repeat_chance * talk.by_lag.mean(0)[game.horizon :]
    with np.errstate(divide="ignore"):
        return _mean(-np.logaddexp2(np.log2(recalled), np.log2(1 - game.repeat_chance) - game.bits_of_an_object))


def _lexicon(talk: _Talk) -> Iterator[list[Any]]:
    """The lag words, and with the lag 0 the words for "seen before", as they were used in the second half."""
    for word in np.flatnonzero(talk.lexicon.familiar | (talk.lexicon.lags > 0)):
        if (used := (talk.words == word) & talk.late).any():
            lag, objects = talk.lexicon.lags[word], len(np.unique(talk.objects[used]))
            true, right = (talk.named if lag else talk.repeats)[used].sum(), talk.log.correct[used].sum()
            yield [_spell(talk.log.message[used][0]), lag, used.sum(), objects, true, right]


def _dialogue(talk: _Talk) -> Iterator[list[Any]]:
    """The first rounds of the second half."""
    log = talk.log
    for number in np.flatnonzero(talk.late)[:_DIALOGUE_ROUNDS]:
        target, message = _spell(log.target[number]), _spell(log.message[number])
        repeats = _spell(np.flatnonzero(talk.by_lag[:, number]) + 1)
        yield [number + 1, target, repeats, message, talk.lags[number], log.correct[number]]


def _spell(values: np.ndarray) -> str:
    """The values as text, without the end symbol."""
    return " ".join(map(str, values[values > 0]))


def _mean(values: np.ndarray) -> float:
    return float(values.mean()) if len(values) else np.nan
