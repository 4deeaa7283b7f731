"""FHIR's data types as this package's values."""

import math
import re
from collections.abc import Iterable
from typing import Any

from fhirqa.records.chart import Patient, Value
from fhirqa.records.concept import Concept, code_of, plain_name
from fhirqa.records.files import Resource
from fhirqa.records.layout import TABLE, strings, walk
from fhirqa.records.quantity import Quantity
from fhirqa.records.time import Moment

_UCUM = "http://unitsofmeasure.org"
_NUMBER_AS_TEXT = re.compile(r"\s*(<=|>=|<|>)?\s*(-?\d+(?:\.\d+)?)\s*")


class MalformedError(ValueError):
    """An element does not hold what FHIR says it must."""


def unique(items: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, items)))


def merged(concepts: list[Concept]) -> Concept:
    return Concept(
        unique(code for concept in concepts for code in concept.codes),
        unique(name for concept in concepts for name in concept.names),
    )


def concept(node: Any) -> Concept:
    """From a CodeableConcept, a Coding or a plain string."""
    if isinstance(node, str):
        return Concept(names=unique([plain_name(node)]))
    codes, names = [], strings(node, "text")
    for coding in walk(node, ["coding"]) or [node]:
        system, code = "".join(strings(coding, "system")), "".join(strings(coding, "code"))
        if code and "nullflavor" not in system.lower() and not system.endswith("data-absent-reason"):
            codes.append(code_of(system, code))
            # Some local systems use the name as the code.
            is_name = system.endswith("name") or " " in code or (code.isalpha() and not code.isupper())
            spelled_out = TABLE["displays"].get(code) if "v3" in system or not system else None
            names.extend(strings(coding, "display") or [spelled_out or (code if is_name else "")])
        elif not code:
            names.extend(strings(coding, "display"))
    return Concept(unique(codes), unique(map(plain_name, names)))


def labels(nodes: list[Any]) -> list[str]:
    """Every code and name in these elements, in lower case, for comparing with the table."""
    found = [concept(node) for node in nodes]
    return [text.rpartition("|")[2].lower().rstrip(". ") for one in found for text in (*one.codes, *one.names)]


def moment(node: Any, paths: Iterable[str]) -> Moment | None:
    for path in paths:
        for text in walk(node, [path]):
            try:
                return Moment.parse(str(text).strip())
            except ValueError:
                raise MalformedError(f"{path} is {str(text)[:40]!r}, not a FHIR date such as 2024-03-01") from None
    return None


def quantity(node: Any) -> Quantity | None:
    if not isinstance(node, dict) or node.get("value") is None:
        return None
    value = node["value"]
    if isinstance(value, str) and (text := _NUMBER_AS_TEXT.fullmatch(value)) and not text[1]:
        value = float(value)
    if type(value) not in (int, float) or not math.isfinite(value):
        raise MalformedError(f"a quantity's value is {str(value)[:40]!r}, not a number")
    unit, code = "".join(strings(node, "unit")), "".join(strings(node, "code"))
    comparator = "".join(strings(node, "comparator")) or None
    return Quantity(value, unit or code, code if node.get("system") == _UCUM else "", comparator)


def span(node: Any) -> str:
    """A Range in words."""
    return " to ".join(str(bound) for bound in map(quantity, walk(node, ["low", "high"])) if bound)


def value(node: Resource) -> Value | None:
    """The value[x] of an Observation or component."""
    for key, content in node.items():
        match key, content:
            case "valueQuantity", _:
                return quantity(content)
            case (("valueInteger" | "valueDecimal"), _):
                return quantity({"value": content})
            case "valueBoolean", bool():
                return content
            case (("valueString" | "valueTime" | "valueMarkdown"), str()):
                if number := _NUMBER_AS_TEXT.fullmatch(content):
                    return Quantity(float(number[2]), comparator=number[1])
                return " ".join(content.split())
            case "valueCodeableConcept", _:
                return concept(content).name
            case (("valueDateTime" | "valuePeriod"), _):
                return moment(node, ["valueDateTime", "valuePeriod.start"])
            case "valueRange", _:
                return span(content)
            case "valueRatio", _:
                return ":".join(str(quantity(side)) for side in walk(content, ["numerator", "denominator"]))
    return None


def person_names(resource: Resource) -> tuple[str, ...]:
    names = walk(resource, ["name"])
    return unique(
        name if isinstance(name, str) else " ".join(strings(name, "given", "family") or strings(name, "text"))
        for name in names
    )


def patient(resource: Resource, own_id: str) -> Patient:
    death = moment(resource, ["deceasedDateTime"])
    return Patient(
        id=own_id,
        names=person_names(resource),
        identifiers=unique(strings(resource, "identifier.value")),
        gender="".join(strings(resource, "gender")),
        birth=moment(resource, ["birthDate"]),
        death=death,
        deceased=death is not None or resource.get("deceasedBoolean") is True,
    )
