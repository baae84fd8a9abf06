"""Which of a corpus's files hold its captions. Light, since planning asks.

Tables are looked for in the folder and up to two levels below it, and images up to four. An image's name may lack its
folders or its suffix, and its accents match however a Mac has stored them. A folder may allow several readings. A
published corpus under its own file names then goes first, and next a `.csv` or `.tsv` table at the top. Two readings of
equal standing are refused.
"""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from itertools import count
from pathlib import Path
from typing import NamedTuple

from refgames.captioning.corpus.archives import archive_of
from refgames.captioning.corpus.forms import (
    Form,
    form_of,
    most,
    read_coco,
    read_texts,
    texts_beside,
    texts_by_image,
    texts_in,
)
from refgames.captioning.corpus.locating import DEPTH, ImageFiles, folders_of
from refgames.captioning.corpus.options import CorpusOptions
from refgames.runtime.errors import BadSetting, UserError
from refgames.storage.delimited import SPLIT_WORD, SPLITS, split_word_in

# Where archives of the known corpora put their text.
_TEXT_FOLDERS = ("annotations", "Flickr8k_text")
_TEXT_FILE = re.compile(r"[^.].*\.(txt|token|csv|tsv|psv|json|jsonl|jsonlines|ndjson|parquet)", re.IGNORECASE)
_DATA_FILE = re.compile(
    rf"{_TEXT_FILE.pattern}|[^.].*\.(lst|list|caption|zip|npy|npz|pkl|pickle|mat|pt|xlsx)|[^.]+", re.IGNORECASE
)
_ABOUT_IMAGES = re.compile("caption|meta|annot|descri|data|token", re.IGNORECASE)
_TABLES = (".csv", ".tsv")
# One Flickr corpus comes with its captions in several of these. The first that is there is taken.
_FLICKR_CAPTIONS = ("Flickr8k.token.txt", "results_20130124.token", "captions.txt", "results.csv",
                    "Flickr8k.lemma.token.txt")  # fmt: skip
_MOST_TEXT_FILES = 100  # a folder with more holds a file for each image, and none for the corpus
_TEXT_DEPTH = 2


class NoCaptionsError(BadSetting):
    pass


class Part(NamedTuple):
    path: Path
    split: str | None = None
    images: str = ""
    """The folder that its name suggests for its images, as `val2017` for `captions_val2017.json`."""


class Layout(NamedTuple):
    form: Form
    parts: list[Part]
    passed_over: Sequence[Path] = ()

    @property
    def files(self) -> list[Path]:
        if self.form is read_texts:
            return [file for part in self.parts for texts in texts_by_image(part.path).values() for file in texts]
        return [*dict.fromkeys(archive_of(part.path) or part.path for part in self.parts)]


def corpus_folder(source: Path) -> Path:
    """`source` is a corpus's folder, or its file of captions."""
    if not source.is_file():
        return source
    return source.parent.parent if source.parent.name in _TEXT_FOLDERS else source.parent


def find_layout(source: Path, root: Path, options: CorpusOptions, images: ImageFiles) -> Layout:
    """`source` is the corpus's folder, or a file or a folder of its captions."""
    if source.is_file():
        return _reading_of(source, root, options, images)
    found, refusals = _readings(source, options, images, plainly=True)
    if not (plainly_found := bool(found)):
        found, refusals = _readings(source, options, images)
    if not found:
        # Captions that could not be read must not pass for no captions.
        names = (file.stem for file in other_files(source, ()))
        may_be_captions = options.image_column or options.caption_column or any(map(_ABOUT_IMAGES.search, names))
        raise (BadSetting if may_be_captions else NoCaptionsError)(
            f"corpus.path: {source} holds no corpus: it needs COCO's annotations folder, a table or JSON with `image` "
            f"and `caption`, Flickr's token lines, or a text file for each image"
            + "".join(f". {refusal}" for refusal in list(refusals.values())[:3])
        )
    first_rank = min(_rank(source, layout) for layout in found)
    chosen = [layout for layout in found if _rank(source, layout) == first_rank]
    flickr = [layout for name in _FLICKR_CAPTIONS for layout in chosen if layout.parts[0].path.name == name]
    chosen = [layout for layout in chosen if layout not in flickr[1:]]
    if not plainly_found:  # some of these may have such a form by chance
        chosen = [layout for layout in chosen if "caption" in layout.parts[0].path.name.lower()] or chosen
    if len(chosen) > 1:
        choices = ", ".join(str(layout.files[0]) for layout in chosen)
        raise BadSetting(f"corpus.path: {source} holds several corpora: set corpus.table to one of {choices}")
    others = [layout.files[0] for layout in found if layout is not chosen[0]]
    others += [file for file in refusals if "caption" in file.name.lower()]
    return chosen[0]._replace(passed_over=others)


def deciding_files(source: Path, *named: Path) -> list[str]:
    """The folders and files from which a reading follows. `named` are those that its options name."""
    tops = [top for top in (corpus_folder(source), *named) if top.is_dir()]
    folders = [folder for top in tops for folder in folders_of(top, DEPTH)]
    texts = (entry.path for folder in folders for entry in os.scandir(folder) if _DATA_FILE.fullmatch(entry.name))
    return sorted({*map(str, (source, *named, *folders)), *texts})


