"""Sampling without replacement."""

import torch
from torch import Tensor
from torch.nn.functional import softplus

from refgames.decoding.core import (
    CHUNK_ROWS,
    NEVER,
    Found,
    Hypotheses,
    State,
    Step,
    entropies,
    follow,
    in_chunks,
    pick,
    top_tokens,
)


def stochastic_beam_search(
    step: Step,
    state: State,
    *,
    samples: int,
    max_length: int,
    bos: int,
    eos: int,
    seed: int = 0,
    chunk_rows: int = CHUNK_ROWS,
) -> Found:
    """Distinct utterances, in the order of an exact sample without replacement (Kool et al., 2019)."""
    generator = torch.Generator(state[0].device if state else None).manual_seed(seed)

    def decode(state: State) -> Found:
        beams = Hypotheses.empty(state, max_length, eos)
        keys, token, finished = beams.log_prob, beams.lengths + bos, beams.lengths.bool()
        for position in range(max_length):
            log_probs, state = step(token.flatten(), state)
            uniform = torch.rand(log_probs.shape, generator=generator, device=log_probs.device).clamp_(min=1e-12)
            perturbed, tokens = top_tokens(uniform.log_().neg_().log_().neg_().add_(log_probs), samples)
            child_keys = _truncate(beams.log_prob[..., None] + perturbed.unflatten(0, keys.shape), keys[..., None])
            # A finished beam is its own only child.
            child_keys[..., 1:].masked_fill_(finished[..., None], NEVER)

            keys, index = child_keys.flatten(1).topk(min(samples, child_keys[0].numel()))
            parents = index // tokens.shape[1]
            token = tokens.view(len(keys), -1).gather(1, index)
            log_prob = log_probs.gather(1, tokens).view(len(keys), -1).gather(1, index)
            entropy = pick(entropies(log_probs).view(len(keys), -1), parents)
            beams, finished, state = beams.select(parents), pick(finished, parents), follow(state, parents)
            beams = beams.extend(position, token, log_prob, entropy).unless(finished, beams)
            finished = finished | (token == eos)
        slots = torch.arange(samples, device=keys.device).expand(len(keys), -1)
        filled = slots.clamp(max=keys.shape[1] - 1)
        return beams.select(filled).found((slots == filled) & (pick(keys, filled) > NEVER), eos)

    return in_chunks(decode, state, samples, max_length, chunk_rows)


def _truncate(children: Tensor, parent: Tensor) -> Tensor:
    """Shift Gumbel keys, sorted from the best, so that the best equals its parent's. The stable form of their paper."""
    shifted = parent - softplus(parent - children + torch.log(-torch.expm1(children - children[..., :1])))
    return shifted.masked_fill((children == NEVER) | (parent == NEVER), NEVER)
