"""EHRSQL's questions that no chart answers, each put to one MIMIC patient: python -m benchmarks.unanswerable

The even lines were for development, and the odd ones are for the figure. "No record" counts as an answer.
"""

import argparse
import re
from collections import Counter

from benchmarks.accuracy import share
from benchmarks.hospital import RECORDS
from benchmarks.quehry import DATA
from fhirqa import Engine, UsageError, open_data


def is_answered(engine, question, chart):
    try:
        return engine.ask(question, chart).status in ("answered", "not_found")
    except UsageError:
        return False


def main():
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--data", default=RECORDS, help="the records, or a store of them")
    engine, data = Engine(), open_data(options.parse_args().data)
    patient = data.patients[0]
    chart = data.chart(patient.id)
    lines = (DATA / "questions" / "ehrsql" / "unanswerable.txt").read_text(encoding="utf-8").splitlines()
    for part, own in (("even", lines[::2]), ("odd", lines[1::2])):
        asked = (re.sub(r"(?i)(?<=patient )\d+", patient.identifiers[0], one) for one in own)
        tally = Counter(is_answered(engine, one, chart) for one in asked)
        print(f"{part} lines ({tally.total()}): answered {share(tally[True], tally.total())}")


if __name__ == "__main__":
    main()
