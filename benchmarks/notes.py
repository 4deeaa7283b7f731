"""Answers from notes: python -m benchmarks.notes SHARED accuracy [--questions FILE] [--errors], or SHARED speed"""

import argparse
import base64
import gzip
import json
from collections import Counter
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import process_time

from benchmarks.accuracy import share
from fhirqa import Dataset, Engine, load_store, note_derivations, open_data

NOW = "2024-03-02"
CODED = ["What was her last weight?", "Has she had a flu shot?", "Has she ever had sinusitis?", "Is she on aspirin?"]
UNCODED = ["Does she have lupus?", "Does she smoke?", "Has she had left knee swelling?", "Is she on lithium?"]
OF_ALL = ["Which patients have depression?", "How many patients have ever smoked?", "Who is not on a statin?"]


def chart_with(text):
    attachment = {"contentType": "text/plain", "data": base64.b64encode(text.encode()).decode()}
    document = {"resourceType": "DocumentReference", "id": "note", "date": "2024-03-01T10:00:00Z"}
    document |= {"status": "current", "subject": {"reference": "Patient/p"}, "content": [{"attachment": attachment}]}
    return Dataset.from_resources([{"resourceType": "Patient", "id": "p"}, document]).chart()


def accuracy(shared, questions, shows_errors):
    with gzip.open(shared / "data/notes/aci-bench/notes.jsonl.gz") as file:
        lines = file.readlines()
    engine, tally, chart = Engine(), Counter(), None
    for line in questions.read_text(encoding="utf-8").splitlines():
        label, _, rest = line.partition(" ")
        if label == "##":
            chart = chart_with(json.loads(lines[int(rest) - 1])["text"])
        elif label != "#":
            answer = engine.ask(rest, chart, NOW)
            tally[label == "A", answer.value is True] += 1
            if shows_errors and (label == "A") != (answer.value is True):
                print(f"{line}\n    {answer.text}")
    for name, is_affirmed in (("affirmed facts found", True), ("others answered yes", False)):
        total = tally[is_affirmed, True] + tally[is_affirmed, False]
        print(f"{name} ({total}): {share(tally[is_affirmed, True], total)}")


def milliseconds(engine, question, asked):
    started = process_time()
    engine.ask(question, asked, NOW)
    return 1000 * (process_time() - started)


def speed(shared):
    engines = {"codes alone": Engine(notes=False), "with notes": Engine()}
    for name in ("synthea-r4", "smart-bulk-10"):
        with TemporaryDirectory() as folder:
            store, started = Path(folder) / "store.duckdb", process_time()
            load_store(shared / "data/records" / name, out=store, derivations=note_derivations(), jobs=1)
            print(f"{name}: loaded in {process_time() - started:.1f} s")
            for label, engine in engines.items():
                data = open_data(store)
                charts = [data.chart_by_id(one.id) for one in data.patients[:13]]
                for kind, questions in (("mostly coded", CODED), ("not coded", UNCODED)):
                    times = [milliseconds(engine, one, chart) for chart in charts for one in questions]
                    print(f"  {label}, {kind}: median {median(times):.1f} ms, most {max(times):.0f} ms")
                times = [round(milliseconds(engine, one, open_data(store))) for one in OF_ALL]
                print(f"  {label}, all {len(data.patients)} patients: {times} ms")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", type=Path)
    parser.add_argument("measure", choices=("accuracy", "speed"))
    parser.add_argument("--questions", type=Path, default=Path(__file__).with_name("notes_questions.txt"))
    parser.add_argument("--errors", action="store_true")
    options = parser.parse_args()
    if options.measure == "speed":
        speed(options.shared)
    else:
        accuracy(options.shared, options.questions, options.errors)


if __name__ == "__main__":
    main()
