"""The `refgames` command. Each command imports what it needs when it runs, so that the others start quickly."""

import argparse
import json
import os
import sys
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


def main(argv: list[str] | None = None) -> int:
    words = sys.argv[1:] if argv is None else argv
    try:
        if words[:1] == ["run"]:
            _run(words[1:])
        if argv is None:  # so that a study's file gives what it gives in a job
            restart_with(FIXED_HASHES)
        options = _parse(words)
        return options.command(options) or 0
    except BrokenPipeError:
        return 0
    except (UserError, OSError) as error:
        print(f"refgames: {harmless(one_line(error))}", file=sys.stderr)
        return 2


def _run(words: list[str]) -> None:
    arguments = snakemake_arguments(words)
    # Snakemake's own loader would come first, and has less to say about a file that it cannot parse.
    for file in (word for flag, word in _with_flags(arguments) if flag in _CONFIG_FLAGS and word != flag):
        read_file(Path(file))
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
    for word in (part for typed in words for part in (typed.split("=", 1) if typed.startswith("--") else [typed])):
        flag = word if word.startswith("-") else flag
        yield flag, word


def _parse(words: list[str]) -> argparse.Namespace:
    parser = _parser()
    options, rest = parser.parse_known_args(words)
    if rest and "targets" in options and not any(word.startswith("-") for word in rest):
        options.targets += rest  # argparse drops those that follow --out
    elif rest:
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    return options


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="refgames", description="Run studies of referential games.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    commands.add_parser("run", help="run the workflow in this folder; takes Snakemake's arguments")

    def command(name: str, function: Callable[[argparse.Namespace], int | None], help: str) -> argparse.ArgumentParser:
        subparser = commands.add_parser(name, help=help)
        subparser.set_defaults(command=function)
        return subparser

    listing = command("list", _list, "name every table and figure")
    status = command("status", _status, "what is done, running, failed, stale and to do, and what the rest will cost")
    status.add_argument("--json", action="store_true", help="print JSON")
    clean = command("clean", _clean, "list the trained weights that a configuration no longer uses")
    clean.add_argument("--yes", action="store_true", help="remove them")
    check = command("check", _check, "compare this node's GPU with its CPU, and time it; exits with 1 on a fault")
    for flag, metavar, help in (
        ("--configfile", "FILE", "the configuration (default: the demo; `check` on a GPU takes `paper`)"),
        ("--config", "KEY=VALUE", "top-level keys, as for Snakemake"),
    ):
        for configured in (listing, status, clean, check):
            configured.add_argument(flag, nargs="+", default=[], metavar=metavar, help=help)

    redraw = command("redraw", _redraw, "rebuild tables, figures and the ledger from a folder's aggregates")
    redraw.add_argument("results", type=Path, metavar="RESULTS", help="such as results/reference")
    redraw.add_argument(
        "targets",
        nargs="*",
        metavar="TARGET",
        help="a name or path, a study, tables, figures, pages, claims or report.html (default: all)",
    )
    redraw.add_argument("--out", type=Path, required=True, metavar="DIR", help="where to write")
    redraw.add_argument("--style", metavar="FILE", help="a matplotlib style file, or the name of one of its styles")

    compare = command("compare", _compare, "whether two results folders agree; exits with 1 if they do not")
    compare.add_argument("first", type=Path, metavar="A", help="such as results/reference")
    compare.add_argument("second", type=Path, metavar="B", help="another results folder, or a redrawn one")

    merge = command("merge", _merge, "join results that differ in their seeds, and draw them again")
    merge.add_argument(
        "folders", type=Path, nargs="+", metavar="RESULTS", help="a seed counts from the first that has it"
    )
    merge.add_argument("--out", type=Path, required=True, metavar="DIR", help="a new folder")

    analyse = command("analyse", _analyse, "the language metrics and controls on a message log")
    analyse.add_argument(
        "log", type=Path, nargs="?", metavar="LOG", help="CSV, TSV, JSON, JSON Lines, Parquet, or a file of EGG's"
    )
    analyse.add_argument("--json", action="store_true", help="print JSON")
    analyse.add_argument(
        "--plot", nargs="?", const="", metavar="FILE", help="draw M by lag (default: LOG's name as .png)"
    )
    analyse.add_argument(
        "--page", nargs="?", const="", metavar="FILE", help="write the explorer (default: LOG's name as .html)"
    )
    _add_flags(analyse, LogOptions)

    corpus = command("corpus", _corpus, "show how a corpus of images is read")
    corpus.add_argument("path", type=Path, metavar="PATH", help="its folder, or its file of captions")
    _add_flags(corpus, CorpusOptions)
    return parser


