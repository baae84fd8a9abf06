"""The manual's examples. Those in `pycon` blocks are doctests, and tests in `workflow/` run the extensions."""

import doctest
import re
import runpy
import shlex

import pytest
import torch
from documents import blocks
from plans import config_of, forget_code, run_without_snakemake
from projects import ROOT

from refgames.commands.cli import main
from refgames.commands.configuration import load_config

PAGES = [str(page.relative_to(ROOT)) for pattern in ("*.md", "docs/*.md", "config/*.md") for page in ROOT.glob(pattern)]


def test_the_log_gives_the_output_that_is_shown(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (log,), (session,) = (
        [each for each in blocks("docs/own-data.md", "csv") if "message" in each],
        blocks("docs/own-data.md", "console"),
    )
    (tmp_path / "log.csv").write_text(log)
    command, _, shown = session.partition("\n")
    assert main(shlex.split(command)[2:]) == 0
    printed = "".join(reversed(capsys.readouterr()))  # the reading comes first
    assert doctest.OutputChecker().check_output(shown, printed, doctest.ELLIPSIS), printed


def test_every_configuration_loads(tmp_path):
    examples = [
        text for page in PAGES if page not in ("docs/extending.md", "docs/studies.md") for text in blocks(page, "yaml")
    ]
    assert len(examples) >= 4
    for text in examples:
        (tmp_path / "example.yaml").write_text(text)
        assert load_config([tmp_path / "example.yaml"]).name in ("example", *re.findall(r"name: (\w+)", text))


@pytest.mark.parametrize("page", sorted(PAGES))
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", (ROOT / page).read_text(encoding="utf-8")):
        target = (ROOT / page).parent / path if path else ROOT / page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings], anchor


def test_the_page_of_public_names_is_up_to_date():
    assert runpy.run_path(str(ROOT / "docs/api.py"))["page"]() + "\n" == (ROOT / "docs/api.md").read_text(
        encoding="utf-8"
    )


def test_a_study_with_an_explorer(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "talking.py").write_text(*blocks("docs/exploring.md", "python"))
    forget_code()
    run_without_snakemake(config_of(studies=["talking:study"], talking={"steps": 2}), "talking")
    page = (tmp_path / "results/paper/talking/pages/language.html").read_text()
    assert re.findall(r'"run": "(.*?)"', page) == ["seed 0", "seed 1"]
    assert page.count('{"total":2000,"outcomes":["as played","shuffled","deaf"]') == 2


def test_the_games_in_a_notebook(tmp_path, monkeypatch):
    """`workflow/test_examples.py` runs the one that needs a download."""
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)
    exec("".join(block for block in blocks("docs/games.md", "python") if "Photographs" not in block), names := {})
    assert names["log"].correct.mean() > 0.7 > names["crossed"].correct.mean()
    assert (names["again"].message == names["log"].message).all()
