"""A store: many patients' resources in one DuckDB file."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import duckdb
import orjson

from fhirqa.errors import DataError
from fhirqa.records.fhir.bundles import DELETION
from fhirqa.records.fhir.entries import DOCUMENT, NOTE_TYPES, TYPES_READ, Entry
from fhirqa.records.fhir.layout import LAYOUTS, strings
from fhirqa.records.fhir.removals import Held
from fhirqa.records.fhir.source import Found, Missing, Source, names_for
from fhirqa.records.model.chart import Extent, Gap
from fhirqa.records.store.kept_tables import KeptTables, is_current

FORMAT_VERSION = 2  # format 1 is the same without the schema `kept`
# Resources stay in the order of their files, in groups that share a type, an origin and a subject. A patient's groups
# are found first, and DuckDB then skips the row groups that have none of them, so no index or sorting is needed.
SCHEMA = f"""
CREATE TABLE fhirqa AS SELECT {FORMAT_VERSION} AS format_version;
CREATE TABLE groups (grp BIGINT, delivery INTEGER, origin TEXT, base TEXT, type TEXT, subject TEXT, patient TEXT);
CREATE TABLE resources (grp BIGINT, id TEXT, url TEXT, updated TEXT, json TEXT USING COMPRESSION zstd);
CREATE TABLE names (name TEXT, grp BIGINT, id TEXT);
CREATE TABLE gaps (origin TEXT, patient TEXT, type TEXT, what TEXT, reason TEXT, extent TEXT);
"""
ROWS_AT_A_TIME = 16_384
# The oldest storage version with zstd, so that a newer DuckDB does not make files that an older one cannot read.
FILE_OPTIONS = f"STORAGE_VERSION 'v1.3.0', ROW_GROUP_SIZE {ROWS_AT_A_TIME}"
_PATIENTS_CACHED = 256
SETTINGS: dict[str, Any] = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}


def check_format(database: duckdb.DuckDBPyConnection, path: Path) -> None:
    try:
        (version,) = database.execute("SELECT max(format_version) FROM fhirqa").fetchall()[0]
    except duckdb.CatalogException:
        raise DataError(f"{path}: a DuckDB file, but not a store made by `qa load`") from None
    if version not in (1, FORMAT_VERSION):
        raise DataError(f"{path}: store format {version}, and this release reads {FORMAT_VERSION}; upgrade fhirqa")


@contextmanager
def reporting(path: Path, doing: str) -> Iterator[None]:
    try:
        yield
    except (duckdb.Error, OSError) as error:
        cause = getattr(error, "strerror", None) or str(error).partition("\n")[0]
        raise DataError(f"{path}: the store cannot be {doing} ({cause})") from None


def sql_text(path: Path) -> str:
    return "'" + str(path.resolve()).replace("'", "''") + "'"


def attach(path: Path, options: str, **settings: Any) -> duckdb.DuckDBPyConnection:
    """Each connection has a database of its own, as DuckDB's shared one would outlive a new load of the file."""
    database = duckdb.connect(config=SETTINGS | settings)
    database.execute(f"SET enable_progress_bar = false; ATTACH {sql_text(path)} AS store ({options}); USE store")
    return database


def entries_in(
    database: duckdb.DuckDBPyConnection, groups: str, parameters: list[Any], ids: list[str] | None = None
) -> list[Entry]:
    """The resources of the groups that meet an SQL condition."""
    query = f"SELECT grp, type, subject, origin, delivery FROM groups WHERE {groups}"
    chosen = {row[0]: row[1:] for row in database.execute(query, parameters).fetchall()}
    if not chosen:
        return []
    query = f"SELECT grp, id, url, json, updated FROM resources WHERE grp IN ({','.join(map(str, chosen))})"
    rows = database.execute(f"{query} AND id IN (SELECT unnest(?))", [ids]) if ids else database.execute(query)
    entries = []
    for group, own_id, url, json, stamp in rows.fetchall():
        kind, subject, origin, delivery = chosen[group]
        entries.append(Entry(kind, own_id, url, subject, origin, json, delivery, stamp=stamp))
    return entries


