"""A package's public names. Each is imported when it is first used, since planning needs neither pandas nor torch."""

import ast
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any


def exports(init_file: str) -> tuple[list[str], Callable[[str], Any]]:
    """The `__all__` and the `__getattr__` of a package, from what it imports under `if TYPE_CHECKING`."""
    imports: Any = next(node for node in ast.parse(Path(init_file).read_bytes()).body if isinstance(node, ast.If)).body
    homes = {alias.name: node.module for node in imports for alias in node.names}

    def find(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"{Path(init_file).parent.name} has no {name}")
        return getattr(import_module(homes[name]), name)

    return [*homes], find
