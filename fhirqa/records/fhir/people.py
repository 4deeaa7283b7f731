"""Whose a record is, and which patient a user means."""

import re
from collections.abc import Iterable
from dataclasses import replace
from itertools import combinations
from unicodedata import combining, normalize

from fhirqa.errors import DataError
from fhirqa.records.fhir.entries import RESTFUL, UNIQUE_LENGTH, Entry, Index, base_of
from fhirqa.records.fhir.layout import strings
from fhirqa.records.model.chart import Patient

# What a record's subject may be. Before R4, a Goal may name only the Condition that it addresses.
SUBJECT_TYPES = frozenset({"Patient", "Group", "Device", "Location", "Practitioner", "Organization", "Condition"})
_UUID_LENGTH = 32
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


def check_one_person(copies: list[Entry]) -> None:
    """Different systems may give one id to two people, whose records must not mix."""
    people = {}
    for entry in copies:
        person = entry.load()
        traits = tuple(frozenset(text.casefold() for text in strings(person, path)) for path in _TRAITS)
        people[traits, _host(entry.base or entry.origin)] = entry
    for ((traits, host), entry), ((other_traits, other_host), other) in combinations(people.items(), 2):
        pairs = dict(zip(_TRAITS, zip(traits, other_traits, strict=True), strict=True))
        differences = sum(bool(a and b and a.isdisjoint(b)) for a, b in pairs.values())
        shared = {path for path, (a, b) in pairs.items() if a & b}
        is_proven = not differences and ("identifier.value" in shared or {"birthDate", "name.family"} <= shared)
        # One difference is a correction or a marriage. Between two servers, a shared id is no evidence.
        is_foreign = host and other_host and host != other_host and traits != other_traits
        if differences > 1 or (is_foreign and not is_proven):
            raise DataError(
                f"{entry.reference} is one person in {entry.origin} and another in {other.origin}; keep these apart"
            )


def _host(url: str) -> str:
    return url.partition("://")[2].rstrip("/") if url.startswith(("http://", "https://")) else ""


def of_other_servers(own_id: str, copies: list[Entry], records: list[Entry]) -> set[Entry]:
    """Records of Patient/1 on two servers are one person's only if each server's Patient is there to show it."""
    if len(own_id) >= UNIQUE_LENGTH:
        return set()
    known = {_host(entry.base) for entry in copies} - {""}
    # A server behind a proxy may have one address in its links and another in its references.
    hosts = {
        entry: host
        for entry in records
        if entry.subject.endswith(f"Patient/{own_id}") and (host := _host(entry.base or base_of(entry.subject)))
    }
    return (
        {entry for entry, host in hosts.items() if host not in known} if len({*known, *hosts.values()}) > 1 else set()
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


def resembling(patients: Iterable[Patient], typed: str) -> list[Patient]:
    """Those who have each word as a part of a name, id, identifier or birth date. Whole ids come first, then names."""
    typed = typed.strip().removeprefix("Patient/")
    wanted, found = _folded(typed).replace(",", " ").split(), []
    for one in patients:
        numbers = [own.casefold() for own in (one.id, *one.identifiers)]
        # The middle of a UUID holds "ada" or "1001" by chance.
        short = (own for own in numbers if len(own) < _UUID_LENGTH)
        text = _folded(" ".join((*one.names, *short, one.birth.date if one.birth else "")))
        if all(word in text or any(own.startswith(word) for own in numbers) for word in wanted):
            found.append(one)
    return sorted(found, key=lambda one: (typed not in (one.id, *one.identifiers), _folded(one.name), one.id))


def _folded(text: str) -> str:
    """Without capitals or accents."""
    plain = text if text.isascii() else "".join(one for one in normalize("NFKD", text) if not combining(one))
    return plain.casefold()
