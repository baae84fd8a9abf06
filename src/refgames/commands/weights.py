"""Looking after weights between runs: removing those that are unused, and shelving those that are not on the shelf.

Under `keep_weights`, what an earlier release's steps made for a training is kept along with its weights.
"""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from refgames.commands.configuration import Config
from refgames.commands.plan import Plan, check_owner
from refgames.jobs.freshness import JobState, survey
from refgames.jobs.job import Job, Training
from refgames.jobs.presence import live_runs
from refgames.jobs.receipts import Receipt, is_as_written, read_receipt, receipt_file, size_of, trace
from refgames.jobs.shelf import Shelf, Wanted, input_digest
from refgames.runtime.errors import UserError
from refgames.storage.digests import digest_of
from refgames.storage.files import checksum, read_if_there, read_json, write_json
from refgames.storage.migrations import UNKNOWN_CODE
from refgames.study.jobs import StudyJobs


def clean(config: Config, remove: bool) -> list[str]:
    """The only way in which trained weights are removed. Returns the lines that say what is unused, or was removed."""
    check_owner(config)
    states = survey(Plan(config).jobs(config.chosen), config.results, config.keep_weights)
    if remove and (config.name in live_runs() or any(state.status == "running" for state in states)):
        raise UserError(f"{config.results} is being written: wait until its run has ended")
    steps = {folder.name for folder in config.results.glob("work/trained/*")}
    steps |= {state.job.step for state in states if state.job.training}
    sizes = {path: size_of(path) / 1e6 for step in sorted(steps) for path in _unused(config, step, states)}
    if not sizes:
        return [f"{config.results} holds no weights that this configuration does not use."]
    for path in sizes if remove else ():
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    total = f"{sum(sizes.values()):,.1f} MB"
    offer = f"This configuration does not use these {total}. Add --yes to remove them."
    return [
        *(f"{size:10,.1f} MB  {path}" for path, size in sizes.items()),
        f"Removed these {total}." if remove else offer,
    ]


def _unused(config: Config, step: str, states: list[JobState]) -> Iterator[Path]:
    shelf, used = Shelf(config.results, step), set()
    states = [state for state in states if state.job.step == step]
    for state in states:
        kept = state.receipt.get("kept")  # none if its step has ceased to be a training
        if state.status == "done" and kept and (shelf.folder / kept).is_dir():
            used.add(shelf.folder / kept)
        elif state.job.training:
            # Until its own weights are there, the user may yet want any with its settings, as after an upgrade.
            alike = shelf.matching(Wanted.by(state.job), any_code=True, any_length=True, spare=True)
            used |= {stored.folder for stored in alike}
    unused = {stored.folder for stored in shelf.trainings} - used
    yield from sorted(unused)
    # Their working copies, and those of jobs that have left the grid.
    planned = {state.file for state in states}
    for file in sorted(config.results.glob(f"work/receipts/{step}/*.json")):
        receipt = read_receipt(file)
        if file not in planned or shelf.folder / receipt.get("kept", "") in unused:
            copies = map(Path, receipt["outputs"])
            yield from (path for path in copies if path.is_relative_to(config.results) and path.exists())


class UnshelvedWeights:
    """Those that are in a results folder but not on its shelf, as the weights of the first release are."""

    def __init__(self, config: Config) -> None:
        self.config, self.results = config, config.results

    def shelve_all(self, step: str, jobs: Sequence[Job]) -> None:
        """Call before any job starts, with all the jobs of the step. Their receipts may be lost."""
        shelf, planned = Shelf(self.results, step), {receipt_file(self.results, step, job.key): job for job in jobs}
        for file in {*planned, *self.results.glob(f"work/receipts/{step}/*.json")}:
            receipt = read_receipt(file) or {"outputs": planned[file].outputs}
            if "kept" not in receipt or not (shelf.folder / receipt["kept"]).is_dir():
                self._shelve(shelf, file, receipt, planned.get(file))

    def _shelve(self, shelf: Shelf, file: Path, receipt: Receipt, job: Job | None) -> None:
        if not (present := [path for path in map(Path, receipt["outputs"]) if path.is_file()]):
            return
        is_whole = len(present) == len(receipt["outputs"]) and all(is_as_written(receipt, path) for path in present)
        if is_whole and (call := self.call_of(file)):
            code = read_if_there(self.results / "provenance.json").get("code", {})
            receipt = {"trained_by": {key: code.get(key) for key in ("version", "commit")}, **receipt, "call": call}
            inputs = self._intact_inputs(job, receipt) if job else {}
            kept = shelf.begin(file.stem, Wanted(call, Training(), inputs=inputs), device=None)
            kept.finish(present, receipt)
        else:  # no job will take it, and it waits for `refgames clean`
            kept = shelf.begin(file.stem, Wanted({"unknown": [*map(checksum, present)]}, Training()), device=None)
            kept.finish(present, {})
        if file.is_file():
            write_json(file, {**receipt, "kept": kept.folder.name})

    def call_of(self, file: Path) -> dict[str, Any] | None:
        """What trained the outputs of the job with this receipt, if that can be told."""
        receipt = read_receipt(file)
        if not receipt or "call" in receipt:
            return receipt.get("call")
        job, saved_at = self._saved.get(file, (None, ""))
        if job and all(earlier["finished"] <= saved_at for earlier in trace(self.results, receipt["outputs"])):
            return {**to_jsonable_python(job.conditions), "threads": receipt["threads"], "code": UNKNOWN_CODE}
        return None

    @cached_property
    def _saved(self) -> dict[Path, tuple[Job, str]]:
        """Old receipts hold no settings, but a study's saved settings describe all that finished before them."""
        found: dict[Path, tuple[Job, str]] = {}
        for name, study in self.config.known.items():
            with suppress(FileNotFoundError, UserError):
                saved_at = read_json(receipt_file(self.results, "save_settings", name))["finished"]
                jobs = StudyJobs(study, study.saved(self.results / name)[0], self.config.setup).computing
                found |= {receipt_file(self.results, job.step, job.key): (job, saved_at) for job in jobs}
        return found

    def _intact_inputs(self, job: Job, receipt: Receipt) -> dict[str, list[str | None]]:
        """The digests of those of today's job that the training read, and that have not been written since."""
        makers = {path: earlier for earlier in trace(self.results, receipt["inputs"]) for path in earlier["outputs"]}

        def is_intact(name: str, path: Path) -> bool:
            if "read" in receipt:
                return digest_of(path) in receipt["read"].get(name, [])
            maker = makers.get(str(path))
            return bool(maker and maker["finished"] <= receipt["finished"] and is_as_written(maker, path))

        return {
            name: [input_digest(path) for path, _ in files]
            for name, files in job.inputs.items()
            if all(is_intact(name, path) for path, _ in files)
        }