def other_files(root: Path, taken: Collection[Path]) -> list[Path]:
    """The unread files that may be lists of images. A folder with very many holds a file for each image."""
    found, read = [], set(taken)
    for folder in folders_of(root, DEPTH):
        names = (entry.name for entry in os.scandir(folder) if entry.is_file() and not entry.name.endswith(".zip"))
        unread = sorted({folder / name for name in names if _DATA_FILE.fullmatch(name)} - read)
        found += unread if len(unread) <= _MOST_TEXT_FILES or folder == root else []
    return found


def _reading_of(file: Path, root: Path, options: CorpusOptions, images: ImageFiles) -> Layout:
    """A file stands for itself, unless its form spreads a corpus over several."""
    is_of_an_image = file.suffix.lower() not in _TABLES and file.stem in images
    if options.table or is_of_an_image or file.suffix == ".zip" or form_of(file, options) is read_coco:
        for layout in _readings(root, options, images)[0]:
            if file in layout.files and (layout.parts[1:] or not options.table or is_of_an_image):
                return layout
    return Layout(form_of(file, options), [Part(file)])


def _readings(
    root: Path, options: CorpusOptions, images: ImageFiles, plainly: bool = False
) -> tuple[list[Layout], dict[Path, Exception]]:
    """Every way to read the folder as a corpus, and why its other text files are none."""
    beside, is_usual, apart, siblings = [], False, defaultdict(list), defaultdict(list)
    names: dict[object, set[tuple[str, ...]]] = defaultdict(set)
    classes = {part for folder in {path.rpartition("/")[0] for path in images.paths} for part in folder.split("/")}
    for folder in folders_of(root, DEPTH):
        next_to_images, texts, parts = texts_beside(folder), texts_in(folder), folder.relative_to(root).parts
        if any(next_to_images.values()):
            beside.append(folder)
            is_usual |= most(bool, next_to_images.values())
        elif not next_to_images and most(images.__contains__, texts):
            # Folders of one kind of text, as for each class, share no name. Those of two languages share all.
            named = {(*filter(classes.__contains__, parts), name) for name in texts}
            top = next((part for part in parts if not SPLIT_WORD.fullmatch(part)), "")
            kind = next(key for key in ((top, number) for number in count()) if not named & names[key])
            apart[kind].append(folder)
            names[kind] |= named
            continue
        files = _own_files(folder, next_to_images) if len(parts) <= _TEXT_DEPTH else []
        for file in files if len(files) <= _MOST_TEXT_FILES or folder == root else ():
            # Files whose paths differ only in a split's name, or a shard's number, are one corpus.
            key = SPLIT_WORD.sub(lambda word: "*" + word[0].removeprefix(word[1]), str(file.relative_to(root)))
            siblings[re.sub(r"\d+-of-\d+", "", key)].append(file)

    found = [_layout(read_texts, root, folders) for folders in apart.values() if not plainly]
    for archive in sorted(root.glob("annotations_trainval20??.zip")):
        members = [f"annotations/captions_{split}{archive.stem[-4:]}.json" for split in ("train", "val")]
        if not all((root / name).is_file() for name in members):
            found.append(_layout(read_coco, archive, [archive / name for name in members]))
    if is_usual:
        found.append(_layout(read_texts, root, beside))
    refusals: dict[Path, Exception] = {}
    for files in siblings.values():
        for file in files:
            try:  # One file tells the form of all, and the reader refuses any that lacks it.
                found.append(_layout(form_of(file, options, plainly), root, files))
                break
            except (UserError, OSError) as refusal:
                refusals[file] = refusal
    return found, refusals


def _own_files(folder: Path, images: Collection[str]) -> list[Path]:
    """The text files that are not about a single image."""
    taken = {*images, *(name.rpartition(".")[0] for name in images)}
    texts = (file for file in folder.iterdir() if _TEXT_FILE.fullmatch(file.name))
    files = sorted(file for file in texts if file.stem not in taken or file.suffix.lower() in _TABLES)
    for file in files:
        if not file.exists():  # or the files that are left would pass for the whole corpus
            raise BadSetting(f"corpus.path: {file} is a link that leads nowhere: mend it, or remove it")
    return [file for file in files if file.is_file()]


def _rank(root: Path, layout: Layout) -> int:
    """A published corpus under its own names goes before a table at the top, and that before all else."""
    file = layout.parts[0].path
    is_coco = len(layout.parts) > 1 and re.fullmatch(r"captions_train20\d\d\.json", file.name)
    if (is_coco or file.name in _FLICKR_CAPTIONS or file.match("dataset*.json")) and (
        archive_of(file) or corpus_folder(file) == root
    ):
        return 0
    return 1 if file.parent == root and len(layout.parts) == 1 and file.suffix.lower() in _TABLES else 2


def _part(root: Path, path: Path) -> Part:
    relative = path.relative_to(root)
    found = split_word_in(relative.as_posix())
    split, word = (SPLITS[found[1].lower()], found[0]) if found else (None, "")
    folder = relative if path.is_dir() else relative.parent
    return Part(path, split, folder.as_posix() if path.is_dir() or word in folder.parts else word)


def _layout(form: Form, root: Path, paths: list[Path]) -> Layout:
    """Training first. A test file, which often has no captions, is left alone where there is a development one."""
    parts = [_part(root, path) for path in paths]
    splits = {part.split for part in parts}
    if len(splits) == 1:
        parts = [part._replace(split=None) for part in parts]
    elif "dev" in splits:
        parts = [part for part in parts if part.split != "test" and "trainval" not in part.path.stem]
    return Layout(form, sorted(parts, key=lambda part: part.split != "train"))
