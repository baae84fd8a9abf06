"""All packs' measures, joined into the tidy tables that every table, figure and claim is drawn from."""

import logging
from itertools import product
from pathlib import Path

import pandas as pd

from refgames.storage.frames import read_parquet, write_csv, write_parquet
from refgames.temporal.grid import COORDINATES, Run
from refgames.temporal.names import ENVIRONMENTS

log = logging.getLogger(__name__)


def aggregate_runs(horizon: int, measures: list[Path], curves: list[Path], runs: Path, tables: list[Path]) -> None:
    """Each of `tables` gathers the packs' files of the same name."""
    all_curves = pd.concat(map(read_parquet, curves), ignore_index=True)
    for path in tables:
        write_parquet(path, all_curves if path.stem == "curves" else _gather(measures, path.name))

    grid = all_curves[COORDINATES].drop_duplicates().merge(pd.Series(list(ENVIRONMENTS), name="eval_env"), how="cross")
    scores = _gather(measures, "scores.parquet").set_index([*COORDINATES, "eval_env"])
    by_lag = [f"{kind}_m_{lag}" for kind, lag in product(("max", "mean"), range(1, horizon + 1))]
    columns = ["accuracy", "topsim", "posdis", "bosdis", *by_lag, "messages", "repeated_targets", "message_length"]
    table = scores.reindex(pd.MultiIndex.from_frame(grid), columns=columns).astype(float).reset_index()
    table["diverged"] = table["accuracy"].isna()
    for coordinates in table.loc[table["diverged"], COORDINATES].drop_duplicates().itertuples(index=False):
        log.warning("run %s diverged: its scores are missing", Run(*coordinates).name)
    write_csv(runs, table)


def _gather(folders: list[Path], name: str) -> pd.DataFrame:
    parts = [read_parquet(folder / name) for folder in folders]
    # An empty part has no column types, and would spoil the others'.
    return pd.concat([part for part in parts if len(part)] or parts[:1], ignore_index=True)
