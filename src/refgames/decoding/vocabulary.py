"""The passes over the whole vocabulary, which are most of what a decoder adds to its model's cost."""

import torch
from torch import Tensor

from refgames.compiled import library_for

# The compiled search for the best tokens takes time in the square of their number.
_MOST_FOR_COMPILED = 128


def entropies(log_probs: Tensor) -> Tensor:
    """The entropy of each row."""
    if library := library_for(__file__, log_probs):
        found = log_probs.new_empty(len(log_probs))
        library.call("entropies", *log_probs.shape, log_probs.contiguous(), found)
        return found
    floored = log_probs.clamp(min=-70)  # which keeps 0 × −inf away, and adds nothing that a float can see
    return -floored.exp().mul_(floored).sum(1)


def column_masses(log_probs: Tensor, depth: int, columns: int) -> Tensor:
    """Each column's probability, when the first depth × columns tokens are dealt into columns."""
    if library := library_for(__file__, log_probs):
        masses = log_probs.new_zeros(len(log_probs), columns)
        library.call("column_masses", *log_probs.shape, depth, columns, log_probs.contiguous(), masses)
        return masses
    return log_probs[:, : depth * columns].exp().unflatten(1, (depth, columns)).sum(1)


def top_tokens(scores: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Each row's best scores in order, and their tokens: `count` of them, or all that there are."""
    return _top_tokens(scores, count, None)


def top_tokens_and_entropies(log_probs: Tensor, count: int) -> tuple[Tensor, Tensor, Tensor]:
    """Both at once, so that a row is fetched from memory only once."""
    entropy = log_probs.new_empty(len(log_probs))
    return *_top_tokens(log_probs, count, entropy), entropy


def _top_tokens(scores: Tensor, count: int, entropy: Tensor | None) -> tuple[Tensor, Tensor]:
    count = min(count, scores.shape[1])
    if count <= _MOST_FOR_COMPILED and (library := library_for(__file__, scores)):
        values, tokens = scores.new_empty(len(scores), count), torch.empty(len(scores), count, dtype=torch.int64)
        library.call("top_tokens", *scores.shape, count, scores.contiguous(), values, tokens, entropy)
        return values, tokens
    if entropy is not None:
        entropy.copy_(entropies(scores))
    return scores.topk(count)
