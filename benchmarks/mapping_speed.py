"""Time and memory of `qa map` for 10,000 terms and 100,000 codes, beside a plain sentence-transformers search.

The table is the real codes at hand, filled up with variants of them, each with thirty related names as in
Loinc.csv. The terms are distinct: real local names and
LOINC's short names, filled up with abridged and mistyped long names.
"""

import csv
import os
import random
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import mapping_sets as sets

from fhirqa.files.tables import read_table

CODES, TERMS = 100_000, 10_000
SPECIMENS = "Urine", "Serum", "Blood", "Body fluid", "Stool", "Cerebral spinal fluid", "Tissue", "Saliva"
KINDS = "", " Ab", " IgG Ab", " IgM Ab", " Ag", " DNA", " Free", ".bound", " panel"
# Like ours, it has its table encoded already. The vectors' values do not change the time, so they are random.
PEER = """
import csv, sys, torch
from sentence_transformers import SentenceTransformer, util
model = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2", device="cpu")
names = [row["name"] for row in csv.DictReader(open(sys.argv[1], encoding="utf-8"))]
util.semantic_search(model.encode(names, convert_to_tensor=True), torch.rand(int(sys.argv[2]), 384), top_k=5)
"""


def write_inputs(folder: Path) -> tuple[Path, Path]:
    chance, columns = random.Random(0), {"code": ["LOINC_NUM"], "name": ["LONG_COMMON_NAME"]}
    codes = {
        row["code"]: row["name"] for path in (sets.IMAGING, sets.LABORATORY) for row in read_table(path, columns).rows
    }
    real = list(codes.values())
    measured = [name.partition(" [") for name in real if " [" in name]
    while len(codes) < CODES:
        subject, _, rest = chance.choice(measured)
        rest = re.sub(r" in .*?(?= by |$)", f" in {chance.choice(SPECIMENS)}", rest)
        codes[f"{200_000 + len(codes)}-0"] = f"{subject}{chance.choice(KINDS)} [{rest}"
    labelled = (one.term for found in (sets.midrc(), sets.mimic4(), sets.short_names()) for one in found.examples)
    terms = {term.name: term.units or "" for term in labelled}
    while len(terms) < TERMS:
        words = re.sub(r"\[.*?\]| in | by ", " ", chance.choice(real)).split()[:6]
        cut = chance.randrange(len(words))
        words[cut] = chance.choice([words[cut][:5], words[cut][:-2] + words[cut][-1], words[cut]])
        terms[" ".join(words)] = ""
    synonyms = sorted({word for name in real for word in name.split() if word.isalpha()})
    related = {name[:12]: chance.sample(synonyms, 8) for name in codes.values()}
    common = chance.sample(synonyms, 60)
    table = [(*one, "; ".join(related[one[1][:12]] + chance.sample(common, 22))) for one in codes.items()]
    for name, header, rows in (
        ("loinc", ("LOINC_NUM", "LONG_COMMON_NAME", "RELATEDNAMES2"), table),
        ("terms", ("name", "units"), list(terms.items())),
    ):
        with (folder / f"{name}.csv").open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([header, *rows])
    return folder / "terms.csv", folder / "loinc.csv"


def measure(title: str, *command: object) -> float:
    start = time.perf_counter()
    process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    elapsed = time.perf_counter() - start
    processor = usage.ru_utime + usage.ru_stime
    print(f"{title:28} {elapsed:6.1f} s, {processor:6.1f} s of CPU, {usage.ru_maxrss / 2**20:.2f} GB")
    return elapsed


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        os.environ["FHIRQA_CACHE"] = folder
        terms, table = write_inputs(Path(folder))
        ours = Path(sys.executable).with_name("qa"), "map", terms, "--loinc", table, "--json"
        measure("qa map, first run", *ours)
        cached = measure("qa map, index cached", *ours)
        peer = measure("sentence-transformers", sys.executable, "-c", PEER, terms, CODES)
        print(f"{peer / cached:.1f} times as fast")


if __name__ == "__main__":
    main()
