"""Which statements some functions can run.

A module may hold an agent, a metric and a figure side by side. So only those statements count that the named function
can reach, and any that act when the module is imported. In doubt, a statement counts.

Code counts without its comments, docstrings and layout. Every other edit counts, even one to the words of a message.
Suppose that `my_lab.py` holds two of your own functions, or plug-ins: a pair of agents and a metric. Editing the metric
retrains nothing, since only the code that a job can reach counts for it:

- The definitions that it uses count, in your modules and in ours, and so do the classes of its settings.
- So does any statement that may act when the module is imported, such as an `if` at the top level, or a call that may
  draw random numbers. A function with a decorator that you wrote is such a statement, so keep a metric like that in a
  module that the agents do not import.
- An installed package that it imports counts by its files, as do the packages which that one requires and which you
  installed from a path. The libraries that refgames computes with, such as torch and numpy, do not count, so upgrading
  them reruns nothing.
"""

import ast
import re
import sys
from functools import cache
from pathlib import Path

from refgames.jobs.modules import Finder, Module, find_module, is_library, is_ours, is_standard, top_level
from refgames.jobs.statements import Chain, Statement, binders, chains, imported_as, statements
from refgames.runtime.errors import UserError

References = tuple[str, ...]
"""Each is "module" or "module:name"."""
# By their import names. Each job records their versions, and an upgrade of them reruns nothing.
LIBRARIES = {
    name: name
    for name in (
        "matplotlib",
        "numpy",
        "pandas",
        "pyarrow",
        "pydantic",
        "rapidfuzz",
        "scipy",
        "seaborn",
        "tokenizers",
        "torch",
        "torchvision",
        "transformers",
    )
} | {"PIL": "pillow", "scikit_posthocs": "scikit-posthocs"}
# A call of these draws no random number, and changes nothing that other code could see.
_INERT = re.compile(
    r"builtins\.(abs|bool|classmethod|dict|enumerate|float|frozenset|int|len|list|max|min|property|range|round|set"
    r"|sorted|staticmethod|str|sum|tuple|zip)|(contextlib|dataclasses|enum|math|pathlib|pydantic|refgames|typing)\.\w+"
    r"|functools\.(cache|cached_property|lru_cache|partial)|itertools\.(combinations|permutations|product)"
    r"|numpy\.(arange|array|geomspace|linspace|logspace)|torch\.(no_grad|inference_mode)"
)
# With these, code can get at a name without spelling it.
_INDIRECT = {("globals",), ("eval",), ("exec",), ("sys", "modules")}
# With these, defining a subclass can change its base.
_SUBCLASS_HOOKS = ("__init_subclass__", "__subclasses__", "metaclass")
# `from .zipf import zipf` would lengthen a chain for ever. A shorter one takes in more, and never less.
_LONGEST_CHAIN = 12


