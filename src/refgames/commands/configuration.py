"""A configuration: one model for the defaults, the validation and the schema, and the files that stand on it."""

import difflib
import json
import re
import unicodedata
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, partial, reduce
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self, get_args

from pydantic import BaseModel, Field, ValidationError, create_model, field_validator, model_validator
from pydantic_core import ErrorDetails
from ruamel.yaml import YAML, YAMLError

from refgames.config.sections import AS_LIST, Axis, Conflict, Count, Location, NonNegative, OneOf, Section
from refgames.config.sweeps import Sweep, read_sweep
from refgames.jobs.modules import PACKAGE
from refgames.runtime.errors import UserError
from refgames.studies import BY_DEFAULT
from refgames.study.declarations import Setup
from refgames.study.loading import OURS, LoadedStudy, load_study

# The Snakefile and what stands beside it: inside the package in a wheel, and around it in a clone.
BUNDLE = PACKAGE / "bundle" if (PACKAGE / "bundle").is_dir() else PACKAGE.parents[1]

Preset = Literal["demo", "reduced", "paper", "long", "pressure", "pretrained", "future_work", "repeated"]
Studies = Axis[Annotated[str, OneOf("study", tuple(OURS), plug_ins=True)]]
Layer = tuple[Path, dict[str, Any]]
# The workflow's targets, and the folders that stand beside those of the studies.
_RESERVED = ("all", "download", "tables", "figures", "pages", "claims", "work", "logs")


class Config(Section):
    """Each study also has a section of its name, which holds the main point of its sweep."""

    name: str = "paper"
    """Results go to `results/<name>/`. It defaults to the file's stem, and is never inherited.
    It cannot be `reference` or a path, and two files cannot share one."""
    extends: Preset = "paper"
    """The preset, or the file, whose settings this file stands on."""
    studies: Studies = list(BY_DEFAULT)
    """The studies to run, unless a target names others: ours by their names, and your own as `module:name`."""
    only: Axis[str] | None = None
    """The names of some studies, to run those alone."""
    cache: Location = "cache"
    """The folder for downloaded models and corpora. Configurations can share it."""
    device: Annotated[str, OneOf("device", ("auto", "cpu", "cuda"))] = "auto"
    """`auto` takes CUDA where there is a card. A card that torch cannot use is an error."""
    threads: Annotated[Count, Field(le=256)] = 1
    """Threads of a numerical job, whatever `--cores` is. It sways rounding, so a change reruns those jobs."""
    checkpoint_seconds: NonNegative = 60
    """The time between two checkpoints of a training job."""
    keep_weights: bool = False
    """Whether to go on using weights whose settings match, though the code that trained them has changed.
    It works for the weights of every release, and only the missing ones are trained."""
    style: Location | None = None
    """A matplotlib style file for the figures. A change redraws them, and nothing else."""
    packages: list[str] = []
    """What pip adds to the locked environment under `--sdm conda`, such as `einops==0.8.1`."""
    supplement: Annotated[list[Location], AS_LIST] = []
    """Files and folders of the working folder that `source.zip` holds besides the code and the configuration."""
    known: ClassVar[dict[str, LoadedStudy]] = {}
    """Ours, and those that it names."""
    _sweeps: dict[str, Sweep[Any]] = {}
    _file: Path = Path()

    @property
    def file(self) -> Path:
        """That it was loaded from: the last, if there were several."""
        return self._file

    @property
    def chosen(self) -> list[str]:
        """The names of the studies that run unless a target names others."""
        names = self.only or [load_study(reference).name for reference in self.studies]
        return [name for name in self.known if name in names]

    @property
    def sweeps(self) -> dict[str, Sweep[Any]]:
        return self._sweeps

    @property
    def results(self) -> Path:
        return Path("results", self.name)

    @property
    def setup(self) -> Setup:
        return Setup(self.results, Path(self.cache), self.threads)

    @model_validator(mode="wrap")
    @classmethod
    def _at_every_point(cls, given: Any, validate: Callable[[Any], Self]) -> Self:
        if not isinstance(given, dict):
            return validate(given)
        general, sweeps = {key: value for key, value in given.items() if key not in cls.known}, {}

        def section(name: str, content: Any) -> Any:
            return getattr(validate({**general, name: content}), name)

        for name, study in cls.known.items():
            try:
                sweeps[name] = read_sweep(study.declared.settings, given.get(name), partial(section, name))
            except Conflict as conflict:
                raise Conflict(f"{name}.{conflict.key}", str(conflict)) from None
        config = validate(general | {name: sweep.main.settings for name, sweep in sweeps.items()})
        config._sweeps = sweeps
        return config

    @field_validator("cache")
    @classmethod
    def _can_hold_outputs(cls, cache: str) -> str:
        if re.search(r"<\w+>|[{}]", cache):
            raise ValueError("Snakemake takes <…> and {…} in a path for variables: rename the folder, or link to it")
        return cache

    @field_validator("only")
    @classmethod
    def _are_known(cls, only: list[str] | None) -> list[str] | None:
        return only and [*map(OneOf("study", tuple(cls.known)).known, only)]

    @field_validator("style")
    @classmethod
    def _is_a_file(cls, style: str | None) -> str | None:
        if style and not Path(style).is_file():
            raise ValueError(f"there is no file {style}")
        return style

    @field_validator("supplement")
    @classmethod
    def _lie_here(cls, paths: list[str]) -> list[str]:
        for path in map(Path, paths):
            if not path.exists() or path.is_absolute() or path.parts[:1] in ((), ("results",)) or ".." in path.parts:
                raise ValueError(f"{path} is no file or folder within the working folder, outside the results")
        return paths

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


