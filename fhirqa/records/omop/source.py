"""OMOP CDM tables as charts, by the table in data/omop.toml."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from math import isfinite
from pathlib import Path
from typing import Any

import duckdb

from fhirqa.errors import DataError
from fhirqa.package_data import read_toml
from fhirqa.records.fhir.concept_maps import ConceptMap
from fhirqa.records.fhir.notes import within_limit, without_copies
from fhirqa.records.model.chart import Chart, Event, Kind, Note, Notes, Patient, Section
from fhirqa.records.model.concept import Concept, plain_name
from fhirqa.records.model.quantity import Quantity
from fhirqa.records.model.time import Moment
from fhirqa.records.omop.tables import load_concepts, load_table, table_files

Row = tuple[Any, ...]

_RULES = read_toml("records/data/omop.toml")
_TABLES: dict[str, dict[str, Any]] = _RULES["tables"]
_HISTORY = re.compile(_RULES["history"]["names"], re.IGNORECASE)
_FIELDS = (
    "id",
    "time",
    "end",
    "visit",
    "concept",
    "source_concept",
    "source",
    "number",
    "text",
    "answer",
    "unit",
    "unit_text",
    "operator",
)
_SORTED = """
CREATE TABLE rows AS SELECT batch, patient, origin, id, time, "end", visit,
    own.system || '|' || own.code, own.names, theirs.system || '|' || theirs.code, theirs.names, source,
    number, coalesce(text, answer.names[1]), coalesce(unit.code, unit_text), operator,
    answer.system || '|' || answer.code, answer.names, answer.domain
FROM facts JOIN people USING (patient)
    LEFT JOIN concepts AS own ON own.concept_id = concept
    LEFT JOIN concepts AS theirs ON theirs.concept_id = source_concept
    LEFT JOIN concepts AS answer ON answer.concept_id = facts.answer
    LEFT JOIN concepts AS unit ON unit.concept_id = facts.unit
