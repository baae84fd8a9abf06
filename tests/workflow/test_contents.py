"""What files hold decides what is rerun. Their dates and places do not."""

import json
import os
import random
import shutil
import time

import pytest
from plans import jobs_of
from projects import computed, configure, copy_project, jobs, run, snakemake, tool
from pydantic_core import to_jsonable_python

from refgames.commands.configuration import load_config
from refgames.jobs.receipts import receipt_file
from refgames.storage.digests import digest_of
from refgames.storage.files import write_json

pytestmark = pytest.mark.slow

PHOTOS = "Ann's $photos"
CORPUS = "results/tiny/work/corpus.parquet"
NEXT_YEAR = time.time() + 4e7


@pytest.fixture
def project(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "copy")


def test_dates_rerun_nothing_hide_nothing_and_fail_nothing(project):
    rng = random.Random(0)
    for file in (*project.glob("results/**/*"), *project.glob("*photos/**/*")):
        os.utime(file, (rng.uniform(NEXT_YEAR, 2 * NEXT_YEAR),) * 2)
    assert "Nothing to be done" in snakemake(project).stdout
    configure(project, pragmatic__corpus__max_left_out=0.5, pragmatic__games=14, pragmatic__difficulties=["easy"])
    assert jobs(snakemake(project, "results/tiny/work/games.parquet")) == {"index_corpus": 1, "draw_games": 1}


def test_a_copy_of_a_run_that_stopped_after_retraining_is_not_done(project):
    configure(project, temporal__learning_rate=0.02)
    snakemake(project, "results/tiny/work/packs/base-p0.5-block0/weights.safetensors")
    shutil.rmtree(project / ".snakemake")
    for file in project.glob("results/**/*"):
        os.utime(file, (1e9, 1e9))
    assert computed(project) == {"evaluate_pack": 1, "measure_pack": 1, "aggregate_runs": 1}
    assert json.loads(tool(project, "status", "--json").stdout)["rules"]["join_temporal"]["stale"] == 1


def test_a_corpus_may_move_but_an_older_caption_or_another_image_counts(project):
    run(["cp", "-r", PHOTOS, "moved here"], project)
    shutil.rmtree(project / PHOTOS)
    configure(project, pragmatic__corpus={"path": "moved here"})
    assert computed(project) == {}
    captions, (image, other, *_) = next(project.glob("moved*/annotations/*")), project.glob("moved*/val*/*")
    for file, content in ((captions, captions.read_bytes().replace(b"1+1", b"2+2")), (image, other.read_bytes())):
        before = file.read_bytes()
        file.write_bytes(content)
        os.utime(file, (1e9, 1e9))
        told = tool(project, "status").stdout
        assert "what it reads of moved here has changed: index_corpus" in told
        file.write_bytes(before)
    image.unlink()
    assert {"index_corpus", "train_agent", "play_games"} <= computed(project).keys()


def test_a_local_model_may_move_but_not_change_or_vanish(project, cache):
    target = "results/tiny/work/captions.safetensors"
    ignored = shutil.ignore_patterns("*.safetensors")
    shutil.copytree(f"{cache}/models/FacebookAI--roberta-base", project / "first", ignore=ignored)
    configure(project, pragmatic__text__tokenizer="first")
    assert jobs(snakemake(project, target)) == {"tokenize_captions": 1}
    (project / "first").rename(project / "second")
    configure(project, pragmatic__text__tokenizer="second")
    assert jobs(snakemake(project, target, "-n")) == {}
    (project / "second/tokenizer.json").write_text("{}")
    os.utime(project / "second/tokenizer.json", (1e9, 1e9))
    assert jobs(snakemake(project, target, "-n")) == {"tokenize_captions": 1}
    configure(project, pragmatic__text__tokenizer="/no/such/model")
    assert snakemake(project, target, check=False).returncode == 2
    assert (project / target).exists()


def test_a_plan_over_120_000_unchanged_images_is_quick_and_sees_a_swapped_split_list(tmp_path, monkeypatch):
    monkeypatch.chdir(project := copy_project(tmp_path / "project"))
    (project / "photos/images").mkdir(parents=True)
    names = [f"{number}.jpg" for number in range(120_000)]
    for name in names:
        os.close(os.open(f"photos/images/{name}", os.O_CREAT))
    rows = (f"{name},a photograph of a {thing} on a table\n" for name in names for thing in "abcde")
    (project / "photos/captions.csv").write_text("image,caption\n" + "".join(rows))
    for file, listed in (("train.txt", names[5000:]), ("val.txt", names[:5000]), ("../older.txt", names[:4000])):
        (project / "photos" / file).write_text("\n".join(listed))
    (project / "tiny.yaml").write_text("pragmatic: {corpus: {path: photos}}")

    # The receipt that indexing would leave, had these been images.
    (project / ".snakemake").mkdir()
    config = load_config(["tiny.yaml"])
    job = jobs_of(config)["index_corpus"][""]
    for file in job.outputs:
        write_json(file, {})
    receipt = {"call": job.call, "inputs": [], "outputs": job.outputs, "opened": {}}
    receipt["read"] = {name: [digest_of(*each) for each in job.inputs[name]] for name in job.inputs}
    receipt["digests"] = {str(file): digest_of(file) for file in job.outputs}
    write_json(receipt_file(config.results, "index_corpus", ""), to_jsonable_python(receipt))
    snakemake(project, CORPUS, "-n")  # which reads whatever was too new to be remembered

    before = sum(os.times()[2:4])
    assert "Nothing to be done" in snakemake(project, CORPUS, "-n").stdout
    assert sum(os.times()[2:4]) - before < 10
    (project / "older.txt").replace(project / "photos/val.txt")
    assert jobs(snakemake(project, CORPUS, "-n")) == {"index_corpus": 1}
