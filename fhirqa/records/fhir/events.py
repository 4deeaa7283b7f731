"""Turns one resource into events, by the table in data/resources.toml."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any
from urllib.parse import quote

from fhirqa.records.fhir import datatypes, times
from fhirqa.records.fhir.datatypes import any_set, ending, labels, merged, moment, quantity, unique
from fhirqa.records.fhir.doubts import is_about_another
from fhirqa.records.fhir.entries import Entry, contained_in, target_of
from fhirqa.records.fhir.exclusions import exposure, is_absence, lacks_result, reason_to_leave_out, without_void_parts
from fhirqa.records.fhir.files import Resource
from fhirqa.records.fhir.layout import LAYOUTS, TABLE, layout_of, paths_present, strings, walk
from fhirqa.records.fhir.references import References
from fhirqa.records.fhir.results import flags_of, with_result
from fhirqa.records.model.chart import LASTING, MEDICATIONS, Event, Kind
from fhirqa.records.model.concept import Concept, plain_name
from fhirqa.records.model.hospital import ALLERGEN_CLASSES, as_stay, classes_of, is_ward, ward_stay
from fhirqa.records.model.quantity import Quantity
from fhirqa.records.model.time import Moment

_FACTS = ("specimen", "admission_source", "admission_type", "discharge_destination")
_SPELLED_BY_CODE = ("admission_source", "discharge_destination")
_QUALIFYING = {"output", "susceptibility"}  # classes without which a name such as "Foley" or "Vancomycin" misleads
_OF_A_RELATIVE, _CIRCUMSTANCE = (
    re.compile(TABLE["texts"][name], re.IGNORECASE) for name in ("relative", "circumstance")
)
_TOLD_LATER = {
    Kind.PROCEDURE,
    Kind.IMMUNIZATION,
    *(LASTING - {Kind.PRESCRIPTION}),
}  # a visit may only take their history
_MAX_NESTING = 3  # panels within panels and mixtures of mixtures; it also ends cycles


class EventReader:
    """Reads one resource, following its references."""

    def __init__(
        self,
        references: References,
        entry: Entry,
        resource: Resource | None = None,
        depth: int = 0,
        visit: Event | None = None,
    ) -> None:
        self._visit = visit  # that contains it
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
        if event.kind in MEDICATIONS and is_absence(event.concept):  # said by the Medication that it refers to
            return []
        if event.kind is Kind.CONDITION and (kin := _OF_A_RELATIVE.match(event.concept.name)):
            return [replace(event, kind=Kind.FAMILY_HISTORY, relative=kin[1].lower(), time_is_entry=True)]
        if event.kind is Kind.ENCOUNTER:
            return [event, *_inner(event), *self._contained(event)]
        # A contained result may be listed both by its report and by its panel.
        inner = {(part.concept, part.time, part.value, part.is_component): part for part in _inner(event)}
        # The oxygen flow of a saturation that was not measured is no saturation.
        is_circumstance = event.parts and all(_CIRCUMSTANCE.search(one.concept.name) for one in event.parts)
        return [*inner.values()] if is_circumstance and lacks_result(self._resource) else [event, *inner.values()]

    def _contained(self, visit: Event) -> Iterator[Event]:
        """The diagnoses, procedures and other facts that a visit holds."""
        for resource in self._nodes("contained"):
            is_fact = isinstance(resource, dict) and resource.get("resourceType") in self._layout["holds"]
            if (
                is_fact
                and self._references.shares_patient(resource, self._entry)
                and self._counts(resource, self._entry)
            ):
                reader = EventReader(self._references, self._entry, resource, self._depth + 1, visit)
                for event in reader.events():
                    yield replace(event, encounter=visit.reference, flags=event.flags | {"contained"})

    def _counts(self, resource: Resource, holder: Entry) -> bool:
        return not reason_to_leave_out(resource) and is_about_another(holder, self._references, resource) is False

    def _diagnoses(self) -> Iterator[str]:
        for target in map(target_of, self._nodes("diagnoses")):
            if target.startswith("Condition/") and not self._entry.url:  # as written, to spare a server the request
                yield target.partition("/_history")[0]
            elif target and not target.startswith("#") and (entry := self._references.resolve(target, self._entry)):
                yield entry.reference

    def _event(self) -> Event:
        resource, layout = self._resource, self._layout
        kind = Kind(str(layout["kind"]))
        statuses = datatypes.statuses(resource, layout)
        status = next((status for status in statuses if status in layout["ended"] + layout["active"]), "")
        paths, flags, remark = self._paths, set[str](), ""
        time = times.happened(resource, paths)
        end = ending(resource, paths.get("end", [])) or times.written_date(resource, paths.get("end_text", []))
        if kind in MEDICATIONS & LASTING and time and not end and status not in layout["ended"]:
            end = times.course_end(resource, paths, time)
            remark = f"its course ran out by {end.date}, though no record ends it" if end else ""
        if end and status not in layout["ended"] and kind is not Kind.CONDITION:
            flags.add("runs out")
        if status in layout["ended"]:
            end = end or ending(resource, layout.get("end_if_over", []))
        over = status in layout["ended"] or end is not None or any_set(self._nodes("ended_flags"))
        if kind is Kind.PRESCRIPTION and status in layout["ended"]:
            flags.add("closed")
        if over and status in layout["active"] and kind in LASTING:
            status = "resolved" if kind is Kind.CONDITION else "ended"
        if end and not time and kind not in LASTING:
            time = end
            flags.add("no start")
        category = " ".join(labels(walk(resource, ["category"])))
        noted = times.noted(resource, paths) if kind in LASTING or not time else None
        entered = None if time else noted or self._visit_start()
        if kind is Kind.CONDITION and self._is_visit_diagnosis(category, has_date=bool(time or noted)):
            flags.add("visit diagnosis")
        is_of_visit = "visit diagnosis" in flags or not (noted or kind in _TOLD_LATER)
        if entered and is_of_visit and "time_text" not in paths:
            flags.add("of its visit")
        if any_set(self._nodes("subpotent")):
            remark = "the dose is recorded as subpotent, and does not count as a full one"
        concept, sites = merged(self._concepts("concept")), self._names("site")
        if kind is Kind.ALLERGY:
            concept = merged([concept, *map(datatypes.concept, exposure(resource, "substance"))])
            flags.update(ALLERGEN_CLASSES.keys() & category.split())
            flags.update(
                ["code without a name"] * (not walk(resource, ["code.coding.display", "substance.coding.display"]))
            )
        if kind in MEDICATIONS and not concept.names:
            concept = replace(concept, names=self._drug_names(concept))
        dose, instructions = self._dosage()
        filed = self._nodes("filed_as")
        has_value = not resource.keys().isdisjoint(("valueQuantity", "valueCodeableConcept", "interpretation"))
        unit = "" if category else " ".join(strings(resource, "valueQuantity.unit", "valueQuantity.code"))
        classes = classes_of(kind, concept, category, "derivedFrom" in resource, has_value, unit)
        event = Event(
            reference=self._entry.reference,
            kind=kind,
            concept=Concept(
                concept.codes, concept.names, (*sites, *self._names("specimen"), *sorted(classes & _QUALIFYING))
            ),
            categories=tuple(self._concepts("categories")),
            time=time or entered,
            time_is_entry=entered is not None,
            noted=noted,
            ages=times.ages(resource, paths) if not time and ("age" in paths or "time_text" in paths) else None,
            remark=remark,
            diagnoses=tuple(self._diagnoses()) if "diagnoses" in paths else (),
            end=end,
            status=status,
            current=False if over else True if status else None,
            uncertain=any(status in layout["uncertain"] for status in statuses),
            value="; ".join(self._names("outcome")) or None,
            flags=flags_of("severities", labels(self._nodes("severity"))) | flags | classes,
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
            with_result(replace(event, concept=datatypes.concept(node.get("code")), is_component=True), node)
            for node in walk(resource, ["component"])
        ]
        return with_result(event, resource, (*event.parts, *components, *self._members(event)))

    def _is_visit_diagnosis(self, category: str, has_date: bool) -> bool:
        """As against an entry of the problem list."""
        if "problem" in category or "concern" in category:
            return False
        return "diagnosis" in category or self._visit is not None or ("encounter" in self._paths and not has_date)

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
        if self._visit:
            return self._visit.time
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
            if resource.get("resourceType") == "Observation" and not is_itself and self._counts(resource, entry):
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
    return replace(
        member,
        time=panel.time,
        time_is_entry=panel.time_is_entry,
        flags=member.flags | (panel.flags & {"of its visit"}),
        parts=parts,
    )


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
