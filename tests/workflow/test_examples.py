"""The studies in examples/, each copied to an empty folder and run from a wheel."""

import ast
import shutil

import pandas as pd
import pytest
import torch
from documents import blocks
from projects import ROOT, run

EXAMPLES = {"teaching": ["L1", "L2", "L3"], "brevity": ["B1", "B2", "B3"], "seeing": ["S1", "S2"]}


@pytest.mark.parametrize("name", EXAMPLES)
def test_it_is_one_short_file_of_names_that_the_manual_shows(name):
    (file,) = (ROOT / "examples" / name).glob("*.py")
    imports = [node for node in ast.walk(ast.parse(file.read_text())) if isinstance(node, ast.ImportFrom)]
    names = {alias.name for node in imports if node.module.startswith("refgames") for alias in node.names}
    manual = "".join((ROOT / "docs" / page).read_text() for page in ("games.md", "studies.md"))
    assert [each for each in names if each not in manual] == []
    assert len(file.read_text().splitlines()) <= 200


@pytest.mark.slow
@pytest.mark.parametrize("name", EXAMPLES)
def test_its_demo_ends_in_a_page(name, tmp_path, installed, cache):
    folder = shutil.copytree(
        ROOT / "examples" / name, tmp_path / name, ignore=shutil.ignore_patterns("results", "cache", ".*")
    )
    (folder / "cache").symlink_to(cache)
    run([installed, "run", "--configfile", "demo.yaml"], folder)
    claims = pd.read_csv(folder / "results/demo/claims.csv")
    assert claims["id"].tolist() == EXAMPLES[name]
    unlearnt = "pairs win 95% of their rounds, and most must" if name == "brevity" else "must win 95%"
    assert claims["measured"].str.contains(f"an interval needs 5 seeds|{unlearnt}").all()
    assert f"{name}/tables/means.tex" in (folder / "results/demo/index.html").read_text()


@pytest.mark.slow
def test_the_temporal_and_the_recall_game_are_played_on_images(tmp_path, cache, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "cache").symlink_to(cache)
    torch.manual_seed(0)
    exec("".join(blocks("docs/games.md", "python")[:2]), names := {})
    log = names["play"](names["players"], names["repeating"], held_out=True)
    assert {names["images"].names[number - 1].partition("/")[0] for number in log.target[:, 0]} == {"val2017"}
    assert log.correct.mean() > 0.25  # five standard errors over chance
