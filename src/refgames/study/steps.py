"""A study's steps at one point of a sweep: what each reads and gives, and which runs it has."""

import ast
from dataclasses import dataclass, field
from typing import Any

from refgames.runtime.errors import UserError, nearest
from refgames.study.exhibits import FORMATS
from refgames.study.grids import Grid, Offer, grid_of, names_of
from refgames.study.loading import LoadedStudy, Marked

SERVICES = ("checkpoints", "device")
_READERS = (*FORMATS, "claim", "derived")


@dataclass
class Step:
    marked: Marked
    tables: dict[str, tuple[str, ...]]
    """The tables that it returns by name, each with the formats in which the results keep it."""
    reads: dict[str, str] = field(default_factory=dict)
    """For each parameter that gets an output of an earlier step, that output's name."""
    gathers: set[str] = field(default_factory=set)
    """The parameters that are written as `pairs=[train]`."""
    axes: dict[str, str] = field(default_factory=dict)
    """The coordinate of each list that it runs over, itself or through a step that it reads."""
    grid: Grid = field(default_factory=Grid)

    @property
    def options(self) -> Any:
        return self.marked.options

    @property
    def files(self) -> list[str]:
        """The names of the files that it writes itself."""
        return [*self.options["files"], *self.options["keeps"]]

    @property
    def trains(self) -> bool:
        return "checkpoints" in self.marked.parameters

    @property
    def returns_a_value(self) -> bool:
        annotation = ast.unparse(self.marked.node.returns or ast.Name(""))
        has_files_alone = self.options["files"] and annotation in ("None", "Notes")
        return self.marked.kind == "step" and not (self.tables or self.options["keeps"] or has_files_alone)

    @property
    def outputs(self) -> list[str]:
        value = [self.marked.name] if self.returns_a_value else []
        return [*value, *self.tables, *self.files]


class Steps(dict[str, Step]):
    """By their names, in the order of the file, in which a step can read only earlier ones."""

    def __init__(self, study: LoadedStudy, settings: Any) -> None:
        self.study, self.settings = study, settings
        self.makers: dict[str, Step] = {}
        """The step that gives each value, table and file."""
        for marked in study.all("step", "precheck"):
            with marked.blamed():
                self[marked.name] = self._add(marked)
        offered = [*self.shown, *names_of(settings), *(marked.name for marked in study.all("derived"))]
        for marked in study.all(*_READERS):
            with marked.blamed():
                self._check_reader(marked, [*offered, "results", "quote"])

    def _add(self, marked: Marked) -> Step:
        offer, options = Offer(self.settings), marked.options
        listed = (name.partition(".") for name in offer.value(options["tables"]))
        step = Step(marked, {name: (form,) if form else ("csv", "parquet") for name, _, form in listed})
        self._find_reads(step)
        by = [options["by"]] if isinstance(options["by"], str) else options["by"]
        for parameter, output in step.reads.items():
            earlier = self.makers[output]
            if by is not None or parameter not in step.gathers:
                kept = earlier.grid.names if by is None else by
                step.grid = step.grid.join(earlier.grid.project(kept))
                step.axes |= {axis: name for axis, name in earlier.axes.items() if name in kept}
        step.grid = step.grid.join(grid_of(options["over"], offer, marked.parameters, step.axes))
        for name in by or ():
            if name not in step.grid.names and step.grid.runs:
                raise UserError(f"gathers by {name}, which is no coordinate of a step that it reads")
        if (together := options["together"]) and (together not in step.axes or step.tables):
            raise UserError(f"can take {together} together only if it runs over that list, and returns no `tables`")
        if options["block"] is not None and not together:
            raise UserError('has a `block`, so say of what: add an option such as together="seeds"')
        if options["keeps"] and (step.grid.names or step.tables or options["files"]):
            raise UserError("keeps files among the results, so it can have no coordinates, `files` or `tables`")
        step.grid = Grid(run for run in step.grid.runs if Offer(self.settings, **run).value(options["only"]))
        for output in step.outputs:
            if self.makers.setdefault(output, step) is not step:
                raise UserError(f"gives {output}, as {self.makers[output].marked.name} does: rename one")
        return step

    def _find_reads(self, step: Step) -> None:
        later = [marked.name for marked in self.study.all("step") if marked.name not in self]
        for name, default in step.marked.parameters.items():
            named = default.elts[0] if isinstance(default, ast.List) and len(default.elts) == 1 else default
            output = getattr(named, "id", name if default is None else None)
            if output in self.makers:
                step.reads[name] = output
                if named is not default:
                    step.gathers.add(name)
            elif output in later and output not in (*names_of(self.settings), *step.outputs):
                raise UserError(f"reads {output}, which does not come before it: move {output} up")
            if name in SERVICES and name in type(self.settings).model_fields:
                raise UserError(
                    f"takes {name}, which the workflow gives it, and not the setting {name}: rename the setting"
                )

    def _check_reader(self, marked: Marked, offered: list[str]) -> None:
        choices = marked.options.get("readings", {})
        shared = [name for derived in self._derived_for(marked) for name in derived.parameters]
        for name in choices:
            if name in (*self.shown, "results", "quote", *shared):
                raise UserError(f"has readings of {name}, which already names what it reads: rename the choice")
        for name, default in () if marked.options.get("over", ()) != () else marked.parameters.items():
            if not default and name not in (*offered, *choices):
                raise UserError(
                    f"takes {name}, which is no step or setting: {nearest(name, offered, 'name one of those')}"
                )

    def _derived_for(self, marked: Marked) -> list[Marked]:
        """The derived values that it takes, directly or not. No reading reaches them."""
        found = [marked]
        for taker in found:
            found += [
                other for other in self.study.all("derived") if other.name in taker.parameters and other not in found
            ]
        return found[1:]

    @property
    def shown(self) -> dict[str, Step]:
        """The steps behind the tables that the results keep, by the names of those.

        What a step returns as its value is kept if a table, a figure or a claim names it, or if it ends a chain.
        """
        named = {name for marked in self.study.all(*_READERS) for name in marked.parameters}
        read = {output for step in self.values() for output in step.reads.values()}

        def is_shown(name: str, step: Step) -> bool:
            ends_a_chain = not (name in read or step.trains or step.options["lazy"] or step.options["files"])
            return name in step.tables or (
                step.returns_a_value and name == step.marked.name and (name in named or ends_a_chain)
            )

        return {name: step for name, step in self.makers.items() if is_shown(name, step)}

    def mixes_seeds(self, step: Step) -> bool:
        """Whether what it gives for one seed may depend on the others."""
        earlier = [self.makers[output] for output in step.reads.values()]
        gathered = [self.makers[step.reads[name]] for name in step.gathers if "seed" not in (step.options["by"] or ())]
        gathered += [] if "seeds" in step.axes else earlier
        sees_all = "seeds" in step.marked.parameters and step.options["together"] != "seeds"
        return sees_all or any("seeds" in other.axes for other in gathered) or any(map(self.mixes_seeds, earlier))
