"""The recall study's tables."""

from collections.abc import Iterator
from itertools import combinations
from typing import Any

import pandas as pd

from refgames import Results, Table, p_value, table, where
from refgames.stats import FEW, TOO_FEW_GROUPS, cliffs_delta, conover, fisher, holm, kruskal

from .results import CELL, CONTROLS, TITLES, share_of_runs
from .settings import COORDINATES, FeedbackRun

_COORDINATE_FORMATS: dict[str, Any] = dict.fromkeys(TITLES.values(), "g")


def _groups(results: Results, keys: list[str]) -> Iterator[tuple[dict[str, Any], pd.DataFrame]]:
    for values, runs in results.runs.groupby(keys, sort=False):
        yield {TITLES[key]: value for key, value in zip(keys, values, strict=True)}, runs


def _percents(runs: pd.DataFrame, titles: dict[str, str]) -> dict[str, float]:
    return {title: 100 * runs[column].mean() for column, title in titles.items()}


@table
def cells(results: Results) -> Table:
    """Accuracy, message length and words, for each kind of pair. These are means over seeds, on new objects and on
    repeats."""
    rows = [
        {
            **cell,
            "Runs": len(runs),
            **_percents(runs, {"accuracy_new": "New, %", "accuracy_repeats": "Repeats, %"}),
            "Symbols, new": runs["length_new"].mean(),
            "Symbols, repeats": runs["length_repeats"].mean(),
            **_percents(runs, {"lag_word_share": "Lag words, %", "familiar_word_share": "“Seen before”, %"}),
            "Pass": runs["passes_controls"].sum(),
            **runs[results.metric_names].mean(),
        }
        for cell, runs in _groups(results, CELL)
    ]
    note = "An end symbol counts. Words are given as a share of repeats. Pass counts the runs that pass every control."
    finer = dict.fromkeys(["Symbols, new", "Symbols, repeats"], ".2f") | dict.fromkeys(results.metric_names, ".3g")
    return Table(rows, {"*": ".1f", **finer, **_COORDINATE_FORMATS}, note)


@table(name="recall_controls", prominence="plain")
def controls_table(results: Results) -> Table:
    """Mean accuracy on repeats under each control. Each control plays the repeats again with one thing changed. All
    numbers are percentages."""
    further = {
        "accuracy_untrained": "Untrained",
        "lag_word_share_untrained": "Lag words, untrained",
        "passes_temporal_controls": "Pass the temporal study's",
        "passes_any_lag": "Pass without a lag",
        "passes_controls": "Pass all",
    }
    rows = []
    for cell, runs in _groups(results, CELL):
        _, low, high = share_of_runs(runs["passes_controls"])
        rows.append({**cell, **_percents(runs, CONTROLS | further), "From": 100 * low, "To": 100 * high})
    note = f"Chance is {100 * results.chance:.1f}. From and To are the exact 95% interval for the last share."
    return Table(rows, {"*": ".1f", **_COORDINATE_FORMATS}, note)


def _shown(results: Results, name: str) -> tuple[list[Any], str]:
    """A typical run, and not the best: the middle one by its share of lag words, in the cell where that is highest."""
    if (runs := results.runs).empty:
        return [], "Every run diverged."
    means = runs.groupby(CELL)["lag_word_share"].transform("mean").fillna(0)
    best = where(runs, **runs.loc[means.idxmax(), CELL]).sort_values("lag_word_share", kind="stable")
    run = best[COORDINATES].to_dict("records")[(len(best) - 1) // 2]
    note = f"Run {FeedbackRun(**run).name}, the median of the cell with most lag words."
    return list(where(results.table(name), **run).itertuples()), note


def _meaning(lag: int) -> str:
    return {0: "seen before", 1: "as in the last round"}.get(lag, f"as {lag} rounds ago")


@table(prominence="example")
def lexicon(results: Results) -> Table:
    """The words that one pair invented for the past. A word is a row of symbols. “True” says how often it meant that,
    and “Understood” how often the receiver then picked the target."""
    words, note = _shown(results, "lexicons")
    rows = [
        {
            "Word": word.message or "(silence)",
            "Means": _meaning(word.lag),
            "Uses": word.uses,
            "Objects": word.objects,
            "True, %": 100 * word.true / word.uses,
            "Understood, %": 100 * word.right / word.uses,
        }
        for word in sorted(words, key=lambda word: (not word.lag, word.lag, -word.uses))
    ]
    note += " Words are chosen on the first half of its rounds, and counted on the second."
    return Table(rows, {"*": ".1f"}, note, if_empty="This run has no word for the past.")


@table(prominence="example")
def dialogue(results: Results) -> Table:
    """A stretch of that pair's dialogue. A row shows the target's attributes, and what the sender said. A new object
    needs a description, and a repeat needs only a word. An object that came up several times stands at several lags,
    and the word may name any of them."""
    rounds, note = _shown(results, "dialogues")
    rows = [
        {
            "Round": played.round,
            "Target": played.target,
            "Repeat at lags": played.repeats,
            "Message": played.message or "(silence)",
            "Means": _meaning(played.lag) if played.lag else "",
            "Choice": "right" if played.correct else "wrong",
        }
        for played in rounds
    ]
    return Table(rows, note=note)


@table(prominence="test")
def word_tests(results: Results) -> Table:
    """Tests of how many runs pass every control. A small p, from Fisher's exact test, says that two kinds of pair
    differ."""
    # Channels are pooled, as in the claims.
    groups = dict(iter(results.runs.groupby(["memory", "lures"], sort=False)["passes_controls"]))
    tests = {(a, b): fisher(groups[a], groups[b]) for a, b in combinations(groups, 2) if a[0] == b[0] or a[1] == b[1]}
    rows = [
        {
            "First": "{}, {} lures".format(*a),
            "Second": "{}, {} lures".format(*b),
            "First passes": f"{groups[a].sum()} of {len(groups[a])}",
            "Second passes": f"{groups[b].sum()} of {len(groups[b])}",
            "p": outcome.shown,
        }
        for (a, b), outcome in holm(tests).items()
    ]
    note = "The unit is a run, with any channel. Tests are two-sided, with Holm's correction."
    return Table(rows, {"p": p_value}, note, if_empty=str(TOO_FEW_GROUPS.shown))


def _tested(metric_names: list[str]) -> list[dict[str, str]]:
    labels = {"length": "symbols a round", "lag_word_share": "the share of lag words"}
    return [{"column": name, "what": labels.get(name, name)} for name in ("accuracy", *labels, *metric_names)]


@table(name="{column}_tests", over=_tested, prominence="test")
def memory_tests(results: Results, column: str) -> Table:
    """Tests of {what} between memories. A small p says that two memories differ."""
    rows = []
    for cell, runs in _groups(results, CELL[1:]):
        groups = dict(iter(runs.groupby("memory", sort=False)[column]))
        rows += [
            {
                **cell,
                "p, all memories": kruskal(groups).shown,
                "First": a,
                "Second": b,
                "p": outcome.shown,
                "Cliff's δ": cliffs_delta(groups[a], groups[b]).value,
            }
            for (a, b), outcome in conover(groups).items()
        ]
    formats = {"p": p_value, "p, all memories": p_value, "Cliff's δ": ".2f", **_COORDINATE_FORMATS}
    note = (
        "The unit is a run. Kruskal–Wallis is over all memories, and Conover–Iman between two, with Holm's correction. "
        f"A pair with at most {FEW} runs has the exact rank-sum test instead."
    )
    return Table(rows, formats, note, if_empty=str(TOO_FEW_GROUPS.shown))
