import hashlib
import shutil
import threading
import zipfile
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest
from PIL import Image

from refgames.errors import UserError
from refgames.pragmatic.corpus.coco import download_file
from refgames.pragmatic.corpus.index import index_corpus
from refgames.pragmatic.corpus.scenes import draw_scenes
from refgames.storage.files import read_json
from refgames.storage.frames import read_parquet


@pytest.fixture
def index(tmp_path):
    def of(root, max_left_out=0.05):
        index_corpus(root, max_left_out, 0.2, 0, tmp_path / "corpus.parquet", tmp_path / "corpus.json")
        return read_parquet(tmp_path / "corpus.parquet"), read_json(tmp_path / "corpus.json")

    return of


@pytest.fixture
def scenes(tmp_path):
    draw_scenes(10, 4, tmp_path / "my scenes")
    return tmp_path / "my scenes"


def test_coco_gives_the_same_corpus_from_its_zips(index, scenes, tmp_path):
    (tmp_path / "zips").mkdir()
    for name, folder in {
        "train2017": "train2017",
        "val2017": "val2017",
        "annotations_trainval2017": "annotations",
    }.items():
        with zipfile.ZipFile(tmp_path / "zips" / f"{name}.zip", "w") as archive:
            for file in (scenes / folder).iterdir():
                archive.write(file, file.relative_to(scenes))
    (table, summary), (_, zipped) = index(scenes), index(tmp_path / "zips")
    assert summary == zipped
    assert summary["images"] == {"train": 10, "dev": 4}
    assert set(table["captions"].map(len)) == {5}


def test_unusable_images_are_left_out_and_named(index, scenes):
    train = scenes / "train2017"
    (train / "000001.png").unlink()
    (train / "000002.png").write_bytes((train / "000002.png").read_bytes()[:200])
    Image.open(train / "000003.png").save(scenes / "val2017" / "000000.png", "BMP")
    table, summary = index(scenes, max_left_out=0.5)
    assert summary["left_out"] == [
        {"image": "train2017/000001.png", "reason": "missing"},
        {"image": "train2017/000002.png", "reason": "unreadable"},
        {"image": "val2017/000000.png", "reason": "duplicate of train2017/000003.png"},
    ]
    assert len(table) == 11
    with pytest.raises(UserError, match=r"3 of 14 images are unusable, such as train2017/000001\.png"):
        index(scenes)


def test_a_folder_without_a_corpus_says_what_it_needs(index, tmp_path):
    with pytest.raises(UserError, match="there is no folder"):
        index(tmp_path / "absent")
    with pytest.raises(UserError, match=r"holds no corpus: it needs COCO's annotations folder"):
        index(tmp_path)


def test_the_real_coco_sample(index, real_data):
    table, summary = index(real_data / "coco-sample")
    assert (summary["images"], summary["left_out"]) == ({"train": 130, "dev": 449}, [])
    assert table["captions"].map(len).max() == 6
    assert not table["captions"].explode().str.contains("\n").any()


@pytest.mark.slow
def test_real_flickr8k_is_the_same_from_either_caption_file(index, real_data, tmp_path):
    source, summaries = real_data / "flickr8k", []
    for captions in ("Flickr8k.token.txt", "captions.txt"):
        root = tmp_path / captions
        root.mkdir()
        (root / "images").symlink_to(source / "images")
        for name in (captions, "Flickr_8k.trainImages.txt", "Flickr_8k.devImages.txt"):
            shutil.copyfile(source / name, root / name)
        summaries.append(index(root)[1])
    assert summaries[0] == summaries[1]
    assert summaries[0]["images"] == {"train": 5996, "dev": 1000}
    assert [entry["reason"].split()[0] for entry in summaries[0]["left_out"]] == ["duplicate"]


def test_a_download_is_kept_only_if_its_checksum_is_right(tmp_path):
    (tmp_path / "served.zip").write_bytes(b"photographs")
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url, file = f"http://127.0.0.1:{server.server_port}/served.zip", tmp_path / "cache" / "val2017.zip"
        try:
            with pytest.raises(UserError, match="could not be downloaded whole"):
                download_file(url, "0" * 32, file)
            assert list(file.parent.iterdir()) == []
            download_file(url, hashlib.md5(b"photographs").hexdigest(), file)
        finally:
            server.shutdown()
    assert file.read_bytes() == b"photographs"
