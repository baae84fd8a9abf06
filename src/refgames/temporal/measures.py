"""From a pack's records to its rows of the tidy tables. One log is in memory at a time."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from refgames.metrics.compositionality import bosdis, posdis, topsim
from refgames.metrics.controls import run_controls
from refgames.metrics.repetition import count_by_message, is_repeat, temporality
from refgames.metrics.rows import row_ids
from refgames.storage.frames import write_parquet
from refgames.temporal.names import REPEATING_ENVIRONMENTS
from refgames.temporal.records import Log, read_logs

_SAMPLE_ROUNDS = 20
_TOP_MESSAGES = 3

_KEYS = ["architecture", "loss", "train_env", "repeat_chance", "seed", "eval_env"]
# Each table's columns after the keys, so that it has them even when every run of a pack diverged.
TABLES = {
    "scores": ["accuracy"],
    "usage": ["lag", "uses", "repeats", "messages"],
    "correctness": ["lag", "uses", "right", "messages"],
    "controls": ["lag"],
    "untrained": ["lag", "messages"],
    "top_messages": ["lag", "message", "uses", "objects", "right"],
    "sample_rounds": ["round", "target", "message", "correct"],
}


def measure_pack(horizon: int, records: Path, measures: Path) -> None:
    """Write each of `TABLES` into the folder `measures`."""
    rows: dict[str, list[dict[str, Any]]] = defaultdict(list)
    for log in read_logs(records):
        keys = {**asdict(log.run), "eval_env": log.eval_env}
        for table, row in _measure(log, horizon):
            rows[table].append(keys | row)
    for table, columns in TABLES.items():
        write_parquet(
            measures / f"{table}.parquet",
            pd.DataFrame(rows[table] or None, columns=None if rows[table] else _KEYS + columns),
        )


def _measure(log: Log, horizon: int) -> Iterator[tuple[str, dict[str, Any]]]:
    objects, words = row_ids(log.target), row_ids(log.message)
    uses, right = np.bincount(words), count_by_message(words, log.correct)
    repeats = {lag: count_by_message(words, is_repeat(objects, lag)) for lag in range(1, horizon + 1)}
    if not log.trained:
        yield from (("untrained", {"lag": lag, "messages": int((each == uses).sum())}) for lag, each in repeats.items())
        return

    scores = {metric.__name__: metric(log.target, log.message) for metric in (topsim, posdis, bosdis)}
    scores |= {f"max_m_{lag}": (100 * each / uses).max() for lag, each in repeats.items()}
    scores |= {f"mean_m_{lag}": (100 * each / uses).mean() for lag, each in repeats.items()}
    repeated = 1 - (objects.max() + 1) / len(objects)
    yield "scores", {"accuracy": log.correct.mean(), **scores, "messages": len(uses), "repeated_targets": repeated}

    for lag, each in repeats.items():
        perfect = each == uses
        yield from (("usage", {"lag": lag, **row}) for row in _count(uses, each, "repeats"))
        yield from (("correctness", {"lag": lag, **row}) for row in _count(uses[perfect], right[perfect], "right"))
        if log.correct_shuffled is not None:
            controls = run_controls(objects, words, log.correct, log.correct_shuffled, lag, horizon)
            yield "controls", {"lag": lag, **controls._asdict()}
    if log.eval_env in REPEATING_ENVIRONMENTS:
        yield from (("top_messages", row) for row in _top_messages(log, uses, right, repeats))
    if log.eval_env in ("always_same", "never_same"):
        for number in range(min(_SAMPLE_ROUNDS, len(words))):
            shown = {"target": _spell(log.target[number]), "message": _spell(log.message[number])}
            yield "sample_rounds", {"round": number + 1, **shown, "correct": bool(log.correct[number])}


def _count(uses: np.ndarray, marked: np.ndarray, name: str) -> list[dict[str, int]]:
    """How many messages have each pair of counts."""
    base = uses.max(initial=0) + 1
    pairs, messages = np.unique(uses * base + marked, return_counts=True)
    return [
        {"uses": int(pair // base), name: int(pair % base), "messages": int(count)}
        for pair, count in zip(pairs, messages, strict=True)
    ]


def _top_messages(
    log: Log, uses: np.ndarray, right: np.ndarray, repeats: dict[int, np.ndarray]
) -> list[dict[str, Any]]:
    """The most used messages with M = 100%, each under its shortest such lag."""
    perfect = np.stack([each == uses for each in repeats.values()])
    found = np.flatnonzero(perfect.any(0))
    if not len(found):
        return []
    described = temporality(log.target, log.message, 1)
    return [
        {
            "lag": int(perfect[:, word].argmax()) + 1,
            "message": _spell(described["message"][word]),
            "uses": int(uses[word]),
            "objects": int(described["objects"][word]),
            "right": int(right[word]),
        }
        for word in found[np.argsort(-uses[found], kind="stable")[:_TOP_MESSAGES]]
    ]


def _spell(values: np.ndarray) -> str:
    return " ".join(map(str, values))
