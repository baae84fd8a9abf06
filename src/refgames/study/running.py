"""The stage that runs a user's step, and keeps what it returns."""

import inspect
import pkgutil
from collections import namedtuple
from itertools import islice
from pathlib import Path
from typing import Any

from refgames.config.plugins import blaming
from refgames.config.sweeps import restored
from refgames.config.values import plain
from refgames.runtime.seeds import drawing_from, reseed_unseeded, seed_from
from refgames.storage.checkpoints import Checkpoints
from refgames.storage.tensors import read_object, write_object


def run_step(
    study: str,
    function: str,
    point: dict[str, Any],
    axes: dict[str, str],
    coordinates: dict[str, Any],
    settings: dict[str, Any],
    counts: dict[str, int | None],
    value: Path,
    earlier: list[Path] | None = None,
    checkpoints: Checkpoints | None = None,
    device: str = "cpu",
) -> None:
    """The `coordinates` and `settings` come as JSON. The step gets their originals, which are those at the `point`.

    `counts` says how many of the `earlier` jobs' files each parameter takes. One without a count takes one.
    """
    with blaming(function):
        every = restored(pkgutil.resolve_name(study).settings, **point).main.settings
        step, offered = pkgutil.resolve_name(function), {name: getattr(every, name) for name in settings}
        at = {name: _original(getattr(every, axes[name]), stored) for name, stored in coordinates.items()}
        files = (read_object(file, device) for file in earlier or [])
        for name, count in counts.items():
            offered[name] = next(files)["value"] if count is None else _by_coordinates([*islice(files, count)])
        offered |= {**at, "checkpoints": checkpoints or Checkpoints(), "device": device}
        # Not from the settings, so that a sweep compares runs that start alike, and a longer training can go on.
        reseed_unseeded(seed := seed_from(step.__name__, *sorted(coordinates.items())))
        with drawing_from(seed):
            returned = step(**{name: offered[name] for name in inspect.signature(step).parameters if name in offered})
        write_object(value, {"coordinates": at, "value": returned})


def _original(values: list[Any], stored: Any) -> Any:
    return next(value for value in values if plain(value) == stored)


def _by_coordinates(jobs: list[dict[str, Any]]) -> dict[Any, Any]:
    coordinates = namedtuple("Coordinates", jobs[0]["coordinates"])  # type: ignore[misc]
    return {coordinates(**job["coordinates"]): job["value"] for job in jobs}
