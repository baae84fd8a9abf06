"""From the functions that `@step` marks to their jobs. A parameter's name says what it is given."""

import ast
import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum
from functools import cache
from itertools import product
from operator import attrgetter
from typing import Any

from refgames.config.sweeps import Point
from refgames.config.values import classes_in, layout, plain
from refgames.jobs.job import Job, Training, listed, with_earlier
from refgames.jobs.modules import is_standard
from refgames.jobs.naming import file_name
from refgames.runtime.errors import UserError, nearest
from refgames.study.declarations import EXHIBITS, Setup, Source
from refgames.study.lengths import other_use
from refgames.study.loading import DECLARED, LoadedStudy, Marked, load_study

_SERVICES = ("checkpoints", "device")
_MOST_JOBS = 20_000


@dataclass(frozen=True)
class Step:
    marked: Marked
    axes: dict[str, str]
    """Each coordinate, its own or of a step that it reads, with the setting that lists its values."""
    settings: list[str]
    reads: dict[str, "Step"]
    gathers: dict[str, "Step"]
    """Of these it reads every job."""

    @property
    def trains(self) -> bool:
        return "checkpoints" in self.marked.parameters


@cache
def steps_of(study_reference: str) -> dict[str, Step]:
    """In the order of the file, in which a step can read only earlier ones."""
    study, steps = load_study(study_reference), dict[str, Step]()
    for marked in study.all("step"):
        steps[marked.name] = _step(study, marked, steps)
    offered = [*steps, *study.declared.settings.model_fields, "results", "quote"]
    for marked in study.all(*EXHIBITS, "claim") if steps else ():
        needed = [name for name, default in marked.parameters.items() if not default]
        choices = marked.options.get("readings", {})
        for name in (name for name in choices if name in (*steps, "results", "quote")):
            raise marked.fault(f"has readings of {name}, which already names what it reads: rename the choice")
        for name in (name for name in needed if name not in (*offered, *choices)):
            mend = nearest(name, offered, "name one of those")
            raise marked.fault(f"takes {name}, which is no step or setting: {mend}")
    return steps


def _step(study: LoadedStudy, marked: Marked, earlier: dict[str, Step]) -> Step:
    fields, later = study.declared.settings.model_fields, [each.name for each in study.all("step")]
    reads, gathers = dict[str, Step](), dict[str, Step]()
    for name, default in marked.parameters.items():
        is_list = isinstance(default, ast.List) and len(default.elts) == 1
        source = getattr(default.elts[0] if is_list else default, "id", None) if default else name  # type: ignore
        if source in earlier:
            (gathers if is_list else reads)[name] = earlier[source]
        elif source in later and source not in fields:
            raise marked.fault(f"reads {source}, which does not come before it: move {source} up")
    axes = {name: axis for step in reads.values() for name, axis in step.axes.items()}
    for axis in (axis for axis in marked.options["over"] if axis not in axes.values()):
        if axis not in fields or not isinstance(fields[axis].default, list):
            lists = [name for name, field in fields.items() if isinstance(field.default, list)]
            mend = nearest(axis, lists, "add it")
            raise marked.fault(f"runs over {axis}, which is no list among the settings: {mend}")
        spelt = [name for name in marked.parameters if axis in (f"{name}s", f"{name}es", f"{name[:-1]}ies")]
        axes[spelt[0] if spelt else axis.removesuffix("s")] = axis
    for name in (name for name in _SERVICES if name in marked.parameters and name in fields):
        raise marked.fault(f"takes {name}, which the workflow gives it, and not the setting {name}: rename the setting")
    own = [name for name in marked.parameters if name not in (*reads, *gathers, *axes, *_SERVICES)]
    for name in (name for name in own if name not in fields and not marked.parameters[name]):
        mend = nearest(name, [*fields, *axes, *earlier, *_SERVICES], "add it to the settings, or its list to `over`")
        mend = f'add "{name}s" to `over`' if f"{name}s" in fields else mend
        raise marked.fault(f"takes {name}, which is no setting, coordinate or earlier step: {mend}")
    step = Step(marked, axes, [name for name in own if name in fields], reads, gathers)
    if (longer := marked.options["longer"]) and not (longer.partition(".")[0] in step.settings and step.trains):
        raise marked.fault(f"should train longer by {longer}: give it that setting and `checkpoints` as parameters")
    return step


def shown_steps(study: LoadedStudy) -> dict[str, Step]:
    """Those whose rows are kept as results: what a table, a figure or a claim names, and any that ends a chain."""
    steps = steps_of(study.reference)
    named = {name for each in study.all(*EXHIBITS, "claim") for name in each.parameters}
    read = {each.marked.name for step in steps.values() for each in (step.reads | step.gathers).values()}
    return {name: step for name, step in steps.items() if name in named or not (name in read or step.trains)}


