import json
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect, sync_playwright
from starlette.testclient import TestClient

from fhirqa import Engine, open_data
from fhirqa.records.demo import DEMO_NOW
from fhirqa.web.access import Access
from fhirqa.web.annotate.corpus_file import CorpusFile
from fhirqa.web.app import create_app
from fhirqa.web.served import Site
from tests.web.running import BROWSER
from tests.web.samples import LOINC, PAIRS, SHEET, odd_chart


@pytest.fixture(scope="session")
def demo():
    return open_data()


@pytest.fixture
def corpus(tmp_path):
    return tmp_path / "corpus.jsonl"


@pytest.fixture
def client_of(demo, corpus):
    """An app in this process, on the demo unless it is given other data."""
    with ExitStack() as stack:

        def make(data=None, access=None, **others):
            own = {"now": DEMO_NOW}
            own |= {"open_data": lambda: data or demo}
            site = Site(engine=Engine(), corpus=CorpusFile(corpus), **own | others)
            return stack.enter_context(
                TestClient(
                    create_app(site, access or Access()),
                    base_url="http://localhost",
                    cookies={"fhirqa_author": "first"},
                )
            )

        yield make


@pytest.fixture
def client(client_of):
    return client_of()


@pytest.fixture
def files(tmp_path, monkeypatch):
    """A folder with a chart, pairs, a review sheet and a LOINC table."""
    monkeypatch.setenv("FHIRQA_CACHE", str(tmp_path / "cache"))
    bundle = json.dumps({"resourceType": "Bundle", "entry": [{"resource": one} for one in odd_chart()]})
    for name, text in {"chart.json": bundle, "pairs.csv": PAIRS, "review.csv": SHEET, "loinc.csv": LOINC}.items():
        (tmp_path / name).write_text(text, encoding="utf-8")
    return tmp_path


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=20_000)
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=BROWSER)


@pytest.fixture
def page(browser):
    """A script's error, or anything that the content policy had to block, fails the test."""
    page, errors = browser.new_page(), []
    page.context.add_cookies([{"name": "fhirqa_author", "value": "first", "url": "http://127.0.0.1"}])
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda line: errors.append(line.text) if "Content Security" in line.text else None)
    page.on("dialog", lambda dialog: dialog.accept())
    yield page
    page.close()
    assert not errors
