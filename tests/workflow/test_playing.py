"""The explorer, the image games and the listeners' page, in a browser: at a phone's width, and by keyboard."""

import json
import re
import shutil

import pandas as pd
import pytest
from documents import HOSTILE
from playwright.sync_api import expect
from projects import ROOT, configure, snakemake

from refgames import explorer
from refgames.commands.cli import main
from refgames.signalling import read_logs, transcript
from refgames.storage.files import read_json

pytestmark = pytest.mark.slow
PHONE = 360


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth") <= PHONE


def spelt(values):
    return " ".join(map(str, values))


def logs_of(results):
    (records,) = results.glob("work/packs/*/records.parquet")
    return {(log.run["loss"], log.eval_env): log for log in read_logs(records) if log.trained}


def test_the_explorer_shows_what_the_records_hold(results, visit):
    log = logs_of(results)["temporal", "always_same"]
    with visit(results / "temporal/pages/explorer.html", PHONE) as page:
        page.get_by_label("Run").press("ArrowDown")
        page.get_by_label("Environment").select_option("always_same")
        for _ in range(2):
            page.get_by_role("button", name="Next").press("Enter")
        expect(page.locator("#target")).to_have_text(spelt(log.target[2]))
        expect(page.locator("#message strong")).to_have_text(spelt(log.message[2]))
        expect(page.locator("#repeats")).to_have_text("It repeats round 2, at lag 1.")
        marks = [
            " target" * (at == log.position[2].item()) + " chosen" * (at == log.choice[2].item()) for at in range(3)
        ]
        expect(page.locator(".candidates li")).to_have_text(
            [spelt(a) + b for a, b in zip(log.candidates[2], marks, strict=True)]
        )
        used = (log.message == log.message[2]).all(1)
        expect(page.locator("#meaning")).to_contain_text(f"is used in {used.sum()} of 65 rounds")
        shuffled = page.get_by_role("row", name="shuffled").get_by_role("cell").nth(1)
        expect(shuffled).to_have_text(str(log.correct_shuffled[used].sum()))
        page.get_by_role("button", name="round 2").press("Enter")
        expect(page.get_by_label("Round", exact=True)).to_have_value("2")
        assert (fits(page), page.locator("#positions table").count()) == (True, 3)


def test_the_explorer_keeps_its_round_between_snapshots(results, visit, tmp_path):
    logs = [logs_of(results)["regular", name] for name in ("rg", "trg")]
    rows = [transcript(log) | {"eval_env": "rg", "epoch": epoch} for epoch, log in enumerate(logs)]
    (tmp_path / "page.html").write_text(explorer(pd.DataFrame(rows)))
    with visit(tmp_path / "page.html", PHONE) as page:
        page.get_by_label("Round", exact=True).fill("7")
        page.keyboard.press("Tab")
        page.get_by_label("After epoch").press("ArrowDown")
        expect(page.locator("#target")).to_have_text(spelt(logs[1].target[6]))


def test_the_explorer_of_the_reference_is_small_and_says_that_it_is_a_sample(visit):
    file = ROOT / "results/reference/temporal/pages/explorer.html"
    with visit(file, PHONE) as page:
        expect(page.locator(".caveat")).to_contain_text(re.compile(r"This is a sample: \d+ of \d+ runs"))
        expect(page.locator("#extent")).to_contain_text("of 4000 rounds")
        assert (fits(page), file.stat().st_size < 4e6) == (True, True)


def test_a_users_symbols_stay_text(visit, tmp_path):
    marked = "</script><b>x</b><!--"
    rows = [
        {"target": [marked, "x"] if turn % 2 else ["red", "x"], "message": [marked if turn % 2 else "a"]}
        for turn in range(12)
    ]
    (tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, rows)))
    assert main(["analyse", str(tmp_path / "log.jsonl"), "--page", str(tmp_path / "log.html")]) == 0
    with visit(tmp_path / "log.html", PHONE) as page:
        page.get_by_label("Message").select_option(label=f"{marked} (used 6×)")
        expect(page.locator("#meaning li")).to_have_text(f"{marked} x")
        expect(page.locator('#positions td[title="100%"]')).to_have_text(["red", marked])
        assert (fits(page), page.locator("b").count()) == (True, 0)


def test_the_games_stand_side_by_side_and_can_be_filtered(results, visit):
    candidates = pd.read_parquet(results / "pragmatic/aggregates/candidates.parquet")
    said = candidates.query("chosen").pivot(index="game", columns="method", values="text")
    differing = said[said.nunique(axis=1) > 1]
    with visit(results / "pragmatic/pages/games.html", PHONE) as page:
        expect(page.locator("#place")).to_contain_text("1 of 15: game 0, easy")
        assert page.locator("tbody tr").count() == len(candidates.query("game == 0"))
        page.get_by_label("Games").press("ArrowDown")
        page.get_by_role("button", name="Previous").press("Enter")
        expect(page.locator("#place")).to_contain_text(f"of {len(differing)}: game {differing.index[-1]},")
        assert set(page.locator("q").all_text_contents()) == set(differing.iloc[-1])
        expect(page.get_by_text(re.compile(r"Judge LSTM picks \d"))).to_have_count(2)
        assert (fits(page), page.locator(".target img").count()) == (True, 1)
        assert HOSTILE in page.locator("#decoders").text_content()


def test_people_play_blind_and_become_a_judge(finished, results, visit, tmp_path):
    file = shutil.copy(results / "pragmatic/pages/listeners.html", tmp_path / "sent.html")
    assert not re.search('multinomial|beam|"position|nearest|\\.jpg', file.read_text().partition("<body>")[2])
    games = read_json(results / "pragmatic/aggregates/samples.json")["shown"]
    project = shutil.copytree(finished, tmp_path / "project")
    with visit(file, PHONE) as page:
        page.on("dialog", lambda dialog: dialog.accept())
        for person in range(1, 7):  # the last one does not read
            page.get_by_label("The number").fill(str(person))
            page.keyboard.press("Enter")
            for turn in range(19):
                if turn == 5:
                    page.reload()
                    assert (fits(page), page.locator("#progress").text_content()) == (True, "Round 6 of 19")
                item, caption = page.evaluate("[state.order[state.answers.length], $('caption').textContent]")
                right = games[item]["position"] if item < 15 else int(caption[-2]) - 1
                pick = (right + (person == 6 or item == person)) % 3
                page.keyboard.press(str(pick + 1)) if turn else page.get_by_role("button").nth(pick).click()
            with page.expect_download() as download:
                page.keyboard.press("Enter")
            download.value.save_as(project / "answers" / download.value.suggested_filename)
            page.get_by_role("button", name="another person").press("Enter")
    assert any(HOSTILE in each["caption"] for each in read_json(next(project.glob("answers/*")))["answers"])
    configure(project, pragmatic__people={"answers": "answers"})
    snakemake(project, *(f"results/tiny/pragmatic/{name}" for name in ("tables/people_accuracies.csv", "claims.json")))
    table = pd.read_csv(project / "results/tiny/pragmatic/tables/people_accuracies.csv")
    assert (table["Answers"].sum(), (table["Answers"] * table["People"]).sum()) == (75, pytest.approx(70))
    assert (
        "By the human listeners it is"
        in read_json(project / "results/tiny/pragmatic/claims.json")["claims"][5]["measured"]
    )
