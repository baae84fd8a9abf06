"""A game as a chat, for any model that can answer one."""

import re
from string import ascii_uppercase as LABELS
from typing import Any

from refgames.captioning.repeated.loop import Picture, Pictures, Turn
from refgames.runtime.errors import UserError

Messages = list[tuple[str, list[str | Picture]]]
"""Each is a role and its parts."""
_TO_SPEAKER = "We play a game with pictures. Describe each target, so that I can pick it from the others."
_TO_LISTENER = "We play a game with pictures. I describe one of them, and you answer with its letter alone."


class Chat:
    """A subclass gives `reply`, which returns the likeliest reply if `drafts` is 0, and else so many draws."""

    def __init__(self, instructions: str | None, max_tokens: int) -> None:
        self.instructions, self.max_tokens = instructions, max_tokens

    def reply(self, messages: Messages, drafts: int) -> list[str]:
        raise NotImplementedError

    def say(self, pictures: Pictures, target: int, history: list[Turn]) -> str:
        return self.draft(pictures, target, history, 0)[0]

    def draft(self, pictures: Pictures, target: int, history: list[Turn], drafts: int) -> list[str]:
        replies = self.reply(self.messages([*history, Turn(pictures, target, "", None, 0)], speaks=True), drafts)
        return [" ".join(reply.split()) for reply in replies]

    def pick(self, pictures: Pictures, message: str, history: list[Turn]) -> Any:
        return self.scores(self.messages([*history, Turn(pictures, 0, message, None, 0)], speaks=False), len(pictures))

    def scores(self, messages: Messages, count: int) -> Any:
        named = label_in(self.reply(messages, 0)[0])
        return [label == named for label in LABELS[:count]] if named in [*LABELS[:count]] else None

    def messages(self, turns: list[Turn], speaks: bool) -> Messages:
        """Up to the question of the last turn. Pictures are shown again only when they have changed or moved."""
        messages: Messages = []
        parts: list[Any] = [f"{self.instructions or (_TO_SPEAKER if speaks else _TO_LISTENER)}\n"]
        shown = None
        for pictures, target, message, choice, _ in turns:
            if len(pictures) > len(LABELS):
                raise UserError(f"a trial has {len(pictures)} pictures, and a chat can label {len(LABELS)}")
            seen = [picture if picture.open else f"(hidden {LABELS[place]})" for place, picture in enumerate(pictures)]
            for label, picture in zip(LABELS, seen if pictures != shown else (), strict=False):
                parts += [f"Picture {label}: ", picture, "\n"]
            shown = pictures
            if speaks:
                parts += [seen[target], "Describe this last image in one short sentence."]
                reply, outcome = message, "I picked it.\n" if choice == target else "I did not find it.\n"
            else:
                parts.append(f"Description: {message}\nWhich picture is it? Answer with its letter.")
                reply, outcome = "none" if choice is None else LABELS[choice], f"It was picture {LABELS[target]}.\n"
            messages += [("user", parts), ("assistant", [reply])]
            parts = [outcome]
        return messages[:-1]


def label_in(reply: str) -> str | None:
    """The one letter that a reply names.

    >>> [*map(label_in, ["b.", "**Answer: C**", "Picture B, I think", "A dog", "Picture A or B", "I do not know"])]
    ['B', 'C', 'B', None, None, None]
    """
    if alone := re.fullmatch(r"\W*(?:answer|picture|image)?\W*([a-z])\W*", reply, re.IGNORECASE):
        return alone[1].upper()
    named = re.search(r"(?i:picture|image)\W+([A-Z])\b", reply)
    letters = {*re.findall(r"\b[A-Z]\b", re.sub(r"\bI(?= [a-z]|['’])", "", reply))}
    return named[1] if named and letters <= {named[1]} else None
