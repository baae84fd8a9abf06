"""A module as a list of statements: the names that each binds, uses and imports, and what of it can shape a result."""

import ast
import pickle
import symtable
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache, cached_property
from importlib.util import resolve_name
from typing import NamedTuple

from refgames.jobs.modules import find_module, source_of
from refgames.runtime.errors import UserError

# A name and its attributes: `a.b.c` is ("a", "b", "c").
Chain = tuple[str, ...]
_IMPORTERS = ("import_module", "__import__")
_PLANNED = ("step", "precheck", "table", "figure", "page")
_DEFINITIONS = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef


class Import(NamedTuple):
    module: str
    """The module that is run."""
    means: Chain
    """What the bound name stands for, from its top-level package down."""

    @property
    def offers(self) -> set[Chain]:
        """`import a.b` binds a, and offers a.b too."""
        return {self.means, max(self.means, tuple(self.module.split(".")), key=len)}


class Statement:
    """Most are never reached, so all but what they bind is worked out on demand."""

    def __init__(self, node: ast.stmt, module: str, package: str) -> None:
        self.node, self.module, self.package = node, module, package
        self.binds = frozenset(_bound_names(node))

    @cached_property
    def _essential(self) -> ast.AST:
        copy = pickle.loads(pickle.dumps(self.node))  # ten times as fast as `deepcopy`
        if isinstance(copy, ast.FunctionDef):
            # What these are told decides which jobs there are and what they get, and is compared as that.
            copy.decorator_list = [mark for mark in copy.decorator_list if self.mark_of(mark) not in _PLANNED]
        for node in ast.walk(copy):
            if isinstance(body := getattr(node, "body", None), list):
                body[:] = [part for part in body if not _is_docstring(part)] or [ast.Pass()]
        return ast.Pass() if self.makes_a_step else copy

    @property
    def makes_a_step(self) -> bool:
        """Whether it has the form `train = step("module:function", ...)`."""
        return isinstance(self.node, ast.Assign) and self.mark_of(self.node.value) in ("step", "precheck")

    def mark_of(self, decorator: ast.expr) -> str | None:
        """Its name, if it is one of the public names of refgames."""
        chain = next(chains(getattr(decorator, "func", decorator)), None)
        *package, name = (chain and imported_as(self.module, chain)) or [None]
        return name if package == ["refgames"] else None

    @cached_property
    def text(self) -> str:
        """Its code, without comments, docstrings and layout."""
        return ast.unparse(self._essential)

    @cached_property
    def uses(self) -> frozenset[Chain]:
        """The names of its module that it uses."""
        outer = () if self.is_import else outer_names(self.text)
        return frozenset(chain for chain in chains(self._essential) if chain[0] in outer)

    @cached_property
    def imports(self) -> tuple[Import, ...]:
        """The imports that it holds, at any depth of nesting."""
        return tuple(clause for inner in ast.walk(self.node) for clause in _imports(inner, self.package))

    @cached_property
    def is_import(self) -> bool:
        return isinstance(self.node, ast.Import | ast.ImportFrom) and bool(self.imports)

    @cached_property
    def is_definition(self) -> bool:
        """Whether it is a function, a class, or an assignment to plain names."""
        if not isinstance(self.node, ast.Assign | ast.AnnAssign):
            return isinstance(self.node, _DEFINITIONS)
        written = (part for part in ast.walk(self.node) if isinstance(part, ast.Attribute | ast.Subscript))
        return not any(isinstance(part.ctx, ast.Store) for part in written)

    @property
    def calls(self) -> set[Chain]:
        """What a definition calls as it is made."""
        return {chain for callee in _callees(self._essential) for chain in chains(callee)}


@cache
def statements(module: str) -> tuple[Statement, ...]:
    found = find_module(module)
    if not found or not found.file or found.file.suffix != ".py":
        return ()
    try:
        return _parsed(source_of(found.file), module, module if found.folders else module.rpartition(".")[0])
    except SyntaxError as error:
        raise UserError(f"{found.file}, line {error.lineno}: {error.msg}") from None


@cache
def _parsed(source: bytes, module: str, package: str) -> tuple[Statement, ...]:
    return tuple(Statement(part, module, package) for node in ast.parse(source).body for part in _parts(node))


@cache
def binders(module: str, name: str) -> list[int]:
    """Which of its statements bind the name, or may."""
    return [
        index for index, statement in enumerate(statements(module)) if name in statement.binds or "*" in statement.binds
    ]


