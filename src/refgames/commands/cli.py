"""The `refgames` command. Each command imports what it needs when it runs, so that the others start quickly."""

import json
import os
import sys
from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from refgames import __version__
from refgames.captioning.corpus.options import CorpusOptions
from refgames.commands.configuration import BUNDLE, Config, load_config, read_file
from refgames.config.sections import Section
from refgames.logs.options import LogOptions
from refgames.runtime.errors import UserError, harmless, one_line
from refgames.runtime.seeds import FIXED_HASHES, restart_with

_CONFIG_FLAGS = ("--configfile", "--configfiles")
_PICTURES = (".png", ".pdf", ".svg")

_parser = ArgumentParser("refgames", description="Run studies of referential games.")
_parser.add_argument("--version", action="version", version=__version__)
_commands = _parser.add_subparsers(required=True, metavar="COMMAND")
_commands.add_parser("run", help="run the workflow in this folder; takes Snakemake's arguments")


def main(argv: list[str] | None = None) -> int:
    words = sys.argv[1:] if argv is None else argv
    try:
        if words[:1] == ["run"]:
            _run(words[1:])
        if argv is None:  # so that a study's file gives what it gives in a job
            restart_with(FIXED_HASHES)
        options, rest = _parser.parse_known_args(words)
        if "targets" in options and not any(word.startswith("-") for word in rest):
            options.targets += rest  # argparse drops those that follow --out
        elif rest:
            _parser.error(f"unrecognized arguments: {' '.join(rest)}")
        return options.command(options) or 0
    except BrokenPipeError:
        return 0
    except (UserError, OSError) as error:
        print(f"refgames: {harmless(one_line(error))}", file=sys.stderr)
        return 2


def _run(words: list[str]) -> None:
    arguments = snakemake_arguments(words)
    # Snakemake's own loader would come first, and has less to say about a file that it cannot parse.
    for flag, word in _with_flags(arguments):
        if flag in _CONFIG_FLAGS and word != flag:
            read_file(Path(word))
    # In this process's place, so that Snakemake gets its signals and gives its exit status.
    os.execve(sys.executable, [sys.executable, "-m", "snakemake", *arguments], os.environ | FIXED_HASHES)


def snakemake_arguments(words: list[str]) -> list[str]:
    """Point Snakemake at our workflow, and at our profile or preset where the working folder has none of that name."""
    found = [_bundled(word) if flag in ("--profile", *_CONFIG_FLAGS) else word for flag, word in _with_flags(words)]
    sized = any(word.startswith(("-c", "-j")) or word in ("--cores", "--jobs", "--profile") for word in found)
    cores = [] if sized or "SNAKEMAKE_PROFILE" in os.environ else ["--cores", "all"]
    return ["--snakefile", str(BUNDLE / "Snakefile"), *found, *cores]


def _bundled(word: str) -> str:
    return str(BUNDLE / word) if not Path(word).exists() and (BUNDLE / word).exists() else word


def _with_flags(words: list[str]) -> Iterator[tuple[str, str]]:
    """Each word, after the last flag up to it."""
    flag = ""
    for typed in words:
        for word in typed.split("=", 1) if typed.startswith("--") else [typed]:
            if word.startswith("-"):
                flag = word
            yield flag, word


def _argument(name: str, metavar: str | None, help: str, **options: Any) -> Callable:
    """Returns a function that adds this argument to a parser."""
    return lambda parser: parser.add_argument(name, metavar=metavar, help=help, **options)


def _switch(name: str, help: str) -> Callable:
    """The same for a flag that takes no value."""
    return lambda parser: parser.add_argument(name, action="store_true", help=help)


def _command(name: str, help: str, *arguments: Callable) -> Callable:
    """Marks a function as a command. It gets the parsed arguments, and may return an exit status."""

    def register(function: Callable) -> Callable:
        parser = _commands.add_parser(name, help=help)
        parser.set_defaults(command=function)
        for add in arguments:
            add(parser)
        return function

    return register


def _keys_of(section: type[Section]) -> Iterator[Callable]:
    """A flag for each key of the section, and one for a file of them."""
    yield _argument("--configfile", "FILE", "a YAML file with any of the keys below", type=Path)
    actions: dict = {bool: BooleanOptionalAction, dict: "append"}
    for key, field in section.model_fields.items():
        told = str(field.description).rstrip(".")
        flag = f"--{key.replace('_', '-')}"
        yield _argument(flag, None, told[0].lower() + told[1:], action=actions.get(type(field.default)))


def _given(options: Namespace, section: type[Section]) -> dict[str, Any]:
    """The keys of the section that the file or the flags set."""
    flags = {key: value for key in section.model_fields if (value := getattr(options, key)) is not None}
    return read_file(options.configfile) | flags if options.configfile else flags


_CONFIGURED = (
    _argument(
        "--configfile",
        "FILE",
        "the configuration (default: the demo; `check` on a GPU takes `paper`)",
        nargs="+",
        default=[],
    ),
    _argument("--config", "KEY=VALUE", "top-level keys, as for Snakemake", nargs="+", default=[]),
)
_JSON = _switch("--json", "print JSON")


def _config(options: Namespace) -> Config:
    if not all("=" in pair for pair in options.config):
        raise UserError("--config takes KEY=VALUE, such as name=mine")
    return load_config([*map(_bundled, options.configfile)], dict(pair.split("=", 1) for pair in options.config))


