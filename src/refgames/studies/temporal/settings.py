"""The `temporal` section of a configuration. Its defaults are the `paper` preset."""

import math
from collections import defaultdict
from itertools import product
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from refgames.config import (
    Axis,
    Conflict,
    Count,
    OneOf,
    PlugIns,
    Positive,
    Seed,
    Share,
    WithPlugIns,
    check_short_names,
    short_name,
)
from refgames.config.plugins import as_plug_in
from refgames.config.sections import AS_LIST, WITHOUT_REPEATS
from refgames.signalling import Agents, Game
from refgames.signalling.settings import BUILT_IN, COORDINATES, Architecture, Run, architecture_named

from .published import ENVIRONMENTS, HEADLINE_LAG, LOSSES, architecture_label

MAX_RUNS = 20_000
CONTROLS = ("controls", "any_lag", "any_part")
"""The tables that say whether a run `passes` with a word for some lag, for none, or within a message."""

Row = dict[str, Any]
ArchitectureName = Annotated[str, OneOf("architecture", tuple(BUILT_IN), plug_ins=True)]
Loss = Annotated[str, OneOf("loss", tuple(LOSSES))]
Environment = Annotated[str, OneOf("environment", tuple(ENVIRONMENTS), plug_ins=True)]


def score_columns(horizon: int) -> list[str]:
    """The columns of scores in runs.csv, before a user's own."""
    by_lag = [f"{kind}_m_{lag}" for kind in ("max", "mean") for lag in range(1, horizon + 1)]
    return ["accuracy", "topsim", "posdis", "bosdis", *by_lag, "messages", "repeated_targets", "message_length"]


