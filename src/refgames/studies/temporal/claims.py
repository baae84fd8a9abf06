"""The paper's claims, each with the rule that decides it.

Intervals are 95%, over the seeds of each cell. A bound is met when the whole interval meets it, and missed when none
of it does. Hard games are the walks, which made the published numbers.
"""

import math
from itertools import combinations, pairwise
from typing import Any

import pandas as pd
from scipy.stats import poisson

from refgames import Results, claim, where
from refgames.report import Finding, Holds, Quotes, Undecidable, above, all_of, below, within
from refgames.report.rules import Open, weakest
from refgames.signalling.settings import COORDINATES
from refgames.stats import SHARE, Estimate, difference_of_means, kruskal, mean_of, share_of

from .published import (
    ARCHITECTURES,
    AS_PLAYED,
    COMPOSITIONALITY,
    HEADLINE_LAG,
    IN_THE_MAIN_TEXT,
    REFERRING,
    REMEMBERING,
)
from .results import WORD_CHECKS, checks_by_run, emergence, if_measured, share_of_runs

_WITH_A_MEMORY = {"architectures": {"the main text's": REFERRING, "all four": REMEMBERING}}
_ARCHITECTURES = {"architectures": {"the main text's": IN_THE_MAIN_TEXT, "all four": ARCHITECTURES}}
_RIVALS = {"rivals": {"all other runs": {}, "the regular loss on TRG": {"train_env": "trg"}}}
_ALIKE: dict[str, Any] = {**_ARCHITECTURES, "test": ["significance", "margin"]}

Names = tuple[str, ...]


def _runs(results: Results, **wanted: object) -> pd.DataFrame:
    """The runs of the paper's architectures, since its claims are not about others.

    They stand by their coordinates, from which an interval knows the cells.
    """
    runs = where(where(results.runs, architecture=ARCHITECTURES), **wanted)
    if runs.empty:
        named = {key: " or ".join(value) if isinstance(value, tuple) else value for key, value in wanted.items()}
        lacking = [f"{key} {value}" for key, value in named.items() if key != "eval_env"]
        raise Undecidable(f"the grid has no run with {' and '.join(lacking) or 'an architecture of the paper'}")
    return runs.set_index(COORDINATES)


def _lag(results: Results) -> int:
    if HEADLINE_LAG not in results.lags:
        raise Undecidable(f"the horizon is shorter than lag {HEADLINE_LAG}")
    return HEADLINE_LAG


def _emergence(results: Results, eval_env: object = AS_PLAYED, **wanted: object) -> Estimate:
    """The share of runs that have a 100% message at lag 4, averaged over some environments."""
    _runs(results, **wanted)
    return share_of_runs(emergence(results, _lag(results), eval_env, **wanted))


def _effect_of_pressure(results: Results, metric: str, rivals: dict[str, str]) -> Estimate:
    """On RG: the runs with the temporal loss and TRG training, less the others among the `rivals`."""
    pressed = _runs(results, eval_env="rg", loss="temporal", train_env="trg")
    others = _runs(results, eval_env="rg", **rivals).drop(pressed.index)
    return difference_of_means(pressed[metric], others[metric])


def _alike(results: Results, quote: Quotes, metric: str, architectures: Names, test: str) -> Finding:
    scores = _runs(results, eval_env="rg", architecture=architectures)[metric]
    margin, groups = 0.2 * scores.mean(), dict(iter(scores.groupby("architecture", sort=False)))
    if test == "significance":
        if math.isnan(p := kruskal(groups).p):
            raise Undecidable("too few runs or architectures for the paper's test")
        return Finding(bool(p >= 0.05), f"Kruskal–Wallis gives p = {quote.number('p', p, '.2g')}")
    gaps = {(a, b): difference_of_means(groups[a], groups[b]) for a, b in combinations(groups, 2)}
    holds, pair = weakest(gaps, lambda gap: within(gap, -margin, margin), lambda gap: -abs(gap.value))
    gap, allowed = quote.number("gap", gaps[pair], "+.4f"), quote.number("margin", margin, ".4f")
    names = " less ".join(results.architecture_labels[name] for name in pair)
    return Finding(holds, f"The gap that decides is {names}: {gap}, against a margin of {allowed}")


