"""Annotate and Questions in a real browser. Each test is one way in which a wrong label could be saved."""

from dataclasses import replace

import pytest
from playwright.sync_api import expect

from fhirqa import Engine
from fhirqa.corpus.files import read_corpus
from fhirqa.qa.training.checks import checked
from fhirqa.records.demo import DEMO_NOW
from fhirqa.web.annotate import saving
from fhirqa.web.annotate.corpus_file import CorpusFile, Key
from fhirqa.web.served import Site
from tests.web.running import BROWSER, in_process

pytestmark = pytest.mark.skipif(not BROWSER, reason="no Chromium on PATH; on Debian, apt-get install chromium")
LDL, TOTAL = "Observation/demo-1-observation-100", "Observation/demo-1-observation-99"


@pytest.fixture(scope="module")
def server(demo, tmp_path_factory):
    site = Site(lambda: demo, Engine(), CorpusFile(tmp_path_factory.mktemp("site") / "corpus.jsonl"), now=DEMO_NOW)
    with in_process(site) as url:
        yield site, url


class Desk:
    def __init__(self, page, site, url):
        self.page, self.site, self.url = page, site, url
        self.question, self.form = (page.locator(f"#editor [name={name}]") for name in ("question", "form"))

    def open(self, path, **query):
        self.page.goto(self.url + path + "?" + "&".join(f"{name}={value}" for name, value in query.items()))

    def shows(self, selector, text=""):
        expect(self.page.locator(selector).first).to_contain_text(text)

    def press(self, name):
        self.page.get_by_role("button", name=name).first.click()

    def ask(self, question, result):
        self.question.fill(question)
        self.shows("#check:not(.stale)", result)

    def save(self):
        """What is saved under a green check passes `qa corpus validate`."""
        count = len(self.saved)
        self.shows("#sound")
        self.page.locator("#save").click()
        self.shows("#count", str(count + 1))
        assert not checked(self.saved[-1], self.site.data).problems
        return self.saved[-1]

    @property
    def saved(self):
        return self.site.corpus.read()

    @property
    def key(self):
        return str(Key.of(self.saved[0]))

    def as_another(self, act, by="second", **fields):
        act(saving.Submission(patient="demo-1", **{"question": "Her last A1c?"} | fields), by, self.site)


@pytest.fixture
def desk(page, server, corpus):
    server[0].corpus = CorpusFile(corpus)
    return Desk(page, *server)


def test_a_name_is_asked_for_and_a_tick_replaces_the_wrong_one(desk, page):
    page.context.clear_cookies()
    desk.open("/", patient="demo-1")
    page.get_by_label("Question", exact=True).fill("What was her last cholesterol?")
    page.keyboard.press("Enter")
    desk.press("That's wrong")
    page.get_by_label("Your name").fill("Ada")
    page.keyboard.press("Enter")
    desk.shows("#check", "Nothing is corrected")
    page.locator("#typed [name=search]").fill("cholesterol")
    expect(page.locator(f"#typed [value='{TOTAL}']")).to_be_checked()
    page.locator(f"#typed [value='{LDL}']").check()
    expect(page.locator(f"#typed [value='{TOTAL}']")).not_to_be_checked()
    desk.press("Keep both")
    desk.shows("#mismatch", "different tests")
    desk.press("Clear the ticks")
    expect(page.locator("[data-tick]:checked")).to_have_count(0)
    page.locator(f"#typed [value='{LDL}']").check()
    saved = desk.save()
    assert (saved.answer, saved.concepts[0].code, saved.author) == ((LDL,), "loinc|18262-6", "Ada")
    assert "2093-3" not in saved.form


