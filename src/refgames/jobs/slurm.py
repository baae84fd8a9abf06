"""Jobs on Slurm: how many share a submission, and how one ended.

Snakemake's plugin waits for ever on several endings, so this replaces its status check.
Only the queue says whether a job may still run: sacct lags, and calls a requeued job PREEMPTED or NODE_FAIL.

In a profile without `gpu_jobs`, a job that can use a GPU asks as the first rule that is given one does.

Short jobs of one step share a submission, which holds at least five minutes of expected work. It holds up to an hour if
the step still gets ten submissions, and at most 200 jobs. So 1,000 trainings of a minute make 17 submissions. A
submission asks for the GPU, cores and memory of its largest job, and for the sum of their times.

Every 40 seconds, the workflow asks `squeue` about its submissions:

- The submission is waiting, held or running: It waits.
- Slurm has requeued it, or put it back in the queue, after a preemption or a node's failure: It waits, and uses up no
  retry.
- It completed: It checks that the outputs exist, and goes on.
- It failed, ran out of time or memory, or was cancelled: It retries.
- It was preempted or its node failed, and Slurm did not requeue it: It retries.
- `squeue` no longer lists it: It goes on if `sacct` or the submission's log shows a success. If neither does within
  `latency-wait` seconds, it retries.
- `squeue` does not answer: It warns and waits until `squeue` answers, since the submission may still be running.
"""

import math
import os
import re
import subprocess
import time
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any

FAILURES = {"BOOT_FAIL", "CANCELLED", "DEADLINE", "FAILED", "NODE_FAIL", "OUT_OF_MEMORY", "PREEMPTED", "TIMEOUT"}
ENDINGS = {"COMPLETED", *FAILURES}
# A job's last line in its Slurm log, which outlasts Slurm's own records. Outputs prove less: they may be an old run's.
SUCCEEDED = "refgames-job-succeeded"
_MOST_IN_A_SUBMISSION = 200  # each is named on its command line


def jobs_in_a_submission(jobs: list[Any]) -> int:
    """How many of a step's jobs share one: five minutes of work, or up to an hour if ten still run side by side."""
    seconds = max(job.seconds for job in jobs)
    size = max(1, 300 // seconds, min(3600 // seconds, math.ceil(len(jobs) / 10)))
    return 1 if jobs[0].is_local else int(min(size, len(jobs), _MOST_IN_A_SUBMISSION))


def watch_slurm_jobs() -> None:
    """Both methods belong to the interface that Snakemake sets for every executor."""
    from snakemake_executor_plugin_slurm import Executor

    Executor.check_active_jobs = check_active_jobs
    # The plugin appends arguments to the command of a job array, so nothing may follow that.
    Executor.get_job_exec_suffix = lambda self, job: "" if self.executor_settings.array_jobs else f"echo {SUCCEEDED}"


async def check_active_jobs(self: Any, active_jobs: list[Any]) -> AsyncIterator[Any]:
    """Reports the jobs that have ended, and yields the others."""
    self.next_seconds_between_status_checks = self.executor_settings.init_seconds_before_status_checks
    by_clusters = defaultdict(list)
    for job in active_jobs:
        by_clusters[_clusters(job.job.resources)].append(job)
    for clusters, jobs in by_clusters.items():
        try:
            states = _states(jobs, clusters, self.run_uuid, self.workflow.execution_settings.latency_wait)
        except (OSError, subprocess.SubprocessError) as error:
            reason = str(getattr(error, "stderr", None) or error).strip()
            self.logger.warning(f"squeue does not answer, so its jobs count as running until it does: {reason}")
            states = {}
        for job in jobs:
            state, log = states.get(job.external_jobid), job.aux["slurm_logfile"]
            if state == "COMPLETED":
                self.report_job_success(job)
                if not self.executor_settings.keep_successful_logs:
                    with suppress(OSError):
                        log.unlink()
            elif state in FAILURES or state == "LOST":
                how = "left the queue with no sign of success" if state == "LOST" else f"ended as {state}"
                self.report_job_error(job, msg=f"Slurm job {job.external_jobid} {how}. ", aux_logs=[str(log)])
            else:
                yield job


def _clusters(resources: Any) -> str:
    """Where sbatch was told to send the job. Empty for the login node's own cluster."""
    extra = re.findall(r"(?<![\w-])(?:-M\s*|--cluster[=\s]+)['\"]?([\w,.-]+)", resources.get("slurm_extra") or "")
    named = (resources.get(name) for name in ("cluster", "clusters", "slurm_cluster"))
    return str(next(filter(None, [*extra, *named, os.environ.get("SBATCH_CLUSTERS")]), ""))


def _states(jobs: list[Any], clusters: str, run: str, patience: float) -> dict[str, str]:
    states: dict[str, str] = {}
    # One by one, since squeue may pass over a cluster in a list that it cannot reach.
    for cluster in clusters.split(","):
        listed = _ask(cluster, run, "squeue", "--all", "--array", "--states=all", "--format=%i|%T")
        # Each cluster counts its own jobs, and a live one must not pass for its ended namesake.
        states = listed | {job: state for job, state in states.items() if job not in listed or state not in ENDINGS}
    recorded: dict[str, str] = {}
    if forgotten := ",".join(job.external_jobid for job in jobs if job.external_jobid not in states):
        with suppress(OSError, subprocess.SubprocessError):  # a site may keep no accounts
            recorded = _ask(clusters, run, "sacct", "-X", "--parsable2", "--format=JobID,State", f"--jobs={forgotten}")
    for job in jobs:
        number, now = job.external_jobid, time.monotonic()
        if number in states:
            job.aux.pop("missed", None)
        elif recorded.get(number) == "COMPLETED" or _log_shows_success(job):
            states[number] = "COMPLETED"
        elif now - job.aux.setdefault("missed", now) > patience:  # a node's writes take time to show here
            states[number] = recorded[number] if recorded.get(number) in FAILURES else "LOST"
    return states


def _ask(clusters: str, run: str, *command: str) -> dict[str, str]:
    arguments = [*command, "--noheader", f"--name={run}", *([f"--clusters={clusters}"] if clusters else [])]
    # A user's filter, such as SQUEUE_PARTITION, would hide live jobs.
    unfiltered = {name: value for name, value in os.environ.items() if not name.startswith("SQUEUE_")}
    done = subprocess.run(arguments, env=unfiltered, capture_output=True, text=True, check=True, timeout=60)
    return dict(re.findall(r"^(\w+)\|(\w+)", done.stdout, re.MULTILINE))  # one word of "CANCELLED by 1000"


def _log_shows_success(job: Any) -> bool:
    with suppress(OSError):
        return SUCCEEDED in job.aux["slurm_logfile"].read_text(errors="replace").splitlines()
    return False