class Store(Source):
    path: Path

    def __init__(self, path: Path, database: duckdb.DuckDBPyConnection | None = None) -> None:
        """`database` is that of a load, which has the file open."""
        self.path, self.skipped = path, Counter()
        self._copies = lru_cache(_PATIENTS_CACHED)(self._read_copies)
        with reporting(path, "opened"):
            self._database = database or attach(path, "READ_ONLY", temp_directory="")
            check_format(self._database, path)
            self.kept = KeptTables(self.cursor) if is_current(self._database) else None

    @contextmanager
    def cursor(self) -> Iterator[duckdb.DuckDBPyConnection]:
        with reporting(self.path, "read"), self._database.cursor() as cursor:
            yield cursor.execute("USE store")

    def people(self, who: str | None = None) -> dict[str, list[Entry]]:
        if who and "_everyone" not in vars(self) and (copies := self._copies(who)):
            return {who: copies}
        return {who: self._everyone[who]} if who in self._everyone else self._everyone

    def _read_copies(self, own_id: str) -> list[Entry]:
        with self.cursor() as cursor:
            return entries_in(cursor, "type = 'Patient' AND patient = ?", [own_id])

    @cached_property
    def _everyone(self) -> dict[str, list[Entry]]:
        query = "SELECT DISTINCT patient FROM groups WHERE patient <> '' AND list_contains(?, type)"
        with self.cursor() as cursor:
            rows = cursor.execute(query, [[*LAYOUTS, DOCUMENT]]).fetchall()
            people: dict[str, list[Entry]] = {own_id: [] for (own_id,) in rows}
            for entry in entries_in(cursor, "type = 'Patient'", []):
                people.setdefault(entry.id, []).append(entry)
        return people

    @cached_property
    def _counts(self) -> dict[str, int]:
        query = """SELECT patient, count(DISTINCT (type, id)) FILTER (type <> ?) FROM resources JOIN groups USING (grp)
            WHERE patient <> '' AND list_contains(?, type) GROUP BY patient"""
        with self.cursor() as cursor:
            return dict(cursor.execute(query, [DOCUMENT, [*LAYOUTS, DOCUMENT]]).fetchall())

    def _patients_with(self, text: str) -> list[Entry]:
        query = """SELECT DISTINCT id FROM resources
            WHERE grp IN (SELECT grp FROM groups WHERE type = 'Patient') AND contains(json, ?)"""
        with self.cursor() as cursor:
            ids = [row[0] for row in cursor.execute(query, [text]).fetchall()]
            return entries_in(cursor, "type = 'Patient' AND patient IN (SELECT unnest(?))", [ids]) if ids else []

    def identified(self, value: str) -> set[str]:
        found = self._patients_with(f'"value":{orjson.dumps(value).decode()}')
        return {entry.id for entry in found if value in strings(entry.load(), "identifier.value")}

    def linking(self) -> list[Entry]:
        return self._patients_with('"link"')

    def deletions(self) -> list[Entry]:
        return self._deletions

    @cached_property
    def _deletions(self) -> list[Entry]:
        with self.cursor() as cursor:
            return entries_in(cursor, "type = ?", [DELETION])

    def refiled(self, patient: str, entries: list[Entry]) -> list[Held]:
        # With no delivery, as a store's loads and the files beside it come in no order.
        query = """SELECT type, id, url, subject, origin, json, 0, false, updated, patient
            FROM resources JOIN groups USING (grp) WHERE id IN (SELECT unnest(?)) AND patient NOT IN ('', ?)"""
        if not (ids := sorted({entry.id for entry in entries if entry.stamp})):
            return []
        with self.cursor() as cursor:
            return [(Entry(*row[:-1]), row[-1]) for row in cursor.execute(query, [ids, patient]).fetchall()]

    def record_count(self, patient: str) -> int:
        return self._counts.get(patient, 0)

    def records(self, patient: str, types: set[str]) -> Found:
        wanted = types if DOCUMENT in types else TYPES_READ - NOTE_TYPES - {"Patient"}
        with self.cursor() as cursor:
            entries = entries_in(cursor, "patient = ? AND list_contains(?, type)", [patient, sorted(wanted)])
            query = "SELECT type, what, reason, extent FROM gaps WHERE patient = ? ORDER BY extent = 'part'"
            gaps = cursor.execute(query, [patient]).fetchall()
        return Found(
            entries,
            {name: Gap(what, reason, Extent(extent)) for name, what, reason, extent in gaps},
            is_everything=DOCUMENT not in types,
        )

    def referenced(self, patient: str, missing: Missing) -> Found:
        return Found(self.named(names_for(missing)))

    def named(self, names: set[str]) -> list[Entry]:
        """The resources of no one patient that go by these names."""
        with self.cursor() as cursor:
            query = "SELECT DISTINCT grp, id FROM names WHERE name IN (SELECT unnest(?))"
            rows = cursor.execute(query, [sorted(names)]).fetchall()
            groups, ids = sorted({group for group, _ in rows}), sorted({own_id for _, own_id in rows})
            return entries_in(cursor, "list_contains(?, grp)", [groups], ids) if rows else []
