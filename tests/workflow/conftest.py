import json

import pytest
from documents import HOSTILE
from projects import configure, copy_project, snakemake

from refgames.pragmatic.corpus.scenes import draw_scenes


@pytest.fixture(scope="session")
def cache(tmp_path_factory):
    """The workflow's tests are the only ones that download models."""
    return str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def finished(tmp_path_factory, cache):
    """A project, at a path with a space, that has run the tiny configuration on captions that look like code."""
    project = copy_project(tmp_path_factory.mktemp("tiny") / "my project")
    corpus = project / "Ann's $photos"
    draw_scenes(40, 12, corpus)
    for file in corpus.glob("annotations/*.json"):
        content = json.loads(file.read_text())
        for annotation in content["annotations"]:
            annotation["caption"] = f"{HOSTILE} {annotation['caption'].split()[-1]}"
        file.write_text(json.dumps(content))
    configure(
        project,
        cache=cache,
        pragmatic__corpus={"path": corpus.name},
        pragmatic__text__max_tokens=30,
        pragmatic__max_length=30,
        pragmatic__speaker__epochs=12,
        pragmatic__speaker__learning_rate=0.02,
    )
    snakemake(project)
    return project
