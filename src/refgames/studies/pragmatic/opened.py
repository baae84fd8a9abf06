"""What the pragmatic study adds to `open_results`."""

from pathlib import Path
from typing import Any

import pandas as pd

from refgames import Results, UserError, method
from refgames.captioning.models import cached_model
from refgames.report.results import the_one
from refgames.storage.files import read_json

from .settings import Pragmatic

_BEAMS = 5


@method(as_attribute=True)
def cells(results: Results) -> pd.DataFrame:
    return results.at_every_point("cells")


@method
def speaker(results: Results, **coordinates: Any) -> Any:
    """The `TrainedSpeaker` of a `seed`, at any swept settings. It says the best utterance of a beam search."""
    from refgames.captioning.trained import TrainedSpeaker

    settings, parts = _agent(results, "speaker", coordinates)
    search = {"max_length": settings.max_length, "alpha": settings.length_alpha}
    return TrainedSpeaker(*parts, search | {"samples": _BEAMS, "top_k": settings.tokens_offered(_BEAMS)})


@method
def listener(results: Results, **coordinates: Any) -> Any:
    from refgames.captioning.trained import TrainedListener

    return TrainedListener(*_agent(results, "listener", coordinates)[1])


def _agent(results: Results, role: str, coordinates: dict[str, Any]) -> tuple[Pragmatic, tuple[Path, Any, Any]]:
    """Its settings; and its weights, with the vocabulary and image encoder that it was trained with."""
    from refgames.captioning.features import Encoder
    from refgames.captioning.vocabulary import Vocabulary

    options: list[Any] = [
        ({"seed": run["seed"], **point.values}, (point.settings, job.reads))
        for run, point, job in results.runs_of("play_games")
        if role in point.settings.seated("lstm")
    ]
    if not options:
        raise UserError(f"{results.folder.parent} trained no {role}: load the model that pragmatic.{role}.model names")
    found: Any = the_one(role, options, coordinates)
    settings, reads = found
    weights = reads[role]() if settings.agents_from else reads[role].paths[0]
    vocabulary = Vocabulary.load(*(reads[name].paths[0] for name in ("tokenizer", "captions")))
    provenance = results.folder.with_name("provenance.json")
    cache = results.cache or Path(read_json(provenance)["config"]["cache"] if provenance.is_file() else "cache")
    images = settings.images
    return settings, (weights, vocabulary, Encoder(cached_model(images.encoder, cache), images.size, images.crop_pct))
