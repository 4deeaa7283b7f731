"""A drug that a patient must not take is no drug that they take. Model-labelled."""

import pytest

from tests.overlap.builders import document, fact, run

ALLERGENS = [
    "He is allergic to warfarin.",
    "Allergic to peanuts, latex (rash) and warfarin.",
    "Has a warfarin allergy.",
    "ALLERGIES: sulfa, warfarin (rash).",
    "Allergies:\n1. Codeine\n2. Warfarin",
]
TAKEN = [
    "Takes warfarin.",
    "Allergies: NKDA\nWarfarin 5 mg daily",
    "Allergies: sulfa. Continue warfarin.",
    "ALLERGIES: sulfa\nMEDICATIONS: warfarin",
    "Allergic to heparin, so he was started on warfarin.",
]


@pytest.fixture(scope="module")
def confirmed(tmp_path_factory):
    resources = []
    for number, note in enumerate(ALLERGENS + TAKEN):
        resources += [fact("Warfarin", kind, of=number) for kind in ("MedicationRequest", "AllergyIntolerance")]
        resources.append(document(note, of=number))
    rows = run(tmp_path_factory.mktemp("allergens"), resources, jobs=1)[1]
    return [(row["patient"], row["domain"]) for row in rows if (row["side"], row["matched"]) == ("coded", "true")]


@pytest.mark.parametrize(("number", "note"), list(enumerate(ALLERGENS + TAKEN)))
def test_a_mention_confirms_the_allergy_or_the_prescription(confirmed, number, note):
    domains = [domain for patient, domain in confirmed if patient == str(number)]
    assert domains == ["observation" if note in ALLERGENS else "drug"]
