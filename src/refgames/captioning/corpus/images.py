"""Images as the models take them: upright, and in 8-bit RGB.

An image is turned upright by its EXIF tag, and what is transparent becomes white. Faulty metadata is passed over. A
grey image with more than 8 bits, or with fractions, does not say which level is white. We take 1, 255 or 65,535 where
that fits, and else its brightest level, less any few stray pixels. A colour image with fractions, or with 12 bits that
are stored as 16, is left out by name: convert it to 8 bits.
"""

import io
import struct
import zipfile
import zlib
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image

from refgames.captioning.corpus.archives import Archives

MAX_MEGAPIXELS = 150
_TOO_LARGE = f"over {MAX_MEGAPIXELS} megapixels"
_PNG_START = b"\x89PNG\r\n\x1a\n"
_PNG_CHUNKS_KEPT = (b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"IEND")
_JPEG_START = b"\xff\xd8"
_JPEG_METADATA = {*range(0xE1, 0xEE), 0xEF}  # the application segments, but for the two that say how colours are coded
_JPEG_SCAN = 0xDA
_EXIF = {b"eXIf", 0xE1}
_STRAY_PIXELS = 0.001  # the share at either end that does not set a deep image's range
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_FAULTS = (OSError, SyntaxError, ValueError, TypeError, struct.error, zlib.error)


class UnusableError(OSError):
    """Its message says why."""


def upright_rgb(picture: Image.Image) -> Image.Image:
    """The picture turned upright, in RGB, with white behind what is transparent."""
    picture.load()  # which turns a TIFF by itself, and drops its tag
    # Pillow's own turning also writes the other EXIF fields again, and fails on any that is faulty.
    with suppress(KeyError, *_FAULTS):
        picture = picture.transpose(_TURNS[int(picture.getexif()[ExifTags.Base.Orientation])])
    if picture.mode.startswith(("I", "F")):
        picture = _eight_bits(picture)
    if picture.has_transparency_data:
        picture = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture.convert("RGBA"))
    return picture.convert("RGB")


class ImageFolder(Archives):
    def __init__(self, root: Path) -> None:
        super().__init__()
        self.root = root

    def load(self, image: str) -> Image.Image:
        """Raises OSError if it cannot be read."""
        try:
            content = self.read(self.root / image)
            with suppress(*_FAULTS):
                return _decode(content)
            with suppress(*_FAULTS):
                return _decode(_without_metadata(content, _EXIF))  # which says what is upright
            return _decode(_without_metadata(content, ()))
        except Image.DecompressionBombError:
            raise UnusableError(_TOO_LARGE) from None
        except (zipfile.BadZipFile, *_FAULTS[1:]) as error:
            raise OSError(error) from error


def _decode(content: bytes) -> Image.Image:
    picture = Image.open(io.BytesIO(content))
    if picture.width * picture.height > MAX_MEGAPIXELS * 1e6:
        raise UnusableError(_TOO_LARGE)
    # Of deep colours, Pillow keeps the upper 8 of 16 bits.
    is_deep = picture.mode.startswith("RGB") and ";16" in str(picture.tile)
    converted = upright_rgb(picture)
    if is_deep and np.quantile(np.asarray(converted), 1 - _STRAY_PIXELS) < 64:
        raise UnusableError(
            "its colours fill at most 14 of their 16 bits, and would be nearly black: convert it to 8 bits"
        )
    return converted


def _without_metadata(content: bytes, spared: Collection[object]) -> bytes:
    """Pillow refuses a whole PNG or JPEG for one faulty comment, colour profile or EXIF field."""
    if content.startswith(_PNG_START):
        kept, start = [_PNG_START], len(_PNG_START)
        while start < len(content):
            stop = start + 12 + int.from_bytes(content[start : start + 4])
            if content[start + 4 : start + 8] in (*_PNG_CHUNKS_KEPT, *spared):
                kept.append(content[start:stop])
            start = stop
        return b"".join(kept)
    if content.startswith(_JPEG_START):
        kept, start = [_JPEG_START], len(_JPEG_START)
        while start + 1 < len(content) and (kind := content[start + 1]) != _JPEG_SCAN:
            stop = start + 2 + int.from_bytes(content[start + 2 : start + 4])
            if kind not in _JPEG_METADATA or kind in spared:
                kept.append(content[start:stop])
            start = stop
        return b"".join([*kept, content[start:]])
    return content


def _eight_bits(picture: Image.Image) -> Image.Image:
    """Such a file does not say which level is white. It is 1, 255 or 65,535 where that fits, and else the brightest."""
    levels = np.asarray(picture, np.float64)
    ordered = np.sort(np.append(levels[np.isfinite(levels)], 0))
    stray = int(_STRAY_PIXELS * len(ordered))
    black, brightest = min(ordered[stray], 0), ordered[-1 - stray] or ordered[-1] or 1
    white = next((usual for usual in (1, 255, 65_535) if usual / 4 <= brightest <= usual), max(brightest, 0))
    shares = np.nan_to_num((levels - black) / (white - black)).clip(0, 1)
    return Image.fromarray((255 * shares).round().astype(np.uint8))
