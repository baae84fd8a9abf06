"""A step, a table and a redrawn table get what the user wrote, and are outdated by any change to it."""

import sys
from pathlib import Path

import pytest
from plans import config_of, forget_code, jobs_of, own_study, receipts, run_without_snakemake, stale

from refgames import UserError, open_results
from refgames.commands.cli import main

pytestmark = pytest.mark.usefixtures("ours_unchanged")

TYPED = """
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple
import pandas as pd
from pydantic import field_validator

class Mood(Enum):
    CALM = 1
    WILD = 2
    def gain(self): return 3

@dataclass(frozen=True)
class Box:
    side: int = 2
    def area(self): return 4

class Span(NamedTuple):
    low: int
    def width(self): return 5

class Line(Section):
    loss: float = 50
    def cost(self): return 6
    @field_validator("loss")
    @classmethod
    def from_percent(cls, loss): return loss / 100

class Cheap(Line):
    def cost(self): return 7

class Settings(Section):
    moods: list[Mood] = [Mood.CALM, Mood.WILD]
    usual: Mood = Mood.WILD
    rates: dict = {9: 0.5, 1: (1, 2)}
    words: frozenset[str] = frozenset({"b", "a"})
    sizes: Sequence[int] = (1, 2)
    lines: dict[str, list[Line]] = {"z": [Line()], "a": [Cheap()]}
    box: Box = Box()
    span: Span = Span(1)
    spare: Line = Line()

def seen(usual, rates, words, sizes, lines, box, span):
    costs = [(name, own.loss, own.cost()) for name, (own,) in lines.items()]
    return repr([usual is Mood.WILD, rates, words == {"a", "b"}, sizes, costs, box.area(), span.width()])

@step(over="moods")
def runs(mood, usual, rates, words, sizes, lines, box, span):
    return {"seen": seen(usual, rates, words, sizes, lines, box, span), "is_calm": mood is Mood.CALM}

@table
def shown(runs, usual, rates, words, sizes, lines, box, span):
    return pd.DataFrame({"seen": [seen(usual, rates, words, sizes, lines, box, span)]})
"""
DEFAULTS = "[True, {9: 0.5, 1: (1, 2)}, True, (1, 2), [('z', 0.5, 6), ('a', 0.5, 7)], 4, 5]"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    forget_code()


def edit(config, old, new, **settings):
    module = config.studies[0].partition(":")[0]
    text = Path(f"{module}.py").read_text()
    assert old in text
    Path(f"{module}.py").write_text(text.replace(old, new))
    sys.modules.pop(module, None)
    forget_code()
    return config_of(studies=config.studies, mine=settings)


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({}, DEFAULTS),
        (
            {"usual": 1, "rates": {7: 1, 2: 3}, "words": ["c"], "sizes": [3], "lines": {"q": [{"loss": 20}]}},
            "[False, {7: 1, 2: 3}, False, [3], [('q', 0.2, 6)], 4, 5]",
        ),
    ],
)
def test_types_and_orders_survive_and_a_validator_runs_once(given, expected):
    run_without_snakemake(config := own_study(TYPED, **given), "mine")
    results = open_results("results/paper")
    assert results.table("mine", "runs").to_numpy().tolist() == [[1, expected, True], [2, expected, False]]
    assert results.load("mine", "runs", mood=2)["is_calm"] is False
    assert main(["redraw", "results/paper", "shown", "--out", "drawn"]) == 0
    assert results.table("mine", "shown")["seen"].item() == expected in Path("drawn/mine/tables/shown.csv").read_text()
    assert not any(stale(receipts(jobs_of(config)), jobs_of(edit(config, "", "", **given)), "mine_runs", "join_mine"))


def test_an_enum_and_a_numbered_key_can_be_swept():
    source = TYPED.replace("rates: dict =", "rates: dict[int, float] = {1: 1}\n    other: dict =")
    run_without_snakemake(own_study(source, usual=[1, 2], rates={1: [1, 5]}), "mine")
    results = open_results("results/paper")
    assert results.table("mine", "shown")["seen"].item().startswith("[True, {1: 1.0}")
    assert results.load("mine", "runs", mood=1, usual=1, rates_1=5)["seen"].startswith("[False, {1: 5.0}")


