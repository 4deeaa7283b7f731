"""Holds every resource once, and resolves the references between them."""

import hashlib
import re
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import unquote

import orjson

from fhirqa.errors import DataError
from fhirqa.records.datatypes import statuses
from fhirqa.records.files import Resource
from fhirqa.records.layout import LAYOUTS, TABLE, layout_of, strings, walk
from fhirqa.records.time import Moment

_RESTFUL = re.compile(r"(?:(https?://.+)/|/)?([A-Z][A-Za-z]+)/([^/?]+)(?:/_history/[^/]+)?")
_BY_IDENTIFIER = re.compile(r"([A-Z][A-Za-z]+)\?identifier=(?:([^|&]*)\|)?([^&]+)")
# Only these are looked up by identifier, which keeps the index small.
_IDENTIFIED = {"Patient", "Practitioner", "Organization", "Location", "Medication"}


@dataclass(frozen=True, slots=True, eq=False)
class Entry:
    """A resource kept as JSON text, which takes a fifth of the memory of its objects."""

    type: str
    id: str
    base: str
    origin: str
    subject: str
    json: str

    @property
    def reference(self) -> str:
        return f"{self.type}/{self.id}"

    def load(self) -> Resource:
        resource: Resource = orjson.loads(self.json)
        return resource


def target_of(reference: object) -> str:
    """What a Reference points to, with a logical reference in its conditional spelling."""
    if literal := strings(reference, "reference"):
        return literal[0]
    values = strings(reference, "identifier.value")
    system, kind = "".join(strings(reference, "identifier.system")), "".join(strings(reference, "type"))
    return f"{kind or 'Patient'}?identifier={system}|{values[0]}" if values else ""


def contained_in(container: Resource, target: str) -> Resource | None:
    return next((one for one in walk(container, ["contained"]) if strings(one, "id") == [target[1:]]), None)


def _subject_of(resource: Resource) -> str:
    return next(map(target_of, walk(resource, layout_of(resource).get("patient", []))), "")


def _digest(content: Any) -> str:
    return hashlib.sha256(orjson.dumps(content, option=orjson.OPT_SORT_KEYS)).hexdigest()[:16]


