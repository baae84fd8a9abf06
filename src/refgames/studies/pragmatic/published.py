"""The values in the tables of Werkhoven's thesis."""

import csv
from functools import cache
from pathlib import Path

from .grid import Method


@cache
def published() -> dict[tuple[str, Method], dict[str, str]]:
    """A row for each difficulty and decoder setting, under the names of our cells' columns."""
    rows = {}
    for row in csv.DictReader(Path(__file__).with_suffix(".csv").read_text(encoding="utf-8").splitlines()):
        options = (int(row["groups"]), float(row["penalty"])) if row["groups"] else ()
        rows[row["difficulty"], Method(row["decoder"], int(row["samples"]), *options)] = row
    return rows
