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

FOLDER, WARD = (Path(__file__).parent / name for name in ("tricky", "ward"))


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
        if isinstance(expected, float) and isinstance(answer[key], int | float):
            return abs(answer[key] - expected) < 0.001
        return answer[key] == expected and isinstance(answer[key], bool) == isinstance(expected, bool)

    if all(agrees(key, expected) for key, expected in case["expect"].items()):
        return "right"
    return "wrong" if answer["status"] in ("answered", "not_found") else "abstained"


def main():
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--errors", action="store_true", help="list the development half's errors, and skip the other")
    errors_only = options.parse_args().errors
    engine, tallies = Engine(), defaultdict(Counter)
    for folder in (FOLDER, WARD):
        data = open_data(folder / "chart.json")
        for case in read_cases(folder):
            if not (errors_only and held_out(case)):
                answer = engine.ask(case["question"], data.chart(case["patient"]), case["now"]).to_json()
                tallies[folder.name, "held out" if held_out(case) else "development"][
                    verdict := outcome(case, answer)
                ] += 1
                if errors_only and verdict != "right":
                    print(f"{verdict}: {case['question']} {str(case['expect'])[:60]}\n    {answer['text']}")
    for part, tally in sorted(tallies.items()):
        shares = "; ".join(f"{key} {share(count, tally.total())}" for key, count in tally.most_common())
        print(f"{', '.join(part)} ({tally.total()}): {shares}")


if __name__ == "__main__":
    main()
