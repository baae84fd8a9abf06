"""Which jobs' own receipts a change outdates. `workflow/test_reruns.py` shows that Snakemake acts on those."""

import ast
import shutil

import pytest
from plans import forget_code, plan_of, receipts, stale
from projects import ROOT
from pydantic import create_model
from pydantic_core import to_jsonable_python

from refgames.config.changes import changes, defaults_of, with_defaults
from refgames.jobs import fingerprint, modules
from refgames.jobs.job import with_earlier
from refgames.signalling.settings import Agents

TEMPORAL = {"architectures": ["base", "temporal"], "repeat_chances": [0.5], "seeds": [0], "seeds_per_pack": 2}
PRAGMATIC = {"seeds": 0, "decoders": [{"decoder": name, "samples": 3} for name in ("multinomial", "beam")]}
RULES = ("train_pack", "measure_pack", "train_agent", "play_games", "aggregate_cells")


def planned(temporal=None, pragmatic=None):
    jobs = plan_of(temporal=TEMPORAL | (temporal or {}), pragmatic=PRAGMATIC | (pragmatic or {}))
    return {rule: jobs[rule] for rule in RULES}


@pytest.fixture
def package(tmp_path, monkeypatch):
    """A copy, which planning hashes in the place of the real one."""
    copy = shutil.copytree(ROOT / "src/refgames", tmp_path / "refgames", ignore=shutil.ignore_patterns("*.pyc"))
    monkeypatch.setattr(modules, "PACKAGE", copy)
    monkeypatch.chdir(tmp_path)
    forget_code()
    yield copy
    forget_code()


def test_an_edit_outdates_the_jobs_that_run_that_code(package):
    kept = receipts(planned())
    for definitions, counts in [
        (
            "signalling/fast/architectures.py:Attention signalling/agents.py:Sender storage/tensors.py:read_about",
            [0] * 2,
        ),
        ("metrics/compositionality.py:posdis metrics/diversity.py:words", [0, 2, 0, 0, 1]),
        ("signalling/fast/architectures.py:Base decoding/beam.py:beam_search", [1, 0, 0, 1, 0]),
        ("signalling/fast/c_kernels.c: captioning/agents.py:Speaker", [2, 0, 3, 2, 0]),
    ]:
        for name, _, definition in (each.partition(":") for each in definitions.split()):
            with (package / name).open("a") as file:
                file.write(f"\n{definition} = {definition}\n")
        forget_code()
        jobs = planned()
        assert stale(kept, jobs, *RULES)[: len(counts)] == counts, definitions
        kept = receipts(jobs)


def test_remembered_hashes_serve_until_a_file_that_they_came_from_holds_something_else(package, monkeypatch):
    (package.parent / ".snakemake").mkdir()
    monkeypatch.setattr(fingerprint, "PACKAGE", package)
    parsed, work = [], fingerprint._hash
    monkeypatch.setattr(fingerprint, "_hash", lambda *given: parsed.append(given) or work(*given))

    def after(name, addition):
        with (package / name).open("a") as file:
            file.write(addition)
        forget_code()
        return fingerprint.code_hashes(("refgames.metrics.compositionality:posdis",)), len(parsed)

    first, _ = after("__init__.py", "")
    assert after("metrics/diversity.py", "words = words\n") == (first, 1)
    edited, count = after("metrics/compositionality.py", "posdis = posdis\n")
    assert (edited != first, count) == (True, 2)
    assert after("metrics/new.py", "") == (edited, 3)


def computing():
    """Each training of `paper`, and all that one reads."""
    jobs = plan_of(temporal={"agents": {"estimator": ["gumbel", "reinforce"]}})
    trainings = with_earlier([job for own in jobs.values() for job in own.values() if job.training])
    return {(job.step, job.key): to_jsonable_python(job.call) for job in trainings if not job.is_download}


def test_comments_docstrings_and_layout_outdate_no_training(package):
    before = computing()
    for file in package.rglob("*.py"):
        file.write_text(ast.unparse(ast.parse(file.read_bytes())).replace('."""', '. In other words."""'))
    forget_code()
    assert "In other words" in (package / "signalling/packs.py").read_text()
    assert [key for key, call in computing().items() if call != before[key]] == []


def test_a_default_of_ours_counts_for_the_code_that_takes_it(package):
    (package.parent / "lab.py").write_text("from refgames.signalling import Agents\ndef train(): return Agents()")
    before, file = fingerprint.code_hashes(("lab:train",)), package / "signalling/settings.py"
    file.write_text(file.read_text().replace('= "running"', '= "batch"'))
    forget_code()
    after = fingerprint.code_hashes(("lab:train",))
    assert [name for name in after if after[name] != before[name]] == ["refgames.signalling.settings"]


@pytest.mark.parametrize(
    ("change", "counts"),
    [
        ({"temporal": {"seeds": [2, 0]}}, [2, 2, 0, 0, 0]),
        ({"temporal": {"seeds": [0, 1]}}, [2, 2, 0, 0, 0]),
        ({"temporal": {"repeat_chances": [0.25, 0.5]}}, [2, 2, 0, 0, 0]),
        ({"pragmatic": {"decoders": [*PRAGMATIC["decoders"], {"decoder": "beam", "samples": 4}]}}, [0, 0, 0, 1, 1]),
        ({"pragmatic": {"speaker": {"hidden": 8}}}, [0, 0, 1, 0, 0]),
    ],
)
def test_a_change_to_the_grid_outdates_only_its_own_jobs(change, counts):
    assert stale(receipts(planned()), planned(**change), *RULES) == counts


def test_what_cannot_sway_a_pack_leaves_it_current():
    grid = {"architectures": ["base", "attention"], "repeat_chances": 0.5}
    kept = receipts(plan_of(temporal=grid))
    written_out = plan_of(
        temporal=grid | {"agents": {"length_penalty": 0, "temperature": 1}}, pragmatic={"length_alpha": 1}
    )
    assert not any(stale(kept, written_out, *written_out))
    for agents, packs in (({"heads": 4}, 1), ({"dropout": 0}, 1), ({"entropy_bonus": 1}, 0), ({"hidden": 64}, 2)):
        assert stale(kept, plan_of(temporal=grid | {"agents": agents}), "train_pack", "evaluate_pack") == [packs] * 2


def test_a_new_setting_counts_only_once_it_is_set_and_a_new_default_counts():
    kept = {"agents": Agents().model_dump()}
    later = create_model("Agents", __base__=Agents, layers=(int, 1))
    assert [any(changes(kept, {"agents": later(layers=layers)})) for layers in (1, 2)] == [False, True]
    for layers in (1, 2):  # as the shelf compares, in a job that has only JSON
        now = {"agents": later(layers=layers)}
        assert any(changes(with_defaults(kept, defaults_of(now)), to_jsonable_python(now))) == (layers == 2)
    assert any(changes(kept, {"agents": create_model("Agents", __base__=Agents, hidden=(int, 64))()}))


def test_giving_a_plug_in_none_is_a_change_since_its_own_default_may_be_another():
    before, after = ({"plug_ins": {"zipf": own}} for own in ({"power": 1}, {"power": 1, "cap": None}))
    assert [*map(str, changes(before, after))] == ["plug_ins.zipf.cap was not set, and is None"]
    assert any(changes(after, before))
