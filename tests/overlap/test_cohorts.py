import pytest

from fhirqa import PatientCohort
from fhirqa.overlap.study.cohorts import CodeCohort, may_be_question
from fhirqa.records.model.concept import Concept
from tests.overlap.builders import document, fact, run
from tests.records.builders import coded, record, text


@pytest.mark.parametrize(
    ("cohort", "name", "terms", "expected"),
    [
        ("depression", "Major depressive disorder", "condition", True),
        ("depression", "Depression screening", "procedure", False),
        ("depression", "Encounter for screening for depression", "condition", False),
        ("depression", "Depression screening negative", "observation", False),
        ("depression screening", "Depression screening", "procedure", True),
        ("influenza", "Influenza, seasonal, injectable", "immunization", False),
        ("COVID-19", "Suspected COVID-19", "condition", False),
        ("COVID-19 vaccination", "COVID-19 vaccine", "immunization", True),
        ("breast cancer", "Family history of breast cancer", "condition", False),
        ("kidney transplant", "Awaiting transplantation of kidney", "condition", False),
        ("mammography", "Screening mammography", "procedure", True),
        ("penicillin", "Penicillin V", "allergy", False),
        ("gout; metformin", "Metformin 500 MG Oral Tablet", "medication", True),
    ],
)
def test_a_phrase_takes_in_the_thing_itself(cohort, name, terms, expected):
    assert CodeCohort(cohort).has(Concept(names=(name,)), terms) == expected


def test_a_question_is_told_from_a_phrase():
    assert all(map(may_be_question, ("Which patients have asthma?", "women over 65", "asthma and gout", "A1c > 8")))
    assert not any(map(may_be_question, ("type 2 diabetes", "icd10|E11*; asthma", "44054006", "COVID-19 vaccination")))


def test_cohorts_list_their_codes(tmp_path):
    resources = [
        fact(coded("35489007", "http://snomed.info/sct", display="Depressive disorder"), of=one) for one in "ab"
    ]
    resources += [fact("Depression screening", "Procedure", "c"), document("Rash.", of="c", visit="v")]
    resources += [record("Encounter", "v", "Patient/c", reasonCode=[text("Depression screening")])]
    result, _ = run(tmp_path, resources, cohorts=["depression", PatientCohort("chosen", ("c",), undecided=2)])
    cohorts = result.to_json()["cohorts"]
    assert cohorts["depression"]["codes"] == [{"code": "snomed|35489007", "name": "Depressive disorder", "patients": 2}]
    assert [one["patients"] for one in cohorts.values()] == [2, 1]
    assert result.share("text", "visit", cohort="chosen").total == 1
    assert "2 × patient whose chart cannot tell" in result.warnings()[-1]
