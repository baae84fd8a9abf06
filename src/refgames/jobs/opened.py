"""The files that a job with a user's code has used. No plan can know them, so they are noted while it runs.

`opened.c` reports them, whatever library or worker is at work. Where it is not loaded, Python's audit events do.

Python reports neither what compiled code opens nor what another process does. So a job with a user's code is started
again with opened.c in `LD_PRELOAD`, which logs each path that is handed to the C library. This module turns that log
into what is watched. In a rehearsal, the same library sends every change of a file to a scratch folder.

Files are noted while a job with your code runs, whichever library, worker process or other program uses them. For each
use, the job goes stale on this change:

- Reads a file: The contents change.
- Lists a folder: An entry comes or goes, other than a hidden one or a `.py` file.
- Asks whether a file is there, or fails to open it: The file appears, goes or changes its size.

Some files are left out:

- Those that the job itself changes, and those in its own results folder.
- Those of the system and of libraries: all under `/usr`, `/etc` and the like, installed packages, `.git`, and tokens,
  settings and caches, as in the hidden folders of your home. Other files in `~/.cache` count, and so do models from a
  hub.
- A file outside the working folder that is gone, since the project may be on another machine by now.
- The list of the working folder itself, unless your own code asks for it.

The noting is done by a small library in C, which a job builds and loads when it starts. It does not see a program that
is linked statically, or is started without the job's environment variables. Without a C compiler the run warns you, and
notes only what Python opens and lists, SQLite databases, the files whose paths your code spells out, the weights beside
a model's `config.json`, and the files and folders that a setting names.
"""

import ast
import fcntl
import glob
import os
import sys
import tempfile
from collections.abc import Collection, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from refgames.config.values import within
from refgames.jobs.fingerprint import fingerprint
from refgames.jobs.modules import PACKAGE, SOURCES, file_of, is_ours, is_standard, top_level
from refgames.jobs.preload import is_preloaded
from refgames.jobs.reach import References, reach
from refgames.jobs.statements import statements
from refgames.runtime.device import compilers_folder
from refgames.storage.digests import Selection, digest_of

Opened = Mapping[str, str | None]
"""The digest of each file's contents and of each folder's names, or None where one was looked for in vain."""

_PATTERN, PRESENCE = "the files ", "the presence or size of "
_SYSTEM = ("/proc", "/sys", "/dev", "/etc", "/run", "/usr", "/bin", "/sbin", "/lib", "/lib64", "/var/lib", "/var/cache")
_NEVER_DATA = {"site-packages", "dist-packages", "__pycache__", ".snakemake", ".git"}
# The folders in which libraries keep their tokens, settings and caches, and the variables that move them.
_CACHES = ("huggingface", "matplotlib", "fontconfig", "refgames", "torch/kernels", "wandb")
_MOVED_BY = ("HF_HOME", "HF_TOKEN_PATH", "MPLCONFIGDIR", "XDG_CONFIG_HOME", "TRITON_CACHE_DIR", "CUDA_HOME")


def changed_files(opened: Opened) -> Iterator[str]:
    """A file outside the working folder that is gone does not count, since the project may be on another machine."""
    for name, then in opened.items():
        path = Path(name.removeprefix(_PATTERN).removeprefix(PRESENCE))
        if (now := _digest(name)) != then and (now or not path.is_absolute()):
            yield name


def digests_now(opened: Opened) -> Opened:
    return {name: _digest(name) for name in opened}


def _digest(name: str) -> str | None:
    if name.startswith(_PATTERN):
        matches = sorted(map(Path, glob.glob(name.removeprefix(_PATTERN), recursive=True)))  # noqa: PTH207 (it may be absolute)
        found = [(file, digest_of(file) if file.is_file() and file.suffix != ".py" else None) for file in matches]
        return fingerprint([entry for entry in found if entry[0].name != "__pycache__"]) if found else None
    path = Path(name.removeprefix(PRESENCE))
    try:
        if name.startswith(PRESENCE):
            return "a folder" if path.is_dir() else f"{path.stat().st_size} bytes"
        if path.is_dir():
            not_data = {"__pycache__", *(("results", "cache") if name == "." else ())}
            names = (entry.name for entry in path.iterdir() if entry.suffix != ".py" and entry.name not in not_data)
            return fingerprint(sorted(os.fsencode(entry).hex() for entry in names if not entry.startswith(".")))
    except OSError:
        return None
    return digest_of(path)


