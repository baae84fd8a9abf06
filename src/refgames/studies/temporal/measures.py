"""From each pack's records to its measures, and from those to the tidy tables that all else is drawn from."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from refgames.config import short_name
from refgames.jobs.receipts import trace
from refgames.metrics import Talk, sampled
from refgames.metrics.parts import AnyPart, weigh_parts
from refgames.metrics.repetition import AnyLag
from refgames.signalling import Log, lag_controls, own_score, read_logs, scores, transcript
from refgames.signalling.settings import COORDINATES, Run
from refgames.storage import read_parquet, stacked, write_parquet
from refgames.storage.files import read_json, write_json

from .settings import CONTROLS

logger = logging.getLogger(__name__)

_SAMPLE_ROUNDS = 20
_TOP_MESSAGES = 3
KEYS = [*COORDINATES, "eval_env"]
# Each table's columns after the keys, so that it has them even when every run of a pack diverged.
TABLES = {
    "scores": ["accuracy"],
    "usage": ["lag", "uses", "repeats", "messages"],
    "correctness": ["lag", "uses", "right", "messages"],
    "controls": ["lag"],
    "any_lag": [*AnyLag._fields, "passes"],
    "any_part": [*AnyPart._fields, "passes"],
    "descriptions": ["share", "topsim", "posdis", "bosdis"],
    "untrained": ["lag", "messages"],
    "top_messages": ["lag", "message", "uses", "objects", "right"],
    "transcripts": ["transcript"],
    "sample_rounds": ["round", "target", "message", "correct"],
}


def measure_pack(horizon: int, records: Path, measures: Path, metrics: Sequence[str]) -> None:
    """Write each of `TABLES` into the folder `measures`. One log is in memory at a time."""
    rows: dict[str, list[dict[str, Any]]] = defaultdict(list)
    first_seed = None
    for log in read_logs(records, Run):
        keys = {**asdict(log.run), "eval_env": log.eval_env}
        first_seed = log.run.seed if first_seed is None else first_seed
        if log.trained and log.run.seed == first_seed:
            rows["transcripts"].append(keys | transcript(log, horizon))
        for table, row in _measure(log, horizon, metrics):
            rows[table].append(keys | row)
    for table, columns in TABLES.items():
        frame = pd.DataFrame(rows[table]) if rows[table] else pd.DataFrame(columns=KEYS + columns)
        write_parquet(measures / f"{table}.parquet", frame)


def _measure(log: Log, horizon: int, metrics: Sequence[str]) -> Iterator[tuple[str, dict[str, Any]]]:
    talk, lags = Talk(log.target, log.message), range(1, horizon + 1)
    if not log.trained:
        yield from (("untrained", {"lag": lag, "messages": int(talk.is_perfect(lag).sum())}) for lag in lags)
        return

    uses, right = talk.uses, talk.count(log.correct)
    row = scores(log, every_round=True)
    row |= {short_name(metric): own_score(metric, log.target, log.message) for metric in metrics}
    row |= {f"max_m_{lag}": talk.m(lag).max() for lag in lags}
    row |= {f"mean_m_{lag}": talk.m(lag).mean() for lag in lags}
    row["repeated_targets"] = 1 - (talk.objects.max() + 1) / len(talk.objects)
    row["message_length"] = log._replace(end_symbol=True).lengths.mean()  # which `length_penalty` is meant to lower
    yield "scores", row

    for lag in lags:
        perfect, repeats = talk.is_perfect(lag), talk.count(talk.is_repeat(lag))
        yield from (("usage", {"lag": lag, **row}) for row in _count(uses, repeats, "repeats"))
        yield from (("correctness", {"lag": lag, **row}) for row in _count(uses[perfect], right[perfect], "right"))
    if log.correct_shuffled is not None:
        yield from (("controls", row) for row in lag_controls(log, horizon).to_dict("records"))
        any_lag = talk.weigh_any_lag(horizon, log.correct, log.correct_shuffled)
        yield "any_lag", any_lag._asdict() | {"passes": any_lag.passes}
        any_part = weigh_parts(talk, horizon, log.correct, log.correct_shuffled)
        yield "any_part", any_part._asdict() | {"passes": any_part.passes}
        for word, lag in talk.most_used_temporal(horizon, _TOP_MESSAGES):
            counts = {"uses": int(uses[word]), "objects": int(talk.meanings[word]), "right": int(right[word])}
            yield "top_messages", {"lag": lag, "message": _spell(log.message[talk.words == word][0]), **counts}
    if log.eval_env == "trg":
        yield "descriptions", _descriptions(log, ~np.any([talk.is_perfect(lag) for lag in lags], 0)[talk.words])
    if log.eval_env in ("always_same", "never_same"):
        for number, target in enumerate(log.target[:_SAMPLE_ROUNDS]):
            shown = {"target": _spell(target), "message": _spell(log.message[number])}
            yield "sample_rounds", {"round": number + 1, **shown, "correct": bool(log.correct[number])}


def _descriptions(log: Log, rounds: np.ndarray) -> dict[str, float]:
    """The scores of the rounds that are left without the temporal messages, and their share."""
    found = scores(log._replace(target=log.target[rounds], message=log.message[rounds]), every_round=True)
    return {name: found.get(name, rounds.mean()) for name in TABLES["descriptions"]}


def _count(uses: np.ndarray, marked: np.ndarray, name: str) -> list[dict[str, int]]:
    """How many messages have each pair of counts."""
    base = uses.max(initial=0) + 1
    pairs, messages = np.unique(uses * base + marked, return_counts=True)
    return [
        {"uses": int(pair // base), name: int(pair % base), "messages": int(count)}
        for pair, count in zip(pairs, messages, strict=True)
    ]


def _spell(values: np.ndarray) -> str:
    return " ".join(map(str, values))


def aggregate_runs(
    environments: list[str],
    columns: list[str],
    lengths: list[int],
    snapshots: list[int],
    measures: list[Path],
    training_curves: list[Path],
) -> dict[str, pd.DataFrame]:
    """Gather the packs' files of each name, and turn their scores into `columns` for each run and environment.

    `measures` are of every pack after each of the `lengths` in turn.
    """
    packs = {
        length: list(part) for length, part in zip(lengths, np.split(np.array(measures), len(lengths)), strict=True)
    }
    found = {name: _gathered(packs[lengths[-1]], name) for name in TABLES if name not in ("scores", "transcripts")}
    found["curves"] = stacked([*map(read_parquet, training_curves)])
    grid = found["curves"][COORDINATES].drop_duplicates().merge(pd.Series(environments, name="eval_env"), how="cross")

    def scored(length: int) -> pd.DataFrame:
        """A run that diverged has no scores."""
        rows = grid.merge(_gathered(packs[length], "scores").astype(grid.dtypes), "left")
        rows = grid.join(rows.reindex(columns=columns).astype(float))
        return rows.assign(diverged=rows["accuracy"].isna())

    found["runs"] = runs = scored(lengths[-1])
    for coordinates in runs.loc[runs["diverged"], COORDINATES].drop_duplicates().itertuples(index=False):
        logger.warning("run %s diverged: its scores are missing", Run(*coordinates).name)
    if snapshots := sorted(snapshots):
        found["snapshots"] = stacked([scored(at).assign(epoch=at) for at in snapshots])[
            [*KEYS, "epoch", *columns, "diverged"]
        ]
        for name in CONTROLS:
            found[f"snapshot_{name}"] = stacked([_gathered(packs[at], name).assign(epoch=at) for at in snapshots])
    told = stacked(
        [_gathered(packs[at], "transcripts").assign(epoch=at) for at in dict.fromkeys([lengths[-1], *lengths])]
    )
    return found | {"transcripts": sampled(told[told["seed"] == grid["seed"].min()]).reset_index(drop=True)}


def _gathered(packs: list[Path], name: str) -> pd.DataFrame:
    return stacked([read_parquet(pack / f"{name}.parquet") for pack in packs])


def tally_compute(tables: list[Path], results: Path, compute: Path) -> None:
    """What the jobs behind these tables ran on, and for how long. A job that resumed counts its last attempt alone."""
    jobs = trace(results, tables)
    hardware = {kind: sorted({job["environment"][kind] for job in jobs} - {None}) for kind in ("cpu", "gpu")}
    totals = {
        "training_seconds": sum(job["seconds"] for job in jobs if job["job"].startswith("train_pack ")),
        **{key: sum(job[key] for job in jobs) for key in ("seconds", "cpu_seconds")},
        **{key: max((job[key] for job in jobs), default=None) for key in ("threads", "peak_memory_mb")},
    }
    write_json(compute, hardware | totals)


def pool_compute(files: list[Path], _: object, pooled: Path) -> None:
    used, joined = [*map(read_json, files)], dict[str, Any]()
    for key in used[0]:
        values = [tally[key] for tally in used if tally[key] is not None]
        if key in ("cpu", "gpu"):
            joined[key] = sorted({name for names in values for name in names})
        else:
            joined[key] = sum(values) if key.endswith("seconds") else max(values, default=None)
    write_json(pooled, joined)
