"""`refgames compare`, on made-up results whose spread is known."""

import shutil
from itertools import product

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from plans import results_of
from plans import save as save_settings
from projects import ROOT

from refgames import Compared
from refgames.commands.cli import main
from refgames.report.agreement import compare_runs
from refgames.report.style import save, styled
from refgames.signalling.settings import COORDINATES
from refgames.storage.files import checksum, write_json, write_text
from refgames.storage.frames import read_parquet, write_csv, write_parquet

SCORES = {"accuracy": 0.95, "topsim": 0.15, "posdis": 0.05, "bosdis": 0.08, "mean_m_4": 0.2}
OUTCOMES = "pragmatic/aggregates/outcomes.parquet"
MEANS = ["entropy", "distinct_1", "distinct_2", "distinct_3"]


def write_results(folder, seed):
    """Runs spread by 0.01 around their means, and games by 0.1."""
    rng = np.random.default_rng(seed)
    axes = ["base", "temporal"], ["regular", "temporal"], ["rg", "trg"], [0.25, 0.5, 0.75], range(6), ["rg", "trg"]
    runs = pd.DataFrame(product(*axes), columns=[*COORDINATES, "eval_env"]).assign(diverged=False)
    runs[list(SCORES)] = rng.normal(list(SCORES.values()), 0.01, (len(runs), len(SCORES)))
    write_csv(folder / "temporal/runs.csv", runs)

    keys = ["difficulty", "method", "seed", "game"]
    games = pd.DataFrame(product(["easy", "hard"], ["beam-b5", "beam-b10"], range(5), range(500)), columns=keys)
    games[[*MEANS, "surprisal"]] = rng.normal(0.5, 0.1, (len(games), 5))
    games["won"] = rng.random(len(games)) < 0.9
    cells = games.groupby(keys[:2], as_index=False).mean().rename(columns={"won": "accuracy"})
    write_parquet(folder / "pragmatic/aggregates/outcomes.parquet", games)
    write_csv(folder / "pragmatic/cells.csv", cells.eval("perplexity = exp(surprisal)").assign(runtime_s=1))

    for study, settings in (("temporal", {"seeds": [0, 1, 2, 3, 4, 5]}), ("pragmatic", {"seeds": [0, 1, 2, 3, 4]})):
        save_settings(study, folder / study, settings)
    write_text(folder / "temporal/tables/table_2.csv", f"Architecture,Percent\nBase,0\nTemporal,{seed}\n")
    write_text(folder / "temporal/tables/table_4.csv", "Resource,Used\nHours,3\n")
    write_text(folder / "pragmatic/tables/table_5_1.csv", 'Decoder,"Runtime, s"\nBeam,2\n')
    claims = "temporal,T1,A claim,95%,90%,not reproduced\npragmatic,P9,Another,10 times,2 times,inconclusive\n"
    write_text(folder / "claims.csv", f"study,id,claim,published,measured,verdict\n{claims}")
    return folder


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return write_results(tmp_path_factory.mktemp("original"), seed=0)


@pytest.fixture
def copy(original, tmp_path):
    return shutil.copytree(original, tmp_path / "copy")


@pytest.fixture
def compare(capsys):
    return lambda first, second: (main(["compare", str(first), str(second)]), "".join(capsys.readouterr()))


def rewrite(file, change):
    if file.suffix == ".parquet":
        write_parquet(file, change(read_parquet(file)))
    else:
        change(pd.read_csv(file)).to_csv(file, index=False)


def replace(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new, 1))


def test_timing_and_the_last_digits_do_not_count(original, copy, compare):
    rewrite(copy / "pragmatic/cells.csv", lambda cells: cells.eval("runtime_s = 3 * runtime_s"))
    rewrite(copy / "temporal/runs.csv", lambda runs: runs.eval("topsim = topsim + 1e-8"))
    rewrite(copy / "pragmatic/tables/table_5_1.csv", lambda table: table.assign(**{"Runtime, s": 1}))
    replace(copy / "temporal/tables/table_4.csv", "Hours", "Days")
    replace(copy / "claims.csv", "2 times", "3 times")
    status, out = compare(original, copy)
    assert (status, out.splitlines()[-1]) == (0, "The results are identical, timing aside.")


def test_one_seed_is_identical_to_its_share_of_the_whole(original, copy, compare):
    shutil.rmtree(copy / "pragmatic")
    rewrite(copy / "temporal/runs.csv", lambda runs: runs.query("seed == 0"))
    status, out = compare(original, copy)
    assert status == 0
    assert out.splitlines() == [
        "The temporal tables and claims are not compared, since the cells are not all the same.",
        "temporal: identical (48 cells, with 48 runs in common)",
        "The results are identical, timing aside.",
    ]


