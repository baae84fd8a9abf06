"""`refgames merge`, on the manual's study. `workflow/test_merged.py` joins ours."""

import json
import shutil
import uuid

import pytest
from documents import blocks
from plans import config_of, forget_code, run_without_snakemake

from refgames.commands.cli import main

SOURCE = blocks("docs/studies.md", "python")[0]
WORDS = """
@step(over="seeds")
def names(seed):
    return {"name": ["NA", "007", "=1+1"]}

@step
def constants():
    return {"seed": [0, 42], "value": [1, 2]}
"""
GATHERING = """
@step
def ranks(pairs=[train]):
    return [{"seed": at.seed, "others": len(pairs)} for at in pairs]
"""


def edit(file, **changes):
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("merge")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        for more, runs in ((WORDS, {"whole": [0, 1, 2], "a": [0, 2], "b": [2, 1]}), (GATHERING, {"c": [0], "d": [1]})):
            module = f"noisy_{uuid.uuid4().hex}"
            (folder / f"{module}.py").write_text(SOURCE + more)
            forget_code()
            for name, seeds in runs.items():
                settings = {"seeds": seeds, "steps": 2}
                run_without_snakemake(config_of(name=name, studies=[f"{module}:study"], noisy=settings), "noisy")
                edit(folder / f"results/{name}/noisy/aggregates/settings.json", numerics={"noisy_train": "1"})
    yield folder
    forget_code()


@pytest.fixture
def results(project, tmp_path, monkeypatch):
    monkeypatch.chdir(project)
    return shutil.copytree(project / "results", tmp_path / "results", ignore=shutil.ignore_patterns("work"))


def merge(results, *names):
    return main(["merge", *(str(results / name) for name in names), "--out", str(results / "merged")])


def test_two_parts_give_the_whole_and_no_run_counts_twice(results, capsys):
    for name in "ab":
        (results / name / "source.zip").write_text(name)
    assert merge(results, "b", "a", "b") == 0
    assert [file.read_text() for file in sorted(results.glob("merged/source*"))] == ["b", "a"]
    assert "a/noisy: 1 seed, and 1 that an earlier folder holds too" in capsys.readouterr().out
    for file in ("runs.csv", "names.csv", "constants.csv", "tables/means.csv"):
        assert (results / "merged/noisy" / file).read_text() == (results / "whole/noisy" / file).read_text()
    assert main(["compare", str(results / "whole"), str(results / "merged")]) == 0
    assert "The results are identical" in capsys.readouterr().out
    assert "Configuration merged: 3 seeds." in (results / "merged/report.html").read_text()


@pytest.mark.parametrize(
    ("names", "changes", "message"),
    [
        ("ab", {"settings": {"seeds": [1], "steps": 3}}, "differ in steps (2 against 3): only their seeds"),
        ("ab", {"numerics": {"noisy_train": "2"}}, "differ in what their jobs noisy_train ran"),
        ("ab", {"numerics": None}, "b/noisy does not say what code made it"),
        ("ab", {"sha256": {"runs.csv": "0"}}, "b/noisy/runs.csv is newer than the settings"),
        ("cd", {}, "the step ranks of noisy sees all seeds at once"),
        ("az", {}, "z is not a results folder"),
    ],
)
def test_a_refusal_names_its_cause_and_leaves_nothing(results, capsys, names, changes, message):
    edit(results / "b/noisy/aggregates/settings.json", **changes)
    before = set(results.iterdir())
    assert (merge(results, *names), set(results.iterdir())) == (2, before)
    assert message in capsys.readouterr().err


def test_it_overwrites_nothing(results, capsys):
    shutil.copytree(results / "whole", results / "merged")
    assert (merge(results, "a", "b"), "is not empty" in capsys.readouterr().err) == (2, True)
