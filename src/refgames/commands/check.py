"""`refgames check`: whether this node's GPU gives the CPU's numbers, and how long its trainings take there.

It needs no data and no network. It prints a line for each check, and exits with 1 if any fails.

- It compares the GPU's numbers with the CPU's, for packs, plain agents, the recall study's agents, a population, our
  speaker and listener, and every decoder that searches. A decoder that samples draws other tokens on a GPU, so only
  their probabilities are compared. It does so too for tiny models with random weights: a ResNet, a captioner, a dual
  encoder and a language model. The last three also run in bfloat16.
- It compiles two pairs of plain agents together, as `fit` does with a list, and compares that with their own modules.
- It runs a small study in one file, which trains on the GPU and beside it, and breaks off and resumes each training.
- It times a step of each kind of pack in the `paper` preset, beside plain modules. If you have a configuration of your
  own, add `--configfile mine.yaml`, so that it times your packs and uses your `cache` and `device`. With `device: cpu`
  there, it checks no GPU. It starts no timing after six minutes.
- It writes `check-cuda.json` in the cache. From then on, `refgames status` takes the GPU-hours of those packs from that
  file, on any node. Those of other jobs remain a guess, and so do the times that jobs ask of Slurm.

A pack that "would train on the torch path" cannot use our own GPU code. It still gives right results, but far more
slowly. If only a check in bfloat16 fails, leave that setting off. After any other failure, run the study that uses that
part with `device: cpu`: packs and plain agents are the temporal study's, and speakers, listeners, decoders and
pretrained models the pragmatic study's. Look at the first failure first, since it may cause the later ones. Without a
GPU the command runs the same checks with smaller packs, and times the demo's packs. That shows that the installation
works, and nothing about a GPU.
"""

import pkgutil
import tempfile
import time
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

from refgames.commands.configuration import Config
from refgames.commands.plan import Plan
from refgames.config import plugins
from refgames.config.sweeps import read_sweep
from refgames.jobs.fingerprint import fingerprint
from refgames.jobs.job import Trial
from refgames.jobs.reach import make_importable
from refgames.jobs.receipts import environment, release
from refgames.storage.files import read_json, write_json
from refgames.study.declarations import Setup
from refgames.study.loading import load_study

_CHECKS = ("refgames.captioning.checks:checks", "refgames.signalling.checks:checks")
_STUDY = "refgames.commands.trial_study:study"
_LAST_START_S = 6 * 60


def checked(config: Config, device: str = "cuda") -> dict[str, Any]:
    """What the last check on such a device found."""
    return read_json(file) if (file := _file(config, device)).is_file() else {}


def _file(config: Config, device: str) -> Path:
    return Path(config.cache, f"check-{device}.json")


def _run_a_study(device: str) -> None:
    """It trains on the device and beside it, and each training is broken off and resumed."""
    from refgames.study.rehearsal import run_in_small

    with tempfile.TemporaryDirectory() as folder:
        run_in_small(_STUDY, read_sweep(load_study(_STUDY).declared.settings, {}), Setup(Path(folder)), device)
        if not Path(folder, "trial", "claims.json").is_file():
            raise AssertionError("it came to no verdict")


def check(config: Config, device: str, say: Callable[[str], None]) -> bool:
    """Whether all passed."""
    started, faults, machine = time.monotonic(), {}, environment(device)

    def attempt(name: str, work: Callable[[], str | None]) -> None:
        try:
            say(f"ok      {name}{work() or ''}")
        except Exception as error:
            faults[name] = f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"
            say(f"FAILED  {name}. {faults[name]}")

    say(f"On {machine['gpu'] or 'a CPU, which says nothing about a GPU'}:")
    for checks in _CHECKS:
        for name, work in pkgutil.resolve_name(checks)(device):
            attempt(name, work)
    attempt("A study in one file", partial(_run_a_study, device))

    plan, before = Plan(config), checked(config, device)
    jobs = (job for study in config.chosen for job in plan.jobs_of(study))
    trials = {fingerprint(job.trial): (job.trial, job) for job in jobs if job.trial}
    # Another configuration's timings stay, if they are of such a card.
    timings = before["timings"] if before and before["environment"]["gpu"] == machine["gpu"] else {}

    def timed(trial: Trial) -> str:
        seconds = timings[fingerprint(trial)] = pkgutil.resolve_name(trial.function)(**trial.arguments, device=device)
        plain = f", and {seconds['plain'] * 1e3:,.1f} ms as plain modules" if "plain" in seconds else ""
        return f" takes {seconds['step'] * 1e3:,.1f} ms{plain}"

    for trial, job in trials.values():
        plugins.SETTINGS.set(job.plug_ins)
        make_importable(job.loads)
        if time.monotonic() - started < _LAST_START_S:
            attempt(trial.label, partial(timed, trial))
        else:
            say(f"skipped {trial.label}, for lack of time")
    about = {"finished": datetime.now(UTC).isoformat(), "code": release(), "environment": machine}
    write_json(_file(config, device), {**about, "faults": faults, "timings": timings})
    say(f"{len(faults)} failed" if faults else "All passed")
    say(f"Wrote {_file(config, device)} after {time.monotonic() - started:.0f} s")
    return not faults
