"""A corpus's images, each with its captions and its split, and an account of how they were read."""

import os
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from refgames.captioning.corpus import splits
from refgames.captioning.corpus.archives import holders
from refgames.captioning.corpus.columns import Columns, Entry, entries_of
from refgames.captioning.corpus.layouts import (
    Layout,
    NoCaptionsError,
    Part,
    corpus_folder,
    deciding_files,
    find_layout,
    other_files,
)
from refgames.captioning.corpus.locating import ImageFiles
from refgames.captioning.corpus.options import CorpusOptions
from refgames.jobs.fingerprint import code_hashes
from refgames.runtime.errors import BadSetting, UserError, harmless
from refgames.storage.delimited import records_of
from refgames.storage.digests import Selection, remembered


class Wanted(NamedTuple):
    """What a study needs of a corpus."""

    dev_share: float = 0.2
    split_seed: int = 0
    only_dev: bool = False
    """Whether its agents are trained elsewhere."""
    captions: bool = True
    """Without them, a folder of images will do."""
    trains: bool = True
    """If not, all the images of such a folder are played on."""


class Corpus(NamedTuple):
    entries: list[Entry]
    """Of training and development. Test images serve for development where there are no others."""
    files: list[Path]
    """All that was read, but for the images."""
    reading: list[str]
    has_captions: bool


def read(source: Path, options: CorpusOptions, wanted: Wanted, table: Any = None) -> Corpus:
    """`table` may be a DataFrame or a dict of lists, in the place of a file of captions."""
    if not source.exists():
        raise BadSetting(f"corpus.path: there is no folder {source}: put the corpus there, or name its folder")
    root = corpus_folder(source)
    images = ImageFiles(root, _named(root, options, "images") or root)
    layout = None
    if table is not None:
        layout = Layout(lambda _: records_of(table, "the table"), [Part(Path("the table"))])
    else:
        try:
            layout = find_layout(_named(root, options, "table") or source, root, options, images)
        except NoCaptionsError:
            if wanted.captions or not images.paths:
                raise
    if layout:
        entries, columns = _entries(layout, images, options, wanted)
        files, parts = layout.files, [str(part.path) for part in layout.parts]
        reading = [f"Read {', '.join(parts[:3])}{f' and {len(parts) - 3} more' * (len(parts) > 3)}.", str(columns)]
        reading += [f"Not read: {table}. To take it instead, set corpus.table." for table in layout.passed_over]
    else:
        entries, files = [Entry(path, None, []) for path in images.paths], []
        reading = [f"Read the images in {source}, which has no captions in a known form."]
        reading += [f"Not read: {other}." for other in other_files(root, ())[:3]]
        if not wanted.trains:
            wanted = wanted._replace(dev_share=1)
    unnamed = len(set(images.paths) - {entry.image for entry in entries})
    entries, lists, how = _split(entries, root, files, options, wanted)
    counts = Counter(entry.split for entry in entries)
    used = {"dev" if counts["dev"] else "test": "dev"} | ({} if wanted.only_dev else {"train": "train"})
    entries = [entry._replace(split=used[entry.split]) for entry in entries if entry.split in used]
    reading += [*_examples(entries), f"The split is {how}: {_sizes(entries, counts, unnamed)}."]
    elsewhere = sorted({entry.image for entry in entries} - set(images.paths))
    if missing := [name for name in elsewhere if ".zip/" not in name and not os.path.isfile(root / name)]:  # noqa: PTH113
        reading.append(f"Of those, {len(missing):,} cannot be found, such as {missing[0]}.")
    return Corpus(entries, [*files, *lists], reading, bool(layout))


def _named(root: Path, options: CorpusOptions, key: str) -> Path | None:
    """The path of an option, from the corpus's folder, or else from the working folder."""
    if not (given := getattr(options, key)):
        return None
    for path in (root / given, Path(given)):
        if path.is_dir() if key == "images" else path.exists():
            return path
    raise BadSetting(f"corpus.{key}: there is no {root / given}")


