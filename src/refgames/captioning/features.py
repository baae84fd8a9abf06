"""Pooled features of a frozen ResNet.

An image is scaled until its shorter side has `images.size` / `images.crop_pct` pixels, rounded down, and the ResNet
sees the central square of `images.size` pixels. The default `crop_pct` of 1 keeps the whole shorter side, as in our
reference results. Set it to 0.95 to prepare images as timm, the library of these ResNets, does.
"""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torchvision
from PIL.Image import Image
from safetensors.torch import load_file
from torchvision.transforms import v2

from refgames.captioning.corpus.images import ImageFolder
from refgames.captioning.models import check_kind
from refgames.runtime.errors import UserError
from refgames.runtime.progress import progress
from refgames.storage.frames import read_parquet
from refgames.storage.tensors import write_tensors


def extract_features(
    root: Path,
    corpus: Path,
    model: Path,
    size: int,
    shard: int,
    shards: int,
    features: Path,
    device: str = "cpu",
    crop_pct: float = 1,
) -> None:
    """Encode one of `shards` consecutive parts of the corpus."""
    images = np.array_split(read_parquet(corpus)["image"].to_numpy(), shards)[shard]
    with ImageFolder(root) as folder:
        pooled = Encoder(model, size, crop_pct, device).features(list(images), folder.load)
    write_tensors(features, {"features": pooled})


def try_encoder(name: str, folder: Path) -> None:
    check_kind(folder, "encoder")
    Encoder(folder, 32, 1)


class Encoder:
    """A ResNet saved by timm, whose weights have torchvision's names, with the transform that it expects."""

    def __init__(self, folder: Path, size: int, crop_pct: float, device: str = "cpu") -> None:
        config = json.loads((folder / "config.json").read_bytes())
        try:
            resnet = torchvision.models.get_model(config["architecture"])
            resnet.load_state_dict(load_file(folder / "model.safetensors"))
            self.width, training = resnet.fc.in_features, config["pretrained_cfg"]
        except (KeyError, ValueError, RuntimeError, AttributeError) as error:
            raise UserError(f"{folder} is not a ResNet in timm's format, as timm/resnet50.a1_in1k is") from error
        resnet.fc = torch.nn.Identity()
        self.resnet, self.device = resnet.eval().to(device=device, memory_format=torch.channels_last), device
        # A CPU is fastest on about as many pixels as fit its cache.
        self.batch_size = max(8, 8 * 224**2 // size**2) if device == "cpu" else 128
        steps = [
            # Rounded down, as in timm's evaluation transform.
            v2.Resize(int(size / crop_pct), v2.InterpolationMode(training["interpolation"])),
            v2.CenterCrop(size),
            v2.ToImage(),
            v2.ToDtype(torch.float32, scale=True),
            v2.Normalize(training["mean"], training["std"]),
        ]
        self.prepare = v2.Compose(steps)

    @torch.no_grad()
    def features(self, images: Sequence[Any], load: Callable[[Any], Image]) -> torch.Tensor:
        pooled, size = torch.empty(len(images), self.width), self.batch_size
        for start in progress(range(0, len(images), size), "batches of images"):
            batch = torch.stack([self.prepare(load(image)) for image in images[start : start + size]])
            pooled[start : start + size] = self.resnet(batch.to(self.device, memory_format=torch.channels_last))
        return pooled
