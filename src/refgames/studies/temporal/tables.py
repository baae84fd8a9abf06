"""The temporal study's tables, but for its tests. A smaller grid gives those that it can, under the paper's numbers."""

from collections.abc import Iterator
from itertools import product
from typing import Any

import pandas as pd

from refgames import Results, Table, p_value, table, where
from refgames.config import short_name
from refgames.signalling.settings import COORDINATES
from refgames.stats.significance import wilcoxon
from refgames.storage import read_json

from .measures import runs_in
from .published import ENVIRONMENTS, HEADLINE_LAG, LOSSES, REMEMBERING, REPEATING_ENVS, SETTINGS, published_value
from .results import MEASURES, checks_by_run, emergence, over_training
from .settings import Row

_PAIRS = "Each run counts once on each of Always Same, TRG and TRG Hard."
_WITH_A_MEMORY = "All with a memory"
# The paper gives a count of runs, and not our seeds, packs, precision, measurements or plug-ins.
_OURS_ALONE = {"seeds", "seeds_per_pack", "tf32", "metrics", "snapshots", "plug_ins"}
_OF_OTHER_ESTIMATORS = ("agents.estimator", "agents.entropy_bonus")


def kinds(results: Results, by_training: bool = True) -> Iterator[tuple[str, Row, Row]]:
    """For each architecture, loss and maybe training environment: its published key, first cells and filter."""
    for architecture, loss in product(results.architecture_labels, results.losses):
        key, wanted = f"{architecture} {loss}", {"architecture": architecture, "loss": loss}
        cells = {"Architecture": results.architecture_labels[architecture], "Loss": LOSSES[loss]}
        if by_training:
            for name in results.trained_on:
                yield (
                    f"{key} {name}",
                    cells | {"Training": results.environment_labels[name]},
                    wanted | {"train_env": name},
                )
        else:
            yield key, cells, wanted


@table(name="table_1", over={})
def largest_m(results: Results) -> Table:
    """The largest M of any message, at lag {headline_lag}. At 100%, the paper speaks of a temporal reference."""
    lag, rows = results.headline_lag, []
    for key, row, wanted in kinds(results):
        for name in REPEATING_ENVS:
            label = ENVIRONMENTS[name]
            row[label] = where(results.runs, eval_env=name, **wanted)[f"max_m_{lag}"].max()
            row[f"{label}, published"] = published_value(1, key, name) if lag == HEADLINE_LAG else None
        rows.append(row)
    return Table(rows, {"*": ".1f"})


@table(name="table_2", over={})
def at_headline_lag(results: Results) -> Table:
    """How many runs meet the paper's criterion, at lag {headline_lag}. It is the percentage of runs in which some
    message has M = 100%."""
    lag, rows = results.headline_lag, []
    for key, cells, wanted in kinds(results, by_training=False):
        theirs = {"Published": published_value(2, key, lag), "Published in Table 7": published_value(7, key, lag)}
        rows.append({**cells, "Percent": 100 * emergence(results, lag, **wanted).mean(), **theirs})
    return Table(rows, {"*": ".2f"}, f"{_PAIRS} The paper's Tables 2 and 7 do not quite agree.")


@table(name="table_3", prominence="plain")
def settings(results: Results) -> Table:
    """The settings. Ours stand beside those that the paper gives."""
    used = results.settings
    values = used.model_dump(exclude=_OURS_ALONE)
    nested = {f"{name}.{key}": value for name in ("game", "agents") for key, value in values.pop(name).items()}
    derived = {"number of seeds": len(used.seeds), "rounds in all": used.train_rounds + used.eval_rounds}
    rows = [
        {
            "Setting": key,
            "Value": ", ".join(short_name(str(part)) for part in value) if isinstance(value, list) else str(value),
            "Published": SETTINGS.get(key),
        }
        for key, value in (values | nested | derived | {"optimiser": "Adam"}).items()
        if key not in _OF_OTHER_ESTIMATORS or used.agents.estimator != "gumbel"
    ]
    return Table(rows, note="Where the paper gives no value, our default is that of its released code.")


