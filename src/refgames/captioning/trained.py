"""Trained agents, on images that no corpus holds."""

from collections.abc import Sequence
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

from refgames.captioning import agents
from refgames.captioning.corpus.images import ImageFolder, upright_rgb
from refgames.captioning.features import Encoder
from refgames.captioning.seating import LstmListener, LstmSpeaker
from refgames.captioning.vocabulary import Vocabulary
from refgames.decoding.beam import beam_search
from refgames.runtime.errors import UserError

Picture = str | PathLike[str] | Image.Image


class TrainedSpeaker:
    def __init__(self, weights: Path, vocabulary: Vocabulary, encoder: Encoder, search: dict[str, Any]) -> None:
        self.agent, self.vocabulary, self.encoder = agents.Speaker.load(weights, "cpu"), vocabulary, encoder
        self.decode = partial(beam_search, **search)

    def describe(self, images: Sequence[Picture]) -> list[str]:
        features = _features(self.encoder, images)
        said = LstmSpeaker(self.agent, self.vocabulary, features).propose(np.arange(len(features)), self.decode)
        return [str(candidates[0]) for candidates in said.texts]


class TrainedListener:
    def __init__(self, weights: Path, vocabulary: Vocabulary, encoder: Encoder) -> None:
        self.agent, self.vocabulary, self.encoder = agents.Listener.load(weights, "cpu"), vocabulary, encoder

    def scores(self, texts: Sequence[str], images: Sequence[Picture]) -> np.ndarray:
        """Logits, [texts, images]."""
        if isinstance(texts, str) or not len(texts):
            raise UserError("texts should be a list of at least one string")
        features = _features(self.encoder, images)
        return LstmListener(self.agent, self.vocabulary, features).score([texts], np.arange(len(features))[None])[0]


def _features(encoder: Encoder, images: Sequence[Picture]) -> torch.Tensor:
    if isinstance(images, str | PathLike | Image.Image) or not (images := list(images)):
        raise UserError("images should be a list of at least one path or PIL image")
    with ImageFolder(Path()) as folder:
        return encoder.features(
            images,
            lambda picture: upright_rgb(picture) if isinstance(picture, Image.Image) else folder.load(str(picture)),
        )
