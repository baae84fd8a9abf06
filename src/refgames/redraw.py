"""Tables, figures and the ledger from a results folder's aggregates, without Snakemake. Nothing here can train."""

import difflib
import re
import sys
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from refgames.errors import UserError
from refgames.jobs.fingerprint import fingerprint
from refgames.report.draw_figure import draw_figure
from refgames.report.exhibit import Exhibit
from refgames.report.ledger import judge_claims, write_ledger
from refgames.report.provenance import altered
from refgames.report.write_tables import write_tables
from refgames.storage.files import checksum, read_json, write_json
from refgames.studies import STUDIES
from refgames.sweeps import read_sweep

_LEDGER = "claims.csv"


def redraw(results: Path, targets: Sequence[str], out: Path) -> list[Path]:
    """Write the targets, or all that can be written, under `out`. Returns the files."""
    if out.resolve().is_relative_to(results.resolve()) or (out / "provenance.json").exists():
        raise UserError(f"--out {out} is a results folder, or lies within {results}: name a folder of its own")
    catalogues = _catalogues(results)
    sources = sorted(
        file for name in catalogues for part in ("*.csv", "aggregates/*") for file in (results / name).glob(part)
    )
    if spoilt := [file for file in altered(results) if file in sources]:
        raise UserError(
            f"{spoilt[0]} has changed since {results / 'provenance.json'} was written: restore it, "
            "or delete that file to draw from results that nothing vouches for"
        )
    exhibits = [exhibit for catalogue in catalogues.values() for exhibit in catalogue]
    named = [_resolve(target, exhibits) for target in targets if target not in ("claims", _LEDGER)]
    chosen = [exhibit for exhibit in exhibits if not targets or any(exhibit in matches for matches in named)]

    lacking = [each for each in chosen if each.needs_pictures and not (results / each.study / "pictures").is_dir()]
    if lacking:
        names = ", ".join(each.stem for each in lacking)
        message = f"{names}: these need the photographs of the sample games, which {results} does not hold"
        if any(all(each in lacking for each in matches) for matches in named):
            raise UserError(message)
        print(f"Left out {message}", file=sys.stderr)
    chosen = [exhibit for exhibit in chosen if exhibit not in lacking]

    written = [path for exhibit in chosen for path in exhibit.paths]
    verdicts = [f"{name}/claims.json" for name in catalogues] if not targets or len(named) < len(targets) else []
    written += [_LEDGER] if verdicts else []
    _make_way(out, fingerprint([*map(checksum, sources)]), [*written, *verdicts])

    for name in catalogues:
        own, reader = [exhibit for exhibit in chosen if exhibit.study == name], STUDIES[name].reader
        if tables := [exhibit for exhibit in own if exhibit.kind == "table"]:
            write_tables(reader, tables, results, out)
        for figure in (exhibit for exhibit in own if exhibit.kind == "figure"):
            draw_figure(reader, figure, results, out)
    if verdicts:
        for name, file in zip(catalogues, verdicts, strict=True):
            judge_claims(STUDIES[name].reader, STUDIES[name].claims, results / name, out / file)
        write_ledger([out / file for file in verdicts], out / _LEDGER)
    return [out / file for file in written]


def _make_way(out: Path, source: str, files: list[str]) -> None:
    """Remove what was drawn here from other aggregates. What was drawn from the same ones stays."""
    record = out / "redrawn.json"
    earlier = read_json(record) if record.is_file() else {"source": source, "files": []}
    if earlier["source"] == source:
        files = sorted({*files, *earlier["files"]})
    else:
        for file in (out / name for name in earlier["files"]):
            if file.resolve().is_relative_to(out.resolve()):
                file.unlink(missing_ok=True)
    write_json(record, {"source": source, "files": files})


def _catalogues(results: Path) -> dict[str, list[Exhibit]]:
    """Of the studies that the folder holds."""
    files = {name: results / name / "aggregates" / "settings.json" for name in STUDIES}
    saved = {name: read_json(file)["settings"] for name, file in files.items() if file.is_file()}
    if not saved:
        raise UserError(
            f"{results} is not a results folder: it has no {next(iter(files.values())).relative_to(results)}"
        )
    return {name: STUDIES[name].catalogue(read_sweep(STUDIES[name].settings, own)) for name, own in saved.items()}


def _resolve(target: str, exhibits: list[Exhibit]) -> list[Exhibit]:
    """A target is a study, `tables`, `figures`, a name, or a path that ends as an exhibit's does."""
    path = PurePosixPath(re.sub(r"(?<=\d)\.(?=\d)", "_", target))  # the thesis writes 5.2
    ending = "/".join([*path.parts[-3:-1], path.stem])
    matches = [
        each
        for each in exhibits
        if ending in (each.study, f"{each.kind}s", f"{each.study}/{each.kind}s")
        or f"/{each.stem}".endswith(f"/{ending}")
    ]
    if not matches:
        nearest = difflib.get_close_matches(path.stem, [each.name for each in exhibits], 1)
        mend = f"did you mean {nearest[0]}?" if nearest else "see `refgames list`"
        raise UserError(f"{target} is no table or figure of these results: {mend}")
    return matches
