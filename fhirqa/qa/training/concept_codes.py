"""Which of a chart's concepts each marked phrase, and each concept of a form, stands for."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from fhirqa.corpus.annotations import Annotation, Mention
from fhirqa.grammar.tree import Call, Codes, Form, Lambda, Name, nodes
from fhirqa.normalizer.linking.verify import Phrase, Verdict, contradicts, known_apart, verify
from fhirqa.normalizer.text.words import words
from fhirqa.qa.execution.operators import OPERATORS
from fhirqa.qa.execution.views import entry_for
from fhirqa.qa.parsing.concepts.subjects import X
from fhirqa.records.model.chart import Chart, Event, Kind
from fhirqa.records.model.concept import Concept


def code_of(concept: Concept) -> str:
    return concept.codes[0] if concept.codes else concept.text_code


def is_named(phrase: str, event: Event) -> bool:
    own, entry = Phrase(words(phrase)), entry_for(event.kind, event.concept)
    return bool(own.words) and verify(own, entry.profile, entry.domain) >= Verdict.KIND


def is_known_apart(phrase: str, event: Event) -> bool:
    """Whether the terms know the phrase as something else."""
    own, entry = Phrase(words(phrase)), entry_for(event.kind, event.concept)
    is_other = known_apart(own, entry.profile, entry.domain) or contradicts(own, entry.profile, entry.domain)
    return is_other and not is_named(phrase, event)


def names_a_concept(form: Form) -> bool:
    return isinstance(form, Call) and OPERATORS[form.operator].in_paper == ("concept",) and len(form.arguments) > 1


def concepts_of(form: Form) -> list[Form]:
    """Each once: its codes, or a phrase."""
    calls = (one for one in nodes(form) if isinstance(one, Call) and names_a_concept(one))
    return list(dict.fromkeys(one.arguments[1] for one in calls))


def subject_of(records: Sequence[Event]) -> tuple[Call, Call]:
    """The conditions that select records like these."""
    codes, kind = Codes(frozenset(code_of(one.concept) for one in records)), commonest(records).kind
    operator = "has_family_history" if kind is Kind.FAMILY_HISTORY else "has_concept"
    return Call(operator, (X, codes)), Call("of_kind", (X, Name(kind)))


def commonest(records: Sequence[Event]) -> Event:
    counts = Counter((one.kind, one.concept) for one in records)
    return max(records, key=lambda one: counts[one.kind, one.concept])


def _covers(concept: Form, event: Event) -> bool:
    return isinstance(concept, Codes) and any(one.is_in(concept.codes) for one in event.concepts)


def with_concept_of(form: Form, records: Sequence[Event]) -> Form:
    """About these records' concept in place of the one that it asks for, if it is clear which that is."""
    asked = list(dict.fromkeys(asked_for(form)))
    if len(asked) > 1:
        free = [own for own in asked if not any(_covers(own, one) for one in records)]
        asked, records = free, [one for one in records if not any(_covers(own, one) for own in asked)]
    return _replaced(form, asked[0], subject_of(records)) if len(asked) == 1 and records else form


def asked_for(form: Form) -> Iterator[Form]:
    """The concepts whose records can be the answer, which a landmark's cannot."""
    if isinstance(form, Call):
        yield from (own for one in form.arguments for own in asked_for(one))
    for condition in form.conditions if isinstance(form, Lambda) else ():
        if isinstance(condition, Call) and names_a_concept(condition):
            yield condition.arguments[1]
        elif isinstance(condition, Call) and condition.operator == "among":
            yield from asked_for(condition)


def _replaced(form: Form, concept: Form, subject: tuple[Call, Call]) -> Form:
    if isinstance(form, Call):
        return replace(form, arguments=tuple(_replaced(one, concept, subject) for one in form.arguments))
    if not isinstance(form, Lambda):
        return form
    calls = [one for one in form.conditions if isinstance(one, Call)]
    if old := [one for one in calls if names_a_concept(one) and one.arguments[1] == concept]:
        return replace(
            form, conditions=(*subject, *(one for one in calls if one not in old and one.operator != "of_kind"))
        )
    return replace(form, conditions=tuple(_replaced(one, concept, subject) for one in calls))  # type: ignore[misc]


def coded_mentions(
    annotation: Annotation, form: Form | None, records: Sequence[Event], chart: Chart
) -> tuple[Mention, ...]:
    """Each with the code of its own concept, or with none where that is not clear. `records` are the answer's."""
    records = [one for one in records if one.kind is not Kind.PERSON]  # the Patient resource has no one concept
    groups = _groups(form, records, chart, len(annotation.concepts))
    named = {
        mention: found for mention in annotation.concepts if (found := _named_in(annotation.text_of(mention), groups))
    }
    mentions = [one for one in annotation.concepts if one not in named]
    free = [group for group in groups if not any(own in group for own in named.values())]
    if len(mentions) == 1 and (len(annotation.concepts) == 1 or len(free) == 1):
        # A phrase that the terms do not know is the one concept that is left, or with no rival the answer's.
        left = free[0] if len(free) == 1 else records if free else ()
        named |= {mentions[0]: commonest(left)} if left else {}
    return tuple(
        replace(one, code=code_of(named[one].concept), name=named[one].concept.name)
        if one in named
        else Mention(one.start, one.end)
        for one in annotation.concepts
    )


def _groups(form: Form | None, records: Sequence[Event], chart: Chart, mentions: int) -> list[list[Event]]:
    """For each concept of the form, its records: those of the answer, if it has any. A phrase may have none."""
    if form is None:
        codes = dict.fromkeys(code_of(one.concept) if mentions > 1 else "" for one in records)
        return [[one for one in records if code in ("", code_of(one.concept))] for code in codes]
    if len(concepts := concepts_of(form)) == 1 and records:
        return [list(records)]
    return [
        [one for one in records if _covers(concept, one)] or [one for one in chart.events if _covers(concept, one)]
        for concept in concepts
    ]


def _named_in(phrase: str, groups: list[list[Event]]) -> Event | None:
    """A record of the one group that the phrase names."""
    found = [one for one in map(commonest, filter(None, groups)) if is_named(phrase, one)]
    return found[0] if len(found) == 1 else None
