"""What the recall study's tables, figures and claims share, and what its page says."""

import pandas as pd

from refgames import Compared, Results, Scores, counted, derived, method
from refgames.stats import Estimate, share_of

from .settings import COORDINATES, FeedbackGame, FeedbackRun, Schedule

CELL = COORDINATES[:-1]
TITLES = dict(zip(COORDINATES, ("Memory", "Lures", "Longest message", "Cost", "Seed"), strict=True))
SCORES = ["accuracy_new", "accuracy_repeats", "length", "lag_word_share"]

CONTROLS = {
    "accuracy_repeats": "As played",
    "accuracy_unseen": "Unseen objects",
    "accuracy_other_history": "Other history",
    "accuracy_scrambled": "Scrambled",
    "accuracy_deaf": "Deaf",
}


@derived
def runs(runs: pd.DataFrame) -> pd.DataFrame:
    """The runs that did not diverge."""
    runs = runs.dropna(subset="accuracy").assign(passes_any_lag=runs.get("passes_any_lag"))  # format 2 lacks that
    return runs.astype(
        {"symbol_cost": float, "passes_controls": bool, "passes_temporal_controls": bool, "passes_any_lag": float}
    )


@derived
def scores(results: Results) -> Scores:
    runs = results.at_every_point("runs")
    runs = runs.assign(Memory=runs["memory"], Lures=runs["lures"].map("{} lures".format))
    metrics = [*SCORES, *results.metric_names]
    return Scores(runs, ["Memory", "Lures"], COORDINATES[2:], metrics, "The unit is a run, with any channel.")


@derived
def compared(runs: pd.DataFrame) -> dict[str, Compared]:
    return {"runs": Compared(runs, CELL, SCORES)}


@derived
def extent(runs: pd.DataFrame, training: Schedule) -> str:
    return f"{counted(len(runs), 'run')} of {counted(training.steps, 'step')}"


@derived
def shortfall(game: FeedbackGame, world: str | None) -> str | None:
    return "the game is not the one that the claims are about" if world or game != FeedbackGame() else None


@derived
def caveats(results: Results) -> list[str]:
    failed = results.table("runs").astype({"symbol_cost": float}).query("accuracy.isna()")[COORDINATES]
    return [f"Run {FeedbackRun(*run).name} diverged, and is left out." for run in failed.itertuples(index=False)]


@derived
def answer(runs: pd.DataFrame) -> str:
    helped = runs.eval("memory == 'episodic' and lures > 0")
    first, others = (runs.loc[rows, "passes_controls"] for rows in (helped, ~helped))
    return (
        f"Of {counted(len(first), 'pair')} that could look up past rounds, and could not win by picking whatever "
        f"looks familiar, {first.sum()} invented words for “as n rounds ago” that pass every check. "
        f"Of the other {len(others)}, {others.sum()} passed them all."
    )


@method(as_attribute=True)
def recall_runs(results: Results) -> pd.DataFrame:
    return results.at_every_point("runs")


def share_of_runs(met: pd.Series) -> Estimate:
    return share_of(met.mean(), len(met))
