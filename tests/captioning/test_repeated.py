"""The loop of repeated games, and the conventions study's verdicts, on players whose ways are known."""

from functools import partial
from random import Random
from types import SimpleNamespace

import pandas as pd
import pytest

from refgames.captioning import CONTROLS, Picture, Player, Turn, play
from refgames.captioning.repeated.encoders import Remembering, Reranking
from refgames.captioning.repeated.loop import Recording, Trial
from refgames.report import Quotes
from refgames.runtime.errors import UserError
from refgames.studies.conventions import claims, exhibits, steps

NAMES = ["ant", "bee", "cow", "dog"]


def recorded(has_conventions, games=12):
    """A pair with conventions coins a nickname, and drops the rest. One without describes the picture anew."""
    random, found = Random(0), []
    for game in range(games):
        found.append([])
        for repetition in range(1, 7):
            for target in random.sample(NAMES, 4):
                fresh = [f"w{random.random()}" for _ in range(random.randint(1, 4))]
                if not has_conventions:
                    words = [f"{target}-{game}-{repetition}", *fresh]
                else:
                    described = [target, "the", "one", *fresh] * (repetition == 1)
                    words = [*described, *fresh * (repetition == 2), f"nick{game}{NAMES.index(target)}"]
                is_missed = random.random() < (0.3 if repetition == 1 or not has_conventions else 0.02)
                choice = NAMES[NAMES.index(target) - is_missed]
                found[-1].append(Trial(repetition, NAMES, target, " ".join(words), (choice,)))
    return Recording(found, {name: Picture(name.lower) for name in NAMES}, [])


class Learner:
    """It sees what a word describes, and recalls which picture a word was said of."""

    def __init__(self, slips=0):
        self.slips, self.random = slips, Random(0)

    def pick(self, pictures, message, history):
        if self.random.random() < self.slips:
            return [0] * len(pictures)
        meant = [turn.pictures[turn.target] for turn in history if turn.message.split()[-1] == message.split()[-1]]
        return [(picture in meant) + bool(picture.open and picture.open() in message) for picture in pictures]


class ByPlace:
    """It never looks, and ties a word to a position."""

    def pick(self, pictures, message, history):
        places = [turn.target for turn in history if turn.message.split()[-1] == message.split()[-1]]
        return [place in places[-1:] for place in range(len(pictures))]


@pytest.mark.parametrize("control", CONTROLS)
@pytest.mark.parametrize(
    ("has_conventions", "listener", "fails_under"),
    [
        (True, Learner, {"no_history", "other"}),
        (True, ByPlace, {"no_history", "other", "moved"}),
        (False, Learner, {"blind"}),
        (False, ByPlace, set(CONTROLS)),
    ],
)
def test_each_control_takes_away_what_it_says(has_conventions, listener, fails_under, control):
    late = play(recorded(has_conventions), listener=listener(), control=control).query("repetition > 3")
    assert late["correct"].mean() == (pytest.approx(0.25, abs=0.12) if control in fails_under else 1)


@pytest.mark.parametrize("has_conventions", [True, False])
def test_the_study_finds_conventions_only_where_there_are_some(has_conventions, monkeypatch):
    monkeypatch.setattr(steps, "TextEncoder", lambda _: SimpleNamespace(cosines=lambda texts, _: [0] * len(texts)))
    recording, parts = recorded(has_conventions, games=60), []
    for name, listener, controls in (("people", None, ["own"]), ("encoder", Learner(slips=0.01), CONTROLS)):
        trials = steps.played(recording, None, listener, controls, None, 0, [], "cpu")
        parts.append(steps.measured(trials, recording, None)["scores"].assign(listener=name))
    scored = exhibits.scored(pd.concat(parts, ignore_index=True).assign(set="mine", speaker="people"))
    people, heard = claims.humans(scored), claims.heard(scored, {"mine": SimpleNamespace(explored=False)})
    findings = {
        "C1": claims.shorter(people, Quotes()),
        "C6": claims.not_anyones(heard, Quotes()),
        "C7": claims.eyes_shut(heard, Quotes()),
    }
    assert [finding.holds is True for finding in findings.values()] == [has_conventions] * 3
    assert (findings["C7"].holds, claims.no_gain(heard, Quotes()).holds) == (has_conventions, True)
    assert claims.near_people(heard, people, Quotes()).holds is True
    if has_conventions:
        assert claims.settle(people, "overlap", Quotes()).holds is True


