"""The temporal study's figures."""

from collections.abc import Mapping, Sequence
from textwrap import fill

import numpy as np
import pandas as pd
import seaborn
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from refgames.report.plots import MEAN, boxes, label_places, legend, mark_published, panels, plot, points, say_nothing
from refgames.report.results import where
from refgames.report.style import colour
from refgames.signalling.settings import COORDINATES
from refgames.studies.temporal import published
from refgames.studies.temporal.results import CHECKS, MEASURES, Results, checks, over_training, with_regimes

_TITLES = {"eval_env": "", "repeat_chance": "Repetition chance", "m": "M, %", "percent": "Correctness, %"}


def by_environment(results: Results, metric: str) -> Figure:
    architectures, regimes = results.architectures, list(results.regimes)
    label, scale = ("Accuracy, %", 100) if metric == "accuracy" else (metric, 1)
    said, theirs = published.IN_THE_TEXT.get(metric, ("", {}))
    runs = with_regimes(results.runs).assign(score=scale * results.runs[metric])
    figure, grid = panels([*results.architectures.values()], 1, 1.6, "", label)
    for axes, architecture in zip(grid, architectures, strict=True):
        boxes(axes, where(runs, architecture=architecture), "eval_env", _places(results), "score", "regime", regimes)
        mark_published(axes, list(results.environments), theirs if architecture in published.ARCHITECTURES else {})
    legend(figure, [*results.regimes.values()], said)
    return figure


def repeats(results: Results) -> Figure:
    chances, (said, theirs) = sorted(results.settings.repeat_chances), published.IN_THE_TEXT["repeated_targets"]
    figure, (axes,) = panels([""], 1, 2.2, "", "Repeated targets, % of rounds")
    runs = results.runs.eval("percent = 100 * repeated_targets")
    boxes(axes, runs, "eval_env", _places(results), "percent", "repeat_chance", chances)
    mark_published(axes, list(results.environments), theirs)
    legend(figure, [f"Repetition chance {chance:g}" for chance in chances], said)
    return figure


def controls(results: Results) -> Figure:
    architectures = results.settings.architectures
    met = checks(results).melt(["architecture", "eval_env"], [*CHECKS], "check", "met").dropna()
    shown = [check for check in CHECKS if check in set(met["check"])] or [*CHECKS]
    met["percent"] = 100 * met["met"].astype(float)
    figure, grid = panels([results.environments[name] for name in published.REPEATING_ENVS], 1, 1.4, "", "Runs, %")
    estimate = MEASURES["passes"].estimate
    look = {"errorbar": lambda percents: estimate(percents)[1:], "err_kws": {"linewidth": 0.6}, "saturation": 1}
    for axes, environment in zip(grid, published.REPEATING_ENVS, strict=True):
        own = where(met, eval_env=environment)
        plot(seaborn.barplot, axes, own, "architecture", architectures, x="check", y="percent", order=shown, **look)
        label_places(axes, [f"{check}:\n{fill(CHECKS[check], 12)}" for check in shown])
        axes.set_ylim(0, 104)
    legend(figure, [*results.architectures.values()])
    return figure


def _places(results: Results) -> dict[str, str]:
    return {name: "\n".join(label.rsplit(" ", 1)) for name, label in results.environments.items()}


def m_by_environment(results: Results, architecture: str) -> Figure:
    places = {name: results.environments[name].replace(" ", "\n") for name in published.TEXT_ENVS}
    theirs = published.largest_m(architecture) if published.HEADLINE_LAG in results.lags else {}
    said = "Largest M in the paper's Table 1" * bool(theirs)
    figure = _boxes_by_lag(results, architecture, results.usage, "eval_env", "m", places, said)
    if theirs:
        mark_published(figure.axes[published.HEADLINE_LAG - 1], published.TEXT_ENVS, theirs)
    return figure


def correctness(results: Results, architecture: str) -> Figure:
    counts = results.aggregate("correctness")
    counts["percent"] = 100 * counts["right"] / counts["uses"]
    places = {name: results.environments[name] for name in published.REPEATING_ENVS}
    return _boxes_by_lag(results, architecture, counts, "eval_env", "percent", places)


def m_by_chance(results: Results, architecture: str) -> Figure:
    usage = where(results.usage, eval_env=("trg", "trg_hard")).query("m > 0")
    places = {chance: f"{chance:g}" for chance in sorted(results.settings.repeat_chances)}
    return _boxes_by_lag(results, architecture, usage, "repeat_chance", "m", places)


