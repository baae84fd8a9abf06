import logging
import time
from collections.abc import Iterator, Sequence
from datetime import timedelta
from typing import TypeVar

T = TypeVar("T")
log = logging.getLogger(__name__)


def progress(items: Sequence[T], label: str, every_s: float = 30) -> Iterator[T]:
    """Yield the items, and log how far along they are. Lines, unlike bars, survive parallel jobs and log files."""
    start = last = time.monotonic()
    for done, item in enumerate(items, 1):
        yield item
        now = time.monotonic()
        if now - last >= every_s:
            left = timedelta(seconds=round((now - start) / done * (len(items) - done)))
            log.info("%s: %d of %d, %s left", label, done, len(items), left)
            last = now
