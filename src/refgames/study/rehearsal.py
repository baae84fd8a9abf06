"""What runs before any long job: the prechecks, and among those all of a study in small.

A rehearsal takes up to 30 seconds, with two seeds and three steps of each training.

A sure mistake, such as a misspelt name or column, stops the run at once with one line that says where it is, even if it
lies in the last figure. Any other failure is shown as a warning and the run goes on, since agents that have learnt
nothing can make a right study fail. The files that a rehearsal writes go to a scratch folder, so yours stay as they
are. What it sends over a network is really sent. The job is called `try_plug_ins`, and it rehearses only where there is
a C compiler.

The rehearsal checks that a resumed training returns the same weights, and lists of the same lengths. It cannot notice
what shows only after its three steps.
"""

import difflib
import logging
import multiprocessing
import pkgutil
import re
import signal
import tempfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

import pandas as pd

from refgames.config.plugins import blaming, with_settings
from refgames.config.sweeps import Sweep, read_sweep
from refgames.jobs.job import Job, with_earlier
from refgames.jobs.passing import stage_of, unpacked
from refgames.jobs.preload import change_only, is_preloaded
from refgames.runtime.errors import Mistake, UserError
from refgames.storage.checkpoints import Checkpoints
from refgames.storage.files import write_json
from refgames.storage.frames import read_parquet
from refgames.study.declarations import Setup, Source
from refgames.study.jobs import StudyJobs
from refgames.study.loading import load_study
from refgames.study.running import RETURNED, runs_in

log = logging.getLogger(__name__)

_SECONDS, _SEEDS = 30, 2
_WRONG_CALL = re.compile(r"(keyword|positional) argument|[Cc]an(no|')t (pickle|get local)")
_NAMED_IN_AN_ERROR = re.compile(r"['`]([^\W\d]+)['`]")


class _OutOfTime(BaseException):
    pass


class _Shortened(Checkpoints):
    stop = 3

    def count(self, steps: int, state: Any, restore: Any, kernels: str = "torch", loss: Any = None) -> Iterator[int]:
        """The first two steps and the last, since a curve may be noted at either end of a stretch."""
        chosen = range(steps) if steps < 3 else (0, 1, steps - 1)
        for place in super().count(len(chosen), state, restore, kernels):
            if place == self.stop:
                raise SystemExit
            yield chosen[place]


def rehearse(reference: str, settings: dict[str, Any], given: Any, cache: Path) -> None:
    """Runs a study in small, so that any mistake shows at once. What it does not reach in time counts as passed."""
    if not is_preloaded():
        log.warning(
            "without a C compiler, %s is not rehearsed, and what compiled code reads may go unnoticed", reference
        )
        return
    import_module("matplotlib.font_manager")  # which keeps a list of the fonts, and must be allowed to
    # In a process of its own, so that nothing which the study sets going outlasts the guard on its files.
    fork = ProcessPoolExecutor(1, multiprocessing.get_context("fork"))
    with tempfile.TemporaryDirectory() as scratch, fork:
        fork.submit(_rehearse, reference, settings, given, Setup(Path(scratch).resolve(), cache)).result()


def _rehearse(reference: str, settings: dict[str, Any], given: Any, setup: Setup) -> None:
    def stop(*_: object) -> None:
        raise _OutOfTime

    change_only(setup.results)
    signal.signal(signal.SIGALRM, stop)
    try:
        signal.alarm(_SECONDS)
        with blaming(reference):
            pkgutil.resolve_name(reference)
            sweep = _in_small(reference, settings, given)
        run_in_small(reference, sweep, setup)
    except _OutOfTime:
        log.info("the rehearsal of %s found no mistake in %d s", reference, _SECONDS)
    except UserError as error:
        _raise_or_warn(error, setup.results)
    finally:
        signal.alarm(0)


def _in_small(reference: str, settings: dict[str, Any], given: Any) -> Sweep[Any]:
    """`given` is what the configuration says, and `settings` what that comes to, as JSON."""
    model = load_study(reference).declared.settings
    few = {name: source.in_small() for name, source in model.model_validate(given) if isinstance(source, Source)}
    if isinstance(settings.get("seeds"), list):
        few["seeds"] = settings["seeds"][:_SEEDS]
    return read_sweep(model, given | few)


