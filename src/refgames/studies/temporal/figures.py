"""The temporal study's figures."""

from collections.abc import Mapping, Sequence
from textwrap import fill
from typing import Any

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

from . import published
from .results import CHECKS, MEASURES, checks, over_training, with_regimes

_TITLES = {"eval_env": "", "repeat_chance": "Repetition chance", "m": "M, %", "percent": "Correctness, %"}


@figure
def controls(results: Results) -> Figure:
    """Runs that meet the paper's criterion, and that pass each control. “Criterion” is the paper's test for a word for
    “as before”, and the checks from “Passes” on are ours. A high “Untrained” speaks against the paper's test. The thin
    lines are exact 95% intervals, from five runs on. A line without a bar marks 0% of runs."""
    architectures = [*results.architecture_labels]
    met = checks(results).melt(["architecture", "eval_env"], [*CHECKS], "check", "met").dropna()
    shown = [check for check in CHECKS if check in set(met["check"])] or [*CHECKS]
    met["percent"] = 100 * met["met"].astype(float)
    drawn, grid = panels([results.environment_labels[name] for name in published.REPEATING_ENVS], 1, 1.4, "", "Runs, %")
    estimate = MEASURES["passes"].estimate
    look = {"errorbar": lambda percents: estimate(percents)[1:], "err_kws": {"linewidth": 0.6}, "saturation": 1}
    for axes, environment in zip(grid, published.REPEATING_ENVS, strict=True):
        rows = where(met, eval_env=environment)
        plot(seaborn.barplot, axes, rows, "architecture", architectures, x="check", y="percent", order=shown, **look)
        label_places(axes, [f"{check}:\n{fill(CHECKS[check], 12)}" for check in shown])
        axes.set_ylim(0, 104)
    legend(drawn, [*results.architecture_labels.values()])
    return drawn


@figure(name="figure_6")
def repeats(results: Results) -> Figure:
    """How often a target has appeared before. A box spans the middle half of the runs, and its whiskers all of them.
    The line is the median, and the dot the mean. Dashed lines mark what the paper says: under 1% on RG and RG Hard, and
    50% on TRG at a chance of 0.5."""
    chances, (said, theirs) = sorted(results.repeat_chances), published.IN_THE_TEXT["repeated_targets"]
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


def _series(first: int, name: str, among: tuple[str, ...] = published.ARCHITECTURES) -> Any:
    """A figure for each architecture. The paper numbers those that are `among` its own from `first` on."""

    def members(architecture_labels: dict[str, str]) -> list[dict[str, str]]:
        return [
            {
                "architecture": key,
                "label": label,
                "name": f"figure_{first + among.index(key)}" if key in among else f"{name}_{key}",
            }
            for key, label in architecture_labels.items()
            if key in among or key not in published.ARCHITECTURES
        ]

    return members


@figure(name="{name}", over=_scores)
def by_environment(results: Results, metric: str) -> Figure:
    """Each run's {metric}, by the environment that tests it. A colour says how the run was trained. A box spans the
    middle half of the runs, and its whiskers all of them. The line is the median, and the dot the mean. {remark}"""
    architectures, regimes = results.architecture_labels, list(results.regimes)
    label, scale = ("Accuracy, %", 100) if metric == "accuracy" else (metric, 1)
    said, theirs = published.IN_THE_TEXT.get(metric, ("", {}))
    runs = with_regimes(results.runs).assign(score=scale * results.runs[metric])
    drawn, grid = panels([*results.architecture_labels.values()], 1, 1.9, "", label)
    for axes, architecture in zip(grid, architectures, strict=True):
        boxes(axes, where(runs, architecture=architecture), "eval_env", _places(results), "score", "regime", regimes)
        mark_published(
            axes, list(results.environment_labels), theirs if architecture in published.ARCHITECTURES else {}
        )
    if metric == "accuracy":  # by the root of the errors, or the boxes near 100% would be slivers
        limits = grid[0].get_ylim()
        grid[0].set_yscale("function", functions=(lambda y: -np.sqrt(np.abs(101 - y)), lambda root: 101 - root**2))
        grid[0].set_yticks([0, 25, 50, 75, 90, 95, 98, 100])
        grid[0].set_ylim(limits[0], 100.3)
    legend(drawn, [*results.regimes.values()], said)
    return drawn


def _places(results: Results) -> dict[str, str]:
    return {name: "\n".join(label.rsplit(" ", 1)) for name, label in results.environment_labels.items()}


@figure(name="{name}", over=_series(10, "m_by_environment"))
def m_by_environment(results: Results, architecture: str) -> Figure:
    """M of each message of {label}, by environment. A box spans the middle half of the messages, and its whiskers all
    of them. The line is the median, and the dot the mean."""
    places = {name: results.environment_labels[name].replace(" ", "\n") for name in published.TEXT_ENVS}
    theirs = published.largest_m(architecture) if published.HEADLINE_LAG in results.lags else {}
    said = "Largest M in the paper's Table 1" * bool(theirs)
    drawn = _boxes_by_lag(results, architecture, results.pooled_usage, "eval_env", "m", places, said)
    if theirs:
        mark_published(drawn.axes[published.HEADLINE_LAG - 1], published.TEXT_ENVS, theirs)
    return drawn


# Base has no message at 100%, and so no figure of their correctness.
@figure(name="{name}", over=_series(14, "correctness", published.REMEMBERING))
def correctness(results: Results, architecture: str) -> Figure:
    """How often {label} is right on messages whose M is 100%. A box spans the middle half of the messages, and its
    whiskers all of them. The line is the median, and the dot the mean."""
    counts = results.correctness
    counts["percent"] = 100 * counts["right"] / counts["uses"]
    places = {name: results.environment_labels[name] for name in published.REPEATING_ENVS}
    return _boxes_by_lag(results, architecture, counts, "eval_env", "percent", places)


