"""The default vocabulary: python -m benchmarks.vocabulary SHARED icd|drugs [--part dev|held-out] [--errors]

icd     phrases that name an ICD code, asked of a chart that has only that code or one under it
drugs   drug mentions in the English texts of the Mantra corpus, and in model-labelled sentences of notes
"""

import argparse
import gzip
import json
import re
from collections import Counter, defaultdict
from hashlib import sha256
from pathlib import Path
from random import Random

from benchmarks.overlap_extraction import part_of
from fhirqa.normalizer.linking.catalogue import Catalogue, Entry
from fhirqa.normalizer.linking.understanding import is_understood
from fhirqa.normalizer.linking.verify import Phrase, Verdict
from fhirqa.normalizer.text.words import words
from fhirqa.normalizer.vocabulary import published
from fhirqa.normalizer.vocabulary.compiled import Domain
from fhirqa.normalizer.vocabulary.default import is_written
from fhirqa.normalizer.vocabulary.sources import DEFAULT_SOURCES
from fhirqa.notes.extraction import Extractor
from fhirqa.package_data import phrases, read_toml
from fhirqa.records.model.concept import Concept

DRUG_CUE = re.compile(r"(?i)\b(mg|medications?|taking|prescri\w+|started on|treated with|injected|administered)\b")
SAMPLE = 1000
DRUG_TYPES = re.compile("Pharmacologic Substance|Antibiotic|Clinical Drug")


def verdict(phrase, sense, sources):
    catalogue = Catalogue([Entry(Concept((sense.id,), (sense.name,)), "condition")], sources)
    return max((link.verdict for link in catalogue.link(Phrase(words(phrase)))), default=Verdict.UNRELATED)


def report_links(name, pairs, errors):
    found = [verdict(phrase, sense, DEFAULT_SOURCES) for phrase, sense in pairs]
    missed = [pair for pair, one in zip(pairs, found, strict=True) if one < Verdict.DOUBTFUL]
    for phrase, sense in missed[: 25 * errors]:
        print(f"  {phrase} | {sense.code} {sense.name}")
    shares = {
        "linked": sum(one > Verdict.DOUBTFUL for one in found),
        "in doubt": found.count(Verdict.DOUBTFUL),
        "unlinked": len(missed),
        "unlinked though understood": sum(is_understood(words(phrase)) for phrase, _ in missed),
        "unlinked with the terms alone": sum(verdict(*pair, None) < Verdict.DOUBTFUL for pair in pairs),
    }
    print(f"{name} ({len(pairs)}):", ", ".join(f"{what} {count / len(pairs):.1%}" for what, count in shares.items()))


def icd(given):
    random, senses = Random(0), {one.code: one for one in published.icd10_diagnoses()}
    leaves = defaultdict(list)
    for code in senses.keys() - {code[:-1].rstrip(".") for code in senses}:
        for end in range(3, len(code) + 1):
            leaves[code[:end]].append(code)

    def charted(pairs):
        own = [pair for pair in pairs if part_of(pair[0]) == given.part and leaves[pair[1]] and words(pair[0])]
        chosen = random.sample(own, min(SAMPLE, len(own)))
        return [(phrase, senses[random.choice(sorted(leaves[code]))]) for phrase, code in chosen]

    index = [(one, code) for code, own in read_toml("normalizer/data/icd_index.toml").items() for one in phrases(own)]
    included = [(one, code) for code, sense in senses.items() for one in sense.aliases[1:] if is_written(one)]
    report_links("The package's index", charted(index), given.errors)
    report_links("ICD-10-CM's inclusion terms", charted(sorted(set(included) - set(index))), given.errors)
    older = [one for one in published.icd9_diagnoses() if one.parents and one.domain is Domain.CONDITION]
    dotted = {f"icd10|{code.replace('.', '')}": code for code in senses}
    same = [(one, dotted[one.parents[0]]) for one in older if one.parents[0] in dotted]
    listed = defaultdict(list)
    for phrase, code in index:
        listed[code] += [phrase] * (part_of(phrase) == given.part)
    report_links("The index, of ICD-9 charts", [(p, one) for one, code in same for p in listed[code][:1]], given.errors)
    others = [(phrase, random.choice(list(senses.values()))) for phrase, _ in charted(index)]
    report_links("The index, of a chart with a random code", others, False)


def note_sentences(shared):
    """Sentences drawn by a hash: some with a word that goes with drugs, and some of any sort."""
    with gzip.open(shared / "data" / "notes" / "clinical-notes" / "curated.jsonl.gz") as file:
        found = {
            " ".join(one.split()) for line in file for one in re.split(r"(?<=\w\w\.)\s+", json.loads(line)["text"])
        }
    drawn = sorted((one for one in found if 30 < len(one) < 220), key=lambda one: sha256(one.encode()).digest())
    cued = [one for one in drawn if DRUG_CUE.search(one)][:150]
    return cued + [one for one in drawn if not DRUG_CUE.search(one)][:50]


def labelled_notes(shared):
    lines = Path(__file__).with_name("drug_labels.tsv").read_text().splitlines()
    labels = dict(line.split("\t") for line in lines if not line.startswith("#"))
    for number, text in enumerate(note_sentences(shared)):
        names = phrases(labels.get(str(number), ""))
        yield text, {match.span() for name in names for match in re.finditer(re.escape(name), text)}


def mantra(shared, part):
    with gzip.open(shared / "data" / "notes" / "mantra" / "mantra.jsonl.gz") as file:
        texts = [one for one in map(json.loads, file) if one["language"] == "English" and part_of(one["text"]) == part]
    for one in texts:
        notes = dict(re.findall(r"AnnotatorNotes (T\d+)\t(.*)", one["ann"]))
        spans = re.findall(r"(?m)^(T\d+)\t\S+ (\d+)(?: \d+;\d+)* (\d+)\t", one["ann"])
        yield (
            one["text"],
            {(int(start), int(end)) for key, start, end in spans if DRUG_TYPES.search(notes.get(key, ""))},
        )


def drugs(given):
    """A mention is right if it overlaps a drug."""
    extractor = Extractor.load()
    for name, texts in (("Mantra", mantra(given.shared, given.part)), ("Notes", labelled_notes(given.shared))):
        counts = Counter()
        for text, gold in texts:
            found = {(own.start, own.end) for own in extractor.extract(text) if own.sense.domain is Domain.DRUG}
            for measure, mine, theirs in (("recall", gold, found), ("precision", found, gold)):
                for start, end in mine:
                    counts[measure, is_met := any(start < last and first < end for first, last in theirs)] += 1
                    if given.errors and not is_met:
                        print(measure, text[start:end], sep="\t")
        for measure in ("recall", "precision"):
            total = counts[measure, True] + counts[measure, False]
            print(f"{name}, {measure}: {counts[measure, True] / total:.2f} of {total}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", type=Path)
    parser.add_argument("benchmark", choices=["icd", "drugs"])
    parser.add_argument("--part", choices=["dev", "held-out"], default="held-out")
    parser.add_argument("--errors", action="store_true")
    given = parser.parse_args()
    {"icd": icd, "drugs": drugs}[given.benchmark](given)
