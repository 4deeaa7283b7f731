import re

from benchmarks import quehry
from fhirqa.normalizer.models.encoder import load_encoder
from fhirqa.qa.model import starter_model
from fhirqa.qa.training.annotating import shape_in
from fhirqa.qa.training.starter import build, starter_corpus


def plain(text):
    return " ".join(re.findall(r"\w+", text.lower()))


def test_it_is_large_varied_and_well_typed():
    examples = starter_corpus()
    assert len({plain(re.sub(r"\[.*\]", "", one.bracketed)) for one in examples}) >= 1500
    assert all(one.kind and shape_in(one) for one in examples)


def test_no_sentence_is_in_a_public_set(shared):
    public = {plain(one.text) for corpus in ("fhir", "icu") for one in quehry.questions(corpus)}
    assert sum(plain(one.question) in public for one in starter_corpus()) == 0


def test_the_shipped_model_is_what_the_corpus_gives():
    rebuilt, shipped = build(load_encoder()), starter_model()
    assert rebuilt.corpus_hash == shipped.corpus_hash, "run `make model`"
    features = rebuilt.ranker.keys() | shipped.ranker.keys()
    assert max(abs(rebuilt.ranker.get(one, 0) - shipped.ranker.get(one, 0)) for one in features) < 0.1, (
        "run `make model`"
    )
