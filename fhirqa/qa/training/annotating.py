"""Completes an annotation from its answer, as the paper does, and checks it."""

from collections import Counter
from dataclasses import replace
from datetime import datetime

from fhirqa.corpus.annotations import Annotation
from fhirqa.errors import DataError, FhirqaError, FormError
from fhirqa.grammar.syntax import parse
from fhirqa.grammar.tree import Call, Codes, Form, Lambda, Name, nodes, with_leaves
from fhirqa.grammar.types import check, is_simple
from fhirqa.normalizer.linking.verify import Phrase, Verdict, verify
from fhirqa.normalizer.text.words import words
from fhirqa.qa.answer import Answer, AnswerType, Status
from fhirqa.qa.engine import Engine
from fhirqa.qa.execution.executor import CUI
from fhirqa.qa.execution.operators import OPERATORS, SIGNATURES
from fhirqa.qa.execution.views import entry_for
from fhirqa.qa.parsing.concepts.subjects import X
from fhirqa.qa.parsing.reshaping import arguments_for
from fhirqa.qa.parsing.shapes import Shape, shape_of
from fhirqa.qa.training.tagging import marks_in, tags_in
from fhirqa.records.dataset import Dataset
from fhirqa.records.model.chart import Chart, Event, Kind
from fhirqa.records.model.concept import Concept

_WHOLE_SETS = {"count", "trend", "list", "summary", "sum", "mean"}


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


def code_of(concept: Concept) -> str:
    return concept.codes[0] if concept.codes else concept.text_code


def answer_records(annotation: Annotation, chart: Chart) -> list[Event]:
    """A record for each resource chosen. Of a panel's components, the one that the phrase names, if any."""
    phrase, chosen = Phrase(words(annotation.phrase)), dict[str, Event]()

    def is_named(event: Event) -> bool:
        entry = entry_for(event.kind, event.concept)
        return bool(phrase.words) and verify(phrase, entry.profile, entry.domain) >= Verdict.KIND

    wanted = set(annotation.answer)
    found = [one for one in chart.events if one.reference in wanted or one.reference.partition("/")[2] in wanted]
    for event in sorted(found, key=lambda one: (not is_named(one), one.is_component)):
        chosen.setdefault(event.reference, event)
    if (person := f"Patient/{chart.patient.id}") in wanted:
        chosen[person] = Event(person, Kind.PERSON, Concept(names=(annotation.phrase,)))
    return list(chosen.values())


def completed(annotation: Annotation, data: Dataset | None) -> Annotation:
    """With its tags, both forms and, where the data has its answer, that record's code, name and kind."""
    shape = shape_in(annotation)
    if annotation.simple_form and not is_simple(parse(annotation.simple_form)):
        annotation = replace(annotation, form=annotation.form or annotation.simple_form, simple_form="")
    tags = annotation.tags or tags_in(annotation)
    annotation = replace(annotation, tags=tags, simple_form=annotation.simple_form or str(shape.simple_form))
    if not (data and annotation.answer):
        return annotation
    try:
        chart = data.chart(annotation.patient)
        records = answer_records(annotation, chart)
    except FhirqaError as error:
        raise annotation.error(error) from None
    if not records:
        return annotation
    (kind, concept), _ = Counter((one.kind, one.concept) for one in records).most_common(1)[0]
    references = {one.reference.partition("/")[2]: one.reference for one in records}
    codes = Codes(frozenset(code_of(one.concept) for one in records))
    form = _with_codes(parse(annotation.form), codes) if annotation.form else _full_form(annotation, shape, codes, kind)
    return replace(
        annotation,
        concepts=tuple(replace(one, code=code_of(concept), name=concept.name) for one in annotation.concepts),
        kind=kind.value,
        answer=tuple(references.get(one, one) for one in annotation.answer),
        patient=chart.patient.id,
        form=str(form or ""),
    )


def _with_codes(form: Form, codes: Codes) -> Form:
    """A chart is seldom coded in UMLS, so a bare CUI gives way to the answer's own codes."""
    return with_leaves(form, lambda one: codes if isinstance(one, Name) and CUI.fullmatch(one.text) else one)


def _full_form(annotation: Annotation, shape: Shape, codes: Codes, kind: Kind) -> Form | None:
    """None where the question does not give a condition's argument."""
    if not shape.is_flat:
        return None
    marks = marks_in(annotation)
    given = {name: own for name in (*shape.filters, *shape.chain) if (own := arguments_for(name, marks)) is not None}
    if not given.keys() >= {*shape.filters, *shape.chain}:
        return None
    subject = Call("has_family_history" if kind is Kind.FAMILY_HISTORY else "has_concept", (X, codes))
    filters = sorted(shape.filters, key=lambda name: (OPERATORS[name].in_paper != ("time_within",), name))
    form: Form = Lambda(
        X.text, (subject, Call("of_kind", (X, Name(kind))), *(Call(name, (X, *given[name])) for name in filters))
    )
    for name in shape.chain:
        form = Call(name, (form, *given[name]))
    return form


def frame_of(annotation: Annotation) -> str:
    """The time frame of the full form's concept, such as `status` or `visit`; empty where it has none."""
    calls = (one for one in nodes(parse(annotation.form)) if isinstance(one, Call)) if annotation.form else ()
    return next(
        (
            str(one.arguments[2])
            for one in calls
            if OPERATORS[one.operator].in_paper == ("concept",) and one.arguments[2:]
        ),
        "",
    )


def rests_on(answer: Answer, annotation: Annotation, shape: Shape) -> bool:
    """Whether the answer's evidence is the resources chosen: all of them, or for one record, one of those that tie."""
    chosen, evidence = ({one.rpartition("/")[2] for one in listing} for listing in (annotation.answer, answer.evidence))
    if shape.head in _WHOLE_SETS:
        return evidence == chosen
    is_tied = (
        answer.type is AnswerType.BOOLEAN
        or len({one.time for one in answer.records}) == 1
        or shape.head in ("max", "min")
    )
    return (
        not chosen.isdisjoint(evidence)
        if is_tied
        else bool(evidence) and answer.evidence[0].rpartition("/")[2] in chosen
    )


def problems(annotation: Annotation, data: Dataset | None, now: datetime | str | None = None) -> list[str]:
    """The paper's three checks and, given data, a fourth: that executing the form gives the chosen resources."""
    found = [] if annotation.answer else ["no resource is chosen as the answer"]
    found += [] if annotation.concepts else ["no concept is marked; put it in [square brackets]"]
    try:
        whole = completed(replace(annotation, origin=""), data)
        if found or not data:
            return found
        chart = data.chart(whole.patient)
        if absent := set(whole.answer) - {one.reference for one in answer_records(whole, chart)}:
            return [f"not among this patient's records: {', '.join(sorted(absent))}"]
        if not whole.form:
            raise DataError("the form has a condition that the question's words do not give; write the full form")
        answer = Engine().run(whole.form, chart, whole.asked_at or now)
    except FhirqaError as error:
        return [*found, str(error)]
    if answer.status is Status.UNSUPPORTED or not rests_on(answer, whole, shape_in(whole)):
        return [f"the form gives {', '.join(answer.evidence[:5]) or 'no resource'}, not those chosen. {answer.text}"]
    return []
