"""The stages that seat trained agents, have them play, and write the records."""

import inspect
import pkgutil
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from refgames.captioning.agents import Listener, Speaker
from refgames.captioning.lstm_seats import LstmListener, LstmSpeaker, Spoken
from refgames.captioning.play import hear, play
from refgames.captioning.seats import Decode
from refgames.captioning.shards import read_features
from refgames.captioning.vocabulary import Vocabulary
from refgames.decoding.rsa import incremental_rsa
from refgames.seeds import seed_from
from refgames.storage.files import write_json
from refgames.storage.frames import read_parquet, write_parquet
from refgames.storage.tensors import read_tensors


def bind_decoder(
    decoder: str, options: dict[str, Any], offered: dict[str, Any], rationality: float | None = None
) -> Decode:
    """It gets all `options`, and those of the `offered` settings that it names."""
    function = pkgutil.resolve_name(decoder)
    named = inspect.signature(function).parameters
    search = partial(function, **options, **{key: value for key, value in offered.items() if key in named})
    return search if rationality is None else partial(incremental_rsa, search=search, rationality=rationality)


def play_games(
    decoder: str,
    options: dict[str, Any],
    offered: dict[str, Any],
    labels: dict[str, Any],
    games: Path,
    tokenizer: Path,
    captions: Path,
    features: list[Path],
    judge_features: list[Path],
    speaker: Path,
    listener: Path,
    judge: Path,
    record: Path,
    timing: Path,
    rationality: float | None = None,
    device: str = "cpu",
) -> None:
    """Both outputs carry the `labels`, which say whose they are."""
    torch.set_flush_denormal(True)
    vocabulary, seen = Vocabulary.load(tokenizer, captions), read_features(features)
    played, seconds = play(
        LstmSpeaker(Speaker.load(speaker, device), vocabulary, seen),
        LstmListener(Listener.load(listener, device), vocabulary, seen),
        LstmListener(Listener.load(judge, device), vocabulary, read_features(judge_features)),
        bind_decoder(decoder, options, offered, rationality),
        read_parquet(games),
    )
    write_parquet(record, played.assign(**labels))
    write_json(timing, {**labels, "seconds": seconds})


def play_corpus_captions(
    seed: int, games: Path, tokenizer: Path, captions: Path, judge_features: list[Path], judge: Path, record: Path
) -> None:
    """The judge's verdict on one of each target's own captions, drawn at random and cut as in training."""
    table, text, vocabulary = read_parquet(games), read_tensors(captions), Vocabulary.load(tokenizer, captions)
    referee = LstmListener(Listener.load(judge, "cpu"), vocabulary, read_features(judge_features))
    targets = table.drop_duplicates("game")["target"].to_numpy()
    first, last = (np.searchsorted(text["image"].numpy(), targets, side) for side in ("left", "right"))
    drawn = np.random.default_rng(seed_from(seed, "captions")).integers(first, last)
    said = [[caption] for caption in Spoken.of(text["tokens"][drawn], vocabulary)]
    won = [hear(referee, said, rows)[1] for _, rows in table.groupby("difficulty", sort=False)]
    write_parquet(record, table[["difficulty", "game"]].assign(won=np.concatenate(won)))
