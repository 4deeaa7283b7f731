"""Resources as they are held: JSON text, with what is needed to find them."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from unicodedata import normalize
from urllib.parse import unquote

import orjson

from fhirqa.errors import DataError
from fhirqa.records.fhir.files import Resource
from fhirqa.records.fhir.layout import LAYOUTS, TABLE, strings, walk

# These state no facts of their own; events take names from them.
SUPPORTING = frozenset({"Medication", "Practitioner", "Organization", "Location", "Specimen"})
DOCUMENT = "DocumentReference"
NOTE_TYPES = frozenset({DOCUMENT, "Binary"})  # read only when notes are
_FOCUSES = frozenset({"RelatedPerson", "BodyStructure"})  # read only to tell what an Observation is about
TYPES_READ = frozenset({"Patient", *LAYOUTS, *SUPPORTING, *NOTE_TYPES, *_FOCUSES})
UNIQUE_LENGTH = 16  # shorter ids may be counted from 1 in each export
RESTFUL = re.compile(r"(?:(https?://.+)/|/)?([A-Z][A-Za-z]+)/([^/?]+)(?:/_history/[^/]+)?")
BY_IDENTIFIER = re.compile(r"([A-Z][A-Za-z]+)\?identifier=(?:([^|&]*)\|)?([^&]+)")

# Only these are looked up by identifier, which keeps the index small.
_IDENTIFIED = {"Patient", "Practitioner", "Organization", "Location", "Medication"}
_SPELLINGS = {name.lower(): name for name in (*TYPES_READ, "Bundle")}


@dataclass(slots=True, eq=False)
class Entry:
    """JSON text takes a fifth of the memory of its objects."""

    type: str
    id: str
    url: str  # its fullUrl
    subject: str
    origin: str  # its file or server
    json: str
    delivery: int = 0  # which load brought it into a store
    is_contained: bool = False
    stamp: str = ""  # its meta.lastUpdated and versionId

    @property
    def reference(self) -> str:
        return f"{self.type}/{self.id}"

    @property
    def base(self) -> str:
        return self.url and base_of(self.url)

    @property
    def names(self) -> set[str]:
        """All that a reference may call it."""
        names = {self.reference}
        if self.url:
            names |= {self.url, f"{self.type}/{_id_in(self.url) or self.id}"}
        if self.type in _IDENTIFIED and self.json:
            names |= _by_identifier(self.type, self.json)
        return names

    def load(self) -> Resource:
        resource: Resource = orjson.loads(self.json)
        return resource


@lru_cache(maxsize=1 << 12)  # a drug is indexed for every chart that refers to it
def _by_identifier(resource_type: str, json: str) -> frozenset[str]:
    names = set()
    for identifier in walk(orjson.loads(json), ["identifier"]):
        system, value = "".join(strings(identifier, "system")), "".join(strings(identifier, "value"))
        names |= {f"{resource_type}?{system}|{value}", f"{resource_type}?|{value}"}
    return frozenset(names)


def base_of(url: str) -> str:
    return restful[1] or "" if url.startswith("http") and (restful := RESTFUL.fullmatch(url)) else ""


def _id_in(url: str) -> str:
    restful = RESTFUL.fullmatch(url)
    return restful[3] if restful else url.rpartition(":")[2] if url.startswith("urn:") else ""


def target_of(reference: object) -> str:
    """What a Reference points to, with a logical reference in its conditional spelling."""
    if not isinstance(reference, dict):
        return ""
    if literal := reference.get("reference"):
        return literal if isinstance(literal, str) else "".join(strings(reference, "reference")[:1])
    if "identifier" not in reference or not (values := strings(reference, "identifier.value")):
        return ""
    system, kind = "".join(strings(reference, "identifier.system")), "".join(strings(reference, "type"))
    return f"{kind or 'Patient'}?identifier={system}|{values[0]}"


def contained_in(container: Resource, target: str) -> Resource | None:
    return next((one for one in walk(container, ["contained"]) if strings(one, "id") == [target[1:]]), None)


def subject_of(resource: Resource) -> str:
    for key in LAYOUTS.get(str(resource.get("resourceType")), TABLE["common"])["patient"]:
        if node := resource.get(key):
            return target_of(node[0] if isinstance(node, list) else node)
    return ""


def _digest(content: object) -> str:
    return hashlib.sha256(orjson.dumps(content, option=orjson.OPT_SORT_KEYS)).hexdigest()[:16]


def entries_of(located: Iterable[tuple[Resource, str, str]]) -> Iterator[Entry]:
    """From resources with their full URLs and origins. A contained Patient gets an entry too."""
    for resource, url, origin in located:
        kind = resource["resourceType"]
        if kind not in TYPES_READ and (meant := _SPELLINGS.get(normalize("NFKC", kind).strip(". ").lower())):
            raise DataError(f"{origin}: resourceType is {kind!r}; FHIR spells it {meant!r}")
        try:
            text = orjson.dumps(resource).decode()
        except orjson.JSONEncodeError as error:
            cause = "it is nested too deeply" if "Recursion" in str(error) else error
            raise DataError(f"{origin}: a resource of type {kind} cannot be held as JSON ({cause})") from None
        entry = Entry(
            kind, str(resource.get("id") or _id_in(url) or _digest(resource)), url, subject_of(resource), origin, text
        )
        if kind in _FOCUSES:
            entry.subject = ""
        if type(meta := resource.get("meta")) is dict and ("lastUpdated" in meta or "versionId" in meta):
            entry.stamp = f"{meta.get('lastUpdated', '')} {meta.get('versionId', '')}"
        person = contained_in(resource, entry.subject) if entry.subject.startswith("#") and kind in LAYOUTS else None
        if person and person.get("resourceType") == "Patient":
            entry.subject = (
                target_of({"identifier": walk(person, ["identifier"])[:1]}) or f"urn:uuid:{_digest(resource)}"
            )
            (own,) = entries_of([(person | {"id": _digest(entry.subject)}, entry.subject, origin)])
            yield replace(own, is_contained=True)
        yield entry


def spellings(target: str, base: str = "") -> Iterator[list[str]]:
    """The names that a reference may stand for, the closest first."""
    if base:
        yield [f"{base}/{target}"]
    yield [target]
    if restful := RESTFUL.fullmatch(target):
        yield [f"{restful[2]}/{restful[3]}"]
    elif conditional := BY_IDENTIFIER.fullmatch(unquote(target)):
        yield [f"{conditional[1]}?{conditional[2] or ''}|{conditional[3]}"]
    elif target.startswith("urn:uuid:"):
        yield [f"{kind}/{target.removeprefix('urn:uuid:')}" for kind in sorted(TYPES_READ)]


class Index:
    """Entries by every name that they go by."""

    def __init__(self, entries: Iterable[Entry] = ()) -> None:
        self._by_name: dict[str, dict[str, list[Entry]]] = defaultdict(dict)
        self.add(entries)

    def add(self, entries: Iterable[Entry]) -> None:
        for entry in entries:
            for name in entry.names:
                self._by_name[name].setdefault(entry.origin, []).append(entry)

    def names(self) -> list[str]:
        return list(self._by_name)

    def entries(self) -> list[Entry]:
        return list(dict.fromkeys(entry for name in self._by_name for entry in self.named(name)))

    def named(self, name: str) -> list[Entry]:
        return [entry for entries in self._by_name.get(name, {}).values() for entry in entries]

    def find(self, target: str, source: Entry) -> list[Entry]:
        """Ids are often unique only within a file or an export, so those are searched first."""
        server = base_of(target)
        for names in spellings(target, source.base):
            found = [entry for name in names for entry in self._near(name, source)]
            # The same id on another server is another resource.
            if found := [entry for entry in found if not server or entry.base in ("", server)]:
                return found
        return []

    def _near(self, name: str, source: Entry) -> list[Entry]:
        found = self._by_name.get(name, {}).get(source.origin) or self.named(name)
        return [entry for entry in found if entry.delivery == source.delivery] or found
