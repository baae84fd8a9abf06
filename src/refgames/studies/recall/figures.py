"""The recall study's figures. Each has a panel for each number of lures."""

import math
from collections.abc import Iterator
from itertools import product

import pandas as pd
import seaborn
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import PercentFormatter

from refgames import Results, counted, explorer, figure, page, where
from refgames.report import GREY, boxes, colour, legend, marker, panels, plot, points

from .results import CONTROLS, share_of_runs


def _panels(results: Results, rows: pd.DataFrame, x: str, y: str) -> tuple[Figure, Iterator[tuple[Axes, pd.DataFrame]]]:
    """Each panel with its rows, whose shares it shows as percentages."""
    lures = results.lures
    drawn, grid = panels([counted(count, "lure") if count else "No lures" for count in lures], 2, 2.8, x, y)
    grid[0].yaxis.set_major_formatter(PercentFormatter(1))
    rows = rows.assign(channel=list(map(_channel, rows["message_length"], rows["symbol_cost"])))
    return drawn, zip(grid, (where(rows, lures=count) for count in lures), strict=True)


def _channel(length: int, cost: float) -> str:
    return f"up to {counted(length, 'symbol')}, " + (f"at {cost:g} each" if cost else "free")


def _channels(results: Results) -> list[str]:
    return [_channel(*channel) for channel in product(results.message_lengths, results.symbol_costs)]


@figure
def words(results: Results) -> Figure:
    """The share of runs whose lag words pass every control. Bars are exact 95% intervals."""
    runs = results.runs.astype({"passes_controls": float})
    drawn, parts = _panels(results, runs, "Memory", "Runs whose lag words pass")
    memories, channels = results.memory_names, _channels(results)
    for axes, rows in parts:
        points(axes, rows, "memory", memories, "passes_controls", "channel", channels, share_of_runs, linestyle="none")
        axes.set_ylim(-0.04, 1.04)
    legend(drawn, channels)
    return drawn


@figure(name="recall_controls")
def controls_figure(results: Results) -> Figure:
    """Each run's accuracy on repeats under each control. Each control plays the repeats again with one thing changed. A
    pair with real words falls towards chance, the dotted line, under the last three. A box spans the middle half of the
    runs."""
    drawn, parts = _panels(results, results.runs, "", "Accuracy on repeats")
    places = {column: title.replace(" ", "\n") for column, title in CONTROLS.items()}
    for axes, runs in parts:
        played = runs.melt("memory", list(CONTROLS), "control", "score")
        boxes(axes, played, "control", places, "score", "memory", results.memory_names)
        axes.axhline(results.chance, color=GREY, linewidth=0.7, linestyle=":")
        axes.set_ylim(0, 1.04)
    legend(drawn, results.memory_names)
    return drawn


@figure
def economy(results: Results) -> Figure:
    """Each run's accuracy against the symbols that it needs. The dotted lines mark how many symbols it would take to
    name a target exactly: the left one with the help of the past, and the right one without."""
    drawn, parts = _panels(results, results.runs, "Symbols a round", "Accuracy")
    memories = results.memory_names
    shapes = {channel: marker(index) for index, channel in enumerate(_channels(results))}
    bits = results.runs["entropy_bits"].mean(), results.game.bits_of_an_object
    for axes, runs in parts:
        look = {"style": "channel", "markers": shapes, "alpha": 0.7, "s": 22}
        plot(seaborn.scatterplot, axes, runs, "memory", memories, x="length", y="accuracy", **look)
        for entropy in () if results.world else bits:
            axes.axvline(entropy / math.log2(results.agents.vocabulary), color=GREY, linewidth=0.7, linestyle=":")
    keys = [Line2D([], [], color=colour(hue), linewidth=5) for hue in range(len(memories))]
    keys += [Line2D([], [], color=GREY, marker=shape, linestyle="") for shape in shapes.values()]
    drawn.legend(keys, [*memories, *shapes], loc="outside upper center", ncols=4)
    return drawn


@figure
def learning(results: Results) -> Figure:
    """Accuracy during training. The lines are medians over runs: dashed on new objects, and solid on repeats."""
    drawn, parts = _panels(results, results.curves, "Step", "Training accuracy")
    for axes, curves in parts:
        look = {"x": "step", "estimator": "median", "errorbar": None, "marker": "o" * (curves["step"].nunique() == 1)}
        for y, line in (("accuracy_new", "--"), ("accuracy_repeats", "-")):
            plot(seaborn.lineplot, axes, curves, "memory", results.memory_names, y=y, linestyle=line, **look)
    legend(drawn, results.memory_names)
    return drawn


@page(name="explorer", needs="aggregates/transcripts.parquet")
def explore(transcripts: pd.DataFrame, runs: pd.DataFrame) -> str:
    """Explore what the agents say. Step through a run's rounds, and see what its messages and symbols mean."""
    return explorer(transcripts, len(runs))
