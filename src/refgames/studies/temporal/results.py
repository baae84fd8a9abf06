"""What the temporal study's tables, figures and claims share, and what its page says."""

from collections.abc import Callable
from typing import NamedTuple

import pandas as pd

from refgames import Compared, Results, Scores, counted, derived, where
from refgames.metrics.repetition import ALPHA
from refgames.signalling.settings import COORDINATES, Run
from refgames.stats import Estimate, mean_of, share_of
from refgames.stats.intervals import change_of_share

from . import published
from .measures import KEYS, TABLES
from .settings import CONTROLS, Temporal

# By then, the paper's agents have all but stopped improving.
MIN_EPOCHS = 30
CHECKS = {
    "Criterion": "the paper's test is met",
    "Untrained": "it is met before any training",
    "Support": "the word is used often",
    "Held out": "it holds in later rounds",
    "Ablation": "the receiver needs its past",
    "Passes": "the last three at once",
    "Any lag": "or a word for “seen before” passes",
    "Any part": "or a part of a message does",
}
"""Each check, and what it asks."""
WORD_CHECKS = ["Passes", "Any lag", "Any part"]
"""A run that meets one of these has a word for the past."""


def with_regimes(table: pd.DataFrame) -> pd.DataFrame:
    return table.assign(regime=table["loss"] + " " + table["train_env"])


def if_measured(results: Results, name: str) -> pd.DataFrame:
    """A table, which is empty in results that were measured without it."""
    columns = [*KEYS, *TABLES[name.removeprefix("snapshot_")]]
    return results.table(name) if results.has(name) else pd.DataFrame(columns=columns)


@derived
def runs(runs: pd.DataFrame) -> pd.DataFrame:
    """The runs that did not diverge."""
    return runs[~runs["diverged"]]


@derived
def diverged(results: Results) -> list[str]:
    failed = results.table("runs").query("diverged")[COORDINATES].drop_duplicates()
    return [Run(*coordinates).name for coordinates in failed.itertuples(index=False)]


@derived
def usage_by_run(usage: pd.DataFrame) -> pd.DataFrame:
    """How many `messages` have each value of `m`."""
    return usage.assign(m=100 * usage["repeats"] / usage["uses"])


@derived
def pooled_usage(usage_by_run: pd.DataFrame) -> pd.DataFrame:
    """The same, pooled over seeds."""
    return usage_by_run.groupby([*COORDINATES[:-1], "eval_env", "lag", "m"], as_index=False)["messages"].sum()


@derived
def for_claims(results: Results) -> Results:
    """Without a user's own environments, which the paper's claims are not about."""
    return results.only(train_env=[*published.ENVIRONMENTS], eval_env=[*published.ENVIRONMENTS])


@derived
def scores(results: Results) -> Scores:
    runs = results.at_every_point("runs").query("eval_env == train_env")
    groups = {
        "Architecture": runs["architecture"].map(results.architecture_labels),
        "Training": runs["train_env"].map(results.environment_labels),
    }
    note = "The unit is a run, of any loss and repetition chance, in the environment that it was trained in."
    metrics = ["accuracy", "topsim", *results.metric_names]
    return Scores(runs.assign(**groups), list(groups), ["loss", "repeat_chance", "seed"], metrics, note)


@derived
def compared(results: Results) -> dict[str, Compared]:
    # A run's M leaps with one chance repeat or one rare message.
    ranked = [*(f"{kind}_m_{lag}" for kind in ("max", "mean") for lag in results.lags), *results.metric_names]
    scores = ["accuracy", "topsim", "posdis", "bosdis", "diverged"]
    return {"runs": Compared(results.table("runs"), KEYS, scores, ["architecture", "eval_env"], ranked)}


@derived
def extent(runs: pd.DataFrame, diverged: list[str], epochs: int) -> str:
    left_out = f", without {len(diverged)} that diverged" if diverged else ""
    return f"{counted(len(runs.drop_duplicates(COORDINATES)), 'run')} of {counted(epochs, 'epoch')}{left_out}"


@derived
def answer(results: Results) -> str:
    met = checks_by_run(results, architecture=published.REFERRING)
    if met.empty:
        return "This run has no Temporal or TemporalR pair, whose sender and receiver both have a memory."
    return (
        f"Of {counted(len(met), 'pair')} whose sender and receiver both have a memory, {met['Criterion'].sum():.0f} "
        f"met the paper's test for such a word, and {met[WORD_CHECKS].any(axis=1).sum()} passed our stricter checks "
        "that a word is real."
    )


