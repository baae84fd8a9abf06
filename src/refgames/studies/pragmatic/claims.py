"""The thesis's claims, each with the rule that decides it. They are about its three decoders alone.

Intervals are 95%, over agent seeds and games, which are paired. Hard games are the `nearest`, which made the published
numbers. The first value of each choice is the one that is nearest to the thesis's own set-up.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from refgames import Results, claim
from refgames.report.rules import Finding, Quotes, Undecidable, above, all_of, below, weakest
from refgames.stats.intervals import Estimate, change_of_share, crossed_correlation, crossed_mean, mean_of, wilson

from .grid import Method

_SEARCHES = ("beam", "diverse_beam")
_DIFFICULTIES = ("easy", "nearest")

_SAMPLER = {"sampler": {"plain": "multinomial", "cooled": "cooled_multinomial"}}
# A judge's label goes with a column of the outcomes, and a weight's with the ending of that column's name.
_WEIGHT = {"weight": {"the code's": "_as_released", "the text's": ""}}
_ACCURACY = {"judge": {"the listener": "listener_won", "another": "won"}, **_WEIGHT, **_SAMPLER}
_TEXTS = {
    "texts": {
        "candidates": "candidate_surprisal",
        "chosen with the code's weight": "surprisal_as_released",
        "chosen with the text's weight": "surprisal",
    }
}

Pairs = Sequence[tuple[Method, Method]]


def _methods(results: Results, *decoders: str, samples: int | None = None) -> list[Method]:
    plain = [method for method in results.methods if method.rationality is None]
    for decoder in decoders:
        if all(method.decoder != decoder for method in plain):
            raise Undecidable(f"the grid has no {decoder}")
    return [method for method in plain if method.decoder in decoders and samples in (None, method.samples)]


def _games(results: Results, metric: str, difficulties: Sequence[str] = _DIFFICULTIES) -> pd.DataFrame:
    """A row per seed and game, and a column per method, averaged over the difficulties."""
    if metric not in results.by_seed_and_game:
        raise Undecidable(f"these results were made without the outcome {metric}")
    if lacking := [name for name in difficulties if name not in results.difficulties]:
        raise Undecidable(f"the grid has no {' or '.join(lacking)} games")
    return sum(results.by_seed_and_game[metric, name] for name in difficulties) / len(difficulties)


def _bigrams(results: Results) -> pd.DataFrame:
    """One decoding serves every difficulty and every λ."""
    return _games(results, "distinct_2", results.difficulties[:1])


def _mean(scores: pd.Series, over_games: Callable = mean_of) -> Estimate:
    return crossed_mean(scores.unstack("game").to_numpy(), over_games)


def _gap(games: pd.DataFrame, pairs: Pairs, over_games: Callable = mean_of) -> Estimate:
    """The first of a pair less the second, averaged over the pairs that the grid has."""
    gaps = [games[a.name] - games[b.name] for a, b in pairs if a.name in games and b.name in games]
    if not gaps:
        raise Undecidable("the grid lacks the decoders to compare")
    return _mean(sum(gaps) / len(gaps), over_games)


def _best_diverse_less(results: Results, won: pd.DataFrame, rival: str) -> Estimate:
    """At each B, the best diverse beam is picked on the even games, and meets its rival on the odd ones."""
    is_even = won.index.get_level_values("game") % 2 == 0
    picking, pairs = won[is_even].mean(), []
    for other in _methods(results, rival):
        if diverse := _methods(results, "diverse_beam", samples=other.samples):
            pairs.append((max(diverse, key=lambda method: picking[method.name]), other))
    return _gap(won[~is_even], pairs, change_of_share)


def _against(results: Results, rival: str, *decoders: str) -> Pairs:
    """Each of their settings with the rival at the same B, where the grid has that."""
    rivals = _methods(results, rival)
    return [
        (method, other)
        for method in _methods(results, *decoders)
        for other in rivals
        if other.samples == method.samples
    ]


@claim(
    "P1", "Every decoder exceeds 80% on easy games.", "82% to 95%", "table_5_1 table_5_2 table_5_3", readings=_ACCURACY
)
def easy_games_are_won(results: Results, quote: Quotes, judge: str, weight: str, sampler: str) -> Finding:
    """In every easy cell, accuracy is above 80%."""

    def share(games: np.ndarray) -> Estimate:
        return Estimate(games.mean(), *map(float, wilson(games.mean(), len(games))))

    won = _games(results, judge + weight, ["easy"])
    shares = {method: _mean(won[method.name], share) for method in _methods(results, sampler, *_SEARCHES)}
    holds, lowest = weakest(shares, lambda estimate: above(estimate, 0.8))
    said = quote.percent("weakest", shares[lowest])
    return Finding(holds, f"The weakest is {lowest.label} at B = {lowest.samples}: {said}")


@claim(
    "P2",
    "Hard games are much harder.",
    "42% to 52%, against 82% to 95%",
    "accuracy_by_size table_5_2 table_5_5",
    readings=_ACCURACY,
)
def hard_games_are_harder(results: Results, quote: Quotes, judge: str, weight: str, sampler: str) -> Finding:
    """Over all cells, accuracy on hard games is lower than on easy ones by over 20 points: half the published gap."""
    names = [method.name for method in _methods(results, sampler, *_SEARCHES)]
    easy, hard = (_games(results, judge + weight, [name])[names].mean(axis=1) for name in _DIFFICULTIES)
    gap = _mean(hard - easy, change_of_share)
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
        _gap(bigrams, [(method(later, size), method(earlier, size)) for size in results.by_size])
        for earlier, later in steps
    ]
    said = (quote.number(f"step {number}", gap, "+.3f") for number, gap in enumerate(gaps, 1))
    return Finding(all_of(below(gap, 0) for gap in gaps), f"The steps are {', '.join(said)}")


@claim("P4", "At γ 0.01, more groups give more diversity.", "0.44, 0.53, 0.54 at B = 10", "table_5_8 table_5_9")
def groups_add_diversity(results: Results, quote: Quotes) -> Finding:
    """At each B, normalised distinct bigrams rise with each step of G."""
    bigrams, gaps = _bigrams(results), {}
    for size in results.by_size:
        ladder = [method for method in _methods(results, "diverse_beam", samples=size) if method.penalty == 0.01]
        for fewer, more in pairwise(sorted(ladder, key=lambda method: method.groups or 0)):
            gaps[f"from G = {fewer.groups} to {more.groups} at B = {size}"] = _gap(bigrams, [(more, fewer)])
    holds, step = weakest(gaps, lambda gap: above(gap, 0))
    return Finding(holds, f"The weakest step is {step}: {quote.number('step', gaps[step], '+.3f')}")


@claim(
    "P5",
    "Beam is less accurate than multinomial, and than the best diverse beam.",
    "By 0 to 8 points, and by 2 to 6",
    "table_5_2 table_5_5 pairs_accuracy_easy pairs_accuracy_nearest claims_by_seats",
    readings=_ACCURACY,
    primary=True,
)
def beam_is_worst(results: Results, quote: Quotes, judge: str, weight: str, sampler: str) -> Finding:
    """Averaged over B and over easy and hard games, both beat beam. The best diverse beam is picked on half of the
    games, and tested on the other half."""
    won = _games(results, judge + weight)
    sampled = _gap(won, _against(results, "beam", sampler), change_of_share)
    diverse = _best_diverse_less(results, won, "beam")
    measured = (
        f"Against beam, multinomial has {quote.points('multinomial', sampled)}, "
        f"and the best diverse beam {quote.points('diverse', diverse)}"
    )
    return Finding(all_of([above(sampled, 0), above(diverse, 0)]), measured)


@claim(
    "P6",
    "On hard games the best diverse beam beats multinomial.",
    "By 1 point",
    "table_5_5 pairs_accuracy_nearest claims_by_seats",
    readings=_ACCURACY,
    primary=True,
)
def diverse_wins_hard_games(results: Results, quote: Quotes, judge: str, weight: str, sampler: str) -> Finding:
    """Averaged over B, it is more accurate. It is picked on half of the games, and tested on the other half."""
    gap = _best_diverse_less(results, _games(results, judge + weight, ["nearest"]), sampler)
    return Finding(above(gap, 0), f"It has {quote.points('gap', gap)} against multinomial")


@claim(
    "P7",
    "Multinomial has the lowest entropy.",
    "0.42 to 0.54, against 0.66 to 1.41",
    "table_5_2 pairs_entropy_easy pairs_entropy_nearest",
    basis="untestable",
)
def multinomial_is_confident(results: Results, quote: Quotes) -> Finding:
    """No rule decides it. The row gives the lowest entropy of a search, less multinomial's at the same B."""
    entropy = _games(results, "entropy_as_released")
    gaps = {pair[0]: _gap(entropy, [pair]) for pair in _against(results, "multinomial", *_SEARCHES)}
    _, lowest = weakest(gaps, lambda gap: True)
    gap = quote.number("gap", gaps[lowest], "+.2f")
    unlike = "the thesis counts the steps after an utterance's end for multinomial alone, and we count them for none"
    return Finding(None, f"Against multinomial, {lowest.label} at B = {lowest.samples} has {gap} nats", unlike)