def imported_as(module: str, chain: Chain) -> Chain:
    """The chain's full name, from its top-level package down, or () unless imports alone bind its first name."""
    bound = [statement for statement in statements(module) if chain[0] in statement.binds]
    if not bound or not all(statement.is_import for statement in bound):
        return ()
    return bound[-1].imports[0].means + chain[1:]


def definition(reference: str) -> Statement | None:
    """The statement that defines "module:name", to which imports may lead."""
    module, _, name = reference.partition(":")
    for statement in reversed(statements(module)):
        if name in statement.binds and not statement.is_import:
            return statement
        if name in statement.binds and (imported := statement.imports[0]).module != module:
            return definition(f"{imported.module}:{imported.means[-1]}")
    return None


def _is_docstring(node: ast.stmt) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _parts(node: ast.stmt) -> list[ast.stmt]:
    """An import is a statement for each of its names. A docstring, and what only a script runs, are none."""
    if isinstance(node, ast.ImportFrom):
        return [ast.copy_location(ast.ImportFrom(node.module, [alias], node.level), node) for alias in node.names]
    if isinstance(node, ast.Import):
        return [ast.copy_location(ast.Import([alias]), node) for alias in node.names]
    if isinstance(node, ast.If) and not node.orelse:
        if (test := ast.unparse(node.test)) == "TYPE_CHECKING":
            return [part for inner in node.body for part in _parts(inner)]
        if test == "__name__ == '__main__'":
            return []
    return [] if _is_docstring(node) else [node]


def symbols_in(code: str) -> Iterator[tuple[symtable.SymbolTable, symtable.Symbol]]:
    """Each name of each scope in the code, with that scope."""
    scopes = [symtable.symtable(code, "<code>", "exec")]
    for scope in scopes:
        scopes += scope.get_children()
        yield from ((scope, symbol) for symbol in scope.get_symbols())


def outer_names(code: str) -> set[str]:
    """All names in the code but those that are local to a function."""
    symbols = symbols_in(code)
    return {
        symbol.get_name() for scope, symbol in symbols if symbol.is_global() or type(scope) is not symtable.Function
    }


def _bound_names(node: ast.AST) -> Iterator[str]:
    if isinstance(node, _DEFINITIONS):
        yield node.name
    elif isinstance(node, ast.alias):
        yield node.asname or node.name.partition(".")[0]
    elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
        yield node.id
    else:
        for child in ast.iter_child_nodes(node):
            yield from _bound_names(child)


def chains(node: ast.AST) -> Iterator[Chain]:
    attributes: Chain = ()
    while isinstance(node, ast.Attribute):
        attributes, node = (node.attr, *attributes), node.value
    if isinstance(node, ast.Name):
        yield node.id, *attributes
    for child in ast.iter_child_nodes(node):
        yield from chains(child)


def _imports(node: ast.AST, package: str) -> Iterator[Import]:
    match node:
        case ast.Import(aliases):
            for alias in aliases:
                chain = tuple(alias.name.split("."))
                yield Import(alias.name, chain if alias.asname else chain[:1])
        case ast.ImportFrom(source, aliases, level) if level <= len(package.split(".")) * bool(package):
            module = resolve_name("." * level + (source or ""), package)
            for alias in aliases:
                name = module if alias.name == "*" else f"{module}.{alias.name}"
                yield Import(name if find_module(name) else module, tuple(name.split(".")))
        case ast.Call(ast.Name(callee) | ast.Attribute(attr=callee), [ast.Constant(str(name)), *_]):
            if callee in _IMPORTERS:
                with suppress(ImportError):
                    module = resolve_name(name, package)
                    yield Import(module, tuple(module.split(".")))


def _callees(node: ast.AST) -> Iterator[ast.AST]:
    """Not those in a function's body, nor in a field's default, which is compared as the value of a setting."""
    inner: Iterable[ast.AST] = ast.iter_child_nodes(node)
    if isinstance(node, ast.Call):
        yield node.func
    elif isinstance(node, _DEFINITIONS):
        yield from (getattr(decorator, "func", decorator) for decorator in node.decorator_list)
        if isinstance(node, ast.ClassDef):
            yield from node.keywords
            inner = [part for part in inner if not isinstance(part, ast.AnnAssign)]
        else:
            inner = [node.args, *node.decorator_list]
    for part in inner:
        yield from _callees(part)
