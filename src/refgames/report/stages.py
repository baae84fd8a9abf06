"""The stages that every study has: joining the tables of a sweep's points, saving its settings, and drawing."""

import pkgutil
import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pandas as pd

from refgames.config.plugins import blaming
from refgames.config.sweeps import POINT, label_of, with_values
from refgames.config.values import plain
from refgames.jobs.fingerprint import fingerprint
from refgames.jobs.opened import PRESENCE
from refgames.jobs.passing import packed, unpacked
from refgames.jobs.receipts import all_receipts, trace
from refgames.report.ledger import decide
from refgames.report.results import Results
from refgames.report.table import Table, inert
from refgames.runtime.errors import Mistake, UserError
from refgames.storage.files import checksum, write_json, write_text
from refgames.storage.frames import read_parquet, stacked, write_csv, write_parquet
from refgames.study.exhibits import SUMMARY, Exhibit
from refgames.study.grids import flattened
from refgames.study.loading import SAVED_SETTINGS, SOURCES, load_study
from refgames.study.rows import check_together, refuse_column, rows_of, with_index
from refgames.study.running import runs_in


def join_points(points: list[dict[str, Any]], parts: list[Path], joined: list[Path]) -> None:
    """Each output joins the files of its stem: the `parts`, or what they hold. A CSV has a column for each axis."""
    files = [(file, at) for part, at in zip(parts, points, strict=True) for file in (*part.glob("*"), part)]
    for stem in dict.fromkeys(path.stem for path in joined):
        found = [(*run, at) for file, at in files if file.stem == stem and file.is_file() for run in _rows_in(file, at)]
        check_together([job for job, _, _ in found], [rows for _, rows, _ in found])
        for path in (path for path in joined if path.stem == stem):
            table = stacked([_at_point(rows, at, path.suffix == ".csv") for _, rows, at in found])
            if path.suffix == ".csv":
                for name in table.select_dtypes(exclude=["number", "bool"]):
                    table[name] = table[name].map(inert)
                write_csv(path, table.rename(columns=inert))
            else:
                write_parquet(path, table)


def _rows_in(file: Path, point: dict[str, Any]) -> Iterator[tuple[str, pd.DataFrame]]:
    """The name and the rows of each run that the file holds."""
    for coordinates, value in [({}, read_parquet(file))] if file.suffix == ".parquet" else runs_in(file):
        name = f"{file.stem} at {label_of(plain(coordinates))}" if coordinates else file.stem
        with blaming(name):
            rows = rows_of(value, coordinates)
            if point:
                refuse_column(rows, POINT)
        yield name, rows


def _at_point(rows: pd.DataFrame, at: dict[str, Any], with_axes: bool) -> pd.DataFrame:
    first = {axis: value for axis, value in at.items() if with_axes and axis not in rows} | {POINT: label_of(at)}
    return rows.assign(**first)[[*first, *rows]] if at else rows


def save_settings(
    name: str, preset: str, study: str, settings: dict[str, Any], axes: dict[str, Any], file: Path, given: str = ""
) -> None:
    """It follows a study's new aggregates, so here all that was drawn from the old ones goes."""
    results = file.parents[2]
    drawn = [
        Path(path) for receipt in all_receipts(results) if str(file) in receipt["inputs"] for path in receipt["outputs"]
    ]
    for bare in file.parents[1].glob("tabulars/*.tex"):  # no receipt lists a table that the study has dropped
        drawn += [results / path for path in Exhibit(file.parts[-3], "table", bare.stem, "", "").paths]
    for old in [*drawn, *(results / summary for summary in SUMMARY)]:
        old.unlink(missing_ok=True)
    saved = {"name": name, "preset": preset, "study": study, "settings": with_values(settings, axes), "given": given}
    numerics = _numerics(results, [*{*file.parents[1].rglob("*")} - {file}])
    write_json(file, saved | {"numerics": numerics, "sha256": checksums(file.parents[1])})


def checksums(folder: Path) -> dict[str, str]:
    """The checksums of a study's aggregates. Saved with its settings, they show that the two belong together."""
    files = sorted({file for pattern in SOURCES for file in folder.glob(pattern)} - {folder / SAVED_SETTINGS})
    return {file.relative_to(folder).as_posix(): checksum(file) for file in files if file.is_file()}


