"""The building blocks of the configuration model."""

import difflib
import re
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Self, TypeVar, Union, get_args, get_origin

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator
from pydantic.fields import FieldInfo
from pydantic_core import CoreSchema, core_schema

from refgames.config.changes import with_defaults
from refgames.config.plugins import REFERENCE, is_plug_in, short_name
from refgames.config.values import fields_of
from refgames.runtime.errors import UserError, nearest

T = TypeVar("T", bound=Hashable)


class Section(BaseModel):
    """The base class of settings. Each annotated attribute is a key of the configuration, with its default."""

    __slots__ = ("_keywords",)  # as they were given, before any validator
    model_config = ConfigDict(
        extra="forbid", frozen=True, use_attribute_docstrings=True, allow_inf_nan=False, validate_default=True
    )

    @model_validator(mode="wrap")
    @classmethod
    def _over_its_defaults(cls, given: Any, validate: Callable[[Any], Self]) -> Self:
        """With `size: Size = Size(width=2)`, a configuration that sets `size.depth` alone keeps that width."""
        if not isinstance(given, dict):
            return validate(given)
        whole = dict(given)
        for name, field in cls.model_fields.items():
            if isinstance(given.get(name), dict):
                whole[name] = _over(field.default, given[name])
                if isinstance(field.default, Section) and field.annotation in type(field.default).__mro__[1:]:
                    whole[name] = field.default.model_validate(whole[name])  # a subclass, with methods of its own
        section = validate(whole)
        object.__setattr__(section, "_keywords", given)
        return section

    @model_validator(mode="before")
    @classmethod
    def _as_typed(cls, given: Any) -> Any:
        """An empty section sets nothing, and `none`, which YAML takes for a word, unsets a key that can be unset."""
        if not isinstance(given, dict):
            return {} if given is None else given
        lists = [name for name, field in cls.model_fields.items() if get_origin(field.annotation) is list]
        given = given | {name: [given[name]] for name in lists if isinstance(given.get(name), int | float)}
        optional = [name for name, field in cls.model_fields.items() if _can_be_unset(field)]
        return given | {name: None for name in optional if str(given.get(name)).casefold() == "none" and name in given}

    @classmethod
    def given(cls, options: Mapping[str, Any]) -> Self:
        """From a function's keywords, or a command's flags."""
        try:
            return cls.model_validate(dict(options))
        except ValidationError as error:
            first = error.errors()[0]
            key, known = ".".join(map(str, first["loc"][:1])), [*cls.model_fields]
            unknown = f"there is no such option: {nearest(key, known, 'use one of ' + ', '.join(known))}"
            raise UserError(
                f"{key}: {first['msg'].removeprefix('Value error, ') if key in known else unknown}"
            ) from None

    @classmethod
    def merged(cls, base: Any, changes: Any) -> Any:
        """Sections are merged key by key, and a list is replaced whole. An empty section changes nothing."""
        if not isinstance(base, Mapping) or not isinstance(changes, Mapping):
            return base if changes is None else changes
        merged = {**base, **changes}
        for name, field in cls.model_fields.items():
            if name in base and name in changes:
                if isinstance(field.default, Section):
                    merged[name] = field.default.merged(base[name], changes[name])
                elif isinstance(field.default, dict):
                    merged[name] = with_defaults(changes[name], base[name])
        return merged

    @classmethod
    def upgraded(cls, saved: dict[str, Any], version: int) -> dict[str, Any]:
        """What settings that were saved in an earlier format version mean today."""
        return saved

    def check_size(self, points: int) -> None:
        """Raise a `Conflict` if a sweep with so many points like this one would be too large."""


def alternatives(annotation: Any) -> tuple:
    """The types of a union, or else the type alone."""
    return get_args(annotation) if get_origin(annotation) in (Union, UnionType) else (annotation,)


def _can_be_unset(field: FieldInfo) -> bool:
    """Unless its default says so, a key that takes any text keeps the word."""
    kinds = alternatives(field.annotation)
    return field.default is None or (NoneType in kinds and str not in kinds)


