"""The store and the server client: python -m benchmarks.store [--folder DIR] [--patients N] [--only PART]...

`--folder` keeps the exports and the stores, and those that are there already are not made again. Times are CPU seconds.
"""

import argparse
import gzip
import json
import re
import resource
import shutil
import statistics
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from time import process_time

import orjson
from fhir.resources.R4B import get_fhir_model_class

from benchmarks import cases, quehry
from benchmarks.servers import Loopback, put, sekmet
from benchmarks.speed import measured
from fhirqa import Dataset, Engine, load_store, open_data
from fhirqa.records.model.chart import EVERY_KIND, Kind
from fhirqa.records.store.source import Store

MIMIC = quehry.DATA / "records" / "mimic-iv-demo"
QA = sys.executable, "-m", "fhirqa"
QUESTIONS = [
    "What was the highest creatinine?",
    "Does he have gout?",
    "How many times was he admitted?",
    "What was the last hemoglobin?",
    "When was he last given insulin?",
    "Is he on warfarin?",
    "Has he had a thoracoscopic sympathectomy?",
]
TOPICS = "a1c", "creatinine", "glucose", "diabetes", "heparin", "insulin", "potassium"
UUID = re.compile(rb"(?<=[\"/])[0-9a-f]{8}(?=-[0-9a-f]{4}-)")


def agreement(label, sources, questions):
    engine, datasets, differing = Engine(), [open_data(source) for source in sources], 0
    for text, patient, now in questions:
        answers = [engine.ask(text, data.chart(patient), now).to_json() | {"elapsed_ms": 0} for data in datasets]
        differing += any(answer != answers[0] for answer in answers)
    print(f"{label}: files, store and server differ on {differing} of {len(questions)} questions")


def agreements(folder):
    load_store(quehry.RECORDS, out=folder / "quehry")
    with Loopback(quehry.resources().values(), page_size=50, version="1.0.2") as server:
        asked = [
            (one.text, one.patient, quehry.NOW[name]) for name in ("fhir", "icu") for one in quehry.questions(name)
        ]
        agreement("published corpora, loopback server", [quehry.RECORDS, folder / "quehry", server.url], asked)
    chart = cases.FOLDER / "chart.json"
    with sekmet(folder) as url:
        put(url, [entry["resource"] for entry in json.loads(chart.read_bytes())["entry"]])
        load_store(url, out=folder / "tricky")
        asked = [(case["question"], case["patient"], case["now"]) for case in cases.read_cases(cases.FOLDER)]
        agreement("tricky chart, sekmet", [chart, folder / "tricky", url], asked)


def timed(function, *arguments):
    started = process_time()
    result = function(*arguments)
    return process_time() - started, result


def resources_in(folder):
    for path in folder.glob("*.ndjson.gz"):
        with gzip.open(path) as lines:
            yield from map(orjson.loads, lines)


def validate(folder):
    for one in resources_in(folder):
        with suppress(ValueError):
            get_fhir_model_class(one["resourceType"]).model_validate(one)


def tenfold(folder):
    """The demo, and nine copies in which every id begins with other digits."""
    if folder.exists():
        return folder
    folder.mkdir()
    for path in MIMIC.glob("*.ndjson.gz"):
        text = gzip.decompress(path.read_bytes()).rstrip() + b"\n"
        with gzip.open(folder / path.name, "wb", compresslevel=1) as out:
            for copy in range(10):
                out.write(UUID.sub(lambda match, n=copy: b"%08x" % ((int(match[0], 16) + n) % 2**32), text))
    return folder


