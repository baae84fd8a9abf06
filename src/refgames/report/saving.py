"""The stage that saves a study's settings beside its aggregates, with checksums that tie the two together."""

from collections import defaultdict
from pathlib import Path
from typing import Any

from refgames.config.sweeps import with_values
from refgames.jobs.fingerprint import fingerprint
from refgames.jobs.opened import PRESENCE
from refgames.jobs.receipts import all_receipts, trace
from refgames.report.provenance import checksums_of
from refgames.runtime.errors import UserError
from refgames.storage.files import write_json
from refgames.study.exhibits import SUMMARY, Exhibit
from refgames.study.loading import SAVED_SETTINGS, SOURCES


def save_settings(
    name: str, preset: str, study: str, settings: dict[str, Any], axes: dict[str, Any], file: Path, given: str = ""
) -> None:
    """It follows a study's new aggregates, so here all that was drawn from the old ones goes."""
    folder = file.parents[1]
    results = folder.parent
    drawn = [results / summary for summary in SUMMARY]
    for receipt in all_receipts(results):
        if str(file) in receipt["inputs"]:
            drawn += map(Path, receipt["outputs"])
    for bare in folder.glob("tabulars/*.tex"):  # no receipt lists a table that the study has dropped
        drawn += map(results.joinpath, Exhibit(folder.name, "table", bare.stem, "", "").paths)
    for old in drawn:
        old.unlink(missing_ok=True)
    saved = {"name": name, "preset": preset, "study": study, "settings": with_values(settings, axes), "given": given}
    numerics = _numerics(results, list(set(folder.rglob("*")) - {file}))
    write_json(file, saved | {"numerics": numerics, "sha256": checksums(folder)})


def checksums(folder: Path) -> dict[str, str]:
    """The checksums of a study's aggregates. Saved with its settings, they show that the two belong together."""
    files = {file for pattern in SOURCES for file in folder.glob(pattern) if file.is_file()}
    return checksums_of(files - {folder / SAVED_SETTINGS}, folder)


def _numerics(results: Path, files: list[Path]) -> dict[str, str]:
    """For each step behind these files, a hash of its code and of the users' files that it read, whatever its seeds."""
    found: dict[str, set[str]] = defaultdict(set)
    versions: dict[tuple[str, str], str] = {}
    for job in trace(results, files):
        if "code" not in job.get("call", {}):
            continue
        step = job["job"].partition(" ")[0]
        for name, now in job.get("opened", {}).items():
            if now and not name.startswith(PRESENCE):
                if versions.setdefault((step, name), now) != now and Path(name).is_file():
                    raise UserError(
                        f"{name} changed during the run, so the jobs of {step} read two versions: run again"
                    )
                found[step].add(now)
        found[step] |= {fingerprint(job["call"]["code"]), *job.get("origins", [])}
    return {step: fingerprint(sorted(hashes)) for step, hashes in found.items()}
