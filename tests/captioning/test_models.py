from pathlib import Path
from types import SimpleNamespace
from typing import get_args

import pytest
from plans import config_of, plan_of
from projects import ROOT

from refgames.captioning.models import REVISIONS, download_model, model_folder
from refgames.captioning.settings import Seat
from refgames.commands.configuration import Preset, load_config, preset_file
from refgames.commands.plan import Plan
from refgames.runtime.errors import UserError
from refgames.storage.digests import SOURCE_FILE
from refgames.storage.files import read_json, write_json
from refgames.studies.pragmatic.sources import warnings

GPT2 = "openai-community/gpt2"


def test_the_presets_models_are_pinned_as_in_the_reference():
    configs = [load_config([preset_file(name)]) for name in get_args(Preset)]
    jobs = (job for config in configs for study in ("pragmatic", "conventions") for job in Plan(config).jobs_of(study))
    assert set(REVISIONS) == {job.settings["model"] for job in jobs if job.step == "download_model"}
    used = read_json(ROOT / "results/reference/provenance.json")["models"]
    assert [REVISIONS[each["model"]] for each in used] == [each["revision"] for each in used]


@pytest.mark.parametrize(
    ("model", "revision"),
    [
        (GPT2, REVISIONS[GPT2]),
        (f"{GPT2}@main", "newest"),
        (f"{GPT2}@refs/pr/66", "refs/pr/66"),
        ("someone/else", "newest"),
    ],
)
def test_a_pin_applies_unless_a_revision_is_named(tmp_path, monkeypatch, model, revision):
    def model_info(name, revision):
        return SimpleNamespace(sha="newest" if revision in (None, "main") else revision)

    fetched = []
    monkeypatch.setattr("huggingface_hub.model_info", model_info)
    monkeypatch.setattr("huggingface_hub.snapshot_download", lambda name, revision, **_: fetched.append(revision))
    download_model(model, tmp_path)
    assert fetched == [revision] == [read_json(tmp_path / SOURCE_FILE)["revision"]]


def test_a_revision_may_have_slashes_and_a_folder_an_at_sign(tmp_path):
    assert model_folder(f"{GPT2}@refs/pr/66", tmp_path) == tmp_path / "models/openai-community--gpt2@refs--pr--66"
    assert model_folder("/home/me@lab/mine", tmp_path) == Path("/home/me@lab/mine")
    labels = [Seat(model=name).label for name in (f"{GPT2}@refs/pr/66", GPT2, "/home/me@lab/mine", "lab:mine", "lstm")]
    assert labels == ["gpt2@refs/pr/66", "gpt2", "mine", "mine", "LSTM"]


def test_a_download_that_is_killed_leaves_no_model_and_the_next_goes_on(tmp_path, monkeypatch):
    def fetch_one_file(name, local_dir, **_):
        local_dir.mkdir(exist_ok=True)
        if not (local_dir / "config.json").exists():
            (local_dir / "config.json").touch()
            raise KeyboardInterrupt

    monkeypatch.setattr("huggingface_hub.model_info", lambda name, revision: SimpleNamespace(sha=revision))
    monkeypatch.setattr("huggingface_hub.snapshot_download", fetch_one_file)
    with pytest.raises(KeyboardInterrupt):
        download_model(GPT2, tmp_path / "model")
    assert not (tmp_path / "model").exists()
    download_model(GPT2, tmp_path / "model")
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["config.json", "model", SOURCE_FILE]


def test_only_a_cached_model_that_is_not_its_pin_gets_a_warning(tmp_path):
    held = {
        "openai-community--gpt2": "1234567890",
        "timm--resnet50.a1_in1k": REVISIONS["timm/resnet50.a1_in1k"],
        "timm--resnet18.a1_in1k@main": "newest",
    }
    for name, revision in held.items():
        write_json(tmp_path / "models" / name / SOURCE_FILE, {"revision": revision})
    config = config_of(cache=str(tmp_path), pragmatic={"images": {"judge_encoder": "timm/resnet18.a1_in1k@main"}})
    (warning,) = warnings(config.sweeps["pragmatic"], config.setup)
    assert warning.startswith(f"{tmp_path}/models/openai-community--gpt2 holds revision 1234567, which is used")


@pytest.mark.parametrize(
    ("key", "step", "model"),
    [("fluency.model", "score_fluency", GPT2), ("caption_encoder", "embed_captions", "FacebookAI/roberta-base")],
)
def test_a_text_model_that_was_fetched_without_weights_is_refused_while_planning(tmp_path, key, step, model):
    folder = model_folder(model, tmp_path)
    job, *_ = plan_of(cache=str(tmp_path))[step].values()
    write_json(folder / SOURCE_FILE, {"revision": REVISIONS[model]})
    with pytest.raises(UserError, match=f"pragmatic.{key}: .* was fetched without weights"):
        job.inputs["model"]
    (folder / "model.safetensors").touch()
    assert job.inputs["model"]
