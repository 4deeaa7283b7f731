"""Every patient's events and notes, in numbered batches that any process can read at a steady cost."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import duckdb
import orjson

from fhirqa.errors import UsageError
from fhirqa.files.writing import write_text
from fhirqa.records.dataset import Dataset
from fhirqa.records.fhir.assembly import Assembly
from fhirqa.records.fhir.charts import assembly_of
from fhirqa.records.fhir.concept_maps import ConceptMap
from fhirqa.records.fhir.entries import DOCUMENT
from fhirqa.records.fhir.files import is_store
from fhirqa.records.kept import KeptChart
from fhirqa.records.model.chart import Chart
from fhirqa.records.omop import source as omop
from fhirqa.records.server.credentials import Credentials
from fhirqa.records.sources import sort_out
from fhirqa.records.store.batches import members_of, read_batch, sort_into
from fhirqa.records.store.loading import Load
from fhirqa.records.store.source import FILE_OPTIONS, Store, attach, reporting, sql_text

_MEMORY = "1GB"
_BATCH_SIZES = 16, 200  # patients: enough to be worth a process, and few enough to lose little to a kill
_BATCHES_WANTED = 32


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
        if self.stores:
            yield from (read() for _, read in self.readers(batch, skipped, concept_map))
        else:
            with self._opened() as database:
                yield from omop.charts(database, batch, skipped, concept_map)

    def readers(
        self, batch: int, skipped: Counter[str], concept_map: ConceptMap | None = None
    ) -> Iterator[tuple[str, Callable[[], Chart]]]:
        """Of FHIR data: each id with a function that gives its chart, so that one may fail and the rest be read."""
        with self._opened() as database:
            people = members_of(database, batch)
            stores = [Store(Path(store)) for store in self.stores]
            keepers = [store.kept.of(people) for store in stores if store.kept]
            for person, copied in read_batch(database, batch, len(stores)):
                assemble = partial(assembly_of, person, copied or stores, skipped, concept_map)
                read = None if copied else next((own[person] for own in keepers if person in own), None)
                make = partial(KeptChart, read, assemble, skipped, concept_map) if read else assemble
                yield person.id, partial(_chart_from, make)

    @contextmanager
    def _opened(self) -> Iterator[duckdb.DuckDBPyConnection]:
        path = Path(self.path)
        with reporting(path, "read"):
            # It stays open as long as a chart may need it.
            yield attach(path, "READ_ONLY", threads=1, temp_directory="")


def _chart_from(make: Callable[[], KeptChart | Assembly]) -> Chart:
    return make().chart()


def gather(
    locations: Sequence[str],
    folder: Path,
    credentials: Credentials | None = None,
    progress: Callable[[int], None] = lambda _: None,
    only: frozenset[str] | None = None,
) -> Population:
    """Sorts FHIR or OMOP data by patient into an empty folder. With no locations, the demo patients.

    `only` has the ids of those who are wanted, in FHIR data.
    """
    path, skipped, unread = folder / "population.duckdb", Counter[str](), Counter[str]()
    tables = [Path(one) for one in locations if omop.is_omop(Path(one))]
    if tables and len(locations) > 1:
        raise UsageError(f"{tables[0]} holds OMOP tables, whose ids are its own; give it as the only --data")
    stores = [] if tables else as_stores(locations, folder, credentials, progress, skipped, keeps_charts=False)
    settings = {"memory_limit": _MEMORY, "temp_directory": str(folder / "spill"), "preserve_insertion_order": True}
    with reporting(path, "written"), attach(path, FILE_OPTIONS, **settings) as database:
        count = (
            _sort_omop(database, tables[0], skipped, unread) if tables else _sort_stores(database, stores, unread, only)
        )
        database.execute("CHECKPOINT store")
    batches = -(-count // _batch_size(count))
    return Population(str(path), list(map(str, stores)), count, batches, dict(+skipped), dict(+unread))


def _batch_size(patients: int) -> int:
    return min(max(patients // _BATCHES_WANTED, _BATCH_SIZES[0]), _BATCH_SIZES[1])


def _sort_omop(database: duckdb.DuckDBPyConnection, folder: Path, skipped: Counter[str], unread: Counter[str]) -> int:
    everyone = omop.load(database, folder, skipped, unread)
    database.execute(f"CREATE TEMP TABLE everyone AS SELECT DISTINCT patient FROM ({everyone}) WHERE patient <> ''")
    (count,) = database.execute("SELECT count(*) FROM everyone").fetchall()[0]
    database.execute(f"""CREATE TABLE people AS
        SELECT patient, (row_number() OVER (ORDER BY patient) - 1) // {_batch_size(count)} AS batch
        FROM everyone ORDER BY batch""")
    omop.sort(database)
    return int(count)


def as_stores(
    locations: Sequence[str],
    folder: Path,
    credentials: Credentials | None,
    progress: Callable[[int], None],
    skipped: Counter[str],
    keeps_charts: bool = True,
) -> list[Path]:
    stores = list(dict.fromkeys(Path(one).resolve() for one in locations if is_store(Path(one))))
    others = [one for one in locations if not is_store(Path(one))]
    if not locations:
        from fhirqa.records.demo import demo_resources

        write_text(folder / "demo.json", orjson.dumps(demo_resources()).decode())
        others = [str(folder / "demo.json")]
    if others:
        stores.append(folder / "loaded.duckdb")
        load = Load(progress=progress, keeps_charts=keeps_charts)
        skipped.update(load.run(*sort_out(tuple(others), credentials), stores[-1]).skipped)
    return stores


def _sort_stores(
    database: duckdb.DuckDBPyConnection, paths: list[Path], unread: Counter[str], only: frozenset[str] | None
) -> int:
    """Only the resources of those whose charts are not kept are copied."""
    names = [f"s{number}" for number in range(len(paths))]
    for name, path in zip(names, paths, strict=True):
        database.execute(f"ATTACH {sql_text(path)} AS {name} (READ_ONLY)")
        query = f"SELECT count(*) FROM {name}.resources JOIN {name}.groups USING (grp) WHERE type = ? AND patient = ''"
        unread["document that belongs to no patient"] += database.execute(query, [DOCUMENT]).fetchall()[0][0]
    people = Dataset(*map(Store, paths)).kept_people()
    people = {one: is_kept for one, is_kept in people.items() if only is None or one.id in only}
    size = _batch_size(len(people))
    sort_into(database, names, ((n // size, one, not is_kept) for n, (one, is_kept) in enumerate(people.items())))
    return len(people)
