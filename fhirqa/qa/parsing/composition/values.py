"""The form of a question that asks for a time, a number, a name or a list."""

from dataclasses import replace
from functools import partial

from fhirqa.grammar.tree import Call, Form, Text
from fhirqa.qa.execution.measurements import read_unit
from fhirqa.qa.parsing.composition.intervals import interval_form, unit_of
from fhirqa.qa.parsing.composition.periods import in_periods
from fhirqa.qa.parsing.composition.queries import HEADS, ORDERS, TESTS, Misfit, Query
from fhirqa.qa.parsing.composition.selecting import Selector
from fhirqa.qa.parsing.composition.selections import Selection, call
from fhirqa.qa.parsing.concepts.subjects import Use, X
from fhirqa.qa.parsing.reading.marks import Mark
from fhirqa.qa.parsing.roles import AGGREGATES, EXTREMES, LISTS, OPERATOR_OF, PERIODS, SLICES, STAYS, Sort
from fhirqa.qa.parsing.wording import has_word, is_plural
from fhirqa.records.model.chart import LASTING, MEDICATIONS, RESULTS, Kind
from fhirqa.records.model.quantity import Quantity

_OVER_NUMBERS = {"mean", "median", "sum", "trend", "change", "max", "min"}
_OF_A_COURSE = {"how_long", "status", "why", "instructions", "longest", "shortest"}
_READ_OFF_ALL = {"organism", "route", "specimen", "why", "where", "who", "reaction", "susceptibility", "discharged_to"}
_AT_THE_END = {"when": "end_time", "since": "time_since_end", "why": "end_reason"}
_UNUSED = {"every", "up", "down", "earlier", "later", "alive"}


def value_form(selector: Selector, query: Query, sort: Sort) -> Form:
    """A bare record stands for its value, and a bare set for its list."""
    if unused := query.of(_UNUSED):
        raise Misfit(*unused)
    if query.has("resistant", "susceptible") and not any(
        one.role == "drug" and not has_word(one.text, "any_antibiotic") for one in query.marks
    ):
        cultures = selector.select(
            query.without("resistant", "susceptible", "drug", "any_drug").implying("susceptibility")
        )
        return call("resistances" if query.has("resistant") else "sensitivities", cultures.record("each"))
    if interval := interval_form(selector, partial(value_form, selector), query):
        return interval
    for ends in (one for one in query.modified("from") if one.query.head and query.has("how_long")):
        raise Misfit(ends.joint)  # a length would not be cut to fit between them
    if query.has("age") and not (query.head or query.has("arrival", "at_discharge")):
        if (dates := query.of("date")) and not query.without("age", "unit", dates[0]).marks + query.modifiers:
            birth = selector.select(Query((Mark("fact", "date of birth"),))).record()
            return with_unit(call("age_on", birth, Text(dates[0].text)), query)
        query = query.without("age", "unit") + Query((Mark("fact", "age"),))
        if odd := query.without("fact", "current", "last").marks + tuple(one.joint for one in query.modifiers):
            raise Misfit(*odd)
    return with_unit(_arranged(selector, query, sort), query)


def with_unit(form: Form, query: Query) -> Form:
    """A length of time has its unit already."""
    units = query.of("unit")
    if not units or query.has("how_long", "since"):
        return form
    if (unit := read_unit(units[0].text)) is None:
        raise Misfit(*units)
    return form if query.has("age") and unit == "years" else call("in_unit", form, Text(unit))


def use_of(query: Query, sort: Sort) -> Use:
    heads = query.roles & HEADS
    is_of_length = query.has("how_long", STAYS, "visit")
    numbers = set() if is_of_length or query.has(PERIODS) else query.roles & _OVER_NUMBERS
    operators = {
        OPERATOR_OF[role] for role in numbers | (heads - _OVER_NUMBERS) | query.roles & {"longest", "shortest"}
    }
    return Use(
        frozenset(operators - {"trend"} | {"is_healed" for _ in query.of("end")}),
        is_now=sort is Sort.LIST_NOW and not query.has("ever", "date"),
        needs_course=query.has(_OF_A_COURSE),
        needs_value=not heads and sort not in LISTS,
        needs_numbers=bool(numbers) or (query.has("dose") and not query.is_chosen and sort is Sort.VALUE),
    )


