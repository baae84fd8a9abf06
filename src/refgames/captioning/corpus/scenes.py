"""Scenes of coloured shapes, after ShapeWorld (Kuhnle and Copestake, 2017), written as a COCO folder."""

import json
from pathlib import Path
from random import Random
from typing import NamedTuple

from PIL import Image, ImageDraw

from refgames.storage.files import write_text

_SIDE = 128
_COLOURS = {
    "red": "#e02020", "green": "#20b030", "blue": "#2848f0", "yellow": "#f5e020",
    "purple": "#9a30c8", "orange": "#ff8c10", "white": "#ffffff", "cyan": "#20e0e8",
}  # fmt: skip
_RADII = {"small": 17, "large": 28}
_SHAPES = ("circle", "square", "triangle", "cross")
_OPENINGS = ("", "there is ", "a picture of ", "i see ")
_CAPTIONS_EACH = 5


class _Thing(NamedTuple):
    size: str
    colour: str
    shape: str
    x: int
    y: int


def draw_scenes(train: int, dev: int, folder: Path) -> None:
    for split, name, count in (("train", "train2017", train), ("dev", "val2017", dev)):
        (folder / name).mkdir(parents=True, exist_ok=True)
        images, annotations = [], []
        for number in range(count):
            random = Random(f"{split} {number}")
            things = _arrange(random)
            images.append({"id": number, "file_name": f"{number:06d}.png"})
            _draw(things).save(folder / name / f"{number:06d}.png")
            annotations += [{"image_id": number, "caption": _caption(things, random)} for _ in range(_CAPTIONS_EACH)]
        write_text(
            folder / f"annotations/captions_{name}.json", json.dumps({"images": images, "annotations": annotations})
        )


def scene(seed: str) -> Image.Image:
    return _draw(_arrange(Random(seed)))


def _arrange(random: Random) -> list[_Thing]:
    """Three things of different colours, each in a quarter of its own."""
    things = []
    for quarter, colour in zip(random.sample(range(4), 3), random.sample(list(_COLOURS), 3), strict=True):
        size = random.choice(list(_RADII))
        play = _SIDE // 4 - _RADII[size]
        x, y = (_SIDE // 4 + half * _SIDE // 2 + random.randint(-play, play) for half in divmod(quarter, 2))
        things.append(_Thing(size, colour, random.choice(_SHAPES), x, y))
    return things


def _draw(things: list[_Thing]) -> Image.Image:
    image = Image.new("RGB", (_SIDE, _SIDE), "#202020")
    pen = ImageDraw.Draw(image)
    for size, colour, shape, x, y in things:
        reach, fill = _RADII[size], _COLOURS[colour]
        if shape == "circle":
            pen.circle((x, y), reach, fill)
        elif shape == "cross":
            pen.line((x - reach, y, x + reach, y), fill, reach * 2 // 3)
            pen.line((x, y - reach, x, y + reach), fill, reach * 2 // 3)
        else:
            pen.regular_polygon((x, y, reach), 4 if shape == "square" else 3, fill=fill)
    return image


def _caption(things: list[_Thing], random: Random) -> str:
    """It mentions only part of the scene, so that re-ranking has work to do."""
    mentioned = random.sample(things, random.choice((1, 2)))
    return random.choice(_OPENINGS) + " and ".join(_phrase(thing, random) for thing in mentioned)


def _phrase(thing: _Thing, random: Random) -> str:
    size = f"{thing.size} " if random.random() < 0.25 else ""
    words = f"{size}{thing.colour} {thing.shape if random.random() < 0.8 else 'shape'}"
    return f"{'an' if words[0] in 'aeiou' else 'a'} {words}"
