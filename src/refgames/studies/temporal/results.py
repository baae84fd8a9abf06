"""The temporal study's results: as its tables, figures and claims read them, compared, and opened in Python."""

from collections.abc import Callable
from copy import copy
from dataclasses import asdict
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple, Self

import pandas as pd

from refgames.config.changes import changes
from refgames.config.plugins import short_name
from refgames.metrics.repetition import ALPHA
from refgames.report.agreement import Agreement, are_identical
from refgames.report.results import OpenFolder, Scores, StudyResults, counted, the_one, where
from refgames.runtime.errors import UserError
from refgames.signalling.settings import COORDINATES, Run, architecture_named
from refgames.stats.intervals import MIN_VALUES, Estimate, change_of_share, mean_of, share_of
from refgames.storage.frames import read_csv
from refgames.studies.temporal import published
from refgames.studies.temporal.differences import CELL, differences
from refgames.studies.temporal.measures import KEYS, TABLES
from refgames.studies.temporal.settings import CONTROLS, Temporal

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
# Tables that earlier versions did not measure.
_NEWER = ("any_lag", "any_part", "descriptions", "snapshot_any_lag", "snapshot_any_part")


def with_regimes(table: pd.DataFrame) -> pd.DataFrame:
    """A regime is how a pair was trained. Regimes are compared within an architecture."""
    return table.assign(regime=table["loss"] + " " + table["train_env"])


