"""The building blocks of the configuration model."""

import difflib
import re
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator
from pydantic_core import CoreSchema, core_schema

T = TypeVar("T", bound=Hashable)


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _as_typed(cls, given: Any) -> Any:
        """An empty section sets nothing, and `none`, which YAML takes for a word, unsets a key that can be unset."""
        if not isinstance(given, dict):
            return {} if given is None else given
        optional = [name for name, field in cls.model_fields.items() if field.default is None]
        return given | {name: None for name in optional if str(given.get(name)).casefold() == "none" and name in given}


class Conflict(ValueError):
    """Settings that are each valid, but impossible together. `key` is the one to mend, within its section."""

    def __init__(self, key: str, mend: str) -> None:
        super().__init__(mend)
        self.key = key


@dataclass(frozen=True)
class OneOf:
    """Marks a text setting as one of some names, in any case and spacing, so that `RG Hard` is `rg_hard`."""

    kind: str
    names: tuple[str, ...]

    def __get_pydantic_core_schema__(self, *_: object) -> CoreSchema:
        return core_schema.no_info_before_validator_function(self._known, core_schema.literal_schema([*self.names]))

    def _known(self, given: object) -> str:
        spellings = {_letters(name): name for name in self.names}
        if _letters(given) in spellings:
            return spellings[_letters(given)]
        nearest = difflib.get_close_matches(_letters(given), spellings, 1, cutoff=0.75)
        mend = f"did you mean {spellings[nearest[0]]}?" if nearest else f"use one of {', '.join(self.names)}"
        raise ValueError(f"{given!r} is no {self.kind}: {mend}")


def _letters(name: object) -> str:
    return re.sub(r"[\s_-]", "", str(name).casefold())


def _refuse_truth_value(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("should be a number")
    return value


def _refuse_doubtful_integer(value: Any) -> Any:
    # 16.000 may be sixteen thousand, while 1e3 cannot be misread.
    if (isinstance(value, float) and value < 1000) or (isinstance(value, str) and "-" in value[1:]):
        raise ValueError(f"should be a whole number, without a point, and not a range: found {value!r}")
    return value


def _as_list(value: Any) -> Any:
    if isinstance(value, str) and "," in value:
        raise ValueError(f"{value!r} has a comma: put a list in square brackets, and write decimals with a point")
    return value if isinstance(value, list | tuple) else [value]


def _without_repeats(values: list[T]) -> list[T]:
    return list(dict.fromkeys(values))


AS_LIST = BeforeValidator(_as_list)
_NUMBER, _WHOLE = BeforeValidator(_refuse_truth_value), BeforeValidator(_refuse_doubtful_integer)

Count = Annotated[int, Field(ge=1), _NUMBER, _WHOLE]
Seed = Annotated[int, Field(ge=0), _NUMBER, _WHOLE]
Positive = Annotated[float, Field(gt=0), _NUMBER]
NonNegative = Annotated[float, Field(ge=0), _NUMBER]
Share = Annotated[float, Field(ge=0, le=1), _NUMBER]
# An axis of a grid. A single value stands for a list of one, and a value listed twice counts once.
Axis = Annotated[list[T], Field(min_length=1, max_length=1000), AS_LIST, AfterValidator(_without_repeats)]
