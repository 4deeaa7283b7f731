"""The form of a yes-or-no question about one subject."""

from fhirqa.grammar.tree import Call, Form, Text
from fhirqa.qa.parsing.composition.limits import limit_form
from fhirqa.qa.parsing.composition.periods import in_periods
from fhirqa.qa.parsing.composition.queries import HEADS, ORDERS, Misfit, Modifier, Query, as_modifier
from fhirqa.qa.parsing.composition.selecting import ADMISSION, Selector
from fhirqa.qa.parsing.composition.selections import Condition, Selection, asked_of, call
from fhirqa.qa.parsing.composition.values import value_form
from fhirqa.qa.parsing.concepts.subjects import Use, X
from fhirqa.qa.parsing.roles import AGGREGATES, EXTREMES, LIMITS, PERIODS, SLICES, STAYS, Sort
from fhirqa.qa.parsing.wording import has_word, small_words
from fhirqa.records.model.chart import LASTING, MEDICATIONS, RESULTS, Kind
from fhirqa.records.model.quantity import Quantity

# In a yes or no, these name what is tested and ask for nothing: "was the dose over 10 mg?".
_ONLY_NOUNS = {"dose", "result", "reaction", "status", "when", "route", "specimen", "organism", "susceptibility"}
_RELATIONS_IN_TIME = {"during", "before", "after", "near", "since", "from"}


def verdict_form(selector: Selector, query: Query, sort: Sort) -> Form:
    if query.has("alive"):
        return call("negation", verdict_form(selector, _as_death(query), Sort.EVER))
    if form := limit_form(selector, query, sort) or _how_a_stay_ended(selector, query):
        return form
    if query.has("up", "down"):
        return _direction(selector, query)
    query = query.without("how_long") if query.has(LIMITS) else query
    is_now = sort is Sort.IS and not _is_of_the_past(selector, query)
    selection = _selected(selector, query, sort, is_now)
    if query.has("organism") and not query.has("germ"):
        return call("grew", selection.record("each"))
    is_bare = sort is Sort.IS and list(query.everything()) == query.of("test") and selector.linker.says_no_more
    if is_bare and all(isinstance(one.value, Quantity) for one in selection.subject.records):
        return value_form(selector, query, Sort.VALUE)  # "MCV?" asks what it was
    return _of_records(selection, sort, is_now)


def _how_a_stay_ended(selector: Selector, query: Query) -> Form | None:
    if query.has("death") and (stays := _stays_in(query)):
        return _holds_of(selector.select(stays[0].query + query.without("death", stays[0])), call("ended_in_death", X))
    if query.has("discharged_to") and query.has("visit"):
        place = query.of("visit")[-1]
        stay = selector.select(query.without(place, "discharged_to").implying("discharge"))
        return _holds_of(stay, call("went_to", X, Text(place.text)))
    return None


def _stays_in(query: Query) -> list[Modifier]:
    return [one for one in query.modified("during") if one.query.has(STAYS)]


def _holds_of(selection: Selection, condition: Call) -> Form:
    """Of the record that words choose, or else of any."""
    if selection.is_chosen:
        return asked_of(condition, selection.record())
    return call("delta", selection.where(condition).records())


def _is_of_the_past(selector: Selector, query: Query) -> bool:
    is_done = query.has("procedure") and any(map(selector.linker.says, small_words("done")))
    is_a_diagnosis = query.roles == {"problem"} and any(map(selector.linker.says, small_words("of_a_diagnosis")))
    is_dated = query.has("ever", "date", "end", "start", ORDERS, SLICES) or bool(query.modified(_RELATIONS_IN_TIME))
    return is_done or is_a_diagnosis or is_dated


def _selected(selector: Selector, query: Query, sort: Sort, is_now: bool) -> Selection:
    """The records or periods to be tested."""
    selection = selector.select(
        query, Use(is_existence=not query.has(ORDERS, EXTREMES, SLICES, PERIODS), is_now=is_now)
    )
    if query.has(PERIODS):
        selection = in_periods(selection, sort)
        if not query.has(LIMITS) or selection.query.has("every"):  # a period with no record would be passed over
            raise Misfit(*query.of(PERIODS))
    if odd := selection.query.of(HEADS - _ONLY_NOUNS, "recently"):
        raise Misfit(*odd)
    return selection


def _as_death(query: Query) -> Query:
    """Alive now, or at the end of a stay. On some other day, the chart may have ended before it."""
    stays = _stays_in(query)
    if odd := list(query.without("alive", "current", "at_discharge", *stays).everything()):
        raise Misfit(*odd)
    died = Query(modifiers=tuple(stays)).implying("death")
    return died + as_modifier("during", ADMISSION.implying("last")) if query.has("at_discharge") and not stays else died


