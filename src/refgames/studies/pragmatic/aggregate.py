"""From the records of all cells to what every table, figure and claim is drawn from: tidy tables, and sample games."""

from collections.abc import Sequence
from dataclasses import asdict
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from refgames.captioning.corpus.images import ImageFolder
from refgames.captioning.reranking import CANDIDATE, rerank, scored
from refgames.config import short_name
from refgames.metrics import distinct_ngrams
from refgames.metrics.diversity import words
from refgames.stats.intervals import wilson
from refgames.storage import read_parquet, stacked
from refgames.storage.files import atomic, read_json, write_json

from .grid import Method
from .settings import RELEASED_WEIGHT

_NGRAMS = (1, 2, 3)
_CELL = ["difficulty", "method"]
_OF_A_CHOICE = ("won", "listener_won", "entropy", "surprisal")
# The thesis played this many games a cell, so its sums are given for as many.
_PER_GAMES = 100
_SAMPLE_GAMES_EACH = 2
_THUMBNAIL = (320, 320)


def aggregate_cells(
    seeds: list[int],
    methods: list[Method],
    speaker_weight: float,
    weight_sweep: list[float],
    length_alpha: float,
    fluency_games: int,
    records: list[Path],
    timings: list[Path],
    verdicts: list[Path],
    on_captions: list[Path],
    fluency: list[Path],
    fluency_samples: list[Path],
    shown_methods: Sequence[str],
    shown_difficulties: Sequence[str],
) -> dict[str, pd.DataFrame]:
    """The tables of one point of a sweep. Each file says whose it is, so their order does not matter."""
    surprisal = pd.concat(map(read_parquet, fluency)).drop_duplicates("text").set_index("text")["surprisal"]
    samples = dict(iter(pd.concat(map(read_parquet, fluency_samples)).groupby(["seed", "method"])))
    judged = dict(iter(pd.concat(map(read_parquet, verdicts)).groupby(["seed", "method"])))
    played, swept, shown = {}, {}, {}
    for record in map(read_parquet, records):
        seed, method = whose = record["seed"].iloc[0], record["method"].iloc[0]
        record = record.drop(columns="tokens", errors="ignore").merge(judged[whose], on=CANDIDATE)
        record["surprisal"] = record["text"].map(surprisal).where(record["game"] < fluency_games)
        sampled = samples[whose]["text"].map(surprisal).groupby(samples[whose]["game"]).mean()
        games = _outcomes(record, speaker_weight, length_alpha).join(sampled.rename("candidate_surprisal"), on="game")
        played[whose] = games.assign(seed=seed, method=method)
        if seed == seeds[0] and method in shown_methods:
            on_pages = record[record["game"].map(dict(enumerate(shown_difficulties))) == record["difficulty"]]
            chosen = on_pages.index.isin(rerank(on_pages, speaker_weight, length_alpha).index)
            scores = scored(on_pages, speaker_weight, length_alpha)
            shown[method] = on_pages[["game", "method", "text", "choice"]].assign(**scores, chosen=chosen)
        swept[whose] = pd.concat(
            rerank(record, weight, length_alpha)
            .groupby("difficulty", sort=False)[["won", "surprisal"]]
            .mean()
            .reset_index()
            .assign(method=method, speaker_weight=weight)
            for weight in weight_sweep
        )
    seconds = [
        (key, timing["method"], sum(taken.values()), taken["speaking"])
        for timing in map(read_json, timings)
        for key, taken in timing["seconds"].items()
    ]

    grid = list(product(seeds, (method.name for method in methods)))
    all_games = pd.concat([played[whose] for whose in grid], ignore_index=True)
    runtime = pd.DataFrame(seconds, columns=[*_CELL, "runtime_s", "decoding_s"]).groupby(_CELL).mean()
    with_captions = pd.concat(map(read_parquet, on_captions)).groupby("difficulty")["won"].mean()
    cells = _cells(all_games, methods, runtime, with_captions)
    kept = ["seed", *_CELL, "game", *_OF_A_CHOICE, "candidate_surprisal"]
    kept += ["won_without_reranking", "surprisal_without_reranking", *(f"{name}_as_released" for name in _OF_A_CHOICE)]
    per_game = all_games[kept + [f"distinct_{n}" for n in _NGRAMS]]
    outcomes = per_game.astype(dict.fromkeys(per_game.select_dtypes(float), "float32"))
    every_weight = pd.concat(swept[whose] for whose in grid).rename(columns={"won": "accuracy"})
    by_weight = every_weight.groupby([*_CELL, "speaker_weight"], sort=False).mean().reset_index()
    by_weight["perplexity"] = np.exp(by_weight.pop("surprisal"))
    candidates = stacked([shown[method] for method in shown_methods])
    return {"cells": cells, "outcomes": outcomes, "sweep": by_weight, "candidates": candidates}


