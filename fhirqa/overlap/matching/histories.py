"""What the comparison needs of a chart."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Self

from fhirqa.normalizer.vocabulary.compiled import Domain
from fhirqa.package_data import read_toml
from fhirqa.records.model.chart import EVERY_KIND, Chart, Event, Extent, Kind, Note
from fhirqa.records.model.concept import Concept
from fhirqa.records.model.quantity import Quantity
from fhirqa.records.model.time import Moment

RULES = read_toml("overlap/data/overlap.toml")

_YEAR = 365.25 * 24 * 60 * 60
_LONGEST_VALUE = 80


@dataclass(frozen=True, slots=True)
class Placed:
    """Times are seconds since the epoch."""

    reference: str
    visit: str
    time: float | None


@dataclass(frozen=True, slots=True)
class Fact(Placed):
    domain: str
    terms: str  # the normaliser's domain
    concept: Concept
    value: str
    is_about_relative: bool


@dataclass(frozen=True, slots=True)
class Text(Placed):
    text: str = field(repr=False)
    is_about_relative: bool


@dataclass(frozen=True, slots=True)
class Visit(Placed):
    end: float | None
    reasons: tuple[Concept, ...]


@dataclass(frozen=True, slots=True)
class History:
    patient: str
    gender: str
    birth: float | None
    visits: list[Visit]
    facts: list[Fact]
    texts: list[Text]

    @classmethod
    def of(cls, chart: Chart, skipped: Counter[str], unread: Counter[str]) -> Self:
        """`skipped` gains what a server withheld, and `unread` the notes that could not be read."""
        section, notes = chart.section(EVERY_KIND), chart.notes()
        events, gaps = (
            section.events,
            (gap for gap in section.gaps if gap.extent in (Extent.ALL, Extent.PART, Extent.SOME)),
        )
        skipped.update({f"patient whose {gap.what} the server withheld ({gap.reason})" for gap in gaps})
        unread.update(notes.unread)
        encounters = {one.reference: one for one in events if one.kind is Kind.ENCOUNTER and not one.is_component}

        def placed(one: Event | Note) -> tuple[str, str, float | None]:
            return one.reference, _stay(one.encounter, encounters), _seconds(one.time)

        visits = [
            Visit(own, _stay(own, encounters), _seconds(one.time), _last_second(one.end or one.time), one.reasons)
            for own, one in sorted(encounters.items())
        ]
        facts = [
            Fact(*placed(event), *_domains(event), event.concept, _value(event), event.kind is Kind.FAMILY_HISTORY)
            for event in _coded(events)
        ]
        texts = [Text(*placed(note), note.text, note.is_about_relative) for note in notes.notes]
        return cls(chart.patient.id, chart.patient.gender, _seconds(chart.patient.birth), visits, facts, texts)

    def age_at(self, time: float | None) -> int | None:
        return None if time is None or self.birth is None else int((time - self.birth) // _YEAR)


def _seconds(moment: Moment | None) -> float | None:
    return moment.instant if moment else None


def _last_second(moment: Moment | None) -> float | None:
    return moment.instant + int((moment.last - moment.first).total_seconds()) if moment else None


def _stay(visit: str, encounters: dict[str, Event]) -> str:
    """A ward's encounter counts as the stay that it is part of."""
    seen = set()
    while visit in encounters and encounters[visit].encounter and visit not in seen:
        seen.add(visit)
        visit = encounters[visit].encounter
    return visit


def _coded(events: tuple[Event, ...]) -> Iterator[Event]:
    """A panel with no value of its own is counted by its parts. A component also goes by the whole's code."""
    wholes = {event.reference: event.concept.codes for event in events if event.parts and not event.is_component}
    for event in events:
        if event.kind in RULES["kinds"] and (event.value is not None or not event.parts):
            codes = event.concept.codes
            whole = wholes.get(event.reference, ()) if event.is_component and codes and event.concept.names else ()
            yield replace(event, concept=replace(event.concept, codes=codes + whole)) if whole else event


def _domains(event: Event) -> tuple[str, str]:
    domain, terms = RULES["kinds"][event.kind]
    is_test = isinstance(event.value, Quantity | None) if event.is_test is None else event.is_test
    return Domain.OBSERVATION if event.kind is Kind.OBSERVATION and not is_test else domain, terms


def _value(event: Event) -> str:
    if event.kind is not Kind.OBSERVATION or event.value is None:
        return ""
    return (event.value.date if isinstance(event.value, Moment) else str(event.value))[:_LONGEST_VALUE]
