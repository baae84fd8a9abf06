"""The thesis's claims, each with the rule that decides it. They are about its three decoders alone.

Intervals are 95%, over games, which are paired. A bound is met when the whole interval meets it, and missed when none
of it does. A verdict goes by the thesis's text, and the one by its released code follows it.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from refgames import claim
from refgames.report.ledger import Finding, Quotes, Undecidable, above, all_of, below, weakest
from refgames.stats.intervals import Estimate, change_of_share, correlation_of, mean_of, wilson
from refgames.studies.pragmatic.grid import Method
from refgames.studies.pragmatic.results import Results

_DECODERS = ("multinomial", "beam", "diverse_beam")
_DIFFICULTIES = ("easy", "hard")


def _methods(results: Results, *decoders: str, samples: int | None = None) -> list[Method]:
    plain = (each for each in results.methods if each.rationality is None)
    return [each for each in plain if each.decoder in (decoders or _DECODERS) and samples in (None, each.samples)]


def _by_game(results: Results, metric: str, difficulties: Sequence[str] = _DIFFICULTIES) -> pd.DataFrame:
    """Averaged over the difficulties."""
    if results.as_released:
        difficulties = ["nearest" if each == "hard" else each for each in difficulties]
        if (metric := f"{metric}_as_released") not in results.outcomes:
            raise Undecidable("these results hold no games with its λ")
    if lacking := [each for each in difficulties if each not in results.settings.difficulties]:
        raise Undecidable(f"the grid has no {' or '.join(lacking)} games")
    played = [results.by_game(metric, each) for each in difficulties]
    return sum(played[1:], played[0]) / len(played)


def _bigrams(results: Results) -> pd.DataFrame:
    """One decoding serves every difficulty and every λ."""
    return results.by_game("distinct_2", results.settings.difficulties[0])


def _gap(games: pd.DataFrame, pairs: Sequence[tuple[Method, Method]], estimate: Callable = mean_of) -> Estimate:
    """The first of a pair less the second, averaged over the pairs that the grid has."""
    gaps = [games[a.name] - games[b.name] for a, b in pairs if a.name in games and b.name in games]
    if not gaps:
        raise Undecidable("the grid lacks the decoders to compare")
    return estimate(np.mean(gaps, axis=0))


def _best_diverse_less(results: Results, rival: str, difficulties: Sequence[str]) -> Estimate:
    """At each B, the best diverse beam is picked on the even games, and meets its rival on the odd ones."""
    won, pairs = _by_game(results, "won", difficulties), []
    picking = won.iloc[::2].mean()
    for other in _methods(results, rival):
        if diverse := _methods(results, "diverse_beam", samples=other.samples):
            pairs.append((max(diverse, key=lambda method: picking[method.name]), other))
    return _gap(won.iloc[1::2], pairs, change_of_share)


def _against(results: Results, rival: str, *decoders: str) -> list[tuple[Method, Method]]:
    """Each of their settings with the rival at the same B, where the grid has that."""
    pairs = [(method, Method(rival, method.samples)) for method in _methods(results, *decoders)]
    return [pair for pair in pairs if pair[1] in results.methods]


@claim("P1", "Every decoder exceeds 80% on easy games.", "82% to 95%", "table_5_1 table_5_2 table_5_3")
def easy_games_are_won(results: Results, quote: Quotes) -> Finding:
    """In every easy cell, Wilson's interval of accuracy is above 80%."""
    won = _by_game(results, "won", ["easy"])
    means = {method: won[method.name].mean() for method in _methods(results)}
    shares = {method: Estimate(mean, *map(float, wilson(mean, len(won)))) for method, mean in means.items()}
    holds, lowest = weakest(shares, lambda share: above(share, 0.8))
    share = quote.percent("weakest", shares[lowest])
    return Finding(holds, f"The weakest is {lowest.label} at B = {lowest.samples}: {share}")


@claim("P2", "Hard games are much harder.", "42% to 52%, against 82% to 95%", "accuracy_by_size table_5_2 table_5_5")
def hard_games_are_harder(results: Results, quote: Quotes) -> Finding:
    """Over all cells, accuracy on hard games is lower than on easy ones by over 20 points: half the published gap."""
    names = [method.name for method in _methods(results)]
    easy, hard = (_by_game(results, "won", [each])[names].mean(axis=1) for each in _DIFFICULTIES)
    gap = change_of_share(hard - easy)
    measured = (
        f"{quote.percent('hard', hard.mean())} on hard games, "
        f"against {quote.percent('easy', easy.mean())} on easy ones: {quote.points('gap', gap)}"
    )
    return Finding(below(gap, -0.2), measured)


