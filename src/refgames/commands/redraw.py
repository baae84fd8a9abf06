"""Tables, figures and the ledger from a results folder's aggregates, without Snakemake. Nothing here can train."""

import re
import shutil
import sys
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import Any

from refgames.jobs.fingerprint import fingerprint
from refgames.jobs.receipts import release
from refgames.report.ledger import write_ledger
from refgames.report.page import write_page
from refgames.report.provenance import altered
from refgames.report.stages import draw_figure, draw_page, judge_claims, write_tables
from refgames.report.style import read_style, warn_of_unused_settings
from refgames.runtime.errors import UserError, nearest
from refgames.storage.files import checksum, read_json, write_json
from refgames.study.exhibits import Exhibit
from refgames.study.loading import SAVED_SETTINGS, SOURCES, load_study, studies_in

RECORD = "redrawn.json"
LEDGER = ("claims.csv", "numbers.tex")
_REPORT = "report.html"


def redraw(results: Path, targets: Sequence[str], out: Path, style: str | None = None) -> list[Path]:
    """Write the targets, or all that can be written, under `out`. Returns the files."""
    if out.resolve().is_relative_to(results.resolve()) or (out / "provenance.json").exists():
        raise UserError(f"--out {out} is a results folder, or lies within {results}: name a folder of its own")
    if style:
        read_style(style)  # so that a faulty one is refused before anything is written
    else:
        warn_of_unused_settings()
    studies = catalogues(results)
    sources = sources_of(results, studies)
    whole = not targets or _REPORT in targets
    named = [target for target in targets if target not in ("claims", *LEDGER, _REPORT)]
    chosen = _chosen(results, [exhibit for listed in studies.values() for exhibit in listed], named, whole)
    judged = list(studies) if whole or len(named) < len(targets) else []
    has_report = _REPORT in targets or (whole and (results / "provenance.json").is_file())

    written = [*(path for exhibit in chosen for path in exhibit.paths), *LEDGER * bool(judged), *[_REPORT] * has_report]
    _make_way(out, fingerprint([*map(checksum, sources)]), [*written, *(f"{name}/claims.json" for name in judged)])
    with tempfile.TemporaryDirectory() as scratch:
        for_page = draw(results, out, chosen, judged, Path(scratch), style)
        if has_report:
            write_page(**for_page, page=out / _REPORT, whole=True)
    return [out / file for file in written]


def sources_of(results: Path, studies: Iterable[str]) -> list[Path]:
    sources = sorted(file for name in studies for pattern in SOURCES for file in (results / name).glob(pattern))
    if spoilt := [file for file in altered(results) if file in sources]:
        raise UserError(
            f"{spoilt[0]} has changed since {results / 'provenance.json'} was written: restore it, "
            "or delete that file to draw from results that nothing vouches for"
        )
    return sources


def draw_in_place(folder: Path, withheld: tuple[str, ...] = (), code: Mapping[str, Any] | None = None) -> None:
    """Draws a folder that no workflow looks after. Files with the endings `withheld` are left out."""
    studies, provenance = catalogues(folder), read_json(folder / "provenance.json")
    sources = [file.relative_to(folder).as_posix() for file in sources_of(folder, studies)]
    exhibits = [exhibit for listed in studies.values() for exhibit in listed if can_draw(folder, exhibit)]
    for drawn in (folder / study / kind for study in studies for kind in ("tables", "tabulars", "figures", "pages")):
        shutil.rmtree(drawn, ignore_errors=True)
    with tempfile.TemporaryDirectory() as scratch:
        for_page = draw(folder, folder, exhibits, list(studies), Path(scratch))
        for path in (path for exhibit in exhibits for path in exhibit.paths if path.endswith(withheld)):
            (folder / path).unlink()
        tables = (
            path
            for exhibit in exhibits
            if exhibit.kind == "table"
            for path in exhibit.paths
            if (folder / path).exists()
        )
        sums = {name: checksum(folder / name) for name in sorted([*sources, *tables, *LEDGER])}
        write_json(folder / "provenance.json", provenance | {"sha256": sums, "drawn_by": code or release()})
        write_page(**for_page, page=folder / "index.html", withheld=withheld)
        if not withheld:
            write_page(**for_page, page=folder / _REPORT, whole=True)


