"""The patients in some FHIR data, and their charts."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import cached_property, lru_cache
from itertools import combinations
from os import PathLike
from pathlib import Path
from typing import Any, Self
from unicodedata import normalize

from fhirqa.errors import DataError, UsageError
from fhirqa.records import datatypes
from fhirqa.records.chart import Chart, Event, Patient
from fhirqa.records.events import EventReader
from fhirqa.records.exclusions import reason_to_leave_out, without_void_parts
from fhirqa.records.files import Resource, fhir_files, is_bundle, read_resources, unpack
from fhirqa.records.index import Entry, ResourceIndex, newest, without_duplicates
from fhirqa.records.layout import LAYOUTS, strings

# These state no facts of their own; events take names from them.
_SUPPORTING = {"Medication", "Practitioner", "Organization", "Location", "Specimen"}
_TYPES_READ = {"Patient", *LAYOUTS, *_SUPPORTING}
_SPELLINGS = {name.lower(): name for name in (*_TYPES_READ, "Bundle")}
_TRAITS = ("birthDate", "name.family", "name.given", "gender", "identifier.value")
_CHARTS_KEPT = 256
_PATIENTS_LISTED = 10


class Dataset:
    """FHIR resources grouped by patient. A chart is built when it is first asked for.

    `skipped` counts, by reason, everything that was read and is in no chart.
    """

    def __init__(self, resources: Iterable[tuple[Resource, str, str]], skipped: Counter[str]) -> None:
        """`resources` holds each resource with its full URL and the name of its file."""
        self._index = ResourceIndex()
        self._left_out: dict[Entry, str] = {}
        self._parts_left_out: dict[Entry, list[str]] = {}
        for resource, full_url, origin in resources:
            kind = resource["resourceType"]
            if kind not in _TYPES_READ:
                if meant := _SPELLINGS.get(normalize("NFKC", kind).strip(". ").lower()):
                    raise DataError(f"{origin}: resourceType is {kind!r}; FHIR spells it {meant!r}")
                skipped[f"{kind} (a type that is not read)"] += 1
                continue
            entry = self._index.add(resource, full_url, origin)
            if reason := reason_to_leave_out(resource):
                self._left_out[entry] = reason
            elif reasons := without_void_parts(resource)[1]:
                self._parts_left_out[entry] = reasons
        self._index.adopt_contained_patients()
        self._people: dict[str, list[Entry]] = defaultdict(list)
        self._entries: dict[str, list[Entry]] = {}
        self._group(skipped)
        self.skipped = +skipped
        self._chart = lru_cache(_CHARTS_KEPT)(self._build_chart)

    @classmethod
    def read(cls, *sources: str | PathLike[str]) -> Self:
        """Read files (Bundle, resource or NDJSON, gzipped or not) and folders of them."""
        skipped: Counter[str] = Counter()

        def resources() -> Iterable[tuple[Resource, str, str]]:
            for source in sources:
                if re.match(r"https?://", str(source)):
                    raise UsageError("servers cannot be read; give a FHIR file or folder")
                found = False
                for path in fhir_files(Path(source), skipped):
                    for located in read_resources(path, skipped):
                        found = True
                        yield located
                if not found:
                    raise DataError(f"{source}: no FHIR resources found (JSON or NDJSON with a resourceType)")

        return cls(resources(), skipped)

    @classmethod
    def from_resources(cls, resources: Iterable[dict[str, Any]]) -> Self:
        """Take resources or bundles that are already in memory."""
        skipped: Counter[str] = Counter()
        origins = ((one, f"bundle {n}" if is_bundle(one) else "the data") for n, one in enumerate(resources, 1))
        return cls((located for one, origin in origins for located in unpack(one, origin, skipped)), skipped)

    def _group(self, skipped: Counter[str]) -> None:
        owned: dict[str, list[Entry]] = defaultdict(list)
        for entry in self._index.entries:
            if entry.type == "Patient":
                self._people[entry.id].append(entry)
                owned.setdefault(entry.id, [])
            elif entry.type in LAYOUTS:
                if owner := self._index.patient_id(entry):
                    owned[owner].append(entry)
                else:
                    skipped["record that belongs to no patient"] += 1
        for owner, entries in owned.items():
            latest = without_duplicates(entries, skipped)
            skipped.update(self._left_out[entry] for entry in latest if entry in self._left_out)
            skipped.update(reason for entry in latest for reason in self._parts_left_out.get(entry, []))
            self._entries[owner] = [entry for entry in latest if entry not in self._left_out]

    @cached_property
    def patients(self) -> tuple[Patient, ...]:
        return tuple(map(self._patient, sorted(self._entries)))

    def record_count(self, patient: Patient) -> int:
        return len(self._entries[patient.id])

    def chart(self, who: str | None = None) -> Chart:
        """The chart of the patient with this id, identifier value or name; or of the only patient."""
        if who not in self._entries:
            who = (who or "").strip().removeprefix("Patient/")
        if who in self._entries:
            return self._chart(who)
        matches = self._matching(who) if who else list(self.patients)
        if len(matches) == 1:
            return self._chart(matches[0].id)
        if not matches:
            raise DataError(
                f"no patient {who!r} in the data; `qa patients` lists them" if who else "no patient in the data"
            )
        listing = ", ".join(f"{one.id} {one.name}".strip() for one in matches[:_PATIENTS_LISTED])
        problem = f"{len(matches)} patients match {who!r}" if who else f"the data holds {len(matches)} patients"
        more = ", ..." if len(matches) > _PATIENTS_LISTED else ""
        raise UsageError(f"{problem}; choose one with --patient: {listing}{more}")

    def _matching(self, who: str) -> list[Patient]:
        def words(text: str) -> set[str]:
            return set(re.findall(r"\w+", text.casefold()))

        def has_name(patient: Patient) -> bool:
            # Synthea puts digits after names.
            spellings = (words(name) | words(re.sub(r"\d", "", name)) for name in patient.names)
            return bool(words(who)) and any(words(who) <= spelling for spelling in spellings)

        identified = [patient for patient in self.patients if who in patient.identifiers]
        return identified or list(filter(has_name, self.patients))

    def _patient(self, own_id: str) -> Patient:
        if own_id not in self._people:
            return Patient(own_id)
        entry = newest(self._people[own_id])
        try:
            return datatypes.patient(entry.load(), own_id)
        except datatypes.MalformedError as error:
            raise DataError(f"{entry.origin}, {entry.reference}: {error}") from None

    def _build_chart(self, own_id: str) -> Chart:
        self._check_one_person(own_id)
        events: list[Event] = []
        for entry in self._entries[own_id]:
            try:
                events += EventReader(self._index, entry).events()
            except datatypes.MalformedError as error:
                raise DataError(f"{entry.origin}, {entry.reference}: {error}") from None
        return Chart(self._patient(own_id), tuple(sorted(events, key=lambda event: event.order)))

    def _check_one_person(self, own_id: str) -> None:
        """Files from different systems may give one id to two people, whose records must not mix."""
        people = {}
        for entry in self._people.get(own_id, []):
            person = entry.load()
            traits = tuple(frozenset(text.casefold() for text in strings(person, path)) for path in _TRAITS)
            people[traits, entry.base] = entry
        for ((traits, base), entry), ((other_traits, other_base), other) in combinations(people.items(), 2):
            differences = sum(bool(a and b and a.isdisjoint(b)) for a, b in zip(traits, other_traits, strict=True))
            # One difference is a correction or a marriage.
            if differences > 1 or (differences and base and other_base and base != other_base):
                raise DataError(
                    f"Patient/{own_id} is one person in {entry.origin} and another in {other.origin}; "
                    "read these files separately"
                )
