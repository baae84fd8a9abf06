"""The stages that draw a study's tables, figures and pages, and judge its claims."""

import sys
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pandas as pd

from refgames.config.plugins import blaming
from refgames.jobs.passing import packed, unpacked
from refgames.report.ledger import decide
from refgames.report.results import Results, read_results
from refgames.report.table import Table
from refgames.runtime.errors import Mistake
from refgames.storage.files import write_json, write_text
from refgames.study.exhibits import Exhibit
from refgames.study.grids import flattened
from refgames.study.rows import with_index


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
