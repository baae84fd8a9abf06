"""From each pack's records to its measures, and from those to the tidy tables that all else is drawn from.

runs.csv has a row per run and evaluation environment, and snapshots.csv the same for each `epoch`. In a sweep they
start with a column for each swept setting. The other columns:

- `architecture, loss, train_env, repeat_chance, seed, eval_env`: Which run this is, and where it was evaluated.
- `accuracy`: The share of rounds won, from 0 to 1.
- `topsim, posdis, bosdis`: How compositional the language is. They are empty where undefined, as when all messages are
  the same.
- `max_m_1 …`, `mean_m_1 …`: The largest and the mean M over messages at each lag, from 0 to 100.
- `messages`, `repeated_targets`: Distinct messages, and the share of rounds whose target appeared before.
- `message_length`: The mean length of a message, up to and including its first symbol 0.
- A user's metrics, each under its name.
- `diverged`: Whether its loss stopped being a finite number. Such a run has no scores, is left out of every table, and
  is named on the page.
"""

import logging
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pandas as pd

from refgames.config import short_name
from refgames.jobs.receipts import trace
from refgames.metrics import Talk, sampled
from refgames.metrics.parts import weigh_parts
from refgames.signalling import Log, lag_controls, own_score, read_logs, scores, transcript
from refgames.signalling.settings import COORDINATES, Run
from refgames.storage import read_json, read_parquet, stacked, write_json, write_parquet

from .published import COMPOSITIONALITY
from .settings import CONTROLS, Row

logger = logging.getLogger(__name__)

_SAMPLE_ROUNDS = 20
_TOP_MESSAGES = 3
KEYS = [*COORDINATES, "eval_env"]
# The columns that are read from each table, after the keys. It has those even when every run of a pack diverged.
TABLES = {
    "scores": ["accuracy"],
    "usage": ["lag", "uses", "repeats", "messages"],
    "correctness": ["lag", "uses", "right", "messages"],
    "controls": ["lag"],
    "any_lag": ["passes"],
    "any_part": ["passes"],
    "descriptions": ["share", *COMPOSITIONALITY],
    "untrained": ["lag", "messages"],
    "top_messages": ["lag", "message", "uses", "objects", "right"],
    "transcripts": ["transcript"],
    "sample_rounds": ["round", "target", "message", "correct"],
}


def measure_pack(horizon: int, records: Path, measures: Path, metrics: list[str]) -> None:
    """Write each of `TABLES` into the folder `measures`. One log is in memory at a time."""
    rows = defaultdict(list)
    first_seed = None
    for log in read_logs(records, Run):
        keys = asdict(log.run) | {"eval_env": log.eval_env}
        first_seed = log.run.seed if first_seed is None else first_seed
        if log.trained and log.run.seed == first_seed:
            rows["transcripts"].append(keys | transcript(log, horizon))
        for table, row in _measure(log, horizon, metrics):
            rows[table].append(keys | row)
    for table, columns in TABLES.items():
        frame = pd.DataFrame(rows[table], columns=None if rows[table] else KEYS + columns)
        write_parquet(measures / f"{table}.parquet", frame)


def _measure(log: Log, horizon: int, metrics: list[str]) -> Iterator[tuple[str, Row]]:
    """Yields each row that one log gives, with the name of its table."""
    talk, lags = Talk(log.target, log.message), range(1, horizon + 1)
    if not log.trained:
        for lag in lags:
            yield "untrained", {"lag": lag, "messages": talk.is_perfect(lag).sum()}
        return

    uses, right = talk.uses, talk.count(log.correct)
    row = scores(log, every_round=True)
    row |= {short_name(metric): own_score(metric, log.target, log.message) for metric in metrics}
    for lag in lags:
        m, perfect = talk.m(lag), talk.is_perfect(lag)
        row |= {f"max_m_{lag}": m.max(), f"mean_m_{lag}": m.mean()}
        yield from _counts("usage", lag, uses, talk.count(talk.is_repeat(lag)))
        yield from _counts("correctness", lag, uses[perfect], right[perfect])
    row["repeated_targets"] = 1 - (talk.objects.max() + 1) / len(talk.objects)
    row["message_length"] = log._replace(end_symbol=True).lengths.mean()  # which `length_penalty` is meant to lower
    yield "scores", row

    if log.correct_shuffled is not None:
        for control in lag_controls(log, horizon).to_dict("records"):
            yield "controls", control
        for table, weigh in (("any_lag", Talk.weigh_any_lag), ("any_part", weigh_parts)):
            evidence = weigh(talk, horizon, log.correct, log.correct_shuffled)
            yield table, evidence._asdict() | {"passes": evidence.passes}
        for word, lag in talk.most_used_temporal(horizon, _TOP_MESSAGES):
            message = _spell(log.message[talk.words == word][0])
            yield _row("top_messages", lag, message, uses[word], talk.meanings[word], right[word])
    if log.eval_env == "trg":  # the scores of the rounds that are left without the temporal messages
        left = ~np.any([talk.is_perfect(lag) for lag in lags], 0)[talk.words]
        found = scores(log._replace(target=log.target[left], message=log.message[left]), every_round=True)
        yield _row("descriptions", left.mean(), *map(found.get, COMPOSITIONALITY))
    if log.eval_env in ("always_same", "never_same"):
        for number, target in enumerate(log.target[:_SAMPLE_ROUNDS]):
            yield _row("sample_rounds", number + 1, _spell(target), _spell(log.message[number]), log.correct[number])


