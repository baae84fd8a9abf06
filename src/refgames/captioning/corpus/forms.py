"""The forms in which captions are kept: how each is told from the others, and a reader of its rows.

Captions are recognised by their form, in any file with a usual suffix:

- A table, as text or Parquet: A column for the image and one for the caption. Names such as `file_name`, `text` or
  `title` serve too, and so does a table without a header. Give an image a row for each caption, or a list of them in a
  cell, or number the columns `caption_1`, `caption_2`. As in: Flickr30k's `results.csv`; a Hugging Face image folder's
  `metadata.csv`; open_clip; ROCO.
- JSON objects: `{"file_name": "dog.jpg", "text": "A dog."}`, one a line or in a list; or `{"dog.jpg": ["A dog."]}`. As
  in: A Hugging Face image folder's `metadata.jsonl`.
- Token lines: `dog.jpg#0` or `dog.jpg#zhc#0`, a tab, and the caption. As in: `Flickr8k.token.txt`.
- COCO's: JSON with `images` and `annotations`. COCO's own three zip files need no unpacking. As in: COCO 2014 and 2017;
  VizWiz.
- Karpathy's: JSON with `images`, each with its `sentences` and `split`. `restval` is training data. As in:
  `dataset_coco.json`.
- A text file for each image: `dog.txt` beside `dog.jpg`, or in a folder of its own. Each line is one caption. As in:
  Tools for fine-tuning; CUB.
- No captions: Images alone. That will do if every seat is pretrained or a plug-in. Without a split, all are played on,
  and they are near each other by their features alone.
"""

import json
import re
import zipfile
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from refgames.captioning.corpus.archives import Archives
from refgames.captioning.corpus.columns import EXPECTED, IMAGE_FILE, is_header
from refgames.captioning.corpus.options import CorpusOptions
from refgames.runtime.errors import UserError
from refgames.storage.delimited import (
    Record,
    cells_of,
    find_header,
    plain_name,
    read_lines,
    read_objects,
    read_rows,
    records_of,
)

TEXT_OF_AN_IMAGE = re.compile(r"([^.].*)\.(txt|caption)", re.IGNORECASE)
_TOKEN_LINE = re.compile(r"\s*([^\t]+?)(?:#[^\W\d]\w*)?#\d+(?:\s+([^\t]*))?")
_PROSE = re.compile(r"[^\W\d],? +[^\W\d]|[^\0-\u024f]")  # several words, or a script without spaces
_HAS_A_NUMBER = re.compile(r"\S*\d\S*")
_LABEL = re.compile(r"[\d\s.,e+-]*\d\s*")
_BYTES_LOOKED_AT = 200_000

Form = Callable[[Path], Iterator[Record]]
"""A form is its reader."""


def most(holds: Callable[[Any], object], items: Collection[Any]) -> bool:
    """Whether it holds for over half of the items."""
    return 2 * sum(bool(holds(item)) for item in items) > len(items)


def form_of(file: Path, options: CorpusOptions, plainly: bool = False) -> Form:
    """By the file's two ends, since COCO's captions follow megabytes about its images. Raises if it has none.

    `plainly` leaves out the forms that a file may have by chance, or as a copy of the captions.
    """
    with file.open("rb") as content:
        start = content.read(_BYTES_LOOKED_AT).decode("utf-8-sig", "replace")
        content.seek(max(0, file.stat().st_size - _BYTES_LOOKED_AT))
        end = content.read().decode("utf-8", "replace")
    fits = partial(is_header, options=options, plainly=plainly)
    if start.startswith("PAR1") and not plainly:
        return _parquet_form(file, fits)
    if re.match(r'\s*(\[\s*)?\{\s*"', start):
        return _json_form(file, re.findall(r'"([^"\\]+)"\s*:', start + end), fits)
    lines = [line.rstrip() for line in start.splitlines() if line.strip()][:10]
    if most(_TOKEN_LINE.match, lines) and _TOKEN_LINE.fullmatch(lines[0]):
        return read_token_lines
    bare = None
    try:
        # The reader refuses a stray byte by its cause. Text with zeros is UTF-16, whose header would not be found.
        find_header(file, read_lines(file) if "\0" in start else iter(start.splitlines()), fits, EXPECTED)
    except UserError:
        if plainly or not (lines and (bare := _without_a_header(file, lines, options))):
            raise
    return partial(read_rows, is_header=fits, expected=EXPECTED, bare=bare)


def _without_a_header(file: Path, lines: list[str], options: CorpusOptions) -> tuple[str, list[str]] | None:
    """The separator, and names for the columns. Those that are not plain from their cells go by their numbers."""
    for separator in "\t;|,":
        rows = [[cell.strip() for cell in cells_of(line.strip(), separator)] for line in lines]
        columns = {str(at + 1): [row[at] for row in rows if row[at:]] for at in range(len(rows[0]))}
        numbered = [name for name, cells in columns.items() if all(map(_HAS_A_NUMBER.fullmatch, cells))]
        is_id = separator == "\t" and "1" in numbered
        images = [name for name, cells in columns.items() if all(map(IMAGE_FILE.fullmatch, cells))] or ["1"] * is_id
        if options.image_column in columns:
            images = [options.image_column]
        texts = [name for name, cells in columns.items() if most(_PROSE.search, cells) and name not in images[:1]]
        if (
            is_id
            and texts
            and numbered[1:]
            and not (options.image_column or IMAGE_FILE.fullmatch(columns[images[0]][0]))
        ):
            raise UserError(
                f"{file} has no header, and column {' or '.join(numbered)} could name images: set corpus.image_column"
            )
        if not images or not (texts or options.caption_column) or not columns.get("2"):
            continue
        if texts[1:] and not options.caption_column:
            mend = "set corpus.caption_column, or put quotes around a caption that holds the separator"
            raise UserError(f"{file} has no header, and the captions could be in column {' or '.join(texts)}: {mend}")
        named = {} if options.image_column else {images[0]: "image"}
        named |= {} if options.caption_column else {texts[0]: "caption"}
        return separator, [named.get(name, name) for name in columns]
    return None


