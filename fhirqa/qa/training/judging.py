"""Whether a model answers an annotated question right."""

from dataclasses import dataclass, replace
from datetime import datetime
from math import isclose

from fhirqa.errors import FhirqaError
from fhirqa.grammar.syntax import parse
from fhirqa.qa.answer import Answer, AnswerType, Scalar, Status
from fhirqa.qa.engine import Engine
from fhirqa.qa.execution.timeframes import parse_now
from fhirqa.qa.model import Model
from fhirqa.qa.parsing.shapes import Shape, shape_of
from fhirqa.qa.training.annotating import rests_on
from fhirqa.qa.training.examples import Example
from fhirqa.records.dataset import Dataset

_GIVE_RECORDS = {"latest", "earliest", "max", "min", "list", "summary", "trend"}


@dataclass(frozen=True)
class Judgement:
    answer: Answer
    expected: Answer | None  # of the annotated form, where that gives the chosen resources
    is_right: bool

    @property
    def is_answered(self) -> bool:
        return self.answer.status is Status.ANSWERED


def moment_of(example: Example, now: datetime) -> datetime:
    try:
        return parse_now(example.annotation.asked_at or now)
    except FhirqaError as error:
        raise example.annotation.error(error) from None


def judged(example: Example, model: Model, data: Dataset, now: datetime) -> Judgement:
    """From the raw question. The example must have an answer."""
    engine, annotation, moment = Engine(model, notes=False), example.annotation, moment_of(example, now)
    try:
        answer = engine.ask(annotation.question, data.chart(annotation.patient), moment)
    except FhirqaError as error:
        raise annotation.error(error) from None
    expected = _expected(example, engine, data, moment)
    is_right = answer.status is Status.ANSWERED and _is_of_the_sort(answer, example)
    is_right = (
        is_right and rests_on(answer, annotation, example.shape.in_paper) and _has_value(answer, expected, example)
    )
    return Judgement(replace(answer, records=()), expected and replace(expected, records=()), is_right)


def _expected(example: Example, engine: Engine, data: Dataset, now: datetime) -> Answer | None:
    annotation = example.annotation
    try:
        answer = engine.run(annotation.form, data.chart(annotation.patient), now) if annotation.form else None
    except FhirqaError:
        return None
    if not answer or answer.status is not Status.ANSWERED:
        return None
    # Where the form and the chosen resources disagree, the resources are the key.
    return answer if answer.type is AnswerType.BOOLEAN or rests_on(answer, annotation, example.shape.in_paper) else None


def _is_of_the_sort(answer: Answer, example: Example) -> bool:
    given, gold = _shape_of(answer).in_paper, example.shape.in_paper
    return (
        given.head == gold.head
        or (given.is_yes_or_no and gold.is_yes_or_no)
        or {given.head, gold.head} <= _GIVE_RECORDS
    )


def _has_value(answer: Answer, expected: Answer | None, example: Example) -> bool:
    if answer.type is AnswerType.BOOLEAN:
        return answer.value is (expected.value if expected else True)
    # The paper's forms, which have a time frame, say `time` for a start and an end alike.
    shape = _shape_of(answer)
    if expected is None or (example.frame and shape.head != example.shape.head and shape.agrees_with(example.shape)):
        return answer.type is not AnswerType.COUNT or answer.value == len(set(example.annotation.answer))
    if answer.unit != expected.unit and answer.type is expected.type:  # a simple form leaves out the unit asked for
        return [one for one in shape.chain if one != "in_unit"][1:] == list(_shape_of(expected).chain[1:])
    mine, theirs = _values(answer), _values(expected)
    return len(mine) == len(theirs) and all(map(_is_same, mine, theirs))


def _shape_of(answer: Answer) -> Shape:
    return shape_of(parse(answer.logical_form or ""))


def _values(answer: Answer) -> list[Scalar | None]:
    return sorted((one.value for one in answer.value), key=str) if isinstance(answer.value, tuple) else [answer.value]


def _is_same(first: Scalar | None, second: Scalar | None) -> bool:
    if isinstance(first, int | float) and isinstance(second, int | float):
        return isclose(first, second, rel_tol=1e-6)
    return first == second
