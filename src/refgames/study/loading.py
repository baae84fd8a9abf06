"""Reads what a study's file declares, and refuses a mistake in it with one line.

The file may import torch at its top, and Snakemake's environment need not have that. So only the statements that the
declarations need are run, and never the body of a marked function.

So planning never waits for torch, unless a setting's default needs it.
"""

import ast
import builtins
import inspect
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, cached_property
from importlib import import_module
from importlib.util import resolve_name
from pathlib import Path
from types import ModuleType
from typing import Any

from refgames.config.plugins import blaming
from refgames.config.sections import Section
from refgames.config.sweeps import Sweep, restored
from refgames.jobs.fingerprint import check_reference
from refgames.jobs.modules import AT_IMPORT, STUDIES, file_of, is_ours
from refgames.jobs.passing import DECLARED
from refgames.jobs.reach import make_importable
from refgames.jobs.statements import Statement, definition, outer_names, statements, symbols_in
from refgames.runtime.errors import UserError, nearest
from refgames.runtime.seeds import drawing_from
from refgames.storage.files import read_versioned
from refgames.study.declarations import Study
from refgames.study.exhibits import FORMATS, Exhibit
from refgames.study.grids import Offer, grid_of, name_of

OURS = {name: f"{STUDIES}.{name}.study:study" for name in import_module(STUDIES).NAMES}
"""The studies that come with refgames, which a configuration names without their module."""
_OF_A_SWEEP = "refgames.report.sweep"
SAVED_SETTINGS = "aggregates/settings.json"
SOURCES = ("*.csv", "aggregates/*")
"""The files of a study's folder from which all else is drawn."""
_MARKS = ("step", "precheck", *FORMATS, "claim", "derived", "method")


class _Placed(UserError):
    """A fault that already says where it stands."""


@dataclass(frozen=True)
class Marked:
    """A function that one of our decorators marks."""

    kind: str
    options: Mapping[str, Any]
    module: str
    statement: Statement

    @cached_property
    def name(self) -> str:
        return _name_of(self.statement.node)

    @cached_property
    def reference(self) -> str:
        return self.options.get("function") or f"{self.module}:{self.name}"

    @cached_property
    def node(self) -> Any:
        if "function" not in self.options:
            return self.statement.node
        if not (found := definition(self.reference)) or not isinstance(found.node, ast.FunctionDef):
            raise UserError(f"names {self.reference}, which is no function: write it as module:name")
        return found.node

    @property
    def text(self) -> str:
        return " ".join((ast.get_docstring(self.node) or "").split())

    @cached_property
    def parameters(self) -> dict[str, ast.expr | None]:
        """The names of its parameters, with their defaults."""
        given = self.node.args
        defaults = [*[None] * (len(given.args) - len(given.defaults)), *given.defaults, *given.kw_defaults]
        return {
            parameter.arg: default
            for parameter, default in zip([*given.args, *given.kwonlyargs], defaults, strict=True)
        }

    def fault(self, message: str) -> UserError:
        return _Placed(f"{_file(self.module).name}, line {self.statement.node.lineno}: {self.name} {message}")

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """A fault in working out its options says where it stands. A message goes on from its name."""
        try:
            yield
        except _Placed:  # in a step that it reads
            raise
        except Exception as error:
            message = str(error) if isinstance(error, UserError) else f"has a faulty option: {error!r}"
            raise self.fault(message) from error

    def exhibits(self, study: str, sweep: Sweep[Any]) -> Iterator[Exhibit]:
        """One, or those of its family."""
        settings, options = sweep.main.settings, self.options
        for member in grid_of(options["over"], Offer(settings, sweep=sweep), self.parameters, {}).runs:
            offer = Offer(settings, **{"sweep": sweep, **member})
            if offer.value(options["only"]):
                name = offer.text(options["name"]) or "-".join(filter(None, [self.name, name_of(member)]))
                caption = self.text or name.replace("_", " ").capitalize()
                caption = offer.text(caption).strip() if options["over"] != () else caption
                further = (offer.value(options[key]) for key in ("needs", "prominence", "whole_sweep"))
                yield Exhibit(study, self.kind, name, caption, self.reference, member, *further)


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
        return [marked for marked in self.marked if marked.kind in kinds]

    def exhibits(self, sweep: Sweep[Any]) -> list[Exhibit]:
        found: dict[str, Exhibit] = {}
        for marked in [*(_declarations(_OF_A_SWEEP)[1] if sweep.axes else []), *self.all(*FORMATS)]:
            with marked.blamed():
                for exhibit in marked.exhibits(self.name, sweep):
                    if found.setdefault(exhibit.stem, exhibit) is not exhibit:
                        raise UserError(f"goes by the name of another {marked.kind}, {exhibit.name}: give it its own")
        return [*found.values()]

    def saved(self, folder: Path) -> tuple[Sweep[Any], dict[str, Any]]:
        """The sweep that made its folder of results, and what else is saved with that."""
        saved, version = read_versioned(folder / SAVED_SETTINGS)
        with blaming(str(folder / SAVED_SETTINGS)):
            settings = self.declared.settings.upgraded(saved["settings"], version)
            return restored(self.declared.settings, settings, saved.get("given", "")), saved


def studies_in(results: Path) -> dict[str, str]:
    """The reference of each study that a results folder holds, by its name. Ours come first."""
    files = sorted(results.glob(f"*/{SAVED_SETTINGS}"))
    found = {(name := file.parts[-3]): OURS.get(name) or read_versioned(file)[0]["study"] for file in files}
    return {name: found[name] for name in (*OURS, *found) if name in found}


