"""Games between any speaker and listener. The record keeps every candidate, so re-ranking needs no model."""

import time
from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import log_softmax

from refgames.captioning.lstm_seats import Spoken
from refgames.captioning.seats import Candidates, Decode, Listener, Speaker, asks_for_distractors


def play(
    speaker: Speaker, listener: Listener, decode: Decode, games: pd.DataFrame
) -> tuple[pd.DataFrame, dict[str, dict[str, float]]]:
    """A row per difficulty, game and candidate; and for each difficulty, the seconds of speaking and of listening.

    The difficulties share their targets, and so one decoding, unless the decoder asks for the distractors.
    """
    is_shared = not asks_for_distractors(decode)

    def speak(rows: pd.DataFrame) -> tuple[Candidates, float]:
        started, targets = time.perf_counter(), rows["target"].to_numpy()
        said = speaker.propose(targets, decode, None if is_shared else _distractors(rows))
        if (faulty := np.isnan(said.log_prob).any(1)).any():  # from a user's own speaker or decoder
            raise ValueError(f"game {faulty.argmax()}, counting from 0: the speaker gave NaN as a log-probability")
        return said, time.perf_counter() - started

    hear(listener, speak(games[:1])[0].texts, games[:1])  # so that neither's set-up is timed
    shared = speak(games.drop_duplicates("game")) if is_shared else None
    frames, seconds, first = [], {}, None
    for difficulty, rows in games.groupby("difficulty", sort=False):
        said, speaking = shared or speak(rows)
        started = time.perf_counter()
        log_prob, won = hear(listener, said.texts, rows)
        taken = {"speaking": speaking, "listening": time.perf_counter() - started}
        # A listener may remember what it has read, which would flatter the later difficulties.
        seconds[difficulty] = first = (first or taken) if is_shared else taken
        game, candidate = np.indices(np.shape(said.lengths)).reshape(2, -1)
        texts = [text for own in said.texts for text in own]
        spoken = {"game": game, "candidate": candidate, "text": [*map(str, texts)]}
        spoken |= dict(zip(("length", "log_prob", "entropy"), map(np.ravel, said[1:]), strict=True))
        spoken |= {"tokens": [text.tokens for text in texts]} if isinstance(texts[0], Spoken) else {}  # type: ignore
        heard = {"listener_log_prob": log_prob, "listener_won": won}
        frames.append(pd.DataFrame({"difficulty": difficulty, **spoken, **heard}))
    return pd.concat(frames).query("length > 0"), seconds


def _distractors(games: pd.DataFrame) -> np.ndarray:
    return np.array([*map(np.delete, games["images"], games["position"])])


def hear(listener: Listener, texts: Sequence[Sequence[str]], games: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """For each game's texts in turn: the log-probability of the target, and whether it is picked."""
    log_probs = log_softmax(listener.score(texts, np.stack(games["images"].tolist())), 2)
    position = games["position"].to_numpy()[:, None]
    return np.take_along_axis(log_probs, position[..., None], 2).ravel(), (log_probs.argmax(2) == position).ravel()
