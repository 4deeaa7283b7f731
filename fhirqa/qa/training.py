"""Fits a model to labelled questions."""

import hashlib
import random
from collections.abc import Iterator, Sequence

import numpy as np
from sklearn.feature_extraction import DictVectorizer
from sklearn.linear_model import LogisticRegression

from fhirqa.corpus.examples import Example
from fhirqa.grammar.tree import Call, Form, Lambda
from fhirqa.normalizer.catalogue import Catalogue
from fhirqa.normalizer.encoder import Encoder
from fhirqa.normalizer.likeness import Likeness, pair_features
from fhirqa.normalizer.verify import Phrase, Verdict
from fhirqa.normalizer.words import fold, words
from fhirqa.qa import linking
from fhirqa.qa.linking import Option
from fhirqa.qa.model import Model
from fhirqa.qa.operators.conditions import kinds_named
from fhirqa.qa.parser import absent_options
from fhirqa.qa.plans import Plan, plans
from fhirqa.qa.ranker import Candidate, features, wording
from fhirqa.qa.segments import Segments, segment
from fhirqa.records.chart import Kind
from fhirqa.records.concept import Concept

_SMALLEST_WEIGHT = 0.03
_RECORDS_IN_A_CHART = 20


def train(examples: Sequence[Example], encoder: Encoder, seed: int = 0) -> Model:
    digest = hashlib.sha256("\n".join(map(repr, examples)).encode()).hexdigest()
    return Model(fit_ranker(examples, encoder), fit_likeness(examples, encoder, seed), encoder.name, digest)


def kind_of(example: Example) -> Kind:
    return next(kind for kind in Kind if kind in kinds_named(example.kind))


def catalogue_of(examples: Sequence[Example]) -> Catalogue:
    return Catalogue(linking.entry_for(kind_of(example), Concept(names=(example.record,))) for example in examples)


def shape(form: Form) -> tuple[tuple[str, ...], frozenset[str]]:
    """A simple form's chain and filters."""
    if isinstance(form, Call):
        chain, filters = shape(form.arguments[0])
        return (*chain, form.operator), filters
    assert isinstance(form, Lambda)
    return (), frozenset(map(str, form.conditions)) - {"concept"}


def agrees(plan: Plan, form: Form) -> bool:
    """The present tense is settled after ranking, so a label's is_current need not be in the plan."""
    chain, filters = shape(form)
    implied = {"is_current"} if "present" in plan.marks or plan.head != "delta" else set()
    return plan.chain == chain and plan.filters <= filters <= plan.filters | implied


def readings_of(example: Example, encoder: Encoder) -> tuple[Segments, list[Candidate]]:
    """Its candidates, as they would be in a chart that had its record under every possible kind."""
    segments = segment(example.question, catalogue_of([example]), encoder)
    own = Option((kind_of(example),))
    options = [own, *(option for option in absent_options(segments) if option.family != own.family)]
    arrangements = [] if segments.blocked else plans(segments)
    return segments, [
        Candidate(plan, option) for plan in arrangements for option in options if plan.suits(option.kinds[0])
    ]


def fit_ranker(examples: Sequence[Example], encoder: Encoder) -> dict[str, float]:
    """Pairwise logistic regression: the right candidate should outscore each wrong one."""
    differences: list[dict[str, float]] = []
    for example in examples:
        segments, candidates = readings_of(example, encoder)
        right = [
            one for one in candidates if agrees(one.plan, example.form) and one.option.kinds == (kind_of(example),)
        ]
        if not right:
            continue
        question = wording(segments)
        best = max(right, key=lambda one: len(one.plan.filters))
        good = frozenset(features(best, question))
        # A wrong candidate differs in its plan or in its kind; those that differ in both teach nothing more.
        wrong = [one for one in candidates if (one.option == best.option) != agrees(one.plan, example.form)]
        for bad in sorted({tuple(features(one, question)) for one in wrong}):
            differences.append(
                dict.fromkeys(sorted(good.difference(bad)), 1.0) | dict.fromkeys(sorted(set(bad) - good), -1.0)
            )
    vectorizer = DictVectorizer()
    mirrored = differences + [{feature: -value for feature, value in one.items()} for one in differences]
    classifier = LogisticRegression(fit_intercept=False, C=0.5, max_iter=1000)
    classifier.fit(vectorizer.fit_transform(mirrored), [1] * len(differences) + [0] * len(differences))
    fitted = zip(vectorizer.feature_names_, classifier.coef_[0], strict=True)
    return {feature: round(float(weight), 3) for feature, weight in fitted if abs(weight) >= _SMALLEST_WEIGHT}


def likeness_pairs(examples: Sequence[Example], encoder: Encoder, seed: int) -> Iterator[tuple[str, str, bool]]:
    """Each phrase with its own record, and with the nearest record of a chart that lacks it."""
    generator = random.Random(seed)
    everything = catalogue_of(examples)
    for phrase, record, kind in sorted({(example.phrase, example.record, kind_of(example)) for example in examples}):
        if not set(words(phrase)) <= set(words(record)):
            yield phrase, record, True
        its_kinds = {link.entry for link in everything.link(Phrase(words(phrase))) if link.verdict >= Verdict.DOUBTFUL}
        others = sorted(
            {entry.concept.name for entry in everything.entries if entry.group == kind and entry not in its_kinds}
            - {record}
        )
        if chart := generator.sample(others, min(len(others), _RECORDS_IN_A_CHART)):
            vectors = encoder.encode([fold(text) for text in (phrase, *chart)])
            yield phrase, chart[int(np.argmax(vectors[1:] @ vectors[0]))], False


def fit_likeness(examples: Sequence[Example], encoder: Encoder, seed: int) -> Likeness:
    pairs = list(likeness_pairs(examples, encoder, seed))
    rows = np.concatenate([pair_features(phrase, [name], encoder) for phrase, name, _ in pairs])
    classifier = LogisticRegression(fit_intercept=False, C=10, max_iter=1000).fit(rows, [same for _, _, same in pairs])
    return Likeness(tuple(round(float(weight), 3) for weight in classifier.coef_[0]))
