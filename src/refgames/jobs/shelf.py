"""Every training, finished or not, kept by what produced it.

Snakemake deletes a job's outputs before it runs the job, so those are only copies of what is here.

The launcher first looks on the shelf for a finished training of the same step with the same settings, code and inputs.
Failing that, it hands the stage the `checkpoints` of all trainings that differ only in length. A snapshot is simply a
shorter training, from which the next goes on.

The shelf is `work/trained/` in a results folder. Each training's folder is named after the settings, code and data that
produced it. A job that is forced, as with `--forcerun train_pack`, trains from the start, and its earlier weights stay.
"""

import hashlib
import logging
import shutil
import uuid
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from refgames.config.changes import changes, with_defaults
from refgames.jobs.fingerprint import fingerprint
from refgames.jobs.job import Job, Training
from refgames.jobs.opened import Opened, changed_files, digests_now
from refgames.jobs.receipts import Receipt
from refgames.storage.digests import digest_of
from refgames.storage.files import atomic, checksum, read_if_there, read_versioned, write_json
from refgames.storage.migrations import upgraded_record

log = logging.getLogger(__name__)

_RETIRED = ".retired-"


@dataclass(frozen=True)
class StoredTraining:
    """One training's folder: its recipe and checkpoints, and once it has finished, its outputs and receipt."""

    folder: Path

    @cached_property
    def recipe(self) -> dict[str, Any]:
        """The job's `call`, the `inputs` by `input_digest`, the `device`, and perhaps the inputs' `origins`."""
        return upgraded_record(*read_versioned(self.folder / "recipe.json"), digests="inputs")

    @property
    def opened(self) -> Opened:
        """What the user's code had read by the last checkpoint."""
        return read_if_there(self.folder / "opened.json").get("opened", {})

    def note_opened(self, opened: Opened) -> None:
        if opened:
            write_json(self.folder / "opened.json", {"opened": opened})

    @property
    def receipt(self) -> Receipt:
        """It is empty until the training has finished."""
        return read_if_there(self.folder / "receipt.json")

    @property
    def saved_steps(self) -> list[int]:
        return [int(file.name.partition("-")[0]) for file in self.folder.glob("[0-9]*-*.pt")]

    def finish(self, outputs: Sequence[Path], receipt: Receipt) -> None:
        self.note_opened(receipt.get("opened", {}))
        for output in outputs:
            _copy(output, self.folder / output.name)
        sums = {output.name: checksum(output) for output in outputs}
        write_json(self.folder / "receipt.json", {**receipt, "sha256": sums})

    def hand_out(self, outputs: Sequence[Path]) -> Receipt | None:
        """Copy its files to a job's outputs, unless it is unfinished or one is damaged."""
        if not (receipt := self.receipt):
            return None
        files = {self.folder / name: expected for name, expected in receipt.pop("sha256").items()}
        for file, expected in files.items():
            if not file.is_file() or checksum(file) != expected:
                log.warning("%s is damaged, so it is made again", file)
                return None
        for file, output in zip(files, outputs, strict=False):  # format version 3 kept a step's rows too
            _copy(file, output)
        return receipt


@dataclass(frozen=True)
class Wanted:
    """A training that is looked for on the shelf. Only the inputs that are given count."""

    call: Mapping[str, Any]
    training: Training
    movable: Collection[str] = ()
    defaults: Mapping[str, Any] = field(default_factory=dict)
    """Of its settings, for those that are newer than a stored training."""
    inputs: Mapping[str, Any] = field(default_factory=dict)
    origins: list[str] | None = None
    """Digests of the user's files from which the inputs were made."""

    @classmethod
    def by(cls, job: Job) -> "Wanted":
        """Before its inputs are made."""
        assert job.training
        return cls(job.call, job.training, job.movable)


class Shelf:
    """The trainings of one step."""

    def __init__(self, results: Path, step: str) -> None:
        self.folder = results / "work" / "trained" / step

    @cached_property
    def trainings(self) -> list[StoredTraining]:
        return [StoredTraining(file.parent) for file in sorted(self.folder.glob("*/recipe.json"))]

    def begin(self, name: str, wanted: Wanted, device: str | None) -> StoredTraining:
        recipe = {"call": wanted.call, "inputs": wanted.inputs, "device": device, "origins": wanted.origins}
        mark = fingerprint(recipe)
        # What a plug-in reads is not known beforehand, so a training on other data may hold the name.
        while any(changed_files((stored := StoredTraining(self.folder / f"{name}-{mark[:10]}")).opened)):
            mark = fingerprint([mark, digests_now(stored.opened)])
        write_json(stored.folder / "recipe.json", recipe)
        return stored

    def matching(
        self, wanted: Wanted, any_code: bool = False, any_length: bool = False, spare: bool = False
    ) -> list[StoredTraining]:
        """Those that were trained as is wanted, the best first.

        With `spare`, also those that no job takes, since they were retired or their plug-in's data has changed.
        """
        free = (*["code."] * any_code, *[f"settings.{wanted.training.length}."] * any_length)

        def fits(stored: StoredTraining) -> bool:
            recipe, origins = stored.recipe, stored.recipe.get("origins")
            other = {name for name, digest in wanted.inputs.items() if recipe["inputs"].get(name) != digest}
            if other and not (any_code and other <= {*wanted.training.rounded} and origins in (wanted.origins, None)):
                return False
            # Without digests to vouch for a file, its path must.
            paths = () if other and origins is None else tuple(wanted.movable)
            found = changes(with_defaults(recipe["call"], wanted.defaults), wanted.call)
            same_call = all(f"{change.key}.".startswith(free) or change.after in paths for change in found)
            return same_call and (spare or not (_RETIRED in stored.folder.name or any(changed_files(stored.opened))))

        def merit(stored: StoredTraining) -> tuple[bool, str]:
            return stored.recipe["call"]["code"] == wanted.call["code"], stored.receipt.get("finished", "")

        return sorted(filter(fits, self.trainings), key=merit, reverse=True)

    def retire(self, jobs: Sequence[Job], any_code: bool) -> None:
        """Makes these jobs train from the start. What they would have taken stays, until `refgames clean`."""
        taken = {stored.folder for job in jobs for stored in self.matching(Wanted.by(job), any_code, any_length=True)}
        for folder in taken:
            folder.rename(folder.with_name(f"{folder.name}{_RETIRED}{uuid.uuid4().hex[:8]}"))


def input_digest(path: Path) -> str | None:
    """The digest of a training's input. Only a tensor file's numbers count, since its header holds the version."""
    if path.suffix != ".safetensors":
        return digest_of(path)
    with path.open("rb") as file:
        file.seek(min(8 + int.from_bytes(file.read(8), "little"), path.stat().st_size))
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def _copy(source: Path, target: Path) -> None:
    with atomic(target) as scratch:
        shutil.copyfile(source, scratch)
