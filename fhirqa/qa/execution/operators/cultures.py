"""Operators on cultures, the organisms that they grew, and what those respond to."""

import re
from collections.abc import Iterable
from dataclasses import replace

from fhirqa.qa.execution.operators.projections import field_of
from fhirqa.qa.execution.operators.registry import operator
from fhirqa.qa.execution.operators.values import Events, Pick, Scope
from fhirqa.qa.execution.phrase_matching import names_any
from fhirqa.qa.execution.results import Entry, Listing, Step, Texts, Verdict
from fhirqa.qa.execution.truth import Truth, agreed, any_true
from fhirqa.records.model.chart import RESULTS, Event

_NOTHING_GREW = re.compile(r"(?i)\b(no|not|negative|none|normal|flora|cancell?ed|reactive)\b|\d")
_OPENING = re.compile(r"(?i)(?P<positive>positive)\b|(no|negative|non-?reactive)\b")
_RESPONSES = {"r": "resistant", "s": "susceptible", "i": "intermediate"}


def organisms_in(cultures: Iterable[Event]) -> list[Event]:
    """Some laboratories report a cancelled test as an organism of that name."""
    found = (part for event in cultures for part in (event, *event.parts) if "organism" in part.flags)
    return [one for one in found if not one.concept.name.lower().startswith("cancel")]


def _is_culture(event: Event) -> bool:
    return event.kind in RESULTS and "culture" in event.concept.name.lower()


def _grown(cultures: tuple[Event, ...]) -> list[Event | str]:
    """Organisms are results of their own, or else a culture's short value."""
    values = (event.value for event in cultures if isinstance(event.value, str) and _is_culture(event))
    own = (one for one in values if len(one.split()) <= 4 and not _NOTHING_GREW.search(one))
    return [*organisms_in(cultures)] or [one for one in own if one.lower() != "positive"]


def culture_outcome(event: Event) -> Truth:
    """Whether a culture or another microbiology test found anything. None for other records."""
    if not (_is_culture(event) or event.flags & {"microbiology", "organism"}):
        return None
    if has_growth(event) or "positive" in event.flags:
        return True
    if isinstance(event.value, str) and (opening := _OPENING.match(event.value)):
        return bool(opening["positive"])
    return any_true(*map(culture_outcome, event.parts)) is True if _is_culture(event) else None


@operator(in_paper=("is_positive",))
def has_growth(event: Event) -> Truth:
    return bool(_grown((event,)))


def _with_growth(pick: Pick) -> Pick:
    """Of several cultures, the evidence is those that grew."""
    return replace(pick, events=tuple(filter(has_growth, pick.events)) or pick.events)


@operator(in_paper=())
def organism(pick: Pick) -> Texts:
    return field_of(_with_growth(pick), "organism", _grown(pick.events))


@operator(in_paper=("is_positive",))
def grew(pick: Pick) -> Verdict:
    pick = _with_growth(pick)
    truth = any(has_growth(one) or "positive" in one.flags for one in pick.events)
    return Verdict(Step("grew", pick), pick.events, truth, is_from_silence=not truth)


def _grown_in(scope: Scope, cultures: Events) -> list[Event]:
    # A culture's parts are copies of the chart's own records.
    references = {one.reference for one in organisms_in(cultures.members)}
    return [one for one in scope.chart.events if one.reference in references]


@operator(in_paper=(), pool=_grown_in)
def grew_in(event: Event, cultures: Events) -> Truth:
    def is_from(culture: Event) -> bool:
        return any((one.reference, one.concept) == (event.reference, event.concept) for one in organisms_in([culture]))

    return "organism" in event.flags and any_true(*(own for one, own in cultures.membership.items() if is_from(one)))


def tests_of(cultures: Iterable[Event], drug: str = "") -> list[Entry]:
    """The susceptibilities of the organisms, to one drug or to all."""
    return [
        Entry(test, _response(test) if test.value is None else test.value, germ)
        for germ in organisms_in(cultures)
        for test in germ.parts
        if not drug or names_any(drug, (test.concept,), "medication")
    ]


def _response(test: Event) -> str | None:
    flagged = (response for response in _RESPONSES.values() if response in test.flags)
    return next(flagged, _RESPONSES.get(test.value.lower()) if isinstance(test.value, str) else None)


def _responds(event: Event, drug: str, response: str) -> Truth:
    if not (found := [_response(one.record) for one in tests_of([event], drug)]):
        return None if has_growth(event) or "positive" in event.flags else False
    return agreed(*(None if own is None else own == response for own in found))


@operator(in_paper=())
def tested_against(event: Event, drug: str) -> Truth:
    return bool(tests_of([event], drug))


@operator(in_paper=())
def is_resistant(event: Event, drug: str) -> Truth:
    return _responds(event, drug, "resistant")


@operator(in_paper=())
def is_susceptible(event: Event, drug: str) -> Truth:
    return _responds(event, drug, "susceptible")


def _tested(pick: Pick, drug: str = "") -> tuple[list[Entry], tuple[Event, ...]]:
    """The tests, and the cultures that have any."""
    if not (tests := tests_of(pick.events, drug)):
        raise _with_growth(pick).lacks("susceptibility_to_drug" if drug else "susceptibility")
    return tests, tuple(one for one in pick.events if tests_of([one], drug))


@operator(in_paper=())
def susceptibility(pick: Pick, drug: str = "") -> Listing:
    tests, cultures = _tested(pick, drug)
    return Listing(Step("susceptibility"), (*cultures, *(one.record for one in tests)), tuple(tests))


def _drugs(pick: Pick, response: str) -> Listing:
    tests, cultures = _tested(pick)
    found = [one for one in tests if _response(one.record) == response]
    names = {one.record.concept.name: Entry(one.record, one.record.concept.name, one.owner) for one in reversed(found)}
    step = Step("drugs_by_response", response, tests, found)
    return Listing(step, (*cultures, *(one.record for one in found)), tuple(names.values())[::-1])


@operator(in_paper=())
def resistances(pick: Pick) -> Listing:
    return _drugs(pick, "resistant")


@operator(in_paper=())
def sensitivities(pick: Pick) -> Listing:
    return _drugs(pick, "susceptible")
