"""The pragmatic study's figures."""

import textwrap
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import cycle, product
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import imread
from matplotlib.ticker import LogLocator

from refgames import Results, figure, where
from refgames.report import colour, marker, panels
from refgames.report.style import width
from refgames.stats import share_of

from .grid import Method, goes_beyond, has_seatings
from .results import SpeakerVariant, mean_by_game
from .settings import DECODERS

_DASHES = ("-", "--", ":", "-.")
_SHOWN_CANDIDATES = 5
_LINE_INCHES = 0.15
_LINE_CHARACTERS = 78

Look = dict[str, Any]
"""How a line or a point is drawn, and its label in the legend."""


@figure(only=goes_beyond, whole_sweep=has_seatings)
def pragmatics(results: Results) -> Figure:
    """Accuracy against fluency and cost. The ways are no pragmatics, re-ranking with each decoder, and RSA, which heeds
    the listener at every token. Each point is one decoder setting, averaged over the difficulties, with its 95%
    interval. The seconds leave out the encoding of images, of which RSA needs more."""
    seatings, difficulties = results.seatings, results.difficulties
    drawn = Figure((width(), 1.9 * len(seatings) + 0.9))
    grid = drawn.subplots(len(seatings), 2, sharey="row", squeeze=False)
    for seating, row in zip(seatings, grid, strict=True):
        for variant in results.speaker_variants:
            won = mean_by_game(seating, "won", [variant], difficulties)
            perplexity = np.exp(mean_by_game(seating, "surprisal", [variant], difficulties).mean())
            seconds = np.mean([variant.seconds(seating, difficulty) for difficulty in difficulties])
            for axes, cost in zip(row, (perplexity, seconds), strict=True):
                _point(axes, cost, share_of(won.mean(), len(won)), _variant_look(results, variant))
        title = ", ".join(f"{role.lower()} {name}" for role, name in seating.players.items())
        row[0].set_title(title[0].upper() + title[1:], loc="left")
        row[0].set(xlabel="Perplexity", ylabel="Accuracy")
        row[1].set_xlabel("Seconds for 100 games")
        _logarithmic_x(row[1])
    return _with_legend(drawn)


def _variant_look(results: Results, variant: SpeakerVariant) -> Look:
    if variant.kind == "Re-ranking":
        return _look(results, variant.method) | {"label": f"Re-ranking: {variant.method.kind.lower()}"}
    marker = {"No pragmatics": "x", "RSA": "*", "RSA and re-ranking": "h"}[variant.kind]
    return {"label": variant.kind, "color": "black", "marker": marker, "markersize": 7, "fillstyle": "none"}


@figure(
    name="figure_4_{number}",
    over=lambda: [
        {"number": 1, "difficulty": "easy", "article": "An"},
        {"number": 2, "difficulty": "hard", "article": "A"},
    ],
    only=lambda difficulty, difficulties: difficulty in difficulties,
    needs="pictures",
)
def game(results: Results, difficulty: str) -> Figure:
    """{article} {difficulty} game. Below its images is what each decoder led the speaker to say."""
    sample = next(sample for sample in results.samples["games"] if sample["difficulty"] == difficulty)
    pictures, decoders = sample["pictures"], sample["decoders"]
    heights = [min(2.4, width() / len(pictures) + 0.2), 1.2 * _LINE_INCHES * len(decoders)]
    drawn = Figure((width(), sum(heights)))
    grid = drawn.add_gridspec(2, len(pictures), height_ratios=heights)
    for place, name in enumerate(pictures):
        title = "Target" if place == sample["position"] else "Distractor"
        _show(drawn.add_subplot(grid[0, place]), results, name, title)
    axes = _for_lines(drawn.add_subplot(grid[1, :]), len(decoders))
    for line, decoder in enumerate(decoders):
        text, won = decoder["candidates"][decoder["chosen"]], decoder["won"]
        axes.text(0, line, decoder["label"], weight="bold", va="center")
        axes.text(0.34, line, textwrap.shorten(text, _LINE_CHARACTERS - 10), va="center")
        axes.text(1, line, "won" if won else "lost", color=colour(0 if won else 1), ha="right", va="center")
    return drawn


@figure(
    name=lambda index: f"figure_5_{index + 1}",
    over=lambda: [{"index": 0, "ordinal": "first"}, {"index": 1, "ordinal": "second"}],
    needs="pictures",
)
def candidates(results: Results, index: int) -> Figure:
    """Each decoder's candidates for the {ordinal} sample target. Up to five are shown, and the one that re-ranking
    chose is marked."""
    sample = results.samples["games"][index % len(results.samples["games"])]
    lines: list[tuple[str, dict]] = []
    for decoder in sample["decoders"]:
        lines.append((decoder["label"], {"weight": "bold"}))
        # The chosen one is among those shown, wherever it stands.
        first = sorted(range(len(decoder["candidates"])), key=lambda number: number != decoder["chosen"])
        for number in sorted(first[:_SHOWN_CANDIDATES]):
            text = textwrap.shorten(decoder["candidates"][number], _LINE_CHARACTERS)
            is_chosen = number == decoder["chosen"]
            lines.append((f"   {text}  (chosen)", {"color": colour(0)}) if is_chosen else (f"   {text}", {}))
    drawn = Figure((width(), max(2.5, _LINE_INCHES * len(lines))))
    picture, axes = drawn.subplots(1, 2, width_ratios=[1, 2.2])
    _show(picture, results, sample["pictures"][sample["position"]], "Target")
    picture.set_anchor("N")
    _for_lines(axes, len(lines))
    for line, (text, style) in enumerate(lines):
        axes.text(0, line, text, va="center", **style)
    return drawn


