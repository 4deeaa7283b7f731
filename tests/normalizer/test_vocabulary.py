import json
import pickle
from io import BytesIO

import pytest

from fhirqa.errors import DataError
from fhirqa.normalizer.linking.catalogue import Catalogue, Entry
from fhirqa.normalizer.linking.understanding import is_understood, near_spellings
from fhirqa.normalizer.linking.verify import Phrase, Verdict
from fhirqa.normalizer.text.words import RULES, words
from fhirqa.normalizer.vocabulary import published
from fhirqa.normalizer.vocabulary.sources import DEFAULT_SOURCES, VocabularySources
from fhirqa.normalizer.vocabulary.terminology import read_terms
from fhirqa.notes.extraction import Extractor
from fhirqa.records.model.concept import Concept


def verdict(domain, phrase, code, name, sources=DEFAULT_SOURCES):
    concept = Concept((code,) if code else (), (name,) if name else ())
    links = Catalogue([Entry(concept, domain)], sources).link(Phrase(words(phrase)))
    return links[0].verdict if links else Verdict.UNRELATED


@pytest.mark.parametrize(
    ("domain", "phrase", "code", "name"),
    [
        ("condition", "giardiasis", "icd10|A07.1", ""),
        ("condition", "giardiasis", "icd9|007.1", "GIARD"),
        ("condition", "sarcoidosis", "icd10|D86.0", "SARC LUNG"),
        ("procedure", "thymectomy", "urn:local:procedure-icd9|0780", ""),
        ("procedure", "resection of thymus", "urn:local:procedure-icd10|07TM0ZZ", ""),
        ("medication", "flurazepam", "", "Dalmane 15 MG Oral Capsule"),
        ("medication", "benzos", "", "Dalmane 15 MG Oral Capsule"),
        ("medication", "ACE inhibitor", "", "moexipril 7.5 MG Oral Tablet"),
    ],
)
def test_the_vocabulary_names_what_the_record_does_not(domain, phrase, code, name):
    assert verdict(domain, phrase, code, name) >= Verdict.KIND


@pytest.mark.parametrize(
    ("domain", "phrase", "code", "name"),
    [
        ("condition", "Pott disease", "icd10|A18.01", "Tuberculosis of spine"),
        ("condition", "Malta fever", "icd10|A23.0", "Brucellosis due to Brucella melitensis"),
        ("condition", "Malta fever", "icd9|023.9", "Brucellosis, unspecified"),
        ("procedure", "thymectomy", "urn:local:procedure-icd9|0782", ""),
        ("medication", "Dalmane", "", "flurazepam 15 MG Oral Capsule"),
    ],
)
def test_an_alias_is_neither_linked_nor_ruled_out(domain, phrase, code, name):
    assert verdict(domain, phrase, code, name) is Verdict.DOUBTFUL


def test_drugs_of_one_stem_stay_apart():
    assert verdict("medication", "lisinopril", "", "moexipril 7.5 MG Oral Tablet") <= Verdict.DIFFERENT
    assert RULES["drug_stems"].keys() <= {term.name for term in read_terms("medication")}


def test_the_default_is_not_opened_for_what_the_terms_settle():
    sources = VocabularySources()
    assert verdict("condition", "HTN", "icd10|I10", "Essential hypertension", sources) >= Verdict.KIND
    assert verdict("condition", "asthma", "snomed|59621000", "Essential hypertension", sources) is Verdict.UNRELATED
    assert "all" not in vars(sources)


def test_what_is_understood():
    known = ["left wrist fracture", "Malta fever", "chronic brucellosis", "Dalmane", "metoprolol tartrate", "H/H"]
    assert [one for one in known if not is_understood(words(one))] == []
    assert not any(is_understood(words(one)) for one in ("zorblax disease", "left", "purple asthma", ""))


def test_near_spellings():
    assert near_spellings("Metfromin")[0] == "metformin"
    assert "brucellosis" in near_spellings("brucelosis")
    assert near_spellings("qqqqqq") == []


def test_the_drug_dictionary_can_run_no_code():
    with pytest.raises(DataError, match="more than plain data"):
        published._PlainData(BytesIO(pickle.dumps(print))).load()


@pytest.fixture
def table(tmp_path):
    (tmp_path / "local.csv").write_text("system,code,term,domain\nward,7,Ward score,test\nward,7,wobble index,test\n")
    return tmp_path / "local.csv"


@pytest.mark.parametrize("option", ["vocab", "extend_vocab"])
def test_a_users_vocabulary_serves_questions_and_notes(table, option):
    sources = VocabularySources.of(**{option: [table]})
    assert verdict("observation", "wobble index", "ward|7", "WS", sources) is Verdict.SAME
    assert verdict("observation", "wobble index", "", "Ward score", sources) is Verdict.SAME
    assert is_understood(words("wobble index"), sources)
    found = [one.sense.name for one in Extractor.load(**{option: [table]}).extract("Wobble index up; brucellosis.")]
    assert found == ["Ward score", *["Brucellosis"] * (option == "extend_vocab")]


def test_what_a_site_taught_serves_its_notes(tmp_path):
    def concept(name, domain):
        return [1, {"concept": {"codes": [], "names": [name], "qualifiers": []}, "domain": domain}]

    terms = {
        "pairs": [["wobbles", "ward|7"], ["cancer", "ward|8"], ["the usual", "ward|7"], ["the usual", "ward|8"]],
        "concepts": {"ward|7": concept("Ward score", "observation"), "ward|8": concept("Breast cancer", "condition")},
    }
    (tmp_path / "model.json").write_text(json.dumps({"terms": terms}))
    found = Extractor.load(model=tmp_path).extract("No wobbles. The usual. Cancer.")
    assert [(one.sense.id == "ward|7", one.sense.name) for one in found] == [(True, "Ward score"), (False, "cancer")]
    with pytest.raises(DataError, match="not a model folder"):
        Extractor.load(model=tmp_path / "none")


@pytest.mark.parametrize(
    ("text", "domains"),
    [
        ("Takes iron 325 mg daily.", ["drug"]),
        ("Her iron was 42.", ["measurement"]),
        ("Platelets 250.", ["measurement"]),
        ("She is on Zorblax 2.5 mg.", ["drug"]),
        ("She had Zorblax 25 mg/dL.", []),
        ("The floor was prepared.", []),
        ("Healon and acenocoumarol", ["drug", "drug"]),
    ],
)
def test_drugs_in_notes(text, domains):
    assert [one.sense.domain for one in Extractor.load().extract(text)] == domains
