"""Gives each job of a sweep its key, such as `base-p0.5-block0@agents.vocabulary=5`.

Points share a job as long as they agree on its settings and its inputs. A job keeps the key under which it last ran,
so that turning one value into a list recomputes nothing.
"""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

from refgames.jobs.fingerprint import fingerprint
from refgames.jobs.job import Job, Output, with_earlier
from refgames.jobs.receipts import Receipt, read_receipt, receipt_file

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
        alike = {copies[0]: copies for copies in twins[step, own_name].values()}
        for output in (output for job in alike for output in job.made_inputs):
            name(output.job.step, output.job.name)
        for first, key in _keys([*alike], receipts(step), results).items():
            for job in alike[first]:
                job.key = key

    for step, own_name in twins:
        name(step, own_name)
    return [job for alike in twins.values() for job, *_ in alike.values()]


def _keys(twins: list[Job], stems: list[str], results: Path) -> dict[Job, str]:
    start, _, end = twins[0].name.partition(_AT)
    if len(twins) == 1 and not stems:  # as nearly always, and the search below takes time
        return {twins[0]: start + end}
    common = _fixed([point for job in twins for point in job.points])
    spelt = {job: start + _suffix(job, common) + end for job in twins}
    earlier = re.compile(f"{re.escape(start.replace('/', '-'))}(@.*){re.escape(end.replace('/', '-'))}")
    known = [start + end, *(start + found[1] + end for found in map(earlier.fullmatch, stems) if found)]
    receipts = {key: read_receipt(receipt_file(results, twins[0].step, key)) for key in known}
    keys = {job: key for job, key in spelt.items() if _ran_as(job, receipts.get(key, {}))}
    for job in twins:
        for key, receipt in receipts.items():
            if job not in keys and key not in keys.values() and _ran_as(job, receipt):
                keys[job] = key
    for job, key in spelt.items():
        while job not in keys and key in keys.values():
            key = f"{start}@{fingerprint(key)[:8]}{end}"
        keys.setdefault(job, key)
    return keys


def _fixed(points: list[Any]) -> dict[str, Any]:
    """The axes on which these points of a sweep agree, with their values."""
    return {axis: at for axis, at in points[0].values.items() if all(point.values[axis] == at for point in points)}


def _suffix(job: Job, common: dict[str, Any]) -> str:
    """Spells the axes that are fixed for the job, but not in `common` for all its twins."""
    fixed = sorted(_fixed(job.points).items())
    return file_name("".join(f"@{axis}={value}" for axis, value in fixed if axis not in common))


def _ran_as(job: Job, receipt: Receipt) -> bool:
    """Whatever its threads, which no saved settings name. A download goes by its name, since the cache may move."""
    if "call" not in receipt or any(job.changes_since(receipt["call"] | {"threads": job.threads})):
        return False
    read = {*receipt["inputs"], *(Path(path).name for path in receipt["inputs"])}
    return all((path.name if maker.is_download else str(path)) in read for path, maker in job.makers.items())