@figure
def accuracy_by_diversity(results: Results) -> Figure:
    """Accuracy against the diversity of the candidates. Each point is one decoder setting, with its 95% interval.
    Further right, a game's candidates hold more different pairs of words. Diverse beam's γ can make them more or less
    diverse than plain beam's. Claim P8 covers only the thesis's decoders, which are multinomial, beam and diverse beam,
    and it tests the overall trend, which need not hold at the far right."""
    cells = list(product(results.difficulties, results.by_size))
    titles = [f"{difficulty.title()}, B = {samples}" for difficulty, samples in cells]
    drawn, grid = panels(titles, len(results.by_size), 1.7, "Distinct bigrams per word", "Accuracy", share_y="row")
    for axes, (difficulty, samples) in zip(grid, cells, strict=True):
        for method in results.by_size[samples]:
            cell = results.cells.loc[difficulty, method.name]
            _point(
                axes, cell["distinct_2"], cell[["accuracy", "accuracy_low", "accuracy_high"]], _look(results, method)
            )
    return _with_legend(drawn)


@figure
def accuracy_by_fluency(results: Results) -> Figure:
    """Accuracy against fluency. Each line follows a decoder, at its most groups, as the speaker's weight λ grows
    towards the marker. Further left, what is said is more fluent."""
    difficulties, samples = results.difficulties, [*results.by_size][len(results.by_size) // 2]
    titles = [f"{difficulty.title()}, B = {samples}" for difficulty in difficulties]
    drawn, grid = panels(titles, 3, 2.5, "Perplexity (marker: largest λ)", "Accuracy", share_y=False)
    sweep = results.sweep.sort_values("speaker_weight")
    for axes, difficulty in zip(grid, difficulties, strict=True):
        for methods, look in _series(results):
            line = where(sweep, difficulty=difficulty, method=methods.get(samples))
            axes.plot(line["perplexity"], line["accuracy"], markevery=slice(-1, None), **look)
        _logarithmic_x(axes)
    return _with_legend(drawn)


@figure
def accuracy_by_size(results: Results) -> Figure:
    """Accuracy and runtime against the number of candidates. Each decoder is at its most groups."""
    difficulties = results.difficulties
    shown = [(difficulty, "accuracy") for difficulty in difficulties] + [(difficulties[0], "runtime_s")]
    titles = [f"{difficulty.title()} games" for difficulty in difficulties] + ["Runtime"]
    drawn, grid = panels(titles, 2, 2.0, "Candidates, B", "", share_y=False)
    for axes, (difficulty, column) in zip(grid, shown, strict=True):
        for methods, look in _series(results):
            axes.plot([*methods], [results.cells[column][difficulty, name] for name in methods.values()], **look)
        axes.set(xticks=[*results.by_size], ylabel="Accuracy" if column == "accuracy" else "Seconds for 100 games")
    return _with_legend(drawn)


def _decoders(results: Results) -> list[str]:
    """All that are built in, so that each looks the same in every grid, and then the grid's plug-ins."""
    return list(dict.fromkeys([*DECODERS, *(method.decoder for method in results.methods)]))


def _look(results: Results, method: Method) -> Look:
    index = _decoders(results).index(method.decoder)
    return {
        "label": method.kind,
        "color": colour(index),
        "marker": marker(index),
        "fillstyle": "full" if method.rationality is None else "none",
    }


def _series(results: Results) -> Iterator[tuple[dict[int, str], Look]]:
    """A line for each decoder and penalty. For each size, it has the name of the setting with the most groups."""
    for decoder in _decoders(results):
        lines: dict[Method, dict[int, str]] = {}
        for method in sorted(results.methods, key=lambda method: (method.samples, method.groups or 0)):
            if method.decoder == decoder:
                lines.setdefault(replace(method, samples=0, groups=None), {})[method.samples] = method.name
        for line, dashes in zip(lines, cycle(_DASHES)):
            yield lines[line], _look(results, line) | {"label": line.label, "linestyle": dashes}


def _point(axes: Axes, x: float, accuracy: Iterable[float], look: Look) -> None:
    """Draws an accuracy, which comes with the ends of its interval."""
    y, low, high = accuracy
    axes.vlines(x, low, high, look["color"], linewidth=0.6)
    axes.plot(x, y, linestyle="", **look)


def _logarithmic_x(axes: Axes) -> None:
    axes.set_xscale("log")
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.minorticks_off()


def _with_legend(drawn: Figure) -> Figure:
    """Adds a legend that has each label of the figure's lines once."""
    lines = {line.get_label(): line for axes in drawn.axes for line in axes.lines}
    drawn.legend(handles=lines.values(), loc="outside upper center", ncols=3, handlelength=3.2)
    return drawn


def _show(axes: Axes, results: Results, name: str, title: str) -> None:
    axes.imshow(imread(results.folder / "pictures" / name))
    axes.set_title(title, weight="bold" if title == "Target" else "normal")
    axes.set_axis_off()


def _for_lines(axes: Axes, count: int) -> Axes:
    axes.set_ylim(count - 0.5, -0.5)
    axes.set_axis_off()
    return axes
