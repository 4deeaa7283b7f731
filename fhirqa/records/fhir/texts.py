"""Numbers, ranges, dates and lengths that a system sent as text. What could mean two things is not read."""

import re
from contextlib import suppress
from datetime import datetime
from functools import lru_cache

from fhirqa.records.fhir.layout import TABLE
from fhirqa.records.model.quantity import UNIT_SPELLINGS, Quantity
from fhirqa.records.model.time import Moment

Bounds = tuple[Quantity | None, Quantity | None]

_RULES = TABLE["texts"]
_NUMBER = r"-?(?:\d{1,15}(?:\.\d+)?|\.\d+)"
_AMOUNT = re.compile(rf"({'|'.join(map(re.escape, _RULES['comparators']))})? ?({_NUMBER}) ?(\S*)", re.IGNORECASE)
_RANGE = re.compile(rf"({_NUMBER}) ?(\S*?) ?(?:-|–|to) ?({_NUMBER}) ?(\S*)")
_PRESSURE = re.compile(r"(\d{2,3}) ?/ ?(\d{2,3})(?: ?mm ?\[?hg\]?)?", re.IGNORECASE)
_AGE, _COURSE, _GOES_ON = (re.compile(_RULES[name], re.IGNORECASE) for name in ("age", "course", "goes_on"))


def _is_unit(text: str) -> bool:
    return all(not part or part.lower() in UNIT_SPELLINGS for part in text.split("/")) or text.lower() in UNIT_SPELLINGS


@lru_cache(maxsize=1 << 12)
def amount(text: str) -> Quantity | None:
    """Of "9.1 %" or "<5", but not of "2+" or "1,200"."""
    if (match := _AMOUNT.fullmatch(text)) and _is_unit(match[3]):
        return Quantity(float(match[2]), match[3], comparator=_RULES["comparators"].get((match[1] or "").lower()))
    return None


@lru_cache(maxsize=1 << 12)
def bounds(text: str) -> Bounds:
    """Of "3.5 - 5.1 mmol/L" or "<150"."""
    text = " ".join(text.split()).strip("()")
    if (match := _RANGE.fullmatch(text)) and match[2] in ("", match[4]) and _is_unit(match[4]):
        low, high = (Quantity(float(number), match[4]) for number in (match[1], match[3]))
        return (low, high) if low.value <= high.value else (None, None)
    if (limit := amount(text)) and limit.comparator:
        return (None, limit) if "<" in limit.comparator else (limit, None)
    return None, None


def pressures(text: str) -> list[Quantity]:
    match = _PRESSURE.fullmatch(text)
    return [Quantity(int(number), "mmHg", "mm[Hg]") for number in match.groups()] if match else []


def date(text: str) -> Moment | None:
    text = re.sub(r"(?i)^(in|on|since) |[,.](?= |$)", "", " ".join(text.split()))
    with suppress(ValueError):
        return Moment.parse(text)
    found = set()
    for written, as_iso in _RULES["dates"].items():
        with suppress(ValueError):
            found.add(Moment.parse(datetime.strptime(text, written).strftime(as_iso)))
    return found.pop() if len(found) == 1 else None


def age(text: str) -> Quantity | None:
    match = _AGE.fullmatch(text.strip())
    return Quantity(int(match[1] or match[2]), "years", "a") if match else None


def course(instructions: str) -> Quantity | None:
    """The length in "500 mg tid for 7 days", unless something follows it or it comes round again."""
    found = _COURSE.findall(instructions)
    if len(found) != 1 or _GOES_ON.search(instructions):
        return None
    return Quantity(int(found[0][0]), ucum="d" if found[0][1].lower() == "d" else "wk")
