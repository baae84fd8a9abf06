"""The report: one page, which needs no network and runs no script."""

from collections import Counter
from pathlib import Path

from jinja2 import Environment, StrictUndefined

from refgames.report.exhibit import Exhibit
from refgames.storage.files import read_json, write_text


def write_page(
    exhibits: list[Exhibit], verdicts: list[Path], tables: list[Path], samples: Path, provenance: Path, page: Path
) -> None:
    """Figures are linked and not read, so redrawing one leaves the page as it is."""
    studies = [read_json(path) for path in verdicts]
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    template = environment.from_string(Path(__file__).with_suffix(".html").read_text(encoding="utf-8"))
    html = template.render(
        studies={study["claims"][0]["study"]: study for study in studies},
        tally=Counter(claim["verdict"] for study in studies for claim in study["claims"]),
        exhibits=exhibits,
        tables={stem: table for path in tables for stem, table in read_json(path)["tables"].items()},
        games=read_json(samples)["games"],
        provenance=read_json(provenance),
    )
    write_text(page, html)
