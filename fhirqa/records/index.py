"""Holds every resource once, and resolves the references between them."""

import hashlib
import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from urllib.parse import unquote

import orjson

from fhirqa.records.files import Resource
from fhirqa.records.layout import LAYOUTS, strings, walk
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


class ResourceIndex:
    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self._by_name: dict[str, list[Entry]] = defaultdict(list)
        self._in_file: dict[tuple[str, str], list[Entry]] = defaultdict(list)

    def add(self, resource: Resource, full_url: str, origin: str) -> None:
        kind = resource["resourceType"]
        text = orjson.dumps(resource).decode()
        restful = _RESTFUL.fullmatch(full_url)
        from_url = restful[3] if restful else full_url.rpartition(":")[2] if full_url.startswith("urn:") else ""
        own_id = str(resource.get("id") or from_url or hashlib.sha256(text.encode()).hexdigest()[:16])
        subjects = walk(resource, LAYOUTS[kind]["patient"]) if kind in LAYOUTS else []
        base = restful[1] or "" if restful else ""
        entry = Entry(kind, own_id, base, origin, target_of(subjects[0]) if subjects else "", text)
        self.entries.append(entry)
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

    def resolve(self, target: str, source: Entry) -> Entry | None:
        found = self._named(target, source)
        if not found and (restful := _RESTFUL.fullmatch(target)):
            base, kind, own_id = restful.groups()
            # The same id on another server is another resource.
            found = [entry for entry in self._named(f"{kind}/{own_id}", source) if not base or entry.base in ("", base)]
        if not found and (conditional := _BY_IDENTIFIER.fullmatch(unquote(target))):
            found = self._named(f"{conditional[1]}?{conditional[2] or ''}|{conditional[3]}", source)
        if not found and target.startswith("urn:uuid:"):
            own_id = target.removeprefix("urn:uuid:")
            found = [entry for kind in (*_IDENTIFIED, *LAYOUTS) for entry in self._named(f"{kind}/{own_id}", source)]
        if len({entry.reference for entry in found}) != 1:
            return None
        return newest(found)

    def _named(self, name: str, source: Entry) -> list[Entry]:
        return self._in_file.get((source.origin, name)) or self._by_name.get(name, [])

    def patient_id(self, entry: Entry) -> str | None:
        """Whose resource this is. The Patient itself need not be in the data."""
        if subject := self.resolve(entry.subject, entry):
            if subject.type == "Condition" and entry.type == "Goal":
                return self.patient_id(subject)
            return subject.id if subject.type == "Patient" else None
        if (restful := _RESTFUL.fullmatch(entry.subject)) and restful[2] == "Patient":
            return entry.subject if f"Patient/{restful[3]}" in self._by_name else restful[3]
        return entry.subject.removeprefix("urn:uuid:") if entry.subject.startswith("urn:uuid:") else None


def newest(copies: list[Entry]) -> Entry:
    """The last version of a resource. Without a version to go by, a retraction wins."""

    def recency(entry: Entry) -> tuple[float, int, bool, str]:
        resource = entry.load()
        try:
            updated = Moment.parse("".join(strings(resource, "meta.lastUpdated"))).instant
        except ValueError:
            updated = float("-inf")
        version = "".join(strings(resource, "meta.versionId"))
        return updated, int(version) if version.isdecimal() else 0, '"entered-in-error"' in entry.json, entry.json

    return copies[0] if len(copies) == 1 else max(copies, key=recency)


def without_duplicates(entries: list[Entry], skipped: Counter[str]) -> list[Entry]:
    copies: dict[tuple[str, str], list[Entry]] = defaultdict(list)
    for entry in entries:
        copies[entry.type, entry.id].append(entry)
    skipped["duplicate or older version of a resource"] += len(entries) - len(copies)
    return [newest(versions) for versions in copies.values()]
