"""Two tables and the claims on accuracy, from human listeners' answers. Intervals are over people and games."""

from typing import Any

import pandas as pd

from refgames import Results, Table, counted, derived, table, where
from refgames.report import Finding, Quotes, Undecidable, above, all_of, below
from refgames.stats.intervals import Estimate, crossed_share
from refgames.storage import read_parquet

from .results import shortfall, with_interval

_THESIS = ["multinomial", "beam", "diverse_beam"]


def _trials(results: Results) -> pd.DataFrame:
    """The attentive people's trials, with what each judge picked for the same utterance, under its label."""
    said = results.candidates.join(results.picks).query("chosen")[["game", "method", *results.picks]]
    trials = _read_trials(results).query("attentive").merge(said, "left")
    positions = {game["game"]: game["position"] for game in results.samples["shown"]}
    decoders = {method.name: method.decoder for method in results.methods if method.rationality is None}
    return trials.assign(position=trials["game"].map(positions), decoder=trials["method"].map(decoders))


def _read_trials(results: Results) -> pd.DataFrame:
    """Every person's trials, which are of the main point of a sweep alone."""
    return read_parquet(results.aggregates / "people.parquet").astype({"attentive": bool, "game": int, "method": str})


def _share(trials: pd.DataFrame) -> Estimate:
    return crossed_share(trials["won"], trials["person"], trials["game"])


def _as_table(results: Results, rows: list[dict]) -> Table:
    people = _read_trials(results).groupby("person")["attentive"].all()
    note = (
        f"{counted(people.sum(), 'listener')} passed the attention checks, and {(~people).sum()} did not and are left "
        "out. From and To are the ends of a 95% interval over both people and games, which needs five of each."
    )
    return Table(rows, {"*": ".3f"}, note, if_empty="There are no answers yet.")


@table(only=lambda people: people.answers, needs="aggregates/candidates.parquet")
def people_accuracies(results: Results) -> Table:
    """Accuracy with people as the judge. Beside it is our judges', on the same utterances."""
    trials, rows, labels = _trials(results), [], {method.name: method.label for method in results.methods}
    for (difficulty, method), answers in trials.groupby(["difficulty", "method"]):
        rows.append(
            {
                "Games": difficulty,
                "Decoder": labels[method],
                "Answers": len(answers),
                **with_interval("People", _share(answers)),
                **{judge: (answers[judge] == answers["position"]).mean() for judge in results.picks},
            }
        )
    return _as_table(results, rows)


@table(only=lambda people: people.answers, needs="aggregates/candidates.parquet")
def people_agreement(results: Results) -> Table:
    """How often people and our judges pick the same picture. Cohen's κ is 0 for agreement by chance."""
    trials, rows = _trials(results), []
    for judge in results.picks if len(trials) else ():
        same = _share(trials.assign(won=trials[judge] == trials["choice"]))
        chance = (trials[judge].value_counts(normalize=True) * trials["choice"].value_counts(normalize=True)).sum()
        kappa = (same.value - chance) / (1 - chance) if chance < 1 else None
        rows.append({"Judge": judge, **with_interval("Same pick", same), "Cohen's κ": kappa})
    return _as_table(results, rows)


@derived
def other_judges(results: Results) -> dict[str, dict[str, "ByPeople"]]:
    has_people = results.people.answers and results.point == results.swept.main and results.has("candidates")
    return {claim: {"human listeners": ByPeople(results, claim)} for claim in ("P1", "P2", "P5", "P6") if has_people}


class ByPeople:
    """The claims on accuracy, with people as the judge. Each decoder has the one setting that they heard."""

    def __init__(self, results: Results, claim: str) -> None:
        self.trials, self.claim = where(_trials(results), decoder=_THESIS), claim
        self.shortfall = shortfall(results, needs_seeds=False)  # they hear one seed's speaker
        self.sample = self.trials["person"].nunique(), "listeners, and as many times more games"

    def call(self, _: str, quote: Quotes) -> Finding:
        if self.claim == "P1":
            shares = {name: _share(self._rows(decoder=name, difficulty="easy")) for name in _THESIS}
            lowest = min(shares, key=shares.__getitem__)
            measured = f"The weakest is {lowest}: {quote.percent('weakest', shares[lowest])}"
            return Finding(all_of(above(share, 0.8) for share in shares.values()), measured)
        if self.claim == "P2":
            gap = self._gap("difficulty", "nearest", "easy")
            return Finding(below(gap, -0.2), f"Against easy games, the nearest have {quote.points('gap', gap)}")
        if self.claim == "P6":
            gap = self._gap("decoder", "diverse_beam", "multinomial", difficulty="nearest")
            return Finding(above(gap, 0), f"It has {quote.points('gap', gap)} against multinomial")
        gaps = {name: self._gap("decoder", name, "beam", difficulty=["easy", "nearest"]) for name in _THESIS[::2]}
        said = (quote.points(name, gap) for name, gap in gaps.items())
        measured = "Against beam, multinomial has {}, and diverse beam {}".format(*said)
        return Finding(all_of(above(gap, 0) for gap in gaps.values()), measured)

    def _rows(self, **wanted: Any) -> pd.DataFrame:
        if (rows := where(self.trials, **wanted)).empty:
            named = (
                f"the {key} {' or '.join(value) if isinstance(value, list) else value}" for key, value in wanted.items()
            )
            raise Undecidable(f"there is no answer for {' and '.join(named)}")
        return rows

    def _gap(self, column: str, first: str, second: str, **wanted: Any) -> Estimate:
        rows = pd.concat(self._rows(**{column: side}, **wanted) for side in (first, second))
        return crossed_share(rows["won"], rows["person"], rows["game"], less=rows[column] == second)
