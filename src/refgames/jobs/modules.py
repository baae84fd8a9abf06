"""Where a module's source is, found without running any of it."""

import os
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from importlib import machinery, util
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any, NamedTuple

from refgames.runtime.seeds import drawing_from, seed_from

PACKAGE = Path(__file__).parents[1]
STUDIES = f"{PACKAGE.name}.studies"
SOURCES: dict[Path, bytes] = {}
AT_IMPORT = seed_from("import")
"""The seed of what a user's file draws while it is imported, so that this is the same in every job."""


def source_of(file: Path) -> bytes:
    """It is read once, so that what is hashed, what is checked and what runs are the same."""
    if file not in SOURCES:
        SOURCES[file] = file.read_bytes()
    return SOURCES[file]


class Module(NamedTuple):
    file: Path | None
    """None for a package without an `__init__.py`."""
    folders: tuple[Path, ...] = ()
    """Where a package's submodules are."""

    @property
    def is_installed(self) -> bool:
        """Whether this top-level module stands among pip's packages, and not where someone edits it."""
        place = self.folders[0] if self.folders else self.file
        return place is not None and place.parent != Path.cwd() and any(place.parent.glob("*.dist-info"))


def top_level(name: str) -> str:
    return name.partition(":")[0].partition(".")[0]


def is_ours(name: str) -> bool:
    return top_level(name) == PACKAGE.name


def is_library(name: str) -> bool:
    """Whether a module or a reference is of refgames itself. The studies that come with it are like anyone's."""
    return is_ours(name) and not name.startswith(STUDIES)


def is_standard(name: str) -> bool:
    return top_level(name) in sys.stdlib_module_names or name == "__main__"


@cache
def find_module(name: str) -> Module | None:
    """Finds a module as a script in the working folder would. The standard library is not looked for."""
    if name == PACKAGE.name:
        return Module(PACKAGE / "__init__.py", (PACKAGE,))
    parent, _, last = name.rpartition(".")
    package = find_module(parent) if parent else Module(None, (Path.cwd(), *map(Path, sys.path)))
    if is_standard(name) or not package:
        return None
    spec = machinery.PathFinder.find_spec(last, [*map(os.path.abspath, package.folders)])
    if not parent and not (spec and spec.origin):
        spec = util.find_spec(name) or spec  # an editable install may have a finder of its own
    if not spec:
        return None
    return Module(Path(spec.origin) if spec.origin else None, tuple(map(Path, spec.submodule_search_locations or ())))


def file_of(name: str) -> Path | None:
    """The file of a module, if there is such a module and it has one."""
    module = find_module(name)
    return module.file if module else None


class Finder:
    """Has a job import the very files that were hashed, even in a conda environment that does not hold them."""

    def __init__(self, modules: Mapping[str, Sequence[Any]], read: Callable[[Path], bytes] = source_of) -> None:
        self.modules, self.read = modules, read

    def find_spec(self, name: str, path: Sequence[str] | None = None, *_: object) -> machinery.ModuleSpec | None:
        is_beside = self.modules and not path and not is_standard(name) and Path(f"{name}.py").is_file()
        if is_beside and name not in self.modules and not machinery.PathFinder.find_spec(name):  # its name was computed
            self.modules = {**self.modules, name: (Path(f"{name}.py").absolute(), ())}
        if top_level(name) not in self.modules:
            return None
        if name not in self.modules:
            spec = machinery.PathFinder.find_spec(name, path)
        elif file := self.modules[name][0]:
            spec = util.spec_from_file_location(name, file)
        else:
            spec = machinery.ModuleSpec(name, None, is_package=True)
            spec.submodule_search_locations = [*map(str, self.modules[name][1])]
        if spec and isinstance(spec.loader, machinery.SourceFileLoader):
            spec.loader = _SourceLoader(name, spec.loader.path, self.read)
        return spec


class _SourceLoader(machinery.SourceFileLoader):
    is_at_work = False

    def __init__(self, name: str, path: str, read: Callable[[Path], bytes]) -> None:
        super().__init__(name, path)
        self.read = read

    def get_code(self, fullname: str) -> CodeType:
        """Python would run its cached bytecode if the source has kept its size and date."""
        return compile(self.read(Path(self.path)), self.path, "exec", dont_inherit=True)

    def exec_module(self, module: ModuleType) -> None:
        """The modules that it imports go on drawing from the same numbers, as they would in a script."""
        if _SourceLoader.is_at_work:
            return super().exec_module(module)
        _SourceLoader.is_at_work = True
        try:
            with drawing_from(AT_IMPORT):
                return super().exec_module(module)
        finally:
            _SourceLoader.is_at_work = False
