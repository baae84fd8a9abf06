"""Beam search, and ways to make its groups differ.

Each step takes one pass over the vocabulary, after which the groups choose among each beam's few best tokens.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, pairwise
from typing import NamedTuple

import torch
from torch import Tensor

from refgames.decoding.core import CHUNK_ROWS, NEVER, Ends, Found, Hypotheses, State, Step, in_chunks, pick
from refgames.decoding.sampling import check_sampling, perturbed
from refgames.decoding.vocabulary import survey


def beam_search(
    step: Step,
    state: State,
    *,
    samples: int,
    max_length: int,
    bos: int,
    eos: Ends,
    alpha: float = 1.0,
    top_k: int | None = None,
    logits: bool = False,
    chunk_rows: int = CHUNK_ROWS,
) -> Found:
    """Keep the best unfinished extensions, set finished ones aside, and return the best by log P / length^alpha.

    The result is exact unless `top_k` cuts each beam to that many tokens. With `logits`, the step need not normalise
    its scores, which saves a pass over the vocabulary.
    """
    search = _Search(_split(samples, 1), max_length, bos, alpha, top_k, logits, _choose_best)
    return in_chunks(search.run, step, state, eos, samples, max_length, chunk_rows)


def diverse_beam_search(
    step: Step,
    state: State,
    *,
    samples: int,
    groups: int,
    gamma: float,
    max_length: int,
    bos: int,
    eos: Ends,
    alpha: float = 1.0,
    top_k: int | None = None,
    logits: bool = False,
    chunk_rows: int = CHUNK_ROWS,
) -> Found:
    """Werkhoven's (2024) search, in which a *smaller* gamma is more diverse.

    1. The first step is the same as in `beam`, and its results are dealt to the groups in order.
    2. At later steps the groups choose in turn, each among the extensions of all beams.
    3. Each time a group chooses an unfinished extension, the beam that it extends loses 2·ln(1/γ) of its score for the
       later groups of that step. An extension that is chosen with a lowered score keeps it.
    4. Each group returns its own best candidates, and skips finished ones that an earlier group returned. Unfinished
       ones can repeat.
    """
    choose = partial(_choose_lowering_parents, cost=_cost(gamma))
    search = _Search(_split(samples, groups), max_length, bos, alpha, top_k, logits, choose, shares_beams=True)
    return in_chunks(search.run, step, state, eos, samples, max_length, chunk_rows)


def nucleus_diverse_beam_search(
    step: Step,
    state: State,
    *,
    samples: int,
    groups: int,
    gamma: float,
    max_length: int,
    bos: int,
    eos: Ends,
    seed: int = 0,
    top_p: float = 0.9,
    temperature: float = 1.0,
    alpha: float = 1.0,
    top_k: int | None = None,
    chunk_rows: int = CHUNK_ROWS,
) -> Found:
    """`diverse_beam_search`, in which each group draws its extensions by their scores, without replacement.

    It draws from the likeliest that together reach `top_p`, and goes beyond them only to fill its beams. Each beam
    offers its `top_k` likeliest tokens, or by default 50.
    """
    check_sampling(top_p, temperature)
    generator = torch.Generator(state[0].device if state else None).manual_seed(seed)
    draw = partial(_drawn_keys, top_p=top_p, temperature=temperature, generator=generator)
    choose = partial(_choose_lowering_parents, cost=_cost(gamma), draw=draw)
    search = _Search(_split(samples, groups), max_length, bos, alpha, top_k, False, choose, True, top_k or 50)
    return in_chunks(search.run, step, state, eos, samples, max_length, chunk_rows)


sampled_diverse_beam_search = partial(nucleus_diverse_beam_search, top_p=1.0)
"""Each group draws from all the extensions on offer."""


def hamming_beam_search(
    step: Step,
    state: State,
    *,
    samples: int,
    groups: int,
    penalty: float,
    max_length: int,
    bos: int,
    eos: Ends,
    alpha: float = 1.0,
    top_k: int | None = None,
    logits: bool = False,
    chunk_rows: int = CHUNK_ROWS,
) -> Found:
    """The search of Vijayakumar et al. (2016), in which a *larger* penalty is more diverse.

    Each group extends its own beams. A token costs `penalty` for each beam of an earlier group that goes on with it.
    """
    if penalty < 0:
        raise ValueError(f"penalty must not be negative, but is {penalty}")
    choose = partial(_choose_avoiding_tokens, penalty=penalty)
    search = _Search(_split(samples, groups), max_length, bos, alpha, top_k, logits, choose)
    return in_chunks(search.run, step, state, eos, samples, max_length, chunk_rows)


def _cost(gamma: float) -> float:
    if not 0 < gamma <= 1:
        raise ValueError(f"gamma must be in (0, 1], not {gamma}")
    return 2 * math.log(1 / gamma)


def _split(samples: int, groups: int) -> list[slice]:
    """Each group's beams. The first groups get one more where they do not divide evenly."""
    if not 1 <= groups <= samples:
        raise ValueError(f"groups must be from 1 to samples ({samples}), not {groups}")
    sizes = [samples // groups + (group < samples % groups) for group in range(groups)]
    return [slice(start, stop) for start, stop in pairwise(accumulate(sizes, initial=0))]


class _Options(NamedTuple):
    """What the beams could do at one step."""

    going_on: Tensor  # [games, beams, k]: search scores of unfinished extensions, best first
    tokens: Tensor  # [games, beams, k]
    ending: Tensor  # [games, beams]: search scores with the end token
    vocabulary: int
    first: bool


class _Choice(NamedTuple):
    scores: Tensor  # [games, beams]
    parents: Tensor  # [games, beams]
    ranks: Tensor  # [games, beams]: which of its parent's k tokens
    set_aside: Tensor  # [games, groups, beams]: search scores of the finished extensions that a group keeps


def _best(going_on: Tensor, ending: Tensor, count: int) -> _Choice:
    """One group's choice."""
    scores, index = going_on.flatten(1).topk(count)
    set_aside = ending.masked_fill(ending <= scores[:, -1:], NEVER)
    return _Choice(scores, index // going_on.shape[2], index % going_on.shape[2], set_aside[:, None])


def _join(choices: list[_Choice]) -> _Choice:
    return _Choice(*(torch.cat(field, 1) for field in zip(*choices, strict=True)))


def _choose_best(options: _Options, groups: list[slice]) -> _Choice:
    """Choose as one group, and deal the results to the groups in order."""
    choice = _best(options.going_on, options.ending, groups[-1].stop)
    if len(groups) == 1:
        return choice
    floors = choice.scores[:, [group.stop - 1 for group in groups], None]
    above = choice.set_aside > floors
    first_above = above & (above.cumsum(1) == 1)
    return choice._replace(set_aside=torch.where(first_above, choice.set_aside, NEVER))


def _choose_lowering_parents(
    options: _Options, groups: list[slice], cost: float, draw: Callable[[Tensor], Tensor] | None = None
) -> _Choice:
    def choose(own: _Options, among: list[slice]) -> _Choice:
        return _choose_by_keys(own, among, draw) if draw else _choose_best(own, among)

    if options.first:
        return choose(options, groups)
    lowered = torch.zeros_like(options.ending)
    choices = []
    for group in groups:
        size = group.stop - group.start
        going_on = options.going_on[:, :, : None if draw else size] - lowered[..., None]
        choice = choose(options._replace(going_on=going_on, ending=options.ending - lowered), [slice(0, size)])
        lowered.scatter_add_(1, choice.parents, cost * (choice.scores > NEVER).to(lowered.dtype))
        choices.append(choice)
    return _join(choices)


def _choose_by_keys(options: _Options, groups: list[slice], draw: Callable[[Tensor], Tensor]) -> _Choice:
    """Extensions are ranked by the keys that `draw` gives their scores, and keep the scores."""
    scores = torch.cat([options.going_on, options.ending[..., None]], 2)
    keys = draw(scores.flatten(1)).view_as(scores)
    choice = _choose_best(options._replace(going_on=keys[..., :-1], ending=keys[..., -1]), groups)
    return choice._replace(
        scores=pick(scores.flatten(1), choice.parents * scores.shape[2] + choice.ranks),
        set_aside=torch.where(choice.set_aside > NEVER, options.ending[:, None], NEVER),
    )


def _drawn_keys(scores: Tensor, top_p: float, temperature: float, generator: torch.Generator) -> Tensor:
    """Their order is a sample without replacement from the nucleus, and then all others by their scores."""
    scores = scores.double() / temperature
    keys = perturbed(scores, generator)
    if top_p == 1:
        return keys
    shares, order = scores.softmax(1).sort(descending=True)
    likelier = torch.empty_like(shares).scatter(1, order, shares.cumsum(1) - shares)
    return torch.where(likelier >= top_p, scores - 1e6, keys)


def _choose_avoiding_tokens(options: _Options, groups: list[slice], penalty: float) -> _Choice:
    costs = options.ending.new_zeros(len(options.ending), options.vocabulary)
    choices = []
    for group in groups:
        own = slice(0, 1) if options.first else group
        tokens = options.tokens[:, own]
        going_on = options.going_on[:, own] - costs.gather(1, tokens.flatten(1)).view_as(tokens)
        choice = _best(going_on, options.ending[:, own], group.stop - group.start)
        chosen = tokens.flatten(1).gather(1, choice.parents * tokens.shape[2] + choice.ranks)
        costs.scatter_add_(1, chosen, penalty * (choice.scores > NEVER).to(costs.dtype))
        set_aside = torch.full_like(options.ending[:, None], NEVER)
        set_aside[..., own] = choice.set_aside
        choices.append(choice._replace(parents=choice.parents + own.start, set_aside=set_aside))
    return _join(choices)


@dataclass(frozen=True)
class _Search:
    groups: list[slice]
    max_length: int
    bos: int
    alpha: float
    top_k: int | None
    logits: bool
    choose: Callable[[_Options, list[slice]], _Choice]
    shares_beams: bool = False
    least_offered: int = 0
    """Of each beam's tokens, where a group may pass over the best."""

    def run(self, step: Step, state: State, eos: int) -> Found:
        beams = Hypotheses.empty(state, self.max_length, eos)
        scores, token = beams.log_prob, beams.lengths + self.bos
        # A beam's twin is the first beam with the same tokens. Twins share a row of the model's step, and two finished
        # utterances with one twin are one.
        twins, rows = beams.lengths, torch.arange(len(token), device=token.device)[:, None]
        fed = token[:, 0]
        finished: list[Hypotheses] = []
        finished_scores: list[Tensor] = []
        finished_twins: list[Tensor] = []
        for position in range(self.max_length):
            log_probs, state = step(fed, state)
            going_on, tokens, ending, entropy = (part[rows] for part in self._best_tokens(log_probs, position, eos))
            vocabulary = log_probs.shape[1]
            del log_probs  # the largest tensor by far, whose memory the next step can then reuse
            options = _Options(scores[..., None] + going_on, tokens, scores + ending, vocabulary, position == 0)
            choice = self.choose(options, self.groups)

            finished_twins.append(twins + sum(earlier.shape[1] for earlier in finished_twins))
            finished_scores.append(choice.set_aside / (position + 1) ** self.alpha)
            finished.append(beams.extend(position, eos, ending, entropy))

            index = choice.parents * tokens.shape[2] + choice.ranks
            scores, token = choice.scores, pick(tokens.flatten(1), index)
            beams = beams.select(choice.parents).extend(
                position, token, pick(going_on.flatten(1), index), pick(entropy, choice.parents)
            )
            spelling = pick(twins, choice.parents) * vocabulary + token
            twins = (spelling[:, :, None] == spelling[:, None]).byte().argmax(2)
            is_first = twins == torch.arange(twins.shape[1], device=twins.device)
            fed, parent_rows = token[is_first], pick(rows, choice.parents)[is_first]
            state = tuple(part[parent_rows] for part in state)
            rows = pick(is_first.flatten().cumsum(0).view_as(twins) - 1, twins)

        pool = Hypotheses(*(torch.cat(field, 1) for field in zip(*finished, beams, strict=True)))
        unfinished_scores = scores / self.max_length**self.alpha
        return self._collect(pool, torch.cat(finished_scores, 2), torch.cat(finished_twins, 1), unfinished_scores, eos)

    def _best_tokens(self, log_probs: Tensor, position: int, eos: int) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Each row's best log-probabilities short of the end token, those tokens, the end token's own, the entropy."""
        # No group reaches further down one beam's tokens than this.
        needed = self.groups[0].stop if self.shares_beams and position else self.groups[-1].stop
        needed = max(needed, self.least_offered)
        values, tokens, entropy = survey(log_probs, min(needed + 1, self.top_k or needed + 1), self.logits)
        ends = tokens == eos
        ending = values.masked_fill(~ends, NEVER).amax(1)
        padded = torch.nn.functional.pad(values.masked_fill(ends, NEVER), (0, needed + 1 - ends.shape[1]), value=NEVER)
        values, order = padded.topk(needed)
        tokens = tokens.gather(1, order.clamp(max=ends.shape[1] - 1))
        return values, tokens, ending, entropy

    def _collect(self, pool: Hypotheses, finished: Tensor, twins: Tensor, unfinished: Tensor, eos: int) -> Found:
        """Each group's best, from a pool of every finished extension followed by the last beams."""
        count = twins.shape[1]
        returned = unfinished.new_zeros(len(twins), count)
        picked, exists = [], []
        for number, group in enumerate(self.groups):
            open_to_group = finished[:, number].masked_fill(returned.gather(1, twins) > 0, NEVER)
            scores, index = torch.cat([open_to_group, unfinished[:, group]], 1).topk(group.stop - group.start)
            if self.shares_beams:
                ended = (index < count) & (scores > NEVER)
                returned.scatter_add_(1, twins.gather(1, index.clamp(max=count - 1)), ended.to(returned.dtype))
            picked.append(torch.where(index < count, index, index + group.start))
            exists.append(scores > NEVER)
        return pool.select(torch.cat(picked, 1)).found(torch.cat(exists, 1), eos)
