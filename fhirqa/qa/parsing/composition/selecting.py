"""Links a query's subject, and builds its conditions. A landmark is a query too, so this recurs."""

from collections.abc import Iterator
from dataclasses import replace

from fhirqa.grammar.tree import Call, Form, Text
from fhirqa.qa.parsing.composition.conditions import (
    against_a_drug,
    at_a_date,
    at_an_age,
    by_a_date,
    for_a_reason,
    names_in,
    of_the_record,
)
from fhirqa.qa.parsing.composition.follow_ups import Understood
from fhirqa.qa.parsing.composition.naming import linked_subject, with_own_use
from fhirqa.qa.parsing.composition.queries import (
    LANDMARKS,
    ORDERS,
    SUBJECTS,
    Group,
    Misfit,
    Modifier,
    Query,
    limit_of,
    with_shared_subject,
)
from fhirqa.qa.parsing.composition.selections import Condition, Selection, call, joined, route_in
from fhirqa.qa.parsing.concepts.linker import Linker
from fhirqa.qa.parsing.concepts.subjects import Subject, Use, X
from fhirqa.qa.parsing.reading.marks import Mark
from fhirqa.qa.parsing.roles import CONDITIONS, CUES, NAMES, SELECTORS, SLICES, STAYS
from fhirqa.qa.parsing.wording import has_word, is_plural, small_words
from fhirqa.records.model.chart import LASTING, MEDICATIONS, RESULTS, Kind

_DIRECTIONS = {"since": "after", "from": "after", "to": "before"}
_IN_A_LANDMARK = {*NAMES, *CUES, *CONDITIONS, *SELECTORS, *SLICES, "death", "start", "end", "current", "ever"}
_IN_A_LANDMARK |= {"arrival", "at_discharge", "dose", "result", "organism", "recently"}
_ARRIVAL = {"admission", "arrival", "start", "current"}
_BEFORE_ADMISSION = "12 hours"
ADMISSION = Query().implying("admission")