def draw(
    results: Path, out: Path, exhibits: list[Exhibit], judged: list[str], scratch: Path, style: str | None = None
) -> dict[str, Any]:
    """The exhibits, and the ledger of the `judged` studies. Returns what `write_page` needs to show them."""
    printed, studies = [], {name: load_study(reference) for name, reference in studies_in(results).items()}
    for name, study in studies.items():
        of_study = [exhibit for exhibit in exhibits if exhibit.study == name]
        if tables := [exhibit for exhibit in of_study if exhibit.kind == "table"]:
            printed.append(scratch / f"{name}.json")
            files = [out / path for table in tables for path in table.paths]
            write_tables(study.reference, results, tables, files, printed[-1])
        for figure in (exhibit for exhibit in of_study if exhibit.kind == "figure"):
            draw_figure(study.reference, results, figure, [out / path for path in figure.paths], style)
        for page in (exhibit for exhibit in of_study if exhibit.kind == "page"):
            draw_page(study.reference, results, page, [out / path for path in page.paths])
        if name in judged:
            judge_claims(study.reference, results, out / name / "claims.json")
    if verdicts := [out / name / "claims.json" for name in judged]:
        write_ledger(verdicts, *(out / name for name in LEDGER))
    abouts = {name: studies[name].about for name in judged}
    return {"exhibits": exhibits, "abouts": abouts, "tables": printed, "provenance": results / "provenance.json"}


def can_draw(results: Path, exhibit: Exhibit) -> bool:
    return all((results / exhibit.study / path).exists() for path in exhibit.needs.split())


def _chosen(results: Path, exhibits: list[Exhibit], targets: list[str], whole: bool) -> list[Exhibit]:
    named = [_resolve(target, exhibits) for target in targets]
    chosen = [exhibit for exhibit in exhibits if whole or any(exhibit in matches for matches in named)]
    if lacking := [exhibit for exhibit in chosen if not can_draw(results, exhibit)]:
        needed = (f"{exhibit.study}/{path}" for exhibit in lacking for path in exhibit.needs.split())
        needs = ", ".join(dict.fromkeys(path for path in needed if not (results / path).exists()))
        message = f"{', '.join(exhibit.stem for exhibit in lacking)}: these need {needs}, which {results} does not hold"
        if any(all(exhibit in lacking for exhibit in matches) for matches in named):
            raise UserError(message)
        print(f"Left out {message}", file=sys.stderr)
    return [exhibit for exhibit in chosen if exhibit not in lacking]


def _make_way(out: Path, source: str, files: list[str]) -> None:
    """Remove what was drawn here from other aggregates. What was drawn from the same ones stays."""
    record = out / RECORD
    earlier = read_json(record) if record.is_file() else {"source": source, "files": []}
    if earlier["source"] == source:
        files = sorted({*files, *earlier["files"]})
    else:
        for file in (out / name for name in earlier["files"]):
            if file.resolve().is_relative_to(out.resolve()):
                file.unlink(missing_ok=True)
    write_json(record, {"source": source, "files": files})


def catalogues(results: Path) -> dict[str, list[Exhibit]]:
    """The tables, figures and pages of each study that the folder holds."""
    if not (studies := {name: load_study(reference) for name, reference in studies_in(results).items()}):
        raise UserError(f"{results} is not a results folder: it has no study's {SAVED_SETTINGS}")
    return {name: study.exhibits(study.saved(results / name)[0]) for name, study in studies.items()}


def _resolve(target: str, exhibits: list[Exhibit]) -> list[Exhibit]:
    """A target is a study, `tables`, `figures`, `pages`, a name, or a path that ends as an exhibit's does."""
    path = PurePosixPath(re.sub(r"(?<=\d)\.(?=\d)", "_", target))  # the thesis writes 5.2
    ending = "/".join([*path.parts[-3:-1], path.stem])
    matches = [
        exhibit
        for exhibit in exhibits
        if ending in (exhibit.study, f"{exhibit.kind}s", f"{exhibit.study}/{exhibit.kind}s")
        or f"/{exhibit.stem}".endswith(f"/{ending}")
    ]
    if not matches:
        mend = nearest(path.stem, [exhibit.name for exhibit in exhibits], "see `refgames list`")
        raise UserError(f"{target} is no table or figure of these results: {mend}")
    return matches
