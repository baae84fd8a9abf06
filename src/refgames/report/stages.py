"""The stages that every study has: joining the tables of a sweep's points, saving its settings, and drawing."""

import pkgutil
import sys
from collections import defaultdict
from contextlib import nullcontext
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pandas as pd

from refgames.config.plugins import blaming
from refgames.config.sweeps import POINT, label_of, with_values
from refgames.config.values import plain
from refgames.jobs.fingerprint import fingerprint
from refgames.jobs.modules import is_ours
from refgames.jobs.opened import PRESENCE
from refgames.jobs.receipts import all_receipts, trace
from refgames.report.ledger import decide
from refgames.report.table import Table, inert
from refgames.runtime.errors import Mistake, UserError
from refgames.storage.files import checksum, write_json, write_text
from refgames.storage.frames import read_parquet, stacked, write_csv, write_parquet
from refgames.study.declarations import SUMMARY, Exhibit
from refgames.study.loading import SAVED_SETTINGS, SOURCES, load_study
from refgames.study.rows import check_together, rows_of, with_index


def join_points(points: list[dict[str, Any]], parts: list[Path], joined: list[Path], study: str = "") -> None:
    """Each output joins the files of its stem: the `parts`, or what they hold. A CSV has a column for each axis."""
    files = [(file, at) for part, at in zip(parts, points, strict=True) for file in (*part.glob("*"), part)]
    for stem in dict.fromkeys(path.stem for path in joined):
        own = [(file, at) for file, at in files if file.stem == stem and file.is_file()]
        jobs, tables = zip(*(_rows_in(study, file, bool(at)) for file, at in own), strict=True)
        check_together(jobs, tables)
        for path in (path for path in joined if path.stem == stem):
            table = stacked(
                [_at_point(rows, at, path.suffix == ".csv") for rows, (_, at) in zip(tables, own, strict=True)]
            )
            if path.suffix == ".csv":
                for name in table.select_dtypes(exclude=["number", "bool"]):
                    table[name] = table[name].map(inert)
                write_csv(path, table.rename(columns=inert))
            else:
                write_parquet(path, table)


def _rows_in(study: str, file: Path, is_swept: bool) -> tuple[str, pd.DataFrame]:
    """The name of the job that wrote the file, and its rows."""
    if file.suffix == ".parquet":
        return str(file), read_parquet(file)
    from refgames.storage.tensors import read_object  # and so torch, which our own tables do without

    pkgutil.resolve_name(study)  # before any of its other modules, as in a step
    stored = read_object(file)
    job = f"{file.stem} at {label_of(plain(stored['coordinates']))}" if stored["coordinates"] else file.stem
    with blaming(job):
        return job, rows_of(stored["value"], stored["coordinates"], is_swept)


def _at_point(rows: pd.DataFrame, at: dict[str, Any], with_axes: bool) -> pd.DataFrame:
    first = {axis: value for axis, value in at.items() if with_axes and axis not in rows} | {POINT: label_of(at)}
    return rows.assign(**first)[[*first, *rows]] if at else rows


def save_settings(
    name: str, preset: str, study: str, settings: dict[str, Any], axes: dict[str, Any], file: Path, given: str = ""
) -> None:
    """It follows a study's new aggregates, so here all that was drawn from the old ones goes."""
    results = file.parents[2]
    drawn = [Path(path) for each in all_receipts(results) if str(file) in each["inputs"] for path in each["outputs"]]
    for old in [*drawn, *(results / each for each in SUMMARY)]:
        old.unlink(missing_ok=True)
    saved = {"name": name, "preset": preset, "study": study, "settings": with_values(settings, axes), "given": given}
    numerics = _numerics(results, [*{*file.parents[1].rglob("*")} - {file}])
    write_json(file, saved | {"numerics": numerics, "sha256": checksums(file.parents[1])})


def checksums(folder: Path) -> dict[str, str]:
    """Of a study's aggregates. Saved with its settings, they show that the two belong together."""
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
    return {step: fingerprint(sorted(own)) for step, own in found.items()}


def _read(study: str, results: Path) -> Any:
    loaded = load_study(study)
    pkgutil.resolve_name(loaded.reference)  # before any of its other modules, as in a step
    return loaded.results(results / loaded.name)


def _blamed(function: str) -> Any:
    return nullcontext() if is_ours(function.partition(":")[0]) else blaming(function)


def write_tables(study: str, results: Path, exhibits: list[Exhibit], files: list[Path], for_page: Path) -> None:
    """`files` are the paths of each exhibit in turn."""
    read, shown, paths = _read(study, results), {}, iter(files)
    for exhibit in exhibits:
        with _blamed(exhibit.function):
            table = _as_table(read.call(exhibit.function, **exhibit.arguments), read)
        printed = table.printed(exhibit.number, exhibit.caption, read.stamp_of(exhibit.whole_sweep))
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
    labels += [axis for step in results.steps.values() for axis in step.axes]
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
    with styled(read_style(str(style)) if style else None), _blamed(exhibit.function):
        returned = _read(study, results).call(exhibit.function, **exhibit.arguments)
        if returned is None and (pyplot := sys.modules.get("matplotlib.pyplot")) and pyplot.get_fignums():
            returned = pyplot.gcf()
        if not isinstance(figure := getattr(returned, "figure", None), Figure):
            raise Mistake(f"it returned {type(returned).__name__}: return a matplotlib figure, or its axes")
        for axes in (axes for axes in figure.axes if axes.images):
            axes.grid(False)  # which would run through a heat map's cells
        save(figure, files)


def draw_page(study: str, results: Path, exhibit: Exhibit, files: list[Path]) -> None:
    with _blamed(exhibit.function):
        if not isinstance(html := _read(study, results).call(exhibit.function, **exhibit.arguments), str):
            raise Mistake(f"it returned {type(html).__name__}: return a page's HTML, as explorer(rows) does")
    write_text(files[0], html)


def judge_claims(study: str, results: Path, verdicts: Path) -> None:
    read, rows = _read(study, results), []
    seen = read.for_claims()
    for claim in read.study.all("claim"):
        with _blamed(claim.reference):
            rows.append({"study": read.study.name, **decide(claim, seen)})
    summary = {"stamp": read.stamp, "answer": seen.answer, "shortfall": read.shortfall}
    write_json(verdicts, {**summary, "caveats": read.caveats, "claims": rows})
