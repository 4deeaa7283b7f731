"""Reads reports from tables, FHIR DiagnosticReports and HL7 v2 ORU messages."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fhirqa.errors import DataError
from fhirqa.mapper.loinc import CODE_HEADINGS, code_in
from fhirqa.package_data import phrases, read_toml
from fhirqa.reading import decode, read_bytes, suffix_of
from fhirqa.records.chart import RESULTS, Kind
from fhirqa.records.sources import open_data
from fhirqa.tables import TABLE_SUFFIXES, read_table

_COLUMNS = {"loinc": CODE_HEADINGS} | {
    name: tuple(phrases(listing)) for name, listing in read_toml("mapper/data/columns.toml")["reports"].items()
}
_POINTER = re.compile(read_toml("mapper/data/reports.toml")["empty"])
_TEXT_TYPES = ("TX", "FT", "ST")
_WITHDRAWN = ("D", "W", "X")


@dataclass(frozen=True, slots=True)
class Report:
    """The text of one exam, with the local name and code of its test, and LOINC's if it has been mapped."""

    text: str
    name: str = ""
    code: str = ""
    loinc: str = ""


def read_reports(*paths: Path, skipped: Counter[str] | None = None) -> list[Report]:
    """Tables (.csv, .tsv, .xlsx), FHIR (.json, .ndjson, a folder) or HL7 v2 (any other file)."""
    skipped = Counter() if skipped is None else skipped
    reports: list[Report] = []
    for path in paths:
        suffix = suffix_of(path)
        is_fhir = path.is_dir() or suffix in (".json", ".ndjson", ".jsonl")
        reader = _from_fhir if is_fhir else _from_table if suffix in TABLE_SUFFIXES else _from_hl7
        before = len(reports)
        for report in reader(path, skipped):
            if not report.text.strip() or _POINTER.fullmatch(report.text):
                skipped["report with no text of its own"] += 1
            elif not (report.name or report.code or report.loinc):
                skipped["report that names no test"] += 1
            else:
                reports.append(report)
        if len(reports) == before:
            causes = "".join(f"; {count:,} × {reason}" for reason, count in (+skipped).items())
            raise DataError(f"{path}: no report with both a text and the name or code of its test{causes}")
    return reports


def _from_table(path: Path, skipped: Counter[str]) -> Iterator[Report]:
    table = read_table(path, _COLUMNS, optional=("name", "code", "loinc"))
    for row in table.rows:
        yield Report(row["text"], row["name"], table.code(row, "code"), code_in(table, row, "loinc"))


def _from_fhir(path: Path, skipped: Counter[str]) -> Iterator[Report]:
    data = open_data(path)
    for patient in data.patients:
        chart, texts = data.chart(patient.id), defaultdict(list)
        notes = chart.notes()
        skipped.update(notes.unread)
        for note in notes.notes:
            texts[note.reference].append(note.text)
        for event in chart.section(RESULTS).events:
            if event.kind is Kind.REPORT:
                inline = [one.value for one in (*event.parts, event) if isinstance(one.value, str)]
                codes = [code.partition("|") for code in event.concept.codes]
                local = next((code for system, _, code in codes if system != "loinc"), "")
                loinc = next((code for system, _, code in codes if system == "loinc"), "")
                yield Report(
                    "\n".join(texts[event.reference] or inline), "".join(event.concept.names[:1]), local, loinc
                )
    skipped.update(data.skipped)


def _from_hl7(path: Path, skipped: Counter[str]) -> Iterator[Report]:
    import hl7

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


def _orders(message: Any, skipped: Counter[str]) -> Iterator[Report]:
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
        yield Report("\n".join(lines).replace("\r", "\n"), local[1], local[0], loinc)


def _field(segment: Any, number: int, component: int = 1) -> str:
    try:
        return str(segment.extract_field(field_num=number, component_num=component))
    except IndexError:  # trailing fields and components may be left out
        return ""
