"""How `refgames merge` joins the aggregates that are means over agent seeds."""

from pathlib import Path

import numpy as np
import pandas as pd

from refgames import UserError
from refgames.stats.intervals import wilson
from refgames.storage import read_parquet, write_parquet
from refgames.storage.frames import read_csv, write_csv

Counts = list[tuple[int, int]]


def pool_cells(files: list[Path], counts: Counts, pooled: Path) -> None:
    parts = [*map(read_csv, files)]
    cells = _means(parts, counts, files).assign(seeds=sum(part["seeds"] for part in parts))
    cells["accuracy_low"], cells["accuracy_high"] = wilson(cells["accuracy"].to_numpy(), cells["games"].to_numpy())
    within = sum(part["accuracy_seed_sd"].fillna(0) ** 2 * (part["seeds"] - 1) for part in parts)
    between = sum((part["accuracy"] - cells["accuracy"]) ** 2 * part["seeds"] for part in parts)
    write_csv(pooled, cells.assign(accuracy_seed_sd=np.sqrt((within + between) / (cells["seeds"] - 1))))


def pool_weights(files: list[Path], counts: Counts, pooled: Path) -> None:
    write_parquet(pooled, _means([*map(read_parquet, files)], counts, files))


def _means(parts: list[pd.DataFrame], counts: Counts, files: list[Path]) -> pd.DataFrame:
    """The means of the columns from `accuracy` on. The same settings give the same rows, in the same order."""
    for file in (file for file, (seeds, new) in zip(files, counts, strict=True) if seeds != new):
        raise UserError(f"{file} averages over seeds, of which an earlier folder holds some: run it without those")
    means, weights = parts[0].copy(), [seeds for seeds, _ in counts]
    for name in means.loc[:, "accuracy":].columns.drop(["games", "seeds"], errors="ignore"):
        values = np.array([part[name] for part in parts], float)
        is_geometric = name.endswith("perplexity")
        mean = np.average(np.log(values) if is_geometric else values, 0, weights)
        means[name] = np.exp(mean) if is_geometric else mean
    return means