@cache
def config_model(studies: tuple[str, ...] = ()) -> type[Config]:
    """With a section for each of our studies, and for each of these."""
    known: dict[str, LoadedStudy] = {}
    for study in map(load_study, dict.fromkeys([*OURS, *studies])):
        if study.name in (*known, *_RESERVED) or hasattr(Config, study.name) or study.name in Config.model_fields:
            raise UserError(f"{study.reference}: the name {study.name} is taken: give the study another")
        known[study.name] = study
    sections: Any = {name: (study.declared.settings, study.declared.settings()) for name, study in known.items()}
    model = create_model("Config", __base__=Config, __doc__=Config.__doc__, **sections)
    model.known = known
    return model


def preset_file(preset: str) -> Path:
    return BUNDLE / "config" / f"{preset}.yaml"


def load_config(files: Sequence[str | Path] = (), overrides: Mapping[str, Any] | None = None) -> Config:
    """The files, later over earlier, and then the overrides, on what they extend. No file means the demo."""
    overrides = dict(overrides or {})
    if not files and "extends" in overrides:
        files = [_base_file(overrides.pop("extends"), Path(), "--config")]
    paths = [Path(file) for file in files or [preset_file("demo")]]
    layers = [*((path, read_file(path)) for path in paths), (Path("--config"), overrides)]
    layers = _below(layers) + layers
    listed = next((content["studies"] for _, content in reversed(layers) if "studies" in content), [*BY_DEFAULT])
    model = Config
    try:
        model = config_model(tuple(_Listed(studies=listed).studies))
        given = reduce(model.merged, (content for _, content in layers), {"name": paths[-1].stem})
        presets = (path.stem for path, _ in reversed(layers) if _is_preset(path))
        config = model.model_validate(given | {"extends": next(presets, "paper")})
    except ValidationError as error:
        # A misspelt key can make another error, so it comes first.
        first = min(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
        raise UserError(f"{paths[-1]}: {_explain(model, first)}") from None
    config._file = paths[-1]
    return config


class _Listed(Section):
    studies: Studies


def _below(layers: list[Layer], above: tuple[Path, ...] = ()) -> list[Layer]:
    """The file that the last `extends` among these names, after those that it extends. A name is never inherited."""
    for source, content in reversed(layers):
        if "extends" in content:
            file = _base_file(content["extends"], source.parent, source)
            above += (source.resolve(),)
            if file.resolve() in above:
                raise UserError(f"{source}: extends: {file} leads back to this file: extend a preset instead")
            base = file, {key: value for key, value in read_file(file).items() if key != "name"}
            return [*_below([base], above), base]
    return []


def _base_file(extends: object, folder: Path, source: str | Path) -> Path:
    if extends in get_args(Preset):
        return preset_file(str(extends))
    if not isinstance(extends, str) or not (file := folder / Path(extends).expanduser()).is_file():
        presets = ", ".join(get_args(Preset))
        raise UserError(f"{source}: extends: {extends!r} is no preset ({presets}), and no file in {folder.absolute()}")
    return file


def _is_preset(file: Path) -> bool:
    return file.stem in get_args(Preset) and file.resolve() == preset_file(file.stem).resolve()


def schema() -> str:
    """The JSON schema for editors. It allows a list for a study's single value, and a file for `extends`."""
    found = config_model().model_json_schema()
    found["additionalProperties"] = {"type": "object"}  # the section of a user's study
    found["properties"]["extends"] = {"description": Config.model_fields["extends"].description, "type": "string"}
    for section in found["$defs"].values():
        if "required" in section:  # an entry of a list
            continue
        for name, field in section["properties"].items():
            if "$ref" not in field and '"array"' not in json.dumps(field):
                notes = {key: field.pop(key) for key in ("default", "description", "title") if key in field}
                section["properties"][name] = {**notes, "anyOf": [field, {"type": "array", "items": field}]}
    text = json.dumps(found, indent=1, ensure_ascii=False) + "\n"
    # Where a validator wraps a number, pydantic leaves its own names for the bounds.
    bounds = {"ge": "minimum", "le": "maximum", "gt": "exclusiveMinimum", "lt": "exclusiveMaximum"}
    return re.sub(r'"([gl][et])":', lambda bound: f'"{bounds[bound[1]]}":', text)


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


def _explain(model: type[Config], error: ErrorDetails) -> str:
    """One line that names the key and the mend."""
    location, cause = list(error["loc"]), error.get("ctx", {}).get("error")
    if isinstance(cause, Conflict):
        location.append(cause.key)
    if error["type"] == "extra_forbidden":
        keys = _keys_of(model, location[:-1])
        nearest = difflib.get_close_matches(str(location[-1]).casefold(), keys, 1)
        # The right name, at the wrong depth.
        nearest = [key for key in _all_keys(model) if key.rpartition(".")[2] == location[-1]] or nearest
        advice = f"did you mean {' or '.join(nearest)}?" if nearest else f"use one of {', '.join(keys)}"
        mend = f"unknown key: {advice}"
        if len(location) == 1 and isinstance(error["input"], dict):
            mend += ", or list its study under `studies`"
    elif error["type"] == "missing":
        mend = "is required: add it"
    elif error["type"] == "model_type":
        mend = f"should hold `key: value` pairs ({', '.join(_keys_of(model, location))}), not {error['input']!r}"
    elif error["type"] == "too_long":
        mend = f"has {len(error['input']):,} values, and the limit is {error['ctx']['max_length']:,}"
    elif error["type"] == "too_short":
        mend = "is empty: list at least one value"
    else:
        mend = str(cause or f"{error['msg'].removeprefix('Input ')}, not {error['input']!r}")
    key = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in location).lstrip(".")
    return f"{key}: {mend}"


def _keys_of(model: Any, section: Sequence[str | int]) -> list[str]:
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