@claim(
    "P8",
    "More diverse candidates give higher accuracy.",
    "Stated, without a figure",
    "accuracy_by_diversity claims_by_seats",
    readings=_ACCURACY,
    primary=True,
)
def diversity_helps(results: Results, quote: Quotes, judge: str, weight: str, sampler: str) -> Finding:
    """Among the cells of one B, over easy and hard games, Spearman's correlation of distinct bigrams with accuracy is
    positive, averaged over B. It is also given without γ 0.8, whose candidates are less diverse than plain beam's."""
    won, every = _games(results, judge + weight), _methods(results, sampler, *_SEARCHES)
    estimate = _correlation(results, won, every)
    without = _correlation(results, won, [method for method in every if method.penalty != 0.8])
    measured = (
        f"The correlation is {quote.number('correlation', estimate, '+.2f')}, "
        f"and without γ 0.8 it is {quote.number('without', without, '+.2f')}"
    )
    return Finding(above(estimate, 0), measured)


def _correlation(results: Results, won: pd.DataFrame, methods: list[Method]) -> Estimate:
    names = ([method.name for method in methods if method.samples == size] for size in results.by_size)
    families = [won.columns.get_indexer(family) for family in names if len(family) >= 3]
    if not families:
        return Estimate(np.nan)

    def correlation(means: np.ndarray) -> np.ndarray:
        means, found = means.round(12), []  # so that equal means tie
        for family in families:
            x, y = (rankdata(means[:, side, family], axis=1) - (len(family) + 1) / 2 for side in range(2))
            found.append((x * y).sum(1) / np.sqrt((x * x).sum(1) * (y * y).sum(1)).clip(min=1e-12))
        return np.mean(found, axis=0)

    scores = np.stack([_bigrams(results), won], 1)
    return crossed_correlation(correlation, scores.reshape(len(won.index.unique("seed")), -1, *scores.shape[1:]))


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
    seconds = results.cells["runtime_s"].loc[results.difficulties[0]]
    ratios = [
        seconds[slow.name] / seconds[fast.name] for slow, fast in _against(results, "multinomial", "diverse_beam")
    ]
    ratio = Estimate(*np.exp(mean_of(np.log(ratios))))
    measured = (
        f"{quote.number('ratio', ratio, '.2f')} times here. The race is uneven: our beams with the same first tokens "
        "share one step of the speaker, and our sampler runs the speaker for every candidate"
    )
    return Finding(above(ratio, 8), measured)


