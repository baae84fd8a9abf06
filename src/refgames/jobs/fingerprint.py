"""A hash of the source that a stage runs, since Snakemake does not follow imports."""

import ast
import hashlib
from collections.abc import Iterable
from functools import cache
from pathlib import Path

PACKAGE = Path(__file__).parents[1]
# These describe settings, and the values that a stage receives are hashed in their place.
_UNHASHED = {"schema", "settings"}


def code_hash(modules: Iterable[str]) -> str:
    """Hash these modules and all of ours that they import. Comments, docstrings and layout do not count."""
    digest = hashlib.sha256()
    for module in sorted(closure(modules)):
        digest.update(f"{module}\n{_essence(module)}\n".encode())
    return digest.hexdigest()


def closure(modules: Iterable[str]) -> set[str]:
    found: set[str] = set()
    waiting = list(modules)
    while waiting:
        module = waiting.pop()
        if module not in found and module.rpartition(".")[2] not in _UNHASHED:
            found.add(module)
            waiting += imports(module)
    return {module for module in found if _file(module).name != "__init__.py"}


@cache
def imports(module: str) -> frozenset[str]:
    """Our own modules that this one imports, at any depth of nesting."""
    names = set()
    for node in ast.walk(ast.parse(_file(module).read_bytes())):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom) and node.module:
            for alias in node.names:
                submodule = f"{node.module}.{alias.name}"
                names.add(submodule if _is_ours(submodule) else node.module)
    return frozenset(filter(_is_ours, names))


def _is_ours(module: str) -> bool:
    return module.partition(".")[0] == PACKAGE.name and _file(module).is_file()


def _file(module: str) -> Path:
    stem = PACKAGE.parent.joinpath(*module.split("."))
    return stem / "__init__.py" if stem.is_dir() else stem.with_suffix(".py")


@cache
def _essence(module: str) -> str:
    """The module's statements, and the files beside it that share its stem: a kernel, a template, a table."""
    path = _file(module)
    tree = ast.parse(path.read_bytes())
    # The ledger prints a claim's docstring as its rule.
    for node in ast.walk(tree) if path.stem != "claims" else []:
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and ast.get_docstring(node) is not None:
            del node.body[0]
    companions = sorted(set(path.parent.glob(f"{path.stem}.*")) - {path})
    texts = [file.read_text(encoding="utf-8") for file in companions if file.suffix in (".c", ".h", ".csv", ".html")]
    return "\n".join([ast.unparse(tree), *texts])
