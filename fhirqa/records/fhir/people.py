"""Whose a record is, and which patient a user means."""

import re
from collections.abc import Iterable
from dataclasses import replace
from itertools import combinations

from fhirqa.errors import DataError
from fhirqa.records.fhir import datatypes
from fhirqa.records.fhir.entries import RESTFUL, Entry, Index
from fhirqa.records.fhir.layout import strings
from fhirqa.records.fhir.versions import newest
from fhirqa.records.model.chart import Patient

# What a record's subject may be. Before R4, a Goal may name only the Condition that it addresses.
SUBJECT_TYPES = frozenset({"Patient", "Group", "Device", "Location", "Practitioner", "Organization", "Condition"})
_TRAITS = ("birthDate", "name.family", "name.given", "gender", "identifier.value")


class Owners:
    """Finds the patient of a record. `patients` holds the Patient entries, adopted ones included."""

    def __init__(self, entries: Iterable[Entry]) -> None:
        subjects = [entry for entry in entries if entry.type in SUBJECT_TYPES]
        self._index = Index(entry for entry in subjects if not entry.is_contained)
        # A contained Patient is the patient who has its identifier or, failing that, one of its own.
        adopted = [entry for entry in subjects if entry.is_contained and not self._index.find(entry.url, entry)]
        self._index.add(adopted)
        self.patients = [entry for entry in subjects if entry.type == "Patient" and not entry.is_contained] + adopted
        self._known: dict[tuple[int, str, str, str, bool], str] = {}

    def of(self, entry: Entry) -> str:
        """Empty for a record of no one patient. The Patient itself need not be in the data."""
        key = entry.delivery, entry.origin, entry.base, entry.subject, entry.type == "Goal"
        if key not in self._known:
            self._known[key] = self._find(entry) if entry.subject else ""
        return self._known[key]

    def _find(self, entry: Entry) -> str:
        if found := self._index.find(entry.subject, entry):
            if entry.type == "Goal" and all(one.type == "Condition" for one in found):
                owners = set(map(self.of, found))
            else:
                owners = {one.id if one.type == "Patient" else "" for one in found}
            return owners.pop() if len(owners) == 1 else ""
        if (restful := RESTFUL.fullmatch(entry.subject)) and restful[2] == "Patient":
            return entry.subject if self._index.named(f"Patient/{restful[3]}") else restful[3]
        return entry.subject.removeprefix("urn:uuid:") if entry.subject.startswith("urn:uuid:") else ""

    def agree(self, container: Entry, subject: str) -> bool:
        """Whether a contained resource with this subject is about its container's patient."""
        return (
            not subject or subject.startswith("#") or self.of(replace(container, subject=subject)) == self.of(container)
        )


def patient_from(own_id: str, copies: list[Entry]) -> Patient:
    if not copies:
        return Patient(own_id)
    entry = newest(copies)
    try:
        return datatypes.patient(entry.load(), own_id)
    except datatypes.MalformedError as error:
        raise DataError(f"{entry.origin}, {entry.reference}: {error}") from None


def check_one_person(copies: list[Entry]) -> None:
    """Different systems may give one id to two people, whose records must not mix."""
    people = {}
    for entry in copies:
        person = entry.load()
        traits = tuple(frozenset(text.casefold() for text in strings(person, path)) for path in _TRAITS)
        people[traits, entry.base] = entry
    for ((traits, base), entry), ((other_traits, other_base), other) in combinations(people.items(), 2):
        differences = sum(bool(a and b and a.isdisjoint(b)) for a, b in zip(traits, other_traits, strict=True))
        # One difference is a correction or a marriage.
        if differences > 1 or (differences and base and other_base and base != other_base):
            raise DataError(
                f"{entry.reference} is one person in {entry.origin} and another in {other.origin}; keep these apart"
            )


def name_words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.casefold()))


def matching(patients: list[Patient], who: str) -> list[Patient]:
    """Those with this identifier value or, failing that, with every word of this name."""

    def has_name(patient: Patient) -> bool:
        # Synthea puts digits after names.
        spellings = (name_words(name) | name_words(re.sub(r"\d", "", name)) for name in patient.names)
        return bool(name_words(who)) and any(name_words(who) <= spelling for spelling in spellings)

    return [patient for patient in patients if who in patient.identifiers] or list(filter(has_name, patients))
