"""The committed results: whole, fit to pass on, rebuilt by today's code, and quoted truly by the manual."""

import re
import shlex
from collections import Counter
from dataclasses import asdict
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
from documents import blocks
from plans import results_of
from projects import ROOT, copy_project, snakemake
from twins import code_of

from refgames.commands.cli import main
from refgames.commands.configuration import config_model, load_config
from refgames.report.agreement import compare_runs
from refgames.report.ledger import DEPENDS, OWN_VERDICTS, UNCOUNTED, VERDICTS
from refgames.report.results import where
from refgames.signalling.settings import COORDINATES, Run
from refgames.signalling.stages import train_pack
from refgames.storage.checkpoints import Checkpoints
from refgames.storage.files import checksum, read_json
from refgames.storage.frames import read_parquet
from refgames.studies import BY_DEFAULT
from refgames.studies.recall.settings import FeedbackRun
from refgames.studies.recall.stages import RecallPair
from refgames.studies.temporal.results import WORD_CHECKS, checks_by_run, over_training
from refgames.study.loading import load_study, studies_in

REFERENCE = ROOT / "results" / "reference"
FOLDERS = {"reduced": REFERENCE} | {file.parent.name: file.parent for file in REFERENCE.glob("*/provenance.json")}
NUMBER = r"\d+(?:\.\d+)?"
CLAIMS = [claim for study in BY_DEFAULT for claim in read_json(REFERENCE / study / "claims.json")["claims"]]


@pytest.fixture(scope="module")
def temporal():
    return results_of("temporal", REFERENCE / "temporal")


def lacking(page, *figures):
    """Those that the page does not have. Its wording is free."""
    text = " ".join((ROOT / page).read_text(encoding="utf-8").split())
    return [figure for figure in figures if not re.search(rf"(?<![\d.]){re.escape(str(figure))}(?!\.?\d)", text)]


def runs_of(folder):
    provenance = read_json(folder / "provenance.json")
    return [provenance, *provenance.get("later_runs", [])]


@pytest.mark.parametrize("preset", FOLDERS)
def test_it_is_what_its_presets_wrote_less_the_sample_games(preset):
    folder = FOLDERS[preset]
    provenance = read_json(folder / "provenance.json")
    made_with = config_model().model_validate(provenance["config"])
    ran = set(studies_in(folder))
    expected = load_config([ROOT / f"config/{preset}.yaml"]).model_dump(include=ran)
    assert made_with.model_dump(include=ran) == expected
    assert not [
        code
        for code in (*(run["code"] for run in runs_of(folder)), provenance["drawn_by"])
        if "dirty" in code["commit"]
    ]
    files = [
        folder / "claims.csv",
        folder / "numbers.tex",
        *(file for name in ran for file in (folder / name).rglob("*.*")),
    ]
    found = {
        file.relative_to(folder).as_posix(): checksum(file)
        for file in files
        if file.suffix not in (".png", ".pdf", ".html", ".jpg") and file.name != "claims.json"
    }
    assert found == provenance["sha256"]


def test_it_is_small_and_shows_no_photograph():
    files = [*REFERENCE.rglob("*.*")]
    assert sum(file.stat().st_size for file in files) < 40e6
    assert results_of("pragmatic", REFERENCE / "demo/pragmatic").settings.corpus.synthetic
    files = [file for file in files if "pragmatic" in file.parts and REFERENCE / "demo" not in file.parents]
    drawn = {file.stem.partition("_by_")[0] for file in files if file.parent.name == "figures"}
    assert drawn <= {"accuracy", "pragmatics", "sweep"}
    assert not [file for file in files if file.stem in ("sample_games", "samples", "candidates", "games", "listeners")]
    assert not [file for file in files if file.suffix == ".jpg"]


