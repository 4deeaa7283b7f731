"""The trained normalisers on AskAPatient: python -m benchmarks.normalizers [hybrid|cnn|rnn]... [--folds N]

Settings were chosen on the validation file of fold 0 (--tune). The figures are for the folds' test files.
"""

import argparse
import gzip
from time import perf_counter

from benchmarks.accuracy import share
from benchmarks.quehry import DATA
from fhirqa.normalizer.linking.catalogue import Entry
from fhirqa.normalizer.models.encoder import load_encoder
from fhirqa.normalizer.models.inventory import Inventory, plain
from fhirqa.normalizer.models.trained import NORMALIZERS, Settings, normalizer_for
from fhirqa.records.model.concept import Concept

EPOCHS = 12


def rows(fold, part):
    """Each with its code, the code's name and the phrase."""
    text = gzip.decompress((DATA / "terms" / "askapatient" / f"AskAPatient.fold-{fold}.{part}.txt.gz").read_bytes())
    return [line.split("\t") for line in text.decode("latin-1").split("\n") if line.strip()]


def main():
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("normalizers", nargs="*", default=NORMALIZERS)
    options.add_argument("--folds", type=int, default=10)
    options.add_argument("--pretrained", action="store_true")
    options.add_argument("--tune", action="store_true")
    given = options.parse_args()
    names = {code: name for code, name, _ in rows(0, "train")}
    inventory = Inventory((code, Entry(Concept((code,), (name,)), "condition"), 0) for code, name in names.items())
    for name in given.normalizers:
        started, results = perf_counter(), []
        for fold in range(1 if given.tune else given.folds):
            pairs = [(phrase, code) for code, _, phrase in rows(fold, "train")]
            tests, seen = rows(fold, "validation" if given.tune else "test"), {plain(phrase) for phrase, _ in pairs}
            normalizer = normalizer_for(Settings(name, given.pretrained, EPOCHS), inventory, pairs, load_encoder())
            guesses = normalizer.best([phrase for _, _, phrase in tests])
            results += [(guess == row[0], plain(row[2]) in seen) for guess, row in zip(guesses, tests, strict=True)]
        unseen = [right for right, is_seen in results if not is_seen]
        overall = share(sum(right for right, _ in results), len(results))
        print(f"{name}: {overall}; unseen phrases {share(sum(unseen), len(unseen))}; {perf_counter() - started:.0f} s")


if __name__ == "__main__":
    main()
