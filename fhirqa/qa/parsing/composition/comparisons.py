"""Questions that set two records, or two aggregates, against each other."""

from dataclasses import dataclass, replace

from fhirqa.grammar.tree import Form
from fhirqa.qa.parsing.composition.limits import against
from fhirqa.qa.parsing.composition.queries import (
    CHOICES,
    HEADS,
    ORDERS,
    SUBJECTS,
    TESTS,
    Build,
    Misfit,
    Query,
    as_modifier,
    is_bare_comparison,
)
from fhirqa.qa.parsing.composition.selecting import Selector
from fhirqa.qa.parsing.composition.selections import call
from fhirqa.qa.parsing.composition.values import with_unit
from fhirqa.qa.parsing.reading.marks import Mark
from fhirqa.qa.parsing.roles import (
    AGGREGATES,
    EXTREMES,
    LIMITS,
    NAMES,
    PERIODS,
    SLICES,
    STAYS,
    YES_OR_NO,
    Sort,
)
from fhirqa.qa.parsing.wording import has_word

_MOVES = {"up", "down", "change"}
_DOWNWARD = {"down", "below", "low"}
_DENIED = {"at_least": "is_less", "at_most": "is_greater"}


@dataclass(frozen=True)
class Sides:
    shared: Query
    this: Query  # what is asked about
    other: Query  # what it is set against


def sides_of(query: Query) -> Sides | None:
    moves = query.has(_MOVES) or any(map(is_bare_comparison, query.marks))
    for modifier in query.modifiers:
        rest, other = query.without(modifier), modifier.query
        if other.roles == {"aged"}:
            continue
        # "Between the colectomy and the thoracentesis" says when, and not which two results.
        is_of_results = not (query.head and other.head) or other.has("test")
        if modifier.second and moves and is_of_results:
            return Sides(rest, modifier.second, other)
        if modifier.second:
            continue
        if modifier.role in LIMITS:
            is_than = not other.marks and [one.role for one in other.modifiers] == ["versus"]
            return Sides(rest + Query((modifier.joint,)), Query(), other.modifiers[0].query if is_than else other)
        # "Up from yesterday", but "up since the surgery" is about all that followed it.
        is_from_a_value = modifier.role in ("from", "since") and not other.has(STAYS, NAMES.keys() - {"test"})
        if modifier.role == "versus" or (moves and is_from_a_value):
            return Sides(rest, Query(), other)
    for group in query.groups if query.has("change") else ():
        are_values = all(one.has(CHOICES, AGGREGATES) or one.is_scoped for one in group.parts)
        if group.role == "and" and len(group.parts) == 2 and are_values:
            return Sides(query.without(group), group.parts[1], group.parts[0])
    if query.has(_MOVES) and query.has("last") and not query.has(SLICES, AGGREGATES - {"change", "trend"}):
        return Sides(query, Query(), Query().implying("previous"))
    return None


def comparison_form(build: Build, sides: Sides, sort: Sort) -> Form:
    shared = sides.shared
    bare = [one for one in shared.marks if is_bare_comparison(one)]
    directions = [*bare, *shared.of("up", "down")] or shared.of("high", "low")
    limits = [one for one in shared.of(LIMITS) if one not in bare and shared.has(_MOVES)]
    rest = shared.without(*directions, *limits, "change", "trend", "ever", "unit", "recently")
    # "More admissions than last year"
    says_how_many = any(has_word(one.text, "of_number") and rest.head and one.first < rest.head.first for one in bare)
    if (says_how_many or any(has_word(one.text, ("often", "frequent")) for one in bare)) and not rest.has(
        AGGREGATES, "how_long"
    ):
        rest = rest.implying("sum" if rest.has("output", "intake", "drug") and not rest.has("dose") else "count")
    completed = _completed(sides.this + rest, sides.other)
    for side in (one for one in completed if one.has(NAMES) and not one.only(SUBJECTS).is_coherent):
        raise Misfit(*side.of(SUBJECTS))  # in another derivation, a stay says when
    this, other = (build(one, Sort.COUNT if one.has("count") else Sort.VALUE) for one in completed)
    if sort in YES_OR_NO and not limits:
        return _verdict(this, other, directions, shared)
    if not shared.has(_MOVES):
        if directions:
            raise Misfit(*directions)
        return call("together", this, other)
    is_a_spread = not directions and all(one.has(EXTREMES) and not one.has("date") for one in completed)
    if bare:  # "how much higher" does not ask which came later
        this, other = (
            form if one.has(HEADS) else call("value", form) for form, one in zip((this, other), completed, strict=True)
        )
    change = call("spread" if is_a_spread else "difference", other, this)
    change = call("fall", change) if directions and all(one.role in _DOWNWARD for one in directions) else change
    if limits and sort not in YES_OR_NO:
        raise Misfit(*limits)
    return against(limits[0], change) if limits else with_unit(change, shared)


