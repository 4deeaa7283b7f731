"""Patient resources that `Patient.link` shows to be one person."""

from collections import defaultdict
from collections.abc import Callable

from fhirqa.records.fhir.entries import RESTFUL, Entry, Index, target_of
from fhirqa.records.fhir.layout import strings, walk
from fhirqa.records.fhir.source import Found, Missing, Source
from fhirqa.records.fhir.versions import newest

_TO_A_SUCCESSOR = {"replaced-by", "replace", "refer"}  # "replace" is DSTU2's spelling


class Links:
    """`copies` gives those of the Patient with an id. `linking` lists those who link to others, where that is known."""

    def __init__(
        self, linking: list[Entry], copies: Callable[[str], list[Entry]], everyone: Callable[[], Index]
    ) -> None:
        self._copies, self._everyone = copies, everyone
        self._others: dict[str, set[str]] = defaultdict(set)
        self._replaced: set[str] = set()
        self._seen: set[str] = set()
        for own_id in {entry.id for entry in linking}:
            self._follow(own_id)

    def ids_of(self, own_id: str, is_listed: bool = False) -> list[str]:
        """All the person's ids, the one in use first. `is_listed`: no server is to be asked for more."""
        found, pending = set(), [own_id]
        while pending:
            found.add(one := pending.pop())
            if not is_listed:
                self._follow(one)
            pending += self._others.get(one, set()) - found
        if len(found) == 1:
            return [own_id]
        return sorted(found, key=lambda one: (not self._copies(one), one in self._replaced, one))

    def missing_successor(self, own_id: str) -> str:
        """The id that replaces this one, where its Patient is not in the data."""
        later = (one for one in self.ids_of(own_id) if one not in self._replaced and not self._copies(one))
        return next(later, "") if own_id in self._replaced else ""

    def _follow(self, own_id: str) -> None:
        if own_id in self._seen or not (copies := self._copies(own_id)):
            return
        self._seen.add(own_id)
        entry = newest(copies)
        for link in walk(entry.load(), ["link"]):
            kind = "".join(strings(link, "type"))
            for other in filter(None, (self._id_of(target_of(node), entry) for node in walk(link, ["other"]))):
                # Some systems link a mother and her newborn with `seealso`.
                births = {day for one in (*copies, *self._copies(other)) for day in strings(one.load(), "birthDate")}
                if kind == "seealso" and len(births) > 1:
                    continue
                self._others[own_id].add(other)
                self._others[other].add(own_id)
                self._replaced |= {own_id} if kind in _TO_A_SUCCESSOR else {other} if kind == "replaces" else set()

    def _id_of(self, target: str, source: Entry) -> str:
        restful = RESTFUL.fullmatch(target)
        if restful and restful[2] != "Patient":
            return ""
        if restful and restful[1] in (None, source.base, source.origin):
            return restful[3]
        found = self._everyone().find(target, source) if target else []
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
