"""The names with which a study is written. The decorators only mark a function, and leave it as it is.

An option may be a function instead of a value. It then gets what its parameters name: a coordinate, a setting, a
property of the settings, or all `settings`.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Literal, NamedTuple, get_args

from refgames.config.sections import Section
from refgames.runtime.errors import UserError

Basis = Literal["evidence", "construction", "implementation", "restatement", "untestable"]
"""What a verdict rests on. Only those that rest on `evidence` about what agents learn are counted."""
_MOST_READINGS = 64


def _marking(kind: str, function: Any = None, **options: Any) -> Any:
    """A decorator leaves its kind and its options on the function, as the attribute `mark`."""

    def mark(function: Any) -> Any:
        function.mark = kind, options
        return function

    if isinstance(function, str):
        return SimpleNamespace(mark=(kind, options | {"function": function}))
    return mark(function) if function else mark


def step(
    function: Any = None,
    *,
    over: Any = (),
    by: str | Sequence[str] | None = None,
    together: str | None = None,
    block: Any = None,
    key: Any = None,
    given: Any = None,
    tables: Any = (),
    files: Mapping[str, str] = {},
    keeps: Mapping[str, str] = {},
    only: Any = True,
    lazy: bool = False,
    merge: Mapping[str, str | None] | None = None,
    longer: str | None = None,
    steps: Any = None,
    rounded: Sequence[str] = (),
    minutes: Any = None,
    memory_mb: Any = 2000,
    disk_mb: Any = 0.1,
    gpu_speedup: Any = 1,
    trial: Any = None,
) -> Any:
    """Marks a function as a step of the study.

    Makes a job for each combination of the lists `over`, and of the jobs that it reads.

    An option may be a function. It gets what its parameters name: a coordinate, a setting, a property of the settings,
    or all `settings`. It runs while the workflow plans, so keep torch and slow work out of it. A step may take such a
    property too, and runs again when its value changes.

    What a step gathers of an earlier one comes as a dict, whose keys are named tuples of coordinates even if there is
    one. So does what it reads under `together` or `by`, but `by` gives tables as one DataFrame, and `files` as a list
    of paths.

    Each of the `tables` is kept as CSV and as Parquet, or only in the format that its name ends in, as
    `"curves.parquet"` does. In a sweep, such a table has the column `point`, but none for each swept setting.

    - `over`: The grid. Besides the names of lists, it may be a function that returns a dict of lists, such as `{"seed":
      seeds}`, for every combination, or a list of dicts, with one for each run.
    - `only`: Which runs to keep, as in `only=lambda size, rate: size * rate < 1`. It also serves to leave a table or a
      figure out.
    - `minutes`, `memory_mb`, `disk_mb`, `gpu_speedup`: What one job needs, for `refgames status` and for a cluster. A
      job of 0 minutes runs on the login node.
    - `key`: The name of a job's files, such as `"{seed}/{role}"`. By default it spells all coordinates.
    - `given`: Further arguments, as a dict.
    - `steps`, `trial`: How many steps a training takes, so that `status` can tell how far it is, and how `refgames
      check` times one.

    A coordinate may be a tuple or a section. A tuple stands in the results as text, such as `(4, 8)`, and a family of
    tables gets that text. A section `size` has a column for each of its settings, such as `size_width`. If `longer`
    names a coordinate, the trainings of all lengths start alike, and each goes on from the next shorter one.

    Where names do not do, `given` works out an argument. It may take `made`, which finds what an earlier step gave:
    `given=lambda made: {"teacher": made("weights", seed=0)}`. An `Input` stands for a file of yours, or for a value
    that is not compared. A step with `lazy=True` runs only the jobs that others read. `train = step("module:function",
    …)` makes a step of a function that stands elsewhere, and `@precheck` marks one that is run like a step, but before
    any long job.

    `rounded` lists inputs that `keep_weights` accepts although newer code has rounded them otherwise. `refgames merge`
    refuses a step that sees all seeds at once, unless it has `merge={}`, which says that its rows can be joined by
    their `seed`. For a table that sums seeds up, the dict gives `None` to keep the first folder's, or a function such
    as that of studies/pragmatic/pooling.py.

    The `files` lie in `work/<study>/<key>/`. A name that ends in a slash is a folder, and one that holds `{key}` starts
    from `work/<study>/`. With `-> None`, nothing but the files is stored. `keeps={"name": "path"}` puts files in the
    study's own folder, where a table that takes `results` finds them under `results.folder`. Such a step has no
    coordinates, and runs only at the main point of a sweep.

    The rows of all its jobs are joined in `<step>.csv`, after their coordinates, if a table, a figure or a claim names
    the step, or if it is no training and no other step reads it. The file's last column is its format version. An enum
    stands there as its value. A DataFrame's index becomes a column, unless it is just 0, 1, 2 and so on. Two columns of
    one name stop the run, and so does a column that has a coordinate's name but other values.

    The setting that `longer` names may lie in a section, as `"training.steps"` does. If the step uses the setting for
    anything else before its loop ends, such as a schedule for the learning rate, each length is trained from the start.
    So it is if `fit` is given a function as its learning rate or its temperature, or an objective that reads
    `progress`.
    """
    return _marking("step", **locals())


def precheck(function: Any = None, **options: Any) -> Any:
    """Marks a function as a check that runs first.

    Like a step, but it runs before any long job, and raises if anything is amiss with a plug-in or a model.
    """
    return _marking("precheck", function, **_options_of(step, **options))


def table(
    function: Callable | None = None,
    *,
    name: Any = "",
    prominence: Any = "headline",
    over: Any = (),
    only: Any = True,
    needs: str = "",
    whole_sweep: Any = False,
) -> Any:
    """Marks a function as a table of the study.

    The function returns a data frame or a `Table`. Its docstring is the caption.

    The page starts a study with the tables whose `prominence` is "example", opens a "headline", closes a "plain" one,
    and folds each "test" away. `over` makes a family, whose `name` and caption may hold coordinates and
    settings, as `{noise}`, so write any other brace twice. `needs` lists files of the study's folder that results may
    lack. `whole_sweep` says that it shows every point.
    """
    return _marking("table", **locals())


def figure(function: Callable | None = None, **options: Any) -> Any:
    """Marks a function as a figure of the study.

    The function returns a matplotlib figure or its axes. Its docstring and options are as a table's.
    """
    return _marking("figure", function, **_options_of(table, prominence="plain", **options))


def page(function: Callable | None = None, **options: Any) -> Any:
    """Marks a function as a web page of the study.

    The function returns a web page, as `explorer` does. Its docstring and options are as a table's.
    """
    return _marking("page", function, **_options_of(table, prominence="plain", **options))


def _options_of(decorator: Callable[..., Any], **options: Any) -> dict[str, Any]:
    """These, and its defaults for the others."""
    return decorator(SimpleNamespace(), **options).mark[1]


def derived(function: Callable) -> Any:
    """Marks a function as a value that is derived from the results.

    Its value is worked out once from the results. Tables, figures and claims take it by the function's name.
    """
    return _marking("derived", function)


def method(function: Callable | None = None, *, as_attribute: bool = False) -> Any:
    """Marks a function as a method of opened results.

    It becomes a method of what `open_results` returns, and gets the study's results as its first argument.
    """
    return _marking("method", **locals())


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
    """Marks a function as a claim of the study.

    The function returns a verdict. Its docstring is the rule, and `evidence` names tables and figures to link to.

    - `published`: Quotes a paper's value. The claim is then "reproduced" or "not reproduced", where it would have been
      "supported" or "not supported".
    - `readings`: The fair values of each parameter that the claim leaves open. A dict, such as `{"strict": 0.99,
      "lenient": 0.9}`, gives them labels. The claim is decided for every combination, and if the verdicts differ, the
      ledger names the choice.
    - `primary`: Whether the claim leads the page.
    - `basis`: Any but "evidence" keeps the claim out of the tallies.
    """
    if basis not in get_args(Basis):
        raise UserError(f"the claim {id} has the basis {basis!r}: use one of {', '.join(get_args(Basis))}")
    evidence = evidence.split() if isinstance(evidence, str) else list(evidence)
    readings = _labelled(id, readings)
    return _marking("claim", **locals())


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
    rules: str = "{step}"
    work: str = "work"
    """The study's `rules` and `work`, with its name filled in."""