class Selector:
    def __init__(self, linker: Linker) -> None:
        self.linker = linker
        self.subjects: list[Subject] = []  # all that have been used
        self.claims: dict[Form, Understood] = {}  # each yes or no about one subject

    def select(self, query: Query, use: Use = Use(), is_about_the_start: bool = False) -> Selection:  # noqa: B008
        """`is_about_the_start`: a time takes in only what began in it."""
        if joined := [one for one in query.groups if not one.is_condition]:
            return self._union(query, joined[0], use, is_about_the_start)
        subject = linked_subject(self.linker, query, with_own_use(use, query))
        if query.has("end") and query.head and _is_an_insertion(subject):
            removal = replace(query.head, role="procedure", text=f"removal of {query.head.text}")
            return self.select(query.without("end", query.head) + Query((removal,)), is_about_the_start=True)
        self.subjects.append(subject)
        return self._with_conditions(Selection(query, subject, ()), is_about_the_start)

    def _with_conditions(self, selection: Selection, is_about_the_start: bool) -> Selection:
        query = selection.query
        conditions = [*self._conditions(query, selection, is_about_the_start), *self._of_a_stay(selection)]
        nearest = [self._closest(one) for one in query.modified("closest")]
        if nearest[1:]:
            raise Misfit(*(one.joint for one in query.modified("closest")))
        return replace(selection, conditions=tuple(conditions), closest=nearest[0] if nearest else None)

    def _union(self, query: Query, group: Group, use: Use, is_about_the_start: bool) -> Selection:
        if group.role == "not":
            if not group.parts[0].has(NAMES) or query.has(NAMES):
                raise Misfit(group.joint)
            left_out = Query(modifiers=(Modifier(replace(group.joint, role="except"), group.parts[0]),))
            return self.select(query.without(group) + left_out, use, is_about_the_start)
        shared = query.only(NAMES, CUES)
        parts = [self.select(shared + one, use, is_about_the_start) for one in group.parts]
        if any(one.is_chosen or one.query.roles - _IN_A_LANDMARK for one in parts):
            raise Misfit(group.joint)
        source = joined("union", [one.records() for one in parts])
        subject = replace(
            parts[0].subject,
            kinds=frozenset().union(*(one.subject.kinds for one in parts)),
            records=tuple(record for one in parts for record in one.subject.records),
        )
        return self._with_conditions(Selection(query.without(group), subject, (), source), is_about_the_start)

    def _conditions(self, query: Query, selection: Selection, is_about_the_start: bool) -> Iterator[Condition]:
        for mark in query.marks:
            if own := self._of_mark(mark, selection, is_about_the_start):
                yield Condition(own, mark.first, mark.role in CONDITIONS - {"date", "via"})
        for modifier in query.modifiers:
            if modifier.role != "closest" and not (modifier.role == "during" and _is_at_an_end_of_a_stay(selection)):
                yield Condition(self._of_modifier(modifier, selection), modifier.joint.first)
        for group in query.groups:
            parts = [list(self._conditions(one, selection, is_about_the_start)) for one in group.parts]
            if not all(parts) or any(one.modified("closest") for one in group.parts):
                raise Misfit(group.joint)
            calls = [joined("both", [one.call for one in own]) for own in parts]
            # Nothing happens both in 2019 and in 2020.
            is_either = group.role == "or" or all(one.roles == {"date"} for one in group.parts)
            whole = (
                call("negation", calls[0]) if group.role == "not" else joined("either" if is_either else "both", calls)
            )
            yield Condition(whole, parts[-1][-1].place, any(one.is_of_value for own in parts for one in own))

    def _of_mark(self, mark: Mark, selection: Selection, is_about_the_start: bool) -> Call | None:
        match mark.role:
            case "date":
                return at_a_date(mark, selection, is_about_the_start)
            case "via":
                return call("has_route", X, route_in(mark, self.linker.view.index.routes))
            case "length" if not selection.query.has("readmission"):
                return self._of_modifier(Modifier(replace(mark, role="after"), ADMISSION, _opening(mark)), selection)
            case "sample" if selection.query.has("germ"):
                return call("grew_in", X, self.select(Query((mark,))).records())
            case "drug" | "resistant" | "susceptible":
                return against_a_drug(mark, selection)
        return of_the_record(mark, selection)

    def _of_a_stay(self, selection: Selection) -> Iterator[Condition]:
        """ "On arrival" and "at discharge" are of the last admission, unless a stay is named."""
        query, subject = selection.query, selection.subject
        marks = query.of("arrival", "at_discharge")
        if not _is_at_an_end_of_a_stay(selection):
            return
        if len({one.role for one in marks}) > 1:
            raise Misfit(*marks)
        named = [one.query for one in query.modified("during")]
        stay = self.select(named[0] if named else ADMISSION)
        if marks[0].role == "at_discharge":
            stay = stay.where(call("is_healed", X)) if not stay.is_chosen else stay
        is_of_drugs = subject.kinds <= MEDICATIONS
        operator = "during" if not is_of_drugs else "at_discharge" if marks[0].role == "at_discharge" else "active_at"
        within = call(operator, X, stay.record())
        # What is measured in the emergency department comes before the admission.
        if marks[0].role == "arrival" and subject.kinds <= RESULTS and stay.subject.within == "admission":
            within = call("either", within, call("soon_before", X, stay.record(), Text(_BEFORE_ADMISSION)))
        yield Condition(within, -1)

    def _of_modifier(self, modifier: Modifier, selection: Selection) -> Call:
        query, role = modifier.query, _DIRECTIONS.get(modifier.role, modifier.role)
        if modifier.second:
            first, second = with_shared_subject(query, modifier.second)
            ends = (Modifier(modifier.joint, first), Modifier(replace(modifier.joint, role="to"), second))
            return joined("both", [self._of_modifier(one, selection) for one in ends])
        if query.roles == {"aged"} and not modifier.length:
            return at_an_age(modifier.role, query.marks[0])
        if role == "for":
            return for_a_reason(modifier, self.linker.view.catalogue)
        if role == "except":
            return self._except(modifier, selection)
        if role not in LANDMARKS or (modifier.joint.plain == "while" and query.has("end") and query.has("drug")):
            raise Misfit(modifier.joint)  # no operator says when a pause is over
        is_a_date = query.roles == {"date"} and not (modifier.length or query.modifiers)
        if is_a_date and role in ("before", "after", "during"):
            return by_a_date(modifier)
        return self._by_a_landmark(modifier, role, selection)

    def _except(self, modifier: Modifier, selection: Selection) -> Call:
        query = modifier.query
        if query.has("date", STAYS) and not query.has(NAMES):
            during = Query(modifiers=(Modifier(replace(modifier.joint, role="during"), query),))
            conditions = self._conditions(query if query.roles == {"date"} else during, selection, False)
            return call("negation", joined("both", [one.call for one in conditions]))
        if query.has("germ"):  # it would leave out cultures, and not organisms
            raise Misfit(modifier.joint)
        cues = selection.query.only(CUES)
        others = (self.select(Query((one,)) + cues, Use(is_existence=True)) for one in names_in(modifier))
        return joined("both", [call("other_than", X, one.subject.conditions[0].arguments[1]) for one in others])

    def _by_a_landmark(self, modifier: Modifier, role: str, selection: Selection) -> Call:
        query, length = modifier.query, modifier.length
        if not query.head and not query.has("arrival", "at_discharge"):  # "the one before the first positive"
            query += selection.query.only(SUBJECTS)
            modifier = replace(modifier, query=query)
        if selection.query.has("readmission") and length and query.roles <= {"discharge", "admission", "previous"}:
            return call("is_readmission", X, Text(limit_of(length).measures[0]))
        if role == "after" and not length and query.roles <= _ARRIVAL and selection.is_results:
            stay = self.landmark(query.without("arrival", "start").implying("admission"))
            return call("either", call("during", X, stay), call("after", X, stay))  # with the emergency department's
        if role == "during" and not length:
            return self._during(query, selection)
        return self._relation(modifier, role)

    def _relation(self, modifier: Modifier, role: str) -> Call:
        query, length = modifier.query, modifier.length
        if length is None:
            if role == "near":
                raise Misfit(modifier.joint)
            return call(role, X, self.landmark(query, is_any=_is_indefinite(modifier)))
        limit = limit_of(length)
        if not limit.is_length or len(limit.measures) != 1:
            raise Misfit(length)
        if role in ("during", "near") and has_word(length.text, ("first", "initial", "opening")):
            role = "after"
        elif role in ("during", "near") and has_word(length.text, ("last", "final")):
            role, query = "before", query.implying("end")
        elif (
            role == "near"
            and query.has("discharge", "at_discharge")
            and not has_word(modifier.joint.text, ("around", "either"))
        ):
            role = "after"
        is_long = not {length.role, limit.role}.isdisjoint({"above", "at_least"})
        if role == "during" or (role == "near" and is_long) or length.role in ("equal", "range"):
            raise Misfit(length, modifier.joint)
        operator = "near" if role == "near" else f"{'long' if is_long else 'soon'}_{role}"
        return call(operator, X, self.landmark(query, is_any=_is_indefinite(modifier)), Text(limit.measures[0]))

    def _during(self, query: Query, selection: Selection) -> Call:
        whole = self.select(_checked(query), Use(needs_course=True))
        is_a_stay = whole.subject.kinds == {Kind.ENCOUNTER}
        if not is_a_stay and (
            query.has("start", "end", "death") or whole.subject.kinds <= RESULTS or _is_brief(whole.subject)
        ):
            return call("same_day", X, self.landmark(query, is_any=not query.has("start", "end")))
        goes_on = selection.subject.kinds <= MEDICATIONS & LASTING and not selection.query.has("prescribed", "start")
        is_around_it = selection.subject.within == "admission" and whole.subject.within != "admission"
        operator = "active_while" if (goes_on and not is_a_stay) or is_around_it else "during"
        is_a_stay = is_a_stay and not is_around_it
        if whole.is_chosen or query.has("current"):
            return call(operator, X, whole.record())
        return call("during_any", X, whole.records()) if is_a_stay else call(operator, X, call("each", whole.records()))

    def _closest(self, modifier: Modifier) -> Call:
        if modifier.query.roles == {"date"} and not modifier.query.modifiers:
            return call("closest_to", Text(modifier.query.marks[0].text))
        return call("closest", self.landmark(modifier.query))

    def landmark(self, query: Query, is_any: bool = False, *conditions: Call) -> Call:
        """One record, standing at its start or its end. With several dates and no word for which, it is ambiguous."""
        is_end = query.has("end", "discharge", "at_discharge")
        selection = self.select(_checked(query).without("dose", "result", "organism"), Use(), is_about_the_start=True)
        subject = selection.subject
        if query.has("discharge", "at_discharge") and not conditions:
            selection = selection.where(call("is_healed", X))
        if query.has("arrival") and subject.kinds == {Kind.ENCOUNTER}:
            selection = replace(selection, query=selection.query.without("arrival"))
        if subject.within or is_end or query.has("current", "death"):
            default = "latest" if subject.within in ("admission", "icu", "") else "only"
        elif query.has("start") or subject.is_chronic or subject.kinds <= MEDICATIONS & LASTING:
            default = (
                "earliest"
                if subject.kinds == {Kind.CONDITION}
                else replace(selection, query=query.implying("start")).beginning()
            )
        else:
            default = "only"
        is_several = is_any or query.has(SLICES) or (query.head and is_plural(query.head.text) and default == "only")
        record = selection.where(*conditions).record("each" if is_several and not is_end else default)
        return call("ending", record) if is_end else record