def _numerics(results: Path, files: list[Path]) -> dict[str, str]:
    """For each step behind these files, a hash of its code and of the users' files that it read, whatever its seeds."""
    found: dict[str, set[str]] = defaultdict(set)
    versions: dict[tuple[str, str], str] = {}
    for job in (job for job in trace(results, files) if "code" in job.get("call", {})):
        step = job["job"].partition(" ")[0]
        opened = {name: now for name, now in job.get("opened", {}).items() if now and not name.startswith(PRESENCE)}
        for name in (name for name, now in opened.items() if versions.setdefault((step, name), now) != now):
            if Path(name).is_file():
                raise UserError(f"{name} changed during the run, so the jobs of {step} read two versions: run again")
        found[step] |= {fingerprint(job["call"]["code"]), *job.get("origins", []), *opened.values()}
    return {step: fingerprint(sorted(hashes)) for step, hashes in found.items()}


def _read(study: str, results: Path) -> Any:
    loaded = load_study(study)
    pkgutil.resolve_name(loaded.reference)  # before any of its other modules, as in a step
    return Results.of(loaded, results / loaded.name)


def _drawn(results: Results, exhibit: Exhibit) -> Any:
    """A tuple is given as text, as the tables hold it, since it would match none of their rows."""
    member = unpacked(packed(exhibit.arguments))
    member |= flattened({name: value for name, value in member.items() if type(value) is tuple})
    return results.call(exhibit.function, **member)


def write_tables(study: str, results: Path, exhibits: list[Exhibit], files: list[Path], for_page: Path) -> None:
    """`files` are the paths of each exhibit in turn."""
    read, shown, paths = _read(study, results), {}, iter(files)
    for exhibit in exhibits:
        with blaming(exhibit.function):
            table = _as_table(_drawn(read, exhibit), read)
        printed = table.printed(exhibit.number, exhibit.caption, read.stamp(exhibit.whole_sweep))
        for text in (table.as_csv(), printed.as_markdown(), printed.as_latex(exhibit.label), printed.as_tabular()):
            write_text(next(paths), text)
        shown[exhibit.stem] = asdict(printed)
    write_json(for_page, {"tables": shown})


def _as_table(returned: Any, results: Any) -> Table:
    if isinstance(returned, Table):
        return returned
    if not isinstance(returned, pd.DataFrame | pd.Series):
        raise Mistake(f"it returned {type(returned).__name__}: return a pandas DataFrame")
    labels = [*pd.DataFrame(returned).select_dtypes(exclude=["number", "bool"]), "seed"]
    labels += [name for step in results.tables.values() for name in step.grid.names]
    rows = with_index(returned, labels).to_dict("records")
    for row in rows:
        row |= {name: str(cell) for name, cell in row.items() if not isinstance(cell, int | float | None)}
    return Table(rows, {"*": ".4g"})


def draw_figure(
    study: str, results: Path, exhibit: Exhibit, files: list[Path], style: Path | str | None = None
) -> None:
    from matplotlib.figure import Figure

    from refgames.report.style import read_style, save, styled

    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")  # or what a user draws with it would land on the last figure
    with styled(read_style(str(style)) if style else None), blaming(exhibit.function):
        returned = _drawn(_read(study, results), exhibit)
        if returned is None and (pyplot := sys.modules.get("matplotlib.pyplot")) and pyplot.get_fignums():
            returned = pyplot.gcf()
        if not isinstance(figure := getattr(returned, "figure", None), Figure):
            raise Mistake(f"it returned {type(returned).__name__}: return a matplotlib figure, or its axes")
        for axes in (axes for axes in figure.axes if axes.images):
            axes.grid(False)  # which would run through a heat map's cells
        save(figure, files)


def draw_page(study: str, results: Path, exhibit: Exhibit, files: list[Path]) -> None:
    with blaming(exhibit.function):
        if not isinstance(html := _drawn(_read(study, results), exhibit), str):
            raise Mistake(f"it returned {type(html).__name__}: return a page's HTML, as explorer(rows) does")
    write_text(files[0], html)


def judge_claims(study: str, results: Path, verdicts: Path) -> None:
    read, rows = _read(study, results), []
    seen = read.for_claims
    for claim in read.study.all("claim"):
        with blaming(claim.reference):
            rows.append({"study": read.study.name, **decide(claim, seen)})
    summary = {"question": read.study.declared.question, "answer": seen.answer}
    summary |= {"stamp": read.stamp(), "shortfall": read.shortfall}
    alone = f"The verdicts, and all but the sweep's own tables and figure, are for {read.point.label} alone."
    caveats = [alone, *read.caveats] if read.point.values else [*read.caveats]
    write_json(verdicts, {**summary, "caveats": caveats, "claims": rows})
