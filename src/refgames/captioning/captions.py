"""The corpus's captions as tokens."""

import logging
from pathlib import Path

import torch

from refgames.captioning.vocabulary import BOS, EOS, PAD, SPECIAL_TOKENS, UNKNOWN, Vocabulary, load_tokenizer, token_ids
from refgames.storage.files import read_json, write_json, write_text
from refgames.storage.frames import read_parquet
from refgames.storage.tensors import read_tensors, write_tensors

log = logging.getLogger(__name__)
_MANY_CUT = 0.25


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
    special = {token: added.content for token, added in pieces.get_added_tokens_decoder().items() if added.special}
    if trained_on:
        known = read_tensors(trained_on)["known"].tolist()
    elif whole_vocabulary:
        replaced = sorted(special)[:SPECIAL_TOKENS]
        known = sorted(set(range(pieces.get_vocab_size())) - set(replaced))
    else:
        seen = token_ids(pieces, table["captions"][is_training].tolist())
        known = sorted({token for ids in seen for token in ids[:max_tokens]})
    vocabulary = Vocabulary(pieces, torch.tensor(known))

    unspeakable = torch.tensor([False] * SPECIAL_TOKENS + [token in special for token in known])
    unspeakable[[BOS, PAD, UNKNOWN]] = True
    texts = vocabulary.decode(torch.arange(len(unspeakable))[:, None])
    tokens = vocabulary.encode(table["captions"].tolist(), max_tokens)
    if (cut := _count_cut(tokens)) > _MANY_CUT * len(tokens):
        log.warning(
            "text.max_tokens cuts %d of %d captions to %d tokens: raise it if the agents are to learn whole captions",
            *(cut, len(tokens), max_tokens),
        )
    write_tensors(
        captions,
        {
            "tokens": tokens,
            "image": torch.tensor(table.index.to_numpy()),
            "is_training": torch.tensor(is_training),
            "known": vocabulary.known,
            "unspeakable": unspeakable,
            "blank": torch.tensor([not text for text in texts]),
        },
    )


def describe_corpus(summary: Path, file: Path, captions: Path | None = None) -> None:
    """The index's account of a corpus, and how many captions were cut, if any agent learns from them."""
    account = read_json(summary)
    if captions:
        tokens = read_tensors(captions)["tokens"]
        account["captions"] = {"all": len(tokens), "cut": _count_cut(tokens), "max_tokens": tokens.shape[1]}
    write_json(file, account)


def _count_cut(tokens: torch.Tensor) -> int:
    return int((tokens != EOS).all(1).sum())
