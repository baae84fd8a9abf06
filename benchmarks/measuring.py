"""Timing, and the lines that `make bench` prints.

The benchmarks run the workflow's own code on one thread. Those of packed training, of the metrics and of transformers'
searches first check that the two sides agree. The "tuned" plain modules use fused Adam, which updates all weights in
one pass, and they go through `torch.compile` where that is faster.

The floor is the time that no program could beat: that of the multiplications alone, at the core's speed on a large
matrix product. For the metrics, it is one comparison of each attribute and position for every pair of rounds.
"""

import statistics
import time
from collections.abc import Callable
from functools import cache

from refgames.jobs.runner import keep_freed_memory
from refgames.signalling.settings import Run
from refgames.studies.temporal.settings import Temporal


def like_a_job() -> None:
    """Both sides of every comparison get the settings that the workflow's jobs have."""
    import torch  # not at the top, since topsim's memory is measured without it, as in the workflow

    keep_freed_memory()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    torch.manual_seed(0)


def one_pack_each(settings: Temporal) -> list[list[Run]]:
    return list({runs[0].architecture: runs for runs in settings.packs}.values())


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def side_by_side(*works: Callable[[], object], turns: int) -> list[float]:
    """The median time of each, taking turns, so that a busy moment falls on all alike."""
    return [
        statistics.median(own) for own in zip(*([seconds(work) for work in works] for _ in range(turns)), strict=True)
    ]


@cache
def peak_flops() -> float:
    """Of this core, on a matrix product that fits its cache."""
    import torch

    a, b, out = torch.randn(3, 768, 768)
    return 2 * 768**3 / min(seconds(lambda: torch.mm(a, b, out=out)) for _ in range(20))


def report(
    work: str, value: float, unit: str, detail: str = "", at_least: float | None = None, at_most: float | None = None
) -> None:
    verdict = ""
    if at_least is not None:
        verdict = f"{'meets' if value >= at_least else 'MISSES'} at least {at_least:g}{unit}"
    if at_most is not None:
        verdict = f"{'meets' if value <= at_most else 'MISSES'} at most {at_most:g}{unit}"
    print(f"{work:52} {value:8.2f}{unit:4} {verdict:24} {detail}", flush=True)
