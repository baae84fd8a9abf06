"""Reads what a study's file declares, and refuses a mistake in it with one line.

The file may import torch at its top, and Snakemake's environment need not have that. So only the statements that the
declarations need are run, and never the body of a marked function.
"""

import ast
import builtins
import inspect
import pkgutil
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cache, cached_property, partial
from pathlib import Path
from types import ModuleType
from typing import Any

from refgames.config.plugins import blaming
from refgames.config.sections import Section
from refgames.config.sweeps import Point, Sweep, restored
from refgames.jobs.fingerprint import check_reference
from refgames.jobs.modules import AT_IMPORT, find_module, is_ours
from refgames.jobs.reach import make_importable
from refgames.jobs.statements import Statement, bound_names, outer_names, statements
from refgames.runtime.errors import UserError, nearest
from refgames.runtime.seeds import drawing_from
from refgames.storage.files import read_versioned
from refgames.storage.migrations import upgraded_settings
from refgames.study.declarations import EXHIBITS, Exhibit, Study

OURS = {
    "temporal": "refgames.studies.temporal.study:study",
    "pragmatic": "refgames.studies.pragmatic.study:study",
    "recall": "refgames.studies.recall.study:study",
}
SAVED_SETTINGS = "aggregates/settings.json"
SOURCES = ("*.csv", "aggregates/*")
"""The files of a study's folder from which all else is drawn."""
DECLARED = "declarations of "  # a module, under which name they are run
_MARKS = ("step", *EXHIBITS, "claim")


@dataclass(frozen=True)
class Marked:
    """A step, a table, a figure or a claim."""

    kind: str
    options: Mapping[str, Any]
    module: str
    node: ast.FunctionDef

    @property
    def name(self) -> str:
        return self.options.get("name") or self.node.name

    @property
    def reference(self) -> str:
        return f"{self.module}:{self.node.name}"

    @property
    def text(self) -> str:
        return " ".join((ast.get_docstring(self.node) or "").split())

    @cached_property
    def parameters(self) -> dict[str, ast.expr | None]:
        """With their defaults."""
        given = self.node.args
        defaults = [*[None] * (len(given.args) - len(given.defaults)), *given.defaults, *given.kw_defaults]
        return {each.arg: default for each, default in zip([*given.args, *given.kwonlyargs], defaults, strict=True)}

    def fault(self, message: str) -> UserError:
        return UserError(f"{_file(self.module).name}, line {self.node.lineno}: {self.node.name} {message}")


@dataclass(frozen=True)
class LoadedStudy:
    reference: str
    declared: Study
    marked: tuple[Marked, ...]

    @property
    def name(self) -> str:
        return self.declared.name

    @property
    def about(self) -> dict[str, Any]:
        """How the page introduces it, and what else it shows of it."""
        told = {key: getattr(self.declared, key) for key in ("question", "game", "source", "link", "terms")}
        return told | {"is_ours": self.name in OURS, "section": self.declared.page_section}

    @property
    def on_import(self) -> str:
        """A reference that reaches only what importing its file does."""
        return f"{self.reference.partition(':')[0]}:__name__"

    def all(self, *kinds: str) -> list[Marked]:
        return [each for each in self.marked if each.kind in kinds]

    def exhibits(self, sweep: Sweep[Any]) -> list[Exhibit]:
        def exhibit(each: Any) -> Exhibit:
            caption, prominence = each.text or each.name.replace("_", " ").capitalize(), each.options.get("prominence")
            return Exhibit(self.name, each.kind, each.name, caption, each.reference, prominence=prominence or "plain")

        own = [*map(exhibit, self.all(*EXHIBITS)), *self.declared.exhibits(sweep)]
        return [*_of_a_sweep(self.name, sweep), *own] if sweep.axes else own

    def saved(self, folder: Path) -> tuple[Sweep[Any], dict[str, Any]]:
        """The sweep that made its folder of results, and what else is saved with that."""
        saved, version = read_versioned(folder / SAVED_SETTINGS)
        with blaming(str(folder / SAVED_SETTINGS)):
            settings = upgraded_settings(self.name, saved["settings"], version)
            return restored(self.declared.settings, settings, saved.get("given", "")), saved

    def results(self, folder: Path, point: Point[Any] | None = None) -> Any:
        return pkgutil.resolve_name(self.declared.reader)(self, folder, point)


def _of_a_sweep(study: str, sweep: Sweep[Any]) -> Iterator[Exhibit]:
    axes, module, exhibit = " × ".join(sweep.axes), "refgames.report.sweep", partial(Exhibit, study, whole_sweep=True)
    caption = f"Means over {axes}. From and To are the ends of a 95% interval."
    yield exhibit("table", "sweep", caption, f"{module}:means", prominence="headline")
    caption = "Whether each swept setting matters. A small p says that it does."
    yield exhibit("table", "sweep_tests", caption, f"{module}:tests")
    yield exhibit("figure", "sweep", f"Scores against {axes}. Bars are 95% intervals.", f"{module}:figure")


def studies_in(results: Path) -> dict[str, str]:
    """The reference of each study that a results folder holds, by its name. Ours come first."""
    files = sorted(results.glob(f"*/{SAVED_SETTINGS}"))
    found = {(name := file.parts[-3]): OURS.get(name) or read_versioned(file)[0]["study"] for file in files}
    return {name: found[name] for name in (*OURS, *found) if name in found}


