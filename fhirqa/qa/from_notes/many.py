"""Puts the criteria of a question about a population to each patient's notes."""

from collections.abc import Callable, Mapping
from datetime import datetime
from functools import cache, cached_property, lru_cache
from typing import TYPE_CHECKING

from fhirqa.grammar.tree import Form
from fhirqa.normalizer.vocabulary.sources import VocabularySources
from fhirqa.qa.from_notes.keeping import ECHO, NARRATED, keys_derivation, packed_keys
from fhirqa.records.dataset import Dataset
from fhirqa.records.model.chart import Patient

if TYPE_CHECKING:
    from fhirqa.qa.from_notes.claims import Claim
    from fhirqa.qa.from_notes.rulings import NoteReader


class EveryonesNotes:
    """The keys of each patient's notes tell whose need be read. A store keeps them; others' are worked out once."""

    def __init__(self, data: Dataset, sources: VocabularySources) -> None:
        self._data, self._sources = data.at_hand, sources
        self._keys: Callable[[str], bytes] = cache(self._keys_of)

    @cached_property
    def _kept(self) -> dict[str, bytes]:
        return self._data.derived(keys_derivation(self._sources))

    def _keys_of(self, patient: str) -> bytes:
        kept = self._kept.get(patient)
        return packed_keys(self._data.chart_by_id(patient), self._sources) if kept is None else kept

    def has_any(self, patient: Patient) -> bool:
        return bool(self._keys(patient.id))

    def may_name(self, patient: Patient, claims: Mapping[Form, "Claim"]) -> bool:
        if not (packed := self._keys(patient.id)):
            return False
        for claim in claims.values():
            sought = claim.inquiry.sought(self._sources)
            spellings = _spellings(sought.keys, claim.is_of_notes)
            if sought.may_be_in(frozenset(map(spellings.__getitem__, spellings.keys() & packed.split(b"\n")))):
                return True
        return False

    def reader(self, patient: Patient, now: datetime) -> "NoteReader":
        from fhirqa.qa.from_notes.index import index_of
        from fhirqa.qa.from_notes.rulings import NoteReader

        chart = self._data.chart_by_id(patient.id)
        return NoteReader(index_of(chart, self._sources), chart.notes_on(NARRATED).notes, now, patient.is_in_us)


@lru_cache(maxsize=64)
def _spellings(keys: frozenset[str], with_echoes: bool) -> dict[bytes, str]:
    return {f"{mark}{key}".encode(): key for key in keys for mark in ("", *[ECHO] * with_echoes)}
