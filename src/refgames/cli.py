"""The `refgames` command."""

import argparse
import os
import sys
from pathlib import Path

from refgames import __version__
from refgames.config import BUNDLE, load_config
from refgames.errors import UserError
from refgames.plan import results_folder
from refgames.studies import all_exhibits


def main(argv: list[str] | None = None) -> int:
    words = sys.argv[1:] if argv is None else argv
    if words[:1] == ["run"]:
        # In this process's place, so that Snakemake gets its signals and gives its exit status.
        os.execv(sys.executable, [sys.executable, "-m", "snakemake", *snakemake_arguments(words[1:])])
    parser = _parser()
    options, rest = parser.parse_known_args(words)
    if rest and "targets" in options and not any(word.startswith("-") for word in rest):
        options.targets += rest  # argparse drops those that follow --out
    elif rest:
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    try:
        options.command(options)
    except BrokenPipeError:
        return 0
    except (UserError, OSError) as error:
        print(f"refgames: {error}", file=sys.stderr)
        return 2
    return 0


def snakemake_arguments(words: list[str]) -> list[str]:
    """Point Snakemake at our workflow, and at our profile or preset where the working folder has none of that name."""

    def bundled(word: str) -> str:
        return str(BUNDLE / word) if not Path(word).exists() and (BUNDLE / word).exists() else word

    found, flag = [], ""
    for word in (part for each in words for part in (each.split("=", 1) if each.startswith("--") else [each])):
        flag = word if word.startswith("-") else flag
        found.append(bundled(word) if flag in ("--profile", "--configfile", "--configfiles") else word)
    sized = any(word.startswith(("-c", "-j")) or word in ("--cores", "--jobs", "--profile") for word in found)
    cores = [] if sized or "SNAKEMAKE_PROFILE" in os.environ else ["--cores", "all"]
    return ["--snakefile", str(BUNDLE / "Snakefile"), *found, *cores]


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="refgames", description="Reproduce two studies of referential games.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    commands.add_parser("run", help="run the workflow in this folder; takes Snakemake's arguments")

    listing = commands.add_parser("list", help="name every table and figure")
    listing.add_argument("--configfile", type=Path, help="the configuration whose paths to give (default: the demo)")
    listing.set_defaults(command=_list)

    redraw = commands.add_parser("redraw", help="rebuild tables, figures and the ledger from a folder's aggregates")
    redraw.add_argument("results", type=Path, metavar="RESULTS", help="such as results/demo")
    redraw.add_argument(
        "targets", nargs="*", metavar="TARGET", help="a name or path, a study, tables, figures or claims (default: all)"
    )
    redraw.add_argument("--out", type=Path, required=True, metavar="DIR", help="where to write")
    redraw.set_defaults(command=_redraw)
    return parser


def _list(options: argparse.Namespace) -> None:
    config = load_config([options.configfile] if options.configfile else [])
    rows = [
        (f"{results_folder(config) / each.paths[0]}", each.number or "ours", each.caption)
        for each in all_exhibits(config)
    ]
    width = max(len(path) for path, _, _ in rows)
    for path, place, caption in rows:
        print(f"{path:{width}}  {place:10}  {caption}")


def _redraw(options: argparse.Namespace) -> None:
    from refgames.redraw import redraw  # pandas and matplotlib would slow every other command

    print(*redraw(options.results, options.targets, options.out), sep="\n")
