"""Games between any speaker and listener, and their judging. A record keeps every candidate, for re-ranking."""

import inspect
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy.special import log_softmax

from refgames.captioning.reranking import CANDIDATE
from refgames.captioning.seating import Seating, Spoken
from refgames.captioning.seats import Candidates, Decode, Listener, Speaker, asks_for_distractors
from refgames.captioning.settings import Seat, SpeakerSeat
from refgames.config.plugins import load_plug_in
from refgames.runtime.progress import progress
from refgames.runtime.seeds import seed_from
from refgames.storage.files import write_json
from refgames.storage.frames import read_parquet, write_parquet
from refgames.storage.tensors import read_tensors


def play(
    speaker: Speaker, listener: Listener, decode: Decode, games: pd.DataFrame
) -> tuple[pd.DataFrame, dict[str, dict[str, float]]]:
    """A row per difficulty, game and candidate; and for each difficulty, the seconds of speaking and of listening.

    The difficulties share their targets, and so one decoding, unless the decoder asks for the distractors.
    """
    is_shared = not asks_for_distractors(decode)

    def speak(rows: pd.DataFrame) -> tuple[Candidates, float]:
        started, targets = time.perf_counter(), rows["target"].to_numpy()
        distractors = None if is_shared else np.array([*map(np.delete, rows["images"], rows["position"])])
        said = speaker.propose(targets, decode, distractors)
        if (faulty := np.isnan(said.log_prob).any(1)).any():  # from a user's own speaker or decoder
            raise ValueError(f"game {faulty.argmax()}, counting from 0: the speaker gave NaN as a log-probability")
        return said, time.perf_counter() - started

    hear(listener, speak(games[:1])[0].texts, games[:1])  # so that neither's set-up is timed
    shared = speak(games.drop_duplicates("game")) if is_shared else None
    frames, seconds, first = [], {}, None
    for difficulty, rows in games.groupby("difficulty", sort=False):
        said, speaking = shared or speak(rows)
        started = time.perf_counter()
        log_prob, choice = hear(listener, said.texts, rows)
        taken = {"speaking": speaking, "listening": time.perf_counter() - started}
        # A listener may remember what it has read, which would flatter the later difficulties.
        seconds[difficulty] = first = (first or taken) if is_shared else taken
        game, candidate = np.indices(np.shape(said.lengths)).reshape(2, -1)
        texts = [text for candidates in said.texts for text in candidates]
        spoken = {"game": game, "candidate": candidate, "text": [*map(str, texts)]}
        spoken |= dict(zip(("length", "log_prob", "entropy"), map(np.ravel, said[1:]), strict=True))
        spoken |= {"tokens": [text.tokens for text in texts]} if isinstance(texts[0], Spoken) else {}  # type: ignore
        heard = {"listener_log_prob": log_prob, "listener_won": choice == rows["position"].to_numpy()[game]}
        frames.append(pd.DataFrame({"difficulty": difficulty, **spoken, **heard}))
    return pd.concat(frames).query("length > 0"), seconds


