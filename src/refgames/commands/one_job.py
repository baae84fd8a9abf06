"""One job of a study, run in this process, as for a notebook or a debugger."""

import copy
import tempfile
from os import PathLike
from pathlib import Path
from typing import Any

from refgames.commands.configuration import load_config
from refgames.jobs.freshness import survey
from refgames.jobs.job import with_earlier
from refgames.jobs.reach import make_importable
from refgames.report.results import the_run
from refgames.runtime.errors import UserError, nearest
from refgames.study.jobs import StudyJobs
from refgames.study.running import RETURNED


def run_job(configfile: str | PathLike[str], study: str, step: str, /, device: str = "cpu", **coordinates: Any) -> Any:
    """Calls the step with the seed, settings and inputs that the workflow would give it, and returns its result.

    The results stay as they are. A step with `files` writes to a new temporary folder, and their paths are returned.

    A block of seeds gives a value for each. If a job that it reads is not up to date, the error gives the command that
    runs that one. Only the order of a set of words can differ, unless Python was started with `PYTHONHASHSEED=0`.
    """
    import torch

    config = load_config([Path(configfile)])
    if study not in config.known:
        raise UserError(f"{configfile} has no study {study}: {nearest(study, config.known, 'list it under `studies`')}")
    _, job = the_run(StudyJobs(config.known[study], config.sweeps[study], config.setup).runs(step), step, coordinates)
    states = survey(with_earlier([job]), config.results, config.keep_weights)
    done = {(state.job.step, state.job.key) for state in states if state.status == "done"}
    for path, earlier in job.makers.items():
        if (earlier.step, earlier.key) not in done or not path.exists():
            mend = f"first run `refgames run {path} --configfile {configfile}`"
            raise UserError(f"{step} reads {earlier.step} {earlier.key}, which is not up to date: {mend}")

    make_importable(job.code)
    job = copy.copy(job)
    job.writes = {name: path for name, path in job.writes.items() if name != RETURNED}
    job.folder = Path(tempfile.mkdtemp(prefix="refgames-") if job.writes else "")
    threads = torch.get_num_threads()
    torch.set_num_threads(job.threads)  # sums round differently with another count
    try:
        returned = job.run(device=device)
    finally:
        torch.set_num_threads(threads)
    return {name: job[name].paths[0] for name in job.writes} if job.writes and not job.through.tables else returned