class Reach:
    """All that some references can run."""

    def __init__(self, references: References) -> None:
        self.reached: dict[str, set[int]] = {}
        """For each module, which of its statements."""
        self.libraries: set[str] = set()
        """Installed packages that a user's code uses, besides `LIBRARIES`."""
        self.imports: set[str] = set()
        """The modules of refgames and of `LIBRARIES` that importing a user's code brings in, but for transformers,
        which reads variables that such code may set first."""
        self._missing: set[str] = set()
        self._changes_path: str | None = None
        self._visited: set[tuple[str, Chain]] = set()
        self._named = set(map(top_level, references))
        for reference in references:
            self._follow(tuple(re.split("[.:]", reference)))
        if self._changes_path and self._missing:
            raise UserError(
                f"{self._changes_path} changes sys.path, so an edit to {min(self._missing)} would go unnoticed: "
                "import it from the working folder, as a package if need be, or set PYTHONPATH"
            )

    @property
    def outside(self) -> dict[str, Module]:
        """The user's top-level modules."""
        tops = (name for name in self.reached if "." not in name and not is_ours(name))
        return {name: module for name in tops if (module := find_module(name))}

    def _is_users(self, name: str) -> bool:
        top = top_level(name)
        if is_ours(top):
            return not is_library(name)
        module = None if top in LIBRARIES else find_module(top)
        return module is not None and (top in self._named or not module.is_installed)

    def _follow(self, chain: Chain, from_user: bool = False) -> None:
        top = chain[0]
        if is_ours(top) or self._is_users(top):
            self._visit(top, chain[1:_LONGEST_CHAIN])
        elif from_user and top not in LIBRARIES and not is_standard(top):
            (self.libraries if find_module(top) else self._missing).add(top)

    def _visit(self, module: str, chain: Chain) -> None:
        """Take in `module.chain`. Without a chain, that is the whole module."""
        if (module, chain) in self._visited:
            return
        self._visited.add((module, chain))
        if chain and find_module(submodule := f"{module}.{chain[0]}"):
            self._visit(submodule, chain[1:])
            if is_library(module):
                return
        if chain:
            self._import(module)
            self._use(module, chain)
        else:
            self._take_all(module)

    def _import(self, module: str) -> None:
        """Take in what importing a module does. In the library, none acts on another, and no definition acts."""
        if module in self.reached:
            return
        self.reached[module] = set()
        body, is_users = statements(module), self._is_users(module)
        if is_users:
            self._import(module.rpartition(".")[0] or module)
        for index, statement in enumerate(body):
            if isinstance(statement.node, ast.Import | ast.ImportFrom):
                for imported in (clause.module for clause in statement.imports if is_users):
                    if self._is_users(imported):
                        self._import(imported)
                    elif is_ours(imported) or top_level(imported) in LIBRARIES.keys() - {"transformers"}:
                        self.imports.add(imported)
            elif not statement.is_definition or (is_users and self._may_act(statement, body)):
                self._take(module, index)

    def _may_act(self, statement: Statement, body: tuple[Statement, ...]) -> bool:
        """A definition acts if making it may draw random numbers or change anything, as filling a registry does."""
        if "__getattr__" in statement.binds or not all(_is_inert(statement, chain) for chain in statement.calls):
            return True
        if not (bases := {chain[0] for base in getattr(statement.node, "bases", []) for chain in chains(base)}):
            return False
        own_imports = (top for top in body if top.is_import and self._is_users(top.imports[0].module))
        imported = {name for top in own_imports for name in top.binds}
        defined = {name for top in body if not top.is_import for name in top.binds}
        hooked = any(hook in top.text for top in body for hook in _SUBCLASS_HOOKS)
        return "*" in imported or bool(bases & (imported | defined if hooked else imported))

    def _use(self, module: str, chain: Chain) -> None:
        for index in binders(module, chain[0]):
            self._take(module, index, chain[1:] if chain[0] in statements(module)[index].binds else chain)

    def _take_all(self, module: str) -> None:
        self._import(module)
        for index in range(len(statements(module))):
            self._take(module, index)

    def _take(self, module: str, index: int, attributes: Chain = ()) -> None:
        """Marks a statement as reached. Of what an import binds, only the `attributes` are wanted, if any are given."""
        statement, from_user = statements(module)[index], not is_library(module)
        is_new = index not in self.reached[module]
        self.reached[module].add(index)
        if statement.is_import and attributes:
            self._follow(statement.imports[0].means + attributes, from_user)
        elif is_new or statement.is_import:
            for chain in (chain for clause in statement.imports for chain in clause.offers):
                self._follow(chain, from_user)
        for chain in statement.uses if is_new else ():
            self._use(module, chain)
        if is_new and from_user:
            openings = {chain[:length] for chain in statement.uses for length in (1, 2)}
            if ("sys", "path") in openings:
                self._changes_path = module
            if openings & _INDIRECT:
                self._take_all(module)


def _is_inert(statement: Statement, callee: Chain) -> bool:
    is_bound = binders(statement.module, callee[0])
    full_name = imported_as(statement.module, callee) if is_bound else ("builtins", *callee)
    return bool(_INERT.fullmatch(".".join(full_name)))


reach = cache(Reach)


@cache
def make_importable(references: References) -> None:
    """A user's code, in a process that is no job."""
    sys.meta_path.insert(0, Finder(reach(references).outside, Path.read_bytes))