@cache
def load_study(reference: str) -> LoadedStudy:
    if reference in OURS:
        return load_study(OURS[reference])
    module, _, name = reference.partition(":")
    if not is_ours(module):
        check_reference(reference)
        make_importable((module,))
    study, marked = _declarations(module, name)
    if not isinstance(study, Study):
        raise UserError(f"{_file(module).name}: {name} is no Study: write `{name} = Study(name, Settings, question=…)`")
    for other in (resolve_name(other, module.rpartition(".")[0]) for other in study.modules):
        if not is_ours(other):
            check_reference(other)
        marked += _declarations(other)[1]
    loaded = LoadedStudy(reference, study, tuple(marked))
    _check(loaded, module)
    return loaded


def _declarations(module: str, name: str = "") -> tuple[Any, list[Marked]]:
    """The value of a name in the module, and its marked functions."""
    body = statements(module)
    stubs = {statement: stub for statement in body if (stub := _stub(statement))}
    needed = _needed(body, {statement: statement.node for statement in body if name in statement.binds} | stubs)
    marked = []
    space = ModuleType(DECLARED + module)
    space.__file__, space.__package__ = str(_file(module)), body[0].package if body else ""
    # Where pydantic looks up a class's annotations and the docstrings of its settings.
    sys.modules[space.__name__], inspect.modulesbyfile[space.__file__] = space, space.__name__
    with blaming(module), drawing_from(AT_IMPORT):
        for statement in (statement for statement in body if statement in needed):
            exec(compile(ast.Module([needed[statement]], []), space.__file__, "exec"), vars(space))
            # At once, since a later one may take its name.
            if statement in stubs and (mark := getattr(vars(space)[_name_of(statement.node)], "mark", None)):
                kind, options = mark
                marked.append(Marked(kind, options, module, statement))
    return vars(space).get(name), marked


def _stub(statement: Statement) -> Any:
    """A marked function with nothing left but our decorator. A step that is made by a call stays as it is."""
    node = statement.node
    if statement.makes_a_step:
        return node
    if not isinstance(node, ast.FunctionDef):
        return None
    stub: Any = ast.parse(f"def {node.name}(): pass").body[0]
    stub.decorator_list = [mark for mark in node.decorator_list if statement.mark_of(mark) in _MARKS]
    return stub if stub.decorator_list else None


def _name_of(node: Any) -> str:
    return node.name if isinstance(node, ast.FunctionDef) else node.targets[0].id


def _needed(body: tuple[Statement, ...], roots: dict[Statement, ast.stmt]) -> dict[Statement, ast.stmt]:
    """With the statements that bind a name that they use, and those that act on one, as `SIZES.append(3)` does."""
    needed, names, waiting = dict(roots), set[str](), [*roots.values()]
    acting = {
        statement: outer_names(ast.unparse(statement.node))
        for statement in body
        if not (statement.is_definition or statement.is_import)
    }
    while waiting:
        names |= outer_names(ast.unparse(waiting.pop()))
        made = {name for statement in body if not statement.is_import for name in statement.binds} & names
        for statement in body:
            if statement not in needed and (statement.binds & (names | {"*"}) or made & acting.get(statement, set())):
                needed[statement] = statement.node
                waiting.append(statement.node)
    return needed


def _file(module: str) -> Path:
    return file_of(module) or Path(module)


def _check(study: LoadedStudy, module: str) -> None:
    file, settings = _file(module).name, study.declared.settings
    if not re.fullmatch(r"[a-z][a-z0-9_]*", str(study.name)):
        raise UserError(f"{file}: {study.name!r} cannot name a study: use small letters, digits and _")
    if not (isinstance(settings, type) and issubclass(settings, Section)):
        raise UserError(f"{file}: the second argument of Study should be a class: write `class Settings(Section):`")
    for key, field in settings.model_fields.items():
        if field.is_required():
            raise UserError(f"{file}: the setting {key} has no default: give it one")
    with blaming(module):
        settings()
    if study.declared.link and not re.match(r"https?://", str(study.declared.link)):
        raise UserError(f"{file}: the link {study.declared.link!r} is no web address: start it with https://")
    _check_names(module)
    seen: dict[object, Marked] = {}
    for marked in study.marked:
        for scope in (marked.module, *["steps"] * (marked.kind == "step")):
            if (first := seen.setdefault((scope, marked.name), marked)) is not marked:
                raise marked.fault(f"is also defined at line {first.statement.node.lineno}: rename one")
    for claim in study.all("claim"):
        if seen.setdefault(claim.options["id"], claim) is not claim:
            raise claim.fault("goes by the name of another claim: give it its own")
        if not claim.text:
            raise claim.fault("has no docstring: say there by which rule the claim is decided")
        if not re.fullmatch(r"[A-Za-z]\w*", str(claim.options["id"]), re.ASCII):
            raise claim.fault("needs an id of letters and digits, such as L1")
        for choice in claim.options["readings"]:
            if choice not in claim.parameters:
                raise claim.fault(f"has readings of {choice}, but does not take it: add a parameter of that name")


def _check_names(module: str) -> None:
    """Python would find an undefined one only when it gets there, perhaps after hours."""
    body = statements(module)
    symbols = {statement: [symbol for _, symbol in symbols_in(statement.text)] for statement in body}
    known = {*dir(builtins), "__file__", *(name for statement in body for name in statement.binds)}
    known |= {symbol.get_name() for found in symbols.values() for symbol in found if symbol.is_declared_global()}
    for statement in (statement for statement in body if statement.is_definition and "*" not in known):
        unknown = {symbol.get_name() for symbol in symbols[statement] if symbol.is_global()} - known
        for node in ast.walk(statement.node):
            if isinstance(node, ast.Name) and node.id in unknown:
                mend = nearest(node.id, known, "import or define it")
                raise UserError(f"{_file(module).name}, line {node.lineno}: {node.id} is not defined: {mend}")
