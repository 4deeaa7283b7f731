"""Numbers with units in a question, and the comparisons that they stand in."""

import re
from dataclasses import dataclass

from fhirqa.errors import UsageError
from fhirqa.package_data import phrases
from fhirqa.qa.execution.timeframes import RULES, any_of
from fhirqa.records.model.quantity import UNIT_SPELLINGS, Quantity

_LEADING = {phrase: name for name, listing in RULES["comparisons"].items() for phrase in phrases(listing)}
_TRAILING = {phrase: name for name, listing in RULES["trailing_comparisons"].items() for phrase in phrases(listing)}

_NUMBER = r"[-−]?(?:\d{1,3}(?:,\d{3})+|\d+)(?:\.\d+)?|[-−]?\.\d+"
_UNIT = rf"(?:°\s*)?{any_of(UNIT_SPELLINGS)}(?:\s*(?:/|per\s)\s*{any_of(UNIT_SPELLINGS)})*(?![\w/])|°|degrees?\b"
_MEASURE = rf"(?:{_NUMBER})(?:\s*/\s*\d+)?(?:\s*(?:{_UNIT})|(?![\w%]|[.,/:-]\d))"
_PARTS = re.compile(rf"({_NUMBER})(?:\s*/\s*(\d+))?\s*(.*)")
_RANGE = re.compile(rf"\bbetween\s+({_MEASURE})\s+and\s+({_MEASURE})", re.IGNORECASE)
_COMPARED = re.compile(rf"((?:(?<!\w)|(?=[<>≥≤])){any_of(_LEADING)})\s*({_MEASURE})", re.IGNORECASE)
_BOUNDED = re.compile(rf"(?<![\w.-])({_MEASURE})\s+({any_of(_TRAILING)})\b", re.IGNORECASE)
_DOSE = re.compile(rf"(?<![\w.-])(?:{_NUMBER})\s*(?:mg|mcg|g|units?|iu|meq|ml)(?:/\w+)?\b", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Measurement:
    start: int
    end: int
    operator: str
    measures: tuple[str, ...]


def find_measurements(text: str) -> list[Measurement]:
    """A measurement with no comparison is a dose, as in "lisinopril 10 mg"."""

    def plain(phrase: str) -> str:
        return " ".join(phrase.lower().split())

    found: list[Measurement] = []

    def add(match: re.Match[str], operator: str, *measures: str) -> None:
        if all(match.end() <= other.start or match.start() >= other.end for other in found):
            found.append(Measurement(match.start(), match.end(), operator, measures))

    for match in _RANGE.finditer(text):
        low, high = match.groups()
        unit = parse_measure(high)[0].unit
        add(match, "between", low if parse_measure(low)[0].unit else f"{low} {unit}".strip(), high)
    for match in _COMPARED.finditer(text):
        add(match, _LEADING[plain(match[1])], match[2])
    for match in _BOUNDED.finditer(text):
        add(match, _TRAILING[plain(match[2])], match[1])
    for match in _DOSE.finditer(text):
        add(match, "has_dose", match[0])
    return found


def parse_measure(text: str) -> tuple[Quantity, ...]:
    """One quantity, or two for a blood pressure such as "140/90"."""
    match = _PARTS.fullmatch(text.strip())
    if not match:
        raise UsageError(f"cannot read the measurement {text!r}; write one such as '9 mg/dL'")
    unit = re.sub(r"\s*(/|\bper\b)\s*", "/", match[3]) if match[3].lower() not in UNIT_SPELLINGS else match[3]
    unit = "" if unit.lower() in ("°", "degree", "degrees") else unit.replace("° ", "°")
    numbers = (number.replace(",", "").replace("−", "-") for number in match.groups()[:2] if number)
    return tuple(Quantity(float(number), unit) for number in numbers)
