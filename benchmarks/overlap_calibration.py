"""The package's own thresholds: python -m benchmarks.overlap_calibration

Pairs are drawn from the demo patients, and from their notes set against random ICD codes, which gives the near misses
that a true record lacks. overlap_labels.csv holds their labels (model-labelled). Pairs without one are listed.
"""

import csv
import json
import re
import tempfile
from dataclasses import replace
from pathlib import Path
from random import Random

from benchmarks.overlap import coded_patient
from fhirqa.normalizer.models.encoder import DEFAULT_ENCODER
from fhirqa.normalizer.vocabulary.default import default_senses
from fhirqa.overlap.matching.thresholds import SHIPPED
from fhirqa.overlap.study.calibration import calibrate
from fhirqa.overlap.study.measuring import OverlapOptions, sample_pairs
from fhirqa.package_data import read_toml
from fhirqa.records.demo import demo_resources

LABELS = Path(__file__).with_name("overlap_labels.csv")
ENCODERS = (DEFAULT_ENCODER, "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2")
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


def main():
    with LABELS.open(encoding="utf-8", newline="") as file:
        labels = {(row["one"], row["other"]): row["similar"] == "yes" for row in csv.DictReader(file)}
    unlabelled, chosen = set(), []
    with tempfile.TemporaryDirectory() as folder:
        (data := Path(folder, "data.json")).write_text(json.dumps(list(resources())))
        for encoder in ENCODERS:
            for method in ("verified", "paper"):
                pairs = sample_pairs(data, options=OverlapOptions(encoder=encoder, method=method))
                pairs = [replace(one, similar=labels.get(key_of(one.concept, one.best_match))) for one in pairs]
                unlabelled |= {key_of(one.concept, one.best_match) for one in pairs if one.similar is None}
                chosen.append(pairs)
    for pair in sorted(unlabelled):
        print(json.dumps(pair))
    if unlabelled:
        raise SystemExit(f"Label these {len(unlabelled)} pairs in {LABELS.name} first.")
    for pairs in chosen:
        own = calibrate(pairs)
        right = sum((one.similarity >= own.threshold) == one.similar for one in pairs) / len(pairs)
        print(f"{own.encoder}, {own.method}: {own.threshold}, right on {right:.0%} of {len(pairs)}")
        own = replace(own, origin=f"from {len(pairs)} model-labelled pairs of made-up records")
        own.write(
            path := Path(__file__).parents[1]
            / "fhirqa"
            / SHIPPED
            / f"{own.encoder.rpartition('/')[2]}.{own.method}.json"
        )
        path.chmod(0o644)


if __name__ == "__main__":
    main()