@claim(
    "T1", "Every kind of agent exceeds 95% on RG.", "Over 95%", "figure_8 accuracy snapshots", readings=_ARCHITECTURES
)
def accurate(results: Results, quote: Quotes, architectures: Names) -> Finding:
    """For each architecture, loss and training environment, mean accuracy on RG is above 95%."""
    kinds = _runs(results, eval_env="rg", architecture=architectures)["accuracy"].groupby(COORDINATES[:3])
    means = {kind: mean_of(accuracy, SHARE) for kind, accuracy in kinds}
    holds, lowest = weakest(means, lambda mean: above(mean, 0.95))
    architecture, loss, train_env = lowest
    kind = f"{results.architecture_labels[architecture]} with the {loss} loss on {train_env.upper()}"
    return Finding(holds, f"The weakest kind is {kind}: {quote.percent('weakest', means[lowest])}")


@claim(
    "T2",
    "The Hard environments are significantly harder.",
    "About 72% on RG Hard, 85% on TRG Hard",
    "figure_8 accuracy",
)
def hard_is_harder(results: Results, quote: Quotes) -> Finding:
    """On each of the two walks, which made the published numbers, runs are less accurate than on RG, and their mean
    is within 5 points of the published one."""
    accuracy = _runs(results).pivot(columns="eval_env", values="accuracy")
    parts, means = [], {name: mean_of(accuracy[name], SHARE) for name in accuracy}
    for name, expected in (("rg_hard_walk", 0.72), ("trg_hard_walk", 0.85)):
        parts += [
            above(mean_of(accuracy["rg"] - accuracy[name], (-1, 1)), 0),
            within(means[name], expected - 0.05, expected + 0.05),
        ]
    said = {name: quote.percent(name, mean) for name, mean in means.items() if name == "rg" or "hard" in name}
    measured = (
        "{rg_hard_walk} and {trg_hard_walk} on the walks, against {rg} on RG; "
        "as the text defines them, RG Hard has {rg_hard} and TRG Hard {trg_hard}"
    )
    return Finding(all_of(parts), measured.format_map(said))


@claim(
    "T3",
    "Base never reaches M = 100%; on Always Same at lag 4 it reaches 60%.",
    "60% on Always Same, 85% on TRG",
    "table_1 figure_10",
    basis="construction",
    primary=True,
)
def base_never_emerges(results: Results, quote: Quotes) -> Finding:
    """No Base run has M = 100% at any lag, and the largest on Always Same at lag 4 is 60%. Both are maxima, so they
    have no interval."""
    runs = _runs(results, architecture="base")
    largest = runs[[f"max_m_{lag}" for lag in results.lags]].max(axis=None)
    always_same = where(runs, eval_env="always_same")[f"max_m_{_lag(results)}"].max()
    reason = "This holds by construction: Base always gives an object one message, and a first appearance is no repeat"
    there, anywhere = quote.percent("always same", always_same / 100), quote.percent("largest", largest / 100)
    return Finding(
        bool(largest < 100 and round(always_same) == 60),
        f"{there} on Always Same at lag 4, and at most {anywhere} anywhere. {reason}",
    )


@claim(
    "T4",
    "Over 95% of the runs with a memory have a 100% message.",
    "97% to 100%",
    "table_2 table_7 snapshots",
    readings=_WITH_A_MEMORY,
    primary=True,
)
def references_emerge(results: Results, quote: Quotes, architectures: Names) -> Finding:
    """The share that has one at lag 4, averaged over Always Same, TRG and TRG Hard, is above 95%. Its interval counts
    each run once."""
    share = _emergence(results, architecture=architectures)
    return Finding(above(share, 0.95), f"{quote.percent('share', share)} at lag 4")


@claim(
    "T5",
    "The temporal loss is neither needed nor enough for that.",
    "Over 98% without it; 0% for Base with it",
    "table_2",
    basis="restatement",
    primary=True,
)
def loss_is_irrelevant(results: Results, quote: Quotes) -> Finding:
    """T4's share is above half without the loss, which restates T4. It is below half for Base with the loss, which
    restates T3."""
    without = _emergence(results, architecture=REMEMBERING, loss="regular")
    base = _emergence(results, architecture="base", loss="temporal")
    measured = (
        f"{quote.percent('without', without)} without it, and {quote.percent('base', base.value)} for Base with it"
    )
    return Finding(all_of([above(without, 0.5), below(base, 0.5)]), measured)


