"""Joins results that differ in their seeds alone, from their aggregates, and draws everything again.

Each study comes from the folders that hold it, and a seed that several hold counts once, from the first of them. Sample
games, transcripts and people's answers come from the first folder.

It refuses:

- Folders whose settings differ in more than `seeds`: They are different experiments. To compare settings, use a sweep.
- Folders that were made by different code, or from different data: Each study's `aggregates/settings.json` holds a hash
  of both. Another processor or library version is allowed, since it only rounds differently.
- Pragmatic folders that share only some of their seeds: `cells.csv` is a mean over seeds, from which one cannot be
  taken out.
- A study of your own in which a step takes `seeds`, or reads the jobs of all seeds: That step would have given other
  rows for the whole.

With `temporal.seeds_per_pack: 1`, or halves that split none of its blocks of seeds, the merged numbers are those of one
run of all seeds.
"""

import pkgutil
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from refgames.commands.redraw import draw_in_place, sources_of
from refgames.config.changes import changes
from refgames.report.provenance import joined_provenance, runs_in
from refgames.report.results import counted
from refgames.report.saving import checksums
from refgames.runtime.errors import UserError
from refgames.storage.files import checksum, read_json, write_json
from refgames.storage.frames import read_csv, read_parquet, stacked, write_csv, write_parquet
from refgames.study.loading import SAVED_SETTINGS, LoadedStudy, load_study, studies_in
from refgames.study.steps import Steps


class Part(NamedTuple):
    """A study's folder in one of the results."""

    folder: Path
    seeds: list[Any]
    new: list[Any]
    """The seeds that no earlier folder holds."""


def merge(folders: Sequence[Path], out: Path) -> list[str]:
    """A study comes from those folders that hold it. Returns lines that say what was taken from where."""
    if out.exists() and (out.is_file() or any(out.iterdir())):
        raise UserError(f"--out {out} is not empty: name a new folder")
    held = {folder: sources_of(folder) for folder in folders}
    studies = {name: reference for folder in folders for name, reference in studies_in(folder).items()}
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".merging-", dir=out.parent) as scratch:  # so that a refusal leaves nothing
        merged = Path(scratch, "results")
        config = {"name": out.resolve().name}
        lines: list[str] = []
        records = {}
        for name, reference in studies.items():
            study = load_study(reference)
            saved, parts = _joined(study, [folder / name for folder in held if name in studies_in(folder)])
            taken = [part for part in parts if part.new or part is parts[0]]
            files = []
            for folder, _, _ in taken:
                files.append({file.relative_to(folder) for file in held[folder.parent] if folder in file.parents})
                if (record := folder.with_name("provenance.json")).is_file():
                    records[record] = read_json(record)
            _join_files(study, taken, set.intersection(*files) - {Path(SAVED_SETTINGS)}, merged / name)
            saved |= {"name": config["name"], "sha256": checksums(merged / name)}
            write_json(merged / name / SAVED_SETTINGS, saved)
            config |= {"extends": saved["preset"], name: saved["settings"]}
            lines += map(_told, parts)
        archives = [file for folder in held for file in sorted(folder.glob("source*.zip"))]
        for number, archive in enumerate(archives, start=1):
            shutil.copyfile(archive, merged / f"source_{number}.zip")
        runs = [run for record in records.values() for run in runs_in(record)]
        write_json(merged / "provenance.json", joined_provenance(runs, config, list(studies)))
        draw_in_place(merged)
        merged.replace(out)
    return [*lines, f"Open {out / 'index.html'}"]


def _told(part: Part) -> str:
    again = len(part.seeds) - len(part.new)
    also = f", and {again} that an earlier folder holds too" if again else ""
    return f"{part.folder}: {counted(len(part.new), 'seed')}{also}"


