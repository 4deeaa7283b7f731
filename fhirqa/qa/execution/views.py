"""A chart as questions see it."""

from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime, time, timedelta, tzinfo
from functools import cached_property, lru_cache
from typing import NamedTuple

from dateutil.relativedelta import relativedelta

from fhirqa.normalizer.linking.catalogue import Catalogue, Entry, Link
from fhirqa.normalizer.text.words import stem, words
from fhirqa.normalizer.vocabulary.sources import DEFAULT_SOURCES, VocabularySources
from fhirqa.qa.execution.operators.values import Index
from fhirqa.records.model.chart import MEDICATIONS, Event, Kind, Section
from fhirqa.records.model.concept import Concept
from fhirqa.records.model.currency import lapses_at
from fhirqa.records.model.hospital import ALLERGEN_CLASSES
from fhirqa.records.model.snapshot import as_of
from fhirqa.records.model.values import changed

_VIEWS_KEPT = 16
_VACCINE = stem("vaccine")
SPECIMEN = "specimen|"
_DOMAINS = {
    Kind.ORDER: "procedure",
    Kind.FAMILY_HISTORY: "condition",
    Kind.GOAL: "report",
    **dict.fromkeys(MEDICATIONS, "medication"),
}


@lru_cache(maxsize=1 << 15)
def entry_for(kind: Kind, concept: Concept, is_category: bool = False) -> Entry:
    return Entry(concept, _DOMAINS.get(kind, kind.value), kind.value, is_category)


@dataclass(frozen=True, eq=False)
class View:
    section: Section
    sources: VocabularySources | None = DEFAULT_SOURCES

    @cached_property
    def index(self) -> Index:
        return Index(self.section)

    @cached_property
    def catalogue(self) -> Catalogue:
        entries = (
            entry_for(kind, one, one is not concept and one != concept)
            for kind, concept, categories in self.index.groups
            for one in (concept, *categories)
        )
        return Catalogue(entries, self.sources)

    @cached_property
    def has_doses_in_stays(self) -> bool:
        doses = (own for (kind, _, _), own in self.index.groups.items() if kind is Kind.ADMINISTRATION)
        return bool(self.index.stays) and any(one.encounter for own in doses for one in own)

    def is_only_ordered(self, link: Link) -> bool:
        """Where a hospital records its doses, an order in a stay does not show that a drug was given."""
        if link.entry.group != Kind.PRESCRIPTION or not self.has_doses_in_stays:
            return False
        orders = self.index.among(lambda one: one.kind is Kind.PRESCRIPTION and link.entry.concept in one.concepts)
        return {one.encounter for one in orders} <= {stay.reference for stay in self.index.stays}

    def classes_of(self, link: Link) -> frozenset[str]:
        """Of its records: `lab`, `microbiology`, `output` and the like."""
        records = self.index.with_codes(frozenset({link.entry.concept.text_code}))
        return frozenset().union(*(one.flags for one in records))

    @cached_property
    def mentions(self) -> "View":
        """Conditions that only other records name: a visit's reason, an allergy's reaction, a coded result."""
        diagnosed: dict[str, list[Event]] = {}
        for event in self.section.events:
            if event.kind is Kind.CONDITION:
                diagnosed.setdefault(event.concept.name, []).append(event)
        found = [
            Event(
                event.reference,
                Kind.CONDITION,
                concept,
                time=event.time,
                time_is_entry=True,
                flags=frozenset({"of its visit"}),
            )
            for event in self.section.events
            if event.reactions or event.reasons or type(event.value) is str
            for concept in _named_in(event)
            if not any(
                event.kind is not Kind.ENCOUNTER or _covers(own, event) for own in diagnosed.get(concept.name, ())
            )
        ]
        return View(replace(self.section, events=tuple(found)), self.sources)


class _Key(NamedTuple):
    sources: VocabularySources
    now: datetime
    offset: timedelta | None


def _is_same_view(section: Section, one: _Key, other: _Key) -> bool:
    if (one.sources, one.offset) != (other.sources, other.offset):
        return False
    boundaries, birth = _boundaries(section, other.now.tzinfo), section.patient.birth
    walls = [own.now.replace(tzinfo=None) for own in (one, other)]
    births = (birth.first, datetime.combine(birth.last, time.min)) if birth else ()
    return len({bisect_right(boundaries, wall) for wall in walls}) == 1 and all(
        len({relativedelta(wall, bound).years for wall in walls}) == 1 for bound in births
    )


