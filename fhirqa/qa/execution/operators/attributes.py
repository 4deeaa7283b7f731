"""Operators that read a hospital record's particulars."""

import re
from dataclasses import replace

from fhirqa.qa.answer import Abstention, Answer, AnswerType, Item, Status
from fhirqa.qa.execution.operators.aggregates import yes_or_no
from fhirqa.qa.execution.operators.projections import texts
from fhirqa.qa.execution.operators.registry import operator
from fhirqa.qa.execution.operators.values import Pick, Truth
from fhirqa.qa.phrasing.records import describe, listed, name, sentence
from fhirqa.records.model.chart import Event

_NOTHING_GREW = re.compile(r"(?i)\b(no|not|negative|none|normal|flora|cancell?ed|reactive)\b|\d")


def _fact(pick: Pick, key: str) -> Answer:
    what = key.replace("_", " ")
    return texts(
        pick,
        [text for event in pick.events for own, text in event.facts if own == key],
        f"the {what}",
        f"The {what} is",
    )


@operator(in_paper=())
def specimen(pick: Pick) -> Answer:
    return _fact(pick, "specimen")


@operator(in_paper=())
def admission_type(pick: Pick) -> Answer:
    """The visit's class and priority."""
    return _fact(pick, "admission_type")


@operator(in_paper=())
def admission_source(pick: Pick) -> Answer:
    return _fact(pick, "admission_source")


@operator(in_paper=())
def discharge_destination(pick: Pick) -> Answer:
    return _fact(pick, "discharge_destination")


@operator(in_paper=())
def route(pick: Pick) -> Answer:
    return texts(pick, [event.route for event in pick.events if event.route], "a route", "The route is")


def _organisms(cultures: tuple[Event, ...]) -> list[Event]:
    return [part for event in cultures for part in (event, *event.parts) if "organism" in part.flags]


def _grown(cultures: tuple[Event, ...]) -> list[str]:
    """Organisms are results of their own, or else a culture's short value."""
    values = (event.value for event in cultures if isinstance(event.value, str) and "culture" in name(event).lower())
    own = [
        value
        for value in values
        if len(value.split()) <= 4 and not _NOTHING_GREW.search(value) and value.lower() != "positive"
    ]
    return [name(one) for one in _organisms(cultures)] or own


@operator(says="that grew an organism", in_paper=("is_positive",))
def has_growth(event: Event) -> Truth:
    return bool(_grown((event,)))


def _with_growth(pick: Pick) -> Pick:
    """Of several cultures, the sentence tells of one that grew."""
    grown = tuple(one for one in pick.events if has_growth(one))
    is_later = grown and grown[0].time != pick.event.time
    return replace(pick, events=grown or pick.events, adjective="latest with growth" if is_later else pick.adjective)


@operator(in_paper=())
def organism(pick: Pick) -> Answer:
    pick = _with_growth(pick)
    return texts(pick, _grown(pick.events), "an organism", "What grew is")


@operator(in_paper=("is_positive",), yes_or_no=True)
def grew(pick: Pick) -> Answer:
    pick = _with_growth(pick)
    told = describe(pick.event) + pick.aside
    if (found := _grown(pick.events)) or any("positive" in event.flags for event in pick.events):
        return yes_or_no(True, f"Yes{', ' * bool(found)}{listed(found)}: {told}", pick.events)
    return yes_or_no(False, f"No record of an organism: {told}", pick.events)


@operator(in_paper=())
def susceptibility(pick: Pick) -> Answer:
    pairs = [(germ, test) for germ in _organisms(pick.events) for test in germ.parts]
    if not pairs:
        raise Abstention(
            Status.NOT_FOUND, f"No record of susceptibilities: {describe(pick.event)}{pick.aside}.", pick.events
        )
    items = tuple(
        Item(str(test.value), None, test.time.text if test.time else None, f"{name(germ)}, {name(test)}")
        for germ, test in pairs
    )
    text = listed([f"{item.label}: {item.value}" for item in items], at_most=30)
    return Answer(
        Status.ANSWERED, sentence(text), AnswerType.LIST, items, records=(*pick.events, *(test for _, test in pairs))
    )
