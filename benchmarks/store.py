"""The store and the server client: python -m benchmarks.store"""

import gzip
import json
import re
import statistics
import tempfile
from contextlib import suppress
from pathlib import Path
from time import perf_counter

import orjson
from fhir.resources.R4B import get_fhir_model_class

from benchmarks import cases, quehry
from benchmarks.servers import Loopback, put, sekmet
from benchmarks.speed import QA, measured, median_of
from fhirqa import Engine, load_store, open_data

MIMIC = quehry.DATA / "records" / "mimic-iv-demo"
QUESTION, NOW = "What was the highest creatinine?", "2300-01-01"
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


def validation_seconds():
    started = perf_counter()
    for path in MIMIC.glob("*.ndjson.gz"):
        with gzip.open(path) as lines:
            for resource in map(orjson.loads, lines):
                with suppress(ValueError):
                    get_fhir_model_class(resource["resourceType"]).model_validate(resource)
    return perf_counter() - started


def tenfold(folder):
    """The demo, and nine copies in which every id begins with other digits."""
    folder.mkdir()
    for path in MIMIC.glob("*.ndjson.gz"):
        text = gzip.decompress(path.read_bytes()).rstrip() + b"\n"
        with gzip.open(folder / path.name, "wb", compresslevel=1) as out:
            for copy in range(10):
                out.write(UUID.sub(lambda match, n=copy: b"%08x" % ((int(match[0], 16) + n) % 2**32), text))
    return folder


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for label, source in (("1x", MIMIC), ("10x", tenfold(folder / "tenfold"))):
            seconds, megabytes = measured(QA, "load", source, "--out", store := folder / label)
            again, more = measured(QA, "load", source, "--out", store)
            print(f"store {label}: {store.stat().st_size / 1e6:.0f} MB on disk")
            print(f"load {label}: {seconds:.1f} s, {megabytes:.0f} MB; again: {again:.1f} s, {more:.0f} MB")
        print(f"validating 1x with fhir.resources: {validation_seconds():.1f} s")
        small = open_data(folder / "1x")
        by_size = sorted(small.patients, key=small.record_count)
        for patient in (by_size[len(by_size) // 2], by_size[-1]):
            for label, source in (("files 1x", MIMIC), ("store 1x", folder / "1x"), ("store 10x", folder / "10x")):
                cold, _ = median_of(QA, "ask", QUESTION, "--data", source, "--patient", patient.id, "--now", NOW)
                chart = open_data(source).chart(patient.id)
                warm = statistics.median(Engine().ask(QUESTION, chart, NOW).elapsed_ms for _ in range(21))
                print(f"{small.record_count(patient):,} records, {label}: cold {cold:.2f} s, warm {warm:.1f} ms")
        agreements(folder)


if __name__ == "__main__":
    main()
