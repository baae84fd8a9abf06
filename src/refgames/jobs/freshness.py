"""Whether each job's outputs are current: by its receipt and by what files hold, and never by their dates."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from refgames.jobs.fingerprint import place_of
from refgames.jobs.job import Job, Output, files_of
from refgames.jobs.opened import changed_files
from refgames.jobs.presence import failure, running
from refgames.jobs.receipts import Receipt, job_name, read_receipt, receipt_file
from refgames.runtime.errors import UserError, one_line
from refgames.storage.digests import Selection, digest_of
from refgames.storage.migrations import UNKNOWN_CODE

FOLLOWS = "an earlier job must run first"


class Freshness:
    def __init__(self, results: Path, keep_weights: bool) -> None:
        self.results, self.keep_weights = results, keep_weights
        self._digests: dict[Path, str | None] = {}

    def receipt(self, job: Job) -> Receipt | None:
        file = receipt_file(self.results, job.step, job.key)
        return read_receipt(file) if file.is_file() else None

    def faults(self, receipt: Receipt, job: Job) -> Iterator[str]:
        """Why the job's outputs are not what it would make today."""
        any_code = self.keep_weights and bool(job.training)
        # An earlier version stored the same value in other bytes, and kept weights know their inputs by those.
        any_code |= self.keep_weights and job.feeds_training and receipt.get("call", {}).get("code") == UNKNOWN_CODE
        if "digests" not in receipt or (receipt["call"]["code"] == UNKNOWN_CODE and not any_code):
            yield "an earlier version of refgames ran it"
            return
        yield from (
            str(change._replace(path=change.path[1:] or change.path)) for change in job.changes_since(receipt["call"])
        )
        then, now = receipt["call"]["code"], job.call["code"]
        edited = [] if any_code else [name for name in now | then if now.get(name) != then.get(name)]
        places = map(place_of, edited)
        yield from (f"{place} has changed" for place in dict.fromkeys(places))
        for path in job.outputs:
            if self._digest(Selection(path)) not in (receipt["digests"].get(str(path)), None):
                yield f"{path} is damaged or was edited"
        yield from (f"{name} has changed" for name in changed_files(receipt["opened"]))
        try:
            yield from self._changed_inputs(receipt["read"], job)
        except (UserError, OSError) as error:
            yield one_line(error)

    def _changed_inputs(self, read: dict[str, list[str | None]], job: Job) -> Iterator[str]:
        """They are compared by their names in the job, so that they may move."""
        for name in {**job.inputs, **read}:
            files = [(source, file) for source in job.inputs.get(name, []) for file in files_of(source)]
            if len(files) != len(read.get(name, [])):
                yield f"it reads other {name}"
                continue
            for (source, file), then in zip(files, read[name], strict=True):
                now = self._digest(file)
                if not now and isinstance(source, Output):
                    # An intermediate file may be deleted, and a download need not be fetched only to be compared.
                    made = (self.receipt(source.job) or {}).get("digests", {}).get(str(file.root))
                    now = made or (then if source.job.is_download else None)
                if now != then:
                    yield f"{'what it reads of ' * bool(file.names)}{file.root} has changed"

    def _digest(self, file: Selection) -> str | None:
        if file.names is not None:
            return digest_of(*file)
        if file.root not in self._digests:
            self._digests[file.root] = digest_of(file.root)
        return self._digests[file.root]


@dataclass
class JobState:
    job: Job
    file: Path
    """Of its receipt."""
    receipt: Receipt | None = None
    live: dict[str, Any] | None = None
    reasons: list[str] = field(default_factory=list)
    """Why it must run again."""
    failure: str | None = None
    """Why its last try failed."""

    @property
    def name(self) -> str:
        return job_name(self.file)

    @property
    def status(self) -> Literal["done", "running", "failed", "stale", "to do"]:
        if self.live:
            return "running"
        if not self.reasons and (self.receipt or (self.job.is_download and self.job.outputs[0].exists())):
            return "done"
        if self.failure:
            return "failed"
        return "stale" if self.reasons else "to do"


def survey(jobs: list[Job], results: Path, keep_weights: bool) -> list[JobState]:
    """Where each job stands, as a run would find."""
    freshness = Freshness(results, keep_weights)
    states = {(job.step, job.key): JobState(job, receipt_file(results, job.step, job.key)) for job in jobs}
    for state in states.values():
        state.live, state.failure = running(state.file), failure(state.file)
        if not state.job.is_download and not state.live and (receipt := freshness.receipt(state.job)):
            state.receipt, state.reasons = receipt, list(freshness.faults(receipt, state.job))
            # An intermediate file is not missed until a job needs it.
            lost = (path for path in state.job.outputs if not path.is_relative_to(results / "work"))
            state.reasons += [f"{path} is missing" for path in lost if not path.exists()][:1]
    edges = [
        (states[output.job.step, output.job.key], output, state)
        for state in states.values()
        for output in state.job.made_inputs
        if not output.job.is_download
    ]
    is_settled = False
    while not is_settled:
        is_settled = True
        for maker, output, reader in edges:
            if maker.status != "done" and reader.status == "done":
                reader.reasons, is_settled = [FOLLOWS], False
            elif maker.status == "done" != reader.status and not (path := output.paths[0]).exists():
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