@pytest.mark.slow
def test_the_readme_checks_one_figure_and_then_every_table_and_claim(tmp_path, monkeypatch, capsys):
    (tmp_path / "results").symlink_to(ROOT / "results")
    monkeypatch.chdir(tmp_path)
    (commands,) = (block for block in blocks("README.md", "sh") if "refgames compare" in block)
    compared = []
    for line in commands.splitlines():
        assert main(shlex.split(line, comments=True)[1:]) == 0
        compared.append(dict(re.findall(r"^(.*): identical \((\d+)", capsys.readouterr().out, re.M)))
    assert compared[1] == {"temporal figures": "1"}
    tables = {
        f"{name} tables": len([*REFERENCE.glob(f"{name}/tables/*.csv")]) - len(load_study(name).declared.timings.tables)
        for name in BY_DEFAULT
    }
    expected = {**tables, "temporal figures": 1, "claims": len(CLAIMS) - 1}
    assert {part: int(count) for part, count in compared[3].items()} == expected


def test_one_seed_trains_the_same_packs():
    part, whole = (load_config([ROOT / f"config/{name}.yaml"]).temporal.packs for name in ("one_seed", "reduced"))
    assert len(part) == len(whole) / 10
    assert all(runs in whole for runs in part)


@pytest.mark.slow
@pytest.mark.parametrize("architecture", ["base", "temporal", "temporal_r", "attention"])
def test_todays_code_trains_its_first_epoch_again(temporal, architecture, tmp_path):
    """Another processor's rounding can move a run by 1% in one epoch. A change of method would move them all."""
    runs = next(runs for runs in temporal.packs if Run(architecture, "regular", "rg", 0.5, 0) in runs)
    seen = {key: getattr(temporal.settings, key) for key in ("game", "agents", "train_rounds", "batch_size")}
    train_pack(
        code_of(runs),
        runs,
        **seen,
        epochs=1,
        learning_rate=0.001,
        weights=tmp_path / "weights",
        training_curves=tmp_path / "curves",
    )
    both = read_parquet(tmp_path / "curves").merge(temporal.table("curves"), on=[*COORDINATES, "epoch"])
    gaps = (both["train_loss_x"] / both["train_loss_y"] - 1).abs()
    assert (len(gaps), gaps.min() < 1e-4, gaps.max() < 0.05) == (4, True, True), gaps


@pytest.mark.parametrize("seed", range(10))
def test_a_real_seed_is_within_the_spread_of_the_others_until_it_loses_two_points(temporal, seed):
    compared = temporal.compared["runs"]
    own, others = (compared._replace(rows=compared.rows.query(f"seed {sign} {seed}")) for sign in ("==", "!="))
    assert compare_runs(own, others).verdict == "equal within the spread"
    assert compare_runs(own._replace(rows=own.rows.eval("accuracy = accuracy - 0.02")), others).verdict == "different"


@pytest.mark.parametrize("memory", ["none", "recurrent", "attention", "episodic"])
def test_todays_code_takes_the_first_steps_of_a_recall_run_again(memory):
    recall, run = results_of("recall", REFERENCE / "recall"), FeedbackRun(memory, 4, 5, 0.05, 0)
    pair = RecallPair(run, recall.settings.game, recall.settings.agents, recall.settings.training)
    loss = pair.fit(checkpoints=Mock(spec=Checkpoints, count=lambda *_, loss: range(100)))["loss"].item()
    assert loss == pytest.approx(where(recall.table("curves"), **asdict(run))["loss"].iloc[0], rel=2e-3)


def test_the_manual_quotes_the_ledger():
    """A claim has a table's row, whose last column has some of its figures and no others, or stands in a list.

    A list's verdict is in the line that leads it. Only a claim that holds, and is not primary, can go without figures.
    """
    findings = (ROOT / "docs/findings.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| \**([TPR]\d+)\** (\|.*)", findings, re.M)
    listed = [
        (id, f"| {verdict} | {item} |")
        for verdict, items in re.findall(r"(\*\*[a-z ]+\*\*):\n\n((?:- .*\n)+)", findings)
        for id, item in re.findall(r"^- ([TPR]\d+): (.*)", items, re.M)
    ]
    assert sorted(id for id, _ in rows + listed) == sorted(claim["id"] for claim in CLAIMS)
    shown = dict(rows + listed)
    for claim in CLAIMS:
        row = shown[claim["id"]]
        assert (f"**{claim['verdict']}**" in row, f"| **{claim['id']}** |" in findings) == (True, claim["primary"]), row
        assert [mark for mark in UNCOUNTED.values() if mark in row] == [*filter(None, [UNCOUNTED.get(claim["basis"])])]
        measured = " ".join([claim["measured"], *(said for _, _, said in claim["readings"])])
        quoted = set(re.findall(NUMBER, row.split("|")[-2]))
        assert quoted or (claim["verdict"] in (VERDICTS[True], OWN_VERDICTS[True]) and not claim["primary"]), row
        assert quoted <= set(re.findall(NUMBER, f"{measured} {claim['rule']} {claim['claim']}")), row