def hear(listener: Listener, texts: Sequence[Sequence[str]], games: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """For each game's texts in turn: the log-probability of the target, and the position that is picked."""
    log_probs = log_softmax(listener.score(texts, np.stack(games["images"].tolist())), 2)
    position = games["position"].to_numpy()[:, None]
    return np.take_along_axis(log_probs, position[..., None], 2).ravel(), log_probs.argmax(2).ravel()


def bind_decoder(decoder: str, options: dict[str, Any], offered: dict[str, Any]) -> Decode:
    """It gets all `options`, and those of the `offered` settings that it names."""
    function = load_plug_in(decoder)
    named = inspect.signature(function).parameters
    return partial(function, **options, **{key: value for key, value in offered.items() if key in named})


@torch.no_grad()
def play_games(
    speaker_seat: SpeakerSeat,
    listener_seat: Seat,
    decoder: str,
    options: dict[str, Any],
    offered: dict[str, Any],
    labels: dict[str, Any],
    root: Path,
    corpus: Path,
    games: Path,
    record: Path,
    timing: Path,
    rsa: str | None = None,
    rationality: float | None = None,
    device: str = "cpu",
    bfloat16: bool = False,
    **seat_files: Path | list[Path],
) -> None:
    """Both outputs carry the `labels`, which say whose they are."""
    torch.set_flush_denormal(True)
    table = read_parquet(games)
    seating = Seating(root, corpus, seat_files, device, bfloat16)
    speaker = seating.player("speaker", speaker_seat)
    if rows := getattr(speaker, "rows_at_once", None):
        # Under RSA, each of a decoder's rows is one of the speaker's for every image.
        offered = offered | {"chunk_rows": rows // (len(table["images"][0]) if rsa else 1)}
    listener = seating.player("listener", listener_seat)
    decode = bind_decoder(decoder, options, offered)
    if rsa:
        decode = partial(load_plug_in(rsa), search=decode, rationality=rationality)
    played, seconds = play(speaker, listener, decode, table)
    write_parquet(record, played.assign(**labels))
    write_json(timing, {**labels, "seconds": seconds})


@torch.no_grad()
def judge_games(
    judge_seat: Seat,
    seed: int,
    root: Path,
    corpus: Path,
    games: Path,
    records: list[Path],
    verdicts: Path,
    on_captions: Path,
    device: str = "cpu",
    bfloat16: bool = False,
    **seat_files: Path | list[Path],
) -> None:
    """`on_captions` gets the verdict on one of each target's own captions, drawn at random, or NaN if it has none."""
    torch.set_flush_denormal(True)
    table, judged = read_parquet(games), []
    seating = Seating(root, corpus, seat_files, device, bfloat16)
    judge = seating.player("judge", judge_seat)
    for record in map(read_parquet, progress(records, "decoder settings")):
        texts = record["text"].tolist()
        if judge_seat.kind == "lstm" and "tokens" in record:
            texts = Spoken.of(torch.tensor(np.stack(record["tokens"].tolist())), seating.vocabulary)
        choice = _choices(judge, record, texts, table)
        position = record[["difficulty", "game"]].merge(table, "left")["position"].to_numpy()
        judged.append(record[CANDIDATE].assign(won=choice == position, choice=choice))
    write_parquet(verdicts, pd.concat(judged))

    written = read_parquet(corpus)["captions"].explode()
    table["won"] = np.nan
    if written.notna().any():
        targets = table.drop_duplicates("game")["target"]
        first, last = (np.searchsorted(written.index, targets, side) for side in ("left", "right"))
        drawn = np.random.default_rng(seed_from(seed, "captions")).integers(first, last)[table["game"]]
        texts = written.iloc[drawn].tolist()
        if captions := seating.files.get("captions"):  # our judge hears them cut, as in training
            texts = Spoken.of(read_tensors(captions)["tokens"][drawn], seating.vocabulary)
        table["won"] = _choices(judge, table.assign(candidate=0), texts, table) == table["position"]
    write_parquet(on_captions, table[["difficulty", "game", "won"]])


def _choices(judge: Listener, record: pd.DataFrame, texts: list[str], games: pd.DataFrame) -> np.ndarray:
    """The judge's choice for each row of the record."""
    choices, width = np.zeros(len(record), int), record["candidate"].max() + 1
    for difficulty, rows in games.groupby("difficulty", sort=False):
        at_difficulty = np.flatnonzero(record["difficulty"] == difficulty)
        game, candidate = record[["game", "candidate"]].to_numpy()[at_difficulty].T
        # A game with fewer candidates than the others repeats its first.
        places = at_difficulty[np.unique(game, return_index=True)[1], None].repeat(width, 1)
        places[game, candidate] = at_difficulty
        heard = hear(judge, [[texts[place] for place in row] for row in places], rows)[1]
        choices[at_difficulty] = heard.reshape(places.shape)[game, candidate]
    return choices
