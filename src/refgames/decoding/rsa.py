"""Incremental rational speech acts (Cohn-Gordon, Goodman and Potts, 2018): a listener in mind at every token."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from refgames.decoding.beam import beam_search
from refgames.decoding.core import Found, State, Step

# Stands in for log 0, so that a token which no image allows leaves the listener's belief a number.
_FLOOR = -1e4


def incremental_rsa(
    step: Step,
    state: State,
    *,
    distractors: State,
    rationality: float,
    search: Callable[..., Found] = beam_search,
    **options: Any,
) -> Found:
    """Run `search`, which takes the `options`, on the pragmatic speaker. The result has that speaker's probabilities.

    `distractors` is like `state`, with a second axis over each game's distractors. A step gets a row for each image.

    The method keeps a belief about which image is meant. At first all the game's images are equally likely. Each token
    then takes three steps:

    1. A literal listener multiplies the belief in each image by the plain speaker's probability of the token for that
       image, and normalises.
    2. The pragmatic speaker multiplies each token's probability by the literal listener's belief in the target, raised
       to the power `rationality`, and normalises. At 0 this is the plain speaker.
    3. Once a token is chosen, a pragmatic listener does as in step 1, but with the pragmatic speaker's probabilities.
       Its belief is the one with which the next token starts.
    """
    if rationality < 0:
        raise ValueError(f"rationality must not be negative, but is {rationality}")
    if [(*part.shape[:1], *part.shape[2:]) for part in distractors] != [part.shape for part in state]:
        raise ValueError("distractors must be like the state, with a second axis over each game's distractors")
    images = tuple(torch.cat([own[:, None], others], 1) for own, others in zip(state, distractors, strict=True))
    even_belief = torch.zeros(*images[0].shape[:2], 1, device=images[0].device)
    return search(partial(_informative_step, step, rationality), (even_belief, *images), **options)


def _informative_step(step: Step, rationality: float, tokens: Tensor, state: State) -> tuple[Tensor, State]:
    """The state starts with beliefs[rows, images, vocabulary]: the pragmatic listener's log-belief after each token.

    That belief is the literal listener's prior at the next token.
    """
    beliefs, *images = state
    rows, count, known = beliefs.shape
    prior = beliefs[torch.arange(rows, device=tokens.device), :, tokens.clamp(max=known - 1)]
    scores, stepped = step(tokens.repeat_interleave(count), tuple(part.flatten(0, 1) for part in images))
    literal = scores.log_softmax(1, torch.promote_types(scores.dtype, torch.float32)).unflatten(0, (rows, count))
    literal_listener = (literal.clamp(min=_FLOOR) + prior[..., None]).log_softmax(1)
    # For every image, since the pragmatic listener asks what the speaker would have said of each.
    informative = (literal + rationality * literal_listener).log_softmax(2)
    beliefs = (informative.clamp(min=_FLOOR) + prior[..., None]).log_softmax(1)
    return informative[:, 0], (beliefs, *(part.unflatten(0, (rows, count)) for part in stepped))
