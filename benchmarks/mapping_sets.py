"""The labelled sets that `qa map` is measured on, read from the third-party data beside the repository."""

import csv
import hashlib
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from fhirqa.files.reading import read_bytes
from fhirqa.files.tables import read_table
from fhirqa.mapper.loinc.index import LoincIndex
from fhirqa.mapper.loinc.table import read_entries
from fhirqa.mapper.terms import Example, Term

TERMS = Path(__file__).resolve().parents[2] / "shared" / "data" / "terms"
IMAGING, LABORATORY = TERMS / "loinc" / "loinc_rad_card.csv.gz", TERMS / "loinc" / "loinc_lab_names.csv.gz"


@dataclass
class Labelled:
    index: LoincIndex
    examples: list[Example]


def is_held_out(name: str) -> bool:
    """A third of the names. No rule was written with these in view."""
    return _hashed(name)[0] % 3 == 0


def is_panel_held_out(panel: str) -> bool:
    """A sixth of a catalogue's panels: half of the third, whose other half was read."""
    return is_held_out(panel) and _hashed(panel)[1] % 2 == 1


def _hashed(name: str) -> bytes:
    return hashlib.sha256(" ".join(name.lower().split()).encode()).digest()


def rows(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8", errors="replace", newline="") as file:
        return list(csv.DictReader(file))


def within(table: Path, examples: list[Example]) -> Labelled:
    index = LoincIndex.open(table)
    return Labelled(index, [one for one in examples if index.get(one.loinc)])


def midrc() -> Labelled:
    found = rows(TERMS / "midrc" / "study_descriptions.csv")
    return within(IMAGING, [Example(Term(row["description"], modality=row["modality"]), row["loinc"]) for row in found])


def mimic3(folder: Path) -> Labelled:
    """Name and fluid, among the codes that the set itself uses."""
    found = rows(TERMS / "mimic-labs" / "D_LABITEMS.csv")
    used = {row["loinc_code"] for row in found}
    table = read_table(LABORATORY, {"code": ["LOINC_NUM"], "name": ["LONG_COMMON_NAME"]})
    with (path := folder / "own.csv").open("w", encoding="utf-8", newline="") as file:
        own = [(row["code"], row["name"]) for row in table.rows if row["code"] in used]
        csv.writer(file).writerows([("LOINC_NUM", "LONG_COMMON_NAME"), *own])
    terms = [(Term(row["label"], specimen=row["fluid"], category=row["category"]), row["loinc_code"]) for row in found]
    return within(path, [Example(*pair) for pair in terms])


def mimic4(with_specimen: bool = True) -> Labelled:
    examples = []
    for row in rows(TERMS / "mimic-labs" / "d_labitems_to_loinc.csv"):
        context = {"specimen": row["fluid"], "category": row["category"]} if with_specimen else {}
        if with_specimen or (row["valueuom"] and (row["fluid"] == "Blood" or row["fluid"][:4] in row["label"])):
            examples.append(Example(Term(row["label"], units=row["valueuom"], **context), row["omop_concept_code"]))
    return within(LABORATORY, examples)


def catalogue() -> list[Example]:
    """A reference laboratory's results, whether or not the table has their codes."""
    found = rows(TERMS / "labcorp" / "results.csv")
    return [Example(Term(row["name"], units=row["units"], panel=row["panel"]), row["loinc"]) for row in found]


def without(codes: Collection[str]) -> LoincIndex:
    entries = read_entries(read_bytes(LABORATORY), LABORATORY)
    return LoincIndex.of([one for one in entries if one.loinc.code not in codes])


def short_names() -> Labelled:
    """LOINC's own abbreviations of the most used tests, against a table that does not have them."""
    found = rows(TERMS / "loinc" / "TOP_2000_COMMON_LAB_RESULTS_SI_LOINC_V1-1.CSV")
    return within(LABORATORY, [Example(Term(row["SHORTNAME"]), row["LOINC_NUM"]) for row in found if row["SHORTNAME"]])


def unmappable() -> dict[str, tuple[LoincIndex, list[Term]]]:
    """Terms that should get no code."""
    found = rows(TERMS / "mimic-labs" / "d_labitems_to_loinc.csv")
    uncoded = [
        Term(row["label"], specimen=row["fluid"], units=row["valueuom"])
        for row in found
        if not row["omop_concept_code"]
    ]
    laboratory = LoincIndex.open(LABORATORY)
    return {
        "MIMIC-IV items that its authors gave no code": (laboratory, uncoded),
        "MIDRC exams among laboratory codes": (laboratory, [one.term for one in midrc().examples]),
    }
