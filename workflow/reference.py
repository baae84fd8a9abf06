"""Copy the studies of a run into results/reference, less what shows or describes a photograph, and draw them there.

An example, or another preset than `reduced`, gets a folder of its own there. Without a run, all is drawn again.
"""

import shutil
import sys
from pathlib import Path

from refgames.commands.redraw import draw_in_place
from refgames.jobs.receipts import release
from refgames.report.provenance import joined_provenance, runs_in
from refgames.storage.files import read_json, write_json
from refgames.studies import BY_DEFAULT
from refgames.study.loading import OURS, SOURCES

REFERENCE = Path("results", "reference")
# `refgames redraw` gives these in a moment, and they would be most of the folder.
WITHHELD = (".md", ".tex")
_OF_PHOTOGRAPHS = ("samples.json", "candidates.parquet")


def copy_run(run: Path) -> Path:
    provenance = read_json(run / "provenance.json")
    preset, studies = provenance["config"]["name"], provenance["studies"]
    folder = REFERENCE if preset == "reduced" else REFERENCE / preset
    if not set(studies) <= set(OURS):
        folder = REFERENCE.joinpath("examples", *studies)
    for study in studies:
        shutil.rmtree(folder / study, ignore_errors=True)
        corpus = provenance["config"][study].get("corpus", {})
        is_drawn = corpus.get("builtin") == "scenes"  # by the workflow, so the pictures are ours to pass on
        patterns = [*SOURCES, *["pictures/*.jpg"] * is_drawn]
        for file in (file.relative_to(run) for pattern in patterns for file in (run / study).glob(pattern)):
            if is_drawn or file.name not in _OF_PHOTOGRAPHS:
                (folder / file).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(run / file, folder / file)

    if folder == REFERENCE and set(studies) != set(BY_DEFAULT):  # the others keep their own provenance
        earlier = read_json(folder / "provenance.json")
        kept = [each for each in runs_in(earlier) if not set(each["studies"]) <= set(studies)]
        config = earlier["config"] | {study: provenance["config"][study] for study in studies}
        provenance = joined_provenance([*kept, *runs_in(provenance)], config, list(BY_DEFAULT))
    write_json(folder / "provenance.json", provenance)
    return folder


if __name__ == "__main__":
    sys.path += map(str, Path("examples").glob("*/"))
    code = release()  # before the reference changes, which would count as a change to the clone
    folders = [copy_run(Path(run)) for run in sys.argv[1:]]
    folders = folders or [file.parent for file in REFERENCE.rglob("provenance.json")]
    for each in [*(folder for folder in folders if folder != REFERENCE), REFERENCE]:  # its page links to the others
        draw_in_place(each, WITHHELD if each == REFERENCE else (*WITHHELD, ".pdf"), code)
