"""The recall study's figures. Each has a panel for each number of lures."""

import math
from collections.abc import Iterator
from itertools import product

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from refgames.recall.results import Results
from refgames.recall.tables import CONTROLS, passing
from refgames.report.results import counted, where
from refgames.report.style import boxes, colour, legend, marker, panels

_GREY = "#555555"


def _panels(results: Results, x: str, y: str) -> tuple[Figure, Iterator[tuple[Axes, pd.DataFrame]]]:
    lures = results.settings.lures
    figure, grid = panels([counted(each, "lure") if each else "No lures" for each in lures], 2, 2.1, x, y)
    return figure, zip(grid, (where(results.runs, lures=each) for each in lures), strict=True)


def _channels(results: Results) -> dict[str, dict[str, float]]:
    pairs = product(results.settings.message_lengths, results.settings.symbol_costs)
    return {
        f"up to {counted(length, 'symbol')}, " + (f"at {cost:g} each" if cost else "free"): {
            "message_length": length,
            "symbol_cost": cost,
        }
        for length, cost in pairs
    }


def words(results: Results) -> Figure:
    figure, parts = _panels(results, "Memory", "Runs that pass every control, %")
    memories, channels = results.settings.memories, _channels(results)
    for (axes, runs), (hue, channel) in product(parts, enumerate(channels.values())):
        share, low, high = 100 * np.transpose([passing(where(runs, memory=each, **channel)) for each in memories])
        x = np.arange(len(memories)) + 0.4 * (hue - (len(channels) - 1) / 2) / len(channels)
        axes.vlines(x, low, high, colour(2 * hue), linewidth=0.9)
        axes.plot(x, share, marker(hue), color=colour(2 * hue))
        axes.set(xlim=(-0.5, len(memories) - 0.5), ylim=(-4, 104))
        axes.set_xticks(range(len(memories)), memories)
    legend(figure, list(channels), stride=2)
    return figure


def controls(results: Results) -> Figure:
    figure, parts = _panels(results, "", "Accuracy on repeats, %")
    memories = results.settings.memories
    for axes, runs in parts:
        values = {
            (place, hue): 100 * where(runs, memory=memory)[column].dropna().to_numpy()
            for (place, column), (hue, memory) in product(enumerate(CONTROLS), enumerate(memories))
        }
        samples = {key: (own, np.ones(len(own))) for key, own in values.items()}
        boxes(axes, [title.replace(" ", "\n") for title in CONTROLS.values()], len(memories), samples, stride=2)
        axes.axhline(100 * results.chance, color=_GREY, linewidth=0.7, linestyle=":")
        axes.set_ylim(0, 104)
    legend(figure, memories, stride=2)
    return figure


def economy(results: Results) -> Figure:
    figure, parts = _panels(results, "Symbols a round", "Accuracy, %")
    settings, channels = results.settings, _channels(results)
    bits = {"given the past": results.runs["entropy_bits"].mean(), "alone": settings.game.bits_of_an_object}
    for axes, runs in parts:
        for (hue, memory), (shape, channel) in product(enumerate(settings.memories), enumerate(channels.values())):
            own = where(runs, memory=memory, **channel)
            axes.plot(own["length"], 100 * own["accuracy"], marker(shape), color=colour(2 * hue), alpha=0.7)
        for label, entropy in bits.items():
            x, frame = entropy / math.log2(settings.agents.vocabulary), axes.get_xaxis_transform()
            axes.axvline(x, color=_GREY, linewidth=0.7, linestyle=":")
            axes.text(x, 0.02, f"entropy, {label}", rotation=90, ha="right", size=6.5, color=_GREY, transform=frame)
    keys = [Line2D([], [], color=colour(2 * hue), linewidth=5) for hue in range(len(settings.memories))]
    keys += [Line2D([], [], color=_GREY, marker=marker(shape), linestyle="") for shape in range(len(channels))]
    figure.legend(keys, [*settings.memories, *channels], loc="outside upper center", ncols=5, fontsize=7.5)
    return figure


def learning(results: Results) -> Figure:
    figure, parts = _panels(results, "Step", "Training accuracy, %")
    curves, memories = results.aggregate("curves"), results.settings.memories
    for (axes, runs), (hue, memory) in product(parts, enumerate(memories)):
        own = where(curves, memory=memory, lures=runs["lures"].iloc[0]).groupby("step")
        for column, line in (("accuracy_new", "--"), ("accuracy_repeats", "-")):
            axes.plot(100 * own[column].median(), line, color=colour(2 * hue), marker="o" * (len(own) == 1))
    legend(figure, memories, stride=2)
    return figure
