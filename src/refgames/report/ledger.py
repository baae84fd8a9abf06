"""Claims, the three-valued logic that decides them, and the ledger."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from refgames.report.table import Table, latex, macro_name
from refgames.runtime.errors import Mistake
from refgames.stats.intervals import Estimate
from refgames.storage.delimited import read_rows
from refgames.storage.files import read_json, write_text

K = TypeVar("K")
VERDICTS = {True: "reproduced", False: "not reproduced", None: "inconclusive"}
OWN_VERDICTS = {True: "supported", False: "not supported", None: "inconclusive"}
"""Of a claim that nobody has published, and that so cannot be reproduced."""
_IN_EVERY_VERSION = ("study", "id", "claim", "published", "measured", "verdict")
COLUMNS = (*_IN_EVERY_VERSION, "basis")
_SPANS = "an interval spans the rule's bound"
# A sample that would have to grow by more than this factor is out of reach.
_MOST_GROWTH = 30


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
        lines += ["", f"% {claim['id']}: {' '.join(claim['claim'].split())}"]
        lines += [rf"\newcommand{{\{macro_name(claim['id'], name)}}}{{{latex(text)}}}" for name, text in texts.items()]
    return "\n".join([*lines, ""])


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
    holds: Holds
    measured: str
    obstacle: str = ""
    """Why nothing says what would decide it, where that is so."""


class Undecidable(Exception):
    """The grid lacks what a rule needs. The message names it."""


def above(estimate: Estimate, bound: float) -> Holds:
    return within(estimate, bound, math.inf)


def below(estimate: Estimate, bound: float) -> Holds:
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
    return _joined(parts, decisive=False)


def any_of(parts: Iterable[Holds]) -> Holds:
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
    deciding = (key for key, own in outcomes.items() if own == holds or type(own) is type(holds) is Open)
    return holds, min(deciding, key=lambda key: strength(estimates[key]))


def decide(claim: Any, results: Any) -> dict[str, Any]:
    """A row of the ledger. What the claim comes to under the study's other readings follows what was measured."""
    told, (verdict, measured, numbers) = claim.options, _decided(claim, results)
    said = [measured]
    for name, reading in results.other_readings(told["id"]).items():
        other, its_measured, its_numbers = _decided(claim, reading)
        said.append(f"By the {name} it is " + ("the same." if its_measured == measured else f"{other}. {its_measured}"))
        numbers |= {f"{name} {key}": number for key, number in its_numbers.items()}
    return {
        "id": told["id"],
        "claim": told["text"],
        "published": told["published"],
        "measured": " ".join(said),
        "verdict": verdict,
        "basis": told["basis"],
        "rule": claim.text,
        "evidence": told["evidence"],
        "numbers": numbers,
    }


def _decided(claim: Any, results: Any) -> tuple[str, str, dict[str, Any]]:
    """`results.shortfall` says why the study cannot speak for its paper, if it cannot."""
    quote, told = Quotes(), claim.options
    try:
        found = results.call(claim.reference, quote=quote)
        if not isinstance(found := found.finding(quote) if hasattr(found, "finding") else found, Finding):
            raise Mistake(f'it returned {type(found).__name__}: return a verdict, as mean(runs, "x").above(0) is')
        holds, measured, obstacle = found
        if results.shortfall and told["basis"] != "construction":
            holds, measured = None, f"{measured}. Not decided: {results.shortfall}"
        elif isinstance(holds, Open) and told["basis"] != "implementation":
            measured, holds = f"{measured}. Not decided: {_needed(quote, holds.growth, *results.sample)}", None
        elif holds is None or isinstance(holds, Open):
            holds, measured = None, f"{measured}. Not decided: {obstacle or _SPANS}"
    except Undecidable as lack:
        holds, measured, quote = None, f"Not testable: {lack}", Quotes()
    return (VERDICTS if told["published"] else OWN_VERDICTS)[holds], f"{measured}.", quote.kept


def _needed(quote: Quotes, growth: float, size: int, units: str) -> str:
    """
    >>> _needed(Quotes(), 4.1, 3, "seeds")
    "an interval spans the rule's bound, and it would take about 13 seeds"
    """
    if growth > _MOST_GROWTH:
        return f"the estimate is so near the rule's bound that no practical number of {units} would decide it"
    needed = math.ceil(max(size * growth, size + 1))
    step = 10 ** max(len(str(needed)) - 2, 0)  # two digits are more than it is good to
    about = quote.count("needed", math.ceil(needed / step) * step)
    return f"{_SPANS}, and it would take about {about} {units}"


def tallies(rows: Sequence[Mapping[str, Any]]) -> str:
    """Verdicts that rest on evidence are counted apart from the others.

    >>> kinds = [("T1", "evidence"), ("T2", "evidence"), ("T3", "construction")]
    >>> tallies([{"id": id, "basis": basis, "verdict": "reproduced"} for id, basis in kinds])
    'Claims that rest on evidence: 2 reproduced. By construction: T3 reproduced.'
    """
    counts = Counter(row["verdict"] for row in rows if row["basis"] == "evidence")
    verdicts = dict.fromkeys(words[holds] for holds in VERDICTS for words in (VERDICTS, OWN_VERDICTS))
    parts = {"Claims that rest on evidence": [f"{counts[each]} {each}" for each in verdicts if counts[each]]}
    for basis, label in (("construction", "By construction"), ("implementation", "Of an implementation")):
        parts[label] = [f"{row['id']} {row['verdict']}" for row in rows if row["basis"] == basis]
    return " ".join(f"{label}: {', '.join(own)}." for label, own in parts.items() if own)


def write_ledger(verdicts: list[Path], ledger: Path, numbers: Path) -> None:
    rows = [row for file in verdicts for row in read_json(file)["claims"]]
    table = Table([{column: row[column] for column in COLUMNS} for row in rows])
    write_text(ledger, table.as_csv() if rows else ",".join(COLUMNS) + "\n")
    write_text(numbers, as_macros(rows))


def read_ledger(ledger: Path) -> list[dict[str, str]]:
    return [dict(row.cells) for row in read_rows(ledger, set(_IN_EVERY_VERSION).issubset, ", ".join(_IN_EVERY_VERSION))]
