import json
from dataclasses import astuple
from pathlib import Path

import pytest

from benchmarks import convert_dump, quehry
from fhirqa import DataError, Dataset, open_data
from fhirqa.corpus.annotations import Annotation, Mention
from fhirqa.corpus.files import read_corpus, write_corpus
from fhirqa.qa.training.annotating import completed
from fhirqa.qa.training.checks import checked
from fhirqa.records.demo import DEMO_NOW
from fhirqa.web.annotate.reviews import state_of

A1C = "Observation/demo-1-observation-75"
LINE = {"question": "Highest [A1c] in the past 2 years?", "simple_form": "max(lambda(concept ^ time_within))"}
LINE |= {"patient": "demo-1", "answer": [A1C], "asked_at": DEMO_NOW}
FIRST_A1C = "Observation/demo-1-observation-5"
SINCE = "{}(λx.has_concept(x, loinc|4548-4) ^ time_within(x, '{}'))"
TWO_TESTS = {"question": "Last [cholesterol]?", "simple_form": "latest(lambda(concept))"}
TWO_TESTS["answer"] = ["Observation/demo-1-observation-99", "Observation/demo-1-observation-100"]
RELEASED = Path(__file__).parent / "format_1" / "annotations.jsonl"  # saved by the first release's pages


def test_brackets_take_their_code_from_the_answer():
    whole = completed(Annotation.from_json(LINE | {"answer": [A1C.partition("/")[2]]}), open_data())
    assert (whole.question, whole.kind, whole.answer) == ("Highest A1c in the past 2 years?", "observation", (A1C,))
    assert whole.concepts == (Mention(8, 11, "loinc|4548-4", "Hemoglobin A1c/Hemoglobin.total in Blood"),)
    assert [(whole.question[one.start : one.end], one.role) for one in whole.tags] == [("in the past 2 years", "time")]
    assert (
        whole.form
        == "max(λx.has_concept(x, loinc|4548-4) ^ of_kind(x, observation) ^ time_within(x, 'in the past 2 years'))"
    )


@pytest.mark.parametrize("suffix", [".jsonl", ".csv", ".xml"])
def test_round_trip(tmp_path, suffix):
    data = open_data()
    line = LINE | {"question": '=Highest, "[A1c]" <b> in the past 2 years?', "author": "model", "seconds": 4}
    original = completed(Annotation.from_json(line), data)
    write_corpus(tmp_path / f"corpus{suffix}", [original])
    (again,) = (completed(one, data) for one in read_corpus(tmp_path / f"corpus{suffix}"))
    assert (again.bracketed, again.concepts, again.form, again.answer) == (
        original.bracketed,
        original.concepts,
        original.form,
        original.answer,
    )
    assert (again == original) is (suffix == ".jsonl")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("{", "not valid JSON"),
        ("[]", "not a JSON object"),
        (LINE | {"version": 2}, "corpus format 2"),
        (LINE | {"question": "A1c]"}, "brackets do not pair up"),
        (LINE | {"answer": A1C}, '"answer" must be a list'),
        (LINE | {"concepts": [{"start": 3, "end": 999}]}, "inside the question"),
        (LINE | {"concepts": [{"start": "three", "end": 4}]}, '"concepts.0.start" must be a whole number'),
        (LINE | {"tags": [{"start": 3, "end": 4}]}, '"tags.0.role" is missing'),
        (LINE | {"author": 4}, '"author" must be text'),
        (LINE | {"Patient": "x"}, 'must be written "patient"'),
        ({"question": "[A1c]"}, '"simple_form"'),
        (LINE | {"simple_form": "maximum(lambda(concept))"}, "unknown operator maximum"),
        (LINE | {"patient": "nobody"}, "no patient 'nobody'"),
    ],
)
def test_a_bad_line_is_named(tmp_path, line, cause):
    (file := tmp_path / "c.jsonl").write_text(
        f"{json.dumps(LINE)}\n\n{line if isinstance(line, str) else json.dumps(line)}\n"
    )
    with pytest.raises(DataError, match=f"c.jsonl, line 3: .*{cause}"):
        [completed(one, open_data()) for one in read_corpus(file)]


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ({}, None),
        ({"answer": []}, "no resource is chosen"),
        ({"question": "Highest A1c in the past 2 years?"}, "no concept is marked"),
        ({"simple_form": "max(lambda(concept)"}, "the form ends too soon"),
        ({"simple_form": "min(lambda(concept ^ time_within))"}, "the form gives what the answer lacks: Hemoglobin A1c"),
        ({"answer": [A1C, "Observation/none"]}, "not among this patient's records: Observation/none"),
        ({"question": "Highest [A1c]?"}, "the form has a condition"),
        ({"answer": [A1C, FIRST_A1C]}, "the form does not give: Hemoglobin A1c"),
        ({"answer": "no record"}, "the form finds a record"),
        ({"answer": "No record.", "question": "Highest [troponin] in the past 2 years?"}, None),
        ({"answer": "no record", "question": "Highest [A1c] in 1990?"}, None),
        ({"question": "Highest [A1c] in 1990?"}, "the form finds no record"),
        ({"answer": "cannot be answered", "simple_form": ""}, None),
        ({"answer": "cannot be answered"}, "a question that cannot be answered has no form"),
        ({"form": SINCE.format("max", "past 3 years")}, "the question says in the past 2 years"),
        ({"form": SINCE.format("max", "past 24 months")}, None),
        ({"form": SINCE.format("max", "past 2 years"), "simple_form": "latest(lambda(concept))"}, "the simple form"),
        ({"corrected_roles": [{"start": 0, "end": 7, "role": "biggest"}]}, "unknown role 'biggest'"),
        (TWO_TESTS, "it asks for one result"),
    ],
)
def test_the_four_checks(change, problem):
    found = checked(Annotation.from_json(LINE | change), open_data()).problems
    assert [one[: len(problem or "")] for one in found] == ([problem] if problem else [])


