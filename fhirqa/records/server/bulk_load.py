"""A server's Bulk export as a delivery for a store: all of it at first, and later what has changed."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from fhirqa.errors import DataError, ServerError
from fhirqa.records.fhir.bundles import DELETION, PAGE
from fhirqa.records.fhir.entries import RESTFUL, Entry, entries_of
from fhirqa.records.fhir.files import Resource
from fhirqa.records.fhir.layout import LAYOUTS, strings, walk
from fhirqa.records.model.chart import Extent
from fhirqa.records.server.bulk import Job, exported
from fhirqa.records.server.client import RULES, OtherOriginError
from fhirqa.records.server.export import with_binaries
from fhirqa.records.server.searches import concurrently
from fhirqa.records.server.source import Server
from fhirqa.records.store.exports import Bookmark
from fhirqa.records.store.writer import GapRow

_SECTIONS = "output", "deleted", "error"
_DRUG = re.compile(r'"reference":"(?:[^"]*/)?Medication/')


class BulkLoad:
    """Moves `bookmark` on and adds to `gaps` as the entries are read. `folder` is private."""

    def __init__(
        self, server: Server, bookmark: Bookmark, folder: Path, gaps: list[GapRow], skipped: Counter[str]
    ) -> None:
        self._server, self._bookmark, self._folder, self._gaps, self._skipped = server, bookmark, folder, gaps, skipped
        self._patients: set[str] = set()
        self._drugs: set[str] = set()
        # Each drug that is referred to, with the patients and types of the records that do not name it themselves.
        self._wanted: dict[str, set[tuple[str, str]]] = defaultdict(set)

    def entries(self) -> Iterator[Entry]:
        bookmark = self._bookmark
        try:
            if bookmark.time:
                yield from self._changes()
            # The changes alone are no chart for a patient who has joined the group since.
            if not (bookmark.time and bookmark.is_whole and self._patients <= {*bookmark.patients}):
                with exported(self._server.client, self._server.export_path) as job:
                    bookmark.is_whole = True
                    yield from self._read(job, *_SECTIONS)
                bookmark.patients = sorted(self._patients)
            yield from self._missing_drugs()
        except ServerError as error:
            fix = "; if its files are kept there, give --files-from with that URL" * isinstance(error, OtherOriginError)
            raise DataError(f"{bookmark.url}: the export failed: {error}{fix}") from None

    def _changes(self) -> Iterator[Entry]:
        with ExitStack() as stack:
            try:
                job = stack.enter_context(exported(self._server.client, self._server.export_path, self._bookmark.time))
            except ServerError as error:
                if error.status not in RULES["statuses"]["unknown_parameter"]:
                    raise
                self._bookmark.is_whole = False
                return
            # Where a whole export must follow, it has all but the deletions, and makes up for any error here.
            sections = _SECTIONS if self._bookmark.is_whole else ("deleted",)
            yield from (one for one in self._read(job, *sections) if one.type != PAGE or self._bookmark.is_whole)

    def _read(self, job: Job, *sections: str) -> Iterator[Entry]:
        resources = (one for section in sections for one in job.resources(section, self._folder, self._skipped))
        entries = entries_of((_dated(one, job.time), "", self._server.url) for one in resources)
        for entry in with_binaries(self._server, entries):
            self._note(entry)
            yield entry
        self._bookmark.time = job.time

    def _note(self, entry: Entry) -> None:
        subject = RESTFUL.fullmatch(entry.reference if entry.type == "Patient" else entry.subject)
        patient = subject[3] if subject and subject[2] == "Patient" else ""
        self._patients.update([patient] if patient else [])
        if entry.type == PAGE and "is_filtered" not in entry.load():
            self._bookmark.is_whole = False
        elif entry.type == "Medication":
            self._drugs.add(entry.id)
        elif entry.type in LAYOUTS and _DRUG.search(entry.json):
            for node in walk(entry.load(), ["medicationReference", "medication.reference"]):
                for target in strings(node, "reference"):
                    self._wanted[target].update([] if strings(node, "display") else [(patient, entry.type)])

    def _missing_drugs(self) -> Iterator[Entry]:
        """An export of patients need not hold the Medications that their orders refer to."""

        def fetch(target: str) -> list[Entry]:
            try:
                return self._server.follow(target)
            except ServerError as error:
                if error.may_pass:
                    raise
                gap = "Medication", str(error), Extent.SOME.value
                self._gaps.extend((self._server.url, *holder, *gap) for holder in self._wanted[target])
                if self._wanted[target]:  # only a whole export can show that the gap is closed
                    self._bookmark.is_whole = False
                return []

        missing = [one for one in self._wanted if (found := RESTFUL.fullmatch(one)) and found[3] not in self._drugs]
        return (entry for entries in concurrently(fetch, missing) for entry in entries)


def _dated(resource: Resource, time: str) -> Resource:
    """A deletion with no time of its own must not remove a record that is restored later."""
    if resource["resourceType"] == DELETION:
        resource["meta"]["lastUpdated"] = resource["meta"]["lastUpdated"] or time
    return resource
