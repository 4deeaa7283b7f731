"""Everything that a server's searches will give, for a store."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice

from fhirqa.errors import DataError, ServerError
from fhirqa.records.fhir.assembly import Assembly
from fhirqa.records.fhir.entries import DOCUMENT, SUPPORTING, Entry
from fhirqa.records.fhir.layout import LAYOUTS
from fhirqa.records.model.chart import Extent, Patient
from fhirqa.records.server.searches import SUPPRESSED
from fhirqa.records.server.source import Server
from fhirqa.records.store.writer import GapRow

_ATTACHING = (DOCUMENT, "DiagnosticReport")
_ATTACHING_AT_A_TIME = 200


def export(server: Server, gaps: list[GapRow]) -> Iterator[Entry]:
    """Adds to `gaps` what the server withholds for good. A failure that may pass ends the load."""
    return with_binaries(server, _resources(server, gaps))


def with_binaries(server: Server, entries: Iterator[Entry]) -> Iterator[Entry]:
    while chunk := list(islice(entries, _ATTACHING_AT_A_TIME)):
        yield from chunk
        # Binaries cannot be searched for.
        yield from server.binaries(entry for entry in chunk if entry.type in _ATTACHING)


def _resources(server: Server, gaps: list[GapRow]) -> Iterator[Entry]:
    people = server.people()
    yield from (entry for copies in people.values() for entry in copies)
    refused, suppressed = set[str](), set[str]()
    yield from _of_everyone(server, refused, suppressed)
    yield from _of_each(server, people, refused, suppressed, gaps)


def _of_everyone(server: Server, refused: set[str], suppressed: set[str]) -> Iterator[Entry]:
    """One search for each type. Adds the types that are refused, and those of which some may be withheld."""
    for name in (*LAYOUTS, *sorted(SUPPORTING), DOCUMENT):
        try:
            for entry in server.search_with_warnings(name) if server.may_have(name) else ():
                if entry.type == name:
                    yield entry
                elif name not in SUPPORTING:
                    suppressed.add(name)
        except ServerError as error:
            if name not in SUPPORTING and (error.may_pass or not error.status):
                raise DataError(f"{server.url}: {name} could not be read: {error}") from None
            refused.add(name)


def _of_each(
    server: Server, people: dict[str, list[Entry]], refused: set[str], suppressed: set[str], gaps: list[GapRow]
) -> Iterator[Entry]:
    """Many servers search only within one patient, and give drugs and places only by id."""
    shared: set[str] = set()
    for patient, copies in people.items():
        assembly = Assembly(Patient(patient), copies, [server], Counter())
        # Only reading the records shows which references they need.
        assembly.read(set(LAYOUTS) if refused & SUPPORTING else refused & LAYOUTS.keys())
        documents = server.records(patient, refused & {DOCUMENT})
        yield from documents.entries
        gaps += [
            (server.url, patient, name, name, SUPPRESSED, Extent.WITHHELD.value)
            for name in sorted(suppressed - refused)
        ]
        for name, gap in (*assembly.gaps, *documents.gaps.items()):
            if gap.may_pass and gap.extent is not Extent.DETAILS:
                raise DataError(f"{server.url}: {gap.what} could not be read: {gap.reason}")
            gaps.append((server.url, patient, name, gap.what, gap.reason, gap.extent.value))
        for entry in assembly.entries:
            if entry.type in refused and entry.reference not in shared:
                shared.update([] if entry.subject else [entry.reference])
                yield entry
