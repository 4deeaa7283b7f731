"""The patients in some FHIR data, and their charts."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from typing import Any, Self

from fhirqa.errors import DataError, UsageError
from fhirqa.records.census import Census, ChartCensus
from fhirqa.records.fhir import datatypes
from fhirqa.records.fhir.assembly import Assembly
from fhirqa.records.fhir.bundles import is_bundle, unpack
from fhirqa.records.fhir.concept_maps import ConceptMap
from fhirqa.records.fhir.doubts import readable_part
from fhirqa.records.fhir.entries import UNIQUE_LENGTH, Entry, entries_of
from fhirqa.records.fhir.layout import strings
from fhirqa.records.fhir.links import Links, UnderId
from fhirqa.records.fhir.people import check_one_person, matching
from fhirqa.records.fhir.source import Memory, Source, linking_among
from fhirqa.records.fhir.versions import newest
from fhirqa.records.model.chart import EVERY_KIND, Chart, Extent, Gap, Kind, Patient

_CHARTS_KEPT = 256
_PATIENTS_LISTED = 10
_RECORDED = EVERY_KIND - {Kind.PERSON}


class Dataset:
    """Files, stores and servers as one. What has been read of a chart is kept."""

    def __init__(self, *sources: Source, concept_map: ConceptMap | None = None) -> None:
        self._sources, self._concept_map = list(sources), concept_map
        self._left_out: Counter[str] = Counter()
        self._chart = lru_cache(_CHARTS_KEPT)(self._build_chart)
        self._identify = lru_cache(_CHARTS_KEPT)(self._find_id)

    @classmethod
    def from_resources(cls, resources: Iterable[dict[str, Any]], concept_map: ConceptMap | None = None) -> Self:
        """Take resources or bundles that are already in memory."""
        skipped: Counter[str] = Counter()
        origins = ((one, f"bundle {n}" if is_bundle(one) else "the data") for n, one in enumerate(resources, 1))
        return cls(
            Memory(entries_of(each for one, origin in origins for each in unpack(one, origin, skipped)), skipped),
            concept_map=concept_map,
        )

    @property
    def skipped(self) -> Counter[str]:
        """What is in no chart, by reason: from the files, and from the parts of charts that have been read."""
        unused = [self._concept_map.skipped] if self._concept_map else []
        return sum((*(source.skipped for source in self._sources), *unused), self._left_out.copy())

    @cached_property
    def patients(self) -> tuple[Patient, ...]:
        """Each person once, under the id in use."""
        self._links.add(linking_among(everyone := self._people(None)))
        people = sorted(everyone.items())
        return tuple(_patient(one, copies)[0] for one, copies in people if self._links.ids_of(one, True)[0] == one)

    @cached_property
    def census(self) -> Census:
        """What a question about all the patients reads."""
        return ChartCensus(self.chart_by_id(one.id) for one in self.patients)

    def linked_ids(self) -> list[list[str]]:
        """The ids of each person who has several, the one in use first."""
        groups = {tuple(self._links.ids_of(entry.id)) for source in self._sources for entry in source.linking()}
        return [list(group) for group in sorted(groups) if len(group) > 1]

    def record_count(self, patient: Patient) -> int | None:
        """None where a server would have to be asked."""
        ids = self._links.ids_of(patient.id, is_listed=True)
        counts = [source.record_count(one) for source in self._sources for one in ids]
        return None if None in counts else sum(filter(None, counts))

    def chart(self, who: str | None = None) -> Chart:
        """The chart of the patient with this id, identifier value or name; or of the only patient.

        `Patient/ID` means that id, though it is another patient's identifier too.
        """
        return self._chart(self._identify(who or ""))

    def chart_by_id(self, own_id: str) -> Chart:
        """For an id that a program chose, which may be another patient's identifier too."""
        return self.chart("Patient/" + own_id.removeprefix("Patient/"))

    def _people(self, who: str | None) -> dict[str, list[Entry]]:
        people: dict[str, list[Entry]] = {}
        for source in self._sources:
            for own_id, copies in source.people(who).items():
                people[own_id] = people.get(own_id, []) + copies
        return people

    @cached_property
    def _links(self) -> Links:
        return Links(self._sources)

    def _find_id(self, typed: str) -> str:
        who = typed.strip().removeprefix("Patient/")
        people = self._people(who)
        if known := next((one for one in (typed, who) if one in people), None):
            if not typed.strip().startswith("Patient/") and len(known) < UNIQUE_LENGTH:
                self._check_is_no_identifier(known)
            return self._links.ids_of(known)[0]
        patients = [_patient(own_id, copies)[0] for own_id, copies in sorted(people.items())]
        matches = matching(patients, who) if who else patients
        self._links.add(linking_among({one.id: people[one.id] for one in matches}))
        if len({self._links.ids_of(one.id, is_listed=True)[0] for one in matches}) == 1:
            return self._links.ids_of(matches[0].id)[0]
        if not matches:
            raise DataError(
                f"no patient {who!r} in the data; `qa patients` lists them" if who else "no patient in the data"
            )
        listing = ", ".join(f"{one.id} {one.name}".strip() for one in matches[:_PATIENTS_LISTED])
        problem = f"{len(matches)} patients match {who!r}" if who else "the data holds several patients"
        more = ", ..." if len(matches) > _PATIENTS_LISTED else ""
        raise UsageError(f"{problem}; choose one with --patient: {listing}{more}")

    def _check_is_no_identifier(self, own_id: str) -> None:
        others = {one for source in self._sources for one in source.identified(own_id)}
        if others := others - set(self._links.ids_of(own_id)):
            raise UsageError(
                f"{own_id!r} is one patient's id and another's identifier; choose with --patient: "
                + " or ".join(f"Patient/{one}" for one in (own_id, *sorted(others)))
            )

    def _build_chart(self, own_id: str) -> Chart:
        copies: list[Entry] = []
        sources: list[Source] = []
        for one in self._links.ids_of(own_id):
            held = {source: people[one] for source in self._sources if one in (people := source.people(one))}
            check_one_person(own := [entry for entries in held.values() for entry in entries])
            copies += own
            # Files may hold the drugs and places that another source's records name.
            asked = (source for source in self._sources if source in held or isinstance(source, Memory))
            sources += asked if one == own_id else (UnderId(source, one) for source in asked)
        patient, gaps = _patient(own_id, [entry for entry in copies if entry.id == own_id])
        earlier = (value for entry in copies if entry.id != own_id for value in _names_of(entry))
        patient = replace(patient, identifiers=tuple(dict.fromkeys((*patient.identifiers, *earlier))))
        if successor := self._links.missing_successor(own_id):
            gaps += [Gap(successor, "it replaces this patient", Extent.PART, kind=one) for one in _RECORDED]
        assembly = Assembly(patient, copies, sources, self._left_out, self._concept_map, gaps)
        return Chart(patient, assembly.section, assembly.notes, assembly.resource)


def _names_of(patient: Entry) -> list[str]:
    return [patient.id, *strings(patient.load(), "identifier.value")]


def _patient(own_id: str, copies: list[Entry]) -> tuple[Patient, list[Gap]]:
    """A malformed element spoils only the questions about the person."""
    if not copies:
        return Patient(own_id), []
    entry, read = newest(copies), partial(datatypes.patient, own_id=own_id)
    try:
        return read(entry.load()), []
    except datatypes.MalformedError as error:
        gap = Gap(entry.reference, f"{entry.origin}, {entry.reference}: {error}", Extent.ALL, kind=Kind.PERSON)
        return read(readable_part(entry.load(), read)), [gap]
