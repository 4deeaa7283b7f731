"""The form of a yes-or-no question about one subject."""

from fhirqa.grammar.tree import Call, Form, Text
from fhirqa.qa.execution.numbers import whole_number
from fhirqa.qa.parsing.composition.queries import HEADS, ORDERS, Misfit, Query, is_bare_comparison, limit_of
from fhirqa.qa.parsing.composition.selecting import ADMISSION, Selector
from fhirqa.qa.parsing.composition.selections import Selection, asked_of, call
from fhirqa.qa.parsing.composition.values import as_modifier, value_form
from fhirqa.qa.parsing.concepts.subjects import Use, X
from fhirqa.qa.parsing.reading.marks import Mark
from fhirqa.qa.parsing.roles import EXTREMES, LIMITS, PERIODS, SLICES, STAYS, Sort
from fhirqa.qa.parsing.wording import has_word
from fhirqa.records.model.chart import LASTING, MEDICATIONS, RESULTS, Kind

AGAINST_A_LIMIT = {
    "above": "is_above",
    "below": "is_below",
    "at_least": "is_at_least",
    "at_most": "is_at_most",
    "equal": "is_exactly",
    "range": "is_between",
}
MEASURES = frozenset({"count", "share", "sum", "mean", "median", "change", "how_long", "since", "age"})
_NUMERIC = {"test", "fact", "drug", "intake", "output", "any_vital"}
_ONLY_NOUNS = {"dose", "result", "reaction", "status", "when", "route", "specimen"}


def against(limit: Mark, result: Form, is_of_age: bool = False) -> Call:
    measures = limit_of(limit).measures
    if len(measures) != 1 + (limit.role == "range"):
        raise Misfit(limit)
    texts = (one.split()[0] if is_of_age and "year" in one else one for one in measures)
    return call(AGAINST_A_LIMIT[limit.role], result, *map(Text, texts))


def verdict_form(selector: Selector, query: Query, sort: Sort) -> Form:
    if query.has("alive"):
        stays = [one for one in query.modified("during") if one.query.has(STAYS)]
        if odd := [
            *query.without("alive", "current", "at_discharge").marks,
            *(one.joint for one in query.without(*stays).modifiers),
        ]:
            raise Misfit(*odd)
        died = query.without("alive", "current", "at_discharge").implying("death")
        died += (
            as_modifier("during", ADMISSION.implying("last")) if query.has("at_discharge") and not stays else Query()
        )
        return call("negation", verdict_form(selector, died, Sort.EVER))
    if measured := _measured(selector, query, sort):
        return measured
    if query.has("death") and (stays := [one for one in query.modified("during") if one.query.has(STAYS)]):
        stay = selector.select(stays[0].query + query.without("death", stays[0]))
        died = call("ended_in_death", X)
        return asked_of(died, stay.record()) if stay.is_chosen else call("delta", stay.where(died).records())
    if query.has(PERIODS):
        return (
            call("delta", value_form(selector, query.without("ever"), Sort.NAME))
            if query.has(LIMITS) and not query.has("every")
            else _odd(query, PERIODS)
        )
    if query.has("up", "down"):
        return _direction(selector, query)
    if odd := query.of(HEADS - _ONLY_NOUNS - {"organism", "susceptibility"}, "earlier", "later", "recently"):
        raise Misfit(*odd)
    is_now = (
        sort is Sort.IS
        and not query.has("ever", "date", "end", "start", ORDERS, SLICES)
        and not query.modified("during", "before", "after", "since", "from")
    )
    selection = selector.select(query, Use(is_existence=not query.has(ORDERS, EXTREMES, SLICES), is_now=is_now))
    if query.has("organism") and not query.has("germ"):
        return call(
            "grew", selection.record("latest" if sort is Sort.IS and not query.has("any_culture", "sample") else "each")
        )
    return _of_records(selection, sort, is_now)


def _odd(query: Query, roles: frozenset[str]) -> Form:
    raise Misfit(*query.of(roles))


def _of_records(selection: Selection, sort: Sort, is_now: bool) -> Form:
    query, subject = selection.query, selection.subject
    tested = selection.predicate()
    if query.has("every"):
        if not tested:
            raise Misfit(*query.of("every"))
        return call("every", selection.records(tested))
    if query.has("previous") and not tested:
        return call("delta", selection.records())
    is_end = query.has("end", "discharge") and not query.has("date")
    # "Was it diagnosed before the stroke?" is about its beginning, as "was the last one?" is about the last.
    is_of_a_moment = (
        (is_end or (query.has("start") and (subject.kinds == {Kind.CONDITION} or selection.beginning() == "earliest")))
        and tested
        and not tested.is_of_value
        and query.modified("before", "after", "near", "since")
    )
    if tested and (selection.is_chosen or is_of_a_moment) and not (query.has("arrival") and not tested.is_of_value):
        default = "latest" if is_end else "earliest" if subject.kinds == {Kind.CONDITION} else selection.beginning()
        record = selection.without(tested).record(default)
        return asked_of(tested.call, call("ending", record) if is_end and not tested.is_of_value else record)
    if is_end:
        healed = call("is_healed", X)
        return (
            call("delta", selection.where(healed).records())
            if query.has("ever") or subject.is_class and not subject.within
            else asked_of(healed, selection.record())
        )
    if query.has("nth", "nth_last"):
        return call("is_at_least", call("count", selection.records()), *selection.record().arguments[1:])
    if subject.kinds <= RESULTS | {Kind.PERSON}:
        return _of_results(selection, sort)
    if is_now and not query.has("current") and not _is_of_any(selection):
        is_lasting = bool(subject.kinds & LASTING)
        if is_lasting or subject.kinds <= {Kind.ENCOUNTER, *MEDICATIONS}:
            selection = selection.where(call("is_open" if is_lasting else "is_current", X))
        elif subject.kinds == {Kind.PROCEDURE} and not query.has("test") and subject.thing:
            selection = selection.where(call("is_current", X))
    return call("delta", selection.records(tested if query.has(SLICES) else None))