def _changed_at(file: str) -> int:
    try:
        return Path(file).stat().st_ctime_ns
    except (OSError, ValueError):
        return 0


class Watcher:
    """`modules` are the user's top-level modules. The job's `results` and `inputs` are compared in other ways."""

    def __init__(self, modules: Mapping[str, Any], results: Path, inputs: Collection[Selection]) -> None:
        self.modules = modules
        self.here = Path.cwd()
        self.hashed = {*SOURCES}
        self.ours = [results.absolute(), *(root.absolute() for root, names in inputs if names is None)]
        self.selected = {root.absolute() / name for root, names in inputs for name in names or ()}
        self.packages = [Path(folder) for _, folders in modules.values() for folder in folders]
        self.inherited: dict[str, str | None] = {}
        """What a training had read before it was stopped."""
        self._digests: dict[tuple[str, int], str | None] = {}
        self._sees_all = is_preloaded()
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (it lasts as long as the process)
        fcntl.fcntl(self._log, fcntl.F_SETFL, os.O_APPEND)
        if modules:
            os.environ["REFGAMES_WATCH"] = f"/proc/{os.getpid()}/fd/{self._log.fileno()}"
            sys.addaudithook(self._hear)

    def guess_at_compiled_code(self, code: References, settings: Any) -> None:
        """Without `opened.c`, compiled code is taken to read the files that the code or the settings name."""
        if self._sees_all or not self.modules:
            return
        spelt: list[str] = []
        for module, indices in reach(code).reached.items():
            if not is_ours(module) and (source := file_of(module)):
                nodes = (node for index in indices for node in ast.walk(statements(module)[index].node))
                texts = [node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)]
                spelt += [*texts, *(str(source.parent / text) for text in texts)]
        named = [part for part in within(settings) if isinstance(part, str)]
        for text in filter(_changed_at, [*spelt, *named]):
            if Path(text).is_file() and not text.endswith((".txt", ".log", ".py")):  # which Python reads, or writes
                self._report("r", text)
            elif text in named and Path(text).is_dir() and not self.ours[0].is_relative_to(Path(text).resolve()):
                self._report("g", Path(glob.escape(text), "**"))

    def opened(self) -> Opened:
        """The files read so far. One that has changed since it was first read gets a digest that nothing matches."""
        kinds: dict[str, set[str]] = {}
        first_seen: dict[str, int] = {}
        descriptor = self._log.fileno()
        for record in os.pread(descriptor, os.fstat(descriptor).st_size, 0).split(b"\0")[:-1]:
            kind, changed_at, file = os.fsdecode(record).split(" ", 2)
            if name := self._name(kind, Path(file)):
                kinds.setdefault(name, set()).add(kind)
                first_seen.setdefault(name, int(changed_at))
        found = dict(self.inherited)
        for name, seen_as in kinds.items():
            found |= self._entry(name, seen_as, first_seen[name])
        return found

    def _entry(self, name: str, kinds: set[str], first_seen: int) -> Opened:
        """What the job's result depends on, of one path that it has used in these ways."""
        if "g" in kinds:
            return {_PATTERN + name: _digest(_PATTERN + name)}
        changed_at = _changed_at(name)
        has_changed = changed_at != first_seen
        is_read = not kinds.isdisjoint("rlc")
        if "w" in kinds and (has_changed or not is_read or not changed_at):
            return {}  # the job's own work
        key = name if is_read else PRESENCE + name
        if os.path.isdir(name):  # noqa: PTH112 (which never raises)
            # Its time says nothing, since that changes with any entry, even a hidden one.
            return {key: _digest(key)} if is_read or not Path(name).is_absolute() else {}
        if (key, changed_at) not in self._digests:
            self._digests[key, changed_at] = "changed while the job ran" if has_changed else _digest(key)
        return {key: self._digests[key, changed_at]}

    def _name(self, kind: str, path: Path) -> str | None:
        """From the working folder if it lies there, since that may move. None if it is none of the user's data."""
        if self._is_a_programs(path) or path.name.startswith("<"):  # the second is code that has no file
            return None
        if path in self.selected or any(map(path.is_relative_to, self.ours)):
            return None
        # A traceback asks after the sources that it names, and making a folder asks after those above it.
        if kind == "s" and (path.suffix == ".py" or any(other.is_relative_to(path) for other in self.ours)):
            return None
        if kind == "c" and path in self.hashed:
            return None
        # Importing lists the folders on the path, and the hashes of code read every source that they need.
        if kind in "rsw" and (path in SOURCES or path in (self.here, *self.packages) or str(path) in sys.path):
            return None
        return str(path.relative_to(self.here) if path.is_relative_to(self.here) else path)

    def _is_a_programs(self, path: Path) -> bool:
        """Whether it belongs to the system or to a library, as a token or a font does."""
        if any(map(path.is_relative_to, self.packages)):
            return "__pycache__" in path.parts
        if _NEVER_DATA.intersection(path.parts):
            return True
        if "snapshots" in path.parts or "refs" in path.parts:  # of a model from a hub
            return False
        if f"{path}/".startswith(self._programs_folders):
            return True
        in_home = path.relative_to(self._home).parts if path.is_relative_to(self._home) else ()
        is_hidden = bool(in_home) and in_home[0].startswith(".") and in_home[0] != ".cache"
        return is_hidden and not path.is_relative_to(self.here)

    @cached_property
    def _home(self) -> Path:
        return Path(os.path.expanduser("~"))  # noqa: PTH111 (there may be none)

    @cached_property
    def _programs_folders(self) -> tuple[str, ...]:
        cache = Path(os.environ.get("XDG_CACHE_HOME") or self._home / ".cache")
        folders: list[Any] = [
            *_SYSTEM,
            PACKAGE,
            Path(sys.argv[0]).parent.absolute(),
            sys.prefix,
            sys.base_prefix,
            compilers_folder(),
        ]
        folders += [*(cache / name for name in _CACHES), *filter(None, map(os.environ.get, _MOVED_BY))]
        return tuple(f"{Path(folder).absolute()}/" for folder in folders if not self.here.is_relative_to(folder))

    def _hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        """Adds what only Python knows: c for code whose name was computed, g for a pattern, and l for a listing."""
        if event == "exec":
            if (file := getattr(arguments[0], "co_filename", "")).endswith(".py"):
                self._report("c", file)
        elif event == "glob.glob" and self._is_called_by_the_user():
            self._report("g", arguments[0])
        elif event in ("pathlib.Path.glob", "pathlib.Path.rglob") and self._is_called_by_the_user():
            depth = "**" if event.endswith("rglob") else ""
            self._report("g", Path(glob.escape(str(arguments[0])), depth, arguments[1]))
        elif event in ("os.listdir", "os.scandir"):
            self._report("l" if self._is_called_by_the_user() else "r", arguments[0] or ".")
        elif event == "sqlite3.connect" and not self._sees_all:
            self._report("r", arguments[0])
        elif event == "open" and not self._sees_all:
            for kind in {os.O_RDONLY: "r", os.O_WRONLY: "w", os.O_RDWR: "rw"}[arguments[2] & os.O_ACCMODE]:
                self._report(kind, arguments[0])
            if not isinstance(arguments[0], int) and (path := Path(os.fsdecode(arguments[0]))).name == "config.json":
                # Of a saved model, whose weights compiled code reads.
                self._report("g", Path(glob.escape(str(path.parent)), "*.safetensors"))

    def _report(self, kind: str, file: Any) -> None:
        if not isinstance(file, int):  # an open file's descriptor
            path = str(Path(os.fsdecode(file)).absolute())
            os.write(self._log.fileno(), os.fsencode(f"{kind} {_changed_at(path)} {path}\0"))

    def _is_called_by_the_user(self) -> bool:
        """Directly, and neither by an import nor in the search for a pattern."""
        frame: Any = sys._getframe(2)
        while frame and is_standard(module := frame.f_globals.get("__name__") or ""):
            is_searching = frame.f_code.co_name in ("_iglob", "_select_from", "select_wildcard")
            if is_searching or module.startswith("importlib"):
                return False
            frame = frame.f_back
        return bool(frame) and top_level(module) in self.modules