@claim(
    "T6",
    "M is 0 on Never Same, and on RG and RG Hard but for chance repeats.",
    "0%",
    "figure_6 figure_11",
    basis="construction",
)
def silent_without_repeats(results: Results, quote: Quotes) -> Finding:
    """No message marks a repeat on Never Same, and on RG and RG Hard no more do than the 99.9th percentile of what
    chance gives. It checks the environments and the metric, and not the agents."""
    usage, game = results.usage, results.game
    logs = len(where(results.runs, eval_env=("rg", "rg_hard")))
    if not logs:
        raise Undecidable("every run diverged")
    repeats = (usage["repeats"] * usage["messages"]).groupby(usage["eval_env"]).sum()
    chances = logs * sum(max(results.eval_rounds - lag, 0) for lag in results.lags)
    expected, seen = chances / game.values**game.attributes, repeats["rg"] + repeats["rg_hard"]
    most = poisson.ppf(0.999, expected)
    measured = (
        f"{quote.count('never same', repeats['never_same'])} repeats on Never Same, and {quote.count('seen', seen)} on "
        f"RG and RG Hard, where chance gives {quote.number('expected', expected, '.1f')} on average, and the rule "
        f"allows {quote.count('allowed', most)}. This holds by construction: those environments do not repeat targets"
    )
    return Finding(bool(repeats["never_same"] == 0 and seen <= most), measured)


@claim(
    "T7",
    "Agents with a memory are no more accurate on TRG or TRG Hard.",
    "No increase",
    "table_52 table_53 figure_8",
    readings=_WITH_A_MEMORY,
)
def no_gain(results: Results, quote: Quotes, architectures: Names) -> Finding:
    """On both, their mean accuracy exceeds Base's by less than 1 point."""

    def gain(name: str) -> Estimate:
        sides = (_runs(results, eval_env=name, architecture=side)["accuracy"] for side in (architectures, "base"))
        return difference_of_means(*sides)

    trg, hard = gain("trg"), gain("trg_hard_walk")
    on_trg, on_hard = quote.points("trg", trg), quote.points("hard", hard)
    measured = f"Against Base, they have {on_trg} on TRG, and {on_hard} on TRG Hard"
    return Finding(all_of([below(trg, 0.01), below(hard, 0.01)]), measured)


@claim(
    "T8",
    "The temporal loss with TRG training costs about one point of accuracy.",
    "About −1 point",
    "table_11 table_20 figure_8",
    readings=_RIVALS,
)
def pressure_costs_accuracy(results: Results, quote: Quotes, rivals: dict[str, str]) -> Finding:
    """On RG, those runs are less accurate than their rivals, by between 0 and 2 points."""
    effect = _effect_of_pressure(results, "accuracy", rivals)
    return Finding(within(effect, -0.02, 0), f"They differ by {quote.points('effect', effect)}")


@claim(
    "T9",
    "topsim lies between 0.1 and 0.2, with a memory or without.",
    "0.1 to 0.2",
    "figure_9 table_54 snapshots",
    readings=_ARCHITECTURES,
)
def topsim_in_range(results: Results, quote: Quotes, architectures: Names) -> Finding:
    """Each architecture's mean topsim on RG is between 0.1 and 0.2."""
    groups = _runs(results, eval_env="rg", architecture=architectures)["topsim"].groupby("architecture", sort=False)
    means = {name: mean_of(topsim) for name, topsim in groups}
    measured = "; ".join(
        f"{results.architecture_labels[name]} {quote.number(name, mean)}" for name, mean in means.items()
    )
    return Finding(all_of(within(mean, 0.1, 0.2) for mean in means.values()), measured)