def _is_of_any(selection: Selection) -> bool:
    """ "Is there a colonoscopy on file?" does not ask whether one goes on."""
    return selection.subject.kinds.isdisjoint(LASTING) and any("there" in one.gap for one in selection.query.marks)


def _of_results(selection: Selection, sort: Sort) -> Form:
    query, subject = selection.query, selection.subject
    tested = selection.predicate(of_value=True)
    is_of_any = query.has("ever", SLICES, "among") or not subject.thing or any("any" in one.gap for one in query.marks)
    if tested and (sort is Sort.IS or query.has("at_discharge") or subject.kinds == {Kind.PERSON}) and not is_of_any:
        return asked_of(tested.call, selection.without(tested).record())
    # "Is she a smoker?" is not answered by the fact that somebody asked her.
    said = [one.value for one in subject.records if one.kind in (Kind.OBSERVATION, Kind.PERSON)]
    are_words = said and all(isinstance(one, str | bool) for one in said) and not subject.within
    if (
        are_words
        and not tested
        and subject.thing
        and not query.has("germ")
        and not has_word(" ".join(subject.thing.context), "of_the_record")
    ):
        condition = call("affirms" if sort is Sort.IS else "affirmed", X, Text(subject.thing.typed))
        is_latest = sort is Sort.IS or subject.kinds == {Kind.PERSON}
        return (
            asked_of(condition, selection.record())
            if is_latest
            else call("delta", selection.where(condition).records())
        )
    return call("delta", selection.records(selection.predicate() if query.has(SLICES) else None))


def _measured(selector: Selector, query: Query, sort: Sort) -> Form | None:
    """A count, an aggregate or a length of time against a limit."""
    ages = [one for one in query.modified(LIMITS) if one.query.roles == {"aged"}]
    if ages and (not query.head or query.has("age")):
        limit = Mark(ages[0].role, str(ages[0].query.marks[0].text))
        number = Text(str(whole_number(limit.text) or ""))
        return call(
            AGAINST_A_LIMIT[limit.role],
            value_form(selector, query.without(ages[0]).implying("age"), Sort.VALUE),
            number,
        )
    limits = [one for one in query.of(LIMITS) if not is_bare_comparison(one)]
    if not limits or query.has("up", "down", PERIODS) and not query.has(MEASURES):
        return None
    if (
        query.has("among", SLICES)
        and query.head
        and limits[0].first < query.head.first
        and "%" in limit_of(limits[0]).measures[0]
    ):
        query = query.implying("share")  # "more than half of the last eight"
    if counted := [one for one in limits if _is_of_number(one, query)]:
        rest = query.without(counted[0], "ever", "count", "dose", "sum")
        return against(counted[0], value_form(selector, rest + Query((Mark("count", ""),)), Sort.COUNT))
    lengths = [
        one
        for one in limits
        if limit_of(one).is_length
        and not query.has("test", "fact")
        or has_word(one.text, "elapsed")
        and not query.has("fact", "age")
    ]
    if query.has(MEASURES):
        if query.has("share") and len(limits) > 1:
            limits = [one for one in limits if "%" in "".join(limit_of(one).measures)][:1] or limits
        limit = (lengths or limits)[-1]
        if not (query.has("how_long") and _is_of_any_length(query, sort)):
            rest = query.without(limit, "ever", "current" * query.has("since"))
            return against(limit, value_form(selector, rest, Sort.VALUE), query.has("age"))
    elif lengths and not _is_of_any_length(query, sort):
        role = "since" if has_word(lengths[0].text, "elapsed") else "how_long"
        return against(
            lengths[0], value_form(selector, query.without(lengths[0], "ever").implying(role), Sort.DURATION)
        )
    return verdict_form(selector, query.without("how_long"), sort) if query.has("how_long") else None


def _is_of_any_length(query: Query, sort: Sort) -> bool:
    """ "Was any stay longer than a week?" tests each stay."""
    is_of_one = query.has(ORDERS, EXTREMES, "current", "sum", "mean", "since", "drug") or query.modified(
        "from", "after", "since"
    )
    return bool(query.has("every", SLICES) or (sort is Sort.EVER and not is_of_one))


def _is_of_number(limit: Mark, query: Query) -> bool:
    own, head = limit_of(limit), query.head
    if own.is_count:
        return True
    if own.is_length or not all(one.isdecimal() for one in own.measures) or query.has(MEASURES - {"count"}):
        return False
    is_before = head is not None and limit.first < head.first
    is_last = limit == query.of(LIMITS)[-1]
    return is_before or (query.has("count") and is_last) or not (query.has(_NUMERIC) or query.groups)


def _direction(selector: Selector, query: Query) -> Form:
    """Rising or falling, at all or by so much."""
    moves = query.of("up", "down")
    if len({one.role for one in moves}) > 1 or query.has("every"):
        raise Misfit(*moves, *query.of("every"))
    rest = query.without("up", "down", "trend", "change", "current", "recently", "dose", "ever")
    if query.has(LIMITS, HEADS - {"trend", "change", "dose"}, EXTREMES, ORDERS):
        raise Misfit(*moves)
    records = selector.select(rest, Use(frozenset({"is_increasing"}), needs_numbers=True)).records()
    return call("is_increasing" if moves[0].role == "up" else "is_decreasing", records)
