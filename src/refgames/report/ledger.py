"""The ledger: each claim's verdict under all its readings, the tallies, and the files that hold them.

A claim holds or fails only if it does so under each of its readings. If one reading decides it and another does not, it
`depends` too. If the data cannot test one reading, the others cannot decide the claim alone.
"""

import math
import pkgutil
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations, product
from pathlib import Path
from typing import Any, NamedTuple

from refgames.config.sweeps import label_of
from refgames.report.rules import Finding, Open, Quotes, Undecidable
from refgames.report.table import Table, latex, macro_name
from refgames.runtime.errors import Mistake
from refgames.storage.delimited import read_rows
from refgames.storage.files import read_json, write_text

VERDICTS = {True: "reproduced", False: "not reproduced", None: "inconclusive"}
OWN_VERDICTS = {True: "supported", False: "not supported", None: "inconclusive"}
"""Of a claim that nobody has published, and that so cannot be reproduced."""
DEPENDS = "depends"
UNCOUNTED = {
    "construction": "by construction",
    "implementation": "of an implementation",
    "restatement": "restates another",
    "untestable": "not testable here",
}
"""How a verdict is marked, by its basis, unless that is evidence."""
_IN_EVERY_VERSION = ("study", "id", "claim", "published", "measured", "verdict")
COLUMNS = (*_IN_EVERY_VERSION, "basis", "primary")
_SPANS = "an interval spans the rule's bound"
# A sample that would have to grow by more than this factor is out of reach.
_MOST_GROWTH = 30


class _Reading(NamedTuple):
    """What a claim comes to with one value of each of its choices."""

    labels: dict[str, str]
    verdict: str
    measured: str
    numbers: dict[str, Any]
    is_tested: bool


def decide(claim: Any, results: Any) -> dict[str, Any]:
    """A row of the ledger. The names of a later reading's numbers start with its place, as in `reading 2 gap`."""
    options, choices = claim.options, claim.options["readings"]
    readings = [_read(claim, results, dict(zip(choices, labels, strict=True))) for labels in product(*choices.values())]
    verdict, measured = _over_readings(readings)
    numbers = dict(readings[0].numbers)
    for place, reading in enumerate(readings[1:], 2):
        numbers |= {f"reading {place} {name}": number for name, number in reading.numbers.items()}
    for judge, judged in results.other_judges.get(options["id"], {}).items():
        theirs = _read(claim, judged, {})
        measured += f" By the {judge} it is {theirs.verdict}. {theirs.measured}"
        numbers |= {f"{judge} {name}": number for name, number in theirs.numbers.items()}
    return {
        **{key: options[key] for key in ("id", "published", "basis", "primary", "evidence")},
        "claim": options["text"],
        "rule": claim.text,
        "verdict": verdict,
        "measured": measured,
        "readings": [[label_of(reading.labels), reading.verdict, reading.measured] for reading in readings if choices],
        "numbers": numbers,
    }


def _over_readings(readings: list[_Reading]) -> tuple[str, str]:
    """The verdict, and what was measured under the first reading that gives each."""
    if len({(reading.verdict, reading.measured) for reading in readings}) == 1:
        return readings[0].verdict, readings[0].measured
    tested = [reading for reading in readings if reading.is_tested] or readings
    by_verdict: dict[str, list[_Reading]] = {}
    for reading in tested:
        by_verdict.setdefault(reading.verdict, []).append(reading)
    if len(by_verdict) > 1:
        *earlier, last = _choices_that_matter(tested)
        said = [f"It depends on the choice of {', '.join(earlier)}{' and ' if earlier else ''}{last}."]
        for verdict, (first, *others) in by_verdict.items():
            more = f", and in {len(others)} more of the {len(readings)} readings" if others else ""
            said.append(f"It is {verdict} with {label_of(first.labels)}{more}. {first.measured}")
        return DEPENDS, " ".join(said)
    measured = f"{tested[0].measured} That is with {label_of(tested[0].labels)}"
    for reading in readings:
        if reading not in tested:
            return reading.verdict, f"{measured}. With {label_of(reading.labels)}: {reading.measured}"
    return tested[0].verdict, f"{measured}, and every other reading agrees."


