"""Games that people played, as tables and in the layout of refbank."""

import pandas as pd
import pytest
from PIL import Image
from projects import ROOT

from refgames.captioning import Games, play
from refgames.commands.configuration import load_config
from refgames.runtime.errors import UserError

TABLE = """game,trial,repetition,target,message,choice
g,1,0,a.png,"the cat, asleep",a.png
g,2,0,b.png,NA,a.png
g,10,1,b.png,dog,b.png
g,9,1,a.png,cat,
"""


@pytest.fixture
def read(tmp_path):
    (tmp_path / "images").mkdir()
    for name in "ab":
        Image.new("RGBA", (4, 4)).save(tmp_path / f"images/{name}.png")

    def written(text, encoding="utf-8", **settings):
        (tmp_path / "trials.csv").write_text(text, encoding)
        return Games(path=str(tmp_path / "trials.csv"), **settings).load()

    return written


def test_trials_come_in_their_order_and_a_transparent_picture_lies_on_white(read):
    recording = read(TABLE)
    rows = play(recording)
    assert rows["message"].tolist() == ["the cat, asleep", "NA", "cat", "dog"]
    assert (rows["repetition"].tolist(), rows["correct"].fillna(-1).tolist()) == ([1, 1, 2, 2], [1, 0, -1, 1])
    assert recording.pictures["a.png"].open().getpixel((0, 0)) == (255, 255, 255)
    assert "1 trials have no choice" in recording.reading[-1]


def test_a_table_as_a_spreadsheet_saves_it_reads_alike(read):
    saved = TABLE.replace(",", ";").replace("; ", ", ").replace("message", "What was said").replace("\n", "\r\n")
    assert read(saved + ";;;;;\n", "utf-8-sig", columns={"message": "What was said"}).games == read(TABLE).games


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (TABLE.replace("b.png", "c.png"), "the picture c.png has no file"),
        (TABLE.replace("dog,b.png", "dog,z.png"), "the choice 'z.png' is none of the candidates"),
        (TABLE.replace("choice", "candidates").replace(",a.png\n", ",a.png;c.png\n"), "the target 'b.png' is none of"),
        (TABLE.replace("g,1,0", "G,1,0"), "line 2: there is only one picture"),
        (TABLE.replace("g,10,1", "g,10,11"), "line 4: the repetition is 11"),
        (TABLE.replace("g,10", "g,9"), "the trial 9 stands twice"),
        (TABLE.replace("g,10", "g,ten"), "the trial is 'ten'"),
        (TABLE.replace("message", "text"), "message"),
    ],
)
def test_a_fault_is_named(read, text, cause):
    with pytest.raises(UserError, match=cause):
        read(text)


@pytest.mark.parametrize(
    ("name", "games", "words", "accuracies"),
    [
        ("photographs", 54, [7.89, 5.27, 4.26, 3.74, 3.47, 3.23], [0.968, 0.995]),
        ("tangrams", 83, [15.44, 9.46, 6.13, 4.46, 3.90, 3.39], [0.784, 0.957]),
        ("groups", 23, [7.87, 6.23, 4.92, 4.14, 6.27, 4.56, 4.20, 3.27, 5.48, 3.88, 3.20, 2.82], [0.848, 0.989]),
    ],
)
def test_the_published_games_give_their_known_figures(real_data, name, games, words, accuracies):
    named = load_config([ROOT / "config/repeated.yaml"]).conventions.games[name]
    recording = named.model_copy(update={"path": real_data / named.path.partition("data/")[2]}).load()
    rows = play(recording)
    means = rows.assign(words=rows["message"].str.split().str.len()).groupby("repetition")[["words", "correct"]].mean()
    assert (len(recording.games), means["words"].round(2).tolist()) == (games, words)
    assert means["correct"].iloc[[0, -1]].round(3).tolist() == accuracies
    stored = pd.read_csv(ROOT / "results/reference/repeated/conventions/people.csv").query("dataset == @name")
    assert means.to_numpy() == pytest.approx(stored[["words", "accuracy"]].to_numpy())
    assert len(next(iter(recording.pictures.values())).open().getcolors(10**6)) > 1
