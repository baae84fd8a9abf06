"""The stage that joins the rows of a study's jobs into its tables, over all points of a sweep."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from refgames.config.plugins import blaming
from refgames.config.sweeps import POINT, label_of
from refgames.config.values import plain
from refgames.report.table import inert
from refgames.storage.frames import read_parquet, stacked, write_csv, write_parquet
from refgames.study.rows import check_together, refuse_column, rows_of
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