@pytest.mark.parametrize(
    ("others", "verdict"), [([1, 2, 3, 4, 5], "equal within the spread"), ([1, 2], "too few seeds to tell")]
)
def test_other_seeds_are_within_the_spread_if_a_side_shows_one(copy, compare, tmp_path, others, verdict):
    other = shutil.copytree(copy, tmp_path / "other")
    rewrite(copy / "temporal/runs.csv", lambda runs: runs.query("seed == 0"))
    rewrite(other / "temporal/runs.csv", lambda runs: runs[runs["seed"].isin(others)])
    status, out = compare(copy, other)
    assert (status, verdict in out.splitlines()[-1]) == (0, True)


def test_one_agent_seed_on_each_side_cannot_tell_other_agents_from_a_fault(copy, compare, tmp_path):
    save_settings("pragmatic", copy / "pragmatic", {"seeds": 0})
    rewrite(copy / OUTCOMES, lambda games: games.query("seed == 0"))
    other = shutil.copytree(copy, tmp_path / "other")
    rewrite(other / OUTCOMES, lambda games: games.eval("won = won - 0.15"))
    status, out = compare(copy, other)
    assert (status, "pragmatic: too few seeds to tell" in out) == (0, True)


def test_a_users_single_runs_cannot_either():
    first, second = (pd.DataFrame({"seed": [0], "accuracy": [accuracy]}) for accuracy in (0.7, 0.4))
    assert compare_runs(Compared(first, []), Compared(second, [])).verdict == "too few seeds to tell"


@pytest.mark.slow
@pytest.mark.parametrize("sizes", [(1, 1), (1, 2), (1, 9), (1, 5), (3, 3), (5, 5)])
@pytest.mark.parametrize("study", ["temporal", "pragmatic"])
def test_splits_of_the_references_seeds_seldom_raise_a_false_alarm(study, sizes):
    (compared,) = results_of(study, ROOT / "results/reference" / study).compared.values()
    rows, rng, alarms = compared.rows, np.random.default_rng(0), 0
    if study == "pragmatic":  # which has five seeds, and many rows
        rows, sizes = rows.query("game < 200"), np.minimum(sizes, (2, 5 - min(sizes[0], 2)))
    for _ in range(25 if study == "temporal" else 3):
        *sides, _ = np.split(rng.permutation(rows["seed"].unique()), np.cumsum(sizes))
        found = compare_runs(*(compared._replace(rows=rows[rows["seed"].isin(seeds)]) for seeds in sides))
        alarms += bool(found.differences)
    assert alarms <= (study == "temporal")


@pytest.mark.parametrize("seed", range(1, 6))
def test_a_rerun_that_rounds_otherwise_is_within_the_spread(original, compare, tmp_path, seed):
    status, out = compare(original, write_results(tmp_path, seed))
    assert (status, out.count(": equal within the spread ("), "tables:" in out) == (0, 2, False)


@pytest.mark.parametrize(
    ("file", "rows", "column", "change", "place"),
    [
        (
            "temporal/runs.csv",
            "architecture == 'base'",
            "accuracy",
            -0.03,
            "accuracy, architecture base, eval_env rg, over all its",
        ),
        (
            "temporal/runs.csv",
            "architecture == 'temporal' and eval_env == 'trg'",
            "mean_m_4",
            0.05,
            "mean_m_4, architecture temporal, eval_env trg",
        ),
        (
            "temporal/runs.csv",
            "index == 2",
            "accuracy",
            -0.3,
            "accuracy, architecture base, loss regular, train_env rg",
        ),
        (OUTCOMES, "method == 'beam-b10'", "won", -0.15, "accuracy, difficulty easy, method beam-b10"),
        (OUTCOMES, "method == 'beam-b5'", "distinct_2", 0.05, "distinct bigrams, difficulty hard, method beam-b5"),
        ("temporal/tables/table_2.csv", "index == 1", "Percent", -1, "table_2.csv, row 2, Percent"),
    ],
)
def test_a_real_change_is_caught_and_placed(original, copy, compare, file, rows, column, change, place):
    rewrite(copy / file, lambda table: table.assign(**{column: table[column] + change * table.eval(rows)}))
    status, out = compare(original, copy)
    assert (status, place in out, out.splitlines()[-1]) == (1, True, "The results are different."), out


def test_a_run_that_diverged_or_a_score_that_went_missing_is_caught(original, copy, compare):
    rewrite(copy / "temporal/runs.csv", lambda runs: runs.assign(diverged=runs.index < 2))
    rewrite(copy / OUTCOMES, lambda games: games.assign(entropy=games["entropy"].where(games["method"] != "beam-b5")))
    status, out = compare(original, copy)
    assert (status, "diverged, architecture base, loss regular, train_env rg" in out, "against nan" in out) == (
        1,
        True,
        True,
    )


def test_redrawn_tables_are_compared_without_aggregates(original, copy, compare):
    for study in ("temporal", "pragmatic"):
        shutil.rmtree(copy / study / "aggregates")
    assert compare(original, copy)[0] == 0
    replace(copy / "temporal/tables/table_2.csv", "Base", "Other")
    assert compare(original, copy)[0] == 1