@pytest.mark.parametrize("study", BY_DEFAULT)
def test_the_readme_gives_the_primary_claims_and_counts_the_verdicts_on_evidence_apart(study):
    own, readme = (
        [claim for claim in CLAIMS if claim["study"] == study],
        (ROOT / "README.md").read_text(encoding="utf-8"),
    )
    for claim in (claim for claim in own if claim["primary"]):
        assert re.search(rf"^\| {claim['id']} \|.*\*\*{claim['verdict']}\*\*", readme, re.M), claim["id"]
    tally = Counter(claim["verdict"] for claim in own if claim["basis"] == "evidence")
    counts = [sum(tally[word] for word in {VERDICTS[holds], OWN_VERDICTS[holds]}) for holds in VERDICTS]
    (line,) = re.findall(rf"^\| {study.title()} \|(.*)", readme, re.M)
    assert re.findall(r"\b[TPR]?\d+\b", line) == [
        *map(str, [*counts, tally[DEPENDS]]),
        *(claim["id"] for claim in own if claim["basis"] != "evidence"),
    ]


@pytest.mark.slow
def test_the_demo_decides_alike_what_holds_by_construction(tmp_path):
    built_in = [claim for claim in CLAIMS if claim["basis"] == "construction"]
    files = sorted({f"results/demo/{claim['study']}/claims.json" for claim in built_in})
    project = copy_project(tmp_path / "project")
    (project / "demo.yaml").write_text("extends: demo\ntemporal: {architectures: base}")  # these claims need no other
    snakemake(project, *files, config="demo.yaml")
    verdicts = {claim["id"]: claim["verdict"] for file in files for claim in read_json(project / file)["claims"]}
    assert [verdicts[claim["id"]] for claim in built_in] == [claim["verdict"] for claim in built_in]
    assert "inconclusive" not in [claim["verdict"] for claim in built_in]


def test_the_manual_quotes_the_controls(temporal):
    runs = {"architecture": ("temporal", "temporal_r")}
    met = checks_by_run(temporal, **runs)
    sums = where(temporal.table("controls"), eval_env="trg", lag=4, **runs).sum(numeric_only=True)
    assert not lacking("README.md", f"{met['Passes'].sum():.0f} of {len(met)}")
    assert not lacking(
        "docs/findings.md",
        f"All {met['Criterion'].sum():.0f}",
        f"{met['Untrained'].sum():.0f} of the {len(met)}",
        f"{met['Ablation'].sum():.0f} runs",
        f"{sums['used_once'] / sums['messages']:.0%}",
        *(f"{sums[right] / sums['rounds']:.1%}" for right in ("right", "right_shuffled")),
    )


def test_the_manual_quotes_the_accuracy_by_chance(temporal):
    weakest = where(temporal.runs, architecture="temporal", loss="temporal", train_env="trg", eval_env="rg")
    means = weakest.groupby("repeat_chance")["accuracy"].mean()
    assert not lacking("docs/findings.md", *map("{:.1%}".format, means))


