"""The games are played, and then summed up by game and repetition. Only `shown` keeps any text or picture."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from refgames import Input, step
from refgames.captioning import TextEncoder, play, sample_of, strangers
from refgames.storage import write_json

from .study import PEOPLE, Conventions


def _runs(settings: Conventions) -> list[dict[str, str]]:
    return [{"set": one["sets"], "speaker": one["speaker"], "listener": one["listener"]} for one in settings.seatings]


def _seated(settings: Conventions, set: str, speaker: str, listener: str) -> dict[str, Any]:
    match = settings.seatings[_runs(settings).index({"set": set, "speaker": speaker, "listener": listener})]
    games, says, hears = settings.games[set], settings.players.get(speaker), settings.players.get(listener)
    tuning = games.tuning if hears and hears.memory and not says else 0
    seated = {"recording": games, "says": says, "hears": hears, "tuning": tuning}
    seated |= {"controls": match["controls"], "count": match["games"]}

    def calls() -> list[str]:
        trials = sum(map(len, games.load().games[: match["games"]])) * len(match["controls"])
        most = trials * sum(player.calls for player in (says, hears) if player)
        return [f"{speaker} with {listener} on {set}: at most {most:,} calls to a server. Kept replies cost none."]

    is_served = any(player and player.address for player in (says, hears))
    return seated | {"calls": Input(reading=calls if is_served else None)}


@step(over=_runs, given=_seated, memory_mb=8000, minutes=lambda listener: 0.2 if listener == PEOPLE else 10)
def played(
    recording: Any, says: Any, hears: Any, controls: list, count: Any, tuning: int, weights: list, device: str
) -> pd.DataFrame:
    def tuned_accuracy(weight: float) -> float:
        hears.weight = weight
        return play(recording, says, hears, control, tuning).get("correct", pd.Series()).mean()

    parts = []
    for control in controls:
        if tuning:
            hears.weight = max(weights, key=tuned_accuracy)
        trials = play(recording, says, hears, control, count).assign(control=control)
        parts.append(trials.assign(weight=getattr(hears, "weight", np.nan), tuning=tuning))
    return pd.concat(parts, ignore_index=True)


def _alike(trials: pd.DataFrame, others: pd.Series, encoder: TextEncoder) -> dict[str, pd.Series]:
    """How near each message is to the other in its row, if there is one."""
    others = others.dropna()
    own = trials["message"][others.index]
    words = [*zip(*(texts.str.casefold().str.findall(r"\w+").map(set) for texts in (own, others)), strict=True)]
    found = {
        "cosine": encoder.cosines([*own], [*others]) if words else [],
        "overlap": [len(first & second) / max(1, len(first | second)) for first, second in words],
        "novelty": [len(first - second) / max(1, len(first)) for first, second in words],
    }
    return {name: pd.Series(values, others.index, float) for name, values in found.items()}


@step(given=lambda settings, set: {"recording": settings.games[set]}, tables=["scores.parquet"], minutes=1)
def measured(played: pd.DataFrame, recording: Any, text_encoder: Path) -> dict[str, pd.DataFrame]:
    trials, encoder = played, TextEncoder(text_encoder)
    before = trials.groupby(["control", "game", "pair", "target"])["message"].shift()
    # Each game is compared with one other, and neither with a third, so that the comparisons are independent.
    rivals = dict(two for group in strangers(recording) for two in zip(group[::2], group[1::2], strict=False))
    place = ["control", "game", "repetition", "target"]
    elsewhere = trials[place].assign(game=trials["game"].map(rivals).fillna(-1).astype(int))
    elsewhere = elsewhere.merge(trials.drop_duplicates(place), "left", place)["message"]
    for side, others in (("within", before), ("between", elsewhere)):
        trials = trials.assign(**{f"{name}_{side}": found for name, found in _alike(trials, others, encoder).items()})
    trials = trials.assign(words=trials["message"].str.split().str.len(), novelty=trials["novelty_within"])
    kept = ["words", "correct", "unanswered", "by_elimination", "novelty", "stage", "weight", "tuning"]
    kept += [f"{name}_{side}" for name in ("cosine", "overlap") for side in ("within", "between")]
    groups = trials.groupby(place[:3], sort=False)
    return {"scores": groups[kept].mean().assign(trials=groups.size()).reset_index()}


@step(by=[], only=lambda games: any(one.path for one in games.values()))
def people(played: dict) -> pd.DataFrame:
    trials = pd.concat(rows.assign(dataset=run.set) for run, rows in played.items() if run.listener == PEOPLE)
    trials = trials.assign(words=trials["message"].str.split().str.len(), accuracy=trials["correct"])
    return trials.groupby(["dataset", "repetition"])[["words", "accuracy"]].mean()


@step(by="set", given=lambda settings, set: {"recording": settings.games[set]})
def sampled(recording: Any, played: dict) -> dict[str, Any]:
    by_players = {
        f"{run.speaker} to {run.listener}, {control}": rows
        for run, trials in played.items()
        for control, rows in trials.groupby("control", sort=False)
    }
    return sample_of(recording, by_players)


@step(by=[], keeps={"file": "games.json"})
def shown(file: Path, sampled: dict) -> None:
    write_json(file, {"samples": {run.set: found for run, found in sampled.items()}})
