"""A hash of the source that a job runs, since Snakemake does not follow imports."""

import hashlib
import re
import sys
from functools import cache
from importlib import metadata
from itertools import filterfalse
from os.path import relpath
from pathlib import Path

from pydantic_core import to_json

from refgames.jobs.modules import PACKAGE, find_module, is_ours, source_of
from refgames.jobs.reach import LIBRARIES, reach
from refgames.jobs.statements import statements
from refgames.runtime.errors import UserError, nearest
from refgames.storage.digests import digest_of, recall, remember
from refgames.storage.files import checksum

_COMPANIONS = (".c", ".h", ".csv", ".html", ".css")
_distributions = cache(metadata.packages_distributions)


def code_hashes(references: tuple[str, ...]) -> dict[str, str]:
    """A hash for each module, installed package and plug-in that these can reach."""
    return hashed(references)[0]


@cache
def hashed(references: tuple[str, ...]) -> tuple[dict[str, str], dict[str, str]]:
    """The hashes, and the checksums of the files that they were taken from."""
    if not (users := users_part(references)):
        return _remembered(references)
    ours, our_files = hashed(tuple(reference for reference in references if reference not in users))
    theirs, their_files = _hash(users)
    hashes = ours | {name: fingerprint([ours.get(name), hashed]) for name, hashed in theirs.items()}
    # Each plug-in on its own too, since one module may hold several.
    hashes |= {plug_in: fingerprint(code_hashes((plug_in,))) for plug_in in users_part(references[1:])}
    return hashes, our_files | their_files


def _remembered(references: tuple[str, ...]) -> tuple[dict[str, str], dict[str, str]]:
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
    return hashlib.sha256(source_of(file)).hexdigest()


def users_part(references: tuple[str, ...]) -> tuple[str, ...]:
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


def _hash(references: tuple[str, ...]) -> tuple[dict[str, str], dict[str, str]]:
    found, texts = reach(references), {}
    for module, indices in found.reached.items():
        texts[module] = [*(statements(module)[index].text for index in sorted(indices)), *_other_files(module)]
    texts.update({name: _installed_files(name) for name in found.libraries})
    hashes = {name: fingerprint(text) for name, text in sorted(texts.items())}
    modules = filter(None, map(find_module, found.reached))
    files = [file for found in modules if found.file for file in (found.file, *_beside(found.file))]
    return hashes, {str(file): source_checksum(file) for file in files}


def place_of(name: str) -> str:
    """Where a key of `code_hashes` stands, for a message."""
    found = find_module(name.partition(":")[0])
    if not found or not found.file:
        return "the code of refgames" if is_ours(name) else name
    return str(found.file.relative_to(Path.cwd()) if found.file.is_relative_to(Path.cwd()) else found.file)


def fingerprint(content: object) -> str:
    return hashlib.sha256(to_json(content)).hexdigest()[:16]


@cache
def _beside(module: Path) -> list[Path]:
    return [file for file in sorted(module.parent.glob(f"{module.stem}.*")) if file.suffix in _COMPANIONS]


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
def _other_files(module: str) -> list[str]:
    """A module that is not Python; or what stands beside one of ours under its stem, such as a kernel or a template."""
    found = find_module(module)
    if found and found.file and found.file.suffix != ".py":
        return [source_checksum(found.file)]
    beside = _beside(found.file) if found and found.file and is_ours(module) else []
    return [*map(source_checksum, beside)]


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
