"""The tables and the figure of a sweep, for any study whose results give `scores`."""

from collections.abc import Iterator
from itertools import pairwise, product
from numbers import Real
from textwrap import fill
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from refgames import figure, table
from refgames.config.sweeps import POINT, label_of
from refgames.report.plots import panels
from refgames.report.results import Scores
from refgames.report.style import colour, marker
from refgames.report.table import Format, Table, p_value
from refgames.stats.intervals import MIN_VALUES, Estimate, change_of_share, limits_of, mean_of, share_of
from refgames.stats.significance import TOO_FEW_GROUPS, friedman, holm, wilcoxon

_INTERVALS = f"Intervals are 95%, and need {MIN_VALUES} values that vary."
_PANEL_LETTERS = 17


class Family(NamedTuple):
    group: dict[str, str]
    metric: str
    values: pd.DataFrame
    """A row per unit, and a column per point."""


def _axes(results: Any) -> dict[str, list[Any]]:
    """Numbers in rising order, and anything else as it was listed."""
    axes = results.swept.axes.items()
    return {
        axis: sorted(values) if all(isinstance(value, Real) for value in values) else values for axis, values in axes
    }


def _families(results: Any, scores: Scores) -> Iterator[Family]:
    labels = [point.label for point in results.swept.points]
    for key, rows in scores.table.groupby(scores.groups, sort=False):
        for metric in scores.metrics:
            values = rows.groupby([*scores.unit, POINT])[metric].mean().unstack().reindex(columns=labels)
            yield Family(dict(zip(scores.groups, key, strict=True)), metric, values.astype(float))


def _mean(scores: Scores, metric: str, values: pd.Series) -> Estimate:
    if metric in scores.wins:
        return share_of(values.mean(), values.count())
    middle, *ends = mean_of(values)
    return Estimate(middle, *np.clip(ends, *limits_of(scores.table[metric])))


def _swept(sweep: Any) -> list[dict[str, str]]:
    return [{"axes": " × ".join(sweep.axes)}]


@table(name="sweep", over=_swept, whole_sweep=True)
def means(results: Any) -> Table:
    """Means over {axes}. From and To are the ends of a 95% interval."""
    scores, rows = results.scores, []
    for (group, metric, values), point in product(_families(results, scores), results.swept.points):
        mean = dict(zip(("Mean", "From", "To"), _mean(scores, metric, values[point.label]), strict=True))
        shown = {axis: _shown(value) for axis, value in point.values.items()}
        rows.append({**group, "Metric": metric, **shown, "n": int(values[point.label].count()), **mean})
    formats = {"*": ".3f", **dict.fromkeys(results.swept.axes, "g")}
    return Table(rows, formats, f"{scores.note} {_INTERVALS}")


@table(prominence="plain", whole_sweep=True)
def sweep_tests(results: Any) -> Table:
    """Whether each swept setting matters. A small p says that it does."""
    scores, rows = results.scores, []
    for (group, metric, values), (axis, swept) in product(_families(results, scores), _axes(results).items()):
        at = [[point.label for point in results.swept.points if point.values[axis] == value] for value in swept]
        along = pd.DataFrame({place: values[labels].mean(axis=1, skipna=False) for place, labels in enumerate(at)})
        steps = holm({(a, b): wilcoxon(along[b] - along[a]) for a, b in pairwise(along)})
        overall = friedman(along).shown if len(swept) > 2 else None
        family = {**group, "Metric": metric, "Setting": axis, "p, all values": overall}
        for (a, b), outcome in steps.items():
            estimate = (change_of_share if metric in scores.wins else mean_of)(along[b] - along[a])
            change = dict(zip(("Change", "From", "To"), estimate, strict=True))
            rows.append({**family, "First": _shown(swept[a]), "Second": _shown(swept[b]), "p": outcome.shown, **change})
    note = (
        f"{scores.note} Each is paired with itself at the setting's other values, and averaged over any other axes. "
        "Friedman's test is over all values, if there are more than two. "
        "Wilcoxon's signed-rank test is from each value to the next, with Holm's "
        f"correction along the axis. {_INTERVALS}"
    )
    formats: dict[str, Format] = {"*": ".3f", "First": "g", "Second": "g", "p": p_value, "p, all values": p_value}
    return Table(rows, formats, note, if_empty=str(TOO_FEW_GROUPS.shown))


@figure(name="sweep", over=_swept, whole_sweep=True)
def lines(results: Any) -> Figure:
    """Scores against {axes}. Bars are 95% intervals."""
    # The first axis with several values runs along each panel, and each combination of the others is a line.
    scores = results.scores
    families = list(_families(results, scores))
    (axis, places), *others = sorted(_axes(results).items(), key=lambda item: len(item[1]) == 1)
    lines = [dict(zip(dict(others), values, strict=True)) for values in product(*dict(others).values())]
    titles = [f"{fill(', '.join(family.group.values()), _PANEL_LETTERS)}\n{family.metric}" for family in families]
    ticks = [str(_shown(at)).rpartition("/")[2] for at in places]
    is_crowded = len(ticks) * (1 + max(map(len, ticks))) > _PANEL_LETTERS
    slant: dict[str, Any] = {"rotation": 50, "ha": "right", "rotation_mode": "anchor"} if is_crowded else {}
    drawn, grid = panels(titles or ["nothing to show"], 3 if len(scores.metrics) % 3 == 0 else 4, 1.7, axis, "", False)
    for (axes, family), (hue, line) in product(zip(grid, families, strict=False), enumerate(lines)):
        columns = (family.values[label_of({axis: at, **line})] for at in places)
        mean, low, high = np.transpose([_mean(scores, family.metric, column) for column in columns])
        x = np.arange(len(places)) + 0.3 * (hue - (len(lines) - 1) / 2) / len(lines)
        axes.vlines(x, low, high, colour(hue), linewidth=0.7)
        axes.plot(x, mean, color=colour(hue), marker=marker(hue))
        axes.set_xticks(range(len(places)), ticks, **slant)
        axes.set_xlim(-0.5, len(places) - 0.5)
    if others:
        handles = grid[0].lines[: len(lines)]
        drawn.legend(handles, map(label_of, lines), loc="outside upper center", ncols=max(1, 3 // len(others)))
    return drawn


def _shown(value: Any) -> Any:
    return str(value).lower() if isinstance(value, bool | None) else value
