"""The real command in a real browser."""

import subprocess

import pytest
from playwright.sync_api import expect

from fhirqa.corpus.files import read_corpus
from tests.web.running import BROWSER, QA, serving
from tests.web.samples import MARKUP

pytestmark = pytest.mark.skipif(not BROWSER, reason="no Chromium on PATH; on Debian, apt-get install chromium")


def enter(page, label, text):
    page.get_by_label(label, exact=True).fill(text)
    page.keyboard.press("Enter")


def qa(*arguments):
    return subprocess.run([QA, *map(str, arguments)], check=True, capture_output=True, text=True).stdout


def test_from_annotating_through_training_to_asking(page, corpus, tmp_path):
    with serving("--corpus", corpus) as (url, _):
        page.goto(url)
        enter(page, "Question", "What was her last zorb index?")
        expect(page.locator(".verdict")).not_to_contain_text("6.7")
        page.get_by_text("That's wrong").click()
        question = page.locator("#editor [name=question]")
        expect(question).to_have_value("What was her last zorb index?")
        question.press("Enter")
        expect(page.locator("#outcome")).to_have_text("Not saved.")

        question.fill("What was her last [zorb index]?")
        page.get_by_label("Simple form").fill("latest(lambda(concept))")
        page.locator("#typed [name=search]").fill("a1c")
        expect(page.locator("#typed .pager")).to_have_text("1–10 of 10")
        page.locator("#typed [type=checkbox]").nth(1).check()
        expect(page.locator("#mismatch")).to_contain_text("6.7%")
        page.keyboard.press("Enter")
        expect(page.locator("#outcome")).to_have_text("Not saved.")
        page.get_by_text("Use the form's answer").click()
        expect(page.locator("#typed [type=checkbox]").first).to_be_checked()
        page.locator("#save").click()
        expect(page.locator("#count")).to_have_text("1")

        page.keyboard.type("When was her last flu shot?")
        expect(page.get_by_label("Simple form")).to_have_value("time(latest(lambda(concept)))")
        page.keyboard.press("Enter")
        expect(page.locator("#of-patient")).to_have_text("2")

    qa("train", "--corpus", corpus, "--out", tmp_path / "model")
    with serving("--corpus", corpus, "--model", tmp_path / "model") as (url, _):
        page.goto(url)
        enter(page, "Question", "What was her highest zorb index?")
        expect(page.locator(".sentence")).to_contain_text("Hemoglobin A1c was 8.9%")
        expect(page.locator(".plot .marked")).to_contain_text("8.9%")
        page.locator(".open .evidence td").first.click()
        expect(page.locator("dialog pre")).to_contain_text('"value": 8.9')
        page.keyboard.press("Escape")


def test_markup_stays_text_from_signing_in_to_deleting(page, files, corpus, monkeypatch):
    def shows_markup(selector):
        expect(page.locator(selector)).to_contain_text(MARKUP)
        assert page.locator("#x").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")

    def be(name):
        page.goto(f"{url}questions")
        page.locator("#author").click()
        with page.expect_navigation():
            enter(page, "Your name", name)

    monkeypatch.setenv("FHIRQA_WEB_TOKEN", "sixteen-or-more-characters")
    page.set_viewport_size({"width": 390, "height": 800})
    with serving("--data", files / "chart.json", "--corpus", corpus, "--now", "2025") as (url, _):
        page.goto(url)
        enter(page, "Access token", "sixteen-or-more-characters")
        shows_markup("#picker")
        enter(page, "Question", "What is her last calf circumference?")
        page.locator(".choices").get_by_text("Left calf").click()
        expect(page.locator(".open .sentence")).to_contain_text("130 mm")
        enter(page, "Question", MARKUP)
        shows_markup(".open .spans")
        enter(page, "Question", "What is her ferritin?")
        shows_markup(".open .plot")
        page.locator(".open .evidence button").click()
        expect(page.locator("dialog pre")).to_contain_text("<b id=x>")

        be(MARKUP)
        page.goto(f"{url}annotate")
        shows_markup("#all")
        page.locator("#typed").get_by_role("button", name="Value").click()
        expect(page.locator("#typed tr").nth(1)).to_contain_text("1 g")
        page.get_by_label("Comment").fill(MARKUP)
        enter(page, "Question", "What is her ferritin?")
        shows_markup("#outcome")

        be("second")
        page.get_by_text("Review 1 by others").click()
        shows_markup("#editor h2")
        expect(page.locator("#sound")).to_be_visible()
        page.keyboard.press("Enter")
        expect(page.locator("#corpus .badge")).to_have_text("agreed")
        expect(page.locator("#agreement")).to_contain_text("100.0%")
        shows_markup("#corpus")
        assert read_corpus(corpus)[0].author == MARKUP
        page.get_by_text("Delete").click()
        expect(page.locator("#corpus")).to_contain_text("Nothing to show")
