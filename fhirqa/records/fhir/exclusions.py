"""What a resource, or a part of one, holds that is no fact about its patient."""

import re
from dataclasses import replace
from functools import lru_cache
from typing import Any

import orjson

from fhirqa.records.fhir import datatypes
from fhirqa.records.fhir.entries import Entry
from fhirqa.records.fhir.files import Resource
from fhirqa.records.fhir.layout import TABLE, Layout, layout_of, strings, walk
from fhirqa.records.model.concept import Concept

_VOID = "that is not done, cancelled, refuted or entered in error"
_ABSENT = 'statement of absence, such as "no known allergy"'
_NO_RISK = frozenset(TABLE["absence"]["risks"])
_ABSENCE = re.compile(TABLE["absence"]["names"])
_PERSON = re.compile(r"(^|/)(Patient|RelatedPerson)/")


def reason_to_leave_out(resource: Resource) -> str | None:
    """Why a resource states no fact about its patient, if so."""
    layout = layout_of(resource)
    if not layout:
        return None
    if reason := _reason("record", resource, layout):
        return reason
    if resource["resourceType"] == "Observation" and "focus" in resource and _has_another_focus(resource):
        return "observation about another person"
    if resource["resourceType"] == "Observation" and lacks_result(resource):
        return None if without_void_parts(resource)[0].get("component") else "test without a result"
    if not _NO_RISK.isdisjoint(datatypes.labels(exposure(resource, "exposureRisk"))):
        return _ABSENT
    if layout.get("needs_part") and not without_void_parts(resource)[0].get(layout["part"]["key"]):
        return f"record that names no {layout['part']['name']}"
    return None


def _has_another_focus(test: Resource) -> bool:
    others = set(strings(test, "focus.reference")) - set(strings(test, "subject.reference"))
    return any(map(_PERSON.search, others))


def as_denial(statement: Entry) -> Entry | None:
    """A statement that a drug is not taken, less the element that says so, so that the rest can be read."""
    resource = statement.load()
    denying = {
        key
        for key, words in TABLE["currency"]["denials"].items()
        if str(resource.get(key)).lower().replace(" ", "-").replace("_", "-") in words
    }
    rest = {key: value for key, value in resource.items() if key not in denying}
    try:
        is_denial = denying and not reason_to_leave_out(rest)
    except datatypes.MalformedError:
        return None
    return replace(statement, json=orjson.dumps(rest).decode()) if is_denial else None


def without_void_parts(resource: Resource) -> tuple[Resource, list[str]]:
    """The resource less such parts as a cancelled activity, and the reason for each."""
    layout = layout_of(resource).get("part")
    if not layout or layout["key"] not in resource:
        return resource, []
    judged = [(part, _reason(layout["name"], part, layout)) for part in walk(resource, [layout["key"]])]
    kept = [part for part, reason in judged if not reason]
    return resource | {layout["key"]: kept}, [reason for _, reason in judged if reason]


def _reason(noun: str, node: Any, layout: Layout) -> str | None:
    if not set(datatypes.statuses(node, layout)).isdisjoint(layout["void"]):
        return f"{noun} {_VOID}"
    if datatypes.any_set(walk(node, layout["void_flags"])):
        return f"{noun} {_VOID}"
    if any(map(_modifies, walk(node, layout["modifiers"]))):
        return f"{noun} with a modifier extension, which may change its meaning"
    if layout.get("needs_value") and not _has_value(node):
        return f"{noun} without a result"
    stated = walk(node, layout["concept"]) if layout["may_state_absence"] else []
    if stated and all(is_absence(datatypes.concept(one)) for one in stated):
        return _ABSENT
    return None


def _has_value(node: Any) -> bool:
    return isinstance(node, dict) and any(_is_filled(key, node[key]) for key in datatypes.value_keys(tuple(node)))


def _is_filled(key: str, value: Any) -> bool:
    """An element may hold only a unit, a null flavour or the reason why it is absent."""
    if not isinstance(value, dict):
        return value not in (None, "")
    if key == "valueCodeableConcept":
        return datatypes.concept(value) != Concept()
    return value.get("value") is not None if key == "valueQuantity" else bool(value.keys() - {"extension", "id"})


def lacks_result(test: Resource) -> bool:
    """It has a place for a result, and none there. One that only groups others, or has only a note, lacks nothing."""
    if _has_value(test):
        return False
    if "dataAbsentReason" in test:
        return "hasMember" not in test
    has_place = any(key.startswith(("value", "_value", "component")) for key in test)
    return has_place and test.keys().isdisjoint(("hasMember", "related", "interpretation", "note", "comment"))


def exposure(resource: Resource, part: str) -> list[Any]:
    """A part of the extension substanceExposureRisk, which stands in for an allergy's code."""
    if resource["resourceType"] != "AllergyIntolerance":
        return []
    own = (
        one for one in walk(resource, ["extension"]) if "".join(strings(one, "url")).endswith("substanceExposureRisk")
    )
    parts = (one for extension in own for one in walk(extension, ["extension"]) if strings(one, "url") == [part])
    return [node for one in parts for node in walk(one, ["valueCodeableConcept"])]


@lru_cache(maxsize=1 << 12)
def is_absence(concept: Concept) -> bool:
    said = (text.rpartition("|")[2].lower().rstrip(". ") for text in (*concept.codes, *concept.names))
    return not set(concept.codes).isdisjoint(TABLE["absence"]["codes"]) or any(map(_ABSENCE.match, said))


def _modifies(extension: Any) -> bool:
    """A modifier that is only a flag set to false changes nothing."""
    if not isinstance(extension, dict):
        return True
    changes = [value is not False for key, value in extension.items() if key.startswith("value")]
    changes += map(_modifies, walk(extension, ["extension"]))
    return not changes or any(changes)
