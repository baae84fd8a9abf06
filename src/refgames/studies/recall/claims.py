"""Our claims. A bound is met when a whole 95% interval over runs meets it, and missed when none of it does."""

import pandas as pd

from refgames import Results, claim, where
from refgames.report import Finding, Holds, Quotes, Undecidable, above, all_of, any_of, below
from refgames.stats import SHARE, Estimate, difference_of_means, difference_of_shares, mean_of, ratio_of_means

from .results import share_of_runs
from .settings import COORDINATES


def _runs(results: Results, memory: str = "episodic", lured: bool = True) -> pd.DataFrame:
    """The runs stand by their coordinates, from which an interval knows the cells."""
    runs = where(results.runs, memory=memory).query("lures > 0" if lured else "lures == 0")
    if runs.empty:
        raise Undecidable(f"the grid has no run with the memory {memory}, {'with' if lured else 'without'} lures")
    return runs.set_index(COORDINATES)


def _most(quote: Quotes, met: pd.Series, what: str) -> Finding:
    share = share_of_runs(met)
    counts = f"{quote.count('count', met.sum())} of {quote.count('runs', len(met))}"
    return Finding(above(share, 0.5), f"{counts} runs {what}: {quote.percent('share', share)}")


def _savings(results: Results, quote: Quotes, least: float) -> tuple[list[Holds], list[str]]:
    """For each channel with a cost: whether memory saves more than this share of symbols, and loses no accuracy."""
    runs = pd.concat(_runs(results, memory) for memory in ("episodic", "none")).query("symbol_cost > 0")
    if runs.empty:
        raise Undecidable("the grid has no cost for a symbol")
    holds, said = [], []
    for (length, cost), channel in runs.groupby(["message_length", "symbol_cost"]):
        ours, theirs = (channel.query(f"memory == {memory!r}") for memory in ("episodic", "none"))
        used = ratio_of_means(ours["length"], theirs["length"])
        saved = Estimate(1 - used.value, 1 - used.high, 1 - used.low)
        gain = difference_of_means(ours["accuracy"], theirs["accuracy"])
        holds.append(all_of([above(saved, least), above(gain, -0.01)]))
        at = f"at {cost:g} of {length}"
        said.append(
            f"At a cost of {cost:g} and at most {length} symbols, episodic pairs say "
            f"{quote.number(f'with {at}', ours['length'].mean(), '.2f')} a round, and those without memory "
            f"{quote.number(f'without {at}', theirs['length'].mean(), '.2f')}. That saves "
            f"{quote.percent(f'saved {at}', saved)}, with {quote.points(f'gain {at}', gain)} of accuracy"
        )
    return holds, said


@claim(
    "R1",
    "With episodic memory and lures, most runs invent lag words that pass every control.",
    evidence="words recall_controls",
    primary=True,
)
def invented(results: Results, quote: Quotes) -> Finding:
    """Of the runs with episodic memory and lures, with any channel, more than half pass every control."""
    return _most(quote, _runs(results)["passes_controls"], "pass")


@claim("R2", "Those words work on objects never seen.", evidence="recall_controls", basis="restatement")
def general(results: Results, quote: Quotes) -> Finding:
    """In the runs of R1 that win 90% of repeats and say a lag word on half, neither figure falls by 2 points or more on
    unseen objects."""
    runs = _runs(results).query("accuracy_repeats >= 0.9 and lag_word_share >= 0.5")
    accuracy = mean_of(runs["accuracy_unseen"] - runs["accuracy_repeats"], (-1, 1))
    share = mean_of(runs["lag_word_share_unseen"] - runs["lag_word_share"], (-1, 1))
    return Finding(
        all_of([above(accuracy, -0.02), above(share, -0.02)]),
        f"Accuracy differs by {quote.points('accuracy', accuracy)}, and the share of lag words by "
        f"{quote.points('share', share)}. This all but follows from R1, since the memory matches any object to itself",
    )