@figure(name="{name}", over=_series(17, "m_by_chance"))
def m_by_chance(results: Results, architecture: str) -> Figure:
    """M of {label} against the repetition chance. It is on TRG and TRG Hard, without the messages whose M is 0. A box
    spans the middle half of the messages, and its whiskers all of them. The line is the median, and the dot the
    mean."""
    usage = where(results.pooled_usage, eval_env=("trg", "trg_hard")).query("m > 0")
    places = {chance: f"{chance:g}" for chance in sorted(results.repeat_chances)}
    return _boxes_by_lag(results, architecture, usage, "repeat_chance", "m", places)


@figure(name="{name}", over=_series(21, "m_histogram"))
def m_histogram(results: Results, architecture: str) -> Figure:
    """How many messages of {label} have each M. The last bin is for exactly 100%."""
    drawn, grid = _lag_panels(results, architecture, "M, %", "Messages")
    usage = where(results.pooled_usage, architecture=architecture, eval_env=published.REPEATING_ENVS)
    # Bins of ten points, and one more for exactly 100.
    look = {"bins": list(range(0, 111, 10)), "multiple": "dodge", "shrink": 0.85, "alpha": 1, "linewidth": 0}
    for axes, lag in zip(grid, results.lags, strict=True):
        rows = where(usage, lag=lag)
        plot(seaborn.histplot, axes, rows, "eval_env", published.REPEATING_ENVS, x="m", weights="messages", **look)
    for axes in grid:
        axes.set_ylim(0.5, 2 * usage.groupby(["lag", "eval_env"])["messages"].sum().to_numpy().max(initial=1))
        axes.set_yscale("log")
        axes.set_xticks([0, 20, 40, 60, 80, 105], ["0", "20", "40", "60", "80", "= 100"])
        axes.yaxis.set_major_formatter("{x:,.0f}")
        axes.minorticks_off()
    legend(drawn, [results.environment_labels[name] for name in published.REPEATING_ENVS])
    return drawn


def _lag_panels(results: Results, architecture: str, x: str, y: str) -> tuple[Figure, list[Axes]]:
    return panels([f"{results.architecture_labels[architecture]}, lag {lag}" for lag in results.lags], 2, 1.45, x, y)


def _boxes_by_lag(
    results: Results, architecture: str, counts: pd.DataFrame, by: str, value: str, places: Mapping, said: str = ""
) -> Figure:
    drawn, grid = _lag_panels(results, architecture, _TITLES[by], _TITLES[value])
    losses, width = results.losses, 0.8 / len(results.losses)
    counts = where(counts, architecture=architecture, **{by: list(places)})
    for axes, lag in zip(grid, results.lags, strict=True):
        placed = []
        for (key, loss), rows in where(counts, lag=lag).groupby([by, "loss"]):
            hue = losses.index(loss)
            place = list(places).index(key) + (hue - (len(losses) - 1) / 2) * width
            placed.append((_box(rows[value], rows["messages"]), place, colour(hue)))
        if placed:
            _draw_boxes(axes, 0.8 * width, *zip(*placed, strict=True))
        else:
            say_nothing(axes)
        label_places(axes, [*places.values()])
        axes.set_ylim(-4, 104)
    legend(drawn, [f"{published.LOSSES[loss]} loss" for loss in losses], said)
    return drawn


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


@figure
def learning_curves(results: Results) -> Figure:
    """Accuracy during training. The line is the median over runs, and the band spans them all."""
    architectures, regimes = results.architecture_labels, list(results.regimes)
    curves = with_regimes(results.curves).eval("percent = 100 * train_accuracy")
    curves = curves[np.isfinite(curves["train_loss"])]
    drawn, grid = panels([*results.architecture_labels.values()], 2, 1.9, "Epoch", "Training accuracy, %")
    look = {"estimator": "median", "errorbar": ("pi", 100), "marker": "o" * (results.epochs == 1)}
    for axes, architecture in zip(grid, architectures, strict=True):
        rows = where(curves, architecture=architecture)
        plot(seaborn.lineplot, axes, rows, "regime", regimes, x="epoch", y="percent", err_kws={"linewidth": 0}, **look)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    legend(drawn, [*results.regimes.values()])
    return drawn


@figure(over={}, only=lambda snapshots: snapshots)
def snapshots(results: Results) -> Figure:
    """Accuracy, topsim, the criterion at lag {headline_lag} and the controls at any lag, over training. Points are
    means over runs, with 95% intervals where there are five runs or more."""
    architectures, table = [*results.architecture_labels], over_training(results)
    drawn, grid = panels([measure.label for measure in MEASURES.values()], 2, 1.9, "Epoch", "", share_y=False)
    for axes, (column, measure) in zip(grid, MEASURES.items(), strict=True):
        points(
            axes, table, "epoch", results.lengths, column, "architecture", architectures, measure.estimate, COORDINATES
        )
        if measure.label.endswith("%"):
            axes.set_ylim(-3, 103)
    legend(drawn, [*results.architecture_labels.values()])
    return drawn


@page(name="explorer", needs="aggregates/transcripts.parquet")
def explore(transcripts: pd.DataFrame, runs: pd.DataFrame) -> str:
    """Explore what the agents say. Step through a run's rounds, and see what its messages and symbols mean."""
    return explorer(transcripts, len(runs.drop_duplicates(COORDINATES)))