@table(name="table_4", prominence="plain")
def compute(results: Results) -> Table:
    """The hardware and the time. Ours stand beside the paper's."""
    used = read_json(results.aggregates / "compute.json")
    rows = [
        ("CPU", "; ".join(used["cpu"]), "Intel Xeon Silver 4216"),
        ("Threads of a job", used["threads"], "20 cores"),
        ("GPU", "; ".join(used["gpu"]) or "none", "1 NVIDIA Quadro RTX 8000"),
        ("Hours of training, summed over jobs", used["training_seconds"] / 3600, None),
        ("Hours of all jobs", used["seconds"] / 3600, "28 of wall time"),
        ("Hours of processor time, in all jobs", used["cpu_seconds"] / 3600, None),
        ("Peak memory of a job, MB", used["peak_memory_mb"], None),
    ]
    cells = [dict(zip(("Resource", "Used", "Published"), row, strict=True)) for row in rows]
    return Table(cells, {"*": ".3f"}, "A job that resumed from a checkpoint counts its last attempt alone.")


_SAMPLES = [
    {
        "number": 5,
        "environment": "always_same",
        "label": "Always Same",
        "point": "A target stays for ten rounds, so a word for “as before” would take over in round 2.",
    },
    {
        "number": 6,
        "environment": "never_same",
        "label": "Never Same",
        "point": "No target comes twice, so there is no use for a word for “as before”.",
    },
]


@table(name="table_{number}", over=lambda: _SAMPLES, prominence="example")
def sample_rounds(results: Results, environment: str) -> Table:
    """Sample rounds of {label}. A row shows the target's attributes, the symbols that the sender said, and whether the
    receiver picked the target. {point}"""
    played, note = _of_first_runs(results, where(results.sample_rounds, eval_env=environment))
    rows = [
        {
            "Architecture": results.architecture_labels[row.architecture],
            "Round": row.round,
            "Target": row.target,
            "Message": row.message,
            "Receiver": "right" if row.correct else "wrong",
        }
        for row in played
        if row.round <= 11
    ]
    return Table(rows, note=note)


@table(name="table_7", prominence="plain")
def by_lag(results: Results) -> Table:
    """How many runs meet the paper's criterion, at each lag. It is the percentage of runs in which some message has
    M = 100%."""
    rows = []
    for key, cells, wanted in kinds(results, by_training=False):
        ours = {f"Lag {lag}": 100 * emergence(results, lag, **wanted).mean() for lag in results.lags}
        theirs = {f"Lag {lag}": published_value(7, key, lag) for lag in results.lags}
        rows += [{**cells, "Source": "measured", **ours}, {**cells, "Source": "published", **theirs}]
    return Table(rows, {"*": ".2f"}, _PAIRS)


@table(
    name=lambda metric: metric if metric == "accuracy" else f"metric_{metric}",
    over=lambda metric_names: {"metric": ["accuracy", *metric_names]},
    prominence="plain",
)
def means(results: Results, metric: str) -> Table:
    """Mean {metric} in each environment."""
    labels, rows = results.environment_labels, []
    scale = 100 if metric == "accuracy" else 1
    for _, row, wanted in kinds(results):
        found = scale * where(results.runs, **wanted).groupby("eval_env")[metric].mean()
        rows.append(row | dict(found.reindex(labels).rename(labels)))
    note = "In percent. The paper reports over 95 on RG, and about 72 and 85 on its Hard environments, the walks."
    return Table(rows, {"*": ".1f"}, note) if metric == "accuracy" else Table(rows, {"*": ".4g"})


