"""The temporal study's figures."""

from collections.abc import Mapping
from functools import partial
from textwrap import fill

import numpy as np
import pandas as pd
import seaborn
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from refgames import Results, explorer, figure, page, where
from refgames.report import boxes, colour, legend, panels, plot, points
from refgames.report.plots import MEAN, label_places, mark_published, say_nothing
from refgames.signalling.settings import COORDINATES

from .published import (
    ARCHITECTURES,
    ENVIRONMENTS,
    HEADLINE_LAG,
    IN_THE_TEXT,
    LOSSES,
    REPEATING_ENVS,
    TEXT_ENVS,
    largest_m,
)
from .results import CHECKS, MEASURES, over_training, with_regimes

_TITLES = {"eval_env": "", "repeat_chance": "Repetition chance", "m": "M, %", "percent": "Correctness, %"}
_REPEATING = {name: ENVIRONMENTS[name] for name in REPEATING_ENVS}


@figure
def controls(results: Results) -> Figure:
    """Runs that meet the paper's criterion, and that pass each control. “Criterion” is the paper's test for a word for
    “as before”, and the checks from “Passes” on are ours. A high “Untrained” speaks against the paper's test. The thin
    lines are exact 95% intervals, from five runs on. A line without a bar marks 0% of runs."""
    architectures = results.architecture_labels
    met = results.checks.melt(["architecture", "eval_env"], list(CHECKS), "check", "met").dropna()
    shown = [check for check in CHECKS if check in set(met["check"])] or list(CHECKS)
    met["percent"] = 100 * met["met"].astype(float)
    drawn, grid = panels(list(_REPEATING.values()), 1, 1.4, "", "Runs, %")
    estimate = MEASURES["passes"].estimate
    look = {"errorbar": lambda percents: estimate(percents)[1:], "err_kws": {"linewidth": 0.6}, "saturation": 1}
    for axes, environment in zip(grid, REPEATING_ENVS, strict=True):
        rows = where(met, eval_env=environment)
        plot(
            seaborn.barplot,
            axes,
            rows,
            "architecture",
            list(architectures),
            x="check",
            y="percent",
            order=shown,
            **look,
        )
        label_places(axes, [f"{check}:\n{fill(CHECKS[check], 12)}" for check in shown])
        axes.set_ylim(0, 104)
    legend(drawn, list(architectures.values()))
    return drawn


@figure(name="figure_6")
def repeats(results: Results) -> Figure:
    """How often a target has appeared before. A box spans the middle half of the runs, and its whiskers all of them.
    The line is the median, and the dot the mean. Dashed lines mark what the paper says: under 1% on RG and RG Hard, and
    50% on TRG at a chance of 0.5."""
    chances = sorted(results.repeat_chances)
    said, theirs = IN_THE_TEXT["repeated_targets"]
    drawn, (axes,) = panels([""], 1, 2.2, "", "Repeated targets, % of rounds")
    runs = results.runs.eval("percent = 100 * repeated_targets")
    boxes(axes, runs, "eval_env", _places(results), "percent", "repeat_chance", chances)
    mark_published(axes, list(results.environment_labels), theirs)
    legend(drawn, [f"Repetition chance {chance:g}" for chance in chances], said)
    return drawn


def _scores(metric_names: list[str]) -> list[dict[str, str]]:
    remarks = {
        "accuracy": "The dashed lines are the paper's values. It gives 72% for RG Hard and 85% for TRG Hard, but "
        "measured them on the walks, so they are marked on both. The axis is stretched towards 100%.",
        "topsim": "The dashed lines are the ends of the range that the paper gives.",
    }
    names = {"accuracy": "figure_8", "topsim": "figure_9", "posdis": "posdis", "bosdis": "bosdis"}
    names |= {metric: f"metric_{metric}" for metric in metric_names}
    return [{"metric": metric, "name": name, "remark": remarks.get(metric, "")} for metric, name in names.items()]


def _series(first: int, name: str, architecture_labels: dict[str, str]) -> list[dict[str, str]]:
    """A figure for each architecture. The paper numbers those of its own from `first` on."""
    numbered = {key: f"figure_{number}" for number, key in enumerate(ARCHITECTURES, first)}
    return [
        {"architecture": key, "label": label, "name": numbered.get(key, f"{name}_{key}")}
        for key, label in architecture_labels.items()
    ]


