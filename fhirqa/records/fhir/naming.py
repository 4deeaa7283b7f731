"""What a resource's concepts and references name: a drug, a place, a clinician."""

from collections import Counter
from collections.abc import Iterable
from typing import Any
from urllib.parse import quote

from fhirqa.records.fhir import datatypes
from fhirqa.records.fhir.datatypes import merged, unique
from fhirqa.records.fhir.entries import Entry, contained_in, target_of
from fhirqa.records.fhir.exclusions import reason_to_leave_out
from fhirqa.records.fhir.files import Resource
from fhirqa.records.fhir.layout import TABLE, layout_of, strings, walk
from fhirqa.records.fhir.references import References
from fhirqa.records.model.concept import Concept, plain_name

MAX_NESTING = 3  # panels within panels and mixtures of mixtures; it also ends cycles


class Naming:
    """For one entry, whose resource is `container`. A `source` is the entry that a reference is written in."""

    def __init__(self, references: References, entry: Entry, container: Resource) -> None:
        self._references, self._entry, self._container = references, entry, container

    def concepts_in(self, nodes: Iterable[Any], source: Entry, depth: int = 0) -> list[Concept]:
        return [one for node in nodes if (one := self._concept(node, source, depth)).codes or one.names]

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
        followed = self.follow(node, source, not strings(node, "display")) if depth < MAX_NESTING else None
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

    def drug_names(self, drug: Concept, orders: list[Any]) -> tuple[str, ...]:
        """For a drug with only a code: the name of the Medication that it identifies, or else of its order."""
        for code in drug.codes:
            if name := self._name_of_code(code):
                return (name,)
        for node in orders:
            for order in self._references.matches(target_of(node), self._entry)[:1] if target_of(node) else ():
                resource = order.load()
                ordered = merged(self.concepts_in(walk(resource, layout_of(resource).get("concept", [])), order, 1))
                if ordered.names:
                    return ordered.names[:1]
        return ()

    def _name_of_code(self, code: str) -> str:
        known, misses = self._references.concepts, self._references.misses
        if (key := (code, self._entry.origin, self._entry.delivery)) in known:
            return "".join(known[key].names)
        names: Counter[str] = Counter()
        found = self._references.matches(f"Medication?identifier={quote(code, safe='/:|')}", self._entry)
        # One that other references have fetched too counts once, or the order of reading would choose the name.
        for entry in {(one.reference, one.json): one for one in found}.values():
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
        if ingredients := self.concepts_in(walk(medication, TABLE["medication"]["ingredients"]), source, depth + 1):
            return [" / ".join(unique(ingredient.name for ingredient in ingredients))]
        named = (one for one in walk(medication, ["identifier"]) if "".join(strings(one, "system")).endswith("name"))
        return [name for identifier in named for name in strings(identifier, "value")]

    def follow(self, reference: Any, source: Entry, is_needed: bool = True) -> tuple[Resource, Entry] | None:
        target = target_of(reference)
        if target.startswith("#"):
            container = self._container if source is self._entry else source.load()
            resource = contained_in(container, target)
            if resource is None or not self._references.shares_patient(resource, source):
                return None
            return resource, source
        entry = self._references.resolve(target, source, is_needed)
        return (entry.load(), entry) if entry else None