class Results(StudyResults[Temporal]):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.settings = settings = self.settings.with_short_names()
        self.lags, self.headline_lag = list(range(1, settings.game.horizon + 1)), settings.headline_lag
        # The labels of those in the grid, by their names.
        self.architectures = {name: published.architecture_label(name) for name in settings.architectures}
        self.environments = {name: published.environment_label(name) for name in settings.eval_envs}
        self.regimes = {
            f"{loss} {name}": f"{published.LOSSES[loss]} loss, {self.environments[name]}"
            for loss, name in product(settings.losses, settings.train_envs)
        }
        self._shown: dict[str, tuple[str, ...]] = {}
        every_run = self.table("runs.csv")
        self.runs = every_run[~every_run["diverged"]]
        failed = every_run.loc[every_run["diverged"], COORDINATES].drop_duplicates()
        self.diverged = [Run(*coordinates).name for coordinates in failed.itertuples(index=False)]

    def aggregate(self, name: str) -> pd.DataFrame:
        """It is empty in results that were measured without it."""
        if name in _NEWER and not (self.aggregates / f"{name}.parquet").is_file():
            return pd.DataFrame(columns=[*KEYS, *TABLES[name.removeprefix("snapshot_")]])
        table = super().aggregate(name)
        return where(table, **{column: values for column, values in self._shown.items() if column in table})

    def for_claims(self) -> Self:
        """Without a user's own environments, which the paper's claims are not about."""
        seen = copy(self)
        seen._shown = dict.fromkeys(["train_env", "eval_env"], tuple(published.ENVIRONMENTS))
        seen.runs = where(self.runs, **seen._shown)
        return seen

    def scores(self) -> Scores:
        runs = read_csv(self.folder / "runs.csv").query("eval_env == train_env")
        groups = {
            "Architecture": runs["architecture"].map(published.architecture_label),
            "Training": runs["train_env"].map(published.environment_label),
        }
        note = "The unit is a run, of any loss and repetition chance, in the environment that it was trained in."
        metrics = ["accuracy", "topsim", *self.settings.metrics]
        return Scores(runs.assign(**groups), list(groups), ["loss", "repeat_chance", "seed"], metrics, note)

    @property
    def usage_by_run(self) -> pd.DataFrame:
        """How many `messages` have each value of `m`."""
        usage = self.aggregate("usage")
        return usage.assign(m=100 * usage["repeats"] / usage["uses"])

    @cached_property
    def usage(self) -> pd.DataFrame:
        """The same, pooled over seeds."""
        keys = [*COORDINATES[:-1], "eval_env", "lag", "m"]
        return self.usage_by_run.groupby(keys, as_index=False)["messages"].sum()

    def agreement(self, other: "Results") -> Agreement | None:
        a, b = (each.runs.drop(columns="diverged").set_index([*CELL, "seed"]).sort_index() for each in (self, other))
        whole, twins = a.index.equals(b.index), a.index.intersection(b.index)
        cells = a.index.droplevel("seed").intersection(b.index.droplevel("seed"))
        if cells.empty:
            return None
        a, b = (side[side.index.droplevel("seed").isin(cells)] for side in (a, b))
        shared = f"{len(cells)} cells, with {twins.droplevel('eval_env').nunique()} runs in common"
        failed = set(self.diverged) ^ set(other.diverged)
        played = {Run(*key).name for key in a.index.union(b.index).droplevel("eval_env")}
        if lost := sorted(failed & played):
            return Agreement(shared, False, [f"{name} diverged on one side alone" for name in lost], whole)
        if are_identical(a, b) and twins.droplevel("seed").nunique() == len(cells):
            return Agreement(shared, True, whole=whole)
        has_spread = max(len(a), len(b)) >= MIN_VALUES * len(cells)
        return Agreement(shared, False, differences(a, b, self.lags, self.settings.metrics), whole, has_spread)

    @property
    def stamp(self) -> str:
        runs = counted(len(self.runs.drop_duplicates(COORDINATES)), "run")
        left_out = f", without {len(self.diverged)} that diverged" if self.diverged else ""
        return f"{self.origin}: {runs} of {counted(self.settings.epochs, 'epoch')}{left_out}."

    @property
    def answer(self) -> str:
        if where(self.runs, architecture=published.REMEMBERING).empty:
            return "This run has none of the paper's agents with a memory."
        runs = checks_by_run(self, architecture=published.REMEMBERING)
        passing = runs[WORD_CHECKS].any(axis=1).sum()
        return (
            f"Of {counted(len(runs), 'pair')} with a memory, {runs['Criterion'].sum():.0f} met the paper's test for "
            f"such a word, and {passing} passed our stricter checks that a word is real."
        )

    @property
    def shortfall(self) -> str | None:
        sizes = {"game", "agents", "train_rounds", "eval_rounds", "batch_size", "learning_rate"}
        ours, theirs = (settings.model_dump(include=sizes) for settings in (self.settings, Temporal()))
        is_as_released = ours["agents"].pop("attention") == theirs["agents"].pop("attention")
        if ours != theirs:
            return "the game or the agents are not of the published size"
        if not is_as_released:
            return "the Attention agents are not built as in the paper's released code"
        for axis in ("architectures", "losses", "train_envs"):
            if lacking := [value for value in getattr(Temporal(), axis) if value not in getattr(self.settings, axis)]:
                return f"the grid's {axis} lack {', '.join(lacking)}"
        return f"the agents trained for fewer than {MIN_EPOCHS} epochs" if self.settings.epochs < MIN_EPOCHS else None

    @property
    def caveats(self) -> list[str]:
        epochs, full = self.settings.epochs, Temporal().epochs
        found = super().caveats
        if epochs != full:
            found.append(f"The verdicts are on agents trained for {epochs} epochs, and the paper's on {full}.")
        return found + [f"Run {name} diverged, and is left out." for name in self.diverged]


def emergence(results: Results, lag: int, eval_env: object = published.REPEATING_ENVS, **wanted: object) -> pd.Series:
    """For each run, the share of these environments in which it has a message with M = 100%."""
    runs = where(results.runs, eval_env=eval_env, **wanted)
    return (runs[f"max_m_{lag}"] == 100).groupby([runs[name] for name in COORDINATES]).mean()


