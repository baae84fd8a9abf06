"""Games that people played: any table with a row for each trial, or a data set in the layout of refbank.

A table needs the columns `game`, `trial`, `repetition`, `target` and `message`. These are optional:

- `choice`: The picture that the listener picked.
- `candidates`: The pictures that were shown, with semicolons between their names. Without it, all the targets of a game
  are shown in each of its trials.
- `exclude`: True or false. A trial with true is left out.

A `path` may also be the folder of a data set in refbank's layout, of which only the describer's relevant messages
count. SVG pictures need `pip install "refgames[svg]"`.

Every run and `refgames status` first say how the games were read and what was left out. A missing picture or an unknown
target stops the run.
"""

import io
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from refgames.captioning.repeated.loop import Picture, Recording, Trial
from refgames.runtime.errors import UserError
from refgames.storage.delimited import EMPTY_CELLS, listed_texts, plain_name, read_rows

_NEEDED = ("game", "trial", "repetition", "target", "message")
COLUMNS = (*_NEEDED, "choice", "candidates", "exclude")
_REFBANK = "game_id trial_num rep_num target option_set exclude stage_num describer matchers trial_id"
_FLAGS = {"true": True, "1": True, "yes": True, "false": False, "0": False, "no": False}
_SIDE = 512


def read_games(path: Path, columns: Mapping[str, str], pictures: str) -> tuple[Recording, list[Path]]:
    """The games, and the files that hold them. `pictures` is the pattern of a picture's file, from a table's folder."""
    notes: Counter[str] = Counter()
    if path.is_dir():
        files = [*(path / f"{name}.csv" for name in ("trials", "messages", "choices")), path / "../image_metadata.csv"]
        named = {cells["image_id"]: cells["image_path"] for _, cells in _rows(files[3], ["image_id", "image_path"])}
        games = _games(_refbank(files, notes), notes)
        folder, pictures = path / "../images", "{}"
    else:
        files, named = [path], {}
        games = _games(_table(path, columns, notes), notes)
        folder = path.parent
    if not games:
        raise UserError(f"{path} has no trial that is not excluded")
    names = sorted({name for game in games for trial in game for name in trial.pictures})
    found = {name: folder / pictures.replace("{}", named.get(name, name)) for name in names}
    for name, file in found.items():
        if not file.is_file():
            raise UserError(f"{path}: the picture {name} has no file {file}: put it there, or set `pictures`")
    reading = [f"{path}: {len(games):,} games, {sum(map(len, games)):,} trials and {len(found):,} pictures."]
    reading += [f"  {count:,} {what}." for what, count in notes.items() if count]
    shown = {name: Picture(partial(_open, file)) for name, file in found.items()}
    return Recording(games, shown, reading), [*files, *found.values()]


def _rows(path: Path, needed: list[str]) -> Iterator[tuple[str, Mapping[str, str]]]:
    if not path.is_file():
        raise UserError(f"there is no {path}: name a table of trials, or the folder of one data set of refbank")
    rows = read_rows(path, lambda names: {*map(plain_name, needed)} <= {*names}, ", ".join(needed))
    return ((f"{path}, {row.place}", row.cells) for row in rows)


def _table(path: Path, columns: Mapping[str, str], notes: Counter[str]) -> Iterator[dict[str, Any]]:
    names = {role: plain_name(columns.get(role, role)) for role in COLUMNS}
    for place, cells in _rows(path, [columns.get(role, role) for role in dict.fromkeys([*_NEEDED, *columns])]):
        row = {role: cells.get(name, "") for role, name in names.items()}
        yield row | {"place": place, "choices": [row["choice"]]}


def _refbank(files: list[Path], notes: Counter[str]) -> Iterator[dict[str, Any]]:
    said, picked = defaultdict(list), defaultdict(list)
    for place, cells in _rows(files[1], ["trial_id", "role", "text", "message_irrelevant"]):
        is_irrelevant = _flag(place, cells["message_irrelevant"])
        notes["messages are left out as irrelevant"] += is_irrelevant
        if cells["role"] == "describer" and not is_irrelevant and cells["text"] not in EMPTY_CELLS:
            said[cells["trial_id"]].append(cells["text"])
    for _, cells in _rows(files[2], ["trial_id", "choice_id"]):
        picked[cells["trial_id"]].append(cells["choice_id"])
    roles = ("game", "trial", "repetition", "target", "candidates", "exclude", "stage")
    for place, cells in _rows(files[0], _REFBANK.split()):
        row: dict[str, Any] = {role: cells[name] for role, name in zip(roles, _REFBANK.split(), strict=False)}
        row |= {"place": place, "message": " ".join(said[cells["trial_id"]]), "choices": picked[cells["trial_id"]]}
        yield row | {"players": (cells["describer"], *cells["matchers"].split(";"))}


