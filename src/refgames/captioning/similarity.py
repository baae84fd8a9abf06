"""Texts as vectors. By those of captions, hard games find images that are described alike."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from transformers import AutoModel, AutoTokenizer

from refgames.captioning.pretrained.loading import load_plain, text_positions
from refgames.runtime.progress import progress
from refgames.storage.frames import read_parquet
from refgames.storage.tensors import write_tensors

_BATCH = 64
_MAX_TOKENS = 128


class TextEncoder:
    """Turns texts into vectors, which are the means of a model's token states. Each text is read once."""

    def __init__(self, folder: Path, device: str = "cpu") -> None:
        self.model = load_plain(AutoModel, folder, device, unused=("pooler.",))
        self.tokenizer = AutoTokenizer.from_pretrained(folder)
        self.tokenizer.pad_token = self.tokenizer.pad_token or self.tokenizer.eos_token
        self._pooled: dict[str, Tensor] = {}

    @torch.inference_mode()
    def __call__(self, texts: Sequence[str]) -> Tensor:
        # In order of length, so that little is spent on padding.
        new = sorted({text for text in texts if text not in self._pooled}, key=lambda text: (len(text), text))
        starts = range(0, len(new), _BATCH)
        for start in progress(starts, "batches of texts") if len(starts) > 1 else starts:
            batch, longest = new[start : start + _BATCH], min(_MAX_TOKENS, text_positions(self.model))
            inputs = self.tokenizer(batch, padding=True, truncation=True, max_length=longest, return_tensors="pt")
            mask = inputs.to(self.model.device)["attention_mask"][..., None]
            means = (self.model(**inputs).last_hidden_state * mask).sum(1) / mask.sum(1)
            self._pooled.update(zip(batch, means.cpu(), strict=True))
        return torch.stack([self._pooled[text] for text in texts])

    def cosines(self, texts: Sequence[str], others: Sequence[str]) -> np.ndarray:
        """Of each text with the one in its place among the others, or with the only one."""
        return torch.cosine_similarity(self(texts), self(others)).numpy()


def embed_captions(corpus: Path, model: Path, embeddings: Path, device: str = "cpu") -> None:
    """For each development image, the mean of its captions' vectors."""
    captions = read_parquet(corpus).query("split == 'dev'")["captions"]
    if not captions.map(len).any():  # then images are near by their features alone
        write_tensors(embeddings, {"embeddings": torch.zeros(len(captions), 1)})
        return
    vectors = TextEncoder(model, device)(captions.explode().tolist()).split(captions.map(len).tolist())
    write_tensors(embeddings, {"embeddings": torch.stack([of_image.mean(0) for of_image in vectors])})
