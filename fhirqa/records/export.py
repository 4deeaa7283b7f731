"""Everything that a server will give, for a store."""

from collections import Counter
from collections.abc import Iterator

from fhirqa.errors import DataError, ServerError
from fhirqa.records.assembly import Assembly
from fhirqa.records.chart import Patient
from fhirqa.records.entries import SUPPORTING, Entry
from fhirqa.records.layout import LAYOUTS
from fhirqa.records.server import Server
from fhirqa.records.source import Source
from fhirqa.records.writer import GapRow

_NOTES = ("DocumentReference",)


def export(server: Source, gaps: list[GapRow]) -> Iterator[Entry]:
    """Adds to `gaps` what the server withholds for good. A failure that may pass ends the load."""
    assert isinstance(server, Server)
    people = server.people()
    yield from (entry for copies in people.values() for entry in copies)
    refused = set()
    for name in (*LAYOUTS, *sorted(SUPPORTING), *_NOTES):
        try:
            yield from server.search(name) if server.may_have(name) else ()
        except ServerError as error:
            if error.may_pass or not error.status:
                raise DataError(f"{server.url}: {name} could not be read: {error}") from None
            refused.add(name)
    # Many servers search only within one patient, and give drugs and places only by id.
    shared: set[str] = set()
    for patient, copies in people.items():
        assembly = Assembly(Patient(patient), copies, [server], Counter())
        # Only reading the records shows which references they need.
        assembly.read(set(LAYOUTS) if refused & SUPPORTING else refused & LAYOUTS.keys())
        for name, gap in assembly.gaps:
            if gap.may_pass:
                raise DataError(f"{server.url}: {gap.what} could not be read: {gap.reason}")
            gaps.append((server.url, patient, name, gap.what, gap.reason, gap.extent.value))
        for entry in assembly.entries:
            if entry.type in refused and entry.reference not in shared:
                shared.update([] if entry.subject else [entry.reference])
                yield entry
