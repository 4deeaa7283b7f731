"""Accuracy and calibration of `qa map`: python benchmarks/mapping.py [--part held-out|development|all]"""

import argparse
import random
import tempfile
from dataclasses import replace
from pathlib import Path

import mapping_sets as sets
import numpy as np

from fhirqa.mapper.loinc.index import LoincIndex
from fhirqa.mapper.loinc.lexicon import stems
from fhirqa.mapper.mapper import Mapper, Method
from fhirqa.mapper.results import Suggestion
from fhirqa.mapper.terms import Example
from fhirqa.normalizer.cache import digest

FOLDS = 10


def cross_validated(
    mapper: Mapper, everything: list[Example], tested: list[Example], by_name: bool
) -> list[Suggestion]:
    """`by_name` keeps the rows of one name in one fold, so that no term meets itself under another modality."""

    def fold(one: Example) -> int:
        return int(digest(str(stems(one.term.name) if by_name else one).encode()), 16) % FOLDS

    found = {}
    for part in range(FOLDS):
        own = [one for one in tested if fold(one) == part]
        taught = replace(mapper, examples=[one for one in everything if fold(one) != part])
        found.update(zip(own, taught.suggest([one.term for one in own]), strict=True))
    return [found[one] for one in tested]


def report(title: str, gold: list[Example], found: list[Suggestion], is_calibrated: bool = True) -> None:
    codes = [[candidate.code for candidate in one.candidates] for one in found]
    first, five = (np.array([one.loinc in own[:top] for one, own in zip(gold, codes, strict=True)]) for top in (1, 5))
    scores = np.array([one.candidates[0].score if one.candidates else 0 for one in found])
    error = np.abs(np.bincount((scores * 5).clip(max=4).astype(int), scores - first)).sum() / len(gold)
    sure = scores >= 0.9
    calibration = f"calibration error {error:.2f}, right at 0.9 or more {first[sure].sum()}/{sure.sum()}"
    print(
        f"{title:54} n={len(gold):4} top 1 {first.mean():5.1%} top 5 {five.mean():5.1%} "
        f"unmapped {np.mean([one.is_unmapped for one in found]):3.0%} {calibration if is_calibrated else ''}"
    )


def report_catalogue(rows: list[Example]) -> None:
    """Accuracy counts the rows whose code is in the table. Scores are judged on all rows."""
    index, chance = LoincIndex.open(sets.LABORATORY), random.Random(0)
    gold = [one for one in rows if index.get(one.loinc)]
    mapper, terms = Mapper(index), [one.term for one in gold]
    report("Catalogue", gold, mapper.suggest(terms))
    report("  without panels", gold, mapper.suggest([replace(term, panel="") for term in terms]))
    report("  words", gold, mapper.suggest(terms, Method.WORDS), is_calibrated=False)
    used = sorted({one.loinc for one in gold})
    tables = {
        "the table as it is": index,
        "less an eighth of their codes": sets.without(set(chance.sample(used, len(used) // 8))),
        "less half of all codes": sets.without(
            {one for one in index.shelves["laboratory"].codes if chance.random() < 0.5}
        ),
    }
    for title, own in tables.items():
        missing = np.mean([not own.get(one.loinc) for one in rows])
        report(f"  all rows, {title}: {missing:.0%} missing", rows, Mapper(own).suggest([one.term for one in rows]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", choices=("held-out", "development", "all"), default="held-out")
    part = parser.parse_args().part

    def is_in_part(is_held_out: bool) -> bool:
        return part == "all" or is_held_out == (part == "held-out")

    report_catalogue([one for one in sets.catalogue() if is_in_part(sets.is_panel_held_out(one.term.panel))])
    with tempfile.TemporaryDirectory() as folder:
        labelled = {
            "MIDRC": sets.midrc(),
            "MIMIC-III, own codes": sets.mimic3(Path(folder)),
            "MIMIC-IV": sets.mimic4(),
            "MIMIC-IV, names and units": sets.mimic4(with_specimen=False),
            "LOINC's short names": sets.short_names(),
        }
    for name, one in labelled.items():
        gold = [own for own in one.examples if is_in_part(sets.is_held_out(own.term.name))]
        mapper, terms = Mapper(one.index), [own.term for own in gold]
        report(name, gold, mapper.suggest(terms))
        report("  without embeddings", gold, replace(mapper, encoder=None).suggest(terms))
        report("  words", gold, mapper.suggest(terms, Method.WORDS), is_calibrated=False)
        if name in ("MIDRC", "MIMIC-IV"):
            known = gold if part == "development" else one.examples
            report("  with examples, folds by name", gold, cross_validated(mapper, known, gold, by_name=True))
        if name == "MIDRC":
            report("  with examples, folds by row", gold, cross_validated(mapper, known, gold, by_name=False))
    for name, (index, terms) in sets.unmappable().items():
        own = [term for term in terms if is_in_part(sets.is_held_out(term.name))]
        print(
            f"{name:54} n={len(own):4} unmapped {np.mean([one.is_unmapped for one in Mapper(index).suggest(own)]):.0%}"
        )


if __name__ == "__main__":
    main()
