"""What a job runs, with which settings, and what it may cost."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from refgames.jobs.fingerprint import code_hash


@dataclass(frozen=True)
class Job:
    function: str
    """The stage, as "module:function". Its other arguments are the rule's named inputs and outputs."""
    settings: Mapping[str, Any] = field(default_factory=dict)
    """All that the stage sees of the configuration, so nothing can sway it without changing its fingerprint."""
    sources: Sequence[object] = ()
    """The settings that choose the job's input files, such as a model's name. They are hashed, but not passed."""
    locations: Mapping[str, Path] = field(default_factory=dict)
    """Folders that are passed, but not hashed, since they can move and hold the same."""
    loads: tuple[str, ...] = ()
    """Modules that the stage imports by name, which the fingerprint would otherwise miss."""
    threads: int = 1
    memory_mb: float = 2000
    cpu_minutes: float = 3
    """A generous estimate for one core."""
    gpu_speedup: float = 1
    """A cautious guess at how many times faster a GPU is."""

    @cached_property
    def call(self) -> str:
        """The job as the runner takes it. Its cost is left out, since that cannot change a result."""
        code = code_hash([self.function.partition(":")[0], *self.loads])
        call = {"function": self.function, "code": code, "threads": self.threads}
        return json.dumps(to_jsonable_python({**call, "settings": self.settings, "sources": list(self.sources)}))


def fingerprint(call: str) -> str:
    return hashlib.sha256(call.encode()).hexdigest()[:16]


# Jobs by the name of their rule, then by their wildcards, joined with "/".
Plan = dict[str, dict[str, Job]]
