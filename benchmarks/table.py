"""Tables and summaries of the MIMIC demo: python -m benchmarks.table [--store FILE]"""

import argparse
import resource
import tempfile
from pathlib import Path
from time import perf_counter, process_time

from benchmarks.speed import measured
from benchmarks.store import MIMIC, QA, resources_in
from fhirqa import Cell, Engine, ask_table, load_store, open_data

FORM = [
    "How old is the patient?",
    "What is the patient's sex?",
    "What was the last A1c?",
    "What was the highest creatinine?",
    "Does the patient have diabetes?",
    "How many admissions has the patient had?",
    "When was the last admission?",
    "Was the patient ever given heparin?",
    "How long was the last hospital stay?",
    "What was the last blood pressure?",
]


def command(label, *arguments):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    seconds, megabytes = measured(*QA, *arguments)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    print(f"{label}: {seconds:.1f} s on the clock, {cpu:.1f} s of processor, {megabytes:.0f} MB")


def agreement(store):
    """With a new engine and dataset for each patient, as `qa ask` has."""
    started, table = perf_counter(), ask_table(FORM, store)
    print(f"ask_table: {perf_counter() - started:.1f} s on the clock")
    differing = 0
    for row in table.rows:
        engine, chart = Engine(), open_data(store).chart_by_id(row.patient)
        differing += sum(Cell.of(engine.ask(question, chart)) != row[question] for question in FORM)
    print(f"{differing} of {len(table.rows) * len(FORM)} cells differ from asking that patient")


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--store", type=Path, help="One that holds the demo already.")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if not (store := parser.parse_args().store):
            load_store(MIMIC, out=(store := folder / "mimic.duckdb"))
        started = process_time()
        print(f"a plain scan of {sum(1 for _ in resources_in(MIMIC)):,} resources: {process_time() - started:.1f} s")
        (form := folder / "form.txt").write_text("\n".join(FORM))
        table = "table", form, "--out", folder / "out.csv"
        command("ten fields, the four demo patients", *table)
        command("ten fields, 100 patients", *table, "--data", store)
        command("the same in one process", *table, "--data", store, "--jobs", 1)
        data = open_data(store)
        by_size = sorted(data.patients, key=data.record_count)
        for one in (by_size[len(by_size) // 2], by_size[-1]):
            command(f"summary of {data.record_count(one):,} records", "summary", "--data", store, "--patient", one.id)
        agreement(store)


if __name__ == "__main__":
    main()
