"""The patients in some FHIR data, and their charts."""

from collections import Counter
from collections.abc import Iterable
from functools import cached_property, lru_cache
from typing import Any, Self

from fhirqa.errors import DataError, UsageError
from fhirqa.records.fhir.assembly import Assembly
from fhirqa.records.fhir.concept_maps import ConceptMap
from fhirqa.records.fhir.entries import Entry, entries_of
from fhirqa.records.fhir.files import is_bundle, unpack
from fhirqa.records.fhir.people import check_one_person, matching, patient_from
from fhirqa.records.fhir.source import Memory, Source
from fhirqa.records.model.chart import Chart, Patient

_CHARTS_KEPT = 256
_PATIENTS_LISTED = 10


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
        return tuple(patient_from(own_id, copies) for own_id, copies in sorted(self._people(None).items()))

    def record_count(self, patient: Patient) -> int | None:
        """None where a server would have to be asked."""
        counts = [source.record_count(patient.id) for source in self._sources]
        return None if None in counts else sum(filter(None, counts))

    def chart(self, who: str | None = None) -> Chart:
        """The chart of the patient with this id, identifier value or name; or of the only patient."""
        return self._chart(self._identify(who or ""))

    def _people(self, who: str | None) -> dict[str, list[Entry]]:
        people: dict[str, list[Entry]] = {}
        for source in self._sources:
            for own_id, copies in source.people(who).items():
                people[own_id] = people.get(own_id, []) + copies
        return people

    def _find_id(self, typed: str) -> str:
        who = typed.strip().removeprefix("Patient/")
        people = self._people(who)
        if known := next((one for one in (typed, who) if one in people), None):
            return known
        patients = [patient_from(own_id, copies) for own_id, copies in sorted(people.items())]
        matches = matching(patients, who) if who else patients
        if len(matches) == 1:
            return matches[0].id
        if not matches:
            raise DataError(
                f"no patient {who!r} in the data; `qa patients` lists them" if who else "no patient in the data"
            )
        listing = ", ".join(f"{one.id} {one.name}".strip() for one in matches[:_PATIENTS_LISTED])
        problem = f"{len(matches)} patients match {who!r}" if who else "the data holds several patients"
        more = ", ..." if len(matches) > _PATIENTS_LISTED else ""
        raise UsageError(f"{problem}; choose one with --patient: {listing}{more}")

    def _build_chart(self, own_id: str) -> Chart:
        held = {source: people[own_id] for source in self._sources if own_id in (people := source.people(own_id))}
        copies = [entry for entries in held.values() for entry in entries]
        check_one_person(copies)
        patient = patient_from(own_id, copies)
        # Files may hold the drugs and places that another source's records name.
        sources = [source for source in self._sources if source in held or isinstance(source, Memory)]
        assembly = Assembly(patient, copies, sources, self._left_out, self._concept_map)
        return Chart(patient, assembly.section, assembly.notes, assembly.resource)