@claim(
    "T10",
    "The use of messages for repeats rises with the repetition chance.",
    "Rises for all agents",
    "figure_17 figure_18 figure_19 figure_20",
    readings={
        "measure": {
            "the share of messages with an M above 0": "marking / messages",
            "the mean M": "m / messages",
            "the mean of each M above 0": "m / marking",
        }
    },
)
def m_rises(results: Results, quote: Quotes, measure: str) -> Finding:
    """For each architecture, the measure rises with each step of the chance, at lag 4 over TRG and TRG Hard. The
    paper's text speaks of a share of messages, and its figures leave out those whose M is 0."""
    _runs(results)
    usage = where(results.usage_by_run, architecture=ARCHITECTURES, eval_env=AS_PLAYED[1:], lag=_lag(results))
    usage = usage.assign(m=usage["m"] * usage["messages"] / 100, marking=(usage["m"] > 0) * usage["messages"])
    shares = usage.groupby(COORDINATES)[["m", "marking", "messages"]].sum().eval(measure)
    groups = dict(iter(shares.groupby(["architecture", "repeat_chance"])))
    rises = {
        (name, low, high): difference_of_means(groups.get((name, high), []), groups.get((name, low), []))
        for name in shares.index.unique("architecture")
        for low, high in pairwise(sorted(results.repeat_chances))
    }
    holds, step = weakest(rises, lambda rise: above(rise, 0))
    name, low, high = step
    said = f"{results.architecture_labels[name]} from {low:g} to {high:g}: {quote.points('step', rises[step])}"
    return Finding(holds, f"The weakest step is {said}")


@claim("T11", "The 100% messages are mostly over 90% correct.", "Most above 90%", "figure_14 figure_15 figure_16")
def references_are_understood(results: Results, quote: Quotes) -> Finding:
    """Of a run's 100% messages at lag 4 on Always Same, TRG and TRG Hard, on average over half are over 90% correct."""
    counts = where(results.correctness, architecture=REMEMBERING, lag=_lag(results), eval_env=AS_PLAYED)
    counts = counts.assign(understood=counts["messages"] * (10 * counts["right"] > 9 * counts["uses"]))

    def share(rows: pd.DataFrame) -> Estimate:
        sums = rows.groupby(COORDINATES)[["understood", "messages"]].sum()
        return mean_of(sums["understood"] / sums["messages"], SHARE)

    means = {name: share(rows).value for name, rows in counts.groupby("eval_env")}
    parts = (f"{quote.percent(name, mean)} on {results.environment_labels[name]}" for name, mean in means.items())
    overall = share(counts)
    return Finding(above(overall, 0.5), f"{quote.percent('share', overall)} of them are: {', '.join(parts)}")


@claim(
    "T12",
    "posdis does not differ between architectures.",
    "No significant difference",
    "table_55 posdis",
    readings=_ALIKE,
)
def posdis_alike(results: Results, quote: Quotes, architectures: Names, test: str) -> Finding:
    """On RG, the paper's test finds no difference at the level 0.05. Since few runs would pass that, every two
    architectures' means must also differ by less than a margin, a fifth of the overall mean."""
    return _alike(results, quote, "posdis", architectures, test)


@claim(
    "T13",
    "bosdis does not differ between architectures.",
    "None in §5.7, though Table 56 shows one",
    "table_56 bosdis",
    readings=_ALIKE,
)
def bosdis_alike(results: Results, quote: Quotes, architectures: Names, test: str) -> Finding:
    """As for T12."""
    return _alike(results, quote, "bosdis", architectures, test)


@claim(
    "T14",
    "The temporal loss with TRG training lowers topsim.",
    "Significantly lower",
    "table_36 table_37 table_38 table_39 figure_9",
    readings=_RIVALS,
)
def pressure_lowers_topsim(results: Results, quote: Quotes, rivals: dict[str, str]) -> Finding:
    """On RG, those runs have a lower mean topsim than their rivals."""
    effect = _effect_of_pressure(results, "topsim", rivals)
    return Finding(below(effect, 0), f"They differ by {quote.number('effect', effect, '+.4f')}")


