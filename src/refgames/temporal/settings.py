"""The `temporal` section of a configuration. Its defaults are the `paper` preset."""

import math
from typing import Annotated, Self

from pydantic import Field, model_validator

from refgames.schema import Axis, Conflict, Count, NonNegative, OneOf, Positive, Section, Seed, Share
from refgames.temporal.names import ENVIRONMENTS, LOSSES, architecture_names

MAX_RUNS = 20_000

Architecture = Annotated[str, OneOf("architecture", tuple(architecture_names()))]
Loss = Annotated[str, OneOf("loss", tuple(LOSSES))]
Environment = Annotated[str, OneOf("environment", tuple(ENVIRONMENTS))]


class Game(Section):
    attributes: Annotated[Count, Field(le=100)] = 8
    """Attributes of an object."""
    values: Annotated[Count, Field(ge=2, le=255)] = 8
    """Values of an attribute, which run from 1."""
    distractors: Annotated[Count, Field(le=255)] = 10
    """Distractors in a round."""
    horizon: Annotated[Count, Field(le=64)] = 8
    """The longest lag of a repeat, and of M."""

    @model_validator(mode="after")
    def _can_be_played(self) -> Self:
        objects, neighbours = self.values**self.attributes, self.attributes * (self.values - 1)
        if self.distractors > neighbours:
            supply = (
                f"there are only {objects} objects"
                if self.distractors >= objects
                else f"only {neighbours} objects differ from a target in one attribute, as in the Hard environments"
            )
            raise Conflict("distractors", f"{self.distractors} are too many, since {supply}: use at most {neighbours}")
        return self


class Agents(Section):
    hidden: Annotated[Count, Field(le=4096)] = 128
    """Every hidden and embedding size."""
    cell: Annotated[str, OneOf("cell", ("lstm", "gru"))] = "lstm"
    """The recurrent cell, in every layer that has one."""
    vocabulary: Annotated[Count, Field(ge=2, le=255)] = 26
    """Symbols to choose from."""
    message_length: Annotated[Count, Field(le=100)] = 5
    """Symbols in a message."""
    temperature: Annotated[Positive, Field(ge=1e-4)] = 1.0  # far above where the compiled exponential breaks down
    """The Gumbel-softmax temperature."""
    length_penalty: NonNegative = 0
    """The cost of each symbol up to the first 0. Above zero, the cross-entropy is divided by the message length."""
    heads: Count = 8
    """Attention heads."""
    dropout: Annotated[Share, Field(lt=1)] = 0.1
    """Dropout on attention weights."""


class Temporal(Section):
    architectures: Axis[Architecture] = ["base", "temporal", "temporal_r", "attention"]
    """An axis of the grid."""
    losses: Axis[Loss] = ["regular", "temporal"]
    """An axis of the grid. `temporal` adds the prediction of a repeat's lag."""
    train_envs: Axis[Environment] = ["rg", "trg"]
    """An axis of the grid. Every run is evaluated on all eight environments."""
    repeat_chances: Axis[Share] = [0.25, 0.5, 0.75]
    """An axis of the grid: the chance that a TRG target repeats."""
    seeds: Axis[Seed] = list(range(10))
    """An axis of the grid."""
    seeds_per_pack: Count = 10
    """A job trains every loss and training environment for a block of so many seeds, counted from 0."""
    epochs: Annotated[Count, Field(le=100_000)] = 600
    """Passes over the training rounds."""
    train_rounds: Annotated[Count, Field(le=1_000_000)] = 16_000
    """Rounds to train on."""
    eval_rounds: Annotated[Count, Field(ge=2, le=100_000)] = 4000
    """Rounds in each evaluation."""
    batch_size: Count = 128
    """Consecutive rounds in a batch, which is as far back as an agent can remember."""
    learning_rate: Positive = 0.001
    """Adam's learning rate."""
    tf32: bool = False
    """On a GPU, whether training may round the factors of matrix products to TF32, which is faster."""
    game: Game = Game()
    agents: Agents = Agents()

    @model_validator(mode="after")
    def _can_be_played(self) -> Self:
        axes: list[list] = [self.architectures, self.losses, self.train_envs, self.repeat_chances, self.seeds]
        if (runs := math.prod(map(len, axes))) > MAX_RUNS:
            raise Conflict("seeds", f"the grid has {runs:,} runs, and the limit is {MAX_RUNS:,}: use fewer")
        objects = self.game.values**self.game.attributes
        needed = [("eval_rounds", "never_same", self.eval_rounds)]
        needed += [("train_rounds", "never_same", self.train_rounds)] * ("never_same" in self.train_envs)
        needed += [("train_rounds", "always_same", math.ceil(self.train_rounds / 10))] * (
            "always_same" in self.train_envs
        )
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
