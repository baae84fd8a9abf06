"""Whether two results folders agree on what they share. Numbers and verdicts count, and wording does not."""

import csv
import math
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from fnmatch import fnmatch
from itertools import zip_longest
from pathlib import Path
from typing import Any, NamedTuple

from refgames.commands.redraw import RECORD, catalogues
from refgames.config.changes import Change, changes
from refgames.config.sections import Section
from refgames.config.sweeps import label_of
from refgames.report.agreement import DIFFERENT, IDENTICAL, TOLERANCE, UNTOLD, VERDICTS, Agreement, compare_runs
from refgames.report.ledger import read_ledger
from refgames.report.provenance import altered
from refgames.report.results import Results, counted
from refgames.report.style import digest_of
from refgames.runtime.errors import UserError
from refgames.storage.delimited import read_lines
from refgames.storage.files import read_json, read_versioned
from refgames.study.declarations import Study, Timings
from refgames.study.loading import OURS, LoadedStudy, load_study, studies_in

_SHOWN = 15
_PARTS = ("aggregates", "tables", "figures", "claims.json")


class Side(NamedTuple):
    """One of the two folders."""

    folder: Path
    version: int
    """The format version of the code that drew it."""
    should_hold: Callable[[str], bool]
    """Whether a file that it lacks, by its path in the folder, should have been there."""


def compare(first: Path, second: Path) -> tuple[bool, list[str]]:
    """Whether they agree, and the lines that say how far and where not."""
    folders = (first, second)
    held = [{file.parent.name for part in _PARTS for file in folder.glob(f"*/{part}")} for folder in folders]
    for folder in (folder for folder, names in zip(folders, held, strict=True) if not names):
        raise UserError(f"{folder} is not a results folder: it has no folder of a study, such as {', '.join(OURS)}")
    references = OURS | studies_in(first) | studies_in(second)
    names = sorted(held[0] & held[1], key=lambda name: [*references, name].index(name))
    parts: dict[str, Agreement | None] = {}
    lines: list[str] = []
    sides, exact, aside = [_side(folder, _pictured(*folders)) for folder in folders], list[str](), list[str]()
    older, newer = sorted(side.version for side in sides)
    for name in names:
        if all((folder / name / "aggregates").is_dir() for folder in folders):
            found, changed = _compare_cells(load_study(references[name]), first / name, second / name)
            for change in changed:
                told = f": {change.before} against {change.after}" if change.is_short else " differs"
                lines.append(f"Setting {name}.{change.key}{told}")
            parts |= found
            # Tables sum up a whole grid, so they can be held to account only where that is one and the same.
            if not found or not all(part.identical and part.whole for part in found.values()) or changed:
                reason = "the settings differ" if changed else "the cells are not all the same"
                lines.append(f"The {name} tables and claims are not compared, since {reason}.")
                continue
        declared = load_study(references[name]).declared if name in references else Study(name, Section, question="")
        timings = declared.timings
        revised = " ".join(names for version, names in declared.revised.items() if older < version <= newer).split()
        exact, aside = [*exact, name], [*aside, *timings.claims, *revised]
        parts[f"{name} tables"] = _compare_tables(sides, name, timings, revised)
        parts[f"{name} figures"] = _compare_figures(sides, name, timings, revised)
    parts["claims"] = _compare_claims(sides, exact, aside)
    if not (compared := {label: part for label, part in parts.items() if part}):
        raise UserError(f"{first} and {second} share no cell, and no table or figure that can be compared")
    if older < newer and exact:
        figures = "the figures and " * (older == 1)
        lines.append(f"One side is of format version {older}, which sets aside {figures}what has been revised since.")

    for label, part in compared.items():
        lines += [f"{label}: {part.verdict} ({part.shared})", *(f"  {text}" for text in part.differences[:_SHOWN])]
        lines += [f"  and {len(part.differences) - _SHOWN} more"] * (len(part.differences) > _SHOWN)
    verdict = max((part.verdict for part in compared.values()), key=VERDICTS.index)
    if spoilt := [*altered(first), *altered(second)]:
        others = f" and {counted(len(spoilt) - 1, 'other file')}" * (len(spoilt) > 1)
        lines.append(f"The results cannot be trusted: {spoilt[0]}{others} changed after provenance.json was written.")
        return False, lines
    if verdict == UNTOLD:
        return True, [*lines, f"The results are not identical, and there are {UNTOLD} whether that is chance."]
    timing = ", timing aside" * (verdict == IDENTICAL)
    return verdict != DIFFERENT, [*lines, f"The results are {verdict}{timing}."]


