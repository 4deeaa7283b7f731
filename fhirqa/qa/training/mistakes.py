"""The questions of its own corpus that a model gets wrong."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from fhirqa.corpus.annotations import Annotation
from fhirqa.normalizer.models.inventory import Progress, quietly
from fhirqa.qa.model import Model
from fhirqa.qa.training.examples import Example
from fhirqa.qa.training.judging import can_be_judged, judged
from fhirqa.records.dataset import Dataset


@dataclass(frozen=True)
class Mistake:
    annotation: Annotation
    expected: str
    given: str


def mistakes(
    examples: Sequence[Example], model: Model, data: Dataset | None, now: datetime, progress: Progress = quietly
) -> list[Mistake]:
    """A question with an answer is judged by that, and any other by its form."""
    found = []
    for number, example in enumerate(examples, 1):
        annotation = example.annotation
        if data and can_be_judged(example, data):
            if not (own := judged(example, model, data, now)).is_right:
                found.append(Mistake(annotation, own.expected, own.answer.text))
        elif not example.is_answerable:
            if shape := example.as_asked(model):
                found.append(Mistake(annotation, annotation.answer_kind, str(shape)))
        elif not ((shape := example.as_asked(model)) and shape.agrees_with(example.wanted)):
            found.append(Mistake(annotation, str(example.shape), str(shape or "not understood")))
        progress("Checks", number, len(examples))
    return found
