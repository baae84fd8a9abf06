"""A corpus as the objects of a signalling game: each image is its features, by the encoder of the captioning games."""

import tempfile
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from refgames.captioning.corpus.options import CorpusOptions
from refgames.captioning.corpus.reading import Wanted
from refgames.captioning.models import cached_model
from refgames.captioning.sources import own_corpus, pretrained
from refgames.config.sections import Count, Location, Share
from refgames.jobs.job import AFTER, Job
from refgames.study.declarations import Input, Setup, Source
from refgames.study.running import RETURNED, values_from


class Photographs(Source, CorpusOptions):
    """Its images become `Vectors`, in which the development images are held out."""

    path: Location | None = None
    """A corpus's folder, or its file of captions. Without one, scenes of coloured shapes are drawn."""
    scenes: Annotated[Count, Field(ge=20, le=100_000)] = 500
    """How many scenes to draw."""
    dev_share: Annotated[Share, Field(ge=0.1, le=0.9)] = 0.2
    """The share of the images that is held out, unless the corpus has a split."""
    encoder: Location = "timm/resnet18.a1_in1k"
    """A ResNet in timm's format."""
    size: Annotated[Count, Field(ge=32, le=1024)] = 224
    """The side, in pixels, to which images are scaled and cropped."""

    @property
    def wanted(self) -> Wanted:
        return Wanted(self.dev_share, captions=False)

    def input(self, name: str, setup: Setup) -> Input:
        count = 125_000 if self.path else self.scenes  # a corpus need not be on disk while planning
        corpus = own_corpus(self.path, self, self.wanted) if self.path else Input()
        encoder = pretrained(self.encoder, setup)
        job = Job(
            setup.rules.format(step=name),
            "",
            "refgames.captioning.photographs:store",
            {RETURNED: f"{setup.work}/{name}{{key}}.pt"},
            {"photographs": self},
            {"model": encoder.files, AFTER: corpus.files},
            reading=corpus.reading,
            movable=tuple(filter(None, [corpus.path, encoder.path])),
            threads=setup.threads,
            memory_mb=3000 + count / 25,
            seconds=8 + count * (self.size / 224) ** 2 / 20,
            gpu_speedup=8,
        )
        return Input([job[RETURNED]], load=partial(values_from, {}, True))

    def in_small(self) -> dict[str, Any]:
        return {"scenes": 150, "dev_share": 0.5, "size": 32, "encoder": self.encoder}

    def load(self, cache: str | Path = "cache", device: str = "cpu") -> Any:
        """Loads it for use without the workflow. The encoder is downloaded if the cache lacks it."""
        return _vectors(self, cached_model(self.encoder, Path(cache)), device)


def store(photographs: Photographs, model: Path, device: str = "cpu", **files: Path) -> None:
    from refgames.storage.tensors import write_object

    write_object(files[RETURNED], {"coordinates": {}, "value": _vectors(photographs, model, device)})


def _vectors(photographs: Photographs, model: Path, device: str) -> Any:
    """Each feature is scaled to the mean 0 and the deviation 1 over the training images."""
    from refgames.captioning.corpus.images import ImageFolder
    from refgames.captioning.corpus.index import index_corpus
    from refgames.captioning.corpus.layouts import corpus_folder
    from refgames.captioning.corpus.scenes import draw_scenes
    from refgames.captioning.features import Encoder
    from refgames.captioning.models import check_kind
    from refgames.signalling.worlds import Vectors
    from refgames.storage.frames import read_parquet

    check_kind(model, "encoder")
    with tempfile.TemporaryDirectory() as scratch:
        source, index = Path(photographs.path or Path(scratch, "scenes")), Path(scratch, "index")
        if not photographs.path:
            held = round(photographs.scenes * photographs.dev_share)
            draw_scenes(photographs.scenes - held, held, source)
        index_corpus(source, 0.05, photographs.wanted, index, Path(scratch, "summary"), options=photographs.reading)
        images = read_parquet(index)
        with ImageFolder(corpus_folder(source)) as folder:
            features = Encoder(model, photographs.size, 1, device).features([*images["image"]], folder.load).numpy()
    training = features[(images["split"] == "train").to_numpy()]
    scaled = (features - training.mean(0)) / (training.std(0) + 1e-3 * training.std())  # some hardly vary
    return Vectors(scaled, held_out=(images["split"] != "train").to_numpy(), names=[*images["image"]])
