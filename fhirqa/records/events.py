"""Turns one resource into events, by the table in data/resources.toml."""

import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from fhirqa.records import datatypes
from fhirqa.records.chart import LASTING, Event, Kind
from fhirqa.records.concept import Concept, plain_name
from fhirqa.records.datatypes import labels, merged, moment, quantity, unique
from fhirqa.records.files import Resource
from fhirqa.records.index import Entry, ResourceIndex, target_of
from fhirqa.records.layout import LAYOUTS, TABLE, strings, walk
from fhirqa.records.quantity import Quantity

_ABSENCE = re.compile(TABLE["absence"]["names"])
_INPATIENT = Concept(names=("inpatient",))
_DAY = 24 * 60 * 60
_MAX_NESTING = 3  # panels within panels and mixtures of mixtures; it also ends cycles


def reason_to_leave_out(resource: Resource) -> str | None:
    """Why a resource states no fact about its patient, if so."""
    layout = LAYOUTS[resource["resourceType"]]
    for status in labels(walk(resource, layout["status"])):
        if status in layout["void"]:
            return "record that is not done, cancelled, refuted or entered in error"
    if True in walk(resource, layout["void_flags"]):
        return "record that is not done, cancelled, refuted or entered in error"
    if any(map(_modifies, walk(resource, ["modifierExtension"]))):
        return "record with a modifier extension, which may change its meaning"
    if "dataAbsentReason" in resource and "component" not in resource:
        return "test without a result"
    if resource["resourceType"] != "Observation":
        stated = merged([datatypes.concept(node) for node in walk(resource, layout["concept"])])
        if set(stated.codes) & set(TABLE["absence"]["codes"]) or any(map(_ABSENCE.match, stated.names)):
            return 'statement of absence, such as "no known allergy"'
    return None


def _modifies(extension: Any) -> bool:
    """A modifier that is only a flag set to false changes nothing."""
    if not isinstance(extension, dict):
        return True
    values = [value for key, value in extension.items() if key.startswith("value")]
    return any(value is not False for value in values) or any(map(_modifies, walk(extension, ["extension"])))