def _outcomes(record: pd.DataFrame, speaker_weight: float, length_alpha: float) -> pd.DataFrame:
    """A row per difficulty and game."""
    weights = speaker_weight, 1, RELEASED_WEIGHT
    chosen, likeliest, as_released = (rerank(record, weight, length_alpha) for weight in weights)
    games = chosen[["difficulty", "game", *_OF_A_CHOICE]].assign(
        won_without_reranking=likeliest["won"].to_numpy(),
        surprisal_without_reranking=likeliest["surprisal"].to_numpy(),
        won_in_hindsight=record.groupby(["difficulty", "game"], sort=False)["won"].any().to_numpy(),
        **{f"{name}_as_released": as_released[name].to_numpy() for name in _OF_A_CHOICE},
    )
    candidates: dict[tuple[str, int], list[str]] = {}
    for difficulty, game, text in record[["difficulty", "game", "text"]].itertuples(index=False):
        candidates.setdefault((difficulty, game), []).append(text)
    count = cache(_count_ngrams)  # most decoders offer the same candidates at every difficulty
    counts = [count(tuple(candidates[key])) for key in zip(games["difficulty"], games["game"], strict=True)]
    columns = [f"{kind}_{n}" for n in _NGRAMS for kind in ("absolute", "distinct")]
    return games.join(pd.DataFrame(counts, index=games.index, columns=columns))


def _count_ngrams(texts: tuple[str, ...]) -> list[float]:
    said = [*map(words, texts)]
    return [value for n in _NGRAMS for value in distinct_ngrams(said, n)]


def _cells(games: pd.DataFrame, methods: list[Method], runtime: pd.DataFrame, with_captions: pd.Series) -> pd.DataFrame:
    means = games.drop(columns=["game", "seed"]).groupby(_CELL, sort=False).mean()
    by_seed = games.groupby([*_CELL, "seed"])["won"].mean().groupby(_CELL)
    count = games["game"].nunique()
    seconds = runtime.reindex(means.index) * _PER_GAMES / count
    # Seeds play the same games, so the interval counts each game once.
    low, high = wilson(means["won"].to_numpy(), count)
    cells = pd.DataFrame(
        {
            "accuracy": means["won"],
            "entropy": means["entropy"],
            "runtime_s": seconds["runtime_s"],
            **{f"distinct_{n}": means[f"distinct_{n}"] for n in _NGRAMS},
            **{f"absolute_{n}": means[f"absolute_{n}"] * _PER_GAMES for n in _NGRAMS},
            "accuracy_low": low,
            "accuracy_high": high,
            "accuracy_seed_sd": by_seed.std().reindex(means.index),
            "listener_accuracy": means["listener_won"],
            "accuracy_without_reranking": means["won_without_reranking"],
            "accuracy_in_hindsight": means["won_in_hindsight"],
            "perplexity": np.exp(means["surprisal"]),
            "candidate_perplexity": np.exp(means["candidate_surprisal"]),
            "decoding_s": seconds["decoding_s"],
        }
    ).reset_index()
    cells["accuracy_with_captions"] = cells["difficulty"].map(with_captions)
    described = [{**asdict(method), "decoder": short_name(method.decoder), "method": method.name} for method in methods]
    grid = pd.DataFrame(described).astype({"groups": "Int64"})
    keys = with_captions.index.to_frame(index=False).merge(grid, how="cross")
    keys = keys[["difficulty", "samples", "decoder", "groups", "penalty", "top_p", "rationality", "method"]]
    return keys.merge(cells, on=_CELL).assign(games=count, seeds=games["seed"].nunique())


def pick_samples(
    root: Path,
    methods: list[Method],
    speaker_weight: float,
    length_alpha: float,
    corpus: Path,
    games: Path,
    records: list[Path],
    verdicts: Path,
    samples: Path,
    pictures: Path,
    shown_difficulties: Sequence[str],
) -> None:
    """The first games of each difficulty, never ones picked for how they went."""
    table, files = read_parquet(games), read_parquet(corpus)["image"]
    # Each difficulty shows other targets, while there are enough.
    turn = table["difficulty"].factorize()[0] * _SAMPLE_GAMES_EACH
    shown = table[(table["game"] - turn) % table["game"].nunique() < _SAMPLE_GAMES_EACH]
    played = pd.concat(read_parquet(path).merge(shown[["difficulty", "game"]]) for path in records)
    played = played.merge(read_parquet(verdicts), on=CANDIDATE)
    on_pages = table[table["game"].map(dict(enumerate(shown_difficulties))) == table["difficulty"]].sort_values("game")
    with ImageFolder(root) as folder:
        for image in {image for chosen in (shown, on_pages) for images in chosen["images"] for image in images}:
            picture = folder.load(files[image])
            picture.thumbnail(_THUMBNAIL)
            with atomic(pictures / f"{image}.jpg") as scratch:
                picture.save(scratch, "JPEG", quality=80)

    def described(game: Any) -> dict[str, Any]:
        setting = {"difficulty": game.difficulty, "game": int(game.game), "position": int(game.position)}
        return {**setting, "pictures": [f"{image}.jpg" for image in game.images]}

    def said(game: Any, method: Method) -> dict[str, Any]:
        is_own = (played["difficulty"] == game.difficulty) & (played["game"] == game.game)
        rows = played[is_own & (played["method"] == method.name)].reset_index(drop=True)
        chosen = int(rerank(rows, speaker_weight, length_alpha).index[0])
        outcome = {"candidates": rows["text"].tolist(), "chosen": chosen, "won": bool(rows["won"][chosen])}
        return {"decoder": method.decoder, "label": method.label, **outcome}

    in_figures = [
        described(game) | {"decoders": [said(game, method) for method in methods]} for game in shown.itertuples()
    ]
    write_json(samples, {"games": in_figures, "shown": [*map(described, on_pages.itertuples())]})