def _verdict(this: Form, other: Form, directions: list[Mark], shared: Query) -> Form:
    roles = {one.role for one in directions}
    if roles == {"equal"} or (not roles and shared.has("change")):
        return call("is_equal", this, other) if roles else call("negation", call("is_equal", this, other))
    if len(roles) == 1 and directions[0].role in _DENIED:
        return call("negation", call(_DENIED[directions[0].role], this, other))
    if len({role in _DOWNWARD for role in roles}) != 1:
        raise Misfit(*(directions or shared.marks))
    return call("is_less" if roles <= _DOWNWARD else "is_greater", this, other)


def _completed(this: Query, other: Query) -> tuple[Query, Query]:
    """Each side takes what it leaves unsaid from the other."""
    if this.has(NAMES.keys() - {"visit"}, "any_drug", "any_lab", "intake", "output") and other.head in other.of(STAYS):
        other = _in_that_stay(other, this)
    if not this.head:
        this += other.only(SUBJECTS)
    elif not other.head:
        other += this.only(SUBJECTS, "via", "dose") + _fronted(this)
    if not other.has(AGGREGATES, "how_long") and (not other.has(CHOICES) or this.has("how_long")):
        other += this.only(AGGREGATES, PERIODS, "how_long", () if other.has(CHOICES) else EXTREMES)
        other += this.only(TESTS if this.has("count", "share") else ())
    if other.has("previous") and not other.has(STAYS):
        given = this.without(HEADS).implying(*(() if this.has(CHOICES) else ("last",)))
        stay = Query(modifiers=this.modifiers if this.has(ORDERS) else ())
        return this, other.without("previous").implying("last") + stay + as_modifier("before", given)
    if this.has(CHOICES, SLICES, AGGREGATES) and other.has(CHOICES, SLICES, AGGREGATES) and _differ(this, other):
        return this + (Query() if this.is_scoped else other.scope), other + (Query() if other.is_scoped else this.scope)
    if other.head != this.head and not (this.is_scoped or this.has(CHOICES) or other.has(CHOICES)):
        this += other.scope  # "did intake exceed output yesterday?"
    if not other.has(CHOICES, SLICES) and not other.is_scoped:  # "is the last sodium above the chloride?"
        other += this.only(CHOICES) + this.scope
    return this, other


def _in_that_stay(stay: Query, this: Query) -> Query:
    """ "Higher than last admission" is higher than it was then."""
    if not stay.has(ORDERS, "current") and not stay.is_scoped:
        return Query().implying("at_discharge" if stay.has("discharge") else "arrival")
    if any(one.query.has("current") for one in this.modified("during")) and stay.has("last"):
        stay = stay.without("last").implying("previous")
    return as_modifier("during", stay)


def _fronted(side: Query) -> Query:
    """In "of the last ten above 5, was the highest ...", what comes first says which records both sides are of."""
    chooser = min((one.first for one in side.of(CHOICES, AGGREGATES) if one.text), default=0)
    marks = tuple(one for one in side.of(TESTS, SLICES) if one.first < chooser)
    return Query(marks, groups=tuple(one for one in side.groups if one.is_condition and one.joint.first < chooser))


def _differ(this: Query, other: Query) -> bool:
    """Whether the sides differ in more than their times, so that a time which is said once is of both."""
    mine, theirs = (
        {(one.role, one.plain) for one in side.of(CHOICES, SLICES, AGGREGATES, NAMES)} for side in (this, other)
    )
    return mine != theirs and this.has(AGGREGATES) == other.has(AGGREGATES)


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
