"""Which of several copies of a resource is the one to believe."""

from collections import Counter, defaultdict
from functools import lru_cache
from math import isfinite
from typing import Any

import orjson

from fhirqa.records.fhir.datatypes import statuses
from fhirqa.records.fhir.entries import Entry
from fhirqa.records.fhir.files import Resource
from fhirqa.records.fhir.layout import TABLE, layout_of, strings, walk
from fhirqa.records.model.chart import LASTING, Event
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
    if not layout:  # a Patient is later for having died or been merged
        return False, bool(resource.get("deceasedDateTime") or resource.get("deceasedBoolean")), "link" in resource
    own, early = set(statuses(resource, layout)), set(TABLE["stages"]["early"])
    over = not own.isdisjoint(layout["ended"] + TABLE["stages"]["revised"])
    return not (own - early).isdisjoint(layout["void"]), over, own.isdisjoint(early)


@lru_cache(maxsize=4096)
def _version(stamp: str) -> tuple[float, float]:
    updated, _, number = stamp.partition(" ")
    return version_of({"meta": {"lastUpdated": updated, "versionId": number}})


def _comparable(versions: list[tuple[float, float]]) -> list[tuple[float, float]]:
    """A time or a number orders copies only if they all have one."""
    has_times, has_numbers = all(isfinite(time) for time, _ in versions), all(number for _, number in versions)
    return [(time if has_times else 0, number if has_numbers else 0) for time, number in versions]


def is_later(stamp: str, other: str) -> bool:
    first, second = _comparable([_version(stamp), _version(other)])
    return first > second


def _ranks(copies: list[Entry]) -> dict[Entry, tuple[Any, ...]]:
    """Without a version to go by, the status says which came later and, failing that, the order of a store's loads."""
    resources = [entry.load() for entry in copies]
    versions = list(map(version_of, resources))
    return {
        entry: (shared, _stage(resource), own, entry.delivery)
        for entry, resource, shared, own in zip(copies, resources, _comparable(versions), versions, strict=True)
    }


def newest(copies: list[Entry]) -> Entry:
    if len(copies) == 1:
        return copies[0]
    ranks = _ranks(copies)
    return max(copies, key=lambda entry: (ranks[entry], entry.json))


def _are_two_facts(one: Resource, other: Resource) -> bool:
    """Whether copies that no version orders are about different things, or different occasions."""
    layout = layout_of(one)
    if not layout or any({*statuses(own, layout)} & {*TABLE["stages"]["revised"]} for own in (one, other)):
        return False
    paths = [f"{path}.{key}" for path in layout["concept"] for key in ("coding.code", "text", "reference")]
    names = [{name.casefold() for name in strings(own, *paths)} for own in (one, other)]
    times = [strings(own, *layout.get("time", []))[:1] for own in (one, other)]
    is_occasion = layout["kind"] not in LASTING and _stage(one) == _stage(other)
    return (all(names) and names[0].isdisjoint(names[1])) or (is_occasion and all(times) and times[0] != times[1])


def with_rivals(entries: list[Entry], skipped: Counter[str]) -> dict[Entry, list[Entry]]:
    """The last version of each record, with the copies that differ from it and may as well be the last."""
    by_id: dict[tuple[str, str], list[Entry]] = defaultdict(list)
    for entry in entries:
        by_id[entry.type, entry.id].append(entry)
    kept: dict[Entry, list[Entry]] = {}
    for copies in by_id.values():
        while len(copies) > 1:
            ranks = _ranks(copies)
            last = max(copies, key=lambda entry: (ranks[entry], entry.json))
            chosen = last.load()
            unordered = {one: one.load() for one in copies if one.json != last.json and ranks[one][0] == ranks[last][0]}
            copies = [one for one, resource in unordered.items() if _are_two_facts(resource, chosen)]
            kept[last] = [one for one in unordered if one not in copies and ranks[one] == ranks[last]]
        kept |= {entry: [] for entry in copies}
    skipped["duplicate or older version of a resource"] += len(entries) - len(kept)
    return kept


def without_duplicates(entries: list[Entry], skipped: Counter[str]) -> list[Entry]:
    return list(with_rivals(entries, skipped))


def repeats(events: dict[Entry, Event]) -> dict[Entry, Entry]:
    """Records that another states too, each with that other: one business identifier, concept, time and value."""
    alike: dict[object, list[Entry]] = defaultdict(list)
    for entry, event in events.items():
        if '"identifier"' in entry.json:
            for name in event.concept.codes or event.concept.names or ("",):
                alike[name, event.time and event.time.instant, event.value, event.dose].append(entry)
    same: dict[object, dict[Entry, None]] = defaultdict(dict)
    for key, entry in ((key, entry) for key, group in alike.items() if len(group) > 1 for entry in group):
        event, resource = events[entry], entry.load()
        # With no time to tell them apart, two devices of one kind may share an identifier.
        content = None if event.time else orjson.dumps(_content(resource) | {"id": ""}, option=orjson.OPT_SORT_KEYS)
        rest = event.sites, event.relative, tuple(part.value for part in event.parts), content
        for node in walk(resource, ["identifier"]):
            if len(identifier := strings(node, "system", "value")) == 2:
                same[key, rest, *identifier][entry] = None
    found: dict[Entry, Entry] = {}
    for copies in (list(own) for own in same.values() if len(own) > 1):
        ranks = _ranks(copies)
        last = max(copies, key=lambda one: (ranks[one][1:3], one.id, one.json))
        found |= {one: last for one in copies if one is not last}
    return found


def undisputed(copies: list[Entry]) -> Entry | None:
    """The last version, unless another differs from it: Medication/1 of one export need not be that of another."""
    latest = newest(copies)
    chosen, rivals = latest.load(), (entry.load() for entry in copies if entry.json != latest.json)
    is_disputed = any(version_of(one) == version_of(chosen) and _content(one) != _content(chosen) for one in rivals)
    return None if is_disputed else latest
