"""What a resource, or a part of one, holds that is no fact about its patient."""

import re
from typing import Any

from fhirqa.records.fhir import datatypes
from fhirqa.records.fhir.files import Resource
from fhirqa.records.fhir.layout import TABLE, Layout, layout_of, strings, walk

_VOID = "that is not done, cancelled, refuted or entered in error"
_ABSENCE = re.compile(TABLE["absence"]["names"])
_PERSON = re.compile(r"(^|/)(Patient|RelatedPerson)/")


def reason_to_leave_out(resource: Resource) -> str | None:
    """Why a resource states no fact about its patient, if so."""
    layout = layout_of(resource)
    if not layout:
        return None
    if reason := _reason("record", resource, layout):
        return reason
    others = set(strings(resource, "focus.reference")) - set(strings(resource, "subject.reference"))
    if resource["resourceType"] == "Observation" and any(map(_PERSON.search, others)):
        return "observation about another person"
    if resource["resourceType"] == "Observation" and "dataAbsentReason" in resource:
        kept, _ = without_void_parts(resource)
        return None if _has_value(kept) or kept.get("component") else "test without a result"
    if layout.get("needs_part") and not without_void_parts(resource)[0].get(layout["part"]["key"]):
        return f"record that names no {layout['part']['name']}"
    return None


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
    if stated and all(map(_is_absence, stated)):
        return 'statement of absence, such as "no known allergy"'
    return None


def _has_value(node: Any) -> bool:
    return isinstance(node, dict) and any(key.startswith("value") for key in node)


def _is_absence(node: Any) -> bool:
    coded = not set(datatypes.concept(node).codes).isdisjoint(TABLE["absence"]["codes"])
    return coded or any(map(_ABSENCE.match, datatypes.labels([node])))


def _modifies(extension: Any) -> bool:
    """A modifier that is only a flag set to false changes nothing."""
    if not isinstance(extension, dict):
        return True
    changes = [value is not False for key, value in extension.items() if key.startswith("value")]
    changes += map(_modifies, walk(extension, ["extension"]))
    return not changes or any(changes)
