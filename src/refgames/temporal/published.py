"""The values in the tables of Lipinski et al."""

import csv
from functools import cache
from pathlib import Path

HEADLINE_LAG = 4
"""The lag of the paper's main tables."""


def published(table: int | None, row: str, column: object) -> float | None:
    """A row is its coordinates, joined by spaces. In a table of pairs, row and column are the two, in sorted order."""
    return _values().get((str(table), row, str(column)))


@cache
def _values() -> dict[tuple[str, str, str], float]:
    lines = Path(__file__).with_suffix(".csv").read_text(encoding="utf-8").splitlines()
    return {(table, row, column): float(value) for table, row, column, value in csv.reader(lines[1:])}
