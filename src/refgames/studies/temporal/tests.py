"""The temporal study's significance tests. Unless a table says otherwise, their unit is a run.

The D'Agostino–Pearson test asks whether scores are normally distributed. ε² and Cliff's δ say how large a difference
is. *Within* an architecture, each combination of loss and training environment is a group. *Between* architectures,
each architecture is one. Compositionality is tested on RG.
"""

from collections.abc import Mapping
from itertools import product
from typing import Any

import pandas as pd

from refgames import Results, Table, p_value, table, where
from refgames.signalling.settings import COORDINATES
from refgames.stats import FEW, TOO_FEW_GROUPS, cliffs_delta, conover, kruskal
from refgames.stats.significance import normality

from .published import ARCHITECTURES, COMPOSITIONALITY, ENVIRONMENTS, REPEATING_ENVS, TEXT_ENVS, published_value
from .settings import Row, Temporal
from .tables import kinds

_TEST_FORMATS: dict[str, Any] = {"*": p_value, **dict.fromkeys(["Cliff's δ", "δ from", "δ to", "ε²"], ".2f")}
_SCORES = [*product(["accuracy"], TEXT_ENVS), *product(COMPOSITIONALITY, ["rg"])]
"""The metrics and environments that the paper tests, but for M."""
_IN_ORDER = [
    *product(["accuracy"], ARCHITECTURES, TEXT_ENVS),
    *product(COMPOSITIONALITY, ARCHITECTURES, ["rg"]),
    *_SCORES,
    *((f"mean_m_{lag}", name) for name in REPEATING_ENVS for lag in range(1, 9)),
]
"""The paper's tests from its Table 12 on. Those that name no architecture are between architectures."""


def _samples(headline_lag: int) -> list[Row]:
    samples = ("accuracy", f"M at lag {headline_lag}, over messages", "topsim, posdis and bosdis on RG")
    return [{"number": number, "sample": sample} for number, sample in enumerate(samples, 8)]


@table(name="table_{number}", over=_samples, prominence="test")
def normality_tests(results: Results, number: int) -> Table:
    """Normality of {sample}. A small p says that the values do not follow a bell curve, which is why the other tests
    use ranks."""

    def sample(column: str, wanted: Row) -> pd.Series:
        if number == 8:
            return where(results.runs, eval_env=column, **wanted)["accuracy"]
        if number == 9:
            return _pooled(results, lag=results.headline_lag, eval_env=column, **wanted)
        return where(results.runs, eval_env="rg", **wanted)[column]

    columns = {name: ENVIRONMENTS.get(name, name) for name in (COMPOSITIONALITY if number == 10 else TEXT_ENVS)}
    rows = []
    for key, cells, wanted in kinds(results):
        ours = {label: normality(sample(column, wanted)).shown for column, label in columns.items()}
        theirs = {label: published_value(number, key, column) for column, label in columns.items()}
        rows += [{**cells, "Source": "measured", **ours}, {**cells, "Source": "published", **theirs}]
    return Table(rows, {"*": p_value}, "The test needs 8 values. The paper gives two decimals.")


@table(name="table_11", prominence="test")
def within_overall(results: Results) -> Table:
    """Whether the way to train sways accuracy. A small p, from the Kruskal–Wallis test, says that it does."""
    rows = []
    for (architecture, label), name in product(results.architecture_labels.items(), TEXT_ENVS):
        runs = where(results.runs, architecture=architecture, eval_env=name)
        outcome = kruskal(_groups(runs, "regime", results.regimes, "accuracy"))
        tests = {"p": outcome.shown, "Published p": published_value(11, architecture, name), "ε²": outcome.effect}
        rows.append({"Architecture": label, "Environment": ENVIRONMENTS[name], **tests})
    return Table(rows, _TEST_FORMATS, "The groups are loss × training environment, and the unit is a run.")


def _tested(settings: Temporal) -> list[tuple[str, str]]:
    """The paper's `_SCORES`. Then a user's metrics on RG, and accuracy too on their environments."""
    users = [name for name in settings.trained_on if name not in ENVIRONMENTS]
    return [*_SCORES, *product(settings.metric_names, ["rg", *users]), *product(["accuracy"], users)]


