"""What files, stores and servers have in common, and the files' own way of holding resources."""

from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from fhirqa.records.fhir.bundles import DELETION, NOTICES, PAGE
from fhirqa.records.fhir.completeness import gaps_from, unmet
from fhirqa.records.fhir.entries import TYPES_READ, Entry, Index, base_of, spellings
from fhirqa.records.fhir.layout import LAYOUTS, strings
from fhirqa.records.fhir.people import Owners
from fhirqa.records.fhir.removals import Held, deleted, moved, target_of_deletion
from fhirqa.records.model.chart import Extent, Gap

if TYPE_CHECKING:
    from fhirqa.records.store.kept_tables import KeptTables

Progress = Callable[[str, int, int | None], None]  # a step's name, how much of it is done, and how much there is
Missing = set[tuple[str, str]]  # references, each with the URL of the resource that makes it


@dataclass
class Found:
    entries: list[Entry] = field(default_factory=list)
    gaps: dict[str, Gap] = field(default_factory=dict)  # by resource type, or by reference
    is_everything: bool = False  # the patient has nothing more, of any type


class Source(ABC):
    skipped: Counter[str]
    can_list = True  # whether all its patients are at hand
    path: Path | None = None  # of a store
    kept: "KeptTables | None" = None  # a store's assembled charts, if this release made them

    @property
    def is_in_memory(self) -> bool:
        """Whether `referenced` costs so little that each reference may be asked for by itself."""
        return False

    @abstractmethod
    def people(self, who: str | None = None) -> dict[str, list[Entry]]:
        """The copies of each Patient, by id: of all, or of at least those whom `who` may mean."""

    @abstractmethod
    def records(self, patient: str, types: set[str]) -> Found:
        """A patient's resources, of at least these types."""

    @abstractmethod
    def referenced(self, patient: str, missing: Missing) -> Found:
        """What these references may mean, but never another patient's record."""

    def candidates(self, typed: str, most: int) -> dict[str, list[Entry]]:
        """The `people` among whom to search for part of a name, id or identifier."""
        return self.people()

    def record_count(self, patient: str) -> int | None:
        return None

    def at_hand(self, progress: Progress) -> "Source":
        """The same records, in a source from which every chart can be read at little cost."""
        return self

    def deletions(self) -> Sequence[Entry]:
        """They apply to the other sources too."""
        return ()

    def refiled(self, patient: str, entries: list[Entry]) -> list[Held]:
        """Other patients' records with the ids of these, which may be later versions."""
        return []

    def linked_to(self, patient: str) -> set[str]:
        """The ids of Patients who may link to this one, where `linking` cannot list them."""
        return set()

    def identified(self, value: str) -> set[str]:
        """The ids of the patients who have this identifier value."""
        return set()

    def linking(self) -> list[Entry]:
        """The copies of the Patients who link to others, where they can be listed."""
        return []


def names_for(missing: Missing) -> set[str]:
    return {name for target, url in missing for names in spellings(target, base_of(url)) for name in names}


def linking_among(people: dict[str, list[Entry]]) -> list[Entry]:
    return [entry for copies in people.values() if any('"link"' in one.json for one in copies) for entry in copies]


def _gone(entries: list[Entry], deletions: list[Entry], owners: Owners, skipped: Counter[str]) -> set[Entry]:
    erased = set(deleted(deletions, ((one, owners.of(one)) for one in entries if one.json))) if deletions else set()
    stamped = [entry for entry in entries if entry.stamp and entry.subject and entry.json]
    counts = Counter(entry.id for entry in stamped)
    refiled = set(moved((one, owners.of(one)) for one in stamped if counts[one.id] > 1)) - erased
    skipped.update({"record that was deleted": len(erased), "record that was moved to another patient": len(refiled)})
    return erased | refiled


