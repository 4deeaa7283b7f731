import csv
import json
from dataclasses import replace

import pytest
from fhir.resources.R4B.conceptmap import ConceptMap
from openpyxl import load_workbook
from openpyxl.comments import Comment

from fhirqa.errors import DataError, UsageError
from fhirqa.mapper.review.exports import write_concept_map, write_omop
from fhirqa.mapper.review.sheet import ReviewRow, Status, read_review, with_new_rows, write_review
from fhirqa.mapper.terms import Example, Term, read_examples

TERMS = [Term("AST", "007", "urn:lab", units="U/L", volume=3), Term('=1+1 "é"', "008", "urn:lab", units="")]
HEADER = "name,review status,loinc\n"


@pytest.fixture
def rows(mapper):
    return [ReviewRow.of(one) for one in mapper.suggest(TERMS)]


@pytest.mark.parametrize("name", ["r.csv", "r.xlsx"])
def test_round_trip_and_edits(tmp_path, index, rows, name):
    write_review(path := tmp_path / name, rows)
    first, second = read_review(path)
    assert [replace(row, line=None) for row in (first, second)] == rows
    write_review(path, [replace(first, status=Status.APPROVED, loinc="2951-2", comment="-see\nnote"), second])
    first = read_review(path, index)[0]
    assert (first.loinc_name[:6], first.comment) == ("Sodium", "-see\nnote")
    assert read_examples(path) == [Example(TERMS[0], "2951-2")]
    with pytest.raises(UsageError, match="read it again"):
        write_review(path, [first])


def test_a_reviewers_work_is_kept(file, rows):
    path = file("r.csv", "Who;Local code;Term;Review status;LOINC;Comment\nAnn;7;ast;Unmapped;;retired\nBo;9;Gone;;;\n")
    write_review(path, with_new_rows(read_review(path), rows))
    lines = [line[:6] for line in csv.reader(path.read_text(encoding="utf-8-sig").splitlines())]
    assert lines[1:3] == [["Ann", "7", "ast", "Unmapped", "", "retired"], ["Bo", "9", "Gone", "", "", ""]]
    assert lines[3:] == [["", "008", '\'=1+1 "é"', "no match", "", ""]]


def test_a_workbook_keeps_its_notes_and_text_stays_text(tmp_path, rows):
    write_review(path := tmp_path / "r.xlsx", rows[:1])
    book = load_workbook(path)
    book.active["A2"].comment = Comment("ask the lab", "Ann")
    book.create_sheet("Minutes")["A1"] = "=1+2"
    book.save(path)
    write_review(path, with_new_rows(read_review(path), rows))
    book = load_workbook(path)
    assert (book["Review"]["A2"].comment.text, book["Minutes"]["A1"].value) == ("ask the lab", "=1+2")
    assert (book["Review"]["B3"].value, book["Review"]["B3"].data_type) == (TERMS[1].name, "s")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("AST,ok,1920-8", "the status 'ok'"),
        ("AST,approved,", "approved, but"),
        ("AST,,1/8/1920", "a date"),
        ("AST,,1-8", "not in the"),
    ],
)
def test_mistakes_are_named(file, index, line, message):
    with pytest.raises(DataError, match=f"line 2: .*{message}"):
        read_review(file("r.csv", HEADER + line), index)


def test_a_code_seen_with_two_specimens_is_not_approved_unseen(mapper):
    found = mapper.suggest([Term("Sodium", specimen=one, units="mmol/L") for one in ("Urine", "Blood | Urine")])
    assert [ReviewRow.of(one, approve_from=0.5).status for one in found] == [Status.APPROVED, Status.SUGGESTED]


def test_concept_map(tmp_path, rows):
    twice = [
        ReviewRow(Term("Na", "9", specimen=one), status, code)
        for one, status, code in (("", Status.APPROVED, "2951-2"), ("Urine", Status.SUGGESTED, "2955-3"))
    ]
    notes = write_concept_map(
        path := tmp_path / "map.json", [replace(rows[0], status=Status.APPROVED), rows[1], *twice]
    )
    resource = ConceptMap.model_validate(json.loads(path.read_text(encoding="utf-8")))
    found = [
        (one.code, target.equivalence) for group in resource.group for one in group.element for target in one.target
    ]
    assert found == [("007", "equivalent"), ("008", "unmatched"), ("9", "relatedto"), ("9", "relatedto")]
    assert sum(notes.values()) == 2


def test_omop(tmp_path, file, rows):
    concepts = file(
        "CONCEPT.csv",
        "concept_id\tvocabulary_id\tstandard_concept\tconcept_code\n11\tLOINC\tS\t1920-8\n12\tX\tS\t1920-8\n",
    )
    approved = replace(rows[0], term=Term("SGOT", "06"), status=Status.APPROVED)
    write_omop(path := tmp_path / "map.csv", [approved, rows[0]], concepts, "Lab")
    assert path.read_text().splitlines()[1:] == [
        "06,0,Lab,SGOT,11,LOINC,1970-01-01,2099-12-31,",
        "007,0,Lab,AST,0,None,1970-01-01,2099-12-31,",
    ]
    with pytest.raises(DataError, match="names no column concept_code"):
        write_omop(path, rows, file("other.csv", "a,b\n1,2\n"))


def test_rows_that_are_no_tests_are_counted(tmp_path, file, mapper):
    rows = read_review(file("r.csv", f"code,volume,{HEADER},(n),,,\n7,3,Na,approved,2951-2\nTotal,3,,,\n"))
    notes = write_concept_map(path := tmp_path / "map.json", rows)
    assert notes == {"row with neither a name nor a code, left out": 1, "row with a code and no name": 1}
    assert [one["code"] for group in json.loads(path.read_text())["group"] for one in group["element"]] == [
        "7",
        "Total",
    ]
    assert mapper.unused([row.term for row in rows]) == {"term without a name": 2}
