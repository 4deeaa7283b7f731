"""Some people's resources, copied from stores into a work file and sorted, so that a batch is read in one sweep.

In a store they lie in the order of their files, where each batch might have to search them all.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any

import duckdb

from fhirqa.records.fhir.entries import DOCUMENT, NOTE_TYPES, TYPES_READ, Entry, Index
from fhirqa.records.fhir.links import Person
from fhirqa.records.fhir.source import Found, Missing, Source, names_for
from fhirqa.records.model.chart import Extent, Gap
from fhirqa.records.store.rows import insert

_ROWS_FETCHED = 2048
# Each query searches all the shared rows, and reading them costs about ten queries.
_QUERIES_BY_NAME, _SHARED_READ_WHOLE = 10, 50_000
_ENTRY = "type, id, url, subject, origin, json, delivery, false AS is_contained, updated"
_ENTRY_TYPES = """type TEXT, id TEXT, url TEXT, subject TEXT, origin TEXT, json TEXT USING COMPRESSION zstd,
    delivery INT, is_contained BOOLEAN, updated TEXT"""
_TABLES = f"""
CREATE TABLE members (batch BIGINT, number BIGINT, patient TEXT, successor TEXT, is_copied BIGINT);
CREATE TABLE rows (batch BIGINT, number BIGINT, source INT, patient TEXT, {_ENTRY_TYPES});
CREATE TABLE lacks (batch BIGINT, source INT, patient TEXT, type TEXT, what TEXT, reason TEXT, extent TEXT);
CREATE TABLE shared (source INT, name TEXT, place BIGINT, {_ENTRY_TYPES});
"""
# A Binary names no patient, so it is filed with those whose attachments may mean it, in their own file first.
_COPY = f"""
CREATE OR REPLACE TEMP VIEW held AS
    SELECT r.rowid AS place, * FROM {{store}}.resources AS r JOIN {{store}}.groups USING (grp);
CREATE OR REPLACE TEMP TABLE copied AS SELECT batch, number, patient FROM members WHERE is_copied = 1;
CREATE OR REPLACE TEMP TABLE binaries AS
    SELECT DISTINCT grp, id, origin, unnest([id, regexp_extract(url, '[^/:]+$')]) AS key
    FROM held WHERE type = 'Binary';
CREATE OR REPLACE TEMP TABLE links AS
    SELECT DISTINCT patient, origin, regexp_extract(link, '([^/:]+?)(/_history/.*)?$', 1) AS key FROM (
        SELECT patient, origin, unnest(regexp_extract_all(json, '"url":"([^"]+)"', 1)) AS link
        FROM held JOIN copied USING (patient) WHERE type IN ('{DOCUMENT}', 'DiagnosticReport')
    );
INSERT INTO rows SELECT batch, number, {{source}}, patient, {_ENTRY} FROM (
    FROM held WHERE list_contains({sorted(TYPES_READ)}, type)
    UNION ALL SELECT held.* REPLACE (attached.patient AS patient) FROM held JOIN (
        SELECT patient, grp, id FROM links JOIN binaries USING (key, origin)
        UNION SELECT patient, grp, id
        FROM (FROM links ANTI JOIN binaries USING (key, origin)) JOIN binaries USING (key)
    ) AS attached USING (grp, id)
) JOIN copied USING (patient) ORDER BY number, place;
INSERT INTO lacks SELECT batch, {{source}}, patient, type, what, reason, extent
    FROM {{store}}.gaps AS g JOIN copied USING (patient) ORDER BY batch, extent = 'part', g.rowid;
INSERT INTO shared SELECT {{source}}, name, place, {_ENTRY}
    FROM (SELECT DISTINCT * FROM {{store}}.names) JOIN held USING (grp, id) WHERE type <> 'Binary' ORDER BY name