def step_jobs(study: LoadedStudy, point: Point[Any], setup: Setup) -> dict[str, list[Job]]:
    """Those of each step, at one point of a sweep."""
    jobs: dict[str, dict[tuple[Any, ...], Job]] = defaultdict(dict)
    sources = {
        name: each.job(f"{study.name}_{name}", f"work/{study.name}/{name}{{key}}.pt", setup)
        for name, each in point.settings
        if isinstance(each, Source)
    }
    for name, step in steps_of(study.reference).items():
        training = _training(step, point.settings)
        for at in grid(step, point.settings):
            read: dict[str, Any] = {each: sources[each] for each in step.settings if each in sources}
            for parameter, earlier in step.reads.items():
                read[parameter] = jobs[earlier.marked.name][tuple(at[axis] for axis in earlier.axes)]
            for parameter, earlier in step.gathers.items():
                read[parameter] = [*jobs[earlier.marked.name].values()]
            job = jobs[name][tuple(at.values())] = _job(study, step, at, read, point, setup)
            job.training = training
    trainings = [job for own in jobs.values() for job in own.values() if job.training]
    for job in with_earlier(trainings):
        job.feeds_training = not job.training
    return {name: [*own.values()] for name, own in jobs.items()}


def grid(step: Step, settings: Any) -> Iterator[dict[str, Any]]:
    """The coordinates of each of its jobs."""
    lists = {axis: getattr(settings, axis) for axis in step.axes.values()}
    for axis, values in lists.items():
        if not values or not all(isinstance(value, int | float | str | Enum | None) for value in values):
            raise UserError(f"{axis}: a step runs over it, so it should list at least one number or word")
    if (count := math.prod(map(len, lists.values()))) > _MOST_JOBS:
        raise step.marked.fault(f"would have {count:,} jobs, and the limit is {_MOST_JOBS:,}: use fewer")
    for values in product(*map(dict.fromkeys, lists.values())):
        yield dict(zip(step.axes, values, strict=True))


def _training(step: Step, settings: Any) -> Training | None:
    if not (longer := step.marked.options["longer"]):
        return Training() if step.trains else None
    return Training(None if schedule_in(step, settings) else f"settings.{longer}", attrgetter(longer)(settings))


def schedule_in(step: Step, settings: Any) -> int | None:
    """The line at which the setting that `longer` names may do more than say when to stop."""
    if not (longer := step.marked.options["longer"]):
        return None
    setting = tuple(longer.split("."))
    return other_use(step.marked.module, step.marked.node, setting, getattr(settings, setting[0]))


def _job(study: LoadedStudy, step: Step, at: dict[str, Any], read: Any, point: Point[Any], setup: Setup) -> Job:
    marked = step.marked
    given = {name: getattr(point.settings, name) for name in step.settings if name not in read}
    on_cpu = {} if "device" in marked.parameters else {"device": "cpu"}  # so that it does not wait for a card
    counts = {name: len(own) if isinstance(own, list) else None for name, own in read.items()}
    earlier = [job for own in read.values() for job in listed(own)]
    # It may call the methods of a setting, or of what an earlier step returned.
    loads = [marked.reference, study.on_import, *code_in(given | at), *(name for job in earlier for name in job.loads)]
    return Job(
        f"{study.name}_{marked.name}",
        file_name("-".join(f"{name}={value}" for name, value in at.items())) or "all",
        "refgames.study.running:run_step",
        {"value": f"work/{study.name}/{{key}}/{marked.name}.pt"},
        {"coordinates": plain(at), "settings": given, "counts": counts},
        {"earlier": [job["value"] for job in earlier]},
        sources={"layout": layout(given)},
        unchecked={
            "study": study.reference,
            "function": marked.reference,
            "point": point.portable,
            "axes": step.axes,
            **on_cpu,
        },
        loads=tuple(dict.fromkeys(loads)),
        is_tidy=True,
        threads=setup.threads,
        memory_mb=marked.options["memory_mb"],
        seconds=60 * (marked.options["minutes"] or (1 if step.trains else 0.2)),
    )


def code_in(settings: dict[str, Any]) -> list[str]:
    """The classes among these settings, whose methods are code that no import shows."""
    named = [(kind.__module__.removeprefix(DECLARED), kind.__qualname__) for kind in classes_in(settings)]
    return [f"{module}:{name.partition('.')[0]}" for module, name in named if not is_standard(module)]
