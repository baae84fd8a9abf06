"""The runs of a step or the members of a family, each by its coordinates, and the options that may depend on those."""

import inspect
import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import cache
from itertools import islice, product
from typing import Any

from refgames.config.values import fields_of, plain
from refgames.jobs.naming import file_name
from refgames.runtime.errors import UserError, nearest

Coordinates = dict[str, Any]
_MOST_RUNS = 20_000
_SHAPES = 'a dict of lists, as {"seed": seeds}, or a list of dicts that have the same keys in the same order'


class Offer(dict[str, Any]):
    """What a name stands for: one of its own keys, or else a setting or a property of the settings."""

    def __init__(self, settings: Any, /, **further: Any) -> None:
        super().__init__(further)
        self.settings = settings

    def __missing__(self, name: str) -> Any:
        if name in names_of(self.settings):
            return getattr(self.settings, name)
        if name == "settings":
            return self.settings
        mend = nearest(name, [*self, *names_of(self.settings)], "name one of those")
        raise UserError(f"has an option or a caption that names {name}, which is no setting or coordinate: {mend}")

    def value(self, option: Any) -> Any:
        return option(*map(self.__getitem__, _parameters(option))) if callable(option) else option

    def text(self, option: Any) -> str:
        return self.value(option) if callable(option) else option.format_map(self)


def names_of(settings: Any) -> list[str]:
    """Those of the settings, and of their properties, which a step may take as it takes settings."""
    return _names_in(settings.__class__)


@cache
def _names_in(model: Any) -> list[str]:
    properties = inspect.getmembers_static(model, lambda member: isinstance(member, property))
    return [*model.model_fields, *(name for name, _ in properties if not name.startswith(("_", "model_")))]


@cache
def _parameters(function: Callable[..., Any]) -> list[str]:
    return [name for name, given in inspect.signature(function).parameters.items() if given.default is given.empty]


class Grid:
    def __init__(self, runs: Iterable[Coordinates] = ({},)) -> None:
        """A run that is listed twice counts once."""
        self.runs = [*{repr(run): run for run in islice(runs, _MOST_RUNS + 1)}.values()]
        if len(self.runs) > _MOST_RUNS:
            raise UserError(f"would have over {_MOST_RUNS:,} jobs, which is the limit: use fewer")
        if not all(isinstance(run, dict) and [*run] == [*self.runs[0]] for run in self.runs):
            raise UserError(f"runs over a function, which should return {_SHAPES}")
        self.names = [*self.runs[0]] if self.runs else []
        self._indices: dict[tuple[str, ...], dict[str, list[Coordinates]]] = {}

    @classmethod
    def of(cls, given: Mapping[str, Collection[Any]] | Iterable[Coordinates]) -> "Grid":
        """From its runs, or from the values of each coordinate, of which it has every combination."""
        if not isinstance(given, Mapping):
            return cls(given)
        for name, values in given.items():
            if isinstance(values, str) or not isinstance(values, Collection):
                raise UserError(f"runs over {name}, whose values should be a list: write [{values!r}]")
        if (count := math.prod(map(len, given.values()))) > _MOST_RUNS:
            raise UserError(f"would have {count:,} jobs, and the limit is {_MOST_RUNS:,}: use fewer")
        return cls(dict(zip(given, values, strict=True)) for values in product(*given.values()))

    def select(self, wanted: Mapping[str, Any]) -> list[Coordinates]:
        """The runs that agree with `wanted` on the coordinates that both have."""
        names = tuple(name for name in self.names if name in wanted)
        if names not in self._indices:
            self._indices[names] = defaultdict(list)
            for run in self.runs:
                self._indices[names][repr(part_of(run, names))].append(run)
        return self._indices[names][repr(part_of(wanted, names))]

    def join(self, other: "Grid") -> "Grid":
        return Grid(run | more for run in self.runs for more in other.select(run))

    def project(self, names: Collection[str]) -> "Grid":
        shared = [name for name in self.names if name in names]
        return Grid(part_of(run, shared) for run in self.runs) if shared else Grid()


def part_of(coordinates: Mapping[str, Any], names: Iterable[str]) -> Coordinates:
    return {name: coordinates[name] for name in names if name in coordinates}


def grid_of(over: Any, offer: Offer, parameters: Collection[str], known: dict[str, str]) -> Grid:
    """What the option `over` stands for. `known` has the coordinate of each list so far, and gets those of new ones."""
    if callable(over) or isinstance(over, Mapping):
        grid = Grid.of(offer.value(over))
        known |= {f"{name}s": name for name in grid.names if name not in known.values()}
        return grid
    lists = {}
    for axis in [over] if isinstance(over, str) else over:
        if not isinstance(values := getattr(offer.settings, axis, None), list):
            others = [name for name, value in offer.settings if isinstance(value, list)]
            mend = nearest(axis, others, "add it")
            raise UserError(f"runs over {axis}, which is no list among the settings: {mend}")
        if not values:
            raise UserError(f"runs over {axis}, so that should list at least one value")
        singular = [name for name in parameters if axis in (f"{name}s", f"{name}es", f"{name[:-1]}ies")]
        lists[known.setdefault(axis, singular[0] if singular else axis.removesuffix("s"))] = values
    return Grid.of(lists)


def name_of(coordinates: Coordinates) -> str:
    return file_name("-".join(f"{name}={value}" for name, value in coordinates.items()))


def flattened(coordinates: Mapping[str, Any], joint: str = "_") -> Coordinates:
    """As columns: a section has one for each of its settings, and a tuple or a list stands there as text.

    >>> flattened({"size": (4, 8), "seed": 0})
    {'size': '(4, 8)', 'seed': 0}
    """
    found: Coordinates = {}
    for name, value in coordinates.items():
        if inner := value if isinstance(value, Mapping) else fields_of(value):
            found |= {f"{name}{joint}{key}": part for key, part in flattened(inner, joint).items()}
        else:
            found[name] = str(tuple(plain(value))) if isinstance(value, list | tuple | set) else value
    return found
