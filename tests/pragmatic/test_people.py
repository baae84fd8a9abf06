"""The design of the listeners' page, and scripted people's files, without a browser."""

import codecs
import json
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from plans import results_of, row_of, save

from refgames.runtime.errors import UserError
from refgames.storage.files import write_json
from refgames.storage.frames import read_parquet, write_csv, write_parquet
from refgames.studies.pragmatic import by_people
from refgames.studies.pragmatic.grid import methods, shown_difficulties, shown_methods
from refgames.studies.pragmatic.people import Design, judge_by_people
from refgames.studies.pragmatic.settings import Pragmatic

SETTINGS = Pragmatic(seeds=0, people={"answers": "answers", "games": 144, "trials": 72})
GAMES = [
    {"game": game, "difficulty": own, "position": game % 3, "pictures": [f"{game}{each}" for each in "abc"]}
    for game, own in enumerate(shown_difficulties(SETTINGS))
]
# Our judge always picks the target.
CANDIDATES = pd.DataFrame(
    {"game": game, "method": method.name, "text": f"{method.name} {game}", "choice": game % 3, "chosen": True}
    for method in shown_methods(SETTINGS)
    for game in range(144)
)
DESIGN = Design.of(GAMES, CANDIDATES, SETTINGS.people)


def heard(person):
    items = (DESIGN.items[number] for number in DESIGN.block_of(person))
    return [(item, item.methods[(person - 1) % 6]) for item in items if item.methods]


def saved(person, skill=lambda item, method: 1, reads=True):
    rng, chances = np.random.default_rng(person), {item.game: skill(item, method) for item, method in heard(person)}
    answers = [
        {"item": number, "choice": (DESIGN.items[number].position + int(rng.random() > chances.get(number, reads))) % 3}
        for number in DESIGN.block_of(person)
    ]
    return {"format_version": 3, "study": DESIGN.name, "person": person, "answers": answers}


def judged(folder, files):
    aggregates = folder / "aggregates"
    (folder / "answers").mkdir()
    for name, content in files.items():
        (folder / "answers" / name).write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
    write_json(aggregates / "samples.json", {"shown": GAMES})
    write_parquet(aggregates / "candidates.parquet", CANDIDATES)
    judge_by_people(
        SETTINGS.people, folder / "answers", aggregates / "samples.json", CANDIDATES, aggregates / "people.parquet"
    )
    return read_parquet(aggregates / "people.parquet")


def results(folder, files):
    judged(folder, files)
    cells = pd.DataFrame({"method": [each.name for each in methods(SETTINGS)]}).merge(
        pd.Series(SETTINGS.difficulties, name="difficulty"), how="cross"
    )
    games = cells.merge(pd.DataFrame({"seed": 0, "game": range(10), "won": True, "distinct_2": 1}), how="cross")
    write_csv(folder / "cells.csv", cells)
    write_parquet(folder / "aggregates/outcomes.parquet", games)
    write_json(folder / "aggregates/corpus.json", {"images": {"dev": 1000}})
    save("pragmatic", folder, SETTINGS.model_dump())
    return results_of("pragmatic", folder)


def test_everyone_hears_each_decoder_as_often_and_twelve_hear_everything_once():
    for person in range(1, 13):
        assert set(Counter((item.difficulty, method) for item, method in heard(person)).values()) == {4}
        assert len({item.game for item, _ in heard(person)}) == 72
        assert all(item.captions[(person - 1) % 6] == f"{method} {item.game}" for item, method in heard(person))
    assert len({(item.game, method) for person in range(1, 13) for item, method in heard(person)}) == len(CANDIDATES)


def test_people_are_a_judge_in_the_tables_and_the_ledger(tmp_path):
    def skill(item, method):
        return 0.97 if item.difficulty == "easy" else 0.9 if method.startswith("multinomial") else 0.2

    files = {f"{person}.json": saved(person, skill) for person in range(1, 37)} | {"x.json": saved(37, reads=False)}
    read = results(tmp_path, files)
    said = {
        claim: row_of(read, claim)["measured"].partition("By the human listeners it is ")[2]
        for claim in ("P1", "P2", "P6", "P8")
    }
    assert [each.partition(".")[0] for each in said.values()] == ["reproduced", "reproduced", "not reproduced", ""]
    table, (agreement,) = by_people.people_accuracies(read), by_people.people_agreement(read).rows
    row = next(row for row in table.rows if (row["Games"], row["Decoder"]) == ("hard", "Multinomial"))
    assert (row["Answers"], row["From"] < 0.9 < row["To"], row["Judge LSTM"]) == (144, True, 1)
    assert "36 listeners passed the attention checks, and 1 did not" in table.note
    assert agreement["Same pick"] == pytest.approx((0.97 + 2 * (0.9 + 5 * 0.2) / 6) / 3, abs=0.03)
    assert agreement["Cohen's κ"] == pytest.approx((agreement["Same pick"] - 1 / 3) / (2 / 3))


def test_an_empty_folder_decides_nothing(tmp_path):
    read = results(tmp_path, {})
    assert (
        "there is no answer for the decoder multinomial and the difficulty easy or nearest"
        in row_of(read, "P5")["measured"]
    )
    assert by_people.people_accuracies(read).rows == by_people.people_agreement(read).rows == []


def test_a_copy_counts_once_however_a_mail_program_saved_it(tmp_path):
    text = json.dumps(saved(1), indent=2).replace("\n", "\r\n")
    copies = {"a (1).json": codecs.BOM_UTF8 + text.encode(), "a.json.txt": text.encode("utf-16"), ".DS_Store": b"\0"}
    assert len(judged(tmp_path, {"a.json": saved(1), **copies})) == 72


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (saved(2) | {"study": "other"}, "answers a page with other games or captions"),
        (saved(1, lambda *_: 0), "are both from person 1.* add a multiple of 12"),
        (saved(2) | {"answers": saved(2)["answers"][1:]}, "is not as the listeners' page saves it"),
        (saved(2) | {"person": 7}, "is not as the listeners' page saves it"),
        (b"[1]", "is not as the listeners' page saves it"),
        (b"PK", "is not as the listeners' page saves it"),
    ],
)
def test_a_file_that_does_not_fit_is_named(tmp_path, content, message):
    with pytest.raises(UserError, match=f"b.json .*{message}"):
        judged(tmp_path, {"a.json": saved(1), "b.json": content})


def test_blocks_are_equally_long_and_no_one_key_passes_the_checks():
    design = Design.of(GAMES[:40], CANDIDATES, SETTINGS.people.model_copy(update={"trials": 36}))
    assert [len(set(block)) for block in design.blocks] == [40, 40]
    assert [item.position for item in design.items[40:]] == [0, 1, 2, 0]
    assert {game["difficulty"] for game in GAMES[:3]} == set(SETTINGS.difficulties)
