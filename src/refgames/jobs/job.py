"""What a job runs, with which settings, on which files, and what it may cost."""

import ast
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple

from refgames.config.changes import Change, changes
from refgames.config.plugins import with_settings
from refgames.jobs.fingerprint import code_hashes
from refgames.jobs.passing import packed, stage_of, unpacked
from refgames.jobs.statements import definition
from refgames.runtime.errors import UserError, harmless, one_line
from refgames.storage.digests import Selection

# Neither can be the name of a parameter.
AFTER = "further files"
"""The name of an input that is not passed to the stage, which finds those files by itself or needs none of them."""
FIRST = "earlier jobs"
"""The name of an input that is neither passed nor compared. It is made first, and the job runs whenever it is."""
_BRIEF_SECONDS = 30


class Output(NamedTuple):
    """What `job["weights"]` gives. Reading it is what makes one job wait for another."""

    job: "Job"
    name: str

    @property
    def paths(self) -> list[Path]:
        return [
            self.job.folder / pattern.replace("{key}", self.job.key) for pattern in listed(self.job.writes[self.name])
        ]

    @property
    def pattern(self) -> str:
        """That of its first file."""
        return listed(self.job.writes[self.name])[0]

    @property
    def is_folder(self) -> bool:
        return self.pattern.endswith("/")


# Another job's output, or a user's own files. A function is called only if the job is wanted, and so may check those.
Input = Output | Path | Selection | None
Reads = Input | list[Any] | Callable[[], Input]


class Training(NamedTuple):
    """Marks a job whose outputs are too dear to lose. Its stage takes `checkpoints`."""

    length: str | None = None
    """The setting that only says when to stop, so that a longer training can go on from a shorter one."""
    steps: int | None = None
    """How many it takes, if that is known."""
    rounded: tuple[str, ...] = ()
    """Inputs that newer code may round differently. The job must be compared by the settings that shape them."""


class Trial(NamedTuple):
    """How `refgames check` times a training. The function also gets `device`, and returns seconds by their names:
    `set_up`, `step`, and perhaps `plain` for a step of plain modules. Trainings with equal trials take equally long."""

    label: str
    function: str
    arguments: Mapping[str, Any]


