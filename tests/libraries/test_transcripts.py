import json

import numpy as np
import pandas as pd

from refgames import explorer
from refgames.metrics.transcripts import Transcript, sampled


def test_a_transcript_by_hand():
    targets = np.array([[1, 5], [2, 5], [1, 5], [2, 6]] * 3)
    messages, games = np.c_[targets[:, 0] + 10, [-1] * 12], np.arange(12) // 6
    told = json.loads(Transcript(targets, messages, 2, {"as played": np.arange(12) < 3}, games=games).as_json(9000))
    assert [row[3] for row in told["rounds"]] == [None, None, 0, None, 2, 1, None, None, 6, None, 8, 7]
    assert told["words"] == {"0": ["11", 6, 1, ["1 5"], [0, 4], [2]], "1": ["12", 6, 2, ["2 5", "2 6"], [0, 0], [1]]}
    assert told["positions"] == [[], []]  # no symbol is used for three objects


def test_what_a_symbol_tells_by_hand():
    targets = np.array([[1, 5], [1, 6], [1, 7], [2, 7], [2, 5], [2, 5]] * 2)
    told = json.loads(Transcript(targets, targets[:, :1] + 10, 2).as_json(9000))
    # The value 6 has a sixth of all rounds, and a third of those of the symbol 11: a fifth of the way to all.
    assert told["positions"] == [[["11", 6, [["1", 100], ["6", 20]]]]]


def test_a_sample_has_every_architecture_under_every_training():
    names = ["architecture", "chance", "loss", "train_env"]
    grid = pd.MultiIndex.from_product([range(4), range(3), range(2), range(2)], names=names).to_frame(index=False)
    kept = sampled(grid.assign(transcript="x" * 230_000))
    assert [len(kept), *(len(kept.groupby(["architecture", name])) for name in names[2:])] == [13, 8, 8]


def test_a_long_log_is_cut_and_still_counted_whole():
    targets = np.random.default_rng(0).integers(9, size=(5000, 8))
    text = Transcript(targets, targets[:, :2], 8, symbol=lambda code: f"<{code}>").as_json(20_000)
    told = json.loads(text)
    assert (10_000 < len(text) <= 20_000, "<" in text, told["total"]) == (True, False, 5000)
    assert told["words"][str(told["rounds"][0][1])][1] == (targets[:, :2] == targets[0, :2]).all(1).sum()


def test_a_page_stays_small_however_large_the_grid():
    grid = pd.MultiIndex.from_product([range(40), range(10), ["a", "b"]], names=["size", "seed", "eval_env"])
    table = grid.to_frame(index=False).assign(transcript=json.dumps("x" * 100_000))
    kept = sampled(table)
    assert (set(kept["seed"]), set(kept.groupby("size").size())) == ({0}, {2})
    assert set(sampled(table.query("size < 4"))["seed"]) == {0, 1, 2}
    page = explorer(table)
    assert (len(page) < 3.1e6, "14 of 400 runs" in page) == (True, True)
    page = explorer(table.assign(size=0, seed=0, eval_env="a", epoch=range(800)))
    assert (len(page) < 3.1e6, "29 of 800 logs" in page, '"epoch": "799"' in page) == (True, True, True)


def test_logs_that_nothing_tells_apart_are_numbered():
    assert '"run": "seed 0 (2)"' in explorer(pd.concat([pd.DataFrame({"seed": [0], "transcript": "{}"})] * 2))
