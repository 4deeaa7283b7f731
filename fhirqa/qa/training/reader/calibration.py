"""Fits the ranker on questions that the reader never saw, so that its probability means what it says."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
from sklearn.linear_model import LogisticRegression

from fhirqa.grammar.tree import Form, Text, with_leaves
from fhirqa.normalizer.models.encoder import load_encoder
from fhirqa.normalizer.text.words import TOKEN, fold, stem, words
from fhirqa.qa.execution.views import View
from fhirqa.qa.model import Model
from fhirqa.qa.parsing.parser import QuestionParser
from fhirqa.qa.parsing.ranker import Ranker
from fhirqa.qa.parsing.reading.marks import marked
from fhirqa.qa.parsing.readings import Reading, readings
from fhirqa.qa.parsing.roles import UNMARKED, Sort
from fhirqa.qa.training.reader.marked import MarkedQuestion
from fhirqa.records.model.chart import Patient, Section

NO_CHART = View(Section(Patient(""), ()), sources=None)


def familiar_words(questions: Iterable[MarkedQuestion]) -> frozenset[str]:
    texts = (piece.text for one in questions if one.spans for piece in one.pieces if piece.role == UNMARKED)
    return frozenset(stem(word) for text in texts for word in TOKEN.findall(fold(text)) if word.isalpha())


def as_marked(question: MarkedQuestion, model: Model) -> Reading:
    """How the grammar reads it, given its true marks."""
    parser = QuestionParser(question.text, model, load_encoder(model.encoder))
    marking = marked(question.text, model.reader.read(question.text).words, question.sort, question.spans)
    return readings([marking], parser.linker(NO_CHART, marking))[0]


def meaning(form: Form | None) -> Form | None:
    """Without the small words at a span's edge, which change nothing."""
    return form and with_leaves(form, lambda one: Text(" ".join(words(one.text))) if isinstance(one, Text) else one)


def _examples(questions: Iterable[MarkedQuestion], model: Model) -> Iterator[tuple[dict[str, float], bool]]:
    for question in questions:
        right = as_marked(question, model)
        # The rest are follow-ups, and what the grammar cannot express, where no reading is known to be wrong.
        is_refused = not question.spans or any(role == "beyond" for _, _, role in question.spans)
        if question.sort is not Sort.SAME and (right.form or is_refused):
            found = QuestionParser(question.text, model, load_encoder(model.encoder)).readings(NO_CHART)
            for one in found:
                if one.form:
                    yield model.ranker.features(one, found), meaning(one.form) == meaning(right.form)


def fit_ranker(held_out: Sequence[MarkedQuestion], model: Model) -> Ranker:
    rows, labels = zip(*_examples(held_out, model), strict=True)
    fitted = LogisticRegression(fit_intercept=False, C=1, max_iter=1000)
    weights = fitted.fit(np.array([list(one.values()) for one in rows], dtype=float), labels).coef_[0]
    return replace(
        model.ranker, weights={name: round(float(own), 3) for name, own in zip(rows[0], weights, strict=True)}
    )
