"""Whether the files that a Bulk manifest lists are in the data. They are often renamed, so their content tells."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from pathlib import PurePath

from fhirqa.records.fhir.bundles import DELETION, PAGE
from fhirqa.records.fhir.entries import Entry
from fhirqa.records.fhir.files import Resource

Tally = Iterable[tuple[int, str, str, int]]  # how many resources of each delivery, origin and type


def shortfalls(pages: Mapping[Entry, Resource], tally: Tally) -> Iterator[tuple[Entry, str]]:
    """The notices of listed files that are not all there, each with its reason."""
    listings = {entry: page for entry, page in pages.items() if "listed" in page}
    if not listings:
        return
    in_files: Counter[tuple[int, str, str]] = Counter()
    for delivery, origin, name, count in (row for row in tally if row[2] != PAGE):
        in_files[delivery, origin.partition(", line ")[0], name] += count
    counts = {(delivery, PurePath(file), name): count for (delivery, file, name), count in in_files.items()}
    for entry, page in listings.items():
        # A store may get the missing file later, but another export's files do not stand in for it.
        others = {one.delivery for one in listings} - {entry.delivery}
        first = entry.delivery if any(key[0] == entry.delivery for key in counts) else 0
        keys = [key for key in counts if key[0] >= first and not (first and key[0] in others)]
        folders = ([key for key in keys if folder in key[1].parents] for folder in PurePath(entry.origin).parents)
        held = [counts[key] for key in next(filter(None, folders), keys) if key[2] == page["listed"]]
        # A long manifest comes in pages.
        alike = {one.id: own for one, own in listings.items() if _export(one, own) == _export(entry, page)}
        sizes = [size for own in alike.values() for size in own["counts"]]
        what = "deletions" if page["listed"] == DELETION else page["listed"]
        if None in sizes and len(held) < len(sizes):
            yield entry, f"the export's manifest lists a file of {what}, which is not in the data"
        elif sum(held) < (total := sum(filter(None, sizes))):
            yield entry, f"the export's manifest counts {total:,} in its files of {what}; the data has {sum(held):,}"


def _export(entry: Entry, page: Resource) -> tuple[object, ...]:
    return entry.delivery, PurePath(entry.origin).parent, page["listed"]