def _arranged(selector: Selector, query: Query, sort: Sort) -> Form:
    selection = selector.select(query, use_of(query, sort), is_about_the_start=query.has("when", "count", "since"))
    if query.has(PERIODS):
        selection = in_periods(selection, sort)
        if not selection.query.has(HEADS, EXTREMES, ORDERS, SLICES) and not selection.conditions:
            assert isinstance(selection.source, Call)
            return call("by_period", *selection.source.arguments)
    query, subject = selection.query, selection.subject
    if query.has("end", "discharge", "discharged_to") and _is_of_ended(selection, sort):
        selection = selection.where(call("is_healed", X))
    if (
        query.has("organism")
        and not query.has("germ")
        and (query.has("when", "count") or _is_of_an_organism(selection))
    ):
        selection = selection.where(call("has_growth", X))
    heads = {one.role: one for one in query.of(HEADS)}
    if len(heads) > 1:
        heads = {role: one for role, one in heads.items() if role != "organism" and (role, sort) != ("sum", Sort.COUNT)}
    if query.has("how_long") and query.has("sum", "mean") and len(heads) == 2:
        return call("total_duration" if "sum" in heads else "mean_duration", selection.records(), *unit_of(query))
    if len(heads) > 1:
        raise Misfit(*heads.values())
    if not heads:
        return _records(selection, sort)
    (head,) = heads.values()
    if head.role in AGGREGATES:
        return _aggregate(selection, head)
    if head.role == "when" and sort in LISTS and not selection.is_chosen:
        if query.has("end", "discharge"):
            raise Misfit(head, *query.of("end", "discharge"))
        return call("times", selection.records())
    if head.role == "dose" and (total := _amount_given(selector, selection, head)):
        return total
    if head.role == "how_long" and subject.kinds == {Kind.ENCOUNTER} and _is_of_all_stays(selection):
        return call("total_duration", selection.records(), *unit_of(query))
    return _projection(selector, selection, head, sort)


def _is_of_ended(selection: Selection, sort: Sort) -> bool:
    """The last discharge is not that of a stay that goes on."""
    query = selection.query
    if query.has("end") and query.modified("before", "after", "since") and (sort in LISTS or query.has("count")):
        raise Misfit(*query.of("end"))  # the landmark would be set against their starts
    is_of_a_stay = selection.subject.kinds == {Kind.ENCOUNTER} and not query.has("current", "how_long")
    is_of_a_set = sort in LISTS or query.has("count") or not query.has(HEADS)
    return not query.has("date") and ((is_of_a_stay and not query.modifiers) or (is_of_a_set and query.has("end")))


def _is_of_an_organism(selection: Selection) -> bool:
    """ "The first organism" is of the first culture that grew one."""
    return selection.is_chosen and not selection.query.has("sample", "test", "any_culture")


def _is_of_all_stays(selection: Selection) -> bool:
    """ "How many days did she spend in hospital in 2020?" is not about the last stay."""
    query = selection.query
    is_within = query.has("date", "ever") or (selection.subject.within == "icu" and bool(query.modified("during")))
    return is_within and not selection.is_chosen and not query.has("current")


def _records(selection: Selection, sort: Sort) -> Form:
    query, subject = selection.query, selection.subject
    if selection.is_chosen:
        # "Last colonoscopy?" asks when, as such a record has no value.
        is_bare = (
            sort is Sort.VALUE and subject.thing and not query.has("test") and not any(one.gap for one in query.marks)
        )
        if is_bare and subject.kinds <= {Kind.PROCEDURE, Kind.IMMUNIZATION, Kind.ENCOUNTER}:
            return call("time", selection.record())
        is_of_a_test = subject.is_a_test_without_results
        operator = "name" if sort is Sort.NAME and subject.is_class else "result" if is_of_a_test else ""
        return call(operator, selection.record()) if operator else selection.record()
    if subject.is_flow and selection.is_scoped and sort is Sort.VALUE and not query.has(SLICES):
        return call("sum", selection.records())
    is_now = sort is Sort.LIST_NOW and not (query.has("ever", "end") or selection.is_scoped)
    if (is_now or query.has("current", "at_discharge")) and subject.kinds <= RESULTS and not query.has(SLICES):
        return selection.record()
    if sort in LISTS or query.has(SLICES) or (subject.is_class and not subject.within):
        if is_now and subject.kinds <= LASTING and not query.has("current"):
            selection = selection.where(call("is_open", X))
        return selection.records(selection.predicate() if query.has("among") else None)
    if subject.is_a_test_without_results:
        return call("result", selection.record())  # "what is her blood type?" is not answered by its being tested
    is_after = query.modified("after") and not query.modified("before")
    record = selection.record("earliest" if is_after or query.has("start") else "latest")
    return call(OPERATOR_OF["where"], record) if subject.within == "ward" else record