@claim(
    "T15",
    "The 100% messages refer to the past.",
    "Taken to follow from M = 100%",
    "controls temporal_messages snapshots",
    primary=True,
)
def references_are_real(results: Results, quote: Quotes) -> Finding:
    """Over half of the Temporal and TemporalR runs have a word for the past, by any of our controls, on Always Same,
    TRG or TRG Hard. Attention is left out, since its released receiver has no past to refer to."""
    _runs(results, architecture=REFERRING)
    met = checks_by_run(results, architecture=REFERRING)
    passing = share_of_runs(met[WORD_CHECKS].any(axis=1))
    untrained, trained = (
        where(results.table(name), lag=_lag(results), architecture=REFERRING)["messages"].mean()
        for name in ("untrained", "controls")
    )
    measured = (
        f"{quote.percent('passes', passing)} pass. {quote.percent('untrained', met['Untrained'].mean())} meet the "
        f"paper's criterion untrained, though a log then has {quote.number('messages untrained', untrained, '.2f')} "
        f"such messages at lag 4, against {quote.count('messages trained', trained)} when trained"
    )
    return Finding(above(passing, 0.5), measured)


@claim(
    "T16",
    "One message can mark the repeats of 12 objects.",
    "In one TemporalR run, on Always Same at lag 1",
    "temporal_messages",
)
def one_message_serves_many(results: Results, quote: Quotes) -> Finding:
    """In some TemporalR run, one of the three most used messages with M = 100% on Always Same has that M at lag 1, and
    stands for 12 objects or more. That none does counts only if the interval rules out the paper's 1 run in 120."""
    runs = len(_runs(results, architecture="temporal_r", eval_env="always_same"))
    found = where(results.top_messages, architecture="temporal_r", eval_env="always_same", lag=1)
    having, most = len(found[found["objects"] >= 12].drop_duplicates(COORDINATES)), max(found["objects"], default=0)
    share = share_of(having / runs, runs)
    holds: Holds = having > 0
    if not having and below(share, 1 / 120) is not True:
        holds = Open(False, 120 * share.high)  # without a case, the interval narrows in step with the runs
    counts = f"{quote.count('having', having)} of {quote.count('runs', runs)} runs have such a message"
    return Finding(
        holds, f"{counts}: {quote.percent('share', share)}. The most objects are {quote.count('most', most)}"
    )


@claim(
    "T17",
    "Base's messages fall on repeats as often as the repetition chance.",
    "75% at a chance of 0.75",
    "figure_6 figure_17",
    basis="construction",
)
def base_follows_chance(results: Results, quote: Quotes) -> Finding:
    """On TRG, the share of Base's uses that fall on a repeat, at any lag, is within 10 points of the chance. In a game
    of few objects, the repeats that luck gives are added to that."""
    game, rounds = results.game, results.eval_rounds
    objects, holds, said = game.values**game.attributes, [], []
    repeats = _runs(results, architecture="base", eval_env="trg")["repeated_targets"]
    for chance, shares in repeats.groupby("repeat_chance"):
        distinct = -objects * math.expm1(-(1 - chance) * rounds / objects)
        share, expected = mean_of(shares, SHARE), 1 - distinct / rounds
        holds.append(within(share, expected - 0.1, expected + 0.1))
        said.append(f"{quote.percent(f'at {chance:g}', share)} at {chance:g}")
    return Finding(all_of(holds), f"It is {', '.join(said)}")


@claim(
    "T18",
    "100% messages explain the low compositionality scores.",
    "A conjecture, in §7",
    "figure_9 posdis bosdis",
    readings={"strength": {"some of the gap": 0, "most of the gap": 0.5}},
)
def references_hide_structure(results: Results, quote: Quotes, strength: float) -> Finding:
    """On TRG, the topsim of the agents with a memory rises without the rounds whose message has M = 100% at some lag.
    That closes some, or over half, of the gap to 0.4, the score of the earlier work that the paper compares with."""
    every = _runs(results, architecture=REMEMBERING, eval_env="trg")
    if (left := where(if_measured(results, "descriptions"), architecture=REMEMBERING).set_index(COORDINATES)).empty:
        raise Undecidable("these results have no scores without those messages")
    rises = {name: mean_of(left[name] - every[name]) for name in COMPOSITIONALITY}
    said = (f"{name} by {quote.number(name, rise, '+.4f')}" for name, rise in rises.items())
    measured = f"Leaving out their {quote.percent('share', 1 - left['share'].mean())} of rounds moves {', '.join(said)}"
    return Finding(above(rises["topsim"], strength * (0.4 - every["topsim"].mean())), measured)


