"""From a study's steps to their jobs. A parameter's name says what it is given."""

from collections import defaultdict
from difflib import get_close_matches
from functools import partial
from operator import attrgetter
from types import SimpleNamespace
from typing import Any

from refgames.config.plugins import is_plug_in, short_name
from refgames.config.sections import WithPlugIns
from refgames.config.values import classes_in, layout, plain, within
from refgames.jobs.job import Job, Output, Training, listed
from refgames.jobs.modules import is_library, is_standard
from refgames.jobs.passing import DECLARED
from refgames.runtime.errors import UserError, nearest
from refgames.runtime.seeds import seed_from
from refgames.study.declarations import Input, Setup, Source
from refgames.study.grids import Coordinates, Offer, name_of, names_of, part_of
from refgames.study.lengths import other_use
from refgames.study.running import RETURNED, StepCall, rows_from, values_from
from refgames.study.steps import SERVICES, Step, Steps


class StepJobs:
    """The jobs of the steps at one point of a sweep. Each is built when it is first asked for."""

    def __init__(self, steps: Steps, setup: Setup) -> None:
        self.steps, self.settings, self.setup = steps, steps.settings, setup
        self.runs: dict[str, list[tuple[Coordinates, Job]]] = defaultdict(list)
        """By their step, those that have been asked for, each with its job."""
        self.warnings: set[str] = set()
        self._jobs: dict[tuple[str, str], Job] = {}
        self._keys: dict[tuple[str, str], Job] = {}
        self._sources: dict[str, Input] = {}

    def of(self, step: Step) -> list[Job]:
        return list(dict.fromkeys(self._job(step, run) for run in step.grid.runs))

    def made(self, output: str, /, **wanted: Any) -> Input:
        """A value, a table or a file of an earlier step. Unless every coordinate is given, it is of all that fit."""
        if not (step := self.steps.makers.get(output)):
            raise UserError(f"reads {output}, which no step gives: {nearest(output, self.steps.makers, 'name one')}")
        return self._input(output, wanted, is_one=set(step.grid.names) <= set(wanted))

    def _input(self, output: str, wanted: Coordinates, is_one: bool) -> Input:
        step = self.steps.makers[output]
        wanted = part_of(wanted, step.grid.names)
        jobs = dict.fromkeys(self._job(step, run) for run in step.grid.select(wanted))
        if not jobs:
            raise UserError(f"reads {output}, which has no run with {wanted}")
        files = [job[output if output in job.writes else RETURNED] for job in jobs]
        if output in step.tables:
            return Input(files, load=partial(rows_from, output))
        load = None if output in files[0].job.writes else partial(values_from, wanted, is_one)
        return Input(files[0] if is_one and not load else files, load=load)

    def _job(self, step: Step, run: Coordinates) -> Job:
        coordinates, runs = self._block(step, run)
        if (key := (step.marked.name, repr(coordinates))) not in self._jobs:
            with step.marked.blamed():
                job = self._jobs[key] = self._build(step, coordinates, runs)
                if step.marked.kind == "step" and self._keys.setdefault((job.step, job.name), job) is not job:
                    raise UserError(f"gives two jobs the key {job.name}: let it hold all coordinates")
            self.runs[step.marked.name] += [(run, job) for run in runs]
        return self._jobs[key]

    def _block(self, step: Step, run: Coordinates) -> tuple[Coordinates, list[Coordinates]]:
        """The coordinates of the run's job, and all the runs of that job."""
        if not (axis := step.options["together"]):
            return run, [run]
        others = {name: value for name, value in run.items() if name != step.axes[axis]}
        runs = step.grid.select(others)
        size = Offer(self.settings, **others).value(step.options["block"]) or len(runs)
        start = runs.index(run) // size * size
        runs = runs[start : start + size]
        return others | {axis: tuple(member[step.axes[axis]] for member in runs)}, runs

    def _build(self, step: Step, coordinates: Coordinates, runs: list[Coordinates]) -> Job:
        marked, options = step.marked, step.options
        offer = Offer(self.settings, **{"made": self.made, "setup": self.setup, **coordinates})
        arguments = self._arguments(step, coordinates, offer.value(options["given"]) or {})
        inputs = {name: value for name, value in arguments.items() if isinstance(value, Input)}
        compared = coordinates | {name: value for name, value in arguments.items() if name not in inputs}
        compared |= {name: given.compared for name, given in inputs.items() if given.compared is not None}
        unchecked = {name: given.value for name, given in inputs.items() if given.value is not None}
        reads = {name: given.files for name, given in inputs.items()}
        reads |= {f"{name}, checked": given.check for name, given in inputs.items() if given.check}
        earlier = [output for source in reads.values() for output in listed(source) if isinstance(output, Output)]

        # It may call the methods of a setting, or of what an earlier step returned.
        taken = part_of(compared, marked.parameters)
        loads = [f"{StepCall.__module__}:StepCall", *code_in(compared if step.returns_a_value else taken)]
        loads += [] if is_library(marked.reference) else [self.steps.study.on_import]
        loads += [name for output in earlier if output.name == RETURNED for name in output.job.loads]
        if isinstance(self.settings, WithPlugIns):
            loads += [part for part in within([compared, unchecked]) if isinstance(part, str) and is_plug_in(part)]
        plug_ins = getattr(self.settings, "plug_ins", {})
        paths = [given.path for given in inputs.values()] + [path for output in earlier for path in output.job.movable]

        name = offer.text(options["key"]) if options["key"] else _name(step, coordinates)
        # Not from the settings, so that a sweep compares runs that start alike, and a longer training can go on.
        seeding = {name: value for name, value in plain(coordinates).items() if name != options["longer"]}
        seed = seed_from(marked.name, *sorted(seeding.items()))
        loaders = {name: given.load for name, given in inputs.items() if given.load}
        blamed = name if marked.kind == "precheck" else marked.reference
        minutes = offer.value(options["minutes"])
        return Job(
            self.setup.rules.format(step=marked.name),
            name,
            marked.reference,
            self._writes(step, name),
            compared,
            reads,
            layout=layout(compared),
            unchecked=unchecked,
            through=StepCall(
                marked.reference, blamed, seed, loaders, runs, options["together"], [*step.tables], step.files
            ),
            movable=tuple(dict.fromkeys(filter(None, paths))),
            loads=tuple(dict.fromkeys(loads)),
            plug_ins=part_of(plug_ins, map(short_name, loads)),
            readings=[given.reading for given in inputs.values() if given.reading],
            waits=self._shorter(step, coordinates),
            training=self._training(step, compared, offer.value(options["steps"])),
            is_local=minutes == 0,
            is_tidy=True,
            threads=self.setup.threads,
            seconds=60 * (minutes or (1 if step.trains else 0.2)),
            **{key: offer.value(options[key]) for key in ("memory_mb", "disk_mb", "gpu_speedup", "trial")},
        )

    def _arguments(self, step: Step, coordinates: Coordinates, given: dict[str, Any]) -> dict[str, Any]:
        """All that the step is given or compared by, but for its own files and what the workflow gives it."""
        found = dict(given)
        known, parameters = names_of(self.settings), step.marked.parameters
        for name in step.files:
            if name not in parameters and not step.marked.node.args.kwarg:
                raise UserError(f"names the file {name}, but has no parameter for it: spell them alike")
        for name, default in parameters.items():
            if name in (*given, *SERVICES, *step.files):
                continue
            if name in coordinates:
                found[name] = coordinates[name]
            elif name in step.reads:
                found[name] = self._read(step, name, coordinates)
            elif name in known:
                found[name] = getattr(self.settings, name)
            elif default and (meant := get_close_matches(name, given.keys() - parameters, cutoff=0.8)):
                raise UserError(f"is given {meant[0]}, but takes {name}: spell them alike")
            elif not default:
                offered = [*known, *coordinates, *self.steps.makers, *SERVICES]
                mend = nearest(name, offered, "add it to the settings, or its list to `over`")
                mend = f'add "{name}s" to `over`' if f"{name}s" in known else mend
                mend = f"take the list {name}s" if f"{name}s" in coordinates else mend
                raise UserError(f"takes {name}, which is no setting, coordinate or earlier step: {mend}")
        for name, value in found.items():
            if isinstance(value, Source) and name in parameters:
                if (source := f"{name} {value!r}") not in self._sources:
                    self._sources[source] = value.input(name, self.setup)
                found[name] = self._sources[source]
        return found

    def _read(self, step: Step, parameter: str, coordinates: Coordinates) -> Input:
        output, axis = step.reads[parameter], step.options["together"]
        if parameter in step.gathers:
            return self._input(output, part_of(coordinates, listed(step.options["by"])), is_one=False)
        if axis not in self.steps.makers[output].axes:
            return self.made(output, **coordinates)
        runs = [coordinates | {step.axes[axis]: value} for value in coordinates[axis]]
        files = [file for run in runs for file in listed(self.made(output, **run).files)]
        return self.made(output, **coordinates)._replace(files=list(dict.fromkeys(files)))

    def _writes(self, step: Step, name: str) -> dict[str, str]:
        files, folder = dict(step.options["files"]), "{key}" if name else f"{step.marked.name}{{key}}"
        if step.tables or step.returns_a_value:
            files[RETURNED] = step.marked.name + ("/" if step.tables else ".pt")
        placed = {output: path if "{key}" in path else f"{folder}/{path}" for output, path in files.items()}
        kept = {output: f"{self.steps.study.name}/{path}" for output, path in step.options["keeps"].items()}
        return {output: f"{self.setup.work}/{path}" for output, path in placed.items()} | kept

    def _shorter(self, step: Step, coordinates: Coordinates) -> list[Output]:
        """Where its length is a coordinate, a training goes on from the next shorter one."""
        if (length := step.options["longer"]) not in coordinates or step.options["together"]:
            return []
        alike = step.grid.select({name: value for name, value in coordinates.items() if name != length})
        shorter = sorted((run for run in alike if run[length] < coordinates[length]), key=lambda run: run[length])
        return [job[next(iter(job.writes))] for job in (self._job(step, run) for run in shorter[-1:])]

    def _training(self, step: Step, compared: dict[str, Any], steps: int | None) -> Training | None:
        marked, longer = step.marked, step.options["longer"]
        if longer:
            setting = tuple(longer.split("."))
            if setting[0] not in compared or not step.trains:
                raise UserError(
                    f"should train longer by {longer}: give it that setting and `checkpoints` as parameters"
                )
            steps = attrgetter(longer)(SimpleNamespace(**compared)) if steps is None else steps
            if line := other_use(marked.reference, setting, compared[setting[0]]):
                cause = f"may use {longer} for more than when to stop (line {line})"
                self.warnings.add(
                    str(marked.fault(f"{cause}, so in spite of `longer`, another length trains from the start"))
                )
                longer = None
        return Training(longer, steps, tuple(step.options["rounded"])) if step.trains else None


def _name(step: Step, coordinates: Coordinates) -> str:
    """A block goes by its first run, so that a further seed leaves the earlier blocks as they are."""
    if step.marked.kind == "precheck":  # whose faults are told under the name of what it tries
        return str(next(iter(coordinates.values()), step.marked.name))
    if axis := step.options["together"]:
        coordinates = coordinates | {axis: f"{coordinates[axis][0]}-on"}
    return name_of(coordinates) or ("" if step.files or step.tables else "all")


def code_in(settings: dict[str, Any]) -> list[str]:
    """The classes among these settings, whose methods are code that no import shows."""
    named = [(kind.__module__.removeprefix(DECLARED), kind.__qualname__) for kind in classes_in(settings)]
    return [f"{module}:{name.partition('.')[0]}" for module, name in named if not is_standard(module)]