def _is_at_an_end_of_a_stay(selection: Selection) -> bool:
    return selection.query.has("arrival", "at_discharge") and Kind.ENCOUNTER not in selection.subject.kinds


def _is_brief(subject: Subject) -> bool:
    """What is recorded "on the echo" has its date, but seldom its very minutes."""
    return (
        subject.kinds == {Kind.PROCEDURE}
        and all(not (one.time and one.end) or one.time.date == one.end.date for one in subject.records)
        and not any(one.current for one in subject.records)
    )


def _is_an_insertion(subject: Subject) -> bool:
    """Putting a thing in ends long before the thing comes out."""
    names = [one.concept.name for one in subject.records]
    return bool(names) and _is_brief(subject) and all(has_word(one, "insertions") for one in names)


def _checked(query: Query) -> Query:
    if odd := [one for one in query.marks if one.role not in _IN_A_LANDMARK]:
        raise Misfit(*odd)
    return query


def _is_indefinite(modifier: Modifier) -> bool:
    first = min(modifier.query.everything(), key=lambda one: one.first)
    return not small_words("indefinite").isdisjoint(first.gap) and not modifier.query.has(ORDERS)


def _opening(length: Mark) -> Mark:
    """Alone, only "the first 24 hours" says from when."""
    if not has_word(length.text, ("first", "initial")):
        raise Misfit(length)
    return length
