"""A user's claim with several readings, from the study's file to the ledger and the page."""

import pandas as pd
import pytest
from documents import blocks
from plans import STUDY, config_of, forget_code, run_without_snakemake

from refgames.commands.cli import main

pytestmark = pytest.mark.usefixtures("ours_unchanged")

SOURCE = """
from enum import Enum
class Side(Enum):
    NOISY = 0.5
class Settings(Section):
    noises: list[float] = [0, 0.5]
    seeds: list[int] = [0, 1, 2, 3, 4]
@step(over=["noises", "seeds"])
def runs(noise, seed):
    luck = seed * noise / 100
    return {"accuracy": 1 - noise + luck, "topsim": noise + luck, "length": luck - 0.02 * noise, "same": 1}
@claim("A", "Two choices.", readings={"bound": {"nothing": 0, "a little": 0.1}, "measure": ["topsim", "accuracy"]})
def two(runs, measure, bound):
    "A rule."
    return difference(runs, measure, noise=(0.5, 0)).above(bound)
@claim("B", "They agree.", readings={"bound": [0.1, 0.2], "side": [Side.NOISY]})
def agreeing(runs, bound, side):
    "A rule."
    return mean(runs, "topsim", noise=Side(side).value).above(bound)
@claim("C", "One is open.", readings={"measure": ["topsim", "length"]})
def unsure(runs, measure):
    "A rule."
    return difference(runs, measure, noise=(0.5, 0)).above(0)
@claim("D", "One has no interval.", readings={"measure": ["topsim", "same"]}, basis="restatement")
def lacking(runs, measure):
    "A rule."
    return difference(runs, measure, noise=(0.5, 0)).above(0)
"""


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("readings")
    (folder / "with_readings.py").write_text(STUDY.format(SOURCE + blocks("docs/studies.md", "python")[1]))
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        forget_code()
        run_without_snakemake(config_of(studies=["with_readings:study"]), "mine")
        assert main(["merge", "results/paper", "--out", "drawn"]) == 0
    forget_code()
    return folder / "drawn"


def test_a_claim_holds_only_under_every_reading(results):
    ledger = pd.read_csv(results / "claims.csv", index_col="id")
    verdicts = {"A": "depends", "B": "supported", "C": "depends", "D": "inconclusive", "N2": "depends"}
    assert ledger["verdict"].to_dict() == verdicts
    assert ledger["measured"]["A"].startswith(
        "It depends on the choice of measure. It is supported with bound = nothing, measure = topsim, and in 1 more"
    )
    assert "It is inconclusive with measure = length" in ledger["measured"]["C"]
    assert "With measure = same: Not testable" in ledger["measured"]["D"]


def test_each_reading_has_its_own_numbers(results):
    macros = (results / "numbers.tex").read_text()
    assert r"\newcommand{\AValue}{0.51}" in macros
    assert r"\newcommand{\AReadingTwoValue}{$-$0.49}" in macros


def test_the_page_leads_with_the_primary_claim_and_counts_only_evidence(results):
    page = (results / "index.html").read_text()
    assert page.index('href="#N2"') < page.index('id="N2"') < page.index('id="A"')
    assert "1 supported, 3 depending on a choice. Not counted: D." in page
