"""The page, in a browser that has no network."""

import re
import shutil
from io import BytesIO

import pytest
from documents import HOSTILE
from playwright.sync_api import expect
from projects import ROOT
from pypdf import PdfReader

pytestmark = pytest.mark.slow

REFERENCE = ROOT / "results/reference"
PHONE = 360
LINKS = "[...document.links].map(link => link.getAttribute('href'))"
BROKEN_PICTURES = "[...document.images].filter(image => !image.naturalWidth).length"


def test_a_toy_run_says_so_and_a_caption_stays_text(results, visit):
    with visit(results / "index.html") as page:
        assert [text.partition(":")[0] for text in page.locator("h2").all_inner_texts()] == [
            "Temporal", "Pragmatic", "Provenance",
        ]  # fmt: skip
        expect(page.get_by_text("This is a toy run")).to_be_in_viewport()
        assert (page.locator(".claim").count(), page.locator("script").count()) == (36, 0)
        assert HOSTILE in page.locator("#games").inner_text()
        assert "Snakemake 9." in page.locator("#provenance").inner_text()


@pytest.mark.parametrize(
    "name", ["tiny", *sorted(str(page.parent.relative_to(ROOT)) for page in REFERENCE.rglob("index.html"))]
)
def test_every_picture_shows_and_every_link_leads_to_something_unfolded(results, visit, name):
    folder = results if name == "tiny" else ROOT / name
    with visit(folder / "index.html") as page:
        links = {link for link in page.evaluate(LINKS) if not link.startswith("https:")}
        unfolded = page.evaluate("[...document.querySelectorAll('[id]:not(details, details *)')].map(each => each.id)")
        assert (page.evaluate(BROKEN_PICTURES), len(set(unfolded))) == (0, len(unfolded))
        assert len(links) > page.locator(".exhibit").count() > 0
        assert [
            link for link in links if link.removeprefix("#") not in unfolded and not (folder / link).is_file()
        ] == []


def test_a_reader_goes_to_the_evidence_and_back_by_keyboard(results, visit):
    with visit(results / "index.html") as page:
        page.get_by_role("navigation", name="Studies").get_by_role("link", name="Temporal").press("Enter")
        page.get_by_role("navigation", name="The temporal study").get_by_role("link", name="Claims").press("Enter")
        link, table = page.locator("#T12 .evidence a").first, page.locator("#temporal-tables-table_55")
        link.scroll_into_view_if_needed()
        place = page.evaluate("scrollY")
        link.press("Enter")
        expect(table).to_be_in_viewport()
        for navigation in ("Studies", "The temporal study"):
            expect(page.get_by_role("navigation", name=navigation)).to_be_in_viewport()
        expect(table.get_by_role("link", name="T12")).to_have_attribute("href", "#T12")
        page.go_back()
        expect(link).to_be_focused()
        expect(link).to_be_in_viewport()
        assert page.evaluate("scrollY") == place


def test_the_reference_shows_games_offers_pdfs_and_has_a_way_back(visit):
    with visit(REFERENCE / "pretrained/index.html") as page:
        assert "the corpus flickr8k" in page.locator("#summary").inner_text()
        assert "coco2017" not in page.locator("#provenance").text_content()
        page.get_by_role("link", name="Main results").click()
        page.wait_for_url((REFERENCE / "index.html").as_uri())
        assert (page.locator("#games img").count() > 0, page.get_by_role("link", name="PDF").count() > 20) == (
            True,
            True,
        )
        assert "report.html" not in page.locator("#summary").inner_text()


def test_a_printed_page_is_whole(results, visit):
    with visit(results / "index.html", 700) as page:  # what A4 leaves between its margins
        cells = set(page.locator("td.n").all_text_contents())
        page.emulate_media(media="print")
        rights = page.locator("td").evaluate_all("all => all.map(each => each.getBoundingClientRect().right)")
        assert (len(rights) > 100, max(rights) <= 700) == (True, True)
        expect(page.locator(".verdict").first).to_have_css("print-color-adjust", "exact")
        printed = " ".join(sheet.extract_text() for sheet in PdfReader(BytesIO(page.pdf(format="A4"))).pages)
    numbers = {cell for cell in cells if re.fullmatch(r"[\d.]{4,}", cell)}
    assert (len(numbers) > 30, numbers - set(printed.split()), '"snapshots"' in printed) == (True, set(), True)


def test_on_a_phone_a_table_keeps_its_rows_names_in_sight_and_links_can_be_tapped(visit):
    with visit(REFERENCE / "index.html", PHONE) as page:
        links = page.locator(".exhibit .links a").evaluate_all("all => all.map(link => link.getBoundingClientRect())")
        assert page.evaluate("document.documentElement.scrollWidth") <= PHONE
        # Far down the page, the browser knows a position only to a fraction of a pixel.
        assert round(min(min(link["width"], link["height"]) for link in links), 1) >= 44
        assert page.locator(".scroll").evaluate_all("all => all.every(box => box.scrollHeight <= box.offsetHeight)")
        first, *_, last = page.locator("#pragmatic-tables-table_5_2 tbody tr").first.locator("td").all()
        last.scroll_into_view_if_needed()
        for cell in (first, last):
            expect(cell).to_be_in_viewport(ratio=0.9)


@pytest.mark.parametrize("width", [PHONE, 1280])
def test_a_figure_can_be_enlarged(results, visit, width):
    with visit(results / "index.html", width) as page:
        figure = page.locator("#temporal-figures-figure_8")
        before = figure.locator("img").bounding_box()["width"]
        figure.get_by_label("Enlarge").press("Space")
        assert figure.locator("img").bounding_box()["width"] > 1.9 * before
        assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_a_download_leaves_the_page_as_it_is(results, visit):
    with visit(results / "index.html") as page:
        page.get_by_text("The resolved configuration").press("Enter")
        with page.expect_popup():
            page.get_by_role("link", name="provenance.json").press("Enter")
        expect(page.locator("#provenance pre")).to_be_visible()


def test_further_runs_say_what_they_ask_and_find(visit):
    with visit(REFERENCE / "index.html", PHONE) as page:
        brevity = page.locator("#further article", has_text="examples/brevity")
        expect(brevity).to_contain_text(re.compile(r"frequent meanings short words\?.*\d+ \w*", re.S))


def test_the_report_can_be_sent_alone(results, visit, tmp_path):
    shutil.copy(results / "report.html", tmp_path)
    with visit(tmp_path / "report.html") as page:
        assert (page.evaluate(BROKEN_PICTURES), page.locator("img").count() > 20) == (0, True)
        assert all(link.startswith(("#", "data:", "https:")) for link in page.evaluate(LINKS))
        saved = page.locator("a[download]").evaluate_all("all => all.map(link => link.download)")
        assert len(set(saved)) == len(saved) > 100
        with page.expect_download() as download:
            page.get_by_role("link", name="all verdicts").click()
        assert download.value.path().read_bytes() == (results / "claims.csv").read_bytes()
