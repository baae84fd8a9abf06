"""Pretrained models and corpora as settings, and so as the inputs of steps."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path, PurePath
from typing import Annotated, Any, NamedTuple, Self

from pydantic import Field, SerializationInfo, model_serializer, model_validator
from pydantic_core import core_schema

from refgames.captioning.corpus.coco import COCO_FILES
from refgames.captioning.corpus.options import CorpusOptions
from refgames.captioning.corpus.reading import Wanted, listing, read
from refgames.captioning.models import cache_name, is_on_hub
from refgames.config.sections import Conflict, Count, Location, OneOf, Seed, Share
from refgames.jobs.job import Job, Output
from refgames.study.declarations import Input, Setup, Source


def _download(stage: str, name: str, path: str, settings: Any, disk_mb: float, setup: Setup) -> Output:
    """`stage` gives its name to the rule. It writes a `folder` if the path ends in a slash, and else a `file`."""
    output = "folder" if path.endswith("/") else "file"
    rule = stage.partition(":")[2]
    return Job(
        rule,
        name,
        stage,
        {output: path},
        settings,
        folder=setup.cache,
        is_download=True,
        is_local=True,
        disk_mb=disk_mb,
    )[output]


def pretrained(model: str, setup: Setup) -> Input:
    if not is_on_hub(model):
        return Input(Path(model), path=str(model))
    stage = "refgames.captioning.models:download_model"
    return Input(_download(stage, cache_name(model), "models/{key}/", {"model": str(model)}, 300, setup))


class Model(str, Source):
    """A pretrained model, as a setting.

    `owner/name` or `owner/name@revision` on the hub, or a folder. A step that names it gets its folder.
    """

    @classmethod
    def __get_pydantic_core_schema__(cls, _: object, schema_of: Any) -> Any:
        return core_schema.no_info_after_validator_function(cls, schema_of(Location))

    def input(self, name: str, setup: Setup) -> Input:
        return pretrained(self, setup)

    def in_small(self) -> str:
        return str(self)


def own_corpus(path: str, options: CorpusOptions, wanted: Wanted, listed: Any = None) -> Input:
    """A user's corpus is read only once a job needs it. `listed` may take the place of its plain listing."""
    listed = listed or partial(listing, Path(path), options.reading, wanted)
    return Input(lambda: listed().files, Path(path), compared=path, path=path, reading=lambda: listed().reading)


class Images(NamedTuple):
    table: Any
    """A DataFrame with a row for each `image`, with its `split` and its `captions`."""
    open: Callable[[str], Any]
    """From an `image` of the table to a PIL image, which is upright and in RGB."""


def _images(corpus: "Corpus", source: Path, _: str) -> Images:
    import pandas as pd

    from refgames.captioning.corpus.images import ImageFolder
    from refgames.captioning.corpus.layouts import corpus_folder

    entries = read(source, corpus.reading, corpus.wanted).entries
    return Images(pd.DataFrame(entries), ImageFolder(corpus_folder(source)).load)


class Corpus(Source, CorpusOptions):
    """A corpus of images and captions, as a setting.

    A step that names such a setting gets its `Images`. COCO is fetched once, before any job needs it.
    """

    path: Location | None = None
    """A corpus's folder, or its file of captions. It takes the place of `builtin`."""
    builtin: Annotated[str, OneOf("corpus of ours", ("coco2017", "scenes"))] = "coco2017"
    """The corpus to use without a path: COCO 2017, downloaded, or scenes that the workflow draws."""
    train_scenes: Annotated[Count, Field(ge=10)] = 1500
    """How many scenes to draw for training."""
    dev_scenes: Count = 400
    """How many scenes to draw for the games."""
    dev_share: Annotated[Share, Field(gt=0, lt=1)] = 0.2
    """In a corpus without a split, the share of the images that is kept for the games."""
    split_seed: Seed = 0
    """Seeds that split."""
    max_left_out: Share = 0.05
    """The run stops if a larger share of the images, or of the captions, cannot be used."""

    @model_validator(mode="before")
    @classmethod
    def _path_alone(cls, given: object) -> object:
        return {"path": given} if isinstance(given, str) else given

    @classmethod
    def merged(cls, base: Any, changes: Any) -> Any:
        base, changes = ({"path": given} if isinstance(given, str) else given for given in (base, changes))
        if isinstance(changes, Mapping) and "builtin" in changes:
            # An inherited path would take the place of the corpus that is asked for.
            changes = {"path": None, **CorpusOptions().model_dump(), **changes}
        return super().merged(base, changes)

    @model_validator(mode="after")
    def _describes_a_folder(self) -> Self:
        for key in self.reading.model_dump(exclude_defaults=True) if self.path is None else ():
            raise Conflict(key, "it describes a corpus of your own: set corpus.path too, or leave it out")
        return self

    @model_serializer(mode="wrap")
    def _as_shown(self, dump: Callable[[Self], dict[str, Any]], info: SerializationInfo) -> Any:
        """A reader is not shown the built-in corpus whose place a path has taken."""
        unused = ("builtin", "train_scenes", "dev_scenes") if self.path and info.context == "shown" else ()
        return {key: value for key, value in dump(self).items() if key not in unused}

    @property
    def label(self) -> str:
        ours = {"coco2017": "COCO 2017", "scenes": "synthetic scenes"}
        return f"the corpus {PurePath(self.path).name}" if self.path else ours[self.builtin]

    @property
    def synthetic(self) -> bool:
        return self.path is None and self.builtin == "scenes"

    @property
    def wanted(self) -> Wanted:
        return Wanted(self.dev_share, self.split_seed, captions=False)

    def folder(self, setup: Setup, listed: Any = None) -> Input:
        """Where its images and captions are, as they were saved, fetched or drawn."""
        if self.path:
            return own_corpus(self.path, self, self.wanted, listed)
        if not self.synthetic:
            sizes = {Path(url).name: size for url, (_, size) in COCO_FILES.items()}
            stage, files = "refgames.captioning.corpus.coco:download_coco", []
            for url, (md5, size) in COCO_FILES.items():
                settings = {"url": url, "md5": md5, "sizes": sizes}
                files.append(_download(stage, Path(url).name, "coco2017/{key}", settings, size / 1e6, setup))
            return Input(files, setup.cache / "coco2017")
        count = self.train_scenes + self.dev_scenes
        drawing = Job(
            setup.rules.format(step="draw_scenes"),
            "",
            "refgames.captioning.corpus.scenes:draw_scenes",
            {"folder": f"{setup.work}/scenes{{key}}/"},
            {"train": self.train_scenes, "dev": self.dev_scenes},
            seconds=1 + count / 1500,
            disk_mb=count / 1000,
        )
        return Input(drawing["folder"])

    def input(self, name: str, setup: Setup) -> Input:
        return self.folder(setup)._replace(load=partial(_images, self), compared=self)

    def in_small(self) -> dict[str, Any]:
        return {"builtin": "scenes", "train_scenes": 60, "dev_scenes": 30}
