"""The temporal study's tables. The catalogue gives them their numbers and captions."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import product
from typing import Any

import pandas as pd

from refgames.report.results import where
from refgames.report.table import Format, Table, p_value
from refgames.signalling.settings import COORDINATES, Run
from refgames.stats.intervals import cliffs_delta
from refgames.stats.significance import FEW, TOO_FEW_GROUPS, conover, kruskal, normality, wilcoxon
from refgames.storage.files import read_json
from refgames.studies.temporal import published
from refgames.studies.temporal.results import MEASURES, Results, checks_by_run, emergence, over_training, with_regimes

_PAIRS = "Each run counts once on each of Always Same, TRG and TRG Hard."
_WITH_A_MEMORY = "All with a memory"
# The paper gives a count of runs, and not our seeds, packs, precision, measurements or plug-ins.
_OURS_ALONE = {"seeds", "seeds_per_pack", "tf32", "metrics", "snapshots", "plug_ins"}
_OF_OTHER_ESTIMATORS = ("agents.estimator", "agents.entropy_bonus")
_TEST_FORMATS: dict[str, Format] = {"*": p_value, **dict.fromkeys(["Cliff's δ", "δ from", "δ to", "ε²"], ".2f")}

Row = dict[str, Any]


def _kinds(results: Results, by_training: bool = True) -> Iterator[tuple[str, Row, Row]]:
    """For each architecture, loss and maybe training environment: its published key, first cells and filter."""
    for architecture, loss in product(results.architectures, results.settings.losses):
        key, wanted = f"{architecture} {loss}", {"architecture": architecture, "loss": loss}
        cells = {"Architecture": results.architectures[architecture], "Loss": published.LOSSES[loss]}
        if by_training:
            for name in results.settings.train_envs:
                yield f"{key} {name}", cells | {"Training": results.environments[name]}, wanted | {"train_env": name}
        else:
            yield key, cells, wanted


def largest_m(results: Results) -> Table:
    lag, rows = results.headline_lag, []
    for key, row, wanted in _kinds(results):
        for name in published.REPEATING_ENVS:
            label = results.environments[name]
            row[label] = where(results.runs, eval_env=name, **wanted)[f"max_m_{lag}"].max()
            row[f"{label}, published"] = published.value(1, key, name) if lag == published.HEADLINE_LAG else None
        rows.append(row)
    return Table(rows, {"*": ".1f"})


def at_headline_lag(results: Results) -> Table:
    lag, rows = results.headline_lag, []
    for key, cells, wanted in _kinds(results, by_training=False):
        theirs = {"Published": published.value(2, key, lag), "Published in Table 7": published.value(7, key, lag)}
        rows.append({**cells, "Percent": 100 * emergence(results, lag, **wanted).mean(), **theirs})
    return Table(rows, {"*": ".2f"}, f"{_PAIRS} The paper's Tables 2 and 7 do not quite agree.")


def by_lag(results: Results) -> Table:
    rows = []
    for key, cells, wanted in _kinds(results, by_training=False):
        ours = {f"Lag {lag}": 100 * emergence(results, lag, **wanted).mean() for lag in results.lags}
        theirs = {f"Lag {lag}": published.value(7, key, lag) for lag in results.lags}
        rows += [{**cells, "Source": "measured", **ours}, {**cells, "Source": "published", **theirs}]
    return Table(rows, {"*": ".2f"}, _PAIRS)


def means(results: Results, metric: str) -> Table:
    """Of accuracy, in percent, or of a user's metric."""
    rows, scale = [], 100 if metric == "accuracy" else 1
    for _, row, wanted in _kinds(results):
        found = where(results.runs, **wanted).groupby("eval_env")[metric].mean().reindex(results.environments)
        rows.append(row | {label: scale * found[environment] for environment, label in results.environments.items()})
    note = "The paper reports over 95 on RG, and about 72 and 85 on its Hard environments, which are the walks."
    return Table(rows, {"*": ".1f"}, note) if metric == "accuracy" else Table(rows, {"*": ".4g"})


