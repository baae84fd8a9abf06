"""What a sweep plans, and what is drawn from it."""

from dataclasses import asdict

import pandas as pd
import pytest
from plans import SMALL_STUDIES, config_of, plan_of, receipts, save, stale

from refgames.commands.cli import main
from refgames.config.sweeps import single_values, with_values
from refgames.report.joining import join_points
from refgames.storage.frames import write_parquet
from refgames.studies.pragmatic.settings import Pragmatic
from refgames.studies.temporal.settings import Temporal

GRID = {"architectures": ["base", "attention"], "repeat_chances": 0.5}
OTHER_VALUES = {
    "agents.cell": "gru", "agents.estimator": "reinforce", "corpus.builtin": "scenes", "similarity": "text",
    "top_k": 5, "tf32": True, "text.whole_vocabulary": True, "agents.length_penalty": 0.1, "images.crop_pct": 0.5,
    "speaker.split_images": True, "agents.baseline": "batch", "agents.noise": 0.1, "agents.attention": "causal",
}  # fmt: skip
NEEDS = {"agents.symbol_cost": {"agents.end_symbol": True}}


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_main_point_is_the_default_if_it_is_listed_and_else_the_first():
    sweep = config_of(temporal={"epochs": [5, 600, 5], "agents": {"cell": ["GRU"], "hidden": [16, 8]}}).sweeps[
        "temporal"
    ]
    assert sweep.axes == {"epochs": [5, 600], "agents.hidden": [16, 8], "agents.cell": ["gru"]}
    assert sweep.main.label == "epochs = 600, agents.hidden = 16, agents.cell = gru"
    assert config_of(temporal=sweep.written()).sweeps["temporal"] == sweep


def test_adding_a_value_trains_only_its_runs():
    kept = {}
    for agents, trained in [
        ({"vocabulary": 5}, 2),
        ({"vocabulary": [5, 10]}, 2),
        ({"vocabulary": [3, 10, 5]}, 2),
        ({"vocabulary": [3, 10, 5], "message_length": [2, 5]}, 6),
        ({"vocabulary": 10, "message_length": 2}, 0),
        ({"vocabulary": 10, "message_length": 2, "heads": [4, 8]}, 1),
    ]:
        jobs = plan_of(temporal=GRID | {"agents": agents})
        assert stale(kept, jobs, "train_pack", "evaluate_pack") == [trained] * 2, agents
        kept |= receipts(jobs)


def test_a_job_is_found_under_its_key_whatever_its_threads():
    """`open_results` plans from the saved settings, which do not say how many there were."""
    for vocabulary in (5, [5, 10]):
        receipts(plan_of(temporal=GRID | {"agents": {"vocabulary": vocabulary}}, threads=2))
    jobs = plan_of(temporal=GRID | {"agents": {"vocabulary": 10}})
    assert all(key.endswith("@agents.vocabulary=10") for key in jobs["train_pack"])


@pytest.mark.parametrize(
    ("swept", "counts"),
    [
        ({"speaker_weight": [0.1, 0.5]}, [2, 3, 2, 2]),
        ({"temperature": [1, 2]}, [2, 3, 3, 2]),
        ({"max_length": [5, 10]}, [2, 3, 4, 2]),
        ({"speaker": {"hidden": [8, 16]}}, [2, 4, 4, 2]),
        ({"images": {"shards": 1, "size": [32, 64]}}, [4, 6, 4, 2]),
    ],
)
def test_points_share_the_jobs_that_they_agree_on(swept, counts):
    decoders = [{"decoder": name, "samples": 5} for name in ("beam", "multinomial")]
    jobs = plan_of(pragmatic={"seeds": 0, "images": {"shards": 1}, "decoders": decoders, **swept})
    assert [len(jobs[rule]) for rule in ("extract_features", "train_agent", "play_games", "aggregate_cells")] == counts


