"""The headline tables: whether temporal references emerge, and how well the agents play."""

from itertools import product
from typing import Any

from refgames.report.results import where
from refgames.report.table import Table
from refgames.temporal.emergence import CHECKS, checks, emergence
from refgames.temporal.names import ENVIRONMENTS, LOSSES, REPEATING_ENVIRONMENTS, architecture_label
from refgames.temporal.published import HEADLINE_LAG, published
from refgames.temporal.results import Results
from refgames.temporal.tables.kinds import kinds

_PAIRS = "Each run counts once on each of Always Same, TRG and TRG Hard."


def largest_m(results: Results) -> Table:
    rows = []
    for key, row, wanted in kinds(results):
        for environment in REPEATING_ENVIRONMENTS:
            label, runs = ENVIRONMENTS[environment], where(results.runs, eval_env=environment, **wanted)
            row[label] = runs[f"max_m_{results.headline_lag}"].max()
            row[f"{label}, published"] = (
                published(1, key, environment) if results.headline_lag == HEADLINE_LAG else None
            )
        rows.append(row)
    return Table(rows, {"*": ".1f"})


def at_headline_lag(results: Results) -> Table:
    lag = results.headline_lag
    rows = [
        {
            "Architecture": architecture_label(architecture),
            "Loss": LOSSES[loss],
            "Percent": 100 * emergence(results, lag, architecture=architecture, loss=loss).mean(),
            "Published": published(2, f"{architecture} {loss}", lag),
            "Published in Table 7": published(7, f"{architecture} {loss}", lag),
        }
        for architecture, loss in product(results.settings.architectures, results.settings.losses)
    ]
    return Table(rows, {"*": ".2f"}, f"{_PAIRS} The paper's Tables 2 and 7 do not quite agree.")


def by_lag(results: Results) -> Table:
    rows: list[dict[str, Any]] = []
    for architecture, loss in product(results.settings.architectures, results.settings.losses):
        kind = {"Architecture": architecture_label(architecture), "Loss": LOSSES[loss]}
        ours = {
            f"Lag {lag}": 100 * emergence(results, lag, architecture=architecture, loss=loss).mean()
            for lag in results.lags
        }
        theirs = {f"Lag {lag}": published(7, f"{architecture} {loss}", lag) for lag in results.lags}
        rows += [{**kind, "Source": "measured", **ours}, {**kind, "Source": "published", **theirs}]
    return Table(rows, {"*": ".2f"}, _PAIRS)


def accuracy(results: Results) -> Table:
    note = "The paper reports over 95 on RG, and about 72 and 85 on its Hard environments, which are the walks."
    return Table(_means(results, "accuracy", 100), {"*": ".1f"}, note)


def own_metric(results: Results, metric: str) -> Table:
    return Table(_means(results, metric, 1), {"*": ".4g"})


def _means(results: Results, metric: str, scale: float) -> list[dict[str, Any]]:
    rows = []
    for _, row, wanted in kinds(results):
        means = where(results.runs, **wanted).groupby("eval_env")[metric].mean().reindex(results.environments)
        rows.append(row | {label: scale * means[environment] for environment, label in results.environments.items()})
    return rows


def controls(results: Results) -> Table:
    met, counts = checks(results), results.aggregate("controls")
    rows = []
    for architecture, environment in product(results.settings.architectures, REPEATING_ENVIRONMENTS):
        own = where(met, architecture=architecture, eval_env=environment)
        if own.empty:
            continue
        sums = where(counts, architecture=architecture, eval_env=environment, lag=results.headline_lag).sum(
            numeric_only=True
        )
        shares = {
            "Used once": ("used_once", "messages"),
            "Right": ("right", "rounds"),
            "Right, shuffled": ("right_shuffled", "rounds"),
        }
        rows.append(
            {
                "Architecture": architecture_label(architecture),
                "Environment": ENVIRONMENTS[environment],
                **{check: 100 * own[check].mean() for check in CHECKS},
                **{
                    name: 100 * sums[part] / sums[whole] if sums[whole] else None
                    for name, (part, whole) in shares.items()
                },
            }
        )
    note = (
        "The first six numbers are shares of runs, at any lag: with a message whose M is 100%; the same before "
        "training; with such a message used at least 5 times for 3 objects; whose such messages keep marking repeats "
        "in the second half of the log; whose receiver does worse on them when the rounds are shuffled; and with the "
        f"last three at one lag. The other numbers are on those messages at lag {results.headline_lag}: how many were "
        "used once, and the receiver's accuracy on them, as played and shuffled."
    )
    return Table(rows, {"*": ".1f"}, note)
