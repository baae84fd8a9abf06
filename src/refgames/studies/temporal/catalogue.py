"""Every table and figure of the temporal study. A smaller grid gives those that it can, under the same numbers."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import Any

from refgames.config.sweeps import Sweep
from refgames.studies.temporal import published
from refgames.studies.temporal.published import architecture_label, environment_label
from refgames.studies.temporal.settings import Temporal
from refgames.study.declarations import Exhibit

_PUBLISHED_LAGS = 8
_PROMINENCE: dict[int | str, Any] = {1: "headline", 2: "headline", 5: "example", 6: "example"}
_BOXES = (
    "A box spans the middle half of the {}, and its whiskers all of them. The line is the median, and the dot the mean."
)
_WITHIN = "Conover's tests compare every two ways to train it. A small p says that they differ."
_BETWEEN = "Conover's tests compare every two architectures. A small p says that they differ."
_NORMAL = "A small p says that the values do not follow a bell curve, which is why the other tests use ranks."
_SCORES = {
    "accuracy": "The dashed lines are the paper's values. It gives 72% for RG Hard and 85% for TRG Hard, but measured "
    "them on the walks, so they are marked on both.",
    "topsim": "The dashed lines are the ends of the range that the paper gives.",
}


def catalogue(sweep: Sweep[Temporal]) -> list[Exhibit]:
    settings = sweep.main.settings.with_short_names()
    tests = [replace(table, prominence="test") for table in _test_tables(settings)]
    return [*_main_tables(settings), *tests, *_figures(settings), Exhibit.explorer("temporal")]


def _table(name: int | str, caption: str, function: str, **arguments: Any) -> Exhibit:
    title, module = f"table_{name}" if isinstance(name, int) else name, "refgames.studies.temporal.tables"
    prominence = _PROMINENCE.get(name, "plain")
    return Exhibit("temporal", "table", title, caption, f"{module}:{function}", arguments, prominence=prominence)


def _figure(name: int | str, caption: str, function: str, **arguments: Any) -> Exhibit:
    name = f"figure_{name}" if isinstance(name, int) else name
    return Exhibit("temporal", "figure", name, caption, f"refgames.studies.temporal.figures:{function}", arguments)


def _number(
    first: int, architecture: str, stride: int = 1, among: tuple[str, ...] = published.ARCHITECTURES
) -> int | None:
    """In a series with a number for each published architecture."""
    return first + stride * among.index(architecture) if architecture in among else None


def _main_tables(settings: Temporal) -> Iterator[Exhibit]:
    lag = settings.headline_lag
    caption = f"The largest M of any message, at lag {lag}. At 100%, the paper speaks of a temporal reference."
    yield _table(1, caption, "largest_m")
    counts = "It is the percentage of runs in which some message has M = 100%."
    yield _table(2, f"How many runs meet the paper's criterion, at lag {lag}. {counts}", "at_headline_lag")
    yield _table(3, "The settings. Ours stand beside those that the paper gives.", "settings")
    yield _table(4, "The hardware and the time. Ours stand beside the paper's.", "compute")
    for number, environment, point in (
        (5, "always_same", "A target stays for ten rounds, so a word for “as before” would take over in round 2."),
        (6, "never_same", "No target comes twice, so there is no use for a word for “as before”."),
    ):
        caption = (
            f"Sample rounds of {environment_label(environment)}. A row shows the target's attributes, the symbols that "
            f"the sender said, and whether the receiver picked the target. {point}"
        )
        yield _table(number, caption, "sample_rounds", environment=environment)
    yield _table(7, f"How many runs meet the paper's criterion, at each lag. {counts}", "by_lag")
    caption = "Mean accuracy in each environment. It is in percent of rounds."
    yield _table("accuracy", caption, "means", metric="accuracy")
    for metric in settings.metrics:
        yield _table(f"metric_{metric}", f"Mean {metric} in each environment.", "means", metric=metric)
    yield _table(
        "controls",
        "How many runs pass each control. The controls check that a message with M = 100% really means “as before”. "
        "All numbers are percentages.",
        "controls",
    )
    yield _table(
        "temporal_messages",
        "The most used messages whose M is 100%. They come from one run of each architecture. A real word for "
        "“as before” would be used often, and for many objects.",
        "top_messages",
    )
    if settings.snapshots:
        caption = "What further training changes. These are the measures of T1, T9, T4 and T15, at several epochs."
        yield _table("snapshots", caption, "snapshots")


def _test_tables(settings: Temporal) -> Iterator[Exhibit]:
    samples = ("accuracy", f"M at lag {settings.headline_lag}, over messages", "topsim, posdis and bosdis on RG")
    for place, sample in enumerate(samples, 8):
        yield _table(place, f"Normality of {sample}. {_NORMAL}", "normality_tests", number=place)
    caption = "Whether the way to train sways accuracy. A small p, from the Kruskal–Wallis test, says that it does."
    yield _table(11, caption, "within_overall")

    series = [(12 + index, 6, "accuracy", environment) for index, environment in enumerate(published.TEXT_ENVS)]
    series += [(36 + 4 * index, 1, metric, "rg") for index, metric in enumerate(("topsim", "posdis", "bosdis"))]
    tables = [
        _within(architecture, metric, environment, _number(first, architecture, stride))
        for (first, stride, metric, environment), architecture in product(series, settings.architectures)
    ]
    yield from sorted(tables, key=lambda table: table.arguments["number"] or 100)
    for place, (_, _, metric, environment) in enumerate(series, 48):
        yield _between(metric, environment, place)
    for (index, environment), lag in product(enumerate(published.REPEATING_ENVS), range(1, settings.game.horizon + 1)):
        number = 56 + _PUBLISHED_LAGS * index + lag if lag <= _PUBLISHED_LAGS else None
        caption = f"Tests of M at lag {lag} on {environment_label(environment)}, between architectures. {_BETWEEN}"
        tested = {"metric": f"mean_m_{lag}", "environment": environment, "number": number, "lag": lag}
        yield _table(number or f"between_m_{lag}_{environment}", caption, "between", **tested)

    # As for the paper's: a user's metrics on RG, and accuracy too on their environments.
    own = [name for name in settings.train_envs if name not in published.ENVIRONMENTS]
    for metric, environment in [*product(settings.metrics, ["rg", *own]), *product(["accuracy"], own)]:
        yield from (_within(architecture, metric, environment) for architecture in settings.architectures)
        yield _between(metric, environment)


def _within(architecture: str, metric: str, environment: str, number: int | None = None) -> Exhibit:
    title = f"Tests of {metric} on {environment_label(environment)}, within {architecture_label(architecture)}"
    tested = {"architecture": architecture, "metric": metric, "environment": environment, "number": number}
    return _table(number or f"within_{architecture}_{metric}_{environment}", f"{title}. {_WITHIN}", "within", **tested)


def _between(metric: str, environment: str, number: int | None = None) -> Exhibit:
    caption = f"Tests of {metric} on {environment_label(environment)}, between architectures. {_BETWEEN}"
    tested = {"metric": metric, "environment": environment, "number": number}
    return _table(number or f"between_{metric}_{environment}", caption, "between", **tested)


def _figures(settings: Temporal) -> Iterator[Exhibit]:
    of_runs = _BOXES.format("runs")
    yield _figure(
        "controls",
        "Runs that meet the paper's criterion, and that pass each control. “Criterion” is the paper's test for a word "
        "for “as before”, and the checks from “Passes” on are ours. A high “Untrained” speaks against the paper's "
        "test. The thin lines are exact 95% intervals, from five runs on. A line without a bar marks 0% of runs.",
        "controls",
    )
    caption = (
        f"How often a target has appeared before. {of_runs} Dashed lines mark what the paper says: under 1% on RG and "
        "RG Hard, and 50% on TRG at a chance of 0.5."
    )
    yield _figure(6, caption, "repeats")
    scores: dict[int | str, str] = {8: "accuracy", 9: "topsim", "posdis": "posdis", "bosdis": "bosdis"}
    for name, metric in (scores | {f"metric_{metric}": metric for metric in settings.metrics}).items():
        caption = f"Each run's {metric}, by the environment that tests it. A colour says how the run was trained."
        caption = f"{caption} {of_runs} {_SCORES.get(metric, '')}".strip()
        yield _figure(name, caption, "by_environment", metric=metric)
    yield from _message_figures(settings)
    if settings.snapshots:
        caption = (
            f"Accuracy, topsim, the criterion at lag {settings.headline_lag} and the controls at "
            "any lag, over training. Points are means over runs, with 95% intervals where there are five runs or more."
        )
        yield _figure("snapshots", caption, "snapshots")
    caption = "Accuracy during training. The line is the median over runs, and the band spans them all."
    yield _figure("learning_curves", caption, "learning_curves")


def _message_figures(settings: Temporal) -> Iterator[Exhibit]:
    every, boxes = published.ARCHITECTURES, _BOXES.format("messages")
    series = [
        (10, "m_by_environment", "M of each message of {}, by environment", boxes, every),
        # Base has no message at 100%, and so no figure of their correctness.
        (14, "correctness", "How often {} is right on messages whose M is 100%", boxes, published.REMEMBERING),
        (17, "m_by_chance", "M of {} against the repetition chance",
         f"It is on TRG and TRG Hard, without the messages whose M is 0. {boxes}", every),
        (21, "m_histogram", "How many messages of {} have each M", "The last bin is for exactly 100%.", every),
    ]  # fmt: skip
    for (first, function, title, explanation, among), architecture in product(series, settings.architectures):
        if architecture in among or architecture not in every:
            name = _number(first, architecture, among=among) or f"{function}_{architecture}"
            caption = f"{title.format(architecture_label(architecture))}. {explanation}"
            yield _figure(name, caption, function, architecture=architecture)
