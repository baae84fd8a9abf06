"""A dual encoder as a listener, and a speaker that chooses its words with such a listener in mind."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import log_softmax

from refgames.captioning.repeated.loop import Pictures, Turn


@dataclass
class Remembering:
    """To the one-shot listener's score it adds the message's highest cosine with those said of a picture before.

    This repetition's messages are left out. Otherwise they would count for pictures that cannot be the target again.
    """

    sight: Any
    memory: Any
    weight: float

    def pick(self, pictures: Pictures, message: str, history: list[Turn]) -> np.ndarray:
        scores = np.zeros(len(pictures))
        if pictures[0].open:
            new = (picture for picture in pictures if picture not in self.sight.views)
            self.sight.views |= {picture: self.sight.look(picture.open()) for picture in new}  # type: ignore[misc]
            scores += self.sight.score([[message]], np.array([pictures]))[0, 0]
        if self.memory and (earlier := [turn for turn in history if turn.ago > 0]):
            cosines = self.memory.cosines([turn.message for turn in earlier], [message])
            was_target = np.array([turn.pictures[turn.target] for turn in earlier])[:, None] == np.array(pictures)
            scores += self.weight * (was_target * cosines[:, None]).max(0)
        return scores


@dataclass
class Reranking:
    """It says the draft with the highest log-probability of being understood, less a cost for each word."""

    speaker: Any
    listener: Any
    drafts: int
    word_cost: float

    def say(self, pictures: Pictures, target: int, history: list[Turn]) -> str:
        def worth(draft: str) -> float:
            understood = log_softmax(self.listener.pick(pictures, draft, history))[target]
            return understood - self.word_cost * len(draft.split())

        return max(dict.fromkeys(self.speaker.draft(pictures, target, history, self.drafts)), key=worth)
