"""Figures whose unit is a message: one for each architecture, with a panel per lag."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from refgames.report.results import where
from refgames.report.style import boxes, colour, legend, panels
from refgames.stats.independent import Sample
from refgames.temporal.names import ENVIRONMENTS, LOSSES, REPEATING_ENVIRONMENTS, TEXT_ENVIRONMENTS, architecture_label
from refgames.temporal.results import Results


def m_by_environment(results: Results, architecture: str) -> Figure:
    places = {name: ENVIRONMENTS[name].replace(" ", "\n") for name in TEXT_ENVIRONMENTS}
    return _boxes_by_lag(results, architecture, results.usage, "m", "M, %", "eval_env", places)


def correctness(results: Results, architecture: str) -> Figure:
    counts = results.aggregate("correctness")
    counts["percent"] = 100 * counts["right"] / counts["uses"]
    places = {name: ENVIRONMENTS[name] for name in REPEATING_ENVIRONMENTS}
    return _boxes_by_lag(results, architecture, counts, "percent", "Correctness, %", "eval_env", places)


def m_by_chance(results: Results, architecture: str) -> Figure:
    usage = where(results.usage, eval_env=("trg", "trg_hard")).query("m > 0")
    places = {chance: f"{chance:g}" for chance in sorted(results.settings.repeat_chances)}
    return _boxes_by_lag(results, architecture, usage, "m", "M, %", "repeat_chance", places, "Repetition chance")


def m_histogram(results: Results, architecture: str) -> Figure:
    figure, grid = _lag_panels(results, architecture, "M, %", "Messages")
    usage = where(results.usage, architecture=architecture)
    # Bins of ten points, and one more for exactly 100.
    edges = np.arange(0, 111, 10)
    for axes, lag in zip(grid, results.lags, strict=True):
        for hue, environment in enumerate(REPEATING_ENVIRONMENTS):
            own = where(usage, lag=lag, eval_env=environment)
            counts, _ = np.histogram(own["m"].to_numpy(float), edges, weights=own["messages"].to_numpy(float))
            axes.bar(edges[:-1] + 2 + 3 * hue, counts, 2.8, color=colour(2 * hue))
        axes.set_ylim(0.5, 2 * usage.groupby(["lag", "eval_env"])["messages"].sum().to_numpy().max(initial=1))
        axes.set_yscale("log")
        axes.set_xticks([0, 20, 40, 60, 80, 105], ["0", "20", "40", "60", "80", "= 100"])
        axes.yaxis.set_major_formatter("{x:,.0f}")
        axes.minorticks_off()
    legend(figure, [ENVIRONMENTS[name] for name in REPEATING_ENVIRONMENTS], stride=2)
    return figure


def _lag_panels(results: Results, architecture: str, x: str, y: str) -> tuple[Figure, list[Axes]]:
    return panels([f"{architecture_label(architecture)}, lag {lag}" for lag in results.lags], 2, 1.45, x, y)


def _boxes_by_lag(
    results: Results, architecture: str, counts: pd.DataFrame, value: str, y: str, by: str, places: Mapping, x: str = ""
) -> Figure:
    figure, grid = _lag_panels(results, architecture, x, y)
    losses = results.settings.losses
    groups = dict(iter(where(counts, architecture=architecture).groupby(["lag", by, "loss"])))
    for axes, lag in zip(grid, results.lags, strict=True):
        samples = {
            (place, hue): Sample.of(group[value], group["messages"])
            for place, key in enumerate(places)
            for hue, loss in enumerate(losses)
            if (group := groups.get((lag, key, loss))) is not None
        }
        boxes(axes, [*places.values()], len(losses), samples, stride=2)
        axes.set_ylim(-4, 104)
    legend(figure, [f"{LOSSES[loss]} loss" for loss in losses], stride=2)
    return figure
