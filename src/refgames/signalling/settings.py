"""What is trained: the settings of a game and of its agents, a run's coordinates, and the code of each architecture."""

import ast
from dataclasses import astuple, dataclass, fields
from typing import Annotated, NamedTuple, Self

from pydantic import Field, model_validator

from refgames.config.sections import Conflict, Count, NonNegative, OneOf, Positive, Section, Share
from refgames.jobs.statements import definition
from refgames.runtime.errors import UserError
from refgames.runtime.seeds import seed_from

END = 0
"""The symbol that ends a message, where one does."""


class Game(Section):
    """The objects and rounds of the temporal game."""

    attributes: Annotated[Count, Field(le=100)] = 8
    """Attributes of an object."""
    values: Annotated[Count, Field(ge=2, le=255)] = 8
    """Values of an attribute, which run from 1."""
    distractors: Annotated[Count, Field(le=255)] = 10
    """Distractors in a round. The temporal study's Hard rounds allow at most attributes × (values − 1)."""
    horizon: Annotated[Count, Field(le=64)] = 8
    """The longest lag of a repeat, and of M."""

    @property
    def features(self) -> int:
        """The temporal study's agents see each value as a number."""
        return self.attributes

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
    """The sizes of the built-in agents, and the settings of the channel."""

    hidden: Annotated[Count, Field(le=4096)] = 128
    """Every hidden and embedding size."""
    cell: Annotated[str, OneOf("cell", ("lstm", "gru"))] = "lstm"
    """The recurrent cell, in every layer that has one."""
    vocabulary: Annotated[Count, Field(ge=2, le=65_535)] = 26
    """Symbols to choose from."""
    message_length: Annotated[Count, Field(le=100)] = 5
    """Symbols in a message."""
    estimator: Annotated[str, OneOf("estimator", ("gumbel", "straight_through", "reinforce", "continuous"))] = "gumbel"
    """How the sender gets a gradient through its choice of symbols."""
    entropy_bonus: NonNegative = 0.1
    """Under `reinforce`, the sender's reward for each nat of a symbol's entropy."""
    baseline: Annotated[str, OneOf("baseline", ("running", "batch"))] = "running"
    """Under `reinforce`, what a round's loss is compared with: the mean of all earlier batches, or of its own."""
    temperature: Annotated[Positive, Field(ge=1e-4)] = 1.0  # far above where the compiled exponential breaks down
    """The Gumbel-softmax temperature."""
    length_penalty: NonNegative = 0
    """The cost of each symbol up to the first 0. Above zero, the cross-entropy is divided by the message length."""
    end_symbol: bool = False
    """Whether the symbol 0 ends a message. The receiver hears nothing after it, and no metric reads on."""
    symbol_cost: NonNegative = 0
    """What each symbol adds to the loss, the end symbol included."""
    noise: Share = 0
    """The chance that a symbol is heard as a random one, in training and in evaluation."""
    heads: Count = 8
    """Attention heads."""
    dropout: Annotated[Share, Field(lt=1)] = 0.1
    """Dropout on attention weights."""
    attention: Annotated[str, OneOf("attention", ("causal", "released"))] = "causal"
    """With `causal`, both Attention agents attend to earlier rounds. With `released`, as in the paper's code, the
    receiver sees each round alone, and there is dropout after the positions too."""

    @property
    def is_continuous(self) -> bool:
        """Whether each place of a message holds any `vocabulary` numbers, and not a symbol."""
        return self.estimator == "continuous"

    @property
    def can_be_packed(self) -> bool:
        return self.estimator == "gumbel" and not (self.end_symbol or self.noise)

    @model_validator(mode="after")
    def _can_be_short(self) -> Self:
        if (self.end_symbol or self.symbol_cost) and self.is_continuous:
            raise Conflict("end_symbol", "a continuous message has no symbols: leave out end_symbol and symbol_cost")
        if self.symbol_cost and not self.end_symbol:
            raise Conflict("symbol_cost", "no message can be shorter than another: set end_symbol to true")
        return self


class RememberingAgents(Section):
    """The sizes of the recall study's agents."""

    hidden: Annotated[Count, Field(le=4096)] = 64
    """Every hidden and embedding size."""
    vocabulary: Annotated[Count, Field(ge=2, le=255)] = 26
    """Symbols to choose from, the end symbol included."""
    estimator: Annotated[str, OneOf("estimator", ("gumbel", "straight_through"))] = "gumbel"
    """How the sender gets a gradient through its choice of symbols."""
    temperature: Annotated[Positive, Field(ge=1e-4)] = 1.0
    """The Gumbel-softmax temperature."""
    noise: Share = 0
    """The chance that a symbol is heard as a random one, in training and in evaluation."""
    memory_gain: Positive = 3.0
    """Scales what a memory adds, and so how fast agents learn to use it, beside learning to describe."""


@dataclass(frozen=True, order=True)
class Run:
    """One pair of agents, trained once."""

    architecture: str
    loss: str
    train_env: str
    repeat_chance: float
    seed: int

    @property
    def name(self) -> str:
        return f"{self.architecture}-{self.loss}-{self.train_env}-p{self.repeat_chance}-s{self.seed}"

    @property
    def predicts_lag(self) -> bool:
        return self.loss == "temporal"

    def stream(self, *purpose: object) -> int:
        """A seed from all the coordinates. RG ignores the repetition chance, so a shared seed would repeat a run."""
        return seed_from(*astuple(self), *purpose)


COORDINATES = [field.name for field in fields(Run)]


class Architecture(NamedTuple):
    plain: str | None = None
    """A function from `game` and `agents` to a sender and a receiver."""
    packed: str | None = None
    """A class with a `meaning` and a `summary` in the pack's layout."""
    ignores: tuple[str, ...] = ("attention",)
    """Settings of `agents` that it gets at their defaults. That of the built-in Attention must not sway a plug-in."""

    def unread(self, estimator: str) -> list[str]:
        if estimator != "reinforce":
            return [*self.ignores, "entropy_bonus", "baseline"]
        return [*self.ignores, "temperature"] if self in BUILT_IN.values() else []

    def is_packed(self, agents: Agents) -> bool:
        return bool(self.packed) and agents.can_be_packed

    def code(self, agents: Agents) -> tuple[str, str]:
        """The subclass of `Pack` that trains it, and what that is given to build the agents."""
        if self.packed and self.is_packed(agents):
            return "refgames.signalling.fast.pairs:FastPack", self.packed
        if not self.plain:
            mend = "use the estimator gumbel without an end symbol or noise, or plain agents"
            raise UserError(f"{self.packed} is in the pack's layout: {mend}")
        return "refgames.signalling.packs:PlainPack", self.plain


def _built_in(name: str, *ignores: str) -> Architecture:
    packed = f"refgames.signalling.fast.architectures:{name.title().replace('_', '')}"
    return Architecture(f"refgames.signalling.agents:{name}", packed, ignores)


BUILT_IN = {
    **{name: _built_in(name, "heads", "dropout", "attention") for name in ("base", "temporal", "temporal_r")},
    "attention": _built_in("attention"),
}


def architecture_named(name: str) -> Architecture:
    """A plug-in is a function that makes plain agents, or a class in the pack's layout."""
    if name in BUILT_IN:
        return BUILT_IN[name]
    found = definition(name)
    return Architecture(packed=name) if found and isinstance(found.node, ast.ClassDef) else Architecture(plain=name)
