"""A researcher's own architecture, decoder and corpus, as the manual describes them."""

import re
import shutil

import pandas as pd
import pytest
from documents import blocks
from projects import ROOT, configure, jobs, snakemake
from ruamel.yaml import YAML

from refgames.storage.files import read_json


@pytest.fixture
def project(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "copy")


@pytest.mark.slow
def test_the_manuals_architecture_and_decoder_reach_tables_and_figures(project):
    page = "docs/extending.md"
    for file, code in zip(
        re.findall(r"Save this as `(.*?)`", (ROOT / page).read_text()), blocks(page, "python"), strict=True
    ):
        (project / file).write_text(code)
    example = YAML(typ="safe").load(blocks(page, "yaml")[0])
    configure(
        project,
        temporal__architectures=example["temporal"]["architectures"],
        pragmatic__decoders=example["pragmatic"]["decoders"],
    )
    table, cells = "temporal/tables/table_1.md", "pragmatic/tables/reference_accuracies_easy.md"
    made = [table, cells, "temporal/figures/m_histogram_one_back.png", "pragmatic/figures/accuracy_by_size.png"]
    ran = jobs(snakemake(project, *(f"results/tiny/{path}" for path in made)))
    assert (ran["train_pack"], ran["play_games"], ran["draw_figure"], "train_agent" in ran) == (1, 1, 2, False)
    assert "| OneBack |" in (project / "results/tiny" / table).read_text()
    assert "| Top five |" in (project / "results/tiny" / cells).read_text()


@pytest.mark.slow
def test_trained_agents_play_on_the_real_coco_sample(project, real_data):
    configure(
        project,
        name="transfer",
        pragmatic__corpus={"path": str(real_data / "coco-sample")},
        pragmatic__agents_from="results/tiny",
        pragmatic__similarity="visual",
    )
    assert "train_agent" not in jobs(snakemake(project, "results/transfer/pragmatic/cells.csv"))
    results = project / "results/transfer/pragmatic"
    assert read_json(results / "aggregates/corpus.json")["images"] == {"dev": 449}
    assert pd.read_csv(results / "cells.csv")["accuracy"].between(0, 1).tolist() == [True] * 6


def test_borrowed_agents_must_be_those_that_the_settings_describe(project):
    configure(project, name="transfer", pragmatic__agents_from="results/tiny", pragmatic__images__size=64)
    done = snakemake(project, "pragmatic", "-n", check=False)
    assert done.returncode == 2
    assert done.stdout.endswith(
        "pragmatic.images.size: the agents of results/tiny were trained with 32: set the same\n"
    )