@pytest.mark.slow
@pytest.mark.parametrize(("study", "model"), [("temporal", Temporal), ("pragmatic", Pragmatic)])
def test_every_setting_can_be_an_axis_and_each_point_gets_the_jobs_that_it_would_get_alone(study, model):
    base = model().model_dump() | (
        GRID if study == "temporal" else {"seeds": 0, "decoders": Pragmatic().model_dump()["decoders"][:2]}
    )

    def lineage(job, known):
        """A job's settings, with those of all that it reads."""
        if job not in known:
            parents = [lineage(jobs[each.job.step][each.job.key], known) for each in job.made_inputs]
            known[job] = hash(repr([job.conditions, parents]))
        return known[job]

    def points(given):
        jobs.update(plan_of(**SMALL_STUDIES | {study: given}))
        parts = jobs[f"join_{study}"][""].made_inputs
        return [lineage(jobs[each.job.step][each.job.key], {}) for each in parts]

    jobs = {}
    base |= {"hard_pool": 25, "corpus": {"path": "photographs"}} if study == "pragmatic" else {}
    usual = base, points(base)
    for key, value in single_values(model(**base)).items():
        base, alone = usual
        if key in NEEDS:
            alone = points(base := with_values(base, NEEDS[key]))
        other = OTHER_VALUES.get(key, "other" if isinstance(value, str | None) else value * 2 or 1)
        both = points(with_values(base, {key: [value, other]}))
        assert both == alone + points(with_values(base, {key: other})), key


@pytest.fixture
def results(tmp_path):
    """Accuracy rises by 0.1 with the vocabulary, and the length does not matter."""
    given = {
        "architectures": "base",
        "losses": "regular",
        "train_envs": "rg",
        "repeat_chances": 0.5,
        "seeds": [*range(8)],
    }
    sweep = config_of(temporal=given | {"agents": {"vocabulary": [5, 10], "message_length": [2, 5]}}).sweeps["temporal"]
    for number, point in enumerate(sweep.points):
        runs = pd.DataFrame([asdict(run) for pack in point.settings.packs for run in pack])
        runs = runs.assign(eval_env="rg", topsim=0.2, posdis=0.1, bosdis=0.1, diverged=False)
        runs["accuracy"] = point.values["agents.vocabulary"] / 50 + runs["seed"] / 100
        write_parquet(tmp_path / f"{number}/runs.parquet", runs)
    study = tmp_path / "results/temporal"
    order = (2, 0, 3, 1)
    join_points([sweep.points[n].values for n in order], [tmp_path / str(n) for n in order], [study / "runs.csv"])
    save("temporal", study, sweep.main.settings.model_dump(), sweep.axes)
    return study.parent


def test_a_sweep_has_tables_and_a_figure_and_other_tables_never_pool_over_it(results, tmp_path):
    assert main(["redraw", str(results), "sweep", "sweep_tests", "tables/accuracy", "--out", "out"]) == 0
    tables = tmp_path / "out/temporal/tables"
    assert pd.read_csv(tables / "accuracy.csv")["RG"].tolist() == [13.5]
    assert "at agents.vocabulary = 5, agents.message\\_length = 5: 8 runs" in (tables / "accuracy.md").read_text()
    means = pd.read_csv(tables / "sweep.csv").query("Metric == 'accuracy'")
    assert means[["agents.vocabulary", "n", "Mean"]].to_numpy().tolist() == [[5, 8, 0.135]] * 2 + [[10, 8, 0.235]] * 2
    assert ((means["From"] < means["Mean"]) & (means["Mean"] < means["To"])).all()
    vocabulary, length = pd.read_csv(tables / "sweep_tests.csv").query("Metric == 'accuracy'").to_dict("records")
    assert (float(vocabulary["p"]), vocabulary["Change"]) == pytest.approx((2 / 2**8, 0.1))
    assert length["p"] == "not testable: no variation"
    assert (tmp_path / "out/temporal/figures/sweep.png").is_file()


def test_a_comparison_looks_at_every_point(results, tmp_path, capsys):
    other = tmp_path / "other"
    for file in results.rglob("*.*"):
        (copy := other / file.relative_to(results)).parent.mkdir(parents=True, exist_ok=True)
        copy.write_text(file.read_text())
    assert main(["compare", str(results), str(other)]) == 0
    runs = pd.read_csv(other / "temporal/runs.csv")
    runs.loc[runs.eval("`agents.vocabulary` == 10 and `agents.message_length` == 2"), "accuracy"] += 0.5
    runs.to_csv(other / "temporal/runs.csv", index=False)
    assert main(["compare", str(results), str(other)]) == 1
    assert "temporal at agents.vocabulary = 10, agents.message_length = 2: different" in capsys.readouterr().out
