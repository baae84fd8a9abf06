"""From the records of all cells to the tidy tables that every table, figure and claim is drawn from."""

import re
from dataclasses import asdict
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from refgames.metrics.diversity import distinct_ngrams
from refgames.pragmatic.grid import Method
from refgames.pragmatic.reranking import rerank
from refgames.stats.intervals import wilson
from refgames.storage.files import read_json
from refgames.storage.frames import read_parquet, write_csv, write_parquet

_WORD = re.compile(r"\w+(?:['’-]\w+)*")
_NGRAMS = (1, 2, 3)
_CELL = ["difficulty", "method"]
# The thesis played this many games a cell, so its sums are given for as many.
_PER_GAMES = 100


def aggregate_cells(
    seeds: list[int],
    methods: list[Method],
    speaker_weight: float,
    weight_sweep: list[float],
    length_alpha: float,
    fluency_games: int,
    records: list[Path],
    timings: list[Path],
    corpus_records: list[Path],
    fluency: list[Path],
    fluency_samples: list[Path],
    cells: Path,
    outcomes: Path,
    sweep: Path,
) -> None:
    """Records and timings come by seed, then method; the other inputs by seed."""
    surprisal = pd.concat(map(read_parquet, fluency)).drop_duplicates("text").set_index("text")["surprisal"]
    samples = dict(zip(seeds, map(read_parquet, fluency_samples), strict=True))
    played, swept, seconds = [], [], []
    for (seed, method), path, timing in zip(product(seeds, methods), records, timings, strict=True):
        record = read_parquet(path)
        record["surprisal"] = record["text"].map(surprisal).where(record["game"] < fluency_games)
        drawn = samples[seed][samples[seed]["method"] == method.name]
        sampled = drawn["text"].map(surprisal).groupby(drawn["game"]).mean()
        games = _outcomes(record, speaker_weight, length_alpha).join(sampled.rename("candidate_surprisal"), on="game")
        played.append(games.assign(seed=seed, method=method.name))
        for weight in weight_sweep:
            means = rerank(record, weight, length_alpha).groupby("difficulty", sort=False)[["won", "surprisal"]].mean()
            swept.append(means.reset_index().assign(method=method.name, speaker_weight=weight))
        seconds += [(difficulty, method.name, taken) for difficulty, taken in read_json(timing)["seconds"].items()]

    all_games = pd.concat(played, ignore_index=True)
    runtime = pd.DataFrame(seconds, columns=[*_CELL, "seconds"]).groupby(_CELL)["seconds"].mean()
    with_captions = pd.concat(map(read_parquet, corpus_records)).groupby("difficulty")["won"].mean()
    write_csv(cells, _cells(all_games, methods, runtime, with_captions))
    kept = ["seed", *_CELL, "game", "won", "entropy", "surprisal", "candidate_surprisal"]
    per_game = all_games[kept + [f"distinct_{n}" for n in _NGRAMS]]
    write_parquet(outcomes, per_game.astype(dict.fromkeys(per_game.select_dtypes(float), "float32")))
    by_weight = pd.concat(swept).groupby([*_CELL, "speaker_weight"], sort=False).mean().reset_index()
    by_weight["perplexity"] = np.exp(by_weight.pop("surprisal"))
    write_parquet(sweep, by_weight.rename(columns={"won": "accuracy"}))


def words(text: str) -> list[str]:
    """
    >>> words("A man's dog , well-fed .")
    ['a', "man's", 'dog', 'well-fed']
    """
    return _WORD.findall(text.casefold())


def _outcomes(record: pd.DataFrame, speaker_weight: float, length_alpha: float) -> pd.DataFrame:
    """A row per difficulty and game."""
    chosen = rerank(record, speaker_weight, length_alpha)
    games = chosen[["difficulty", "game", "won", "listener_won", "entropy", "surprisal"]].assign(
        won_without_reranking=rerank(record, 1, length_alpha)["won"].to_numpy(),
        won_in_hindsight=record.groupby(["difficulty", "game"], sort=False)["won"].any().to_numpy(),
    )
    candidates: dict[int, list[list[str]]] = {}
    for game, text in record.drop_duplicates(["game", "candidate"])[["game", "text"]].itertuples(index=False):
        candidates.setdefault(game, []).append(words(text))
    counts = [[value for n in _NGRAMS for value in distinct_ngrams(said, n)] for said in candidates.values()]
    columns = [f"{kind}_{n}" for n in _NGRAMS for kind in ("absolute", "distinct")]
    return games.join(pd.DataFrame(counts, index=list(candidates), columns=columns), on="game")


def _cells(games: pd.DataFrame, methods: list[Method], runtime: pd.Series, with_captions: pd.Series) -> pd.DataFrame:
    means = games.drop(columns=["game", "seed"]).groupby(_CELL, sort=False).mean()
    by_seed = games.groupby([*_CELL, "seed"])["won"].mean().groupby(_CELL)
    count = games["game"].nunique()
    # Seeds play the same games, so the interval counts each game once.
    low, high = wilson(means["won"].to_numpy(), count)
    cells = pd.DataFrame(
        {
            "accuracy": means["won"],
            "entropy": means["entropy"],
            "runtime_s": runtime.reindex(means.index) * _PER_GAMES / count,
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
        }
    ).reset_index()
    cells["accuracy_with_captions"] = cells["difficulty"].map(with_captions)
    grid = pd.DataFrame([{**asdict(method), "method": method.name} for method in methods]).astype({"groups": "Int64"})
    keys = with_captions.index.to_frame(index=False).merge(grid, how="cross")
    keys = keys[["difficulty", "samples", "decoder", "groups", "penalty", "top_p", "method"]]
    return keys.merge(cells, on=_CELL).assign(games=count, seeds=games["seed"].nunique())
