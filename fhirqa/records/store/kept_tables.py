"""The tables in which a store keeps what was assembled from its resources."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from contextlib import AbstractContextManager
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

import duckdb

from fhirqa.package_data import code_digest
from fhirqa.records.fhir.links import Person
from fhirqa.records.fhir.source import Memory
from fhirqa.records.kept import ReadParts
from fhirqa.records.shards import Shard

# `people` has no shard for one whose chart could not be assembled. `names` are those by which a person's records
# looked for shared resources, found or not. The schema is dropped whole when its stamp is not this release's.
SCHEMA = """
CREATE SCHEMA kept;
CREATE TABLE kept.whole (stamp TEXT, topics BLOB);
CREATE TABLE kept.people (patient TEXT, ids TEXT[], successor TEXT, shard BIGINT);
CREATE TABLE kept.parts (patient TEXT, part TEXT, data BLOB);
CREATE TABLE kept.names (patient TEXT, name TEXT);
CREATE TABLE kept.shards (shard BIGINT, members BLOB, topics BLOB);
CREATE TABLE kept.tiles (shard BIGINT, topic BIGINT, data BLOB);
"""
_FHIR = sorted(path.stem for path in Path(__file__).parents[1].glob("fhir/*.py"))
_MAKERS = (
    *(f"records/fhir/{name}.py" for name in _FHIR if name not in ("concept_maps", "validation", "xml")),
    *(f"records/data/{name}.toml" for name in ("resources", "systems", "units")),
    *(f"records/model/{name}.py" for name in ("chart", "concept", "hospital", "pressures", "quantity", "time")),
    *(f"records/{name}.py" for name in ("census", "kept", "packing", "shards")),
    *(f"records/store/{name}.py" for name in ("batches", "keeping", "kept_tables")),
)


@cache
def stamp() -> str:
    """Of the code and the rules that make what is kept."""
    return code_digest(*_MAKERS)


def is_current(database: duckdb.DuckDBPyConnection) -> bool:
    try:
        return database.execute("SELECT stamp FROM kept.whole").fetchall() == [(stamp(),)]
    except duckdb.CatalogException:  # format 1
        return False


def _all_of(parts: dict[str, bytes], _: Collection[str]) -> dict[str, bytes]:
    return parts


class KeptTables:
    def __init__(self, cursor: Callable[[], AbstractContextManager[duckdb.DuckDBPyConnection]]) -> None:
        self._cursor = cursor

    def _rows(self, query: str, *parameters: object) -> list[Any]:
        with self._cursor() as cursor:
            return cursor.execute(query, parameters).fetchall()

    def _people(self, condition: str, *parameters: object) -> dict[Person, int | None]:
        rows = self._rows(f"SELECT ids, successor, shard FROM kept.people WHERE {condition}", *parameters)
        return {Person(tuple(ids), successor): shard for ids, successor, shard in rows}

    @cached_property
    def people(self) -> dict[Person, int | None]:
        """Each with her shard."""
        return self._people("true")

    def has(self, person: Person) -> bool:
        people = self.people if "people" in vars(self) else self._people("patient = ?", person.id)
        return people.get(person) is not None

    def reader(self, patient: str) -> ReadParts:
        def read(parts: Collection[str]) -> dict[str, bytes]:
            query = f"SELECT part, data FROM kept.parts WHERE patient = ? AND part IN ({','.join('?' * len(parts))})"
            return dict(self._rows(query, patient, *parts))

        return read

    def of(self, people: Collection[Person]) -> dict[Person, ReadParts]:
        """A reader for each of these whose chart is kept. They are fetched together, so should be neighbours by id."""
        ids = sorted(person.id for person in people)
        between = "patient BETWEEN ? AND ?", *ids[:1], *ids[-1:]
        parts: dict[str, dict[str, bytes]] = defaultdict(dict)
        for patient, part, data in self._rows(f"FROM kept.parts WHERE {between[0]}", *between[1:]):
            parts[patient][part] = data
        kept = (person for person, shard in self._people(*between).items() if shard is not None)
        return {person: partial(_all_of, parts[person.id]) for person in kept}

    def everyones(self, part: str) -> dict[str, bytes]:
        return dict(self._rows("SELECT patient, data FROM kept.parts WHERE part = ?", part))

    def lacking(self, part: str) -> set[str]:
        query = "SELECT patient FROM kept.people EXCEPT SELECT patient FROM kept.parts WHERE part = ?"
        return {patient for (patient,) in self._rows(query, part)}

    def affected_by(self, files: Memory) -> set[str]:
        """The ids of those whose charts these files may change, though they hold no record of theirs."""
        deleted = """SELECT DISTINCT patient FROM resources JOIN groups USING (grp)
            WHERE type || '/' || id IN (SELECT unnest(?))"""
        referring = "SELECT DISTINCT patient FROM kept.names WHERE name IN (SELECT unnest(?))"
        asked = (deleted, files.deleted_references()), (referring, files.shared_names())
        found = {patient for query, names in asked if names for (patient,) in self._rows(query, names)}
        return found | files.patients_with_gaps()

    def topics(self) -> bytes:
        return bytes(self._rows("SELECT topics FROM kept.whole")[0][0])

    def shards(self) -> dict[int, Shard]:
        return {
            number: Shard(members, partial(self._topics_of, number), partial(self._tiles_of, number))
            for number, members in self._rows("SELECT shard, members FROM kept.shards")
        }

    def _topics_of(self, shard: int) -> bytes:
        return bytes(self._rows("SELECT topics FROM kept.shards WHERE shard = ?", shard)[0][0])

    def _tiles_of(self, shard: int, keys: Iterable[int]) -> dict[int, bytes]:
        listed = ",".join(map(str, keys))
        query = f"SELECT topic, data FROM kept.tiles WHERE shard = {shard} AND topic IN (SELECT unnest([{listed}]))"
        return dict(self._rows(query))