@cache
def load_study(reference: str) -> LoadedStudy:
    module, _, name = (reference := OURS.get(reference, reference)).partition(":")
    if not is_ours(module):
        check_reference(reference)
        make_importable((module,))
    study, marked = _declarations(module, name)
    if not isinstance(study, Study):
        raise UserError(f"{_file(module).name}: {name} is no Study: write `{name} = Study(name, Settings, question=…)`")
    for other in study.modules:
        if not is_ours(other):
            check_reference(other)
        marked += _declarations(other)[1]
    loaded = LoadedStudy(reference, study, tuple(marked))
    if not is_ours(module):
        _check(loaded, module)
    return loaded


def _declarations(module: str, name: str = "") -> tuple[Any, list[Marked]]:
    """The value of a name in the module, and its marked functions."""
    body = statements(module)
    marked = {each: hollow for each in body if (hollow := _hollow(each))}
    needed = _needed(body, {**{each: each.node for each in body if name in each.binds}, **marked})
    space = ModuleType(DECLARED + module)
    space.__file__, space.__package__ = str(_file(module)), body[0].package if body else ""
    # Where pydantic looks up a class's annotations and the docstrings of its settings.
    sys.modules[space.__name__], inspect.modulesbyfile[space.__file__] = space, space.__name__
    with blaming(module), nullcontext() if is_ours(module) else drawing_from(AT_IMPORT):
        for each in (each for each in body if each in needed):
            exec(compile(ast.Module([needed[each]], []), space.__file__, "exec"), vars(space))
            if each in marked:  # at once, since a later one may take its name
                marked[each] = getattr(getattr(space, *each.binds), "mark", None)
    return vars(space).get(name), [Marked(*mark, module, each.node) for each, mark in marked.items() if mark]  # type: ignore


def _hollow(statement: Statement) -> Any:
    """A marked function with nothing left but our decorator."""
    if not isinstance(node := statement.node, ast.FunctionDef):
        return None
    spelt = ((each, ast.unparse(getattr(each, "func", each))) for each in node.decorator_list)
    if not (ours := [each for each, name in spelt if name.removeprefix("refgames.") in _MARKS]):
        return None
    hollow: Any = ast.parse(f"def {node.name}(): pass").body[0]
    hollow.decorator_list = ours
    return hollow


def _needed(body: tuple[Statement, ...], roots: dict[Statement, ast.stmt]) -> dict[Statement, ast.stmt]:
    """With the statements that bind a name that they use, and those that act on one, as `SIZES.append(3)` does."""
    needed, names, waiting = dict(roots), set[str](), [*roots.values()]
    acting = {each: outer_names(ast.unparse(each.node)) for each in body if not (each.is_definition or each.is_import)}
    while waiting:
        names |= outer_names(ast.unparse(waiting.pop()))
        made = {name for each in body if not each.is_import for name in each.binds} & names
        for each in body:
            if each not in needed and (each.binds & (names | {"*"}) or made & acting.get(each, set())):
                needed[each] = each.node
                waiting.append(each.node)
    return needed


def _file(module: str) -> Path:
    found = find_module(module)
    return found.file if found and found.file else Path(module)


def _check(study: LoadedStudy, module: str) -> None:
    file, settings = _file(module).name, study.declared.settings
    if not re.fullmatch(r"[a-z][a-z0-9_]*", str(study.name)):
        raise UserError(f"{file}: {study.name!r} cannot name a study: use small letters, digits and _")
    if not (isinstance(settings, type) and issubclass(settings, Section)):
        raise UserError(f"{file}: the second argument of Study should be a class: write `class Settings(Section):`")
    for key in (key for key, field in settings.model_fields.items() if field.is_required()):
        raise UserError(f"{file}: the setting {key} has no default: give it one")
    with blaming(module):
        settings()
    if study.declared.link and not re.match(r"https?://", str(study.declared.link)):
        raise UserError(f"{file}: the link {study.declared.link!r} is no web address: start it with https://")
    _check_names(module)
    seen: dict[object, Marked] = {}
    for each in study.marked:
        if seen.setdefault(each.node.name, each) is not each:
            raise each.fault(f"is also defined at line {seen[each.node.name].node.lineno}: rename one")
        if seen.setdefault((each.kind, each.options.get("id", each.name)), each) is not each:
            raise each.fault(f"goes by the name of another {each.kind}: give it its own")
        if each.kind == "claim" and not each.text:
            raise each.fault("has no docstring: say there by which rule the claim is decided")
        if each.kind == "claim" and not re.fullmatch(r"[A-Za-z]\w*", str(each.options["id"]), re.ASCII):
            raise each.fault("needs an id of letters and digits, such as L1")
        for choice in (choice for choice in each.options.get("readings", ()) if choice not in each.parameters):
            raise each.fault(f"has readings of {choice}, but does not take it: add a parameter of that name")


def _check_names(module: str) -> None:
    """Python would find an undefined one only when it gets there, perhaps after hours."""
    body = statements(module)
    known = {*dir(builtins), "__file__", *(name for each in body for name in each.binds)}
    known |= {name for each in body for node in ast.walk(each.node) if type(node) is ast.Global for name in node.names}
    for each in () if "*" in known else body:
        members = (part for node in ast.walk(each.node) if isinstance(node, ast.ClassDef) for part in node.body)
        attributes = {name for part in members for name in bound_names(part)}
        for name in sorted({chain[0] for chain in each.uses} - known - attributes) if each.is_definition else ():
            line = next(node.lineno for node in ast.walk(each.node) if isinstance(node, ast.Name) and node.id == name)
            mend = nearest(name, known, "import or define it")
            raise UserError(f"{_file(module).name}, line {line}: {name} is not defined: {mend}")
