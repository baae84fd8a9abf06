"""Sets of games and their players, as settings. A step that names one gets it loaded."""

from functools import cache, partial
from pathlib import Path
from random import Random
from typing import Annotated, Any, Self
from urllib.parse import urlsplit

from pydantic import Field, model_validator

from refgames.captioning.models import cached_model, is_dual_encoder
from refgames.captioning.repeated.loop import Picture, Recording, Trial
from refgames.captioning.repeated.recorded import COLUMNS, read_games
from refgames.captioning.sources import pretrained
from refgames.config.plugins import is_plug_in, load_plug_in
from refgames.config.sections import Conflict, Count, Location, NonNegative, OneOf, Section
from refgames.runtime.errors import UserError
from refgames.study.declarations import Input, Setup, Source

_SCENES, _REPETITIONS = 3, 3


class Games(Source, Section):
    """A set of repeated games, as a setting. `load()` reads it."""

    path: Location | None = None
    """A table with a row for each trial, or the folder of a data set of refbank. Without one, scenes are drawn."""
    columns: dict[Annotated[str, OneOf("column", COLUMNS)], str] = {}
    """The table's own names for its columns."""
    pictures: str = "images/{}"
    """Where a picture's file is, from the table's folder. `{}` stands for its name."""

    def load(self, *_: object) -> Recording:
        if self.path:
            return read_games(Path(self.path), self.columns, self.pictures)[0]
        from refgames.captioning.corpus.scenes import scene

        names, random = [*map(str, range(_SCENES))], Random(0)
        trials = [Trial(1 + lap, names, name) for lap in range(_REPETITIONS) for name in random.sample(names, _SCENES)]
        return Recording([trials], {name: Picture(partial(scene, name)) for name in names}, [])

    def input(self, name: str, setup: Setup) -> Input:
        if not self.path:
            return Input(value="scenes", load=self.load, compared=self)
        read = cache(partial(read_games, Path(self.path), self.columns, self.pictures))
        return Input(lambda: read()[1], self.path, self.load, self, self.path, reading=lambda: read()[0].reading)


class Player(Source, Section):
    """A speaker or a listener for repeated games, as a setting. `load()` builds it."""

    model: Location
    """A dual encoder or a chat model, on the hub or in a folder; its name at the `address`; or your `module:Class`."""
    address: str | None = None
    """Of a server that speaks OpenAI's protocol, such as `http://localhost:8000/v1`."""
    key_variable: Annotated[str, Field(pattern=r"^[A-Z][A-Z0-9_]*$")] = "REFGAMES_API_KEY"
    """The environment variable that holds that server's key."""
    instructions: str | None = None
    """What a chat model is told first, in the place of our own words."""
    max_tokens: Count = 30
    """The longest reply of a chat model."""
    memory: Location | None = None
    """A text encoder, with which a dual encoder compares a message with the earlier ones."""
    weight: NonNegative = 30
    """Of that memory's cosine, which is added to the dual encoder's logit."""
    reranker: Location | None = None
    """A dual encoder that chooses among a chat model's drafts. It has this player's `memory` and `weight`."""
    drafts: Count = 4
    """How many drafts it chooses among."""
    word_cost: NonNegative = 0.1
    """What each word takes from a draft's log-probability of being understood."""

    @model_validator(mode="after")
    def _holds_no_secret(self) -> Self:
        address = urlsplit(self.address or "http://none")
        if address.scheme not in ("http", "https") or not address.hostname or address.query or "@" in address.netloc:
            raise Conflict("address", f"write it as http://host:port/v1, and put any key in {self.key_variable}")
        return self

    @property
    def calls(self) -> int:
        """To its address, for each trial."""
        return bool(self.address) * (self.drafts if self.reranker else 1)

    def load(self, cache: Path | str = "cache", device: str = "cpu") -> Any:
        from refgames.captioning.repeated.encoders import Remembering, Reranking

        folders = {key: cached_model(model, Path(cache)) for key, model in self._models.items()}

        def listener(key: str) -> Remembering:
            from refgames.captioning.pretrained.players import DualEncoder
            from refgames.captioning.similarity import TextEncoder

            memory = folders.get("memory")
            return Remembering(DualEncoder(folders[key], device), memory and TextEncoder(memory, device), self.weight)

        if self.address:
            from refgames.captioning.repeated.endpoint import Endpoint

            player: Any = Endpoint(self, Path(cache, "replies"))
        elif "model" in folders and not is_dual_encoder(folders["model"]):
            from refgames.captioning.repeated.local import Local

            player = Local(folders["model"], self.instructions, self.max_tokens, device)
        elif self.reranker:
            raise UserError(f"{self.model} is no chat model, so it writes no drafts: leave out its `reranker`")
        elif "model" in folders:
            return listener("model")
        else:
            player = partial(load_plug_in(self.model))
        if self.reranker:
            return Reranking(player, listener("reranker"), self.drafts, self.word_cost)
        if self.memory:
            raise UserError(f"{self.model} is no dual encoder, and reads the history itself: leave out its `memory`")
        return player

    @property
    def _models(self) -> dict[str, str]:
        own = None if self.address or is_plug_in(self.model) else self.model
        named = {"model": own, "memory": self.memory, "reranker": self.reranker}
        return {key: model for key, model in named.items() if model}

    def input(self, name: str, setup: Setup) -> Input:
        files = [pretrained(model, setup).files for model in self._models.values()]
        # A server's name for a model, such as llama3:latest, must not pass for a plug-in.
        compared = self.model_copy(update={"model": f"served {self.model}"}) if self.address else self
        return Input(files, setup.cache, self.load, compared)
