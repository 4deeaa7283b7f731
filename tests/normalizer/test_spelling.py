import pytest

from fhirqa.normalizer.text.spelling import complete, respell


@pytest.mark.parametrize(
    ("word", "vocabulary", "expected"),
    [
        ("diabetis", "diabetes asthma", "diabetes"),
        ("metfromin", "metformin metoprolol", "metformin"),
        ("sathma", "asthma", "asthma"),  # the first two letters swapped
        ("hydroclorothiazid", "hydrochlorothiazide", "hydrochlorothiazide"),  # a long word may have two slips
        ("asmtah", "asthma", None),  # a short one may not
        ("gotu", "gout", None),  # too short to tell
        ("hba1d", "hba1c", None),
        ("prednisolne", "prednisolone prednisone", None),
        ("afebrile", "febrile", None),
        ("hypokalemia", "hyperkalemia", None),
        ("macrocytic", "microcytic", None),
        ("dysphasia", "dysphagia", None),
        ("nephrostomy", "nephrotomy", None),
        ("asthma", "", None),
    ],
)
def test_respell(word, vocabulary, expected):
    assert respell(word, vocabulary.split()) == expected


@pytest.mark.parametrize(
    ("word", "vocabulary", "expected"),
    [
        ("atorva", "atorvastatin atenolol", "atorvastatin"),
        ("fract", "fractures fracture", "fracture"),  # two forms of one word
        ("predni", "prednisone prednisolone", None),
        ("ato", "atorvastatin", None),
        ("statin", "atorvastatin", None),
        ("prostat", "prostate", None),  # too little is missing for a clipping
    ],
)
def test_complete(word, vocabulary, expected):
    assert complete(word, vocabulary.split()) == expected
