"""Our own speaker and listener, which also serves as the judge, and the image features that they read.

The speaker cannot write the special tokens that mark padding, the start or an unknown word.
"""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, pad

from refgames.captioning.vocabulary import BOS, EOS, PAD
from refgames.storage.tensors import read_tensors


class ImageEncoder(nn.Module):
    """A linear map of standardised features."""

    def __init__(self, width: int, hidden: int, dropout: float) -> None:
        super().__init__()
        self.mean = nn.Buffer(torch.zeros(width))
        self.spread = nn.Buffer(torch.ones(()))
        self.dropout = nn.Dropout(dropout)
        self.linear = nn.Linear(width, hidden)

    def standardise_like(self, features: Tensor) -> None:
        self.mean.copy_(features.mean(0))
        self.spread.copy_(features.var(0, correction=0).mean().sqrt().clamp(min=1e-6))

    def forward(self, features: Tensor) -> Tensor:
        return self.linear(self.dropout((features - self.mean) / self.spread))


class Agent(nn.Module):
    """The layers of both agents. Each has a `loss` on tokens[N, length], with their images' features and ids."""

    speaks = False
    """Whether its output is a score for each token, and not a vector to compare with images."""

    def __init__(self, width: int, vocabulary: int, hidden: int, dropout: float = 0) -> None:
        super().__init__()
        self.image = ImageEncoder(width, hidden, dropout)
        self.embedding = nn.Embedding(vocabulary, hidden)
        self.lstm = nn.LSTM(hidden, hidden, batch_first=True)
        self.dropout = nn.Dropout(dropout)
        self.output = nn.Linear(hidden, vocabulary if self.speaks else hidden)
        if self.speaks:
            self.unspeakable = nn.Buffer(torch.zeros(vocabulary, dtype=torch.bool))
            self.blank = nn.Buffer(torch.arange(vocabulary) == EOS)

    @classmethod
    def load(cls, path: Path, device: str) -> Self:
        weights = read_tensors(path)
        agent = cls(len(weights["image.mean"]), *weights["embedding.weight"].shape)
        agent.load_state_dict(weights)
        return agent.to(device).eval().requires_grad_(False)


class Speaker(Agent):
    """An LSTM that is shown the image at every step."""

    speaks = True

    def learn_vocabulary(self, captions: Mapping[str, Tensor]) -> None:
        self.unspeakable.copy_(captions["unspeakable"])
        self.blank.copy_(captions["blank"])

    def loss(self, features: Tensor, tokens: Tensor, images: Tensor) -> Tensor:
        previous = pad(tokens[:, :-1], (1, 0), value=BOS)
        states, _ = self.lstm(self.dropout(self.embedding(previous)) + self.image(features)[:, None])
        is_word = ~self.unspeakable[tokens]
        return cross_entropy(self._logits(self.dropout(states[is_word])), tokens[is_word])

    def start(self, features: Tensor) -> tuple[Tensor, ...]:
        image = self.image(features)
        return image, torch.zeros_like(image), torch.zeros_like(image)

    def step(self, tokens: Tensor, state: tuple[Tensor, ...]) -> tuple[Tensor, tuple[Tensor, ...]]:
        image, hidden, cell = state
        hidden, cell = torch.lstm_cell(self.embedding(tokens) + image, (hidden, cell), *self.lstm.parameters())
        logits = self._logits(hidden)
        # An utterance opens with something that can be read, so that none is empty.
        blank = self.blank.nonzero()[:, 0]
        logits[:, blank] = logits[:, blank].masked_fill((tokens == BOS)[:, None], -math.inf)
        return logits.log_softmax(1), (image, hidden, cell)

    def _logits(self, states: Tensor) -> Tensor:
        return torch.addmm(self.output.bias.masked_fill(self.unspeakable, -math.inf), states, self.output.weight.T)


class Listener(Agent):
    """Scores an image by the dot product of its encoding with an utterance's."""

    def encode(self, tokens: Tensor) -> Tensor:
        """The mean state over the words, so that an utterance that was cut short reads like a whole one."""
        states, _ = self.lstm(self.dropout(self.embedding(tokens)))
        is_word = ((tokens != PAD) & (tokens != EOS))[..., None]
        return self.output((states * is_word).sum(1) / is_word.sum(1).clamp(min=1))

    def loss(self, features: Tensor, tokens: Tensor, images: Tensor) -> Tensor:
        """Each caption picks its image from the batch, in which other copies of that image do not compete."""
        rows = torch.arange(len(tokens), device=tokens.device)
        copies = (images[:, None] == images) & (rows[:, None] != rows)
        return cross_entropy((self.encode(tokens) @ self.image(features).T).masked_fill(copies, -math.inf), rows)


def read_features(shards: list[Path]) -> Tensor:
    """A row per image of the corpus, in its order."""
    return torch.cat([read_tensors(shard)["features"] for shard in shards])
