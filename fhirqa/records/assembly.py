"""Builds one patient's events from the sources, a resource type at a time, as questions need them."""

from collections import Counter, defaultdict
from dataclasses import replace
from threading import Lock

from fhirqa.errors import DataError
from fhirqa.records.chart import Event, Extent, Gap, Kind, Patient, Section
from fhirqa.records.datatypes import MalformedError
from fhirqa.records.entries import Entry
from fhirqa.records.events import EventReader
from fhirqa.records.exclusions import reason_to_leave_out, without_void_parts
from fhirqa.records.layout import LAYOUTS
from fhirqa.records.references import References
from fhirqa.records.source import Source
from fhirqa.records.versions import without_duplicates

KIND_OF = {name: Kind(layout["kind"]) for name, layout in LAYOUTS.items()}


class Assembly:
    """`skipped` gains what is left out as it is met. A type that could not be read is tried again next time."""

    def __init__(self, patient: Patient, copies: list[Entry], sources: list[Source], skipped: Counter[str]) -> None:
        self._patient, self._skipped = patient, skipped
        self._references = References(patient.id, copies, sources)
        self._unasked = {source: set(LAYOUTS) for source in sources}
        self._entries: dict[str, list[Entry]] = defaultdict(list)
        self._gaps: dict[tuple[Source | None, str], Gap] = {}
        self._events: dict[str, list[Event]] = {}
        self._sections: dict[frozenset[Kind], Section] = {}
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
        events: dict[Entry, list[Event]] = {}
        # Reading shows which references are needed. They are fetched together, and their records read again.
        while facts:
            waiting = []
            for entry in facts:
                misses = self._references.misses
                try:
                    events[entry] = EventReader(self._references, entry).events()
                except MalformedError as error:
                    raise DataError(f"{entry.origin}, {entry.reference}: {error}") from None
                waiting += [entry] * (self._references.misses > misses)
            self._references.fetch_missing()
            facts = waiting
        if gaps := self._references.take_gaps():
            self._gaps[None, name] = max(gaps, key=lambda gap: (gap.may_pass, gap.extent is Extent.ALL))
        self._skipped.update(+skipped)
        return [event for own in events.values() for event in own]
