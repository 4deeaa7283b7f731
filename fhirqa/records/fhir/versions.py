"""Which of several copies of a resource is the one to believe."""

from collections import Counter, defaultdict
from typing import Any

from fhirqa.records.fhir.datatypes import statuses
from fhirqa.records.fhir.entries import Entry
from fhirqa.records.fhir.files import Resource
from fhirqa.records.fhir.layout import TABLE, layout_of, strings
from fhirqa.records.model.time import Moment


def _content(resource: Resource) -> Resource:
    return {key: value for key, value in resource.items() if key not in ("meta", "text")}


def version_of(resource: Resource) -> tuple[float, float]:
    try:
        updated = Moment.parse("".join(strings(resource, "meta.lastUpdated"))).instant
    except ValueError:
        updated = float("-inf")
    version = "".join(strings(resource, "meta.versionId"))
    return updated, float(version) if version.isdecimal() else 0


def _stage(resource: Resource) -> tuple[bool, bool, bool]:
    """Whether it is retracted, over or revised, and past its early statuses."""
    layout = layout_of(resource)
    if not layout:
        return False, False, False
    own, early = set(statuses(resource, layout)), set(TABLE["stages"]["early"])
    over = not own.isdisjoint(layout["ended"] + TABLE["stages"]["revised"])
    return not (own - early).isdisjoint(layout["void"]), over, own.isdisjoint(early)


def newest(copies: list[Entry]) -> Entry:
    """The last version of a resource. Without a version to go by, its status says which came later."""

    def recency(entry: Entry) -> tuple[Any, ...]:
        resource = entry.load()
        return version_of(resource), _stage(resource), entry.json

    return copies[0] if len(copies) == 1 else max(copies, key=recency)


def without_duplicates(entries: list[Entry], skipped: Counter[str]) -> list[Entry]:
    copies: dict[tuple[str, str], list[Entry]] = defaultdict(list)
    for entry in entries:
        copies[entry.type, entry.id].append(entry)
    skipped["duplicate or older version of a resource"] += len(entries) - len(copies)
    return [newest(versions) for versions in copies.values()]


def undisputed(copies: list[Entry]) -> Entry | None:
    """The last version, unless another differs from it: Medication/1 of one export need not be that of another."""
    latest = newest(copies)
    chosen, rivals = latest.load(), (entry.load() for entry in copies if entry.json != latest.json)
    is_disputed = any(version_of(one) == version_of(chosen) and _content(one) != _content(chosen) for one in rivals)
    return None if is_disputed else latest
