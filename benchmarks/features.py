"""Every feature through every interface, on a usual input and ten times that: python -m benchmarks.features [NAME]...

The command line is timed cold, with the caches filled. A call or a request is timed at its first use, and again.
"""

import argparse
import csv
import gzip
import json
import os
import random
import re
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from http.client import HTTPConnection
from itertools import cycle, islice
from pathlib import Path
from time import perf_counter
from urllib.parse import urlsplit

import fhirqa
from benchmarks import quehry
from benchmarks.mapping_sets import LABORATORY
from benchmarks.speed import QA, measured
from fhirqa.records.demo import DEMO_NOW, DEMO_PATIENT, demo_resources
from tests.web.running import serving

QUESTION, FORM = "What was her highest A1c in the past 2 years?", "max(λx.has_concept(x, 'A1c'))"
OF_ALL, OF_ALL_NOTES = "Which patients have diabetes and a last A1c over 6?", "How many patients have ever smoked?"
FIELDS = (
    "Age?",
    "Last A1c?",
    "Does the patient have diabetes?",
    "Is the patient on a statin?",
    "When was the last visit?",
)
USUAL = {"results": 2000, "patients": 100, "questions": 300, "annotations": 300, "notes": 200, "terms": 300}
TRICKY = Path(__file__).with_name("tricky")


@dataclass(frozen=True)
class Feature:
    name: str
    grows_in: str
    command: tuple
    call: Callable | None = None
    request: tuple | None = None  # the data to serve, the path and the body


def write_lines(name, rows):
    with Path(name).open("w", encoding="utf-8") as file:
        file.writelines(json.dumps(row) + "\n" for row in rows)


