"""What produced a results folder.

The keys of provenance.json:

- `config`, `studies`: Every setting, with the defaults filled in, and the studies that were built.
- `code`, `snakemake`: The version, commit and checksum of refgames, and Snakemake's version.
- `jobs`, `environments`: Each job's fingerprint, which is a checksum of its code and settings, with its times, peak
  memory, packages and hardware. A training job also has the kernels that it used, and the version that it was
  `trained_by`.
- `kept_weights`: The training jobs whose weights other code trained.
- `models`, `corpus`: The revisions of downloaded models, and a checksum of the corpus's pixels and captions.
- `sha256`: A checksum of each aggregate and table, and of the ledger.
- `first_run`, `later_runs`, `drawn_by`: In the reference and in merged results: the first run's own configuration, the
  provenance of each further run, and the code that drew the tables and figures.
"""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from refgames.jobs.fingerprint import fingerprint, package_files
from refgames.jobs.receipts import Receipt, all_receipts, is_as_written, release, trace
from refgames.storage.files import checksum, read_json, write_json

Record = dict[str, Any]
"""An object of a JSON file."""
_OF_A_JOB = ("fingerprint", "finished", "seconds", "cpu_seconds", "peak_memory_mb", "threads", "notes", "trained_by")
_OF_A_FOLDER = ("first_run", "later_runs", "sha256", "drawn_by")


def write_provenance(
    config: Record,
    studies: list[str],
    quoted: dict[str, dict[str, str]],
    products: list[Path],
    training_code: dict[str, str],
    snakemake: str,
    provenance: Path,
) -> None:
    """`products` are the aggregates, tables and ledger, which get checksums. `quoted` is each study's `provenance`.

    `training_code` has today's hash for each job whose weights may come from other code.
    """
    folder = provenance.parent
    jobs = trace(folder, products)
    environments = _distinct(job["environment"] for job in jobs)
    write_json(
        provenance,
        {
            "code": {**release(), "source_sha256": fingerprint([checksum(Path(file)) for file in package_files()])},
            "snakemake": snakemake,
            "kept_weights": _kept_weights(jobs, training_code),
            "studies": studies,
            "config": config,
            "environments": environments,
            "models": _distinct(model for job in jobs for model in job["models"]),
            **{key: read_json(folder / study / file) for study in studies for key, file in quoted[study].items()},
            "jobs": {
                job["job"]: {key: job[key] for key in _OF_A_JOB if key in job}
                | {"environment": environments.index(job["environment"])}
                for job in jobs
            },
            "sha256": checksums_of(products, folder),
        },
    )


def checksums_of(files: Iterable[Path], folder: Path) -> dict[str, str]:
    """The checksum of each file, by its path in the folder."""
    return {file.relative_to(folder).as_posix(): checksum(file) for file in sorted(files)}


def runs_in(provenance: Record) -> list[Record]:
    """The provenance of each run of the workflow that went into a folder."""
    first = provenance | provenance.get("first_run", {})
    runs = [first, *provenance.get("later_runs", [])] if "jobs" in first else []
    return [{key: value for key, value in run.items() if key not in _OF_A_FOLDER} for run in runs]


def joined_provenance(runs: list[Record], config: Record, studies: list[str]) -> Record:
    """The first run's, with the whole folder's `config` and `studies` in the place of its own."""
    first, *later = runs or [{}]
    of_first = {key: first[key] for key in ("config", "studies", "kept_weights") if key in first}
    kept = [weights for run in runs for weights in run.get("kept_weights", [])]
    whole = {"config": first.get("config", {}) | config, "studies": studies, "kept_weights": kept}
    return first | whole | {"first_run": of_first, "later_runs": later}


def altered(folder: Path) -> list[Path]:
    """The files that are not as the folder's provenance recorded them, unless the workflow has since made them anew."""
    if not (record := folder / "provenance.json").is_file():
        return []
    provenance = read_json(record)
    files = {folder / name: expected for name, expected in provenance.get("sha256", {}).items()}
    found = [file for file, expected in files.items() if file.is_file() and checksum(file) != expected]
    recorded = max((job["finished"] for job in provenance.get("jobs", {}).values()), default="")
    for receipt in all_receipts(folder) if found else ():
        if receipt["finished"] > recorded:
            found = [file for file in found if not (str(file) in receipt["outputs"] and is_as_written(receipt, file))]
    return found


def _kept_weights(jobs: list[Receipt], today: dict[str, str]) -> list[Record]:
    """The jobs whose weights other code trained, by that code."""
    older = [job for job in jobs if job["job"] in today and fingerprint(job["call"]["code"]) != today[job["job"]]]
    return [
        {**code, "jobs": [job["job"] for job in older if job["trained_by"] == code]}
        for code in _distinct(job["trained_by"] for job in older)
    ]


def _distinct(items: Iterable[Record]) -> list[Record]:
    return list({str(item): item for item in items}.values())