@figure(name="{name}", over=_scores)
def by_environment(results: Results, metric: str) -> Figure:
    """Each run's {metric}, by the environment that tests it. A colour says how the run was trained. A box spans the
    middle half of the runs, and its whiskers all of them. The line is the median, and the dot the mean. {remark}"""
    architectures, regimes, places = results.architecture_labels, results.regimes, _places(results)
    label, scale = ("Accuracy, %", 100) if metric == "accuracy" else (metric, 1)
    said, theirs = IN_THE_TEXT.get(metric, ("", {}))
    runs = results.runs.assign(score=scale * results.runs[metric])
    drawn, grid = panels(list(architectures.values()), 1, 1.9, "", label)
    for axes, architecture in zip(grid, architectures, strict=True):
        boxes(axes, where(runs, architecture=architecture), "eval_env", places, "score", "regime", list(regimes))
        if architecture in ARCHITECTURES:
            mark_published(axes, list(places), theirs)
    if metric == "accuracy":  # by the root of the errors, or the boxes near 100% would be slivers
        bottom, _ = axes.get_ylim()  # all panels share this axis
        axes.set_yscale("function", functions=(lambda y: -np.sqrt(np.abs(101 - y)), lambda root: 101 - root**2))
        axes.set_yticks([0, 25, 50, 75, 90, 95, 98, 100])
        axes.set_ylim(bottom, 100.3)
    legend(drawn, list(regimes.values()), said)
    return drawn


def _places(results: Results) -> dict[str, str]:
    return {name: "\n".join(label.rsplit(" ", 1)) for name, label in results.environment_labels.items()}


@figure(name="{name}", over=partial(_series, 10, "m_by_environment"))
def m_by_environment(results: Results, architecture: str) -> Figure:
    """M of each message of {label}, by environment. A box spans the middle half of the messages, and its whiskers all
    of them. The line is the median, and the dot the mean."""
    places = {name: ENVIRONMENTS[name].replace(" ", "\n") for name in TEXT_ENVS}
    theirs = largest_m(architecture) if HEADLINE_LAG in results.lags else {}
    said = "Largest M in the paper's Table 1" if theirs else ""
    drawn = _boxes_by_lag(results, architecture, results.pooled_usage, "eval_env", "m", places, said)
    if theirs:
        mark_published(drawn.axes[HEADLINE_LAG - 1], TEXT_ENVS, theirs)
    return drawn


# Base has no message at 100%, and so no figure of their correctness: these start at Figure 14.
@figure(name="{name}", over=partial(_series, 13, "correctness"), only=lambda architecture: architecture != "base")
def correctness(results: Results, architecture: str) -> Figure:
    """How often {label} is right on messages whose M is 100%. A box spans the middle half of the messages, and its
    whiskers all of them. The line is the median, and the dot the mean."""
    counts = results.correctness
    counts["percent"] = 100 * counts["right"] / counts["uses"]
    return _boxes_by_lag(results, architecture, counts, "eval_env", "percent", _REPEATING)


@figure(name="{name}", over=partial(_series, 17, "m_by_chance"))
def m_by_chance(results: Results, architecture: str) -> Figure:
    """M of {label} against the repetition chance. It is on TRG and TRG Hard, without the messages whose M is 0. A box
    spans the middle half of the messages, and its whiskers all of them. The line is the median, and the dot the
    mean."""
    usage = where(results.pooled_usage, eval_env=("trg", "trg_hard")).query("m > 0")
    places = {chance: f"{chance:g}" for chance in sorted(results.repeat_chances)}
    return _boxes_by_lag(results, architecture, usage, "repeat_chance", "m", places)


@figure(name="{name}", over=partial(_series, 21, "m_histogram"))
def m_histogram(results: Results, architecture: str) -> Figure:
    """How many messages of {label} have each M. The last bin is for exactly 100%."""
    drawn, grid = _lag_panels(results, architecture, "M, %", "Messages")
    usage = where(results.pooled_usage, architecture=architecture, eval_env=REPEATING_ENVS)
    # Bins of ten points, and one more for exactly 100.
    look = {"bins": list(range(0, 111, 10)), "multiple": "dodge", "shrink": 0.85, "alpha": 1, "linewidth": 0}
    for axes, lag in zip(grid, results.lags, strict=True):
        rows = where(usage, lag=lag)
        plot(seaborn.histplot, axes, rows, "eval_env", REPEATING_ENVS, x="m", weights="messages", **look)
    for axes in grid:
        axes.set_ylim(0.5, 2 * usage.groupby(["lag", "eval_env"])["messages"].sum().to_numpy().max(initial=1))
        axes.set_yscale("log")
        axes.set_xticks([0, 20, 40, 60, 80, 105], ["0", "20", "40", "60", "80", "= 100"])
        axes.yaxis.set_major_formatter("{x:,.0f}")
        axes.minorticks_off()
    legend(drawn, list(_REPEATING.values()))
    return drawn