@claim(
    "P3",
    "Diversity falls in the order γ 0.01, beam, γ 0.2, γ 0.8.",
    "0.54, 0.41, 0.35, 0.19 at B = G = 10",
    "table_5_7 table_5_8 table_5_9",
)
def diversity_is_ordered(results: Results, quote: Quotes) -> Finding:
    """With G = B, and averaged over B, normalised distinct bigrams fall at each of the three steps."""
    bigrams = _bigrams(results)

    def method(gamma: float | None, samples: int) -> Method:
        return Method("diverse_beam", samples, samples, gamma) if gamma else Method("beam", samples)

    steps = pairwise([0.01, None, 0.2, 0.8])
    gaps = [
        _gap(bigrams, [(method(later, size), method(earlier, size)) for size in results.sizes])
        for earlier, later in steps
    ]
    said = (quote.number(f"step {number}", gap, "+.3f") for number, gap in enumerate(gaps, 1))
    return Finding(all_of(below(gap, 0) for gap in gaps), f"The steps are {', '.join(said)}")


@claim("P4", "At γ 0.01, more groups give more diversity.", "0.44, 0.53, 0.54 at B = 10", "table_5_8 table_5_9")
def groups_add_diversity(results: Results, quote: Quotes) -> Finding:
    """At each B, normalised distinct bigrams rise with each step of G."""
    bigrams, gaps = _bigrams(results), {}
    for size in results.sizes:
        ladder = [method for method in _methods(results, "diverse_beam", samples=size) if method.penalty == 0.01]
        for fewer, more in pairwise(sorted(ladder, key=lambda method: method.groups or 0)):
            gaps[f"from G = {fewer.groups} to {more.groups} at B = {size}"] = _gap(bigrams, [(more, fewer)])
    holds, step = weakest(gaps, lambda gap: above(gap, 0))
    return Finding(holds, f"The weakest step is {step}: {quote.number('step', gaps[step], '+.3f')}")


@claim(
    "P5",
    "Beam is less accurate than multinomial, and than the best diverse beam.",
    "By 0 to 8 points, and by 2 to 6",
    "table_5_2 performance_hard_10 pairs_accuracy_easy pairs_accuracy_hard claims_by_seats",
)
def beam_is_worst(results: Results, quote: Quotes) -> Finding:
    """Averaged over B and over easy and hard games, both beat beam. The best diverse beam is picked on half of the
    games, and tested on the other half."""
    sampled = _gap(_by_game(results, "won"), _against(results, "beam", "multinomial"), change_of_share)
    diverse = _best_diverse_less(results, "beam", _DIFFICULTIES)
    measured = (
        f"Against beam, multinomial has {quote.points('multinomial', sampled)}, "
        f"and the best diverse beam {quote.points('diverse', diverse)}"
    )
    return Finding(all_of([above(sampled, 0), above(diverse, 0)]), measured)


@claim(
    "P6",
    "On hard games the best diverse beam beats multinomial.",
    "By 1 point",
    "performance_hard_10 table_5_5 pairs_accuracy_hard pairs_accuracy_nearest claims_by_seats",
)
def diverse_wins_hard_games(results: Results, quote: Quotes) -> Finding:
    """Averaged over B, it is more accurate. It is picked on half of the games, and tested on the other half. Its lead
    over plain beam shows whether a gain is owed to its diversity."""
    gap, over_beam = (_best_diverse_less(results, rival, ["hard"]) for rival in ("multinomial", "beam"))
    measured = (
        f"It has {quote.points('gap', gap)} against multinomial, and {quote.points('beam', over_beam)} against beam"
    )
    return Finding(above(gap, 0), measured)


@claim(
    "P7",
    "Multinomial has the lowest entropy.",
    "0.42 to 0.54, against 0.66 to 1.41",
    "table_5_2 pairs_entropy_easy pairs_entropy_hard",
)
def multinomial_is_confident(results: Results, quote: Quotes) -> Finding:
    """Over easy and hard games, every other cell's entropy is higher than multinomial's at the same B."""
    entropy = _by_game(results, "entropy")
    gaps = {pair[0]: _gap(entropy, [pair]) for pair in _against(results, "multinomial", "beam", "diverse_beam")}
    holds, lowest = weakest(gaps, lambda gap: above(gap, 0))
    gap = quote.number("gap", gaps[lowest], "+.2f")
    return Finding(holds, f"Against multinomial, {lowest.label} at B = {lowest.samples} has {gap} nats")


