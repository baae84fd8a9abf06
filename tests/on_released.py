"""Both promises, on what the first release wrote from its manual's examples.

`workflow/test_released.py` runs this file in a project that holds `released/`, after the changelog's upgrade step.
"""

import shutil
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from plans import jobs_of
from scipy.special import log_softmax

import refgames
from refgames.captioning.corpus.scenes import draw_scenes
from refgames.captioning.features import extract_features
from refgames.captioning.models import cached_model
from refgames.commands.cli import main
from refgames.commands.configuration import load_config
from refgames.commands.plan import Plan
from refgames.commands.weights import UnshelvedWeights
from refgames.jobs.freshness import Freshness
from refgames.jobs.receipts import read_receipt
from refgames.jobs.shelf import Shelf, Wanted
from refgames.signalling.environments import draw_rounds
from refgames.signalling.records import read_logs
from refgames.signalling.settings import Run
from refgames.storage.files import checksum, read_json, write_json
from refgames.storage.frames import read_parquet

FOLDER, CONFIG = Path("results/released"), load_config(["upgraded.yaml"])
PACKS = [f"{name}-p0.5-block0" for name in ("temporal_r", "attention", "one_back")]


@pytest.fixture(scope="module")
def results():
    return refgames.open_results(FOLDER)


def test_its_tables_open_and_are_drawn_again_as_they_were(results, tmp_path):
    assert (len(results.runs), len(results.cells), len(results.claims)) == (48, 2, 25)
    assert main(["redraw", str(FOLDER), "tables", "claims", "figure_8", "--out", str(tmp_path / "all")]) == 0
    # To stay small, this folder holds only some of the tables that its provenance lists.
    held = [file.stem for file in FOLDER.glob("*/tables/*.csv")]
    assert main(["redraw", str(FOLDER), *held, "claims", "figure_8", "--out", str(tmp_path / "held")]) == 0
    assert main(["compare", str(FOLDER), str(tmp_path / "held")]) == 0


@pytest.mark.parametrize("pack", PACKS)
def test_its_pairs_say_and_choose_what_their_records_say(results, pack):
    logs = [log for log in read_logs(FOLDER / "work/packs" / pack / "records.parquet", Run) if log.trained]
    assert len(logs) == 16
    assert len(np.unique(np.concatenate([log.message for log in logs]), axis=0)) > 3
    for log in logs:
        pair = results.pair(**asdict(log.run))
        rounds = draw_rounds(log.eval_env, 40, CONFIG.temporal.game, 0.5, log.run.stream("test", log.eval_env))
        assert (pair.speak(log.target) == log.message).all()
        assert ((pair.listen(log.message, rounds.candidates) == rounds.position) == log.correct).all()
    assert pair.sender(torch.ones(7, 3)).shape == (7, 2, 5)


def test_its_speaker_and_listener_give_what_their_records_say(results, tmp_path):
    draw_scenes(60, 8, tmp_path)
    files = [tmp_path / name for name in read_parquet(FOLDER / "work/corpus.parquet")["image"]]
    games, record = (read_parquet(FOLDER / "work" / name) for name in ("games.parquet", "play/0/beam-b5.parquet"))
    said = results.speaker(seed=0).describe([Image.open(files[target]) for target in games["target"]])
    assert said == record.query("candidate == 0")["text"].tolist()
    first, heard = games.iloc[0], record.query("game == 0")
    scores = results.listener().scores(heard["text"].tolist(), [files[image] for image in first["images"]])
    assert log_softmax(scores, 1)[:, first["position"]] == pytest.approx(heard["listener_log_prob"], abs=1e-4)


def test_its_configuration_gives_the_same_tables_and_trains_alike(tmp_path):
    written = {name for name in read_json(FOLDER / "provenance.json")["sha256"] if "/tables/" in name}
    assert {
        path for each in Plan(CONFIG).exhibits(CONFIG.chosen) if each.kind == "table" for path in each.paths
    } >= written
    jobs = jobs_of(CONFIG)
    receipt = read_receipt(FOLDER / f"work/receipts/train_pack/{PACKS[1]}.json")
    assert any(Freshness(FOLDER, keep_weights=False).faults(receipt, jobs["train_pack"][PACKS[1]]))
    jobs["try_plug_ins"][""].run(passed=tmp_path / "passed")
    for pack in PACKS:
        job, files = jobs["train_pack"][pack], {"weights": tmp_path / "weights", "training_curves": tmp_path / "curves"}
        job.run(epochs=1, **files)
        expected = read_parquet(FOLDER / "work/packs" / pack / "curves.parquet").query("epoch == 1")["train_loss"]
        found = read_parquet(files["training_curves"])["train_loss"]
        assert found.tolist() == pytest.approx(expected.tolist(), rel=1e-3)


