"""What the whole workflow writes, on the tiny configuration."""

import csv
import os
import re
import shutil

import pandas as pd
import pytest
from documents import HOSTILE, text_of
from projects import ROOT, snakemake, tool

from refgames.commands.cli import main
from refgames.storage.files import checksum, read_json


def test_the_aggregates_have_the_documented_columns(results):
    runs, cells, claims = (
        pd.read_csv(results / name) for name in ("temporal/runs.csv", "pragmatic/cells.csv", "claims.csv")
    )
    assert ",".join(runs).startswith(
        "architecture,loss,train_env,repeat_chance,seed,eval_env,accuracy,topsim,posdis,bosdis,max_m_1"
    )
    assert (len(runs), len(cells), len(claims)) == (2 * 8, 2 * 3, 36)
    assert runs["accuracy"].between(0, 1).all()
    assert set(pd.read_csv(results.parents[1] / "src/refgames/studies/pragmatic/published.csv")) <= set(cells)
    assert ",".join(claims) == "study,id,claim,published,measured,verdict,basis,primary"


def test_one_architecture_and_one_seed_are_not_testable(results):
    for table, reason in (
        ("table_8", "too few values"),
        ("table_14", "too few values"),
        ("table_50", "too few groups"),
    ):
        assert f"not testable: {reason}" in (results / "temporal" / "tables" / f"{table}.md").read_text()


def test_list_names_exactly_the_tables_and_figures_that_are_written(finished, results, capsys):
    assert main(["list", "--configfile", str(finished / "tiny.yaml")]) == 0
    listed = {finished / line.split()[0] for line in capsys.readouterr().out.splitlines()}
    assert listed == {*results.glob("*/tables/*.csv"), *results.glob("*/figures/*.png"), *results.glob("*/pages/*")}


def test_provenance_vouches_for_the_files(results):
    provenance = read_json(results / "provenance.json")
    assert provenance["sha256"]["temporal/tables/table_1.csv"] == checksum(results / "temporal/tables/table_1.csv")
    assert provenance["config"]["temporal"]["agents"]["hidden"] == 32
    assert [len(model["revision"]) for model in provenance["models"]] == [40] * 4
    assert {"train_pack base-p0.5-block0", "train_agent 0-judge"} <= set(provenance["jobs"])
    assert provenance["jobs"]["train_pack base-p0.5-block0"]["notes"]["kernels"] in ("C", "torch", "Triton")
    assert provenance["environments"][0]["packages"]["torch"]


def test_a_caption_stays_text_in_spreadsheets_and_figures(results):
    with (results / "pragmatic" / "tables" / "sample_games.csv").open() as file:
        said = [row["Utterance"] for row in csv.DictReader(file)]
    assert any(text.startswith(f"'{HOSTILE}") for text in said)
    assert not any(text.startswith("=") for text in said)
    figure = results / "pragmatic" / "figures" / "figure_5_1.pdf"
    assert HOSTILE in text_of(figure)


@pytest.mark.slow
def test_snakemakes_own_report_holds_the_figures(finished, tmp_path):
    snakemake(shutil.copytree(finished, tmp_path / "copy"), "--report", str(tmp_path / "snakemake-report.html"))
    assert "figure_8.png" in (tmp_path / "snakemake-report.html").read_text()


def test_status_finds_all_done(finished):
    told = tool(finished, "status").stdout.splitlines()
    assert told[0].endswith(" done. Open results/tiny/index.html")
    assert told[-1].endswith("40 training and 12 development images.")


def test_the_console_shows_progress_and_where_to_look(finished):
    lines = finished.with_name("console.log").read_text().splitlines()
    assert (len(lines) < 100, max(map(len, lines)) < 200) == (True, True)
    assert any(re.match(r"\d+ of \d+ jobs done after", line) for line in lines)
    assert "Open results/tiny/index.html" in lines[-3:]


def test_redraw_refuses_a_table_that_was_cut_short_and_a_folder_inside_its_input(results, tmp_path, capsys):
    kept = shutil.copytree(results, tmp_path / "kept", ignore=shutil.ignore_patterns("work"))
    assert main(["redraw", str(kept), "claims", "--out", str(kept / "temporal/again")]) == 2
    assert "lies within" in capsys.readouterr().err
    runs = kept / "temporal/runs.csv"
    runs.write_text("".join(runs.read_text().splitlines(keepends=True)[:9]))
    assert main(["redraw", str(kept), "claims", "--out", str(tmp_path / "out")]) == 2
    assert f"{runs} has changed since" in capsys.readouterr().err


def test_a_second_redraw_leaves_nothing_of_other_results(results, tmp_path):
    for folder, table in ((ROOT / "results/reference", "table_2"), (results, "table_1"), (results, "table_3")):
        assert main(["redraw", str(folder), table, "--out", str(tmp_path)]) == 0
    assert {file.stem for file in tmp_path.glob("temporal/tables/*")} == {"table_1", "table_3"}


def test_redraw_gives_the_same_files_from_the_aggregates_alone(results, tmp_path, capsys):
    kept, out = tmp_path / "kept", tmp_path / "out"
    shutil.copytree(
        results, kept, ignore=shutil.ignore_patterns("work", "logs", "pictures", "tables", "figures", "claims.*")
    )
    targets = ["tables", "claims", "figure_8", "results/tiny/pragmatic/figures/accuracy_by_size.pdf"]
    assert main(["redraw", str(kept), *targets, "--out", str(out)]) == 0
    written = [os.path.relpath(line, out) for line in capsys.readouterr().out.splitlines()]
    tables = [file for file in results.glob("*/tab*/*") if file.stem != "sample_games"]
    assert len(written) == len(tables) + 6  # the ledger and two figures, in two files each
    assert [name for name in written if (out / name).read_bytes() != (results / name).read_bytes()] == []

    assert main(["redraw", str(kept), "--out", str(out), "table_5.2"]) == 2  # and never the temporal Table 5
    for target, message in (("figure_4_1", "need pragmatic/pictures"), ("figur_8", "did you mean figure_8?")):
        assert main(["redraw", str(kept), target, "--out", str(out)]) == 2
        assert message in capsys.readouterr().err
