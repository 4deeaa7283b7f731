"""Combines marks into derivations, bottom up, and keeps the cheapest few of each stretch.

A *unit* is a mark, a modifier or a group, and a query is a run of units. The rules for units are:

    modifier  ->  [length] JOINT query  |  length query  |  FROM query TO query  |  a stay  |  a stay's reason
    group     ->  query [AND | OR] query  |  NOT query

so every construction nests in every other. A derivation's cost says how oddly its words are attached.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache

from fhirqa.qa.parsing.composition.queries import (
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
_KEPT, _MARGIN = 6, 3.5
_NEVER_ALONE = CONNECTIVES | RELATIONS
_BEFORE_A_NAME = SELECTORS | SLICES | {"current"}
_NOT_IN_A_LANDMARK = (HEADS - {"dose", "result", "organism"}) | PERIODS | {"every", "among", "distinct", "unit"}
_COMPARABLE = (SUBJECTS, SELECTORS | SLICES | {"arrival", "at_discharge"}, CONDITIONS - {"date"}, {"date"}, HEADS)
_SUMMARIES = EXTREMES | {"mean", "median", "first", "last"}
_OPENINGS = {Sort.IS: "opens_is", Sort.EVER: "opens_ever", Sort.VALUE: "opens_value"}

_WORD, _COMMA, _WRONG_SIDE = 0.04, 0.3, 0.6
_IMPLIED_JOINT, _UNLIKE_PARTS, _NESTED, _ACROSS_A_CLAUSE = 0.3, 0.7, 1.2, 2.5

Derivation = tuple[Query, float]


def derivations(marks: Sequence[Mark]) -> list[Derivation]:
    """The cheapest first."""
    return _Chart(tuple(marks)).queries(0, len(marks)) if 0 < len(marks) <= MAX_MARKS else []


class _Chart:
    def __init__(self, marks: tuple[Mark, ...]) -> None:
        self._marks, self._roles = marks, {one.role for one in marks}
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
        runs = [(query, cost + self._attachment(query), cost) for query, cost in found.items()]
        runs.sort(key=lambda one: one[1])
        return [one for one in runs[:_KEPT] if one[1] <= runs[0][1] + _MARGIN]

    def _all_units(self, start: int, end: int) -> list[Derivation]:
        first, units = self._marks[start], list[Derivation]()
        if end == start + 1 and first.role not in _NEVER_ALONE:
            units.append((Query((first,)), 0))
        units += [(Query(modifiers=(one,)), cost) for one, cost in self._modifiers(start, end)]
        return units + [(Query(groups=(one,)), cost) for one, cost in self._groups(start, end)]

    def _modifiers(self, start: int, end: int) -> Iterator[tuple[Modifier, float]]:
        first, *others = self._marks[start:end]
        if others and first.role in LANDMARKS | {"for", "except"}:
            yield from ((Modifier(first, one), cost) for one, cost in self._landmarks(start + 1, end))
        if others and (first.role in ("versus", "from") or is_bare_comparison(first)):
            yield from ((Modifier(first, one), cost) for one, cost in self.queries(start + 1, end))
        if others[1:] and is_length(first) and others[0].role in ("before", "after", "near", "during", "from"):
            yield from ((Modifier(others[0], one, first), cost) for one, cost in self._landmarks(start + 2, end))
        if others and first.role == "length":
            near = replace(first, role="near")
            for one, cost in self._landmarks(start + 1, end):
                yield Modifier(near, one, first, is_implied=True), cost + _NESTED
        for middle in range(start + 2, end - 1) if first.role == "from" else ():
            if self._marks[middle].role in ("to", "and", "versus"):
                for one, cost in self.queries(start + 1, middle):
                    for other, more in self.queries(middle + 1, end):
                        yield Modifier(first, one, second=other), cost + more + _unlikeness(one, other) / 4 - _NESTED
        for middle in range(start + 1, end - 1) if self._is_a_stretch() else ():
            if self._marks[middle].role == "to":
                for one, cost in self._landmarks(start, middle):
                    for other, more in self._landmarks(middle + 1, end):
                        joint = replace(first, role="from", text="")
                        yield Modifier(joint, one, second=other), cost + more + _unlikeness(one, other) / 4
        roles, follows_a_test = [one.role for one in (first, *others)], start and self._marks[start - 1].role == "test"
        if roles[-1] == "procedure" and len(roles) <= 2 and roles[0] in ORDERS | {"procedure"} and follows_a_test:
            joint = replace(first, role="during", text="")  # "EF on the last echo"
            yield Modifier(joint, Query((first, *others)), is_implied=True), _NESTED
        if roles == ["problem"] and "any_drug" in self._roles and self._roles.isdisjoint(LANDMARKS | CONNECTIVES):
            yield Modifier(replace(first, role="for"), Query((first,)), is_implied=True), 0  # "what treated the gout?"
        if first.role == "problem" and not others and self._is_before_a_stay(end):
            yield Modifier(replace(first, role="for"), Query((first,)), is_implied=True), 0
        yield from self._implied_stay(start, end)

    def _is_a_stretch(self) -> bool:
        """ "Admission to discharge", with no "from"."""
        return "from" not in self._roles and not self._roles.isdisjoint({"how_long", "change", "up", "down"})

    def _is_before_a_stay(self, at: int) -> bool:
        return at < len(self._marks) and self._marks[at].role in STAYS | {"visit"} and not self._marks[at].gap

    def _implied_stay(self, start: int, end: int) -> Iterator[tuple[Modifier, float]]:
        """ "This admission" says when, with no word for "during"."""
        marks = self._marks[start:end]
        if start and self._marks[start - 1].role in LANDMARKS | {"versus", "except"}:
            return
        chosen = [one for one in marks if one.role not in STAYS | {"visit", "date"}]
        if len(marks) <= 4 and all(one.role in ORDERS | {"current", "longest", "shortest"} for one in chosen):
            query = Query(marks)
            if query.head and query.is_coherent and marks[0].role != "date":
                joint = replace(marks[0], role="during", text="")
                yield Modifier(joint, query, is_implied=True), self._attachment(query) + _IMPLIED_JOINT

    def _landmarks(self, start: int, end: int) -> Iterator[Derivation]:
        for query, cost in self.queries(start, end):
            if query.has(_NOT_IN_A_LANDMARK) or not (
                query.head or query.has("date", "aged", "arrival", "at_discharge", SELECTORS)
            ):
                continue
            cost += sum(_NESTED for one in query.modifiers if one.role not in ("during", "for") or query.has(STAYS))
            cost += sum(_NESTED / 2 for _ in query.of(CONDITIONS - {"date"}))
            after_head = (one for one in query.marks if query.head and one.first > query.head.first)
            yield query, cost + sum(_ACROSS_A_CLAUSE for one in after_head if _is_predicated(one))

    def _groups(self, start: int, end: int) -> Iterator[tuple[Group, float]]:
        if self._marks[start].role == "not" and end > start + 1:
            for query, cost in self.queries(start + 1, end):
                yield Group(self._marks[start], (query,), (None,)), cost + _WORD * (end - start)
        for middle in range(start + 1, end):
            joint = self._marks[middle]
            if joint.role in ("and", "or") and middle + 1 < end:
                yield from self._joined(start, middle, middle + 1, end, joint, 0)
            elif self._continues_a_list(middle):
                role = "or" if "/" in joint.gap and joint.role in ("problem", "procedure") else "and"
                implied = replace(joint, role=role, text="")
                yield from self._joined(start, middle, middle, end, implied, _IMPLIED_JOINT if joint.gap else _NESTED)

    def _continues_a_list(self, at: int) -> bool:
        before, mark = self._marks[at - 1 : at + 1]
        if mark.role in _NEVER_ALONE - {"not"} or before.role in _NEVER_ALONE:
            return False
        if mark.role in HEADS and _is_a_new_sentence(mark):
            return True
        are_alike = any(
            {before.role, mark.role} <= own for own in (NAMES.keys(), _SUMMARIES, HEADS if mark.gap else set())
        )
        is_parted = mark.role == "not" or ("," in mark.gap and mark.role in {*NAMES, *SELECTORS, *HEADS})
        is_separated = not mark.gap or mark.role == "not" or not all(map(str.isalpha, mark.gap)) or "but" in mark.gap
        return (are_alike or is_parted) and is_separated and small_words("list_gap").issuperset(set(mark.gap) - {","})

    def _joined(
        self, start: int, middle: int, resumed: int, end: int, joint: Mark, cost: float
    ) -> Iterator[tuple[Group, float]]:
        opening = self._marks[resumed]
        sort = _sort_of_clause(opening.gap) if joint.text else None
        for left, left_cost in self.queries(start, middle):
            for right, right_cost in self.queries(resumed, end):
                if not joint.text and (left + right).is_coherent and not _are_rivals(left, right):
                    continue
                group, odd = Group(joint, (left, right), (None, sort)), _unlikeness(left, right)
                if joint.role == "or" and _is_denied(left) and not _is_denied(right) and not sort:
                    odd += _ACROSS_A_CLAUSE  # "neither A nor B" and "no A or B" deny both
                if len(right.groups) == 1 and not right.marks + right.modifiers:
                    inner = right.groups[0]
                    if inner.role == joint.role or (not joint.text and inner.role != "not"):
                        group = Group(inner.joint, (left, *inner.parts), (None, sort, *inner.sorts[1:]))
                        odd = _unlikeness(left, inner.parts[0]) - _WORD
                if sort or (opening.role in HEADS and opening in right.marks and left.head):
                    odd = _ACROSS_A_CLAUSE * ((start > 0) + (end < len(self._marks)) / 2)  # clauses share nothing
                yield group, cost + left_cost + right_cost + odd

    def _attachment(self, query: Query) -> float:
        if (head := query.head) is None:
            return 0
        cost = _NESTED * (len(query.of(SELECTORS)) - len(query.roles & SELECTORS))
        for mark in (*query.marks, *(one.joint for one in query.modifiers)):
            if mark.role in HEADS or mark == head:
                continue
            low, high = sorted((mark.first, head.first))
            cost += _WORD * mark.distance(head)
            cost += _COMMA * any("," in one.gap for one in self._marks if low < one.first <= high)
            cost += _WRONG_SIDE * (mark.first > head.first and mark.role in _BEFORE_A_NAME)
            cost += _NESTED * (mark.role in STAYS and mark.role != "discharge" and self._are_apart(mark, head))
        # "Admitted to the ICU" is one stay, and not an admission during a stay there.
        inner = (one.query for one in query.modifiers if one.is_implied and one.role == "during")
        if head.role in STAYS | {"visit"}:
            cost += sum(_NESTED for one in inner if not one.has(ORDERS, "current") or one.has(head.role, "icu"))
            cost += sum(_NESTED for one in query.modifiers if one.role == "during" and head.role == "discharge")
        return cost

    def _are_apart(self, one: Mark, other: Mark) -> bool:
        low, high = sorted((one.first, other.first))
        return one.role != other.role != "discharge" and any(low < own.first < high for own in self._marks)


def _is_predicated(mark: Mark) -> bool:
    gap = set(mark.gap)
    has_verb = gap & small_words("verbs") and not gap & small_words("relative_pronouns")
    return "," in gap or bool(has_verb and mark.role in CONDITIONS)


def _is_denied(query: Query) -> bool:
    return any(one.role == "not" for one in query.groups)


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


def _unlikeness(left: Query, right: Query) -> float:
    left, right = (
        one.groups[0].parts[0] + one.without(*one.groups) if one.groups and one.groups[0].role == "not" else one
        for one in (left, right)
    )
    differences = [left.has(roles) != right.has(roles) for roles in (*_COMPARABLE, {"ever", "current"})]
    return _UNLIKE_PARTS * (sum(differences) + differences[0] + (bool(left.modifiers) != bool(right.modifiers)))
