"""Builds one patient's events from the sources, a resource type at a time, as questions need them."""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import replace
from threading import Lock
from typing import TypeVar

from fhirqa.errors import DataError
from fhirqa.records.fhir.concept_maps import ConceptMap
from fhirqa.records.fhir.datatypes import MalformedError
from fhirqa.records.fhir.entries import DOCUMENT, Entry
from fhirqa.records.fhir.events import EventReader
from fhirqa.records.fhir.exclusions import reason_to_leave_out, without_void_parts
from fhirqa.records.fhir.layout import LAYOUTS
from fhirqa.records.fhir.references import References
from fhirqa.records.fhir.source import Source
from fhirqa.records.fhir.versions import newest, without_duplicates
from fhirqa.records.model.chart import Event, Extent, Gap, Kind, Notes, Patient, Section

KIND_OF = {name: Kind(layout["kind"]) for name, layout in LAYOUTS.items()}
_Result = TypeVar("_Result")


class Assembly:
    """`skipped` gains what is left out as it is met. A type that could not be read is tried again next time."""

    def __init__(
        self,
        patient: Patient,
        copies: list[Entry],
        sources: list[Source],
        skipped: Counter[str],
        concept_map: ConceptMap | None = None,
    ) -> None:
        self._patient, self._sources, self._skipped, self._concept_map = patient, sources, skipped, concept_map
        self._references = References(patient.id, copies, sources)
        self._unasked = {source: set(LAYOUTS) for source in sources}
        self._entries: dict[str, list[Entry]] = defaultdict(list, Patient=list(copies))
        self._gaps: dict[tuple[Source | None, str], Gap] = {}
        self._events: dict[str, list[Event]] = {}
        self._sections: dict[frozenset[Kind], Section] = {}
        self._main_events: dict[Entry, Event] = {}
        self._notes: Notes | None = None
        self._lock = Lock()

    def section(self, kinds: frozenset[Kind]) -> Section:
        with self._lock:
            if kinds in self._sections:
                return self._sections[kinds]
            types = {name for name, kind in KIND_OF.items() if kind in kinds}
            self.read(types)
            events = sorted(
                (event for name in sorted(types) for event in self._events[name]), key=lambda one: one.order
            )
            gaps = tuple(replace(gap, kind=KIND_OF[name]) for name, gap in self.gaps if name in types)
            section = Section(self._patient, tuple(events), gaps)
            if not any(gap.may_pass for gap in gaps):
                self._sections[kinds] = section
            return section

    def resource(self, reference: str) -> str | None:
        """The version that the events were read from, if it is this patient's."""
        name = reference.partition("/")[0]
        with self._lock:
            self._fetch({name} & LAYOUTS.keys())
            copies = [entry for entry in self._entries.get(name, ()) if entry.reference == reference]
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
            unasked -= set(LAYOUTS) if found.is_everything else wanted
            unasked |= {name for name, gap in found.gaps.items() if gap.may_pass}
            self._gaps |= {(source, name): gap for name, gap in found.gaps.items()}
            self._references.add(found.entries)
            for entry in found.entries:
                self._entries[entry.type].append(entry)

    def _events_of(self, name: str) -> list[Event]:
        skipped: Counter[str] = Counter()
        facts = []
        for entry in without_duplicates(self._entries[name], skipped):
            resource = entry.load()
            if reason := reason_to_leave_out(resource):
                skipped[reason] += 1
            else:
                skipped.update(without_void_parts(resource)[1])
                facts.append(entry)
        events = self._resolved(facts, self._read_events)
        self._main_events |= {entry: own[0] for entry, own in events.items() if own}
        if gaps := self._references.take_gaps():
            self._gaps[None, name] = min(gaps, key=lambda gap: (list(Extent).index(gap.extent), not gap.may_pass))
        self._skipped.update(+skipped)
        return [event for own in events.values() for event in own]

    def _read_events(self, entry: Entry) -> list[Event]:
        try:
            events = EventReader(self._references, entry).events()
        except MalformedError as error:
            raise DataError(f"{entry.origin}, {entry.reference}: {error}") from None
        return list(map(self._concept_map.apply, events)) if self._concept_map else events

    def _resolved(self, entries: list[Entry], read: Callable[[Entry], _Result]) -> dict[Entry, _Result]:
        """Reading shows which references are needed. They are fetched together, and their records read again."""
        results = {}
        while entries:
            waiting = []
            for entry in entries:
                misses = self._references.misses
                results[entry] = read(entry)
                waiting += [entry] * (self._references.misses > misses)
            self._references.fetch_missing()
            entries = waiting
        return results

    def notes(self) -> Notes:
        with self._lock:
            self._notes = self._notes or self._read_notes()
            return self._notes

    def _read_notes(self) -> Notes:
        from fhirqa.records.fhir.notes import in_force, notes_in, without_copies

        self.read(set(LAYOUTS))
        skipped, unread = Counter[str](), Counter[str]()
        held = []
        for source in self._sources:
            found = source.records(self._patient.id, {DOCUMENT})
            held += [entry for entry in found.entries if entry.type == DOCUMENT]
            if (gap := found.gaps.get(DOCUMENT)) and gap.extent is not Extent.NOT_OFFERED:
                unread[f"patient whose documents the server withheld ({gap.reason})"] += 1
        latest = without_duplicates(held, skipped)
        documents = in_force(latest)
        skipped["document that is replaced or entered in error"] += len(latest) - len(documents)
        results = self._resolved(
            [*documents, *self._main_events], lambda one: notes_in(one, self._main_events.get(one), self._references)
        )
        self._references.take_gaps()  # a Binary that a server withheld is among the unread
        notes = [note for own, _ in results.values() for note in own]
        kept = without_copies(notes)
        skipped["copy of another note"] += len(notes) - len(kept)
        self._skipped.update(+skipped)
        return Notes(tuple(kept), sum((own for _, own in results.values()), unread))
