import pytest

from fhirqa.errors import DataError
from fhirqa.mapper.terms import Example, Term, read_examples, read_terms


def test_named_columns_come_before_the_usual_ones(file):
    path = file("t.csv", "id,Nr,Labo,Ordre,code\n1,007,Na,Ionogramme,2951-2\n")
    named = {"code_column": "nr", "panel_column": "ordre"}
    term = Term("Na", "007", panel="Ionogramme")
    assert read_terms(path, "Labo", **named) == [term]
    assert read_examples(path, "Labo", loinc_column="code", **named) == [Example(term, "2951-2")]


@pytest.mark.parametrize("header", ["Order Name,Result Name", "Test Name,Component Name", "panel,name"])
def test_the_order_is_the_panel(file, header):
    assert read_terms(file("t.csv", f"{header}\nCMP,Sodium\n")) == [Term("Sodium", panel="CMP")]


@pytest.mark.parametrize(
    ("header", "named", "message"),
    [
        ("Labo,x", {"name_column": "Labo"}, "no loinc column among 'Labo', 'x'.*--loinc-column"),
        ("name,x", {"name_column": "Labo"}, "no loinc column"),
        ("x,loinc", {"name_column": "Labo"}, "no name column.*--name-column asks for 'Labo'"),
        ("name,loinc", {"panel_column": "Ordre"}, "no panel column.*--panel-column asks for 'Ordre'"),
        ("name,loinc", {"loinc_column": "Std"}, "no loinc column.*--loinc-column asks for 'Std'"),
    ],
)
def test_the_missing_column_is_named(file, header, named, message):
    with pytest.raises(DataError, match=message):
        read_examples(file("t.csv", f"{header}\nNa,2951-2\n"), **named)


def test_a_review_sheet_keeps_its_own_headings(file):
    sheet = file("r.csv", "term,review status,loinc\nNa,approved,2951-2\n")
    assert read_examples(sheet, "Labo", code_column="Nr", loinc_column="Std") == [Example(Term("Na"), "2951-2")]


@pytest.mark.parametrize(
    "text",
    [
        "Sodium\nTest\nGlucose\n",
        "1,Sodium,mmol/L\n2,Test,\n3,Glucose,mg/dL\n",
        "Labo,Unité\nSodium,mmol/L\nTest,x\nGlucose,mg/dL\n",
        "a\nb\nc\nd\ne\n\nName\nf\n",
    ],
)
def test_a_row_is_not_taken_for_the_header(file, text):
    with pytest.raises(DataError, match=r"no name column on line 1.*looks like one of the tests"):
        read_terms(file("t.csv", text))


@pytest.mark.parametrize(
    "top", ["Our tests\n\nTest", "Our tests\nname", "Our tests\nTest,Note", "Printed,today\nTest,Units", "Test"]
)
def test_a_title_is_passed_over(file, top):
    assert [one.name for one in read_terms(file("t.csv", f"{top}\nSodium\n"))] == ["Sodium"]


def test_a_term_is_the_same_with_its_accents_saved_apart():
    assert Term("Cre\u0301atinine", "7").identity == Term("Cr\u00e9atinine", "7").identity
