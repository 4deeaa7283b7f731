import base64
import json
import math
from collections import Counter
from dataclasses import replace

import pytest

from fhirqa.errors import DataError, UsageError
from fhirqa.mapper.mapper import Method
from fhirqa.mapper.methods.documents import VectorSpace, canonical
from fhirqa.mapper.methods.evaluation import chi_squared, evaluate, evaluate_by_exam_name
from fhirqa.mapper.reports import Report, read_reports
from fhirqa.mapper.terms import Example, Term

HEAD, CHEST = "Ventricles and sulci are normal. No hemorrhage.", "The lungs are clear. No effusion."
REPORTS = [
    Report(HEAD, loinc="30799-1"),
    Report(CHEST, "CXR"),
    Report("Small hemorrhage by the ventricle", "N1"),
    Report("Lung effusions", code="7"),
]
KNOWN = [Example(Term("cxr"), "36643-5")]


def test_canonical_words():
    text = "MRN: 12345\nIMPRESSION: A scan with dye, regarding the lesions; Findings: without masses.\nSigned by Dr X"
    assert canonical(text) == ("scan", "with", "dye", "regard", "lesion", "without", "mass")


def test_the_papers_formulas():
    documents = {"a": Counter(x=2, y=1), "b": Counter(y=1, z=1), "c": Counter(y=3), "d": Counter(z=1)}
    asked = Counter(x=1, y=1, new=1)
    assert VectorSpace(documents, weighted=False).cosines(asked)[0] == pytest.approx(3 / math.sqrt(5 * 3))
    x, y = math.log2(4 / 1), math.log2(4 / 3)
    expected = (2 * x * x + y * y) / math.hypot(2 * x, y) / math.hypot(x, y)
    assert VectorSpace(documents, weighted=True).cosines(asked)[0] == pytest.approx(expected)


@pytest.mark.parametrize("method", [Method.COSINE, Method.TFIDF])
def test_terms_get_the_codes_with_like_reports(mapper, method):
    terms = [Term("n1"), Term("Any", code="7"), Term("CT head")]
    found = replace(mapper, reports=REPORTS, examples=KNOWN).suggest(terms, method)
    assert [one.best and one.best.code for one in found] == ["30799-1", "36643-5", None]
    with pytest.raises(UsageError, match="give --reports"):
        mapper.suggest(terms, method)


def test_hl7(file):
    header = "MSH|^~\\&|RIS||||20240101||{}|1|P|2.5\n"
    text = (
        header.format("ORU^R01")
        + "OBR|1|||C1^CT A\\T\\P^L^36813-4^CT^LN\nOBX|1|TX|x||One~Two\\.br\\three\nOBX|2|NM|x||4\n"
    )
    text += (
        "OBR|2|||C2^XR\nOBX|1|FT|x||Clear\nOBX|2|FT|x||Wrong patient||||||W\n" + header.format("ADT^A01") + "PID|1\n"
    )
    skipped = Counter()
    assert read_reports(file("r.hl7", text), skipped=skipped) == [
        Report("One\nTwo\nthree", "CT A&P", "C1", "36813-4"),
        Report("Clear", "XR", "C2"),
    ]
    assert skipped == {"OBX segment that is not text, or was withdrawn": 2, "HL7 message that is not an ORU": 1}
    with pytest.raises(DataError, match="not HL7 v2"):
        read_reports(file("r.txt", "Dear colleague"))


def test_fhir(file):
    report = {"resourceType": "DiagnosticReport", "status": "final", "subject": {"reference": "Patient/p"}}
    form = {"contentType": "text/plain", "data": base64.b64encode(HEAD.encode()).decode()}
    coded = {
        "coding": [
            {"system": "urn:ris", "code": "H1", "display": "Head"},
            {"system": "http://loinc.org", "code": "30799-1"},
        ]
    }
    resources = [
        report | {"id": "a", "code": coded, "presentedForm": [form]},
        report | {"id": "b", "code": {"text": "CXR"}, "conclusion": CHEST},
    ]
    found = read_reports(file("r.ndjson", "\n".join(map(json.dumps, resources))))
    assert found == [Report(HEAD, "Head", "H1", "30799-1"), Report(CHEST, "CXR")]


def test_a_table_and_reports_that_only_point(file):
    skipped = Counter()
    path = file("r.csv", f"exam,report\nCXR,{CHEST}\nCXR,Please refer to examination dated 1/2/2020.\n")
    assert read_reports(path, skipped=skipped) == [Report(CHEST, "CXR")]
    assert skipped == {"report with no text of its own": 1}


def test_chi_squared():
    statistic, p = chi_squared(96, 41, 104)
    assert statistic == pytest.approx(208 * (96 * 63 - 8 * 41) ** 2 / (104 * 104 * 137 * 71)) and p < 0.0001
    assert chi_squared(4, 3, 5) == (None, None)


def test_table_one_counts_terms_and_volumes(mapper):
    gold = [
        Example(Term("N1", volume=9), "30799-1"),
        Example(Term("Chest 2V", "7", volume=1), "36643-5"),
        Example(Term("Na"), "2951-2"),
    ]
    result = evaluate(replace(mapper, reports=REPORTS, examples=KNOWN), gold)
    first = {one.method: (one.right, one.by_volume) for one in result.scores if one.top == 1}
    assert (result.terms, first["words"], first["cosine"]) == (2, (1, 0.1), (2, 1.0))
    assert "1 terms that lack reports" in result.notes[-1]


def test_no_term_is_its_own_example(mapper):
    gold = [Example(Term("XQ7", modality=one), "2160-0") for one in ("", "CT", "CR", "DX")]
    assert {one.right for one in evaluate(replace(mapper, examples=gold), gold, folds=2).scores} == {0}


def test_by_exam_name_the_name_gives_nothing_away():
    def right(*texts):
        names = "Knee - 1", "Knee - 2", "Wrist"
        return evaluate_by_exam_name([Report(*pair) for pair in zip(texts, names, strict=True)]).scores[0].right

    assert right("Knees: patella", "knee effusion", "scaphoid") == 0
    assert right("Knees: patella", "knee patella", "scaphoid") == 2
