from dataclasses import replace

import numpy as np
import pytest

from fhirqa.mapper.loinc.units import meaning_of_units
from fhirqa.mapper.mapper import Mapper
from fhirqa.mapper.methods.fitting import fitted
from fhirqa.mapper.reports import Report
from fhirqa.mapper.terms import Example, Term


def best(mapper, term):
    found = mapper.suggest([term])[0].best
    return found and found.code


@pytest.mark.parametrize(
    ("term", "code"),
    [
        (Term("CT HEAD W/O"), "30799-1"),
        (Term("CT BRAIN WITH CONTRAST"), "24727-0"),
        (Term("CT HEAD W/WO IV CON"), "24726-2"),
        (Term("CT head without and with"), "24726-2"),
        (Term("Head^HEAD (Adult)", modality="CT"), "24725-4"),
        (Term("Thorax^ABD_PEL_WITH (Adult)", modality="CT"), "36813-4"),
        (Term("BRAIN WO", modality="MR"), "30657-1"),
        (Term("CT ANGIO THORAX"), "36266-5"),
        (Term("CXR 2V"), "36643-5"),
        (Term("XR CHEST ONE VIEW"), "36554-4"),
        (Term("CHEST PA & LAT"), "42272-5"),
        (Term("XR CHEST PORT 1 VW"), "36589-0"),
        (Term("XR KNEE LT 3 VWS"), "36639-3"),
        (Term("XR R WRIST 3+ VIEWS"), "46343-0"),
        (Term("XR R WRIST 3 VIEWS"), "37926-3"),
        (Term("Na"), "2951-2"),
        (Term("Natrium"), "2951-2"),
        (Term("Sodium", specimen="Urine", units="mEq/L"), "2955-3"),
        (Term("Sodium, U", units="mmol/24 h"), "2956-1"),
        (Term("Glucose", specimen="Blood", units="mg/dL"), "2345-7"),
        (Term("Glucose", units="mmol/L"), "14749-6"),
        (Term("Glucose, blood", units="mg/dL"), "2339-0"),
        (Term("CSF gluc"), "2342-4"),
        (Term("Albumin, urine", units="mg/g creat"), "9318-7"),
        (Term("SGOT"), "1920-8"),
        (Term("Lactic acid"), "2524-7"),
        (Term("Dilantin, free"), "3969-3"),
        (Term("Phenytion"), "3968-5"),
        (Term("Amphetamines Scr Ur"), "19261-7"),
        (Term("Amphetamine Scr Ur"), "19343-3"),
        (Term("Amphetamine, urine", units="ng/mL"), "16234-7"),
        (Term("Lymphs", units="%"), "736-9"),
        (Term("Abs Lymphs"), "731-0"),
        (Term("RubellaIgM"), "5335-5"),
        (Term("G. vaginalis probe"), "6410-5"),
        (Term("Ordering physician's phone"), None),
        (Term("Zinc", specimen="Urine"), None),
        (Term("Toxoplasma IgG"), None),
        (Term("MRI ankle"), None),
        (Term(""), None),
        (Term("?!"), None),
    ],
)
def test_the_best_code(mapper, term, code):
    assert best(mapper, term) == code


@pytest.mark.parametrize(
    ("units", "measured"),
    [
        ("µg/dL", "mass"),
        ("mEq/L", "moles"),
        ("x10E3/uL", "count"),
        ("m[IU]/L", "units"),
        ("g/(24.h)", "massrate"),
        ("/HPF", "area"),
    ],
)
def test_units_give_the_property(units, measured):
    assert meaning_of_units(units).values == (("property", measured),)


def test_scores_are_chances_and_doubt_shows(mapper):
    sure, unsure = mapper.suggest([Term("Sodium, 24h urine", units="mmol/d"), Term("Rubella antibody")], top=30)
    assert sure.best.score > 0.9 > 0.3 > unsure.candidates[0].score
    scores = [one.score for one in unsure.candidates]
    assert scores == sorted(scores, reverse=True) and sum(scores) <= 1


def test_reasons(mapper):
    reasons = {one.code: one.reason for one in mapper.suggest([Term("CT head w/o")], top=9)[0].candidates}
    assert reasons["30799-1"] == "matches head, modality ct, contrast without"
    assert "contrast differs (term: without, code: with)" in reasons["24727-0"]
    assert reasons["100-1"].endswith("not an active code")


def test_the_encoder_finds_what_shares_no_word(index, mapper):
    term = Term("how tall")
    assert not mapper.suggest([term])[0].candidates
    assert Mapper(index).suggest([term])[0].candidates[0].code == "8302-2"


def test_an_approval_stands(mapper):
    taught = replace(mapper, examples=[Example(Term("XQ7"), "2160-0"), Example(Term("CXR 2V"), "42272-5")])
    found = taught.suggest([Term("xq7"), Term("CXR 2V"), Term("XQ8")])
    assert [one.best and one.best.code for one in found] == ["2160-0", "42272-5", None]
    assert found[0].best.reason.startswith("approved for this term")


def test_examples_teach_words_and_habits(mapper):
    term = Term("KLM", specimen="Urine")
    assert best(mapper, term) is None
    assert best(replace(mapper, examples=[Example(Term("KLM", specimen="Blood"), "2823-3")]), term) == "2828-2"
    habit = [Example(Term(f"Head^{name} (Adult)", modality="CT"), "30799-1") for name in ("ROUTINE_HEAD", "HEAD_ER")]
    assert best(replace(mapper, examples=habit), Term("Head^HEAD (Adult)", modality="CT")) == "30799-1"


def test_fitting_follows_the_examples():
    measures = np.array([[1, 0], [0, 1]], dtype=np.float32)
    first, second = fitted(np.ones(2, dtype=np.float32), 5, [(measures, 0)] * 30, free_from=2)
    assert first < 0.7 and second > 1.3


def test_reports_say_what_the_name_does_not(mapper):
    text = "TECHNIQUE: CT of the head with and without contrast. FINDINGS: The chest is not seen."
    for name in ("CT HEAD", "NEURO 12"):
        assert best(replace(mapper, reports=[Report(text, name)]), Term(name)) == "24726-2"
    assert best(replace(mapper, reports=[Report(text, "CT HEAD WO")]), Term("CT HEAD WO")) == "30799-1"


def test_search(mapper):
    assert [one.name for one in mapper.search(" 8302-2 ")] == ["Body height"]
    assert {one.code for one in mapper.search("potassium")} == {"2823-3", "2828-2"}