@claim(
    "R3",
    "With a cost and lures, episodic agents need fewer symbols than agents without memory, at no lower accuracy.",
    evidence="economy cells",
)
def shorter(results: Results, quote: Quotes) -> Finding:
    """With lures, at every cost, episodic agents use fewer symbols than agents without memory, and their accuracy is
    not lower by a point or more."""
    holds, said = _savings(results, quote, 0)
    return Finding(all_of(holds), ". ".join(said))


@claim(
    "R4", "Without lures, one word for “seen before” wins the repeats, and no lag words arise.", evidence="words cells"
)
def familiar(results: Results, quote: Quotes) -> Finding:
    """More than half of the episodic runs without lures win 95% of repeats, say one word for “seen before” on at least
    half of them, and a lag word on less than a tenth."""
    runs = _runs(results, lured=False)
    met = runs.eval("accuracy_repeats >= 0.95 and familiar_word_share >= 0.5 and lag_word_share < 0.1")
    holds, measured, _ = _most(quote, met, "do")
    word, lags = (quote.percent(name, mean_of(runs[name], SHARE)) for name in ("familiar_word_share", "lag_word_share"))
    return Finding(holds, f"{measured}. The share of repeats with that word is {word}, and with a lag word {lags}")


@claim("R5", "Recurrent memory invents lag words less often than episodic memory.", evidence="words word_tests")
def recurrent(results: Results, quote: Quotes) -> Finding:
    """With lures, the share that passes every control is smaller for recurrent than episodic runs."""
    return _behind_episodic(results, quote, "recurrent")


def _behind_episodic(results: Results, quote: Quotes, memory: str) -> Finding:
    runs = {name: _runs(results, name) for name in (memory, "episodic")}
    gap = difference_of_shares(*(share_of_runs(rows["passes_controls"]) for rows in runs.values()))
    passing = " against ".join(
        f"{quote.count(name, rows['passes_controls'].sum())} of {quote.count(f'{name} runs', len(rows))}"
        for name, rows in runs.items()
    )
    naming = [quote.count(f"{name} naming", rows["lags_named"].gt(0).sum()) for name, rows in runs.items()]
    measured = f"{passing} pass: {quote.points('gap', gap)}. Runs with any lag word at all: {' against '.join(naming)}"
    return Finding(below(gap, 0), measured)


@claim("R6", "One pair can have both good descriptions and words for the past.", evidence="cells learning")
def whole(results: Results, quote: Quotes) -> Finding:
    """More than half of the runs of R1 reach 90% on new objects and 98% on repeats,
    say a lag word on 90% of repeats, and pass every control."""
    reached = "accuracy_new >= 0.9 and accuracy_repeats >= 0.98 and lag_word_share >= 0.9 and passes_controls"
    return _most(quote, _runs(results).eval(reached), "do")


@claim("R7", "Episodic memory can save a quarter of the symbols.", evidence="economy cells", basis="restatement")
def quarter(results: Results, quote: Quotes) -> Finding:
    """As for R3, with a saving above 25%, at one cost or more."""
    holds, said = _savings(results, quote, 0.25)
    return Finding(any_of(holds), said[holds.index(any_of(holds))])


@claim(
    "R8",
    "Attention that must learn to match invents lag words less often than episodic memory.",
    evidence="words word_tests",
)
def learnt_matching(results: Results, quote: Quotes) -> Finding:
    """As for R5, with the memory `attention`."""
    return _behind_episodic(results, quote, "attention")


@claim("R9", "Without lures, episodic pairs invent real words for “seen before”.", evidence="recall_controls")
def without_a_lag(results: Results, quote: Quotes) -> Finding:
    """More than half of the episodic runs without lures pass the controls for words that need not name a lag."""
    if (passes := _runs(results, lured=False)["passes_any_lag"]).isna().any():
        raise Undecidable("these results were measured without those controls")
    return _most(quote, passes, "pass")
