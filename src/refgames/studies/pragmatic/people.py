"""Human listeners: who is shown what, the page on which they play, and the job that reads the files that they save.

A pick within 0.3 s is taken for a bounced key, and ignored. The page is:

- Blind: It holds captions and pictures, but neither the targets nor the names of the decoders.
- Balanced: A person's number decides whose caption they read in each game. Everyone hears each decoder about equally
  often, exactly so if `people.trials` is a multiple of their number, and plays no game twice.
- Checked: Four rounds only ask for a certain picture. Whoever misses more than one of them is left out, and the tables
  say how many were.

A saved file holds the person's number, and for each round the caption, the pick and the seconds that it took. A file
that was sent twice counts once. The run stops and names a file that is damaged, that has another file's number, or that
answers a page with other captions, as after retraining.
"""

import base64
import logging
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pydantic import BaseModel, NonNegativeInt, PositiveInt, ValidationError

from refgames import Results, UserError, page
from refgames.jobs.fingerprint import fingerprint
from refgames.report.page import render
from refgames.storage import write_parquet
from refgames.storage.files import FORMAT_VERSION, read_json

from .settings import People

log = logging.getLogger(__name__)

COLUMNS = ["person", "attentive", "difficulty", "game", "method", "choice", "won"]
_MOST_BYTES = 10**7


class Item(NamedTuple):
    """A game or an attention check. The page gets only its captions and pictures."""

    captions: list[str]
    pictures: list[str]
    position: int
    difficulty: str = ""
    game: int = -1
    methods: tuple[str, ...] = ()
    """Whose caption stands in each place."""


class Design(NamedTuple):
    """Person n plays one block of games and all checks, and reads the nth caption of each, counting round."""

    items: list[Item]
    blocks: list[list[int]]

    @classmethod
    def of(cls, games: list[dict[str, Any]], candidates: pd.DataFrame, people: People) -> "Design":
        """The decoders move on by a place from game to game, so a person hears each of them equally often."""
        said = candidates[candidates["chosen"]].set_index(["game", "method"])["text"]
        methods, items = list(candidates["method"].unique()), []
        for game in games:
            rotated = tuple(np.roll(methods, -game["game"]).tolist())
            captions = [said.get((game["game"], method), "") for method in rotated]
            items.append(Item(captions, game["pictures"], game["position"], game["difficulty"], game["game"], rotated))
        rng, every = np.random.default_rng(0), sorted({picture for game in games for picture in game["pictures"]})
        shown = len(games[0]["pictures"])
        for place in (check % shown for check in range(people.checks)):  # so that no one key passes them
            caption = f"To show that you are reading, pick picture {place + 1}."
            items.append(Item([caption], rng.choice(every, shown, replace=False).tolist(), place))
        # A last block that would be short is filled up with the first games.
        blocks = (np.arange(start, start + people.trials) % len(games) for start in range(0, len(games), people.trials))
        return cls(items, [[*np.unique(block).tolist(), *range(len(games), len(items))] for block in blocks])

    @property
    def name(self) -> str:
        """It is in every saved file, so that answers to other captions cannot be taken for answers to these."""
        return fingerprint([self.blocks, [(item.captions, item.pictures) for item in self.items]])

    def block_of(self, person: int) -> list[int]:
        return self.blocks[(person - 1) // len(self.items[0].captions) % len(self.blocks)]


def embedded(results: Results, pictures: list[list[str]]) -> dict[str, str]:
    """The pictures of some games as addresses that hold their data, by name and in the order of first appearance."""
    files = {name: results.folder / "pictures" / name for name in chain(*pictures)}
    return {
        name: f"data:image/jpeg;base64,{base64.b64encode(file.read_bytes()).decode()}" for name, file in files.items()
    }


@page(needs="pictures aggregates/candidates.parquet")
def listeners(results: Results) -> str:
    """Play as the listener. This page holds no answers, so it can be sent to people."""
    design = Design.of(results.samples["shown"], results.candidates, results.people)
    pictures = embedded(results, [item.pictures for item in design.items])
    number = list(pictures).index  # since a file's name could say that its picture is a target
    items = [{"captions": item.captions, "pictures": [*map(number, item.pictures)]} for item in design.items]
    study = {"name": design.name, "items": items, "blocks": design.blocks, "pictures": list(pictures.values())}
    return render(__file__, study=study, version=FORMAT_VERSION)


class _Answer(BaseModel):
    item: int
    choice: NonNegativeInt


class _Saved(BaseModel):
    study: str
    person: PositiveInt
    answers: list[_Answer]


def judge_by_people(people: People, folder: Path, samples: Path, candidates: pd.DataFrame, answers: Path) -> None:
    design = Design.of(read_json(samples)["shown"], candidates, people)
    sittings, rows = dict[int, tuple[Path, _Saved]](), []
    for file in sorted(folder.rglob("*")):
        if file.is_file() and not any(part.startswith((".", "__MACOSX")) for part in file.relative_to(folder).parts):
            saved = _read(file, design)
            if (first := sittings.setdefault(saved.person, (file, saved)))[1] != saved:
                cycle = len(design.blocks) * len(design.items[0].captions)
                raise UserError(
                    f"{file} and {first[0]} are both from person {saved.person}. If one person played twice, remove "
                    f'the later file. If two had that number, add a multiple of {cycle} to "person" in one of the files'
                )
    for person, (_, saved) in sittings.items():
        picks = [(design.items[answer.item], answer.choice) for answer in saved.answers]
        missed = sum(choice != item.position for item, choice in picks if not item.methods)
        if not (attentive := missed <= people.checks / 4):
            log.warning("person %d missed %d of %d attention checks, and is left out", person, missed, people.checks)
        for item, choice in picks:
            if item.methods:
                method = item.methods[(person - 1) % len(item.methods)]
                rows.append([person, attentive, item.difficulty, item.game, method, choice, choice == item.position])
    write_parquet(answers, pd.DataFrame(rows, columns=COLUMNS))


def _read(file: Path, design: Design) -> _Saved:
    unfit = UserError(f"{file} is not as the listeners' page saves it: move it out of the folder")
    if file.stat().st_size > _MOST_BYTES:
        raise unfit
    try:
        saved = _Saved.model_validate(read_json(file))
    except (UserError, ValidationError, TypeError, AttributeError):
        raise unfit from None
    if saved.study != design.name:
        mend = "go back to the settings and agents that made that page, or move the file out of the folder"
        raise UserError(f"{file} answers a page with other games or captions: {mend}")
    is_whole = sorted(answer.item for answer in saved.answers) == design.block_of(saved.person)
    if not is_whole or any(answer.choice >= len(design.items[0].pictures) for answer in saved.answers):
        raise unfit
    return saved
