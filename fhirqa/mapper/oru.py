"""The text results in HL7 v2 ORU messages."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import hl7

from fhirqa.errors import DataError
from fhirqa.files.reading import decode, read_bytes

_Order = tuple[str, str, str, str]  # its text, local name, local code and LOINC code

_TEXT_TYPES = ("TX", "FT", "ST")
_WITHDRAWN = ("D", "W", "X")


def read_orders(path: Path, skipped: Counter[str]) -> Iterator[_Order]:
    text = re.sub(r"[\r\n\x0b\x1c]+", "\r", decode(read_bytes(path), path)).strip()
    if not text.startswith(("MSH", "FHS", "BHS")):
        raise DataError(f"{path}: not HL7 v2, which starts with MSH; name a table .csv or .xlsx, and FHIR .json")
    for number, raw in enumerate(hl7.split_file(text), 1):
        try:
            message = hl7.parse(raw)
            if _field(message.segment("MSH"), 9) == "ORU":
                yield from _orders(message, skipped)
            else:
                skipped["HL7 message that is not an ORU"] += 1
        except (hl7.ParseException, IndexError, KeyError, ValueError, AssertionError):
            raise DataError(f"{path}, message {number}: not a well-formed HL7 v2 message") from None


def _orders(message: Any, skipped: Counter[str]) -> Iterator[_Order]:
    orders: list[tuple[Any, list[str]]] = []
    for segment in message:
        if str(segment[0]) == "OBR":
            orders.append((segment, []))
        elif str(segment[0]) == "OBX" and orders:
            if _field(segment, 2) in _TEXT_TYPES and _field(segment, 11) not in _WITHDRAWN:
                orders[-1][1].extend(message.unescape(str(line)) for line in (segment[5] if len(segment) > 5 else ()))
            else:
                skipped["OBX segment that is not text, or was withdrawn"] += 1
    for order, lines in orders:
        # OBR-4 holds up to two of code^name^system.
        codings = [[_field(order, 4, start + at) for at in range(3)] for start in (1, 4)]
        local = next((coding for coding in codings if coding[2] != "LN"), ["", ""])
        loinc = next((coding[0] for coding in codings if coding[2] == "LN"), "")
        yield "\n".join(lines).replace("\r", "\n"), local[1], local[0], loinc


def _field(segment: Any, number: int, component: int = 1) -> str:
    try:
        return str(segment.extract_field(field_num=number, component_num=component))
    except IndexError:  # trailing fields and components may be left out
        return ""
