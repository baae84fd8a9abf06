"""Which ways of training give the recall study's words: ten trials of each memory, on a seed that no result uses.

The episodic memory has words with the defaults, so its trials take things away. The others' try what might help.

Each line below is one run of seed 100, with episodic memory, four lures and a cost of 0.05, and with one thing changed.
Seeds differ by a point or two on new objects, so only larger gaps mean anything. The figures are the accuracy on new
objects and on repeats in percent, the symbols for each, the percentage of lag words, and whether the run passes.

- None: 92.0, 100.0, 3.01, 2.00, 99.9, yes
- No cost: 96.7, 100.0, 5.00, 5.00, 79.5, yes
- A cost of 0.01: 97.4, 100.0, 5.00, 2.01, 99.0, yes
- A cost of 0.15: 88.0, 100.0, 2.59, 2.00, 99.7, yes
- `training.cost_starts: 0`: 93.2, 100.0, 3.04, 2.00, 99.6, yes
- `training.exploration: 0`: 97.5, 100.0, 5.00, 2.07, 99.6, yes
- `training.steps: 8000`: 93.9, 100.0, 3.01, 2.00, 100.0, yes
- `agents.estimator: straight_through`: 86.7, 99.5, 4.30, 2.63, 80.1, yes
- `agents.memory_gain: 1`: 91.8, 94.7, 3.00, 2.85, 15.9, no
- `game.feedback: false`: 93.4, 93.0, 3.01, 3.01, 0.0, no
"""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

from measuring import like_a_job

from refgames.signalling.records import read_logs
from refgames.studies.recall.measures import measure_run
from refgames.studies.recall.settings import FeedbackRun, Recall
from refgames.studies.recall.stages import evaluate, train

USUAL = FeedbackRun(memory="episodic", lures=4, message_length=5, symbol_cost=0.05, seed=100)
TAKING_AWAY = (
    {},
    *({"symbol_cost": cost} for cost in (0.0, 0.01, 0.15)),
    {"training.cost_starts": 0},
    {"training.exploration": 0},
    {"training.steps": 8000},
    {"agents.estimator": "straight_through"},
    {"agents.memory_gain": 1},
    {"game.feedback": False},
)
HELPING = (
    {},
    {"symbol_cost": 0.15},
    {"message_length": 2},
    {"agents.memory_gain": 1},
    {"agents.memory_gain": 10},
    {"agents.memory_gain": 30},
    {"agents.hidden": 128},
    {"training.learning_rate": 0.001},
    {"training.learning_rate": 0.01},
    {"training.steps": 8000},
)
TRIALS: dict[str, Any] = {"episodic": TAKING_AWAY, "recurrent": HELPING, "attention": HELPING}


def trial(memory: str, change: dict[str, Any]) -> None:
    run = replace(USUAL, memory=memory, **{key: value for key, value in change.items() if "." not in key})
    nested = {tuple(key.split(".")): value for key, value in change.items() if "." in key}
    settings = Recall.model_validate({section: {key: value} for (section, key), value in nested.items()})
    with tempfile.TemporaryDirectory() as scratch:
        weights, curves, records = (Path(scratch, name) for name in ("weights", "curves", "records"))
        train(run, settings.game, settings.agents, settings.training, weights, curves)
        evaluate(settings.eval_rounds, [weights], records, plug_ins=[{}])
        row = measure_run(settings.game, *read_logs(records, FeedbackRun))["runs"].iloc[0]
    print(
        f"{memory:10} {change or ''!s:42} new {row.accuracy_new:6.1%}, repeats {row.accuracy_repeats:6.1%}, "
        f"symbols {row.length_new:.2f} and {row.length_repeats:.2f}, lag words {row.lag_word_share:6.1%}, "
        f"{'passes' if row.passes_controls else 'fails'}",
        flush=True,
    )


if __name__ == "__main__":
    like_a_job()
    for memory in sys.argv[1:] or TRIALS:
        for change in TRIALS[memory]:
            trial(memory, change)
