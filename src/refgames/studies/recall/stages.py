"""The steps that need torch: a pair trains, and then plays rounds that are drawn apart from its training data.

In training each symbol is a Gumbel-softmax sample, but the end is not sampled. Before each symbol the sender gives a
chance of ending, the receiver scores the candidates after every symbol, and the loss is the exact mean over all places
to end. In evaluation the sender always takes its likeliest choice. The receiver hears nothing after the end symbol,
which counts, so a word of one symbol has the length 2. A message of the full length needs no end.

Two settings govern how the length of messages is learnt. `exploration` rewards doubt about where to end, so that the
receiver learns to read messages of every length. Without it, descriptions stay at full length. And by default the cost
starts only after 30% of the steps. This schedule stretches with `training.steps`, so raising them trains anew.

The unseen objects are those whose values add up to a multiple of `game.values`. The defaults were chosen on the seeds
100 and 101.
"""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, astuple
from pathlib import Path
from typing import Any

import numpy as np
from numpy.random import Generator

from refgames import Input, Results, UserError, method, precheck, progress, step
from refgames.config import expect_shape, is_plug_in, load_plug_in, short_name
from refgames.signalling import (
    CONTROLS,
    Attributes,
    Batch,
    Log,
    OnePair,
    RememberingAgents,
    Rounds,
    World,
    fit,
    has_diverged,
    own_score,
    play,
    ramp,
    remembering_pair,
    seeded,
    write_logs,
)
from refgames.storage import Checkpoints, read_about, read_tensors, write_parquet, write_tensors

from .settings import FeedbackGame, FeedbackRun, Recall, Schedule

_ROUNDS_AT_ONCE = 500


class Objects(Attributes):
    """One in `game.values` is kept from training. No value, or part of an object, is kept from it."""

    is_tested_apart = True

    def __init__(self, game: FeedbackGame) -> None:
        super().__init__(*[game.values] * game.attributes, held_out=game.values)

    def supply(self, held_out: Any) -> float:
        return np.inf  # the settings have checked it

    def draw(self, count: int, rng: Generator, held_out: Any = False, evenly: bool = False) -> np.ndarray:
        """The last attribute is chosen to give the sum its remainder."""
        values = self.values[0]
        objects = rng.integers(1, values, (count, len(self.values)), dtype=np.uint8, endpoint=True)
        remainder = 0 if held_out else rng.integers(1, values, count)
        objects[:, -1] = (remainder - objects[:, :-1].sum(1, dtype=np.int64) - 1) % values + 1
        return objects


class RecallPair:
    """A run's world and agents, which start from weights that its coordinates seed.

    `plug_ins` has the plug-in behind its `memory` or its `world`, if there is one.
    """

    def __init__(
        self,
        run: FeedbackRun,
        game: FeedbackGame,
        agents: RememberingAgents,
        schedule: Schedule,
        plug_ins: Mapping[str, str] = {},
    ) -> None:
        objects = load_plug_in(plug_ins["world"])(game) if "world" in plug_ins else Objects(game)
        memory = load_plug_in(plug_ins["memory"]) if "memory" in plug_ins else run.memory
        self.run, self.schedule = run, schedule
        self.world = World(objects, game.distractors, game.horizon, game.repeat_chance, run.lures)
        with seeded(run.stream("weights")):
            self.pair = remembering_pair(
                self.world,
                memory,
                run.message_length,
                run.symbol_cost,
                agents,
                game.feedback,
                schedule.cost_starts,
                schedule.exploration,
            ).eval()
        self.sender: Any = self.pair.sender
        self.receiver: Any = self.pair.receiver

    @classmethod
    def load(cls, weights: Path, plug_ins: Mapping[str, str] = {}, trained: bool = True) -> "RecallPair":
        about = read_about(weights)
        run, game = FeedbackRun(**about["run"]), FeedbackGame(**about["game"])
        loaded = cls(run, game, RememberingAgents(**about["agents"]), Schedule(**about["schedule"]), plug_ins)
        try:
            if trained:
                loaded.pair.load_state_dict(dict(loaded.pair.named_buffers(recurse=False)) | read_tensors(weights))
        except RuntimeError as error:
            raise UserError(f"{weights} does not fit today's agents: use the code that trained it") from error
        return loaded

    def fit(self, **options: Any) -> Any:
        schedule = self.schedule
        return fit(
            self.pair,
            self.world,
            schedule.steps,
            batch_size=schedule.batch_size,
            learning_rate=lambda done: schedule.learning_rate * (1 - 0.9 * ramp(done, 0.7, 1)),
            rounds=schedule.rounds,
            seed=astuple(self.run),
            **options,
        )

    def play(self, rounds: int, unseen: bool = False) -> Log:
        return play(
            self.pair,
            self.world,
            rounds,
            held_out=unseen,
            controls=CONTROLS | {"deaf": _deaf},
            batch_size=_ROUNDS_AT_ONCE,
            seed=astuple(self.run),
        )._replace(run=self.run)

    def speak(self, target: np.ndarray, past: np.ndarray) -> np.ndarray:
        rounds = Rounds(np.asarray(target)[:, None], np.zeros(len(target), int), np.asarray(past))
        return OnePair(self.pair, self.world).speak([rounds])[0].astype(np.uint8)

    def choose(self, message: np.ndarray, past: np.ndarray, candidates: np.ndarray) -> np.ndarray:
        rounds = Rounds(np.asarray(candidates), np.zeros(len(message), int), np.asarray(past), np.asarray(message))
        return OnePair(self.pair, self.world).choose([rounds])[0]