def _member(settings: Temporal, test: tuple[str, ...], **further: object) -> Row:
    """The coordinates of a test's table. The test is spelt as in `_IN_ORDER`."""
    metric, *_, environment = test
    number = 12 + _IN_ORDER.index(test) if test in _IN_ORDER else None
    label = settings.environment_labels[environment]
    return {"metric": metric, "environment": environment, "on": label, "number": number} | further


def _by_number(members: list[Row]) -> list[Row]:
    return sorted(members, key=lambda member: member["number"] or 100)


def _within(settings: Temporal) -> list[Row]:
    return _by_number(
        [
            _member(settings, (metric, name, environment), architecture=name, label=label)
            for metric, environment in _tested(settings)
            for name, label in settings.architecture_labels.items()
        ]
    )


@table(
    name=lambda number, architecture, metric, environment: (
        f"table_{number}" if number else f"within_{architecture}_{metric}_{environment}"
    ),
    over=_within,
    prominence="test",
)
def within(results: Results, architecture: str, metric: str, environment: str, number: int | None) -> Table:
    """Tests of {metric} on {on}, within {label}. Conover's tests compare every two ways to train it. A small p says
    that they differ."""
    runs = where(results.runs, architecture=architecture, eval_env=environment)
    return _pairs(_groups(runs, "regime", results.regimes, metric), results.regimes, number)


def _between(settings: Temporal) -> list[Row]:
    """With a `lag`, the metric is the mean M there, and messages are tested too."""
    found = [_member(settings, test, what=test[0], lag=None) for test in _tested(settings)]
    for name, lag in product(REPEATING_ENVS, settings.lags):
        found.append(_member(settings, (f"mean_m_{lag}", name), what=f"M at lag {lag}", lag=lag))
    return _by_number(found)


@table(
    name=lambda number, metric, environment: (
        f"table_{number}" if number else f"between_{metric.removeprefix('mean_')}_{environment}"
    ),
    over=_between,
    prominence="test",
)
def between(results: Results, metric: str, environment: str, number: int | None, lag: int | None) -> Table:
    """Tests of {what} on {on}, between architectures. Conover's tests compare every two architectures. A small p says
    that they differ."""
    runs, names = where(results.runs, eval_env=environment), results.architecture_labels
    pooled = {name: _pooled(results, lag=lag, eval_env=environment, architecture=name) for name in names if lag}
    return _pairs(_groups(runs, "architecture", names, metric), names, number, pooled)


def _groups(runs: pd.DataFrame, column: str, names: Mapping, metric: str) -> dict[str, pd.Series]:
    """A metric in the runs with each of the names, by their coordinates, from which an interval knows the cells."""
    runs = runs.set_index(COORDINATES, drop=False)
    return {name: runs.loc[runs[column] == name, metric] for name in names}


def _pooled(results: Results, **wanted: object) -> pd.Series:
    """The M of each message."""
    usage = where(results.pooled_usage, **wanted)
    return usage["m"].repeat(usage["messages"])


def _pairs(groups: dict[str, pd.Series], labels: dict[str, str], number: int | None, pooled: Mapping = {}) -> Table:
    """A row per pair of groups. `pooled` has the same groups with a message as the unit."""
    over_messages = conover(pooled)
    rows = []
    for (first, second), outcome in conover(groups).items():
        theirs = {"Published p": published_value(number, *sorted([first, second]))}
        tests: Row = {"p": outcome.shown, **theirs}
        if pooled:
            tests = {"p, over messages": over_messages[first, second].shown, **theirs, "p, over runs": outcome.shown}
        effect = dict(zip(["Cliff's δ", "δ from", "δ to"], cliffs_delta(groups[first], groups[second]), strict=True))
        rows.append({"First": labels[first], "Second": labels[second], **tests, **effect})

    overall = kruskal(groups)
    found = f"p {'' if overall.p < 0.001 else '= '}{p_value(overall.p)}, ε² = {overall.effect:.2f}"
    note = f"Kruskal–Wallis over runs: {overall.shown if overall.obstacle else found}."
    note += " Pairs have Holm's correction; δ is over runs, with its 95% interval."
    note += f" A pair with at most {FEW} values has the exact rank-sum test in place of Conover's."
    if pooled:
        note += " The paper pools messages, which are not independent; the test over runs is on each run's mean M."
    return Table(rows, _TEST_FORMATS, note, if_empty=str(TOO_FEW_GROUPS.shown))
