"""A folder of results: its aggregates, as tables, figures and claims read them, and its trained agents."""

from functools import cached_property
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import t

from refgames.captioning.models import download_model, is_on_hub, model_folder
from refgames.report.agreement import LEVEL, TOLERANCE, Agreement, are_identical, gaps
from refgames.report.results import OpenFolder, Scores, StudyResults, counted, the_one
from refgames.runtime.errors import UserError
from refgames.stats.intervals import MIN_VALUES
from refgames.storage.files import read_json
from refgames.storage.frames import read_parquet
from refgames.studies.pragmatic.by_people import ByPeople
from refgames.studies.pragmatic.grid import Method, methods, seatings
from refgames.studies.pragmatic.published import published
from refgames.studies.pragmatic.settings import ROLES, Pragmatic

if TYPE_CHECKING:
    from refgames.captioning.trained import TrainedListener, TrainedSpeaker

# As many as the thesis played.
MIN_GAMES = 100
_BEAMS = 5
_CELL = ["difficulty", "method"]
# The columns of the cells that are tested, each with the column of the outcomes whose mean it is.
_MEANS = {
    "accuracy": "won",
    "entropy": "entropy",
    **{f"distinct_{n}": f"distinct_{n}" for n in (1, 2, 3)},
    "perplexity": "surprisal",
}


class SpeakerVariant(NamedTuple):
    """A decoder setting, and whether its candidates are re-ranked."""

    method: Method
    reranks: bool

    @property
    def kind(self) -> str:
        if self.method.rationality is None:
            return "Re-ranking" if self.reranks else "No pragmatics"
        return "RSA and re-ranking" if self.reranks else "RSA"

    def by_game(self, results: "Results", metric: str, difficulty: str) -> pd.Series:
        """`won` or `surprisal`."""
        return results.by_game(metric + "_without_reranking" * (not self.reranks), difficulty)[self.method.name]

    def seconds(self, results: "Results", difficulty: str) -> float:
        return results.cell(difficulty, self.method)["runtime_s" if self.reranks else "decoding_s"]


