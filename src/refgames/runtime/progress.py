"""How far a job has come. Lines, unlike bars, survive parallel jobs and log files."""

import logging
import math
import time
from collections.abc import Callable, Iterator, Sequence
from datetime import timedelta
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T")
Notes = dict[str, str]
"""What a step with `files` may return: how it went, for the provenance."""
log = logging.getLogger(__name__)

_REPORT_EVERY_S, _LOG_EVERY_S = 1, 30


class Progress(NamedTuple):
    label: str
    done: int
    total: int
    seconds_left: int
    loss: float | None = None
    watched: dict[str, float] = {}

    def __str__(self) -> str:
        numbers = {"loss": self.loss} | self.watched
        loss = "".join(f", {name} {number:.3f}" for name, number in numbers.items() if number is not None)
        return f"{self.label}: {self.done:,} of {self.total:,}{loss}, {timedelta(seconds=self.seconds_left)} left"


def progress(items: Sequence[T], label: str, skip: int = 0, loss: Callable[[T], Any] | None = None) -> Iterator[T]:
    """Yields the items after the first `skip`, and reports how far it has come to the log and to `refgames status`.

    `loss` gives an item's loss, or a dict that holds it beside other measures. Each log record carries a `Progress`,
    and most are at the level DEBUG.
    """
    start = reported = logged = time.monotonic()
    for done, item in enumerate(items[skip:], skip + 1):
        yield item
        now = time.monotonic()
        if now - reported >= _REPORT_EVERY_S:
            left = round((now - start) / (done - skip) * (len(items) - done))
            is_due, reported = now - logged >= _LOG_EVERY_S, now
            logged = now if is_due else logged
            level = logging.INFO if is_due else logging.DEBUG
            told = loss(item) if loss else {}
            told = told if isinstance(told, dict) else {"loss": told}
            numbers = {name: float(number) for name, number in told.items() if math.isfinite(number)}  # as JSON allows
            log.log(level, Progress(label, done, len(items), left, numbers.pop("loss", None), numbers))


def with_bar(steps: Iterator[int], total: int, latest: Callable[[int], dict[str, float]]) -> Iterator[int]:
    """Shows a bar to someone who watches a notebook or a terminal. A job, which logs its progress, shows none."""
    if log.isEnabledFor(logging.DEBUG):
        yield from steps
        return
    from tqdm.auto import tqdm

    with tqdm(total=total, unit=" steps", delay=_REPORT_EVERY_S, disable=None) as bar:
        for step in steps:
            yield step
            if bar.update(step + 1 - bar.n):
                bar.set_postfix(latest(step), refresh=False)
