"""From the records of all cells to what every table, figure and claim is drawn from: tidy tables, and sample games.

cells.csv has a row per difficulty and decoder setting, averaged over agent seeds. In a sweep it starts with a column
for each swept setting. The other columns:

- `difficulty, samples, decoder, groups, penalty, top_p, rationality`: Which cell this is. `method` is the decoder
  setting's name in files.
- `accuracy`, `accuracy_low`, `accuracy_high`: The share of games in which the judge found the target, with Wilson's 95%
  interval, which counts each game once. `accuracy_seed_sd` is its standard deviation over agent seeds.
- `listener_accuracy`: The accuracy if the listener is also the judge.
- `accuracy_without_reranking`: With the speaker's likeliest candidate. Under incremental RSA, that shows RSA alone.
- `accuracy_in_hindsight`, `accuracy_with_captions`: If any candidate may win, and with one of the target's own
  captions as the utterance.
- `entropy`: The speaker's uncertainty, in nats.
- `runtime_s`, `decoding_s`: The seconds that 100 games take, with the listener's scoring and without. Loading is not
  counted. They are the only columns that differ between reruns.
- `distinct_1 …`, `absolute_1 …`: A game's distinct n-grams, without punctuation: per word and averaged over games, and
  their count for 100 games.
- `perplexity`, `candidate_perplexity`: How much the fluency model is surprised by the chosen utterances, and by a
  sample of the candidates, without the end token. Under RSA, the sample pools the candidates of all difficulties.
- `games`, `seeds`: How many of each.
"""

from collections import defaultdict
from dataclasses import asdict
from functools import cache
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd

from refgames.captioning.corpus.images import ImageFolder
from refgames.captioning.reranking import CANDIDATE, rerank, scored
from refgames.config import short_name
from refgames.metrics.diversity import distinct_ngrams, words
from refgames.stats.intervals import wilson
from refgames.storage import read_parquet, stacked
from refgames.storage.files import atomic, read_json, write_json

from .grid import Method
from .settings import RELEASED_WEIGHT

_CELL = ["difficulty", "method"]
_GAME = ["difficulty", "game"]
_DISTINCT = ["distinct_1", "distinct_2", "distinct_3"]
_ABSOLUTE = ["absolute_1", "absolute_2", "absolute_3"]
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
    shown_methods: list[str],
    shown_difficulties: list[str],
) -> dict[str, pd.DataFrame]:
    """The tables of one point of a sweep. Their rows follow the order of the `records`, which is that of the grid."""
    surprisal = pd.concat(map(read_parquet, fluency)).drop_duplicates("text").set_index("text")["surprisal"]
    samples = pd.concat(map(read_parquet, fluency_samples))
    sampled = samples.join(surprisal, "text").groupby(["seed", "method", "game"])["surprisal"].mean()
    judged = pd.concat(map(read_parquet, verdicts)).groupby(["seed", "method"])
    played, swept, shown = [], [], {}
    for record in map(read_parquet, records):
        seed, method = record[["seed", "method"]].iloc[0]
        record = record.drop(columns="tokens", errors="ignore").merge(judged.get_group((seed, method)), on=CANDIDATE)
        record["surprisal"] = record["text"].map(surprisal).where(record["game"] < fluency_games)
        played.append(_outcomes(record, speaker_weight, length_alpha, sampled[seed, method]))
        for weight in weight_sweep:
            means = rerank(record, weight, length_alpha).groupby(_CELL, sort=False)[["won", "surprisal"]].mean()
            swept.append(means.assign(speaker_weight=weight))
        if seed == seeds[0] and method in shown_methods:
            rows = _on_pages(record, shown_difficulties)
            chosen = rows.index.isin(rerank(rows, speaker_weight, length_alpha).index)
            scores = scored(rows, speaker_weight, length_alpha)
            shown[method] = rows[["game", "method", "text", "choice"]].assign(**scores, chosen=chosen)

    games = stacked(played)
    outcomes = games.drop(columns=["won_in_hindsight", *_ABSOLUTE])
    sweep = pd.concat(swept).groupby([*_CELL, "speaker_weight"], sort=False).mean().reset_index()
    sweep["perplexity"] = np.exp(sweep.pop("surprisal"))
    return {
        "cells": _cells(games, methods, timings, on_captions),
        "outcomes": outcomes.astype(dict.fromkeys(outcomes.select_dtypes(float), "float32")),
        "sweep": sweep.rename(columns={"won": "accuracy"}),
        "candidates": stacked([shown[method] for method in shown_methods]),
    }


def _on_pages(rows: pd.DataFrame, shown_difficulties: list[str]) -> pd.DataFrame:
    """The rows of the games that the pages show, each at its one difficulty."""
    return rows[rows["game"].map(dict(enumerate(shown_difficulties))) == rows["difficulty"]]


