"""`qa overlap` on real cases, and its speed: python -m benchmarks.overlap SHARED codiesp|written|scale|against

codiesp [--part dev|held-out] [--errors]   a case's own codes found in its text, and those of another case
written                                    the coded events of smart-bulk-10 that are found in no note
scale [--patients N] [--cases N]           so many patients and ten times as many, each of so many cases
against --peer FOLDER                      the CPU time of the command and of a further patient, here and there
"""

import argparse
import csv
import gzip
import json
import subprocess
import sys
import tempfile
import time
from base64 import b64encode
from collections import Counter, defaultdict
from pathlib import Path
from random import Random

from benchmarks.overlap_extraction import part_of
from fhirqa.overlap.study.measuring import OverlapOptions, measure_overlap

_MEASURED = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss // 1024)
"""


def coded_patient(own_id, text, codes):
    """A patient with one visit, one note, and ICD-10-CM codes with their names."""
    about = {"subject": {"reference": f"Patient/{own_id}"}}
    visit = {"reference": f"Encounter/{own_id}"}
    content = [{"attachment": {"contentType": "text/plain", "data": b64encode(text.encode()).decode()}}]
    yield {"resourceType": "Patient", "id": own_id}
    yield {
        "resourceType": "DocumentReference",
        "id": own_id,
        "content": content,
        "context": {"encounter": [visit]},
    } | about
    for code, name in codes:
        coding = [{"system": "http://hl7.org/fhir/sid/icd-10-cm", "code": code, "display": name}]
        yield {
            "resourceType": "Condition",
            "id": f"{own_id}-{code}",
            "code": {"coding": coding},
            "encounter": visit,
        } | about


def _lines(path):
    with gzip.open(path) as file:
        return list(map(json.loads, file))


def _write(path, resources):
    with path.open("w") as file:
        file.writelines(json.dumps(one) + "\n" for one in resources)
    return path


def _cases(notes):
    """Each with those of its diagnosis codes that are still in ICD-10-CM."""
    import simple_icd_10_cm as icd

    codes = defaultdict(list)
    for case, code in map(str.split, (notes / "codiesp" / "trainD.tsv").read_text().splitlines()):
        if icd.is_valid_item(code := code.upper()):
            codes[case].append((code, icd.get_description(code)))
    return [(one["id"], one["text_en"], codes[one["id"]]) for one in _lines(notes / "codiesp" / "train_texts.jsonl.gz")]


def codiesp(notes, folder, given):
    cases, resources = [one for one in _cases(notes) if part_of(one[0]) == given.part], []
    for number, (_, text, codes) in enumerate(cases):
        resources += coded_patient(f"own-{number}", text, codes)
        resources += coded_patient(f"other-{number}", text, [one for one in cases[number - 1][2] if one not in codes])
    data = _write(folder / "cases.ndjson", resources)
    for name, options in {
        "default": OverlapOptions(),
        "--method paper": OverlapOptions(method="paper"),
    }.items():
        threshold = measure_overlap(data, options=options, out=folder).thresholds.threshold
        with (folder / "matches.csv").open(encoding="utf-8", newline="") as file:
            rows = [row for row in csv.DictReader(file) if row["side"] == "coded"]
        for row in rows if given.errors and name == "default" else ():
            if row["patient"].startswith("own") != (row["matched"] == "true"):
                print(*(row[key] for key in ("patient", "code", "name", "best_match_name", "similarity")), sep="\t")
        counts = Counter((row["patient"].partition("-")[0], row["matched"]) for row in rows)
        totals = Counter(whose for whose, _ in counts.elements())
        shares = (f"{whose} {counts[whose, 'true'] / total:.1%} of {total}" for whose, total in totals.items())
        print(f"{name}, at {threshold}:", ", ".join(shares))


def written(notes, folder, given):
    result = measure_overlap(notes.parent / "records" / "smart-bulk-10")
    share = result.share("coded")
    print(
        f"{share.total - share.matched} of {share.total:,}:", ", ".join(one.name for one in result.unmatched("coded"))
    )


def against(notes, folder, given):
    """Give each release a run beforehand, so that its vocabulary is compiled."""
    for name in ("smart-bulk-10", "synthea-r4-notes"):
        _show(name, *_cpu_times(notes.parent / "records" / name, given.peer))
    times = []
    for count in (given.patients, 3 * given.patients):
        times.append(_cpu_times(_write(folder / "cases.ndjson", _patients(notes, count, given.cases)), given.peer))
        _show(f"{count} patients of case reports", *times[-1])
    _show("a further one", *((many - few) / (2 * given.patients) for few, many in zip(*times, strict=True)))


def _cpu_times(data, peer):
    command = [sys.executable, "-m", "fhirqa", "overlap", "--data", data.resolve(), "--jobs", "1", "--json"]
    return [
        float(subprocess.check_output([sys.executable, "-c", _MEASURED, *command], cwd=checkout).split()[0])
        for checkout in (Path(__file__).parents[1], peer)
    ]


def _show(name, own, other):
    print(f"{name}: {own:.3g} s against {other:.3g} s, so {other / own:.1f} times as fast", flush=True)


def _patients(notes, count, cases_each):
    """Each patient is some cases with their lines shuffled, so that no two notes are the same."""
    cases, random = _cases(notes)[:100], Random(0)
    for number in range(count):
        chosen = random.sample(cases, cases_each)
        lines = [line for _, text, _ in chosen for line in text.split("\n")]
        codes = dict.fromkeys(code for _, _, own in chosen for code in own)
        yield from coded_patient(f"p{number}", "\n".join(random.sample(lines, len(lines))), codes)


def scale(notes, folder, given):
    for count in (given.patients, 10 * given.patients):
        data = _write(folder / "patients.ndjson", _patients(notes, count, given.cases))
        command = [Path(sys.executable).with_name("qa"), "overlap", "--data", data, "--out", folder / "out", "--json"]
        start = time.perf_counter()
        used, peak = subprocess.check_output([sys.executable, "-c", _MEASURED, *command], text=True).split()
        seconds = time.perf_counter() - start
        figures = json.loads((folder / "out" / "overlap.json").read_text())
        coded, written = (figures[side]["total"] / count for side in ("coded_in_text", "text_in_coded"))
        print(f"{count:,} patients, each with {coded:.0f} codes and {written:.0f} concepts in text:", end=" ")
        print(f"{seconds:.0f} s, {float(used):.0f} s of CPU, largest process {peak} MB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("shared", type=Path)
    parser.add_argument("benchmark", choices=["codiesp", "written", "scale", "against"])
    parser.add_argument("--part", choices=["dev", "held-out"], default="held-out")
    parser.add_argument("--errors", action="store_true")
    parser.add_argument("--peer")
    parser.add_argument("--patients", type=int, default=1000)
    parser.add_argument("--cases", type=int, default=1)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        globals()[arguments.benchmark](arguments.shared / "data" / "notes", Path(scratch), arguments)
