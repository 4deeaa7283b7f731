"""Whether the files that a Bulk manifest lists are in the data. They are often renamed, so their content tells."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import PurePath
from typing import NamedTuple

from fhirqa.records.fhir.bundles import DELETION, PAGE
from fhirqa.records.fhir.entries import Entry
from fhirqa.records.fhir.files import Resource

Tally = Iterable[tuple[int, str, str, int]]  # how many resources of each delivery, origin and type


class _File(NamedTuple):
    delivery: int
    path: PurePath
    type: str


def shortfalls(pages: Mapping[Entry, Resource], tally: Tally) -> Iterator[tuple[Entry, str]]:
    """The notices of listed files that are not all there, each with its reason."""
    listings = {entry: page for entry, page in pages.items() if "listed" in page}
    if not listings:
        return
    counts, exports = _counts_by_file(tally), {one.delivery for one in listings}
    for entry, page in listings.items():
        held = [counts[file] for file in _files_for(entry, counts, exports) if file.type == page["listed"]]
        sizes = _listed_sizes(entry, listings)
        what = "deletions" if page["listed"] == DELETION else page["listed"]
        if None in sizes and len(held) < len(sizes):
            yield entry, f"the export's manifest lists a file of {what}, which is not in the data"
        elif sum(held) < (total := sum(filter(None, sizes))):
            yield entry, f"the export's manifest counts {total:,} in its files of {what}; the data has {sum(held):,}"


def _counts_by_file(tally: Tally) -> dict[_File, int]:
    counts: Counter[tuple[int, str, str]] = Counter()
    for delivery, origin, name, count in (row for row in tally if row[2] != PAGE):
        counts[delivery, origin.partition(", line ")[0], name] += count
    return {_File(delivery, PurePath(file), name): count for (delivery, file, name), count in counts.items()}


def _files_for(notice: Entry, files: Collection[_File], exports: set[int]) -> list[_File]:
    """Those that a manifest may mean: in the nearest folder around it that has any."""
    # A store may get the missing file later, but another export's files do not stand in for it.
    others = exports - {notice.delivery}
    first = notice.delivery if any(one.delivery == notice.delivery for one in files) else 0
    own = [one for one in files if one.delivery >= first and not (first and one.delivery in others)]
    folders = ([one for one in own if folder in one.path.parents] for folder in PurePath(notice.origin).parents)
    return next(filter(None, folders), own)


def _listed_sizes(notice: Entry, listings: Mapping[Entry, Resource]) -> list[int | None]:
    """Of each of the export's files of this type, where it is given. A long manifest comes in pages."""
    export = _export(notice, listings[notice])
    pages = {entry.id: page for entry, page in listings.items() if _export(entry, page) == export}
    return [size for page in pages.values() for size in page["counts"]]


def _export(entry: Entry, page: Resource) -> tuple[object, ...]:
    return entry.delivery, PurePath(entry.origin).parent, page["listed"]