@table(prominence="plain")
def controls(results: Results) -> Table:
    """How many runs pass each control. The controls check that a message with M = 100% really means “as before”. All
    numbers are percentages."""
    counts, rows = where(results.controls, lag=results.headline_lag), []
    groups: list[tuple[str, str, Row]] = [(_WITH_A_MEMORY, "Any", {"architecture": REMEMBERING})]
    for (architecture, label), name in product(results.architecture_labels.items(), REPEATING_ENVS):
        groups.append((label, ENVIRONMENTS[name], {"architecture": architecture, "eval_env": name}))
    for architecture, environment, wanted in groups:
        if (runs := checks_by_run(results, **wanted)).empty:
            continue
        sums = where(counts, **wanted).sum(numeric_only=True)
        row = {"Architecture": architecture, "Environment": environment, **(100 * runs.mean())}
        for name, part, whole in (
            ("Used once", "used_once", "messages"),
            ("Right", "right", "rounds"),
            ("Right, shuffled", "right_shuffled", "rounds"),
        ):
            row[name] = 100 * sums[part] / sums[whole] if sums[whole] else None
        rows.append(row)
    note = (
        "Eight columns are shares of runs. Criterion: some message has M = 100%. Untrained: one did before "
        "training. Support: one is used at least 5 times, for at least 3 objects. Held out: those from the first half "
        "of a log keep marking repeats in the second. Ablation: the receiver does worse on them when the rounds are "
        "shuffled. Passes: the last three hold at one lag. Any lag: they hold for words that mark a repeat but need "
        "not name its lag. Any part: a part of a message marks repeats, and the receiver needs its past to read it. "
        "The other columns are about the messages with M = 100% at lag "
        f"{results.headline_lag}: how many were used once, and how often the receiver was right on them, as played and "
        "shuffled. In the environment “Any”, a run counts if it does on one of the three."
    )
    return Table(rows, {"*": ".1f"}, note)


@table(prominence="plain")
def temporal_messages(results: Results) -> Table:
    """The most used messages whose M is 100%. They come from one run of each architecture. A real word for “as before”
    would be used often, and for many objects."""
    found, naming = _of_first_runs(results, results.top_messages)
    rows = [
        {
            "Architecture": results.architecture_labels[row.architecture],
            "Environment": ENVIRONMENTS[row.eval_env],
            "Message": row.message,
            "Lag": row.lag,
            "Uses": row.uses,
            "Objects": row.objects,
            "Correctness, %": 100 * row.right / row.uses,
        }
        for row in found
    ]
    note = f"A message stands under the shortest lag at which its M is 100%. {naming}"
    return Table(rows, {"*": ".0f"}, note, if_empty="These runs have no such message.")


def _of_first_runs(results: Results, rows: pd.DataFrame) -> tuple[list[Any], str]:
    """The rows of one run of each architecture, and a note that names those. As in the paper, TRG is preferred."""
    firsts = [
        min(runs, key=lambda run: (run.train_env != "trg", abs(run.repeat_chance - 0.5), run))
        for name in results.architecture_labels
        if (runs := runs_in(where(results.runs, architecture=name)))
    ]
    chosen = [row for run in firsts for row in where(rows, **vars(run)).itertuples()]
    return chosen, f"Runs: {', '.join(run.name for run in firsts) or 'none'}."


@table(prominence="plain", only=lambda snapshots: snapshots)
def snapshots(results: Results) -> Table:
    """What further training changes. These are the measures of T1, T9, T4 and T15, at several epochs."""
    measures, last, rows = over_training(results), results.epochs, []
    groups = {_WITH_A_MEMORY: REMEMBERING} | {label: name for name, label in results.architecture_labels.items()}
    for (column, measure), (label, names) in product(MEASURES.items(), groups.items()):
        runs = where(measures, architecture=names).pivot(index=COORDINATES, columns="epoch", values=column)
        for epoch in runs:
            later = runs.reindex(columns=[last])[last] - runs[epoch]
            change = [None] * 4 if epoch == last else [*measure.change(later), wilcoxon(later).shown]
            row = {"Measure": measure.label, "Architecture": label, "Epoch": epoch}
            row |= zip(("Mean", "From", "To"), measure.estimate(runs[epoch].dropna()), strict=True)
            row |= zip(("Later change", "Change from", "Change to", "p"), change, strict=True)
            rows.append(row)
    note = (
        f"The later change is from that epoch to epoch {last}, within each run, and p is from Wilcoxon's signed-rank "
        "test of it, uncorrected. Intervals are 95%, and need five runs. The criterion is counted at lag "
        f"{results.headline_lag} alone, as in Table 2. A run passes the controls if it has any word for the past, on "
        "Always Same, TRG or TRG Hard."
    )
    return Table(rows, {"*": ".3f", "p": p_value}, note)
