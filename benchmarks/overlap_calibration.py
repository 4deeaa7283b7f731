"""The package's own thresholds: python -m benchmarks.overlap_calibration [--encoder NAME] [--method METHOD]

Pairs are drawn from the demo patients, and from their notes set against random ICD codes, which gives the near misses
that a true record lacks. overlap_labels.csv holds their labels (model-labelled). Pairs without one are listed.
Nearly all of the time goes to encoding some 4,000 codes one by one, so a run is for one encoder.
"""

import argparse
import csv
import json
import re
import tempfile
from dataclasses import replace
from pathlib import Path
from random import Random
from typing import get_args

from benchmarks.overlap import coded_patient
from fhirqa.normalizer.models.encoder import DEFAULT_ENCODER
from fhirqa.normalizer.vocabulary.default import default_senses
from fhirqa.overlap.matching.similarities import Method
from fhirqa.overlap.matching.thresholds import SHIPPED
from fhirqa.overlap.study.calibration import calibrate
from fhirqa.overlap.study.measuring import OverlapOptions, sample_pairs
from fhirqa.package_data import read_toml
from fhirqa.records.demo import demo_resources

LABELS = Path(__file__).with_name("overlap_labels.csv")
_VALUE = re.compile(r" <?\d[\d.]*( ?(%|\S*[/°]\S*|\w{2,4}))?$")


def key_of(*names):
    """A label holds whatever a measurement's value."""
    return tuple(sorted(_VALUE.sub("", name) for name in names))


def resources():
    random = Random(0)
    codes = [(one.code, one.name) for one in default_senses() if one.system == "icd10" and len(one.code) == 5]
    yield from demo_resources()
    for patient, notes in read_toml("records/data/demo_notes.toml").items():
        for day, text in notes.items():
            yield from coded_patient(f"{patient}-{day}", text, random.sample(codes, 150))


def labelled(pairs):
    with LABELS.open(encoding="utf-8", newline="") as file:
        labels = {(row["one"], row["other"]): row["similar"] == "yes" for row in csv.DictReader(file)}
    return [replace(one, similar=labels.get(key_of(one.concept, one.best_match))) for one in pairs]


def ship(pairs):
    own = replace(calibrate(pairs), origin=f"from {len(pairs)} model-labelled pairs of made-up records")
    right = sum((one.similarity >= own.threshold) == one.similar for one in pairs) / len(pairs)
    print(f"{own.encoder}, {own.method}: {own.threshold}, right on {right:.0%} of {len(pairs)}")
    path = Path(__file__).parents[1] / "fhirqa" / SHIPPED / f"{own.encoder.rpartition('/')[2]}.{own.method}.json"
    own.write(path)
    path.chmod(0o644)


def main(encoder, methods):
    with tempfile.TemporaryDirectory() as folder:
        (data := Path(folder, "data.json")).write_text(json.dumps(list(resources())))
        # One process, since each further one would encode the same names again.
        options = (OverlapOptions(encoder=encoder, method=method, jobs=1) for method in methods)
        samples = [labelled(sample_pairs(data, options=one)) for one in options]
    unlabelled = {key_of(one.concept, one.best_match) for pairs in samples for one in pairs if one.similar is None}
    for pair in sorted(unlabelled):
        print(json.dumps(pair))
    if unlabelled:
        raise SystemExit(f"Label these {len(unlabelled)} pairs in {LABELS.name} first.")
    for pairs in samples:
        ship(pairs)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--encoder", default=DEFAULT_ENCODER)
    parser.add_argument("--method", choices=get_args(Method))
    given = parser.parse_args()
    main(given.encoder, [given.method] if given.method else get_args(Method))
