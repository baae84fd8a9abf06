"""`refgames status`: what is done, running, failed, stale and to do, and what the rest will cost.

The cost is first estimated from each job's size. Once some jobs of a kind have finished on a CPU, their times correct
the estimate for the others. A corpus of images that is not on disk yet is taken to be as large as COCO, the default
one. GPU-hours are a guess, until `refgames check` has timed the packs. `--json` gives the whole answer in a form for
programs.
"""

import shutil
import time
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from datetime import timedelta
from functools import cache, partial
from pathlib import Path
from typing import Any

from refgames.commands.check import checked
from refgames.commands.configuration import Config
from refgames.commands.plan import Plan, check_owner
from refgames.commands.weights import UnshelvedWeights
from refgames.config.changes import changes
from refgames.jobs.fingerprint import fingerprint
from refgames.jobs.freshness import FOLLOWS, JobState, survey
from refgames.jobs.job import Job, readings
from refgames.jobs.receipts import job_name
from refgames.jobs.shelf import Shelf, Wanted
from refgames.runtime.errors import UserError, harmless
from refgames.runtime.progress import Progress

_STATUSES = ("done", "running", "failed", "stale", "to do")
_SHOWN = 12


def status(config: Config) -> dict[str, Any]:
    check_owner(config)
    plan = Plan(config)

    def has_begun(study: str) -> bool:
        return any((config.results / "logs" / job.step).exists() for job in plan.studies[study].computing)

    # A study that only a target asked for counts once it has begun.
    begun = [name for name in config.known if name in config.chosen or has_begun(name)]
    states = survey(plan.jobs(begun, among=begun), config.results, config.keep_weights)
    rules = {state.job.step: dict.fromkeys(_STATUSES, 0) for state in states}
    for state in states:
        rules[state.job.step][state.status] += 1
    return {
        "results": str(config.results),
        "jobs": {kind: sum(counts[kind] for counts in rules.values()) for kind in _STATUSES},
        "rules": rules,
        "readings": readings(state.job for state in states),
        "running": [_running(state) for state in states if state.status == "running"],
        "failed": [
            {"job": job_name(state.file), "cause": state.report["failure"]}
            for state in states
            if state.status == "failed"
        ],
        "changed_settings": _changed_settings(config),
        "stale": [
            {"job": job_name(state.file), "reasons": state.reasons} for state in states if state.status == "stale"
        ],
        "remaining": _remaining(config, states),
    }


def _running(state: JobState) -> dict[str, Any]:
    told = {key: state.report.get(key) for key in ("host", "slurm_job", "progress")}
    return {"job": job_name(state.file), **told, "seconds": round(time.time() - state.report["started"])}


def _changed_settings(config: Config) -> list[str]:
    """Since each study's tables were last made, under the keys of the configuration."""
    found: list[str] = []
    for name, sweep in config.sweeps.items():
        with suppress(FileNotFoundError, UserError):
            saved, _ = config.known[name].saved(config.results / name)
            found += map(str, changes(saved.written(), sweep.written(), (name,)))
    return found


def _remaining(config: Config, states: list[JobState]) -> dict[str, float]:
    """What the jobs that are not done will cost, on CPUs alone, or else with a GPU for those that can use one."""
    timings, unshelved = checked(config).get("timings", {}), UnshelvedWeights(config)
    shelf_of = cache(partial(Shelf, config.results))
    paces = {step: _pace(step, states) for step in {state.job.step for state in states}}

    def share_left(job: Job, receipt_file: Path) -> float:
        if not job.training:
            return 1
        # Whether its inputs will come out as before is not known yet, but they will if their settings are the same.
        shelf, wanted = shelf_of(job.step), Wanted(job.call, job.training)
        if any(stored.receipt for stored in shelf.matching(wanted, config.keep_weights)):
            return 0
        if config.keep_weights and (call := unshelved.call_of(receipt_file)) and not any(job.changes_since(call)):
            return 0
        if not (steps := job.training.steps):
            return 1
        reached = [step for stored in shelf.matching(wanted, any_length=True) for step in stored.saved_steps]
        reached += [earlier.job.training.steps or 0 for earlier in job.waits if earlier.job.training]
        return 1 - max((step for step in reached if step <= steps), default=0) / steps

    totals = dict.fromkeys(["core_hours", "gpu_hours", "core_hours_beside_gpu", "disk_gb", "gpu_hours_measured"], 0.0)
    for state in (state for state in states if state.status != "done"):
        job = state.job
        share = share_left(job, state.file)
        hours = share * job.seconds * paces[job.step] / 3600
        if state.status == "running" and (progress := state.report.get("progress")):
            hours = progress["seconds_left"] / 3600
        totals["core_hours"] += hours
        if (timed := timings.get(fingerprint(job.trial))) and job.training and job.training.steps:
            measured = bool(share) * (timed["set_up"] + share * job.training.steps * timed["step"]) / 3600
            totals["gpu_hours"] += measured
            totals["gpu_hours_measured"] += measured
        else:
            totals["gpu_hours" if job.gpu_speedup > 1 else "core_hours_beside_gpu"] += hours / job.gpu_speedup
        if share and (job.training or not state.receipt):
            totals["disk_gb"] += job.disk_mb / 1000
    return {key: round(total, 4) for key, total in totals.items()}