def _outcomes(record: pd.DataFrame, speaker_weight: float, length_alpha: float, sampled: pd.Series) -> pd.DataFrame:
    """A row per difficulty and game. `sampled` has the mean surprisal of some of each game's candidates."""
    chosen, likeliest, as_released = (
        rerank(record, weight, length_alpha).reset_index() for weight in (speaker_weight, 1, RELEASED_WEIGHT)
    )
    candidates = defaultdict(list)
    for difficulty, game, text in record[[*_GAME, "text"]].itertuples(index=False):
        candidates[difficulty, game].append(text)
    count = cache(_count_ngrams)  # most decoders offer the same candidates at every difficulty
    measures = ["won", "listener_won", "entropy", "surprisal"]
    parts = [
        chosen[["seed", *_CELL, "game", *measures]].assign(candidate_surprisal=chosen["game"].map(sampled)),
        likeliest[["won", "surprisal"]].add_suffix("_without_reranking"),
        as_released[measures].add_suffix("_as_released"),
        pd.DataFrame([count(*texts) for texts in candidates.values()], columns=_ABSOLUTE + _DISTINCT),
    ]
    return pd.concat(parts, axis=1).assign(won_in_hindsight=record.groupby(_GAME, sort=False)["won"].any().to_numpy())


def _count_ngrams(*texts: str) -> tuple[float, ...]:
    """The absolute counts of distinct unigrams, bigrams and trigrams, and then those per word."""
    said = [*map(words, texts)]
    absolute, per_word = zip(*(distinct_ngrams(said, n) for n in (1, 2, 3)), strict=True)
    return absolute + per_word


def _cells(games: pd.DataFrame, methods: list[Method], timings: list[Path], on_captions: list[Path]) -> pd.DataFrame:
    """A row per difficulty and decoder setting, with its means over games and agent seeds."""
    count, means = games["game"].nunique(), games.groupby(_CELL).mean()
    taken = [
        (difficulty, timing["method"], sum(parts.values()), parts["speaking"])
        for timing in map(read_json, timings)
        for difficulty, parts in timing["seconds"].items()
    ]
    seconds = pd.DataFrame(taken, columns=[*_CELL, "playing", "decoding"]).groupby(_CELL).mean() * _PER_GAMES / count
    # Seeds play the same games, so the interval counts each game once.
    low, high = wilson(means["won"], count)
    measured = pd.DataFrame(
        {
            "accuracy": means["won"],
            "entropy": means["entropy"],
            "runtime_s": seconds["playing"],
            **means[_DISTINCT],
            **means[_ABSOLUTE] * _PER_GAMES,
            "accuracy_low": low,
            "accuracy_high": high,
            "accuracy_seed_sd": games.groupby([*_CELL, "seed"])["won"].mean().groupby(_CELL).std(),
            "listener_accuracy": means["listener_won"],
            "accuracy_without_reranking": means["won_without_reranking"],
            "accuracy_in_hindsight": means["won_in_hindsight"],
            "perplexity": np.exp(means["surprisal"]),
            "candidate_perplexity": np.exp(means["candidate_surprisal"]),
            "decoding_s": seconds["decoding"],
        }
    )
    with_captions = pd.concat(map(read_parquet, on_captions)).groupby("difficulty")["won"].mean()
    cells = pd.DataFrame(
        {"difficulty": difficulty, "samples": method.samples, **asdict(method), "method": method.name}
        | {"decoder": short_name(method.decoder)}
        for difficulty in with_captions.index
        for method in methods
    )
    cells = cells.astype({"groups": "Int64"}).join(measured, _CELL)
    cells["accuracy_with_captions"] = cells["difficulty"].map(with_captions)
    return cells.assign(games=count, seeds=games["seed"].nunique())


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
    shown_difficulties: list[str],
) -> None:
    """Writes the first games of each difficulty, never ones picked for how they went. Each method has one record."""
    table, files = read_parquet(games), read_parquet(corpus)["image"]
    # Each difficulty shows other targets, while there are enough.
    turn = table["difficulty"].factorize()[0] * _SAMPLE_GAMES_EACH
    in_figures = table[(table["game"] - turn) % table["game"].nunique() < _SAMPLE_GAMES_EACH]
    on_pages = _on_pages(table, shown_difficulties).sort_values("game")
    with ImageFolder(root) as folder:
        for image in set(chain(*in_figures["images"], *on_pages["images"])):
            picture = folder.load(files[image])
            picture.thumbnail(_THUMBNAIL)
            with atomic(pictures / f"{image}.jpg") as scratch:
                picture.save(scratch, "JPEG", quality=80)

    def described(rows: pd.DataFrame) -> list[dict]:
        names = [[f"{image}.jpg" for image in images] for images in rows["images"]]
        return rows[[*_GAME, "position"]].assign(pictures=names).to_dict("records")

    played = pd.concat(read_parquet(path).merge(in_figures[_GAME]) for path in records)
    offers = played.merge(read_parquet(verdicts), on=CANDIDATE).groupby([*_GAME, "method"])

    def said(game: dict, method: Method) -> dict:
        rows = offers.get_group((game["difficulty"], game["game"], method.name)).reset_index()
        chosen = int(rerank(rows, speaker_weight, length_alpha).index[0])
        return {
            "decoder": method.decoder,
            "label": method.label,
            "candidates": rows["text"].tolist(),
            "chosen": chosen,
            "won": bool(rows["won"][chosen]),
        }

    spoken = [game | {"decoders": [said(game, method) for method in methods]} for game in described(in_figures)]
    write_json(samples, {"games": spoken, "shown": described(on_pages)})
