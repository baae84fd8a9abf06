"""The report: one page, which needs no network. It links to the files beside it, or holds them all itself."""

import base64
import mimetypes
import pkgutil
from collections import defaultdict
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
    results = provenance.parent

    def address(path: str) -> str:
        if not whole:
            return quote(path)
        file = page.parent / path if (page.parent / path).exists() else results / path  # a redrawn one goes first
        kind = mimetypes.guess_type(path)[0] or "text/plain"
        return f"data:{kind};base64,{base64.b64encode(file.read_bytes()).decode()}"

    studies = {}
    for name, about in abouts.items():
        study = studies[name] = about | read_json(page.parent / name / "claims.json")
        if about["section"]:
            study["section"] = pkgutil.resolve_name(about["section"])(results / name, address)
        study["exhibits"] = [exhibit for exhibit in exhibits if exhibit.study == name]
        study["shown"] = defaultdict(list)
        for exhibit in study["exhibits"]:
            study["shown"][_place(exhibit, study["claims"])].append(exhibit)
    folders = sorted(file.parent for depth in ("*", "*/*") for file in results.glob(f"{depth}/{provenance.name}"))
    further = (
        (folder.relative_to(results).as_posix(), read_json(file))
        for folder in folders
        for file in sorted(folder.glob("*/claims.json"))
    )
    parents = (up for up in ("..", "../..") if (results / up / provenance.name).is_file())
    record = read_json(provenance)
    html = render(
        __file__,
        studies=studies,
        tallies=tallies,
        uncounted=UNCOUNTED,
        tables={stem: table for path in tables for stem, table in read_json(path)["tables"].items()},
        provenance=record,
        runs=runs_in(record),
        address=address,
        whole=whole,
        # A picture that is shown can be saved as it is, and a second copy would double the page's size.
        withheld=(*withheld, ".png") if whole else tuple(withheld),
        further=[] if whole else list(further),
        parent=None if whole else next(parents, None),
    )
    write_text(page, html)


def _place(exhibit: Exhibit, claims: list[dict[str, Any]]) -> str:
    """Where an exhibit stands in its study's part of the page."""
    if exhibit.kind != "table":
        return exhibit.kind
    # Not every browser opens a folded table when a link leads into it, so those that a claim cites are never folded.
    if exhibit.prominence != "example" and any(exhibit.name in claim["evidence"] for claim in claims):
        return "headline"
    return exhibit.prominence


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