def _of_records(selection: Selection, sort: Sort, is_now: bool) -> Form:
    query, subject, tested = selection.query, selection.subject, selection.predicate()
    if query.has("every"):
        if not tested:
            raise Misfit(*query.of("every"))
        return call("every", selection.records(tested))
    is_end = query.has("end", "discharge") and not query.has("date")
    if tested and (of_one := _of_one(selection, tested, is_end)):
        return of_one
    if is_end:
        is_of_any = query.has("ever") or (subject.is_class and not subject.within)
        healed = call("is_healed", X)
        return call("delta", selection.where(healed).records()) if is_of_any else asked_of(healed, selection.record())
    if query.has("nth", "nth_last"):
        return call("is_at_least", call("count", selection.records()), *selection.record().arguments[1:])
    if subject.kinds <= RESULTS | {Kind.PERSON}:
        return _of_results(selection, sort)
    selection = _going_on(selection) if is_now else selection
    return call("delta", selection.records(tested if query.has(SLICES) else None))


def _going_on(selection: Selection) -> Selection:
    query, kinds = selection.query, selection.subject.kinds
    if not query.has("current") and kinds & LASTING:
        return selection.where(call("is_open", X))
    # "Is there a colonoscopy on file?" does not ask whether one goes on.
    may_go_on = kinds <= {Kind.ENCOUNTER, Kind.PROCEDURE, *MEDICATIONS} and not query.has("test", "vaccine")
    if may_go_on and not any("there" in one.gap for one in query.marks):
        return selection.where(call("is_current", X))
    return selection


def _of_one(selection: Selection, tested: Condition, is_end: bool) -> Form | None:
    """ "Was it diagnosed before the stroke?" is about its beginning, as "was the last one?" is about the last."""
    query = selection.query
    begins = query.has("start") and (selection.subject.kinds == {Kind.CONDITION} or selection.beginning() == "earliest")
    is_of_a_moment = (is_end or begins) and not tested.is_of_value and query.modified(_RELATIONS_IN_TIME - {"during"})
    if not (selection.is_chosen or is_of_a_moment) or (query.has("arrival") and not tested.is_of_value):
        return None
    record = selection.without(tested).record("earliest" if begins and not is_end else "latest")
    return asked_of(tested.call, call("ending", record) if is_end and not tested.is_of_value else record)


def _of_results(selection: Selection, sort: Sort) -> Form:
    query, subject, tested = selection.query, selection.subject, selection.predicate(of_value=True)
    is_of_the_latest = sort is Sort.IS or query.has("at_discharge") or subject.kinds == {Kind.PERSON}
    is_of_any = query.has("ever", SLICES, "among") or not subject.thing or any("any" in one.gap for one in query.marks)
    if tested and is_of_the_latest and not is_of_any:
        return asked_of(tested.call, selection.without(tested).record())
    if sort is Sort.IS and query.has("procedure", "device") and not tested:  # "intubated" on a blood gas was true then
        return call("delta", selection.where(call("is_current", X)).records())
    # "Is she a smoker?" is not answered by the fact that somebody asked her.
    if subject.thing and not tested and _is_a_finding(selection):
        said = call("affirms" if sort is Sort.IS else "affirmed", X, Text(subject.thing.typed))
        return (
            asked_of(said, selection.record()) if is_of_the_latest else call("delta", selection.where(said).records())
        )
    return call("delta", selection.records(selection.predicate() if query.has(SLICES) else None))


def _is_a_finding(selection: Selection) -> bool:
    subject = selection.subject
    values = [one.value for one in subject.records if one.kind in (Kind.OBSERVATION, Kind.PERSON)]
    are_words = bool(values) and all(isinstance(one, str | bool) for one in values)
    said = " ".join((*subject.thing.tokens, *subject.thing.context)) if subject.thing else ""
    is_a_person = bool(subject.thing and subject.thing.typed.lower().endswith("er"))  # "a smoker, as recorded"
    is_of_the_record = has_word(said, "of_the_record") and not (selection.query.has("problem") or is_a_person)
    return are_words and not (subject.within or selection.query.has("germ") or is_of_the_record)


def _direction(selector: Selector, query: Query) -> Form:
    moves = query.of("up", "down")
    odd = query.of(
        "every",
        LIMITS,
        HEADS - {"trend", "change", "dose"} - (AGGREGATES if query.has(PERIODS) else set()),
        EXTREMES,
        ORDERS,
    )
    if odd or len({one.role for one in moves}) > 1:
        raise Misfit(*moves, *odd)
    rest = query.without(*moves, "trend", "change", "current", "recently", "dose", "ever")
    if query.has(PERIODS):
        selection = in_periods(selector.select(rest), Sort.LIST)
    else:
        selection = selector.select(rest, Use(frozenset({"is_increasing"}), needs_numbers=True))
    return call("is_increasing" if moves[0].role == "up" else "is_decreasing", selection.records())
