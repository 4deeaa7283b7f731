import json
from dataclasses import replace

import pytest
from fhir.resources.R4B.conceptmap import ConceptMap
from openpyxl import Workbook, load_workbook

from fhirqa.errors import DataError, UsageError
from fhirqa.mapper.results import Candidate, Suggestion
from fhirqa.mapper.review.exports import Vocabularies, omop_export, write_concept_map
from fhirqa.mapper.review.rows import BY_SCORE_NOTE, ReviewRow, Status
from fhirqa.mapper.review.sheet import ReviewSheet, read_review
from fhirqa.mapper.review.updates import update
from fhirqa.mapper.terms import Example, Term, read_examples

TERMS = [Term("AST", "007", "urn:lab", units="U/L", volume=3), Term('=1+1 "é"', "008", "urn:lab", units="")]
HEADER = "name,review status,loinc\n"
SERUM, URINE = "2951-2", "2955-3"


def suggestion(term, code="", score=0.95):
    return Suggestion(term, (Candidate(code, f"Name of {code}", score, "why"),) if code else (), not code)


SUGGESTIONS = [suggestion(TERMS[0], "1920-8"), suggestion(TERMS[1])]


@pytest.fixture
def rows():
    return [ReviewRow.of(one) for one in SUGGESTIONS]


@pytest.fixture
def concepts(file):
    lines = ["concept_id,vocabulary_id,standard_concept,concept_code", "11,LOINC,S,1920-8", "12,X,S,1920-8"]
    return file("CONCEPT.csv", "\n".join([*lines, f"21,LOINC,S,{SERUM}", f"22,LOINC,S,{URINE}"]).replace(",", "\t"))


def add(path, suggestions, approve_from=None, index=None):
    with (sheet := ReviewSheet(path, index)).editing(may_be_new=True) as rows:
        done = update(rows, suggestions, approve_from)
        sheet.save(done.changed, done.added)
    return done.notes


def targets(path):
    resource = ConceptMap.model_validate(json.loads(path.read_text(encoding="utf-8")))
    return [(one.code, target) for group in resource.group for one in group.element for target in one.target]


@pytest.mark.parametrize("name", ["r.csv", "r.xlsx"])
def test_round_trip_and_edits(tmp_path, index, rows, name):
    add(path := tmp_path / name, SUGGESTIONS)
    with (sheet := ReviewSheet(path)).editing() as read:
        assert list(read) == rows
        sheet.save({0: replace(read[0].approved(index.get(SERUM), "Ann"), comment="-see\nnote")})
    first = read_review(path, index)[0]
    assert (first.loinc_name[:6], first.comment, first.decider, first.chance) == ("Sodium", "-see\nnote", "Ann", None)
    assert read_review(path) == list(sheet.read())
    assert read_examples(path) == [Example(TERMS[0], SERUM)]
    assert replace(first.reopened("Name of 1920-8"), comment="") == rows[0]


def test_a_reviewers_work_is_kept(file):
    above = "Lab review\n\nWho;Local code;Term;Review status;LOINC;Comment"
    path = file("r.csv", f"{above}\nAnn;7;ast;Unmapped;;retired\nBo;9;Gone;;;\n")
    add(path, SUGGESTIONS)
    assert path.read_bytes().decode("utf-8-sig") == (
        f"{above};suggested loinc;code system\nAnn;7;ast;Unmapped;;retired;;urn:lab\nBo;9;Gone;;;;none;\n"
        ';008;"\'=1+1 ""é""";no match;;;none;urn:lab\n'
    )


def test_a_workbook_has_numbers_and_its_text_stays_text(tmp_path):
    add(path := tmp_path / "r.xlsx", SUGGESTIONS[:1])
    add(path, SUGGESTIONS)
    sheet = load_workbook(path).active
    cells = {heading.value: own for heading, *own in sheet.columns}
    assert (cells["score"][0].value, cells["volume"][0].value, cells["local code"][0].value) == (0.95, 3, "007")
    assert (cells["term"][1].value, cells["term"][1].data_type) == (TERMS[1].name, "s")
    assert (cells["loinc"][1].number_format, sheet.auto_filter.ref) == ("@", sheet.dimensions)


@pytest.mark.parametrize("name", ["r.csv", "r.xlsx"])
def test_a_sheet_of_the_first_release(tmp_path, file, index, name):
    serum, urine = index.get(SERUM).name, index.get(URINE).name
    lines = [
        ["term", "volume", "review status", "loinc", "loinc name", "score", "reason", "alternatives", "comment"],
        ["Left alone", "12", "approved", SERUM, serum, "0.97", "why", "", BY_SCORE_NOTE],
        ["Code typed over", "", "approved", URINE, serum, "0.97", "why", "", f"{BY_SCORE_NOTE}; no, urine"],
        ["On the page", "", "approved", URINE, urine, "", "chosen by a reviewer", "", BY_SCORE_NOTE],
        ["Name too", "", "approved", URINE, urine, "0.97", "why", f"{URINE} {urine} (0.02)", BY_SCORE_NOTE],
    ]
    path = file(name, "\n".join(map("\t".join, lines)))
    if name.endswith("xlsx"):
        book = Workbook()
        for line in lines:
            book.active.append(line)
        book.save(path)
    before = read_review(path, index)
    assert [(row.decider, row.suggested, row.chance, row.comment) for row in before] == [
        ("its score", SERUM, 0.97, ""),
        ("a reviewer", SERUM, None, "no, urine"),
        ("a reviewer", "", None, ""),
        ("a reviewer", "", None, ""),
    ]
    write_concept_map(out := tmp_path / "map.json", before)
    assert [target.comment for _, target in targets(out)] == [BY_SCORE_NOTE, "no, urine", None, None]
    add(path, [suggestion(Term("New"))], index=index)
    assert read_review(path, index)[:4] == before
    if name.endswith("xlsx"):
        assert [load_workbook(path).active[cell].value for cell in ("B2", "F2")] == [12, 0.97]


