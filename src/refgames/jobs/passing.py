"""How a job's arguments get from the plan to its process: as a pickle, so that each keeps its type."""

import base64
import io
import pickle
import pkgutil
from collections.abc import Callable
from typing import Any

Order = dict[str, Any]
"""All that the runner needs for one job, as `write_order` lists it."""
DECLARED = "declarations of "
"""Before a module's name, it names the copy in which planning has run only what the module declares."""


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """A class of that copy stands for the module's own. Python 3.13 has moved the classes of paths."""
        if isinstance(value, type) and value.__module__.startswith((DECLARED, "pathlib.")):
            module = value.__module__.removeprefix(DECLARED).replace("pathlib._local", "pathlib")
            return pkgutil.resolve_name, (f"{module}:{value.__qualname__}",)
        return NotImplemented


def packed(value: Any) -> str:
    buffer = io.BytesIO()
    _Pickler(buffer, protocol=4).dump(value)
    return base64.b64encode(buffer.getvalue()).decode()


def unpacked(text: str) -> Any:
    return pickle.loads(base64.b64decode(text))


def stage_of(stage: str | Callable[..., Any]) -> Callable[..., Any]:
    return pkgutil.resolve_name(stage) if isinstance(stage, str) else stage