def _add_flags(parser: argparse.ArgumentParser, section: type[Section]) -> None:
    """One for each of its keys."""
    parser.add_argument("--configfile", type=Path, metavar="FILE", help="a YAML file with any of the keys below")
    for key, field in section.model_fields.items():
        kinds: Any = {bool: argparse.BooleanOptionalAction, dict: "append"}
        told = str(field.description).rstrip(".")
        parser.add_argument(
            f"--{key.replace('_', '-')}", action=kinds.get(type(field.default)), help=told[0].lower() + told[1:]
        )


def _flags(options: argparse.Namespace, section: type[Section]) -> dict[str, Any]:
    given = {key: value for key in section.model_fields if (value := getattr(options, key)) is not None}
    return {**(read_file(options.configfile) if options.configfile else {}), **given}


def _config(options: argparse.Namespace) -> Config:
    if not all("=" in pair for pair in options.config):
        raise UserError("--config takes KEY=VALUE, such as name=mine")
    overrides = dict(pair.split("=", 1) for pair in options.config)
    return load_config([*map(_bundled, options.configfile)], overrides)


def _status(options: argparse.Namespace) -> None:
    from refgames.commands.status import as_text, status

    found = status(_config(options))
    print(json.dumps(found, indent=1) if options.json else as_text(found))


def _check(options: argparse.Namespace) -> int:
    from refgames.commands.check import check
    from refgames.jobs.runner import prepare_process
    from refgames.runtime.device import choose_device

    print("Looking for a GPU. If your other jobs hold them all, this waits for one.", file=sys.stderr)
    prepare_process((config := _config(options)).threads, ["torch"])
    if (device := choose_device(config.device)) == "cuda" and not options.configfile:
        options.configfile = ["config/paper.yaml"]
        config = _config(options)
    return 0 if check(config, device, partial(print, flush=True)) else 1


def _clean(options: argparse.Namespace) -> None:
    from refgames.commands.weights import clean

    print(*clean(_config(options), options.yes), sep="\n")


def _list(options: argparse.Namespace) -> None:
    config = _config(options)
    exhibits = (exhibit for name in config.chosen for exhibit in config.known[name].exhibits(config.sweeps[name]))
    rows = [(f"{config.results / exhibit.paths[0]}", exhibit.number or "ours", exhibit.caption) for exhibit in exhibits]
    width = max((len(path) for path, _, _ in rows), default=0)
    for path, place, caption in rows:
        print(f"{path:{width}}  {place:10}  {caption}")


def _redraw(options: argparse.Namespace) -> None:
    from refgames.commands.redraw import redraw

    print(*redraw(options.results, options.targets, options.out, options.style), sep="\n")


def _compare(options: argparse.Namespace) -> int:
    from refgames.commands.compare import compare

    agree, lines = compare(options.first, options.second)
    print(*lines, sep="\n")
    return 0 if agree else 1


def _merge(options: argparse.Namespace) -> None:
    from refgames.commands.merge import merge

    print(*merge(options.folders, options.out), sep="\n")


def _corpus(options: argparse.Namespace) -> None:
    from refgames.captioning.corpus.reading import read_corpus

    read_corpus(options.path, **_flags(options, CorpusOptions))


def _analyse(options: argparse.Namespace) -> None:
    from refgames.logs.analysis import analyse, as_text, plot

    # In `--page log.csv`, the flag has taken the log's name.
    for flag in ("page", "plot"):
        given = getattr(options, flag)
        if given and not options.log and Path(given).suffix not in (".html", *_PICTURES):
            options.log = Path(given)
            setattr(options, flag, "")
    if not options.log:
        raise UserError("name the log, as in `refgames analyse log.csv`")
    picture = Path(options.plot or f"{options.log.stem}.png")
    if picture.suffix not in _PICTURES:
        raise UserError(f"--plot: {picture} must end in {', '.join(_PICTURES)}")
    page = None if options.page is None else Path(options.page or f"{options.log.stem}.html")
    if page and page.suffix != ".html":
        raise UserError(f"--page: {page} must end in .html")
    for flag, file, mark in (("page", page, b"<title>What the agents say<"), ("plot", picture, b"refgames numbers")):
        if getattr(options, flag) == "" and file and file.is_file() and mark not in file.read_bytes():
            raise UserError(
                f"{file} exists, and refgames did not make it: name a file, as in --{flag} new{file.suffix}"
            )
    found = analyse(options.log, page, **_flags(options, LogOptions))
    print(json.dumps(found, indent=1) if options.json else as_text(found))
    if options.plot is not None:
        plot(found, f"{options.log.name}: {found['rounds']:,} rounds.", picture)
        print(f"Drew {picture}", file=sys.stderr)
    if page:
        print(f"Wrote {page}", file=sys.stderr)
