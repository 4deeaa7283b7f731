"""What the Ask and Population pages add to the Python calls behind them: python -m benchmarks.pages

CPU milliseconds on stores of copies of the demo patients, as the median of runs after the first.
"""

import json
import statistics
import tempfile
from itertools import count
from pathlib import Path
from time import process_time

from starlette.testclient import TestClient

from fhirqa import Engine, load_store, open_data
from fhirqa.qa.table.filling import ask_patients
from fhirqa.records.demo import DEMO_NOW, demo_resources
from fhirqa.web.access import Access
from fhirqa.web.annotate.corpus_file import CorpusFile
from fhirqa.web.app import create_app
from fhirqa.web.served import Site

SIZES, RUNS = (100, 1000), 3
ONE, MANY, COLUMN = "What was her highest A1c in the past 2 years?", "Which patients have diabetes?", "last A1c"


def store_of(patients, folder):
    text = "".join(json.dumps(one) + "\n" for one in demo_resources() if one["resourceType"] != "DocumentReference")
    (source := folder / "site.ndjson").write_text(
        "".join(text.replace("demo-", f"p{n}-") for n in range(patients // 4))
    )
    load_store(source, out=folder / f"{patients}.duckdb")
    return open_data(folder / f"{patients}.duckdb")


def cost(action):
    times = []
    for _ in range(RUNS + 1):
        started = process_time()
        action()
        times.append(process_time() - started)
    return statistics.median(times[1:]) * 1000


def jobs(client, engine, data):
    """Each as a request and as a call."""
    chart, ids = data.chart("p0-1"), engine.cohort(MANY, data, DEMO_NOW).patients
    minutes = (f"2025-06-15T12:{minute:02}:00Z" for minute in count(1))  # so that no kept answer serves

    def post(path, **values):
        client.post(path, data=values).raise_for_status()

    return {
        "Patient search": (lambda: post("/patients", typed="patient 3"), lambda: data.search("patient 3", 21)),
        "Summary": (lambda: client.get("/summary?patient=p0-1"), lambda: engine.summarize(chart, DEMO_NOW)),
        "Answer with plot": (
            lambda: post("/answer", patient="p0-1", question=ONE),
            lambda: engine.ask(ONE, chart, DEMO_NOW),
        ),
        "Population": (
            lambda: post("/population/answer", question=MANY, now=next(minutes)),
            lambda: engine.ask(MANY, data, next(minutes)),
        ),
        "25 rows, a column": (
            lambda: post("/population/patients", question=MANY, columns=COLUMN),
            lambda: ask_patients(engine, [COLUMN], data, ids[:25], DEMO_NOW),
        ),
        f"Download, {len(ids)} rows": (
            lambda: post("/population/download", question=MANY, columns=COLUMN),
            lambda: ask_patients(engine, [COLUMN], data, ids, DEMO_NOW),
        ),
    }


def report(patients, folder):
    data, engine = store_of(patients, folder), Engine()
    app = create_app(Site(lambda: data, engine, CorpusFile(folder / "corpus.jsonl"), DEMO_NOW), Access())
    with TestClient(app, base_url="http://localhost") as client:
        for name, (request, call) in jobs(client, engine, data).items():
            print(f"{patients:5} patients  {name:20} page {cost(request):6.0f}  Python {cost(call):6.0f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        for size in SIZES:
            report(size, Path(name))
