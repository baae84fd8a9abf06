"""What the pragmatic study's tables, figures and claims share, and what its page says.

Results cannot speak for the thesis on synthetic scenes, without all its decoder settings, with fewer than 100 games or
five agent seeds, or with more games than development images, since repeated targets make intervals too narrow.
`shortfall` says which.
"""

from itertools import groupby, product
from typing import Any, NamedTuple

import pandas as pd

from refgames import Compared, Results, Scores, counted, derived
from refgames.stats.intervals import MIN_VALUES
from refgames.storage import read_json

from . import grid
from .grid import METRICS, Method
from .published import published
from .settings import ROLES

# As many as the thesis played.
MIN_GAMES = 100
_CELL = ["difficulty", "method"]


class SpeakerVariant(NamedTuple):
    """A decoder setting, and whether its candidates are re-ranked."""

    method: Method
    reranks: bool

    @property
    def kind(self) -> str:
        if self.method.rationality is None:
            return "Re-ranking" if self.reranks else "No pragmatics"
        return "RSA and re-ranking" if self.reranks else "RSA"

    def seconds(self, results: Results, difficulty: str) -> float:
        return results.cells.loc[(difficulty, self.method.name), "runtime_s" if self.reranks else "decoding_s"]


def mean_by_game(results: Results, metric: str, variants: list[SpeakerVariant], difficulties: list[str]) -> pd.Series:
    """The `won` or the `surprisal` of each game, averaged over these variants, these difficulties and agent seeds."""
    columns = [
        (metric if reranks else f"{metric}_without_reranking", difficulty, method.name)
        for (method, reranks), difficulty in product(variants, difficulties)
    ]
    return results.by_game[columns].mean(axis=1)


def with_interval(label: str, estimate: tuple) -> dict[str, float | None]:
    """The three columns that an estimate takes in a table."""
    return dict(zip((label, "From", "To"), estimate, strict=True))


@derived
def methods(results: Results) -> list[Method]:
    return grid.methods(results.settings)


@derived
def by_size(methods: list[Method]) -> dict[int, list[Method]]:
    """The decoder settings with each number of candidates, from the smallest."""
    return {size: [*members] for size, members in groupby(methods, lambda method: method.samples)}


@derived
def cells(cells: pd.DataFrame) -> pd.DataFrame:
    return cells.set_index(_CELL)


@derived
def by_seed_and_game(outcomes: pd.DataFrame) -> pd.DataFrame:
    """A row per seed and game. The columns go by the metric, the difficulty and the method."""
    return outcomes.set_index(["seed", "game", *_CELL]).astype(float).unstack(_CELL).sort_index(axis=1)


@derived
def by_game(by_seed_and_game: pd.DataFrame) -> pd.DataFrame:
    return by_seed_and_game.groupby("game").mean()


@derived
def samples(results: Results) -> dict[str, list[dict[str, Any]]]:
    """The `games` of the figures, and those that are `shown` on the pages."""
    return read_json(results.aggregates / "samples.json")


@derived
def seatings(results: Results) -> list[Results]:
    return [results.at(point) for point in grid.seatings(results.swept)]


@derived
def players(results: Results) -> dict[str, str]:
    """Who takes each seat, for a table's columns. The listener is left out where it is the only one, and ours."""
    shows_listener = "listener.model" in {*results.point.values, *results.point.changed}
    return {role.title(): getattr(results, role).label for role in ROLES if role != "listener" or shows_listener}


@derived
def picks(results: Results) -> pd.DataFrame:
    """For each row of `candidates`, the pick of each judge that heard this speaker and listener, under its label."""
    alike = [
        other for other in results.seatings if (other.speaker, other.listener) == (results.speaker, results.listener)
    ]
    name = "label" if len({other.judge.label for other in alike}) == len(alike) else "model"
    return pd.DataFrame({f"Judge {getattr(other.judge, name)}": other.candidates["choice"] for other in alike})


