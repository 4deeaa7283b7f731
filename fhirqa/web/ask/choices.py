"""What to ask next: the readings of an ambiguous question, and questions that a chart can answer."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from fhirqa.grammar.tree import Call, Codes, Lambda, Name
from fhirqa.qa.answer import Answer, Span, Status
from fhirqa.qa.engine import MAX_QUESTION_LENGTH
from fhirqa.qa.execution.amounts import amount
from fhirqa.qa.phrasing import records as phrasing
from fhirqa.records.model.chart import MEDICATIONS, Event, Kind, Patient
from fhirqa.web.ask.highlights import concept_spans

Ask = Callable[[str], Answer]

_RESULT = frozenset({Kind.OBSERVATION})
_TEMPLATES = (
    (_RESULT, "What is the trend in {her} {name}?"),
    (_RESULT, "What was {her} highest {name}?"),
    (_RESULT, "What was {her} last {name}?"),
    (MEDICATIONS, "What medications is {she} on?"),
    (MEDICATIONS, "When did {she} start {name}?"),
    (frozenset({Kind.CONDITION}), "When was {she} diagnosed with {name}?"),
    (frozenset({Kind.ALLERGY}), "Does {she} have any allergies?"),
    (frozenset({Kind.IMMUNIZATION}), "When was {her} last {name} vaccine?"),
    (frozenset({Kind.PROCEDURE}), "When was {her} last {name}?"),
)
_PRONOUNS = {"female": ("she", "her"), "male": ("he", "his")}
_TRIES = 3
_REWORDED_AT_MOST = 20
_DAY = re.compile(r"\d{4}-\d\d-\d\d")
_DETAIL = re.compile(r",.*| \(.*| -.*| by .*| \d[\d.]* ?(MG|ML|UNT|ACTUAT|HR)\b.*", re.IGNORECASE)


@dataclass(frozen=True)
class Choice:
    """It has a question or a form."""

    label: str
    question: str = ""
    form: str = ""


def choices(question: str, answer: Answer, events: Sequence[Event], ask: Ask) -> Iterator[Choice]:
    """Each is the question reworded, where that is understood, or else lists the records of that name.

    One that can be neither is left to the answer's sentence.
    """
    concepts = {concept for event in events for concept in event.concepts} if answer.choices else ()
    for number, label in enumerate(answer.choices):
        named = frozenset(concept.text_code for concept in concepts if concept.name == label)
        wordings = (_with_name if named else _with_detail)(question, answer.explanation.spans, label)
        tried = (one for one in wordings if len(one) <= MAX_QUESTION_LENGTH and number < _REWORDED_AT_MOST)
        if settled := next((one for one in tried if _settles(ask(one), label if named else "")), None):
            yield Choice(label, settled)
        elif named:
            yield Choice(label, form=str(Lambda("x", (Call("has_concept", (Name("x"), Codes(named))),))))


def _with_name(question: str, spans: tuple[Span, ...], name: str) -> Iterator[str]:
    for span in [one for one in spans if one.role == "concept"] or concept_spans(spans):
        for spelling in dict.fromkeys((phrasing.plain(name), name)):
            yield f"{question[: span.start]}{spelling}{question[span.end :]}"


def _with_detail(question: str, spans: tuple[Span, ...], label: str) -> Iterator[str]:
    """A day, or a unit for a number or for the answer."""
    stem = question.rstrip("?.! ")
    if _DAY.fullmatch(label):
        yield f"{stem} on {label}?"
    elif question:
        yield from (f"{question[: one.end]} {label}{question[one.end :]}" for one in spans if one.role == "measurement")
        yield f"{stem} in {label}?"


def _settles(answer: Answer, name: str) -> bool:
    linked = any(own == name and verdict == "same" for own, _, verdict in answer.explanation.concepts)
    return answer.status in (Status.ANSWERED, Status.NOT_FOUND) and (linked or not name)


def suggestions(patient: Patient, events: tuple[Event, ...], ask: Ask) -> Iterator[str]:
    """About what the chart has most of. Each has been asked, and answered with evidence."""
    she, her = _PRONOUNS.get(patient.gender, ("the patient", "the patient's"))
    own = (one for one in reversed(events) if not one.is_component and (one.kind not in _RESULT or _is_a_test(one)))
    # A result counts once for each value, so that a height which never changes is not the first choice.
    distinct = dict.fromkeys((one.kind, one.concept.name, amount(one) if one.kind in _RESULT else one) for one in own)
    counts = Counter((kind, name) for kind, name, _ in distinct)
    unused = [(kind, _short(name)) for (kind, name), _ in counts.most_common()]
    for kinds, template in _TEMPLATES:
        for kind, name in [one for one in unused if one[0] in kinds][:_TRIES]:
            question = template.format(she=she, her=her, name=name)[:MAX_QUESTION_LENGTH]
            if (answer := ask(question)).status is Status.ANSWERED and answer.records:
                if "{name}" in template:
                    unused.remove((kind, name))
                yield question
                break


def _is_a_test(result: Event) -> bool:
    """With a number, and not filed as something else, such as a drain's output."""
    return result.is_test is not False and amount(result) is not None


def _short(name: str) -> str:
    words = _DETAIL.sub("", phrasing.plain(name)).split()
    return " ".join(word.lower() if len(word) > 2 and word.isalpha() and word.istitle() else word for word in words)
