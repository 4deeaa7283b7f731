"""What files, stores and servers have in common, and the files' own way of holding resources."""

from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from fhirqa.records.fhir.entries import TYPES_READ, Entry, Index, base_of, spellings
from fhirqa.records.fhir.layout import LAYOUTS
from fhirqa.records.fhir.people import Owners
from fhirqa.records.model.chart import Gap

Missing = set[tuple[str, str]]  # references, each with the URL of the resource that makes it


@dataclass
class Found:
    entries: list[Entry] = field(default_factory=list)
    gaps: dict[str, Gap] = field(default_factory=dict)  # by resource type, or by reference
    is_everything: bool = False  # the patient has nothing more, of any type


class Source(ABC):
    skipped: Counter[str]

    @abstractmethod
    def people(self, who: str | None = None) -> dict[str, list[Entry]]:
        """The copies of each Patient, by id: of all, or of at least those whom `who` may mean."""

    @abstractmethod
    def records(self, patient: str, types: set[str]) -> Found:
        """A patient's resources, of at least these types."""

    @abstractmethod
    def referenced(self, patient: str, missing: Missing) -> Found:
        """What these references may mean, but never another patient's record."""

    def record_count(self, patient: str) -> int | None:
        return None


def names_for(missing: Missing) -> set[str]:
    return {name for target, url in missing for names in spellings(target, base_of(url)) for name in names}


class Memory(Source):
    def __init__(self, entries: Iterable[Entry], skipped: Counter[str]) -> None:
        everything = []
        for entry in entries:
            if entry.type not in TYPES_READ:
                skipped[f"{entry.type} (a type that is not read)"] += 1
                entry.json = ""
            everything.append(entry)
        owners = Owners(everything)
        self._people: dict[str, list[Entry]] = {}
        self._records: dict[str, list[Entry]] = defaultdict(list)
        self._shared = Index()
        for entry in owners.patients:
            self._people.setdefault(entry.id, []).append(entry)
        for entry in everything:
            if not entry.json or entry.type == "Patient":
                continue
            if owner := owners.of(entry):
                self._people.setdefault(owner, [])
                self._records[owner].append(entry)
            else:
                skipped["record that belongs to no patient"] += entry.type in LAYOUTS
                self._shared.add([] if entry.subject else [entry])
        self.skipped = +skipped

    def people(self, who: str | None = None) -> dict[str, list[Entry]]:
        return {who: self._people[who]} if who in self._people else self._people

    def records(self, patient: str, types: set[str]) -> Found:
        return Found(self._records.get(patient, []), is_everything=True)

    def referenced(self, patient: str, missing: Missing) -> Found:
        return Found(list({entry for name in names_for(missing) for entry in self._shared.named(name)}))

    def record_count(self, patient: str) -> int:
        return len({entry.reference for entry in self._records.get(patient, []) if entry.type in LAYOUTS})
