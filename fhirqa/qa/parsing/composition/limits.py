"""A count, an aggregate, an age or a length of time against a limit."""

from fhirqa.grammar.tree import Call, Form, Text
from fhirqa.qa.parsing.composition.conditions import ends_of
from fhirqa.qa.parsing.composition.queries import ORDERS, Misfit, Query, is_bare_comparison, limit_of
from fhirqa.qa.parsing.composition.selecting import Selector
from fhirqa.qa.parsing.composition.selections import call, number_in
from fhirqa.qa.parsing.composition.values import value_form
from fhirqa.qa.parsing.reading.marks import Mark
from fhirqa.qa.parsing.roles import EXTREMES, LIMITS, PERIODS, SLICES, Sort
from fhirqa.qa.parsing.wording import has_word

MEASURES = frozenset({"count", "share", "sum", "mean", "median", "change", "how_long", "since", "age"})
_OPERATORS = {
    "above": "is_above",
    "below": "is_below",
    "at_least": "is_at_least",
    "at_most": "is_at_most",
    "equal": "is_exactly",
    "range": "is_between",
}
_NUMERIC = {"test", "fact", "drug", "intake", "output", "any_vital"}


def against(limit: Mark, result: Form, is_of_age: bool = False) -> Call:
    measures = limit_of(limit).measures
    if len(measures) != 1 + (limit.role == "range"):
        raise Misfit(limit)
    texts = (one.removesuffix(" years") if is_of_age else one for one in measures)
    return call(_OPERATORS[limit.role], result, *map(Text, texts))


def limit_form(selector: Selector, query: Query, sort: Sort) -> Form | None:
    """None where every limit is one on the records themselves."""
    query = query.without("ever")
    ages = [one for one in query.modified(LIMITS) if one.query.roles == {"aged"}]
    if ages and (not query.head or query.has("age")):
        age = value_form(selector, query.without(ages[0]).implying("age"), Sort.VALUE)
        return call(_OPERATORS[ages[0].role], age, *map(number_in, ends_of(ages[0].query.marks[0])))
    limits = [one for one in query.of(LIMITS) if not is_bare_comparison(one)]
    if not limits or (query.has("up", "down") and not query.has(MEASURES)):
        return None
    return _on_how_many(selector, query, limits) or _on_a_measure(selector, query, limits, sort)


def _on_how_many(selector: Selector, query: Query, limits: list[Mark]) -> Form | None:
    for limit in limits:
        if _is_a_share(limit, query):
            return against(limit, value_form(selector, query.without(limit).implying("share"), Sort.VALUE))
        if _is_of_number(limit, query):
            counted = query.without(limit, "dose", () if query.has(PERIODS) else "sum").implying("count")
            return against(limit, value_form(selector, counted, Sort.COUNT))
    return None


def _on_a_measure(selector: Selector, query: Query, limits: list[Mark], sort: Sort) -> Form | None:
    lengths = [one for one in limits if _is_of_time(one, query)]
    if lengths and not query.has(MEASURES):
        query = query.implying("since" if has_word(lengths[0].text, "elapsed") else "how_long")
    if not query.has(MEASURES) or _tests_each_length(query, sort) or _tests_each_period(query):
        return None
    limit = (lengths or limits)[-1]
    rest = query.without(limit, "current" if query.has("since") else ())
    return against(limit, value_form(selector, rest, Sort.VALUE), query.has("age"))


def _tests_each_length(query: Query, sort: Sort) -> bool:
    """ "Was any stay longer than a week?"."""
    is_of_one = query.has(ORDERS, EXTREMES, "current", "sum", "mean", "since", "drug")
    is_of_any = sort is Sort.EVER and not is_of_one and not query.modified("from", "after", "since")
    return query.has("how_long") and (is_of_any or (query.has("every", SLICES) and not query.has("sum", "mean")))


def _tests_each_period(query: Query) -> bool:
    """ "Was the daily total ever over 3 L?" and not "is the mean daily total over 3 L?"."""
    return query.has(PERIODS) and len(query.of(MEASURES, EXTREMES)) < 2 and not query.has("mean", "median")


def _is_before_the_subject(limit: Mark, query: Query) -> bool:
    return query.head is not None and limit.first < query.head.first


def _is_a_share(limit: Mark, query: Query) -> bool:
    """ "More than half of the last eight"."""
    is_percent = limit_of(limit).measures[0].endswith("%")
    is_of_them = query.has("among", SLICES) or any(one.first > limit.last and "of" in one.gap for one in query.marks)
    return is_percent and (query.has("share") or (is_of_them and _is_before_the_subject(limit, query)))


def _is_of_number(limit: Mark, query: Query) -> bool:
    own = limit_of(limit)
    if own.is_count or own.is_length or not all(map(str.isdecimal, own.measures)) or query.has(MEASURES - {"count"}):
        return own.is_count
    is_of_things = query.head is not None and limit.distance(query.head) <= 1 and not query.has(_NUMERIC, "problem")
    is_said_to_be = query.has("count") and limit == query.of(LIMITS)[-1]
    return _is_before_the_subject(limit, query) or is_said_to_be or is_of_things


def _is_of_time(limit: Mark, query: Query) -> bool:
    """A test's own value may be a time, such as a bleeding time."""
    is_elapsed = has_word(limit.text, "elapsed") or query.has("since", "how_long")
    return limit_of(limit).is_length and not query.has("fact", "age") and (is_elapsed or not query.has("test"))
