"""One look for every figure, which a user's matplotlib style can change, and a figure's files.

Only the width of `figure.figsize` counts, since each figure has its own height. Labels stay plain text, so
`text.usetex` is not taken. A `matplotlibrc` in the working folder or your home is ignored unless you name it as the
style, so that everyone who redraws a figure gets the same one.
"""

import hashlib
import logging
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from functools import cache
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any

import matplotlib.backends.backend_pdf  # here, so that figures which share a start-up share this too
import matplotlib.style
import numpy as np
from matplotlib import RcParams, rcParams
from matplotlib.collections import PathCollection
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.ticker import LogFormatter, LogFormatterMathtext
from PIL import Image

from refgames.runtime.errors import UserError
from refgames.storage.delimited import read_lines
from refgames.storage.files import FORMAT_VERSION, atomic, reading

GREY = "#555555"
# Okabe and Ito's palette, which colour-blind readers can tell apart, with two dark colours for its pale yellow.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#56B4E9", "#E69F00", GREY, "#5D3A9B", "#8C510A")
_DIGEST = "refgames numbers"  # its key among the metadata of a PNG file
_MARKERS = "osD^vPX*"
_OURS: dict[Any, Any] = {
    "figure.figsize": (7, 4),  # the width of a page's text; each figure has its own height
    "axes.prop_cycle": cycler(color=_COLOURS), "font.size": 8, "lines.linewidth": 1.2, "lines.markersize": 4,
    "legend.edgecolor": "#bbbbbb", "legend.fancybox": False, "legend.columnspacing": 1.2, "legend.handlelength": 1.4,
    "axes.spines.top": False, "axes.spines.right": False, "axes.linewidth": 0.6, "axes.axisbelow": True,
    "axes.grid": True, "axes.grid.axis": "y", "grid.color": "#e4e4e4", "grid.linewidth": 0.5,
    "savefig.dpi": 200, "pdf.fonttype": 42,
}  # fmt: skip
# Labels are plain text, in which a $ is a dollar, and legends need this layout to stand outside the panels.
_FIXED: dict[Any, Any] = {
    "text.parse_math": False, "text.usetex": False, "axes.formatter.use_mathtext": False,
    "figure.constrained_layout.use": True, "figure.autolayout": False,
}  # fmt: skip

log = logging.getLogger(__name__)


@cache
def read_style(name: str) -> dict[Any, Any]:
    """A style file, or one of matplotlib's own styles."""
    style = matplotlib.style.library[name] if name in matplotlib.style.library else _parsed(Path(name))
    for key, value in _FIXED.items():
        if style.get(key, value) != value:
            log.warning("%s: %s stays %s, which the figures need", name, key, value)
    return dict(style)


def _parsed(file: Path) -> RcParams:
    # matplotlib only logs a line that it cannot read, and goes on.
    faults, logger = BufferingHandler(capacity=10_000), logging.getLogger("matplotlib")
    logger.addHandler(faults)
    try:
        with tempfile.NamedTemporaryFile("w", encoding="utf-8") as plain:
            print(*read_lines(file), sep="", file=plain, flush=True)
            style = matplotlib.rc_params_from_file(plain.name, use_default_template=False)
    finally:
        logger.removeHandler(faults)
    if faults.buffer:
        fault = faults.buffer[0].getMessage().strip().partition("\n")[0]
        raise UserError(fault.replace(plain.name, str(file)))
    return style


def warn_of_unused_settings() -> None:
    if not Path(found := matplotlib.matplotlib_fname()).is_relative_to(matplotlib.get_data_path()):
        log.warning("%s is not used: to draw in that style, name it with --style", found)


def styled(style: dict[str, Any] | None = None) -> AbstractContextManager:
    """A matplotlibrc that happens to lie around does not count, so that a published figure can be drawn again."""
    return matplotlib.style.context(["default", _OURS, style or {}, _FIXED])


def width() -> float:
    return rcParams["figure.figsize"][0]


def colour(index: int) -> str:
    """The colour with this number, in the present style."""
    colours = rcParams["axes.prop_cycle"].by_key().get("color", _COLOURS)
    return colours[index % len(colours)]


def marker(index: int) -> str:
    """The marker with this number.

    They shift by a place in each round, so that a colour which comes again has another marker.
    """
    return _MARKERS[sum(divmod(index, len(_MARKERS))) % len(_MARKERS)]


class _PlainLogLabels(LogFormatter):
    """matplotlib writes powers of ten as formulas, which we do not parse."""

    def __call__(self, x: float, pos: int | None = None) -> str:
        return super().__call__(x, pos) and self.fix_minus(f"{x:g}")


def save(figure: Figure, paths: Sequence[Path]) -> None:
    for axes in figure.axes:
        for axis in (axes.xaxis, axes.yaxis):
            for ticks in (axis.major, axis.minor):
                if isinstance(ticks.formatter, LogFormatterMathtext):
                    ticks.formatter = _PlainLogLabels(getattr(axis.get_transform(), "base", 10))
                    ticks.formatter.set_axis(axis)
    digest = hashlib.sha256(b"".join(_drawn(figure))).hexdigest()
    # Without a date, the same figure is the same file.
    metadata = {".png": {_DIGEST: digest, "format_version": str(FORMAT_VERSION)}, ".pdf": {"CreationDate": None}}
    if engine := figure.get_layout_engine():
        engine.execute(figure)
    # With any engine, even "none", matplotlib would draw it once more for each format.
    with matplotlib.rc_context({"figure.constrained_layout.use": False}):
        figure.set_layout_engine(None)
        for path in paths:
            with atomic(path) as scratch:
                figure.savefig(scratch, format=path.suffix[1:], metadata=metadata.get(path.suffix))


def digest_of(png: Path) -> str | None:
    """Pixels would differ with the style, the fonts and the version of matplotlib."""
    with reading(png, OSError, SyntaxError), Image.open(png) as picture:
        picture.load()
        return picture.info.get(_DIGEST)


def _drawn(figure: Figure) -> Iterator[bytes]:
    for axes in figure.axes:
        shapes: list[Any] = [line.get_xydata() for line in axes.lines]
        shapes += [patch.get_patch_transform().transform(patch.get_path().vertices) for patch in axes.patches]
        for collection in axes.collections:
            is_scatter = isinstance(collection, PathCollection)
            shapes += [collection.get_offsets()] if is_scatter else [path.vertices for path in collection.get_paths()]
        coloured = (artist.get_array() for artist in (*axes.images, *axes.collections))  # as in a heat map
        shapes += [values for values in coloured if values is not None and values.ndim < 3]
        for shape in shapes:
            # Coarse enough that a processor's rounding does not count. Adding 0 turns −0 into 0.
            yield (np.nan_to_num(np.asarray(shape, float), nan=-1).round(9) + 0).astype("<f4").tobytes()
        yield from (text.get_text().encode() for text in axes.texts)
