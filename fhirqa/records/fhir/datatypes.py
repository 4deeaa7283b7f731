"""FHIR's data types as this package's values."""

import math
import re
from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache
from typing import Any

import orjson

from fhirqa.records.fhir import texts
from fhirqa.records.fhir.files import Resource
from fhirqa.records.fhir.layout import TABLE, Layout, strings, walk
from fhirqa.records.model.chart import Patient, Value
from fhirqa.records.model.concept import Concept, code_of, plain_name
from fhirqa.records.model.quantity import Quantity
from fhirqa.records.model.time import Moment

_UCUM = "http://unitsofmeasure.org"
_MARITAL = TABLE["marital"]
_COMPARATORS = ("<", "<=", ">=", ">", "ad")
_NUMBER_AS_TEXT = re.compile(r"\s*(<=|>=|<|>)?\s*(-?\d+(?:\.\d+)?)\s*")
_ICD_10 = re.compile(r"[A-UW-Z]\d\d\.[\dA-Z]{1,4}")  # ICD-9 has V codes of this shape
_parse_moment = lru_cache(maxsize=1 << 12)(Moment.parse)  # the results of one panel share a time


class MalformedError(ValueError):
    """An element does not hold what FHIR says it must."""


def unique(items: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, items)))


def merged(concepts: list[Concept]) -> Concept:
    if len(concepts) == 1 and not concepts[0].qualifiers:
        return concepts[0]
    return Concept(
        unique(code for concept in concepts for code in concept.codes),
        unique(name for concept in concepts for name in concept.names),
    )


def concept(node: Any) -> Concept:
    """From a CodeableConcept, a Coding, a plain string or the concept of an R5 CodeableReference."""
    return _concept(orjson.dumps(node))


@lru_cache(maxsize=1 << 14)
def _concept(text: bytes) -> Concept:
    """A chart repeats a few concepts many times."""
    node = orjson.loads(text)
    node = node.get("concept", node) if isinstance(node, dict) else node
    if isinstance(node, str):
        return Concept(names=unique([plain_name(node)]))
    codes, names = [], strings(node, "text")
    for coding in walk(node, ["coding"]) or [node]:
        system, code = "".join(strings(coding, "system")), "".join(strings(coding, "code"))
        if code and "nullflavor" not in system.lower() and not system.endswith("data-absent-reason"):
            codes.append(code_of(system or ("icd10" if _ICD_10.fullmatch(code) else ""), code))
            spelled_out = TABLE["displays"].get(code, "") if "v3" in system or not system else ""
            if not names and "display" not in coding:
                spelled_out = spelled_out or TABLE["displays"].get(codes[-1], "")
            names.extend([*(strings(coding, "display") or [_name_in_code(system, code)]), spelled_out])
        elif not code:
            names.extend(strings(coding, "display"))
    return Concept(unique(codes), unique(map(plain_name, names)))


def _name_in_code(system: str, code: str) -> str:
    """Some local systems use the name as the code."""
    return code if system.endswith("name") or " " in code or (code.isalpha() and not code.isupper()) else ""


def labels(nodes: list[Any]) -> list[str]:
    """Every code and name in these elements, in lower case, for comparing with the table."""
    return list(_labels(orjson.dumps(nodes))) if nodes else []


@lru_cache(maxsize=1 << 12)
def _labels(text: bytes) -> tuple[str, ...]:
    found = map(concept, orjson.loads(text))
    return tuple(own.rpartition("|")[2].lower().rstrip(". ") for one in found for own in (*one.codes, *one.names))


def statuses(node: Any, layout: Layout) -> list[str]:
    """Spelled as codes, so that a text-only "Entered in Error" is one too."""
    return list(_statuses(orjson.dumps(walk(node, layout["status"]))))


@lru_cache(maxsize=1 << 10)
def _statuses(text: bytes) -> tuple[str, ...]:
    return tuple(label.replace(" ", "-").replace("_", "-") for label in _labels(text))


def any_set(flags: list[Any]) -> bool:
    """Some exports write booleans as text, and "true" must not pass for false."""
    return bool(flags) and any(flag and str(flag).lower() != "false" for flag in flags)


def moment(node: Any, paths: Iterable[str]) -> Moment | None:
    """The earliest time at the first path that has any."""
    for path in paths:
        if "." not in path and type(node) is dict and type(text := node.get(path)) is str and text:  # most are so
            return _moment(text, path)
        if len(found := walk(node, [path])) == 1:
            return _moment(found[0], path)
        if found:
            return min((_moment(text, path) for text in found), key=lambda one: one.instant)
    return None


def ending(node: Any, paths: Iterable[str]) -> Moment | None:
    """The same for an end. A taper ends with its last step, and not at all while one step is open."""
    for path in paths:
        element, _, rest = path.partition(".")
        ends = [[_moment(text, path) for text in walk(step, [rest])] for step in walk(node, [element])]
        if ends and all(ends):
            return max((end for own in ends for end in own), key=lambda one: one.instant)
    return None


def _moment(text: Any, path: str) -> Moment:
    try:
        return _parse_moment(str(text).strip())
    except ValueError:
        raise MalformedError(f"{path} is {str(text)[:40]!r}, not a FHIR date such as 2024-03-01") from None


def quantity(node: Any) -> Quantity | None:
    return _quantity(orjson.dumps(node))


