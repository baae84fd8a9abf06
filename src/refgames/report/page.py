"""The report: one page, which needs no network. It links to the files beside it, or holds them all itself."""

import base64
import mimetypes
import pkgutil
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from refgames.report.ledger import UNCOUNTED, tallies
from refgames.report.provenance import runs_in
from refgames.storage.files import read_json, write_text
from refgames.study.exhibits import Exhibit

Address = Callable[[str], str]
"""From a file's path in the results to its address on the page."""


class PageSection(NamedTuple):
    """What a study shows besides its claims, tables and figures."""

    id: str
    title: str
    body: Markup


def write_page(
    exhibits: list[Exhibit],
    abouts: dict[str, dict[str, Any]],
    tables: list[Path],
    provenance: Path,
    page: Path,
    whole: bool = False,
    withheld: Sequence[str] = (),
) -> None:
    """Unless it is to be `whole`, figures are linked and not read, so redrawing one leaves the page as it is.

    `withheld` are the endings of files that it must not offer.
    """
    results, studies = provenance.parent, {name: read_json(page.parent / name / "claims.json") for name in abouts}
    record = read_json(provenance)
    sections = {name: pkgutil.resolve_name(about["section"]) for name, about in abouts.items() if about["section"]}

    def address(path: str) -> str:
        if not whole:
            return quote(path)
        file = page.parent / path if (page.parent / path).exists() else results / path  # a redrawn one goes first
        kind = mimetypes.guess_type(path)[0] or "text/plain"
        return f"data:{kind};base64,{base64.b64encode(file.read_bytes()).decode()}"

    folders = sorted(file.parent for depth in ("*", "*/*") for file in results.glob(f"{depth}/{provenance.name}"))
    further = (
        (folder.relative_to(results).as_posix(), read_json(file))
        for folder in folders
        for file in sorted(folder.glob("*/claims.json"))
    )
    html = render(
        __file__,
        studies=studies,
        tallies=tallies,
        abouts=abouts,
        uncounted=UNCOUNTED,
        exhibits=exhibits,
        tables={stem: table for path in tables for stem, table in read_json(path)["tables"].items()},
        sections={name: section(results / name, address) for name, section in sections.items()},
        provenance=record,
        runs=runs_in(record),
        address=address,
        whole=whole,
        # A picture that is shown can be saved as it is, and a second copy would double the page's size.
        withheld=(*withheld, *[".png"] * whole),
        further=[] if whole else list(further),
        parent=None
        if whole
        else next((up for up in ("..", "../..") if (results / up / provenance.name).is_file()), None),
    )
    write_text(page, html)


def render(module_file: str, **values: Any) -> Markup:
    """The template beside a module, with every value escaped."""
    template = Path(module_file).with_suffix(".html")
    environment = Environment(
        loader=FileSystemLoader([template.parent, Path(__file__).parent]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return Markup(environment.get_template(template.name).render(values))
