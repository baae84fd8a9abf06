"""topsim, posdis and bosdis against emlangkit."""

import math
import time

import numpy as np
from emlangkit.metrics import compute_bosdis, compute_posdis, compute_topographic_similarity
from measuring import like_a_job, report, side_by_side

from refgames.metrics import bosdis, posdis, topsim

ROUNDS = 4000


def language(rounds: int) -> tuple[np.ndarray, np.ndarray]:
    """Of the published sizes, and partly compositional. It has no symbol 0, which emlangkit's bosdis passes over."""
    rng = np.random.default_rng(0)
    meanings = rng.integers(1, 9, (rounds, 8))
    return meanings, 1 + (3 * meanings[:, :5] + rng.integers(0, 6, (rounds, 5))) % 25


if __name__ == "__main__":
    like_a_job()
    meanings, messages = language(ROUNDS)
    start = time.perf_counter()
    expected = [
        compute_topographic_similarity(messages, meanings)[0],
        compute_posdis(messages, meanings),
        compute_bosdis(messages, meanings),
    ]
    theirs = time.perf_counter() - start

    def ours() -> list[float]:
        return [metric(meanings, messages) for metric in (topsim, posdis, bosdis)]

    np.testing.assert_allclose(ours(), expected, atol=1e-6)
    pairs = np.zeros(math.comb(ROUNDS, 2), np.uint8)
    # The least that an exact topsim must do: compare each attribute and each position once for every pair.
    taken, floor = side_by_side(ours, lambda: [np.not_equal(pairs, 1) for _ in range(8 + 5)], turns=9)
    detail = f"{taken * 1e3:.0f} ms against {theirs:.1f} s; {taken / floor:.1f}× the floor of {floor * 1e3:.1f} ms"
    report("topsim, posdis and bosdis, against emlangkit", theirs / taken, "×", detail, at_least=100)