class Temporal(WithPlugIns):
    architectures: Axis[ArchitectureName] = ["base", "temporal", "temporal_r", "attention"]
    """An axis of the grid."""
    losses: Axis[Loss] = ["regular", "temporal"]
    """An axis of the grid. `temporal` adds the prediction of a repeat's lag."""
    train_envs: Axis[Environment] = ["rg", "trg"]
    """An axis of the grid. Every run is evaluated on the eight built-in environments, and on any plug-ins here."""
    repeat_chances: Axis[Share] = [0.25, 0.5, 0.75]
    """An axis of the grid: the chance that a TRG target repeats."""
    seeds: Axis[Seed] = list(range(10))
    """An axis of the grid."""
    metrics: PlugIns = []
    """Plug-ins, each a function of the targets and the messages of an evaluation."""
    seeds_per_pack: Count = 10
    """A job trains every loss and training environment for a block of so many seeds, counted from 0."""
    epochs: Annotated[Count, Field(le=100_000)] = 600
    """Passes over the training rounds."""
    snapshots: Annotated[list[Seed], Field(max_length=100), AS_LIST, WITHOUT_REPEATS] = []
    """Epochs after which runs are also evaluated and measured. 0 is before training."""
    train_rounds: Annotated[Count, Field(le=1_000_000)] = 16_000
    """Rounds to train on."""
    eval_rounds: Annotated[Count, Field(ge=2, le=100_000)] = 4000
    """Rounds in each evaluation."""
    batch_size: Count = 128
    """Consecutive rounds in a batch, which is as far back as an agent can remember."""
    learning_rate: Positive = 0.001
    """Adam's learning rate."""
    tf32: bool = False
    """On a GPU, whether training may round the factors of matrix products to TF32, which is faster.
    Nothing but training ever uses it."""
    game: Game = Game()
    agents: Agents = Agents(attention="released")

    @classmethod
    def upgraded(cls, saved: dict[str, Any], version: int) -> dict[str, Any]:
        if version <= 2:
            saved = saved | {"architectures": [as_plug_in(name, BUILT_IN) for name in saved["architectures"]]}
        if version <= 3:  # the presets then had the other Attention
            saved = saved | {"agents": {"attention": "causal", **saved["agents"]}}
        return saved

    def architecture_of(self, run: Run) -> Architecture:
        return architecture_named(next(name for name in self.architectures if short_name(name) == run.architecture))

    @property
    def eval_envs(self) -> list[str]:
        return list(dict.fromkeys([*ENVIRONMENTS, *self.train_envs]))

    # Results know a plug-in by its short name, as these do.

    @property
    def architecture_labels(self) -> dict[str, str]:
        return {name: architecture_label(name) for name in map(short_name, self.architectures)}

    @property
    def environment_labels(self) -> dict[str, str]:
        return {name: ENVIRONMENTS.get(name, name) for name in map(short_name, self.eval_envs)}

    @property
    def trained_on(self) -> list[str]:
        return list(map(short_name, self.train_envs))

    @property
    def metric_names(self) -> list[str]:
        return list(map(short_name, self.metrics))

    @property
    def regimes(self) -> dict[str, str]:
        """The label of each way to train a pair. Regimes are compared within an architecture."""
        ways = product(self.losses, self.trained_on)
        return {f"{loss} {name}": f"{LOSSES[loss]} loss, {self.environment_labels[name]}" for loss, name in ways}

    @property
    def packs(self) -> list[list[Run]]:
        """Coordinates decide which runs share one, so growing the grid leaves the old ones as they are."""
        found = defaultdict(list)
        for at in product(self.architecture_labels, self.losses, self.trained_on, self.repeat_chances, self.seeds):
            run = Run(*at)
            found[run.architecture, run.repeat_chance, run.seed // self.seeds_per_pack].append(run)
        return list(map(sorted, found.values()))

    @property
    def lengths(self) -> list[int]:
        """The epochs after which runs are measured. A snapshot is a shorter training, from which the next goes on."""
        return sorted({*self.snapshots, self.epochs})

    @property
    def lags(self) -> list[int]:
        return list(range(1, self.game.horizon + 1))

    @property
    def headline_lag(self) -> int:
        """The paper's lag, or the longest that a shorter horizon has."""
        return min(HEADLINE_LAG, self.game.horizon)

    def check_size(self, points: int) -> None:
        axes: list[list] = [self.architectures, self.losses, self.train_envs, self.repeat_chances, self.seeds]
        if (runs := points * math.prod(map(len, axes))) > MAX_RUNS:
            raise Conflict("seeds", f"the grid has {runs:,} runs, and the limit is {MAX_RUNS:,}: use fewer")

    @model_validator(mode="after")
    def _can_be_played(self) -> Self:
        self.check_size(points=1)
        check_short_names("architectures", self.architectures)
        check_short_names("train_envs", self.train_envs)
        added = ("eval_env", "regime", "diverged", "point", "epoch", "format_version")
        check_short_names("metrics", self.metrics, (*COORDINATES, *added, *score_columns(64)))
        if self.agents.is_continuous:
            raise Conflict("agents.estimator", "this study counts messages, so they must be of symbols: use another")
        if (last := max(self.snapshots, default=0)) > self.epochs:
            raise Conflict("snapshots", f"epoch {last} comes after the last of {self.epochs}: leave it out")
        objects = self.game.values**self.game.attributes
        needed = [("eval_rounds", "never_same", self.eval_rounds)]
        in_training = {"never_same": self.train_rounds, "always_same": math.ceil(self.train_rounds / 10)}
        needed += [("train_rounds", name, count) for name, count in in_training.items() if name in self.train_envs]
        for key, environment, distinct in needed:
            if distinct > objects:
                mend = "use fewer rounds, or more attributes or values"
                raise Conflict(key, f"{environment} needs {distinct} objects, but the game has {objects}: {mend}")
        if "attention" in self.architectures and self.agents.hidden % self.agents.heads:
            raise Conflict(
                "agents.heads",
                f"{self.agents.heads} heads do not divide the hidden size {self.agents.hidden}: use a divisor",
            )
        return self