def _row(table: str, *values: object) -> tuple[str, Row]:
    """Names the values, which stand in the order of `TABLES`."""
    return table, dict(zip(TABLES[table], values, strict=True))


def _counts(table: str, lag: int, uses: np.ndarray, marked: np.ndarray) -> Iterator[tuple[str, Row]]:
    """Yields how many messages have each pair of counts."""
    base = uses.max(initial=0) + 1
    for pair, messages in zip(*np.unique(uses * base + marked, return_counts=True), strict=True):
        yield _row(table, lag, *divmod(pair, base), messages)


def _spell(values: np.ndarray) -> str:
    return " ".join(map(str, values))


def runs_in(table: pd.DataFrame) -> list[Run]:
    """The runs that a table has rows of."""
    return [Run(**run) for run in table[COORDINATES].drop_duplicates().to_dict("records")]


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
    packs = dict(zip(lengths, np.split(np.array(measures), len(lengths)), strict=True))
    curves = stacked(list(map(read_parquet, training_curves)))
    grid = curves[COORDINATES].drop_duplicates().merge(pd.Series(environments, name="eval_env"), "cross")

    def gathered(name: str, epoch: int) -> pd.DataFrame:
        """One table of every pack. In `runs`, one that diverged has rows without scores."""
        if name != "runs":
            return stacked([read_parquet(pack / f"{name}.parquet") for pack in packs[epoch]])
        rows = grid.merge(gathered("scores", epoch).astype(grid.dtypes), "left")
        rows = grid.join(rows.reindex(columns=columns).astype(float))
        return rows.assign(diverged=rows["accuracy"].isna())

    def over_epochs(name: str, epochs: list[int]) -> pd.DataFrame:
        return stacked([gathered(name, epoch).assign(epoch=epoch) for epoch in epochs])

    *earlier, last = lengths
    found = {name: gathered(name, last) for name in ("runs", *TABLES) if name != "scores"}
    for run in runs_in(found["runs"].query("diverged")):
        logger.warning("run %s diverged: its scores are missing", run.name)
    if snapshots := sorted(snapshots):
        found["snapshots"] = over_epochs("runs", snapshots)[[*KEYS, "epoch", *columns, "diverged"]]
        found |= {f"snapshot_{name}": over_epochs(name, snapshots) for name in CONTROLS}
    told = over_epochs("transcripts", [last, *earlier])
    told = sampled(told[told["seed"] == grid["seed"].min()])
    return found | {"curves": curves, "transcripts": told.reset_index(drop=True)}


def tally_compute(tables: list[Path], results: Path, compute: Path) -> None:
    """What the jobs behind these tables ran on, and for how long. A job that resumed counts its last attempt alone."""
    jobs = trace(results, tables)
    for job in jobs:
        job |= {kind: [job["environment"][kind]] for kind in ("cpu", "gpu")}
        job["training_seconds"] = job["seconds"] if job["job"].startswith("train_pack ") else 0
    write_json(compute, _total(jobs))


def pool_compute(files: list[Path], _: object, pooled: Path) -> None:
    """Joins the tallies of results that are merged."""
    write_json(pooled, _total(list(map(read_json, files))))


def _total(parts: list[Row]) -> Row:
    """All the hardware of some jobs or tallies, the sums of their times, and the most that any of them took."""
    total: Row = {kind: sorted({name for part in parts for name in part[kind] if name}) for kind in ("cpu", "gpu")}
    for key in ("training_seconds", "seconds", "cpu_seconds"):
        total[key] = sum(part[key] for part in parts)
    for key in ("threads", "peak_memory_mb"):
        total[key] = max((part[key] for part in parts if part[key] is not None), default=None)
    return total