@claim(
    "T19",
    "Temporal references bring a language closer to an optimal code.",
    "A conjecture, from Zipf's law",
    "figure_22 figure_23 figure_24",
    basis="untestable",
)
def references_save_bits(results: Results, quote: Quotes) -> Finding:
    """No rule decides it. The row says how often the messages with M = 100% at lag 4 are used on TRG, since only a
    frequent message gains from a short form."""
    _runs(results, architecture=REMEMBERING)
    usage = where(results.usage_by_run, architecture=REMEMBERING, eval_env="trg", lag=_lag(results))
    sums = usage.eval("rounds = uses * messages").groupby(usage["m"] == 100)[["rounds", "messages"]].sum()
    uses = (sums["rounds"] / sums["messages"]).reindex([True, False])
    measured = (
        f"A 100% message is used {quote.number('uses', uses[True], '.2f')} times, and any other "
        f"{quote.number('other uses', uses[False], '.2f')}"
    )
    return Finding(None, measured, "the paper expects it under a pressure to be brief, which its agents do not have")


@claim(
    "T20",
    "Agents with a memory have 100% messages on TRG Hard too.",
    "A largest M of 100%",
    "table_1",
    basis="restatement",
)
def references_on_hard(results: Results, quote: Quotes) -> Finding:
    """T4's share is above half on TRG Hard alone."""
    share = _emergence(results, "trg_hard_walk", architecture=REMEMBERING)
    return Finding(above(share, 0.5), f"{quote.percent('trg_hard_walk', share)} of runs do")


@claim(
    "T21",
    "TRG Hard is easier than RG Hard, and as much so for Base.",
    "About 13 points",
    "figure_8 accuracy",
)
def hard_gain_is_not_from_references(results: Results, quote: Quotes) -> Finding:
    """On the walks, Base is more accurate on TRG Hard than on RG Hard, and the gain of the agents with a memory is
    within 2 points of Base's."""

    def gain(architecture: object, walk: str = "_walk") -> pd.Series:
        hard = (f"trg_hard{walk}", f"rg_hard{walk}")
        repeating, plain = (_runs(results, architecture=architecture, eval_env=name)["accuracy"] for name in hard)
        return repeating - plain

    base, gap = mean_of(gain("base"), (-1, 1)), difference_of_means(gain(REMEMBERING), gain("base"))
    measured = (
        f"On the walks Base gains {quote.points('base', base)}, and a memory adds {quote.points('gap', gap)}. As the "
        f"text defines them, the repeats gain {quote.points('text', mean_of(gain(ARCHITECTURES, ''), (-1, 1)))}"
    )
    return Finding(all_of([above(base, 0), within(gap, -0.02, 0.02)]), measured)


@claim(
    "T22",
    "100% messages emerge even if no target repeats in training.",
    "They do",
    "table_1 table_2",
    basis="restatement",
)
def training_is_irrelevant(results: Results, quote: Quotes) -> Finding:
    """T4's share is above half for the agents with a memory that trained on RG."""
    share = _emergence(results, architecture=REMEMBERING, train_env="rg")
    return Finding(above(share, 0.5), f"{quote.percent('share', share)} of those runs have one")


@claim(
    "T23", "The temporal loss does little to improve the language.", "Nothing, by §8", "figure_8 figure_9", primary=True
)
def loss_does_not_help(results: Results, quote: Quotes) -> Finding:
    """On RG, the runs with that loss lead the others by less than T7's 1 point of accuracy, and by less than T18's 0.01
    of topsim."""
    temporal, regular = (_runs(results, eval_env="rg", loss=loss) for loss in ("temporal", "regular"))
    leads = {name: difference_of_means(temporal[name], regular[name]) for name in ("accuracy", *COMPOSITIONALITY)}
    said = (f"{name} by {quote.number(name, leads[name], '+.4f')}" for name in COMPOSITIONALITY)
    measured = f"It moves accuracy by {quote.points('accuracy', leads['accuracy'])}, {', '.join(said)}"
    return Finding(all_of(below(leads[name], 0.01) for name in ("accuracy", "topsim")), measured)