@pytest.mark.parametrize(
    ("old", "new", "jobs"),
    [
        *((f"return {number}", "return 0", 2) for number in range(3, 8)),
        ("{9: 0.5, 1: (1, 2)}", "{1: (1, 2), 9: 0.5}", 2),
        ("{9: 0.5,", "{'9': 0.5,", 2),
        ("1: (1, 2)}", "1: [1, 2]}", 2),
        ('{"b", "a"})', '{"a", "b"})', 0),
        ("spare: Line = Line()", "spare: Line = Line(loss=1)", 0),
    ],
)
def test_a_method_a_type_or_an_order_at_any_depth_outdates_the_step(old, new, jobs):
    kept = receipts(jobs_of(config := own_study(TYPED.replace("is Mood.", "is type(usual)."))))
    assert stale(kept, jobs_of(edit(config, old, new)), "mine_runs") == [jobs]


def test_a_method_of_a_setting_that_an_earlier_step_hands_on_counts():
    source = """
class Line(Section):
    def cost(self): return 1
class Settings(Section):
    line: Line = Line()
@step
def chosen(line): return line
@step
def train(chosen, checkpoints): return chosen.cost()
@step
def runs(train): return {"x": train}
"""
    kept = receipts(jobs_of(config := own_study(source)))
    assert stale(kept, jobs_of(edit(config, "return 1", "return 2")), "mine_train") == [1]


def test_a_redrawing_keeps_the_stored_settings_after_a_default_has_changed_or_says_that_it_cannot():
    run_without_snakemake(config := own_study(TYPED), "mine")
    edit(config, "= Mood.WILD\n", "= Mood.CALM\n")
    assert main(["redraw", "results/paper", "shown", "--out", "drawn"]) == 0
    assert DEFAULTS in Path("drawn/mine/tables/shown.csv").read_text()
    with pytest.raises(UserError, match=r"the setting spare\.loss was 0\.5, and is 0\.005, now that its default"):
        edit(config, "spare: Line = Line()", "spare: Line = Line(loss=1)").known["mine"].saved(
            Path("results/paper/mine")
        )


@pytest.mark.parametrize(
    ("setting", "message"),
    [("device: str = 'cpu'", "takes device, which the workflow gives it"), ("f: object = len", "cannot be stored")],
)
def test_a_setting_that_a_step_could_not_get_is_refused(setting, message):
    with pytest.raises(UserError, match=message):
        jobs_of(own_study(f"class Settings(Section):\n    {setting}\n@step\ndef runs(device): return {{'x': 1}}"))


def test_a_default_that_is_drawn_is_the_same_in_every_plan():
    source = "import random\nclass Settings(Section):\n    seeds: list[int] = random.sample(range(10**6), 3)"
    first, second = (own_study(f"{source}\n@step\ndef runs(): pass").mine.seeds for _ in range(2))
    assert first == second


def test_one_key_of_a_section_is_changed_in_the_default_that_was_declared():
    source = TYPED.replace("    loss: float = 50", "    gap: int = 0\n    loss: float = 50")
    source = source.replace("Line = Line()", "Line = Cheap(loss=10)").replace("Box = Box()", "Box = Box(3, 4)")
    source = source.replace("    side: int = 2", "    side: int = 2\n    depth: int = 2")
    settings = own_study(source, spare={"gap": 1}, box={"side": 9}).mine
    assert (settings.spare.gap, settings.spare.loss, settings.spare.cost(), settings.box.depth) == (1, 0.1, 7, 4)


def test_a_generator_without_a_seed_gives_all_jobs_one_world_and_each_its_own_draws():
    Path("helper_by_name.py").write_text("WORD = '007'")
    source = """
import importlib, random, numpy
NEW, OLD, PLAIN, FIXED = numpy.random.default_rng(), numpy.random.RandomState(), random.Random(), random.Random(1)
class Settings(Section):
    seeds: list[int] = [0, 1]
@step(over="seeds")
def runs():
    word = importlib.import_module("helper_by" + "_name").WORD
    return dict(new=NEW.random(), old=OLD.rand(), plain=PLAIN.random(), word=word, fixed=FIXED.getstate()[1][1])
"""
    config, tables = own_study(source), []
    for _ in range(2):
        run_without_snakemake(config, "mine")
        tables.append(open_results("results/paper").table("mine", "runs"))
    assert tables[0].equals(tables[1])
    assert tables[0].nunique().tolist() == [2, 2, 2, 2, 1, 1]
    assert tables[0]["word"][0] == "007"
