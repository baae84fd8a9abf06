"""Every table and figure of the pragmatic study. A smaller grid gives those that it can, under the same numbers."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import Any

from refgames.pragmatic.grid import methods
from refgames.pragmatic.settings import ROLES, Pragmatic
from refgames.pragmatic.ways import seatings
from refgames.report.exhibit import Exhibit, sweep_exhibits
from refgames.sweeps import Sweep

_PUBLISHED = list(product(("easy", "hard"), (5, 10, 25)))
# What the significance tables compare, by its column in the outcomes.
METRICS = {
    "won": "accuracy",
    "entropy": "entropy",
    "distinct_1": "distinct unigrams",
    "distinct_2": "distinct bigrams",
    "distinct_3": "distinct trigrams",
    "surprisal": "log perplexity",
}


def catalogue(sweep: Sweep[Pragmatic]) -> list[Exhibit]:
    settings = sweep.main.settings
    tests = [replace(table, prominence="test") for table in _tests(settings)]
    games = [replace(exhibit, needs_pictures=True) for exhibit in _sample_games(settings)]
    return [*_seats(sweep), *sweep_exhibits("pragmatic", sweep), *_tables(settings), *games, *tests, *_trends()]


def _table(name: str, caption: str, function: str, **arguments: Any) -> Exhibit:
    table = Exhibit("pragmatic", "table", name, caption, f"refgames.pragmatic.tables.{function}", arguments)
    return replace(table, prominence="headline") if name == "table_5_2" else table


def _figure(name: str, caption: str, function: str, **arguments: Any) -> Exhibit:
    return Exhibit("pragmatic", "figure", name, caption, f"refgames.pragmatic.figures.{function}", arguments)


def _seats(sweep: Sweep[Pragmatic]) -> list[Exhibit]:
    """For a grid that goes beyond the thesis, by RSA or by its models, and has a plain decoder to measure against."""
    points, plain = seatings(sweep), [method.rationality is None for method in methods(sweep.main.settings)]
    has_others = any(len(point.settings.seated("lstm")) < len(ROLES) for point in points)
    if not any(plain) or (all(plain) and not has_others):
        return []
    shown = "Accuracy against fluency and cost, with no pragmatics, with re-ranking and with RSA"
    exhibits = [
        replace(_table("gains", "What pragmatics gains, by who plays.", "seats:gains"), prominence="headline"),
        _table("pragmatics", f"{shown}.", "seats:pragmatics"),
        _figure("pragmatics", f"{shown}, over all difficulties, with 95% intervals.", "seats:pragmatics"),
        *[_table("claims_by_seats", "The claims on accuracy, by who plays.", "seats:claims")] * has_others,
    ]
    return [replace(exhibit, whole_sweep=len(points) > 1) for exhibit in exhibits]


def _tables(settings: Pragmatic) -> Iterator[Exhibit]:
    cells = list(product(settings.difficulties, sorted({method.samples for method in methods(settings)})))
    for first, function, caption in (
        (1, "performance", "Accuracy, entropy and runtime"),
        (7, "ngrams", "Distinct n-grams"),
    ):
        for difficulty, samples in cells:
            published = (difficulty, samples) in _PUBLISHED
            name = (
                f"table_5_{first + _PUBLISHED.index((difficulty, samples))}"
                if published
                else f"{function}_{difficulty}_{samples}"
            )
            text = f"{caption} on {difficulty} games, with {samples} candidates."
            yield _table(name, text, f"cells:{function}", difficulty=difficulty, samples=samples)
    for difficulty in settings.difficulties:
        for function, caption in (
            ("reference_accuracies", "Accuracy beside its points of reference"),
            ("fluency", "Perplexity under a language model"),
            ("weight_sweep", "Accuracy by the speaker's weight λ"),
        ):
            yield _table(
                f"{function}_{difficulty}",
                f"{caption}, on {difficulty} games.",
                f"cells:{function}",
                difficulty=difficulty,
            )


def _tests(settings: Pragmatic) -> Iterator[Exhibit]:
    yield _table(
        "overall_tests", "Whether the decoders differ at all, at each number of candidates.", "significance:overall"
    )
    for (metric, label), difficulty in product(METRICS.items(), settings.difficulties):
        name, caption = (
            f"pairs_{label.replace(' ', '_')}_{difficulty}",
            f"Every two decoders' {label}, on {difficulty} games.",
        )
        yield _table(name, caption, "significance:pairs", metric=metric, difficulty=difficulty)


def _sample_games(settings: Pragmatic) -> Iterator[Exhibit]:
    """What was said goes wherever the pictures go."""
    yield _table("sample_games", "What each decoder chose to say in the sample games.", "cells:sample_games")
    for name, difficulty, article in (("figure_4_1", "easy", "An"), ("figure_4_2", "hard", "A")):
        if difficulty in settings.difficulties:
            yield _figure(name, f"{article} {difficulty} game.", "games:game", difficulty=difficulty)
    for index in range(2):
        yield _figure(
            f"figure_5_{index + 1}", "A target, with each decoder's candidates.", "games:candidates", index=index
        )


def _trends() -> Iterator[Exhibit]:
    yield _figure("accuracy_by_diversity", "Accuracy against the diversity of the candidates.", "trends:by_diversity")
    yield _figure(
        "accuracy_by_fluency",
        "Accuracy against perplexity, as the speaker's weight λ moves, each decoder at its most groups.",
        "trends:by_fluency",
    )
    yield _figure(
        "accuracy_by_size",
        "Accuracy and runtime against the number of candidates, each decoder at its most groups.",
        "trends:by_size",
    )