@pytest.mark.parametrize("settings_were_saved", [True, False])
def test_its_weights_are_never_lost_and_are_taken_only_if_asked_and_described(
    settings_were_saved, tmp_path, monkeypatch
):
    job = jobs_of(CONFIG)["train_pack"][PACKS[1]]
    shutil.copytree(FOLDER, tmp_path / FOLDER)
    monkeypatch.chdir(tmp_path)
    if settings_were_saved:  # the fixture was trimmed of this receipt
        write_json(
            FOLDER / "work/receipts/save_settings/temporal.json", {"finished": "2100", "outputs": [], "inputs": []}
        )
    UnshelvedWeights(CONFIG).shelve_all("train_pack", [])

    shelf = Shelf(FOLDER, "train_pack")
    (kept,) = shelf.trainings
    assert checksum(kept.folder / "weights.safetensors") == checksum(
        FOLDER / f"work/packs/{PACKS[1]}/weights.safetensors"
    )
    assert shelf.matching(Wanted.by(job)) == []
    assert shelf.matching(Wanted.by(job), any_code=True) == [kept] * settings_were_saved


def test_its_attention_is_not_taken_for_the_released_one(tmp_path, monkeypatch):
    released = load_config(["upgraded.yaml"], {"temporal": {"agents": {"attention": "released"}}})
    old, new = (jobs_of(config)["train_pack"] for config in (CONFIG, released))
    shutil.copytree(FOLDER, tmp_path / FOLDER)
    monkeypatch.chdir(tmp_path)
    write_json(FOLDER / "work/receipts/save_settings/temporal.json", {"finished": "2100", "outputs": [], "inputs": []})
    UnshelvedWeights(CONFIG).shelve_all("train_pack", [])
    shelf = Shelf(FOLDER, "train_pack")
    assert [len(shelf.matching(Wanted.by(jobs[PACKS[1]]), any_code=True)) for jobs in (old, new)] == [1, 0]
    assert [old[pack].settings == new[pack].settings for pack in PACKS] == [True, False, True]


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda results: results.pair(architecture="attention"), "2 runs fit: say which loss"),
        (lambda results: results.pair(seed=3), "no run has seed=3: use one of 0"),
        (lambda results: results.pair(sead=0), "sead names no one coordinate of a run: use architecture, loss"),
        (lambda results: results.pair(architecture="attention", loss="regular").speak([1, 2, 3]), r"\[rounds, 3\]"),
        (lambda results: results.pair(architecture="attention", loss="regular").speak([[0, 1, 2]]), "from 1 to 4"),
        (lambda results: results.speaker().describe("dog.jpg"), "images should be a list"),
        (lambda _: refgames.open_results("words"), "words is not a results folder"),
    ],
)
def test_a_mistake_names_its_mend(results, ask, message):
    with pytest.raises(refgames.UserError, match=message):
        ask(results)


def test_its_games_are_played_and_judged_as_they_were(results, tmp_path):
    draw_scenes(60, 8, tmp_path)
    jobs, work, images = jobs_of(CONFIG), FOLDER / "work", CONFIG.pragmatic.images
    features, record, verdicts = (tmp_path / name for name in ("features", "record", "verdicts"))
    encoder = cached_model(images.encoder, Path(CONFIG.cache))
    extract_features(tmp_path, work / "corpus.parquet", encoder, images.size, 0, 1, features)
    files = {name: next(work.glob(f"{name}.*")) for name in ("corpus", "games", "tokenizer", "captions")}
    files |= {"root": tmp_path, "features": [features]}
    speaker, listener, judge = (work / f"agents/0/{role}.safetensors" for role in ("speaker", "listener", "judge"))
    played = {"speaker": speaker, "listener": listener, "record": record, "timing": tmp_path / "timing"}
    jobs["play_games"]["0/beam-b5"].run(**files | played)
    judged = {"judge": judge, "records": [record], "verdicts": verdicts, "on_captions": tmp_path / "on_captions"}
    jobs["judge_games"]["0"].run(**files | judged)
    expected, found = read_parquet(work / "play/0/beam-b5.parquet"), read_parquet(record).merge(read_parquet(verdicts))
    assert expected["won"].nunique() == 2
    pd.testing.assert_frame_equal(found[expected.columns], expected, atol=1e-4)
