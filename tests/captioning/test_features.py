import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import torchvision
from PIL import Image
from plans import plan_of
from projects import ROOT
from safetensors.torch import load_file, save_file

from refgames import Setup
from refgames.runtime.errors import UserError
from refgames.storage.files import read_json, write_json
from refgames.storage.frames import write_parquet
from refgames.studies.pragmatic.settings import Pragmatic
from refgames.studies.pragmatic.sources import lent


# 64 / 0.9 is 71.1, and 64 / 0.88 is 72.7.
@pytest.mark.parametrize(("chosen", "side"), [({}, 64), ({"crop_pct": 0.9}, 71), ({"crop_pct": 0.88}, 72)])
def test_the_resnet_sees_the_centre_of_the_scaled_image(tmp_path, chosen, side):
    resnet = torchvision.models.resnet18().eval()
    save_file(resnet.state_dict(), tmp_path / "model.safetensors")
    training = {"interpolation": "bicubic", "mean": [0] * 3, "std": [1] * 3, "crop_pct": 0.95}
    (tmp_path / "config.json").write_text(json.dumps({"architecture": "resnet18", "pretrained_cfg": training}))
    photo = Image.fromarray(np.random.default_rng(0).integers(256, size=(100, 200, 3), dtype=np.uint8))
    photo.save(tmp_path / "photo.png")
    write_parquet(tmp_path / "corpus", pd.DataFrame({"image": ["photo.png"]}))

    job, _ = plan_of(pragmatic={"images": {"size": 64, "shards": 1, **chosen}})["extract_features"].values()
    files = {"root": tmp_path, "corpus": tmp_path / "corpus", "model": tmp_path, "features": tmp_path / "features"}
    job.stage(**job.settings, **files)

    top, left = round((side - 64) / 2), side - 32
    seen = np.array(photo.resize((2 * side, side), Image.Resampling.BICUBIC))[top : top + 64, left : left + 64]
    resnet.fc = torch.nn.Identity()
    expected = resnet(torch.from_numpy(seen).permute(2, 0, 1)[None] / 255)
    torch.testing.assert_close(load_file(tmp_path / "features")["features"], expected, atol=1e-4, rtol=1e-4)


def test_agents_whose_settings_name_no_crop_were_trained_on_the_whole_side(tmp_path):
    saved = read_json(ROOT / "results/reference/pragmatic/aggregates/settings.json")
    saved["settings"]["images"].pop("crop_pct", None)
    write_json(tmp_path / "pragmatic/aggregates/settings.json", saved)
    (tmp_path / "work/agents").mkdir(parents=True)
    settings = saved["settings"] | {"agents_from": str(tmp_path)}
    assert lent(Pragmatic(**settings), Setup(Path("mine")), "index_corpus", "corpus").files().name == "corpus.parquet"
    cropped = Pragmatic(**settings | {"images": {"crop_pct": 0.95}})
    with pytest.raises(UserError, match=r"pragmatic.images.crop_pct: the agents of .* were trained with 1.0: set"):
        lent(cropped, Setup(Path("mine")), "index_corpus", "corpus").files()