def _compare_cells(study: LoadedStudy, *folders: Path) -> tuple[dict[str, Agreement], list[Change]]:
    """Compares the runs at each point of a sweep that both have. Also returns the settings in which they differ."""
    found = {}
    try:
        first, second = (study.saved(folder)[0] for folder in folders)
        axes = {**first.axes, **second.axes}
        theirs = {label_of({axis: other.flat[axis] for axis in axes}): other for other in second.points}
        for point in first.points:
            label = label_of({axis: point.flat[axis] for axis in axes})
            if label not in theirs:
                continue
            ours, others = (
                Results.of(study, *side).compared for side in zip(folders, (point, theirs[label]), strict=True)
            )
            for table in (table for table in ours if table in others):
                if part := compare_runs(ours[table], others[table]):
                    name = f"{study.name} {table}" if len(ours) > 1 else study.name
                    found[f"{name} at {label}" if axes else name] = part
    except (ValueError, KeyError, TypeError) as error:
        cause = f"{type(error).__name__}: {error}".partition("\n")[0]
        raise UserError(f"{folders[0]} or {folders[1]} holds a damaged file ({cause})") from None
    return found, list(changes(first.written(), second.written()))


def _side(folder: Path, pictured: Collection[str]) -> Side:
    """A redrawn folder should hold what was asked for. Results should hold all, but the `pictured` only with photos."""
    if (folder / RECORD).is_file():
        record, version = read_versioned(folder / RECORD)
        return Side(folder, version, record["files"].__contains__)
    version = read_versioned(folder / "provenance.json")[1] if (folder / "provenance.json").is_file() else 1
    is_run = any(folder.glob("*/aggregates"))  # format version 1 kept no record of a redrawing
    return Side(folder, version, lambda path: is_run and (path not in pictured or any(folder.glob("*/pictures"))))


def _pictured(*folders: Path) -> set[str]:
    """The files that are left out wherever the photographs are."""
    runs = [folder for folder in folders if any(folder.glob("*/aggregates/settings.json"))]
    exhibits = (exhibit for folder in runs for listed in catalogues(folder).values() for exhibit in listed)
    return {path for exhibit in exhibits if exhibit.needs for path in exhibit.paths}


def _compare_tables(sides: Sequence[Side], study: str, timings: Timings, revised: Sequence[str]) -> Agreement | None:
    """The CSV files, cell by cell. None if there is nothing to compare."""
    names = {file.stem for side in sides for file in (side.folder / study).glob("tables/*.csv")} - {*timings.tables}
    shared, differences, aside = 0, [], []
    for name in sorted(names):
        path = f"{study}/tables/{name}.csv"
        lacking = [side for side in sides if not (side.folder / path).is_file()]
        if _is_revised(name, revised):
            aside += [name] * (not lacking)
        elif lacking:
            differences += [f"{name}.csv is missing from {side.folder}" for side in lacking if side.should_hold(path)]
        else:
            shared += 1
            if found := next(_unequal([side.folder / path for side in sides], timings.columns), ""):
                differences.append(f"{name}.csv, {found}")
    return _agreement(shared, "table", differences, aside)


