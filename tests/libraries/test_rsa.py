import math
from functools import partial
from itertools import product

import pytest
import torch
from plain_search import BOS, EOS, recurrent_model

from refgames.decoding import beam_search, diverse_beam_search, hamming_beam_search, incremental_rsa, multinomial

VOCABULARY, LENGTH = 5, 3
STEP = recurrent_model(VOCABULARY, seed=1)
IMAGES = torch.randn(4, 3, 6, generator=torch.Generator().manual_seed(0), dtype=torch.float64)
SEARCHES = [
    beam_search,
    partial(diverse_beam_search, groups=2, gamma=0.2),
    partial(hamming_beam_search, groups=2, penalty=0.8),
    multinomial,
]
ENDS = {"max_length": LENGTH, "bos": BOS, "eos": EOS}


def decode(rationality, **options):
    return incremental_rsa(
        STEP, (IMAGES[:, 0],), distractors=(IMAGES[:, 1:],), rationality=rationality, **options, **ENDS
    )


def literal(image, tokens):
    """The probability that the speaker's utterance starts so."""
    state, probability = (image[None],), 1
    for previous, token in zip([BOS, *tokens], tokens, strict=False):
        log_probs, state = STEP(torch.tensor([previous]), state)
        probability *= log_probs[0, token].exp().item()
    return probability


def pragmatic(images, tokens, rationality):
    """The log-probability of an utterance, by Bayes's rule on each whole prefix."""

    def weight(prefix):
        chances = [literal(image, prefix) for image in images]
        return chances[0] * (chances[0] / sum(chances)) ** rationality

    prefixes = (tokens[:end] for end in range(1, len(tokens) + 1))
    return sum(
        math.log(weight(prefix) / sum(weight((*prefix[:-1], other)) for other in range(1, VOCABULARY)))
        for prefix in prefixes
    )


def test_a_wide_beam_finds_what_exhaustive_search_does():
    spelt = product(range(1, VOCABULARY), repeat=LENGTH)
    utterances = {each[: each.index(EOS) + 1] if EOS in each else each for each in spelt}
    found = decode(3, samples=len(utterances), alpha=0)
    for game in range(2):
        scores = {each: pragmatic(IMAGES[game], each, 3) for each in utterances}
        said = [
            tuple(tokens[:length].tolist())
            for tokens, length in zip(found.tokens[game], found.lengths[game], strict=True)
        ]
        assert said == sorted(scores, key=scores.get, reverse=True)
        assert found.log_prob[game].tolist() == pytest.approx([scores[each] for each in said])


@pytest.mark.parametrize("search", SEARCHES)
def test_each_search_keeps_the_listeners_belief_with_its_utterance(search):
    found = decode(2, search=search, samples=4, chunk_rows=8)
    for game, slot in product(range(4), range(4)):
        said = tuple(found.tokens[game, slot, : found.lengths[game, slot]].tolist())
        assert found.log_prob[game, slot].item() == pytest.approx(pragmatic(IMAGES[game], said, 2))


@pytest.mark.parametrize("search", SEARCHES)
def test_at_rationality_0_it_is_the_plain_decoder(search):
    plain, found = search(STEP, (IMAGES[:, 0],), samples=4, **ENDS), decode(0, search=search, samples=4)
    assert all(map(torch.allclose, plain, found))
    assert not torch.equal(plain.tokens, decode(5, search=search, samples=4).tokens)


def test_distractors_without_their_axis_are_refused():
    with pytest.raises(ValueError, match="with a second axis"):
        incremental_rsa(STEP, (IMAGES[:, 0],), distractors=(IMAGES[:, 1],), rationality=1, samples=2, **ENDS)