def _choices_that_matter(readings: list[_Reading]) -> list[str]:
    """Those that change the verdict where all others stay, or failing that, any that are made in more than one way."""
    changes = [
        [choice for choice in first.labels if first.labels[choice] != second.labels[choice]]
        for first, second in combinations(readings, 2)
        if first.verdict != second.verdict
    ]
    fewest = min(map(len, changes))
    return [
        choice
        for choice in readings[0].labels
        if any(choice in changed for changed in changes if len(changed) == fewest)
    ]


def _read(claim: Any, results: Any, labels: dict[str, str]) -> _Reading:
    """`results.shortfall` says why the study cannot speak for its paper, if it cannot."""
    quote, basis = Quotes(), claim.options["basis"]
    verdicts = VERDICTS if claim.options["published"] else OWN_VERDICTS
    # From the study's own file, and not from the copy of its declarations, whose classes are others.
    choices = pkgutil.resolve_name(claim.reference).mark[1]["readings"] if labels else {}
    chosen = {choice: choices[choice][label] for choice, label in labels.items()}
    try:
        found = results.call(claim.reference, quote=quote, **chosen)
        if not isinstance(found := found.finding(quote) if hasattr(found, "finding") else found, Finding):
            raise Mistake(f'it returned {type(found).__name__}: return a verdict, as mean(runs, "x").above(0) is')
    except Undecidable as lack:
        return _Reading(labels, verdicts[None], f"Not testable: {lack}.", {}, is_tested=False)
    holds, measured, obstacle = found
    if results.shortfall and basis != "construction":
        holds, obstacle = None, results.shortfall
    elif isinstance(holds, Open) and basis != "implementation":
        obstacle = _needed(quote, holds.growth, *results.sample)
    if holds is None or isinstance(holds, Open):
        holds, measured = None, f"{measured}. Not decided: {obstacle or _SPANS}"
    return _Reading(labels, verdicts[holds], f"{measured}.", quote.kept, is_tested=True)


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
    """Only the verdicts that rest on evidence are counted.

    >>> kinds = [("T1", "evidence"), ("T2", "evidence"), ("T3", "construction")]
    >>> tallies([{"id": id, "basis": basis, "verdict": "reproduced"} for id, basis in kinds])
    'Claims that rest on evidence: 2 reproduced. Not counted: T3.'
    """
    counts = Counter(row["verdict"] for row in rows if row["basis"] == "evidence")
    verdicts = dict.fromkeys(words[holds] for holds in VERDICTS for words in (VERDICTS, OWN_VERDICTS))
    counted = [f"{counts[verdict]} {verdict}" for verdict in verdicts if counts[verdict]]
    if counts[DEPENDS]:
        counted.append(f"{counts[DEPENDS]} depending on a choice")
    others = [row["id"] for row in rows if row["basis"] != "evidence"]
    parts = {"Claims that rest on evidence": counted, "Not counted": others}
    return " ".join(f"{label}: {', '.join(listed)}." for label, listed in parts.items() if listed)


def as_macros(claims: Iterable[Mapping[str, Any]]) -> str:
    lines = ["% The numbers that the ledger quotes. Low and High are the ends of a 95% interval."]
    for claim in claims:
        texts = {"verdict": claim["verdict"], **{name: number["text"] for name, number in claim["numbers"].items()}}
        lines += ["", f"% {claim['id']}: {' '.join(claim['claim'].split())}"]
        lines += [rf"\newcommand{{\{macro_name(claim['id'], name)}}}{{{latex(text)}}}" for name, text in texts.items()]
    return "\n".join([*lines, ""])


def write_ledger(verdicts: list[Path], ledger: Path, numbers: Path) -> None:
    rows = [row for file in verdicts for row in read_json(file)["claims"]]
    table = Table([{column: row[column] for column in COLUMNS} for row in rows])
    write_text(ledger, table.as_csv() if rows else ",".join(COLUMNS) + "\n")
    write_text(numbers, as_macros(rows))


def read_ledger(ledger: Path) -> list[dict[str, str]]:
    return [dict(row.cells) for row in read_rows(ledger, set(_IN_EVERY_VERSION).issubset, ", ".join(_IN_EVERY_VERSION))]
