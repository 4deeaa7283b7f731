"""A follow-up keeps what it does not change of the question before it."""

from dataclasses import dataclass, replace

from fhirqa.qa.parsing.composition.queries import CHOICES, HEADS, LIFE, ORDERS, SUBJECTS, TESTS, Query, as_modifier
from fhirqa.qa.parsing.roles import (
    CUES,
    EXTREMES,
    NAMES,
    PERIODS,
    SELECTORS,
    SLICES,
    STAYS,
    YES_OR_NO,
    Sort,
)

_CHOICES = CHOICES | SLICES | {"start", "recently"}
_ASKED = HEADS | PERIODS | {"every", "among", "up", "down", "unit", "distinct", "earlier", "later"}
_STEPS = {"previous": ("before", "last"), "next": ("after", "first")}
_HOW_GIVEN = {"given", "prescribed", "dispensed"}


@dataclass(frozen=True)
class Understood:
    """A question as it was read, for the next one to continue."""

    query: Query
    sort: Sort


def is_follow_up(query: Query, sort: Sort, unmarked: tuple[str, ...]) -> bool:
    if sort is Sort.SAME or (query.has(_STEPS) and not query.head):
        return True
    if query.has("age"):
        return not query.head and not query.modifiers and "was" in unmarked  # "how old was she then?"
    return not query.without(_HOW_GIVEN).head and not any(one.second for one in query.modifiers)


def continued(earlier: Understood, query: Query, sort: Sort) -> Understood:
    kept = earlier.query
    # The new words are said of the old subject, as if they came after it.
    query = replace(query, marks=tuple(replace(one, first=one.first + 100, last=one.last + 100) for one in query.marks))
    if query.head and query.head.role not in _HOW_GIVEN:
        kept, query = _with_subject(kept, query)
    kept = _for_the_same_question(kept, query) if sort is Sort.SAME else _for_a_new_question(kept, query, sort)
    if steps := query.of(_STEPS):
        kept, query = _stepped(kept, steps[0].role), query.without(*steps)
    whole = _without_what_is_said_anew(kept, query) + query
    return Understood(whole, _carried_sort(earlier.sort, query) if sort is Sort.SAME else sort)


def _for_a_new_question(kept: Query, query: Query, sort: Sort) -> Query:
    """The records stay, and what was asked of them goes."""
    is_of_the_set = query.has("count", "share", "mean", "median", "sum", "trend", "up", "down", "change", "every")
    kept = kept.without(_ASKED, SELECTORS if is_of_the_set or sort in (Sort.LIST, Sort.LIST_NOW) else ())
    is_of_one_result = sort in YES_OR_NO and not is_of_the_set and not kept.has(_CHOICES) and kept.has("test")
    return kept.implying("last") if is_of_one_result and not query.has("ever") else kept


def _for_the_same_question(kept: Query, query: Query) -> Query:
    """ "And the highest?" takes the place of the mean, and "and the mean?" that of the highest."""
    if not (query.has(HEADS) or (query.has(SELECTORS) and not kept.has(PERIODS))):
        return kept
    kept = kept.without(HEADS if query.has(HEADS) else ("mean", "median", "sum"))
    return kept.without(SELECTORS) if query.has("mean", "median", "sum", "count") else kept


def _without_what_is_said_anew(kept: Query, query: Query) -> Query:
    for roles in (_CHOICES, TESTS, {"unit"}, {"via"}, _HOW_GIVEN):
        kept = kept.without(roles) if query.has(roles) else kept
    kept = kept.without("start") if query.has("end") else kept.without("end") if query.has("start") else kept
    if query.has("date", "ever") or query.modified("during", "before", "after", "since", "from"):
        kept = kept.without("date", "current", *(one for one in kept.modifiers if one.role not in ("for", "except")))
    return kept


def _carried_sort(sort: Sort, query: Query) -> Sort:
    """The earlier one, unless the new words move it into the past or ask for several."""
    if query.has("date", "ever"):
        sort = {Sort.IS: Sort.EVER, Sort.LIST_NOW: Sort.LIST}.get(sort, sort)
    return Sort.LIST if query.has(SLICES) and sort is Sort.VALUE else sort


def _with_subject(kept: Query, query: Query) -> tuple[Query, Query]:
    """A stay, after a question about something else, says when. Any other subject takes the old one's place."""
    assert query.head
    if query.head.role in STAYS and kept.head and kept.head.role not in STAYS | {"visit"}:
        return kept, as_modifier("during", query)
    old = kept.head
    is_same_sort = old is not None and (old.role == query.head.role or old.role in CUES)
    gone = {*NAMES, *LIFE} if is_same_sort and query.has(NAMES) else SUBJECTS
    kept = kept.without(gone, *(one for one in kept.groups if any(part.head for part in one.parts)))
    moved = (
        replace(one, first=old.first, last=old.last) if old and one.role in SUBJECTS else one for one in query.marks
    )
    return kept, replace(query, marks=tuple(moved))


def _stepped(kept: Query, step: str) -> Query:
    """ "And before that?" is the last one before the record that was just given."""
    relation, selector = _STEPS[step]
    given = kept.without(_ASKED, "ever")
    if not given.has(SELECTORS, "arrival", "start"):
        given = (
            given.implying("last")
            if not given.has(SLICES)
            else given.implying("first" if step == "previous" else "last")
        )
    own = kept.without(ORDERS, EXTREMES, "date", "arrival", "at_discharge", "current", "start", *kept.modifiers)
    return (own if own.has(SLICES) else own.implying(selector)) + as_modifier(relation, given)
