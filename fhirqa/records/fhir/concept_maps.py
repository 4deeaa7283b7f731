"""FHIR ConceptMaps from local codes to LOINC: writing them, and giving records their LOINC codes."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from fhirqa.errors import DataError
from fhirqa.files.reading import read_bytes
from fhirqa.records.fhir.datatypes import unique
from fhirqa.records.fhir.files import Resource, read_source
from fhirqa.records.fhir.layout import strings, walk
from fhirqa.records.model.chart import RESULTS, Event, Kind
from fhirqa.records.model.concept import Concept, code_of, plain_name

TESTS = RESULTS | {Kind.ORDER, Kind.PROCEDURE}  # the records that LOINC can name
TEXT_SYSTEM = "urn:fhirqa:text"  # of tests with no code: their code is "name" or "name; specimen"
_LOINC = "http://loinc.org"
_TARGET_SCOPES = ("targetUri", "targetCanonical", "targetScopeUri", "targetScopeCanonical", "targetReference.reference")

_Key = tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Link:
    """A local test and its LOINC code, if it has one."""

    system: str
    code: str
    name: str
    loinc: str = ""
    loinc_name: str = ""
    is_approved: bool = False
    comment: str = ""


@dataclass(frozen=True, eq=False)
class ConceptMap:
    """The approved, equivalent mappings of a file. `skipped` counts the others, by reason."""

    targets: Mapping[_Key, Concept]
    skipped: Counter[str] = field(default_factory=Counter)

    @classmethod
    def read(cls, path: Path) -> Self:
        skipped: Counter[str] = Counter()
        maps = [one for one, _, _ in read_source(path, Counter()) if one["resourceType"] == "ConceptMap"]
        if not maps:
            raise DataError(f"{path}: holds no ConceptMap; `qa map --concept-map` writes one")
        found: dict[_Key, dict[str, str]] = defaultdict(dict)
        for key, code, name in (mapping for one in maps for mapping in _mappings(one, skipped)):
            found[key][code] = name
        skipped["local code mapped to several LOINC codes"] += sum(len(codes) > 1 for codes in found.values())
        targets = {
            key: Concept((code_of(_LOINC, code),), unique([plain_name(name)]))
            for key, codes in found.items()
            for code, name in codes.items()
            if len(codes) == 1
        }
        if not targets:
            reasons = "; ".join(f"{count} × {reason}" for reason, count in (+skipped).items()) or "it is empty"
            raise DataError(
                f"{path}: no approved, equivalent mapping to LOINC ({reasons}); "
                "approve rows in the review sheet and run `qa map export`"
            )
        return cls(targets, +skipped)

    def apply(self, event: Event) -> Event:
        """The event with LOINC's code and name after its own. One that has a LOINC code keeps it."""
        if event.kind not in TESTS:
            return event
        concept, parts = self._mapped(event.concept), tuple(map(self.apply, event.parts))
        return (
            event if concept is event.concept and parts == event.parts else replace(event, concept=concept, parts=parts)
        )

    def _mapped(self, concept: Concept) -> Concept:
        if has_loinc(concept):
            return concept
        by_code: list[_Key] = [(code,) for code in concept.codes]
        by_code += [(code.rpartition("|")[2], name.casefold()) for code in concept.codes for name in concept.names]
        for keys in (by_code, [(concept.text_code.casefold(),)]):
            found = {self.targets[key].codes: self.targets[key] for key in keys if key in self.targets}
            if len(found) > 1:
                break
            for target in found.values():
                return replace(concept, codes=concept.codes + target.codes, names=unique(concept.names + target.names))
        return concept


def has_loinc(concept: Concept) -> bool:
    return any(code.startswith("loinc|") for code in concept.codes)


def _mappings(resource: Resource, skipped: Counter[str]) -> Iterator[tuple[_Key, str, str]]:
    for group in walk(resource, ["group"]):
        system = _text(group, "source").partition("|")[0]
        # A group may leave its system to the map, which names LOINC or the value set of all its codes.
        target_system = _text(group, "target") or _text(resource, *_TARGET_SCOPES)
        target_system = target_system.partition("|")[0].removesuffix("/vs")
        for element in walk(group, ["element"]):
            for target in walk(element, ["target"]) or [{}]:
                code, key = _text(target, "code"), _key(system, _text(element, "code"), _text(element, "display"))
                faults = {
                    "local code with no mapping": not code,
                    "mapping to another system than LOINC": code_of(target_system, "") != "loinc|",
                    "mapping that is only suggested, or not equivalent": _text(target, "equivalence", "relationship")
                    not in ("equivalent", "equal"),
                    "mapping in a ConceptMap whose status is not active": resource.get("status") != "active",
                    "mapping that depends on another element": bool(walk(target, ["dependsOn"])),
                    "mapping that does not say which local code it is for": not all(key),
                }
                if fault := next((reason for reason, holds in faults.items() if holds), ""):
                    skipped[fault] += 1
                else:
                    yield key, code, _text(target, "display")


def settled_links(path: Path) -> list[Link] | None:
    """Whatever a map's authors have settled, to any system. None unless the file is one ConceptMap."""
    try:
        resource = json.loads(read_bytes(path))
    except (ValueError, RecursionError):
        return None
    if not isinstance(resource, dict) or resource.get("resourceType") != "ConceptMap":
        return None
    return [
        Link(_text(group, "source"), _text(element, "code"), _text(element, "display"), code, is_approved=True)
        for group in walk(resource, ["group"])
        for element in walk(group, ["element"])
        for target in walk(element, ["target"])
        if (code := _text(target, "code")) and _text(target, "equivalence") != "relatedto"
    ]


def _text(node: Any, *paths: str) -> str:
    return "".join(strings(node, *paths)[:1])


def _key(system: str, code: str, name: str) -> _Key:
    if system == TEXT_SYSTEM:
        return (f"text|{plain_name(code)}".casefold(),)
    # Without its system "17" could be anyone's code, so the name must agree too.
    return (code and code_of(system, code),) if system else (code, plain_name(name).casefold())


def concept_map_resource(links: Iterable[Link]) -> Resource:
    """An R4 ConceptMap. Only approved links are `equivalent`; suggestions are `relatedto`."""
    groups: dict[str, dict[tuple[str, str], list[Resource]]] = defaultdict(lambda: defaultdict(list))
    is_active = False
    for link in links:
        is_active |= link.is_approved and bool(link.loinc)
        equivalence = "unmatched" if not link.loinc else "equivalent" if link.is_approved else "relatedto"
        target = _filled(code=link.loinc, display=link.loinc_name, equivalence=equivalence, comment=link.comment)
        if target not in (targets := groups[link.system][" ".join(link.code.split()), link.name]):
            targets.append(target)
    return _filled(
        resourceType="ConceptMap",
        name="LocalTestsToLoinc",
        status="active" if is_active else "draft",
        group=[
            _filled(
                source=system,
                target=_LOINC,
                element=[_filled(code=code, display=name, target=found) for (code, name), found in elements.items()],
            )
            for system, elements in groups.items()
        ],
    )


def _filled(**elements: Any) -> Resource:
    """FHIR forbids empty elements."""
    return {name: value for name, value in elements.items() if value}