@dataclass(eq=False)
class Job:
    """One call of a function, with the files that it reads and writes. A study's `plan` may add such jobs."""

    step: str
    """The jobs of a step share their stage and the patterns of their files. Snakemake gets a rule of this name."""
    name: str
    """Among those of its step. A sweep adds the settings that tell it from its twins, at `{at}` or else at the end."""
    function: str
    """The stage, as "module:function". It is passed `settings`, `unchecked`, and the files by their names."""
    writes: Mapping[str, str | list[str]]
    """Paths in the results folder, with `{key}` for the job's full name. A folder's ends in a slash."""
    settings: Mapping[str, Any] = field(default_factory=dict)
    """All that the stage sees of the configuration, so nothing can sway it without making it stale."""
    reads: Mapping[str, Reads] = field(default_factory=dict)
    _: KW_ONLY
    sources: Mapping[str, object] = field(default_factory=dict)
    """Anything else that the result depends on. It is compared, but not passed."""
    layout: list[str] = field(default_factory=list)
    """The types among its settings, which JSON does not show."""
    through: Any = None
    """What is called in the place of its stage, with the same arguments, and then calls that."""
    unchecked: Mapping[str, object] = field(default_factory=dict)
    """Where code or files are. That is passed, but not compared, since they can move and hold the same."""
    movable: tuple[str, ...] = ()
    """Paths among its settings whose contents reach it through its inputs. Those are compared in their place."""
    loads: tuple[str, ...] = ()
    """What the stage imports by name, which the hash of its code would otherwise miss."""
    waits: list[Output] = field(default_factory=list)
    """What must come first if it has to run, but never makes it run, such as a shorter training."""
    readings: list[Callable[[], list[str]]] = field(default_factory=list)
    """Each gives lines on how it reads a user's files. They are shown before any job runs, and by `refgames status`."""
    training: Training | None = None
    feeds_training: bool = False
    """A training reads its output, and would not know that again if another version of refgames wrote it."""
    is_download: bool = False
    """It writes to the cache, which configurations share, and no change of code outdates it."""
    is_local: bool = False
    """It is too short to be worth a place in a cluster's queue."""
    is_tidy: bool = False
    """Its stage writes to the paths that it is given, and minds not where they are. If brief, it can then run early."""
    threads: int = 1
    memory_mb: float = 2000
    seconds: float = 1
    """What it is expected to take on one core."""
    gpu_speedup: float = 1
    """A cautious guess at how many times faster a GPU is."""
    trial: Trial | None = None
    disk_mb: float = 0.1

    # Planning fills these in.
    key: str = ""
    folder: Path = Path()
    """The results folder, or for a download the cache."""
    points: list[Any] = field(default_factory=list)
    """Those of the sweep that share it."""
    plug_ins: Mapping[str, Any] = field(default_factory=dict)
    """The settings of the plug-ins that it loads."""

    def __post_init__(self) -> None:
        self.key = self.name.replace("{at}", "")

    def __getitem__(self, name: str) -> Output:
        if name not in self.writes:
            raise UserError(f"{self.step} writes no {name}: read one of {', '.join(self.writes)}")
        return Output(self, name)

    @property
    def has_key(self) -> bool:
        """Whether its step can have other jobs, whose files then have other names."""
        return "{key}" in str(self.writes)

    @property
    def is_brief(self) -> bool:
        return self.is_tidy and self.seconds <= _BRIEF_SECONDS

    @property
    def can_use_gpu(self) -> bool:
        return _takes_a_device(self.function)

    def can_host(self, other: "Job") -> bool:
        """Whether the other can share its start-up, and what it runs on. Stages of one module import alike."""
        kinds = {(job.function.partition(":")[0], job.threads, job.can_use_gpu) for job in (self, other)}
        return len(kinds) == 1 and other.is_brief and other.memory_mb <= 1.2 * self.memory_mb

    @property
    def outputs(self) -> list[Path]:
        return [path for name in self.writes for path in self[name].paths]

    @property
    def named_inputs(self) -> list[Output | Path]:
        """The inputs that are known without calling a function."""
        return [part for source in self.reads.values() for part in listed(source) if isinstance(part, Output | Path)]

    @property
    def made_inputs(self) -> list[Output]:
        return [source for source in self.named_inputs if isinstance(source, Output)]

    @property
    def makers(self) -> dict[Path, "Job"]:
        """Each file that it reads of other jobs, with the job that writes it."""
        return {path: output.job for output in self.made_inputs for path in output.paths}

    @cached_property
    def inputs(self) -> dict[str, list[Selection]]:
        """The files that `reads` comes to, without the inputs that come to none."""
        found = {name: listed(source() if callable(source) else source) for name, source in self.reads.items()}
        return {name: [*_files_of(sources)] for name, sources in found.items() if sources and name != FIRST}

    @property
    def arguments(self) -> dict[str, Any]:
        read = {name: [file.root for file in files] for name, files in self.inputs.items() if name != AFTER}
        paths = read | {name: self[name].paths for name in self.writes}
        declared = {**self.reads, **self.writes}
        files = {name: found if isinstance(declared[name], list) else found[0] for name, found in paths.items()}
        return {**self.settings, **files, **self.unchecked}

    @property
    def stage(self) -> Any:
        return self.through or self.function

    def run(self, **further: Any) -> Any:
        """Calls its stage in this process. No receipt is written."""
        stage, arguments = unpacked(packed((self.stage, self.arguments)))
        with with_settings(self.plug_ins):
            return stage_of(stage)(**arguments | further)

    @property
    def code(self) -> tuple[str, ...]:
        return self.function, *self.loads

    @property
    def conditions(self) -> dict[str, Any]:
        """All that can change its result, but for its code and its files."""
        settings = {**self.settings, **self.sources}
        return {"settings": settings, "layout": self.layout, "plug_ins": self.plug_ins, "threads": self.threads}

    @property
    def call(self) -> dict[str, Any]:
        return {**self.conditions, "code": code_hashes(self.code)}

    def changes_since(self, call: Mapping[str, Any]) -> Iterator[Change]:
        """In its conditions, from those of a stored call."""
        stored = {part: call.get(part) for part in self.conditions}
        return (change for change in changes(stored, self.conditions) if change.after not in self.movable)


@cache
def _takes_a_device(function: str) -> bool:
    stage: Any = definition(function)
    return bool(stage) and any(getattr(part, "arg", None) == "device" for part in ast.walk(stage.node.args))


def _files_of(sources: list[Output | Path | Selection]) -> Iterator[Selection]:
    for source in sources:
        if isinstance(source, Output):
            yield from map(Selection, source.paths)
        elif isinstance(source, Selection):
            yield source
        elif source.exists():
            yield Selection(source)
        else:
            raise UserError(f"there is no {source}: put it back, or change the setting that names it")


def listed(source: Any) -> list[Any]:
    return [part for part in (source if isinstance(source, list) else [source]) if part is not None]


def readings(jobs: Iterable[Job]) -> list[str]:
    """Each once. Where one fails, the refusal stands in its place."""
    found = []
    for reading in dict.fromkeys(reading for job in jobs for reading in job.readings):
        try:
            found.append("\n".join(reading()))
        except (UserError, OSError) as error:
            found.append(one_line(error))
    return [*map(harmless, dict.fromkeys(found))]


def with_earlier(jobs: list[Job]) -> list[Job]:
    """These and all that they read from, each after its inputs."""
    found: dict[Job, None] = {}

    def visit(job: Job) -> None:
        if job not in found:
            for output in job.made_inputs:
                visit(output.job)
            found[job] = None

    for job in jobs:
        visit(job)
    return list(found)
