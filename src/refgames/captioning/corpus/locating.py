"""The file behind each image's name. A name may lack its folders or its suffix, and its accents may be stored apart."""

import os
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cache, partial
from itertools import takewhile
from operator import eq
from pathlib import Path

from refgames.captioning.corpus.columns import IMAGE_FILE
from refgames.runtime.errors import UserError
from refgames.storage.delimited import SPLIT_WORD, split_in

DEPTH = 4
"""Images are looked for down to so many folders below the corpus's."""
_NEARLY_ALL = 0.8
composed = partial(unicodedata.normalize, "NFC")


def folders_of(root: Path, depth: int) -> list[Path]:
    """It and those below it, the nearest first."""
    levels = [[root]]
    for _ in range(depth):
        entries = [entry for folder in levels[-1] for entry in os.scandir(folder) if entry.is_dir()]
        visible = [Path(entry) for entry in entries if not entry.name.startswith((".", "__"))]
        levels.append(sorted(folder for folder in visible if os.access(folder, os.R_OK)))
    return [folder for level in levels for folder in level]


class ImageFiles:
    """Those in the folder `within`, by their paths from `root`."""

    def __init__(self, root: Path, within: Path) -> None:
        self.root, self.within = root, within
        self.paths: list[str] = []
        self._by_name: dict[str, list[str]] = defaultdict(list)
        for folder in folders_of(within, DEPTH):
            prefix = "" if folder == root else f"{os.path.relpath(folder, root)}/"
            for name in sorted(os.listdir(folder)):  # noqa: PTH208 (a Path for each of 100,000 images would be slow)
                if found := IMAGE_FILE.fullmatch(name):
                    self.paths.append(prefix + name)
                    for key in (name, found[1]):
                        self._by_name[composed(key)].append(prefix + name)

    def __contains__(self, name: str) -> bool:
        return composed(name).rpartition("/")[2] in self._by_name

    def locate(self, names: Sequence[str], split: str | None, suggested: str) -> list[str]:
        """Finds the images of one split. `suggested` is the folder that the name of their captions' file suggests."""
        # COCO's zip files each hold a folder of their own name.
        archive = suggested or names[0].partition("/")[0]
        if (
            SPLIT_WORD.fullmatch(archive)
            and (self.root / f"{archive}.zip").is_file()
            and not (self.root / archive).is_dir()
        ):
            return [f"{archive}.zip/{f'{archive}/' * bool(suggested)}{name}" for name in names]
        found = [self._candidates(name) for name in names]
        if not (counts := Counter(prefix for matches in found for prefix in {prefix for prefix, _ in matches})):
            if all("/" in name for name in names):  # they may start with the folders of another machine
                return self.locate([name.partition("/")[2] for name in names], split, suggested)
            mend = (
                f"set corpus.images to their folder, or corpus.image_column. It has {(self.paths or ['no image'])[0]}"
            )
            raise UserError(
                f"{self.within} does not hold the images that its captions name, such as {names[0]!r}: {mend}"
            )
        present, hint = sum(map(bool, found)), suggested.split("/")[::-1]

        @cache
        def merit(prefix: str) -> tuple[int, ...]:
            parts, its_split = prefix.split("/")[-2::-1], split_in(prefix)
            agrees = 0 if not (its_split and split) else 1 if its_split == split else -1
            return (
                agrees,
                sum(takewhile(bool, map(eq, parts, hint))),
                counts[prefix] >= _NEARLY_ALL * present,
                -len(parts),
            )

        # A folder that holds copies of other images, such as thumbnails, does not stand in for a missing one.
        copies = set()
        for matches in found:
            if matches[1:]:
                best = max(merit(prefix) for prefix, _ in matches)
                copies |= {prefix for prefix, _ in matches if merit(prefix) < best}
        usual, located = max(counts, key=lambda prefix: (prefix not in copies, counts[prefix])), []
        for name, matches in zip(names, found, strict=True):
            paths = [path for prefix, path in matches if prefix not in copies]
            if paths[1:]:
                mend = "set corpus.images to one folder, or give the names their folders and suffixes"
                raise UserError(f"both {self.root / paths[0]} and {self.root / paths[1]} could be {name}: {mend}")
            located.append(paths[0] if paths else usual + name)
        return located

    def _candidates(self, name: str) -> list[tuple[str, str]]:
        """Each path that ends in the name, after its other folders."""
        wanted, found = composed(name).removeprefix("./").split("/"), []
        for path in self._by_name.get(wanted[-1], ()):
            parts = path.split("/")
            if [*map(composed, parts[-len(wanted) : -1])] == wanted[:-1]:
                found.append(("".join(f"{part}/" for part in parts[: -len(wanted)]), path))
        # Unlike Path.is_file, this takes a name that is too long, as a caption in the wrong column is, for absent.
        if not found and os.path.isfile(self.within / name):  # noqa: PTH113
            return [("", os.path.relpath(self.within / name, self.root))]
        return found
