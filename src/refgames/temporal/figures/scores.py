"""Figures whose unit is a run."""

from itertools import product

import numpy as np
from matplotlib.figure import Figure

from refgames.report.results import where
from refgames.report.style import boxes, colour, legend, panels
from refgames.stats.independent import Sample
from refgames.stats.intervals import wilson
from refgames.temporal.emergence import CHECKS, checks
from refgames.temporal.names import ENVIRONMENTS, REPEATING_ENVIRONMENTS, architecture_label
from refgames.temporal.results import Results


def by_environment(results: Results, metric: str) -> Figure:
    architectures = results.settings.architectures
    label, scale = ("Accuracy, %", 100) if metric == "accuracy" else (metric, 1)
    figure, grid = panels([*map(architecture_label, architectures)], 1, 1.6, "", label)
    for axes, architecture in zip(grid, architectures, strict=True):
        runs = where(results.runs, architecture=architecture)
        samples = {
            (place, hue): Sample.of(scale * where(runs, eval_env=environment, **regime._asdict())[metric])
            for (place, environment), (hue, regime) in product(
                enumerate(results.environments), enumerate(results.regimes)
            )
        }
        boxes(axes, [*results.environments.values()], len(results.regimes), samples)
        axes.tick_params("x", labelsize=7)
    legend(figure, [regime.label for regime in results.regimes])
    return figure


def repeats(results: Results) -> Figure:
    chances = sorted(results.settings.repeat_chances)
    figure, (axes,) = panels([""], 1, 2.2, "", "Repeated targets, % of rounds")
    samples = {
        (place, hue): Sample.of(
            100 * where(results.runs, eval_env=environment, repeat_chance=chance)["repeated_targets"]
        )
        for (place, environment), (hue, chance) in product(enumerate(results.environments), enumerate(chances))
    }
    boxes(axes, [label.replace(" ", "\n") for label in results.environments.values()], len(chances), samples)
    legend(figure, [f"Repetition chance {chance:g}" for chance in chances])
    return figure


def controls(results: Results) -> Figure:
    architectures, met = results.settings.architectures, checks(results)
    figure, grid = panels([ENVIRONMENTS[name] for name in REPEATING_ENVIRONMENTS], 1, 1.4, "", "Runs, %")
    width = 0.8 / len(architectures)
    for (axes, environment), (hue, architecture) in product(
        zip(grid, REPEATING_ENVIRONMENTS, strict=True), enumerate(architectures)
    ):
        own = where(met, architecture=architecture, eval_env=environment)
        if len(own):
            shares = own[list(CHECKS)].mean().to_numpy(float)
            errors = 100 * np.abs(np.array(wilson(shares, len(own))) - shares)
            places = np.arange(len(CHECKS)) + (hue - (len(architectures) - 1) / 2) * width
            axes.bar(places, 100 * shares, 0.9 * width, color=colour(hue), yerr=errors, error_kw={"linewidth": 0.6})
        axes.set(xticks=range(len(CHECKS)), xticklabels=CHECKS, ylim=(0, 104))
    legend(figure, [*map(architecture_label, architectures)])
    return figure
