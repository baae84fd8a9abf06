"""`refgames status`: what is done, running, failed, stale and to do, and what the rest will cost."""

import shutil
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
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
from refgames.jobs.job import readings
from refgames.jobs.shelf import Shelf, Wanted
from refgames.runtime.errors import UserError, harmless
from refgames.runtime.progress import Progress

_STATUSES = ("done", "running", "failed", "stale", "to do")
_SHOWN = 12


def status(config: Config) -> dict[str, Any]:
    check_owner(config)
    plan = Plan(config)
    # A study that only a target asked for counts once it has begun.
    logs = {
        name: {config.results / "logs" / job.step for job in study.computing} for name, study in plan.studies.items()
    }
    begun = [name for name in config.known if name in config.chosen or any(map(Path.exists, logs[name]))]
    states = survey(plan.jobs(begun, among=begun), config.results, config.keep_weights)
    by_rule: dict[str, Counter[str]] = defaultdict(Counter)
    for state in states:
        by_rule[state.job.step][state.status] += 1
    return {
        "results": str(config.results),
        "jobs": {kind: sum(counts[kind] for counts in by_rule.values()) for kind in _STATUSES},
        "rules": {rule: {kind: counts[kind] for kind in _STATUSES} for rule, counts in by_rule.items()},
        "readings": readings(state.job for state in states),
        "running": [_running(state.name, state.live) for state in states if state.live],
        "failed": [{"job": state.name, "cause": state.failure} for state in states if state.status == "failed"],
        "changed_settings": list(_changed_settings(config)),
        "stale": [{"job": state.name, "reasons": state.reasons} for state in states if state.status == "stale"],
        "remaining": _Cost(config, states).remaining(),
    }


def _running(job: str, live: dict[str, Any]) -> dict[str, Any]:
    where = {key: live[key] for key in ("host", "slurm_job")}
    return {"job": job, **where, "seconds": round(time.time() - live["started"]), "progress": live.get("progress")}


def _changed_settings(config: Config) -> Iterator[str]:
    """Since each study's tables were last made, under the keys of the configuration."""
    for name, sweep in config.sweeps.items():
        with suppress(FileNotFoundError, UserError):
            saved, _ = config.known[name].saved(config.results / name)
            yield from map(str, changes(saved.written(), sweep.written(), (name,)))


class _Cost:
    def __init__(self, config: Config, states: list[JobState]) -> None:
        self.config, self.states, self.timings = config, states, checked(config).get("timings", {})
        self.shelf, self.unshelved = cache(partial(Shelf, config.results)), UnshelvedWeights(config)
        self.pace = {step: self._pace(step) for step in {state.job.step for state in states}}

    def remaining(self) -> dict[str, float]:
        """On CPUs alone, or else with a GPU for the jobs that can use one."""
        totals = dict.fromkeys(
            ["core_hours", "gpu_hours", "core_hours_beside_gpu", "disk_gb", "gpu_hours_measured"], 0.0
        )
        for state in (state for state in self.states if state.status != "done"):
            job, share = state.job, self._share_left(state)
            hours = share * job.seconds * self.pace[job.step] / 3600
            if state.live and (progress := state.live.get("progress")):
                hours = progress["seconds_left"] / 3600
            totals["core_hours"] += hours
            if (timed := self.timings.get(fingerprint(job.trial))) and job.training and job.training.steps:
                measured = bool(share) * (timed["set_up"] + share * job.training.steps * timed["step"]) / 3600
                totals["gpu_hours"] += measured
                totals["gpu_hours_measured"] += measured
            else:
                totals["gpu_hours" if job.gpu_speedup > 1 else "core_hours_beside_gpu"] += hours / job.gpu_speedup
            totals["disk_gb"] += job.disk_mb / 1000 * bool(share and (job.training or not state.receipt))
        return {key: round(total, 4) for key, total in totals.items()}

    def _pace(self, step: str) -> float:
        """How much longer than expected this step's jobs have taken here."""
        receipts = [state.receipt for state in self.states if state.job.step == step and state.receipt]
        whole = [receipt for receipt in receipts if "expected_seconds" in receipt and not receipt.get("resumed_after")]
        timed = [
            (receipt["seconds"], receipt["expected_seconds"]) for receipt in whole if not receipt["environment"]["gpu"]
        ]
        return sum(taken for taken, _ in timed) / sum(expected for _, expected in timed) if timed else 1

    def _share_left(self, state: JobState) -> float:
        job, shelf, any_code = state.job, self.shelf(state.job.step), self.config.keep_weights
        if not job.training:
            return 1
        # Whether its inputs will come out as before is not known yet, but they will if their settings are the same.
        wanted = Wanted(job.call, job.training)
        if any(stored.is_finished for stored in shelf.matching(wanted, any_code)):
            return 0
        if any_code and (call := self.unshelved.call_of(state.file)) and not any(job.changes_since(call)):
            return 0
        if not (steps := job.training.steps):
            return 1
        reached = [step for stored in shelf.matching(wanted, any_length=True) for step in stored.saved_steps]
        reached += [earlier.job.training.steps or 0 for earlier in job.waits if earlier.job.training]
        return 1 - max((step for step in reached if step <= steps), default=0) / steps


def as_text(found: dict[str, Any]) -> str:
    counts = ", ".join(f"{count:,} {kind}" for kind, count in found["jobs"].items() if count)
    lines = [f"{found['results']}: of {sum(found['jobs'].values()):,} jobs, {counts}."]
    open_rules = {rule: tally for rule, tally in found["rules"].items() if tally["done"] < sum(tally.values())}
    read = [line for reading in found["readings"] for line in ("", reading)]
    if not open_rules:
        return "\n".join([f"{lines[0]} Open {found['results']}/index.html", *read])
    width = max(map(len, open_rules))
    lines += ["", " " * width + "".join(f"{kind:>9}" for kind in _STATUSES)]
    for rule, items in open_rules.items():
        lines.append(f"{rule:{width}}" + "".join(f"{count or '':>9}" for count in items.values()))
    sections = {
        "Running": [*map(_running_line, found["running"])],
        "Failed": _grouped([(harmless(job["cause"]), job["job"]) for job in found["failed"]]),
        "Settings that have changed since the tables were made": found["changed_settings"],
        "Stale, besides the jobs that follow these": _grouped(
            [(reason, job["job"]) for job in found["stale"] for reason in job["reasons"] if reason != FOLLOWS]
        ),
    }
    for title, items in sections.items():
        lines += ["", f"{title}:", *(f"  {item}" for item in items)] if items else []
    return "\n".join([*lines, *read, "", _cost_line(found["remaining"], Path(found["results"]))])


def _running_line(job: dict[str, Any]) -> str:
    where = f"Slurm job {job['slurm_job']} on {job['host']}" if job["slurm_job"] else job["host"]
    progress = f"; {Progress(**job['progress'])}" if job["progress"] else ""
    return f"{job['job']} ({where}, for {timedelta(seconds=job['seconds'])}){progress}"


def _grouped(reasons_and_jobs: list[tuple[str, str]]) -> list[str]:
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
