"""How `refgames merge` joins the aggregates that are means over agent seeds."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import gmean

from refgames import UserError
from refgames.stats.intervals import wilson
from refgames.storage.frames import read_csv, read_parquet, write_csv, write_parquet

Counts = list[tuple[int, int]]
"""For each file, how many seeds it has, and how many of those no earlier file has."""


def pool_cells(files: list[Path], counts: Counts, pooled: Path) -> None:
    parts = [*map(read_csv, files)]
    cells = _means(parts, counts, files).assign(seeds=sum(part["seeds"] for part in parts))
    cells["accuracy_low"], cells["accuracy_high"] = wilson(cells["accuracy"], cells["games"])
    within = sum(part["accuracy_seed_sd"].fillna(0) ** 2 * (part["seeds"] - 1) for part in parts)
    between = sum((part["accuracy"] - cells["accuracy"]) ** 2 * part["seeds"] for part in parts)
    write_csv(pooled, cells.assign(accuracy_seed_sd=np.sqrt((within + between) / (cells["seeds"] - 1))))


def pool_weights(files: list[Path], counts: Counts, pooled: Path) -> None:
    write_parquet(pooled, _means([*map(read_parquet, files)], counts, files))


def _means(parts: list[pd.DataFrame], counts: Counts, files: list[Path]) -> pd.DataFrame:
    """The means of the columns from `accuracy` on. The same settings give the same rows, in the same order."""
    for file, (seeds, new) in zip(files, counts, strict=True):
        if seeds != new:
            raise UserError(f"{file} averages over seeds, of which an earlier folder holds some: run it without those")
    means, weights = parts[0].copy(), [seeds for seeds, _ in counts]
    for name in means.loc[:, "accuracy":].columns.drop(["games", "seeds"], errors="ignore"):
        average = gmean if name.endswith("perplexity") else np.average
        means[name] = average(np.column_stack([part[name] for part in parts]), axis=1, weights=weights)
    return means
