"""The form of a question that asks for a time, a number, a name or a list."""

from functools import partial

from fhirqa.grammar.tree import Call, Form, Text
from fhirqa.qa.execution.measurements import read_unit
from fhirqa.qa.parsing.composition.aggregates import aggregate_form, amount_given, is_of_all_stays
from fhirqa.qa.parsing.composition.intervals import interval_form, unit_of
from fhirqa.qa.parsing.composition.periods import in_periods
from fhirqa.qa.parsing.composition.projections import bare_form, projection_form
from fhirqa.qa.parsing.composition.queries import HEADS, ORDERS, Misfit, Query
from fhirqa.qa.parsing.composition.selecting import Selector
from fhirqa.qa.parsing.composition.selections import Selection, call
from fhirqa.qa.parsing.concepts.subjects import Use, X
from fhirqa.qa.parsing.reading.marks import Mark
from fhirqa.qa.parsing.roles import AGGREGATES, EXTREMES, LISTS, OPERATOR_OF, PERIODS, SLICES, STAYS, Sort
from fhirqa.qa.parsing.wording import has_word
from fhirqa.records.model.chart import Kind

_OVER_NUMBERS = {"mean", "median", "sum", "trend", "change", "max", "min"}
_OF_A_COURSE = {"how_long", "status", "why", "instructions", "longest", "shortest"}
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
    selection = _with_implied_conditions(selection, sort)
    query, heads = selection.query, _heads(selection.query, sort)
    if query.has("how_long") and query.has("sum", "mean") and len(heads) == 2:
        return call("total_duration" if "sum" in heads else "mean_duration", selection.records(), *unit_of(query))
    if len(heads) > 1:
        raise Misfit(*heads.values())
    if not heads:
        return bare_form(selection, sort)
    (head,) = heads.values()
    return _asked(selector, selection, head, sort)


def _heads(query: Query, sort: Sort) -> dict[str, Mark]:
    """What it asks for, by role. Beside another head, "organism" and the "total" of a count ask for nothing."""
    heads = {one.role: one for one in query.of(HEADS)}
    if len(heads) < 2:
        return heads
    return {role: one for role, one in heads.items() if role != "organism" and (role, sort) != ("sum", Sort.COUNT)}


def _asked(selector: Selector, selection: Selection, head: Mark, sort: Sort) -> Form:
    query = selection.query
    if head.role in AGGREGATES:
        return aggregate_form(selection, head)
    if head.role == "when" and sort in LISTS and not selection.is_chosen:
        if query.has("end", "discharge"):
            raise Misfit(head, *query.of("end", "discharge"))
        return call("times", selection.records())
    if head.role == "dose" and (total := amount_given(selector, selection, head)):
        return total
    if head.role == "how_long" and is_of_all_stays(selection):
        return call("total_duration", selection.records(), *unit_of(query))
    return projection_form(selector, selection, head, sort)


def _with_implied_conditions(selection: Selection, sort: Sort) -> Selection:
    query = selection.query
    if query.has("end", "discharge", "discharged_to") and _is_of_ended(selection, sort):
        selection = selection.where(call("is_healed", X))
    is_of_growth = query.has("when", "count") or _is_of_an_organism(selection)
    if query.has("organism") and not query.has("germ") and is_of_growth:
        selection = selection.where(call("has_growth", X))
    return selection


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
