import errno
import json
import os
import signal

import pandas as pd
import pytest
import torch

from refgames.runtime.errors import UserError
from refgames.storage import files, frames, tensors
from refgames.storage.checkpoints import Checkpoints

FRAME = pd.DataFrame({"a": [1, 2]})
FORMATS = [
    (files.write_json, files.read_json, {"a": 1}),
    (frames.write_csv, frames.read_csv, FRAME),
    (frames.write_parquet, frames.read_parquet, FRAME),
    (tensors.write_tensors, tensors.read_tensors, {"a": torch.ones(2)}),
]


@pytest.mark.parametrize(("write", "read", "content"), FORMATS)
def test_a_file_of_a_later_format_is_refused_by_name(tmp_path, monkeypatch, write, read, content):
    write(tmp_path / "file", content)
    assert str(read(tmp_path / "file")) == str(content)
    monkeypatch.setattr(files, "FORMAT_VERSION", 1)
    with pytest.raises(UserError, match="file has format version 4, but this refgames reads up to 1"):
        read(tmp_path / "file")


@pytest.mark.parametrize(("write", "read", "content"), FORMATS)
def test_a_disk_that_is_full_at_the_last_moment_leaves_the_old_file(tmp_path, monkeypatch, write, read, content):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    (tmp_path / "file").write_text("old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"No space left on device: make room.*file"):
        write(tmp_path / "file", content)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"file": "old"}


@pytest.mark.parametrize("kept", [0, 20])
@pytest.mark.parametrize(("write", "read", "content"), [each for each in FORMATS if each[0] != frames.write_csv])
def test_a_file_that_was_cut_short_is_named_with_the_mend(tmp_path, write, read, content, kept):
    write(tmp_path / "file", content)
    os.truncate(tmp_path / "file", kept)
    with pytest.raises(UserError, match=r"file is damaged \(.*\): restore it, or delete it"):
        read(tmp_path / "file")


def test_weights_say_what_they_are_and_equal_weights_are_equal_files(tmp_path):
    about, tied = {f"key {number}": [number, 'é"\n'] for number in range(9)}, torch.ones(2)
    for name in "ab":
        tensors.write_tensors(tmp_path / name, {"first": tied, "second": tied}, about)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
    assert tensors.read_about(tmp_path / "a") == about
    assert tensors.read_tensors(tmp_path / "a")["second"].tolist() == [1, 1]


def test_a_foreign_file_is_refused(tmp_path):
    (tmp_path / "other.json").write_text(json.dumps({"a": 1}))
    with pytest.raises(UserError, match="no format version"):
        files.read_json(tmp_path / "other.json")


@pytest.mark.parametrize("tear", [lambda data: data[: len(data) // 2], lambda data: data[:200] + b"x" + data[201:]])
def test_a_torn_checkpoint_falls_back_to_the_one_before(tmp_path, tear):
    checkpoints = Checkpoints(tmp_path, every_s=0)
    for step in (8, 9, 10):
        checkpoints.offer(step, lambda step=step: {"value": step})
    _, newest = sorted(tmp_path.iterdir())
    assert checkpoints.resume(10) == (10, {"value": 10})
    newest.write_bytes(tear(newest.read_bytes()))
    assert checkpoints.resume(10) == (9, {"value": 9})


def test_a_signal_saves_at_the_next_step_even_if_it_comes_twice(tmp_path):
    before = signal.getsignal(signal.SIGTERM)

    def state():
        signal.raise_signal(signal.SIGTERM)
        return {"value": 2}

    with Checkpoints(tmp_path, every_s=1000) as checkpoints:
        checkpoints.offer(1, state)
        assert checkpoints.resume(2) is None
        signal.raise_signal(signal.SIGTERM)
        with pytest.raises(SystemExit, match="143"):
            checkpoints.offer(2, state)
    assert checkpoints.resume(2) == (2, {"value": 2})
    assert signal.getsignal(signal.SIGTERM) == before
