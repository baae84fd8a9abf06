"""The names with which a study is written. The decorators only mark a function, and leave it as it is."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self, get_args

from refgames.config.sections import Section
from refgames.runtime.errors import UserError

Basis = Literal["evidence", "construction", "implementation", "restatement", "untestable"]
"""What a verdict rests on. Only those that rest on `evidence` about what agents learn are counted."""
Prominence = Literal["example", "headline", "plain", "test"]
"""The page starts a study with its examples, opens a headline table, and folds the tables of tests away."""
SUMMARY = ("index.html", "report.html", "claims.csv", "numbers.tex", "provenance.json")
"""The files of a results folder that cover all its studies."""
_SENTENCE_END = re.compile(r"(?<!i\.e|e\.g| vs)\. ")
_MOST_READINGS = 64
FORMATS = {"table": ("csv", "md", "tex"), "figure": ("png", "pdf"), "page": ("html",)}
EXHIBITS = tuple(FORMATS)


def _marking(kind: str, function: Any, **options: Any) -> Any:
    """A decorator leaves its kind and its options on the function, as the attribute `mark`."""

    def mark(function: Any) -> Any:
        function.mark = kind, options
        return function

    return mark(function) if function else mark


def step(
    function: Callable | None = None,
    *,
    over: str | Sequence[str] = (),
    longer: str | None = None,
    minutes: float | None = None,
    memory_mb: float = 2000,
) -> Any:
    """A job for each combination of the values of the settings `over`, and for each job of the steps that it reads.

    `longer` is the setting that only says when its training stops. `minutes` is about what one job takes.
    """
    axes = [over] if isinstance(over, str) else list(over)
    return _marking("step", function, over=axes, longer=longer, minutes=minutes, memory_mb=memory_mb)


def table(function: Callable | None = None, *, name: str = "", prominence: Prominence = "headline") -> Any:
    """It returns a data frame or a `Table`. Its docstring is the caption."""
    return _marking("table", function, name=name, prominence=prominence)


def figure(function: Callable | None = None, *, name: str = "") -> Any:
    """It returns a matplotlib figure or its axes. Its docstring is the caption."""
    return _marking("figure", function, name=name)


def page(function: Callable | None = None, *, name: str = "") -> Any:
    """It returns a web page, as `explorer` does. Its docstring is the caption."""
    return _marking("page", function, name=name)


def claim(
    id: str,
    text: str,
    published: str = "",
    evidence: str | Sequence[str] = "",
    basis: Basis = "evidence",
    *,
    readings: Mapping[str, Sequence[Any] | Mapping[str, Any]] = {},
    primary: bool = False,
) -> Any:
    """The function returns a verdict. Its docstring is the rule, and `evidence` names tables and figures.

    `readings` lists the fair values of each parameter that the claim leaves open, or gives them by their labels. The
    claim is decided for every combination. A `primary` claim leads the page.
    """
    if basis not in get_args(Basis):
        raise UserError(f"the claim {id} has the basis {basis!r}: use one of {', '.join(get_args(Basis))}")
    options = {"id": id, "text": text, "published": published, "basis": basis, "primary": primary}
    named = evidence.split() if isinstance(evidence, str) else list(evidence)
    return _marking("claim", None, **options, evidence=named, readings=_labelled(id, readings))


def _labelled(claim_id: str, readings: Any) -> dict[str, dict[str, Any]]:
    """The values of each choice, by their labels."""
    choices: Any = readings.values() if isinstance(readings, Mapping) else [None]
    if not all(isinstance(values, list | tuple | range | Mapping) and values for values in choices):
        example = 'readings={"measure": ["topsim", "posdis"]}'
        raise UserError(f"the claim {claim_id} should list the values of each choice, as in {example}")
    if (count := math.prod(map(len, choices))) > _MOST_READINGS:
        raise UserError(f"the claim {claim_id} has {count:,} readings, and the limit is {_MOST_READINGS}: use fewer")
    return {
        name: dict(values) if isinstance(values, Mapping) else {str(value): value for value in values}
        for name, values in readings.items()
    }


class Setup(NamedTuple):
    """What a study's jobs need from outside its own settings."""

    results: Path
    cache: Path = Path("cache")
    threads: int = 1


class Source(Section):
    """A setting that stands for data. A step that names it gets what its job has stored, and not the setting."""

    def job(self, step: str, value: str, setup: Setup) -> Any:
        """The `Job` of that step. It stores the data at the path `value`, as a step's result is stored."""
        raise NotImplementedError

    def in_small(self) -> Self:
        """For the rehearsal."""
        return self