def loaded(label, source, store):
    """Memory is that of the largest process."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    seconds, megabytes = measured(*QA, "load", source, "--out", store)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    size = store.stat().st_size / 1e6
    print(f"{label}: {cpu:.1f} s ({seconds:.1f} s on the clock), {megabytes:.0f} MB; {size:.0f} MB on disk")


def later_load(_, store):
    with tempfile.TemporaryDirectory() as folder:
        copy, change = Path(shutil.copy(store, folder)), Path(folder, "change.json")
        subject = {"reference": f"Patient/{open_data(store).patients[0].id}"}
        change.write_text(json.dumps({"resourceType": "Condition", "subject": subject, "code": {"text": "Gout"}}))
        loaded("a later load of one record", change, copy)


def first_questions(_, store):
    """Each is put to a store that has just been opened, in a process that has asked them of ten other charts."""
    data, engine = open_data(store), Engine()
    by_size = sorted(data.patients, key=data.record_count)
    middle = len(by_size) // 2
    for patient in by_size[middle - 10 : middle]:
        for question in QUESTIONS:
            engine.ask(question, data.chart(patient.id))
    for patient in (by_size[middle], by_size[-1]):

        def ask(question, fresh, own_id=patient.id):
            return engine.ask(question, fresh.chart(own_id))

        times = [timed(ask, question, open_data(store))[0] for question in QUESTIONS]
        each = ", ".join(f"{one:.2f}" for one in times)
        print(
            f"first question, {data.record_count(patient):,} records: median {statistics.median(times):.2f} s ({each})"
        )


def census(source, store):
    scan, _ = timed(lambda: sum(1 for _ in resources_in(source)))
    opening, taken = timed(lambda: open_data(store).census)
    ids = [one.patient.id for one in taken.members]
    visits = [number for number, one in enumerate(taken.topics) if one.kind is Kind.ENCOUNTER]

    def read(topics):
        return sum(len(section.events) for section in taken.sections(topics, ids))

    rows = []
    for word in TOPICS:
        topics = visits + [n for n, one in enumerate(taken.topics) if word in one.concept.name.lower()][:60]
        taken.forget()
        rows.append((*timed(read, topics), timed(read, topics)[0]))
    uncached, events, cached = (statistics.median(column) for column in zip(*rows, strict=True))
    print(f"a plain scan: {scan:.2f} s; opening the census: {opening:.2f} s, for {len(taken.topics):,} topics")
    print(f"a concept with every visit, median: {events:,} events in {uncached:.3f} s; cached, {cached:.3f} s")
    print(f"the slowest: {max(rows)[1]:,} events in {max(rows)[0]:.3f} s")
    print(f"peak memory so far: {peak_megabytes():.0f} MB")


def population(source, store):
    """Each question is new to the process, which has answered one other."""
    lines = (quehry.DATA.parent / "cases" / "population.jsonl").read_text(encoding="utf-8").splitlines()
    asked = [one for one in map(json.loads, lines) if one["data"] == MIMIC.name]
    scan, _ = timed(lambda: sum(1 for _ in resources_in(source)))
    data, engine = open_data(store), Engine()
    first, _ = timed(engine.ask_population, "How many patients have gout?", data, asked[0]["now"])
    timings = [timed(engine.ask_population, one["question"], data, one["now"]) for one in asked]
    times = sorted(seconds for seconds, answer in timings if answer.status == "answered")
    median = statistics.median(times)
    print(f"{len(times)} population questions: median {median:.2f} s, {median / scan:.2f} of a scan ({scan:.2f} s)")
    print(f"the first {first:.2f} s; the slowest {times[-1]:.2f} s; {peak_megabytes():.0f} MB at most")


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def whole_charts(_, store):
    def read(data):
        charts = [data.chart_by_id(one.id) for one in data.patients[:20]]
        return sum(len(one.section(EVERY_KIND).events) + len(one.notes().notes) for one in charts)

    (resources := Store(store)).kept = None
    for label, data in (("kept", open_data(store)), ("assembled", Dataset(resources))):
        seconds, count = timed(read, data)
        print(f"whole charts, {label}: {seconds / count * 1e6:.1f} µs for each event or note")


def main():
    parts = {"census": census, "questions": first_questions, "charts": whole_charts, "later": later_load}
    parts["population"] = population
    parser = argparse.ArgumentParser()
    parser.add_argument("--folder", type=Path)
    parser.add_argument("--patients", type=int, choices=(100, 1000), action="append")
    parser.add_argument("--only", choices=(*parts, "load", "validation", "agreement"), action="append")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = given.folder or Path(name)
        for patients in given.patients or (100, 1000):
            print(f"{patients:,} patients")
            source = MIMIC if patients == 100 else tenfold(folder / "mimic1000")
            if not (store := folder / f"mimic{patients}.duckdb").exists():
                loaded("load", source, store)
            for part in (one for one in given.only or parts if one in parts):
                parts[part](source, store)
        if "validation" in (given.only or ["validation"]):
            print(f"validating 100 patients with fhir.resources: {timed(validate, MIMIC)[0]:.1f} s")
        if "agreement" in (given.only or ["agreement"]):
            agreements(Path(name))


if __name__ == "__main__":
    main()
