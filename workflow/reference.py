"""Copy the studies of a `reduced` run into results/reference, less what shows or describes a photograph.

A run of another preset gets a folder of its own there.
"""

import shutil
import sys
from pathlib import Path

from refgames.report.ledger import write_ledger
from refgames.storage.files import checksum, read_json, write_json
from refgames.studies import STUDIES

REFERENCE = Path("results", "reference")
KEPT = ("claims.json", "*.csv", "aggregates/*", "tables/*", "figures/*.png")
WITHHELD = ("pragmatic/aggregates/samples.json", "pragmatic/tables/sample_games.*", "pragmatic/figures/figure_*")


def copy_studies(run: Path, studies: list[str], folder: Path) -> None:
    for study in studies:
        shutil.rmtree(folder / study, ignore_errors=True)
        for file in (file.relative_to(run) for pattern in KEPT for file in (run / study).glob(pattern)):
            if not any(map(file.match, WITHHELD)):
                (folder / file).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(run / file, folder / file)


def set_apart(run: Path) -> None:
    copy_studies(run, read_json(run / "provenance.json")["studies"], REFERENCE / run.name)
    for name in ("claims.csv", "provenance.json"):
        shutil.copyfile(run / name, REFERENCE / run.name / name)


def update(run: Path) -> None:
    provenance = read_json(run / "provenance.json")
    studies = provenance["studies"]
    copy_studies(run, studies, REFERENCE)
    write_ledger([REFERENCE / study / "claims.json" for study in STUDIES], REFERENCE / "claims.csv")

    if set(studies) != set(STUDIES):  # the others keep their own provenance
        later, provenance = provenance, read_json(REFERENCE / "provenance.json")
        kept = {name: digest for name, digest in provenance["sha256"].items() if Path(name).parts[0] not in studies}
        provenance["sha256"] = kept | later.pop("sha256") | {"claims.csv": checksum(REFERENCE / "claims.csv")}
        provenance["config"] |= {study: later["config"][study] for study in studies}
        provenance["later_runs"] = [
            *(each for each in provenance.get("later_runs", []) if not set(each["studies"]) <= set(studies)),
            later,
        ]
    write_json(REFERENCE / "provenance.json", provenance)


if __name__ == "__main__":
    run = Path(sys.argv[1])
    (update if run.name == "reduced" else set_apart)(run)