@lru_cache(maxsize=1 << 12)
def _quantity(written: bytes) -> Quantity | None:
    """Doses, and the results of common tests, come again and again."""
    node = orjson.loads(written)
    if not isinstance(node, dict | None):
        raise MalformedError(f"a quantity is {str(node)[:40]!r}, not an object with a value and a unit")
    if node is None or node.get("value") is None:
        return None
    value = node["value"]
    if isinstance(value, str) and (text := _NUMBER_AS_TEXT.fullmatch(value)) and not text[1]:
        value = float(value)
    if type(value) not in (int, float) or not math.isfinite(value):
        raise MalformedError(f"a quantity's value is {str(value)[:40]!r}, not a number")
    comparator = node.get("comparator") or None
    if comparator and comparator not in _COMPARATORS:
        raise MalformedError(f"a comparator is {str(comparator)[:40]!r}, not one of {' '.join(_COMPARATORS)}")
    unit, code = "".join(strings(node, "unit")), "".join(strings(node, "code"))
    return Quantity(value, unit or code, code if str(node.get("system")).rstrip("/") == _UCUM else "", comparator)


def span(node: Any) -> str:
    """A Range in words."""
    low, high = bounds(node)
    if low and high:
        return f"{low} to {high}"
    return f"at least {low}" if low else f"up to {high}" if high else ""


def bounds(node: Any, sides: tuple[str, str] = ("low", "high")) -> tuple[Quantity | None, Quantity | None]:
    first, second = (next(map(quantity, walk(node, [side])), None) for side in sides)
    return first, second


@lru_cache(maxsize=1 << 10)
def value_keys(keys: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(key for key in keys if key.startswith("value"))


def value(node: Resource) -> Value | None:
    """The value[x] of an Observation or component."""
    for key in value_keys(tuple(node)):
        content = node[key]
        match key, content:
            case "valueQuantity", _:
                return quantity(content)
            case (("valueInteger" | "valueDecimal"), _):
                return quantity({"value": content})
            case "valueBoolean", bool():
                return content
            case (("valueString" | "valueTime" | "valueMarkdown"), str()):
                text = " ".join(content.split())
                return texts.amount(text) or text
            case "valueCodeableConcept", _:
                coded = concept(content)
                return coded.name if coded.names or coded.codes else None
            case (("valueDateTime" | "valuePeriod"), _):
                return moment(node, ["valueDateTime", "valuePeriod.start"])
            case (("valueRange" | "valueSampledData" | "valueRatio"), _):
                return _several_numbers(key, content)
    return None


def _several_numbers(key: str, content: Any) -> Value | None:
    if key == "valueSampledData":
        ends = _sampled(content)
        return f"samples from {ends[0]} to {ends[1]}" if ends else "sampled data"
    if key == "valueRatio":
        sides = bounds(content, ("numerator", "denominator"))
        return ":".join(map(str, sides)) if all(sides) else None
    low, high = bounds(content)
    if low and high:
        return low if low == high else span(content)
    return replace(low, comparator=">=") if low else replace(high, comparator="<=") if high else None


def spread(node: Resource) -> tuple[Quantity, Quantity] | None:
    """The least and the most of a value that is no one number."""
    if "valueSampledData" in node:
        return _sampled(node["valueSampledData"])
    low, high = (
        bounds(node["valueRange"]) if "valueRange" in node else texts.bounds("".join(strings(node, "valueString")))
    )
    return (low, high) if low and high else None


def _sampled(node: Any) -> tuple[Quantity, Quantity] | None:
    """None for several channels, or where a sample lies beyond what the device can measure (L, U)."""
    origin = next(map(quantity, walk(node, ["origin"])), None)
    if origin is None or node.get("dimensions", 1) != 1:
        return None
    try:
        points = (float(one) for one in "".join(strings(node, "data")).split() if one != "E")
        values = sorted(origin.value + float(node.get("factor", 1)) * point for point in points)
    except (ValueError, TypeError):
        return None
    is_sound = values and all(map(math.isfinite, values))
    return (replace(origin, value=values[0]), replace(origin, value=values[-1])) if is_sound else None


def person_names(resource: Resource) -> tuple[str, ...]:
    names = walk(resource, ["name"])
    return unique(
        name if isinstance(name, str) else " ".join(strings(name, "given", "family") or strings(name, "text"))
        for name in names
    )


def _us_core_trait(patient: Resource, trait: str) -> str:
    """Race or ethnicity. DSTU2 gives one concept; later versions nest a text and categories."""
    for extension in walk(patient, ["extension"]):
        if any(url.endswith((f"us-core-{trait}", f"argo-{trait}")) for url in strings(extension, "url")):
            coded = map(concept, walk(extension, ["valueCodeableConcept", "valueCoding", "extension.valueCoding"]))
            # Older Synthea charts give "race" as the text of every race.
            said = (next((name for name in one.names if name.lower() != trait), "") for one in coded)
            names = strings(extension, "extension.valueString") or list(filter(None, said))
            return ", ".join(unique(names))
    return ""


def patient(resource: Resource, own_id: str) -> Patient:
    birth, death = moment(resource, ["birthDate"]), moment(resource, ["deceasedDateTime"])
    if birth and death and death.last < birth.first:  # a placeholder, such as 1900-01-01
        death = None
    return Patient(
        id=own_id,
        names=person_names(resource),
        identifiers=unique(strings(resource, "identifier.value")),
        gender="".join(strings(resource, "gender")),
        birth=birth,
        death=death,
        marital_status=next(
            (_MARITAL.get(label, label) for label in labels(walk(resource, ["maritalStatus"]))[::-1]), ""
        ),
        race=_us_core_trait(resource, "race"),
        ethnicity=_us_core_trait(resource, "ethnicity"),
        is_in_us=any(
            one.upper() in ("US", "USA") or "/fhir/us/" in one
            for one in strings(resource, "address.country", "extension.url")
        ),
        deceased=death is not None or any_set(walk(resource, ["deceasedBoolean"])),
    )