def _joined(study: LoadedStudy, folders: list[Path]) -> tuple[dict[str, Any], list[Part]]:
    """What is saved with the joined aggregates, and what each folder adds. Refuses folders that do not fit."""
    sweep, saved = study.saved(folders[0])
    settings = sweep.written()
    parts: list[Part] = []
    for folder in folders:
        other_sweep, other = study.saved(folder)
        for name, now in checksums(folder).items():
            if other.get("sha256", {}).get(name, now) != now:
                raise UserError(f"{folder / name} is newer than the settings that are saved with it: finish that run")
        new = seeds = other_sweep.written().get("seeds", [])
        if parts:
            if not isinstance(other_sweep.written().get("seeds"), list):
                raise UserError(
                    f"{study.name} has no list `seeds` among its settings, so two of its runs cannot be joined"
                )
            for change in changes(settings, other_sweep.written()):
                if change.key != "seeds":
                    values = f" ({change.before} against {change.after})" if change.is_short else ""
                    raise UserError(
                        f"{folders[0]} and {folder} differ in {change.key}{values}: only their seeds may differ"
                    )
            _check_numerics({folders[0]: saved, folder: other})
            new = [seed for seed in dict.fromkeys(seeds) if not any(seed in part.seeds for part in parts)]
        parts.append(Part(folder, seeds, new))
    if any(part.new for part in parts[1:]):
        steps = Steps(study, sweep.main.settings)
        for step in steps.shown.values():
            if step.options["merge"] is None and steps.mixes_seeds(step):
                raise UserError(
                    f"the step {step.marked.name} of {study.name} sees all seeds at once: run them in one folder"
                )
        settings["seeds"] = sorted(seed for part in parts for seed in part.new)
    return saved | {"settings": settings}, parts


def _check_numerics(saved: dict[Path, dict[str, Any]]) -> None:
    for folder, settings in saved.items():
        if not settings.get("numerics"):
            raise UserError(f"{folder} does not say what code made it: run its configuration again, with keep_weights")
    for change in changes(*(settings["numerics"] for settings in saved.values())):
        mend = "make both with the same version of refgames, of your own code and of the data"
        raise UserError("{} and {} differ in what their jobs {} ran: {}".format(*saved, change.key, mend))


def _join_files(study: LoadedStudy, parts: list[Part], names: set[Path], folder: Path) -> None:
    (folder / "aggregates").mkdir(parents=True)
    if (pictures := parts[0].folder / "pictures").is_dir():
        shutil.copytree(pictures, folder / "pictures")
    ways = {table: way for step in study.all("step") for table, way in (step.options["merge"] or {}).items()}
    for name in sorted(names):
        pooling = ways.get(name.stem, "")  # None takes the first folder's
        files = [part.folder / name for part in parts]
        if len(files) > 1 and pooling:
            pkgutil.resolve_name(pooling)(
                files, [(len(set(part.seeds)), len(part.new)) for part in parts], folder / name
            )
        elif pooling is None or len(set(map(checksum, files))) == 1:
            shutil.copyfile(files[0], folder / name)
        else:
            write = write_csv if name.suffix == ".csv" else write_parquet
            write(folder / name, _in_order(stacked([*map(_new_rows, files, parts)])))


def _new_rows(file: Path, part: Part) -> pd.DataFrame:
    """The rows of the part's new seeds. A CSV's cells stay the text that they are."""
    rows = pd.DataFrame()
    if file.suffix == ".csv":
        rows = read_csv(file, dtype=str, keep_default_na=False)
    elif file.suffix == ".parquet":
        rows = read_parquet(file)
    if "seed" not in rows or not (seeds := rows["seed"].astype(str)).isin(map(str, part.seeds)).all():
        raise UserError(f"{file} is not the same in the other folders, and has no column `seed` with its run's seeds")
    return rows[seeds.isin(map(str, part.new))]


def _in_order(rows: pd.DataFrame) -> pd.DataFrame:
    """The seeds of a cell stand together, as in one run of them all."""
    keys = {name: rows[name].factorize()[0] for name in rows.columns[: rows.columns.get_loc("seed")]}
    order = pd.DataFrame(keys | {"seed": pd.to_numeric(rows["seed"], errors="coerce")})
    return rows.loc[order.sort_values(list(order), kind="stable").index]
