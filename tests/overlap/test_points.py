"""What counts as a data point, and codes that a note has word for word. Model-labelled."""

import pytest

from tests.overlap.builders import document, fact, run, verdicts
from tests.records.builders import amount, record, text

PRESCRIPTIONS = {
    "insulin isophane, human 70 unt/ml / insulin, regular, human 30 unt/ml injectable suspension [humulin]": 1,
    "1 ml epoetin alfa 4000 unt/ml injection [epogen]": 1,
    "Amoxicillin 250 mg / clavulanate 125 mg oral tablet": 1,
    "Takes lisinopril-hydrochlorothiazide.": 1,
    "Started an antibiotic (amoxicillin).": 1,
    "Takes Lasix. Furosemide is helping.": 1,
    "Takes aspirin 81 mg, metformin 500 mg and warfarin.": 3,
    "Aspirin 81 mg daily / metformin 500 mg daily": 2,
    "- aspirin 81 mg\n- metformin 500 mg": 2,
}
FLU = "Influenza, seasonal, injectable, preservative free"
NAMED = [
    ("Immunization", FLU, f"Patient was given the following immunizations: {FLU.lower()}.", True),
    ("Immunization", "HPV, quadrivalent", "Given today: hpv, quadrivalent.", True),
    ("Immunization", "HPV, quadrivalent", "She has not had HPV, quadrivalent.", False),
    ("Immunization", "Varicella", "She has varicella.", False),
    ("Device", "Zorblatt frame", "Walks with a Zorblatt frame.", True),
    ("Device", "Zorblatt frame", "Her mother has a Zorblatt frame.", False),
    ("Device", "Zorblatt frame", "Seen by Dr Zorblatt. Frame is small.", False),
    ("MedicationRequest", "Camila 28 Day Pack", "Medications: camila 28 day pack", True),
    ("MedicationRequest", "Camila 28 Day Pack", "Allergic to Camila 28 day pack.", False),
    ("AllergyIntolerance", "Tree nut", "Allergies: tree nut", True),
    ("AllergyIntolerance", "Tree nut", "He eats a tree nut a day.", False),
    ("AllergyIntolerance", "Animal dander", "Presenting with animal dander (substance), mold (organism).", True),
    ("AllergyIntolerance", "Aspirin", "Takes aspirin, metformin.", False),
    ("Immunization", "Varicella", "Was given the following immunizations: varicella, mmr.", True),
    ("Observation", "Color", "Her color is good.", False),
]


def named(kind, name, of):
    keys = {"Immunization": "vaccineCode", "Device": "type"}
    return record(kind, None, f"Patient/{of}", **{keys[kind]: text(name)}) if kind in keys else fact(name, kind, of)


@pytest.fixture(scope="module")
def rows(tmp_path_factory):
    resources = [document(note, of=f"rx{number}") for number, note in enumerate(PRESCRIPTIONS)]
    resources += [fact(name, "MedicationRequest", "rx3") for name in ("Lisinopril", "Hydrochlorothiazide")]
    for number, (kind, name, note, _) in enumerate(NAMED):
        resources += [named(kind, name, f"n{number}"), document(note, of=f"n{number}")]
    resources += [
        document("Had a vaccination today. The fracture hurts.", of="wide"),
        fact("Fracture of wrist", of="wide"),
    ]
    resources += [named("Immunization", FLU, "wide"), document("Glucose is high.", of="lab")]
    resources += [fact("Glucose", "Observation", "lab", valueQuantity=amount(one, "mmol/L")) for one in (7, 9)]
    return run(tmp_path_factory.mktemp("points"), resources, jobs=1)[1]


def own(rows, patient, side):
    return [row for row in rows if (row["patient"], row["side"]) == (patient, side)]


@pytest.mark.parametrize(("number", "note"), list(enumerate(PRESCRIPTIONS)))
def test_a_prescription_is_one_point(rows, number, note):
    assert len(own(rows, f"rx{number}", "text")) == PRESCRIPTIONS[note]


def test_each_ingredient_confirms_its_code_and_each_result_keeps_its_value(rows):
    assert verdicts(own(rows, "rx3", "coded"), "coded") == {"Lisinopril": True, "Hydrochlorothiazide": True}
    assert verdicts(own(rows, "lab", "coded"), "coded") == {"Glucose 7 mmol/L": True, "Glucose 9 mmol/L": True}


def test_a_code_covers_a_wider_mention_that_does_not_bear_it_out(rows):
    assert verdicts(own(rows, "wide", "text"), "text") == {"vaccination": True, "fracture": True}
    assert not any(verdicts(own(rows, "wide", "coded"), "coded").values())


@pytest.mark.parametrize(("number", "case"), list(enumerate(NAMED)))
def test_a_name_word_for_word_confirms_its_code(rows, number, case):
    assert verdicts(own(rows, f"n{number}", "coded"), "coded") == {case[1]: case[3]}


@pytest.mark.parametrize("method", ["verified", "paper"])
def test_the_codes_have_no_say_in_the_texts_points(tmp_path, method):
    note = document("Zorblatt phenomenon, and a rash. Assessment of asthma control was done.")
    codes = [fact("Zorblatt phenomenon"), fact("Assessment of asthma control", "Procedure")]
    alone, coded = (run(tmp_path, [note, *more], method=method)[1] for more in ([], codes))
    assert verdicts(alone, "text").keys() == verdicts(coded, "text").keys() >= {"rash"}
    assert verdicts(coded, "coded")["Zorblatt phenomenon"] == (method == "verified")
