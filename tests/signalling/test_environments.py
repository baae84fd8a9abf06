import numpy as np
import pytest
from plain_lags import temporal_labels

from refgames.signalling.environments import draw_rounds
from refgames.signalling.settings import Game, Run
from refgames.studies.temporal.published import ENVIRONMENTS
from refgames.studies.temporal.settings import Temporal

GAME = Game()


def draw(environment, chance=0.5, count=4000):
    return draw_rounds(environment, count, GAME, chance, seed=1)


def differences(rounds):
    """In how many attributes each distractor differs from its target."""
    counts = (rounds.candidates != rounds.targets[:, None]).sum(2)
    return counts[counts > 0].reshape(len(counts), -1)


def distinct(objects):
    return len(np.unique(objects, axis=0))


@pytest.mark.parametrize("environment", ENVIRONMENTS)
@pytest.mark.parametrize(
    ("game", "count"),
    [
        (GAME, 300),
        (Game(attributes=2, values=3, distractors=4), 9),
        (Game(attributes=30, values=200, distractors=1), 25),
    ],
)
def test_candidates_are_distinct_and_in_range(environment, game, count):
    rounds = draw_rounds(environment, count, game, 0.75, seed=0)
    assert rounds.candidates.shape == (count, game.distractors + 1, game.attributes)
    assert (rounds.candidates.min(), rounds.candidates.max()) == (1, game.values)
    assert {distinct(candidates) for candidates in rounds.candidates} == {game.distractors + 1}


@pytest.mark.parametrize("environment", ENVIRONMENTS)
def test_positions_and_values_are_uniform(environment):
    rounds = draw(environment, count=11_000)
    assert np.bincount(rounds.position) == pytest.approx([1000] * 11, rel=0.12)
    assert np.bincount(rounds.targets.ravel())[1:] == pytest.approx([11_000] * 8, rel=0.12)


@pytest.mark.parametrize("environment", ["trg", "trg_hard", "trg_hard_walk"])
@pytest.mark.parametrize("chance", [0, 0.25, 0.75])
def test_targets_repeat_with_the_given_chance_within_the_horizon(environment, chance):
    targets = draw(environment, chance).targets
    assert 1 - distinct(targets) / len(targets) == pytest.approx(chance, abs=0.025)
    assert (temporal_labels(targets, GAME.horizon) > 0).mean() == pytest.approx(chance, abs=0.025)


def test_lags_are_uniform():
    # So rare that a repeat seldom repeats a repeat.
    labels = temporal_labels(draw("trg", 0.04, 100_000).targets, GAME.horizon)
    assert np.bincount(labels)[1:] == pytest.approx([500] * 8, rel=0.15)


@pytest.mark.parametrize("environment", ["rg", "rg_hard", "rg_hard_walk"])
def test_rg_ignores_the_repetition_chance(environment):
    assert distinct(draw(environment, 0.75).targets) > 3990


@pytest.mark.parametrize("environment", ["rg_hard", "trg_hard"])
def test_hard_distractors_differ_in_exactly_one_attribute(environment):
    assert (differences(draw(environment)) == 1).all()


@pytest.mark.parametrize("environment", ["rg", "trg", "always_same", "never_same"])
def test_other_distractors_are_unrelated(environment):
    assert differences(draw(environment)).mean() == pytest.approx(7, abs=0.03)


def test_walks_are_easier_than_the_text_says():
    assert (differences(draw("rg_hard_walk")) == 1).mean() == pytest.approx(0.2, abs=0.03)
    rounds = draw("trg_hard_walk")
    repeated = temporal_labels(rounds.targets, GAME.horizon) > 0
    assert differences(rounds)[repeated].mean() == pytest.approx(7, abs=0.1)
    assert differences(rounds)[~repeated].mean() < 4


def test_always_same_and_never_same_even_when_objects_are_scarce():
    small = Game(attributes=2, values=4, distractors=2)
    targets = draw_rounds("always_same", 155, small, 0.5, seed=0).targets
    assert (targets == targets[::10].repeat(10, 0)[:155]).all()
    assert distinct(targets) == 16
    assert distinct(draw_rounds("never_same", 16, small, 0.5, seed=0).targets) == 16


def test_every_run_of_the_paper_grid_has_streams_of_its_own():
    runs = [run for pack in Temporal().packs for run in pack]
    assert len(runs) == 480
    # A CPU generator reads only the low 32 bits of a seed.
    assert len({run.stream(purpose) % 2**32 for run in runs for purpose in ("training", "weights", "noise")}) == 1440


def test_a_new_seed_changes_only_its_own_block():
    before, after = (Temporal(seeds=seeds, seeds_per_pack=2).packs for seeds in ([0, 1, 2], [3, 2, 1, 0]))
    assert {run.seed for pack in after if pack not in before for run in pack} == {2, 3}
    assert [Run("base", "regular", "rg", 0.5, 3) in pack for pack in after].count(True) == 1
