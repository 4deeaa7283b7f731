"""Completes an annotation from its answer, as the paper does."""

from collections.abc import Sequence
from dataclasses import replace

from fhirqa.corpus.annotations import Annotation
from fhirqa.corpus.lines import AnswerKind
from fhirqa.errors import FhirqaError, FormError
from fhirqa.grammar.syntax import parse
from fhirqa.grammar.tree import Call, Form, Lambda, Name, Text, nodes, with_leaves
from fhirqa.grammar.types import check, is_simple
from fhirqa.qa.execution.executor import CUI
from fhirqa.qa.execution.operators import OPERATORS, SIGNATURES
from fhirqa.qa.parsing.concepts.subjects import X
from fhirqa.qa.parsing.reshaping import arguments_for
from fhirqa.qa.parsing.shapes import Shape, shape_of
from fhirqa.qa.training.concept_codes import (
    coded_mentions,
    commonest,
    concepts_of,
    is_named,
    names_a_concept,
    subject_of,
)
from fhirqa.qa.training.tagging import marks_in, tags_in
from fhirqa.records.dataset import Dataset
from fhirqa.records.model.chart import Chart, Event, Kind
from fhirqa.records.model.concept import Concept


def shape_in(annotation: Annotation) -> Shape:
    """Raises DataError for a form that does not parse or type-check."""
    try:
        forms = [parse(text) for text in (annotation.simple_form, annotation.form) if text]
        for form in forms:
            check(form, SIGNATURES)
    except FormError as error:
        raise annotation.error(error) from None
    if not forms:
        raise annotation.error("it has no logical form")
    return shape_of(forms[0])


def answer_records(annotation: Annotation, chart: Chart) -> list[Event]:
    """A record for each resource chosen. Of a panel's components, the one that a phrase names, if any."""
    phrases, chosen = {annotation.phrase, *map(annotation.text_of, annotation.concepts)}, dict[str, Event]()
    wanted = set(annotation.answer)
    found = [one for one in chart.events if one.reference in wanted or one.reference.partition("/")[2] in wanted]
    for event in sorted(found, key=lambda one: (not any(is_named(own, one) for own in phrases), one.is_component)):
        chosen.setdefault(event.reference, event)
    if (person := f"Patient/{chart.patient.id}") in wanted:
        chosen[person] = Event(person, Kind.PERSON, Concept(names=(annotation.phrase,)))
    return list(chosen.values())


def completed(annotation: Annotation, data: Dataset | None) -> Annotation:
    """With its tags, both forms and, where the data has its answer, each concept's code and name."""
    annotation = replace(annotation, tags=annotation.tags or tags_in(annotation))
    if annotation.answer_kind is AnswerKind.UNANSWERABLE:
        return annotation
    shape = shape_in(annotation)
    if annotation.simple_form and not is_simple(parse(annotation.simple_form)):
        annotation = replace(annotation, form=annotation.form or annotation.simple_form, simple_form="")
    annotation = replace(annotation, simple_form=annotation.simple_form or str(shape.simple_form))
    if not (data and annotation.has_answer):
        return annotation
    try:
        chart = data.chart(annotation.patient)
        records = answer_records(annotation, chart)
    except FhirqaError as error:
        raise annotation.error(error) from None
    if annotation.answer and not records:
        return annotation
    form, references = _form_of(annotation, shape, records), {one.reference.partition("/")[2]: one for one in records}
    return replace(
        annotation,
        concepts=coded_mentions(annotation, form if annotation.form else None, records, chart),
        kind=commonest(records).kind.value if records else annotation.kind,
        answer=tuple(references[one].reference if one in references else one for one in annotation.answer),
        patient=chart.patient.id,
        form=str(form or ""),
    )


def _form_of(annotation: Annotation, shape: Shape, records: Sequence[Event]) -> Form | None:
    if not annotation.form:
        return flat_form(annotation, shape, subject_of(records) if records else subject_named(annotation))
    form = parse(annotation.form)
    # A chart is seldom coded in UMLS, so the CUI that is asked for gives way to the answer's own codes.
    cuis = [one for one in concepts_of(form) if records and isinstance(one, Name) and CUI.fullmatch(one.text)]
    return with_leaves(form, lambda one: subject_of(records)[0].arguments[1] if one in cuis[:1] else one)


def subject_named(annotation: Annotation) -> tuple[Call, ...]:
    """By its phrase, for want of a record to take a code from."""
    return tuple(Call("has_concept", (X, Text(annotation.text_of(one)))) for one in annotation.concepts[:1])


def flat_form(annotation: Annotation, shape: Shape, subject: Sequence[Call]) -> Form | None:
    """The shape with the question's times and numbers. None where the question does not give one that it needs."""
    marks = marks_in(annotation)
    given = {name: own for name in shape.filters if (own := arguments_for(name, marks)) is not None}
    if not (subject and shape.is_flat and given.keys() == shape.filters):
        return None
    filters = sorted(shape.filters, key=lambda name: (OPERATORS[name].in_paper != ("time_within",), name))
    return chained(annotation, shape, Lambda(X.text, (*subject, *(Call(name, (X, *given[name])) for name in filters))))


def chained(annotation: Annotation, shape: Shape, form: Form) -> Form | None:
    """With the shape's operators applied to a set."""
    marks = marks_in(annotation)
    for name in shape.chain:
        if (arguments := arguments_for(name, marks)) is None:
            return None
        form = Call(name, (form, *arguments))
    return form


def frame_of(annotation: Annotation) -> str:
    """The time frame of the full form's concept, such as `status` or `visit`; empty where it has none."""
    calls = (one for one in nodes(parse(annotation.form)) if isinstance(one, Call)) if annotation.form else ()
    return next((str(one.arguments[2]) for one in calls if names_a_concept(one) and one.arguments[2:]), "")
