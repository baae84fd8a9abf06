"""One game's beam searches, with lists and loops over the whole vocabulary: the oracle for the batched decoders."""

import math
from collections import Counter
from typing import NamedTuple

import torch

BOS, EOS = 0, 2


class Beam(NamedTuple):
    score: float
    tokens: tuple
    log_prob: float
    entropy: float
    state: tuple
    parent: int = 0


def recurrent_model(vocabulary, seed, eagerness=1.5):
    """A step function whose next token depends on the game and on all earlier tokens."""
    generator = torch.Generator().manual_seed(seed)
    embedding, mixing, output = (
        torch.randn(shape, generator=generator, dtype=torch.float64)
        for shape in [(vocabulary, 6), (6, 6), (6, vocabulary)]
    )

    def step(tokens, state):
        hidden = (embedding[tokens] + state[0] @ mixing).tanh()
        logits = hidden @ output
        logits[:, EOS] += eagerness
        logits[:, BOS] = -math.inf
        return logits.log_softmax(1), (hidden,)

    return step


def extensions(step, beams, top_k):
    found = []
    for parent, beam in enumerate(beams):
        log_probs, state = step(torch.tensor([beam.tokens[-1] if beam.tokens else BOS]), beam.state)
        possible = [(value, token) for token, value in enumerate(log_probs[0].tolist()) if value > -math.inf]
        entropy = beam.entropy - sum(math.exp(value) * value for value, _ in possible)
        for value, token in sorted(possible, reverse=True)[:top_k]:
            found.append(Beam(beam.score + value, (*beam.tokens, token), beam.log_prob + value, entropy, state, parent))
    return found


def choose(candidates, sizes):
    """Go down the ranking, filling one group after the other. A finished candidate is set aside and takes no slot."""
    ranking = iter(sorted(candidates, key=lambda beam: -beam.score))
    for size in sizes:
        kept, ended = [], []
        while len(kept) < size and (beam := next(ranking, None)):
            (ended if beam.tokens[-1] == EOS else kept).append(beam)
        yield kept, ended


def search(step, state, samples, max_length, groups=1, gamma=None, penalty=None, alpha=1, top_k=None):
    """Each group's utterances, best first."""
    sizes = [len(range(group, samples, groups)) for group in range(groups)]
    root = Beam(0, (), 0, 0, state)
    live, finished = [[root] for _ in sizes], [[] for _ in sizes]
    for position in range(max_length):
        if penalty is not None:
            chosen, results = Counter(), []
            for beams, size in zip(live, sizes, strict=True):
                own = extensions(step, beams, top_k)
                results += choose(
                    [each._replace(score=each.score - penalty * chosen[each.tokens[-1]]) for each in own], [size]
                )
                chosen.update(beam.tokens[-1] for beam in results[-1][0])
        elif gamma is not None and position:
            everyone, chosen, results = (
                extensions(step, [beam for beams in live for beam in beams], top_k),
                Counter(),
                [],
            )
            for size in sizes:
                cost = 2 * math.log(1 / gamma)
                results += choose(
                    [each._replace(score=each.score - cost * chosen[each.parent]) for each in everyone], [size]
                )
                chosen.update(beam.parent for beam in results[-1][0])
        else:
            results = list(choose(extensions(step, live[0], top_k), sizes))
        live = [kept for kept, _ in results]
        finished = [before + ended for before, (_, ended) in zip(finished, results, strict=True)]

    returned = []
    for beams, ended, size in zip(live, finished, sizes, strict=True):
        taken = {beam.tokens for group in returned for beam in group} if gamma is not None else set()
        open_to_group = [beam for beam in ended if beam.tokens not in taken] + beams
        returned.append(sorted(open_to_group, key=lambda beam: -beam.score / len(beam.tokens) ** alpha)[:size])
    return [beam for group in returned for beam in group]


def all_utterances(step, state, max_length):
    """Every possible utterance, with its probability."""
    live, finished = [Beam(0, (), 0, 0, state)], []
    for _ in range(max_length):
        longer = extensions(step, live, None)
        finished += [beam for beam in longer if beam.tokens[-1] == EOS]
        live = [beam for beam in longer if beam.tokens[-1] != EOS]
    return {beam.tokens: math.exp(beam.log_prob) for beam in finished + live}
