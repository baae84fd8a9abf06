"""Games between any speaker, listener and judge. The record keeps every candidate, so re-ranking needs no model."""

import time
from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import log_softmax

from refgames.captioning.seats import Candidates, Decode, Listener, Speaker, asks_for_distractors


def play(
    speaker: Speaker, listener: Listener, judge: Listener, decode: Decode, games: pd.DataFrame
) -> tuple[pd.DataFrame, dict[str, float]]:
    """A row per difficulty, game and candidate; and for each difficulty, the speaker's and the listener's seconds.

    The difficulties share their targets, and so one decoding, unless the decoder asks for the distractors.
    """
    is_shared = not asks_for_distractors(decode)

    def speak(rows: pd.DataFrame) -> tuple[Candidates, float]:
        started, targets = time.perf_counter(), rows["target"].to_numpy()
        said = speaker.propose(targets, decode, None if is_shared else _distractors(rows))
        return said, time.perf_counter() - started

    hear(listener, speak(games[:1])[0].texts, games[:1])  # so that neither's set-up is timed
    shared = speak(games.drop_duplicates("game")) if is_shared else None
    frames, seconds = [], {}
    for difficulty, rows in games.groupby("difficulty", sort=False):
        said, speaking = shared or speak(rows)
        started = time.perf_counter()
        log_prob, won = hear(listener, said.texts, rows)
        seconds[difficulty] = speaking + time.perf_counter() - started
        game, candidate = np.indices(said.lengths.shape).reshape(2, -1)
        spoken = {"game": game, "candidate": candidate, "text": [str(text) for own in said.texts for text in own]}
        spoken |= {"length": said.lengths.ravel(), "log_prob": said.log_prob.ravel(), "entropy": said.entropy.ravel()}
        heard = {"listener_log_prob": log_prob, "listener_won": won, "won": hear(judge, said.texts, rows)[1]}
        frames.append(pd.DataFrame({"difficulty": difficulty, **spoken, **heard}))
    return pd.concat(frames).query("length > 0"), seconds


def _distractors(games: pd.DataFrame) -> np.ndarray:
    return np.array([*map(np.delete, games["images"], games["position"])])


def hear(listener: Listener, texts: Sequence[Sequence[str]], games: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """For each game's texts in turn: the log-probability of the target, and whether it is picked."""
    log_probs = log_softmax(listener.score(texts, np.stack(games["images"].tolist())), 2)
    position = games["position"].to_numpy()[:, None]
    return np.take_along_axis(log_probs, position[..., None], 2).ravel(), (log_probs.argmax(2) == position).ravel()
