"""The building blocks of the configuration model."""

from collections.abc import Hashable
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

T = TypeVar("T", bound=Hashable)


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True, allow_inf_nan=False)


class Conflict(ValueError):
    """Settings that are each valid, but impossible together. `key` is the one to mend, within its section."""

    def __init__(self, key: str, mend: str) -> None:
        super().__init__(mend)
        self.key = key


def _refuse_truth_value(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("should be a number")
    return value


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _without_repeats(values: list[T]) -> list[T]:
    return list(dict.fromkeys(values))


_NUMBER = BeforeValidator(_refuse_truth_value)

Count = Annotated[int, Field(ge=1), _NUMBER]
Seed = Annotated[int, Field(ge=0), _NUMBER]
Positive = Annotated[float, Field(gt=0), _NUMBER]
NonNegative = Annotated[float, Field(ge=0), _NUMBER]
Share = Annotated[float, Field(ge=0, le=1), _NUMBER]
# An axis of a grid. A single value stands for a list of one, and a value listed twice counts once.
Axis = Annotated[list[T], Field(min_length=1), BeforeValidator(_as_list), AfterValidator(_without_repeats)]
