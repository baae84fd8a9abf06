"""The jobs that need torch: a pair trains, and then plays rounds that are drawn apart from its training data."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, astuple
from pathlib import Path
from typing import Any

import numpy as np
from numpy.random import Generator

from refgames.config import plugins
from refgames.config.plugins import expect_shape
from refgames.runtime.errors import UserError
from refgames.runtime.progress import progress
from refgames.signalling.measures import own_score
from refgames.signalling.objectives import Batch
from refgames.signalling.playing import CONTROLS, OnePair, play
from refgames.signalling.population import Pair, has_diverged
from refgames.signalling.records import Log, write_logs
from refgames.signalling.remembering import ramp, remembering_pair
from refgames.signalling.settings import RememberingAgents
from refgames.signalling.training import fit, seeded
from refgames.signalling.worlds import Attributes, Rounds, World
from refgames.storage.checkpoints import Checkpoints
from refgames.storage.frames import write_parquet
from refgames.storage.tensors import read_about, read_tensors, write_tensors
from refgames.studies.recall.settings import FeedbackGame, FeedbackRun, Schedule

_ROUNDS_AT_ONCE = 500


class Objects(Attributes):
    """One in `game.values` is kept from training. No value, or part of an object, is kept from it."""

    is_tested_apart = True

    def __init__(self, game: FeedbackGame) -> None:
        super().__init__(*[game.values] * game.attributes, held_out=game.values)

    def supply(self, held_out: bool | None) -> float:
        return np.inf  # the settings have checked it

    def draw(self, count: int, rng: Generator, held_out: bool | None = False, evenly: bool = False) -> np.ndarray:
        """The last attribute is chosen to give the sum its remainder."""
        values = self.values[0]
        objects = rng.integers(1, values, (count, len(self.values)), dtype=np.uint8, endpoint=True)
        remainder = 0 if held_out else rng.integers(1, values, count)
        objects[:, -1] = (remainder - objects[:, :-1].sum(1, dtype=np.int64) - 1) % values + 1
        return objects


class RecallPair:
    """A run's world and agents, which start from weights that its coordinates seed.

    `own` has the plug-in behind its `memory` or its `world`, if there is one.
    """

    def __init__(
        self,
        run: FeedbackRun,
        game: FeedbackGame,
        agents: RememberingAgents,
        schedule: Schedule,
        own: Mapping[str, str] = {},
    ) -> None:
        objects = plugins.load(own["world"])(game) if "world" in own else Objects(game)
        memory = plugins.load(own["memory"]) if "memory" in own else run.memory
        self.run, self.schedule, self.about = run, schedule, {"run": run, "game": game, "agents": agents}
        self.world = World(objects, game.distractors, game.horizon, game.repeat_chance, run.lures)
        channel = (run.message_length, run.symbol_cost, agents, game.feedback)
        with seeded(run.stream("weights")):
            self.pair: Pair = remembering_pair(self.world, memory, *channel, schedule.cost_starts, schedule.exploration)
        self.sender: Any = self.pair.sender
        self.receiver: Any = self.pair.receiver
        self.pair.eval()

    @classmethod
    def load(cls, weights: Path, own: Mapping[str, str] = {}, trained: bool = True) -> "RecallPair":
        kinds: Any = {"run": FeedbackRun, "game": FeedbackGame, "agents": RememberingAgents, "schedule": Schedule}
        about = read_about(weights)
        loaded = cls(*(kind(**about[name]) for name, kind in kinds.items()), own=own)  # type: ignore[misc]
        try:
            if trained:
                loaded.pair.load_state_dict({**dict(loaded.pair.named_buffers(recurse=False)), **read_tensors(weights)})
        except RuntimeError as error:
            raise UserError(f"{weights} does not fit today's agents: use the code that trained it") from error
        return loaded

    def fit(self, **options: Any) -> Any:
        def rate(done: float) -> float:
            return schedule.learning_rate * (1 - 0.9 * ramp(done, 0.7, 1))

        schedule = self.schedule
        sizes: Any = {"batch_size": schedule.batch_size, "rounds": schedule.rounds}
        return fit(
            self.pair, self.world, schedule.steps, learning_rate=rate, seed=astuple(self.run), **sizes, **options
        )

    def play(self, rounds: int, unseen: bool = False) -> Log:
        options: Any = {
            "controls": CONTROLS | {"deaf": _deaf},
            "batch_size": _ROUNDS_AT_ONCE,
            "seed": astuple(self.run),
        }
        log = play(self.pair, self.world, rounds, held_out=unseen, **options)
        return log._replace(run=self.run)

    def speak(self, target: np.ndarray, past: np.ndarray) -> np.ndarray:
        rounds = Rounds(np.asarray(target)[:, None], np.zeros(len(target), int), np.asarray(past))
        return OnePair(self.pair, self.world).speak([rounds])[0].astype(np.uint8)

    def choose(self, message: np.ndarray, past: np.ndarray, candidates: np.ndarray) -> np.ndarray:
        rounds = Rounds(np.asarray(candidates), np.zeros(len(message), int), np.asarray(past), np.asarray(message))
        return OnePair(self.pair, self.world).choose([rounds])[0]


def _deaf(rounds: Any, _: Generator) -> Rounds:
    """Each message comes from far beyond the horizon."""
    return rounds._replace(messages=np.roll(rounds.messages, len(rounds.messages) // 2, 0))


def train_run(
    run: FeedbackRun,
    game: FeedbackGame,
    agents: RememberingAgents,
    schedule: Schedule,
    weights: Path,
    curves: Path,
    world: str | None = None,
    own: Mapping[str, str] = {},
    device: str = "cpu",
    checkpoints: Checkpoints | None = None,
) -> None:
    learning = RecallPair(run, game, agents, schedule, own)
    curve = learning.fit(checkpoints=checkpoints, device=device).drop(columns="accuracy")
    learnt = {name: each for name, each in learning.pair.state_dict().items() if "." in name}
    write_tensors(weights, learnt, learning.about | {"schedule": schedule} | ({"world": world} if world else {}))
    write_parquet(curves, curve.assign(**asdict(run))[[*asdict(run), *curve]])


def evaluate_runs(
    rounds: int, weights: list[Path], records: Path, own: list[dict[str, str]], device: str = "cpu"
) -> None:
    """A run that diverged is recorded untrained only."""

    def logs() -> Iterator[Log]:
        for file, code in progress([*zip(weights, own, strict=True)], "runs"):
            trained, untrained = (RecallPair.load(file, code, trained) for trained in (True, False))
            if not has_diverged(trained.pair):
                trained.pair.to(device)
                yield from (trained.play(rounds), trained.play(rounds, unseen=True))
            untrained.pair.to(device)
            yield untrained.play(rounds)._replace(trained=False)

    write_logs(records, logs())


def try_plug_in(
    plug_in: str, run: FeedbackRun, game: FeedbackGame, agents: RememberingAgents, own: dict[str, str], is_metric: bool
) -> None:
    """The precheck of a world, a memory or a metric: two steps of training, and then some rounds."""
    count = 13  # unlike the other sizes, so that swapped axes show
    first, second = (
        RecallPair(run, game, agents, Schedule(steps=2, rounds=count, batch_size=count), own) for _ in "12"
    )
    batch, other = (Batch.of(each.world.draw(count, 0), each.world) for each in (first, second))
    if not batch.candidates.equal(other.candidates):
        raise UserError("two calls gave different objects: seed any random numbers that make them")
    if set(first.pair.parameters()) & set(second.pair.parameters()):
        raise UserError("two runs would share weights: build new modules in each call")
    if (recall := first.sender.memory) is not None:
        expect_shape("the sender's memories", recall(batch.past, batch.targets), rounds=count, hidden=agents.hidden)
    if (pointing := first.receiver.memory) is not None:
        read = batch.targets.new_zeros(count, run.message_length + 1, agents.hidden)
        axes = {"rounds": count, "prefixes": run.message_length + 1, "candidates": game.distractors + 1}
        expect_shape("the receiver's memories", pointing(batch.past, read, batch.candidates), **axes)
    first.fit()
    log = first.play(5 * count, unseen=True)
    if is_metric:
        own_score(plug_in, log.target, log.message)
