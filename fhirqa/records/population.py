"""Every patient's events and notes, in numbered batches that any process can read at a steady cost."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import duckdb
import orjson

from fhirqa.errors import UsageError
from fhirqa.files.writing import write_text
from fhirqa.records.dataset import Dataset
from fhirqa.records.fhir.concept_maps import ConceptMap
from fhirqa.records.fhir.entries import DOCUMENT, TYPES_READ, Entry, Index
from fhirqa.records.fhir.files import is_store
from fhirqa.records.fhir.source import Found, Missing, Source, linking_among, names_for
from fhirqa.records.model.chart import Chart, Extent, Gap
from fhirqa.records.omop import source as omop
from fhirqa.records.server.credentials import Credentials
from fhirqa.records.store.loading import load_store
from fhirqa.records.store.source import Store, attach, reporting, sql_text

_MEMORY = "1GB"
_BATCH_SIZES = 16, 200  # patients: enough to be worth a process, and few enough to lose little to a kill
_BATCHES_WANTED = 32
_COLUMNS = "type, id, url, subject, origin, json, delivery"
# A Binary names no patient, so it is filed with those whose attachments may mean it, in their own file first.
_FHIR_ROWS = f"""
CREATE OR REPLACE TEMP TABLE links AS
    SELECT DISTINCT patient, origin, regexp_extract(link, '([^/:]+?)(/_history/.*)?$', 1) AS key FROM (
        SELECT patient, origin, unnest(regexp_extract_all(json, '"url":"([^"]+)"', 1)) AS link FROM held
        WHERE type IN ('{DOCUMENT}', 'DiagnosticReport') AND patient <> ''
    );
CREATE OR REPLACE TEMP TABLE binaries AS
    SELECT DISTINCT grp, id, origin, unnest([id, regexp_extract(url, '[^/:]+$')]) AS key
    FROM held WHERE type = 'Binary';
CREATE OR REPLACE TEMP TABLE attached AS
    SELECT patient, grp, id FROM links JOIN binaries USING (key, origin)
    UNION SELECT patient, grp, id FROM (FROM links ANTI JOIN binaries USING (key, origin)) JOIN binaries USING (key);