def test_the_manual_quotes_the_longer_training():
    results = results_of("temporal", REFERENCE / "long/temporal")
    table = pd.read_csv(REFERENCE / "long/temporal/tables/snapshots.csv").query("Architecture == 'All with a memory'")
    later = table.query("Epoch == 30")[["Later change", "Change from", "Change to"]].to_numpy()
    changes = [
        "{} [{}, {}]".format(*(f"{each:+.{digits}f}".replace("-", "−") for each in change))
        for change, digits in zip(later[:2], (1, 3), strict=True)  # of accuracy, and of topsim
    ]
    assert table.query("Epoch == 600")["Mean"].tolist()[2:] == [100, 0]  # all meet the criterion, and none passes
    runs = over_training(results).groupby(["architecture", "epoch"])
    accuracy, topsim = runs["accuracy"].mean(), runs["topsim"].mean()
    sums = where(results.table("controls"), eval_env="trg", lag=4).sum(numeric_only=True)
    assert not lacking(
        "docs/findings.md",
        *changes,
        f"{accuracy['attention', 300]:.1f}% at epoch 300 to {accuracy['attention', 600]:.1f}%",
        f"{topsim['attention', 30]:.3f} to {topsim['attention', 600]:.3f}",
        f"{sums['used_once'] / sums['messages']:.0%} of",
        *(f"{sums[right] / sums['rounds']:.1%}" for right in ("right", "right_shuffled")),
    )
    hours = sum(job["cpu_seconds"] for run in runs_of(REFERENCE / "long") for job in run["jobs"].values()) / 3600
    assert not lacking("docs/reproducing.md", f"{hours:.1f} core-hours")


def test_the_manual_quotes_the_run_where_a_word_is_likeliest():
    folder = REFERENCE / "pressure"
    met = checks_by_run(results_of("temporal", folder / "temporal"))
    count = f"{met[WORD_CHECKS].any(axis=1).sum()} of {len(met)}"
    needing = met.groupby("architecture")["Ablation"].sum()
    measured = {claim["id"]: claim["measured"] for claim in read_json(folder / "temporal/claims.json")["claims"]}
    intervals = [re.search(r"[\d.]+%? \[.*?\]", measured[id].replace("+", ""))[0] for id in ("T15", "T18")]
    assert not lacking("docs/findings.md", f"{count} runs", f"all {needing['temporal']:.0f} Temporal", *intervals)
    assert (needing["temporal_r"], lacking("README.md", count)) == (0, [])
    hours = sum(job["cpu_seconds"] for run in runs_of(folder) for job in run["jobs"].values()) / 3600
    assert not lacking("docs/reproducing.md", f"{hours:.1f} core-hours")


def test_the_manual_quotes_the_decoders():
    results = results_of("pragmatic", REFERENCE / "pragmatic")
    games = where(results.outcomes, difficulty=("easy", "nearest")).join(
        results.cells["samples"], on=["difficulty", "method"]
    )
    kinds = [
        games[games["method"].str.fullmatch(kind)] for kind in ("mul.*", "cool.*", "beam.*", "div.*-0.01", "ham.*-0.8")
    ]
    rows = []
    for judge, won in (("listener", "listener_won"), ("judge", "won")):
        for weight, column in ((0.001, f"{won}_as_released"), (0.5, won)):
            means = (f"{100 * kind.groupby('samples')[column].mean().mean():.1f}" for kind in kinds)
            rows.append(f"| The {judge} | {weight} | {' | '.join(means)} |")
    searches = where(results.cells.loc["easy"], decoder=("beam", "diverse_beam"))
    perplexities = np.exp(np.log(searches["candidate_perplexity"]).groupby(searches["penalty"].fillna(0)).mean())
    assert not lacking("docs/findings.md", f"{len(results.cells)} cells", *rows, *map("{:.0f}".format, perplexities))
    pretrained = pd.read_csv(REFERENCE / "pretrained/pragmatic/cells.csv").query("`speaker.model` != 'lstm'")
    beam, diverse = pretrained.groupby("method")["candidate_perplexity"].mean()[["beam-b5", "diverse_beam-b5-g5-0.01"]]
    assert not lacking("docs/findings.md", f"beam's have {beam:.0f}", f"0.01 have {diverse:.0f}")


def test_the_manual_quotes_the_future_work():
    tables, decoders = REFERENCE / "future_work/pragmatic/tables", ["Diverse beam", "Sampled diverse beam"]
    usual = pd.read_csv(tables / "sweep.csv").query("Metric == 'accuracy' and temperature == 1 and max_length == 10")
    fluency = pd.read_csv(tables / "fluency_hard.csv").replace(r" \(.*", "", regex=True)
    assert not lacking(
        "docs/findings.md",
        "{:.1%} to {:.1%}".format(*usual.set_index("Decoder")["Mean"][decoders]),
        "{:.0f} to {:.0f}".format(*fluency.set_index("Decoder")["Chosen"][decoders]),
    )