def _entries(layout: Layout, images: ImageFiles, options: CorpusOptions, wanted: Wanted) -> tuple[list[Entry], Columns]:
    """Each image once for each of its splits, by its path."""
    captions: dict[tuple[str, str | None], list[str]] = defaultdict(list)
    for part in layout.parts:
        rows, columns = entries_of(layout.form(part.path), part.path, options)
        by_split: dict[str | None, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
        for image, split, texts in rows:
            by_split[split or part.split][image] += texts
        for split, members in by_split.items():
            # The images that no study plays on need not be there.
            is_spare = (split == "test" and "dev" in by_split) or (split == "train" and wanted.only_dev)
            paths = (
                [*members]
                if is_spare and not any(name in images for name in members)
                else images.locate([*members], split, part.images)
            )
            for path, texts in zip(paths, members.values(), strict=True):
                captions[path, None if options.ignore_split else split] += texts
    return [Entry(image, split, texts) for (image, split), texts in captions.items()], columns


def _split(
    entries: list[Entry], root: Path, taken: list[Path], options: CorpusOptions, wanted: Wanted
) -> tuple[list[Entry], list[Path], str]:
    """With the lists that were read, and in words, where the split is from."""
    if not options.ignore_split:
        given = {split: file for split in ("train", "dev") if (file := _named(root, options, f"{split}_list"))}
        has_own, names = any(entry.split for entry in entries), splits.Names(entries)
        if has_own and not given:
            for entry in entries:
                if not entry.split:
                    raise UserError(f"{entry.image} has no split, but other images have: give all one, or none")
            if len({entry.split for entry in entries}) > 1 or wanted.only_dev:
                return entries, [], "that of the captions"
        if lists := given or splits.find_lists(other_files(root, taken), root, names):
            files = list(lists.values())
            return splits.by_lists(entries, lists, names), files, f"from {' and '.join(map(str, dict.fromkeys(files)))}"
        if has_own:
            return entries, [], "that of the captions"
        if found := splits.by_paths(entries):
            return found, [], "that of the images' paths"
    return splits.by_seed(entries, wanted.dev_share, wanted.split_seed), [], "drawn by seed"


def _examples(entries: list[Entry]) -> Iterator[str]:
    for split, kind in (("train", "training"), ("dev", "development")):
        if first := min((entry for entry in entries if entry.split == split), default=None):
            said = ", with the caption"
            if first.captions[1:]:
                said = f", and the first of its {len(first.captions)} captions is"
            caption = f"{said} {first.captions[0][:100]!r}" if first.captions else ""
            yield f"The first {kind} image is {first.image}{caption}."


def _sizes(entries: list[Entry], counts: Counter[str | None], unnamed: int) -> str:
    used, spare = Counter(entry.split for entry in entries), counts.total() - len(entries)
    sizes = f"{used['train']:,} training and {used['dev']:,} development images"
    unused = [
        f"{count:,} {why}" for count, why in ((spare, "of another split"), (unnamed, "without a caption")) if count
    ]
    return f"{sizes}. Not used: {', and '.join(unused)}" if unused else sizes


def read_corpus(path: str | os.PathLike[str], table: Any = None, **options: Any) -> Any:
    """Reads a corpus of images and captions.

    A DataFrame of its images, splits and captions. It first shows how it was read. `table` may be a DataFrame.
    """
    import pandas as pd

    is_path = isinstance(table, str | os.PathLike)
    chosen = CorpusOptions.given(options | {"table": str(table) if is_path else None})
    corpus = read(Path(path).expanduser(), chosen, Wanted(captions=False), None if is_path else table)
    print(harmless("\n".join(corpus.reading)), file=sys.stderr)
    return pd.DataFrame(corpus.entries)


class Listing(NamedTuple):
    """What planning needs of a corpus."""

    images: int
    dev_images: int
    files: Selection
    reading: list[str]
    has_captions: bool


def listing(source: Path, options: CorpusOptions, wanted: Wanted) -> Listing:
    """It is remembered, since a large corpus takes long to read."""
    root = corpus_folder(source)

    def listed() -> list[Any]:
        corpus = read(source, options, wanted)
        names = holders(root, (entry.image for entry in corpus.entries))
        names.update(os.path.relpath(file, root) for file in corpus.files)
        dev_images = sum(entry.split == "dev" for entry in corpus.entries)
        return [len(corpus.entries), dev_images, sorted(names), corpus.reading, corpus.has_captions]

    given = [path for key in ("table", "images", "train_list", "dev_list") if (path := _named(root, options, key))]
    question = (source.absolute(), str(source), options, wanted, code_hashes((f"{__name__}:read",)))
    images, dev_images, names, reading, has_captions = remembered(question, deciding_files(source, *given), listed)
    return Listing(images, dev_images, Selection(root, names), reading, has_captions)
