import csv
import re

import pytest
from plans import config_of
from pydantic import BaseModel

from refgames.commands.configuration import BUNDLE, Config, load_config, preset_file, schema
from refgames.runtime.errors import UserError
from refgames.studies.pragmatic.grid import methods
from refgames.studies.pragmatic.published import published
from refgames.studies.pragmatic.settings import DecoderGrid


@pytest.fixture
def load(tmp_path):
    def from_text(text, name="mine.yaml"):
        (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
        return load_config([tmp_path / name])

    return from_text


def test_the_defaults_are_the_paper_preset_and_no_file_is_the_demo():
    assert load_config([preset_file("paper")]).model_dump() == config_of().model_dump()
    assert (load_config().name, load_config().extends, load_config().pragmatic.corpus.synthetic) == (
        "demo",
        "demo",
        True,
    )


def test_a_file_stands_on_the_defaults_or_on_its_preset(load):
    alone, extending = load("temporal: {epochs: 2}"), load("extends: reduced\ntemporal: {epochs: 2}\npragmatic:")
    assert (alone.name, alone.temporal.agents.hidden, len(alone.temporal.seeds)) == ("mine", 128, 10)
    assert (extending.name, extending.temporal.epochs, extending.pragmatic.hard_pool) == ("mine", 2, 25)
    assert not load("extends: demo\npragmatic: {corpus: {path: photos}}").pragmatic.corpus.synthetic


def test_only_chooses_the_studies(load):
    assert load("extends: reduced\nonly: [recall, temporal]").chosen == ["temporal", "recall"]
    assert load("extends: pretrained").chosen == ["pragmatic"]
    with pytest.raises(UserError, match=r"only.*'pragmatics'.*pragmatic"):
        load("only: pragmatics")


def test_a_preset_never_overrules_what_is_asked_for(load):
    assert load("extends: reduced\npragmatic: {corpus: {builtin: scenes}}").pragmatic.corpus.synthetic
    assert load_config([], {"extends": "reduced"}) == load_config([preset_file("reduced")])


def test_a_file_extends_a_file_that_is_found_from_it(load, tmp_path):
    (tmp_path / "lab").mkdir()
    (tmp_path / "lab/base.yaml").write_text("extends: reduced\nname: base\npragmatic: {corpus: photos}")
    (tmp_path / "lab/short.yaml").write_text("extends: base.yaml\ntemporal: {epochs: [2, 3], batch_size: 7}")
    config = load("extends: lab/short.yaml\ntemporal: {batch_size: 9}\npragmatic: {corpus: {dev_share: 0.3}}")
    assert (config.name, config.extends, config.pragmatic.hard_pool, config.temporal.batch_size) == (
        "mine",
        "reduced",
        25,
        9,
    )
    assert (config.pragmatic.corpus.path, config.sweeps["temporal"].axes) == ("photos", {"epochs": [2, 3]})


def test_a_plug_in_as_people_type_it(load):
    typed = load("temporal:\n  train_envs:\n  - my_lab: zipf\n  - my_lab.py:zipf\n  - 'my_lab : zipf'")
    assert typed.temporal.train_envs == ["my_lab:zipf"]


def test_a_file_as_people_type_it(load):
    typed = load(b"\xef\xbb\xbftemporal:\r\n  learning_rate: 1e-3\r\n  losses: regular\r\n  seeds: [1, 1, 2]\r\n")
    assert typed == load("temporal: {learning_rate: 0.001, losses: [regular], seeds: [1, 2]}")


def test_an_empty_section_and_none_set_nothing(load):
    typed = load("temporal:\npragmatic: {top_k: none, corpus: {path: None}, games: 1e3}")
    assert typed.model_dump() == load("pragmatic: {top_k: null}").model_dump()


def test_names_as_the_papers_spell_them(load):
    spelt = """
        temporal: {architectures: [TemporalR, temporal_r], train_envs: RG Hard, losses: Regular, agents: {cell: GRU}}
        pragmatic: {corpus: photos, difficulties: Easy, decoders: {decoder: Stochastic beam, samples: 5}}
    """
    plain = """
        temporal: {architectures: [temporal_r], train_envs: [rg_hard], losses: [regular], agents: {cell: gru}}
        pragmatic: {corpus: {path: photos}, difficulties: [easy], decoders: [{decoder: stochastic_beam, samples: [5]}]}
    """
    assert load(spelt) == load(plain)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name: 1.10", "name: should be text: put it in quotes"),
        ("name: 2025-31-01", "month must be in"),
        ("temporal: {train_rounds: 16.000}", "temporal.train_rounds: should be a whole number, without a point"),
        ("temporal: {seeds: 0-9}", "and not a range: found '0-9'"),
        ("epochs: 3", "epochs: unknown key: did you mean temporal.epochs or pragmatic.speaker.epochs"),
        ("temporal: {architectures: atention}", "'atention' is no architecture: did you mean attention?"),
        ("temporal:\n  seeds: 0, 1", "temporal.seeds: '0, 1' has a comma: put a list in square brackets"),
        ("temporal:\n\tepochs: 3", "line 2: indent with spaces"),
        (f"temporal: {{seeds: {list(range(500))}}}", "temporal.seeds: the grid has 24,000 runs, and the limit is"),
        (f"temporal: {{seeds: {list(range(1001))}}}", "temporal.seeds: has 1,001 values, and the limit is 1,000"),
        (f"pragmatic: {{seeds: {list(range(200))}}}", "pragmatic.decoders: with the seeds, these make 8,400"),
        ("pragmatic: {top_k: B}", "pragmatic.top_k: should be a whole number from 2, samples or null, not 'B'"),
        ("temporal: {epocs: 3}", "temporal.epocs: unknown key: did you mean epochs?"),
        ("temporal: {epochs: many}", "temporal.epochs: should be a valid integer"),
        ("temporal: {epochs: true}", "temporal.epochs: should be a number"),
        ("temporal: {seeds: []}", "temporal.seeds: is empty"),
        ("temporal: 3", "temporal: should hold `key: value` pairs"),
        ("temporal: {architectures: [lstm]}", "temporal.architectures[0]: 'lstm' is no architecture: use one of base"),
        ("temporal: {repeat_chances: [50]}", "temporal.repeat_chances[0]: should be less than or equal to 1, not 50"),
        (
            "temporal: {game: {attributes: 2, values: 2}}",
            "temporal.game.distractors: 10 are too many, since there are only 4",
        ),
        ("temporal: {game: {distractors: 57}}", "as in the Hard environments: use at most 56"),
        ("temporal: {game: {attributes: 3}}", "temporal.eval_rounds: never_same needs 4000 objects"),
        ("temporal: {agents: {hidden: 30}}", "temporal.agents.heads: 8 heads do not divide"),
        (
            "pragmatic: {decoders: [{decoder: diverse_beam, samples: 5, groups: 6, penalty: 0.2}]}",
            "pragmatic.decoders[0].groups: 6 groups are more than 5 beams: use at most 5",
        ),
        ("pragmatic: {decoders: [{decoder: beam, samples: 5, penalty: 1}]}", "penalty: beam does not take it"),
        (
            "pragmatic: {decoders: [{decoder: beam, sample: 5}]}",
            "decoders[0].sample: unknown key: did you mean samples?",
        ),
        ("pragmatic: {images: {crop_pct: 95}}", "pragmatic.images.crop_pct: should be less than or equal to 1"),
        ("pragmatic: {images: {crop_pct: 0}}", "pragmatic.images.crop_pct: should be greater than or equal to 0.25"),
        ("pragmatic: {hard_pool: 2501}", "pragmatic.hard_pool: 2501 is over half"),
        ("extends: mine.yaml", "mine.yaml leads back to this file"),
        (
            "temporal: {agents: {vocabulary: [5, 1]}}",
            "temporal.agents.vocabulary: should be greater than or equal to 2",
        ),
        ("temporal: {agents: {hidden: [32, 30]}}", "temporal.agents.heads: 8 heads do not divide the hidden size 30"),
        ("pragmatic: {max_length: []}", "pragmatic.max_length: is empty"),
        (f"temporal: {{epochs: {list(range(1, 51))}}}", "temporal.seeds: the grid has 24,000 runs"),
        (f"temporal: {{epochs: {[*range(999)]}, batch_size: {[*range(999)]}}}", "the sweep has 998,001 points"),
        ("temporal: {train_envs: my_lab.zipf}", "or module:name, for your own"),
        ("temporal: {train_envs: my_lab:trg}", "my_lab:trg would go by the name of the built-in trg"),
        ("temporal: {architectures: [a:gru, b:gru]}", "b:gru would go by the same name as a:gru"),
        ("temporal: {metrics: a:accuracy}", "a:accuracy would go by the same name as a column of the results"),
        ("name: reference", "name: results/reference/ is kept"),
        ("name: ../up", "name: '../up' cannot name a folder"),
        (
            "extends: mine",
            "extends: 'mine' is no preset (demo, reduced, paper, long, pressure, pretrained, future_work, repeated)",
        ),
        ("name: a\nname: b", 'line 2: found duplicate key "name"'),
        ("- a", "expected `key: value` lines"),
    ],
    ids=lambda value: value[:40],
)
def test_a_mistake_gets_one_line_with_the_key_and_the_mend(load, text, message):
    with pytest.raises(UserError, match=re.escape(message)) as caught:
        load(text)
    assert "\n" not in str(caught.value)
    assert "mine.yaml" in str(caught.value)


@pytest.mark.parametrize("preset", ["demo", "reduced", "paper"])
def test_every_preset_has_the_54_published_cells(preset):
    settings = load_config([preset_file(preset)]).pragmatic
    ours = [
        float(published().get((difficulty, method), {"accuracy": 0})["accuracy"])
        for difficulty in settings.difficulties
        for method in methods(settings)
    ]
    theirs = csv.DictReader((BUNDLE / "src/refgames/studies/pragmatic/published.csv").read_text().splitlines())
    assert sorted(filter(None, ours)) == sorted(float(row["accuracy"]) for row in theirs)
    assert (sum(map(bool, ours)), len(ours)) == (54, 126)


def test_the_schema_file_is_current():
    assert (BUNDLE / "workflow" / "config.schema.json").read_text() == schema(), "run `make schema`"


def test_the_manual_names_every_key():
    def keys(model):
        for name, field in model.model_fields.items():
            is_section = isinstance(field.default, BaseModel)
            yield from keys(type(field.default)) if is_section else [name]

    manual = (BUNDLE / "config" / "README.md").read_text()
    assert [key for key in [*keys(Config), *keys(DecoderGrid)] if not re.search(rf"[`.]{key}`", manual)] == []
