"""What further training changes, on six made-up runs."""

import numpy as np
import pandas as pd
import pytest
from plans import config_of, jobs_of, results_of, save

import refgames
from refgames.signalling import read_logs
from refgames.storage.frames import write_csv, write_parquet
from refgames.studies.temporal import figures
from refgames.studies.temporal.settings import Temporal
from refgames.studies.temporal.tables import snapshots

CELL = {"architecture": "attention", "loss": "regular", "train_env": "trg", "repeat_chance": 0.5}


def measured(epoch):
    """By epoch 9, seed n gains n + 1 points, seed 0 passes the controls, and all meet the criterion on TRG."""
    runs = pd.DataFrame(
        CELL | {"seed": seed, "eval_env": name, "topsim": 0.1, "diverged": False}
        for seed in range(6)
        for name in ("rg", "trg", "trg_hard")
    )
    late = epoch == 9
    runs["accuracy"] = (0.9 + late * (runs["seed"] + 1) / 100).where(runs["eval_env"] == "rg", 0)
    runs["max_m_4"] = 100 * late * (runs["eval_env"] == "trg")
    controls = runs[[*CELL, "seed", "eval_env"]].assign(lag=2, passes=late & (runs.index == 1))
    return runs, controls


def test_each_measure_is_followed_within_each_run(tmp_path):
    settings = Temporal(architectures="attention", losses="regular", train_envs="trg", epochs=9, snapshots=3)
    save("temporal", tmp_path, settings.model_dump())
    (early, early_controls), (runs, controls) = measured(3), measured(9)
    write_csv(tmp_path / "runs.csv", runs)
    write_csv(tmp_path / "snapshots.csv", early.assign(epoch=3))
    write_parquet(tmp_path / "aggregates/controls.parquet", controls)
    write_parquet(tmp_path / "aggregates/snapshot_controls.parquet", early_controls.assign(epoch=3))

    table = pd.DataFrame(snapshots(results_of("temporal", tmp_path)).rows).query("Architecture == 'Attention'")
    before, after = table.query("Epoch == 3"), table.query("Epoch == 9")
    assert before["Mean"].tolist() == pytest.approx([90, 0.1, 0, 0])
    assert after["Mean"].tolist() == pytest.approx([93.5, 0.1, 50, 100 / 6])
    assert before["Later change"].tolist() == pytest.approx([3.5, 0, 50, 100 / 6])
    # All six gain: two of the 64 ways to give them signs are as one-sided.
    assert before["p"].tolist()[:2] == [pytest.approx(2 / 64), "not testable: no variation"]


def test_the_figure_has_the_intervals_of_the_table_which_know_the_cells(tmp_path):
    settings = Temporal(architectures="attention", losses="regular", train_envs="trg", epochs=9, snapshots=9)
    save("temporal", tmp_path, settings.model_dump())
    runs, controls = (each.assign(repeat_chance=0.25 * (1 + each["seed"] // 3), epoch=9) for each in measured(9))
    for name in ("runs", "snapshots"):
        write_csv(tmp_path / f"{name}.csv", runs)
    for name in ("controls", "snapshot_controls"):
        write_parquet(tmp_path / f"aggregates/{name}.parquet", controls)

    row, reach = (
        snapshots(results_of("temporal", tmp_path)).rows[0],
        2.7764 / 6**0.5,
    )  # Student's t with 4 degrees of freedom
    bar = figures.snapshots(results_of("temporal", tmp_path)).axes[0].lines[-1].get_ydata()
    assert np.array([bar, [row["From"], row["To"]]]) == pytest.approx(93.5 + np.array([[-reach, reach]] * 2), abs=1e-3)


def test_a_snapshots_pair_says_what_its_records_say_through_a_channel_that_ends(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cell = {"architectures": "base", "losses": "regular", "train_envs": "trg", "repeat_chances": 0.5, "seeds": 0}
    agents = {"hidden": 8, "vocabulary": 4, "end_symbol": True, "symbol_cost": 0.01, "noise": 0.1}
    sizes = {"epochs": 3, "snapshots": 0, "train_rounds": 200, "eval_rounds": 50, "learning_rate": 0.02}
    config = config_of(temporal=cell | sizes | {"agents": agents})
    save("temporal", config.results / "temporal", config.temporal.model_dump())
    said = {}
    for job in (job for step in ("train_pack", "evaluate_pack") for job in jobs_of(config)[step].values()):
        job.run()
    for epoch, pack in {0: "base-p0.5-block0@epoch=0", 3: "base-p0.5-block0", None: "base-p0.5-block0"}.items():
        log = next(read_logs(config.results / f"work/packs/{pack}/records.parquet"))
        said[epoch] = refgames.open_results(config.results).pair(epoch=epoch).speak(log.target)
        assert (log.end_symbol, (said[epoch] == log.message).all()) == (True, True)
    assert (said[0] != said[3]).any()
    with pytest.raises(refgames.UserError, match="no run has epoch=2: use one of 0, 3"):
        refgames.open_results(config.results).pair(epoch=2)
