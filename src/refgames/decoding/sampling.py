"""Independent samples."""

from collections.abc import Callable

import torch
from torch import Tensor

from refgames.decoding.core import CHUNK_ROWS, Ends, Found, Hypotheses, State, Step, follow, in_chunks
from refgames.decoding.vocabulary import entropies


def multinomial(
    step: Step,
    state: State,
    *,
    samples: int,
    max_length: int,
    bos: int,
    eos: Ends,
    seed: int = 0,
    temperature: float = 1.0,
    chunk_rows: int = CHUNK_ROWS,
) -> Found:
    """Sample each token from the model's whole distribution."""
    return nucleus(
        step, state, samples=samples, max_length=max_length, bos=bos, eos=eos, seed=seed, top_p=1.0,
        temperature=temperature, chunk_rows=chunk_rows,
    )  # fmt: skip


def nucleus(
    step: Step,
    state: State,
    *,
    samples: int,
    max_length: int,
    bos: int,
    eos: Ends,
    seed: int = 0,
    top_p: float = 0.9,
    temperature: float = 1.0,
    chunk_rows: int = CHUNK_ROWS,
) -> Found:
    """Sample each token from the likeliest ones that together reach `top_p` (Holtzman et al., 2020)."""
    if not 0 < top_p <= 1 or temperature <= 0:
        raise ValueError(f"top_p must be in (0, 1] and the temperature above 0, not {top_p} and {temperature}")

    generator = torch.Generator(state[0].device if state else None).manual_seed(seed)

    def draw(log_probs: Tensor) -> Tensor:
        return _draw_from_nucleus((log_probs / temperature).softmax(1), top_p, generator)

    def decode(step: Step, chunk: State, eos: int) -> Found:
        return _sample(step, chunk, draw, samples, max_length, bos, eos)

    return in_chunks(decode, step, state, eos, samples, max_length, chunk_rows)


def _sample(
    step: Step, state: State, draw: Callable[[Tensor], Tensor], samples: int, max_length: int, bos: int, eos: int
) -> Found:
    first = torch.zeros(len(state[0]), samples, dtype=torch.long, device=state[0].device)
    said = Hypotheses.empty(state, max_length, eos).select(first)
    state = follow(state, first)
    token, finished = first + bos, first.bool()
    for position in range(max_length):
        log_probs, state = step(token.flatten(), state)
        token = draw(log_probs).view_as(first)
        log_prob = log_probs.gather(1, token.view(-1, 1)).view_as(first)
        said = said.extend(position, token, log_prob, entropies(log_probs).view_as(first)).unless(finished, said)
        finished = finished | (token == eos)
    return said.found(torch.ones_like(finished), eos)


def _draw_from_nucleus(probs: Tensor, top_p: float, generator: torch.Generator) -> Tensor:
    """Draw without sorting the vocabulary.

    A token is outside the nucleus when the likelier ones already reach `top_p`. The nucleus then lies among those,
    so drawing again from them alone keeps its odds.
    """
    cumulative = probs.cumsum(1)
    uniform = torch.rand(len(probs), 1, generator=generator, dtype=torch.float32, device=probs.device)
    token = torch.searchsorted(cumulative, (1 - uniform) * cumulative[:, -1:])[:, 0]
    if top_p < 1:
        likelier = probs * (probs > probs.gather(1, token[:, None]))
        outside = likelier.sum(1) >= top_p
        if outside.any():
            token[outside] = _draw_from_nucleus(likelier[outside], top_p, generator)
    return token
