import json
import os
import random
import sys
import types

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from rapidfuzz.distance import Levenshtein
from scipy.stats import spearmanr

import refgames
from refgames.commands.cli import main
from refgames.logs.options import MAX_ROUNDS
from refgames.metrics import bosdis, posdis, temporality, topsim
from refgames.signalling.records import Log, write_logs
from refgames.signalling.settings import Run

RNG = np.random.default_rng(0)
TARGETS = RNG.integers(3, size=(20, 3))[RNG.integers(20, size=60) // 2]
MESSAGES = 4 * TARGETS + RNG.integers(1, 3, (60, 3))
CORRECT = RNG.random(60) < 0.8
ROUNDS = list(zip(TARGETS.tolist(), MESSAGES.tolist(), CORRECT.tolist(), strict=True))


def spaced(values):
    return " ".join(map(str, values))


def on_gpu(value):
    return f"tensor({value}, device='cuda:0')"


def table(header="target,message,correct", row=lambda t, m, c: f"{spaced(t)},{spaced(m)},{int(c)}"):
    return "\n".join([header, *(row(*each) for each in ROUNDS)]) + "\n"


@pytest.fixture
def run(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def command(content, *options, name="log.csv"):
        if content is not None:
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return main(["analyse", str(name), *options]), *capsys.readouterr()

    return command


@pytest.fixture
def analyse(run):
    def as_json(content, *options, **named):
        status, out, error = run(content, "--json", *options, **named)
        assert status == 0, error
        return json.loads(out)

    return as_json


@pytest.fixture
def refusal(run):
    def message(content, *options, **named):
        status, out, error = run(content, *options, **named)
        assert (status, out, error.count("\n")) == (2, "", 1)
        return error

    return message


@pytest.fixture
def save_interaction(tmp_path, monkeypatch):
    """Saves as EGG does, with a class of its name that is gone when the file is read."""

    def save(**fields):
        with monkeypatch.context() as patch:
            for name in ("egg", "egg.core", "egg.core.interaction"):
                patch.setitem(sys.modules, name, module := types.ModuleType(name))
            module.Interaction = type("Interaction", (), {"__module__": name})
            interaction = module.Interaction()
            vars(interaction).update(fields)
            torch.save(interaction, tmp_path / "interaction_gpu0")
        return "interaction_gpu0"

    return save


def test_the_numbers_are_those_of_the_metrics(analyse):
    found, by_message = analyse(table()), temporality(TARGETS, MESSAGES, 2)
    expected = [metric(TARGETS, MESSAGES) for metric in (topsim, posdis, bosdis)]
    assert [found[name] for name in ("topsim", "posdis", "bosdis")] == pytest.approx(expected)
    assert (found["rounds"], found["accuracy"], found["notes"]) == (60, CORRECT.mean(), [])
    assert found["messages_at_100"]["2"] == (by_message["percent"] == 100).sum() > 0
    assert found["mean_m"]["2"] == pytest.approx(by_message["percent"].mean())


def test_the_three_real_logs_give_the_released_codes_numbers(analyse, real_data):
    names = ("rounds.csv", "trg-interactions.json", "egg-interaction.pt")
    first, *others = (analyse(None, name=real_data / "logs" / name) for name in names)
    assert others == [first, first]
    for key, value in json.loads((real_data / "logs" / "expected.json").read_text()).items():
        assert first[key] == pytest.approx(value, abs=1e-8)


AS_OBJECTS = [{"target": t, "message": m, "correct": c} for t, m, c in ROUNDS]
EXCHANGES = {
    f"exchange_{number}": {"target": t, "message": m, "guess": 2, "target_id": 2 if c else 0}
    for number, (t, m, c) in enumerate(ROUNDS)
}
FORMS = {
    "windows": "\ufeff" + table().replace("\n", "\r\n"),
    "semicolons": "sep=;\n" + table().replace(",", ";"),
    "tabs": table().replace(",", "\t"),
    "title and empty rows": "My log,,\n,,\n" + table(" Target ,MESSAGE,Correct").replace("1\n", "1\n,,\n\n"),
    "joined files": table().replace("0\n", "0\ntarget,message,correct\n"),
    "lists": table(",message,correct,target", lambda t, m, c: f'7,"{m}",{c},"tensor({[float(v) for v in t]})"'),
    "numbered columns": table(
        "target_1,target_2,target_10,msg0,msg1,msg2,acc", lambda t, m, c: ",".join(f"{v:e}" for v in [*t, *m, c])
    ),
    "json lines": "\n".join(map(json.dumps, AS_OBJECTS)),
    "json list": json.dumps(AS_OBJECTS, indent=1),
    "exchanges in the alphabet's order": json.dumps(EXCHANGES, sort_keys=True),
    "bars, quoted as by R": table('"target"|"message"|"correct"', lambda t, m, c: f'"{spaced(t)}"|"{spaced(m)}"|{c}'),
    "named attributes": table(
        row=lambda t, m, c: f'"{dict(zip("cba", t[::-1], strict=True))}","{(m[0], str(m[1]), m[2])}",{c}'
    ),
    **{
        f"pandas' {way}": pd.DataFrame(AS_OBJECTS).to_json(orient=way) for way in ("columns", "index", "split", "table")
    },
    "R's vectors": table(row=lambda t, m, c: f'"c{tuple(t)}","c{tuple(m)}",{"correct" if c else "incorrect"}'),
    "json lists": json.dumps(pd.DataFrame(AS_OBJECTS).to_dict("list")),
    "printed gpu tensors": table(
        row=lambda t, m, c: ",".join(
            f'"{each}"' for each in (on_gpu(t), f"[{', '.join(map(on_gpu, m))}]", on_gpu(int(c)))
        )
    ),
    "a length": table("target,message,msg_len,acc", lambda t, m, c: f"{spaced(t)},{spaced([*m, 0, 7])},3,{c}"),
    "a length that changes nothing": table(
        "target,message,n_tokens,acc", lambda t, m, c: f"{spaced(t)},{spaced(m)},3,{c}"
    ),
    "a game a row": "\n".join(f"{line},{number or 'game'}" for number, line in enumerate(table().splitlines())),
    "parquet": pd.DataFrame(AS_OBJECTS).to_parquet(),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_clean_files_result(analyse, form):
    assert analyse(FORMS[form], name="log") == analyse(table())


def one_hot(target):
    return [float(value == place) for value, size in zip(target, (3, 5, 3), strict=True) for place in range(size)]


def padded(pad, width=5):
    return table(row=lambda t, m, c: f"{spaced(t)},{spaced(m + [pad] * (width - 3))},{c}")


def numbers(found):
    return {key: value for key, value in found.items() if key not in ("notes", "temporal_messages")}


OTHER_NAMES = table("hue,form,size,Said,won", lambda t, m, c: f"{spaced(t).replace(' ', ',')},{spaced(m)},{c}")
BESIDE_A_POSITION = table("sender_input,message,target,acc", lambda t, m, c: f"{spaced(t)},{spaced(m)},{m[0] % 2},{c}")
LETTERS = table(row=lambda t, m, c: f"{spaced(t)},{''.join(chr(96 + each) for each in m)},{c}")


@pytest.mark.parametrize(
    ("content", "unsaid", "options"),
    [
        (table(row=lambda t, m, c: f'"{one_hot(t)}",{spaced(m)},{c}'), "was read as 3 attributes", ""),
        (padded(-1), "-1 was taken for padding", ""),
        (padded("<PAD>"), "<PAD> was taken for padding", ""),
        (table(row=lambda t, m, c: f"{spaced(t)},-100 {spaced(m)},{c}"), "-100 was taken for padding", ""),
        (padded(0), "refgames: log.csv: nothing ever follows 0 but 0: say --eos 0", "--eos 0"),
        (padded(0, 4), "say --eos 0", "--padding 0"),
        (table(row=lambda t, m, c: f"{spaced(t)},{spaced(m)} <eos> 3,{c}"), "say --eos <eos>", "--eos <eos>"),
        (LETTERS, "--symbols letters", "--symbols letters"),
        (table(row=lambda t, m, c: f"{spaced(t)},{'+'.join(map(str, m))},{c}"), "--symbols", "--symbols +"),
        (
            OTHER_NAMES,
            "has 'hue', 'form', 'size', 'Said', 'won'",
            "--target hue,form,size --message said --correct won",
        ),
        (BESIDE_A_POSITION, "--target sender_input or --target target", "--target sender_input"),
        (
            table("target,message,len,acc", lambda t, m, c: f"{spaced(t)},{spaced([*m, 9])},3,{c}"),
            "line 2: len may be the message's length: say --length len",
            "--length len",
        ),
        (
            table("target,message,subject,acc", lambda t, m, c: f"{spaced(t)},{spaced(m)},s{m[0] % 3},{c}"),
            "say --game subject if it does, and otherwise --game none",
            "--game none",
        ),
    ],
    ids=lambda value: value[:25],
)
def test_what_a_log_leaves_open_is_named_and_an_option_settles_it(run, analyse, content, unsaid, options):
    assert unsaid in "".join(run(content)[1:])
    assert numbers(analyse(content, *options.split())) == numbers(analyse(table()))


def test_the_same_names_serve_in_a_file_and_in_python(analyse, tmp_path, capsys):
    (tmp_path / "how.yaml").write_text("{target: [hue, form, size], message: Said, correct: won}")
    assert analyse(OTHER_NAMES, "--configfile", "how.yaml") == (expected := analyse(table()))
    frame = pd.DataFrame(TARGETS, columns=["a", "b", "c"]).assign(said=list(MESSAGES), acc=CORRECT, mood="calm")
    assert refgames.analyse(frame, target=["a", "b", "c"], message="said") == expected
    target, message = ([*map(str, each[0])] for each in (TARGETS, MESSAGES))
    assert capsys.readouterr().err.splitlines() == [
        "Read the table: 60 rounds, 1 game.",
        "Columns taken: a, b, c as the target; said as the message; acc as the outcome.",
        "Columns left: mood.",
        f"Row 1 is the target {target} and the message {message}, with the outcome 1.",
    ]
    assert refgames.analyse({"target": TARGETS, "message": torch.tensor(MESSAGES), "correct": CORRECT}) == expected
    with pytest.raises(refgames.UserError, match="mesage: there is no such option: did you mean message"):
        refgames.analyse(frame, mesage="said")


# Each game starts with the target that ended the one before. Descriptions lose a word with each repetition.
POOLED = [
    (game, number, "abcab"[(number + game) % 3], "x y z"[2 * (number // 3) :])
    for game in (0, 4, 8)
    for number in range(5)
]


@pytest.mark.parametrize(
    ("header", "line", "order"),
    [
        ("gameid", "g{0}", None),
        ("Dyad ID,trialNum", "{0},{1}", lambda row: -row[1]),
        ("session,speaker_id", "{0},{1}", lambda row: row[1]),
        ("seed", "{0}", None),
        ("phase", "{4}", None),
        ("round", "{1}", None),
    ],
)
def test_no_repeat_crosses_the_border_of_a_game(analyse, header, line, order):
    rows = [(*row, ["train", "val", "test"][row[0] // 4]) for row in POOLED]
    rows = [(row[0], row[1] % 2, *row[2:]) if "speaker" in header else row for row in sorted(rows, key=order or bool)]
    found = analyse("\n".join([f"target,message,{header}", *(f"{{2}},{{3}},{line}".format(*row) for row in rows)]))
    assert (found["games"], found["max_m"]["1"], found["max_m"]["3"]) == (3, 0, 100)
    assert [(each["rounds"], each["mean_length"]) for each in found["by_repetition"]] == [(9, 3), (6, 2)]
    # The second half of each game has three rounds, of which two are repeats.
    assert found["controls"]["3"]["base_rate"] == pytest.approx(2 / 3)
    assert analyse("\n".join(["target,message", *("{2},{3}".format(*row) for row in POOLED)]))["max_m"]["1"] > 0


@pytest.mark.parametrize("column", ["participant", "random_seed", "assignmentId", "meta.game_id"])
def test_a_column_that_may_part_games_further_is_not_passed_over(refusal, column):
    rows = "".join(f"{row[2]},{row[3]},{row[0]},{row[1] // 3}\n" for row in POOLED)
    assert "may tell games apart" in refusal(f"target,message,{column},session\n{rows}")


def test_blocks_stay_in_their_game_and_a_chats_lines_are_joined_if_asked(analyse, refusal):
    chat = (
        "dyad,block,trial,target,message\n1,1,1,a,x y\n1,1,1,a,z\n1,1,2,b,w w w\n1,2,1,b,w\n1,2,2,a,z\n2,1,1,a,x y z\n"
    )
    assert "--join" in refusal(chat)
    found = analyse(chat, "--join")
    assert (found["games"], [(each["rounds"], each["mean_length"]) for each in found["by_repetition"]]) == (
        2,
        [(3, 3), (2, 1)],
    )
    frame = pd.DataFrame(POOLED, columns=["game", "round", "target", "message"]).set_index("game")
    assert refgames.analyse(frame, round="none")["games"] == 3


def test_measurements_get_no_disentanglement_and_a_few_fractions_do(analyse):
    found = analyse(table(row=lambda t, m, c: f"{spaced(np.random.default_rng(t).random(2))},{spaced(m)},{c}"))
    assert (found["posdis"], found["bosdis"], "holds fractions" in found["notes"][0]) == (None, None, True)
    halves = table(row=lambda t, m, c: f"{spaced(each + 0.5 for each in t)},{spaced(m)},{c}")
    assert analyse(halves)["posdis"] == analyse(table())["posdis"]


def test_peoples_words_lose_their_case_and_punctuation_if_asked(analyse):
    log = 'target,message\na,"The tall one, yes!"\na,the TALL one yes\n'
    assert "With --symbols words" in analyse(log)["notes"][0]
    assert [analyse(log, "--symbols", way)["messages"] for way in ("whole", "words")] == [2, 1]


def test_a_sorted_sheet_is_put_back_in_the_order_of_its_rounds(analyse):
    rows = [f"{line},{number}" for number, line in enumerate(table().splitlines()[1:])]
    found = analyse("\n".join(["target,message,correct,round", *sorted(rows)]))
    assert found == analyse(table()) | {"notes": ["The rounds were put in the order of the column `round`."]}


def test_words_serve_as_well_as_numbers(analyse):
    def spelt(target, message, correct):
        values, symbols = [["dark red", "blé", "1,5"][value] for value in target], [f"w{each:02}" for each in message]
        return f'"{values}",{spaced(symbols)},{correct}'

    words, numbers = analyse(table(row=spelt)), analyse(table())
    first = numbers.pop("temporal_messages")[0]["message"]
    assert words.pop("temporal_messages")[0]["message"] == [f"w{int(symbol):02}" for symbol in first]
    assert words == numbers


def test_an_accuracy_may_stray_by_a_rounding_error(analyse):
    log = "target,message,acc\na,1,1.0000001\nb,2,0.99999994\nc,3,-1.2e-07\nd,4,1\n"
    assert analyse(log)["accuracy"] == 0.75


def test_numpys_way_to_print_a_number_is_that_number(analyse):
    log = "target,message\na,[np.int64(1) np.int64(0) np.int64(5)]\nb,[np.float32(1.0)]\n"
    assert analyse(log, "--eos", "0") == analyse("target,message\na,1\nb,1\n")


def test_an_end_symbol_cuts_messages(analyse):
    log = "target,message\na,1 0 5\na,1 0 7\nb,0 2 2\n"
    assert (analyse(log)["messages"], analyse(log, "--eos", "0")["messages"]) == (3, 2)
    assert analyse(log, "--eos", "0") == analyse("target,message\na,1\na,1\nb,[]\n")
    assert analyse(log, "--eos", "9")["notes"] == ["The end symbol 9 is in no message."]


def test_messages_of_any_length_match_a_plain_count(analyse):
    rng = random.Random(0)
    messages = [message[: rng.randint(1, 3)] for message in MESSAGES.tolist()]
    found = analyse(json.dumps([{"target": t, "message": m} for t, m in zip(TARGETS.tolist(), messages, strict=True)]))
    pairs = [(i, j) for i in range(60) for j in range(i)]
    edits = [Levenshtein.distance(messages[i], messages[j]) for i, j in pairs]
    assert found["topsim"] == pytest.approx(spearmanr([(TARGETS[i] != TARGETS[j]).sum() for i, j in pairs], edits)[0])
    counts = [[message.count(symbol) for symbol in range(12)] for message in messages]
    assert found["bosdis"] == pytest.approx(posdis(TARGETS, counts))
    assert found["accuracy"] is None


def test_one_log_is_picked_from_the_workflows_records(analyse, refusal, tmp_path):
    def log(seed, environment, trained, messages):
        return Log(Run("base", "regular", "rg", 0.5, seed), environment, trained, TARGETS, messages, CORRECT, None)

    others = [log(0, "trg", True, 0 * MESSAGES), log(1, "rg", True, 0 * MESSAGES), log(1, "trg", False, 0 * MESSAGES)]
    write_logs(tmp_path / "records.parquet", [*others, log(1, "trg", True, MESSAGES)])
    assert "--where seed=0 --where eval_env=trg" in refusal(None, name="records.parquet")
    assert analyse(None, "--where", "seed=1", "--where", "eval_env=TRG", name="records.parquet") == analyse(table())


def test_a_saved_index_does_not_move_the_rows_that_are_picked(analyse):
    frame = pd.DataFrame(AS_OBJECTS * 2, index=range(120)[::-1]).assign(seed=[0] * 60 + [1] * 60)
    frame.loc[frame["seed"] == 1, "correct"] = False
    assert analyse(frame.to_parquet(), "--where", "seed=0") == analyse(table())


def test_eggs_one_hot_inputs_soft_symbols_and_lengths(analyse, save_interaction):
    ended = torch.nn.functional.pad(torch.tensor(MESSAGES), (0, 1), value=11)
    name = save_interaction(
        sender_input=torch.eye(3)[TARGETS].flatten(1),
        message=(9 * torch.eye(12)[ended]).softmax(2).requires_grad_(),
        message_length=torch.full((60,), 3.0),
        aux={"acc": torch.tensor(CORRECT).float()},
    )
    note = "The target is one-hot, and was read as 3 attributes."
    assert analyse(None, name=name) == analyse(table()) | {"notes": [note]}


def test_an_egg_file_runs_no_code_and_needs_whole_lengths(refusal, save_interaction, tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.makedirs, (str(tmp_path / "made"),)

    message = torch.tensor(MESSAGES)
    assert "os.makedirs" in refusal(None, name=save_interaction(message=message, aux=MakesAFolder()))
    assert not (tmp_path / "made").exists()
    assert "holds no sender_input" in refusal(None, name=save_interaction(message=message))
    name = save_interaction(message=message, sender_input=message, message_length=message[:, 0] / 7)
    assert "with --eos" in refusal(None, name=name)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("1 2,3 4\n", "has no header row that names the columns `target` and `message`"),
        ("target,message\n1 2,3\n1,3\n", "line 3: the target has 1 attributes, but the first has 2"),
        ("target,message\n1,3\n\n2,\n", "line 4: the message is missing"),
        ("target,message\n1,3\n2,3,4\n", "line 3: 3 cells under 2 columns"),
        ('target,message\n1,"3\n2,4\n', "line 2: a quote is misplaced or never closed"),
        ("target,message\n1,[1 2 ... 9]\n", "line 2: a list is nested, or was cut short"),
        ("target,message,correct\n1,3,1\n2,4,maybe\n", "line 3: correct is 'maybe'"),
        ("target,message,acc\n1,3,1\n2,4,1.01\n", "line 3: acc is '1.01'"),
        ('{"target": [1, "n/a"], "message": [2]}', "line 1: the target has 'n/a' in place of a value"),
        ("target,message,correct\n1,3,1\n2,4,\n", "line 3: `correct` is empty here"),
        ("target,message,Message\n1,3,4\n", "line 1: there are two columns named message"),
        ("target,message,message.1\n1,3,4\n", "there are columns message and message_1"),
        ("round,target,message\n1,1,3\n,2,4\n", "line 3: `round` is no whole number"),
        ('target\tmessage\n1\t"3\n2\t4"\n', "line 2: a quote opens a cell that takes in the next rows"),
        ("round,target,message\n1,a,3\n2,b,4\n2,b,5\n", "line 4: another row has this round"),
        ("trial,round,target,message\n1,1,a,3\n1,2,b,4\n2,1,c,5\n2,2,a,5\n", "round and trial may each order"),
        ("target,message,message_length\n1,3,2\n", "line 2: message_length is '2', which is no count"),
        ("target,message,game\n1,3,a\n1,3,a\n1,3,\n", "line 4: game is empty"),
        ('target,message\n1,"[Symbol(id=3)]"\n', "holds more than numbers or words"),
        ("target,message\n1,3\n", "has 1 rounds, but 2 are needed"),
        ("target,message\n1," + "3 " * 201, "line 2: a target or a message is longer than 200"),
        (table().encode("utf-16"), "is not UTF-8 text"),
        ('{"target": [1], "message": [2]}\n{"target": [1]}', "line 2: the message is missing"),
        ('{"target": [1], "message": [2]}\n{"target": [1],', "line 2: this is not JSON"),
        ('{"target": [1], "message": [[0.1, 0.9]]}', "line 1: a list holds lists"),
        (FORMS["parquet"][:-20], "cannot be read as Parquet"),
        (b"PK\x03\x04 a workbook", "If it is a spreadsheet, save it as CSV"),
        (None, "No such file"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_mistake_gets_one_line_with_the_file_the_row_and_the_cause(refusal, content, message):
    error = refusal(content)
    assert message in error
    assert error.startswith("refgames: log.csv")


def test_too_many_rounds_are_refused_without_reading_on(refusal):
    assert "over 200,000 rounds" in refusal("target,message\n" + "1,2\n" * (MAX_ROUNDS + 1) + "a,row,never,read")


def test_the_text_and_the_picture_keep_a_logs_words_as_text(run, refusal, tmp_path):
    status, out, _ = run("target,message\na,x y\na,\x1b[2J $z$\n", "--plot", name="my $log$.csv")
    assert (status, "\x1b" in out, r"\x1b[2J $z$" in out) == (0, False, True)
    assert Image.open(tmp_path / "my $log$.png").width == 1400
    assert "must end in .png" in refusal(table(), "--plot", "log.csv")
    assert (tmp_path / "log.csv").read_text() == table()


def test_a_quoted_symbol_with_a_line_break_is_refused(tmp_path, capsys):
    (tmp_path / "log.csv").write_text("target,message\n1 2,\"['a\nb', 'c']\"\n1 3,4 5\n")
    assert main(["analyse", str(tmp_path / "log.csv")]) == 2
    assert "line 2: a quoted item has a stray backslash or a line break" in capsys.readouterr().err


def test_targets_may_be_names_of_several_words(run, analyse):
    log = "target,message\n" + "ice skater,a\nrabbit,b\n" * 2
    assert "say --whole-target" in run(log)[2]
    assert analyse(log, "--whole-target")["attributes"] == 1


@pytest.mark.parametrize(("flag", "name"), [("--page", "log.html"), ("--plot", "log.png")])
def test_a_default_name_replaces_only_our_own_file(run, tmp_path, flag, name):
    (tmp_path / name).write_text("mine")
    status, _, error = run(table(), flag)
    assert (status, "name a file" in error, (tmp_path / name).read_text()) == (2, True, "mine")
    (tmp_path / name).unlink()
    assert [main(["analyse", flag, "log.csv"]), run(None, flag)[0], (tmp_path / name).exists()] == [0, 0, True]