@_command("list", "name every table and figure", *_CONFIGURED)
def _list(options: Namespace) -> None:
    config = _config(options)
    exhibits = {
        str(config.results / exhibit.paths[0]): exhibit
        for name in config.chosen
        for exhibit in config.known[name].exhibits(config.sweeps[name])
    }
    for path, exhibit in exhibits.items():
        print(path.ljust(max(map(len, exhibits))), f"{exhibit.number or 'ours':10}", exhibit.caption, sep="  ")


@_command("status", "what is done, running, failed, stale and to do, and what the rest will cost", _JSON, *_CONFIGURED)
def _status(options: Namespace) -> None:
    from refgames.commands.status import as_text, status

    found = status(_config(options))
    print(json.dumps(found, indent=1) if options.json else as_text(found))


@_command(
    "clean",
    "list the trained weights that a configuration no longer uses",
    _switch("--yes", "remove them"),
    *_CONFIGURED,
)
def _clean(options: Namespace) -> None:
    from refgames.commands.weights import clean

    print(*clean(_config(options), options.yes), sep="\n")


@_command("check", "compare this node's GPU with its CPU, and time it; exits with 1 on a fault", *_CONFIGURED)
def _check(options: Namespace) -> int:
    from refgames.commands.check import check
    from refgames.jobs.runner import prepare_process
    from refgames.runtime.device import choose_device

    print("Looking for a GPU. If your other jobs hold them all, this waits for one.", file=sys.stderr)
    config = _config(options)
    prepare_process(config.threads, ["torch"])
    device = choose_device(config.device)
    if device == "cuda" and not options.configfile:
        options.configfile = ["config/paper.yaml"]
        config = _config(options)
    return 0 if check(config, device, partial(print, flush=True)) else 1


@_command(
    "redraw",
    "rebuild tables, figures and the ledger from a folder's aggregates",
    _argument("results", "RESULTS", "such as results/reference", type=Path),
    _argument(
        "targets",
        "TARGET",
        "a name or path, a study, tables, figures, pages, claims or report.html (default: all)",
        nargs="*",
    ),
    _argument("--out", "DIR", "where to write", type=Path, required=True),
    _argument("--style", "FILE", "a matplotlib style file, or the name of one of its styles"),
)
def _redraw(options: Namespace) -> None:
    from refgames.commands.redraw import redraw

    print(*redraw(options.results, options.targets, options.out, options.style), sep="\n")


@_command(
    "compare",
    "whether two results folders agree; exits with 1 if they do not",
    _argument("first", "A", "such as results/reference", type=Path),
    _argument("second", "B", "another results folder, or a redrawn one", type=Path),
)
def _compare(options: Namespace) -> int:
    from refgames.commands.compare import compare

    agree, lines = compare(options.first, options.second)
    print(*lines, sep="\n")
    return 0 if agree else 1


@_command(
    "merge",
    "join results that differ in their seeds, and draw them again",
    _argument("folders", "RESULTS", "a seed counts from the first that has it", type=Path, nargs="+"),
    _argument("--out", "DIR", "a new folder", type=Path, required=True),
)
def _merge(options: Namespace) -> None:
    from refgames.commands.merge import merge

    print(*merge(options.folders, options.out), sep="\n")


@_command(
    "analyse",
    "the language metrics and controls on a message log",
    _argument("log", "LOG", "CSV, TSV, JSON, JSON Lines, Parquet, or a file of EGG's", type=Path, nargs="?"),
    _JSON,
    _argument("--plot", "FILE", "draw M by lag (default: LOG's name as .png)", nargs="?", const=""),
    _argument("--page", "FILE", "write the explorer (default: LOG's name as .html)", nargs="?", const=""),
    *_keys_of(LogOptions),
)
def _analyse(options: Namespace) -> None:
    from refgames.logs.analysis import analyse, as_text, plot

    # In `--page log.csv`, the flag has taken the log's name.
    for flag in ("page", "plot"):
        given = getattr(options, flag)
        if given and not options.log and Path(given).suffix not in (".html", *_PICTURES):
            options.log = Path(given)
            setattr(options, flag, "")
    if not options.log:
        raise UserError("name the log, as in `refgames analyse log.csv`")
    picture = _output(options, "plot", b"refgames numbers", *_PICTURES)
    page = _output(options, "page", b"<title>What the agents say<", ".html")
    found = analyse(options.log, page, **_given(options, LogOptions))
    print(json.dumps(found, indent=1) if options.json else as_text(found))
    if picture:
        plot(found, f"{options.log.name}: {found['rounds']:,} rounds.", picture)
        print(f"Drew {picture}", file=sys.stderr)
    if page:
        print(f"Wrote {page}", file=sys.stderr)


def _output(options: Namespace, flag: str, mark: bytes, *suffixes: str) -> Path | None:
    """The file that a flag asks for. Unless the user names it, it replaces only one that holds our `mark`."""
    if (given := getattr(options, flag)) is None:
        return None
    file = Path(given or f"{options.log.stem}{suffixes[0]}")
    if file.suffix not in suffixes:
        raise UserError(f"--{flag}: {file} must end in {', '.join(suffixes)}")
    if not given and file.is_file() and mark not in file.read_bytes():
        raise UserError(f"{file} exists, and refgames did not make it: name a file, as in --{flag} new{file.suffix}")
    return file


@_command(
    "corpus",
    "show how a corpus of images is read",
    _argument("path", "PATH", "its folder, or its file of captions", type=Path),
    *_keys_of(CorpusOptions),
)
def _corpus(options: Namespace) -> None:
    from refgames.captioning.corpus.reading import read_corpus

    read_corpus(options.path, **_given(options, CorpusOptions))