def write_inputs(sizes):
    """Into the current folder."""
    chance, demo = random.Random(0), list(demo_resources())
    own = [one for one in demo if one["id"].startswith(DEMO_PATIENT)]
    results = cycle(one for one in own if one["resourceType"] == "Observation")
    days = (f"{chance.randint(1990, 2024)}-{chance.randint(1, 12):02}-{chance.randint(1, 28):02}" for _ in cycle("."))
    more = (next(results) | {"id": f"r{n}", "effectiveDateTime": next(days)} for n in range(sizes["results"]))
    write_lines("chart.ndjson", [*own, *more])
    text = "".join(json.dumps(one) + "\n" for one in demo)
    with Path("site.ndjson").open("w", encoding="utf-8") as file:
        file.writelines(text.replace("demo-", f"p{n}-") for n in range(sizes["patients"] // 4))
    Path("form.txt").write_text("\n".join(FIELDS))
    questions = map(json.loads, (TRICKY / "questions.jsonl").read_text(encoding="utf-8").splitlines())
    write_lines("questions.jsonl", islice(cycle(questions), sizes["questions"]))
    published = fhirqa.read_corpus(quehry.DATA / "questions" / "quehry" / "fhir_annotations.xml")
    chance.shuffle(published)
    copies = zip(range(sizes["annotations"]), cycle(published))
    fhirqa.write_corpus("corpus.jsonl", (replace(one, id=str(n), asked_at=quehry.NOW["fhir"]) for n, one in copies))
    with gzip.open(quehry.DATA / "notes" / "clinical-notes" / "curated.jsonl.gz") as lines:
        write_lines("notes.jsonl", chance.sample(list(map(json.loads, lines)), sizes["notes"]))
    with gzip.open(LABORATORY, "rt", encoding="utf-8") as lines:
        names = chance.sample([row["LONG_COMMON_NAME"] for row in csv.DictReader(lines)], sizes["terms"])
    clipped = (" ".join(word[:6] for word in re.sub(r"\[.*?\]| in | by ", " ", name).split()[:5]) for name in names)
    with Path("terms.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("code", "name"), *enumerate(clipped)])


def asking(method, text):
    chart, engine = fhirqa.open_data("chart.ndjson").chart(), fhirqa.Engine()
    return lambda: getattr(engine, method)(text, chart, DEMO_NOW)


def asking_all(text):
    data, engine = fhirqa.open_data("site.db"), fhirqa.Engine()
    return lambda: engine.ask(text, data, DEMO_NOW)


def summarizing():
    chart, engine = fhirqa.open_data("chart.ndjson").chart(), fhirqa.Engine()
    return lambda: engine.summarize(chart, DEMO_NOW)


def batch():
    data, engine = fhirqa.open_data(TRICKY / "chart.json"), fhirqa.Engine()
    return lambda: list(engine.ask_batch("questions.jsonl", data))


def learning(function, *more):
    annotations, data = fhirqa.read_corpus("corpus.jsonl"), fhirqa.open_data(quehry.RECORDS)
    return lambda: function(annotations, data, *more)


def extracting():
    extractor, lines = fhirqa.Extractor.load(), Path("notes.jsonl").read_text(encoding="utf-8").splitlines()
    return lambda: [extractor.extract(json.loads(line)["text"]) for line in lines]


def mapping():
    mapper, terms = fhirqa.Mapper(fhirqa.LoincIndex.open(LABORATORY)), fhirqa.read_terms(Path("terms.csv"))
    return lambda: mapper.suggest(terms)


CHART, SITE = ("--data", "chart.ndjson", "--now", DEMO_NOW), ("--data", "site.ndjson")
STORE = "--data", "site.db", "--now", DEMO_NOW
RECORDS, LOINC = ("--data", quehry.RECORDS), ("--loinc", LABORATORY)
# In this order, as some read what others wrote. A `call` gets ready, and gives what is timed.
FEATURES = [
    Feature(
        "ask",
        "results",
        ("ask", QUESTION, *CHART),
        lambda: asking("ask", QUESTION),
        (CHART, "/api/ask", {"question": QUESTION}),
    ),
    Feature("run", "results", ("run", FORM, *CHART), lambda: asking("run", FORM), (CHART, "/api/run", {"form": FORM})),
    Feature("batch", "questions", ("ask", "--batch", "questions.jsonl", "--data", TRICKY / "chart.json"), batch),
    Feature(
        "patients",
        "patients",
        ("patients", *SITE),
        lambda: lambda: fhirqa.open_data("site.ndjson").patients,
        (SITE, "/api/patients", None),
    ),
    Feature(
        "load",
        "patients",
        ("load", "site.ndjson", "--out", "site.db"),
        lambda: lambda: fhirqa.load_store("site.ndjson", out="again.db"),
    ),
    Feature("ask a store", "patients", ("ask", QUESTION, "--data", "site.db", "--patient", "p0-1")),
    Feature(
        "population",
        "patients",
        ("ask", OF_ALL, *STORE),
        lambda: asking_all(OF_ALL),
        (STORE, "/api/ask", {"question": OF_ALL}),
    ),
    Feature(
        "population from notes",
        "patients",
        ("ask", OF_ALL_NOTES, *STORE),
        lambda: asking_all(OF_ALL_NOTES),
        (STORE, "/api/ask", {"question": OF_ALL_NOTES}),
    ),
    Feature(
        "table",
        "patients",
        ("table", "form.txt", *STORE, "--out", "table.xlsx"),
        lambda: lambda: fhirqa.ask_table("form.txt", "site.db", options=fhirqa.TableOptions(now=DEMO_NOW)),
    ),
    Feature("summary", "results", ("summary", *CHART), summarizing, (CHART, "/api/summary", {"now": DEMO_NOW})),
    Feature("corpus import", "annotations", ("corpus", "import", "corpus.jsonl", *RECORDS, "--out", "whole.jsonl")),
    Feature("corpus stats", "annotations", ("corpus", "stats", "whole.jsonl")),
    Feature(
        "train",
        "annotations",
        ("train", "--corpus", "corpus.jsonl", *RECORDS, "--out", "model"),
        lambda: learning(fhirqa.train),
    ),
    Feature(
        "eval",
        "annotations",
        ("eval", "--corpus", "corpus.jsonl", *RECORDS, "--folds", "5"),
        lambda: learning(fhirqa.evaluate, fhirqa.Method(folds=5)),
    ),
    Feature("extract", "notes", ("extract", "notes.jsonl"), extracting),
    Feature(
        "overlap",
        "patients",
        ("overlap", *SITE, "--out", "report"),
        lambda: lambda: fhirqa.measure_overlap("site.ndjson", out="report"),
    ),
    Feature("overlap sample", "patients", ("overlap", "sample", *SITE)),
    Feature("map", "terms", ("map", "terms.csv", *LOINC, "--review", "review.xlsx"), mapping),
    Feature("map export", "terms", ("map", "export", "review.xlsx", *LOINC, "--concept-map", "map.json")),
    Feature("map words", "terms", ("map", "words", "terms.csv", *LOINC)),
]


def twice(action):
    seconds = []
    for _ in range(2):
        started = perf_counter()
        action()
        seconds.append(perf_counter() - started)
    return seconds


def over_http(options, path, body):
    with serving(*options) as (url, _):
        connection = HTTPConnection(urlsplit(url).netloc)

        def send():
            content = body and json.dumps(body)
            connection.request("POST" if body else "GET", path, content, {"Content-Type": "application/json"})
            reply = connection.getresponse()
            assert reply.read() and reply.status == 200, path

        return twice(send)


def main():
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("names", nargs="*", help="only the features whose names start so")
    wanted = tuple(options.parse_args().names) or ("",)
    features = [one for one in FEATURES if one.name.startswith(wanted)]
    with tempfile.TemporaryDirectory() as scratch:
        for times in (1, 10):
            Path(scratch, str(times)).mkdir()
            os.chdir(Path(scratch, str(times)))
            write_inputs({name: size * times for name, size in USUAL.items()})

        def report(label, measure):
            figures = []
            for times in (1, 10):
                os.chdir(Path(scratch, str(times)))
                figures.append(measure())
            for name, small, large in zip(label, *figures, strict=True):
                print(f"{name:60}{small:10.3f}{large:10.3f}{large / small:8.1f}", flush=True)

        measured(QA, "overlap")
        measured(QA, "map", "search", "sodium", *LOINC)
        print(f"qa --help: {measured(QA, '--help')[0]:.2f} s\n{'':60}{'usual':>10}{'tenfold':>10}{'ratio':>8}")
        # The commands come first: a child's peak memory starts from its parent's.
        for one in features:
            title = f"{one.name}, {USUAL[one.grows_in]:,} {one.grows_in}"
            report((f"{title}: command, s", "    MB"), lambda one=one: measured(QA, *one.command))
        for one in features:
            if one.request:
                report((f"{one.name}: HTTP, s", "    again"), lambda one=one: over_http(*one.request))
            if one.call:
                report((f"{one.name}: Python, s", "    again"), lambda one=one: twice(one.call()))


if __name__ == "__main__":
    main()
