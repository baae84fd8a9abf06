"""Joins results that differ in their seeds alone, from their aggregates, and draws everything again."""

import pkgutil
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from refgames.commands.redraw import catalogues, draw_in_place, sources_of
from refgames.config.changes import changes
from refgames.report.provenance import joined_provenance, runs_in
from refgames.report.results import counted
from refgames.report.stages import checksums
from refgames.runtime.errors import UserError
from refgames.storage.files import checksum, read_json, write_json
from refgames.storage.frames import read_csv, read_parquet, stacked, write_csv, write_parquet
from refgames.study.loading import SAVED_SETTINGS, LoadedStudy, load_study, studies_in
from refgames.study.steps import Steps


def merge(folders: Sequence[Path], out: Path) -> list[str]:
    """A study comes from those folders that hold it. Returns lines that say what was taken from where."""
    if out.exists() and (out.is_file() or any(out.iterdir())):
        raise UserError(f"--out {out} is not empty: name a new folder")
    held = {folder: sources_of(folder, catalogues(folder)) for folder in folders}
    studies = {name: reference for folder in folders for name, reference in studies_in(folder).items()}
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".merging-", dir=out.parent) as scratch:  # so that a refusal leaves nothing
        merged, lines, used = Path(scratch, "results"), [], dict[Path, None]()
        config = {"name": out.resolve().name}
        for name, reference in studies.items():
            study, parts = load_study(reference), [folder / name for folder in held if name in studies_in(folder)]
            saved, taken = _joined_settings(study, parts)
            (merged / name / "aggregates").mkdir(parents=True)
            files = ({file.relative_to(part) for file in held[part.parent] if part in file.parents} for part in taken)
            _join_files(study, taken, sorted(set.intersection(*files) - {Path(SAVED_SETTINGS)}), merged / name)
            write_json(
                merged / name / SAVED_SETTINGS, saved | {"name": config["name"], "sha256": checksums(merged / name)}
            )
            config |= {"extends": saved["preset"], name: saved["settings"]}
            used |= dict.fromkeys(part.parent for part in taken)
            lines += [_told(part, taken.get(part, []), study) for part in parts]
        records = (read_json(file) for folder in used if (file := folder / "provenance.json").is_file())
        runs = [run for record in records for run in runs_in(record)]
        write_json(merged / "provenance.json", joined_provenance(runs, config, list(studies)))
        draw_in_place(merged)
        merged.replace(out)
    return [*lines, f"Open {out / 'index.html'}"]


def _seeds(study: LoadedStudy, part: Path) -> list[Any]:
    return study.saved(part)[0].written().get("seeds", [])


def _told(part: Path, new: list[Any], study: LoadedStudy) -> str:
    again = len(_seeds(study, part)) - len(new)
    return f"{part}: {counted(len(new), 'seed')}" + f", and {again} that an earlier folder holds too" * bool(again)


def _joined_settings(study: LoadedStudy, parts: list[Path]) -> tuple[dict[str, Any], dict[Path, list[Any]]]:
    """What is saved with the joined aggregates, and the seeds that each part adds to those before it."""
    (sweep, saved), taken = study.saved(parts[0]), {parts[0]: _seeds(study, parts[0])}
    for part in parts:
        then = study.saved(part)[1].get("sha256", {})
        for name in (name for name, now in checksums(part).items() if then.get(name, now) != now):
            raise UserError(f"{part / name} is newer than the settings that are saved with it: finish that run")
    for part in parts[1:]:
        other_sweep, other = study.saved(part)
        if not isinstance(seeds := other_sweep.written().get("seeds"), list):
            raise UserError(f"{study.name} has no list `seeds` among its settings, so two of its runs cannot be joined")
        for change in (change for change in changes(sweep.written(), other_sweep.written()) if change.key != "seeds"):
            values = f" ({change.before} against {change.after})" * change.is_short
            raise UserError(f"{parts[0]} and {part} differ in {change.key}{values}: only their seeds may differ")
        _check_numerics({parts[0]: saved, part: other})
        if new := [seed for seed in dict.fromkeys(seeds) if not any(seed in held for held in taken.values())]:
            taken[part] = new
    if len(taken) == 1:
        return saved | {"settings": sweep.written()}, taken
    steps = Steps(study, sweep.main.settings)
    for step in (step for step in steps.shown.values() if step.options["merge"] is None and steps.mixes_seeds(step)):
        raise UserError(f"the step {step.marked.name} of {study.name} sees all seeds at once: run them in one folder")
    seeds = sorted(seed for added in taken.values() for seed in added)
    return saved | {"settings": sweep.written() | {"seeds": seeds}}, taken


def _check_numerics(saved: dict[Path, dict[str, Any]]) -> None:
    for part in (part for part, settings in saved.items() if not settings.get("numerics")):
        raise UserError(f"{part} does not say what code made it: run its configuration again, with keep_weights")
    for change in changes(*(settings["numerics"] for settings in saved.values())):
        mend = "make both with the same version of refgames, of your own code and of the data"
        raise UserError("{} and {} differ in what their jobs {} ran: {}".format(*saved, change.key, mend))


def _join_files(study: LoadedStudy, taken: dict[Path, list[Any]], names: list[Path], folder: Path) -> None:
    first = next(iter(taken))
    if (first / "pictures").is_dir():
        shutil.copytree(first / "pictures", folder / "pictures")
    ways = {table: way for step in study.all("step") for table, way in (step.options["merge"] or {}).items()}
    for name in names:
        pooling = ways.get(name.stem, "")
        files, joined = [part / name for part in taken][: 1 if pooling is None else None], folder / name
        if len(files) > 1 and pooling:
            counts = [(len(set(_seeds(study, part))), len(new)) for part, new in taken.items()]
            pkgutil.resolve_name(pooling)(files, counts, joined)
        elif len(set(map(checksum, files))) == 1:
            shutil.copyfile(files[0], joined)
        else:
            new_rows = [
                _new_rows(file, _seeds(study, part), taken[part]) for file, part in zip(files, taken, strict=True)
            ]
            (write_csv if name.suffix == ".csv" else write_parquet)(joined, _in_order(stacked(new_rows)))


def _new_rows(file: Path, seeds: list[Any], new: list[Any]) -> pd.DataFrame:
    if "seed" not in (rows := _table(file)) or not rows["seed"].astype(str).isin(map(str, seeds)).all():
        raise UserError(f"{file} is not the same in the other folders, and has no column `seed` with its run's seeds")
    return rows[rows["seed"].astype(str).isin(map(str, new))]


def _table(file: Path) -> pd.DataFrame:
    """A CSV's cells stay the text that they are."""
    if file.suffix == ".csv":
        return read_csv(file, dtype=str, keep_default_na=False)
    return read_parquet(file) if file.suffix == ".parquet" else pd.DataFrame()


def _in_order(rows: pd.DataFrame) -> pd.DataFrame:
    """The seeds of a cell stand together, as in one run of them all."""
    keys = {name: rows[name].factorize()[0] for name in rows.columns[: rows.columns.get_loc("seed")]}
    order = pd.DataFrame(keys | {"seed": pd.to_numeric(rows["seed"], errors="coerce")})
    return rows.loc[order.sort_values(list(order), kind="stable").index]