class EventReader:
    """Reads one resource, following its references."""

    def __init__(self, index: ResourceIndex, entry: Entry, resource: Resource | None = None, depth: int = 0) -> None:
        self._index = index
        self._entry = entry
        self._container = entry.load()
        self._resource = resource or self._container
        self._depth = depth
        self._layout = LAYOUTS[self._resource["resourceType"]]

    def events(self) -> list[Event]:
        event = self._event()
        if event.kind is Kind.FAMILY_HISTORY:
            relative = "".join(self._names("relative")[:1]).lower() or "relative"
            return [replace(event, concept=concept, relative=relative) for concept in self._concepts("concept")]
        return [event, *(part for part in event.parts if part.reference == event.reference)]

    def _event(self) -> Event:
        resource, layout = self._resource, self._layout
        kind = Kind(str(layout["kind"]))
        statuses = labels(self._nodes("status"))
        status = next((status for status in statuses if status in layout["ended"] + layout["active"]), "")
        end = moment(resource, layout.get("end", []))
        if status in layout["ended"]:
            end = end or moment(resource, layout.get("end_if_over", []))
        over = status in layout["ended"] or end is not None or any(self._nodes("ended_flags"))
        if over and status in layout["active"] and kind in LASTING:
            status = "resolved" if kind is Kind.CONDITION else "ended"
        time = moment(resource, layout.get("time", []))
        entered = None if time else moment(resource, layout.get("entry_time", [])) or self._visit_start()
        sites = self._names("site")
        dose, instructions = self._dosage()
        event = Event(
            reference=self._entry.reference,
            kind=kind,
            concept=replace(merged(self._concepts("concept")), qualifiers=sites + self._names("specimen")),
            categories=tuple(self._concepts("categories")),
            time=time or entered,
            time_is_entry=entered is not None,
            end=end,
            status=status,
            current=False if over else True if status else None,
            uncertain=any(status in layout["uncertain"] for status in statuses),
            value="; ".join(self._names("outcome")) or None,
            flags=_flags("severities", labels(self._nodes("severity"))),
            dose=dose,
            instructions=instructions,
            reasons=tuple(self._concepts("reason")),
            sites=sites,
            places=self._names("place"),
            clinicians=tuple(self._concepts("clinician")),
            details=unique((*self._names("details"), *strings(resource, *layout["note"]))),
        )
        if not event.concept.names and not event.concept.codes and event.categories:
            event = replace(event, concept=event.categories[0])
        if kind is Kind.ENCOUNTER:
            event = self._with_admission(event)
        components = [
            _with_result(replace(event, concept=datatypes.concept(node.get("code")), is_component=True), node)
            for node in walk(resource, ["component"])
            if isinstance(node, dict) and datatypes.value(node) is not None
        ]
        return replace(_with_result(event, resource), parts=(*components, *self._members(event)))

    def _with_admission(self, visit: Event) -> Event:
        """Marks a whole hospital stay. A unit's stay within one is not an admission of its own."""
        classes = self._concepts_in(walk(self._resource, ["class"]), self._entry, 0)
        inpatient = [one for one in classes if one.name.lower().startswith("inpatient")]
        if "partOf" in self._resource:
            return replace(visit, categories=tuple(one for one in visit.categories if one not in inpatient))
        if inpatient:
            return replace(visit, flags=visit.flags | {"admission"})
        # Some systems class a stay by how it began, such as an emergency. It then has a source and wards.
        if not (self._nodes("admission") and self._nodes("wards") and visit.time):
            return visit
        if visit.end and visit.end.instant - visit.time.instant < _DAY:
            return replace(visit, categories=(*visit.categories, _INPATIENT), flags=visit.flags | {"unclear class"})
        wards = (one for one in visit.categories if one not in classes)
        return replace(visit, categories=(*wards, _INPATIENT), flags=visit.flags | {"admission"})

    def _nodes(self, field: str) -> list[Any]:
        return walk(self._resource, self._layout.get(field, []))

    def _names(self, field: str) -> tuple[str, ...]:
        return unique(concept.name for concept in self._concepts(field) if concept.names)

    def _concepts(self, field: str) -> list[Concept]:
        return self._concepts_in(self._nodes(field), self._entry, 0)

    def _concepts_in(self, nodes: Iterable[Any], source: Entry, depth: int) -> list[Concept]:
        concepts = (self._concept(node, source, depth) for node in nodes)
        return [concept for concept in concepts if concept.codes or concept.names]

    def _concept(self, node: Any, source: Entry, depth: int) -> Concept:
        """From a concept, a Reference or an R5 CodeableReference."""
        if isinstance(node, dict) and ("concept" in node or isinstance(node.get("reference"), dict)):
            return merged(self._concepts_in(walk(node, ["concept", "reference"]), source, depth))
        if not target_of(node):
            return datatypes.concept(node)
        followed = self._follow(node, source) if depth < _MAX_NESTING else None
        if followed is None:
            return Concept(names=unique(map(plain_name, strings(node, "display"))))
        target, holder = followed
        if target.get("resourceType") in LAYOUTS and reason_to_leave_out(target):
            return Concept()
        if target.get("resourceType") in ("Practitioner", "Organization", "Location"):
            roles = merged([datatypes.concept(role) for role in walk(target, TABLE["practitioner"]["roles"])])
            return Concept(roles.codes, datatypes.person_names(target))
        own = merged([datatypes.concept(code) for code in walk(target, ["code"]) or walk(target, ["type"])])
        names = own.names or self._medication_names(target, holder, depth) or strings(node, "display")
        return Concept(own.codes, unique(names))

    def _medication_names(self, medication: Resource, source: Entry, depth: int) -> list[str]:
        """For a Medication whose code has no display: its ingredients, or a name among its identifiers."""
        paths = ["ingredient.itemReference", "ingredient.itemCodeableConcept", "ingredient.item"]
        if ingredients := self._concepts_in(walk(medication, paths), source, depth + 1):
            return [" / ".join(unique(ingredient.name for ingredient in ingredients))]
        named = (one for one in walk(medication, ["identifier"]) if "".join(strings(one, "system")).endswith("name"))
        return [name for identifier in named for name in strings(identifier, "value")]

    def _follow(self, reference: Any, source: Entry) -> tuple[Resource, Entry] | None:
        target = target_of(reference)
        if target.startswith("#"):
            container = self._container if source is self._entry else source.load()
            contained = (one for one in walk(container, ["contained"]) if strings(one, "id") == [target[1:]])
            return next(((resource, source) for resource in contained), None)
        entry = self._index.resolve(target, source)
        if entry is None or (entry.subject and self._index.patient_id(entry) != self._index.patient_id(self._entry)):
            return None
        return entry.load(), entry

    def _visit_start(self) -> Any:
        visits = (self._follow(node, self._entry) for node in self._nodes("encounter"))
        return next((moment(visit[0], LAYOUTS["Encounter"]["time"]) for visit in visits if visit), None)

    def _members(self, panel: Event) -> list[Event]:
        members = []
        for node in self._nodes("members") if self._depth < _MAX_NESTING else []:
            resource, entry = self._follow(node, self._entry) or ({}, self._entry)
            if resource.get("resourceType") == "Observation" and not reason_to_leave_out(resource):
                member = EventReader(self._index, entry, resource, self._depth + 1)._event()
                members.append(member if member.time else replace(member, time=panel.time))
        return members

    def _dosage(self) -> tuple[Quantity | None, str]:
        dosages = self._nodes("dosage")
        doses = {quantity(node) for dosage in dosages for node in walk(dosage, TABLE["dosage"]["dose"])[:1]}
        # Several different doses are a taper or a sliding scale: no one number is the dose.
        dose = doses.pop() if len(doses) == 1 else None
        return dose, "; then ".join(unique(_instructions(dosage, with_dose=dose is None) for dosage in dosages))


