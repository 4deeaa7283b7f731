"""FHIR-AgentBench through the starter model: python -m benchmarks.hospital [--errors]

Only the question, the patient and the current time go in. Errors are listed for train only; valid is for the figure.
"""

import argparse
import ast
import csv
import gzip
import math
import re
from collections import Counter, defaultdict

from benchmarks.accuracy import share
from benchmarks.quehry import DATA
from benchmarks.speed import percentiles
from fhirqa import Engine, FhirqaError, open_data

RECORDS = DATA / "records" / "mimic-iv-demo"
SEXES = {"m": "male", "f": "female"}


def questions(part):
    csv.field_size_limit(10**9)
    with gzip.open(DATA / "questions" / "agentbench" / f"{part}.csv.gz", "rt", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def gold(row):
    """The answer's cells. They are printed as NumPy prints them."""
    cells = re.findall(r"""'[^']*'|"[^"]*"|-?\d+\.?\d*(?:e[+-]?\d+)?""", row["true_answer"])
    return [ast.literal_eval(cell) for cell in cells]


def plain(value):
    text = " ".join(str(value).casefold().split())
    if time := re.match(r"(\d{4}-\d\d-\d\d)[t ](\d\d:\d\d)", text):
        return " ".join(time.groups())
    try:
        return float(value)
    except ValueError:
        return SEXES.get(text, text)


def same(one, other):
    return (
        math.isclose(one, other, rel_tol=1e-3, abs_tol=0.005)
        if isinstance(one, float) and isinstance(other, float)
        else one == other
    )


def outcome(row, answer):
    """An empty answer is met by "no record". Names must be the same set; a mixture stands for its ingredients."""
    expected = list(map(plain, gold(row)))
    if answer["status"] not in ("answered", "not_found"):
        return "abstained"
    if not expected:
        return "right" if answer["status"] == "not_found" or answer["text"].startswith("No record") else "wrong"
    # The FHIR data has a class and a priority in place of the hospital's own word, so the visit is what is checked.
    if "admission type" in row["template"]:
        return (
            "right"
            if answer["evidence"] and answer["evidence"][0].partition("/")[2] in row["true_fhir_ids"]
            else "wrong"
        )
    if answer["status"] == "not_found":
        return "right" if expected == [0] else "wrong"
    values = [item["value"] for item in answer["value"]] if answer["type"] == "list" else [answer["value"]]
    given = [
        plain(part)
        for value in values
        for part in (value.split(" / ") if isinstance(value, str) else [value])
        if part is not None
    ]
    matches = all(
        any(same(a, b) for b in second) for first, second in ((given, expected), (expected, given)) for a in first
    )
    return "right" if matches else "wrong"


def ask(engine, data, row):
    now = re.search(r"current time is ([\d-]+) ([\d:]+)", row["assumption"])
    try:
        return engine.ask(row["question"], data.chart(row["patient_fhir_id"]), now and f"{now[1]}T{now[2]}").to_json()
    except FhirqaError as error:
        return {"status": "error", "text": str(error), "elapsed_ms": 0}


def main():
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--errors", action="store_true", help="list the errors on train, and skip valid")
    options.add_argument("--data", default=RECORDS, help="the records, or a store of them")
    given = options.parse_args()
    engine, data = Engine(), open_data(given.data)
    known = {row["template"] for row in questions("train")}
    for part in ("train",) if given.errors else ("train", "valid"):
        tallies = defaultdict(Counter)
        for row in sorted(questions(part), key=lambda row: row["patient_fhir_id"]):
            verdict = outcome(row, answer := ask(engine, data, row))
            groups = {"all": True, "answer not empty": gold(row), "template not in train": row["template"] not in known}
            for name in filter(groups.get, groups):
                tallies[name][verdict] += 1
            if given.errors and verdict != "right":
                print(f"{verdict}\t{row['template'][:60]}\t{row['question']}\t{gold(row)}\t{answer['text']}")
        for name, tally in tallies.items():
            print(
                f"{part}, {name} ({tally.total()}): "
                + "; ".join(f"{key} {share(n, tally.total())}" for key, n in tally.most_common())
            )
    if not given.errors:
        largest = max(data.patients, key=data.record_count)
        own = [
            row
            | {
                "question": re.sub(r"\d{8}", largest.identifiers[0], row["question"]),
                "patient_fhir_id": largest.id,
                "assumption": "",
            }
            for row in questions("valid")
        ]
        for label in ("first", "second"):
            times = [ask(engine, data, row)["elapsed_ms"] for row in own]
            print(f"valid's questions on the largest chart, {label} time: {percentiles(times)}")


if __name__ == "__main__":
    main()
