"""The manual's own games and players, from a wheel, with a real server on the loopback address."""

import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import pytest
import tiny_models
from documents import HOSTILE, blocks
from playwright.sync_api import expect
from projects import run

from refgames.captioning.corpus.scenes import scene
from refgames.captioning.pretrained import tiny

pytestmark = pytest.mark.slow
PAGE, KEY = "docs/conventions.md", "sk-very-secret"


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture
def served(tmp_path):
    model = tiny.saved(tiny.smolvlm, tmp_path)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [Path(sys.executable).with_name("transformers"), "serve", model, "--host=127.0.0.1", f"--port={port}"]
    with subprocess.Popen(command, env=os.environ | {"HF_HUB_OFFLINE": "1"}) as server:
        while server.poll() is None and not is_listening(port):
            time.sleep(0.5)
        yield server, model, port
        server.kill()


def test_a_users_games_are_played_once_and_can_be_stepped_through(served, tmp_path, installed, visit, monkeypatch):
    server, model, port = served
    (folder := tmp_path / "mine").joinpath("images").mkdir(parents=True)
    for name in ("cat", "dog"):
        scene(name).save(folder / f"images/{name}.png")
    (folder / "trials.csv").write_text(blocks(PAGE, "csv")[0].replace("the puppy", f"puppy {HOSTILE}"))
    (folder / "listeners.py").write_text(*blocks(PAGE, "python"))
    config = blocks(PAGE, "yaml")[0].replace("my-model", str(model)).replace("localhost:8000", f"127.0.0.1:{port}")
    (folder / "mine.yaml").write_text(f"{config}  text_encoder: {tiny.saved(tiny_models.roberta, tmp_path)}\n")
    monkeypatch.setenv("REFGAMES_API_KEY", KEY)

    assert "at most 4 calls" in run([installed, "status", "--configfile", "mine.yaml"], folder).stdout
    printed = run([installed, "run", "--configfile", "mine.yaml"], folder).stdout
    results = folder / "results/mine/conventions"
    late = pd.read_csv(results / "tables/last_half.csv").set_index(["speaker", "listener", "control"])["correct"]
    assert (late["people", "people", "own"], late["people", "mine", "blind"], len(late)) == (0.5, 1, 5)
    people = pd.read_csv(results / "people.csv")[["dataset", "repetition", "accuracy"]]
    assert people.to_numpy().tolist() == [["mine", 1, 1], ["mine", 2, 0.5]]
    assert len([*folder.glob("cache/replies/*")]) == 4
    assert KEY not in printed
    assert not [file for file in folder.rglob("*") if file.is_file() and KEY.encode() in file.read_bytes()]

    server.kill()
    run([installed, "run", "--configfile", "mine.yaml", "--forcerun", "conventions_played"], folder)

    with visit(results / "pages/repeated_games.html", width=360) as page:
        page.get_by_label("Players").select_option("people to people, own")
        expect(page.locator("q")).to_have_count(2)
        page.get_by_role("button", name="Next repetition").press("Enter")
        expect(page.locator("article").nth(1)).to_contain_text(HOSTILE)
        expect(page.locator("article").first.locator(".lost")).to_have_text("picked 2")
        assert page.evaluate("[...document.images].every(image => image.naturalWidth)")
        assert page.evaluate("document.documentElement.scrollWidth") == 360
