"""A hash of the source that a job runs, since Snakemake does not follow imports.

Code is compared by a hash, for each module, of the definitions that the stage can reach. A job checks those hashes
again when it starts, and then runs the source that it has checked. A compute node takes its orders from the login node,
so an edit to the configuration cannot reach it either.
"""

import re
import sys
from functools import cache
from importlib import metadata
from itertools import filterfalse
from os.path import relpath
from pathlib import Path

from pydantic_core import to_json

from refgames.jobs.modules import PACKAGE, file_of, find_module, is_ours, source_of
from refgames.jobs.reach import LIBRARIES, References, reach
from refgames.jobs.statements import statements
from refgames.runtime.errors import UserError, nearest
from refgames.storage.digests import digest_of, recall, remember
from refgames.storage.files import checksum, short_digest

Hashes = dict[str, str]
_COMPANIONS = (".c", ".h", ".csv", ".html", ".css")
_distributions = cache(metadata.packages_distributions)


def code_hashes(references: References) -> Hashes:
    """A hash for each module, installed package and plug-in that these can reach."""
    return hashed(references)[0]


@cache
def hashed(references: References) -> tuple[Hashes, Hashes]:
    """The hashes, and the checksums of the files that they were taken from."""
    if not (users := users_part(references)):
        return _remembered(references)
    ours, our_files = hashed(tuple(reference for reference in references if reference not in users))
    theirs, their_files = _hash(users)
    hashes = ours | {name: fingerprint([ours.get(name), hashed]) for name, hashed in theirs.items()}
    # Each plug-in on its own too, since one module may hold several.
    hashes |= {plug_in: fingerprint(code_hashes((plug_in,))) for plug_in in users_part(references[1:])}
    return hashes, our_files | their_files


def _remembered(references: References) -> tuple[Hashes, Hashes]:
    """Parsing takes seconds, so ours are remembered for as long as their files hold the same, wherever they are."""
    question = (references, _method())
    known = recall(question)
    if known and all(source_checksum(PACKAGE / name) == then for name, then in known["files"].items()):
        return known["hashes"], {str(PACKAGE / name): then for name, then in known["files"].items()}
    hashes, files = _hash(references)
    if all(map(is_ours, hashes)):  # an installed package could change unseen
        remember(question, hashes=hashes, files={relpath(file, PACKAGE): digest for file, digest in files.items()})
    return hashes, files


@cache
def source_checksum(file: Path) -> str:
    return short_digest(source_of(file))


def users_part(references: References) -> References:
    return tuple(filterfalse(is_ours, references))


@cache
def package_files() -> list[str]:
    files = (file for file in sorted(PACKAGE.rglob("*.*")) if file.suffix in (".py", *_COMPANIONS))
    return [str(file) for file in files if "bundle" not in file.relative_to(PACKAGE).parts]


@cache
def _method() -> str:
    """What else the hashes depend on: Python, which files there are, and the code that takes them."""
    names = [relpath(file, PACKAGE) for file in package_files()]
    return fingerprint([sys.version, names, [*map(checksum, sorted(Path(__file__).parent.glob("*.py")))]])


def _hash(references: References) -> tuple[Hashes, Hashes]:
    found = reach(references)
    sources: Hashes = {}
    texts = {name: _installed_files(name) for name in found.libraries}
    for module, indices in found.reached.items():
        files = {str(file): source_checksum(file) for file in _files_of(module)}
        texts[module] = [statements(module)[index].text for index in sorted(indices)]
        texts[module] += [digest for file, digest in files.items() if not file.endswith(".py")]
        sources |= files
    return {name: fingerprint(text) for name, text in sorted(texts.items())}, sources


def edited_places(then: Hashes, references: References) -> list[str]:
    """Where the code that these reach is no longer as it was hashed, for a message."""
    now = code_hashes(references)
    return [*dict.fromkeys(_place_of(name) for name in now | then if now.get(name) != then.get(name))]


def _place_of(name: str) -> str:
    if file := file_of(name.partition(":")[0]):
        return str(file).removeprefix(f"{Path.cwd()}/")
    return "the code of refgames" if is_ours(name) else name


def fingerprint(content: object) -> str:
    return short_digest(to_json(content))


@cache
def _installed_files(package: str) -> list[str]:
    """Digests of its files, and of those of the packages that it requires and that the user installed from a path."""
    found, waiting = {}, [package]
    while waiting:
        if (name := waiting.pop()) not in found and name not in LIBRARIES and (module := find_module(name)):
            found[name] = [str(digest_of(place)) for place in module.folders or [module.file] if place]
            required = (line for owner in _distributions().get(name, []) for line in metadata.requires(owner) or [])
            names = {_plain(re.split(r"[^\w.-]", line)[0]) for line in required}
            waiting += [
                other
                for other, owners in _distributions().items()
                for owner in owners
                if _plain(owner) in names and metadata.distribution(owner).read_text("direct_url.json")
            ]
    return [digest for name in sorted(found) if not is_ours(name) for digest in found[name]]


def _plain(distribution: str) -> str:
    return re.sub(r"[-_.]+", "-", distribution).lower()


@cache
def _files_of(module: str) -> list[Path]:
    """Its own file and, for one of ours, what stands beside that under its stem, such as a kernel or a template."""
    if not (file := file_of(module)):
        return []
    beside = sorted(file.parent.glob(f"{file.stem}.*")) if is_ours(module) else []
    return [file, *(other for other in beside if other.suffix in _COMPANIONS)]


def check_reference(reference: str) -> None:
    """Refuse a plug-in that is not there, or whose code cannot be followed, without running any of it."""
    name, _, wanted = reference.partition(":")
    module = find_module(name)
    if not module:
        mend = f"put {name.replace('.', '/')}.py in the working folder, or install the package"
        raise UserError(f"{reference}: there is no module {name}: {mend}")
    bound = {variable for statement in statements(name) for variable in statement.binds}
    if wanted and not bound & {wanted, "*", "__getattr__"} and (not module.file or module.file.suffix == ".py"):
        mend = nearest(wanted, bound, "define it there")
        raise UserError(f"{reference}: {module.file or module.folders[0]} has no {wanted}: {mend}")
    reach((reference,))
