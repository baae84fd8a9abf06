"""The decoder settings of a grid, and the points of a sweep that differ in who plays."""

from dataclasses import dataclass
from itertools import product

from refgames.config import short_name
from refgames.config.sweeps import Point, Sweep

from .settings import ROLES, Pragmatic, decoder_named

METRICS = {
    "won": "accuracy",
    "entropy": "entropy",
    "distinct_1": "distinct unigrams",
    "distinct_2": "distinct bigrams",
    "distinct_3": "distinct trigrams",
    "surprisal": "log perplexity",
}
"""What is tested in each cell, by its column in the outcomes."""


@dataclass(frozen=True)
class Method:
    """A decoder with its settings. With a difficulty, it makes a cell."""

    decoder: str
    samples: int
    groups: int | None = None
    penalty: float | None = None
    top_p: float | None = None
    rationality: float | None = None

    @property
    def name(self) -> str:
        """
        >>> Method("diverse_beam", 10, 5, 0.01).name
        'diverse_beam-b10-g5-0.01'
        """
        parts = [
            short_name(self.decoder),
            f"b{self.samples}",
            self.groups and f"g{self.groups}",
            self.penalty,
            self.top_p,
            None if self.rationality is None else f"rsa{self.rationality}",
        ]
        return "-".join(str(part) for part in parts if part is not None)

    @property
    def may_ask_for_distractors(self) -> bool:
        """Whether a user's decoder does is found out only when it runs."""
        return self.rationality is not None or not decoder_named(self.decoder).function.startswith("refgames.decoding.")

    @property
    def kind(self) -> str:
        """The label that it shares with its other settings."""
        return decoder_named(self.decoder).label + " with RSA" * (self.rationality is not None)

    @property
    def label(self) -> str:
        """Its name in a table of one beam size."""
        options = {
            "G": self.groups,
            "γ" if decoder_named(self.decoder).takes_gamma else "penalty": self.penalty,
            "p": self.top_p,
            "rationality": self.rationality,
        }
        given = [f"{name} {value:g}" for name, value in options.items() if value is not None]
        return f"{self.kind} ({', '.join(given)})" if given else self.kind


def methods(settings: Pragmatic) -> list[Method]:
    """The decoder settings of the grid, by their number of candidates."""
    found = []
    for grid in settings.decoders:
        needs_groups = "groups" in decoder_named(grid.decoder).options
        for samples, *options, groups in product(*grid.value_lists):
            found.append(Method(grid.decoder, samples, samples if needs_groups and not groups else groups, *options))
    return sorted(dict.fromkeys(found), key=lambda method: method.samples)


def shown_methods(settings: Pragmatic) -> list[Method]:
    """For the sample games: each decoder at the smallest beam size, in its most diverse setting."""
    grid = methods(settings)
    smallest = [method for method in grid if method.samples == grid[0].samples]
    # It is there to check the claims. People's answers would be spread thinner by another sampler.
    smallest = [method for method in smallest if method.decoder != "cooled_multinomial"] or smallest

    def diversity(method: Method) -> tuple[int, float]:
        return method.groups or 0, (method.penalty or 0) * (-1 if decoder_named(method.decoder).takes_gamma else 1)

    kinds = dict.fromkeys(method.kind for method in smallest)
    return [max((method for method in smallest if method.kind == kind), key=diversity) for kind in kinds]


def seatings(sweep: Sweep[Pragmatic]) -> list[Point[Pragmatic]]:
    """The main point, and those that differ from it in their seats alone."""
    seats = [f"{role}.model" for role in ROLES]
    fixed = {axis: value for axis, value in sweep.main.values.items() if axis not in seats}
    alike = [point for point in sweep.points if fixed.items() <= point.values.items()]
    return sorted(alike, key=lambda point: point is not sweep.main)


def has_seatings(sweep: Sweep[Pragmatic]) -> bool:
    return len(seatings(sweep)) > 1


def has_other_models(sweep: Sweep[Pragmatic]) -> bool:
    return any(point.settings.seated("lstm") != [*ROLES] for point in seatings(sweep))


def goes_beyond(sweep: Sweep[Pragmatic]) -> bool:
    """Whether it goes beyond the thesis, by RSA or by its models, and has a plain decoder to measure against."""
    is_plain = [method.rationality is None for method in methods(sweep.main.settings)]
    return any(is_plain) and (has_other_models(sweep) or not all(is_plain))


def shown_difficulties(settings: Pragmatic) -> list[str]:
    """The difficulty of each shown game. They take turns, and shift so that each decoder meets them all."""
    decoders, listed = len(shown_methods(settings)), settings.difficulties
    return [
        listed[sum(divmod(game, decoders)) % len(listed)] for game in range(min(settings.people.games, settings.games))
    ]