def _pace(step: str, states: list[JobState]) -> float:
    """How much longer than expected this step's jobs have taken here, when they ran whole and on a CPU."""
    taken = expected = 0
    for receipt in (state.receipt for state in states if state.job.step == step):
        if "expected_seconds" in receipt and not (receipt.get("resumed_after") or receipt["environment"]["gpu"]):
            taken += receipt["seconds"]
            expected += receipt["expected_seconds"]
    return taken / expected if expected else 1


def as_text(found: dict[str, Any]) -> str:
    counts = ", ".join(f"{count:,} {kind}" for kind, count in found["jobs"].items() if count)
    summary = f"{found['results']}: of {sum(found['jobs'].values()):,} jobs, {counts}."
    open_rules = {rule: tally for rule, tally in found["rules"].items() if tally["done"] < sum(tally.values())}
    if not open_rules:
        return "\n\n".join([f"{summary} Open {found['results']}/index.html", *found["readings"]])
    width = max(map(len, open_rules))
    rows = {"": _STATUSES} | {rule: tally.values() for rule, tally in open_rules.items()}
    table = "\n".join(rule.ljust(width) + "".join(f"{cell or '':>9}" for cell in row) for rule, row in rows.items())
    sections = {
        "Running:": [*map(_running_line, found["running"])],
        "Failed:": _grouped((harmless(job["cause"]), job["job"]) for job in found["failed"]),
        "Settings that have changed since the tables were made:": found["changed_settings"],
        "Stale, besides the jobs that follow these:": _grouped(
            (reason, job["job"]) for job in found["stale"] for reason in job["reasons"] if reason != FOLLOWS
        ),
    }
    lists = ("\n  ".join([title, *items]) for title, items in sections.items() if items)
    cost = _cost_line(found["remaining"], Path(found["results"]))
    return "\n\n".join([summary, table, *lists, *found["readings"], cost])


def _running_line(job: dict[str, Any]) -> str:
    where = f"Slurm job {job['slurm_job']} on {job['host']}" if job["slurm_job"] else job["host"]
    progress = f"; {Progress(**job['progress'])}" if job["progress"] else ""
    return f"{job['job']} ({where}, for {timedelta(seconds=job['seconds'])}){progress}"


def _grouped(reasons_and_jobs: Iterable[tuple[str, str]]) -> list[str]:
    jobs = defaultdict(list)
    for reason, job in reasons_and_jobs:
        jobs[reason].append(job)
    lines = [
        f"{reason}: {names[0]}{f' and {len(names) - 1} more' * (len(names) > 1)}" for reason, names in jobs.items()
    ]
    return lines[:_SHOWN] + [f"and {len(lines) - _SHOWN} more reasons, which --json lists"] * (len(lines) > _SHOWN)


def _cost_line(left: dict[str, float], results: Path) -> str:
    free = shutil.disk_usage(results if results.exists() else Path()).free / 1e9
    core, gpu, beside, disk, measured = (
        f"{amount:,.0f}" if amount >= 10 else f"{amount:.2g}" for amount in left.values()
    )
    with_gpu = f", or {gpu} GPU-hours and {beside} core-hours" if left["gpu_hours"] else ""
    line = f"The rest needs about {core} core-hours{with_gpu}. It adds {disk} GB, and the disk has {free:,.0f} GB free."
    if left["gpu_hours_measured"]:
        return f"{line}\nOf the GPU-hours, {measured} are from `refgames check`, and any others are a guess."
    return line + "\nThe GPU-hours are a guess." * (left["gpu_hours"] > 0.1)