def run_in_small(reference: str, sweep: Sweep[Any], setup: Setup, device: str = "cpu") -> None:
    """All of a study's jobs, in this process, with three steps of each training."""
    jobs = StudyJobs(load_study(reference), sweep, setup)
    # From the last steps, so that each step is soon run once.
    for job in with_earlier([*reversed(jobs.computing), jobs.joining]):
        on_device = {"device": device} if job.can_use_gpu else {}
        if job.training:
            _train(job, setup.results / "checkpoints" / job.step, **on_device)
        elif not job.is_download:
            job.run(**on_device)
    if all(len(read_parquet(file)) for file in jobs.joining.outputs if file.suffix == ".parquet"):
        for job in jobs.drawing("rehearsal", "paper"):
            try:
                job.run()
            except UserError as error:
                _raise_or_warn(error, setup.results)


def _train(job: Job, folder: Path, **more: Any) -> None:
    """The first job of each step is also broken off and resumed, which must not change what it returns."""

    def returned(checkpoints: Checkpoints) -> dict[str, str]:
        job.run(checkpoints=checkpoints, **more)
        return dict(_numbers([value for _, value in runs_in(job[RETURNED].paths[0])]))

    if folder.exists() or RETURNED not in job.writes or job[RETURNED].is_folder:
        return job.run(checkpoints=_Shortened(), **more)
    (broken := _Shortened(folder, every_s=0)).stop = 2
    with suppress(UserError, SystemExit):  # any other fault shows again at once
        job.run(checkpoints=broken, **more)
    resumed, unbroken = returned(_Shortened(folder)), returned(_Shortened())
    if resumed != unbroken:
        again = returned(_Shortened())  # which may differ too, as in the time that it took
        if any(resumed.get(place) != number == again.get(place) for place, number in unbroken.items()):
            mend = "pass all that the loop changes to checkpoints.loop, and seed any random generator of your own"
            raise Mistake(f"{job.function}: when it is resumed, it ends with other numbers: {mend}")
    return None


def _numbers(value: Any, place: str = "") -> Iterator[tuple[str, str]]:
    """The weights and the lengths of the lists in a value, by their places. A lone number may be a time."""
    value = value.state_dict() if hasattr(value, "state_dict") else value
    if isinstance(value, dict | list | tuple):
        yield place, str(len(value))
        for key, part in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _numbers(part, f"{place}/{key}")
    elif hasattr(value, "tolist") and (hasattr(value, "detach") or value.ndim):
        yield place, str(value.tolist())
    elif isinstance(value, pd.DataFrame):
        yield place, str(len(value))


def _raise_or_warn(error: UserError, results: Path) -> None:
    """A right study may fail in almost any way when it has learnt nothing, so only a sure mistake stops the run."""
    cause: Any = error
    while isinstance(cause, UserError) and not isinstance(cause, Mistake) and cause.__cause__:
        cause = cause.__cause__
    columns = {name for file in results.glob("*/aggregates/*.parquet") for name in read_parquet(file)}
    unknown = set(_NAMED_IN_AN_ERROR.findall(str(cause))) - columns
    if (
        type(cause) in (Mistake, NameError, ImportError, ModuleNotFoundError)
        or (isinstance(cause, AttributeError) and isinstance(cause.obj, ModuleType))
        or _WRONG_CALL.search(str(cause))
        or any(difflib.get_close_matches(name, columns, cutoff=0.85) for name in unknown)  # a misspelt column
    ):
        raise error
    log.warning("%s. That was in a rehearsal with three steps of training, and may not happen in the run", error)


def try_plug_ins(checks: list[dict[str, Any]], calls: list[str], passed: Path) -> None:
    """Each of the `calls` is the packed stage of a check, with its arguments."""
    # Rehearsals come first, since a fork cannot use a card once this process has.
    for check, call in sorted(zip(checks, calls, strict=True), key=lambda pair: "reference" not in pair[0]["settings"]):
        with blaming(check["subject"]), with_settings(check["plug_ins"]):
            stage, arguments = unpacked(call)
            stage_of(stage)(**arguments)
    write_json(passed, {"plug_ins": sorted({check["subject"] for check in checks})})
