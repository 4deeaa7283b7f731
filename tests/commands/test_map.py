import json
from pathlib import Path

import pytest

from fhirqa.errors import DataError
from fhirqa.records.fhir.concept_maps import ConceptMap

LOINC = "--loinc", Path(__file__).parents[1] / "mapper" / "loinc.csv"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("FHIRQA_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    rows = "Na;Urine;2955-3;1.200\nZzq;;2160-0;300\nNa;Urine;2955-3;0\n"
    Path("terms.csv").write_text(f"Our tests\nLabo;Fluid;LOINC;Count\n{rows}")
    Path("plain.csv").write_text("name\nCT head w/o [bold]\n")


def lines(result):
    assert result.exit_code == 0, result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


def test_a_line_for_each_row(qa):
    found = lines(qa("map", "terms.csv", *LOINC, "--name-column", "labo", "--top", 2, "--json"))
    assert [(one["term"], one["status"]) for one in found] == [
        ("Na", "suggested"),
        ("Zzq", "unmapped"),
        ("Na", "suggested"),
    ]
    assert [one["code"] for one in found[0]["candidates"]] == ["2955-3", "2956-1"]


def test_the_table(qa):
    result = qa("map", *LOINC, "plain.csv", "--top", 1, "--method", "words")
    assert " ".join(result.stdout.splitlines()[2].split()).startswith("CT head w/o [bold] 30799-1 CT Head WO contrast")
    assert result.stderr == "Read 1 terms: name from 'name'.\n"


def test_eval(qa):
    result = qa("map", "eval", "terms.csv", *LOINC, "--name-column", "Labo")
    rows = [" ".join(line.split()) for line in result.stdout.splitlines() if line.startswith("default")]
    assert rows == [
        "default 67% (2) 67% (2) 67% (2)",
        "default 80% 80% 80%",
        "default vs words too few too few too few",
    ]


def test_words_and_search(qa):
    call = "map", "words", "plain.csv", *LOINC, "--out", "words.csv", "--json"
    assert [one["word"] for one in lines(qa(*call))] == ["bold"]
    assert qa(*call).exit_code == 2
    assert lines(qa("map", "search", "tsh", *LOINC, "--json"))[0][0]["code"] == "3016-3"


def test_from_a_chart_through_review_back_to_the_chart(qa):
    result = {
        "resourceType": "Observation",
        "status": "final",
        "subject": {"reference": "Patient/p"},
        "effectiveDateTime": "2024-01-01",
    }
    codes = {
        "a": {"system": "urn:lab", "code": "017", "display": "XQ7"},
        "b": {"system": "http://loinc.org", "code": "2345-7"},
    }
    resources = [
        result | {"id": key, "code": {"coding": [one]}, "valueQuantity": {"value": 140, "unit": "mmol/L"}}
        for key, one in codes.items()
    ]
    Path("chart.json").write_text(json.dumps([{"resourceType": "Patient", "id": "p"}, *resources]))
    mapping = "map", "--data", "chart.json", *LOINC, "--review", "review.csv", "--concept-map", "map.json", "--json"
    assert [one["local_code"] for one in lines(qa(*mapping))] == ["017"]
    with pytest.raises(DataError, match="no approved, equivalent mapping"):
        ConceptMap.read(Path("map.json"))
    sheet = Path("review.csv")
    sheet.write_text(reviewed := sheet.read_text().replace("no match,", "approved,2951-2"))
    assert qa("map", "export", sheet, *LOINC, "--concept-map", "map.json").exit_code == 0
    count = "run", "count(λx.has_concept(x, loinc|2951-2))", "--data", "chart.json", "--json"
    assert [lines(qa(*count, *more))[0]["value"] for more in ([], ["--concept-map", "map.json"])] == [0, 1]
    assert "0 rows added, 1 kept" in qa(*mapping).stderr and sheet.read_text() == reviewed


def test_options_apply_to_a_sheet_that_exists_and_exports_keep_approvals(qa):
    Path("lab.csv").write_text("code,name,specimen,units,volume\n1,Sodium,Urine,mmol/L,30\n2,Zzq,,,10\n")
    Path("CONCEPT.csv").write_text("concept_id,vocabulary_id,standard_concept,concept_code\n5,LOINC,S,2955-3\n")
    call, omop = ("map", "lab.csv", *LOINC, "--no-embeddings"), ("--omop", "o.csv", "--omop-concepts", "CONCEPT.csv")
    assert qa(*call, "--review", "r.xlsx").exit_code == 0
    again = "--review", "r.xlsx", "--system", "urn:lab", "--approve-from", 0.5, "--concept-map", "map.json"
    summary = " ".join(qa(*call, *again, *omop).stdout.split())
    assert "no match 1 25.0% approved 1 75.0%" in summary and "Sodium" not in summary
    assert list(ConceptMap.read(Path("map.json")).targets) == [("urn:lab|1",)]
    before = Path("o.csv").read_text()
    refused = qa(*call, *omop, "--concept-map", "new.json")
    assert refused.exit_code == 2 and "o.csv holds 1 approval" in refused.stderr
    assert Path("o.csv").read_text() == before and not Path("new.json").exists()
    assert qa(*call, *omop, "--force").exit_code == 0 and Path("o.csv").read_text() != before
    assert qa("map", "search", "99999-9", *LOINC).stdout == "99999-9 is not in the LOINC table.\n"


@pytest.mark.parametrize(
    ("call", "status", "message"),
    [
        (["plain.csv"], 2, "https://loinc.org"),
        (["plain.csv", "--loinc", "Loinc.csv"], 1, "https://loinc.org"),
        ([*LOINC], 2, "either a table of terms or --data"),
        (["terms.csv", *LOINC], 1, "no name column"),
        (["plain.csv", *LOINC, "--examples", "plain.csv"], 1, "no loinc column"),
        (["plain.csv", *LOINC, "--review", "plain.csv"], 2, "would be overwritten"),
        (["plain.csv", *LOINC, "--review", "terms.csv"], 1, "no name column"),
        (["plain.csv", *LOINC, "--concept-map", "terms.csv"], 2, "is not a ConceptMap"),
        (["plain.csv", *LOINC, "--omop", "out.csv"], 2, "--omop-concepts"),
        (["plain.csv", *LOINC, "--method", "tfidf"], 2, "--reports"),
        (["plain.csv", *LOINC, "--method", "words", "--approve-from", 0.9], 2, "default method"),
    ],
)
def test_errors(qa, call, status, message):
    result = qa("map", *call)
    assert (result.exit_code, result.stdout) == (status, "") and message in result.stderr


def test_real_study_descriptions(qa, shared):
    terms = shared / "data" / "terms"
    call = terms / "midrc" / "study_descriptions.csv", "--loinc", terms / "loinc" / "loinc_rad_card.csv.gz"
    (result,) = lines(qa("map", "eval", *call, "--folds", 3, "--no-embeddings", "--json"))
    scores = {(one["method"], one["top"]): one["by_term"] for one in result["scores"]}
    assert scores["default", 1] > max(0.7, scores["words", 1]) and scores["default", 5] > 0.85
