"""Whether two results folders agree on what they share."""

import pkgutil
from pathlib import Path

from refgames.changes import Change, changes
from refgames.errors import UserError
from refgames.report.agreement import DIFFERENT, IDENTICAL, VERDICTS, Agreement, compare_tables
from refgames.report.ledger import read_ledger
from refgames.report.provenance import altered
from refgames.report.results import counted
from refgames.studies import STUDIES
from refgames.sweeps import label_of

_SHOWN = 15


def compare(first: Path, second: Path) -> tuple[bool, list[str]]:
    """Whether they agree, and the lines that say how far and where not."""
    for folder in (first, second):
        if not any((folder / name).is_dir() for name in STUDIES):
            raise UserError(f"{folder} is not a results folder: it has no folder {' or '.join(STUDIES)}")
    parts: dict[str, Agreement] = {}
    lines: list[str] = []
    exact = set()
    for name in STUDIES:
        if all((folder / name / "aggregates").is_dir() for folder in (first, second)):
            found, changed = _compare_cells(name, first / name, second / name)
            lines += [
                f"Setting {name}.{each.key}{f': {each.before} against {each.after}' if each.is_short else ' differs'}"
                for each in changed
            ]
            parts |= found
            # Tables sum up a whole grid, so they can be held to account only where that is one and the same.
            if not found or not all(each.identical and each.whole for each in found.values()) or changed:
                reason = "the settings differ" if changed else "the cells are not all the same"
                lines.append(f"The {name} tables and claims are not compared, since {reason}.")
                continue
        exact.add(name)
        if tables := compare_tables(first / name / "tables", second / name / "tables", STUDIES[name].timings):
            parts[f"{name} tables"] = tables
    parts |= _compare_claims(first, second, exact)
    if not parts:
        raise UserError(f"{first} and {second} share no cell and no table")

    for label, part in parts.items():
        lines += [f"{label}: {part.verdict} ({part.shared})", *(f"  {each}" for each in part.differences[:_SHOWN])]
        lines += [f"  and {len(part.differences) - _SHOWN} more"] * (len(part.differences) > _SHOWN)
    verdict = max((part.verdict for part in parts.values()), key=VERDICTS.index)
    if spoilt := [*altered(first), *altered(second)]:
        others = f" and {counted(len(spoilt) - 1, 'other file')}" * (len(spoilt) > 1)
        return False, [
            *lines,
            f"The results cannot be trusted: {spoilt[0]}{others} changed after provenance.json was written.",
        ]
    aside = ", timing aside" * (verdict == IDENTICAL)
    return verdict != DIFFERENT, [*lines, f"The results are {verdict}{aside}."]


def _compare_cells(study: str, *folders: Path) -> tuple[dict[str, Agreement], list[Change]]:
    """At each point of a sweep that both have. Also the settings in which they differ."""
    reader, agreement = map(pkgutil.resolve_name, (STUDIES[study].reader, STUDIES[study].agreement))
    found = {}
    try:
        first, second = (reader(folder).swept for folder in folders)
        axes = {**first.axes, **second.axes}
        theirs = {label_of({axis: each.flat[axis] for axis in axes}): each for each in second.points}
        for point in first.points:
            label = label_of({axis: point.flat[axis] for axis in axes})
            if label in theirs and (part := agreement(*map(reader, folders, (point, theirs[label])))):
                found[f"{study} at {label}" if axes else study] = part
    except (ValueError, KeyError, TypeError) as error:
        cause = f"{type(error).__name__}: {error}".partition("\n")[0]
        raise UserError(f"{folders[0]} or {folders[1]} holds a damaged file ({cause})") from None
    return found, list(changes(first.written(), second.written()))


def _compare_claims(first: Path, second: Path, studies: set[str]) -> dict[str, Agreement]:
    def claims(folder: Path) -> dict[str, str]:
        rows = read_ledger(folder / "claims.csv") if (folder / "claims.csv").is_file() else []
        return {row["id"]: f"{row['verdict']} ({row['measured']})" for row in rows if row["study"] in studies}

    ours, theirs = claims(first), claims(second)
    timed = [claim for name in studies for claim in STUDIES[name].timings.claims if claim in ours]
    shared = [claim for claim in ours if claim in theirs and claim not in timed]
    differences = [
        f"{claim}: {ours[claim]} against {theirs[claim]}" for claim in shared if ours[claim] != theirs[claim]
    ]
    count = counted(len(shared), "claim") + f", {' and '.join(sorted(timed))} aside" * bool(timed)
    return {"claims": Agreement(count, not differences, differences)} if shared else {}
