"""The `recall` section of a configuration, and the coordinates of a run."""

import math
from dataclasses import astuple, dataclass, fields
from itertools import product
from typing import Annotated, Self

from pydantic import Field, model_validator

from refgames import Section, seed_from
from refgames.config import (
    Axis,
    Conflict,
    Count,
    NonNegative,
    OneOf,
    PlugIns,
    Positive,
    Seed,
    Share,
    WithPlugIns,
    check_short_names,
    is_plug_in,
    short_name,
)
from refgames.signalling import Game, RememberingAgents

MAX_RUNS = 5000
MEMORIES = ("none", "recurrent", "attention", "episodic")
SCORES = (
    "accuracy_new", "accuracy_repeats", "length_new", "length_repeats", "lag_word_share", "accuracy_other_history",
    "accuracy_scrambled", "accuracy_deaf", "passes_controls", "accuracy", "length", "lags_named", "familiar_word_share",
    "accuracy_unseen", "lag_word_share_unseen", "lag_word_share_untrained", "accuracy_untrained",
    "passes_temporal_controls", "passes_any_lag", "entropy_bits",
)  # fmt: skip
"""The columns of runs.csv, after the coordinates and before a user's own."""


class FeedbackGame(Game):
    repeat_chance: Annotated[Share, Field(gt=0, lt=1)] = 0.5
    """The chance that a target is one of the last `horizon`."""
    feedback: bool = True
    """Whether the receiver is shown each target after its round. Without that, only the sender has a past."""

    @property
    def bits_of_an_object(self) -> float:
        """The entropy of a new one, among those that training may hold."""
        return math.log2(self.values ** (self.attributes - 1) * (self.values - 1))

    @model_validator(mode="after")
    def _can_be_played(self) -> Self:
        if self.distractors >= (unseen := self.values ** (self.attributes - 1)):
            raise Conflict(
                "distractors",
                f"a round of unseen objects needs {self.distractors + 1}, but only {unseen} are kept from training: "
                "use fewer distractors, or more attributes or values",
            )
        return self


class Schedule(Section):
    steps: Annotated[Count, Field(le=10_000_000)] = 4000
    """Batches to train on."""
    rounds: Annotated[Count, Field(le=1_000_000)] = 200_000
    """Rounds from which batches are drawn."""
    batch_size: Annotated[Count, Field(le=65_536)] = 128
    """Rounds in a batch."""
    learning_rate: Positive = 0.003
    """Adam's, which falls to a tenth over the last 30% of the steps."""
    cost_starts: Annotated[Share, Field(le=0.8)] = 0.3
    """The share of the steps after which a symbol's cost rises from zero, over a further fifth of them."""
    exploration: NonNegative = 0.05
    """The reward for each nat of doubt about a message's length. It falls to nothing at 80% of the steps."""


@dataclass(frozen=True, order=True)
class FeedbackRun:
    memory: str
    lures: int
    message_length: int
    symbol_cost: float
    seed: int

    @property
    def name(self) -> str:
        return f"{self.memory}-lures{self.lures}-length{self.message_length}-cost{self.symbol_cost}-s{self.seed}"

    def stream(self, *purpose: object) -> int:
        return seed_from(*astuple(self), *purpose)


COORDINATES = [field.name for field in fields(FeedbackRun)]


class Recall(WithPlugIns):
    memories: Axis[Annotated[str, OneOf("memory", MEMORIES, plug_ins=True)]] = list(MEMORIES)
    """An axis of the grid."""
    lures: Axis[Seed] = [0, 4]
    """An axis of the grid: how many distractors are recent targets."""
    message_lengths: Axis[Annotated[Count, Field(le=100)]] = [5]
    """An axis of the grid: the most symbols in a message."""
    symbol_costs: Axis[NonNegative] = [0.01, 0.05]
    """An axis of the grid: what each symbol adds to the loss."""
    seeds: Axis[Seed] = list(range(10))
    """An axis of the grid."""
    world: Annotated[str, OneOf("world", (), plug_ins=True)] | None = None
    """A plug-in that gives the objects, in the place of the game's attributes and values."""
    metrics: PlugIns = []
    """Plug-ins, each a function of the targets and the messages of an evaluation."""
    eval_rounds: Annotated[Count, Field(ge=100, le=100_000)] = 8000
    """Rounds in each evaluation."""
    game: FeedbackGame = FeedbackGame()
    agents: RememberingAgents = RememberingAgents()
    training: Schedule = Schedule()

    # Results know a plug-in by its short name, as these do.

    @property
    def memory_names(self) -> list[str]:
        return list(map(short_name, self.memories))

    @property
    def metric_names(self) -> list[str]:
        return list(map(short_name, self.metrics))

    @property
    def grid(self) -> list[FeedbackRun]:
        coordinates = product(self.memory_names, self.lures, self.message_lengths, self.symbol_costs, self.seeds)
        return [FeedbackRun(*run) for run in coordinates]

    @property
    def chance(self) -> float:
        return 1 / (self.game.distractors + 1)

    def plug_ins_of(self, memory: str) -> dict[str, str]:
        """Those of a run with this memory, by their roles."""
        roles = {"world": self.world} if self.world else {}
        for name in filter(is_plug_in, self.memories):
            if short_name(name) == memory:
                roles["memory"] = name
        return roles

    def check_size(self, points: int) -> None:
        axes: list[list] = [self.memories, self.lures, self.message_lengths, self.symbol_costs, self.seeds]
        if (runs := points * math.prod(map(len, axes))) > MAX_RUNS:
            raise Conflict("seeds", f"the grid has {runs:,} runs, and the limit is {MAX_RUNS:,}: use fewer")

    @model_validator(mode="after")
    def _can_be_played(self) -> Self:
        self.check_size(points=1)
        check_short_names("memories", self.memories)
        check_short_names("metrics", self.metrics, (*COORDINATES, *SCORES, "diverged", "point", "format_version"))
        if max(self.lures) > (most := min(self.game.distractors, self.game.horizon)):
            raise Conflict("lures", f"a lure is a distractor from within the horizon: use at most {most}")
        return self
