"""What a query names, and what it does with those records: all that the linker needs to find its subject."""

from dataclasses import replace

from fhirqa.qa.parsing.composition.queries import LIFE, Misfit, Query, limit_of
from fhirqa.qa.parsing.concepts.linker import Linker
from fhirqa.qa.parsing.concepts.subjects import NoSuchSubject, Subject, Use
from fhirqa.qa.parsing.reading.marks import Mark
from fhirqa.qa.parsing.roles import CONDITIONS, CUES, LIMITS, NAMES, OPERATOR_OF, STAYS

_OF_AN_ADMISSION = {"arrival", "at_discharge", "admission_type", "admitted_from", "discharged_to"}


def linked_subject(linker: Linker, query: Query, use: Use) -> Subject:
    names, cues = _names_and_cues(query)
    is_of_occasions = query.has("drug") and not use.operators.isdisjoint({"count", "time", "time_since"})
    if is_of_occasions and linker.says("dose") and "prescribed" not in cues:
        cues |= {"given"}
    if use.is_now:
        cues -= {"given"}  # an order says whether it goes on, and a dose does not
    if query.has("visit"):
        cues -= STAYS
    if not names and not cues and query.has(_OF_AN_ADMISSION):
        cues = frozenset({"admission"})
    try:
        return linker.subject(*((names[0].text, names[0].role) if names else ("", "")), cues, use)
    except NoSuchSubject as error:
        asked = (one for one in query.marks if OPERATOR_OF.get(one.role) in use.operators)
        raise Misfit(*asked, of=error.family) from None


def _names_and_cues(query: Query) -> tuple[list[Mark], frozenset[str]]:
    """A culture goes by its organism, or else its specimen, and never by a drug that it was tested against."""
    names, cues = query.of(NAMES), query.roles.intersection(CUES)
    if query.has(LIFE):
        return [Mark("fact", "death")], frozenset()
    if query.has("germ"):
        return query.of("germ"), cues - {"any_culture"}
    if len({one.role for one in names}) > 1 or query.has("resistant", "susceptible"):
        return query.of("sample") or query.of(NAMES.keys() - {"drug"}), cues | {"any_culture"}
    if query.has("organism", "specimen", "susceptibility") and not query.has("test", "any_lab"):
        return query.of(NAMES.keys() - {"drug"}), cues | {"any_culture"}
    return names, cues


def with_own_use(use: Use, query: Query) -> Use:
    """With what the query's own conditions need of the records."""
    tested = (one for one in query.everything() if one in query.marks or _is_in_a_condition(one, query))
    own = {OPERATOR_OF[one.role] for one in tested if one.role in CONDITIONS and not _is_of_length(one)}
    numbers = use.needs_numbers or not own.isdisjoint(map(OPERATOR_OF.get, LIMITS))
    return replace(
        use,
        operators=use.operators | own,
        needs_numbers=numbers,
        is_existence=use.is_existence and not numbers,
        is_now=use.is_now or query.has("current"),
        is_windowed=query.has("date") or bool(query.modifiers),
        needs_course=use.needs_course or query.has("end", "at_discharge"),
    )


def _is_in_a_condition(mark: Mark, query: Query) -> bool:
    return any(mark in part.marks or _is_in_a_condition(mark, part) for one in query.groups for part in one.parts)


def _is_of_length(mark: Mark) -> bool:
    return mark.role in LIMITS and limit_of(mark).is_length
