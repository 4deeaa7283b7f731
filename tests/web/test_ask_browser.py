"""The Ask and Population pages in a browser. The app runs in this process, which saves starting it."""

import csv
import json
import threading
from contextlib import ExitStack
from copy import deepcopy
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest
from openpyxl import load_workbook
from playwright.sync_api import expect

from benchmarks.servers import Loopback
from fhirqa import Dataset, Engine, open_data
from fhirqa.records.demo import DEMO_NOW, demo_resources
from fhirqa.web.annotate.corpus_file import CorpusFile
from fhirqa.web.served import Site
from tests.web.running import BROWSER, in_process
from tests.web.samples import MARKUP, odd_chart, shifted_charts

pytestmark = pytest.mark.skipif(not BROWSER, reason="no Chromium on PATH; on Debian, apt-get install chromium")
TOKEN = "sixteen-or-more-characters"
POTASSIUM = "What was her last potassium?"
ENTER_AT_ONCE = """(box, text) => {
  box.value = text;
  box.dispatchEvent(new Event("input", {bubbles: true}));
  box.dispatchEvent(new KeyboardEvent("keydown", {key: "Enter", bubbles: true}));
}"""


@pytest.fixture
def serve(corpus):
    """Gives the URL of an app on this data."""
    with ExitStack() as stack:

        def start(data, now=None, token=""):
            return stack.enter_context(in_process(Site(lambda: data, Engine(), CorpusFile(corpus), now), token)) + "/"

        yield start


@pytest.fixture
def shifted(serve):
    return serve(Dataset.from_resources(shifted_charts()))


def ask(page, question):
    """Gives its turn, once it is answered."""
    page.locator("#question").fill(question)
    page.keyboard.press("Enter")
    turn = page.locator(".turn").first
    expect(turn).to_have_attribute("aria-busy", "false")
    return turn


def find(page, text):
    page.locator("#find").fill(text)
    return page.get_by_role("option")


def is_on(page, name):
    expect(page.locator("#picker .name")).to_have_text(name)


def test_a_shifted_chart_and_as_of(page, shifted):
    page.goto(f"{shifted}?patient=early")
    for fact in ("70011", "69 years", "First record2150-01-10", "Last record2150-01-11"):
        expect(page.locator(".facts-of-chart")).to_contain_text(fact)
    turn = ask(page, POTASSIUM)
    expect(turn).to_contain_text("was 5.3 mmol/L")
    expect(turn.locator(".as-of")).to_have_text("As of 2150-01-12")

    page.locator("#now").fill("2150-01-10")
    page.locator("#question").click()
    expect(ask(page, POTASSIUM)).to_contain_text("was 3.1 mmol/L")
    expect(page.locator(".as-of")).to_have_text(["As of 2150-01-10", "As of 2150-01-12"])
    expect(page.locator("#summary-day")).to_have_text("2150-01-10")

    find(page, "marsh").filter(has_text="Adele").click()
    is_on(page, "Adele Marsh")
    expect(page.locator("#now")).to_have_value("")
    expect(page.locator("#cleared")).to_be_visible()
    expect(page.locator(".turn")).to_have_count(0)
    page.locator("#now").fill("2170")
    expect(ask(page, POTASSIUM)).to_contain_text("use “As of”")

    find(page, "quill").filter(has_text="Ada").click()
    is_on(page, "Ada Quill")
    expect(page.locator("#now")).to_have_value("2170")
    expect(page.locator("#cleared")).to_be_hidden()


def test_only_a_chosen_patient_is_opened(page, shifted):
    page.goto(shifted)
    is_on(page, "Choose a patient")
    expect(page.get_by_role("option")).to_contain_text(
        ["Born 2080-02-03, female 70011", "Born 2110-04-05, female 70012"]
    )
    for key in ("Enter", "ArrowDown", "ArrowDown"):
        page.keyboard.press(key)
    is_on(page, "Choose a patient")
    page.keyboard.press("Enter")
    is_on(page, "Adele Marsh")

    expect(find(page, "quill")).to_have_count(1)  # and left there
    page.locator("#now").fill("soon")
    page.keyboard.press("Enter")
    expect(page.locator("#summary")).to_contain_text("Cannot read the time 'soon'")
    page.reload()
    is_on(page, "Adele Marsh")
    page.locator("#now").fill("2181")
    page.keyboard.press("Enter")
    expect(page.locator("#summary-day")).to_have_text("2181-12-31")
    is_on(page, "Adele Marsh")

    page.locator("#find").focus()
    page.locator("#find").evaluate(ENTER_AT_ONCE, "0011")  # part of Ada's number
    expect(page.get_by_role("option", selected=True)).to_contain_text("Ada")
    is_on(page, "Adele Marsh")
    find(page, "70011")
    page.keyboard.press("Enter")
    is_on(page, "Ada Quill")


