"""The two sides of a comparison, each with what it leaves to the other to say."""

from dataclasses import dataclass

from fhirqa.qa.parsing.composition.queries import (
    CHOICES,
    HEADS,
    ORDERS,
    SUBJECTS,
    TESTS,
    Group,
    Misfit,
    Modifier,
    Query,
    as_modifier,
    is_bare_comparison,
)
from fhirqa.qa.parsing.roles import AGGREGATES, EXTREMES, LIMITS, NAMES, PERIODS, SLICES, STAYS

MOVES = {"up", "down", "change"}


@dataclass(frozen=True)
class Sides:
    shared: Query
    this: Query  # what is asked about
    other: Query  # what it is set against


def sides_of(query: Query) -> Sides | None:
    for modifier in query.modifiers:
        if sides := _sides_by(modifier, query):
            return sides
    for group in query.groups if query.has("change") else ():
        if _joins_two_values(group):
            return Sides(query.without(group), group.parts[1], group.parts[0])
    if query.has(MOVES) and query.has("last") and not query.has(SLICES, AGGREGATES - {"change", "trend"}):
        return Sides(query, Query(), Query().implying("previous"))
    return None


def _sides_by(modifier: Modifier, query: Query) -> Sides | None:
    """None where the modifier only says which records."""
    rest, other = query.without(modifier), modifier.query
    moves = query.has(MOVES) or any(map(is_bare_comparison, query.marks))
    if other.roles == {"aged"}:
        return None
    if modifier.second:
        # "Between the colectomy and the thoracentesis" says when, and not which two results.
        is_of_results = not (query.head and other.head) or other.has("test")
        return Sides(rest, modifier.second, other) if moves and is_of_results else None
    if modifier.role in LIMITS:
        is_than = not other.marks and [one.role for one in other.modifiers] == ["versus"]
        return Sides(rest + Query((modifier.joint,)), Query(), other.modifiers[0].query if is_than else other)
    # "Up from yesterday", but "up since the surgery" is about all that followed it.
    is_from_a_value = modifier.role in ("from", "since") and not other.has(STAYS, NAMES.keys() - {"test"})
    return Sides(rest, Query(), other) if modifier.role == "versus" or (moves and is_from_a_value) else None


def _joins_two_values(group: Group) -> bool:
    are_values = all(one.has(CHOICES, AGGREGATES) or one.is_scoped for one in group.parts)
    return group.role == "and" and len(group.parts) == 2 and are_values


def completed_sides(this: Query, other: Query) -> tuple[Query, Query]:
    """Each side takes what it leaves unsaid from the other."""
    this, other = _with_subjects(this, other)
    other = _measured_alike(other, this)
    is_the_one_before = other.has("previous") and not other.has(STAYS)
    sides = (this, _just_before(other, this)) if is_the_one_before else _with_times(this, other)
    for side in sides:
        if side.has(NAMES) and not side.only(SUBJECTS).is_coherent:
            raise Misfit(*side.of(SUBJECTS))  # in another derivation, a stay says when
    return sides


def _with_subjects(this: Query, other: Query) -> tuple[Query, Query]:
    if this.has(NAMES.keys() - {"visit"}, "any_drug", "any_lab", "intake", "output") and other.head in other.of(STAYS):
        other = _in_that_stay(other, this)
    if not this.head:
        this += other.only(SUBJECTS)
    elif not other.head:
        other += this.only(SUBJECTS, "via", "dose") + _fronted(this)
    return this, other


def _measured_alike(other: Query, this: Query) -> Query:
    """A mean is set against a mean, and a length against a length, unless the other side says otherwise."""
    if other.has(AGGREGATES, "how_long") or (other.has(CHOICES) and not this.has("how_long")):
        return other
    other += this.only(AGGREGATES, PERIODS, "how_long", () if other.has(CHOICES) else EXTREMES)
    return other + this.only(TESTS if this.has("count", "share") else ())


def _just_before(previous: Query, this: Query) -> Query:
    given = this.without(HEADS).implying(*(() if this.has(CHOICES) else ("last",)))
    stay = Query(modifiers=this.modifiers if this.has(ORDERS) else ())
    return previous.without("previous").implying("last") + stay + as_modifier("before", given)


def _with_times(this: Query, other: Query) -> tuple[Query, Query]:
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
