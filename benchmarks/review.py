"""Waits on the Mappings page, over HTTP: python -m benchmarks.review [ROWS...]

The sheet's terms are a laboratory's, repeated. At the end the server is killed, and the sheet must hold every decision.
"""

import re
import statistics
import sys
import tempfile
from dataclasses import replace
from itertools import cycle
from pathlib import Path
from time import perf_counter

import httpx2
from openpyxl import load_workbook

from fhirqa import LoincIndex, Mapper, read_review, read_terms
from fhirqa.mapper.review.rows import ReviewRow
from fhirqa.mapper.review.sheet import ReviewSheet
from tests.web.running import serving

TERMS = Path("../shared/data/terms")
LOINC = TERMS / "loinc/loinc_lab_names.csv.gz"
DECISIONS = 20


def timed(work):
    started = perf_counter()
    return work(), (perf_counter() - started) * 1000


def write_sheet(path, suggested, count):
    rows = [
        replace(row, term=replace(row.term, code=f"{number:06}", volume=number * 7919 % 5000))
        for number, row in zip(range(count), cycle(suggested))
    ]
    with (sheet := ReviewSheet(path)).editing(may_be_new=True):
        sheet.save({}, rows)


def waits(path):
    view, decisions = {"sort": "volume", "ascending": "false"}, []
    with (
        serving("--review", path, "--loinc", LOINC, "--corpus", path.with_suffix(".jsonl")) as (url, process),
        httpx2.Client(base_url=f"{url}mappings", params=view, trust_env=False, timeout=120) as client,
    ):
        desk = client.get("/desk")
        for _ in range(DECISIONS):
            at, key = re.findall('data-(?:place|key)="(.*?)"', desk.text)
            decision = {"at": at, "key": key, "action": "unmapped"}
            desk, wait = timed(lambda decision=decision: client.post("/desk", json=decision).raise_for_status())
            decisions.append(wait)
        listing = timed(lambda: client.get("/rows", params={"loinc": "serum"}).raise_for_status())[1]
        many = timed(lambda: client.post("/threshold", json={"score": 0.5}).raise_for_status())[1]
        process.kill()
    statuses = [row.status for row in read_review(path)]
    assert statuses.count("unmapped") == DECISIONS
    return (
        f"a decision {statistics.median(decisions):.0f} ms (at most {max(decisions):.0f}), a search {listing:.0f} ms, "
        f"approving {statuses.count('approved'):,} at once {many:.0f} ms"
    )


def main(counts):
    terms = read_terms(TERMS / "labcorp/results.csv")[:300]
    suggested = [ReviewRow.of(one) for one in Mapper(LoincIndex.open(LOINC)).suggest(terms)]
    with tempfile.TemporaryDirectory() as folder:
        for count in counts:
            for suffix in ("csv", "xlsx"):
                write_sheet(path := Path(folder, f"{count}.{suffix}"), suggested, count)
                print(f"{count:,} rows of {suffix}: {waits(path)}")
            peer = timed(lambda path=path: load_workbook(path).save(path))[1]
            print(f"Loading and saving that workbook with openpyxl: {peer:.0f} ms")


if __name__ == "__main__":
    main([int(one) for one in sys.argv[1:]] or [2_000, 20_000])
