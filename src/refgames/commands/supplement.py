"""What a reviewer needs besides refgames to rebuild a user's results: their code, and their packages."""

import shlex
import zipfile
from pathlib import Path

from refgames import __version__
from refgames.commands.configuration import Config
from refgames.config.sweeps import as_yaml
from refgames.jobs.fingerprint import fingerprint
from refgames.jobs.job import Job
from refgames.jobs.modules import find_module, is_ours, source_of
from refgames.jobs.reach import reach
from refgames.jobs.receipts import all_receipts
from refgames.storage.files import atomic, write_text

_HOW = """The code and the configuration of these results, for refgames {version}.
Both commands run that code, so read it first. Then, in this folder:

    refgames redraw PATH_OF_THE_RESULTS --out redrawn
    refgames run --configfile configuration.yaml

Files that the jobs read, and that are not here: {lacking}.
"""


def write_source(config: Config, jobs: list[Job]) -> None:
    """An archive, so that nothing can import from it unasked. Data may be private, so only what is listed goes in."""
    references = {reference for job in jobs for reference in job.code if not is_ours(reference)}
    held: dict[str, bytes] = {}
    for name in reach(tuple(sorted(references))).reached:
        if not is_ours(name) and (module := find_module(name)) and module.file:
            depth = name.count(".") + 1 + bool(module.folders)
            held["/".join(module.file.parts[-depth:])] = source_of(module.file)  # as it was when the run began
    for path in map(Path, [*config.supplement, *filter(None, [config.style])]):
        files = (file for file in (path, *path.rglob("*")) if file.is_file() and not file.is_absolute())
        held |= {file.as_posix(): file.read_bytes() for file in files if ".." not in file.parts}
    read = {name for receipt in all_receipts(config.results) for name in receipt.get("opened", {})}
    lacking = sorted(name for name in read - held.keys() if Path(name).is_file())
    settings = config.model_dump(exclude={"cache", *config.known})
    settings |= {name: sweep.given for name, sweep in config.sweeps.items() if sweep.given}
    held["configuration.yaml"] = as_yaml(settings).encode()
    held["README.txt"] = _HOW.format(version=__version__, lacking=", ".join(lacking) or "none").encode()
    with atomic(config.results / "source.zip") as scratch, zipfile.ZipFile(scratch, "w") as archive:
        for name, content in sorted(held.items()):
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)  # undated, so the same each time


def with_packages(lock: Path, packages: list[str]) -> Path:
    """The locked environment, or a copy whose last step adds these packages. They cannot change a locked one."""
    if not packages:
        return lock
    script = lock.with_suffix(".post-deploy.sh").read_text()
    script += f"python -m pip install --constraint <(python -m pip list --format=freeze) -- {shlex.join(packages)}\n"
    copy = Path(".snakemake", "locks", fingerprint([lock.read_text(), script]), lock.name).absolute()
    if not copy.is_file():
        write_text(copy.with_suffix(".post-deploy.sh"), script)
        write_text(copy, lock.read_text())
    return copy
