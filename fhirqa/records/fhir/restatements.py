"""Results and vaccines that are stated twice, under two ids and with no identifier in common."""

from collections import defaultdict
from pathlib import PurePath

from fhirqa.records.fhir.entries import Entry
from fhirqa.records.fhir.files import Resource
from fhirqa.records.fhir.layout import strings, walk
from fhirqa.records.model.chart import RESULTS, Event, Kind

_NOT_CONTENT = {"id", "meta", "text", "identifier"}
_SAMPLES = ("specimen.reference", "derivedFrom.reference", "device.reference", "focus.reference")


def restated(events: dict[Entry, Event]) -> tuple[list[Entry], dict[Entry, Entry]]:
    """The copies to leave out; and the records that only may be copies, each with its like."""
    copies, lookalikes = [], {}
    for group in _alike(events):
        resources = {entry: entry.load() for entry in sorted(group, key=lambda one: (one.id, one.json))}
        facts: list[list[Entry]] = []
        for entry in resources:
            same = [own for own in facts if all(_are_one(entry, other, events, resources) for other in own)]
            # A file that has it twice may mean two.
            elsewhere = [own for own in same if _file(entry) not in map(_file, own)]
            if elsewhere and _is_exact(events[entry]):
                elsewhere[0].append(entry)
                copies.append(entry)
                continue
            facts.append([entry])
            if elsewhere or (same and _is_exact(events[entry])):
                lookalikes[entry] = (elsewhere or same)[0][0]
    return copies, lookalikes


def _alike(events: dict[Entry, Event]) -> list[list[Entry]]:
    """The groups of records that have one time, value and thing."""
    groups: dict[object, list[Entry]] = defaultdict(list)
    for entry, event in events.items():
        if event.time and not event.time_is_entry and _can_be_matched(event):
            groups[event.time.instant, event.value, event.concept.codes[:1] or event.concept.name].append(entry)
    return [one for one in groups.values() if len(one) > 1]


def _can_be_matched(event: Event) -> bool:
    """It names its thing and, if a result, has a value. Two equal volumes that are drained add up."""
    is_result = event.kind in RESULTS and (event.value is not None or event.parts) and "output" not in event.flags
    return bool((is_result or event.kind is Kind.IMMUNIZATION) and (event.concept.codes or event.concept.names))


def _file(entry: Entry) -> tuple[str, int]:
    return entry.origin, entry.delivery


def _is_exact(event: Event) -> bool:
    """A test may be repeated within a day, and a vaccine is not."""
    assert event.time
    seconds = (event.time.last - event.time.first).total_seconds()
    return seconds <= (24 * 60 * 60 if event.kind is Kind.IMMUNIZATION else 60)


def _are_one(one: Entry, other: Entry, events: dict[Entry, Event], resources: dict[Entry, Resource]) -> bool:
    first, second = resources[one], resources[other]
    # One system's two numbers are two specimens or doses.
    if _said(events[one]) != _said(events[other]) or _systems(first) & _systems(second):
        return False
    if _file(one) == _file(other):
        return all(first.get(key) == second.get(key) for key in {*first, *second} - _NOT_CONTENT)
    # Another export may give the specimen a new id too; the files of one export do not.
    is_one_export = one.delivery == other.delivery and PurePath(one.origin).parent == PurePath(other.origin).parent
    samples = [strings(own, *_SAMPLES) for own in (first, second)]
    return not (is_one_export and all(samples) and samples[0] != samples[1])


def _systems(resource: Resource) -> set[str]:
    return {"".join(strings(node, "system")) for node in walk(resource, ["identifier"]) if strings(node, "value")}


def _said(event: Event) -> tuple[object, ...]:
    parts = sorted((part.concept.name, str(part.value)) for part in event.parts)
    return set(event.concept.codes), event.concept.qualifiers, event.dose, event.spread, event.flags, parts