class ResourceIndex:
    """Add every resource, then call `adopt_contained_patients`, and only then resolve."""

    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self._by_name: dict[str, list[Entry]] = defaultdict(list)
        self._in_file: dict[tuple[str, str], list[Entry]] = defaultdict(list)
        self._contained_patients: list[tuple[Resource, Entry]] = []
        self._owners: dict[tuple[str, str, str, bool], str | None] = {}

    def add(self, resource: Resource, full_url: str, origin: str) -> Entry:
        kind = resource["resourceType"]
        try:
            text = orjson.dumps(resource).decode()
        except orjson.JSONEncodeError as error:
            raise DataError(f"{origin}: a resource of type {kind} cannot be held as JSON ({error})") from None
        restful = _RESTFUL.fullmatch(full_url)
        from_url = restful[3] if restful else full_url.rpartition(":")[2] if full_url.startswith("urn:") else ""
        own_id = str(resource.get("id") or from_url or _digest(resource))
        subject = _subject_of(resource)
        person = contained_in(resource, subject) if subject.startswith("#") else None
        if person and person.get("resourceType") == "Patient":
            subject = target_of({"identifier": walk(person, ["identifier"])[:1]}) or f"urn:uuid:{_digest(resource)}"
        entry = Entry(kind, own_id, restful[1] or "" if restful else "", origin, subject, text)
        self.entries.append(entry)
        if person and not subject.startswith("#"):
            self._contained_patients.append((person, entry))
        names = {entry.reference, full_url, f"{kind}/{from_url}" if from_url else ""}
        if kind in _IDENTIFIED:
            for identifier in walk(resource, ["identifier"]):
                system, value = "".join(strings(identifier, "system")), "".join(strings(identifier, "value"))
                names |= {f"{kind}?{system}|{value}", f"{kind}?|{value}"}
        for name in names - {""}:
            self._by_name[name].append(entry)
            # Ids are often unique only within a file, so the file is searched first.
            if len(self._by_name[name]) == 2:
                self._in_file[self._by_name[name][0].origin, name].append(self._by_name[name][0])
            if len(self._by_name[name]) >= 2:
                self._in_file[origin, name].append(entry)
        return entry

    def adopt_contained_patients(self) -> None:
        """A contained Patient is the patient who has its identifier or, failing that, one of its own."""
        unknown = [(one, entry) for one, entry in self._contained_patients if not self._found(entry.subject, entry)]
        for person, entry in unknown:
            self.add(person | {"id": _digest(entry.subject)}, entry.subject, entry.origin)

    def resolve(self, target: str, source: Entry, patient: str | None) -> Entry | None:
        """The last version of what `source` refers to; never another patient's record, nor a guess between two."""
        found = self._found(target, source, patient)
        if len({entry.reference for entry in found}) != 1:
            return None
        if found[0].type in LAYOUTS and found[0].subject:
            return newest(self._of_patient(self._by_name[found[0].reference], patient))
        latest = newest(found)
        rivals = [entry.load() for entry in found if entry.json != latest.json]
        if rivals:
            # Medication/1 of one export need not be Medication/1 of another.
            chosen = latest.load()
            if any(_version(one) == _version(chosen) and _content(one) != _content(chosen) for one in rivals):
                return None
        return latest

    def _found(self, target: str, source: Entry, patient: str | None = None) -> list[Entry]:
        def named(name: str) -> list[Entry]:
            local = self._of_patient(self._in_file.get((source.origin, name), []), patient)
            return local or self._of_patient(self._by_name.get(name, []), patient)

        if found := (source.base and named(f"{source.base}/{target}")) or named(target):
            return found
        if restful := _RESTFUL.fullmatch(target):
            base, kind, own_id = restful.groups()
            # The same id on another server is another resource.
            return [entry for entry in named(f"{kind}/{own_id}") if not base or entry.base in ("", base)]
        if conditional := _BY_IDENTIFIER.fullmatch(unquote(target)):
            return named(f"{conditional[1]}?{conditional[2] or ''}|{conditional[3]}")
        if target.startswith("urn:uuid:"):
            own_id = target.removeprefix("urn:uuid:")
            return [entry for kind in {*_IDENTIFIED, *LAYOUTS} for entry in named(f"{kind}/{own_id}")]
        return []

    def _of_patient(self, entries: list[Entry], patient: str | None) -> list[Entry]:
        return [entry for entry in entries if not (patient and entry.subject) or self.patient_id(entry) == patient]

    def shares_patient(self, contained: Resource, container: Entry) -> bool:
        subject = _subject_of(contained)
        if not subject or subject.startswith("#"):
            return True
        return self.patient_id(replace(container, subject=subject)) == self.patient_id(container)

    def patient_id(self, entry: Entry) -> str | None:
        """Whose resource this is. The Patient itself need not be in the data."""
        key = entry.origin, entry.base, entry.subject, entry.type == "Goal"
        if key not in self._owners:
            self._owners[key] = self._owner(entry)
        return self._owners[key]

    def _owner(self, entry: Entry) -> str | None:
        if found := self._found(entry.subject, entry):
            if entry.type == "Goal" and all(one.type == "Condition" for one in found):
                owners = set(map(self.patient_id, found))
            else:
                owners = {one.id if one.type == "Patient" else None for one in found}
            return owners.pop() if len(owners) == 1 else None
        if (restful := _RESTFUL.fullmatch(entry.subject)) and restful[2] == "Patient":
            return entry.subject if f"Patient/{restful[3]}" in self._by_name else restful[3]
        return entry.subject.removeprefix("urn:uuid:") if entry.subject.startswith("urn:uuid:") else None


def _content(resource: Resource) -> Resource:
    return {key: value for key, value in resource.items() if key not in ("meta", "text")}


def _version(resource: Resource) -> tuple[float, float]:
    try:
        updated = Moment.parse("".join(strings(resource, "meta.lastUpdated"))).instant
    except ValueError:
        updated = float("-inf")
    version = "".join(strings(resource, "meta.versionId"))
    return updated, float(version) if version.isdecimal() else 0


def _stage(resource: Resource) -> tuple[bool, bool, bool]:
    """Whether it is retracted, over or revised, and past its early statuses."""
    layout = layout_of(resource)
    if not layout:
        return False, False, False
    own, early = set(statuses(resource, layout)), set(TABLE["stages"]["early"])
    over = not own.isdisjoint(layout["ended"] + TABLE["stages"]["revised"])
    return not (own - early).isdisjoint(layout["void"]), over, own.isdisjoint(early)


def newest(copies: list[Entry]) -> Entry:
    """The last version of a resource. Without a version to go by, its status says which came later."""

    def recency(entry: Entry) -> tuple[Any, ...]:
        resource = entry.load()
        return _version(resource), _stage(resource), entry.json

    return copies[0] if len(copies) == 1 else max(copies, key=recency)


def without_duplicates(entries: list[Entry], skipped: Counter[str]) -> list[Entry]:
    copies: dict[tuple[str, str], list[Entry]] = defaultdict(list)
    for entry in entries:
        copies[entry.type, entry.id].append(entry)
    skipped["duplicate or older version of a resource"] += len(entries) - len(copies)
    return [newest(versions) for versions in copies.values()]
