"""Gives each job of a sweep its key, such as `base-p0.5-block0@agents.vocabulary=5`.

Points share a job as long as they agree on its settings and its inputs. A job keeps the key under which it last ran,
so that turning one value into a list recomputes nothing.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

from refgames.jobs.fingerprint import fingerprint
from refgames.jobs.job import Job, Output, with_earlier
from refgames.jobs.receipts import read_receipt, receipt_file

_LONGEST = 100
_AT = "{at}"


def file_name(text: str) -> str:
    """Any text as part of a file's name. Different texts stay different."""
    name = re.sub(r"[^A-Za-z0-9_.=@-]", "_", text)[:_LONGEST]
    return name if name == text else f"{name}-{fingerprint(text)[:8]}"


def name_jobs(planned: Iterable[tuple[Any, list[Job]]], results: Path) -> list[Job]:
    """From each point with its last jobs, to those and all before them, each once."""
    marks: dict[Job, str] = {}
    # For each step and name, the jobs that differ in their settings or inputs, each with its copies at other points.
    twins: dict[tuple[str, str], dict[str, list[Job]]] = defaultdict(dict)
    for point, last in planned:
        for job in with_earlier(last):
            read = [marks[source.job] if isinstance(source, Output) else source for source in job.named_inputs]
            marks[job] = fingerprint([job.step, job.name, job.conditions, read])
            copies = twins[job.step, job.name].setdefault(marks[job], [])
            copies.append(job)
            copies[0].points.append(point)
            job.folder = job.folder if job.is_download else results

    @cache
    def receipts(step: str) -> list[str]:
        """By their stems, those whose names a sweep has shaped."""
        return sorted(file.stem for file in receipt_file(results, step, "").parent.glob("*@*.json"))

    @cache
    def name(step: str, own_name: str) -> None:
        alike = list(twins[step, own_name].values())
        for output in (output for copies in alike for output in copies[0].made_inputs):
            name(output.job.step, output.job.name)
        for copies, key in zip(alike, _keys([copies[0] for copies in alike], receipts(step), results), strict=True):
            for job in copies:
                job.key = key

    for step, own_name in twins:
        name(step, own_name)
    return [job for alike in twins.values() for job, *_ in alike.values()]


def _keys(twins: list[Job], stems: list[str], results: Path) -> list[str]:
    start, _, end = twins[0].name.partition(_AT)
    if len(twins) == 1 and not stems:  # as nearly always, and the search below takes time
        return [start + end]
    spelt = [start + suffix + end for suffix in _suffixes(twins)]
    earlier = re.compile(f"{re.escape(start.replace('/', '-'))}(@.*){re.escape(end.replace('/', '-'))}")
    known = [start + end, *(start + found[1] + end for found in map(earlier.fullmatch, stems) if found)]
    files = {key: receipt_file(results, twins[0].step, key) for key in known}
    receipts = {key: read_receipt(file) for key, file in files.items() if file.is_file()}
    keys = {job: key for job, key in zip(twins, spelt, strict=True) if _ran_as(job, receipts.get(key))}
    for job in (job for job in twins if job not in keys):
        if found := [key for key in receipts if key not in keys.values() and _ran_as(job, receipts[key])]:
            keys[job] = found[0]
    for job, key in zip(twins, spelt, strict=True):
        while job not in keys and key in keys.values():
            key = f"{start}@{fingerprint(key)[:8]}{end}"
        keys.setdefault(job, key)
    return [keys[job] for job in twins]


def _suffixes(twins: list[Job]) -> list[str]:
    """Each has the axes that are fixed for it, but not for all."""

    def fixed(points: list[Any]) -> dict[str, Any]:
        return {axis: at for axis, at in points[0].values.items() if all(point.values[axis] == at for point in points)}

    common = fixed([point for job in twins for point in job.points])
    particular = (sorted(item for item in fixed(job.points).items() if item[0] not in common) for job in twins)
    return [file_name("".join(f"@{axis}={value}" for axis, value in items)) for items in particular]


def _ran_as(job: Job, receipt: Mapping[str, Any] | None) -> bool:
    """Whatever its threads, which no saved settings name. A download goes by its name, since the cache may move."""
    if not receipt or "call" not in receipt or any(job.changes_since(receipt["call"] | {"threads": job.threads})):
        return False
    read = {*receipt["inputs"], *(Path(path).name for path in receipt["inputs"])}
    made = ((output.job, path) for output in job.made_inputs for path in output.paths)
    return all((path.name if maker.is_download else str(path)) in read for maker, path in made)
