"""The form of a question that asks for a time, a number, a name or a list."""

from dataclasses import replace

from fhirqa.grammar.tree import Call, Form, Name, Text
from fhirqa.qa.execution.measurements import read_unit
from fhirqa.qa.execution.numbers import whole_number
from fhirqa.qa.parsing.composition.queries import HEADS, ORDERS, Misfit, Modifier, Query, with_shared_subject
from fhirqa.qa.parsing.composition.selecting import Selector
from fhirqa.qa.parsing.composition.selections import Selection, call
from fhirqa.qa.parsing.concepts.subjects import Use, X
from fhirqa.qa.parsing.reading.marks import Mark
from fhirqa.qa.parsing.roles import AGGREGATES, EXTREMES, LIMITS, OPERATOR_OF, PERIODS, SLICES, STAYS, Sort
from fhirqa.qa.parsing.wording import has_word, is_plural
from fhirqa.records.model.chart import LASTING, MEDICATIONS, RESULTS, Kind
from fhirqa.records.model.quantity import Quantity

_UNITS_OF_TIME = ("minutes", "hours", "days", "weeks", "months", "years")
_OVER_NUMBERS = {"mean", "median", "sum", "trend", "change", "max", "min"}
_OF_A_COURSE = {"how_long", "status", "why", "instructions", "longest", "shortest"}
_READ_OFF_ALL = {"organism", "route", "specimen", "why", "where", "who", "reaction", "susceptibility", "discharged_to"}
_AT_THE_END = {"when": "end_time", "since": "time_since_end", "why": "end_reason"}
_IN_A_PERIOD = {"sum", "mean", "median", "count", "max", "min"}
_LISTS = (Sort.LIST, Sort.LIST_NOW)
_UNUSED = {"every", "up", "down", "earlier", "later", "alive"}


def value_form(selector: Selector, query: Query, sort: Sort) -> Form:
    """A bare record stands for its value, and a bare set for its list."""
    if unused := query.of(_UNUSED):
        raise Misfit(*unused)
    if interval := _interval(selector, query):
        return interval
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
        needs_value=not heads and sort not in _LISTS,
        needs_numbers=bool(numbers),
    )


def _arranged(selector: Selector, query: Query, sort: Sort) -> Form:
    selection = selector.select(query, use_of(query, sort), is_about_the_start=query.has("when", "count", "since"))
    if query.has(PERIODS):
        selection = _in_periods(selection, sort)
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
        heads = {role: one for role, one in heads.items() if role not in ("organism", "result")}
    if query.has("how_long") and query.has("sum", "mean") and len(heads) == 2:
        return call("total_duration" if "sum" in heads else "mean_duration", selection.records(), *unit_of(query))
    if len(heads) > 1:
        raise Misfit(*heads.values())
    if not heads:
        return _records(selection, sort)
    (head,) = heads.values()
    if head.role in AGGREGATES:
        return _aggregate(selection, head)
    if head.role == "when" and sort in _LISTS and not selection.is_chosen:
        if query.has("end", "discharge"):
            raise Misfit(head, *query.of("end", "discharge"))
        return call("times", selection.records())
    if head.role == "dose" and (total := _amount_given(selector, selection, head)):
        return total
    if head.role == "how_long" and subject.kinds == {Kind.ENCOUNTER} and _is_of_all_stays(selection):
        return call("total_duration", selection.records(), *unit_of(query))
    return _projection(selector, selection, head, sort)


def unit_of(query: Query) -> list[Name]:
    said = [(one, read_unit(one.text)) for one in (*query.of("unit"), *query.of("how_long", "since"))]
    if odd := [one for one, unit in said if one.role == "unit" and unit not in _UNITS_OF_TIME]:
        raise Misfit(*odd)
    return [Name(unit) for _, unit in said if unit and unit in _UNITS_OF_TIME][:1]


