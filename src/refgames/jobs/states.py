"""Where each job of a plan stands, from its receipt and the files' times, as Snakemake would find."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from refgames.jobs.job import Job, Plan
from refgames.jobs.presence import running
from refgames.jobs.receipts import Receipt, faults, job_name, read_receipt, receipt_file

FOLLOWS = "an earlier job must run first"


@dataclass
class JobState:
    rule: str
    job: Job
    file: Path
    """Of its receipt."""
    receipt: Receipt | None = None
    live: dict[str, Any] | None = None
    reasons: list[str] = field(default_factory=list)
    """Why it must run again."""

    @property
    def name(self) -> str:
        return job_name(self.file)

    @property
    def status(self) -> Literal["done", "running", "stale", "to do"]:
        if self.live:
            return "running"
        if self.reasons:
            return "stale"
        return "done" if self.receipt or (self.job.download and self.job.download.exists()) else "to do"

    def files(self, side: str) -> list[Path]:
        return [*map(Path, self.receipt[side])] if self.receipt else []


def survey(plan: Plan, results: Path, keep_weights: bool) -> list[JobState]:
    states = [JobState(rule, job, receipt_file(results, rule, key)) for rule in plan for key, job in plan[rule].items()]
    for state in states:
        state.live = running(state.file)
        if not state.job.download and not state.live and state.file.is_file():
            state.receipt = read_receipt(state.file)
            state.reasons = list(faults(state.receipt, state.job, keep_weights))
    graph = _Graph(states, results)
    while found := [(state, fault) for state in states if state.status == "done" and (fault := graph.fault(state))]:
        for state, fault in found:
            state.reasons.append(fault)
    return states


class _Graph:
    """Which job made each file, and which read it, when they last ran."""

    def __init__(self, states: list[JobState], results: Path) -> None:
        self.results = results
        self.downloads = {state.job.download for state in states}
        self.makers = {file: state for state in states for file in state.files("outputs")}
        self.readers: dict[Path, list[JobState]] = {}
        for state in states:
            for file in state.files("inputs"):
                self.readers.setdefault(file, []).append(state)

    def fault(self, state: JobState) -> str | None:
        for file in (file for file in state.files("outputs") if not file.exists()):
            # Snakemake does not miss an intermediate file until a job needs it.
            needed = any(reader.status != "done" for reader in self.readers.get(file, []))
            if needed or not file.is_relative_to(self.results / "work"):
                return f"{file} is missing"
        written = min((_time(file) for file in state.files("outputs") if file.exists()), default=None)
        for file in state.files("inputs"):
            maker = self.makers.get(file)
            if file in self.downloads or (maker and maker.rule == state.rule):
                continue
            if maker.status != "done" if maker else file.is_relative_to(self.results):
                return FOLLOWS
            if written and file.exists() and _time(file) > written:
                return f"{file} is newer"
        return None


def _time(path: Path) -> float:
    stamp = path / ".snakemake_timestamp"
    return (stamp if stamp.is_file() else path).stat().st_mtime
