"""Records that can be read only in part, or that may be about someone else."""

from collections.abc import Callable
from typing import Any

from fhirqa.records.fhir.datatypes import MalformedError
from fhirqa.records.fhir.entries import BY_IDENTIFIER, RESTFUL, Entry, contained_in, target_of
from fhirqa.records.fhir.files import Resource
from fhirqa.records.fhir.layout import strings, walk
from fhirqa.records.fhir.references import References

_PEOPLE = {"Patient", "RelatedPerson", "Person", "Practitioner", "Group"}


def readable_part(resource: Resource, read: Callable[[Resource], object]) -> Resource:
    """The resource without the elements that `read` finds malformed."""
    kept = {"resourceType": resource["resourceType"]}
    for key, value in resource.items():
        try:
            read(kept | {key: value})
            kept[key] = value
        except MalformedError:
            continue
    return kept


def without_modifiers(node: Any) -> Any:
    if isinstance(node, dict):
        return {key: without_modifiers(value) for key, value in node.items() if key != "modifierExtension"}
    return list(map(without_modifiers, node)) if isinstance(node, list) else node


def is_about_another(entry: Entry, references: References, part: Resource | None = None) -> bool | None:
    """By an Observation's `focus`, such as a fetus or a donor. None: what the focus is cannot be told.

    `part` is the Observation, where the entry may only contain it.
    """
    if part and "focus" not in part:
        return False
    resource = entry.load()
    verdicts = {_is_another(node, resource, entry, references) for node in walk(part or resource, ["focus"])}
    return True if True in verdicts else None if None in verdicts else False


def _is_another(node: Any, resource: Resource, entry: Entry, references: References) -> bool | None:
    target = target_of(node)
    if target and references.is_patient_of(entry, target):
        return False
    if target.startswith("#"):
        kind = "".join(strings(contained_in(resource, target), "resourceType"))
    elif restful := RESTFUL.fullmatch(target):
        kind = restful[2]
    elif strings(node, "reference") and (conditional := BY_IDENTIFIER.fullmatch(target)):
        kind = conditional[1]
    elif not (kind := "".join(strings(node, "type"))) and target:
        kind = next((one.type for one in references.matches(target, entry)), "")
    return kind in _PEOPLE if kind else None
