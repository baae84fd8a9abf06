"""An order is all that the runner needs for one job. It travels as a file, since a command line has a limit."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from refgames.jobs.fingerprint import edit_times, fingerprint
from refgames.jobs.job import Job
from refgames.jobs.reach import reach
from refgames.storage.files import write_json

Files = Mapping[str, str | Sequence[str]]


def spellable(path: Path) -> str:
    """Snakemake takes {…} and <…> in a path for variables, so it is given a link to such a file."""
    if not re.search(r"[{}<>]", str(path)):
        return str(path)
    link = Path(
        ".snakemake", "links", f"{fingerprint(path.absolute())}{path.suffix if path.suffix[1:].isalnum() else ''}"
    )
    link.parent.mkdir(parents=True, exist_ok=True)
    if not link.is_symlink():
        link.symlink_to(path.absolute())
        os.utime(link, (0, 0), follow_symlinks=False)  # so that the file's own time counts
    return str(link)


def write_order(folder: Path, job: Job, files: Files, **details: Any) -> Path:
    """`files` are the stage's arguments. It is named by its content, so no other run can change it under the job."""
    code = {"references": job.code, "modules": reach(job.code).outside, "edit_times": edit_times(job.code)}
    work = {"call": job.call, "training": job.training, "expected_seconds": job.seconds}
    order = to_jsonable_python({**work, **code, "files": {**job.locations, **files}, **details})
    path = folder / f"{fingerprint(order)}.json"
    if not path.exists():
        write_json(path, order)
    return path