ORDER BY batch;
CREATE TABLE persons AS SELECT batch, patient, gender_concept_id, year_of_birth
FROM people LEFT JOIN person ON person_id = patient ORDER BY batch
"""


def is_omop(path: Path) -> bool:
    return path.is_dir() and any(table_files(path, table) for table in ("person", *_TABLES))


def load(database: duckdb.DuckDBPyConnection, folder: Path, skipped: Counter[str], unread: Counter[str]) -> str:
    """Copies the tables, and gives the query for their patients."""
    if not load_concepts(database, folder):
        raise DataError(f"{folder}: OMOP data needs its CONCEPT table, which gives the codes their names")
    load_table(database, folder, "person", ["person_id"], ["gender_concept_id", "year_of_birth"])
    selects = []
    for table, layout in _TABLES.items():
        columns = {field: layout[field] for field in _FIELDS if field in layout}
        required = ["person_id", *(columns[field] for field in layout["required"])]
        load_table(database, folder, table, required, [one for one in columns.values() if one not in required])
        fields = ", ".join(f'{columns.get(field, "NULL::TEXT")} AS "{field}"' for field in _FIELDS)
        selects.append(f"SELECT person_id AS patient, '{table}' AS origin, {fields} FROM {table}")
    database.execute(f"CREATE TEMP VIEW facts AS {' UNION ALL '.join(selects)}")
    for origin, count in database.execute(
        "SELECT origin, count(*) FROM facts WHERE patient IS NULL GROUP BY 1"
    ).fetchall():
        (unread if origin == "note" else skipped)[f"{origin} row without a person_id"] += count
    return "SELECT person_id AS patient FROM person UNION SELECT patient FROM facts"


def sort(database: duckdb.DuckDBPyConnection) -> None:
    database.execute(_SORTED)


def charts(
    database: duckdb.DuckDBPyConnection, batch: int, skipped: Counter[str], concept_map: ConceptMap | None
) -> Iterator[Chart]:
    rows: dict[str, list[Row]] = defaultdict(list)
    for _, patient, *row in database.execute("FROM rows WHERE batch = ?", [batch]).fetchall():
        rows[patient].append(tuple(row))
    people = {row[1]: row[2:] for row in database.execute("FROM persons WHERE batch = ?", [batch]).fetchall()}
    for own_id, (gender, born) in sorted(people.items()):
        birth = _moment(born and born.removesuffix(".0"), f"person {own_id}")
        patient = Patient(own_id, gender=_RULES["genders"].get(gender, ""), birth=birth)
        events = [_event(row) for row in rows[own_id] if row[0] != "note"]
        events = sorted(map(concept_map.apply, events) if concept_map else events, key=lambda one: one.order)
        notes = _notes([row for row in rows[own_id] if row[0] == "note"], skipped)
        yield Chart(patient, partial(_section, patient, events), partial(_same, notes))


def _same(notes: Notes) -> Notes:
    return notes


def _section(patient: Patient, events: list[Event], kinds: frozenset[Kind]) -> Section:
    return Section(patient, tuple(event for event in events if event.kind in kinds))


def _moment(text: str | None, place: str) -> Moment | None:
    try:
        return Moment.parse(text) if text else None
    except ValueError:
        raise DataError(f"{place}: the date {str(text)[:30]!r} is not written as YYYY-MM-DD") from None


def _visit(own_id: str | None) -> str:
    return f"visit_occurrence/{own_id}" if own_id and own_id != "0" else ""


def _notes(rows: list[Row], skipped: Counter[str]) -> Notes:
    notes = [
        Note(f"note/{own_id}", text, _moment(time, f"note {own_id}"), _visit(visit))
        for _, own_id, time, _, visit, *_, text in (row[:12] for row in rows)
        if text
    ]
    unread = +Counter({"note without text": len(rows) - len(notes)})
    kept = without_copies(notes := within_limit(notes, unread))
    skipped["copy of another note"] += len(notes) - len(kept)
    return Notes(tuple(kept), unread)


def _event(row: Row) -> Event:
    table, own_id, time, end, visit, code, names, source_code, source_names, source, number, text, unit = row[:13]
    operator, answer_code, answer_names, answer_domain = row[13:]
    place = f"{table} {own_id}" if own_id else table
    quantity = _quantity(number, unit or "", operator or "", place) if number else None
    event = Event(
        f"{table}/{own_id}",
        Kind(_TABLES[table]["kind"]),
        _concept([one for one in (code, source_code) if one], [*(names or ()), *(source_names or ())], source),
        time=_moment(time, place),
        end=_moment(end, place),
        value=text if quantity is None else quantity,
        encounter=_visit(visit),
        is_test=_TABLES[table].get("is_test"),
    )
    if table == "observation" and answer_names:
        return _as_history(event, answer_code, answer_names, answer_domain)
    return event


def _concept(codes: list[str], names: list[str], source: str | None = None) -> Concept:
    """What was not mapped has only its source value, which may be a name or a code."""
    if source:
        is_name = sum(map(str.isalpha, source)) > sum(map(str.isdigit, source))
        codes, names = codes or [f"source|{source}"], names or [source] * is_name
    return Concept(tuple(dict.fromkeys(codes)), tuple(dict.fromkeys(map(plain_name, names))))


def _quantity(number: str, unit: str, operator: str, place: str) -> Quantity | None:
    try:
        value = float(number)
    except ValueError:
        raise DataError(f"{place}: value_as_number is {number[:30]!r}; write it as 1234.5") from None
    comparator = _RULES["operators"].get(operator.removesuffix(".0"))
    return Quantity(value, unit, comparator=comparator) if isfinite(value) else None


def _as_history(event: Event, code: str | None, names: list[str], domain: str) -> Event:
    """An observation of "History of" is about its value, and is dated by when it was told. Any other stays as it is."""
    said = _HISTORY.fullmatch(event.concept.name)
    if not said or domain not in _RULES["history"]["kinds"]:
        return event
    return replace(
        event,
        kind=Kind.FAMILY_HISTORY if said["family"] else Kind(_RULES["history"]["kinds"][domain]),
        concept=_concept([code] if code else [], names),
        relative="relative" if said["family"] else "",
        value=None,
        time_is_entry=True,
        is_test=None,
    )
