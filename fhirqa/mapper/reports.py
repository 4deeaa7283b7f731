"""Reads reports from tables, FHIR DiagnosticReports and HL7 v2 ORU messages."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from fhirqa.errors import DataError
from fhirqa.files.reading import suffix_of
from fhirqa.files.tables import TABLE_SUFFIXES, read_table
from fhirqa.mapper.loinc.table import code_in
from fhirqa.mapper.terms import headings
from fhirqa.package_data import read_toml
from fhirqa.records.model.chart import RESULTS, Kind
from fhirqa.records.sources import open_data

_POINTER = re.compile(read_toml("mapper/data/reports.toml")["empty"])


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
    table = read_table(path, headings("reports"), optional=("name", "code", "loinc"))
    for row in table.rows:
        yield Report(row["text"], row["name"], table.code(row, "code"), code_in(table, row, "loinc"))


def _from_fhir(path: Path, skipped: Counter[str]) -> Iterator[Report]:
    data = open_data(path)
    for patient in data.patients:
        chart, texts = data.chart_by_id(patient.id), defaultdict(list)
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
    from fhirqa.mapper.oru import read_orders

    return (Report(*order) for order in read_orders(path, skipped))
