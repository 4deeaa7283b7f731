"""Questions that set two records, or two aggregates, against each other."""

from dataclasses import replace

from fhirqa.grammar.tree import Form
from fhirqa.qa.parsing.composition.limits import against
from fhirqa.qa.parsing.composition.queries import (
    HEADS,
    SUBJECTS,
    Build,
    Misfit,
    Query,
    is_bare_comparison,
)
from fhirqa.qa.parsing.composition.selecting import Selector
from fhirqa.qa.parsing.composition.selections import call
from fhirqa.qa.parsing.composition.sides import MOVES, Sides, completed_sides
from fhirqa.qa.parsing.composition.values import with_unit
from fhirqa.qa.parsing.reading.marks import Mark
from fhirqa.qa.parsing.roles import (
    AGGREGATES,
    EXTREMES,
    LIMITS,
    YES_OR_NO,
    Sort,
)
from fhirqa.qa.parsing.wording import has_word

_DOWNWARD = {"down", "below", "low"}
_DENIED = {"at_least": "is_less", "at_most": "is_greater"}


def comparison_form(build: Build, sides: Sides, sort: Sort) -> Form:
    shared = sides.shared
    bare = [one for one in shared.marks if is_bare_comparison(one)]
    directions = [*bare, *shared.of("up", "down")] or shared.of("high", "low")
    limits = _limits_on_the_change(shared, bare)
    rest = shared.without(*directions, *limits, "change", "trend", "ever", "unit", "recently")
    queries = completed_sides(sides.this + _with_number_implied(rest, bare), sides.other)
    this, other = (build(one, Sort.COUNT if one.has("count") else Sort.VALUE) for one in queries)
    if sort in YES_OR_NO and not limits:
        return _verdict(this, other, directions, shared)
    if not (shared.has(MOVES) or limits):
        if directions:
            raise Misfit(*directions)
        return call("together", this, other)
    if limits and sort not in YES_OR_NO:
        raise Misfit(*limits)
    if bare:  # "how much higher" does not ask which came later
        this, other = map(_as_a_value, (this, other), queries)
    change = _change(this, other, directions, queries)
    return against(limits[0], change) if limits else with_unit(change, shared)


def _limits_on_the_change(shared: Query, comparisons: list[Mark]) -> list[Mark]:
    """As in "up by 2", and in "at least 2 above the first"."""
    limits = [one for one in shared.of(LIMITS) if one not in comparisons]
    return (
        limits
        if shared.has(MOVES)
        else [one for one in limits if any(one.last + 1 == own.first for own in comparisons)]
    )


def _with_number_implied(query: Query, comparisons: list[Mark]) -> Query:
    """ "More admissions than last year" and "more often" compare how many."""
    head = query.head
    says_how_many = any(has_word(one.text, "of_number") and head and one.first < head.first for one in comparisons)
    says_how_often = any(has_word(one.text, ("often", "frequent")) for one in comparisons)
    if not (says_how_many or says_how_often) or query.has(AGGREGATES, "how_long"):
        return query
    return query.implying("sum" if query.has("output", "intake", "drug") and not query.has("dose") else "count")


def _as_a_value(form: Form, query: Query) -> Form:
    return form if query.has(HEADS) else call("value", form)


def _change(this: Form, other: Form, directions: list[Mark], queries: tuple[Query, Query]) -> Form:
    is_a_spread = not directions and all(one.has(EXTREMES) and not one.has("date") for one in queries)
    change = call("spread" if is_a_spread else "difference", other, this)
    return call("fall", change) if directions and all(one.role in _DOWNWARD for one in directions) else change


def _verdict(this: Form, other: Form, directions: list[Mark], shared: Query) -> Form:
    roles = {one.role for one in directions}
    if roles == {"equal"} or (not roles and shared.has("change")):
        return call("is_equal", this, other) if roles else call("negation", call("is_equal", this, other))
    if len(roles) == 1 and directions[0].role in _DENIED:
        return call("negation", call(_DENIED[directions[0].role], this, other))
    if len({role in _DOWNWARD for role in roles}) != 1:
        raise Misfit(*(directions or shared.marks))
    return call("is_less" if roles <= _DOWNWARD else "is_greater", this, other)


def order_form(selector: Selector, build: Build, query: Query, sort: Sort) -> Form:
    """Which of two came first."""
    (order, *_), others = query.of("earlier", "later"), query.modified("versus")
    rest, is_earlier = query.without("earlier", "later", *others), order.role == "earlier"
    if others and sort in YES_OR_NO:
        relation = replace(others[0], joint=replace(order, role="before" if is_earlier else "after"))
        return build((rest + Query(modifiers=(relation,))).implying("start"), sort)
    groups = [one for one in rest.groups if len(one.parts) == 2]
    if len(groups) != 1 or sort in YES_OR_NO:
        raise Misfit(order)
    parts = [rest.without(groups[0], "when") + one for one in groups[0].parts]
    named = next((one for one in parts if one.head), Query())
    default = "first" if is_earlier or rest.has("start") else "last"
    parts = [one if one.head else one + named.only(SUBJECTS) for one in parts]
    records = (selector.landmark(one if one.is_chosen or one.has("end") else one.implying(default)) for one in parts)
    return call("came_first" if is_earlier else "came_last", *records)