@claim(
    "P8",
    "More diverse candidates give higher accuracy.",
    "Stated, without a figure",
    "accuracy_by_diversity claims_by_seats",
)
def diversity_helps(results: Results, quote: Quotes) -> Finding:
    """Among the cells of one B, over easy and hard games, Spearman's correlation of distinct bigrams with accuracy is
    positive, averaged over B. It is also given without γ 0.8, whose candidates are less diverse than plain beam's."""
    every = _methods(results)
    estimate, without = (_correlation(results, own) for own in (every, [each for each in every if each.penalty != 0.8]))
    said = quote.number("correlation", estimate, "+.2f"), quote.number("without", without, "+.2f")
    return Finding(above(estimate, 0), "The correlation is {}, and without γ 0.8 it is {}".format(*said))


def _correlation(results: Results, methods: list[Method]) -> Estimate:
    bigrams, won = _bigrams(results), _by_game(results, "won")
    names = ([each.name for each in methods if each.samples == size] for size in results.sizes)
    families = [won.columns.get_indexer(own) for own in names if len(own) >= 3]
    if not families:
        return Estimate(np.nan)

    def correlation(means: np.ndarray) -> np.ndarray:
        means, found = means.round(12), []  # so that equal means tie
        for family in families:
            x, y = (rankdata(means[:, side, family], axis=1) - (len(family) + 1) / 2 for side in range(2))
            found.append((x * y).sum(1) / np.sqrt((x * x).sum(1) * (y * y).sum(1)).clip(min=1e-12))
        return np.mean(found, axis=0)

    return correlation_of(correlation, np.stack([bigrams, won], 1))


@claim(
    "P9",
    "Diverse beam costs about ten times as much as multinomial, or more.",
    "9 to 434 times",
    "table_5_3 accuracy_by_size",
    basis="implementation",
)
def diverse_is_slow(results: Results, quote: Quotes) -> Finding:
    """The geometric mean of the ratio of runtimes at the same B is above 8, with an interval over cells. It describes
    an implementation, and not the algorithm."""
    seconds = results.cells["runtime_s"].loc[results.settings.difficulties[0]]
    ratios = [
        seconds[slow.name] / seconds[fast.name] for slow, fast in _against(results, "multinomial", "diverse_beam")
    ]
    ratio = Estimate(*np.exp(mean_of(np.log(ratios))))
    uneven = (
        "The race is uneven: our beams with the same first tokens share one step of the speaker, "
        "and our sampler runs the speaker for every candidate"
    )
    return Finding(above(ratio, 8), f"{quote.number('ratio', ratio, '.2f')} times here. {uneven}")


@claim(
    "P10",
    "Diverse beam is more fluent than multinomial.",
    "A conjecture",
    "fluency_easy fluency_hard accuracy_by_fluency",
)
def diverse_is_fluent(results: Results, quote: Quotes) -> Finding:
    """Over its cells, and over easy and hard games, its chosen utterances have a lower perplexity than multinomial's at
    the same B."""
    return _more_fluent(results, quote, "multinomial")


@claim("P11", "Diverse beam is more fluent than plain beam.", "A conjecture", "fluency_easy fluency_hard")
def diverse_is_more_fluent_than_beam(results: Results, quote: Quotes) -> Finding:
    """As for P10, against beam."""
    return _more_fluent(results, quote, "beam")


def _more_fluent(results: Results, quote: Quotes, rival: str) -> Finding:
    ratio = Estimate(*np.exp(_gap(_by_game(results, "surprisal"), _against(results, rival, "diverse_beam"))))
    return Finding(below(ratio, 1), f"Its perplexity is {quote.number('ratio', ratio, '.2f')} times {rival}'s")


@claim("P12", "Multinomial is more diverse than beam.", "0.46 against 0.41 at B = 10", "table_5_7 table_5_8 table_5_9")
def sampling_is_diverse(results: Results, quote: Quotes) -> Finding:
    """Averaged over B, it has more normalised distinct bigrams."""
    gap = _gap(_bigrams(results), _against(results, "beam", "multinomial"))
    return Finding(above(gap, 0), f"The gap is {quote.number('gap', gap, '+.3f')}")


@claim(
    "P13",
    "Diverse beam at γ 0.01 is more diverse than multinomial.",
    "0.54 against 0.46 at B = G = 10",
    "table_5_7 table_5_8 table_5_9",
)
def search_is_most_diverse(results: Results, quote: Quotes) -> Finding:
    """With G = B, and averaged over B, it has more normalised distinct bigrams."""
    pairs = [(Method("diverse_beam", size, size, 0.01), Method("multinomial", size)) for size in results.sizes]
    gap = _gap(_bigrams(results), pairs)
    return Finding(above(gap, 0), f"The gap is {quote.number('gap', gap, '+.3f')}")
