"""Learns when to abstain and when not to: wordings that cannot be answered, and doubts that a site has ruled out."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from fhirqa.corpus.lines import AnswerKind
from fhirqa.normalizer.models.inventory import plain
from fhirqa.qa.answer import Status
from fhirqa.qa.engine import Engine
from fhirqa.qa.model import Model
from fhirqa.qa.parsing.lessons import Lessons
from fhirqa.qa.parsing.masking import unmasked
from fhirqa.qa.training.examples import Example
from fhirqa.qa.training.phrases import is_rare
from fhirqa.records.dataset import Dataset
from fhirqa.records.model.chart import EVERY_KIND

RuledOut = dict[str, frozenset[str]]  # a phrase, and the names of the concepts that it is not
_ROUNDS_OF_DOUBT = 3


def learn_refusals(examples: Sequence[Example], phrases: Mapping[str, str]) -> frozenset[str]:
    """Those wordings that more of the corpus's questions refuse than answer."""
    votes = Counter(own for one in examples if not one.is_answerable for own in _wordings(one, phrases))
    if votes:
        votes.subtract(own for one in examples if one.is_answerable for own in _wordings(one, phrases))
    return frozenset(+votes)


def _wordings(example: Example, phrases: Mapping[str, str]) -> Iterator[str]:
    """In ordinary wording the concept is what cannot be answered, so the lesson must not reach other concepts."""
    yield (own := unmasked(example.annotation.question))
    wording = example.wording(phrases)
    if str(wording) != own and any(is_rare(word) for word in wording.words if word.islower()):
        yield str(wording)


def doubts_overruled(example: Example, model: Model, data: Dataset | None) -> RuledOut:
    """The records that the parser thinks may be meant, where the annotator says that there is no record."""
    annotation, found = example.annotation, RuledOut()
    if not data or annotation.answer_kind is not AnswerKind.NO_RECORD:
        return found
    section = data.chart(annotation.patient).section(EVERY_KIND)
    for _ in range(_ROUNDS_OF_DOUBT):
        engine = Engine(replace(model, lessons=Lessons(ruled_out=found)))
        parse = engine.parse(annotation.question, section, annotation.asked_at or None, example.given)
        absent = [one.thing for one in parse.reading.subjects if one.thing and one.is_absent]
        doubt = parse.refusal.answer if parse.refusal and parse.reading.form else None
        if not doubt or doubt.status is not Status.AMBIGUOUS or len(absent) != 1:
            break
        found = merged([found, {plain(absent[0].typed): frozenset(doubt.choices)}])
    return found


def merged(lessons: Iterable[RuledOut]) -> RuledOut:
    found = RuledOut()
    for phrase, names in (pair for one in lessons for pair in one.items()):
        found[phrase] = found.get(phrase, frozenset()) | names
    return found