@derived
def speaker_variants(methods: list[Method]) -> list[SpeakerVariant]:
    """The first is what the others are measured against: the smallest beam's best, or else the first decoder's."""
    plain = [method for method in methods if method.rationality is None]
    baseline = sorted(plain, key=lambda method: method.decoder != "beam")[:1]
    under_rsa = [method for method in methods if method not in plain]
    variants = [*product(baseline, [False]), *product(plain, [True]), *product(under_rsa, [False, True])]
    return [SpeakerVariant(*variant) for variant in variants]


@derived
def sample(seeds: list[int]) -> tuple[int, str]:
    return len(seeds), "agent seeds (and games in proportion)"


@derived
def scores(results: Results) -> Scores:
    games = results.at_every_point("outcomes")
    kinds = {method.name: method.kind for method in results.methods}
    groups = {"Difficulty": games["difficulty"], "Decoder": games["method"].map(kinds)}
    metrics = {"accuracy": games["won"].astype(float), "distinct bigrams": games["distinct_2"]}
    note = "The unit is a game, averaged over agent seeds and over the decoder's settings."
    return Scores(games.assign(**groups, **metrics), [*groups], ["game"], [*metrics], note, wins=("accuracy",))


@derived
def compared(outcomes: pd.DataFrame) -> dict[str, Compared]:
    return {"outcomes": Compared(outcomes.rename(columns=METRICS), _CELL, [*METRICS.values()], items="game")}


@derived
def extent(results: Results) -> str:
    parts = [
        f"{counted(results.games, 'game')} a cell",
        counted(len(results.seeds), "agent seed"),
        results.corpus.label,
    ]
    parts += [f"{seat.label} as the {role}" for role in ROLES if (seat := getattr(results, role)).kind != "lstm"]
    if results.agents_from:
        parts.append(f"with the agents of {results.agents_from}")
    return ", ".join(parts)


@derived
def answer(results: Results) -> str:
    if not (chosen := [method.name for method in results.methods if method.rationality is None]):
        return "Every decoder of this run heeds the listener at each token, so there is none to compare with."
    said = []
    for seating in results.seatings:
        means = seating.cells.groupby("method")[["accuracy", "accuracy_without_reranking"]].mean()
        reranked = means.loc[chosen, "accuracy"].mean()
        plain = means.loc[results.speaker_variants[0].method.name, "accuracy_without_reranking"]
        who = " and ".join(f"{name} as the {role.lower()}" for role, name in seating.players.items())
        said.append(
            f"{reranked:.1%} of games against {plain:.1%} without{f', with {who}' if results.seatings[1:] else ''}"
        )
    answer = f"A speaker that chooses among its captions with a listener in mind won {'; '.join(said)}."
    kinds = {method.name: method.kind for method in results.methods}
    means = results.cells["accuracy"].groupby(lambda cell: kinds[cell[1]]).mean()
    if len(said) > 1 or len(means) == 1:
        return answer
    return (
        f"{answer} The ways to draft those captions won from {means.min():.0%} (“{means.idxmin()}”) to "
        f"{means.max():.0%} (“{means.idxmax()}”), on average over their settings."
    )


@derived
def shortfall(results: Results, needs_grid: bool = True, needs_seeds: bool = True) -> str | None:
    """Why the games cannot speak for the thesis, if they cannot."""
    if results.corpus.synthetic:
        return "the scenes and their captions are synthetic"
    if needs_grid and any(method not in results.methods for _, method in published()):
        return "the grid lacks some of the thesis's decoder settings"
    if results.games > read_json(results.aggregates / "corpus.json")["images"]["dev"]:
        return "there are more games than development images, so targets repeat and intervals are too narrow"
    if results.games < MIN_GAMES:
        return f"there are fewer than {MIN_GAMES} games"
    return f"there are fewer than {MIN_VALUES} agent seeds" if needs_seeds and len(results.seeds) < MIN_VALUES else None


@derived
def caveats(results: Results) -> list[str]:
    whose = "our own" if results.settings.seated("lstm") == [*ROLES] else "others"
    return [f"The thesis's agents are not available, so these are {whose}: compare patterns, not digits."]
