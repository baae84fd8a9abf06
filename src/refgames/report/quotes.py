"""The numbers that a claim quotes. They are kept apart from its wording, for `compare` and for numbers.tex."""

import math
import re
from collections.abc import Iterable, Mapping
from typing import Any

from refgames.report.table import latex
from refgames.stats.intervals import Estimate

_NUMERALS = [
    "Zero",
    "One",
    "Two",
    "Three",
    "Four",
    "Five",
    "Six",
    "Seven",
    "Eight",
    "Nine",
    "Ten",
    "Eleven",
    "Twelve",
    "Thirteen",
    "Fourteen",
    "Fifteen",
    "Sixteen",
    "Seventeen",
    "Eighteen",
    "Nineteen",
]


class Quotes:
    """Each method keeps a number under a name, and returns it as text, with its interval if it has one.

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


def as_macros(claims: Iterable[Mapping[str, Any]]) -> str:
    lines = ["% The numbers that the ledger quotes. Low and High are the ends of a 95% interval."]
    for claim in claims:
        texts = {"verdict": claim["verdict"], **{name: own["text"] for name, own in claim["numbers"].items()}}
        lines += ["", f"% {claim['id']}: {claim['claim']}"]
        lines += [rf"\newcommand{{\{_macro(claim['id'], name)}}}{{{latex(text)}}}" for name, text in texts.items()]
    return "\n".join([*lines, ""])


def _macro(*words: str) -> str:
    """LaTeX allows letters alone in a name.

    >>> _macro("T15", "passes low"), _macro("R3", "saved at 0.05"), _macro("T9", "temporal_r")
    ('TFifteenPassesLow', 'RThreeSavedAtZeroPointZeroFive', 'TNineTemporalR')
    """
    parts = re.findall(r"[A-Za-z]+|1?\d", " ".join(words).replace(".", " point "))
    return "".join(_NUMERALS[int(part)] if part.isdigit() else part.capitalize() for part in parts)
