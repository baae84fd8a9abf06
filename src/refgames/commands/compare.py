"""Whether two results folders agree on what they share. Numbers and verdicts count, and wording does not.

- A table is compared by the cells of its CSV. A table that one side lacks is a difference, unless it was not among
  those redrawn, or needs photographs that are not there.
- A figure that both sides have is compared by the numbers that it draws, of which its PNG holds a checksum. Fonts and
  colours do not count.
- A claim is compared by its verdict, and the numbers that it quotes.

Against the results of an earlier release, `compare` sets aside the tables, figures and claims whose rules have changed
since, and says so. To compare those too, first draw the older results again with `refgames redraw`.
"""

import csv
import math
import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatch
from itertools import zip_longest
from pathlib import Path
from typing import Any

from refgames.commands.redraw import RECORD, exhibits_in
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


def compare(*folders: Path) -> tuple[bool, list[str]]:
    """Whether two folders agree, and the lines that say how far and where not."""
    first, second = folders
    shared = _studies_held(first) & _studies_held(second)
    references = OURS | studies_in(first) | studies_in(second)
    older, newer = sorted(map(_version, folders))
    exhibits = (exhibit for folder in folders if studies_in(folder) for exhibit in exhibits_in(folder))
    pictured = {exhibit.paths[0] for exhibit in exhibits if exhibit.needs}
    parts: dict[str, Agreement | None] = {}
    lines = []
    exact = []  # the studies whose tables, figures and claims can be compared
    aside = []  # patterns for the claims that cannot
    for name in sorted(shared, key=lambda name: [*references, name].index(name)):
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
        revised = " ".join(names for version, names in declared.revised.items() if older < version <= newer).split()
        exact.append(name)
        aside += [*declared.timings.claims, *revised]
        parts[f"{name} tables"] = _compare_tables(folders, name, declared.timings, revised, pictured)
        parts[f"{name} figures"] = _compare_figures(folders, name, declared.timings, revised)
    parts["claims"] = _compare_claims(folders, exact, aside)
    if not (compared := {label: part for label, part in parts.items() if part}):
        raise UserError(f"{first} and {second} share no cell, and no table or figure that can be compared")
    if older < newer and exact:
        figures = "the figures and " if older == 1 else ""
        lines.append(f"One side is of format version {older}, which sets aside {figures}what has been revised since.")

    for label, part in compared.items():
        lines += [f"{label}: {part.verdict} ({part.shared})", *(f"  {text}" for text in part.differences[:_SHOWN])]
        if len(part.differences) > _SHOWN:
            lines.append(f"  and {len(part.differences) - _SHOWN} more")
    if spoilt := altered(first) + altered(second):
        others = f" and {counted(len(spoilt) - 1, 'other file')}" if len(spoilt) > 1 else ""
        lines.append(f"The results cannot be trusted: {spoilt[0]}{others} changed after provenance.json was written.")
        return False, lines
    verdict = max((part.verdict for part in compared.values()), key=VERDICTS.index)
    endings = {
        IDENTICAL: "identical, timing aside",
        UNTOLD: f"not identical, and there are {UNTOLD} whether that is chance",
    }
    return verdict != DIFFERENT, [*lines, f"The results are {endings.get(verdict, verdict)}."]


def _studies_held(folder: Path) -> set[str]:
    if not (names := {file.parent.name for part in _PARTS for file in folder.glob(f"*/{part}")}):
        raise UserError(f"{folder} is not a results folder: it has no folder of a study, such as {', '.join(OURS)}")
    return names


def _version(folder: Path) -> int:
    """The format version of the code that drew it. The first kept no record of a redrawing."""
    records = filter(Path.is_file, (folder / RECORD, folder / "provenance.json"))
    return next((read_versioned(record)[1] for record in records), 1)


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
            ours = Results.of(study, folders[0], point).compared
            others = Results.of(study, folders[1], theirs[label]).compared
            for table in ours:
                if table in others and (part := compare_runs(ours[table], others[table])):
                    name = f"{study.name} {table}" if len(ours) > 1 else study.name
                    found[f"{name} at {label}" if axes else name] = part
    except (ValueError, KeyError, TypeError) as error:
        cause = f"{type(error).__name__}: {error}".partition("\n")[0]
        raise UserError(f"{folders[0]} or {folders[1]} holds a damaged file ({cause})") from None
    return found, list(changes(first.written(), second.written()))


def _should_hold(folder: Path, path: str, pictured: set[str]) -> bool:
    """A redrawn folder should hold what was asked for. Results should hold all, but the `pictured` only with photos."""
    if (folder / RECORD).is_file():
        return path in read_json(folder / RECORD)["files"]
    return any(folder.glob("*/aggregates")) and (path not in pictured or any(folder.glob("*/pictures")))


