"""The examples' committed results: from their `reduced.yaml`, by code that today's still equals, and quoted truly."""

import importlib
import re

import numpy as np
import pytest
import torch
from projects import ROOT

from refgames.commands.configuration import load_config
from refgames.report.ledger import read_ledger
from refgames.signalling import Vectors
from refgames.storage.files import read_json

REFERENCE = ROOT / "results/reference/examples"
# How far the sender's weights move in the trainings below, at the commits that the results' provenance names.
MOVED = {"teaching": 1.70873, "brevity": 2.32024, "seeing": 14.21218}


def briefly(name, module, steps):
    torch.manual_seed(0)
    if name == "teaching":
        return module.train("population", [0], module.Networks(hidden=8), steps, 4, 2, None, "cpu")[0][0]
    if name == "brevity":
        training = module.Training(steps=steps, batch_size=16, sender=8, receiver=8)
        return module.train("lazimpa", [0], module.Game(inputs=9, vocabulary=4, longest=3), training, None, "cpu")[0]
    images = Vectors(np.random.default_rng(0).normal(size=(30, 6)), held_out=3)
    return module.train([0], images, steps, 16, 0.001, 3, None, "cpu")[0][0]


def moved(name):
    early, late = (briefly(name, importlib.import_module(name), steps).members()[0][0].parameters() for steps in (1, 6))
    return sum((first - second).abs().sum().item() for first, second in zip(early, late, strict=True))


@pytest.mark.parametrize("name", MOVED)
def test_todays_code_and_settings_are_those_of_its_results(name, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples" / name)
    monkeypatch.chdir(ROOT / "examples" / name)
    provenance, today = read_json(REFERENCE / name / "provenance.json"), load_config(["reduced.yaml"])
    assert "dirty" not in provenance["code"]["commit"]
    assert type(today).model_validate(provenance["config"]).model_dump()[name] == today.model_dump()[name]
    assert moved(name) == pytest.approx(MOVED[name], rel=3e-3)


@pytest.mark.parametrize("name", MOVED)
def test_the_manual_quotes_its_verdicts(name):
    shown = dict(re.findall(r"^\| ([LBS]\d) (\|.*)", (ROOT / "docs/examples.md").read_text(encoding="utf-8"), re.M))
    for row in read_ledger(REFERENCE / name / "claims.csv"):
        assert f"**{row['verdict']}**" in shown[row["id"]]
