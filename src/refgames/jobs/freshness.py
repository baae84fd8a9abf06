"""Whether each job's outputs are current: by its receipt and by what files hold, and never by their dates."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, Literal

from refgames.jobs.fingerprint import edited_places
from refgames.jobs.job import Job
from refgames.jobs.opened import changed_files
from refgames.jobs.presence import last_report
from refgames.jobs.receipts import Receipt, read_receipt, receipt_file
from refgames.runtime.errors import UserError, one_line
from refgames.storage.digests import digest_of
from refgames.storage.migrations import UNKNOWN_CODE

FOLLOWS = "an earlier job must run first"


class Freshness:
    def __init__(self, results: Path, keep_weights: bool) -> None:
        self.results, self.keep_weights = results, keep_weights
        self._digest_of = cache(digest_of)  # since many jobs may read one file

    def receipt(self, job: Job) -> Receipt:
        return read_receipt(receipt_file(self.results, job.step, job.key))

    def faults(self, receipt: Receipt, job: Job) -> Iterator[str]:
        """Why the job's outputs are not what it would make today."""
        call = receipt.get("call", {})
        is_old = call.get("code") == UNKNOWN_CODE
        # An earlier version stored the same value in other bytes, and kept weights know their inputs by those.
        any_code = self.keep_weights and (job.training or (job.feeds_training and is_old))
        if "digests" not in receipt or (is_old and not any_code):
            yield "an earlier version of refgames ran it"
            return
        for change in job.changes_since(call):
            yield str(change._replace(path=change.path[1:] or change.path))
        if not any_code:
            yield from (f"{place} has changed" for place in edited_places(call["code"], job.code))
        for path in job.outputs:
            if self._digest_of(path) not in (receipt["digests"].get(str(path)), None):
                yield f"{path} is damaged or was edited"
        yield from (f"{name} has changed" for name in changed_files(receipt["opened"]))
        try:
            yield from self._changed_inputs(receipt["read"], job)
        except (UserError, OSError) as error:
            yield one_line(error)

    def _changed_inputs(self, read: dict[str, list[str | None]], job: Job) -> Iterator[str]:
        """They are compared by their names in the job, so that they may move."""
        makers = job.makers
        for name in {**job.inputs, **read}:
            files, digests = job.inputs.get(name, []), read.get(name, [])
            if len(files) != len(digests):
                yield f"it reads other {name}"
                continue
            for (root, names), then in zip(files, digests, strict=True):
                now = self._digest_of(root) if names is None else digest_of(root, names)
                if not now and (maker := makers.get(root)):
                    # An intermediate file may be deleted, and a download need not be fetched only to be compared.
                    now = self.receipt(maker).get("digests", {}).get(str(root)) or (then if maker.is_download else None)
                if now != then:
                    yield f"what it reads of {root} has changed" if names else f"{root} has changed"


@dataclass
class JobState:
    job: Job
    file: Path
    """Of its receipt."""
    receipt: Receipt = field(default_factory=dict)
    reasons: list[str] = field(default_factory=list)
    """Why it must run again."""
    report: dict[str, Any] = field(default_factory=dict)
    """What it says of itself while it runs, or said last before it failed."""

    @property
    def status(self) -> Literal["done", "running", "failed", "stale", "to do"]:
        if self.report.get("is_alive"):
            return "running"
        if not self.reasons and (self.receipt or (self.job.is_download and self.job.outputs[0].exists())):
            return "done"
        if self.report.get("failure"):
            return "failed"
        return "stale" if self.reasons else "to do"


def survey(jobs: list[Job], results: Path, keep_weights: bool) -> list[JobState]:
    """Where each job stands, as a run would find."""
    freshness = Freshness(results, keep_weights)
    states = {(job.step, job.key): JobState(job, receipt_file(results, job.step, job.key)) for job in jobs}
    for state in states.values():
        job = state.job
        state.report = last_report(state.file)
        if not job.is_download and state.status != "running" and (receipt := read_receipt(state.file)):
            # An intermediate file is not missed until a job needs it.
            lost = (path for path in job.outputs if not path.is_relative_to(results / "work"))
            missing = [f"{path} is missing" for path in lost if not path.exists()]
            state.receipt, state.reasons = receipt, [*freshness.faults(receipt, job), *missing[:1]]
    edges = [
        (states[output.job.step, output.job.key], output.paths[0], state)
        for state in states.values()
        for output in state.job.made_inputs
        if not output.job.is_download
    ]
    is_settled = False
    while not is_settled:
        is_settled = True
        for maker, path, reader in edges:
            if maker.status != "done" and reader.status == "done":
                reader.reasons, is_settled = [FOLLOWS], False
            elif maker.status == "done" != reader.status and not path.exists():
                maker.reasons, is_settled = [f"{path} is missing"], False
    return list(states.values())


def ignore_dates() -> None:
    """Snakemake reruns a job by the dates of its files, and has no setting against that.

    Afterwards a job runs only if it is forced, if a file that is needed is missing, or if an earlier job runs.
    """
    from snakemake.dag import DAG
    from snakemake.jobs import Job as SnakemakeJob

    async def nothing(*_: Any) -> None:
        pass

    SnakemakeJob.output_mintime = property(nothing)  # which it would compare with the inputs' dates
    DAG.check_output_mtime = nothing  # which fails a job whose input is dated in the future