def _json_form(file: Path, keys: list[str], fits: Callable[[list[str]], bool]) -> Form:
    if {"images", "sentences"} <= set(keys):
        return read_karpathy
    if {"images", "annotations"} & set(keys) and {"image_id", "caption"} <= set(keys):
        return read_coco
    names = [name for name in dict.fromkeys(map(plain_name, keys)) if not name.isdecimal()]
    if keys and (IMAGE_FILE.fullmatch(keys[0]) or fits(names) or {"columns", "data"} <= {*names}):
        return partial(read_objects, by_keys=_by_image)
    raise UserError(
        f"{file} is in neither COCO's form nor Karpathy's, and lacks {EXPECTED}. It has {', '.join(names[:30])}"
    )


def _by_image(value: dict[str, Any]) -> dict[str, Any] | None:
    """One object from each image's name to its captions."""
    if not IMAGE_FILE.fullmatch(next(iter(value))):
        return None
    return {
        name: (held if isinstance(held, dict) else {"caption": held}) | {"image": name} for name, held in value.items()
    }


def _parquet_form(file: Path, fits: Callable[[list[str]], bool]) -> Form:
    import pyarrow.parquet as pq  # which planning can do without otherwise

    with _expecting(file, "a Parquet file"):
        names = [*map(plain_name, pq.read_schema(file).names)]
    if not fits(names):
        raise UserError(f"{file} lacks {EXPECTED}. It has {', '.join(names[:30])}")
    return lambda path: records_of(pq.ParquetFile(path).read().to_pydict(), str(path))


def read_token_lines(file: Path) -> Iterator[Record]:
    for number, line in enumerate(read_lines(file), 1):
        if found := _TOKEN_LINE.fullmatch(line.rstrip()):
            yield Record(f"line {number}", {"image": found[1], "caption": [found[2] or ""]})
        elif line.strip():
            expected = "an image's name, #0 to #4, a tab, and a caption with no tab"
            raise UserError(f"{file}, line {number}: expected {expected}")


def read_coco(file: Path) -> Iterator[Record]:
    with _expecting(file, "a COCO captions file"), Archives() as archives:
        content = json.loads(archives.read(file))
        captions: dict[Any, list[str]] = defaultdict(list)
        for annotation in content["annotations"]:
            said = annotation["caption"]
            captions[annotation["image_id"]] += said if isinstance(said, list) else [said or ""]
        names: dict[Any, str] = {}
        for listed in content["images"]:
            if names.setdefault(listed["id"], listed["file_name"]) != listed["file_name"]:
                raise UserError(
                    f"{file}: both {names[listed['id']]} and {listed['file_name']} have the id {listed['id']}"
                )
            yield _with_others(
                f"image {listed['id']}", listed["file_name"], captions[listed["id"]], listed, "file_name"
            )


def read_karpathy(file: Path) -> Iterator[Record]:
    """Only his COCO file names a folder for each image."""
    with _expecting(file, "a split file in Karpathy's form"):
        for listed in json.loads(file.read_bytes())["images"]:
            image = "/".join(filter(None, (listed.get("filepath"), listed["filename"])))
            captions = [sentence["raw"] or "" for sentence in listed["sentences"]]
            yield _with_others(
                f"image {listed['filename']}", image, captions, listed, "filepath", "filename", "sentences"
            )


def _with_others(place: str, image: str, captions: list[str], item: dict[str, Any], *taken: str) -> Record:
    others = {plain_name(key): cell for key, cell in item.items() if key not in taken}
    return Record(place, others | {"image": image, "caption": captions})


def read_texts(folder: Path) -> Iterator[Record]:
    """Each line of `p0.txt` is a caption of `p0.jpg`."""
    for image, texts in texts_by_image(folder).items():
        if len(texts) > 1:
            raise UserError(f"both {texts[0]} and {texts[1]} could hold the captions of {image}: move one kind away")
        lines = [line for text in texts for line in read_lines(text) if line.strip()]
        if lines and all(map(_LABEL.fullmatch, lines)):
            raise UserError(f"{texts[0]} holds the boxes of a detector or other numbers, and no caption")
        yield Record(image, {"image": image, "caption": lines})


def texts_by_image(folder: Path) -> dict[str, list[Path]]:
    """The texts of a folder without images are about those of another folder."""
    return texts_beside(folder) or texts_in(folder)


def texts_in(folder: Path) -> dict[str, list[Path]]:
    """The folder's text files, by their names without the suffix."""
    texts: dict[str, list[Path]] = {}
    for found in filter(None, map(TEXT_OF_AN_IMAGE.fullmatch, sorted(file.name for file in folder.iterdir()))):
        texts.setdefault(found[1], []).append(folder / found[0])
    return texts


def texts_beside(folder: Path) -> dict[str, list[Path]]:
    """For each image in a folder, the text files of its name."""
    texts, images = texts_in(folder), map(IMAGE_FILE.fullmatch, sorted(file.name for file in folder.iterdir()))
    return {found[0]: texts.get(found[1], []) + texts.get(found[0], []) for found in images if found}


@contextmanager
def _expecting(file: Path, form: str) -> Iterator[None]:
    try:
        yield
    except KeyError as error:
        raise UserError(f"{file} is not {form}: it lacks {error}") from None
    except (ValueError, TypeError, AttributeError, FileNotFoundError, zipfile.BadZipFile) as error:
        raise UserError(f"{file} is not {form}: {error}") from None
