"""What a change reruns. Each test has its own copy of a finished project, so each also moves the folder."""

import shutil

import pytest
from projects import computed, configure, jobs, snakemake, tool

pytestmark = pytest.mark.slow

PAGES = {"write_provenance": 1, "write_page": 1, "write_report": 1}
NEW_RUNS = {"train_pack": 1, "evaluate_pack": 1, "measure_pack": 1, "aggregate_runs": 1}


@pytest.fixture
def project(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "moved")


def edit(project, module, addition):
    with (project / "src" / "refgames" / module).open("a") as file:
        file.write(addition)


def test_a_move_a_comment_and_other_resources_rerun_nothing(project):
    edit(project, "signalling/fast/pairs.py", "# a remark\n")
    resources = ["--set-resources", "train_pack:mem_mb=123", "train_agent:gpu=1", "--set-threads", "train_pack=2"]
    (left := project / "results/tiny/work/.early.0123abcd.partial").mkdir()  # by a run that was killed at its very end
    assert "Nothing to be done" in snakemake(project, *resources).stdout
    assert not left.exists()


def test_another_cache_or_device_computes_nothing(project):
    configure(project, cache="elsewhere", device="cpu")
    assert jobs(snakemake(project, "-n")) == PAGES


def test_saved_settings_wait_for_the_results_that_they_describe_and_a_rerun_names_its_cause(project):
    configure(project, temporal__epochs=3)
    done = snakemake(project, "results/tiny/temporal/aggregates/settings.json", "-n")
    assert "train_pack" in jobs(done)
    assert "train_pack is out of date: epochs was 2, and is 3" in done.stdout


def test_a_deleted_figure_is_redrawn_and_only_the_report_that_holds_it_follows(project):
    figure = project / "results/tiny/temporal/figures/figure_9.pdf"
    before = figure.read_bytes()
    figure.unlink()
    assert jobs(snakemake(project)) == {"draw_figure": 1, "write_report": 1}
    assert figure.read_bytes() == before


def test_edits_rerun_the_jobs_that_use_them_and_those_that_follow(project):
    edit(project, "studies/pragmatic/figures.py", "\naccuracy_by_size = accuracy_by_size\n")
    assert jobs(snakemake(project, "-n")) == {"draw_figure": 1, "write_report": 1}
    edit(project, "signalling/fast/architectures.py", "\nBase = Base\n")
    edit(project, "metrics/diversity.py", "\ndistinct_ngrams = distinct_ngrams\n")
    assert computed(project) == {**NEW_RUNS, "aggregate_cells": 1}
    told = tool(project, "status").stdout
    assert "src/refgames/signalling/fast/architectures.py has changed: train_pack base-p0.5-block0" in told


def test_a_damaged_receipt_stops_the_run_and_never_lets_old_weights_pass(project):
    receipt = "results/tiny/work/receipts/train_pack/base-p0.5-block0.json"
    (project / receipt).write_text("")
    configure(project, temporal__epochs=3)
    done = snakemake(project, check=False)
    assert (done.returncode, done.stdout.splitlines()[-1].partition(" (")[0]) == (2, f"{receipt} is damaged")


def test_captions_that_cannot_be_read_stop_the_run(project):
    captions = next(project.glob("*photos/annotations/*.json"))
    captions.unlink()
    captions.symlink_to("on a disk that is gone")
    done = snakemake(project, check=False)
    assert (done.returncode, "pragmatic.corpus.path" in done.stdout.splitlines()[-1]) == (2, True)


def test_an_edited_table_is_written_again(project):
    table = project / "results/tiny/temporal/tables/table_1.csv"
    table.write_bytes(table.read_bytes().swapcase())
    done = snakemake(project, "-n")
    assert "table_1.csv is damaged or was edited" in done.stdout
    assert jobs(done) == {"write_temporal_tables": 1, **PAGES}


def test_results_copied_without_snakemakes_records_are_current_only_until_a_setting_changes(project):
    shutil.rmtree(project / ".snakemake")
    assert "Nothing to be done" in snakemake(project).stdout
    configure(project, temporal__epochs=3, pragmatic__speaker_weight=0.9)
    assert computed(project) == {**NEW_RUNS, "aggregate_cells": 1, "pick_samples": 1}
    configure(project, temporal__epochs=2, pragmatic__speaker_weight=0.5)
    assert "Nothing to be done" in snakemake(project).stdout