def _instructions(dosage: Any, with_dose: bool) -> str:
    if text := strings(dosage, "text"):
        words = text
    else:
        words = [datatypes.concept(node).name.rpartition("|")[2] for node in walk(dosage, ["route", "timing.code"])]
        period = walk(dosage, ["timing.repeat.period"]) + strings(dosage, "timing.repeat.periodUnit")
        period += strings(dosage, "timing.repeat.periodUnits")
        if len(period) == 2 and isinstance(period[0], int | float):
            times = "".join(strings(dosage, "timing.repeat.frequency")) or "1"
            words.append(f"{times}× every {period[0]:g} {period[1]}")
        if any(walk(dosage, ["asNeededBoolean", "asNeeded", "asNeededCodeableConcept"])):
            words.append("as needed")
    amounts = [datatypes.span(node) for node in walk(dosage, TABLE["dosage"]["range"])]
    if with_dose:
        amounts += [str(dose) for dose in map(quantity, walk(dosage, TABLE["dosage"]["dose"])[:1]) if dose]
    return ", ".join(amounts + words)


def _flags(table: str, found: list[str]) -> frozenset[str]:
    return frozenset(flag for flag, marks in TABLE[table].items() if any(mark in marks for mark in found))


def _with_result(event: Event, node: Resource) -> Event:
    own = datatypes.value(node)
    value = event.value if own is None else own
    flags = _flags("flags", labels(walk(node, ["interpretation"])))
    if isinstance(value, str) and len(value) > 2:
        flags |= _flags("flags", [value.lower().rstrip(". ")])
    ranges = walk(node, ["referenceRange"])
    # Several ranges are for different ages or purposes, and the record does not say which applies.
    kinds = labels(walk(ranges[0], ["type", "meaning"])) if len(ranges) == 1 else ["several"]
    normal = ranges[0] if not kinds or "normal" in kinds else {}
    low, high = (next(map(quantity, walk(normal, [side])), None) for side in ("low", "high"))
    return replace(event, value=value, flags=event.flags | flags, normal_low=low, normal_high=high)
