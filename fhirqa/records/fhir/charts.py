"""Finds which sources hold a person, and starts the assembly of her chart."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from fhirqa.records.fhir import datatypes
from fhirqa.records.fhir.assembly import Assembly
from fhirqa.records.fhir.concept_maps import ConceptMap
from fhirqa.records.fhir.doubts import readable_part
from fhirqa.records.fhir.entries import Entry
from fhirqa.records.fhir.layout import strings
from fhirqa.records.fhir.links import Person, UnderId
from fhirqa.records.fhir.people import check_one_person
from fhirqa.records.fhir.source import Memory, Source
from fhirqa.records.fhir.versions import newest
from fhirqa.records.model.chart import EVERY_KIND, Extent, Gap, Kind, Patient

_RECORDED = sorted(EVERY_KIND - {Kind.PERSON})


def assembly_of(
    person: Person, sources: Sequence[Source], skipped: Counter[str], concept_map: ConceptMap | None = None
) -> Assembly:
    copies: list[Entry] = []
    own_sources: list[Source] = []
    for one in person.ids:
        held = {source: people[one] for source in sources if one in (people := source.people(one))}
        check_one_person(own := [entry for entries in held.values() for entry in entries])
        copies += own
        # Files may hold the drugs and places that another source's records name.
        asked = (source for source in sources if source in held or isinstance(source, Memory))
        own_sources += asked if one == person.id else (UnderId(source, one) for source in asked)
    patient, gaps = patient_of(person.id, [entry for entry in copies if entry.id == person.id])
    earlier = (value for entry in copies if entry.id != person.id for value in _names_of(entry))
    patient = replace(patient, identifiers=tuple(dict.fromkeys((*patient.identifiers, *earlier))))
    if person.successor:
        gaps += [Gap(person.successor, "it replaces this patient", Extent.PART, kind=one) for one in _RECORDED]
    return Assembly(patient, copies, own_sources, skipped, concept_map, gaps)


def _names_of(patient: Entry) -> list[str]:
    return [patient.id, *strings(patient.load(), "identifier.value")]


def patient_of(own_id: str, copies: list[Entry]) -> tuple[Patient, list[Gap]]:
    """A malformed element spoils only the questions about the person."""
    if not copies:
        return Patient(own_id), []
    entry, read = newest(copies), partial(datatypes.patient, own_id=own_id)
    try:
        return read(entry.load()), []
    except datatypes.MalformedError as error:
        gap = Gap(entry.reference, f"{entry.origin}, {entry.reference}: {error}", Extent.ALL, kind=Kind.PERSON)
        return read(readable_part(entry.load(), read)), [gap]
