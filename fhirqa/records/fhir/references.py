"""Follows references within one patient's records, and to the resources that patients share."""

from collections.abc import Iterable
from typing import Any

from fhirqa.records.fhir.entries import Entry, Index, subject_of
from fhirqa.records.fhir.files import Resource
from fhirqa.records.fhir.layout import LAYOUTS
from fhirqa.records.fhir.people import Owners
from fhirqa.records.fhir.source import Missing, Source
from fhirqa.records.fhir.versions import newest, undisputed
from fhirqa.records.model.chart import Gap
from fhirqa.records.model.concept import Concept


class References:
    """A reference that is not at hand resolves to nothing, and counts among the `misses` until it is fetched."""

    def __init__(self, patient: str, copies: list[Entry], sources: list[Source]) -> None:
        self._patient, self._sources = patient, sources
        self._owners = Owners(copies)
        self._index = Index()
        self.entries: list[Entry] = []
        self._indexed = 0  # many questions follow no reference, so indexing waits for the first
        self._missing: Missing = set()
        self._fetched: dict[str, Gap | None] = {}
        self._gaps_met: set[Gap] = set()
        self.misses = 0
        self.descriptions: dict[object, Any] = {}  # what elements that hold references have been found to say
        self.concepts: dict[object, Concept] = {}  # what references have been found to name

    def add(self, entries: list[Entry]) -> None:
        self.entries += entries

    def resolve(self, target: str, source: Entry, is_needed: bool = True) -> Entry | None:
        """The last version of what `source` refers to, and never a guess between two."""
        found = self.matches(target, source)
        if not found and is_needed and (gap := self._fetched.get(target)):
            self._gaps_met.add(gap)
        if len({entry.reference for entry in found}) != 1:
            return None
        if all(entry.subject for entry in found) and found[0].type in LAYOUTS:
            return newest(self._index.named(found[0].reference))
        return undisputed(found)

    def matches(self, target: str, source: Entry) -> list[Entry]:
        """All that the reference may mean. What a source could not give leaves no gap."""
        self._index.add(self.entries[self._indexed :])
        self._indexed = len(self.entries)
        found = self._index.find(target, source)
        if target in self._fetched or (found and all(entry.subject for entry in found)):
            return found
        self._missing.add((target, source.url))
        if all(one.is_in_memory for one in self._sources):  # which spares reading the record again
            self.fetch_missing()
            return self.matches(target, source)
        self.misses += 1
        return []

    def visit(self, targets: Iterable[str], source: Entry) -> str:
        """A plain reference is taken as written, so that a server is not asked for every visit."""
        for target in targets:
            if target.startswith("Encounter/") and not source.url:
                return target.partition("/_history")[0]
            if (visit := self.resolve(target, source) if target else None) and visit.type == "Encounter":
                return visit.reference
        return ""

    def fetch_missing(self) -> None:
        missing, self._missing = self._missing, set()
        gaps: dict[str, Gap] = {}
        for source in self._sources if missing else ():
            found = source.referenced(self._patient, missing)
            self.add(found.entries)
            gaps |= found.gaps
        self._fetched |= {target: gaps.get(target) for target, _ in missing}

    def take_gaps(self) -> set[Gap]:
        """Those met since the last call. What may pass is fetched again when it is next needed."""
        gaps, self._gaps_met = self._gaps_met, set()
        self._fetched = {target: gap for target, gap in self._fetched.items() if not (gap and gap.may_pass)}
        if gaps:
            self.concepts.clear()
            self.descriptions.clear()
        return gaps

    def is_patient_of(self, entry: Entry, target: str) -> bool:
        return target == entry.subject or (not target.startswith("#") and self._owners.agree(entry, target))

    def shares_patient(self, contained: Resource, container: Entry) -> bool:
        return self._owners.agree(container, subject_of(contained))
