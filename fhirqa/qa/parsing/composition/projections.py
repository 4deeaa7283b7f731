"""The form of the selected records themselves, or of what is read off them."""

from dataclasses import replace

from fhirqa.grammar.tree import Call, Form, Text
from fhirqa.qa.parsing.composition.intervals import unit_of
from fhirqa.qa.parsing.composition.queries import HEADS, TESTS, Misfit, Query
from fhirqa.qa.parsing.composition.selecting import Selector
from fhirqa.qa.parsing.composition.selections import Selection, call
from fhirqa.qa.parsing.concepts.subjects import X
from fhirqa.qa.parsing.reading.marks import Mark
from fhirqa.qa.parsing.roles import LISTS, OPERATOR_OF, SLICES, Sort
from fhirqa.qa.parsing.wording import is_plural
from fhirqa.records.model.chart import LASTING, MEDICATIONS, RESULTS, Kind

_READ_OFF_ALL = {"organism", "route", "specimen", "why", "where", "who", "reaction", "susceptibility", "discharged_to"}
_AT_THE_END = {"when": "end_time", "since": "time_since_end", "why": "end_reason"}


def bare_form(selection: Selection, sort: Sort) -> Form:
    """Where no word says what is asked of the records."""
    query, subject = selection.query, selection.subject
    if selection.is_chosen:
        return _of_the_chosen(selection, sort)
    if subject.is_flow and selection.is_scoped and sort is Sort.VALUE and not query.has(SLICES):
        return call("sum", selection.records())
    is_now = sort is Sort.LIST_NOW and not (query.has("ever", "end") or selection.is_scoped)
    if (is_now or query.has("current", "at_discharge")) and selection.is_results and not query.has(SLICES):
        return selection.record()
    if sort in LISTS or query.has(SLICES) or (subject.is_class and not subject.within):
        return _list(selection, is_now)
    return _of_the_likeliest(selection)


def _of_the_chosen(selection: Selection, sort: Sort) -> Form:
    query, subject, record = selection.query, selection.subject, selection.record()
    # "Last colonoscopy?" asks when, as such a record has no value.
    is_bare = sort is Sort.VALUE and subject.thing and not query.has("test") and not any(one.gap for one in query.marks)
    if is_bare and subject.kinds <= {Kind.PROCEDURE, Kind.IMMUNIZATION, Kind.ENCOUNTER}:
        return call("time", record)
    if sort is Sort.NAME and subject.is_class:
        return call("name", record)
    return call("result", record) if subject.is_a_test_without_results else record


def _list(selection: Selection, is_now: bool) -> Form:
    if selection.subject.within == "ward" and selection.query.has("current"):  # nobody is in two at once
        return _of_the_likeliest(selection)
    if is_now and selection.subject.kinds <= LASTING and not selection.query.has("current"):
        selection = selection.where(call("is_open", X))
    return selection.records(selection.predicate() if selection.query.has("among") else None)


def _of_the_likeliest(selection: Selection) -> Form:
    query, subject = selection.query, selection.subject
    if subject.is_a_test_without_results:
        return call("result", selection.record())  # "what is her blood type?" is not answered by its being tested
    is_after = query.modified("after") and not query.modified("before")
    record = selection.record("earliest" if is_after or query.has("start") else "latest")
    return call(OPERATOR_OF["where"], record) if subject.within == "ward" else record


def projection_form(selector: Selector, selection: Selection, head: Mark, sort: Sort) -> Form:
    query = selection.query
    if _is_of_several(selection, head, sort):
        if head.role in _READ_OFF_ALL:
            return call(OPERATOR_OF[head.role], call("each", selection.records()), *_drugs(query))
        if head.role in ("dose", "result", "instructions", "status"):
            return bare_form(replace(selection, query=query.without(HEADS)), sort)
        if query.has(SLICES):
            raise Misfit(head, *query.of(SLICES))
    default = _default_selector(selection, head)
    if default == "earliest" and selection.subject.kinds <= MEDICATIONS and not selection.is_scoped:
        selection = _in_this_stay(selector, selection)
    if head.role == "organism" and not selection.is_chosen and not query.has("germ"):
        return call(OPERATOR_OF[head.role], call("each", selection.records()))
    return _read_off(selection.record(default), selection, head)


def _is_of_several(selection: Selection, head: Mark, sort: Sort) -> bool:
    query = selection.query
    is_of_one_culture = head.role == "organism" and query.head and not is_plural(query.head.text)
    is_a_list = sort in LISTS and (not is_of_one_culture or query.has("ever"))
    return (is_a_list or query.has(SLICES)) and not selection.is_chosen


def _is_of_the_end(selection: Selection) -> bool:
    return selection.query.has("end", "discharge", "at_discharge") and selection.subject.kinds.isdisjoint(RESULTS)


def _default_selector(selection: Selection, head: Mark) -> str:
    """For when no word says which record."""
    query = selection.query
    if _is_of_the_end(selection):
        return "latest"
    if query.modified("after"):
        return "earliest"
    if head.role == "how_long" and selection.subject.kinds != {Kind.CONDITION}:
        return "latest"
    is_of_the_start = head.role in ("when", "since", "age", "how_long") or (query.has("start") and head.role != "why")
    return selection.beginning() if is_of_the_start else "latest"


def _read_off(record: Call, selection: Selection, head: Mark) -> Form:
    query, operator, is_end = selection.query, OPERATOR_OF[head.role], _is_of_the_end(selection)
    if head.role == "age" and is_end:
        return call(operator, call("ending", record))
    if head.role == "how_long" and selection.is_results and (query.has(TESTS) or query.groups):
        raise Misfit(head)  # results are moments: they do not say how long a value held
    if head.role == "where" and query.has("discharge"):
        return call("discharge_destination", record)
    operator = _AT_THE_END.get(head.role, operator) if is_end else operator
    if head.role in ("how_long", "since"):
        return call(operator, record, *unit_of(query))
    return call(operator, record, *(_drugs(query) if head.role == "susceptibility" else ()))


def _drugs(query: Query) -> list[Text]:
    return [Text(one.text) for one in query.of("drug") if query.has("susceptibility")]


def _in_this_stay(selector: Selector, selection: Selection) -> Selection:
    """On a ward, "when was it started?" is not about an earlier admission."""
    stays, records = selector.linker.view.index.stays, selection.subject.records
    if selection.is_chosen or selection.query.has("ever") or not stays or not stays[-1].current:
        return selection
    if {one.encounter == stays[-1].reference for one in records} != {True, False}:
        return selection
    stay = selector.select(Query().implying("admission", "current")).record()
    return selection.where(call("during", X, stay))
