"""Names as reference laboratories write them."""

import csv
from dataclasses import replace
from pathlib import Path

import pytest

from fhirqa.mapper.loinc.index import LoincIndex
from fhirqa.mapper.loinc.table import PARTS, Entry, Loinc
from fhirqa.mapper.mapper import Mapper
from fhirqa.mapper.terms import Example, Term

HERE = Path(__file__).parent
NAMES = (HERE / "catalogue_loinc.txt").read_text().splitlines()[1:]
TRAPS = [
    Term(row["name"], units=row["units"]) for row in csv.DictReader((HERE / "lab_terms.csv").read_text().splitlines())
]
RIGHT = [
    "Apolipoprotein B/Apolipoprotein A-I",
    "Virus identified",
    "Bacteria identified in Ear",
    "Aspergillus fumigatus DNA",
    "Creatine [",
    "Kiwifruit IgE",
    "Insulin [Units/volume] in Serum or Plasma --2 hours",
]
SIBLINGS = [
    (Term("Epitestosterone"), "Epitestosterone"),
    (Term("Insulin #5"), "Insulin [Units/volume] in Serum or Plasma --5th"),
]


def mapper_of(names):
    parts = dict.fromkeys(PARTS, "")
    entries = [Entry(Loinc(f"{at}-0", name), parts, "", 0) for at, name in enumerate(names, 1)]
    return Mapper(LoincIndex.of(entries), encoder=None)


@pytest.fixture(scope="module")
def whole():
    return mapper_of(NAMES)


@pytest.mark.parametrize(("term", "right"), [*zip(TRAPS, RIGHT, strict=True), *SIBLINGS])
def test_the_right_code_or_none(whole, term, right):
    assert whole.suggest([term])[0].best.name.startswith(right)
    (without,) = mapper_of([name for name in NAMES if not name.startswith(right)]).suggest([term])
    assert without.is_unmapped


@pytest.mark.parametrize(
    ("name", "units", "panel", "right"),
    [
        ("Creatinine", "mg/dL", "", "Creatinine [Mass/volume] in Serum"),
        ("Creatinine", "mg/dL", "Nickel, Random Urine", "Creatinine [Mass/volume] in Urine"),
        ("Creatinine, U", "mg/dL", "Calcium, 24-Hr Ur", "Creatinine [Mass/volume] in 24 hour Urine"),
        ("Creatinine, Serum", "mg/dL", "Clearance, 24 Hr Urine", "Creatinine [Mass/volume] in Serum"),
        ("Giardia lamblia", "", "GI Panel by PCR", "Giardia lamblia DNA"),
        ("Giardia lamblia", "", "Parasite Antigens, EIA", "Giardia lamblia Ag"),
        ("IgG", "IV", "Mumps Antibodies", "Mumps virus IgG"),
        ("Result", "kU/L", "Peanut IgE", "Peanut IgE"),
        ("IgG P41 Ab", "", "Lyme Western Blot", "Borrelia burgdorferi 41kD"),
        ("Rifampin", "", "AFB Susceptibility", "Rifampin [Susceptibility]"),
        ("Desmethyldoxepin", "ng/mL", "Doxepin and Metabolite", "Nordoxepin"),
        ("Opiates", "ng/mL", "Drug Screen w/Conf, Ur", "Opiates [Presence] in Urine"),
        ("Opiates", "", "Drug Screen with Reflex to Confirmation, Meconium", "Opiates [Presence] in Meconium"),
        ("Opiates Scr, Ur", "ng/mL", "", "Opiates [Presence] in Urine"),
        ("Codeine, Qual, Urine", "ng/mL", "", "Codeine [Presence]"),
        ("Codeine, Urn, Quant", "ng/mL", "Opiates Screen, Urine", "Codeine [Mass/volume] in Urine"),
        ("Magnesium, RBC", "mg/dL", "", "Magnesium [Mass/volume] in Red"),
        ("F013-IgE Peanut", "kU/L", "", "Peanut IgE"),
        ("PEANUT (F13) IGE", "kU/L", "", "Peanut IgE"),
        ("Immunoglobulin E, Total", "kU/L", "Peanut Allergy Panel", "IgE ["),
        ("Culture, Urine", "", "", "Bacteria identified in Urine"),
    ],
)
def test_names_units_and_panels(whole, name, units, panel, right):
    assert whole.suggest([Term(name, units=units, panel=panel)])[0].candidates[0].name.startswith(right)


@pytest.mark.parametrize(
    ("name", "panel", "kind", "right"),
    [
        ("Source:", "Giardia PCR", "a specimen's source", "Specimen source"),
        ("Aspergillus Source", "", "a specimen's source", "Specimen source"),
        ("Comments", "Testosterone", "a comment", "Service comment"),
        ("Reviewed By", "Insulin", "a signature", "Pathologist review"),
        ("Interpretation", "Protein Electrophoresis, Serum", "an interpretation", "Protein Fractions"),
        ("PDF", "Creatinine", "a copy of the report", None),
    ],
)
def test_rows_that_are_no_test(whole, name, panel, kind, right):
    (found,) = whole.suggest([Term(name, units="", panel=panel)])
    assert found.to_json()["not_a_test"] == kind
    assert found.best.name.startswith(right) if right else found.is_unmapped


def test_a_row_with_units_is_a_test(whole):
    assert not whole.suggest([Term("Magnesium (see note)", units="mg/dL")])[0].not_a_test


def test_a_code_that_is_only_the_nearest_is_not_sure(whole):
    exact, near = whole.suggest([Term("Peanut IgE", units="kU/L"), Term("Testosterone, Urine", units="ng/mL")])
    assert exact.best.score > 0.85 and near.candidates[0].score < 0.2


def test_repeated_rows_keep_their_own_codes(whole):
    terms = [Term("Insulin", code) for code in "12"]
    assert [one.term for one in whole.suggest(terms)] == terms


def test_an_approval_holds_for_its_own_panel_or_code(whole):
    mumps, rubella = (Term("IgG", units="IV", panel=f"{germ} Antibodies") for germ in ("Mumps", "Rubella"))
    taught = replace(
        whole, examples=[Example(mumps, whole.suggest([mumps])[0].best.code), Example(Term("Q", "7"), "8-0")]
    )
    same, other, coded = taught.suggest([mumps, rubella, Term("Q", "7", panel="Urine Screen")])
    assert same.best.reason.startswith("approved for this term") and coded.best.code == "8-0"
    assert other.candidates[0].name.startswith("Rubella")
