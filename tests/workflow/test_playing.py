"""The explorer, the image games and the listeners' page, in a browser: at a phone's width, and by keyboard."""

import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from documents import HOSTILE
from playwright.sync_api import expect
from projects import ROOT, configure, snakemake

from refgames import explorer
from refgames.commands.cli import main
from refgames.metrics.transcripts import Transcript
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
        expect(page.get_by_label("Environment")).not_to_have_value("always_same")
        page.get_by_label("Run").press("End")
        page.get_by_label("Environment").select_option("always_same")
        for _ in range(2):
            page.get_by_role("button", name="Next").press("Enter")
        expect(page.locator("#target")).to_have_text(spelt(log.target[2]))
        expect(page.locator("#message strong")).to_have_text(spelt(log.message[2]))
        expect(page.locator("#repeats")).to_have_text("It repeats round 2 at lag 1, round 1 at lag 2.")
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
        expect(page.locator("#meaning")).to_contain_text(re.compile("would be right on 33%.*a random order"))
        page.locator("#repeats").get_by_role("button", name="round 2").press("Enter")
        expect(page.get_by_label("Round", exact=True)).to_have_value("2")
        assert (fits(page), page.locator("#positions table").count()) == (True, 3)


def test_the_explorer_keeps_its_round_between_snapshots(results, visit, tmp_path):
    logs = [logs_of(results)["regular", name] for name in ("rg", "trg")]
    rows = [transcript(log) | {"eval_env": "rg", "epoch": epoch} for epoch, log in enumerate(logs)]
    (tmp_path / "page.html").write_text(explorer(pd.DataFrame(rows)))
    with visit(tmp_path / "page.html", PHONE) as page:
        page.get_by_label("Round", exact=True).fill("7")
        page.keyboard.press("Tab")
        for key, log in zip(("End", "Home"), logs[::-1], strict=True):
            page.get_by_label("After epoch").press(key)
            expect(page.locator("#target")).to_have_text(spelt(log.target[6]))


def test_the_explorer_opens_on_words_for_the_past_and_a_view_has_an_address(visit, tmp_path):
    targets = np.repeat(np.arange(12), 2)[:, None]  # each comes twice in a row
    messages = {"naming": targets, "recalling": np.where(np.arange(24)[:, None] % 2, 99, targets), "mute": 0 * targets}
    told = [Transcript(targets, said, 2).as_json(9000) for said in messages.values()]
    (tmp_path / "page.html").write_text(explorer(pd.DataFrame({"kind": [*messages], "transcript": told})))
    with visit(tmp_path / "page.html", PHONE) as page:
        expect(page.locator("#past")).to_have_text("These may be words for the past: 99 (lag 1).")
        page.get_by_role("button", name="99").press("Enter")
        page.locator("#uses").get_by_role("button", name="round 4").press("Enter")
        expect(page.locator("#message strong")).to_have_text("99")
        page.get_by_label("Run").press("Home")
        address = page.url
        page.goto("about:blank")
        page.goto(address)
        expect(page.locator("#message strong")).to_have_text("1")
        expect(page.locator("#past")).to_contain_text("No message here")


def test_the_explorer_of_the_reference_is_small_and_says_that_it_is_a_sample(visit):
    file = ROOT / "results/reference/temporal/pages/explorer.html"
    with visit(file, PHONE) as page:
        expect(page.locator(".caveat")).to_contain_text(re.compile(r"This is a sample: \d+ of \d+ runs"))
        expect(page.locator("#extent")).to_contain_text("of 4000 rounds")
        assert (fits(page), file.stat().st_size < 4e6) == (True, True)


def test_a_users_symbols_stay_text(visit, tmp_path):
    marked = "</script><b>x</b><!--"
    rows = [
        {"target": [marked if turn % 2 else "red", f"x{turn % 3}"], "message": [marked if turn % 2 else "a"]}
        for turn in range(12)
    ]
    (tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, rows)))
    assert main(["analyse", str(tmp_path / "log.jsonl"), "--page", str(tmp_path / "log.html")]) == 0
    with visit(tmp_path / "log.html", PHONE) as page:
        page.get_by_label("Message").select_option(label=f"{marked} (used 6×)")
        expect(page.locator("#meaning li")).to_have_text([f"{marked} x{number}" for number in (1, 0, 2)])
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


def test_no_person_continues_or_erases_anothers_sitting_unawares(results, visit):
    def sit(person):
        page.get_by_label("The number").fill(str(person))
        page.keyboard.press("Enter")

    with visit(results / "pragmatic/pages/listeners.html", PHONE) as page:
        page.clock.install(time=0)
        page.clock.pause_at(100)
        sit(1)
        page.clock.fast_forward(1000)
        page.keyboard.type("11")  # a key that bounces
        first = "Person 1: 1 of 19 rounds, not yet saved as a file."
        expect(page.locator("#whose")).to_have_text(first)
        page.get_by_role("button", name="another person").press("Enter")
        sit(2)
        page.evaluate("sessionStorage.clear()")  # as when the tab is closed
        page.reload()
        expect(page.get_by_role("listitem")).to_have_text([first, re.compile("Person 2: 0 of")])
        page.once("dialog", lambda dialog: dialog.dismiss())
        sit(1)
        expect(page.locator("#trial")).to_be_hidden()
        page.once("dialog", lambda dialog: dialog.accept())
        sit(1)
        expect(page.locator("#progress")).to_have_text("Round 2 of 19")


def test_people_play_blind_and_become_a_judge(finished, results, visit, tmp_path):
    file = shutil.copy(results / "pragmatic/pages/listeners.html", tmp_path / "sent.html")
    assert not re.search('multinomial|beam|"position|nearest|\\.jpg', file.read_text().partition("<body>")[2])
    games = read_json(results / "pragmatic/aggregates/samples.json")["shown"]
    project = shutil.copytree(finished, tmp_path / "project")
    with visit(file, PHONE) as page:
        page.clock.install()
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
                page.clock.fast_forward(1000)
                page.keyboard.press(str(pick + 1)) if turn else page.get_by_role("button").nth(pick).click()
            with page.expect_download() as download:
                page.keyboard.press("Enter")
            download.value.save_as(project / "answers" / download.value.suggested_filename)
            expect(page.locator("#whose")).to_have_text(f"Person {person}: 19 of 19 rounds, saved as a file.")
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