def test_a_correction_in_a_spreadsheet_is_not_approved_by_its_score(tmp_path):
    add(path := tmp_path / "r.csv", [suggestion(Term("Na", "1"), SERUM)], approve_from=0.9)
    write_concept_map(out := tmp_path / "map.json", read_review(path))
    assert [(one.code, one.comment) for _, one in targets(out)] == [(SERUM, BY_SCORE_NOTE)]
    path.write_bytes(path.read_bytes().replace(SERUM.encode(), URINE.encode(), 1))
    assert write_concept_map(out, read_review(path)) == {"earlier approval that a reviewer has corrected": 1}
    assert [(one.code, one.comment) for _, one in targets(out)] == [(URINE, None)]


def test_approving_by_score_leaves_what_a_reviewer_has_touched():
    terms = [Term(name) for name in "abcdef"] + [Term("g", specimen="Blood | Urine")]
    rows = [ReviewRow.of(suggestion(term, SERUM, 0.99)) for term in terms]
    rows[2:6] = (
        replace(rows[2], comment="ask the lab"),
        rows[3].approved_by_score().reopened(""),
        replace(rows[4], loinc=URINE),
        rows[5].unmapped("Ann"),
    )
    terms.append(Term("h"))
    rows.append(ReviewRow.of(suggestion(terms[-1])))
    done = update(rows, [suggestion(term, SERUM, 0.5 if term.name == "b" else 0.95) for term in terms], 0.9)
    assert {at: (row.decider, row.chance) for at, row in done.changed.items()} == dict.fromkeys(
        (0, 7), ("its score", 0.95)
    )
    assert (done.added, len(done.notes)) == ([], 5)


def test_systems_and_panels_tell_rows_apart():
    there = [Term("Na", "1"), Term("K", "2", "urn:a"), Term("Source", panel="Culture")]
    new = [Term("Na", "1", "urn:b"), Term("K", "2", "urn:b"), Term("Source", panel="Cytology"), there[2]]
    done = update([ReviewRow.of(suggestion(one)) for one in there], [suggestion(one) for one in new])
    assert {at: row.term for at, row in done.changed.items()} == {0: new[0]}
    assert [row.term for row in done.added] == new[1:3]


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


def test_concept_map(tmp_path, rows):
    twice = [
        ReviewRow(Term("Na", "9", specimen=one), status, code)
        for one, status, code in (("", Status.APPROVED, "2951-2"), ("Urine", Status.SUGGESTED, "2955-3"))
    ]
    notes = write_concept_map(
        path := tmp_path / "map.json", [replace(rows[0], status=Status.APPROVED), rows[1], *twice]
    )
    found = [(code, target.equivalence) for code, target in targets(path)]
    assert found == [("007", "equivalent"), ("008", "unmatched"), ("9", "relatedto"), ("9", "relatedto")]
    assert sum(notes.values()) == 2


def test_omop(file, rows, concepts):
    approved = replace(rows[0], term=Term("SGOT", "06"), status=Status.APPROVED)
    again = replace(rows[0], term=Term("Aspartate", "06"))
    assert omop_export([again, approved, rows[0]], concepts, Vocabularies("Lab")).content.splitlines()[1:] == [
        b"06,0,Lab,SGOT,11,LOINC,1970-01-01,2099-12-31,",
        b"007,0,Lab,AST,0,None,1970-01-01,2099-12-31,",
    ]
    with pytest.raises(DataError, match="names no column concept_code"):
        omop_export(rows, file("other.csv", "a,b\n1,2\n"), Vocabularies())


def test_a_code_that_two_systems_share_has_one_target(concepts):
    rows = [ReviewRow(Term("Na", "9", uri), Status.APPROVED, code) for uri, code in (("a:", SERUM), ("b:", URINE))]
    together = omop_export(rows, concepts, Vocabularies())
    assert [(one.source, one.target) for one in together.approvals] == [("Local", "0")]
    assert any("--omop-vocabulary URI=ID" in note for note in together.notes)
    apart = omop_export(rows, concepts, Vocabularies(by_system={"b:": "B"}))
    assert [(one.source, one.target) for one in apart.approvals] == [("Local", "21"), ("B", "22")]


def test_an_export_keeps_earlier_approvals(tmp_path):
    row = ReviewRow.of(suggestion(Term("Na", "9"), SERUM))
    approved = replace(row, status=Status.APPROVED)
    write_concept_map(path := tmp_path / "map.json", [approved])
    before = path.read_bytes()
    for rows in ([], [row], [ReviewRow(row.term, Status.APPROVED, URINE)]):
        with pytest.raises(UsageError, match=f"1 approval .*'Na' as {SERUM}"):
            write_concept_map(path, rows)
    assert path.read_bytes() == before
    assert not write_concept_map(path, [replace(approved, term=Term("Na", "9", "urn:lab"))])
    assert write_concept_map(path, [], force=True) == {"earlier approval dropped": 1}


def test_rows_that_are_no_tests_are_counted(tmp_path, file, mapper):
    rows = read_review(file("r.csv", f"code,volume,{HEADER},(n),,,\n7,3,Na,approved,2951-2\nTotal,3,,,\n"))
    notes = write_concept_map(path := tmp_path / "map.json", rows)
    assert notes == {"row with neither a name nor a code, left out": 1, "row with a code and no name": 1}
    assert [one["code"] for group in json.loads(path.read_text())["group"] for one in group["element"]] == [
        "7",
        "Total",
    ]
    assert mapper.unused([row.term for row in rows]) == {"term without a name": 2}
