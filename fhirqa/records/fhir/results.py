"""What an Observation or a component found: its value, its flags and its normal range."""

from dataclasses import replace
from functools import lru_cache

import orjson

from fhirqa.records.fhir import datatypes, texts
from fhirqa.records.fhir.datatypes import MalformedError, labels
from fhirqa.records.fhir.files import Resource
from fhirqa.records.fhir.layout import TABLE, strings, walk
from fhirqa.records.model.chart import Event
from fhirqa.records.model.pressures import SIDES, is_blood_pressure
from fhirqa.records.model.values import changed

_NO_FLAGS = frozenset[str]()


def flags_of(table: str, found: list[str]) -> frozenset[str]:
    if not found:
        return frozenset()
    return frozenset(flag for flag, marks in TABLE[table].items() if any(mark in marks for mark in found))


def with_result(event: Event, node: Resource, parts: tuple[Event, ...] = ()) -> Event:
    own = datatypes.value(node)
    value = event.value if own is None else own
    flags = _interpreted(orjson.dumps(node["interpretation"])) if "interpretation" in node else _NO_FLAGS
    if isinstance(value, str) and len(value) > 2:
        flags |= flags_of("flags", [value.lower().rstrip(". ")])
    low, high = _normal_range(orjson.dumps(node["referenceRange"])) if "referenceRange" in node else (None, None)
    if own is None and not (flags or low or high or parts):  # most records are no results, and copying one is slow
        return event
    if isinstance(own, str):
        if not parts and (numbers := texts.pressures(own)) and is_blood_pressure(event.concept):
            sides = zip(SIDES, numbers, strict=True)
            value, parts = None, tuple(replace(event, concept=one, value=n, is_component=True) for one, n in sides)
        elif spread := datatypes.spread(node):
            event = replace(event, spread=spread)
            flags |= {"sampled"} if "valueSampledData" in node else set()
    flags = event.flags | flags if flags else event.flags
    return changed(event, value=value, flags=flags, normal_low=low, normal_high=high, parts=parts)


@lru_cache(maxsize=1 << 10)
def _interpreted(text: bytes) -> frozenset[str]:
    return flags_of("flags", labels(_items(text)))


def _items(text: bytes) -> list[object]:
    return walk({"items": orjson.loads(text)}, ["items"])


@lru_cache(maxsize=1 << 12)
def _normal_range(text: bytes) -> texts.Bounds:
    ranges = _items(text)
    # Several ranges are for different ages or purposes, and the record does not say which applies.
    if len(ranges) != 1 or ((kinds := labels(walk(ranges[0], ["type", "meaning"]))) and "normal" not in kinds):
        return None, None
    try:
        stated = datatypes.bounds(ranges[0])
    except MalformedError:  # the value stands without it
        return None, None
    return stated if any(stated) else texts.bounds("".join(strings(ranges[0], "text")))
