"""What every decoder shares: hypotheses, and chunks of games."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

State = tuple[Tensor, ...]
Step = Callable[[Tensor, State], tuple[Tensor, State]]
Ends = int | Sequence[int]

CHUNK_ROWS = 1024
NEVER = -math.inf


class Found(NamedTuple):
    """A decoder's candidates. Where the model has too few utterances to offer, a slot has length 0.

    - `tokens`: games × samples × max_length. The sequences, without `bos`, and padded with `eos`.
    - `lengths`: games × samples. Their lengths, counting the end token if there is one. 0 marks an empty place,
      where the model has fewer than `samples` sequences to offer.
    - `log_prob`: games × samples. The model's own log-probability, free of any penalty or temperature. Under
      `incremental_rsa`, it is the one adjusted for the listener.
    - `entropy`: games × samples. The model's next-token entropy in nats (by the natural logarithm), averaged
      along the sequence.
    """

    tokens: Tensor
    """[games, samples, max_length], without the start token, and padded with the end token."""
    lengths: Tensor
    """[games, samples], counting the end token if there is one."""
    log_prob: Tensor
    """[games, samples]: the model's own, free of any penalty or temperature."""
    entropy: Tensor
    """[games, samples]: the model's next-token entropy in nats, averaged along the utterance."""


class Hypotheses(NamedTuple):
    """Utterances under way, [games, width]. Unlike in `Found`, the entropy is still a sum."""

    tokens: Tensor
    lengths: Tensor
    log_prob: Tensor
    entropy: Tensor

    @staticmethod
    def empty(state: State, max_length: int, eos: int) -> "Hypotheses":
        """One utterance of no tokens for each game."""
        zeros = torch.zeros(len(state[0]), 1, dtype=torch.float32, device=state[0].device)
        tokens = torch.full((len(zeros), 1, max_length), eos, device=zeros.device)
        return Hypotheses(tokens, zeros.long(), zeros, zeros)

    def select(self, index: Tensor) -> "Hypotheses":
        return Hypotheses(*(pick(field, index) for field in self))

    def extend(self, position: int, token: Tensor | int, log_prob: Tensor, entropy: Tensor) -> "Hypotheses":
        tokens = self.tokens.clone()
        tokens[:, :, position] = token
        return Hypotheses(tokens, self.lengths + 1, self.log_prob + log_prob, self.entropy + entropy)

    def unless(self, kept: Tensor, other: "Hypotheses") -> "Hypotheses":
        """These, but for the slots in `kept`, which come from `other`."""
        tokens = torch.where(kept[..., None], other.tokens, self.tokens)
        return Hypotheses(tokens, *(torch.where(kept, old, new) for old, new in zip(other[1:], self[1:], strict=True)))

    def found(self, exists: Tensor, eos: int) -> Found:
        return Found(
            self.tokens.masked_fill(~exists[..., None], eos),
            self.lengths.masked_fill(~exists, 0),
            self.log_prob.masked_fill(~exists, NEVER),
            (self.entropy / self.lengths).masked_fill(~exists, 0),
        )


def in_chunks(
    decode: Callable[[Step, State, int], Found],
    step: Step,
    state: State,
    eos: Ends,
    samples: int,
    max_length: int,
    chunk_rows: int,
) -> Found:
    """Decode a few games at a time, so that a step sees at most `chunk_rows` rows, or one game's.

    `decode` gets a step whose scores are numbers, in float32 at least, and which has one end token.
    """
    if samples < 1 or max_length < 1:
        raise ValueError(f"samples and max_length must be at least 1, not {samples} and {max_length}")
    if not state or not len(state[0]):
        raise ValueError("the initial state must be a tuple of tensors with a row per game")
    ends = end_tokens(eos)

    def sound_step(tokens: Tensor, state: State) -> tuple[Tensor, State]:
        scores, stepped = step(tokens, state[:-1])
        scores = scores.to(torch.promote_types(scores.dtype, torch.float32))
        if not (is_sound := scores.sum(1) < math.inf).all():
            raise ValueError(f"game {state[-1][~is_sound][0]}, counting from 0: the step gave NaN or +inf as a score")
        return merge_ends(scores, ends), (*stepped, state[-1])

    # Each row carries its game's number along, however a search reorders them.
    state = (*state, torch.arange(len(state[0]), device=state[0].device))
    games = max(1, chunk_rows // samples)
    with torch.no_grad():
        chunks = [decode(sound_step, chunk, ends[0]) for chunk in zip(*(p.split(games) for p in state), strict=True)]
    return Found(*map(torch.cat, zip(*chunks, strict=True)))


def end_tokens(eos: Ends) -> list[int]:
    if not (ends := list(dict.fromkeys(torch.as_tensor(eos).flatten().tolist()))):
        raise ValueError("eos must be a token, or a list of at least one")
    return ends


def merge_ends(scores: Tensor, ends: list[int]) -> Tensor:
    """Give the first end token the probability of all, so that no two utterances differ in their end alone."""
    if len(ends) == 1:
        return scores
    merged = scores.index_fill(1, torch.tensor(ends, device=scores.device), NEVER)
    merged[:, ends[0]] = scores[:, ends].logsumexp(1)
    return merged


def pick(values: Tensor, index: Tensor) -> Tensor:
    """values[games, n, ...] at index[games, m]."""
    return values[torch.arange(len(index), device=index.device)[:, None], index]


def follow(state: State, parents: Tensor) -> State:
    """Give each beam the state of its parent, parents[games, beams]."""
    width = len(state[0]) // len(parents)
    rows = (parents + width * torch.arange(len(parents), device=parents.device)[:, None]).flatten()
    return tuple(part[rows] for part in state)