@dataclass(frozen=True)
class Precheck:
    """A plug-in, a user's study or a chosen model is tried on a tiny input before any long job."""

    subject: str
    """The name of the plug-in, the study or the model."""
    function: str
    """As "module:function". It takes the subject, then `arguments`, and raises if anything is amiss."""
    arguments: dict[str, Any] = field(default_factory=dict)
    loads: tuple[str, ...] = ()
    """The user's code that it runs."""
    model: Any = None
    """A download's output or a folder that must be there first, or a list of them."""
    memory_mb: float = 2000


class Timings(NamedTuple):
    """What depends on the machine's speed, and so is left out of a comparison."""

    tables: Sequence[str] = ()
    columns: Sequence[str] = ()
    claims: Sequence[str] = ()
    figures: Sequence[str] = ()


@dataclass(frozen=True)
class Study:
    """Its steps, tables, figures and claims are the marked functions of its file.

    Code that needs pandas or torch is named as "module:name", since the workflow plans without them.
    """

    name: str
    settings: type[Section]
    _: KW_ONLY
    question: str
    game: str = ""
    """A few sentences for a reader of the page, who has not seen it."""
    source: str = ""
    link: str = ""
    terms: Mapping[str, str] = field(default_factory=dict)
    modules: Sequence[str] = ()
    """Further modules that hold marked functions."""

    plan: Callable[[Any, Setup], list[Any]] = lambda settings, setup: []
    """From the settings at one point of a sweep to its last `Job`s and its `Precheck`s, where `@step` does not do."""
    joined: Callable[[Any], Sequence[str]] = lambda settings: []
    """Files of its folder, each of which gathers the Parquet files of its stem from those jobs' output `tables`."""
    exhibits: Callable[[Any], list[Any]] = lambda sweep: []
    """From its sweep to the `Exhibit`s that depend on the settings."""
    warnings: Callable[[Any, Setup], list[str]] = lambda sweep, setup: []
    reader: str = "refgames.report.results:StudyResults"
    """What tables, figures and claims are given as `results`."""
    opened: str | None = None
    """A subclass of `OpenFolder`, with what the study adds to `refgames.open_results`."""
    pooled: Mapping[str, str | None] = field(default_factory=dict)
    """For `refgames merge`, a function for each aggregate that sums up seeds. It takes the folders' files, for each its
    number of seeds and how many of those are new, and the file to write. With None, the first folder's is kept."""
    timings: Timings = field(default_factory=Timings)
    page_section: str | None = None
    """From its folder, and a function that gives the address of a file there, to a `PageSection`."""
    provenance: Mapping[str, str] = field(default_factory=dict)
    """JSON files among its aggregates that the provenance quotes, by their key there."""


@dataclass(frozen=True)
class Exhibit:
    study: str
    kind: Literal["table", "figure", "page"]
    name: str
    caption: str
    """Its first sentence is also its title."""
    function: str
    """As "module:function". It takes `arguments`, and by name the `results`, a step's rows or a setting."""
    arguments: dict[str, Any] = field(default_factory=dict)
    needs: str = ""
    """Files or folders of its study, parted by spaces, that results may lack, such as photographs."""
    prominence: Prominence = "plain"
    whole_sweep: bool = False
    """Whether it shows every point of a sweep, and not the main one."""

    @classmethod
    def explorer(cls, study: str) -> Self:
        """For a study whose jobs write the aggregate `transcripts`."""
        caption = (
            "Explore what the agents say. Step through a run's rounds, and see what its messages and symbols mean."
        )
        function = "refgames.report.explorer:of_runs"
        return cls(study, "page", "explorer", caption, function, needs="aggregates/transcripts.parquet")

    @property
    def number(self) -> str | None:
        """Where it stands in its paper, if it does: `table_5_1` is Table 5.1."""
        kind, _, digits = self.name.partition("_")
        return f"{kind.title()} {digits.replace('_', '.')}" if kind == self.kind and digits[:1].isdigit() else None

    @property
    def title(self) -> str:
        heading = _SENTENCE_END.split(self.caption, 1)[0].removesuffix(".")
        return f"{self.number}: {heading}" if self.number else heading

    @property
    def explanation(self) -> str:
        return "".join(_SENTENCE_END.split(self.caption, 1)[1:])

    @property
    def label(self) -> str:
        """For LaTeX, in whose labels a user's name can keep only its plain letters and digits."""
        return f"tab:{self.study}:" + re.sub(r"\W", lambda char: f"-{ord(char[0]):x}", self.name, flags=re.ASCII)

    @property
    def stem(self) -> str:
        """Its path within a results folder, short of the format."""
        return f"{self.study}/{self.kind}s/{self.name}"

    @property
    def paths(self) -> list[str]:
        bare = [f"{self.study}/tabulars/{self.name}.tex"] if self.kind == "table" else []
        return [*(f"{self.stem}.{suffix}" for suffix in FORMATS[self.kind]), *bare]
