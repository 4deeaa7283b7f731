import re
from collections import Counter, defaultdict
from graphlib import TopologicalSorter

import pytest

from fhirqa.normalizer.linking.profile import DOMAINS
from fhirqa.normalizer.text.words import words
from fhirqa.normalizer.vocabulary.terminology import FILES, read_terms, terminology
from fhirqa.package_data import read_text

CODE = re.compile(r"loinc:\d+-\d|(snomed|rxnorm):\d+|cvx:\d{2,3}|icd(9|10|9proc|10pcs):[0-9A-Z][-0-9A-Z?[\]]*\*?")


@pytest.mark.parametrize("file", FILES)
def test_every_parent_and_unlike_is_a_term_that_is_read_with_the_file(file):
    together = {other for files in DOMAINS.values() if file in files for other in files}
    known = {term.name for other in together for term in read_terms(other)}
    assert {
        other for term in read_terms(file) for other in (*term.parents, *term.unlike, *term.substitutes)
    } - known == set()


@pytest.mark.parametrize("file", FILES)
def test_no_term_is_written_twice(file):
    assert [name for name, count in Counter(term.name for term in read_terms(file)).items() if count > 1] == []


@pytest.mark.parametrize("file", FILES)
def test_names_have_words_and_no_stray_separators(file):
    names = [name for term in read_terms(file) for name in term.names]
    assert names
    assert [name for name in names if not words(name) or name != name.strip() or re.search("[|<>!@]", name)] == []


def test_no_term_is_a_kind_of_itself():
    parents = defaultdict(set)
    for term in terminology().terms:
        parents[term.name].update(term.parents)
    assert set(TopologicalSorter(parents).static_order()) == set(parents)  # a cycle raises


@pytest.mark.parametrize("file", FILES)
def test_no_term_is_unlike_what_it_is_a_kind_of(file):
    known = terminology(file)
    assert [term.name for term in known.terms if known.with_ancestors([term.name]).intersection(term.unlike)] == []


def test_codes_are_well_formed():
    assert [code for term in terminology().terms for code in term.codes if not CODE.fullmatch(code)] == []


def test_loinc_codes_have_the_right_check_digit():
    def is_valid(code):
        digits = [int(digit) for digit in reversed(code) if digit.isdigit()]
        return sum(sum(divmod(digit * (1 + place % 2), 10)) for place, digit in enumerate(digits)) % 10 == 0

    assert is_valid("718-7") and not is_valid("718-8")
    codes = [code for term in terminology().terms for code in term.codes if code.startswith("loinc:")]
    assert [code for code in codes if not is_valid(code)] == []


@pytest.mark.parametrize(
    ("code", "terms"),
    [
        ("icd10|E11.9", {"type 2 diabetes"}),
        ("icd9|780.60", {"fever"}),
        ("icd9|780.65", set()),  # hypothermia, beside fever
        ("icd9|389.1", {"hearing loss"}),  # as a procedure code, 38.91 is an arterial line
        ("icd9|967.0", set()),  # barbiturate poisoning; as a procedure code, 96.70 is ventilation
        ("urn:local:procedure-icd9|3891", {"arterial line insertion"}),
        ("http://www.cms.gov/Medicare/Coding/ICD10|0BJ08ZZ", {"bronchoscopy"}),
        ("loinc|4548-4", {"hemoglobin A1c"}),
        ("cvx|187", {"recombinant zoster"}),
    ],
)
def test_a_code_names_its_terms(code, terms):
    assert terminology().coded([code]) == terms


def test_each_loinc_code_ships_with_its_name():
    lines = read_text("normalizer/data/loinc_names.txt").splitlines()[1:]
    cited = {code for term in terminology().terms for code in term.codes if code.startswith("loinc:")}
    assert {"loinc:" + line.partition("\t")[0] for line in lines} == cited
