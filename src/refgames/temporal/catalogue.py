"""Every table and figure of the temporal study. A smaller grid gives those that it can, under the same numbers."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import Any

from refgames.report.exhibit import Exhibit, sweep_exhibits
from refgames.sweeps import Sweep
from refgames.temporal.names import (
    ENVIRONMENTS,
    PUBLISHED_ARCHITECTURES,
    REPEATING_ENVIRONMENTS,
    TEXT_ENVIRONMENTS,
    architecture_label,
    environment_label,
)
from refgames.temporal.published import HEADLINE_LAG
from refgames.temporal.settings import Temporal

_COMPOSITIONALITY = ("topsim", "posdis", "bosdis")
_PUBLISHED_LAGS = 8


def catalogue(sweep: Sweep[Temporal]) -> list[Exhibit]:
    settings = sweep.main.settings.with_short_names()
    tests = [replace(table, prominence="test") for table in (*_test_tables(settings), *_own_tests(settings))]
    return [*sweep_exhibits("temporal", sweep), *_main_tables(settings), *tests, *_figures(settings)]


def _table(name: int | str, caption: str, function: str, **arguments: Any) -> Exhibit:
    title, module = f"table_{name}" if isinstance(name, int) else name, "refgames.temporal.tables"
    table = Exhibit("temporal", "table", title, caption, f"{module}.{function}", arguments)
    return replace(table, prominence="headline") if name in (1, 2) else table


def _figure(name: int | str, caption: str, function: str, **arguments: Any) -> Exhibit:
    name = f"figure_{name}" if isinstance(name, int) else name
    return Exhibit("temporal", "figure", name, caption, f"refgames.temporal.figures.{function}", arguments)


def _number(
    first: int, architecture: str, stride: int = 1, among: tuple[str, ...] = PUBLISHED_ARCHITECTURES
) -> int | None:
    """In a series with a number for each published architecture."""
    return first + stride * among.index(architecture) if architecture in among else None


def _main_tables(settings: Temporal) -> Iterator[Exhibit]:
    lag = min(HEADLINE_LAG, settings.game.horizon)
    yield _table(1, f"The largest M at lag {lag}, in percent.", "emergence:largest_m")
    yield _table(2, f"The percentage of runs with a message whose M at lag {lag} is 100%.", "emergence:at_headline_lag")
    yield _table(3, "The settings.", "setup:settings")
    yield _table(4, "The compute.", "setup:compute")
    for number, environment in ((5, "always_same"), (6, "never_same")):
        caption = f"The first rounds of {ENVIRONMENTS[environment]}, as trained pairs played them."
        yield _table(number, caption, "examples:sample_rounds", environment=environment)
    yield _table(7, "The percentage of runs with a message whose M is 100%, by lag.", "emergence:by_lag")
    yield _table("accuracy", "Mean accuracy in percent, in each environment.", "emergence:accuracy")
    for metric in settings.metrics:
        yield _table(f"metric_{metric}", f"Mean {metric}, in each environment.", "emergence:own_metric", metric=metric)
    yield _table("controls", "The controls for temporal references, in percent.", "emergence:controls")
    yield _table(
        "temporal_messages",
        "The most used messages whose M is 100%, in one run of each architecture.",
        "examples:top_messages",
    )


def _test_tables(settings: Temporal) -> Iterator[Exhibit]:
    lag = min(HEADLINE_LAG, settings.game.horizon)
    yield _table(8, "Normality of accuracy: p-values.", "normality:of_accuracy")
    yield _table(9, f"Normality of M at lag {lag}, over messages: p-values.", "normality:of_m")
    yield _table(10, "Normality of compositionality on RG: p-values.", "normality:of_compositionality")
    yield _table(11, "Kruskal–Wallis tests of accuracy, within each architecture.", "comparisons:within_overall")

    within = [(12 + index, 6, "accuracy", environment) for index, environment in enumerate(TEXT_ENVIRONMENTS)]
    within += [(36 + 4 * index, 1, metric, "rg") for index, metric in enumerate(_COMPOSITIONALITY)]
    tables = []
    for (first, stride, metric, environment), architecture in product(within, settings.architectures):
        number = _number(first, architecture, stride)
        caption = (
            f"Conover's tests of {metric} on {ENVIRONMENTS[environment]}, within {architecture_label(architecture)}."
        )
        arguments = {"architecture": architecture, "metric": metric, "environment": environment, "number": number}
        name = number or f"within_{architecture}_{metric}_{environment}"
        tables.append((number or 100, _table(name, caption, "comparisons:within", **arguments)))
    yield from (table for _, table in sorted(tables, key=lambda entry: entry[0]))

    for number, (_, _, metric, environment) in enumerate(within, 48):
        caption = f"Conover's tests of {metric} on {ENVIRONMENTS[environment]}, between architectures."
        yield _table(number, caption, "comparisons:between", metric=metric, environment=environment, number=number)
    for (index, environment), lag in product(enumerate(REPEATING_ENVIRONMENTS), range(1, settings.game.horizon + 1)):
        number = 56 + _PUBLISHED_LAGS * index + lag if lag <= _PUBLISHED_LAGS else None
        caption = f"Conover's tests of M at lag {lag} on {ENVIRONMENTS[environment]}, between architectures."
        name = number or f"between_m_{lag}_{environment}"
        yield _table(name, caption, "comparisons:between_on_m", lag=lag, environment=environment, number=number)


def _own_tests(settings: Temporal) -> Iterator[Exhibit]:
    """As for the paper's: a user's metrics on RG, and accuracy too on their environments."""
    own = [name for name in settings.train_envs if name not in ENVIRONMENTS]
    for metric, environment in [*product(settings.metrics, ["rg", *own]), *product(["accuracy"], own)]:
        caption = f"Conover's tests of {metric} on {environment_label(environment)}"
        tested = {"metric": metric, "environment": environment, "number": None}
        for each in settings.architectures:
            name, among = f"within_{each}_{metric}_{environment}", f"within {architecture_label(each)}"
            yield _table(name, f"{caption}, {among}.", "comparisons:within", architecture=each, **tested)
        yield _table(
            f"between_{metric}_{environment}", f"{caption}, between architectures.", "comparisons:between", **tested
        )


def _figures(settings: Temporal) -> Iterator[Exhibit]:
    yield _figure(
        6, "The share of rounds whose target has appeared before, over the runs' evaluation data.", "scores:repeats"
    )
    scores: dict[int | str, str] = {8: "accuracy", 9: "topsim", "posdis": "posdis", "bosdis": "bosdis"}
    for name, metric in (scores | {f"metric_{metric}": metric for metric in settings.metrics}).items():
        yield _figure(name, f"Each run's {metric}, by environment.", "scores:by_environment", metric=metric)
    series = [
        (10, "m_by_environment", "M of each message, by environment", PUBLISHED_ARCHITECTURES),
        (14, "correctness", "Correctness of the messages whose M is 100%", PUBLISHED_ARCHITECTURES[1:]),
        (
            17,
            "m_by_chance",
            "M on TRG and TRG Hard by repetition chance, without messages whose M is 0",
            PUBLISHED_ARCHITECTURES,
        ),
        (21, "m_histogram", "How many messages have each M", PUBLISHED_ARCHITECTURES),
    ]
    for (first, function, caption, among), architecture in product(series, settings.architectures):
        # Base has no message at 100%, and so no figure of their correctness.
        if architecture in among or architecture not in PUBLISHED_ARCHITECTURES:
            name = _number(first, architecture, among=among) or f"{function}_{architecture}"
            yield _figure(
                name,
                f"{caption}: {architecture_label(architecture)}.",
                f"messages:{function}",
                architecture=architecture,
            )
    if settings.snapshots:
        caption = "Accuracy, topsim, the paper's criterion and the controls over training, with 95% intervals."
        yield _figure("snapshots", caption, "training:snapshots")
    yield _figure(
        "learning_curves", "Training accuracy: the median and the range over runs.", "training:learning_curves"
    )
    yield _figure(
        "controls", "How many runs meet the paper's criterion, and how many pass each control.", "scores:controls"
    )
