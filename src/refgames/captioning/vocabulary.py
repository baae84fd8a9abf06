"""The agents' tokens: four special ones, then those of the tokenizer that they know. And the captions in them."""

import logging
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import torch
from tokenizers import Tokenizer
from torch import Tensor

from refgames.storage.files import read_json, write_json, write_text
from refgames.storage.frames import read_parquet
from refgames.storage.tensors import read_tensors, write_tensors

log = logging.getLogger(__name__)

BOS, PAD, EOS, UNKNOWN = range(4)
SPECIAL_TOKENS = 4
_MANY_CUT = 0.25


@dataclass(frozen=True)
class Vocabulary:
    tokenizer: Tokenizer
    known: Tensor
    """The tokenizer's id of each token after the special ones."""

    @staticmethod
    def load(tokenizer: Path, captions: Path) -> "Vocabulary":
        return Vocabulary(load_tokenizer(tokenizer), read_tensors(captions)["known"])

    def tokens(self, text: str) -> tuple[int, ...]:
        return *(self._indices.get(token, UNKNOWN) for token in token_ids(self.tokenizer, text)), EOS

    @cached_property
    def _indices(self) -> dict[int, int]:
        return {token: index for index, token in enumerate(self.known.tolist(), SPECIAL_TOKENS)}

    def decode(self, tokens: Tensor) -> list[str]:
        known = self.known.tolist()
        ids = [[known[token - SPECIAL_TOKENS] for token in row if token >= SPECIAL_TOKENS] for row in tokens.tolist()]
        return [text.strip() for text in self.tokenizer.decode_batch(ids)]


def load_tokenizer(file: Path) -> Tokenizer:
    tokenizer = Tokenizer.from_str(file.read_text(encoding="utf-8"))
    tokenizer.no_padding()
    tokenizer.no_truncation()
    tokenizer.encode_special_tokens = True  # "<s>" in a caption is text
    return tokenizer


def token_ids(tokenizer: Tokenizer, text: str) -> list[int]:
    """In lower case and after a space, so that a word is the same token wherever it stands."""
    return tokenizer.encode(f" {text.lower()}", add_special_tokens=False).ids


def tokenize_captions(
    corpus: Path,
    tokenizer: Path,
    whole_vocabulary: bool,
    max_tokens: int,
    captions: Path,
    tokenizer_copy: Path,
    trained_on: Path | None = None,
) -> None:
    """The tokenizer is copied beside the captions, so that playing needs nothing from the cache.

    `trained_on` is another corpus's tokenized captions, whose vocabulary is then kept.
    """
    table = read_parquet(corpus).explode("captions")
    is_training = (table["split"] == "train").to_numpy()
    pieces = load_tokenizer(tokenizer / "tokenizer.json")
    write_text(tokenizer_copy, pieces.to_str())
    special = {token for token, added in pieces.get_added_tokens_decoder().items() if added.special}
    if trained_on:
        known = read_tensors(trained_on)["known"].tolist()
    elif whole_vocabulary:
        replaced = sorted(special)[:SPECIAL_TOKENS]
        known = sorted(set(range(pieces.get_vocab_size())) - set(replaced))
    else:
        seen = table["captions"][is_training]
        known = sorted({token for text in seen for token in token_ids(pieces, text)[:max_tokens]})
    vocabulary = Vocabulary(pieces, torch.tensor(known))

    unspeakable = torch.tensor([False] * SPECIAL_TOKENS + [token in special for token in known])
    unspeakable[[BOS, PAD, UNKNOWN]] = True
    texts = vocabulary.decode(torch.arange(len(unspeakable))[:, None])
    # A caption that is cut has no end token.
    rows = [[*vocabulary.tokens(text), *[PAD] * max_tokens][:max_tokens] for text in table["captions"]]
    tokens = torch.tensor(rows, dtype=torch.int32)
    if (cut := _count_cut(tokens)) > _MANY_CUT * len(tokens):
        log.warning(
            "text.max_tokens cuts %d of %d captions to %d tokens: raise it if the agents are to learn whole captions",
            cut,
            len(tokens),
            max_tokens,
        )
    tensors = {
        "tokens": tokens,
        "image": torch.tensor(table.index.to_numpy()),
        "is_training": torch.tensor(is_training),
        "known": vocabulary.known,
        "unspeakable": unspeakable,
        "blank": torch.tensor([not text for text in texts]),
    }
    write_tensors(captions, tensors)


def describe_corpus(summary: Path, file: Path, captions: Path | None = None) -> None:
    """The index's account of a corpus, and how many captions were cut, if any agent learns from them."""
    account = read_json(summary)
    if captions:
        tokens = read_tensors(captions)["tokens"]
        account["captions"] = {"all": len(tokens), "cut": _count_cut(tokens), "max_tokens": tokens.shape[1]}
    write_json(file, account)


def _count_cut(tokens: Tensor) -> int:
    return int((tokens != EOS).all(1).sum())
