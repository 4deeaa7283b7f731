"""Combines marks into derivations, bottom up, and keeps the cheapest few of each stretch.

A *unit* is a mark, a modifier or a group, and a query is a run of units. The rules for units are:

    modifier  ->  [length] JOINT query  |  [FROM] query TO query  |  query, with a joint that no word says
    group     ->  query [AND | OR] query  |  NOT query

so every construction nests in every other.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, lru_cache
from itertools import takewhile

from fhirqa.qa.parsing.composition import costs
from fhirqa.qa.parsing.composition.costs import ODD, SLIGHT, VERY_ODD, WORD
from fhirqa.qa.parsing.composition.queries import (
    CHOICES,
    HEADS,
    LANDMARKS,
    ORDERS,
    SUBJECTS,
    Group,
    Modifier,
    Query,
    is_bare_comparison,
    is_length,
)
from fhirqa.qa.parsing.reading.marks import Mark
from fhirqa.qa.parsing.roles import (
    CONDITIONS,
    CONNECTIVES,
    EXTREMES,
    NAMES,
    PERIODS,
    RELATIONS,
    SELECTORS,
    SLICES,
    STAYS,
    Sort,
)
from fhirqa.qa.parsing.wording import small_words

MAX_MARKS = 18
_KEPT, _MARGIN = 6, 4
_NEVER_ALONE = CONNECTIVES | RELATIONS
_NOT_IN_A_LANDMARK = (HEADS - {"dose", "result", "organism"}) | PERIODS | {"every", "among", "distinct", "unit"}
_SUMMARIES = EXTREMES | {"mean", "median", "first", "last"}
_OPENINGS = {Sort.IS: "opens_is", Sort.EVER: "opens_ever", Sort.VALUE: "opens_value"}

Derivation = tuple[Query, float]
_Modifiers = Iterator[tuple[Modifier, float]]


@lru_cache(maxsize=64)  # markings often differ only in their sort
def derivations(marks: tuple[Mark, ...]) -> list[Derivation]:
    """Each with its cost, the cheapest first."""
    return _Chart(marks).queries(0, len(marks)) if 0 < len(marks) <= MAX_MARKS else []


class _Chart:
    def __init__(self, marks: tuple[Mark, ...]) -> None:
        self._marks, self._roles = marks, [one.role for one in marks]
        self._runs, self._units = cache(self._all_runs), cache(self._all_units)

    def queries(self, start: int, end: int) -> list[Derivation]:
        return [(query, total) for query, total, _ in self._runs(start, end)]

    def _all_runs(self, start: int, end: int) -> list[tuple[Query, float, float]]:
        """Each with its cost, and the part of that which lies inside its units and will not change as it grows."""
        found: dict[Query, float] = {}
        for middle in range(start, end):
            for unit, unit_cost in self._units(middle, end):
                for before, _, cost in self._runs(start, middle) if middle > start else [(Query(), 0.0, 0.0)]:
                    if (query := before + unit).is_coherent:
                        found[query] = min(cost + unit_cost, found.get(query, cost + unit_cost))
        runs = [(query, cost + costs.attachment(query, self._marks), cost) for query, cost in found.items()]
        runs.sort(key=lambda one: one[1])
        return [one for one in runs[:_KEPT] if one[1] <= runs[0][1] + _MARGIN]

    def _all_units(self, start: int, end: int) -> list[Derivation]:
        is_alone = end == start + 1 and self._roles[start] not in _NEVER_ALONE
        modifiers = (*self._with_joint(start, end), *self._stretches(start, end), *self._implied(start, end))
        return [
            *[(Query(self._marks[start:end]), 0.0)] * is_alone,
            *((Query(modifiers=(one,)), cost) for one, cost in modifiers),
            *((Query(groups=(one,)), cost) for one, cost in self._groups(start, end)),
        ]

    def _with_joint(self, start: int, end: int) -> _Modifiers:
        first, *others = self._marks[start:end]
        if not others:
            return
        # With nothing else named, "since" asks for the time up to now.
        others_named = (
            self._roles[:start] if "how_long" in self._roles[:start] else self._roles[:start] + self._roles[end:]
        )
        is_until_now = first.role == "since" and SUBJECTS.isdisjoint(others_named)
        if first.role in LANDMARKS | {"for", "except"} and not is_until_now:
            for one, cost in self._landmarks(start + 1, end):
                if one.head or first.role != "during" or not one.has(SELECTORS):
                    yield Modifier(first, one), cost
        is_than = is_bare_comparison(first) and "versus" not in self._roles[start + 2 :]
        if first.role in ("versus", "from") or is_than:
            yield from ((Modifier(first, one), cost) for one, cost in self._sides(start + 1, end))
        if others[1:] and is_length(first) and others[0].role in ("before", "after", "near", "during", "from"):
            yield from ((Modifier(others[0], one, first), cost) for one, cost in self._landmarks(start + 2, end))
        elif first.role == "length":
            near = replace(first, role="near")
            yield from (
                (Modifier(near, one, first, None, True), cost + ODD) for one, cost in self._landmarks(start + 1, end)
            )

    def _stretches(self, start: int, end: int) -> _Modifiers:
        """ "From A to B", and "A to B" where a length or a change is asked for."""
        is_said = self._roles[start] == "from"
        if not is_said and ("from" in self._roles or {"how_long", "change", "up", "down"}.isdisjoint(self._roles)):
            return
        joint = self._marks[start] if is_said else replace(self._marks[start], role="from", text="")
        ends, bonus = (self._sides, ODD) if is_said else (self._landmarks, ODD / 2)
        for middle in range(start + is_said + 1, end - 1):
            if self._roles[middle] in (("to", "and", "versus") if is_said else ("to",)):
                for one, cost in ends(start + is_said, middle):
                    for other, more in ends(middle + 1, end):
                        odd = costs.unlikeness(one, other) / 8 + is_said * costs.as_a_part(other)
                        yield Modifier(joint, one, second=other), cost + more + odd - bonus

    def _implied(self, start: int, end: int) -> _Modifiers:
        query, roles = Query(self._marks[start:end]), self._roles[start:end]
        first, before = self._marks[start], self._roles[start - 1] if start else ""
        is_before_a_stay = any(one.role in STAYS | {"visit"} and not one.gap for one in self._marks[end : end + 1])
        is_treated = "any_drug" in self._roles and (LANDMARKS | CONNECTIVES).isdisjoint(self._roles)
        if roles == ["problem"] and (is_before_a_stay or is_treated):  # "asthma visits", "what treated the gout?"
            yield Modifier(replace(first, role="for"), query, is_implied=True), -2 * SLIGHT
        during = Modifier(replace(first, role="during", text=""), query, is_implied=True)
        if before == "test" and roles[-1] == "procedure" and all(one in ORDERS for one in roles[:-1]):
            yield during, ODD  # "EF on the last echo"
        chooses = ORDERS | STAYS | {"visit", "current", "longest", "shortest"}
        is_a_stay = len(roles) <= 4 and roles[0] in chooses and (chooses | {"date"}).issuperset(roles) and query.head
        if is_a_stay and query.is_coherent and before not in LANDMARKS | {"versus", "except"}:
            yield during, costs.attachment(query, self._marks) + SLIGHT  # "sodium this admission"

    def _sides(self, start: int, end: int) -> Iterator[Derivation]:
        """What a record or an aggregate is compared with."""
        is_cut_short = end < len(self._marks) and self._roles[end] in SUBJECTS | CONDITIONS | SLICES | {"among"}
        for query, cost in self.queries(start, end):
            if not query.has("unit") or not query.has("date", CHOICES, SUBJECTS):
                yield query, cost + ODD * (is_cut_short and not query.head and self._roles[end - 1] in SELECTORS)

    def _landmarks(self, start: int, end: int) -> Iterator[Derivation]:
        for query, cost in self._sides(start, end):
            if not query.has(_NOT_IN_A_LANDMARK) and (query.head or query.has("date", "aged", CHOICES)):
                yield query, cost + costs.as_landmark(query)

    def _groups(self, start: int, end: int) -> Iterator[tuple[Group, float]]:
        if self._roles[start] == "not" and end > start + 1:
            for query, cost in self.queries(start + 1, end):
                yield Group(self._marks[start], (query,), (None,)), cost + WORD * (end - start)
        for middle in range(start + 1, end):
            joint = self._marks[middle]
            if joint.role in ("and", "or") and middle + 1 < end:
                yield from self._joined(start, middle, middle + 1, end, joint, 0)
            elif _continues_a_list(self._marks[middle - 1], joint):
                role = "or" if "/" in joint.gap and joint.role in ("problem", "procedure", "device") else "and"
                implied = replace(joint, role=role, text="")
                yield from self._joined(start, middle, middle, end, implied, SLIGHT if joint.gap else ODD)

    def _joined(
        self, start: int, middle: int, resumed: int, end: int, joint: Mark, cost: float
    ) -> Iterator[tuple[Group, float]]:
        opening = self._marks[resumed]
        sort = _sort_of_clause(opening.gap) if joint.text else None
        for left, left_cost in self.queries(start, middle):
            for right, right_cost in self.queries(resumed, end):
                if not joint.text and (left + right).is_coherent and not _are_rivals(left, right):
                    continue
                group, odd = _longer_list(left, joint, right, sort) or _pair(left, joint, right, sort)
                if sort or (opening.role in HEADS and opening in right.marks and left.head):
                    odd = VERY_ODD * ((start > 0) + (end < len(self._marks)) / 2)  # two clauses share nothing
                yield group, cost + left_cost + right_cost + odd


def _longer_list(left: Query, joint: Mark, right: Query, sort: Sort | None) -> tuple[Group, float] | None:
    """Where `right` is a list that `left` opens: "A, B or C"."""
    inner = right.groups[0] if len(right.groups) == 1 and not right.marks + right.modifiers else None
    if not inner or not (inner.role == joint.role or (not joint.text and inner.role != "not")):
        return None
    group = Group(inner.joint, (left, *inner.parts), (None, sort, *inner.sorts[1:]))
    return group, costs.unlikeness(left, inner.parts[0]) - ODD


def _pair(left: Query, joint: Mark, right: Query, sort: Sort | None) -> tuple[Group, float]:
    odd = costs.unlikeness(left, right) + sum(costs.as_a_part(one) for one in (left, right) if not one.head)
    if joint.role == "or" and costs.is_denied(left) and not costs.is_denied(right):
        odd += VERY_ODD  # "neither A nor B" and "no A or B" deny both
    return Group(joint, (left, right), (None, sort)), odd


def _continues_a_list(before: Mark, mark: Mark) -> bool:
    if mark.role in _NEVER_ALONE - {"not"} or before.role in _NEVER_ALONE:
        return False
    if (mark.role in HEADS and _is_a_new_sentence(mark)) or "but" in mark.gap:
        return True
    are_alike = any({before.role, mark.role} <= own for own in (NAMES.keys(), _SUMMARIES, HEADS if mark.gap else set()))
    is_parted = mark.role == "not" or ("," in mark.gap and mark.role in {*NAMES, *SELECTORS, *HEADS})
    is_separated = not mark.gap or mark.role == "not" or not all(map(str.isalpha, mark.gap))
    since_the_comma = takewhile(lambda word: word != ",", reversed(mark.gap))
    return (are_alike or is_parted) and is_separated and small_words("list_gap").issuperset(since_the_comma)


def _is_a_new_sentence(mark: Mark) -> bool:
    return not {"?", "."}.isdisjoint(mark.gap)


def _sort_of_clause(gap: tuple[str, ...]) -> Sort | None:
    return next((sort for word in gap[:2] for sort, own in _OPENINGS.items() if word in small_words(own)), None)


def _are_rivals(left: Query, right: Query) -> bool:
    """Whether two queries that could be one are still a list: "max, min", or two questions."""
    marks = left.marks + right.marks
    if len(marks) == 2 and all(one.role in _SUMMARIES for one in marks):
        return bool(marks[1].gap)
    is_parted = bool(right.marks) and (_is_a_new_sentence(right.marks[0]) or "/" in right.marks[0].gap)
    return is_parted and left.has(HEADS) and right.has(HEADS - left.roles)
