"""Time and memory of asking: python -m benchmarks.speed"""

import os
import platform
import statistics
import subprocess
import sys
from pathlib import Path
from time import perf_counter

from benchmarks import quehry
from fhirqa import Engine, open_data

QA = str(Path(sys.executable).with_name("qa"))
RUNS = 5
# One for each library that loads late: none, the encoder, dateparser and the unit registry.
COLD = [
    "What was her highest A1c in the past 2 years?",
    "Has she had a thoracoscopic sympathectomy?",
    "What was her weight since March 3, 2015?",
    "Was her weight ever above 150 lb?",
]


def measured(*command):
    """The seconds and the peak megabytes of one run."""
    started = perf_counter()
    process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"failed: {command}")
    return perf_counter() - started, usage.ru_maxrss / 1024


def median_of(*command):
    runs = [measured(*command) for _ in range(RUNS)]
    return statistics.median(seconds for seconds, _ in runs), max(megabytes for _, megabytes in runs)


def percentiles(times):
    return f"median {statistics.median(times):.1f} ms, p95 {statistics.quantiles(times, n=20)[-1]:.1f} ms"


def main():
    print(f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    peer, _ = median_of(sys.executable, "-c", "import sentence_transformers")
    print(f"import sentence_transformers: {peer:.2f} s")
    print(f"qa --help: {median_of(QA, '--help')[0]:.2f} s")
    bundles = sorted((quehry.DATA / "records" / "synthea-r4").glob("*.json*"), key=lambda path: path.stat().st_size)
    for size, bundle in (("median", bundles[len(bundles) // 2]), ("largest", bundles[-1])):
        for question in COLD:
            seconds, megabytes = median_of(QA, "ask", question, "--data", bundle)
            print(f"cold, {size} bundle: {seconds:.2f} s = {seconds / peer:.2f} of it, {megabytes:.0f} MB: {question}")
    engine, data, questions = Engine(), open_data(quehry.RECORDS), quehry.questions()
    for label, shift in (("own patient", 0), ("another patient", len(questions) // 2)):
        charts = [data.chart(one.patient) for one in questions[shift:] + questions[:shift]]
        for when in ("reading each chart at its first question", "warm"):
            asked = zip(questions, charts, strict=True)
            times = [engine.ask(one.text, chart, quehry.NOW["fhir"]).elapsed_ms for one, chart in asked]
            print(f"{len(times)} questions, {label}, {when}: {percentiles(times)}")


if __name__ == "__main__":
    main()
