"""What the temporal study's tables, figures and claims share, and what its page says.

Results cannot speak for the paper if the game, the agents, the rounds, the batch size or the learning rate differ from
the published ones; if the grid lacks a published architecture, loss or training environment; or after fewer than 30
epochs. `shortfall` says which.
"""

from collections.abc import Callable
from typing import NamedTuple

import pandas as pd

from refgames import Compared, Results, Scores, counted, derived, where
from refgames.metrics.repetition import ALPHA
from refgames.signalling.settings import COORDINATES
from refgames.stats import Estimate, mean_of, share_of
from refgames.stats.intervals import change_of_share

from .measures import KEYS, TABLES, runs_in
from .published import ENVIRONMENTS, REFERRING, REPEATING_ENVS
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
    """Adds the column `regime`, which says how a run was trained."""
    return table.assign(regime=table["loss"] + " " + table["train_env"])


def if_measured(results: Results, name: str) -> pd.DataFrame:
    """A table, which is empty in results that were measured without it."""
    return results.table(name) if results.has(name) else pd.DataFrame(columns=KEYS + TABLES[name])


@derived
def runs(runs: pd.DataFrame) -> pd.DataFrame:
    """The runs that did not diverge."""
    return with_regimes(runs[~runs["diverged"]])


@derived
def diverged(results: Results) -> list[str]:
    """The names of the others."""
    return [run.name for run in runs_in(results.table("runs").query("diverged"))]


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
    return results.only(train_env=list(ENVIRONMENTS), eval_env=list(ENVIRONMENTS))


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
    met = checks_by_run(results, architecture=REFERRING)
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


def emergence(results: Results, lag: int, eval_env: object = REPEATING_ENVS, **wanted: object) -> pd.Series:
    """For each run, the share of these environments in which it has a message with M = 100%."""
    runs = where(results.runs, eval_env=eval_env, **wanted)
    return (runs[f"max_m_{lag}"] == 100).groupby([runs[name] for name in COORDINATES]).mean()


@derived
def checks(results: Results) -> pd.DataFrame:
    """By run and repeating environment: 1 where a check is met at some lag, 0 where not, and NaN if unmeasured."""
    controls, any_lag, any_part, untrained = (
        if_measured(results, name).groupby(KEYS) for name in (*CONTROLS, "untrained")
    )
    if not controls.ngroups:
        return pd.DataFrame(columns=[*KEYS, *CHECKS])
    most, least, level = controls.max(), controls.min(), ALPHA / len(results.lags)
    met = [most["messages"] > 0, untrained["messages"].max() > 0, most["supported"] > 0]
    met += [least["held_out_p"] < level, least["ablation_p"] < level]
    met += [table["passes"].any() for table in (controls, any_lag, any_part)]
    return pd.DataFrame(dict(zip(CHECKS, met, strict=True)), most.index, dtype=float).reset_index()


def checks_by_run(results: Results, **wanted: object) -> pd.DataFrame:
    """A run meets a check if it does in any of its environments."""
    return where(results.checks, **wanted).groupby(COORDINATES)[list(CHECKS)].max().astype(float)


def share_of_runs(met: pd.Series) -> Estimate:
    return share_of(met.mean(), len(met))


class Measure(NamedTuple):
    label: str
    estimate: Callable[[pd.Series], Estimate]
    change: Callable[[pd.Series], Estimate] = mean_of


def _percent_of_runs(percents: pd.Series) -> Estimate:
    return Estimate(*(100 * share for share in share_of_runs(percents / 100)))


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
    last, keys = results.epochs, [*COORDINATES, "epoch"]

    def at_every_epoch(before: pd.DataFrame, after: pd.DataFrame) -> pd.DataFrame:
        return pd.concat([before[before["epoch"] != last], after.assign(epoch=last)]).set_index(keys)

    runs = at_every_epoch(results.table("snapshots").query("not diverged"), results.runs)
    names = (name for name in CONTROLS if results.has(f"snapshot_{name}"))
    controls = pd.concat(at_every_epoch(results.table(f"snapshot_{name}"), results.table(name)) for name in names)
    on_rg, repeating = where(runs, eval_env="rg"), where(runs, eval_env=REPEATING_ENVS)
    columns = {
        "accuracy": 100 * on_rg["accuracy"],
        "topsim": on_rg["topsim"],
        "criterion": 100 * (repeating[f"max_m_{results.headline_lag}"] == 100).groupby(keys).mean(),
        "passes": 100 * controls["passes"].groupby(keys).any(),
    }
    return pd.DataFrame(columns).astype(float).reset_index()