def _over(default: Any, changes: Any) -> Any:
    """The keywords that made a default section or dataclass, with these changes."""
    if not isinstance(changes, dict) or (named := fields_of(default)) is None:
        return changes
    keywords = getattr(default, "_keywords", named)
    return keywords | {name: _over(keywords.get(name), value) for name, value in changes.items()}


class WithPlugIns(Section):
    """The base class of settings that may name plug-ins."""

    plug_ins: dict[str, dict[str, bool | int | float | str | None]] = {}
    """Keyword arguments for each plug-in, under the name after its colon."""

    @model_validator(mode="after")
    def _names_its_own(self) -> Self:
        used = {found[2] for found in REFERENCE.finditer(str(self.model_dump(exclude={"plug_ins"})))}
        for name in self.plug_ins.keys() - used:
            mend = f"use one of {', '.join(sorted(used))}" if used else "first name it as module:name"
            raise Conflict(f"plug_ins.{name}", f"this study uses no plug-in of that name: {mend}")
        return self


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
    plug_ins: bool = False
    """Whether `module:name` will do too. That it exists is checked in planning, so that results open without it."""

    def __get_pydantic_core_schema__(self, *_: object) -> CoreSchema:
        forms: list[Any] = [core_schema.literal_schema([*self.names])] if self.names else []
        forms += [core_schema.str_schema(pattern=".:.")] * self.plug_ins
        return core_schema.no_info_before_validator_function(self.known, core_schema.union_schema(forms))

    def known(self, given: object) -> str:
        if self.plug_ins and (found := REFERENCE.fullmatch(_as_reference(given))):
            if found[2] in self.names:
                raise ValueError(f"{found[0]} would go by the name of the built-in {found[2]}: rename it")
            return found[0]
        spellings = {_letters(name): name for name in self.names}
        if _letters(given) in spellings:
            return spellings[_letters(given)]
        close = difflib.get_close_matches(_letters(given), spellings, 1, cutoff=0.75)
        forms = [f"one of {', '.join(self.names)}"] * bool(self.names) + ["module:name, for your own"] * self.plug_ins
        mend = f"did you mean {spellings[close[0]]}?" if close else f"use {' or '.join(forms)}"
        raise ValueError(f"{given!r} is no {self.kind}: {mend}")


def _as_reference(given: object) -> str:
    """With a space after its colon, YAML takes `module: name` for a mapping."""
    text = ":".join(map(str, *given.items())) if isinstance(given, Mapping) and len(given) == 1 else str(given)
    return re.sub(r"(\.py)?\s*:\s*", ":", text.strip())


def check_short_names(key: str, names: list[str], taken: tuple[str, ...] = ()) -> None:
    """In results a plug-in goes by the name after its colon, so two cannot share that."""
    seen = dict.fromkeys(taken, "a column of the results")
    for name in filter(is_plug_in, names):
        if seen.setdefault(short_name(name), name) != name:
            raise Conflict(key, f"{name} would go by the same name as {seen[short_name(name)]}: rename it")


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


def _plain_path(path: str) -> str:
    return str(Path(path).expanduser())


AS_LIST, WITHOUT_REPEATS = BeforeValidator(_as_list), AfterValidator(_without_repeats)
_NUMBER, _WHOLE = BeforeValidator(_refuse_truth_value), BeforeValidator(_refuse_doubtful_integer)

Text = Annotated[str, BeforeValidator(str)]
Count = Annotated[int, Field(ge=1), _NUMBER, _WHOLE]
Seed = Annotated[int, Field(ge=0), _NUMBER, _WHOLE]
Positive = Annotated[float, Field(gt=0), _NUMBER]
NonNegative = Annotated[float, Field(ge=0), _NUMBER]
Share = Annotated[float, Field(ge=0, le=1), _NUMBER]
Location = Annotated[str, Field(min_length=1), AfterValidator(_plain_path)]
PlugIns = Annotated[
    list[Annotated[str, OneOf("metric", (), plug_ins=True)]], Field(max_length=100), AS_LIST, WITHOUT_REPEATS
]
# An axis of a grid. A single value stands for a list of one, and a value listed twice counts once.
Axis = Annotated[list[T], Field(min_length=1, max_length=1000), AS_LIST, WITHOUT_REPEATS]