def _aggregate(selection: Selection, head: Mark) -> Form:
    query, subject = selection.query, selection.subject
    if head.role == "count" and query.has("last") and subject.within and not query.has(EXTREMES):
        raise Misfit(head, *query.of("last"))
    if head.role == "sum" and subject.kinds <= RESULTS and subject.records and not _adds_up(selection):
        return selection.record()  # "her total white count" adds nothing up
    if selection.is_chosen and not (query.has("arrival", "at_discharge") and head.role == "count"):
        raise Misfit(head, *query.of(EXTREMES, ORDERS, "arrival"))
    tested = selection.predicate() if head.role in ("count", "share") or query.has("among") else None
    if head.role == "share" and not tested:
        raise Misfit(head)
    records = selection.records(tested)
    if head.role == "count":
        is_of_drugs = query.has("any_drug") and not subject.thing and not has_word(head.text, ("times", "often"))
        counts_names = is_of_drugs and not has_word(query.of("any_drug")[0].text, ("prescription", "order", "script"))
        return call("count_distinct" if query.has("distinct") or counts_names else "count", records)
    is_ordered = subject.kinds <= MEDICATIONS - {Kind.ADMINISTRATION} and query.has("prescribed", "any_order")
    return call("sum_ordered" if head.role == "sum" and is_ordered else OPERATOR_OF[head.role], records)


def _adds_up(selection: Selection) -> bool:
    values = (one.value for one in selection.subject.records)
    are_volumes = all(isinstance(one, Quantity) and one.scale in ("mL", "ml", "L") for one in values)
    return selection.subject.is_flow or are_volumes or selection.query.has(SLICES) or selection.is_scoped


def _amount_given(selector: Selector, selection: Selection, head: Mark) -> Form | None:
    """In hospital, "how much was given" is the sum of many doses. Elsewhere it is the dose."""
    subject, query = selection.subject, selection.query
    if selection.is_chosen or query.has("current") or not has_word(head.text, ("much", "amount", "quantity", "many")):
        return None
    if subject.kinds == {Kind.ADMINISTRATION}:
        return call("sum", selection.records())
    stays = {stay.reference for stay in selector.linker.view.index.stays}
    is_in_hospital = bool(subject.records) and all(one.encounter in stays for one in subject.records)
    return call("sum_ordered", selection.records()) if is_in_hospital and query.has("prescribed") else None


def _projection(selector: Selector, selection: Selection, head: Mark, sort: Sort) -> Form:
    query, subject, operator = selection.query, selection.subject, OPERATOR_OF[head.role]
    is_several = sort in LISTS and (
        head.role != "organism" or not query.head or is_plural(query.head.text) or query.has("ever", SLICES)
    )
    if (is_several or query.has(SLICES)) and not selection.is_chosen:
        if head.role in _READ_OFF_ALL:
            return call(operator, call("each", selection.records()), *map(Text, _drugs(query)))
        if head.role in ("dose", "result", "instructions", "status"):
            return _records(replace(selection, query=query.without(HEADS)), sort)
        if query.has(SLICES):
            raise Misfit(head, *query.of(SLICES))
    is_of_the_start = head.role in ("when", "since", "age", "how_long") or (query.has("start") and head.role != "why")
    is_end = query.has("end", "discharge", "at_discharge") and subject.kinds.isdisjoint(RESULTS)
    default = selection.beginning() if is_of_the_start and not is_end else "latest"
    if head.role == "how_long" and subject.kinds != {Kind.CONDITION}:
        default = "latest"
    if query.modified("after") and not is_end:
        default = "earliest"
    if default == "earliest" and subject.kinds <= MEDICATIONS and not selection.is_scoped:
        selection = _in_this_stay(selector, selection)
    if head.role == "organism" and not selection.is_chosen and not query.has("germ"):
        return call(operator, call("each", selection.records()))
    record = selection.record(default)
    if head.role == "age" and is_end:
        return call(operator, call("ending", record))
    if head.role == "how_long" and selection.is_results and (query.has(TESTS) or query.groups):
        raise Misfit(head)  # results are moments: they do not say how long a value held
    if head.role == "where" and query.has("discharge"):
        return call("discharge_destination", record)
    operator = _AT_THE_END.get(head.role, operator) if is_end else operator
    if head.role in ("how_long", "since"):
        return call(operator, record, *unit_of(query))
    return call(operator, record, *map(Text, _drugs(query) if head.role == "susceptibility" else ()))


def _drugs(query: Query) -> list[str]:
    return [one.text for one in query.of("drug") if query.has("susceptibility")]


def _in_this_stay(selector: Selector, selection: Selection) -> Selection:
    """On a ward, "when was it started?" is not about an earlier admission."""
    stays, records = selector.linker.view.index.stays, selection.subject.records
    if selection.is_chosen or selection.query.has("ever") or not stays or not stays[-1].current:
        return selection
    if {one.encounter == stays[-1].reference for one in records} != {True, False}:
        return selection
    stay = selector.select(Query().implying("admission", "current")).record()
    return selection.where(call("during", X, stay))
