"""The patients in some FHIR data, and their charts."""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cached_property, lru_cache, partial
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING, Any, Self

from fhirqa.controls import controls
from fhirqa.errors import DataError, UsageError
from fhirqa.records.census import Census
from fhirqa.records.fhir.bundles import is_bundle, unpack
from fhirqa.records.fhir.charts import assembly_of, patient_of
from fhirqa.records.fhir.concept_maps import ConceptMap
from fhirqa.records.fhir.entries import UNIQUE_LENGTH, Entry, entries_of
from fhirqa.records.fhir.links import Links, Person
from fhirqa.records.fhir.people import matching, resembling
from fhirqa.records.fhir.source import Memory, Progress, Source, linking_among
from fhirqa.records.kept import Derivation, KeptChart
from fhirqa.records.model.chart import EVERY_KIND, Chart, Patient
from fhirqa.records.shards import PackedShard, Shard, ShardedCensus, pack_shard
from fhirqa.records.sharing import shards_of_files, shared_out

if TYPE_CHECKING:
    from fhirqa.records.store.kept_tables import KeptTables

_CHARTS_KEPT = 256
_PATIENTS_LISTED = 10


class Dataset:
    """Files, stores and servers as one. What has been read of a chart is kept."""

    default_patient: str | None = None  # whom a question about one patient means, where it does not say

    def __init__(self, *sources: Source, concept_map: ConceptMap | None = None) -> None:
        self._sources, self._concept_map = list(sources), concept_map
        self._left_out: Counter[str] = Counter()
        self._chart = lru_cache(_CHARTS_KEPT)(self._build_chart)
        self._identify = lru_cache(_CHARTS_KEPT)(self._find_id)
        self._census: ShardedCensus | None = None
        self._census_lock = Lock()
        self._at_hand: Dataset | None = None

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

    @property
    def outdated_stores(self) -> list[Path]:
        """Those that are read slowly, from their resources, until `qa load` has brought them up to date."""
        return [source.path for source in self._sources if source.path and not source.kept]

    @property
    def can_list(self) -> bool:
        """Whether the `patients` are known without asking a server."""
        return all(source.can_list for source in self._sources)

    @cached_property
    def patients(self) -> tuple[Patient, ...]:
        """Each person once, under the id in use."""
        self._links.add(linking_among(everyone := self._people(None)))
        people = sorted(everyone.items())
        return tuple(patient_of(one, copies)[0] for one, copies in people if self._links.ids_of(one, True)[0] == one)

    @cached_property
    def persons(self) -> tuple[Person, ...]:
        """The ids of each of the `patients`."""
        return tuple(self._links.person(one.id) for one in self.patients)

    @property
    def census(self) -> Census:
        """What a question about all the patients reads."""
        return self.take_census()

    def take_census(self, progress: Progress = lambda *_: None) -> Census:
        """The `census`. The first call assembles the charts that no store keeps, and reads all that a server has."""
        with self._census_lock:
            if self._census is None:
                sources = [source.at_hand(progress) for source in self._sources]
                self._at_hand = Dataset(*sources, concept_map=self._concept_map)
                self._census = self._at_hand._new_census(progress)
                fetched = (source.skipped for source in sources if source not in self._sources)
                self._left_out |= sum(fetched, self._census.skipped)
            return self._census

    @property
    def at_hand(self) -> "Dataset":
        """What the `census` was taken from: the same charts, with no server left to ask."""
        self.take_census()
        return self._at_hand or self

    def derived(self, derivation: Derivation) -> dict[str, bytes]:
        """By patient id, for those whose charts a store keeps with it."""
        keepers = [source.kept for source in self._sources if source.kept and not self._concept_map]
        found = {patient: data for kept in keepers for patient, data in kept.everyones(derivation.part).items()}
        if not found or self._only_keeper():
            return found
        return {one.id: found[one.id] for one in self.persons if one.id in found and self._keeper(one)}

    def _new_census(self, progress: Progress) -> ShardedCensus:
        if (kept := self._only_keeper()) and not self._concept_map:
            return ShardedCensus(list(kept.shards().values()), kept.topics())
        (shards, rest), done = self._standing_shards(), 0
        progress("Charts", done, len(rest))
        for people, shard in self._new_shards({one: self.record_count(Patient(one.id)) or 0 for one in rest}):
            shards.append(shard.opened())
            progress("Charts", done := done + people, len(rest))
        return ShardedCensus(shards)

    def _new_shards(self, sizes: dict[Person, int]) -> Iterator[tuple[int, PackedShard]]:
        match self._sources:
            case [Memory() as files]:
                yield from shards_of_files(files, shared_out(sizes), self._concept_map)
            case _:
                for people in shared_out(sizes, 1):
                    skipped = Counter[str]()
                    sections = (self._chart_of(person, skipped).section(EVERY_KIND) for person in people)
                    yield len(people), pack_shard(sections, skipped)

    def _only_keeper(self) -> "KeptTables | None":
        """Where the data is one store, and that keeps every chart."""
        sources = [source for source in self._sources if not (isinstance(source, Memory) and source.is_empty)]
        kept = sources[0].kept if len(sources) == 1 else None
        return kept if kept and None not in kept.people.values() else None

    def kept_people(self) -> dict[Person, bool]:
        """Everyone in the order of their ids, each with whether a store keeps her chart."""
        if kept := self._only_keeper():
            return dict.fromkeys(sorted(kept.people), True)
        return {person: self._keeper(person) is not None for person in self.persons}

    def _standing_shards(self) -> tuple[list[Shard], list[Person]]:
        """The stores' shards on which the rest of the data has no bearing, and the people who are in none of them."""
        shards, rest = list[Shard](), dict.fromkeys(self.persons)
        for kept in (source.kept for source in self._sources if source.kept and not self._concept_map):
            broken = {shard for one, shard in kept.people.items() if one not in rest or self._keeper(one) is not kept}
            shards += [shard for number, shard in kept.shards().items() if number not in broken]
            for person in (one for one, shard in kept.people.items() if shard not in broken):
                del rest[person]
        return shards, list(rest)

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

    def search(self, typed: str, most: int) -> list[Patient]:
        """Those whose name, id, identifier or birth date has each word as a part. A server is not listed whole."""
        if self.can_list:
            return resembling(self.patients, typed)[:most]
        people: dict[str, list[Entry]] = {}
        for source in self._sources:
            people |= source.candidates(typed.strip().removeprefix("Patient/"), most)
        return resembling((patient_of(*one)[0] for one in people.items()), typed)[:most]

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
        patients = [patient_of(own_id, copies)[0] for own_id, copies in sorted(people.items())]
        matches = matching(patients, who) if who else patients
        self._links.add(linking_among({one.id: people[one.id] for one in matches}))
        if len({self._links.ids_of(one.id, is_listed=True)[0] for one in matches}) == 1:
            return self._links.ids_of(matches[0].id)[0]
        if not matches:
            raise DataError(
                f"no patient {who!r} in the data; {controls().listing} lists them" if who else "no patient in the data"
            )
        listing = ", ".join(f"{one.id} {one.name}".strip() for one in matches[:_PATIENTS_LISTED])
        problem = f"{len(matches)} patients match {who!r}" if who else "the data holds several patients"
        more = ", ..." if len(matches) > _PATIENTS_LISTED else ""
        raise UsageError(f"{problem}; choose one with {controls().patient}: {listing}{more}")

    def _check_is_no_identifier(self, own_id: str) -> None:
        others = {one for source in self._sources for one in source.identified(own_id)}
        if others := others - set(self._links.ids_of(own_id)):
            raise UsageError(
                f"{own_id!r} is one patient's id and another's identifier; choose with {controls().patient}: "
                + " or ".join(f"Patient/{one}" for one in (own_id, *sorted(others)))
            )

    def _build_chart(self, own_id: str) -> Chart:
        return self._chart_of(self._links.person(own_id), self._left_out)

    def _chart_of(self, person: Person, skipped: Counter[str]) -> Chart:
        assemble = partial(assembly_of, person, self._sources, skipped, self._concept_map)
        if kept := self._keeper(person):
            return KeptChart(kept.reader(person.id), assemble, skipped, self._concept_map).chart()
        return assemble().chart()

    def _keeper(self, person: Person) -> "KeptTables | None":
        """The store that keeps her chart, unless another source has a bearing on it."""
        if not any(source.kept for source in self._sources):
            return None
        holders = [source for source in self._sources if any(one in source.people(one) for one in person.ids)]
        kept = holders[0].kept if len(holders) == 1 else None
        return kept if kept and self._affected.isdisjoint(person.ids) and kept.has(person) else None

    @cached_property
    def _affected(self) -> set[str]:
        files = [source for source in self._sources if isinstance(source, Memory)]
        return {one for source in self._sources if source.kept for own in files for one in source.kept.affected_by(own)}