def _deaf(rounds: Any, _: Generator) -> Rounds:
    """Each message comes from far beyond the horizon."""
    return rounds._replace(messages=np.roll(rounds.messages, len(rounds.messages) // 2, 0))


def _minutes(settings: Recall, run: FeedbackRun, rounds: int) -> float:
    """To train on so many rounds, fitted to the presets."""
    cells = run.message_length + {"none": 0, "attention": 1, "episodic": 1}.get(run.memory, settings.game.horizon / 2)
    return rounds * cells * (settings.agents.hidden + 50) ** 2 * 1.3e-9 / 60


# The schedule stretches with the steps, so a longer training cannot go on from a shorter one.
@step(
    over=lambda grid: {"run": grid},
    key="{run.name}",
    given=lambda settings, run: {
        "schedule": settings.training,
        "world": settings.world and short_name(settings.world),
        "plug_ins": Input(value=settings.plug_ins_of(run.memory)),
    },
    files={"weights": "weights.safetensors", "training_curves": "curves.parquet"},
    steps=lambda training: training.steps,
    minutes=lambda settings, run, training: (
        0.08 + training.steps * (3e-5 + _minutes(settings, run, training.batch_size))
    ),
    memory_mb=lambda training, game: (
        1500 + 6e-6 * training.rounds * (game.horizon + game.distractors + 2) * game.attributes
    ),
    disk_mb=lambda agents: 4e-4 * agents.hidden**2,
)
def train(
    run: FeedbackRun,
    game: FeedbackGame,
    agents: RememberingAgents,
    schedule: Schedule,
    weights: Path,
    training_curves: Path,
    world: str | None = None,
    plug_ins: Mapping[str, str] = {},
    device: str = "cpu",
    checkpoints: Checkpoints | None = None,
) -> None:
    learning = RecallPair(run, game, agents, schedule, plug_ins)
    curve = learning.fit(checkpoints=checkpoints, device=device).drop(columns="accuracy")
    learnt = {name: weight for name, weight in learning.pair.state_dict().items() if "." in name}
    about = {"run": run, "game": game, "agents": agents, "schedule": schedule}
    write_tensors(weights, learnt, about | ({"world": world} if world else {}))
    write_parquet(training_curves, curve.assign(**asdict(run))[[*asdict(run), *curve]])


@step(
    by=[],
    given=lambda settings, grid: {"plug_ins": Input(value=[settings.plug_ins_of(run.memory) for run in grid])},
    files={"records": "records{key}.parquet"},
    minutes=lambda settings, grid: 0.07 + 6 * sum(_minutes(settings, run, settings.eval_rounds) for run in grid),
    disk_mb=lambda grid, eval_rounds, game: 1.5e-6 * len(grid) * eval_rounds * (game.distractors + 3) * game.attributes,
    gpu_speedup=2,
)
def evaluate(
    eval_rounds: int, weights: list[Path], records: Path, plug_ins: list[dict[str, str]], device: str = "cpu"
) -> None:
    """A run that diverged is recorded untrained only."""

    def logs() -> Iterator[Log]:
        for file, code in progress(list(zip(weights, plug_ins, strict=True)), "runs"):
            trained, untrained = (RecallPair.load(file, code, trained) for trained in (True, False))
            if not has_diverged(trained.pair):
                trained.pair.to(device)
                yield from (trained.play(eval_rounds), trained.play(eval_rounds, unseen=True))
            untrained.pair.to(device)
            yield untrained.play(eval_rounds)._replace(trained=False)

    write_logs(records, logs())


@precheck(
    over=lambda world, memories, metrics: {"plug_in": list(filter(is_plug_in, [world or "", *memories, *metrics]))},
    given=lambda settings, plug_in: {
        "run": FeedbackRun("none", max(settings.lures), max(settings.message_lengths), 0, 0),
        "plug_ins": settings.plug_ins_of(short_name(plug_in)),
    },
)
def try_plug_in(
    plug_in: str,
    run: FeedbackRun,
    game: FeedbackGame,
    agents: RememberingAgents,
    plug_ins: dict[str, str],
    metrics: list[str],
) -> None:
    """Tries a world, a memory or a metric: two steps of training, and then some rounds."""
    count = 13  # unlike the other sizes, so that swapped axes show
    first, second = (
        RecallPair(run, game, agents, Schedule(steps=2, rounds=count, batch_size=count), plug_ins) for _ in "12"
    )
    batch, other = (Batch.of(pair.world.draw(count, 0), pair.world) for pair in (first, second))
    if not batch.candidates.equal(other.candidates):
        raise UserError("two calls gave different objects: seed any random numbers that make them")
    if set(first.pair.parameters()) & set(second.pair.parameters()):
        raise UserError("two runs would share weights: build new modules in each call")
    if (recall := first.sender.memory) is not None:
        expect_shape("the sender's memories", recall(batch.past, batch.targets), rounds=count, hidden=agents.hidden)
    if (pointing := first.receiver.memory) is not None:
        prefixes = run.message_length + 1
        read = batch.targets.new_zeros(count, prefixes, agents.hidden)
        scores = pointing(batch.past, read, batch.candidates)
        expect_shape(
            "the receiver's memories", scores, rounds=count, prefixes=prefixes, candidates=game.distractors + 1
        )
    first.fit()
    log = first.play(5 * count, unseen=True)
    if plug_in in metrics:
        own_score(plug_in, log.target, log.message)


@method
def recall_pair(results: Results, **coordinates: Any) -> RecallPair:
    """The run with these coordinates. One that has a single value may be left out."""
    with results.opening(results.job("train", **coordinates)) as trained:
        return RecallPair.load(trained["weights"], trained["plug_ins"])