def checks(results: Results) -> pd.DataFrame:
    """By run and repeating environment: 1 where a check is met at some lag, 0 where not, and NaN if unmeasured."""
    untrained = results.aggregate("untrained").rename(columns={"messages": "untrained"})
    rows = results.aggregate("controls")
    if rows.empty:
        return pd.DataFrame(columns=[*KEYS, *CHECKS])
    rows = rows.merge(untrained, on=[*KEYS, "lag"])
    for name in ("any_lag", "any_part"):
        passing = results.aggregate(name).rename(columns={"passes": name})[[*KEYS, name]]
        rows = rows.merge(passing.astype(rows[KEYS].dtypes), "left", KEYS)
    level = ALPHA / len(results.lags)
    met = [rows[name] > 0 for name in ("messages", "untrained", "supported")]
    met += [rows["held_out_p"] < level, rows["ablation_p"] < level, rows["passes"], rows["any_lag"], rows["any_part"]]
    named = {name: own.astype(float) for name, own in zip(CHECKS, met, strict=True)}
    return rows[KEYS].assign(**named).groupby(KEYS, as_index=False).max()


def checks_by_run(results: Results, **wanted: object) -> pd.DataFrame:
    """A run meets a check if it does in any of its environments."""
    return where(checks(results), **wanted).groupby(COORDINATES)[list(CHECKS)].max().astype(float)


class Measure(NamedTuple):
    label: str
    estimate: Callable[[pd.Series], Estimate]
    change: Callable[[pd.Series], Estimate] = mean_of


def _percent_of_runs(percents: pd.Series) -> Estimate:
    return Estimate(*(100 * each for each in share_of(percents.mean() / 100, len(percents))))


def _points_of_runs(changes: pd.Series) -> Estimate:
    return Estimate(*(100 * each for each in change_of_share(changes / 100)))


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

    runs = at_every_epoch(results.table("snapshots.csv").query("not diverged"), results.runs)
    snapshots = {name: results.aggregate(f"snapshot_{name}") for name in CONTROLS}
    measured = (name for name in CONTROLS if name == "controls" or not snapshots[name].empty)
    controls = pd.concat(at_every_epoch(snapshots[name], results.aggregate(name)) for name in measured)
    on_rg, repeating = where(runs, eval_env="rg"), where(runs, eval_env=published.REPEATING_ENVS)
    columns = {
        "accuracy": 100 * on_rg["accuracy"],
        "topsim": on_rg["topsim"],
        "criterion": 100 * (repeating[f"max_m_{results.headline_lag}"] == 100).groupby(keys).mean(),
        "passes": 100 * controls["passes"].groupby(keys).any(),
    }
    return pd.DataFrame(columns).astype(float).reset_index()


class Opened(OpenFolder):
    @cached_property
    def runs(self) -> pd.DataFrame:
        return self.table("temporal", "runs")

    def pair(self, epoch: int | None = None, **coordinates: Any) -> Any:
        """The `TrainedPair` with these coordinates. One that has a single value may be left out.

        `epoch` is that of a snapshot. Without it, the pair is as it was when its training ended.
        """
        from refgames.signalling.trained import TrainedPair
        from refgames.storage.tensors import read_about

        options = [
            (asdict(run) | swept | ({} if epoch is None else {"epoch": job.settings["epochs"]}), (settings, job, index))
            for swept, settings, job in self._jobs("temporal", "train_pack")
            if epoch is not None or job.settings["epochs"] == settings.epochs
            for index, run in enumerate(job.settings["runs"])
        ]
        settings, job, index = the_one("run", options, coordinates | ({} if epoch is None else {"epoch": epoch}))
        weights, runs = self._work(job["weights"]), job.settings["runs"]
        if (about := read_about(weights)) and any(changes(about["settings"] | {"runs": about["runs"]}, job.settings)):
            raise UserError(f"{weights} was trained after these tables, with other settings: finish that run")
        (name,) = (name for name in settings.architectures if short_name(name) == runs[index].architecture)
        with self._plug_ins_of(job, name):
            return TrainedPair(weights, job.settings, index, architecture_named(name))
