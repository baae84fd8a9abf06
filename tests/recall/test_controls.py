"""The controls, on scripted pairs whose language is known, and on the demo's."""

from typing import Any, NamedTuple

import numpy as np
import pytest

from refgames.commands.configuration import load_config
from refgames.metrics.repetition import Talk
from refgames.signalling.playing import CONTROLS, evaluate
from refgames.signalling.settings import Agents
from refgames.signalling.worlds import World
from refgames.studies.recall.measures import measure_run
from refgames.studies.recall.settings import FeedbackGame, FeedbackRun
from refgames.studies.recall.stages import Objects, RecallPair, train

GAME = FeedbackGame()


class LagWords:
    """It spells out a new target's first four values, and says the symbol 10 + lag for a repeat."""

    def speak(self, target, past):
        same = (past == target[:, None]).all(2)
        word = np.pad(self.word(same.argmax(1) + 1)[:, None], ((0, 0), (0, 3)))
        return np.where(same.any(1)[:, None], word, target[:, :4]).astype(np.uint8)

    def word(self, lags):
        return 10 + lags

    def choose(self, message, past, candidates):
        recalled = self.recall((message[:, 0].astype(int) - 11).clip(min=0), past, candidates)
        return np.where(message[:, :1] > 10, recalled, (candidates[..., :4] == message[:, None]).all(2)).argmax(1)

    def recall(self, place, past, candidates):
        return (candidates == past[np.arange(len(past)), place, None]).all(2)


class PicksTheFamiliar(LagWords):
    """The sender has the words, but the receiver takes them all for "seen before"."""

    def recall(self, place, past, candidates):
        return (candidates[:, :, None] == past[:, None]).all(3).any(2)


class OneWord(PicksTheFamiliar):
    def word(self, lags):
        return np.full_like(lags, 11)


class LearntByHeart(LagWords):
    def recall(self, place, past, candidates):
        return super().recall(place, past, candidates) & ~Objects(GAME).is_held_out(candidates)


class Scripted(NamedTuple):
    pair: Any

    def speak(self, rounds):
        return self.pair.speak(rounds[0].targets, rounds[0].past)[None]

    def choose(self, rounds):
        return self.pair.choose(rounds[0].messages, rounds[0].past, rounds[0].candidates)[None]


def measured(players, lures, game=GAME, rounds=3000):
    world = World(Objects(game), game.distractors, game.horizon, game.repeat_chance, lures)
    usual, unseen = (
        next(
            evaluate(Scripted(players), Agents(end_symbol=True), [world.draw(rounds, 0, held_out)], 500, CONTROLS, [0])
        )
        for held_out in (False, True)
    )
    tables = measure_run(game, usual, unseen, usual)
    return tables["runs"].iloc[0], tables["lexicons"]


def test_real_lag_words_pass():
    run, lexicon = measured(LagWords(), lures=4)
    assert run["passes_controls"]
    exact = ["accuracy_repeats", "accuracy_unseen", "lag_word_share", "lag_word_share_unseen"]
    assert run[[*exact, "length_new", "length_repeats", "lags_named"]].tolist() == [1, 1, 1, 1, 4, 2, 8]
    assert run["accuracy_other_history"] == pytest.approx(1 / 11, abs=0.02)
    assert dict(zip(lexicon["message"], lexicon["lag"], strict=True)) == {str(10 + lag): lag for lag in range(1, 9)}
    # One bit for "new or not", then 23.8 for a new object, or at most 3 for a lag.
    assert 1 + 23.8 / 2 < run["entropy_bits"] < 1 + (23.8 + 3) / 2


@pytest.mark.parametrize(
    "game", [FeedbackGame(repeat_chance=0.75), FeedbackGame(repeat_chance=0.25), FeedbackGame(horizon=4)]
)
def test_they_pass_in_other_games_too(game):
    assert measured(LagWords(), 3, game)[0]["passes_controls"]


def test_a_receiver_that_picks_the_familiar_candidate_wins_and_still_fails():
    run, _ = measured(PicksTheFamiliar(), lures=0)
    assert run[["accuracy_repeats", "lag_word_share", "accuracy_scrambled"]].tolist() == [1, 1, 1]
    assert (run["passes_temporal_controls"], run["passes_controls"]) == (True, False)


def test_lures_defeat_that_receiver():
    run, _ = measured(PicksTheFamiliar(), lures=4)
    assert (0.17 < run["accuracy_repeats"] < 0.27, run["passes_controls"]) == (True, False)


def test_one_word_for_seen_before_is_no_lag_word():
    run, lexicon = measured(OneWord(), lures=0)
    assert run[["accuracy_repeats", "familiar_word_share", "lag_word_share", "passes_controls"]].tolist() == [
        1,
        1,
        0,
        0,
    ]
    assert lexicon[["message", "lag"]].to_numpy().tolist() == [["11", 0]]


class OnlyDescribes(LagWords):
    def speak(self, target, past):
        return target[:, :4].astype(np.uint8)


class SaysMoreThanItNeeds(LagWords):
    """Its message marks a repeat, but also describes enough of it, and the receiver goes by that."""

    def speak(self, target, past):
        return np.c_[target[:, :2], 1 + (past == target[:, None]).all(2).any(1)].astype(np.uint8)

    def choose(self, message, past, candidates):
        return (candidates[..., :2] == message[:, None, :2]).all(2).argmax(1)


class OneWordForSomeRepeats(OneWord):
    def speak(self, target, past):
        return np.where(target[:, :1] == 1, super().speak(target, past), target[:, :4]).astype(np.uint8)


@pytest.mark.parametrize(
    ("pair", "passes"),
    [
        (OneWord, True),
        (OneWordForSomeRepeats, True),
        (LagWords, True),
        (OnlyDescribes, False),
        (SaysMoreThanItNeeds, False),
    ],
)
def test_a_word_need_not_name_a_lag_but_the_receiver_must_need_its_past(pair, passes):
    run, _ = measured(pair(), lures=0)
    assert (run["accuracy"] > 0.9, run["passes_any_lag"]) == (True, passes)
    assert run["passes_temporal_controls"] == (pair is LagWords)


def test_words_that_fail_on_unseen_objects_do_not_pass():
    run, _ = measured(LearntByHeart(), lures=4)
    assert (run["accuracy_repeats"], run["accuracy_unseen"] < 0.12, run["passes_controls"]) == (1, True, False)


@pytest.mark.parametrize(
    ("objects", "true", "false", "lag"), [(3, 10, 0, 1), (3, 9, 0, 0), (2, 10, 0, 0), (3, 19, 1, 1), (3, 18, 1, 0)]
)
def test_a_lag_word_needs_ten_uses_three_objects_and_nineteen_in_twenty(objects, true, false, lag):
    targets = np.r_[np.repeat(np.arange(true) % objects, 2), [99] * false]
    words = np.r_[np.tile([0, 1], true), [1] * false].astype(int)
    assert Talk(targets.astype(int), words).choose_words(1, np.ones(len(words), bool)).lags.tolist() == [0, lag]


def test_the_demos_pair_invents_a_word_for_every_lag(tmp_path):
    demo = load_config().recall
    run = FeedbackRun("episodic", max(demo.lures), *demo.message_lengths, *demo.symbol_costs, *demo.seeds)
    train(run, demo.game, demo.agents, demo.training, tmp_path / "weights", tmp_path / "curves")
    scores, _ = measured(RecallPair.load(tmp_path / "weights"), run.lures, demo.game)
    assert (scores["lags_named"], scores["lag_word_share"] > 0.9, scores["accuracy_new"] > 0.8) == (4, True, True)
