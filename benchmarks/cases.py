"""Accuracy on model-labelled questions written without sight of the rules: python -m benchmarks.cases [--errors]

Errors are listed for the development half only.
"""

import argparse
import hashlib
import json
from collections import Counter, defaultdict
from pathlib import Path

from benchmarks.accuracy import share
from fhirqa import Engine, open_data

FOLDER = Path(__file__).parent / "tricky"


def read_cases(folder):
    return [json.loads(line) for line in (folder / "questions.jsonl").read_text(encoding="utf-8").splitlines()]


def held_out(case):
    return hashlib.sha256(case["question"].encode()).digest()[0] % 2 == 0


def outcome(case, answer):
    def agrees(key, expected):
        if key == "status":
            return answer["status"] in expected
        if key == "evidence":
            return answer["status"] == "answered" and set(answer["evidence"]) == set(expected)
        if isinstance(expected, str) and answer["type"] == "text":
            return answer[key].casefold() == expected.casefold()
        return answer[key] == expected and isinstance(answer[key], bool) == isinstance(expected, bool)

    if all(agrees(key, expected) for key, expected in case["expect"].items()):
        return "right"
    return "wrong" if answer["status"] in ("answered", "not_found") else "abstained"


def main():
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--errors", action="store_true", help="list the development half's errors, and skip the other")
    errors_only = options.parse_args().errors
    engine, data, tallies = Engine(), open_data(FOLDER / "chart.json"), defaultdict(Counter)
    for case in read_cases(FOLDER):
        if not (errors_only and held_out(case)):
            answer = engine.ask(case["question"], data.chart(case["patient"]), case["now"]).to_json()
            tallies["held out" if held_out(case) else "development"][verdict := outcome(case, answer)] += 1
            if errors_only and verdict != "right":
                print(f"{verdict}: {case['question']} {case['expect']} ({case['why']})\n    {answer['text']}")
    for part, tally in sorted(tallies.items()):
        print(f"{part} ({tally.total()}): " + "; ".join(f"{key} {share(n, tally.total())}" for key, n in tally.items()))


if __name__ == "__main__":
    main()
