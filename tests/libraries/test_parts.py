"""The control for words for the past within a message, on scripted pairs that really play."""

import numpy as np
import pytest
from statsmodels.stats.contingency_tables import StratifiedTable

from refgames import analyse
from refgames.metrics.parts import _within_objects, weigh_parts
from refgames.metrics.repetition import Talk
from refgames.signalling import Attributes, World
from refgames.signalling.worlds import past_of

HORIZON, LOGS = 8, 20


def describe(objects):
    """Two of six attributes, which often fit a distractor too."""
    return objects[..., :2] + 10


def listen(candidates, messages, past, heeds_the_lag):
    fits = (describe(candidates) == messages[:, None, :2]).all(2)
    lags = messages[:, 2]
    recalled = past[np.arange(len(lags)), np.clip(lags, 1, HORIZON) - 1]
    return (fits + 2 * heeds_the_lag * (lags > 0)[:, None] * (candidates == recalled[:, None]).all(2)).argmax(1)


def played(seed, chance, last_symbol, heeds_the_lag=True, power=0):
    world = World(Attributes(*[4] * 6, power=power), distractors=10, horizon=HORIZON, repeat_chance=chance)
    rounds, rng = world.draw(4000, seed), np.random.default_rng(seed)
    same = (rounds.past == rounds.targets[:, None]).all(2)
    lags = (same.argmax(1) + 1) * same.any(1)
    messages = np.column_stack([describe(rounds.targets), last_symbol(lags, rounds.targets, rng)])
    order = rng.permutation(len(lags))
    misleading = past_of(rounds.targets[order], HORIZON)[order.argsort()]
    choices = (listen(rounds.candidates, messages, past, heeds_the_lag) for past in (rounds.past, misleading))
    return rounds.targets, messages, *(choice == rounds.position for choice in choices)


def passed(*script, **options):
    logs = (played(seed, *script, **options) for seed in range(LOGS))
    return sum(weigh_parts(Talk(targets, said), HORIZON, *outcomes).passes for targets, said, *outcomes in logs)


@pytest.mark.parametrize("chance", [0.25, 0.5, 0.75])
@pytest.mark.parametrize("last_symbol", [lambda lags, *_: lags, lambda lags, *_: lags * (lags == 3)])
def test_a_lag_symbol_after_a_description_passes(chance, last_symbol):
    assert passed(chance, last_symbol) == LOGS


def test_it_does_not_if_the_receiver_ignores_it():
    assert passed(0.5, lambda lags, *_: lags, heeds_the_lag=False) == 0


@pytest.mark.parametrize("power", [0, 1.5])
@pytest.mark.parametrize(
    "last_symbol", [lambda _, targets, rng: targets[:, 2], lambda lags, _, rng: rng.integers(4, size=len(lags))]
)
def test_nor_does_a_description_or_noise_though_frequent_objects_are_mostly_repeats(last_symbol, power):
    logs = (played(seed, 0.75, last_symbol, power=power) for seed in range(LOGS))
    assert sum(weigh_parts(Talk(targets, said), HORIZON).held_out_p < 0.05 for targets, said, *_ in logs) <= 2


def test_analyse_finds_a_word_that_stands_anywhere_in_messages_of_any_length():
    targets, messages, *_ = played(0, 0.5, lambda lags, *_: lags > 0)
    rng, said = np.random.default_rng(0), []
    for *words, is_old in messages.tolist():
        words = ["um"] * rng.integers(30) + [*map(str, words)]
        said.append(" ".join(["again"] * is_old + words[::-1] if len(said) % 3 else words + ["again"] * is_old))
    found = analyse({"target": targets, "message": said}, padding="none")["any_part"]
    assert 0.95 * found["uses"] < found["repeats"] == messages[2000:, 2].sum()
    assert found["held_out_p"] < 1e-9


def test_the_test_within_objects_is_that_of_statsmodels():
    rng = np.random.default_rng(0)
    objects, repeated = rng.integers(30, size=300), rng.random(300) < 0.5
    marked = rng.random(300) < 0.3 + 0.15 * repeated
    tables = [np.bincount((2 * marked + repeated)[objects == each], minlength=4).reshape(2, 2) for each in range(30)]
    expected = StratifiedTable(tables).test_null_odds(correction=True).pvalue / 2
    assert _within_objects(objects, marked, repeated) == pytest.approx(expected)
