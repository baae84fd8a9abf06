"""A corpus as the objects of a signalling game: each image is its pixels, or its features by a frozen ResNet."""

import tempfile
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from refgames.captioning.corpus.options import CorpusOptions
from refgames.captioning.corpus.reading import Wanted
from refgames.captioning.models import cached_model, check_kind
from refgames.captioning.sources import own_corpus, pretrained
from refgames.config.sections import Count, Location, Share
from refgames.jobs.job import AFTER, Job
from refgames.runtime.progress import progress
from refgames.study.declarations import Input, Setup, Source
from refgames.study.running import RETURNED


class Photographs(Source, CorpusOptions):
    """Its images become `Vectors`, or with `pixels`, `Images`. The development images are held out.

    In a corpus without a split, the development images are the share `dev_share`, by default a fifth. `encoder` names
    the ResNet, by default `timm/resnet18.a1_in1k`, and `size` is the side of its images, by default 224 pixels. Each
    feature is scaled to the mean 0 and the standard deviation 1 over the training images. `images.names` has the
    objects' file names.

    With `pixels`, the scaled images stay on the disk, at 3 × size² bytes each.
    """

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
    pixels: bool = False
    """Whether agents see the images themselves, and no encoder is used."""

    @property
    def wanted(self) -> Wanted:
        return Wanted(self.dev_share, captions=False)

    def input(self, name: str, setup: Setup) -> Input:
        count = 125_000 if self.path else self.scenes  # a corpus need not be on disk while planning
        corpus = own_corpus(self.path, self, self.wanted) if self.path else Input()
        encoder = Input() if self.pixels else pretrained(self.encoder, setup)
        job = Job(
            setup.rules.format(step=name),
            "",
            "refgames.captioning.photographs:store",
            {RETURNED: f"{setup.work}/{name}{{key}}.pt"},
            {"photographs": self},
            {"model": encoder.files, AFTER: corpus.files},
            readings=[*filter(None, [corpus.reading])],
            movable=tuple(filter(None, [corpus.path, encoder.path])),
            threads=setup.threads,
            memory_mb=3000 + count / 25,
            seconds=8 + count * (self.size / 224) ** 2 / 20,
            gpu_speedup=1 if self.pixels else 8,
            disk_mb=count * (3e-6 * self.size**2 if self.pixels else 0.002),
        )
        return Input([job[RETURNED]], load=_stored)

    def in_small(self) -> dict[str, Any]:
        size = self.size if self.pixels else 32  # a user's network may fit no other
        return {"scenes": 150, "dev_share": 0.5, "size": size, "encoder": self.encoder, "pixels": self.pixels}

    def load(self, cache: str | Path = "cache", device: str = "cpu") -> Any:
        """Loads it for use without the workflow. The encoder is downloaded if the cache lacks it."""
        return _objects(self, None if self.pixels else cached_model(self.encoder, Path(cache)), device, Path(cache))


def store(photographs: Photographs, model: Path | None = None, device: str = "cpu", **files: Path) -> None:
    from refgames.storage.tensors import write_object

    objects = _objects(photographs, model, device, files[RETURNED].parent)
    write_object(files[RETURNED], {"coordinates": {}, "value": objects})


def _stored(files: list[Path], device: str) -> Any:
    from refgames.storage.tensors import read_object

    return read_object(files[0], mapped=True)["value"]


def _objects(photographs: Photographs, model: Path | None, device: str, room: Path) -> Any:
    """Pixels lie in a nameless file in `room`. Features get the mean 0 and the deviation 1 over the training images."""
    import numpy as np
    import torch
    from PIL import ImageOps

    from refgames.captioning.corpus.images import ImageFolder
    from refgames.captioning.corpus.index import index_corpus
    from refgames.captioning.corpus.layouts import corpus_folder
    from refgames.captioning.corpus.scenes import draw_scenes
    from refgames.captioning.features import Encoder
    from refgames.signalling.worlds import Images, Vectors
    from refgames.storage.frames import read_parquet

    if model:
        check_kind(model, "encoder")
    with tempfile.TemporaryDirectory() as scratch:
        source, index = Path(photographs.path or Path(scratch, "scenes")), Path(scratch, "index")
        if not photographs.path:
            held = round(photographs.scenes * photographs.dev_share)
            draw_scenes(photographs.scenes - held, held, source)
        index_corpus(source, 0.05, photographs.wanted, index, Path(scratch, "summary"), options=photographs.reading)
        images, size = read_parquet(index), photographs.size
        names, held_out = [*images["image"]], (images["split"] != "train").to_numpy()
        with ImageFolder(corpus_folder(source)) as folder:
            if not model:
                room.mkdir(parents=True, exist_ok=True)
                with tempfile.TemporaryFile(dir=room) as file:
                    for name in progress(names, "images scaled"):
                        file.write(
                            np.asarray(ImageOps.fit(folder.load(name), (size, size))).transpose(2, 0, 1).tobytes()
                        )
                    pixels = np.memmap(file, np.uint8, shape=(len(names), 3, size, size))
                return Images(torch.from_numpy(pixels), names, held_out=held_out)
            features = Encoder(model, size, 1, device).features(names, folder.load).numpy()
    training = features[~held_out]
    scaled = (features - training.mean(0)) / (training.std(0) + 1e-3 * training.std())  # some hardly vary
    return Vectors(scaled, held_out=held_out, names=names)
