"""Patient resources that `Patient.link` shows to be one person."""

from collections import defaultdict
from functools import cached_property
from typing import NamedTuple
from urllib.parse import unquote

from fhirqa.records.fhir.entries import BY_IDENTIFIER, RESTFUL, Entry, Index, target_of
from fhirqa.records.fhir.layout import strings, walk
from fhirqa.records.fhir.source import Found, Missing, Source
from fhirqa.records.fhir.versions import newest

_TO_A_SUCCESSOR = {"replaced-by", "replace", "refer"}  # "replace" is DSTU2's spelling


class Person(NamedTuple):
    ids: tuple[str, ...]  # the one in use first
    successor: str = ""  # the reference to the Patient who replaces her, where that is not in the data

    @property
    def id(self) -> str:
        return self.ids[0]


class Links:
    """Files and stores list their links. A server's are followed as its Patients are met."""

    def __init__(self, sources: list[Source]) -> None:
        self._sources = sources
        self._lost: dict[str, str] = {}  # the references to successors that lead nowhere
        self._others: dict[str, set[str]] = defaultdict(set)
        self._replaced: set[str] = set()
        self._seen: set[str] = set()
        self.add([entry for source in sources for entry in source.linking()])

    def add(self, linking: list[Entry]) -> None:
        for own_id in {entry.id for entry in linking}:
            self._follow(own_id)

    def _copies(self, own_id: str) -> list[Entry]:
        return [entry for source in self._sources for entry in source.people(own_id).get(own_id, ())]

    @cached_property
    def _listed(self) -> Index:
        people = (source.people() for source in self._sources if source.can_list)
        return Index(entry for own in people for copies in own.values() for entry in copies)

    def ids_of(self, own_id: str, is_listed: bool = False) -> list[str]:
        """All the person's ids, the one in use first. `is_listed`: no server is to be asked for more."""
        found, pending = set(), [own_id]
        while pending:
            found.add(one := pending.pop())
            if not is_listed:
                for other in (one, *(own for source in self._sources for own in source.linked_to(one))):
                    self._follow(other)
            pending += self._others.get(one, set()) - found
        if len(found) == 1:
            return [own_id]
        return sorted(found, key=lambda one: (not self._copies(one), one in self._replaced, one))

    def person(self, own_id: str) -> Person:
        ids = self.ids_of(own_id)
        return Person(tuple(ids), self._missing_successor(ids[0]))

    def _missing_successor(self, own_id: str) -> str:
        if lost := next((self._lost[one] for one in self.ids_of(own_id) if one in self._lost), ""):
            return lost
        later = (f"Patient/{one}" for one in self.ids_of(own_id) if one not in self._replaced and not self._copies(one))
        return next(later, "") if own_id in self._replaced else ""

    def _follow(self, own_id: str) -> None:
        if own_id in self._seen or not (copies := self._copies(own_id)):
            return
        entry = newest(copies)
        for link in walk(entry.load(), ["link"]):
            kind = "".join(strings(link, "type"))
            for target in filter(None, map(target_of, walk(link, ["other"]))):
                if not (other := self._id_of(target, entry)):
                    if kind in _TO_A_SUCCESSOR and "RelatedPerson" not in target:
                        self._lost[own_id] = target
                    continue
                # Some systems link a mother and her newborn with `seealso`.
                births = {day for one in (*copies, *self._copies(other)) for day in strings(one.load(), "birthDate")}
                if kind == "seealso" and len(births) > 1:
                    continue
                self._others[own_id].add(other)
                self._others[other].add(own_id)
                self._replaced |= {own_id} if kind in _TO_A_SUCCESSOR else {other} if kind == "replaces" else set()
        self._seen.add(own_id)  # last, or another thread would go on without these links

    def _id_of(self, target: str, source: Entry) -> str:
        restful = RESTFUL.fullmatch(target)
        if restful and restful[2] != "Patient":
            return ""
        if restful and restful[1] in (None, source.base, source.origin):
            return restful[3]
        found = self._listed.find(target, source)
        if conditional := BY_IDENTIFIER.fullmatch(unquote(target)):
            served = (own for one in self._sources if not one.can_list for own in one.identified(conditional[3]))
            found = found or Index(entry for own in served for entry in self._copies(own)).find(target, source)
        # The same id on another server is someone else.
        ids = {one.id for one in found if not restful or restful[1] in (one.base, one.origin)}
        return ids.pop() if len(ids) == 1 else ""


class UnderId(Source):
    """A source's records of a patient under another of her ids."""

    def __init__(self, source: Source, own_id: str) -> None:
        self._source, self._id, self.skipped = source, own_id, source.skipped

    def people(self, who: str | None = None) -> dict[str, list[Entry]]:
        return self._source.people(who)

    def records(self, patient: str, types: set[str]) -> Found:
        return self._source.records(self._id, types)

    def referenced(self, patient: str, missing: Missing) -> Found:
        return self._source.referenced(self._id, missing)