INSERT INTO rows SELECT batch, {{source}}, patient, {_COLUMNS} FROM (
    SELECT patient, {_COLUMNS} FROM held WHERE list_contains({sorted(TYPES_READ)}, type)
    UNION ALL SELECT attached.patient, {_COLUMNS} FROM attached JOIN held USING (grp, id)
) JOIN people USING (patient) ORDER BY batch
"""


@dataclass(frozen=True)
class Population:
    """`skipped` and `unread_notes` count what belongs to no batch."""

    path: str
    stores: list[str]  # none for OMOP
    patients: int
    batches: int
    skipped: dict[str, int]
    unread_notes: dict[str, int]

    def charts(self, batch: int, skipped: Counter[str], concept_map: ConceptMap | None = None) -> Iterator[Chart]:
        """`skipped` is complete once the last chart has been read."""
        path = Path(self.path)
        with reporting(path, "read"), attach(path, "READ_ONLY", threads=1, temp_directory="") as database:
            ids = [row[0] for row in _in_batch(database, "people", batch)]
            if not self.stores:
                yield from omop.charts(database, batch, skipped, concept_map)
                return
            sources = [_Batch(Store(Path(store))) for store in self.stores]
            for _, source, patient, *row in _in_batch(database, "rows", batch):
                sources[source].add(patient, Entry(*row))
            for _, source, patient, name, what, reason, extent in _in_batch(database, "gaps", batch):
                sources[source].gaps[patient][name] = Gap(what, reason, Extent(extent))
        for own_id in sorted(ids):
            data = Dataset(*sources, concept_map=concept_map)
            if (chart := data.chart_by_id(own_id)).patient.id == own_id:  # else it is read under the id in use
                yield chart
            skipped.update(data.skipped - concept_map.skipped if concept_map else data.skipped)


def _in_batch(database: duckdb.DuckDBPyConnection, table: str, batch: int) -> list[omop.Row]:
    return database.execute(f"FROM {table} WHERE batch = ?", [batch]).fetchall()


def gather(
    locations: Sequence[str], folder: Path, credentials: Credentials | None, progress: Callable[[int], None]
) -> Population:
    """Sorts FHIR or OMOP data by patient into an empty folder. With no locations, the demo patients."""
    path, skipped, unread = folder / "population.duckdb", Counter[str](), Counter[str]()
    tables = [Path(one) for one in locations if omop.is_omop(Path(one))]
    if tables and len(locations) > 1:
        raise UsageError(f"{tables[0]} holds OMOP tables, whose ids are its own; give it as the only --data")
    stores = [] if tables else _as_stores(locations, folder, credentials, progress, skipped)
    settings = {"memory_limit": _MEMORY, "temp_directory": str(folder / "spill"), "preserve_insertion_order": True}
    with reporting(path, "written"), attach(path, "READ_WRITE", **settings) as database:
        for number, store in enumerate(stores):
            database.execute(f"ATTACH {sql_text(store)} AS s{number} (READ_ONLY)")
        everyone = " UNION ".join(f"SELECT patient FROM s{number}.groups" for number in range(len(stores)))
        everyone = omop.load(database, tables[0], skipped, unread) if tables else everyone
        database.execute(f"CREATE TEMP TABLE everyone AS SELECT DISTINCT patient FROM ({everyone}) WHERE patient <> ''")
        (count,) = database.execute("SELECT count(*) FROM everyone").fetchall()[0]
        size = min(max(count // _BATCHES_WANTED, _BATCH_SIZES[0]), _BATCH_SIZES[1])
        database.execute(f"""CREATE TABLE people AS
            SELECT patient, (row_number() OVER (ORDER BY patient) - 1) // {size} AS batch
            FROM everyone ORDER BY batch""")
        _keep_together(database, stores)
        omop.sort(database) if tables else _sort_stores(database, len(stores), unread)
        database.execute("CHECKPOINT store")
    return Population(str(path), list(map(str, stores)), count, -(-count // size), dict(+skipped), dict(+unread))


def _keep_together(database: duckdb.DuckDBPyConnection, stores: list[Path]) -> None:
    """The ids of one person go in one batch."""
    for first, *others in Dataset(*map(Store, stores)).linked_ids():
        query = "UPDATE people SET batch = (SELECT batch FROM people WHERE patient = ?) WHERE list_contains(?, patient)"
        database.execute(query, [first, others])


def _as_stores(
    locations: Sequence[str],
    folder: Path,
    credentials: Credentials | None,
    progress: Callable[[int], None],
    skipped: Counter[str],
) -> list[Path]:
    stores = list(dict.fromkeys(Path(one).resolve() for one in locations if is_store(Path(one))))
    others = [one for one in locations if not is_store(Path(one))]
    if not locations:
        from fhirqa.records.demo import demo_resources

        write_text(folder / "demo.json", orjson.dumps(demo_resources()).decode())
        others = [str(folder / "demo.json")]
    if others:
        stores.append(folder / "loaded.duckdb")
        skipped.update(load_store(*others, out=stores[-1], credentials=credentials, progress=progress).skipped)
    return stores


def _sort_stores(database: duckdb.DuckDBPyConnection, count: int, unread: Counter[str]) -> None:
    database.execute("""CREATE TABLE rows (batch BIGINT, source INT, patient TEXT, type TEXT, id TEXT, url TEXT,
        subject TEXT, origin TEXT, json TEXT, delivery INT);
        CREATE TABLE gaps (batch BIGINT, source INT, patient TEXT, type TEXT, what TEXT, reason TEXT, extent TEXT)""")
    for source in range(count):
        database.execute(f"""CREATE OR REPLACE TEMP VIEW held AS
            FROM s{source}.resources JOIN s{source}.groups USING (grp);
            INSERT INTO gaps SELECT batch, {source}, patient, type, what, reason, extent
            FROM s{source}.gaps JOIN people USING (patient) ORDER BY batch""")
        database.execute(_FHIR_ROWS.replace("{source}", str(source)))
        query = "SELECT count(*) FROM held WHERE type = ? AND patient = ''"
        unread["document that belongs to no patient"] += database.execute(query, [DOCUMENT]).fetchall()[0][0]


class _Batch(Source):
    """Some patients of a store, in memory. The store is asked only for the drugs and places that they share."""

    def __init__(self, store: Store) -> None:
        self.skipped, self._store = Counter(), store
        self.gaps: dict[str, dict[str, Gap]] = defaultdict(dict)
        self._people: dict[str, list[Entry]] = {}
        self._records: dict[str, list[Entry]] = defaultdict(list)
        self._binaries: dict[str, Index] = defaultdict(Index)
        self._shared: dict[str, list[Entry]] = {}

    def add(self, patient: str, entry: Entry) -> None:
        copies = self._people.setdefault(patient, [])
        if entry.type == "Binary":
            self._binaries[patient].add([entry])
        else:
            (copies if entry.type == "Patient" else self._records[patient]).append(entry)

    def people(self, who: str | None = None) -> dict[str, list[Entry]]:
        return {who: self._people[who]} if who in self._people else {}

    def linking(self) -> list[Entry]:
        return linking_among(self._people)

    def records(self, patient: str, types: set[str]) -> Found:
        return Found(self._records[patient], self.gaps[patient], is_everything=True)

    def referenced(self, patient: str, missing: Missing) -> Found:
        found, elsewhere = set(), set()
        for one in missing:
            binaries = [entry for name in names_for({one}) for entry in self._binaries[patient].named(name)]
            found.update(binaries)
            if not binaries and not re.search(r"\bBinary/", one[0]):
                elsewhere |= names_for({one})
        if unknown := elsewhere - self._shared.keys():
            index = Index(self._store.named(unknown))
            self._shared |= {name: index.named(name) for name in unknown}
        shared = {
            (one.origin, one.delivery, one.reference, one.json): one for name in elsewhere for one in self._shared[name]
        }
        return Found([*found, *shared.values()])
