import pytest

from fhirqa.normalizer.text.words import words
from fhirqa.normalizer.vocabulary.panels import members
from fhirqa.normalizer.vocabulary.terminology import read_terms
from fhirqa.package_data import phrases, read_toml


def test_panels_and_members_are_terms():
    panels = read_toml("normalizer/data/panels.toml")["panels"]
    used = {*panels, *(test for listing in panels.values() for test in phrases(listing))}
    assert used - {term.name for term in read_terms("observation")} == set()


@pytest.mark.parametrize(
    ("phrase", "member"),
    [
        ("H/H", "hematocrit"),
        ("h and h", "hemoglobin"),
        ("I's and O's", "fluid output"),
        ("BMP results", "potassium"),
        ("CMP", "sodium"),
        ("coags", "INR"),
        ("vitals", "heart rate"),
        ("cholesterol panel", "triglycerides"),
    ],
)
def test_a_panel_has_its_tests(phrase, member):
    assert member in members(words(phrase))


@pytest.mark.parametrize("phrase", ["iron", "iron level", "cholesterol", "anemia", "H", "labs", ""])
def test_other_phrases_have_none(phrase):
    assert members(words(phrase)) == ()