def test_each_kind_of_label(desk, page):
    desk.open("/annotate", patient="demo-1")
    desk.ask("Was her last A1c higher than her last LDL?", "cannot be compared")
    expect(page.locator("[data-tick]:checked, #sound")).to_have_count(0)  # an abstention's candidates
    desk.press("Cannot be answered")
    refused = desk.save()
    assert (refused.answer_kind, refused.form, refused.answer) == ("cannot be answered", "", ())

    desk.ask("Has she had a CBC?", "does not rule out")
    page.get_by_role("button", name="No record").dblclick()
    assert desk.save().answer_kind == "no record"

    desk.ask("What were her last A1c and LDL?", "exactly")
    assert [one.code for one in desk.save().concepts] == ["loinc|4548-4", "loinc|18262-6"]

    desk.ask("What was her snorkel A1c?", "snorkel")
    page.locator(".word", has_text="snorkel").click()
    page.keyboard.type("lowest")
    page.keyboard.press("Enter")
    expect(desk.form).to_have_value("min(lambda(concept))")
    saved = desk.save()
    assert [(saved.text_of(one), one.role) for one in saved.corrected_roles] == [("snorkel", "min")]

    desk.open("/questions")
    desk.shows("#corpus .rows", "Hemoglobin A1c 6.1% on 2017-09-12")
    desk.shows("#corpus .rows", "Demo Patient 1")
    expect(page.locator("#corpus")).not_to_contain_text("demo-1")


def test_an_edit_of_the_question_drops_its_form_and_ticks(desk, page):
    written = "delta(λx.has_concept(x, loinc|4548-4) ^ greater_than(x, '6%'))"
    desk.as_another(saving.add, question="Was her [A1c] ever above 6%?", form=written)
    desk.open("/annotate/edit", key=desk.key)
    desk.shows("#sound")
    desk.ask("Was her [A1c] ever above 9%?", "no coded record")
    expect(page.locator("[data-tick]:checked")).to_have_count(0)
    desk.press("Keep the earlier ones")
    desk.shows("#mismatch", "the question says above 9%, and the form has 6%")
    desk.press("Use the parser's proposal")
    desk.question.press("Enter")
    page.wait_for_url("**/questions")
    assert ("'9 %'" in desk.saved[0].form, desk.saved[0].answer_kind) == (True, "no record")


def test_rejecting_rewording_and_deleting_keep_the_figures_true(desk, page):
    desk.as_another(saving.add)
    desk.as_another(saving.add, question="When was her last flu shot?")
    desk.open("/annotate/review")
    desk.press("Reject")
    page.keyboard.type("too vague")
    page.keyboard.press("Enter")
    expect(desk.question).to_have_value("When was her last [flu shot]?")
    desk.ask("When did she last get an influenza vaccine?", "exactly")
    desk.question.press("Enter")
    desk.shows("#corpus .rows", "first rejects it: too vague")
    desk.shows("#corpus .rows", "first agrees, in other words")
    expect(page.locator("#agreement dd").nth(1)).to_have_text("50.0%")
    page.get_by_text("Delete").last.click()
    desk.shows("#agreement", "since been deleted")
    expect(page.locator("#agreement dd").nth(1)).to_have_text("50.0%")
    assert len(desk.saved) == 1


def test_a_conflict_shows_what_was_missed_and_keeps_what_was_typed(desk, page, corpus):
    desk.as_another(saving.add, by="first")
    desk.open("/questions")
    desk.shows("#corpus .rows", "unreviewed")
    desk.as_another(saving.review, key=desk.key, comment="fine by me")
    desk.press("Delete")
    desk.shows("#outcome", "Not deleted")
    desk.shows("#corpus .rows", "fine by me")

    page.get_by_role("link", name="Edit").click()
    desk.ask("Her first A1c?", "exactly")
    desk.as_another(saving.review, by="third", key=desk.key, reject=True, comment="too short")
    desk.question.press("Enter")
    desk.shows("#conflict", "third rejects it: too short")
    expect(desk.question).to_have_value("Her first A1c?")
    desk.site.corpus.edit(Key.parse(desk.key), lambda old: replace(old, comment="changed meanwhile"))
    desk.question.press("Enter")
    desk.shows("#conflict", "changed meanwhile")
    desk.question.press("Enter")
    page.wait_for_url("**/questions")
    (saved,) = read_corpus(corpus)
    assert (saved.question, len(saved.extra["reviews"])) == ("Her first A1c?", 2)
