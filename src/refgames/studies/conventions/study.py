"""The conventions study: its settings, and what its page says."""

from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from refgames import Model, Section, Study
from refgames.captioning import CONTROLS, Games, Player
from refgames.config import Axis, Conflict, Count, NonNegative, OneOf, WithPlugIns

PEOPLE = "people"
_SIGLIP, _VLM = "google/siglip-base-patch16-224", "HuggingFaceTB/SmolVLM-256M-Instruct"
_MINILM = "sentence-transformers/all-MiniLM-L6-v2"


class GameSet(Games):
    tuning: Annotated[int, Field(ge=0)] = 0
    """The first so many games choose a memory's weight under each control. That listener is scored on the others."""
    explored: bool = False
    """Whether our claims about model listeners were worded with these games in view. They then do not decide those."""


class Match(Section):
    speaker: str = PEOPLE
    """One of the `players`, or the recorded people."""
    listener: str
    """One of the `players`."""
    controls: Axis[Annotated[str, OneOf("control", CONTROLS)]] = ["own"]
    """What is done to the history and the pictures."""
    sets: Axis[str] | None = None
    """The sets of games that they play. By default, all."""
    games: Count | None = None
    """They play the first so many games of each set. By default, all."""


class Conventions(WithPlugIns):
    games: dict[str, GameSet] = {"scenes": GameSet()}
    """The sets of games, by their names."""
    players: dict[str, Player] = {
        "encoder": Player(model=_SIGLIP, memory=_MINILM),
        "vlm": Player(model=_VLM),
        "reranking": Player(model=_VLM, reranker=_SIGLIP, memory=_MINILM),
    }
    """The models, by their names."""
    matches: list[Match] | None = None
    """Who plays whom. By default `encoder` listens: to people, or on drawn scenes to `vlm` and `reranking`."""
    weights: Axis[NonNegative] = [0, 3, 10, 30, 100, 300, 1000]
    """The weights of a memory among which the tuning games choose."""
    text_encoder: Model = Model(_MINILM)
    """It measures how alike two descriptions are."""

    @property
    def seatings(self) -> list[dict[str, Any]]:
        """Each match on each of its sets. The recorded people of a set play without being asked."""
        recorded = [name for name, games in self.games.items() if games.path]
        on_scenes = [Match(speaker=name, listener="encoder") for name in ("vlm", "reranking")]
        usual = [Match(listener="encoder")] if recorded else on_scenes
        matches = [Match(listener=PEOPLE, sets=recorded)] if recorded else []
        matches += usual if self.matches is None else self.matches
        return [match.model_dump() | {"sets": name} for match in matches for name in match.sets or self.games]

    @model_validator(mode="after")
    def _names_what_there_is(self) -> Self:
        seats = [(seating["sets"], seating["speaker"], seating["listener"]) for seating in self.seatings]
        for games, *names in seats:
            for name, known in ((games, [*self.games]), *((name, [PEOPLE, *self.players]) for name in names)):
                if name not in known:
                    raise Conflict("matches", f"{name} is not declared: use one of {', '.join(known)}")
        if PEOPLE in self.players or not seats or len(set(seats)) < len(seats):
            raise Conflict("matches", f"list a match, and each only once. Only recorded players are called {PEOPLE}")
        return self


study = Study(
    "conventions",
    Conventions,
    question="When the same pictures come back, do models form conventions as people do?",
    game=(
        "Two players see the same few pictures. One describes a target, the other picks a picture, and both learn the "
        "outcome. A repetition is one pass through the pictures. Models take the seats of people in recorded games."
    ),
    source="This study is our own. It starts from Hawkins, Frank and Goodman (2020), and Hua and Artzi (2024).",
    terms={
        "Controls": "A model has its own history, no history, a shuffled one, or that of another pair (other). A blind "
        "one sees no pictures, and under moved they change places at every trial.",
        "Novelty": "The share of a description's words that the pair's last description of that picture lacked.",
        "Elimination": "What a listener wins by guessing among the pictures that this repetition has not yet used.",
    },
    modules=[".steps", ".exhibits", ".claims"],
    rehearsed=False,
)