def test_a_thread_survives_back_and_reload(page, serve, demo):
    page.goto(serve(demo, DEMO_NOW))
    ask(page, "What was her last A1c?")
    expect(ask(page, "and before that?")).to_contain_text("follows “What was her last A1c?”")
    page.reload()
    expect(ask(page, "and before that?").locator(".sentence")).to_contain_text("was 7.5%")
    page.get_by_role("link", name="API").click()
    page.go_back()
    expect(page.locator(".sentence")).to_contain_text(["was 7.5%", "was 7.1%", "was 6.7%"])

    turn = ask(page, "What medications is she on?")
    expect(turn.locator(".sentence")).to_have_text("4 active prescriptions")
    expect(turn.locator(".follows")).to_have_count(0)
    turn.locator("tr", has_text="Metformin").click()
    expect(page.locator("dialog pre")).to_contain_text("MedicationRequest")
    page.keyboard.press("Escape")

    turn = ask(page, "Has she had an appendectomy?")
    expect(turn.locator("blockquote mark b")).to_have_text("Appendectomy")
    expect(turn.locator("blockquote")).to_contain_text("PAST SURGICAL HISTORY")
    expect(turn.get_by_text("Tetanus booster")).to_be_hidden()
    turn.get_by_text("More of the note").click()
    expect(turn.get_by_text("Tetanus booster")).to_be_visible()
    expect(ask(page, "How many patients have diabetes?")).to_contain_text("on the Population page")

    page.get_by_text("Clear these questions").click()
    page.reload()
    expect(page.locator("#summary-day")).to_be_visible()
    expect(page.locator(".turn")).to_have_count(0)


def test_on_a_phone(page, serve):
    page.set_viewport_size({"width": 360, "height": 700})
    url = serve(Dataset.from_resources([*shifted_charts(), *odd_chart()]))
    page.goto(f"{url}?patient=early")
    turn = ask(page, "What was her mean potassium?")
    times = ["2150-01-11 22:45", "2150-01-11 06:15", "2150-01-10 21:30"]
    expect(turn.locator(".evidence time")).to_have_text(times, use_inner_text=True)
    expect(turn.locator(".plot circle")).to_contain_text([one.replace(" ", " at ") for one in times[::-1]])
    # 21:30 at -05:00 is the next day in UTC.
    midnight = turn.locator(".plot text", has_text="2150-01-11 00:00").get_attribute("x")
    assert float(turn.locator(".plot circle").first.get_attribute("cx")) < float(midnight)
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")

    find(page, "bold").filter(has_text=MARKUP).click()
    is_on(page, MARKUP)
    choices = ask(page, "What is her last calf circumference?").locator(".choices button:enabled")
    expect(choices).to_have_count(2)
    choices.filter(has_text="Right").click()
    expect(page.locator(".sentence").first).to_contain_text("80 mm")
    expect(ask(page, MARKUP).locator(".verdict .asked")).to_contain_text(MARKUP)
    assert page.locator("#x").count() == 0


def test_a_population(page, serve, demo):
    page.goto(serve(demo, DEMO_NOW) + "population")
    turn = ask(page, "Which patients have hypertension?")
    expect(turn.locator(".funnel .number")).to_have_text(["4", "2"])
    turn.locator("[name=column]").fill("Should she stop it?")
    page.keyboard.press("Enter")
    expect(turn.locator(".trouble")).to_contain_text("cannot be a column")
    turn.locator("[name=column]").fill("What was the last A1c?")
    page.keyboard.press("Enter")
    expect(turn.locator("td.added")).to_have_text(["6.7%", "no record"])

    turn.get_by_role("link", name="Demo Patient 3").click()
    is_on(page, "Demo Patient 3")
    page.go_back()
    expect(turn.locator("td.added")).to_have_text(["6.7%", "no record"])
    with page.expect_download() as file:
        turn.get_by_text("Download CSV").click()
    rows = csv.DictReader(file.value.path().read_text(encoding="utf-8-sig").splitlines())
    assert [(row["patient"], row["What was the last A1c?"]) for row in rows] == [("demo-1", "6.7"), ("demo-3", "")]
    with page.expect_download() as file:
        turn.get_by_text("Download Excel").click()
    with file.value.path().open("rb") as workbook:
        assert load_workbook(workbook).active["B2"].value == 6.7
    expect(ask(page, "How many of those have diabetes?").locator(".funnel .number")).to_have_text(["4", "2", "1"])


def test_a_server_that_stalls_on_one_chart_holds_up_nobody_else(page, serve):
    waiting, release = threading.Event(), threading.Event()

    def stall(request, body):
        if request.path == "DocumentReference" and request.query.get("patient") == "demo-3":
            waiting.set()
            release.wait(120)

    with Loopback(deepcopy(demo_resources()), page_size=200) as server, ExitStack() as stack:
        server.spoil, url = stall, serve(open_data(server.url), DEMO_NOW)
        stack.callback(release.set)
        call = json.dumps({"question": "Has he had an appendectomy?", "patient": "demo-3"})
        others = [HTTPConnection(urlsplit(url).netloc) for _ in range(45)]  # more than a default pool has threads
        for other in others:
            stack.callback(other.close)
            other.request("POST", "/api/ask", call, {"Content-Type": "application/json"})
        assert waiting.wait(60)
        page.goto(url)
        find(page, "0001").filter(has_text="Born 1961-03-08").click()
        expect(ask(page, "Has she had an appendectomy?")).to_contain_text("From notes")
        release.set()
        assert {other.getresponse().status for other in others} == {200}


def test_signing_in_and_out(page, serve):
    url = serve(Dataset.from_resources(shifted_charts()), token=TOKEN)

    def sign_in():
        page.get_by_label("Access token").fill(TOKEN)
        page.keyboard.press("Enter")

    page.goto(f"{url}?patient=late")
    sign_in()
    is_on(page, "Adele Marsh")
    ask(page, POTASSIUM)
    page.get_by_text("Sign out").click()
    expect(page.get_by_label("Access token")).to_be_visible()
    assert page.evaluate("sessionStorage.length") == 0
    page.go_back()
    expect(page.get_by_label("Access token")).to_be_visible()
    page.goto(url)
    sign_in()
    is_on(page, "Choose a patient")
