"""The three-valued logic that decides a claim, and the numbers that it quotes.

An inconclusive verdict says how many seeds would decide it. Suppose that the estimate is 1 point from the bound, and
that the interval reaches 2 points that way. An interval narrows with the square root of the sample, so it would take
four times the seeds. That holds only if the estimate stays where it is. If it would take over 30 times as many, the
verdict says that no practical number would do.
"""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from refgames.stats.intervals import Estimate

K = TypeVar("K")


class Quotes:
    """The numbers that a claim quotes.

    Each method keeps a number under a name, and returns it as text, with its interval if it has one.

    >>> quote = Quotes()
    >>> quote.percent("lowest", Estimate(0.953, 0.933, 0.97)), quote.kept["lowest low"]
    ('95.3% [93.3, 97.0]', {'value': 0.933, 'text': '93.3'})
    """

    def __init__(self) -> None:
        self.kept: dict[str, dict[str, Any]] = {}

    def number(self, name: str, value: Estimate | float, form: str = ".3f", scale: float = 1, unit: str = "") -> str:
        def keep(key: str, number: float, unit: str = "") -> str:
            if math.isnan(number):
                return "no value"
            self.kept[key] = {"value": float(number), "text": format(number * scale, form).replace("-", "−") + unit}
            return self.kept[key]["text"]

        middle, low, high = value if isinstance(value, Estimate) else Estimate(value)
        said = keep(name, middle, unit)
        return said if math.isnan(low) else f"{said} [{keep(f'{name} low', low)}, {keep(f'{name} high', high)}]"

    def percent(self, name: str, share: Estimate | float) -> str:
        return self.number(name, share, ".1f", 100, "%")

    def points(self, name: str, gap: Estimate) -> str:
        return f"{self.number(name, gap, '+.1f', 100)} points"

    def count(self, name: str, count: float) -> str:
        return self.number(name, count, ".0f")


@dataclass(frozen=True)
class Open:
    """An interval spans a bound."""

    leans: bool
    """The verdict to which its estimate points."""
    growth: float
    """The factor by which the sample must grow to give that verdict, if the estimate stays where it is."""


Holds = bool | Open | None
"""None where the evidence does not decide, and nothing says what would."""


class Finding(NamedTuple):
    """What a claim's rule found: whether it holds, and what was measured."""

    holds: Holds
    measured: str
    obstacle: str = ""
    """Why nothing says what would decide it, where that is so."""


class Undecidable(Exception):
    """The grid lacks what a rule needs. The message names it."""


def above(estimate: Estimate, bound: float) -> Holds:
    """Whether a whole interval is above a bound. It is None if the interval spans it."""
    return within(estimate, bound, math.inf)


def below(estimate: Estimate, bound: float) -> Holds:
    """Whether a whole interval is below a bound. It is None if the interval spans it."""
    return within(estimate, -math.inf, bound)


def within(estimate: Estimate, low: float, high: float) -> Holds:
    """True if the whole interval is between the bounds, and False if none of it is.

    An interval narrows with the square root of the sample, so this one must become half as wide:

    >>> within(Estimate(1, -1, 3), 0, math.inf)
    Open(leans=True, growth=4.0)
    """
    value, least, most = estimate
    if math.isnan(least):
        raise Undecidable("too few values, or too little variation, for an interval")
    if least > low and most < high:
        return True
    if most <= low or least >= high:
        return False
    if value in (low, high):
        return Open(False, math.inf)
    leans = bool(low < value < high)
    bounds = (low, high) if leans else (low if value < low else high,)
    return Open(leans, float(max(((least if end < value else most) - value) / (end - value) for end in bounds)) ** 2)


def all_of(parts: Iterable[Holds]) -> Holds:
    """Whether all verdicts hold. It is None if none fails and some are undecided."""
    return _joined(parts, decisive=False)


def any_of(parts: Iterable[Holds]) -> Holds:
    """Whether some verdict holds. It is None if none does and some are undecided."""
    return _joined(parts, decisive=True)


def _joined(parts: Iterable[Holds], decisive: bool) -> Holds:
    """One part with the `decisive` verdict settles the whole. The other verdict needs every part."""
    if not (found := list(parts)):
        raise Undecidable("nothing to compare")
    if decisive in found:
        return decisive
    still_open = sorted((part for part in found if isinstance(part, Open)), key=lambda part: part.growth)
    if leaning := [part for part in still_open if part.leans == decisive]:
        return leaning[0]
    return None if None in found else still_open[-1] if still_open else not decisive


def weakest(
    estimates: Mapping[K, Estimate],
    test: Callable[[Estimate], Holds],
    strength: Callable[[Estimate], float] = lambda estimate: estimate.value,
) -> tuple[Holds, K]:
    """Whether all pass the test, and the one to quote: the weakest of those from which that verdict follows."""
    outcomes = {key: test(estimate) for key, estimate in estimates.items()}
    holds = all_of(outcomes.values())
    deciding = (key for key, outcome in outcomes.items() if outcome == holds or type(outcome) is type(holds) is Open)
    return holds, min(deciding, key=lambda key: strength(estimates[key]))
