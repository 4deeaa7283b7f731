"""Whether a model answers an annotated question right."""

from dataclasses import dataclass, replace
from datetime import datetime
from math import isclose

from fhirqa.corpus.annotations import Annotation
from fhirqa.corpus.lines import AnswerKind
from fhirqa.errors import FhirqaError
from fhirqa.grammar.syntax import parse
from fhirqa.qa.answer import Answer, AnswerType, Scalar, Status
from fhirqa.qa.engine import Engine
from fhirqa.qa.execution.timeframes import parse_now
from fhirqa.qa.model import Model
from fhirqa.qa.parsing.shapes import Shape, shape_of
from fhirqa.qa.training.checks import finds_no_record, labelled_answer
from fhirqa.qa.training.examples import Example
from fhirqa.records.dataset import Dataset

_WHOLE_SETS = {"count", "trend", "list", "summary", "sum", "mean"}
_GIVE_RECORDS = {"latest", "earliest", "max", "min", "list", "summary", "trend"}


@dataclass(frozen=True)
class Judgement:
    answer: Answer
    expected: str  # in words
    is_answered: bool
    is_right: bool
    patient: str  # the name


def moment_of(example: Example, now: datetime) -> datetime:
    try:
        return parse_now(example.annotation.asked_at or now)
    except FhirqaError as error:
        raise example.annotation.error(error) from None


def judged(example: Example, model: Model, data: Dataset, now: datetime) -> Judgement:
    """From the raw question. The example must have an answer."""
    engine, annotation, moment = Engine(model, notes=False), example.annotation, moment_of(example, now)
    try:
        answer = engine.ask(annotation.question, chart := data.chart(annotation.patient), moment)
    except FhirqaError as error:
        raise annotation.error(error) from None
    expected = _expected(example, engine, data, moment) if example.is_answerable else None
    is_answered = answer.status is Status.ANSWERED or (answer.status is Status.NOT_FOUND and not annotation.answer)
    is_right = is_answered and _is_right(answer, expected, example) if example.is_answerable else not is_answered
    words = expected.text if expected else labelled_answer(annotation, chart)
    return Judgement(replace(answer, records=()), words, is_answered, is_right, chart.patient.label)


def can_be_judged(example: Example, data: Dataset | None) -> bool:
    """A question that cannot be answered may be about nobody."""
    return bool(data and example.annotation.has_answer and (example.is_answerable or example.annotation.patient))


def _is_right(answer: Answer, expected: Answer | None, example: Example) -> bool:
    if not (answer.logical_form and _is_of_the_sort(answer, example)):
        return False
    if example.annotation.answer_kind is AnswerKind.NO_RECORD:
        return finds_no_record(answer) and (expected is None or answer.value == expected.value)
    return _rests_on(answer, example.annotation, example.shape.in_paper) and _has_value(answer, expected, example)


def _rests_on(answer: Answer, annotation: Annotation, shape: Shape) -> bool:
    """Whether the answer's evidence is the resources chosen: all of them, or for one record, one of those that tie."""
    chosen, evidence = ({one.rpartition("/")[2] for one in listing} for listing in (annotation.answer, answer.evidence))
    if shape.head in _WHOLE_SETS:
        return evidence == chosen
    is_tied = len({one.time for one in answer.records}) == 1 or shape.head in ("max", "min")
    if is_tied or answer.type is AnswerType.BOOLEAN:
        return not chosen.isdisjoint(evidence)
    return bool(evidence) and answer.evidence[0].rpartition("/")[2] in chosen


def _expected(example: Example, engine: Engine, data: Dataset, now: datetime) -> Answer | None:
    annotation = example.annotation
    try:
        answer = engine.run(annotation.form, data.chart(annotation.patient), now) if annotation.form else None
    except FhirqaError:
        return None
    if annotation.answer_kind is AnswerKind.NO_RECORD:
        return answer if answer and finds_no_record(answer) else None
    if not answer or answer.status is not Status.ANSWERED:
        return None
    # Where the form and the chosen resources disagree, the resources are the key.
    return (
        answer if answer.type is AnswerType.BOOLEAN or _rests_on(answer, annotation, example.shape.in_paper) else None
    )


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
