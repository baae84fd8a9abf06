"""A configuration: one model for the defaults, the validation and the schema, and the files that stand on it."""

import difflib
import json
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from pydantic import BaseModel, Field, ValidationError, field_validator
from pydantic_core import ErrorDetails
from ruamel.yaml import YAML, YAMLError

from refgames.errors import UserError
from refgames.pragmatic.settings import Location, Pragmatic
from refgames.schema import Conflict, Count, NonNegative, OneOf, Section
from refgames.temporal.settings import Temporal

_PACKAGE = Path(__file__).parent
# The Snakefile and what stands beside it: inside the package in a wheel, and around it in a clone.
BUNDLE = _PACKAGE / "bundle" if (_PACKAGE / "bundle").is_dir() else _PACKAGE.parents[1]

Preset = Literal["demo", "reduced", "paper"]


class Config(Section):
    name: str = "paper"
    """Results go to `results/<name>/`. It defaults to the file's stem, and is never inherited."""
    extends: Preset = "paper"
    """The preset whose settings this file stands on."""
    cache: Location = "cache"
    """The folder for downloaded models and corpora."""
    device: Annotated[str, OneOf("device", ("auto", "cpu", "cuda"))] = "auto"
    """`auto` takes CUDA where there is a card."""
    threads: Annotated[Count, Field(le=256)] = 1
    """Threads of a numerical job, whatever `--cores` is. It sways rounding, so a change reruns those jobs."""
    checkpoint_seconds: NonNegative = 60
    """The time between two checkpoints of a training job."""
    temporal: Temporal = Temporal()
    pragmatic: Pragmatic = Pragmatic()

    @field_validator("name", mode="before")
    @classmethod
    def _is_a_folder_of_its_own(cls, name: object) -> str:
        if not isinstance(name, str):
            raise ValueError("should be text: put it in quotes")
        if name.casefold() == "reference":
            raise ValueError("results/reference/ is kept for the published results: set another name")
        if not re.fullmatch(r"\w([\w .+-]*\w)?", unicodedata.normalize("NFC", name)):
            raise ValueError(f"{name!r} cannot name a folder: set a name of letters, digits, spaces and . _ + -")
        return name


def preset_file(preset: str) -> Path:
    return BUNDLE / "config" / f"{preset}.yaml"


def load_config(files: Sequence[str | Path] = (), overrides: Mapping[str, Any] | None = None) -> Config:
    """The files, later over earlier, and then the overrides, on the preset that they extend. No file means the demo."""
    overrides = dict(overrides or {})
    if not files:
        files = [preset_file(overrides.pop("extends") if overrides.get("extends") in get_args(Preset) else "demo")]
    paths = [Path(file) for file in files]
    given: dict[str, Any] = {"name": paths[-1].stem}
    for content in [*map(read_file, paths), overrides]:
        given = _merge(given, content)
    if given.get("extends") in get_args(Preset):
        given = _merge(read_file(preset_file(given["extends"])), given)
    try:
        config = Config.model_validate(given)
    except ValidationError as error:
        # A misspelt key can make another error, so it comes first.
        first = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
        raise UserError(f"{paths[-1]}: {_explain(first)}") from None
    is_preset = paths[-1].stem in get_args(Preset) and paths[-1].resolve() == preset_file(paths[-1].stem).resolve()
    return config.model_copy(update={"extends": paths[-1].stem}) if is_preset and "extends" not in given else config


def schema() -> str:
    return json.dumps(Config.model_json_schema(), indent=1, ensure_ascii=False) + "\n"


def read_file(path: Path) -> dict[str, Any]:
    """YAML 1.2, in which `1e-3` is a number, and a key that stands twice is an error."""
    try:
        content = YAML(typ="safe", pure=True).load(path.read_bytes())
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}") from None
    except (YAMLError, ValueError) as error:  # the second is for a date that does not exist
        mark = getattr(error, "problem_mark", None)
        problem = " ".join(str(getattr(error, "problem", error)).split())
        problem = "indent with spaces, and not with tabs" if "'\\t'" in problem else problem
        raise UserError(f"{path}{f', line {mark.line + 1}' if mark else ''}: {problem}") from None
    if not isinstance(content, dict | None):
        raise UserError(f"{path}: expected `key: value` lines")
    return content or {}


def _merge(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Sections are merged key by key, and a list is replaced whole. An empty section changes nothing."""
    merged = dict(base)
    if "builtin" in changes:
        merged.pop("path", None)  # an inherited corpus would take the place of the one that is asked for
    for key, value in changes.items():
        if isinstance(merged.get(key), Mapping) and isinstance(value, Mapping | None):
            value = _merge(merged[key], value or {})
        merged[key] = value
    return merged


def _explain(error: ErrorDetails) -> str:
    """One line that names the key and the mend."""
    location, cause = list(error["loc"]), error.get("ctx", {}).get("error")
    if isinstance(cause, Conflict):
        location.append(cause.key)
    if error["type"] == "extra_forbidden":
        keys = _keys_of(location[:-1])
        nearest = difflib.get_close_matches(str(location[-1]).casefold(), keys, 1)
        # The right name, at the wrong depth.
        nearest = [key for key in _all_keys(Config) if key.rpartition(".")[2] == location[-1]] or nearest
        mend = (
            f"unknown key: did you mean {' or '.join(nearest)}?"
            if nearest
            else f"unknown key: use one of {', '.join(keys)}"
        )
    elif error["type"] == "missing":
        mend = "is required: add it"
    elif error["type"] == "model_type":
        mend = f"should hold `key: value` pairs ({', '.join(_keys_of(location))}), not {error['input']!r}"
    elif error["type"] == "too_long":
        mend = f"has {len(error['input']):,} values, and the limit is {error['ctx']['max_length']:,}"
    elif error["type"] == "too_short":
        mend = "is empty: list at least one value"
    else:
        mend = str(cause or f"{error['msg'].removeprefix('Input ')}, not {error['input']!r}")
    key = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in location).lstrip(".")
    return f"{key}: {mend}"


def _keys_of(section: Sequence[str | int]) -> list[str]:
    model: type[BaseModel] = Config
    for key in section:
        if isinstance(key, str):
            annotation: Any = model.model_fields[key].annotation
            model = (get_args(annotation) or [annotation])[0]
    return list(model.model_fields)


def _all_keys(model: type[BaseModel]) -> Iterator[str]:
    for name, field in model.model_fields.items():
        yield name
        if isinstance(field.default, BaseModel):
            yield from (f"{name}.{key}" for key in _all_keys(type(field.default)))