@claim(
    "P10",
    "Diverse beam is more fluent than multinomial.",
    "A conjecture",
    "fluency_easy fluency_nearest accuracy_by_fluency",
    readings=_TEXTS | _SAMPLER,
    primary=True,
)
def diverse_is_fluent(results: Results, quote: Quotes, texts: str, sampler: str) -> Finding:
    """Over its cells, and over easy and hard games, its texts have a lower perplexity than multinomial's at the same
    B."""
    return _is_more_fluent(results, quote, texts, sampler, "multinomial")


@claim(
    "P11",
    "Diverse beam is more fluent than plain beam.",
    "A conjecture",
    "fluency_easy fluency_nearest",
    readings=_TEXTS,
    primary=True,
)
def diverse_is_more_fluent_than_beam(results: Results, quote: Quotes, texts: str) -> Finding:
    """As for P10, against beam."""
    return _is_more_fluent(results, quote, texts, "beam", "beam")


def _is_more_fluent(results: Results, quote: Quotes, texts: str, rival: str, label: str) -> Finding:
    ratio = Estimate(*np.exp(_gap(_games(results, texts), _against(results, rival, "diverse_beam"))))
    return Finding(below(ratio, 1), f"Its perplexity is {quote.number('ratio', ratio, '.2f')} times {label}'s")


@claim(
    "P12",
    "Multinomial is more diverse than beam.",
    "0.46 against 0.41 at B = 10",
    "table_5_7 table_5_8 table_5_9",
    basis="untestable",
    readings=_SAMPLER,
)
def sampling_is_diverse(results: Results, quote: Quotes, sampler: str) -> Finding:
    """Averaged over B, it has more normalised distinct bigrams. We choose the cooled sampler's diversity, so this is
    not counted."""
    gap = _gap(_bigrams(results), _against(results, "beam", sampler))
    return Finding(above(gap, 0), f"The gap is {quote.number('gap', gap, '+.3f')}")


@claim(
    "P13",
    "Diverse beam at γ 0.01 is more diverse than multinomial.",
    "0.54 against 0.46 at B = G = 10",
    "table_5_7 table_5_8 table_5_9",
    basis="untestable",
    readings=_SAMPLER,
)
def search_is_most_diverse(results: Results, quote: Quotes, sampler: str) -> Finding:
    """With G = B, and averaged over B, it has more normalised distinct bigrams. As P12, it is not counted."""
    pairs = [
        (Method("diverse_beam", method.samples, method.samples, 0.01), method) for method in _methods(results, sampler)
    ]
    gap = _gap(_bigrams(results), pairs)
    return Finding(above(gap, 0), f"The gap is {quote.number('gap', gap, '+.3f')}")