"""


def sort_into(
    work: duckdb.DuckDBPyConnection, stores: Sequence[str], people: Iterable[tuple[int, Person, bool]]
) -> None:
    """Each person comes with her batch, and whether to copy her resources.

    `stores` are attached under these names, and `work` with `FILE_OPTIONS`.
    """
    work.execute(_TABLES)
    rows = [
        (batch, number, one, person.successor, int(is_copied))
        for number, (batch, person, is_copied) in enumerate(people)
        for one in person.ids
    ]
    insert(work, "members", rows)
    for source, store in enumerate(stores if any(row[-1] for row in rows) else ()):
        work.execute(_COPY.replace("{store}", store).replace("{source}", str(source)))


def _members(work: duckdb.DuckDBPyConnection, batch: int) -> Iterator[tuple[int, Person, bool]]:
    for number, own in groupby(work.execute("FROM members WHERE batch = ?", [batch]).fetchall(), itemgetter(1)):
        _, _, ids, successors, is_copied = zip(*own, strict=True)
        yield number, Person(ids, successors[0]), bool(is_copied[0])


def members_of(work: duckdb.DuckDBPyConnection, batch: int) -> list[Person]:
    return [person for _, person, _ in _members(work, batch)]


def read_batch(work: duckdb.DuckDBPyConnection, batch: int, stores: int) -> Iterator[tuple[Person, list["Copied"]]]:
    """Each person with a source for each store or, if her resources were not copied, with none."""
    shared = [_Shared(work, source) for source in range(stores)]
    gaps: list[dict[str, dict[str, Gap]]] = [defaultdict(dict) for _ in range(stores)]
    for _, source, patient, name, what, reason, extent in work.execute(
        "FROM lacks WHERE batch = ?", [batch]
    ).fetchall():
        gaps[source][patient][name] = Gap(what, reason, Extent(extent))
    rows = [groupby(_rows(work, batch, source), itemgetter(0)) for source in range(stores)]
    heads = [next(own, (-1, iter(()))) for own in rows]
    for number, person, is_copied in _members(work, batch):
        sources = [Copied(shared[source], gaps[source]) for source in range(stores) if is_copied]
        for source, (whose, entries) in enumerate(heads):
            if whose == number:
                sources[source].add((patient, Entry(*row)) for _, patient, *row in entries)
                heads[source] = next(rows[source], (-1, iter(())))
        yield person, sources


def _rows(work: duckdb.DuckDBPyConnection, batch: int, source: int) -> Iterator[Any]:
    ((name,),) = work.execute("SELECT current_database()").fetchall()
    with work.cursor() as cursor:  # of its own, as other queries come between its rows
        cursor.execute(f"SELECT * EXCLUDE (batch, source) FROM {name}.rows WHERE batch = {batch} AND source = {source}")
        while rows := cursor.fetchmany(_ROWS_FETCHED):
            yield from rows


class _Shared:
    """The drugs, places and the like of one store, each read once for a batch."""

    def __init__(self, work: duckdb.DuckDBPyConnection, source: int) -> None:
        self._work, self._source = work, source
        self._by_name: dict[str, dict[int, Entry]] = {}
        self._queries, self.is_whole = 0, False

    def named(self, names: set[str]) -> list[Entry]:
        if unknown := sorted(name for name in names if name not in self._by_name):
            self._by_name |= {name: {} for name in unknown}
            if not self.is_whole:
                self._read(unknown)
        found = {place: entry for name in names for place, entry in self._by_name[name].items()}
        return [found[place] for place in sorted(found)]

    def _read(self, names: list[str]) -> None:
        """These or, once they have been asked for often, all."""
        self._queries += 1
        if self._queries == _QUERIES_BY_NAME:
            self.is_whole = self._work.execute("SELECT count(*) FROM shared").fetchall()[0][0] <= _SHARED_READ_WHOLE
        query = "FROM shared WHERE source = ?" + ("" if self.is_whole else " AND name IN (SELECT unnest(?))")
        rows = self._work.execute(query, [self._source] if self.is_whole else [self._source, names]).fetchall()
        for _, name, place, *row in rows:
            self._by_name.setdefault(name, {}).setdefault(place, Entry(*row))


class Copied(Source):
    """One person's resources in one store. `asked` gains the names by which shared resources are looked for."""

    def __init__(self, shared: _Shared, gaps: dict[str, dict[str, Gap]]) -> None:
        self.skipped, self.asked = Counter(), set[str]()
        self._shared, self._gaps = shared, gaps
        self._people: dict[str, list[Entry]] = {}
        self._records: dict[tuple[str, bool], list[Entry]] = defaultdict(list)
        self._binaries = Index()

    @property
    def is_in_memory(self) -> bool:
        return self._shared.is_whole

    def add(self, entries: Iterable[tuple[str, Entry]]) -> None:
        for patient, entry in entries:
            copies = self._people.setdefault(patient, [])
            if entry.type == "Binary":
                self._binaries.add([entry])
            else:
                (copies if entry.type == "Patient" else self._records[patient, entry.type in NOTE_TYPES]).append(entry)

    def people(self, who: str | None = None) -> dict[str, list[Entry]]:
        return self._people

    def records(self, patient: str, types: set[str]) -> Found:
        is_notes = DOCUMENT in types
        return Found(self._records[patient, is_notes], self._gaps.get(patient, {}), is_everything=not is_notes)

    def referenced(self, patient: str, missing: Missing) -> Found:
        self.asked |= (names := names_for(missing))
        binaries = dict.fromkeys(entry for name in sorted(names) for entry in self._binaries.named(name))
        others = {name for name in names if "Binary/" not in name and not self._binaries.named(name)}
        return Found([*binaries, *self._shared.named(others)])
