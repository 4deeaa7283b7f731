"""Extraction with context, beside medspaCy: python -m benchmarks.extraction_speed SHARED [--peer PYTHON] [--step N]

Both get the same 20,000 terms. We are also timed with the whole default vocabulary. Times are of one core, from the
first note on, so that they include filling the caches. `--peer` is an interpreter that has medspaCy.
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
start = time.process_time()
mentions = sum(len(document.ents) for document in nlp.pipe(notes))
print(json.dumps([time.process_time() - start, mentions]))
"""
_OWN = """
import json, sys, time
from fhirqa import Extractor
notes, _ = json.load(open(sys.argv[1]))
extractor, start = Extractor.load(sys.argv[2:]), time.process_time()
mentions = sum(len(extractor.extract(note)) for note in notes)
print(json.dumps([time.process_time() - start, mentions]))
"""


def main(given, folder):
    with gzip.open(given.shared / "data" / "notes" / "clinical-notes" / "curated.jsonl.gz") as file:
        texts = [json.loads(line)["text"] for line in file][:: given.step]
    names = (short_name(name).lower() for one in default_senses() for name in one.names)
    terms = list(dict.fromkeys(name for name in names if len(name) > 3 and name.count(" ") < 4))[:20_000]
    with (table := folder / "terms.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("system", "code", "term"), *(("s", n, term) for n, term in enumerate(terms))])
    (data := folder / "input.json").write_text(json.dumps([texts, terms]))
    runs = {"medspaCy": [given.peer, "-c", _PEER, data]} if given.peer else {}
    runs["fhirqa, the same terms"] = [sys.executable, "-c", _OWN, data, table]
    runs["fhirqa, the default vocabulary"] = [sys.executable, "-c", _OWN, data]
    first = None
    for name, command in runs.items():
        seconds, mentions = json.loads(subprocess.check_output(command, stderr=subprocess.DEVNULL).splitlines()[-1])
        first, rate = first or seconds, sum(map(len, texts)) / seconds
        print(f"{name}: {rate:,.0f} characters a second, {mentions:,} mentions, {first / seconds:.1f} times the first")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", type=Path)
    parser.add_argument("--peer")
    parser.add_argument("--step", type=int, default=1, help="Take every Nth note.")
    with tempfile.TemporaryDirectory() as scratch:
        main(parser.parse_args(), Path(scratch))