def _sorted_out(entries: Iterable[Entry], skipped: Counter[str]) -> tuple[list[Entry], dict[str, list[Entry]]]:
    """The resources, and the notices by type. Of a type that is not read, only the name and subject are held."""
    resources, notices = [], defaultdict(list)
    for entry in entries:
        if entry.type in NOTICES:
            notices[entry.type].append(entry)
            continue
        if entry.type not in TYPES_READ:
            skipped[f"{entry.type} (a type that is not read)"] += 1
            entry.json = ""
        resources.append(entry)
    return resources, notices


class Memory(Source):
    is_in_memory = True

    def __init__(self, entries: Iterable[Entry], skipped: Counter[str]) -> None:
        everything, notices = _sorted_out(entries, skipped)
        owners = Owners(everything)
        self._people: dict[str, list[Entry]] = {}
        self._records: dict[str, list[Entry]] = defaultdict(list)
        self._shared = Index()
        gone = _gone(everything, notices[DELETION], owners, skipped)
        for entry in owners.patients:
            if entry not in gone:
                self._people.setdefault(entry.id, []).append(entry)
        for entry in everything:
            if not entry.json or entry.type == "Patient" or entry in gone:
                continue
            if owner := owners.of(entry):
                self._people.setdefault(owner, [])
                self._records[owner].append(entry)
            else:
                skipped["record that belongs to no patient"] += entry.type in LAYOUTS
                self._shared.add([] if entry.subject else [entry])
        self.skipped, self._deletions = +skipped, notices[DELETION]
        self._gaps: dict[str, dict[str, Gap]] = defaultdict(dict)
        tally = ((0, entry.origin, entry.type, 1) for entry in chain(everything, notices[DELETION]))
        for _, patient, name, gap in gaps_from(unmet(notices[PAGE], tally), owners, cache(self._origins)):
            if gap.extent is Extent.PART or name not in self._gaps[patient]:
                self._gaps[patient][name] = gap

    def _origins(self) -> dict[str, set[str]]:
        origins = defaultdict(set)
        for patient, entries in (*self._people.items(), *self._records.items()):
            for entry in entries:
                origins[entry.origin].add(patient)
        return origins

    @cached_property
    def _by_identifier(self) -> dict[str, set[str]]:
        found = defaultdict(set)
        for patient, copies in self._people.items():
            for value in (value for entry in copies for value in strings(entry.load(), "identifier.value")):
                found[value].add(patient)
        return found

    def identified(self, value: str) -> set[str]:
        return self._by_identifier.get(value, set())

    def deletions(self) -> Sequence[Entry]:
        return self._deletions

    @property
    def is_empty(self) -> bool:
        return not (self._people or self._deletions or self._gaps or self.shared_names())

    def excerpts(self, batches: Iterable[list[str]]) -> Iterator["Memory"]:
        """For each batch of ids, all that their events are made from, to send to another process."""
        shared = Index(entry for entry in self._shared.entries() if entry.type != "Binary")
        for ids in batches:
            own = Memory((), Counter())
            own._people = {one: self._people[one] for one in ids if one in self._people}
            own._records = {one: self._records[one] for one in ids if one in self._records}
            own._gaps = {one: self._gaps[one] for one in ids if one in self._gaps}
            own._shared, own._deletions = shared, self._deletions
            yield own

    def deleted_references(self) -> list[str]:
        return sorted(set(map(target_of_deletion, self._deletions)))

    def shared_names(self) -> list[str]:
        return self._shared.names()

    def patients_with_gaps(self) -> set[str]:
        return set(self._gaps)

    def linking(self) -> list[Entry]:
        return linking_among(self._people)

    def people(self, who: str | None = None) -> dict[str, list[Entry]]:
        return {who: self._people[who]} if who in self._people else self._people

    def records(self, patient: str, types: set[str]) -> Found:
        return Found(self._records.get(patient, []), self._gaps.get(patient, {}), is_everything=True)

    def referenced(self, patient: str, missing: Missing) -> Found:
        return Found(list({entry for name in names_for(missing) for entry in self._shared.named(name)}))

    def record_count(self, patient: str) -> int:
        return len({entry.reference for entry in self._records.get(patient, []) if entry.type in LAYOUTS})
