"""Extraction with context, beside medspaCy: python -m benchmarks.extraction_speed SHARED [--peer PYTHON] [--step N]

Both get the same 20,000 terms. We are also timed with the whole default vocabulary. Times are of one core: for all
the notes, which includes filling the caches, and for every other note once the rest have been read.
`--peer` is an interpreter that has medspaCy.
"""

import argparse
import csv
import gzip
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from fhirqa.normalizer.vocabulary.default import default_senses
from fhirqa.normalizer.vocabulary.published import short_name

_PEER = """
import json, sys, time
import medspacy, spacy
from medspacy.ner import TargetRule
notes, terms = json.load(open(sys.argv[1]))
nlp = spacy.blank("en")
nlp.add_pipe("sentencizer")
nlp.add_pipe("medspacy_target_matcher").add([TargetRule(term, "CONCEPT") for term in terms])
nlp.add_pipe("medspacy_context")
count = lambda notes: sum(len(document.ents) for document in nlp.pipe(notes))
"""
_OWN = """
import json, sys, time
from fhirqa import Extractor
notes, _ = json.load(open(sys.argv[1]))
extractor = Extractor.load(sys.argv[2:])
count = lambda notes: sum(len(extractor.extract(note)) for note in notes)
"""
_TIMING = """
start, mentions = time.process_time(), count(notes[::2])
middle, mentions = time.process_time(), mentions + count(notes[1::2])
print(json.dumps([time.process_time() - start, time.process_time() - middle, mentions]))
"""


def main(given, folder):
    with gzip.open(given.shared / "data" / "notes" / "clinical-notes" / "curated.jsonl.gz") as file:
        texts = [json.loads(line)["text"] for line in file][:: given.step]
    names = (short_name(name).lower() for one in default_senses() for name in one.names)
    terms = list(dict.fromkeys(name for name in names if len(name) > 3 and name.count(" ") < 4))[:20_000]
    with (table := folder / "terms.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("system", "code", "term"), *(("s", n, term) for n, term in enumerate(terms))])
    (data := folder / "input.json").write_text(json.dumps([texts, terms]))
    runs = {"medspaCy": [given.peer, "-c", _PEER + _TIMING, data]} if given.peer else {}
    runs["fhirqa, the same terms"] = [sys.executable, "-c", _OWN + _TIMING, data, table]
    runs["fhirqa, the default vocabulary"] = [sys.executable, "-c", _OWN + _TIMING, data]
    first = None
    for name, command in runs.items():
        *times, mentions = json.loads(subprocess.check_output(command, stderr=subprocess.DEVNULL).splitlines()[-1])
        rates = [sum(map(len, part)) / seconds for part, seconds in zip((texts, texts[1::2]), times, strict=True)]
        first = first or rates
        shown = [f"{rate:,.0f} ({rate / other:.1f} times)" for rate, other in zip(rates, first, strict=True)]
        print(f"{name}: {mentions:,} mentions; characters a second in all {shown[0]}, once running {shown[1]}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", type=Path)
    parser.add_argument("--peer")
    parser.add_argument("--step", type=int, default=1, help="Take every Nth note.")
    with tempfile.TemporaryDirectory() as scratch:
        main(parser.parse_args(), Path(scratch))
