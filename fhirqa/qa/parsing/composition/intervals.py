"""The time between two things."""

from dataclasses import replace

from fhirqa.grammar.tree import Call, Form, Name
from fhirqa.qa.execution.measurements import read_unit
from fhirqa.qa.execution.numbers import whole_number
from fhirqa.qa.parsing.composition.queries import HEADS, ORDERS, Build, Misfit, Modifier, Query, with_shared_subject
from fhirqa.qa.parsing.composition.selecting import Selector
from fhirqa.qa.parsing.composition.selections import call
from fhirqa.qa.parsing.concepts.subjects import X
from fhirqa.qa.parsing.reading.marks import Mark
from fhirqa.qa.parsing.roles import AGGREGATES, EXTREMES, PERIODS, SLICES, STAYS, Sort

_UNITS_OF_TIME = ("minutes", "hours", "days", "weeks", "months", "years")
_Ends = tuple[Call, Call]


def unit_of(query: Query) -> list[Name]:
    said = [(one, read_unit(one.text)) for one in (*query.of("unit"), *query.of("how_long", "since"))]
    if odd := [one for one, unit in said if one.role == "unit" and unit not in _UNITS_OF_TIME]:
        raise Misfit(*odd)
    return [Name(unit) for _, unit in said if unit and unit in _UNITS_OF_TIME][:1]


def interval_form(selector: Selector, build: Build, query: Query) -> Form | None:
    """The time between two things, or from one until now."""
    lengths, modifiers = query.of("how_long"), query.modified("from", "after", "since", "before", "to")
    if not lengths or not modifiers or query.has(AGGREGATES, PERIODS):
        return None
    if sorted(one.role for one in modifiers) == ["from", "to"]:  # "time to X from Y"
        start, end = query.modified("from")[0], query.modified("to")[0]
        return build(query.without(start, end) + Query(modifiers=(replace(start, second=end.query),)), Sort.DURATION)
    modifier, units = modifiers[0], unit_of(query)
    rest = query.without("how_long", "since", "unit", modifier)
    if odd := rest.of(HEADS - {"dose", "result", "organism"}):
        raise Misfit(*lengths, *odd)
    if modifier.role == "to" and not rest.head and modifier.query.modified("after", "since", "from"):
        return build(query.without(modifier) + modifier.query, Sort.DURATION)  # "time to X after Y"
    ends = _ends_of_a_stretch(selector, modifier, rest)
    if rest.head:
        ends = ends or _ends_with_a_subject(selector, modifier, rest, lengths[0])
        return call("time_between", *ends, *units) if ends else None
    if ends := ends or _ends_without_a_subject(selector, modifier, rest):
        return call("time_between", *ends, *units)
    return build(query.without(modifier, "since").recast(lengths[0], "since") + modifier.query, Sort.DURATION)


def _ends_of_a_stretch(selector: Selector, modifier: Modifier, rest: Query) -> _Ends | None:
    """Where the modifier names both: "from A to B"."""
    if modifier.role == "from" and not modifier.second and not rest.head and _is_a_pair(modifier.query):
        both = selector.select(modifier.query).records()
        return call("earliest", both), call("latest", both)
    if modifier.second and not (rest.head and (modifier.query.head or modifier.second.head)):
        return _ends(selector, modifier.query + rest, modifier.second + rest)
    return None


def _ends_without_a_subject(selector: Selector, modifier: Modifier, rest: Query) -> _Ends | None:
    """ "How long after the first was the second?". None where the other end is now."""
    if (modifier.role in ("before", "to") and not rest.has("arrival")) or modifier.joint.plain == "between":
        raise Misfit(modifier.joint)
    if rest.has("arrival", "at_discharge"):
        return _ends(selector, modifier.query, rest)
    if rest.has(ORDERS) and modifier.query.has(ORDERS):
        return _ends(selector, modifier.query, rest + modifier.query.without(ORDERS, "end"))
    return None


def _ends_with_a_subject(selector: Selector, modifier: Modifier, rest: Query, length: Mark) -> _Ends | None:
    """ "How long after the fall was the surgery?". None where the subject's own length is asked for."""
    is_adjacent = modifier.joint.distance(length) <= 1 and modifier.joint.first > length.first
    may_last = rest.has(STAYS, "drug", "any_drug", "device", "visit")
    is_a_moment = rest.has("start", "end", "discharge", "death", ORDERS) or not may_last
    if modifier.length or modifier.second or not (is_adjacent or is_a_moment):
        return None
    if modifier.role in ("before", "to"):
        return _ends(selector, rest, modifier.query)
    return _ends(selector, modifier.query, rest, is_later=True)


def _is_a_pair(query: Query) -> bool:
    """ "Between her last two admissions"."""
    return any(whole_number(one.text) == 2 for one in query.of(SLICES)) or any("two" in one.gap for one in query.marks)


def _ends(selector: Selector, first: Query, second: Query, is_later: bool = False) -> _Ends:
    """Each may leave out what the other says, and one that no word chooses is found from the other."""
    first, second = with_shared_subject(first, second)
    if _is_any_stay(first) and _is_any_stay(second):
        second += first.only(ORDERS, "current", "date") if second.has("discharge") else Query()
    elif _is_any_stay(first) and not first.has("discharge"):
        end = selector.landmark(second if second.is_chosen or second.has("end", "death") else second.implying("first"))
        return selector.landmark(first, False, call("active_at", X, end)), end
    start = selector.landmark(first)
    if _is_any_stay(second) and second.has("discharge", "at_discharge", "end"):
        return start, selector.landmark(second, False, call("active_at", X, start))
    is_open = not second.is_chosen and not second.has("start", "end", "problem", "death", "discharge")
    if second.has("next") or is_open or (second.has("first") and (is_later or first.has(STAYS))):
        return start, selector.landmark(second.without("next").implying("first"), False, call("after", X, start))
    return start, selector.landmark(
        second if not second.has("problem") or second.is_chosen else second.implying("start")
    )


def _is_any_stay(query: Query) -> bool:
    is_a_stay = query.has("admission", "icu", "discharge") or (not query.head and query.has("arrival", "at_discharge"))
    return is_a_stay and not query.has(ORDERS, EXTREMES, "current", "date", "visit")