def _lag_panels(results: Results, architecture: str, x: str, y: str) -> tuple[Figure, list[Axes]]:
    return panels([f"{results.architecture_labels[architecture]}, lag {lag}" for lag in results.lags], 2, 1.45, x, y)


def _boxes_by_lag(
    results: Results, architecture: str, counts: pd.DataFrame, by: str, value: str, places: Mapping, said: str = ""
) -> Figure:
    drawn, grid = _lag_panels(results, architecture, _TITLES[by], _TITLES[value])
    losses = results.losses
    counts = where(counts, architecture=architecture, **{by: list(places)})
    for axes, lag in zip(grid, results.lags, strict=True):
        _draw_boxes(axes, where(counts, lag=lag), by, value, list(places), losses)
        label_places(axes, list(places.values()))
        axes.set_ylim(-4, 104)
    legend(drawn, [f"{LOSSES[loss]} loss" for loss in losses], said)
    return drawn


def _draw_boxes(axes: Axes, counts: pd.DataFrame, by: str, value: str, places: list, losses: list[str]) -> None:
    """A box for each loss at each place.

    seaborn's box plot takes no counts, and would need a row for each of millions of messages.
    """
    if counts.empty:
        say_nothing(axes)
        return
    width = 0.8 / len(losses)
    stats, centres, colours = [], [], []
    for (key, loss), rows in counts.groupby([by, "loss"]):
        values, weights, hue = rows[value], rows["messages"], losses.index(loss)
        quartiles = np.quantile(values, np.linspace(0, 1, 5), weights=weights, method="inverted_cdf")
        box = dict(zip(("whislo", "q1", "med", "q3", "whishi"), quartiles, strict=True))
        stats.append(box | {"mean": np.average(values, weights=weights)})
        centres.append(places.index(key) + (hue - (len(losses) - 1) / 2) * width)
        colours.append(colour(hue))
    # In one call, since each takes matplotlib as long as a box does.
    parts = axes.bxp(
        stats, centres, widths=0.8 * width, showmeans=True, showfliers=False, manage_ticks=False, meanprops=MEAN
    )
    for part in ("boxes", "whiskers", "caps", "medians"):
        for index, line in enumerate(parts[part]):
            line.set_color(colours[index * len(colours) // len(parts[part])])
            line.set_linewidth(0.9)


@figure
def learning_curves(results: Results) -> Figure:
    """Accuracy during training. The line is the median over runs, and the band spans them all."""
    architectures, regimes = results.architecture_labels, results.regimes
    curves = with_regimes(results.curves).eval("percent = 100 * train_accuracy")
    curves = curves[np.isfinite(curves["train_loss"])]
    drawn, grid = panels(list(architectures.values()), 2, 1.9, "Epoch", "Training accuracy, %")
    look = {"estimator": "median", "errorbar": ("pi", 100), "marker": "o" * (results.epochs == 1)}
    for axes, architecture in zip(grid, architectures, strict=True):
        rows = where(curves, architecture=architecture)
        plot(
            seaborn.lineplot,
            axes,
            rows,
            "regime",
            list(regimes),
            x="epoch",
            y="percent",
            err_kws={"linewidth": 0},
            **look,
        )
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    legend(drawn, list(regimes.values()))
    return drawn


@figure(over={}, only=lambda snapshots: snapshots)
def snapshots(results: Results) -> Figure:
    """Accuracy, topsim, the criterion at lag {headline_lag} and the controls at any lag, over training. Points are
    means over runs, with 95% intervals where there are five runs or more."""
    architectures, table = list(results.architecture_labels), over_training(results)
    drawn, grid = panels([measure.label for measure in MEASURES.values()], 2, 1.9, "Epoch", "", share_y=False)
    for axes, (column, measure) in zip(grid, MEASURES.items(), strict=True):
        points(
            axes, table, "epoch", results.lengths, column, "architecture", architectures, measure.estimate, COORDINATES
        )
        if measure.label.endswith("%"):
            axes.set_ylim(-3, 103)
    legend(drawn, list(results.architecture_labels.values()))
    return drawn


@page(name="explorer", needs="aggregates/transcripts.parquet")
def explore(transcripts: pd.DataFrame, runs: pd.DataFrame) -> str:
    """Explore what the agents say. Step through a run's rounds, and see what its messages and symbols mean."""
    return explorer(transcripts, len(runs.drop_duplicates(COORDINATES)))
