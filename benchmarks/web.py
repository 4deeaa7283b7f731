"""Throughput of the API, and waits in a browser on a large chart: python -m benchmarks.web [SRC PATIENT NOW]

With no arguments, the large chart is a demo patient's, with 10,000 more copies of the results.
"""

import json
import re
import statistics
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from pathlib import Path
from time import perf_counter
from urllib.parse import urlsplit

from playwright.sync_api import sync_playwright

from fhirqa.records.demo import DEMO_NOW, DEMO_PATIENT, demo_resources
from tests.web.running import BROWSER, serving

TRICKY = Path(__file__).with_name("tricky")
CLIENTS, RESOURCES, RUNS = 8, 10_000, 5
SETTLED = "async () => { while (document.querySelector('[aria-busy=true]')) await new Promise(requestAnimationFrame) }"


def throughput(corpus):
    """Each client asks all the tricky questions over one connection, after one round to warm up."""
    lines = map(json.loads, (TRICKY / "questions.jsonl").read_text(encoding="utf-8").splitlines())
    calls = [json.dumps({key: line.get(key) for key in ("question", "patient", "now")}) for line in lines]
    with serving("--data", TRICKY / "chart.json", "--now", "2024-06-15", "--corpus", corpus) as (url, _):

        def client(start):
            connection, results = HTTPConnection(urlsplit(url).netloc), {}
            for call in calls[start:] + calls[:start]:
                started = perf_counter()
                connection.request("POST", "/api/ask", call, {"Content-Type": "application/json"})
                response = connection.getresponse()
                results[call] = response.status, json.loads(response.read())["text"], perf_counter() - started
            return results

        alone, started = client(0), perf_counter()
        with ThreadPoolExecutor(CLIENTS) as pool:
            rounds = list(pool.map(client, range(0, len(calls), len(calls) // CLIENTS + 1)))
        seconds = perf_counter() - started
    waits = [wait for own in rounds for _, _, wait in own.values()]
    errors = sum((status, text) != (200, alone[call][1]) for own in rounds for call, (status, text, _) in own.items())
    print(
        f"{len(rounds)} clients, {len(waits):,} questions: {len(waits) / seconds:.0f} a second, {errors} errors or "
        f"changed answers; 95% within {statistics.quantiles(waits, n=20)[-1] * 1000:.0f} ms"
    )


def large_chart(path):
    own = [one for one in demo_resources() if one["id"].startswith(DEMO_PATIENT)]
    results = [one for one in own if one["resourceType"] == "Observation"]
    for number in range(RESOURCES):
        day = f"{1990 + number % 35}-{1 + number % 12:02}-{1 + number % 27:02}"
        own.append(results[number % len(results)] | {"id": f"copy-{number}", "effectiveDateTime": day})
    path.write_text("\n".join(map(json.dumps, own)), encoding="utf-8")
    return path, DEMO_PATIENT, DEMO_NOW


def waits(corpus, source, patient, now):
    """From the action to its result on the page. Those that follow typing include a pause of 150 ms."""
    options = "--data", source, "--patient", patient, "--now", now, "--corpus", corpus
    with serving(*options) as (url, _), sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=BROWSER).new_page()
        page.context.add_cookies([{"name": "fhirqa_author", "value": "benchmark", "url": url}])
        page.on("dialog", lambda dialog: dialog.accept())

        def timed(name, path, action):
            times = []
            for run in range(RUNS):
                started = perf_counter()
                with page.expect_response(re.compile(path)) as response:
                    action(run)
                assert response.value.ok, name
                page.evaluate(SETTLED)
                times.append((perf_counter() - started) * 1000)
            print(f"{name:28} first {times[0]:5.0f} ms, then {statistics.median(times[1:]):4.0f} ms")

        def typing(selector, text, then=None):
            def action(run):
                page.fill(selector, text + " " * run)
                if then:
                    page.keyboard.press(then)

            return action

        timed("Ask page with suggestions", "/suggestions", lambda _: page.goto(url))
        timed("An answer with its plot", "/answer", typing("#question", "What was the highest creatinine?", "Enter"))
        timed("A trend", "/answer", typing("#question", "How has the creatinine changed?", "Enter"))
        timed("No record", "/answer", typing("#question", "Has the patient had a sympathectomy?", "Enter"))
        timed("Annotation page", "resource_type=", lambda _: page.goto(f"{url}annotate"))
        print(page.inner_text("#all .pager span"), "resources")
        timed("Sorting them", "/resources", lambda _: page.click("#all [data-sort=name]"))
        timed("Searching them", "/resources", typing("#all [name=search]", "creatinine"))
        timed("A proposal", "/check", typing("[name=question]", "What was the highest creatinine?"))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        throughput(Path(folder, "corpus.jsonl"))
        waits(Path(folder, "corpus.jsonl"), *sys.argv[1:] or large_chart(Path(folder, "chart.ndjson")))
