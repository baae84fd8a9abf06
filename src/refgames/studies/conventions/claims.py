"""The conventions study's claims. A game is the unit of every interval, and a claim must hold in each set."""

import math
from typing import Any

import pandas as pd

from refgames import claim, derived, where
from refgames.report import Finding, Quotes, Undecidable, all_of, within
from refgames.stats import mean_of

from .study import PEOPLE

MARGIN = 0.03
ABOVE_ZERO, BELOW_ZERO = (0, math.inf), (-math.inf, 0)
NO_WORSE, NO_BETTER = (-MARGIN, math.inf), (-math.inf, MARGIN)
_SIMILARITIES = {"similarity": ["cosine", "overlap"]}


@derived
def sample(scored: pd.DataFrame) -> tuple[int, str]:
    return int(scored.groupby(["set", "speaker", "listener"])["game"].nunique().min()), "games"


@derived
def humans(scored: pd.DataFrame) -> pd.DataFrame:
    return where(scored, listener=PEOPLE)


@derived
def heard(scored: pd.DataFrame, games: dict[str, Any]) -> pd.DataFrame:
    """What `encoder` made of people's words, in the games that played no part in wording the claims."""
    return where(scored, speaker=PEOPLE, listener="encoder", set=[name for name in games if not games[name].explored])


def _by_game(rows: pd.DataFrame, column: str, condition: str, **wanted: Any) -> pd.Series:
    return where(rows, **wanted).query(condition).groupby(["set", "game"])[column].mean()


def _change(rows: pd.DataFrame, column: str, since: int = 1, **wanted: Any) -> pd.Series:
    return _by_game(rows, column, "is_last", **wanted) - _by_game(rows, column, f"repetition == {since}", **wanted)


def _late(rows: pd.DataFrame, control: str = "own", **wanted: Any) -> pd.Series:
    return _by_game(rows, "correct", "is_late", control=control, **wanted)


def _judged(quote: Quotes, *parts: tuple[str, pd.Series, tuple[float, float]]) -> Finding:
    holds, said = [], list[str]()
    for label, values, bounds in parts:
        if values.dropna().empty:
            raise Undecidable("these results lack the games, the players or the controls of its rule")
        means = {name: mean_of(of_set) for name, of_set in values.dropna().groupby("set")}
        holds += [within(mean, *bounds) for mean in means.values()]
        shown = (f"{quote.number(f'{len(said) + 1} {name}', mean, '+.3f')} on {name}" for name, mean in means.items())
        said.append(f"{label} by {', '.join(shown)}")
    return Finding(all_of(holds), ". ".join(said))


@claim("C1", "People shorten their descriptions, and get more accurate.", "They do", "lengths", primary=True)
def shorter(humans: pd.DataFrame, quote: Quotes) -> Finding:
    """From the first repetition to the last, words fall and accuracy rises."""
    words, accuracy = _change(humans, "words"), _change(humans, "correct")
    return _judged(quote, ("Words change", words, BELOW_ZERO), ("Accuracy changes", accuracy, ABOVE_ZERO))


@claim("C2", "Descriptions settle within a pair, and drift apart between pairs.", "They do", readings=_SIMILARITIES)
def settle(humans: pd.DataFrame, similarity: str, quote: Quotes) -> Finding:
    """Where partners stay, a description is nearer to the pair's previous one in the last repetition than in the
    second. It is further from another pair's in the last than in the first."""
    pairs = humans[humans.groupby("set")["stage"].transform("nunique") == 1]
    inside, across = _change(pairs, f"{similarity}_within", 2), _change(pairs, f"{similarity}_between")
    return _judged(quote, ("Within pairs it changes", inside, ABOVE_ZERO), ("Between them", across, BELOW_ZERO))


@claim("C3", "People lengthen their descriptions again for a new partner.", "From 4.1 words to 6.3", "lengths")
def new_partner(humans: pd.DataFrame, quote: Quotes) -> Finding:
    """The first repetition with a new partner has more words than the last with the one before."""
    steps = humans.groupby(["set", "game"])[["words", "stage"]].diff().join(humans[["set", "game"]])
    return _judged(quote, ("Words change", _by_game(steps, "words", "stage > 0"), ABOVE_ZERO))


@claim("C4", "A listener without a history gains nothing from repetitions.", evidence="accuracies")
def no_gain(heard: pd.DataFrame, quote: Quotes) -> Finding:
    """Its accuracy in the last half is less than 3 points above that in the first repetition."""
    gain = _late(heard, "no_history") - _by_game(heard, "correct", "repetition == 1", control="no_history")
    return _judged(quote, ("Accuracy changes", gain, NO_BETTER))


@claim("C5", "A small listener with a memory comes within 3 points of people.", evidence="last_half", primary=True)
def near_people(heard: pd.DataFrame, humans: pd.DataFrame, quote: Quotes) -> Finding:
    """In the last half, its accuracy is less than 3 points below that of the people in the same games."""
    return _judged(quote, ("It differs from theirs", _late(heard) - _late(humans), NO_WORSE))


@claim("C6", "Another pair's history gives no such gain.", evidence="last_half")
def not_anyones(heard: pd.DataFrame, quote: Quotes) -> Finding:
    """In the last half, accuracy with it is below the midpoint of those with no history and with the game's own."""
    midpoint = (_late(heard) + _late(heard, "no_history")) / 2
    return _judged(quote, ("It differs from the midpoint", _late(heard, "other") - midpoint, BELOW_ZERO))


@claim("C7", "A listener that sees no pictures does as well in the last half.", evidence="last_half", primary=True)
def eyes_shut(heard: pd.DataFrame, quote: Quotes) -> Finding:
    """Its accuracy is less than 3 points below that of the same listener with the pictures."""
    return _judged(quote, ("It differs", _late(heard, "blind") - _late(heard), NO_WORSE))


@claim("C8", "A vision-language model that is shown the history does not shorten as people do.", evidence="lengths")
def stays_long(scored: pd.DataFrame, humans: pd.DataFrame, quote: Quotes) -> Finding:
    """From the first repetition to the last, `vlm` drops fewer words than the people in the same games."""
    gap = _change(scored, "words", speaker="vlm", control="own") - _change(humans, "words")
    return _judged(quote, ("Its change in words differs from theirs", gap, ABOVE_ZERO))


@claim("C9", "Re-ranking with a memory and a cost shortens descriptions, and a judge loses nothing.", "", "last_half")
def reranked(scored: pd.DataFrame, quote: Quotes) -> Finding:
    """From the first repetition to the last, the words of `reranking` fall. In the last half, the listener `judge`,
    which did not choose them, is less than 3 points worse with them than with those of `vlm`."""
    rows = where(scored, listener="judge", control="own")
    words = _change(rows, "words", speaker="reranking")
    loss = _late(rows, speaker="reranking") - _late(rows, speaker="vlm")
    return _judged(quote, ("Words change", words, BELOW_ZERO), ("The judge's accuracy differs", loss, NO_WORSE))
