"""A list in the place of a single value makes a setting an axis. A point is one value on each axis.

Adding a value computes only what is new, even where there was a single value before. A temporal run's random numbers
come from its architecture, loss, environment, repetition chance and seed, and not from the swept settings. So the
significance tests can compare each run with the same run at another value.
"""

import io
import math
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import product
from typing import Annotated, Any, Generic, TypeVar, get_args, get_origin

from ruamel.yaml import YAML

from refgames.config.changes import changes
from refgames.config.sections import Conflict, Section, alternatives
from refgames.config.values import plain, plain_key
from refgames.runtime.errors import UserError

S = TypeVar("S", bound=Section)
MAX_POINTS = 1000
POINT = "point"
"""The column of a joined table that holds the label of each row's point."""


@dataclass(frozen=True)
class Point(Generic[S]):
    values: dict[str, Any]
    """Of the axes, by their dotted names, as JSON holds them."""
    settings: S
    given: Any = field(default=None, compare=False)
    """What the configuration says at this point, before any validator has seen it."""

    @cached_property
    def flat(self) -> dict[str, Any]:
        return single_values(self.settings)

    @cached_property
    def changed(self) -> dict[str, Any]:
        """The settings in `flat` that are not at their default."""
        defaults = _defaults(type(self.settings))
        return {key: value for key, value in self.flat.items() if value != defaults.get(key)}

    @property
    def label(self) -> str:
        return label_of(self.values)


def label_of(values: Mapping[str, Any]) -> str:
    return ", ".join(f"{axis} = {value}" for axis, value in values.items())


@dataclass(frozen=True)
class Sweep(Generic[S]):
    """Without an axis, it has one point."""

    points: list[Point[S]]
    given: Any = field(default=None, compare=False)

    @cached_property
    def axes(self) -> dict[str, list[Any]]:
        return {
            axis: list(dict.fromkeys(point.values[axis] for point in self.points)) for axis in self.points[0].values
        }

    @cached_property
    def main(self) -> Point[S]:
        """What numbered tables and the ledger show: on each axis the default if it is there, or else the first."""
        defaults = _defaults(type(self.points[0].settings))
        wanted = {
            axis: defaults[axis] if defaults.get(axis, ...) in values else values[0]
            for axis, values in self.axes.items()
        }
        return next(point for point in self.points if point.values == wanted)

    def written(self) -> dict[str, Any]:
        """Every setting as JSON holds it, with a list in the place of each axis."""
        return with_values(plain(self.main.settings), self.axes)


def read_sweep(model: type[S], given: Any, validate: Callable[[Any], S] | None = None) -> Sweep[S]:
    """Raises a `Conflict`, or whatever `validate` does."""
    axes = dict(_axes(model, given)) if isinstance(given, Mapping) else {}
    for axis, listed in axes.items():
        if not listed:
            raise Conflict(axis, "is empty: list at least one value")
    if (count := math.prod(map(len, axes.values()))) > MAX_POINTS:
        raise Conflict(list(axes)[-1], f"the sweep has {count:,} points, and the limit is {MAX_POINTS:,}: use fewer")
    distinct = math.prod(len(set(map(repr, listed))) for listed in axes.values())
    points: dict[tuple[Any, ...], Point[S]] = {}
    for values in product(*axes.values()):
        at_point = with_values(given, dict(zip(axes, values, strict=True)))
        settings = (validate or model.model_validate)(at_point)
        flat = single_values(settings)
        at = {axis: flat[axis] for axis in axes}
        points.setdefault(tuple(at.values()), Point(at, settings, at_point))
        settings.check_size(distinct)
    return Sweep(list(points.values()), given)


def as_yaml(given: Any) -> str:
    """Unlike JSON, it keeps keys that are numbers."""
    text, yaml = io.StringIO(), YAML(typ="safe", pure=True)
    yaml.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    yaml.dump(given, text)
    return text.getvalue()


def restored(model: type[S], settings: Mapping[str, Any], given: str = "") -> Sweep[S]:
    """A sweep that was stored. It is read from what was `given`, so that types stay and a validator runs once.

    Where that no longer gives the stored `settings`, as after a change to a default, those take its place.
    """
    typed = YAML(typ="safe", pure=True).load(given) or {}
    today = (sweep := read_sweep(model, typed)).written()
    if not (other := {name: value for name, value in settings.items() if today.get(name) != value}):
        return sweep
    sweep = read_sweep(model, typed | other)
    for change in changes(settings, sweep.written()):
        if given and change.before is not None:
            raise UserError(f"the setting {change}, now that its default or its validator has changed: run again")
    return sweep


def single_values(section: Section | Mapping[str, Any]) -> dict[str, Any]:
    """Every setting that can be an axis, by its dotted name."""
    found: dict[str, Any] = {}
    for name, value in dict(section).items():
        if isinstance(value, Section | Mapping):
            found |= {f"{plain_key(name)}.{key}": inner for key, inner in single_values(value).items()}
        elif not isinstance(value, list):
            found[plain_key(name)] = plain(value)
    return found


@cache
def _defaults(model: Any) -> dict[str, Any]:
    return single_values(model())


def with_values(given: Any, values: Mapping[str, Any]) -> Any:
    for key, value in values.items():
        name, _, rest = key.partition(".")
        name = next((key for key in given if plain_key(key) == name), name)
        given = {**given, name: with_values(given[name], {rest: value}) if rest else value}
    return given


def _holds_several(kind: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, Collection) and not issubclass(kind, str | Mapping)


def _axes(annotation: Any, given: Any, key: str = "") -> Iterator[tuple[str, list[Any]]]:
    """The lists that stand where the annotation asks for one value."""
    kinds = [get_args(kind)[0] if get_origin(kind) is Annotated else kind for kind in alternatives(annotation)]
    if isinstance(given, list) and not any(_holds_several(get_origin(kind) or kind) for kind in kinds):
        yield key.removeprefix("."), given
    elif isinstance(given, Mapping) and get_origin(annotation) is dict:
        for name, value in given.items():
            yield from _axes(get_args(annotation)[1], value, f"{key}.{plain_key(name)}")
    elif isinstance(given, Mapping) and isinstance(annotation, type) and issubclass(annotation, Section):
        for name, setting in annotation.model_fields.items():
            if not (isinstance(setting.default, Section) and isinstance(given.get(name), list)):
                yield from _axes(setting.annotation, given.get(name), f"{key}.{name}")
