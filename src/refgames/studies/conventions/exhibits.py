"""The conventions study's tables, figures and page."""

import pandas as pd
import seaborn
from matplotlib.figure import Figure

from refgames import Results, Table, derived, figure, page, table, where
from refgames.captioning import replay
from refgames.report import legend, panels, plot
from refgames.storage import read_json

from .study import PEOPLE

_CELL = ["set", "speaker", "listener", "control"]
_MEANS = ["words", "novelty", "correct", "by_elimination", "unanswered", "weight"]


@derived
def scored(scores: pd.DataFrame) -> pd.DataFrame:
    """Without the games that chose a listener's weight."""
    rows = scores[scores["game"] >= scores["tuning"]]
    last = rows.groupby("set")["repetition"].transform("max")
    return rows.assign(is_last=rows["repetition"] == last, is_late=rows["repetition"] > last / 2)


@derived
def extent(scores: pd.DataFrame) -> str:
    return "games of " + ", ".join(f"{name} ({rows['game'].nunique()})" for name, rows in scores.groupby("set"))


def _means(rows: pd.DataFrame, by: list[str]) -> Table:
    def total(cells: pd.DataFrame) -> pd.DataFrame:
        return cells.mul(rows["trials"], axis=0).groupby([rows[name] for name in by], sort=False).sum()

    means = total(rows[_MEANS]) / total(rows[_MEANS].notna())
    means = means.assign(games=rows.groupby(by)["game"].nunique()).reset_index()
    formats = {"words": ".2f", "weight": "g", "games": "d", "repetition": "d", "*": ".3f"}
    return Table(means.to_dict("records"), formats)


@table
def last_half(scored: pd.DataFrame) -> Table:
    """The last half of the repetitions. These are means over trials, without the games that chose a memory's weight. A
    reply that names no picture is `unanswered`, and counts as wrong."""
    return _means(scored[scored["is_late"]], _CELL)


@table(prominence="plain")
def by_repetition(scored: pd.DataFrame) -> Table:
    """Each repetition. These are the same means."""
    return _means(scored.sort_values([*_CELL, "repetition"]), [*_CELL, "repetition"])


def _curves(rows: pd.DataFrame, column: str, label: str, players: pd.Series) -> Figure:
    sets, lines = [*rows["set"].unique()], [*players.unique()]
    drawn, grid = panels(sets, 3, 2.6, "Repetition", label)
    for axes, name in zip(grid, sets, strict=True):
        own = rows.assign(players=players)[rows["set"] == name]
        plot(seaborn.lineplot, axes, own, "players", lines, x="repetition", y=column, errorbar="se", marker="o")
        axes.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    legend(drawn, lines)
    return drawn


@figure
def lengths(scored: pd.DataFrame) -> Figure:
    """Words in a description, by speaker. Bands span a standard error over games either side of the mean."""
    rows = scored[(scored["speaker"] != PEOPLE) | (scored["listener"] == PEOPLE)]
    return _curves(rows, "words", "Words", rows["speaker"] + ", " + rows["control"])


@figure
def accuracies(scored: pd.DataFrame) -> Figure:
    """The share of targets that a listener picks, from people's words if there are any. Bands span a standard error."""
    rows = recorded if len(recorded := where(scored, speaker=PEOPLE)) else scored
    return _curves(rows, "correct", "Accuracy", rows["speaker"] + " to " + rows["listener"] + ", " + rows["control"])


@page(needs="games.json")
def repeated_games(results: Results) -> str:
    """Step through the games. It shows what was said of each picture at every repetition, and what was picked."""
    return replay(read_json(results.folder / "games.json")["samples"])