def test_a_table_that_one_side_lacks_is_a_difference(original, copy, compare):
    write_text(copy / "temporal/tables/table_7.csv", "Lag\n1\n")
    status, out = compare(original, copy)
    assert (status, f"table_7.csv is missing from {original}" in out) == (1, True)


@pytest.mark.parametrize(("height", "colour", "status"), [(2, "red", 0), (2.01, "blue", 1)])
def test_figures_are_compared_by_the_numbers_that_they_draw(copy, compare, tmp_path, height, colour, status):
    other = shutil.copytree(copy, tmp_path / "other")
    for folder, heights, color in ((copy, [1, 2], "blue"), (other, [1, height], colour)):
        figure = Figure()
        figure.subplots().bar([0, 1], heights, color=color)
        save(figure, [folder / "temporal/figures/figure_8.png"])
    found, out = compare(copy, other)
    assert (found, "figure_8.png draws other numbers" in out) == (status, bool(status))


@pytest.mark.parametrize(("version", "table", "status"), [(1, 50, 0), (2, 50, 0), (3, 50, 1), (1, 3, 0), (2, 3, 1)])
def test_only_what_was_revised_between_two_formats_is_set_aside(copy, compare, tmp_path, version, table, status):
    other = shutil.copytree(copy, tmp_path / "other")
    for folder, own, p in ((copy, version, 0.021), (other, 3, 0.1)):
        write_json(folder / "provenance.json", {"format_version": own, "sha256": {}})
        write_text(folder / f"temporal/tables/table_{table}.csv", f"p\n{p}\n")
    assert compare(copy, other)[0] == compare(other, copy)[0] == status


@pytest.mark.parametrize(("version", "differences"), [(2, 0), (3, 2)])
def test_a_verdict_or_a_figure_may_differ_by_its_revised_intervals(copy, compare, tmp_path, version, differences):
    other = shutil.copytree(copy, tmp_path / "other")
    replace(other / "claims.csv", "not reproduced", "inconclusive")
    for folder, own, reach in ((copy, version, 1), (other, 3, 2)):
        write_json(folder / "provenance.json", {"format_version": own, "sha256": {}})
        figure = Figure()
        figure.subplots().vlines(0, -reach, reach)
        save(figure, [folder / "temporal/figures/controls.png"])
    assert compare(copy, other)[1].count(": different") == differences


def test_a_file_that_was_edited_after_the_run_is_named(original, copy, compare):
    runs = copy / "temporal/runs.csv"
    write_json(copy / "provenance.json", {"sha256": {"temporal/runs.csv": checksum(runs), "left out.csv": "0"}})
    assert compare(original, copy)[0] == 0
    # Too little to count as a difference.
    rewrite(runs, lambda table: table.eval("topsim = topsim + 1e-8"))
    status, out = compare(original, copy)
    assert (status, out.splitlines()[-1]) == (
        1,
        f"The results cannot be trusted: {runs} changed after provenance.json was written.",
    )


def test_a_changed_verdict_is_caught(original, copy, compare):
    replace(copy / "claims.csv", ",not reproduced", ",reproduced")
    status, out = compare(original, copy)
    assert (status, "claims: different" in out) == (1, True)


@pytest.mark.parametrize(("value", "status"), [(0.9, 0), (0.9001, 1)])
def test_a_claims_numbers_count_and_its_wording_does_not(copy, compare, tmp_path, value, status):
    other = shutil.copytree(copy, tmp_path / "other")
    replace(other / "claims.csv", "A claim,95%,90%", "The claim,Over 95%,Just 90%")
    for folder, lowest in ((copy, 0.9), (other, value)):
        write_json(
            folder / "temporal/claims.json", {"claims": [{"id": "T1", "numbers": {"lowest": {"value": lowest}}}]}
        )
    found, out = compare(copy, other)
    assert (found, "T1: lowest is 0.9 against 0.9001" in out) == (status, bool(status))


def test_what_cannot_be_compared_is_an_error(original, copy, compare, tmp_path):
    assert compare(original, tmp_path)[0] == 2
    shutil.rmtree(copy / "pragmatic")
    rewrite(copy / "temporal/runs.csv", lambda runs: runs.eval("repeat_chance = repeat_chance + 0.01"))
    status, out = compare(original, copy)
    assert (status, f"{original} and {copy} share no cell" in out) == (2, True)
    rewrite(copy / "temporal/runs.csv", lambda runs: runs.drop(columns="loss"))
    status, out = compare(original, copy)
    assert (status, "holds a damaged file" in out) == (2, True)


@pytest.mark.parametrize(("base", "labels"), [(10, {"0.1", "1", "10"}), (2, {"0.25", "1", "16"})])
def test_a_log_axis_is_labelled_with_plain_numbers(tmp_path, base, labels):
    with styled():
        axes = Figure().subplots()
        axes.plot([0.1, 30], [1, 2])
        axes.set_xscale("log", base=base)
        save(axes.figure, [tmp_path / "figure.png"])
        drawn = {label.get_text() for label in axes.get_xticklabels(which="both")}
    assert labels <= drawn
    assert not any("$" in label for label in drawn)
