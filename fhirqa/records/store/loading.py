"""Loads files and servers into a store.

A load works on a copy, which takes the store's place only when it is whole. So a load that fails or is killed changes
nothing, and questions can be asked meanwhile.
"""

import os
import shutil
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import chain
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from weakref import finalize

from duckdb import DuckDBPyConnection

from fhirqa.errors import UsageError
from fhirqa.files.writing import locked
from fhirqa.records.fhir.entries import Entry, entries_of
from fhirqa.records.fhir.files import is_store, read_source
from fhirqa.records.fhir.source import Progress, Source
from fhirqa.records.kept import Derivation
from fhirqa.records.server.credentials import Credentials
from fhirqa.records.sources import Location, sort_out
from fhirqa.records.store.exports import bookmark_of, save_bookmark
from fhirqa.records.store.keeping import Keeper
from fhirqa.records.store.source import FILE_OPTIONS, SCHEMA, Store, attach, check_format, reporting
from fhirqa.records.store.writer import GapRow, Writer

_MEMORY = "1GB"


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
    derivations: Sequence[Derivation] = (),
    jobs: int | None = None,
    chart_progress: Callable[[int, int], None] = lambda *_: None,
) -> LoadReport:
    """Make or update the store `out`. With no locations, only what it keeps is brought up to date with this release.

    `progress` is told how many resources have been read so far; then `chart_progress` how many charts are assembled,
    and of how many, by `jobs` processes or one for each core. `files_from` is another origin from which the files of a
    server's Bulk export may be fetched.
    """
    store = Path(out).resolve()
    if store.exists() and not is_store(store) and (store.is_dir() or store.stat().st_size):
        raise UsageError(f"{out} exists and is not a store; name a new file")
    files, others = sort_out(locations, credentials)
    if not (locations or is_store(store)) or any(isinstance(source, Store) for source in others):
        raise UsageError("name the FHIR files, folders or servers to load; one store is not loaded into another")
    if jobs is not None and jobs < 1:
        raise UsageError("--jobs is a number of processes from 1 up")
    return Load(validate, files_from, derivations, jobs, progress, chart_progress).run(files, others, store)


@dataclass(frozen=True)
class Load:
    """The options of `load_store`."""

    validate: bool = False
    files_from: str = ""
    derivations: Sequence[Derivation] = ()
    jobs: int | None = None
    progress: Callable[[int], None] = lambda _: None
    chart_progress: Callable[[int, int], None] = lambda *_: None
    keeps_charts: bool = True  # False: for a new store whose charts are each read once

    def run(self, files: Sequence[Path], servers: Sequence[Source], store: Path) -> LoadReport:
        with reporting(store, "written, and is as it was"), _working_copy(store) as copy:
            is_new, spill = not copy.exists(), str(copy.with_name("spill"))
            with attach(copy, FILE_OPTIONS, memory_limit=_MEMORY, temp_directory=spill) as database:
                database.execute(SCHEMA) if is_new else check_format(database, store)
                keeper = Keeper(database, store, copy.parent) if self.keeps_charts else None
                report = self._deliver(files, servers, database, copy.parent)
                if keeper:
                    keeper.update(self.derivations, self.jobs, self.chart_progress)
                database.execute("CHECKPOINT store")  # closing would do it too, and keep quiet about a full disk
        return report

    def _deliver(
        self, files: Sequence[Path], servers: Sequence[Source], database: DuckDBPyConnection, folder: Path
    ) -> LoadReport:
        report, gaps, writer = LoadReport(), list[GapRow](), Writer(database)
        entries: Iterable[Entry] = chain(
            entries_of(one for path in files for one in read_source(path, report.skipped)),
            *(_served(server, database, folder, gaps, report, self.files_from) for server in servers),
        )
        if self.validate:
            from fhirqa.records.fhir.validation import validated

            entries = validated(entries, report.invalid, report.invalid_examples)
        if files or servers:
            report.read = writer.append(entries, self.progress)
            report.replaced = writer.settle(gaps)
        report.resources, report.patients, report.skipped["record that belongs to no patient"] = writer.totals()
        report.unread.update(f"{what}: {reason}" for _, _, _, what, reason, _ in (*gaps, *writer.partial))
        report.skipped = +report.skipped
        return report


def snapshot(server: Source, progress: Progress) -> Store:
    """A server's records as of now, in a private store that lasts as long as the object does."""
    folder = TemporaryDirectory(prefix="fhirqa-", ignore_cleanup_errors=True)
    load = Load(
        progress=lambda done: progress("Resources", done, None),
        chart_progress=lambda done, total: progress("Charts", done, total),
    )
    try:
        report = load.run([], [server], path := Path(folder.name, "snapshot.duckdb"))
        store = Store(path)
    finally:
        folder.cleanup()  # the open file stays readable, and is gone however the process ends
    finalize(store, folder.cleanup)  # where an open file cannot be deleted
    store.skipped.update(report.skipped)
    return store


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
