"""Brings what a store keeps up to date with its resources, assembling only the charts that a load may have changed."""

from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, nullcontext, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import duckdb
import orjson

from fhirqa.files.workers import workers
from fhirqa.records.dataset import Dataset
from fhirqa.records.fhir.assembly import Assembly
from fhirqa.records.fhir.charts import assembly_of
from fhirqa.records.fhir.links import Person
from fhirqa.records.kept import Derivation, KeptChart, parts_of
from fhirqa.records.model.chart import EVERY_KIND, Chart, Section
from fhirqa.records.shards import RECORDS_IN_A_SHARD, PackedShard, merged_topics, pack_shard
from fhirqa.records.sharing import shared_out
from fhirqa.records.store.batches import Copied, read_batch, sort_into
from fhirqa.records.store.kept_tables import SCHEMA, KeptTables, is_current, stamp
from fhirqa.records.store.rows import insert
from fhirqa.records.store.source import FILE_OPTIONS, FORMAT_VERSION, Store, attach, sql_text

# A group only ever loses resources or gains its patient, so these show all that a load changes.
_GROUPS = "SELECT grp, patient, count(*) FROM resources JOIN groups USING (grp) GROUP BY ALL"
_BEFORE = f"""
CREATE TEMP TABLE groups_before AS {_GROUPS};
CREATE TEMP TABLE gaps_before AS FROM gaps;
CREATE TEMP TABLE names_before AS SELECT name, grp FROM names
"""
_CHANGED = f"""
WITH groups_now AS ({_GROUPS}),
changed AS ((FROM groups_before EXCEPT FROM groups_now) UNION (FROM groups_now EXCEPT FROM groups_before))
SELECT patient FROM changed
UNION SELECT patient FROM ((FROM gaps_before EXCEPT FROM gaps) UNION (FROM gaps EXCEPT FROM gaps_before))
UNION SELECT patient FROM kept.names WHERE name IN (
    SELECT name FROM (FROM names_before UNION ALL SELECT name, grp FROM names) SEMI JOIN changed USING (grp)
)
"""
_SIZES = "SELECT patient, count(*) FROM resources JOIN groups USING (grp) GROUP BY patient"
_SHARDS_LEFT_SMALL = 8  # beyond that, those that small loads have made are joined


@dataclass
class _Made:
    """The rows that one batch adds."""

    people: list[tuple[Person, bool]] = field(default_factory=list)  # with whether her chart is kept
    parts: list[tuple[str, str, bytes]] = field(default_factory=list)
    names: list[tuple[str, str]] = field(default_factory=list)
    skipped: Counter[str] = field(default_factory=Counter)
    shard: PackedShard = field(init=False)