def _compare_figures(sides: Sequence[Side], study: str, timings: Timings, revised: Sequence[str]) -> Agreement | None:
    """Those that both have, by the numbers that they draw."""
    first, second = ({file.stem: file for file in (side.folder / study).glob("figures/*.png")} for side in sides)
    shared, differences, aside = 0, [], []
    for name in sorted(first.keys() & second.keys()):
        ours, theirs = digest_of(first[name]), digest_of(second[name])
        may_differ = name in timings.figures or _is_revised(f"figures/{name}", revised)
        if not (ours and theirs) or (ours != theirs and may_differ):
            aside.append(name)
        else:
            shared += 1
            differences += [f"{name}.png draws other numbers"] * (ours != theirs)
    return _agreement(shared, "figure", differences, aside)


def _compare_claims(sides: Sequence[Side], studies: Collection[str], revised: Sequence[str]) -> Agreement | None:
    """Compares the claims of the studies that both ledgers cover."""
    ledgers = [_claims(side.folder, studies) for side in sides]
    covered = set.intersection(*({claim["study"] for claim in ledger.values()} for ledger in ledgers))
    shared, differences, aside = 0, [], []
    for name in (name for name, claim in (ledgers[0] | ledgers[1]).items() if claim["study"] in covered):
        if _is_revised(name, revised):
            aside.append(name)
        elif lacking := [side for side, ledger in zip(sides, ledgers, strict=True) if name not in ledger]:
            differences.append(f"{name} is missing from {lacking[0].folder}")
        else:
            shared += 1
            differences += [f"{name}: {text}" for text in _disagreements(*(ledger[name] for ledger in ledgers))]
    return _agreement(shared, "claim", differences, aside)


def _is_revised(name: str, patterns: Sequence[str]) -> bool:
    return any(fnmatch(name, pattern) for pattern in patterns)


def _agreement(shared: int, noun: str, differences: list[str], aside: list[str]) -> Agreement | None:
    left_out = f", {' and '.join(aside) if len(aside) < 4 else f'{len(aside)} more'} aside" * bool(aside)
    return Agreement(counted(shared, noun) + left_out, not differences, differences) if shared or differences else None


def _claims(folder: Path, studies: Collection[str]) -> dict[str, dict[str, Any]]:
    """The ledger's rows, each with the numbers that it quotes. Format version 1 kept none."""
    rows = read_ledger(folder / "claims.csv") if (folder / "claims.csv").is_file() else []
    files = (file for study in studies if (file := folder / study / "claims.json").is_file())
    numbers = {claim["id"]: claim.get("numbers") for file in files for claim in read_json(file)["claims"]}
    return {row["id"]: {**row, "numbers": numbers.get(row["id"])} for row in rows if row["study"] in studies}


def _disagreements(ours: dict[str, Any], theirs: dict[str, Any]) -> Iterator[str]:
    if ours["verdict"] != theirs["verdict"]:
        yield f"{ours['verdict']} against {theirs['verdict']}"
    if ours["numbers"] is not None and theirs["numbers"] is not None:
        for name in ours["numbers"] | theirs["numbers"]:
            values = [side["numbers"].get(name, {}).get("value") for side in (ours, theirs)]
            if not _same(*values):
                yield f"{name} is {values[0]} against {values[1]}"


def _unequal(files: list[Path], timed: Sequence[str]) -> Iterator[str]:
    try:
        tables = [list(csv.DictReader(read_lines(path))) for path in files]
    except csv.Error as error:
        raise UserError(f"{files[0]} or {files[1]} is not a table: {error}") from None
    for number, (ours, theirs) in enumerate(zip_longest(*tables), 1):
        if ours is None or theirs is None or ours.keys() != theirs.keys():
            yield f"row {number}: the rows or the columns are not the same"
            return
        for column, value in ours.items():
            if column not in timed and not _same(value, theirs[column]):
                yield f"row {number}, {column}: {value} against {theirs[column]}"


def _same(first: Any, second: Any) -> bool:
    if all(re.fullmatch(r"[A-Za-z_ ]+", str(cell)) for cell in (first, second)):  # a name, however it is spelt
        first, second = (re.sub("[_ ]", "", str(cell)).casefold() for cell in (first, second))
    try:
        return first == second or math.isclose(float(first), float(second), rel_tol=TOLERANCE, abs_tol=TOLERANCE)
    except (ValueError, TypeError):
        return False