class Spy:
    def __init__(self):
        self.given = []

    def say(self, pictures, target, history):
        return f"{pictures[target].open and pictures[target].open()} {target}"

    def pick(self, pictures, message, history):
        def seen(shown):
            return [picture.open and picture.open() for picture in shown]

        self.given.append((seen(pictures), message, [(seen(turn.pictures), *turn[1:]) for turn in history]))
        return [0] * len(pictures)


@pytest.mark.parametrize("control", CONTROLS)
def test_a_listener_gets_nothing_that_depends_on_the_answer_or_on_later_trials(control):
    recording, spies = recorded(True, games=2), [Spy(), Spy()]
    play(recording, listener=spies[0], control=control, games=1)
    for game in recording.games:
        game[10] = game[10]._replace(target=NAMES[NAMES.index(game[10].target) - 1], pictures=NAMES[::-1])
        game[11:] = [trial._replace(message="later", target="ant") for trial in game[11:]]
    play(recording, listener=spies[1], control=control, games=1)
    assert spies[0].given[:11] == spies[1].given[:11]
    assert spies[0].given[11] != spies[1].given[11]


def test_a_users_class_brings_no_memory_from_another_game(tmp_path, monkeypatch):
    source = "class Once:\n  def pick(self, *_):\n    if not vars(self):\n      self.used = 1\n      return [0] * 4"
    (tmp_path / "forgetful.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    rows = play(recorded(True, games=3), listener=Player(model="forgetful:Once").load())
    assert rows.query("not unanswered")["game"].tolist() == [0, 1, 2]


def test_a_picture_does_not_print_its_name():
    assert "ant" not in repr(Picture(partial(open, "ant.png")))


def test_a_position_is_no_use_as_a_message():
    listener = SimpleNamespace(pick=lambda pictures, message, _: [message[-1] == str(place) for place in range(4)])
    assert play(recorded(True, games=60), Spy(), listener)["correct"].mean() == pytest.approx(0.25, abs=0.1)


def test_a_new_partner_knows_only_the_trials_that_it_played():
    pairs = [("a", "b"), ("c", "d"), ("a", "d")]
    game = [Trial(1 + lap, NAMES, "ant", f"said {lap}", players=pair) for lap, pair in enumerate(pairs)]
    play(recorded(True)._replace(games=[game]), listener=(spy := Spy()))
    assert [[turn[2] for turn in history] for *_, history in spy.given] == [[], [], ["said 1"]]


def test_no_answer_is_counted_and_elimination_is_reported():
    rows = play(recorded(True, games=1), listener=SimpleNamespace(pick=lambda *_: None))
    assert (rows["unanswered"].all(), rows["correct"].sum()) == (True, 0)
    assert rows["by_elimination"][:5].tolist() == [1 / 4, 1 / 3, 1 / 2, 1, 1 / 4]


@pytest.mark.parametrize("scores", [2, [1, 2], [float("nan")] * 4, "B", ["a"] * 4, dict.fromkeys(range(4), 1)])
def test_a_pick_that_is_no_scores_is_refused(scores):
    with pytest.raises(UserError, match="a score for each picture"):
        play(recorded(True), listener=SimpleNamespace(pick=lambda *_: scores))


def test_a_memory_takes_the_nearest_message_of_earlier_repetitions():
    pictures = [Picture(), Picture(), Picture()]
    memory = SimpleNamespace(cosines=lambda texts, _: pd.Series([*map(float, texts)]).to_numpy())
    said = [(0, "0.2", 2), (0, "0.5", 1), (1, "0.3", 1), (2, "0.9", 0)]
    history = [Turn(pictures, target, cosine, None, ago) for target, cosine, ago in said]
    assert Remembering(None, memory, 10).pick(pictures[::-1], "it", history).tolist() == [0, 3, 5]


@pytest.mark.parametrize(("cost", "said"), [(0, "the red one"), (0.5, "red")])
def test_a_cost_trades_being_understood_for_words(cost, said):
    scores = {"the red one": [9, 0], "red": [1, 0], "it": [0, 5]}
    speaker, listener = SimpleNamespace(draft=lambda *_: scores), SimpleNamespace(pick=lambda _, text, __: scores[text])
    assert Reranking(speaker, listener, 3, cost).say([Picture(), Picture()], 0, []) == said
