"""Tables, figures and the ledger from a results folder's aggregates, without Snakemake. Nothing here can train.

It refuses an aggregate that no longer has the checksum in `provenance.json`, and an `--out` inside the results. You can
redraw into one folder several times. If you then redraw other results into it, the earlier files, which `redrawn.json`
lists, are removed first.
"""

import re
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

from refgames.jobs.fingerprint import fingerprint
from refgames.jobs.receipts import release
from refgames.report.ledger import write_ledger
from refgames.report.page import write_page
from refgames.report.provenance import altered, checksums_of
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
    exhibits = exhibits_in(results)
    sources = sources_of(results)
    whole = not targets or _REPORT in targets
    named = [_resolve(target, exhibits) for target in targets if target not in ("claims", *LEDGER, _REPORT)]
    chosen = _chosen(results, exhibits, named, whole)
    judged = list(studies_in(results)) if whole or len(named) < len(targets) else []

    written = [path for exhibit in chosen for path in exhibit.paths]
    if judged:
        written += LEDGER
    if _REPORT in targets or (whole and (results / "provenance.json").is_file()):
        written.append(_REPORT)
    _make_way(out, fingerprint([*map(checksum, sources)]), written + [f"{name}/claims.json" for name in judged])
    with _drawn(results, out, chosen, judged, style) as write:
        if _REPORT in written:
            write(out / _REPORT, whole=True)
    return [out / file for file in written]


def exhibits_in(results: Path) -> list[Exhibit]:
    """The tables, figures and pages of the studies that the folder holds."""
    studies = map(load_study, studies_in(results).values())
    return [exhibit for study in studies for exhibit in study.exhibits(study.saved(results / study.name)[0])]


def sources_of(results: Path) -> list[Path]:
    """The files from which all is drawn. They must be as the provenance recorded them."""
    if not (studies := studies_in(results)):
        raise UserError(f"{results} is not a results folder: it has no study's {SAVED_SETTINGS}")
    sources = sorted(file for name in studies for pattern in SOURCES for file in (results / name).glob(pattern))
    for file in altered(results):
        if file in sources:
            raise UserError(
                f"{file} has changed since {results / 'provenance.json'} was written: restore it, "
                "or delete that file to draw from results that nothing vouches for"
            )
    return sources


def draw_in_place(folder: Path, withheld: tuple[str, ...] = (), code: Mapping[str, Any] | None = None) -> None:
    """Draws a folder that no workflow looks after. Files with the endings `withheld` are left out."""
    studies = list(studies_in(folder))
    provenance = read_json(folder / "provenance.json")
    vouched = sources_of(folder) + [folder / name for name in LEDGER]
    exhibits = [exhibit for exhibit in exhibits_in(folder) if not _lacks(folder, exhibit)]
    for study in studies:
        for kind in ("tables", "tabulars", "figures", "pages"):
            shutil.rmtree(folder / study / kind, ignore_errors=True)
    with _drawn(folder, folder, exhibits, studies) as write:
        for exhibit in exhibits:
            for path in exhibit.paths:
                if path.endswith(withheld):
                    (folder / path).unlink()
                elif exhibit.kind == "table":
                    vouched.append(folder / path)
        provenance |= {"sha256": checksums_of(vouched, folder), "drawn_by": code or release()}
        write_json(folder / "provenance.json", provenance)
        write(folder / "index.html", withheld=withheld)
        if not withheld:
            write(folder / _REPORT, whole=True)


@contextmanager
def _drawn(
    results: Path, out: Path, exhibits: list[Exhibit], judged: list[str], style: str | None = None
) -> Iterator[Callable]:
    """Draws the exhibits, and the ledger of the `judged` studies. Gives a `write_page` that shows them."""
    printed = []
    verdicts = []
    abouts = {}
    with tempfile.TemporaryDirectory() as scratch:
        for name, reference in studies_in(results).items():
            of_study = [exhibit for exhibit in exhibits if exhibit.study == name]
            if tables := [exhibit for exhibit in of_study if exhibit.kind == "table"]:
                printed.append(Path(scratch, name))
                files = [out / path for table in tables for path in table.paths]
                write_tables(reference, results, tables, files, printed[-1])
            for exhibit in of_study:
                files = [out / path for path in exhibit.paths]
                if exhibit.kind == "figure":
                    draw_figure(reference, results, exhibit, files, style)
                elif exhibit.kind == "page":
                    draw_page(reference, results, exhibit, files)
            if name in judged:
                verdicts.append(out / name / "claims.json")
                judge_claims(reference, results, verdicts[-1])
                abouts[name] = load_study(reference).about
        if verdicts:
            write_ledger(verdicts, *(out / name for name in LEDGER))
        yield partial(write_page, exhibits, abouts, printed, results / "provenance.json")


def _lacks(results: Path, exhibit: Exhibit) -> list[str]:
    """The paths that the exhibit needs, and that the results do not hold."""
    return [
        f"{exhibit.study}/{path}" for path in exhibit.needs.split() if not (results / exhibit.study / path).exists()
    ]


def _chosen(results: Path, exhibits: list[Exhibit], named: list[list[Exhibit]], whole: bool) -> list[Exhibit]:
    """Those that are wanted and can be drawn. `named` has the matches of each target, of which one must be left."""
    chosen = [exhibit for exhibit in exhibits if whole or any(exhibit in matches for matches in named)]
    if lacking := [exhibit for exhibit in chosen if _lacks(results, exhibit)]:
        needs = ", ".join(dict.fromkeys(path for exhibit in lacking for path in _lacks(results, exhibit)))
        message = f"{', '.join(exhibit.stem for exhibit in lacking)}: these need {needs}, which {results} does not hold"
        if any(all(exhibit in lacking for exhibit in matches) for matches in named):
            raise UserError(message)
        print(f"Left out {message}", file=sys.stderr)
    return [exhibit for exhibit in chosen if exhibit not in lacking]


def _make_way(out: Path, source: str, files: list[str]) -> None:
    """Remove what was drawn here from other aggregates. What was drawn from the same ones stays."""
    record = out / RECORD
    if record.is_file():
        earlier = read_json(record)
        for name in earlier["files"]:
            if earlier["source"] == source:
                files.append(name)
            elif (out / name).resolve().is_relative_to(out.resolve()):
                (out / name).unlink(missing_ok=True)
    write_json(record, {"source": source, "files": sorted(set(files))})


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
