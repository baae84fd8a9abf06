"""Figures over the course of training."""

from itertools import product

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from refgames.report.results import where
from refgames.report.style import colour, legend, marker, panels
from refgames.signalling.runs import COORDINATES
from refgames.stats.intervals import mean_of
from refgames.temporal.names import REPEATING_ENVIRONMENTS, architecture_label
from refgames.temporal.results import Results


def learning_curves(results: Results) -> Figure:
    architectures, curves = results.settings.architectures, results.aggregate("curves")
    curves = curves[np.isfinite(curves["train_loss"])]
    figure, grid = panels([*map(architecture_label, architectures)], 2, 1.9, "Epoch", "Training accuracy, %")
    for (axes, architecture), (hue, regime) in product(
        zip(grid, architectures, strict=True), enumerate(results.regimes)
    ):
        own = where(curves, architecture=architecture, **regime._asdict())
        spread = 100 * own.groupby("epoch")["train_accuracy"].agg(["min", "median", "max"])
        axes.fill_between(spread.index, spread["min"], spread["max"], color=colour(hue), alpha=0.15, linewidth=0)
        axes.plot(spread["median"], color=colour(hue), marker="o" if len(spread) == 1 else "")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    legend(figure, [regime.label for regime in results.regimes])
    return figure


def over_training(results: Results) -> pd.DataFrame:
    """A row for each run and epoch, of the snapshots and the last, with a column for each panel.

    The criterion and the controls are met at any lag, and averaged over the three repeating environments.
    """
    last, keys = results.settings.epochs, [*COORDINATES, "epoch"]
    early = (results.table("snapshots.csv").query("not diverged"), results.aggregate("snapshot_controls"))
    runs, controls = (
        pd.concat([before[before["epoch"] != last], after.assign(epoch=last)])
        for before, after in zip(early, (results.runs, results.aggregate("controls")), strict=True)
    )
    repeating = where(runs, eval_env=REPEATING_ENVIRONMENTS).set_index([*keys, "eval_env"])
    criterion = (repeating[[f"max_m_{lag}" for lag in results.lags]] == 100).any(axis=1)
    columns = {
        "Accuracy where it trained, %": 100 * runs.query("eval_env == train_env").set_index(keys)["accuracy"],
        "Topsim on RG": where(runs, eval_env="rg").set_index(keys)["topsim"],
        "Runs that meet the criterion, %": 100 * criterion.groupby(keys).mean(),
        "Runs that pass the controls, %": 100
        * controls.groupby([*keys, "eval_env"])["passes"].any().groupby(keys).mean(),
    }
    return pd.DataFrame(columns).astype(float)


def snapshots(results: Results) -> Figure:
    architectures, table = results.settings.architectures, over_training(results)
    epochs = sorted({*results.settings.snapshots, results.settings.epochs})
    figure, grid = panels(list(table), 2, 1.9, "Epoch", "", share_y=False)
    for (axes, column), (hue, architecture) in product(zip(grid, table, strict=True), enumerate(architectures)):
        own = where(table.reset_index(), architecture=architecture)
        mean, low, high = np.transpose([mean_of(where(own, epoch=epoch)[column]) for epoch in epochs])
        places = np.arange(len(epochs)) + 0.2 * (hue - (len(architectures) - 1) / 2) / len(architectures)
        axes.vlines(places, low, high, colour(hue), linewidth=0.7)
        axes.plot(places, mean, color=colour(hue), marker=marker(hue))
        axes.set_xticks(range(len(epochs)), map(str, epochs))
        if column.endswith("%"):
            axes.set_ylim(-3, 103)
    legend(figure, [*map(architecture_label, architectures)])
    return figure