def test_the_manual_quotes_the_recall_runs():
    runs = results_of("recall", REFERENCE / "recall").runs
    episodic, others = runs.query("memory == 'episodic'"), runs.query("memory != 'episodic'")
    lured, cheap = episodic.query("lures > 0"), runs.query("lures > 0 and symbol_cost == 0.01")
    assert episodic["passes_any_lag"].all() and not others[["passes_any_lag", "passes_controls"]].any(axis=None)
    assert not lacking("README.md", f"all {len(episodic)} runs")
    assert not lacking(
        "docs/findings.md",
        f"All {len(episodic)} episodic",
        f"other {len(others)}",
        f"{lured['accuracy_other_history'].mean():.1%}",
        "{:.0%} to {:.0%}".format(*lured["lag_word_share_untrained"].agg(["min", "max"])),
        *(f"{where(cheap, memory=name)['accuracy_new'].mean():.1%}" for name in ("episodic", "none")),
    )


def test_the_manual_quotes_the_conventions_study():
    folder = REFERENCE / "repeated"
    shown = dict(re.findall(r"^\| (C\d) (\|.*)", (ROOT / "docs/conventions.md").read_text(encoding="utf-8"), re.M))
    for claim in read_json(folder / "conventions/claims.json")["claims"]:
        assert f"**{claim['verdict']}**" in shown[claim["id"]]
        assert {*re.findall(NUMBER, shown[claim["id"]].split("|")[-2])} <= {*re.findall(NUMBER, claim["measured"])}
    late = pd.read_csv(folder / "conventions/tables/last_half.csv")
    tangrams, by_vlm = late.query("set == 'tangrams' and control != 'other'"), late.query("speaker == 'vlm'")
    assert not lacking("docs/conventions.md", *map("{:.1%}".format, [*tangrams["correct"], *by_vlm["correct"]]))
    assert not lacking("README.md", *map("{:.1%}".format, tangrams.query("control == 'own'")["correct"]))


def test_the_conventions_study_ships_no_text_or_picture_of_its_games():
    files = [*(REFERENCE / "repeated/conventions").rglob("*.*")]
    assert not [file for file in files if "games" in file.name or file.suffix in (".html", ".jpg")]
    columns = {name for file in files if file.suffix == ".parquet" for name in read_parquet(file).select_dtypes("str")}
    assert columns <= {"point", "set", "dataset", "speaker", "listener", "control"}


def test_the_manual_quotes_the_costs():
    jobs = pd.concat(pd.DataFrame(run["jobs"].values(), run["jobs"]) for run in runs_of(REFERENCE))
    hours = jobs["cpu_seconds"] / 3600
    assert not lacking(
        "docs/reproducing.md",
        f"{hours.filter(like='block0').sum():.1f} core-hours",
        f"{hours.sum():.1f} core-hours",
        f"{jobs['peak_memory_mb'].max() / 1000:.1f} GB",
    )


def test_the_manual_quotes_the_pretrained_models():
    tables = REFERENCE / "pretrained/pragmatic/tables"
    names = {"siglip-base-patch16-224": "SigLIP", "SmolVLM-256M-Instruct": "SmolVLM"}
    claims, gains = (pd.read_csv(tables / f"{name}.csv").replace(names) for name in ("claims_by_seats", "gains"))
    assert set(claims["Verdict"]) == {"inconclusive"}
    rows = []
    for seats, own in gains.groupby(["Speaker", "Judge"]):
        points = ("{:+.1f} [{:+.1f}, {:+.1f}]".format(*each) for each in 100 * own[["Gain", "From", "To"]].to_numpy())
        rows.append((*seats, f"{100 * own['No pragmatics'].iloc[0]:.1f}", *(each.replace("-", "−") for each in points)))
    assert len(rows) == 4
    assert not lacking("docs/findings.md", *(f"| {' | '.join(row)} |" for row in rows))