def _compare_tables(
    folders: Sequence[Path], study: str, timings: Timings, revised: list[str], pictured: set[str]
) -> Agreement | None:
    """The CSV files, cell by cell. None if there is nothing to compare."""
    names = {file.stem for folder in folders for file in (folder / study).glob("tables/*.csv")} - {*timings.tables}
    shared, differences, aside = 0, [], []
    for name in sorted(names):
        path = f"{study}/tables/{name}.csv"
        lacking = [folder for folder in folders if not (folder / path).is_file()]
        if _is_revised(name, revised):
            if not lacking:
                aside.append(name)
        elif not lacking:
            shared += 1
            if found := _first_difference([folder / path for folder in folders], timings.columns):
                differences.append(f"{name}.csv, {found}")
        elif _should_hold(lacking[0], path, pictured):
            differences.append(f"{name}.csv is missing from {lacking[0]}")
    return _agreement(shared, "table", differences, aside)


def _compare_figures(folders: Sequence[Path], study: str, timings: Timings, revised: list[str]) -> Agreement | None:
    """Those that both have, by the numbers that they draw."""
    first, second = ({file.stem: file for file in (folder / study).glob("figures/*.png")} for folder in folders)
    shared, differences, aside = 0, [], []
    for name in sorted(first.keys() & second):
        ours, theirs = digest_of(first[name]), digest_of(second[name])
        may_differ = name in timings.figures or _is_revised(f"figures/{name}", revised)
        if not (ours and theirs) or (ours != theirs and may_differ):
            aside.append(name)
        else:
            shared += 1
            if ours != theirs:
                differences.append(f"{name}.png draws other numbers")
    return _agreement(shared, "figure", differences, aside)


def _compare_claims(folders: Sequence[Path], studies: list[str], revised: list[str]) -> Agreement | None:
    """Compares the claims of the studies that both ledgers cover."""
    ours, theirs = (_claims(folder, studies) for folder in folders)
    covered = {claim["study"] for claim in ours.values()} & {claim["study"] for claim in theirs.values()}
    shared, differences, aside = 0, [], []
    for name, claim in (ours | theirs).items():
        if claim["study"] not in covered:
            continue
        if _is_revised(name, revised):
            aside.append(name)
        elif name in ours and name in theirs:
            shared += 1
            differences += [f"{name}: {text}" for text in _disagreements(ours[name], theirs[name])]
        else:
            differences.append(f"{name} is missing from {folders[1] if name in ours else folders[0]}")
    return _agreement(shared, "claim", differences, aside)


def _is_revised(name: str, patterns: Sequence[str]) -> bool:
    return any(fnmatch(name, pattern) for pattern in patterns)


def _agreement(shared: int, noun: str, differences: list[str], aside: list[str]) -> Agreement | None:
    left_out = f", {' and '.join(aside) if len(aside) < 4 else f'{len(aside)} more'} aside" * bool(aside)
    return Agreement(counted(shared, noun) + left_out, not differences, differences) if shared or differences else None


def _claims(folder: Path, studies: list[str]) -> dict[str, dict[str, Any]]:
    """The ledger's rows, each with the numbers that it quotes. Format version 1 kept none."""
    rows = read_ledger(folder / "claims.csv") if (folder / "claims.csv").is_file() else []
    files = filter(Path.is_file, (folder / study / "claims.json" for study in studies))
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


def _first_difference(files: list[Path], timed: Sequence[str]) -> str:
    try:
        tables = [list(csv.DictReader(read_lines(path))) for path in files]
    except csv.Error as error:
        raise UserError(f"{files[0]} or {files[1]} is not a table: {error}") from None
    for number, (ours, theirs) in enumerate(zip_longest(*tables, fillvalue={}), 1):
        if ours.keys() != theirs.keys():
            return f"row {number}: the rows or the columns are not the same"
        for column, value in ours.items():
            if column not in timed and not _same(value, theirs[column]):
                return f"row {number}, {column}: {value} against {theirs[column]}"
    return ""


def _same(first: Any, second: Any) -> bool:
    if all(re.fullmatch(r"[A-Za-z_ ]+", str(cell)) for cell in (first, second)):  # a name, however it is spelt
        first, second = (re.sub("[_ ]", "", str(cell)).casefold() for cell in (first, second))
    try:
        return first == second or math.isclose(float(first), float(second), rel_tol=TOLERANCE, abs_tol=TOLERANCE)
    except (ValueError, TypeError):
        return False