def controls(results: Results) -> Table:
    counts, rows = results.aggregate("controls"), []
    groups: list[tuple[str, str, Row]] = [(_WITH_A_MEMORY, "Any", {"architecture": published.REMEMBERING})]
    for (architecture, label), name in product(results.architectures.items(), published.REPEATING_ENVS):
        groups.append((label, results.environments[name], {"architecture": architecture, "eval_env": name}))
    for architecture, environment, wanted in groups:
        if (runs := checks_by_run(results, **wanted)).empty:
            continue
        sums = where(counts, lag=results.headline_lag, **wanted).sum(numeric_only=True)
        row = {"Architecture": architecture, "Environment": environment, **(100 * runs.mean()).to_dict()}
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


def sample_rounds(results: Results, environment: str) -> Table:
    played, note = _of_first_runs(results, where(results.aggregate("sample_rounds"), eval_env=environment))
    rows = [
        {
            "Architecture": results.architectures[row.architecture],
            "Round": row.round,
            "Target": row.target,
            "Message": row.message,
            "Receiver": "right" if row.correct else "wrong",
        }
        for row in played
        if row.round <= 11
    ]
    return Table(rows, note=note)


def top_messages(results: Results) -> Table:
    found, naming = _of_first_runs(results, results.aggregate("top_messages"))
    rows = [
        {
            "Architecture": results.architectures[row.architecture],
            "Environment": results.environments[row.eval_env],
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


def _of_first_runs(results: Results, table: pd.DataFrame) -> tuple[list[Any], str]:
    """The rows of one run of each architecture, and a note that names those. As in the paper, TRG is preferred."""
    runs = [Run(*coordinates) for coordinates in results.runs[COORDINATES].drop_duplicates().itertuples(index=False)]
    runs.sort(key=lambda run: (run.train_env != "trg", abs(run.repeat_chance - 0.5), run))
    firsts = [own[0] for name in results.architectures if (own := [run for run in runs if run.architecture == name])]
    rows = [row for run in firsts for row in where(table, **vars(run)).itertuples()]
    return rows, f"Runs: {', '.join(run.name for run in firsts) or 'none'}."


def settings(results: Results) -> Table:
    own = results.settings
    values = own.model_dump(exclude=_OURS_ALONE)
    nested = {f"{name}.{key}": value for name in ("game", "agents") for key, value in values.pop(name).items()}
    derived = {"number of seeds": len(own.seeds), "rounds in all": own.train_rounds + own.eval_rounds}
    rows = [
        {
            "Setting": key,
            "Value": ", ".join(map(str, value)) if isinstance(value, list) else str(value),
            "Published": published.SETTINGS.get(key),
        }
        for key, value in (values | nested | derived | {"optimiser": "Adam"}).items()
        if key not in _OF_OTHER_ESTIMATORS or own.agents.estimator != "gumbel"
    ]
    return Table(rows, note="Where the paper gives no value, our default is that of its released code.")


def compute(results: Results) -> Table:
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


def snapshots(results: Results) -> Table:
    table, last, rows = over_training(results), results.settings.epochs, []
    groups = {_WITH_A_MEMORY: published.REMEMBERING} | {label: name for name, label in results.architectures.items()}
    for (column, measure), (label, names) in product(MEASURES.items(), groups.items()):
        runs = where(table, architecture=names).pivot(index=COORDINATES, columns="epoch", values=column)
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


# The significance tests. Unless a table says otherwise, their unit is a run.


def within_overall(results: Results) -> Table:
    rows = []
    for (architecture, label), name in product(results.architectures.items(), published.TEXT_ENVS):
        runs = with_regimes(where(results.runs, architecture=architecture, eval_env=name))
        outcome = kruskal(_groups(runs, "regime", results.regimes, "accuracy"))
        tests = {"p": outcome.shown, "Published p": published.value(11, architecture, name), "ε²": outcome.effect}
        rows.append({"Architecture": label, "Environment": results.environments[name], **tests})
    return Table(rows, _TEST_FORMATS, "The groups are loss × training environment, and the unit is a run.")


def within(results: Results, architecture: str, metric: str, environment: str, number: int | None) -> Table:
    runs = with_regimes(where(results.runs, architecture=architecture, eval_env=environment))
    return _pairs(_groups(runs, "regime", results.regimes, metric), results.regimes, number)


def between(results: Results, metric: str, environment: str, number: int | None, lag: int | None = None) -> Table:
    """With a `lag`, the metric is the mean M there, and messages are tested too."""
    runs, names = where(results.runs, eval_env=environment), results.architectures
    pooled = {name: _pooled(results, lag=lag, eval_env=environment, architecture=name) for name in names if lag}
    return _pairs(_groups(runs, "architecture", names, metric), names, number, pooled)


def _groups(runs: pd.DataFrame, column: str, names: Iterable[str], metric: str) -> dict[str, pd.Series]:
    values = runs.set_index(COORDINATES)[metric]
    return {name: values[(runs[column] == name).to_numpy()] for name in names}


def _pooled(results: Results, **wanted: object) -> pd.Series:
    """The M of each message."""
    usage = where(results.usage, **wanted)
    return usage["m"].repeat(usage["messages"])


def _pairs(groups: dict[str, pd.Series], labels: dict[str, str], number: int | None, pooled: Mapping = {}) -> Table:
    """A row per pair of groups. `pooled` has the same groups with a message as the unit."""
    over_messages = conover(pooled)
    rows = []
    for (first, second), outcome in conover(groups).items():
        theirs = {"Published p": published.value(number, *sorted([first, second]))}
        tests: Row = {"p": outcome.shown, **theirs}
        if pooled:
            tests = {"p, over messages": over_messages[first, second].shown, **theirs, "p, over runs": outcome.shown}
        effect = dict(zip(["Cliff's δ", "δ from", "δ to"], cliffs_delta(groups[first], groups[second]), strict=True))
        rows.append({"First": labels[first], "Second": labels[second], **tests, **effect})

    overall = kruskal(groups)
    found = f"p {'' if overall.p < 0.001 else '= '}{p_value(overall.p)}, ε² = {overall.effect:.2f}"
    note = f"Kruskal–Wallis over runs: {overall.shown if overall.obstacle else found}."
    note += " Pairs have Holm's correction; δ is over runs, with its 95% interval."
    note += f" A pair with at most {FEW} values has the exact rank-sum test in place of Conover's."
    if pooled:
        note += " The paper pools messages, which are not independent; the test over runs is on each run's mean M."
    return Table(rows, _TEST_FORMATS, note, if_empty=str(TOO_FEW_GROUPS.shown))


def normality_tests(results: Results, number: int) -> Table:
    """Table 8 is of accuracy and 9 of M, in each environment. Table 10 is of each measure of compositionality."""

    def sample(column: str, wanted: Row) -> pd.Series:
        if number == 8:
            return where(results.runs, eval_env=column, **wanted)["accuracy"]
        if number == 9:
            return _pooled(results, lag=results.headline_lag, eval_env=column, **wanted)
        return where(results.runs, eval_env="rg", **wanted)[column]

    names = ("topsim", "posdis", "bosdis") if number == 10 else published.TEXT_ENVS
    columns, rows = {name: name if number == 10 else results.environments[name] for name in names}, []
    for key, cells, wanted in _kinds(results):
        ours = {label: normality(sample(column, wanted)).shown for column, label in columns.items()}
        theirs = {label: published.value(number, key, column) for column, label in columns.items()}
        rows += [{**cells, "Source": "measured", **ours}, {**cells, "Source": "published", **theirs}]
    return Table(rows, {"*": p_value}, "The test needs 8 values. The paper gives two decimals.")