class Keeper:
    """Made before a load changes the store. `folder` is private."""

    def __init__(self, database: duckdb.DuckDBPyConnection, path: Path, folder: Path) -> None:
        self._database, self._path, self._work = database, path, folder / "work.duckdb"
        self._was_current = is_current(database)
        database.execute(_BEFORE if self._was_current else f"DROP SCHEMA IF EXISTS kept CASCADE; {SCHEMA}")

    def update(self, derivations: Sequence[Derivation], jobs: int | None, progress: Callable[[int, int], None]) -> None:
        """`progress` is told how many charts are done, and how many there are to do."""
        database, tables = self._database, KeptTables(lambda: nullcontext(self._database))
        everyone = Dataset(Store(self._path, database)).persons
        changed = {row[0] for row in database.execute(_CHANGED).fetchall()} if self._was_current else set()
        valid = {one for one in everyone if tables.people.get(one) is not None and changed.isdisjoint(one.ids)}
        counts = dict(database.execute(_SIZES).fetchall())
        sizes = {person: sum(counts.get(one, 0) for one in person.ids) for person in everyone}
        lacking = set[str]().union(*(tables.lacking(one.part) for one in derivations))
        standing = _standing(tables.people, {one: sizes[one] for one in valid if one.id not in lacking})
        due = {one: sizes[one] for one in everyone if one not in valid or tables.people[one] not in standing}
        self._forget(valid, standing, derivations)
        if batches := shared_out(due, jobs):
            with closing(self._made(batches, valid, derivations, jobs)) as made:
                self._write_all(made, len(due), progress)
        topics = merged_topics(shard.topics() for shard in tables.shards().values())
        database.execute(f"UPDATE fhirqa SET format_version = {FORMAT_VERSION}; DELETE FROM kept.whole")
        insert(database, "kept.whole", [(stamp(), topics)])

    def _forget(self, valid: set[Person], standing: set[int], derivations: Sequence[Derivation]) -> None:
        database = self._database
        if not self._was_current:
            return
        if not valid:  # this frees the space at once
            database.execute(f"DROP SCHEMA kept CASCADE; {SCHEMA}")
            return
        database.execute("CREATE TEMP TABLE valid (patient TEXT)")
        insert(database, "valid", [(one.id,) for one in valid])
        for table in ("parts", "names"):
            database.execute(f"DELETE FROM kept.{table} WHERE patient NOT IN (FROM valid)")
        for table in ("people", "shards", "tiles"):
            query = f"DELETE FROM kept.{table} WHERE shard IS NULL OR shard NOT IN (SELECT unnest(?::BIGINT[]))"
            database.execute(query, [sorted(standing)])
        for one in derivations:
            query = "DELETE FROM kept.parts WHERE starts_with(part, ?) AND part <> ?"
            database.execute(query, [one.part.removesuffix(one.stamp), one.part])

    def _made(
        self, batches: list[list[Person]], valid: set[Person], derivations: Sequence[Derivation], jobs: int | None
    ) -> Generator[_Made, None, None]:
        """Other processes cannot open a file that is being written, so a work file gets all that they need."""
        is_small = len(batches) == 1
        place = "':memory:'" if is_small else sql_text(self._work)
        database = self._database.execute(f"ATTACH {place} AS work ({FILE_OPTIONS}); USE work")
        sort_into(database, ["store"], ((n, one, one not in valid) for n, own in enumerate(batches) for one in own))
        database.execute("""CREATE SCHEMA kept;
            CREATE TABLE kept.parts AS FROM store.kept.parts SEMI JOIN members USING (patient) ORDER BY patient""")
        made = [_make_batch(database, derivations, 0)] if is_small else []
        database.execute("USE store; CHECKPOINT work; DETACH work")
        with workers(len(batches), jobs, None) as run:
            yield from made or run(partial(_make_from_file, self._work, derivations), range(len(batches)))

    def _write_all(self, batches: Iterable[_Made], people: int, progress: Callable[[int, int], None]) -> None:
        ((first,),) = self._database.execute("SELECT coalesce(max(shard), 0) + 1 FROM kept.shards").fetchall()
        progress(done := 0, people)
        for shard, made in enumerate(batches, first):
            self._write(shard, made)
            progress(done := done + len(made.people), people)

    def _write(self, shard: int, made: _Made) -> None:
        database = self._database
        people = [(one.id, one.ids, one.successor, shard if is_kept else None) for one, is_kept in made.people]
        database.execute(
            """INSERT INTO kept.people SELECT own ->> 0, (own -> 1)::TEXT[], own ->> 2, (own ->> 3)::BIGINT
            FROM unnest(?::JSON::JSON[]) AS rows(own)""",
            [orjson.dumps(people).decode()],
        )
        insert(database, "kept.parts", made.parts)
        insert(database, "kept.names", made.names)
        insert(database, "kept.shards", [(shard, made.shard.members, made.shard.topics)])
        insert(database, "kept.tiles", [(shard, *tile) for tile in made.shard.tiles.items()])


def _standing(shards: Mapping[Person, int | None], sound: Mapping[Person, int]) -> set[int]:
    """The shards that need not be made again. `sound` has the size of each chart that is kept as it should be."""
    sizes = Counter[int]()
    broken = {shard for person, shard in shards.items() if person not in sound}
    for person, shard in shards.items():
        if shard is not None and shard not in broken:
            sizes[shard] += sound[person]
    small = {shard for shard, size in sizes.items() if size < RECORDS_IN_A_SHARD // 16}
    return sizes.keys() - (small if len(small) > _SHARDS_LEFT_SMALL else set())


def _make_from_file(work: Path, derivations: Sequence[Derivation], batch: int) -> _Made:
    with attach(work, "READ_ONLY", threads=1, temp_directory="") as database:
        return _make_batch(database, derivations, batch)


def _make_batch(work: duckdb.DuckDBPyConnection, derivations: Sequence[Derivation], batch: int) -> _Made:
    made = _Made()
    charts = _charts(read_batch(work, batch, 1), KeptTables(lambda: nullcontext(work)), made)
    made.shard = pack_shard((_with_derived(chart, derivations, made) for chart in charts), made.skipped)
    return made


def _charts(people: Iterable[tuple[Person, list[Copied]]], tables: KeptTables, made: _Made) -> Iterator[Chart]:
    for person, sources in people:
        chart = None
        if not sources:
            chart = KeptChart(tables.reader(person.id), _no_resources, made.skipped).chart()
        else:
            # No chart may stop a load. This one is read from its resources, where a question will meet the same fault.
            with suppress(Exception):
                chart = _assembled(person, sources[0], made)
        made.people.append((person, chart is not None))
        yield from [chart] if chart else []


def _no_resources() -> Assembly:
    raise LookupError("a derivation is made from a chart's events and notes, and not from its resources")


def _assembled(person: Person, source: Copied, made: _Made) -> Chart:
    skipped = Counter[str]()
    assembly = assembly_of(person, [source], skipped)
    made.parts += [(person.id, *part) for part in parts_of(assembly, skipped).items()]
    made.names += [(person.id, name) for name in sorted(source.asked)]
    made.skipped.update(skipped)
    return assembly.chart()


def _with_derived(chart: Chart, derivations: Sequence[Derivation], made: _Made) -> Section:
    missing = (one for one in derivations if chart.derived(one.name, one.stamp) is None)
    made.parts += [(chart.patient.id, one.part, one.make(chart)) for one in missing]
    return chart.section(EVERY_KIND)
