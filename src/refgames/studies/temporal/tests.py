"""The temporal study's significance tests. Unless a table says otherwise, their unit is a run."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import product
from typing import Any

import pandas as pd

from refgames import Results, Table, p_value, table, where
from refgames.signalling.settings import COORDINATES
from refgames.stats import FEW, TOO_FEW_GROUPS, cliffs_delta, conover, kruskal
from refgames.stats.significance import normality

from . import published
from .results import with_regimes
from .settings import Temporal
from .tables import kinds

_PUBLISHED_LAGS = 8
_COMPOSITIONALITY = ("topsim", "posdis", "bosdis")
_TEST_FORMATS: dict[str, Any] = {"*": p_value, **dict.fromkeys(["Cliff's δ", "δ from", "δ to", "ε²"], ".2f")}
Row = dict[str, Any]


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

    names = _COMPOSITIONALITY if number == 10 else published.TEXT_ENVS
    columns, rows = {name: name if number == 10 else results.environment_labels[name] for name in names}, []
    for key, cells, wanted in kinds(results):
        ours = {label: normality(sample(column, wanted)).shown for column, label in columns.items()}
        theirs = {label: published.value(number, key, column) for column, label in columns.items()}
        rows += [{**cells, "Source": "measured", **ours}, {**cells, "Source": "published", **theirs}]
    return Table(rows, {"*": p_value}, "The test needs 8 values. The paper gives two decimals.")


@table(name="table_11", prominence="test")
def within_overall(results: Results) -> Table:
    """Whether the way to train sways accuracy. A small p, from the Kruskal–Wallis test, says that it does."""
    rows = []
    for (architecture, label), name in product(results.architecture_labels.items(), published.TEXT_ENVS):
        runs = with_regimes(where(results.runs, architecture=architecture, eval_env=name))
        outcome = kruskal(_groups(runs, "regime", results.regimes, "accuracy"))
        tests = {"p": outcome.shown, "Published p": published.value(11, architecture, name), "ε²": outcome.effect}
        rows.append({"Architecture": label, "Environment": results.environment_labels[name], **tests})
    return Table(rows, _TEST_FORMATS, "The groups are loss × training environment, and the unit is a run.")


def _tested(settings: Temporal) -> Iterator[Row]:
    """The paper's nine, with their places. Then a user's metrics on RG, and accuracy too on their environments."""
    theirs = [*product(["accuracy"], published.TEXT_ENVS), *product(_COMPOSITIONALITY, ["rg"])]
    users = [name for name in settings.trained_on if name not in published.ENVIRONMENTS]
    tested = [*theirs, *product(settings.metric_names, ["rg", *users]), *product(["accuracy"], users)]
    for place, (metric, name) in enumerate(tested):
        label = settings.environment_labels[name]
        yield {"metric": metric, "environment": name, "on": label, "place": place if place < len(theirs) else None}


def _within(settings: Temporal) -> list[Row]:
    found = []
    for tested, (name, label) in product(_tested(settings), settings.architecture_labels.items()):
        place, number = tested["place"], None
        if place is not None and name in published.ARCHITECTURES:
            index = published.ARCHITECTURES.index(name)
            number = 12 + 6 * index + place if place < 6 else 12 + 4 * place + index
        found.append(tested | {"architecture": name, "label": label, "number": number})
    return sorted(found, key=lambda member: member["number"] or 100)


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
    runs = with_regimes(where(results.runs, architecture=architecture, eval_env=environment))
    return _pairs(_groups(runs, "regime", results.regimes, metric), results.regimes, number)


def _between(settings: Temporal) -> list[Row]:
    """With a `lag`, the metric is the mean M there, and messages are tested too."""
    found = [
        tested
        | {"what": tested["metric"], "lag": None, "number": None if tested["place"] is None else 48 + tested["place"]}
        for tested in _tested(settings)
    ]
    for (place, name), lag in product(enumerate(published.REPEATING_ENVS), settings.lags):
        tested = {"metric": f"mean_m_{lag}", "environment": name, "on": published.ENVIRONMENTS[name], "place": place}
        number = 56 + _PUBLISHED_LAGS * place + lag if lag <= _PUBLISHED_LAGS else None
        found.append(tested | {"what": f"M at lag {lag}", "lag": lag, "number": number})
    return sorted(found, key=lambda member: member["number"] or 100)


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


def _groups(runs: pd.DataFrame, column: str, names: Iterable[str], metric: str) -> dict[str, pd.Series]:
    values = runs.set_index(COORDINATES)[metric]
    return {name: values[(runs[column] == name).to_numpy()] for name in names}


def _pooled(results: Results, **wanted: object) -> pd.Series:
    """The M of each message."""
    usage = where(results.pooled_usage, **wanted)
    return usage["m"].repeat(usage["messages"])


def _pairs(groups: dict[str, pd.Series], labels: dict[str, str], number: int | None, pooled: Mapping = {}) -> Table:
    """A row per pair of groups. `pooled` has the same groups with a message as the unit."""
    over_messages = conover(pooled)
    rows = []
    for (first, second), outcome in conover(groups).items():
        theirs = {"Published p": published.value(number, *sorted([first, second]))}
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
