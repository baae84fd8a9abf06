"""One look for every figure: the width of a page's text, and Okabe and Ito's colour-blind safe palette."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from refgames.storage.files import atomic

WIDTH = 7.0
_COLOURS = ("#0072B2", "#56B4E9", "#D55E00", "#E69F00", "#009E73", "#CC79A7", "#555555", "#F0E442")
_MARKERS = "osD^vPX*"
_STYLE: dict[Any, Any] = {
    "font.size": 8, "axes.titlesize": 9, "legend.frameon": False, "lines.linewidth": 1.2, "lines.markersize": 4,
    "axes.spines.top": False, "axes.spines.right": False, "axes.linewidth": 0.6, "axes.axisbelow": True,
    "axes.grid": True, "axes.grid.axis": "y", "grid.color": "#e4e4e4", "grid.linewidth": 0.5,
    "axes.formatter.use_mathtext": False, "figure.constrained_layout.use": True, "savefig.dpi": 200,
    "pdf.fonttype": 42,
    "text.parse_math": False,  # a $ in a caption is a dollar
}  # fmt: skip


@contextmanager
def styled() -> Iterator[None]:
    with matplotlib.rc_context():
        matplotlib.rcdefaults()  # a user's own matplotlibrc must not change a published figure
        matplotlib.rcParams.update(_STYLE)
        yield


def colour(index: int) -> str:
    return _COLOURS[index % len(_COLOURS)]


def marker(index: int) -> str:
    return _MARKERS[index % len(_MARKERS)]


def panels(
    titles: Sequence[str], columns: int, height: float, x: str, y: str, share_y: bool | Literal["row"] = True
) -> tuple[Figure, list[Axes]]:
    """A grid with a panel for each title, `height` inches a row."""
    columns = min(columns, len(titles))
    rows = math.ceil(len(titles) / columns)
    figure = Figure((WIDTH, rows * height + 0.9))
    grid = list(figure.subplots(rows, columns, sharex=True, sharey=share_y, squeeze=False).flat)
    for spare in grid[len(titles) :]:
        spare.remove()
    for index, (axes, title) in enumerate(zip(grid, titles, strict=False)):
        axes.set(title=title, ylabel=y if index % columns == 0 else "")
        if index + columns >= len(titles):
            axes.set_xlabel(x)
            axes.tick_params(labelbottom=True)
    return figure, grid[: len(titles)]


def legend(figure: Figure, labels: Sequence[str], stride: int = 1) -> None:
    """Neighbouring colours are alike, to pair groups. A stride of 2 takes every other, for groups that are not."""
    patches = [Patch(color=colour(stride * index), label=label) for index, label in enumerate(labels)]
    figure.legend(
        handles=patches, loc="outside upper center", ncols=4, fontsize=7.5, columnspacing=1.2, handlelength=1.2
    )


def boxes(
    axes: Axes,
    places: Sequence[str],
    hues: int,
    samples: Mapping[tuple[int, int], tuple[np.ndarray, np.ndarray]],
    stride: int = 1,
) -> None:
    """Box plots of (values, counts) by (place, hue). Whiskers span the whole range, and a dot marks the mean."""
    width = 0.8 / hues
    for (place, hue), (values, counts) in samples.items():
        if not len(values):
            continue
        x = place + (hue - (hues - 1) / 2) * width
        low, lower, median, upper, high = np.quantile(
            values, np.linspace(0, 1, 5), weights=counts, method="inverted_cdf"
        )
        axes.plot([x, x], [low, high], color=colour(stride * hue), linewidth=0.7)
        axes.fill_between(
            [x - 0.4 * width, x + 0.4 * width], lower, upper, color=colour(stride * hue), linewidth=1.4, zorder=3
        )
        axes.plot([x - 0.35 * width, x + 0.35 * width], [median, median], color="black", linewidth=0.5, zorder=4)
        mean = np.average(values, weights=counts)
        axes.plot(x, mean, "o", markersize=2.2, color="white", markeredgecolor="black", markeredgewidth=0.4, zorder=5)
    if not axes.lines:
        axes.text(0.5, 0.5, "nothing to show", color="#555555", ha="center", transform=axes.transAxes)
    axes.set_xticks(range(len(places)), places)
    axes.set_xlim(-0.6, len(places) - 0.4)


def save(figure: Figure, stamp: str, paths: Sequence[Path]) -> None:
    figure.supxlabel(stamp, fontsize=7, color="#555555")
    figure.draw_without_rendering()
    figure.set_layout_engine("none")  # laid out once for all formats
    for path in paths:
        with atomic(path) as scratch:
            # Without a date, the same figure is the same file.
            figure.savefig(
                scratch, format=path.suffix[1:], metadata={"CreationDate": None} if path.suffix == ".pdf" else None
            )
