"""Rebuilds the starter model from the starter corpus: python -m fhirqa.qa.training.starter"""

import random
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression

from fhirqa import corpus
from fhirqa.corpus.annotations import Annotation
from fhirqa.corpus.files import read_corpus
from fhirqa.normalizer.linking.catalogue import Catalogue
from fhirqa.normalizer.linking.likeness import Likeness, pair_features
from fhirqa.normalizer.linking.verify import Phrase, Verdict
from fhirqa.normalizer.models.encoder import Encoder, load_encoder
from fhirqa.normalizer.text.words import fold, words
from fhirqa.qa.model import STARTER_FOLDER, Model
from fhirqa.qa.training.examples import Example, corpus_hash
from fhirqa.qa.training.ranking import RankerFitter

_RECORDS_IN_A_CHART = 20


def starter_corpus() -> list[Annotation]:
    """Model-written and model-labelled. Each question names its record in place of a resource."""
    return read_corpus(*sorted(Path(corpus.__file__).with_name("starter").glob("*.tsv")))


def build(encoder: Encoder) -> Model:
    annotations = starter_corpus()
    examples = [Example(one, encoder, is_exact=True) for one in annotations]
    return Model(
        RankerFitter({}).fit(examples, {}), fit_likeness(examples, encoder), encoder.name, corpus_hash(annotations)
    )


def _pairs(examples: Sequence[Example], encoder: Encoder) -> Iterator[tuple[str, str, bool]]:
    """Each phrase with its own record, and with the nearest record of a chart that lacks it."""
    generator = random.Random(0)
    named = sorted(
        {(one.annotation.phrase, entry.concept.name, entry.group) for one in examples for entry in one.entries}
    )
    everything = Catalogue(entry for one in examples for entry in one.entries)
    for phrase, record, kind in named:
        if not set(words(phrase)) <= set(words(record)):
            yield phrase, record, True
        its_kinds = {link.entry for link in everything.link(Phrase(words(phrase))) if link.verdict >= Verdict.DOUBTFUL}
        others = sorted(
            {one.concept.name for one in everything.entries if one.group == kind and one not in its_kinds} - {record}
        )
        if chart := generator.sample(others, min(len(others), _RECORDS_IN_A_CHART)):
            vectors = encoder.encode([fold(text) for text in (phrase, *chart)])
            yield phrase, chart[int(np.argmax(vectors[1:] @ vectors[0]))], False


def fit_likeness(examples: Sequence[Example], encoder: Encoder) -> Likeness:
    pairs = list(_pairs(examples, encoder))
    rows = np.concatenate([pair_features(phrase, [name], encoder) for phrase, name, _ in pairs])
    classifier = LogisticRegression(fit_intercept=False, C=10, max_iter=1000).fit(rows, [same for _, _, same in pairs])
    return Likeness(tuple(round(float(weight), 3) for weight in classifier.coef_[0]))


if __name__ == "__main__":
    build(load_encoder()).save(STARTER_FOLDER)
