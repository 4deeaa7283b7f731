"""Accuracy of `qa extract`: python -m benchmarks.overlap_extraction SHARED [--part dev|held-out] [--errors]

Each data set is halved by a hash. Rules were written with the dev half in view, and figures are for the other.
"""

import argparse
import csv
import re
import tempfile
from collections import Counter
from hashlib import sha256
from pathlib import Path

from fhirqa.notes.extraction import Extractor


def part_of(key):
    return "held-out" if sha256(key.encode()).digest()[0] % 2 else "dev"


def show(name, counts):
    right, extra, missed = counts[True, True], counts[False, True], counts[True, False]
    precision, recall = right / max(right + extra, 1), right / max(right + missed, 1)
    f1 = 2 * right / max(2 * right + extra + missed, 1)
    print(f"{name}: F1 {f1:.3f}, precision {precision:.3f}, recall {recall:.3f}, of {right + missed}")


def negex(data, part, errors):
    extractor, counts, unplaced = Extractor.load(), {"negated": Counter(), "historical": Counter()}, 0
    in_sentences = Counter()
    for line in (data / "negex" / "annotations.tsv").read_text(encoding="utf-8").splitlines():
        _, _, phrase, sentence, negation, time, _ = line.split("\t")
        if part_of(" ".join(sentence.lower().split())) != part:
            continue
        pattern = r"\s+".join(map(re.escape, phrase.upper().split()))
        if not (match := re.search(pattern, sentence) or re.search(pattern, sentence, re.IGNORECASE)):
            unplaced += 1
            continue
        found = extractor.extract(sentence.lower(), [match.span()])[0].to_json()
        for name, truth in (("negated", negation == "Negated"), ("historical", time == "Historical")):
            counts[name][truth, found[name]] += 1
            if errors and truth != found[name]:
                print(name, truth, found["cues"], sentence[max(match.start() - 130, 0) : match.end() + 50])
        if len(sentence.strip(" .")) > len(match[0]) + 3:
            in_sentences[time == "Historical", found["historical"]] += 1
    for name, own in counts.items():
        show(f"NegEx kit, {name}", own)
    show("  historical, where the sentence is more than the phrase", in_sentences)
    print(f"  {unplaced} phrases are not in their sentence")


def medic_vocabulary(data, folder):
    """The vocabulary as a plain table, and each alternative id's concept."""
    same = {}
    with (folder / "medic.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerow(["system", "code", "term"])
        for line in (data / "ncbi-disease" / "medic_06Jul2012.txt").read_text(encoding="utf-8").splitlines():
            ids, names = (half.split("|") for half in line.split("||"))
            same |= dict.fromkeys(ids[1:], ids[0]) | {ids[0]: ids[0]}
            csv.writer(file).writerows(("medic", ids[0], name) for name in names)
    return folder / "medic.csv", same


def ncbi(data, part, errors):
    with tempfile.TemporaryDirectory() as folder:
        path, same = medic_vocabulary(data, Path(folder))
        extractor = Extractor.load([path])
    counts, wrong = Counter(), Counter()
    for file in sorted((data / "ncbi-disease").glob("NCBI*_corpus.txt")):
        for block in file.read_text(encoding="utf-8").strip().split("\n\n"):
            title, abstract, *rows = block.strip().splitlines()
            if part_of(title.partition("|")[0]) != part:
                continue
            text = " ".join(line.split("|", 2)[2] for line in (title, abstract))
            gold = {}
            for cells in (row.split("\t") for row in rows):
                for code in re.split(r"[|+]", cells[5]):
                    code = code.strip().rpartition(":")[2]
                    gold.setdefault(same.get(code, code), cells[3])
            found = {one.sense.code: text[one.start : one.end] for one in reversed(extractor.extract(text))}
            for code in gold | found:
                counts[code in gold, code in found] += 1
                if (code in gold) != (code in found):
                    wrong["missed" if code in gold else "extra", code, (gold | found)[code].lower()] += 1
    for key, count in wrong.most_common(170 * errors):
        print(count, *key)
    show("NCBI disease, concepts per abstract", counts)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", type=Path)
    parser.add_argument("--part", choices=["dev", "held-out"], default="held-out")
    parser.add_argument("--errors", action="store_true")
    given = parser.parse_args()
    for benchmark in (negex, ncbi):
        benchmark(given.shared / "data" / "notes", given.part, given.errors)
