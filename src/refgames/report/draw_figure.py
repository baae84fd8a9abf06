import pkgutil
from pathlib import Path

from refgames.report.exhibit import Exhibit
from refgames.report.figure_files import save
from refgames.report.style import read_style, styled


def draw_figure(reader: str, exhibit: Exhibit, results: Path, out: Path, style: str | Path | None = None) -> None:
    """Draw a figure of the study whose results class is `reader`, from the folder `results` into the folder `out`."""
    study = pkgutil.resolve_name(reader)(results / exhibit.study)
    with styled(read_style(str(style)) if style else None):
        save(pkgutil.resolve_name(exhibit.function)(study, **exhibit.arguments), [out / path for path in exhibit.paths])