@derived
def shortfall(results: Results) -> str | None:
    sizes = {"game", "agents", "train_rounds", "eval_rounds", "batch_size", "learning_rate"}
    ours, theirs = (settings.model_dump(include=sizes) for settings in (results.settings, Temporal()))
    is_as_released = ours["agents"].pop("attention") == theirs["agents"].pop("attention")
    if ours != theirs:
        return "the game or the agents are not of the published size"
    if not is_as_released:
        return "the Attention agents are not built as in the paper's released code"
    for axis in ("architectures", "losses", "train_envs"):
        if lacking := [value for value in getattr(Temporal(), axis) if value not in getattr(results, axis)]:
            return f"the grid's {axis} lack {', '.join(lacking)}"
    return f"the agents trained for fewer than {MIN_EPOCHS} epochs" if results.epochs < MIN_EPOCHS else None


@derived
def caveats(epochs: int, diverged: list[str]) -> list[str]:
    found = [f"Run {name} diverged, and is left out." for name in diverged]
    if epochs != (full := Temporal().epochs):
        found.insert(0, f"The verdicts are on agents trained for {epochs} epochs, and the paper's on {full}.")
    return found


def emergence(results: Results, lag: int, eval_env: object = published.REPEATING_ENVS, **wanted: object) -> pd.Series:
    """For each run, the share of these environments in which it has a message with M = 100%."""
    runs = where(results.runs, eval_env=eval_env, **wanted)
    return (runs[f"max_m_{lag}"] == 100).groupby([runs[name] for name in COORDINATES]).mean()


def checks(results: Results) -> pd.DataFrame:
    """By run and repeating environment: 1 where a check is met at some lag, 0 where not, and NaN if unmeasured."""
    untrained = results.untrained.rename(columns={"messages": "untrained"})
    rows = results.controls
    if rows.empty:
        return pd.DataFrame(columns=[*KEYS, *CHECKS])
    rows = rows.merge(untrained, on=[*KEYS, "lag"])
    for name in ("any_lag", "any_part"):
        passing = if_measured(results, name).rename(columns={"passes": name})[[*KEYS, name]]
        rows = rows.merge(passing.astype(rows[KEYS].dtypes), "left", KEYS)
    level = ALPHA / len(results.lags)
    met = [rows[name] > 0 for name in ("messages", "untrained", "supported")]
    met += [rows["held_out_p"] < level, rows["ablation_p"] < level, rows["passes"], rows["any_lag"], rows["any_part"]]
    named = {name: column.astype(float) for name, column in zip(CHECKS, met, strict=True)}
    return rows[KEYS].assign(**named).groupby(KEYS, as_index=False).max()


def checks_by_run(results: Results, **wanted: object) -> pd.DataFrame:
    """A run meets a check if it does in any of its environments."""
    return where(checks(results), **wanted).groupby(COORDINATES)[list(CHECKS)].max().astype(float)


class Measure(NamedTuple):
    label: str
    estimate: Callable[[pd.Series], Estimate]
    change: Callable[[pd.Series], Estimate] = mean_of


def _percent_of_runs(percents: pd.Series) -> Estimate:
    return Estimate(*(100 * share for share in share_of(percents.mean() / 100, len(percents))))


def _points_of_runs(changes: pd.Series) -> Estimate:
    return Estimate(*(100 * share for share in change_of_share(changes / 100)))


MEASURES = {
    "accuracy": Measure("Accuracy on RG, %", lambda percents: mean_of(percents, (0, 100))),
    "topsim": Measure("topsim on RG", mean_of),
    "criterion": Measure("Meets the paper's criterion, %", _percent_of_runs, _points_of_runs),
    "passes": Measure("Passes the controls, %", _percent_of_runs, _points_of_runs),
}


def over_training(results: Results) -> pd.DataFrame:
    """A row for each run and epoch, with a column for each of `MEASURES`."""
    last, keys = results.settings.epochs, [*COORDINATES, "epoch"]

    def at_every_epoch(before: pd.DataFrame, after: pd.DataFrame) -> pd.DataFrame:
        return pd.concat([before[before["epoch"] != last], after.assign(epoch=last)]).set_index(keys)

    runs = at_every_epoch(results.table("snapshots").query("not diverged"), results.runs)
    names = (name for name in CONTROLS if results.has(f"snapshot_{name}"))
    controls = pd.concat(at_every_epoch(results.table(f"snapshot_{name}"), results.table(name)) for name in names)
    on_rg, repeating = where(runs, eval_env="rg"), where(runs, eval_env=published.REPEATING_ENVS)
    columns = {
        "accuracy": 100 * on_rg["accuracy"],
        "topsim": on_rg["topsim"],
        "criterion": 100 * (repeating[f"max_m_{results.headline_lag}"] == 100).groupby(keys).mean(),
        "passes": 100 * controls["passes"].groupby(keys).any(),
    }
    return pd.DataFrame(columns).astype(float).reset_index()