def _is_of_ended(selection: Selection, sort: Sort) -> bool:
    """The last discharge is not that of a stay that goes on."""
    query = selection.query
    if query.has("end") and query.modified("before", "after", "since") and (sort in _LISTS or query.has("count")):
        raise Misfit(*query.of("end"))  # the landmark would be set against their starts
    is_of_a_stay = selection.subject.kinds == {Kind.ENCOUNTER} and not query.has("current", "how_long")
    is_of_a_set = sort in _LISTS or query.has("count") or not query.has(HEADS)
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
        is_of_a_test = subject.is_a_test_without_results
        operator = "name" if sort is Sort.NAME and subject.is_class else "result" if is_of_a_test else ""
        return call(operator, selection.record()) if operator else selection.record()
    if subject.is_flow and selection.is_scoped and sort is Sort.VALUE and not query.has(SLICES):
        return call("sum", selection.records())
    is_now = sort is Sort.LIST_NOW and not (query.has("ever", "end") or selection.is_scoped)
    if (is_now or query.has("current", "at_discharge")) and subject.kinds <= RESULTS and not query.has(SLICES):
        return selection.record()
    if sort in _LISTS or query.has(SLICES) or (subject.is_class and not subject.within):
        if is_now and subject.kinds <= LASTING and not query.has("current"):
            selection = selection.where(call("is_open", X))
        return selection.records(selection.predicate() if query.has("among") else None)
    if subject.is_a_test_without_results:
        return call("result", selection.record())  # "what is her blood type?" is not answered by its being tested
    is_after = query.modified("after") and not query.modified("before")
    return selection.record("earliest" if is_after or query.has("start") else "latest")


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
    is_several = sort in _LISTS and (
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
    if head.role == "where" and subject.within == "ward":
        return record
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


def _in_periods(selection: Selection, sort: Sort) -> Selection:
    """The set of its days, months or years, each with one number. What is left of the query is asked of those."""
    query, subject = selection.query, selection.subject
    (period, *_), counts = query.of(PERIODS), query.of("count")
    own = [one for one in query.of(_IN_A_PERIOD) if one.role != "count" or sort is not Sort.COUNT]
    own.sort(key=lambda one: (one.role not in ("sum", "count"), -one.first))  # "highest average", "mean of daily peaks"
    is_table = sort in _LISTS or (sort is Sort.COUNT and has_word(period.text, "each_period"))
    is_counted = not subject.kinds <= RESULTS | MEDICATIONS or not (subject.thing or subject.is_flow)
    is_summed = subject.is_flow or (subject.kinds <= MEDICATIONS and subject.thing is not None)
    inner = own[0] if own and (is_table or own[1:] or own[0].role in ("sum", "count")) else None
    if inner:
        aggregate, query = inner.role, query.without(inner)
    elif is_table and counts:
        aggregate, query = "count", query.without(*counts)
    elif is_counted or (not is_summed and (counts or any(has_word(one.text, "of_number") for one in own))):
        aggregate = "count"
    else:
        aggregate = "sum" if is_summed else own[0].role if own else "mean"
    if (is_counted and aggregate != "count") or (counts and inner and inner.role != "count" and not query.has(LIMITS)):
        raise Misfit(period, *own)
    if aggregate == "count" and query.has("mean", "median", "min"):
        raise Misfit(period, *query.of("mean", "median", "min"))  # the periods with none would be left out
    tested = selection.predicate(of_value=True) if inner or is_summed else None
    records = replace(selection.without(tested) if tested else selection, query=query.without(SLICES)).records()
    source = call("periods", records, Name(aggregate), Name(period.role.removeprefix("per_")))
    totals = replace(subject, within="", records=())
    return Selection(query.without(PERIODS, "distinct", "any_drug"), totals, (tested,) if tested else (), source)


def _interval(selector: Selector, query: Query) -> Form | None:
    """The time between two things, or from one until now."""
    lengths, modifiers = query.of("how_long"), query.modified("from", "after", "since", "before", "to")
    if not lengths or not modifiers or query.has(AGGREGATES, PERIODS):
        return None
    if [one.role for one in sorted(modifiers, key=lambda one: one.role)] == ["from", "to"]:  # "time to X from Y"
        start, end = sorted(modifiers, key=lambda one: one.role)
        return _interval(selector, query.without(start, end) + Query(modifiers=(replace(start, second=end.query),)))
    modifier, units = modifiers[0], unit_of(query)
    rest = query.without("how_long", "since", "unit", modifier)
    if odd := rest.of(HEADS - {"dose", "result", "organism"}):
        raise Misfit(*lengths, *odd)
    if modifier.role == "to" and not rest.head and modifier.query.modified("after", "since", "from"):
        return _interval(selector, query.without(modifier) + modifier.query)  # "time to X after Y"
    if modifier.role == "from" and not modifier.second and not rest.head and _is_a_pair(modifier.query):
        both = selector.select(modifier.query).records()
        return call("time_between", call("earliest", both), call("latest", both), *units)
    if modifier.second and not (rest.head and (modifier.query.head or modifier.second.head)):
        return call("time_between", *_ends(selector, modifier.query + rest, modifier.second + rest), *units)
    if not rest.head:
        if (modifier.role in ("before", "to") and not rest.has("arrival")) or modifier.joint.plain == "between":
            raise Misfit(modifier.joint)
        if rest.has("arrival", "at_discharge") or (rest.has(ORDERS) and modifier.query.has(ORDERS)):
            other = rest if rest.has("arrival", "at_discharge") else rest + modifier.query.without(ORDERS, "end")
            return call("time_between", *_ends(selector, modifier.query, other), *units)
        return value_form(
            selector,
            (rest + modifier.query + query.only("unit")).implying("since")
            + Query((replace(lengths[0], role="since"),)),
            Sort.DURATION,
        )
    is_adjacent = modifier.joint.distance(lengths[0]) <= 1 and modifier.joint.first > lengths[0].first
    is_a_moment = rest.has("start", "end", "discharge", "death", ORDERS) or not rest.has(
        STAYS, "drug", "any_drug", "device", "visit"
    )
    if modifier.length or modifier.second or not (is_adjacent or is_a_moment):
        return None
    if modifier.role in ("before", "to"):
        return call("time_between", *_ends(selector, rest, modifier.query), *units)
    return call("time_between", *_ends(selector, modifier.query, rest, is_later=True), *units)


def _is_a_pair(query: Query) -> bool:
    """ "Between her last two admissions"."""
    return any(whole_number(one.text) == 2 for one in query.of(SLICES)) or any("two" in one.gap for one in query.marks)


def _ends(selector: Selector, first: Query, second: Query, is_later: bool = False) -> tuple[Call, Call]:
    """Each may leave out what the other says, and one that no word chooses is found from the other."""
    first, second = with_shared_subject(first, second)
    if _is_any_stay(first) and _is_any_stay(second):
        second += first.only(ORDERS, "current", "date") if second.has("discharge") else Query()
    elif _is_any_stay(first) and not first.has("discharge"):
        end = selector.landmark(second if second.has(ORDERS, EXTREMES, "end", "death") else second.implying("first"))
        return selector.landmark(first, False, call("active_at", X, end)), end
    start = selector.landmark(first)
    if _is_any_stay(second) and second.has("discharge", "at_discharge", "end"):
        return start, selector.landmark(second, False, call("active_at", X, start))
    is_open = not second.has(ORDERS, EXTREMES, "start", "end", "problem", "death", "discharge")
    if second.has("next") or is_open or (second.has("first") and (is_later or first.has(STAYS))):
        return start, selector.landmark(second.without("next").implying("first"), False, call("after", X, start))
    return start, selector.landmark(
        second if not second.has("problem") or second.has(ORDERS) else second.implying("start")
    )


def _is_any_stay(query: Query) -> bool:
    is_a_stay = query.has("admission", "icu", "discharge") or (not query.head and query.has("arrival", "at_discharge"))
    return is_a_stay and not query.has(ORDERS, EXTREMES, "current", "date", "visit")


def as_modifier(role: str, query: Query) -> Query:
    return Query(modifiers=(Modifier(Mark(role, ""), query, is_implied=True),))
