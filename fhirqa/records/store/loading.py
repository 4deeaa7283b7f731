"""Loads files and servers into a store.

A load works on a copy, which takes the store's place only when it is whole. So a load that fails or is killed changes
nothing, and questions can be asked meanwhile.
"""

import os
import shutil
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import chain
from os import PathLike
from pathlib import Path

from duckdb import DuckDBPyConnection

from fhirqa.errors import UsageError
from fhirqa.files.writing import locked
from fhirqa.records.fhir.entries import Entry, entries_of
from fhirqa.records.fhir.files import is_store, read_source
from fhirqa.records.fhir.source import Source
from fhirqa.records.server.credentials import Credentials
from fhirqa.records.sources import Location, sort_out
from fhirqa.records.store.exports import bookmark_of, save_bookmark
from fhirqa.records.store.source import SCHEMA, Store, attach, check_format, reporting
from fhirqa.records.store.writer import ROWS_AT_A_TIME, GapRow, Writer

_MEMORY = "1GB"
# The oldest storage version with zstd, so that a newer DuckDB does not make files that an older one cannot read.
_FILE_OPTIONS = f"STORAGE_VERSION 'v1.3.0', ROW_GROUP_SIZE {ROWS_AT_A_TIME}"


@dataclass
class LoadReport:
    read: int = 0
    replaced: int = 0
    resources: int = 0  # in the store now
    patients: int = 0
    skipped: Counter[str] = field(default_factory=Counter)
    unread: Counter[str] = field(default_factory=Counter)  # what a server withheld, with the number of patients
    invalid: Counter[str] = field(default_factory=Counter)  # by problem; these are loaded all the same
    invalid_examples: dict[str, str] = field(default_factory=dict)


def load_store(
    *locations: Location,
    out: str | PathLike[str],
    validate: bool = False,
    credentials: Credentials | None = None,
    progress: Callable[[int], None] = lambda _: None,
    files_from: str = "",
) -> LoadReport:
    """Make or update the store `out`. `progress` is told how many resources have been read so far.

    `files_from` is another origin from which the files of a server's Bulk export may be fetched.
    """
    store, report = Path(out).resolve(), LoadReport()
    if store.exists() and not is_store(store) and (store.is_dir() or store.stat().st_size):
        raise UsageError(f"{out} exists and is not a store; name a new file")
    files, others = sort_out(locations, credentials)
    if not locations or any(isinstance(source, Store) for source in others):
        raise UsageError("name the FHIR files, folders or servers to load; one store is not loaded into another")
    gaps: list[GapRow] = []
    entries: Iterable[Entry] = entries_of(one for path in files for one in read_source(path, report.skipped))
    with reporting(store, "written, and is as it was"), _working_copy(store) as copy:
        is_new = not copy.exists()
        with attach(copy, _FILE_OPTIONS, memory_limit=_MEMORY, temp_directory=str(copy.with_name("spill"))) as database:
            database.execute(SCHEMA) if is_new else check_format(database, store)
            writer = Writer(database)
            served = (_served(server, database, copy.parent, gaps, report, files_from) for server in others)
            entries = chain(entries, *served)
            if validate:
                from fhirqa.records.fhir.validation import validated

                entries = validated(entries, report.invalid, report.invalid_examples)
            report.read = writer.append(entries, progress)
            report.replaced = writer.settle(gaps)
            report.resources, report.patients, report.skipped["record that belongs to no patient"] = writer.totals()
            database.execute("CHECKPOINT store")  # closing would do it too, and keep quiet about a full disk
    report.unread.update(f"{what}: {reason}" for _, _, _, what, reason, _ in (*gaps, *writer.partial))
    report.skipped = +report.skipped
    return report


def _served(
    server: Source,
    database: DuckDBPyConnection,
    folder: Path,
    gaps: list[GapRow],
    report: LoadReport,
    files_from: str,
) -> Iterator[Entry]:
    from fhirqa.records.server.bulk_load import BulkLoad
    from fhirqa.records.server.export import export
    from fhirqa.records.server.source import Server

    assert isinstance(server, Server)
    if not server.export_path:
        yield from export(server, gaps)
        return
    if files_from:
        server.client.allow(files_from)
    with database.cursor() as cursor:  # the writer's thread is using the connection
        bookmark = bookmark_of(cursor.execute("USE store"), server.url + server.export_path)
        yield from BulkLoad(server, bookmark, folder, gaps, report.skipped).entries()
        save_bookmark(cursor, bookmark)


@contextmanager
def _working_copy(store: Path) -> Iterator[Path]:
    folder = store.with_name(f".{store.name}.loading")
    with locked(store, patience=0):
        shutil.rmtree(folder, ignore_errors=True)  # left by a load that was killed
        folder.mkdir(mode=0o700)
        try:
            copy = folder / "copy.duckdb"
            if is_store(store):
                shutil.copyfile(store, copy)
            yield copy
            copy.chmod(0o600)
            with copy.open("rb+") as file:
                os.fsync(file.fileno())
            copy.replace(store)
        finally:
            shutil.rmtree(folder, ignore_errors=True)
