from benchmarks import quehry
from fhirqa.normalizer.models.inventory import plain
from fhirqa.qa.model import starter_model
from fhirqa.qa.training.reader.marked import marked_questions
from fhirqa.qa.training.starter import questions_hash


def test_it_is_large_and_varied():
    assert len({plain(one.text) for one in marked_questions()}) >= 8000


def test_no_sentence_is_in_a_public_set(shared):
    public = {plain(one.text) for corpus in ("fhir", "icu") for one in quehry.questions(corpus)}
    assert [one.text for one in marked_questions() if plain(one.text) in public] == []


def test_the_shipped_model_is_of_these_questions():
    assert starter_model().corpus_hash == questions_hash(), "run `make model`"