@pytest.mark.parametrize("suffix", [".jsonl", ".csv", ".xml"])
def test_an_answer_without_resources_is_kept_in_every_format(tmp_path, suffix):
    lines = [LINE | {"answer": "no record"}, {"question": "Is it covered?", "answer": "cannot be answered"}]
    write_corpus(tmp_path / f"corpus{suffix}", map(Annotation.from_json, lines))
    found = [(one.answer_kind, one.answer) for one in read_corpus(tmp_path / f"corpus{suffix}")]
    assert found == [("no record", ()), ("cannot be answered", ())]


def test_each_concept_gets_its_own_code():
    line = {"question": "Her last [LDL] and [A1c]?", "patient": "demo-1", "simple_form": "lambda(concept)"}
    line["answer"] = [A1C, "Observation/demo-1-observation-100"]
    whole = completed(Annotation.from_json(line), open_data())
    assert [one.code for one in whole.concepts] == ["loinc|18262-6", "loinc|4548-4"]


def test_a_released_corpus_opens_whole_and_its_wrong_labels_are_named(tmp_path):
    annotations = read_corpus(RELEASED)
    write_corpus(tmp_path / "again.jsonl", annotations)
    before, after = (
        list(map(json.loads, one.read_bytes().splitlines())) for one in (RELEASED, tmp_path / "again.jsonl")
    )
    assert before == after and annotations[0].extra == {"ward": 7, "answer_kind": "mine", "extra": [1], "roles": "x"}
    assert [str(state_of(one)) for one in annotations[:4]] == ["unreviewed", "agreed", "disputed", "agreed"]
    found = [checked(one, open_data()).mismatch for one in annotations[1:]]
    assert found[:4] == ["", "", "", '"metformin" has the code of "A1c".'] and "the form has 6 %" in found[4]


def test_the_published_dump_converts_to_the_same_charts(shared):
    converted = Dataset.from_resources(convert_dump.resources(shared / "data/questions/quehry/mongo_fhir_dump.tar.gz"))
    given = open_data(quehry.RECORDS)
    assert converted.patients == given.patients
    for patient in given.patients[::10]:
        assert list(map(astuple, converted.chart(patient.id).events)) == list(
            map(astuple, given.chart(patient.id).events)
        )


def test_a_date_that_a_spreadsheet_rewrote_is_named_with_its_line(tmp_path):
    (path := tmp_path / "c.csv").write_text("question,form,asked_at\nAny [fever]?,delta(lambda(concept)),03/04/2025\n")
    with pytest.raises(DataError, match="line 2: cannot read the time '03/04/2025'"):
        read_corpus(path)