def _games(rows: Iterable[dict[str, Any]], notes: Counter[str]) -> list[list[Trial]]:
    games: dict[str, dict[Any, dict[str, Any]]] = defaultdict(dict)
    for row in rows:
        if _flag(row["place"], row["exclude"]):
            notes["trials are left out, since they are marked `exclude`"] += 1
            continue
        if not (row["game"] and row["target"]):
            raise UserError(f"{row['place']}: the game or the target is empty")
        row |= {role: _number(row, role) for role in ("stage", "repetition", "trial")}
        order = row["stage"], row["repetition"], row["trial"], row.setdefault("players", ("", ""))
        if games[row["game"]].setdefault(order, row) is not row:
            raise UserError(f"{row['place']}: the trial {row['trial']} stands twice: join its lines in one row")
    places = {row["repetition"]: row["place"] for game in games.values() for row in game.values()}
    first = min(places, default=1)
    for repetition, place in places.items():
        if repetition > first and repetition - 1 not in places:
            raise UserError(f"{place}: the repetition is {repetition}, but no trial has the one before it")
    found = []
    for game in games.values():
        targets = [row["target"] for row in game.values()]
        found.append([_trial(game[order], targets, first, notes) for order in sorted(game)])
    return found


def _trial(row: dict[str, Any], targets: list[str], first: int, notes: Counter[str]) -> Trial:
    listed = listed_texts(row["candidates"]) or [*filter(None, map(str.strip, row["candidates"].split(";")))]
    pictures = sorted({*(listed or targets)})
    if len(pictures) < 2:
        raise UserError(
            row["place"] + ": there is only one picture to pick from: check the game, or part `candidates` by `;`"
        )
    choices = ["" if name == "timed_out" else name for name in row["choices"] if name not in EMPTY_CELLS]
    for role, name in (("target", row["target"]), *(("choice", name) for name in choices if name)):
        if name not in pictures:
            raise UserError(f"{row['place']}: the {role} {name!r} is none of the candidates {';'.join(pictures)}")
    notes["trials list no candidates, and get all the targets of their game"] += not listed
    notes["trials have no message"] += not row["message"]
    notes["trials have no choice, and count towards no accuracy of people"] += not choices
    notes["choices timed out, and count as wrong"] += choices.count("")
    repetition = row["repetition"] - first + 1
    return Trial(repetition, pictures, row["target"], row["message"], tuple(choices), row["players"], row["stage"])


def _number(row: dict[str, Any], role: str) -> int:
    try:
        return int(row.get(role, "1").removesuffix(".0"))
    except ValueError:
        raise UserError(f"{row['place']}: the {role} is {row[role]!r}, and should be a whole number") from None


def _flag(place: str, cell: str) -> bool:
    if cell not in EMPTY_CELLS and cell.lower() not in _FLAGS:
        raise UserError(f"{place}: the flag {cell!r} should be true or false")
    return _FLAGS.get(cell.lower(), False)


def _open(file: Path) -> Any:
    from PIL import Image

    from refgames.captioning.corpus.images import ImageFolder, upright_rgb

    try:
        if file.suffix.lower() == ".svg":
            from resvg_py import svg_to_bytes

            image = upright_rgb(Image.open(io.BytesIO(svg_to_bytes(svg_path=str(file), width=_SIDE))))
        else:
            image = ImageFolder(file.parent).load(file.name)
    except ModuleNotFoundError:
        raise UserError(f"{file} is drawn by the package resvg-py: install refgames[svg]") from None
    except (OSError, ValueError) as error:
        raise UserError(f"{file} cannot be read as a picture: {error}") from None
    image.thumbnail((_SIDE, _SIDE))
    return image
