"""The parts that figures share: a grid of panels, seaborn's plots in our colours, published values and a legend."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

import pandas as pd
import seaborn
from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from refgames.report.style import GREY, colour, marker, width
from refgames.stats.intervals import Estimate

MEAN = {"marker": "o", "markersize": 2.2, "markerfacecolor": "white", "markeredgecolor": "k", "markeredgewidth": 0.4}
_PUBLISHED: dict[str, Any] = {"color": "black", "linestyle": (0, (3, 1.5)), "linewidth": 0.9}


def panels(
    titles: Sequence[str], columns: int, height: float, x: str, y: str, share_y: bool | Literal["row"] = True
) -> tuple[Figure, list[Axes]]:
    """A grid with a panel for each title, `height` inches a row."""
    columns = min(columns, len(titles))
    rows = math.ceil(len(titles) / columns)
    figure = Figure((width(), rows * height + 0.7))
    grid = list(figure.subplots(rows, columns, sharex=True, sharey=share_y, squeeze=False).flat)
    for spare in grid[len(titles) :]:
        spare.remove()
    for index, (axes, title) in enumerate(zip(grid, titles, strict=False)):
        axes.set_title(title, y=1)  # or its place would be searched for in every drawing
        axes.set_ylabel(y if index % columns == 0 else "")
        if index + columns >= len(titles):
            axes.set_xlabel(x)
            axes.tick_params(labelbottom=True)
    return figure, grid[: len(titles)]


def plot(kind: Callable, axes: Axes, table: pd.DataFrame, hue: str, hues: Sequence, **options: Any) -> None:
    """A seaborn plot that leaves the panel's labels as they are, and in which the n-th hue has the n-th colour."""
    if table.empty:
        say_nothing(axes)
        return
    labels, palette = {"xlabel": axes.get_xlabel(), "ylabel": axes.get_ylabel()}, [*map(colour, range(len(hues)))]
    kind(table, hue=hue, hue_order=hues, palette=palette, legend=False, ax=axes, **options)
    axes.set(**labels)


def boxes(axes: Axes, table: pd.DataFrame, x: str, places: Mapping, y: str, hue: str, hues: Sequence) -> None:
    """Draws a box for each hue at each place.

    `places` has a label for each value of `x`. Whiskers span the whole range, and a dot marks the mean.
    """
    look = {"whis": (0, 100), "showmeans": True, "meanprops": MEAN, "fill": False, "linewidth": 0.9, "gap": 0.2}
    plot(seaborn.boxplot, axes, table.dropna(subset=y), hue, hues, x=x, y=y, order=list(places), dodge=True, **look)
    label_places(axes, list(places.values()))


def points(
    axes: Axes,
    table: pd.DataFrame,
    x: str,
    places: Sequence,
    y: str,
    hue: str,
    hues: Sequence,
    estimate: Callable[[pd.Series], Estimate],
    index: Sequence[str] = (),
    **look: Any,
) -> None:
    """Means, with the same intervals as the tables. `estimate` gets the values by the columns `index`."""
    table = table.dropna(subset=y).reset_index(drop=True)
    indexed = table.set_index([*index])[y] if index else table[y]
    look |= {"markers": [*map(marker, range(len(hues)))], "dodge": min(0.25 * (len(hues) - 1), 0.6), "linewidth": 1.1}
    spread = {"errorbar": lambda values: estimate(indexed.iloc[values.index])[1:], "err_kws": {"linewidth": 0.7}}
    plot(seaborn.pointplot, axes, table, hue, hues, x=x, y=y, order=places, **spread, **look)
    label_places(axes, [*map(str, places)])


def label_places(axes: Axes, labels: Sequence[str]) -> None:
    axes.set_xticks(range(len(labels)), labels)
    axes.set_xlim(-0.6, len(labels) - 0.4)


def say_nothing(axes: Axes) -> None:
    axes.text(0.5, 0.5, "nothing to show", color=GREY, ha="center", transform=axes.transAxes)


def mark_published(axes: Axes, places: Sequence, values: Mapping[Any, Sequence[float]]) -> None:
    """A dashed line across each place, at each value that the paper gives for it."""
    for index, place in enumerate(places):
        for value in values.get(place, ()):
            axes.plot([index - 0.46, index + 0.46], [value, value], zorder=1.8, **_PUBLISHED)


def legend(figure: Figure, labels: Sequence[str], published: str = "") -> None:
    """Adds a legend in our colours above a figure. `published` says what the dashed lines are."""
    keys: list[Any] = [Patch(color=colour(index), label=label) for index, label in enumerate(labels)]
    keys += [Line2D([], [], label=published, **_PUBLISHED)] * bool(published)
    # A row has room for about 14 characters an inch at 8 points, and a key takes the room of 6.
    room = 14 * width() * 8 / rcParams["font.size"]
    columns = int(room // max(len(key.get_label()) + 6 for key in keys))
    figure.legend(handles=keys, loc="outside upper center", ncols=max(1, min(columns, 4)))
