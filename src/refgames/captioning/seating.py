"""Who takes a seat: one of our LSTMs, a pretrained model, or a plug-in.

Each image that the games show is encoded once for each model, and stored in `work/views/`. A speaker needs only the
targets, unless the grid holds RSA or a decoder of your own, which may ask for the distractors. Other games, or another
prompt, encode the images anew.

A speaker that reads the image in its prompt keeps that prompt's keys and values. They take disk space for every image,
which `refgames status` estimates. `split_images` lets SmolVLM read an image as up to 17 tiles, each of which must be
encoded and kept. A dual encoder reads each distinct text once in a job.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from refgames.captioning import agents
from refgames.captioning.corpus.images import ImageFolder
from refgames.captioning.seats import Candidates, Decode
from refgames.captioning.vocabulary import BOS, EOS, PAD, Vocabulary
from refgames.config.plugins import load_plug_in
from refgames.decoding.core import State
from refgames.storage.frames import read_parquet

_CHUNK = 512


class Spoken(str):
    """Text that remembers its tokens. Tokenized anew, two full stops would become one token that no agent knows.

    All our agents in a game share one vocabulary.
    """

    tokens: tuple[int, ...]

    @classmethod
    def of(cls, tokens: Tensor, vocabulary: Vocabulary) -> list[Self]:
        spoken = [cls(text) for text in vocabulary.decode(tokens)]
        for text, said in zip(spoken, tokens.tolist(), strict=True):
            text.tokens = tuple(said)
        return spoken


@dataclass(frozen=True)
class LstmSpeaker:
    agent: agents.Speaker
    vocabulary: Vocabulary
    features: Tensor

    @torch.no_grad()
    def propose(self, targets: np.ndarray, decode: Decode, distractors: np.ndarray | None = None) -> Candidates:
        others = {} if distractors is None else {"distractors": self._start(distractors)}
        found = decode(self.agent.step, self._start(targets), bos=BOS, eos=EOS, **others)
        return Candidates.of(Spoken.of(found.tokens.flatten(0, 1), self.vocabulary), found)

    def _start(self, images: np.ndarray) -> State:
        return self.agent.start(self.features[torch.tensor(images)].to(self.agent.image.mean.device))


@dataclass(frozen=True)
class LstmListener:
    agent: agents.Listener
    vocabulary: Vocabulary
    features: Tensor

    @torch.no_grad()
    def score(self, texts: Sequence[Sequence[str]], shown: np.ndarray) -> np.ndarray:
        device = self.agent.image.mean.device
        rows = [text.tokens if isinstance(text, Spoken) else self.vocabulary.tokens(text) for text in chain(*texts)]
        # Equal utterances are read once, so that they score exactly alike.
        distinct = {row: index for index, row in enumerate(sorted(set(rows)))}
        longest = max(map(len, distinct))
        tokens = torch.from_numpy(np.array([row + (PAD,) * (longest - len(row)) for row in distinct])).to(device)
        encoded = torch.cat([self.agent.encode(chunk) for chunk in tokens.split(_CHUNK)])
        utterances = encoded[torch.tensor([distinct[row] for row in rows])].unflatten(0, (len(texts), -1))
        images = self.agent.image(self.features[torch.tensor(shown)].to(device))
        return (utterances.double() @ images.double().mT).cpu().numpy()


@dataclass(frozen=True)
class Seating:
    root: Path
    corpus: Path
    files: Mapping[str, Any]
    """An LSTM has its weights under its role, and `features`, `tokenizer` and `captions`. A pretrained model has its
    folder under its role, and `<role>_views`. A plug-in has none."""
    device: str
    bfloat16: bool = False

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary.load(self.files["tokenizer"], self.files["captions"])

    def player(self, role: str, seat: Any) -> Any:
        if seat.kind == "plug-in":
            folder, names = ImageFolder(self.root), read_parquet(self.corpus)["image"]
            return load_plug_in(seat.model)(lambda image: folder.load(names[image]), self.device)
        source = self.files[role]
        if seat.kind == "lstm":
            features = agents.read_features(self.files["features"])
            if role == "speaker":
                return LstmSpeaker(agents.Speaker.load(source, self.device), self.vocabulary, features)
            return LstmListener(agents.Listener.load(source, self.device), self.vocabulary, features)
        # transformers takes seconds to import, so that waits until a seat needs it.
        from refgames.captioning.pretrained.players import Captioner, DualEncoder, Views

        how = (self.device, self.bfloat16)
        player = Captioner(source, seat, *how) if role == "speaker" else DualEncoder(source, *how)
        player.views = Views(self.files[f"{role}_views"])
        return player