class Results(StudyResults[Pragmatic]):
    needs_published_grid = True
    """Whether a claim stays undecided unless the grid has all of the thesis's decoder settings."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.methods = methods(self.settings)
        self.sizes = sorted({method.samples for method in self.methods})
        self.kinds = {method.name: method.kind for method in self.methods}
        self.cells = self.table("cells.csv").set_index(["difficulty", "method"])

    def other_judges(self, claim: str) -> dict[str, Any]:
        has_people = self.settings.people.answers and self.point is self.swept.main and claim in ByPeople.CLAIMS
        has_people = has_people and (self.aggregates / "candidates.parquet").is_file()
        return {"human listeners": ByPeople(self, claim)} if has_people else {}

    def judges(self) -> dict[str, pd.DataFrame]:
        """The shown games' candidates, with the picks of each judge that heard this speaker and listener."""
        players = self.settings.speaker, self.settings.listener
        alike = [each for each in self.seatings() if (each.settings.speaker, each.settings.listener) == players]
        name = attrgetter("label" if len({each.settings.judge.label for each in alike}) == len(alike) else "model")
        return {f"Judge {name(each.settings.judge)}": each.aggregate("candidates") for each in alike}

    @property
    def sample(self) -> tuple[int, str]:
        return len(self.settings.seeds), "agent seeds (and games in proportion)"

    def seatings(self) -> list["Results"]:
        return [Results(self.study, self.folder, point) for point in seatings(self.swept)]

    def players(self) -> dict[str, str]:
        """Who takes each seat, for a table's columns. The listener is left out where it is the only one, and ours."""
        shows_listener = "listener.model" in {*self.point.values, *self.point.changed}
        return {role.title(): self.settings.seat(role).label for role in ROLES if role != "listener" or shows_listener}

    def speaker_variants(self) -> list[SpeakerVariant]:
        """The first is what the others are measured against: the smallest beam's best, or else the first decoder's."""
        plain = [method for method in self.methods if method.rationality is None]
        found = [(method, False) for method in sorted(plain, key=lambda method: method.decoder != "beam")[:1]]
        found += [(method, True) for method in plain]
        found += [(method, reranks) for method in self.methods if method not in plain for reranks in (False, True)]
        return [SpeakerVariant(*each) for each in found]

    def of_size(self, samples: int) -> list[Method]:
        return [method for method in self.methods if method.samples == samples]

    def cell(self, difficulty: str, method: Method) -> pd.Series:
        return self.cells.loc[difficulty, method.name]

    @cached_property
    def outcomes(self) -> pd.DataFrame:
        return self.aggregate("outcomes")

    @cached_property
    def samples(self) -> list[dict[str, Any]]:
        return read_json(self.aggregates / "samples.json")["games"]

    @cached_property
    def shown_games(self) -> list[dict[str, Any]]:
        """Those of the pages."""
        return read_json(self.aggregates / "samples.json")["shown"]

    def by_game(self, metric: str, difficulty: str, seed: int | None = None) -> pd.DataFrame:
        """A row per game and a column per method: one agent seed's, or the mean over them."""
        rows = self.outcomes[self.outcomes["difficulty"] == difficulty]
        rows = rows if seed is None else rows[rows["seed"] == seed]
        return rows[metric].astype(float).groupby([rows["game"], rows["method"]]).mean().unstack()

    @cached_property
    def by_seed_and_game(self) -> pd.DataFrame:
        """A row per seed and game. The columns go by the metric, the difficulty and the method."""
        return self.outcomes.set_index(["seed", "game", *_CELL]).astype(float).unstack(_CELL).sort_index(axis=1)

    def scores(self) -> Scores:
        games = read_parquet(self.aggregates / "outcomes.parquet")
        groups = {"Difficulty": games["difficulty"], "Decoder": games["method"].map(self.kinds)}
        metrics = {"accuracy": games["won"].astype(float), "distinct bigrams": games["distinct_2"]}
        note = "The unit is a game, averaged over agent seeds and over the decoder's settings."
        return Scores(games.assign(**groups, **metrics), [*groups], ["game"], [*metrics], note, wins=("accuracy",))

    @property
    def stamp(self) -> str:
        games, seeds = counted(self.settings.games, "game"), counted(len(self.settings.seeds), "agent seed")
        parts = [f"{games} a cell", seeds, self.settings.corpus.label]
        others = (role for role in ROLES if role not in self.settings.seated("lstm"))
        parts += [f"{self.settings.seat(role).label} as the {role}" for role in others]
        parts += [f"with the agents of {self.settings.agents_from}"] * bool(self.settings.agents_from)
        return f"{self.origin}: {', '.join(parts)}."

    @property
    def answer(self) -> str:
        baseline, *others = self.speaker_variants()
        if not (chosen := [each.method.name for each in others if each.kind == "Re-ranking"]):
            return "Every decoder of this run heeds the listener at each token, so there is none to compare with."
        seatings, said = self.seatings(), []
        for own in seatings:
            means = own.cells.groupby("method")[["accuracy", "accuracy_without_reranking"]].mean()
            reranked, plain = means.loc[chosen, "accuracy"].mean(), means.loc[baseline.method.name].iloc[1]
            who = " and ".join(f"{name} as the {role.lower()}" for role, name in own.players().items())
            said.append(f"{reranked:.1%} of games against {plain:.1%} without" + f", with {who}" * (len(seatings) > 1))
        means = self.cells["accuracy"].groupby(self.cells.index.get_level_values("method").map(self.kinds)).mean()
        spread = (
            f" The ways to draft those captions won from {means.min():.0%} (“{means.idxmin()}”) to {means.max():.0%} "
            f"(“{means.idxmax()}”), on average over their settings."
        )
        start = "A speaker that chooses among its captions with a listener in mind won"
        return f"{start} {'; '.join(said)}." + spread * (len(means) > 1 and len(seatings) == 1)

    @property
    def shortfall(self) -> str | None:
        has_few_seeds = len(self.settings.seeds) < MIN_VALUES
        return self.shortfall_of_games or (f"there are fewer than {MIN_VALUES} agent seeds" if has_few_seeds else None)

    @property
    def shortfall_of_games(self) -> str | None:
        """Why the games cannot speak for the thesis, whatever the seeds."""
        if self.settings.corpus.synthetic:
            return "the scenes and their captions are synthetic"
        if self.needs_published_grid and any(method not in self.methods for _, method in published()):
            return "the grid lacks some of the thesis's decoder settings"
        if self.settings.games > read_json(self.aggregates / "corpus.json")["images"]["dev"]:
            return "there are more games than development images, so targets repeat and intervals are too narrow"
        return f"there are fewer than {MIN_GAMES} games" if self.settings.games < MIN_GAMES else None

    @property
    def caveats(self) -> list[str]:
        whose = "our own" if self.settings.seated("lstm") == [*ROLES] else "others"
        return [
            *super().caveats,
            f"The thesis's agents are not available, so these are {whose}: compare patterns, not digits.",
        ]

    def agreement(self, other: "Results") -> Agreement | None:
        cells = self.cells.index.intersection(other.cells.index)
        if cells.empty:
            return None
        # Timings end in _s.
        a, b = (each.cells.loc[cells].select_dtypes("number").filter(regex="(?<!_s)$") for each in (self, other))
        shared, whole = f"{len(cells)} cells", len(cells) == len(self.cells) == len(other.cells)
        if are_identical(a, b):
            return Agreement(shared, True, whole=whole)

        means = [side[list(_MEANS)].assign(perplexity=np.log(side["perplexity"])) for side in (a, b)]
        (games_a, seeds_a), (games_b, seeds_b) = self._variances(), other._variances()
        # Agents vary alike on both sides, so one side's seeds can speak for a side that has only one.
        over_seeds = pd.concat([seeds_a, seeds_b]).groupby(_CELL).mean().fillna(0)
        seeds = [len(side.settings.seeds) for side in (self, other)]
        by_seeds = over_seeds.loc[cells] * sum(1 / count for count in seeds)
        variance = (games_a + games_b).loc[cells].fillna(0) + by_seeds
        # Satterthwaite's degrees of freedom. With one seed on each side there are none, and any gap may be chance.
        freedom = (sum(seeds) - 2) * ((variance + TOLERANCE**2) / (by_seeds + TOLERANCE**2)) ** 2
        margins = t.isf(LEVEL / 2 / freedom.size, freedom) * (np.sqrt(variance) + TOLERANCE)
        excess = (gaps(*means) / margins.fillna(1e9)).stack()
        beyond = excess[excess > 1].sort_values(ascending=False).index
        differences = [
            f"{metric} of {method} on {difficulty} games: "
            + " against ".join(f"{side.loc[(difficulty, method), metric]:.4g}" for side in (a, b))
            for difficulty, method, metric in beyond
        ]
        return Agreement(shared, False, differences, whole, has_spread=max(seeds) > 1)

    def _variances(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """For each cell: the variance of its mean that comes from the games, and the variance between agent seeds."""
        outcomes = self.outcomes.set_index([*_CELL, "seed", "game"])[list(_MEANS.values())].astype(float)
        by_game, by_seed = (
            outcomes.set_axis(list(_MEANS), axis=1).groupby([*_CELL, unit]).mean().groupby(_CELL)
            for unit in ("game", "seed")
        )
        return by_game.var() / by_game.count(), by_seed.var()


class Opened(OpenFolder):
    @cached_property
    def cells(self) -> pd.DataFrame:
        return self.table("pragmatic", "cells")

    def speaker(self, **coordinates: Any) -> "TrainedSpeaker":
        """The speaker of a `seed`, at any swept settings. It says the best utterance of a beam search."""
        from refgames.captioning.trained import TrainedSpeaker

        settings, files = self._agent("speaker", coordinates)
        search: dict[str, Any] = {"max_length": settings.max_length, "alpha": settings.length_alpha}
        search |= {"samples": _BEAMS, "top_k": settings.tokens_offered(_BEAMS)}
        return TrainedSpeaker(*files, search)

    def listener(self, **coordinates: Any) -> "TrainedListener":
        from refgames.captioning.trained import TrainedListener

        return TrainedListener(*self._agent("listener", coordinates)[1])

    def _agent(self, role: str, coordinates: dict[str, Any]) -> tuple[Pragmatic, tuple[Path, Any, Any]]:
        """Its settings; and its weights, with the vocabulary and image encoder that it was trained with."""
        from refgames.captioning.features import Encoder
        from refgames.captioning.vocabulary import Vocabulary

        options = [
            ({"seed": job.settings["labels"]["seed"], **swept}, (settings, job))
            for swept, settings, job in self._jobs("pragmatic", "play_games")
            if role in settings.seated("lstm")
        ]
        if not options:
            raise UserError(f"{self.folder} trained no {role}: load the model that pragmatic.{role}.model names")
        settings, job = the_one(role, options, coordinates)
        reads: Any = job.reads
        files = [self._work(reads[name]) for name in ("tokenizer", "captions")]
        weights = reads[role]() if settings.agents_from else self._work(reads[role])
        encoder = Encoder(self._model(settings.images.encoder), settings.images.size, settings.images.crop_pct)
        return settings, (weights, Vocabulary.load(*files), encoder)

    def _model(self, model: str) -> Path:
        provenance = self.folder / "provenance.json"
        cache = self._cache or Path(read_json(provenance)["config"]["cache"] if provenance.is_file() else "cache")
        if not (folder := model_folder(model, cache)).is_dir() and is_on_hub(model):
            download_model(model, folder)
        return folder
