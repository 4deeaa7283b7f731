"""Turns one resource into events, by the table in data/resources.toml."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple, cast

import orjson

from fhirqa.records.fhir import datatypes, times
from fhirqa.records.fhir.datatypes import any_set, ending, labels, merged, moment, unique
from fhirqa.records.fhir.dosages import dose_and_instructions
from fhirqa.records.fhir.doubts import is_about_another
from fhirqa.records.fhir.entries import Entry, target_of
from fhirqa.records.fhir.exclusions import exposure, is_absence, lacks_result, reason_to_leave_out, without_void_parts
from fhirqa.records.fhir.files import Resource
from fhirqa.records.fhir.layout import LAYOUTS, TABLE, elements_read, paths_present, strings, walk
from fhirqa.records.fhir.naming import MAX_NESTING, Naming
from fhirqa.records.fhir.references import References
from fhirqa.records.fhir.results import flags_of, with_result
from fhirqa.records.model.chart import LASTING, MEDICATIONS, Event, Kind
from fhirqa.records.model.concept import Concept, shared_concept
from fhirqa.records.model.hospital import ALLERGEN_CLASSES, as_stay, classes_of, is_ward, ward_stay
from fhirqa.records.model.time import Moment
from fhirqa.records.model.values import changed

_FACTS = ("admission_source", "admission_type", "discharge_destination")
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
_DRUG_LISTS = MEDICATIONS & LASTING
_VALUES = ("valueQuantity", "valueCodeableConcept", "interpretation")
# Every field that `_describe` reads.
_DESCRIBED = (
    *("status", "category", "categories", "filed_as", "ended_flags", "subpotent", "severity", "outcome", "dosage"),
    *("route", "reactions", "reason", "end_reason", "site", "place", "clinician", "details", "note", *_FACTS),
)


class _Description(NamedTuple):
    """What a record says but for its concept, times, visit, specimen and result. Many records of a chart share one."""

    event: Event
    category: str  # in codes and words
    is_closed: bool  # by its status
    is_flagged_over: bool


class _Course(NamedTuple):
    time: Moment | None
    end: Moment | None
    flags: set[str]
    remark: str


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
        self._naming = Naming(references, entry, self._container)
        self._resource, _ = without_void_parts(resource or self._container)
        self._depth = depth
        self._layout = LAYOUTS[self._resource["resourceType"]]
        self._shape = self._resource["resourceType"], tuple(self._resource)
        self._paths = paths_present(*self._shape)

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
        if not event.parts:
            return [event]
        # A contained result may be listed both by its report and by its panel.
        inner = {(part.concept, part.time, part.value, part.is_component): part for part in _inner(event)}
        # The oxygen flow of a saturation that was not measured is no saturation.
        is_circumstance = all(_CIRCUMSTANCE.search(one.concept.name) for one in event.parts)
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
        resource, paths, told = self._resource, self._paths, self._description()
        kind = told.event.kind
        time, end, flags, remark = self._course(told)
        status, current = self._state(told, end)
        noted = times.noted(resource, paths) if kind in LASTING or not time else None
        entered = None if time else noted or self._visit_start()
        if kind is Kind.CONDITION and self._is_visit_diagnosis(told.category, has_date=bool(time or noted)):
            flags.add("visit diagnosis")
        if entered and self._happened_at_its_visit(kind, flags, noted):
            flags.add("of its visit")
        concept, specimens = self._subject(told, flags), self._names("specimen")
        classes = self._classes(told, concept)
        event = changed(
            told.event,
            reference=self._entry.reference,
            concept=_qualified(concept, told.event, specimens, classes),
            time=time or entered,
            time_is_entry=entered is not None,
            noted=noted,
            ages=times.ages(resource, paths) if not time and ("age" in paths or "time_text" in paths) else None,
            remark=told.event.remark or remark,
            diagnoses=tuple(self._diagnoses()) if "diagnoses" in paths else (),
            end=end,
            status=status,
            current=current,
            flags=told.event.flags.union(flags, classes) if flags or told.event.flags else classes,
            facts=(("specimen", ", ".join(specimens)), *told.event.facts) if specimens else told.event.facts,
            encounter=self._references.visit(map(target_of, self._nodes("encounter")), self._entry),
        )
        return self._with_parts(self._as_stay(event) if kind is Kind.ENCOUNTER else event)

    def _state(self, told: _Description, end: Moment | None) -> tuple[str, bool | None]:
        """The status, and whether it goes on. An end outweighs a status that still says active."""
        kind, status = told.event.kind, told.event.status
        if not (told.is_closed or end is not None or told.is_flagged_over):
            return status, True if status else None
        if kind in LASTING and status in self._layout["active"]:
            return "resolved" if kind is Kind.CONDITION else "ended", False
        return status, False

    def _happened_at_its_visit(self, kind: Kind, flags: set[str], noted: Moment | None) -> bool:
        """Of a record with no time of its own."""
        return ("visit diagnosis" in flags or not (noted or kind in _TOLD_LATER)) and "time_text" not in self._paths

    def _classes(self, told: _Description, concept: Concept) -> frozenset[str]:
        resource = self._resource
        unit = "" if told.category else " ".join(strings(resource, "valueQuantity.unit", "valueQuantity.code"))
        has_value = not resource.keys().isdisjoint(_VALUES)
        return classes_of(told.event.kind, concept, told.category, "derivedFrom" in resource, has_value, unit)

    def _with_parts(self, event: Event) -> Event:
        parts = event.parts
        for node in walk(self._resource, ["component"]) if "component" in self._resource else ():
            parts += (
                with_result(changed(event, concept=datatypes.concept(node.get("code")), is_component=True), node),
            )
        if "members" in self._paths or "related" in self._paths:
            parts += tuple(self._members(event))
        return with_result(event, self._resource, parts)

    def _description(self) -> _Description:
        elements = elements_read(*self._shape, _DESCRIBED)
        text = orjson.dumps([self._resource[name] for name in elements])
        entry, known, misses = self._entry, self._references.descriptions, self._references.misses
        if (key := (self._shape[0], elements, text, entry.origin, entry.delivery, entry.base)) in known:
            return cast(_Description, known[key])
        description = self._describe()
        if misses == self._references.misses and b'"#' not in text:
            known[key] = description
        return description

    def _describe(self) -> _Description:
        resource, layout = self._resource, self._layout
        statuses = datatypes.statuses(resource, layout)
        status = next((status for status in statuses if status in layout["ended"] + layout["active"]), "")
        (dose, instructions), filed = dose_and_instructions(self._nodes("dosage")), self._nodes("filed_as")
        is_subpotent = any_set(self._nodes("subpotent"))
        event = Event(
            reference="",
            kind=Kind(str(layout["kind"])),
            concept=Concept(),
            categories=tuple(self._concepts("categories")),
            remark="the dose is recorded as subpotent, and does not count as a full one" if is_subpotent else "",
            status=status,
            uncertain=any(status in layout["uncertain"] for status in statuses),
            value="; ".join(self._names("outcome")) or None,
            flags=flags_of("severities", labels(self._nodes("severity"))),
            facts=tuple(self._facts()),
            dose=dose,
            instructions=instructions,
            route="".join([one.name.rpartition("|")[2] for one in self._concepts("route")][:1]),
            is_test=any(one in TABLE["tests"]["categories"] for one in filed) if filed else None,
            reactions=tuple(self._concepts("reactions")),
            reasons=tuple(self._concepts("reason")),
            end_reasons=self._names("end_reason"),
            sites=self._names("site"),
            places=self._names("place"),
            clinicians=tuple(self._concepts("clinician")),
            details=unique((*self._names("details"), *strings(resource, *layout["note"]))),
        )
        category = " ".join(labels(self._nodes("category")))
        return _Description(event, category, status in layout["ended"], any_set(self._nodes("ended_flags")))

    def _course(self, told: _Description) -> _Course:
        resource, paths, kind, flags, remark = self._resource, self._paths, told.event.kind, set(), ""
        time = times.happened(resource, paths)
        end = ending(resource, paths.get("end", [])) or times.written_date(resource, paths.get("end_text", []))
        if told.is_closed:
            end = end or ending(resource, paths.get("end_if_over", []))
            flags.update(["closed"] * (kind is Kind.PRESCRIPTION))
        elif kind in _DRUG_LISTS and time and not end:
            end = times.course_end(resource, paths, time)
            remark = f"its course ran out by {end.date}, though no record ends it" if end else ""
        if end and not told.is_closed and kind is not Kind.CONDITION:
            flags.add("runs out")
        if end and not time and kind not in LASTING:
            time = end
            flags.add("no start")
        return _Course(time, end, flags, remark)

    def _subject(self, told: _Description, flags: set[str]) -> Concept:
        """What the record is about. `flags` gains an allergen's class."""
        resource, concept = self._resource, merged(self._concepts("concept"))
        if told.event.kind is Kind.ALLERGY:
            flags.update(ALLERGEN_CLASSES.keys() & told.category.split())
            if not walk(resource, ["code.coding.display", "substance.coding.display"]):
                flags.add("code without a name")
            return merged([concept, *map(datatypes.concept, exposure(resource, "substance"))])
        if not concept.names and told.event.kind in MEDICATIONS:
            return Concept(concept.codes, self._naming.drug_names(concept, self._nodes("order")))
        return concept

    def _is_visit_diagnosis(self, category: str, has_date: bool) -> bool:
        """As against an entry of the problem list."""
        if "problem" in category or "concern" in category:
            return False
        return "diagnosis" in category or self._visit is not None or ("encounter" in self._paths and not has_date)

    def _as_stay(self, visit: Event) -> Event:
        wards = list(self._ward_stays(visit))
        classes = self._naming.concepts_in(walk(self._resource, ["class"]), self._entry)
        units = list(filter(is_ward, self._concepts("units")))
        is_part = "partOf" in self._resource
        if is_part and any(one.endswith("-icu") for one in strings(self._resource, "identifier.system")):
            visit = changed(visit, flags=visit.flags | {"icu"})  # numbered as an ICU stay, whatever its unit is called
        return as_stay(visit, classes, units, wards, is_part)

    def _ward_stays(self, visit: Event) -> Iterator[Event]:
        for node in self._nodes("wards"):
            start, end = moment(node, ["period.start"]), moment(node, ["period.end"])
            places = self._naming.concepts_in(walk(node, ["location"]), self._entry) if start else []
            is_on = visit.current and end is None
            status = "in-progress" if is_on else ""
            for ward in filter(is_ward, places):
                yield replace(ward_stay(visit, ward), time=start, end=end, current=is_on, status=status)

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
        return self._naming.concepts_in(self._nodes(field), self._entry) if field in self._paths else []

    def _visit_start(self) -> Moment | None:
        if self._visit:
            return self._visit.time
        followed = filter(None, (self._naming.follow(node, self._entry) for node in self._nodes("encounter")))
        visits = (visit for visit, _ in followed if not reason_to_leave_out(visit))
        return next((moment(visit, LAYOUTS["Encounter"]["time"]) for visit in visits), None)

    def _members(self, panel: Event) -> list[Event]:
        related = [one for one in self._nodes("related") if strings(one, "type") in ([], ["has-member"])]
        listed = [*self._nodes("members"), *(node for one in related for node in walk(one, ["target"]))]
        members = []
        for node in listed if self._depth < MAX_NESTING else []:
            resource, entry = self._naming.follow(node, self._entry) or ({}, self._entry)
            is_itself = entry is self._entry and resource.get("id") in (
                self._resource.get("id"),
                self._container.get("id"),
            )
            if resource.get("resourceType") == "Observation" and not is_itself and self._counts(resource, entry):
                members.append(_dated(EventReader(self._references, entry, resource, self._depth + 1)._event(), panel))
        return members


def _qualified(concept: Concept, event: Event, specimens: tuple[str, ...], classes: frozenset[str]) -> Concept:
    """With what the record says outside its code. One that names nothing goes by its first category."""
    if event.categories and not (concept.names or concept.codes):
        return event.categories[0]
    return shared_concept(concept.codes, concept.names, (*event.sites, *specimens, *sorted(classes & _QUALIFYING)))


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
