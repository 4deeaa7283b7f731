"""The Mappings and Pairs pages in a real browser."""

import pytest
from playwright.sync_api import expect

from fhirqa import Engine
from fhirqa.mapper.review.sheet import read_review
from fhirqa.overlap.study.calibration import calibrate
from fhirqa.overlap.study.pairs import read_pairs
from fhirqa.web.annotate.corpus_file import CorpusFile
from fhirqa.web.served import Site
from tests.web.running import BROWSER, in_process
from tests.web.samples import MARKUP, review_of

pytestmark = pytest.mark.skipif(not BROWSER, reason="no Chromium on PATH; on Debian, apt-get install chromium")

MANY = "term,volume,review status,loinc,suggested loinc,score,reason\n" + "".join(
    f"{'Glucose' if number % 2 else 'Sodium'} {number},{number},suggested,2345-7,2345-7,0.{60 + number},why\n"
    for number in range(40)
)


@pytest.fixture(scope="module")
def server(demo, tmp_path_factory):
    site = Site(lambda: demo, Engine(), CorpusFile(tmp_path_factory.mktemp("site") / "corpus.jsonl"))
    with in_process(site) as url:
        yield site, url


@pytest.fixture
def visit(page, server, files):
    def go(path, sheet=None):
        site, url = server
        if sheet:
            (files / "review.csv").write_text(sheet)
        site.pairs, site.review = files / "pairs.csv", review_of(files / "review.csv")
        page.goto(url + path)
        page.wait_for_selector("#item")
        return files / "review.csv"

    return go


def shows(page, name):
    expect(page.locator(".sentence")).to_have_text(name)


def decided(sheet):
    return {row.term.name: row.decider for row in read_review(sheet) if not row.is_open}


def click_twice(page, selector, shown):
    """The second click comes only when the next item is there, as it does when the server is quick."""
    box = page.locator(selector).bounding_box()
    page.mouse.click(box["x"] + 9, box["y"] + 9)
    expect(page.locator("#desk")).to_contain_text(shown)
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)


def test_keys_typed_ahead_are_kept_in_order(page, visit):
    sheet, held = visit("/mappings"), []
    page.route("**/mappings/desk?*", lambda route: held.append(route), times=1)
    page.keyboard.type("a1cfrom the manuall")
    for key in ("Backspace", "Escape", "s", *"potassium", "Enter", "Enter"):
        page.keyboard.press(key)
    held.pop().continue_()
    shows(page, MARKUP)
    page.keyboard.press("u")
    expect(page.locator("#tally")).to_contain_text("1 unmapped")
    assert page.locator("#x").count() == 0 and "B3" in sheet.read_text()
    rows = read_review(sheet)
    assert [row.code for row in rows] == ["2345-7", "2350-7", "2823-3", ""]
    assert [row.comment for row in rows[2:]] == ["from the manual", MARKUP]


def test_the_desk_follows_the_filter_which_survives_a_reload(page, visit):
    sheet = visit("/mappings", MANY)
    page.get_by_label("Local name or code").fill("glucose")
    shows(page, "Glucose 1")
    for first in ("1", "39"):
        page.get_by_role("button", name="Volume").click()
        expect(page.locator("#listed tr").nth(1)).to_contain_text(f"Glucose {first} ")
    page.keyboard.type("cask the lab")
    page.get_by_role("button", name="Skip").click()
    shows(page, "Glucose 37")
    assert read_review(sheet)[39].comment == "ask the lab"
    page.keyboard.type("cnot yet")
    page.reload()
    shows(page, "Glucose 37")
    expect(page.get_by_label("Comment")).to_have_value("not yet")
    expect(page.locator("#position")).to_have_text("2 of 20")
    page.keyboard.press("ArrowLeft")
    expect(page.get_by_label("Comment")).to_have_value("ask the lab")

    page.keyboard.type("ssodium")
    expect(page.locator("#found tr").first).to_contain_text("2951-2")
    page.get_by_label("Search LOINC").fill("potassium")
    page.keyboard.type("\n\n")
    expect(page.locator("#outcome")).to_have_text("Approved Glucose 39 as 2823-3.")
    page.keyboard.press("z")
    shows(page, "Glucose 39")
    expect(page.locator(".current")).to_contain_text("Score 0.99 · why")
    assert not decided(sheet)


def test_many_at_once(page, visit):
    sheet = visit("/mappings?search=sodium", MANY)
    page.get_by_label("that score at least").fill("0.96")
    page.get_by_role("button", name="Approve all listed (2)").click()
    expect(page.locator("#tally")).to_contain_text("9.5% of the volume is mapped")
    page.get_by_label("Select Sodium 2", exact=True).check()
    page.get_by_role("button", name="Next").click()
    page.get_by_label("Select Sodium 30").check()
    page.get_by_role("button", name="Approve the selected (2)").press("Enter")
    expect(page.locator("#tally")).to_contain_text("4 approved")
    assert decided(sheet) == {"Sodium 2": "first", "Sodium 30": "first"} | {
        f"Sodium {number}": "its score" for number in (36, 38)
    }
    page.get_by_role("button", name="Export").click()
    with page.expect_download() as download:
        page.get_by_text("Download the FHIR ConceptMap").click()
    assert download.value.path().read_text().count('"equivalent"') == 4


def test_a_double_click_and_a_second_reviewer(page, visit):
    sheet = visit("/mappings", MANY)
    click_twice(page, "[data-hotkey=a]", "Glucose 1")
    sheet.write_text(sheet.read_text().replace("Glucose 1,1,suggested,2345-7", "Glucose 1,1,approved,2350-7"))
    page.get_by_label("Comment").fill("mine")
    page.get_by_role("button", name="Unmapped").press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("Glucose 1 is now approved as 2350-7")
    expect(page.get_by_label("Comment")).to_have_value("mine")
    assert [row.status for row in read_review(sheet)[:3]] == ["approved", "approved", "suggested"]


def test_pairs(page, visit, files):
    visit("/pairs")
    pairs, item = files / "pairs.csv", page.locator("#item")

    def answer():
        return "no" if MARKUP in item.inner_text() else "yes"

    click_twice(page, f"[data-decides={answer()}]", "1 of 3 labelled")
    theirs = {"at": 1, "key": item.get_attribute("data-key"), "seen": "none", "similar": answer()}
    assert "2 of 3 labelled" in page.request.post(f"{page.url}/desk", data=theirs).text()
    page.keyboard.press("n" if answer() == "yes" else "y")
    expect(page.get_by_role("alert")).to_contain_text(f"First has just labelled this pair {answer()}")
    expect(item.locator(".badge")).to_contain_text(f"labelled {answer()}")
    page.keyboard.press("ArrowRight")
    expect(item).to_have_attribute("data-place", "2")
    page.keyboard.press(answer()[0])
    expect(item).to_contain_text("Every pair has a label")
    expect(page.locator("#curve h2")).to_contain_text(f"{calibrate(read_pairs(pairs)).threshold:.2f}")
    assert [one.similar for one in read_pairs(pairs)] == [True, True, True, False] and "keep me" in pairs.read_text()
