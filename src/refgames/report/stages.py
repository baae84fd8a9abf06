"""The stages that every study has: joining the tables of a sweep's points, saving its settings, and drawing."""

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
from refgames.report.provenance import checksums_of
from refgames.report.results import Results, read_results
from refgames.report.table import Table, inert
from refgames.runtime.errors import Mistake, UserError
from refgames.storage.files import write_json, write_text
from refgames.storage.frames import read_parquet, stacked, write_csv, write_parquet
from refgames.study.exhibits import SUMMARY, Exhibit
from refgames.study.grids import flattened
from refgames.study.loading import SAVED_SETTINGS, SOURCES
from refgames.study.rows import check_together, refuse_column, rows_of, with_index
from refgames.study.running import runs_in


def join_points(points: list[dict[str, Any]], parts: list[Path], joined: list[Path]) -> None:
    """Each output joins the files of its stem: the `parts`, or what they hold. A CSV has a column for each axis."""
    files = [(file, at) for part, at in zip(parts, points, strict=True) for file in (*part.glob("*"), part)]
    for stem in dict.fromkeys(path.stem for path in joined):
        found = [(*run, at) for file, at in files if file.stem == stem and file.is_file() for run in _rows_in(file, at)]
        check_together([job for job, _, _ in found], [rows for _, rows, _ in found])
        for path in joined:
            if path.stem != stem:
                continue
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
    folder = file.parents[1]
    results = folder.parent
    drawn = [results / summary for summary in SUMMARY]
    for receipt in all_receipts(results):
        if str(file) in receipt["inputs"]:
            drawn += map(Path, receipt["outputs"])
    for bare in folder.glob("tabulars/*.tex"):  # no receipt lists a table that the study has dropped
        drawn += map(results.joinpath, Exhibit(folder.name, "table", bare.stem, "", "").paths)
    for old in drawn:
        old.unlink(missing_ok=True)
    saved = {"name": name, "preset": preset, "study": study, "settings": with_values(settings, axes), "given": given}
    numerics = _numerics(results, list(set(folder.rglob("*")) - {file}))
    write_json(file, saved | {"numerics": numerics, "sha256": checksums(folder)})


def checksums(folder: Path) -> dict[str, str]:
    """The checksums of a study's aggregates. Saved with its settings, they show that the two belong together."""
    files = {file for pattern in SOURCES for file in folder.glob(pattern) if file.is_file()}
    return checksums_of(files - {folder / SAVED_SETTINGS}, folder)


def _numerics(results: Path, files: list[Path]) -> dict[str, str]:
    """For each step behind these files, a hash of its code and of the users' files that it read, whatever its seeds."""
    found: dict[str, set[str]] = defaultdict(set)
    versions: dict[tuple[str, str], str] = {}
    for job in trace(results, files):
        if "code" not in job.get("call", {}):
            continue
        step = job["job"].partition(" ")[0]
        for name, now in job.get("opened", {}).items():
            if now and not name.startswith(PRESENCE):
                if versions.setdefault((step, name), now) != now and Path(name).is_file():
                    raise UserError(
                        f"{name} changed during the run, so the jobs of {step} read two versions: run again"
                    )
                found[step].add(now)
        found[step] |= {fingerprint(job["call"]["code"]), *job.get("origins", [])}
    return {step: fingerprint(sorted(hashes)) for step, hashes in found.items()}


def _drawn(results: Results, exhibit: Exhibit) -> Any:
    """A tuple is given as text, as the tables hold it, since it would match none of their rows."""
    member = unpacked(packed(exhibit.arguments))
    member |= flattened({name: value for name, value in member.items() if type(value) is tuple})
    return results.call(exhibit.function, **member)


def write_tables(study: str, results: Path, exhibits: list[Exhibit], files: list[Path], for_page: Path) -> None:
    """`files` are the paths of each exhibit in turn."""
    read, shown, paths = read_results(study, results), {}, iter(files)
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
        returned = _drawn(read_results(study, results), exhibit)
        if returned is None and (pyplot := sys.modules.get("matplotlib.pyplot")) and pyplot.get_fignums():
            returned = pyplot.gcf()
        if not isinstance(figure := getattr(returned, "figure", None), Figure):
            raise Mistake(f"it returned {type(returned).__name__}: return a matplotlib figure, or its axes")
        for axes in figure.axes:
            if axes.images:
                axes.grid(False)  # which would run through a heat map's cells
        save(figure, files)


def draw_page(study: str, results: Path, exhibit: Exhibit, files: list[Path]) -> None:
    with blaming(exhibit.function):
        if not isinstance(html := _drawn(read_results(study, results), exhibit), str):
            raise Mistake(f"it returned {type(html).__name__}: return a page's HTML, as explorer(rows) does")
    write_text(files[0], html)


def judge_claims(study: str, results: Path, verdicts: Path) -> None:
    read, rows = read_results(study, results), []
    seen = read.for_claims
    for claim in read.study.all("claim"):
        with blaming(claim.reference):
            rows.append({"study": read.study.name, **decide(claim, seen)})
    caveats = list(read.caveats)
    if read.point.values:
        caveats.insert(
            0, f"The verdicts, and all but the sweep's own tables and figure, are for {read.point.label} alone."
        )
    write_json(
        verdicts,
        {
            "question": read.study.declared.question,
            "answer": seen.answer,
            "stamp": read.stamp(),
            "shortfall": read.shortfall,
            "caveats": caveats,
            "claims": rows,
        },
    )
