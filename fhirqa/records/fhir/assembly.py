"""Builds one patient's events from the sources, a resource type at a time, as questions need them."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from threading import Lock
from typing import TypeVar

import orjson

from fhirqa.records.fhir.completeness import EVERY_TYPE
from fhirqa.records.fhir.concept_maps import ConceptMap
from fhirqa.records.fhir.datatypes import MalformedError
from fhirqa.records.fhir.doubts import is_about_another, readable_part, without_modifiers
from fhirqa.records.fhir.entries import DOCUMENT, Entry
from fhirqa.records.fhir.events import EventReader
from fhirqa.records.fhir.exclusions import as_denial, reason_to_leave_out, without_void_parts
from fhirqa.records.fhir.files import Resource
from fhirqa.records.fhir.layout import LAYOUTS
from fhirqa.records.fhir.people import of_other_servers
from fhirqa.records.fhir.references import References
from fhirqa.records.fhir.removals import deleted, moved
from fhirqa.records.fhir.restatements import restated
from fhirqa.records.fhir.source import Source
from fhirqa.records.fhir.versions import newest, repeats, with_rivals, without_duplicates
from fhirqa.records.model.chart import Chart, Event, Extent, Gap, Kind, Notes, Patient, Section
from fhirqa.records.model.values import making_many

KIND_OF = {name: Kind(layout["kind"]) for name, layout in LAYOUTS.items()}
RESTATED = "record that another states under a different id"
_EARLY_FETCHES = (1, 16, 128)
_Result = TypeVar("_Result")
_Events = dict[Entry, list[Event]]  # those of each record, its main one first


class Assembly:
    """`skipped` gains what is left out as it is met. A type that could not be read is tried again next time."""

    def __init__(
        self,
        patient: Patient,
        copies: list[Entry],
        sources: list[Source],
        skipped: Counter[str],
        concept_map: ConceptMap | None = None,
        own_gaps: Sequence[Gap] = (),
    ) -> None:
        self._own_gaps = own_gaps
        self._patient, self._sources, self._skipped, self._concept_map = patient, sources, skipped, concept_map
        self._references = References(patient.id, copies, sources)
        self._unasked = {source: set(LAYOUTS) for source in sources}
        self._entries: dict[str, list[Entry]] = defaultdict(list, Patient=list(copies))
        self._gaps: dict[tuple[Source | None, str], Gap] = {}
        self._doubts: dict[str, list[Gap]] = {}
        self._denials: list[Event] = []
        self._foreign: set[Entry] = set()
        self._same_visits: dict[str, str] = {}
        self._events: dict[str, list[Event]] = {}
        self._sections: dict[frozenset[Kind], Section] = {}
        self._main_events: dict[Entry, Event] = {}
        self._notes: Notes | None = None
        self._notes_on: dict[frozenset[Kind], Notes] = {}
        # No cached_property: before Python 3.12, every chart would wait for the one that is being fetched.
        self._held_documents: tuple[list[Entry], Counter[str]] | None = None
        self._lock = Lock()

    def chart(self) -> Chart:
        return Chart(self._patient, self.section, self.notes, self.resource, notes_on=self.notes_on)

    def section(self, kinds: frozenset[Kind]) -> Section:
        with self._lock, making_many():
            if kinds in self._sections:
                return self._sections[kinds]
            types = {name for name, kind in KIND_OF.items() if kind in kinds}
            # Visits show which of them are one, but a server is not asked for them just for that.
            self.read(types | {"Encounter"} if all(one.can_list for one in self._sources) else types)
            events = sorted(
                (event for name in sorted(types) for event in self._events[name]), key=lambda one: one.order
            )
            if same := self._same_visits:
                events = [
                    replace(one, encounter=same[one.encounter]) if one.encounter in same else one for one in events
                ]
            gaps = self._gaps_in(kinds)
            section = Section(
                self._patient, tuple(events), gaps, tuple(one for one in self._denials if one.kind in kinds)
            )
            if not any(gap.may_pass for gap in gaps):
                self._sections[kinds] = section
            return section

    def _gaps_in(self, kinds: frozenset[Kind]) -> tuple[Gap, ...]:
        """By kind, whatever the order in which they were read."""
        doubts = ((name, gap) for name, own in sorted(self._doubts.items()) for gap in own)
        typed = (replace(gap, kind=KIND_OF[name]) for name, gap in (*self.gaps, *doubts) if name in KIND_OF)
        return tuple(
            sorted((gap for gap in (*typed, *self._own_gaps) if gap.kind in kinds), key=lambda one: f"{one.kind}")
        )

    def resource(self, reference: str) -> str | None:
        """The version that the events were read from, if it is this patient's."""
        name = reference.partition("/")[0]
        with self._lock:
            self._fetch({name} & LAYOUTS.keys())
            held = self._documents()[0] if name == DOCUMENT else self._entries.get(name, ())
            copies = [entry for entry in held if entry.reference == reference]
        return newest(copies).json if copies else None

    @property
    def gaps(self) -> list[tuple[str, Gap]]:
        """Each with the resource type that it affects."""
        return [(name, gap) for (_, name), gap in self._gaps.items()]

    @property
    def entries(self) -> list[Entry]:
        """All that has been fetched."""
        return self._references.entries

    def read(self, types: set[str]) -> None:
        self._fetch(types)
        for name in sorted(types - self._events.keys()):
            self._events[name] = self._events_of(name)

    def _fetch(self, types: set[str]) -> None:
        for key, gap in list(self._gaps.items()):
            if gap.may_pass and key[1] in types:
                del self._gaps[key]
                self._events.pop(key[1], None)
        for source, unasked in self._unasked.items():
            if not (wanted := types & unasked):
                continue
            found = source.records(self._patient.id, wanted)
            if gone := self._removed_by_others(source, found.entries):
                found = replace(found, entries=[entry for entry in found.entries if entry not in gone])
            self._foreign |= of_other_servers(self._patient.id, self._entries["Patient"], found.entries)
            unasked -= set(LAYOUTS) if found.is_everything else wanted
            unasked |= {name for name, gap in found.gaps.items() if gap.may_pass}
            self._gaps |= {(source, name): gap for name, gap in found.gaps.items() if name != EVERY_TYPE}
            if wide := found.gaps.get(EVERY_TYPE):
                own = (name for name in LAYOUTS if wide.extent is Extent.PART or name not in found.gaps)
                self._gaps |= {(source, name): wide for name in own}
            self._references.add(found.entries)
            for entry in found.entries:
                self._entries[entry.type].append(entry)

    def _removed_by_others(self, source: Source, entries: list[Entry]) -> set[Entry]:
        gone: set[Entry] = set()
        for other in (one for one in self._sources if one is not source and entries):
            deletions, refiled = other.deletions(), other.refiled(self._patient.id, entries)
            held = [(entry, self._patient.id) for entry in entries] if deletions or refiled else []
            gone.update(deleted(deletions, held), moved([*held, *refiled]) if refiled else ())
        return gone

    def _events_of(self, name: str) -> list[Event]:
        skipped: Counter[str] = Counter()
        self._doubts[name] = []
        latest = with_rivals(self._entries[name], skipped)
        facts = self._about_the_patient([entry for entry in latest if self._states_a_fact(entry, skipped)], skipped)
        if name == "MedicationStatement":
            self._denials = self._denials_among(latest)
        events = self._readable(facts, latest, skipped)
        self._drop_repeats(events, skipped)
        _drop_restatements(events, skipped)
        self._main_events |= _main_ones(events)
        if gaps := self._references.take_gaps():
            self._gaps[None, name] = min(gaps, key=lambda gap: (list(Extent).index(gap.extent), not gap.may_pass))
        self._skipped.update(+skipped)
        return [event for own in events.values() for event in own]

    def _denials_among(self, statements: Iterable[Entry]) -> list[Event]:
        denials = self._resolved(list(filter(None, map(as_denial, statements))), self._read_events).values()
        return [one for own in denials if isinstance(own, list) for one in own]

    def _readable(self, facts: list[Entry], rivals: Mapping[Entry, Sequence[Entry]], skipped: Counter[str]) -> _Events:
        """A record that is damaged, and a rival copy that says otherwise, become doubts."""
        events = {}
        for entry, own in self._resolved(facts, self._read_events).items():
            if isinstance(own, MalformedError):
                self._doubt(entry, entry.load(), f"{entry.origin}, {entry.reference}: {own}", Extent.DAMAGED)
                skipped["record with an element that cannot be read"] += 1
                continue
            events[entry] = own
            for rival in rivals[entry]:
                self._doubt(rival, rival.load(), "two copies differ, and nothing shows which is later", unless=own)
        return events

    def _drop_repeats(self, events: _Events, skipped: Counter[str]) -> None:
        """What refers to a visit that is dropped will refer to the one that stays."""
        for entry, same in repeats(_main_ones(events)).items():
            del events[entry]
            skipped[RESTATED] += 1
            if entry.type == "Encounter" and entry.reference != same.reference:
                self._same_visits[entry.reference] = same.reference

    def _states_a_fact(self, entry: Entry, skipped: Counter[str]) -> bool:
        resource = entry.load()
        try:
            reason = reason_to_leave_out(resource)
            reasons = [reason] if reason else without_void_parts(resource)[1]
        except MalformedError:  # reading its events meets the same error
            return True
        if not reasons:
            return True
        skipped.update(reasons)
        if '"modifierExtension"' in entry.json and (plain := without_modifiers(resource)) != resource:
            self._doubt(entry, plain, "it has a modifier extension, which may change its meaning")
        return not reason

    def _about_the_patient(self, entries: list[Entry], skipped: Counter[str]) -> list[Entry]:
        focused = [entry for entry in entries if entry.type == "Observation" and '"focus"' in entry.json]
        verdicts = self._resolved(focused, lambda entry: is_about_another(entry, self._references))
        for entry, verdict in verdicts.items():
            skipped["observation about another person"] += verdict is not False
            if verdict is None:
                self._doubt(entry, entry.load(), "its focus may be another person")
        own = [entry for entry in entries if verdicts.get(entry, False) is False]
        for entry in filter(self._foreign.__contains__, own):
            skipped["record of a patient with the same id on another server"] += 1
            self._doubt(entry, entry.load(), f"it is from {entry.base or entry.subject}, and may be another person's")
        return [entry for entry in own if entry not in self._foreign]

    def _doubt(
        self,
        entry: Entry,
        resource: Resource,
        reason: str,
        extent: Extent = Extent.DOUBTED,
        unless: Sequence[Event] = (),
    ) -> None:
        """Keeps what can be read of a record that is left out, `unless` it says just what these events say."""

        def read(part: Resource) -> list[Event]:
            return (
                [] if reason_to_leave_out(part) else self._events_in(replace(entry, json=orjson.dumps(part).decode()))
            )

        def said(events: Sequence[Event]) -> list[object]:
            return [(one.value, one.dose, one.time, one.end, one.current) for one in events]

        part = readable_part(resource, read)
        events = self._resolved([entry], lambda _: read(part))[entry]
        if part != resource and not any(one.concept.codes or one.concept.names for one in events):
            self._doubts[entry.type].append(Gap(entry.reference, reason, Extent.ALL))
        elif events and said(events) != said(unless):
            self._doubts[entry.type].append(Gap(entry.reference, reason, extent, events=tuple(events)))

    def _read_events(self, entry: Entry) -> list[Event] | MalformedError:
        try:
            return self._events_in(entry)
        except MalformedError as error:
            return error

    def _events_in(self, entry: Entry) -> list[Event]:
        events = EventReader(self._references, entry).events()
        return list(map(self._concept_map.apply, events)) if self._concept_map else events

    def _resolved(self, entries: list[Entry], read: Callable[[Entry], _Result]) -> dict[Entry, _Result]:
        """Reading shows which references are needed. They are fetched together, and their records read again."""
        results = {}
        while entries:
            waiting = []
            for entry in entries:
                misses = self._references.misses
                results[entry] = read(entry)
                if self._references.misses > misses:
                    waiting.append(entry)
                    # Most records need what the first ones did, and asking a file or a store costs little.
                    if len(waiting) in _EARLY_FETCHES and all(one.can_list for one in self._sources):
                        self._references.fetch_missing()
            self._references.fetch_missing()
            entries = waiting
        return results

    def notes(self) -> Notes:
        with self._lock:
            self._notes = self._notes or self._read_notes(set(LAYOUTS), self._skipped)
            return self._notes

    def notes_on(self, kinds: frozenset[Kind]) -> Notes:
        with self._lock:
            if kinds not in self._notes_on:
                self._notes_on[kinds] = self._read_notes(
                    {name for name in LAYOUTS if KIND_OF[name] in kinds}, Counter()
                )
            return self._notes_on[kinds]

    def _documents(self) -> tuple[list[Entry], Counter[str]]:
        """With why any could not be had."""
        self._held_documents = self._held_documents or self._fetch_documents()
        return self._held_documents

    def _fetch_documents(self) -> tuple[list[Entry], Counter[str]]:
        held, unread = list[Entry](), Counter[str]()
        for source in self._sources:
            found = source.records(self._patient.id, {DOCUMENT})
            held += [entry for entry in found.entries if entry.type == DOCUMENT]
            if (gap := found.gaps.get(DOCUMENT)) and gap.extent is not Extent.NOT_OFFERED:
                unread[f"patient whose documents the server withheld ({gap.reason})"] += 1
        return held, unread

    def _read_notes(self, types: set[str], left_out: Counter[str]) -> Notes:
        from fhirqa.records.fhir.notes import in_force, may_have_notes, notes_in, without_copies

        self._fetch(types)
        annotated = {entry for name in types for entry in self._entries[name] if may_have_notes(entry)}
        self.read({entry.type for entry in annotated})
        held, unread = self._documents()
        if not (held or annotated):
            return Notes((), unread)
        skipped = Counter[str]()
        latest = without_duplicates(held, skipped)
        documents = in_force(latest)
        skipped["document that is replaced or entered in error"] += len(latest) - len(documents)
        results = self._resolved(
            [*documents, *filter(annotated.__contains__, self._main_events)],
            lambda one: notes_in(one, self._main_events.get(one), self._references),
        )
        self._references.take_gaps()  # a Binary that a server withheld is among the unread
        notes = [note for own, _ in results.values() for note in own]
        kept = without_copies(notes)
        skipped["copy of another note"] += len(notes) - len(kept)
        left_out.update(+skipped)
        return Notes(tuple(kept), sum((own for _, own in results.values()), unread))


def _main_ones(events: _Events) -> dict[Entry, Event]:
    return {entry: own[0] for entry, own in events.items() if own}


def _drop_restatements(events: _Events, skipped: Counter[str]) -> None:
    """One that only may be a copy stays, with a remark."""
    copies, lookalikes = restated(_main_ones(events))
    for entry in copies:
        del events[entry]
        skipped[RESTATED] += 1
    for entry, other in lookalikes.items():
        remark = f"{entry.reference} and {other.reference} are alike, and may be one record counted twice"
        events[entry] = [replace(one, remark=one.remark or remark) for one in events[entry]]
