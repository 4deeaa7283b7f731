"""A chart as questions see it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property, lru_cache

from fhirqa.normalizer.catalogue import Catalogue
from fhirqa.normalizer.words import stem, words
from fhirqa.qa import linking
from fhirqa.records.chart import Event, Kind, Section
from fhirqa.records.concept import Concept
from fhirqa.records.snapshot import as_of

_VACCINE = stem("vaccine")


@dataclass(frozen=True, eq=False)
class View:
    section: Section

    @cached_property
    def catalogue(self) -> Catalogue:
        return linking.catalogue_of(self.section)

    @cached_property
    def mentions(self) -> "View":
        """Conditions that only other records name: a visit's reason, an allergy's reaction, a coded result."""
        diagnosed: dict[str, list[Event]] = {}
        for event in self.section.events:
            if event.kind is Kind.CONDITION:
                diagnosed.setdefault(event.concept.name, []).append(event)
        found = [
            Event(event.reference, Kind.CONDITION, concept, time=event.time, time_is_entry=True)
            for event in self.section.events
            for concept in _named_in(event)
            if not any(
                event.kind is not Kind.ENCOUNTER or _covers(own, event) for own in diagnosed.get(concept.name, ())
            )
        ]
        return View(replace(self.section, events=tuple(found)))


def view_of(section: Section, now: datetime) -> View:
    return _view(section, now, now.utcoffset())


@lru_cache(maxsize=256)
def _view(section: Section, now: datetime, offset: object) -> View:
    """`offset` is part of the key: two times that are one instant may fall on different dates."""
    snapshot = as_of(section, now)
    return View(replace(snapshot, events=_with_vaccinations(snapshot.events)))


def _with_vaccinations(events: tuple[Event, ...]) -> tuple[Event, ...]:
    """Some are filed as procedures. One on the day of an Immunization is the act of giving that."""
    days = {event.time.date for event in events if event.kind is Kind.IMMUNIZATION and event.time}
    filed = {
        event
        for event in events
        if event.kind is Kind.PROCEDURE
        and event.time
        and event.time.date not in days
        and _VACCINE in words(event.concept.name)[:2]
    }
    if not filed:
        return events
    return tuple(
        sorted(
            (replace(one, kind=Kind.IMMUNIZATION) if one in filed else one for one in events), key=lambda one: one.order
        )
    )


def _named_in(event: Event) -> Iterator[Concept]:
    yield from event.reactions
    yield from event.reasons if event.kind is not Kind.PERSON else ()
    if event.kind is Kind.OBSERVATION and isinstance(event.value, str) and len(event.value.split()) <= 5:
        yield Concept(names=(event.value,))


def _covers(condition: Event, visit: Event) -> bool:
    if not (visit.time and condition.time):
        return True
    return condition.time.date <= visit.time.date and (condition.end is None or visit.time.date <= condition.end.date)