def m_histogram(results: Results, architecture: str) -> Figure:
    figure, grid = _lag_panels(results, architecture, "M, %", "Messages")
    usage = where(results.usage, architecture=architecture, eval_env=published.REPEATING_ENVS)
    # Bins of ten points, and one more for exactly 100.
    look = {"bins": list(range(0, 111, 10)), "multiple": "dodge", "shrink": 0.85, "alpha": 1, "linewidth": 0}
    for axes, lag in zip(grid, results.lags, strict=True):
        own = where(usage, lag=lag)
        plot(seaborn.histplot, axes, own, "eval_env", published.REPEATING_ENVS, x="m", weights="messages", **look)
    for axes in grid:
        axes.set_ylim(0.5, 2 * usage.groupby(["lag", "eval_env"])["messages"].sum().to_numpy().max(initial=1))
        axes.set_yscale("log")
        axes.set_xticks([0, 20, 40, 60, 80, 105], ["0", "20", "40", "60", "80", "= 100"])
        axes.yaxis.set_major_formatter("{x:,.0f}")
        axes.minorticks_off()
    legend(figure, [results.environments[name] for name in published.REPEATING_ENVS])
    return figure


def _lag_panels(results: Results, architecture: str, x: str, y: str) -> tuple[Figure, list[Axes]]:
    return panels([f"{results.architectures[architecture]}, lag {lag}" for lag in results.lags], 2, 1.45, x, y)


def _boxes_by_lag(
    results: Results, architecture: str, counts: pd.DataFrame, by: str, value: str, places: Mapping, said: str = ""
) -> Figure:
    figure, grid = _lag_panels(results, architecture, _TITLES[by], _TITLES[value])
    losses, width = results.settings.losses, 0.8 / len(results.settings.losses)
    counts = where(counts, architecture=architecture, **{by: list(places)})
    for axes, lag in zip(grid, results.lags, strict=True):
        drawn = []
        for (key, loss), own in where(counts, lag=lag).groupby([by, "loss"]):
            hue = losses.index(loss)
            place = list(places).index(key) + (hue - (len(losses) - 1) / 2) * width
            drawn.append((_box(own[value], own["messages"]), place, colour(hue)))
        if drawn:
            _draw_boxes(axes, 0.8 * width, *zip(*drawn, strict=True))
        else:
            say_nothing(axes)
        label_places(axes, [*places.values()])
        axes.set_ylim(-4, 104)
    legend(figure, [f"{published.LOSSES[loss]} loss" for loss in losses], said)
    return figure


def _box(values: pd.Series, counts: pd.Series) -> dict[str, float]:
    """seaborn's box plot takes no counts, and would need a row for each of millions of messages."""
    quartiles = np.quantile(values, np.linspace(0, 1, 5), weights=counts, method="inverted_cdf")
    box = dict(zip(("whislo", "q1", "med", "q3", "whishi"), quartiles, strict=True))
    return box | {"mean": np.average(values, weights=counts)}


def _draw_boxes(axes: Axes, width: float, stats: Sequence, places: Sequence[float], colours: Sequence[str]) -> None:
    """In one call, since each takes matplotlib as long as a box does."""
    parts = axes.bxp(stats, places, widths=width, showmeans=True, showfliers=False, manage_ticks=False, meanprops=MEAN)
    for part in ("boxes", "whiskers", "caps", "medians"):
        for index, line in enumerate(parts[part]):
            line.set_color(colours[index * len(colours) // len(parts[part])])
            line.set_linewidth(0.9)


def learning_curves(results: Results) -> Figure:
    architectures, regimes = results.architectures, list(results.regimes)
    curves = with_regimes(results.aggregate("curves")).eval("percent = 100 * train_accuracy")
    curves = curves[np.isfinite(curves["train_loss"])]
    figure, grid = panels([*results.architectures.values()], 2, 1.9, "Epoch", "Training accuracy, %")
    look = {"estimator": "median", "errorbar": ("pi", 100), "marker": "o" * (results.settings.epochs == 1)}
    for axes, architecture in zip(grid, architectures, strict=True):
        own = where(curves, architecture=architecture)
        plot(seaborn.lineplot, axes, own, "regime", regimes, x="epoch", y="percent", err_kws={"linewidth": 0}, **look)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    legend(figure, [*results.regimes.values()])
    return figure


def snapshots(results: Results) -> Figure:
    architectures, table = results.settings.architectures, over_training(results)
    epochs = sorted({*results.settings.snapshots, results.settings.epochs})
    figure, grid = panels([measure.label for measure in MEASURES.values()], 2, 1.9, "Epoch", "", share_y=False)
    for axes, (column, measure) in zip(grid, MEASURES.items(), strict=True):
        points(axes, table, "epoch", epochs, column, "architecture", architectures, measure.estimate, COORDINATES)
        if measure.label.endswith("%"):
            axes.set_ylim(-3, 103)
    legend(figure, [*results.architectures.values()])
    return figure
