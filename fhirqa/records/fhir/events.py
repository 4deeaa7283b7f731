"""Turns one resource into events, by the table in data/resources.toml."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any
from urllib.parse import quote

from fhirqa.records.fhir import datatypes
from fhirqa.records.fhir.datatypes import any_set, ending, labels, merged, moment, quantity, unique
from fhirqa.records.fhir.entries import Entry, contained_in, target_of
from fhirqa.records.fhir.exclusions import reason_to_leave_out, without_void_parts
from fhirqa.records.fhir.files import Resource
from fhirqa.records.fhir.layout import LAYOUTS, TABLE, layout_of, paths_present, strings, walk
from fhirqa.records.fhir.references import References
from fhirqa.records.model.chart import LASTING, MEDICATIONS, Event, Kind
from fhirqa.records.model.concept import Concept, plain_name
from fhirqa.records.model.hospital import as_stay, classes_of, is_ward, ward_stay
from fhirqa.records.model.quantity import Quantity
from fhirqa.records.model.time import Moment

_FACTS = ("specimen", "admission_source", "admission_type", "discharge_destination")
_SPELLED_BY_CODE = ("admission_source", "discharge_destination")
_QUALIFYING = {"output", "susceptibility"}  # classes without which a name such as "Foley" or "Vancomycin" misleads
_MAX_NESTING = 3  # panels within panels and mixtures of mixtures; it also ends cycles


class EventReader:
    """Reads one resource, following its references."""

    def __init__(self, references: References, entry: Entry, resource: Resource | None = None, depth: int = 0) -> None:
        self._references = references
        self._entry = entry
        self._container = entry.load()
        self._resource, _ = without_void_parts(resource or self._container)
        self._depth = depth
        self._layout = LAYOUTS[self._resource["resourceType"]]
        self._paths = paths_present(self._resource["resourceType"], tuple(self._resource))

    def events(self) -> list[Event]:
        event = self._event()
        if event.kind is Kind.FAMILY_HISTORY:
            relative = "".join(self._names("relative")[:1]).lower() or "relative"
            return [replace(event, concept=concept, relative=relative) for concept in self._concepts("concept")]
        # A contained result may be listed both by its report and by its panel.
        inner = {(part.concept, part.time, part.value, part.is_component): part for part in _inner(event)}
        return [event, *inner.values()]

    def _event(self) -> Event:
        resource, layout = self._resource, self._layout
        kind = Kind(str(layout["kind"]))
        statuses = datatypes.statuses(resource, layout)
        status = next((status for status in statuses if status in layout["ended"] + layout["active"]), "")
        end = ending(resource, layout.get("end", []))
        if status in layout["ended"]:
            end = end or ending(resource, layout.get("end_if_over", []))
        over = status in layout["ended"] or end is not None or any_set(self._nodes("ended_flags"))
        closed = {"closed"} if kind is Kind.PRESCRIPTION and status in layout["ended"] else set()
        if over and status in layout["active"] and kind in LASTING:
            status = "resolved" if kind is Kind.CONDITION else "ended"
        time = moment(resource, layout.get("time", []))
        if "start" in self._paths and (start := moment(resource, layout["start"])) and start.precision == "time":
            time = start
        entered = None if time else moment(resource, layout.get("entry_time", [])) or self._visit_start()
        concept, sites = merged(self._concepts("concept")), self._names("site")
        if kind in MEDICATIONS and not concept.names:
            concept = replace(concept, names=self._drug_names(concept))
        dose, instructions = self._dosage()
        filed = self._nodes("filed_as")
        has_value = not resource.keys().isdisjoint(("valueQuantity", "valueCodeableConcept", "interpretation"))
        classes = classes_of(
            kind, concept, " ".join(labels(walk(resource, ["category"]))), "derivedFrom" in resource, has_value
        )
        event = Event(
            reference=self._entry.reference,
            kind=kind,
            concept=Concept(
                concept.codes, concept.names, (*sites, *self._names("specimen"), *sorted(classes & _QUALIFYING))
            ),
            categories=tuple(self._concepts("categories")),
            time=time or entered,
            time_is_entry=entered is not None,
            end=end,
            status=status,
            current=False if over else True if status else None,
            uncertain=any(status in layout["uncertain"] for status in statuses),
            value="; ".join(self._names("outcome")) or None,
            flags=_flags("severities", labels(self._nodes("severity"))) | closed | classes,
            facts=tuple(self._facts()),
            dose=dose,
            instructions=instructions,
            route="".join([one.name.rpartition("|")[2] for one in self._concepts("route")][:1]),
            encounter=self._references.visit(map(target_of, self._nodes("encounter")), self._entry),
            is_test=any(one in TABLE["tests"]["categories"] for one in filed) if filed else None,
            reactions=tuple(self._concepts("reactions")),
            reasons=tuple(self._concepts("reason")),
            end_reasons=self._names("end_reason"),
            sites=sites,
            places=self._names("place"),
            clinicians=tuple(self._concepts("clinician")),
            details=unique((*self._names("details"), *strings(resource, *layout["note"]))),
        )
        if not event.concept.names and not event.concept.codes and event.categories:
            event = replace(event, concept=event.categories[0])
        if kind is Kind.ENCOUNTER:
            event = self._as_stay(event)
        components = [
            _with_result(replace(event, concept=datatypes.concept(node.get("code")), is_component=True), node)
            for node in walk(resource, ["component"])
        ]
        return _with_result(event, resource, (*event.parts, *components, *self._members(event)))

    def _as_stay(self, visit: Event) -> Event:
        wards = []
        for node in self._nodes("wards"):
            start, end = moment(node, ["period.start"]), moment(node, ["period.end"])
            for ward in filter(is_ward, self._concepts_in(walk(node, ["location"]), self._entry, 0)) if start else ():
                is_on = visit.current and end is None
                wards.append(
                    replace(
                        ward_stay(visit, ward),
                        time=start,
                        end=end,
                        current=is_on,
                        status="in-progress" if is_on else "",
                    )
                )
        classes = self._concepts_in(walk(self._resource, ["class"]), self._entry, 0)
        return as_stay(
            visit, classes, list(filter(is_ward, self._concepts("units"))), wards, "partOf" in self._resource
        )

    def _nodes(self, field: str) -> list[Any]:
        return walk(self._resource, self._paths[field]) if field in self._paths else []

    def _names(self, field: str) -> tuple[str, ...]:
        return unique(one.name for one in self._concepts(field) if one.names) if field in self._paths else ()

    def _facts(self) -> Iterator[tuple[str, str]]:
        """A code that is a word, such as HOME, is its own name."""
        for key in filter(self._paths.__contains__, _FACTS):
            spelled = (one.name.rpartition("|")[2] for one in self._concepts(key) if key in _SPELLED_BY_CODE)
            if names := self._names(key) or unique(word for word in spelled if word.isalpha() and len(word) > 3):
                yield key, ", ".join(names)

    def _concepts(self, field: str) -> list[Concept]:
        return self._concepts_in(self._nodes(field), self._entry, 0) if field in self._paths else []

    def _concepts_in(self, nodes: Iterable[Any], source: Entry, depth: int) -> list[Concept]:
        concepts = (self._concept(node, source, depth) for node in nodes)
        return [concept for concept in concepts if concept.codes or concept.names]

    def _concept(self, node: Any, source: Entry, depth: int) -> Concept:
        """From a concept, a Reference or an R5 CodeableReference."""
        if isinstance(node, dict) and isinstance(node.get("reference"), dict):
            return merged([datatypes.concept(node), self._referenced(node["reference"], source, depth)])
        return self._referenced(node, source, depth) if target_of(node) else datatypes.concept(node)

    def _referenced(self, node: Any, source: Entry, depth: int) -> Concept:
        target, known = target_of(node), self._references.concepts
        key = target, source.origin, source.delivery, source.base, str(node.get("display")), depth
        if key in known:
            return known[key]
        misses = self._references.misses
        concept = self._named_by(node, source, depth)
        if misses == self._references.misses and not target.startswith("#"):
            known[key] = concept
        return concept

    def _named_by(self, node: Any, source: Entry, depth: int) -> Concept:
        # Where a server withholds a drug or a place, the reference's display names it.
        followed = self._follow(node, source, not strings(node, "display")) if depth < _MAX_NESTING else None
        if followed is None:
            return Concept(names=unique(map(plain_name, strings(node, "display"))))
        target, holder = followed
        if reason_to_leave_out(target):
            return Concept()
        if target.get("resourceType") in ("Practitioner", "Organization", "Location"):
            roles = merged([datatypes.concept(role) for role in walk(target, TABLE["practitioner"]["roles"])])
            return Concept(roles.codes, datatypes.person_names(target))
        nodes = walk(target, layout_of(target).get("concept", ["code"])) or walk(target, ["type"])
        own = merged([datatypes.concept(node) for node in nodes])
        names = own.names or self._medication_names(target, holder, depth) or strings(node, "display")
        return Concept(own.codes, unique(names))

    def _drug_names(self, drug: Concept) -> tuple[str, ...]:
        """For a drug with only a code: the name of the Medication that it identifies, or else of its order."""
        for code in drug.codes:
            if name := self._name_of_code(code):
                return (name,)
        for node in self._nodes("order"):
            for order in self._references.matches(target_of(node), self._entry)[:1] if target_of(node) else ():
                resource = order.load()
                ordered = merged(self._concepts_in(walk(resource, layout_of(resource).get("concept", [])), order, 1))
                if ordered.names:
                    return ordered.names[:1]
        return ()

    def _name_of_code(self, code: str) -> str:
        known, misses = self._references.concepts, self._references.misses
        if (key := (code, self._entry.origin, self._entry.delivery)) in known:
            return "".join(known[key].names)
        names: Counter[str] = Counter()
        for entry in self._references.matches(f"Medication?identifier={quote(code, safe='/:|')}", self._entry):
            medication = entry.load()
            if not reason_to_leave_out(medication):
                own = datatypes.concept(medication.get("code")).names or self._medication_names(medication, entry, 1)
                names.update(own[:1])
        # Products that share a formulary code are one drug, under several spellings.
        name = min(names, key=lambda one: (-names[one], one), default="")
        if misses == self._references.misses:
            known[key] = Concept(names=(name,))
        return name

    def _medication_names(self, medication: Resource, source: Entry, depth: int) -> list[str]:
        """For a Medication whose code has no display: its ingredients, or a name among its identifiers."""
        if ingredients := self._concepts_in(walk(medication, TABLE["medication"]["ingredients"]), source, depth + 1):
            return [" / ".join(unique(ingredient.name for ingredient in ingredients))]
        named = (one for one in walk(medication, ["identifier"]) if "".join(strings(one, "system")).endswith("name"))
        return [name for identifier in named for name in strings(identifier, "value")]

    def _follow(self, reference: Any, source: Entry, is_needed: bool = True) -> tuple[Resource, Entry] | None:
        target = target_of(reference)
        if target.startswith("#"):
            container = self._container if source is self._entry else source.load()
            resource = contained_in(container, target)
            if resource is None or not self._references.shares_patient(resource, source):
                return None
            return resource, source
        entry = self._references.resolve(target, source, is_needed)
        return (entry.load(), entry) if entry else None

    def _visit_start(self) -> Moment | None:
        followed = filter(None, (self._follow(node, self._entry) for node in self._nodes("encounter")))
        visits = (visit for visit, _ in followed if not reason_to_leave_out(visit))
        return next((moment(visit, LAYOUTS["Encounter"]["time"]) for visit in visits), None)

    def _members(self, panel: Event) -> list[Event]:
        related = [one for one in self._nodes("related") if strings(one, "type") in ([], ["has-member"])]
        listed = [*self._nodes("members"), *(node for one in related for node in walk(one, ["target"]))]
        members = []
        for node in listed if self._depth < _MAX_NESTING else []:
            resource, entry = self._follow(node, self._entry) or ({}, self._entry)
            is_itself = entry is self._entry and resource.get("id") in (
                self._resource.get("id"),
                self._container.get("id"),
            )
            if resource.get("resourceType") == "Observation" and not is_itself and not reason_to_leave_out(resource):
                members.append(_dated(EventReader(self._references, entry, resource, self._depth + 1)._event(), panel))
        return members

    def _dosage(self) -> tuple[Quantity | None, str]:
        if not (dosages := self._nodes("dosage")):
            return None, ""
        doses = {quantity(node) for dosage in dosages for node in walk(dosage, TABLE["dosage"]["dose"])[:1]}
        # Several different doses are a taper or a sliding scale: no one number is the dose.
        dose = doses.pop() if len(doses) == 1 else None
        return dose, "; then ".join(unique(_instructions(dosage, with_dose=dose is None) for dosage in dosages))


def _dated(member: Event, panel: Event) -> Event:
    """A result with no time of its own has that of its panel."""
    if member.time:
        return member
    parts = tuple(_dated(part, panel) for part in member.parts)
    return replace(member, time=panel.time, time_is_entry=panel.time_is_entry, parts=parts)


def _inner(event: Event) -> Iterator[Event]:
    """Components and contained results, at any depth. Other members are records of their own."""
    for part in event.parts:
        if part.reference == event.reference:
            yield part
            yield from _inner(part)


def _instructions(dosage: Any, with_dose: bool) -> str:
    if text := strings(dosage, "text"):
        words = text
    else:
        words = [datatypes.concept(node).name.rpartition("|")[2] for node in walk(dosage, ["route", "timing.code"])]
        period, unit = (
            _how_many(dosage, "period"),
            strings(dosage, "timing.repeat.periodUnit", "timing.repeat.periodUnits"),
        )
        if period and unit:
            words.append(f"{_how_many(dosage, 'frequency') or 1}× every {period} {unit[0]}")
        if any_set(walk(dosage, TABLE["dosage"]["as_needed"])):
            words.append("as needed")
    amounts = [datatypes.span(node) for node in walk(dosage, TABLE["dosage"]["range"])]
    if with_dose:
        amounts += [str(dose) for dose in map(quantity, walk(dosage, TABLE["dosage"]["dose"])[:1]) if dose]
    return ", ".join(amounts + words)


def _how_many(dosage: Any, key: str) -> str:
    """A number from a dosage's timing, or a range such as 4-6."""
    numbers = walk(dosage, [f"timing.repeat.{key}", f"timing.repeat.{key}Max"])
    return "-".join(unique(str(quantity({"value": number})) for number in numbers))


def _flags(table: str, found: list[str]) -> frozenset[str]:
    if not found:
        return frozenset()
    return frozenset(flag for flag, marks in TABLE[table].items() if any(mark in marks for mark in found))


def _with_result(event: Event, node: Resource, parts: tuple[Event, ...] = ()) -> Event:
    own = datatypes.value(node)
    value = event.value if own is None else own
    flags = _flags("flags", labels(walk(node, ["interpretation"])))
    if isinstance(value, str) and len(value) > 2:
        flags |= _flags("flags", [value.lower().rstrip(". ")])
    ranges = walk(node, ["referenceRange"])
    # Several ranges are for different ages or purposes, and the record does not say which applies.
    kinds = labels(walk(ranges[0], ["type", "meaning"])) if len(ranges) == 1 else ["several"]
    normal = ranges[0] if not kinds or "normal" in kinds else {}
    low, high = datatypes.bounds(normal) if normal else (None, None)
    if own is None and not (flags or normal or parts):  # most records are no results, and copying one is slow
        return event
    return replace(event, value=value, flags=event.flags | flags, normal_low=low, normal_high=high, parts=parts)