def view_of(section: Section, now: datetime, sources: VocabularySources = DEFAULT_SOURCES) -> View:
    """Times with the same records behind them, and the same age, share a view."""
    views, key = _views(section), _Key(sources, now, now.utcoffset())
    if key not in views:
        key = next((one for one in list(views) if _is_same_view(section, one, key)), key)
    if (view := views.get(key)) is None:  # read once, as another thread may clear them
        if len(views) >= _VIEWS_KEPT:
            views.clear()
        view = views[key] = new_view(section, now, sources)
    return view


def new_view(section: Section, now: datetime, sources: VocabularySources) -> View:
    snapshot = as_of(section, now)
    return View(replace(snapshot, events=_with_vaccinations(_with_other_names(snapshot.events))), sources)


@lru_cache(maxsize=256)
def _views(section: Section) -> dict[_Key, View]:
    return {}


@lru_cache(maxsize=256)
def _boundaries(section: Section, zone: tzinfo | None) -> list[datetime]:
    moments = {id(one): one for event in section.events for one in (event.time, event.end, event.noted) if one}
    own = [one for one in (section.patient.birth, section.patient.death) if one]
    lapses = filter(None, map(lapses_at, section.events))
    return sorted((*(one.bounds(zone)[0] for one in (*moments.values(), *own)), *lapses))


def _with_other_names(events: tuple[Event, ...]) -> tuple[Event, ...]:
    """A ward stay that has an Encounter of its own is there once. A culture goes by its specimen too, and a
    mixture by its ingredients.
    """
    visit, allergy = Kind.ENCOUNTER, Kind.ALLERGY  # looking one up takes longer than the rest of a record's test
    parts = [one for one in events if one.kind is visit and one.encounter and one.time]

    def is_repeated(ward: Event) -> bool:
        own = (one for one in parts if one.encounter == ward.reference and one.time and ward.time)
        return any(
            (
                "icu" in ward.flags & one.flags
                or ward.concept in one.categories
                or ward.concept.name.lower().startswith(tuple(own.name.lower() for own in one.categories))
            )
            and _overlap(one, ward)
            for one in own
        )

    def with_specimen(test: Event) -> Event:
        name = dict(test.facts).get("specimen")
        return changed(test, categories=(*test.categories, Concept((SPECIMEN + name,), (name,)))) if name else test

    def with_ingredients(drug: Event) -> Event:
        if drug.kind is allergy:
            return _with_allergen_class(drug)
        names = drug.concept.ingredients if drug.kind in MEDICATIONS else ()
        return changed(drug, categories=tuple(Concept(names=(name,)) for name in names)) if names else drug

    kept = (one for one in events if "ward" not in one.flags or not is_repeated(one))
    return tuple(
        with_specimen(one)
        if "microbiology" in one.flags
        else with_ingredients(one)
        if one.kind is allergy or not one.concept.codes
        else one
        for one in kept
    )


def _with_allergen_class(allergy: Event) -> Event:
    """Where the terms do not know the allergen. They come first, as some systems file every allergy under food."""
    known = entry_for(allergy.kind, allergy.concept).profile
    if known.own_terms and not known.unexplained:
        return allergy
    is_classed = not known.terms.isdisjoint(ALLERGEN_CLASSES.values())
    wider = [
        Concept(names=(term,)) for flag, term in ALLERGEN_CLASSES.items() if flag in allergy.flags and not is_classed
    ]
    is_drug = any(code.startswith("rxnorm|") for code in allergy.concept.codes)
    if is_drug and "code without a name" in allergy.flags and allergy.concept.names and not known.own_terms:
        # The code is its meaning, and may be any drug. With no name it leaves "no record" in doubt.
        said = Concept(names=allergy.concept.names)
        return replace(allergy, concept=Concept(allergy.concept.codes), categories=(said, *allergy.categories, *wider))
    return replace(allergy, categories=(*allergy.categories, *wider))


def _overlap(first: Event, second: Event) -> bool:
    return all(one.end is None or other.order[0] < one.end.instant for one, other in ((first, second), (second, first)))


def _with_vaccinations(events: tuple[Event, ...]) -> tuple[Event, ...]:
    """Some are filed as procedures. One on the day of an Immunization is the act of giving that."""
    given, procedure = Kind.IMMUNIZATION, Kind.PROCEDURE
    days = {event.time.date for event in events if event.kind is given and event.time}
    filed = {
        event
        for event in events
        if event.kind is procedure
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