class Input(NamedTuple):
    """An argument of a step that is no plain setting."""

    files: Any = None
    """Another job's output or a user's path, a list of those, or a function that finds one when it is needed. The step
    gets their paths, and runs again when what they hold changes."""
    value: Any = None
    """What the step gets in the place of those paths. It is not compared."""
    load: Any = None
    """In the job, it is called with that and with the device, and the step gets what it returns."""
    compared: Any = None
    """Anything else whose change should make the step run again."""
    path: str | None = None
    """A user's path, which may move as long as the files hold the same."""
    check: Any = None
    """It is called before any job runs, and raises if the input is unfit."""
    reading: Any = None
    """It returns lines that say how a user's files are read."""


class Source:
    """A setting that stands for data. A step that names it gets the data, and not the setting."""

    def input(self, name: str, setup: Setup) -> Input:
        raise NotImplementedError

    def in_small(self) -> Any:
        """What a configuration would say for a source that is small enough for the rehearsal."""
        return self


class Timings(NamedTuple):
    """What depends on the machine's speed, and so is left out of a comparison."""

    tables: Sequence[str] = ()
    columns: Sequence[str] = ()
    claims: Sequence[str] = ()
    figures: Sequence[str] = ()


@dataclass(frozen=True)
class Study:
    """Declares a study, by its name, its settings and its question.

    Its steps, tables, figures and claims are the marked functions of its file. If another module holds such functions
    too, name it, as in `modules=["noisy_figures"]`. With `game`, `source`, `link` and `terms`, the page introduces the
    study.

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
    """Further modules that hold marked functions. A name that starts with a dot is within its own package."""
    rules: str = "{study}_{step}"
    """The name of each step's rule."""
    work: str = "work/{study}"
    """The folder of its steps' files, within the results."""
    rehearsed: bool = True
    plan: Callable[[Any, Setup], list[Any]] = lambda settings, setup: []
    """From the settings at one point of a sweep to further `Job`s, which no step makes."""
    warnings: Callable[[Any, Setup], list[str]] = lambda sweep, setup: []
    timings: Timings = field(default_factory=Timings)
    revised: Mapping[int, str] = field(default_factory=dict)
    """By a format version, patterns for the tables, claims and figures that earlier versions drew by another rule."""
    page_section: str | None = None
    """From its folder, and a function that gives the address of a file there, to a `PageSection`."""
    provenance: Mapping[str, str] = field(default_factory=dict)
    """JSON files among its aggregates that the provenance quotes, by their key there."""
