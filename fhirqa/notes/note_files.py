"""The input of `qa extract`: lines of JSON, text files, tables, FHIR data, and folders of these."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path
from typing import Any

import orjson

from fhirqa.errors import DataError
from fhirqa.files.reading import LONGEST_NOTE, decode, read_bytes, read_lines, suffix_of
from fhirqa.files.tables import TABLE_SUFFIXES, Columns, MissingColumnError, read_table, stream_table
from fhirqa.notes.extraction import Extractor, Mention
from fhirqa.notes.rules import OTHER_PERSON
from fhirqa.records.fhir.files import is_store

COLUMNS = {
    "text": (
        "text",
        "note text",
        "note",
        "notes",
        "report text",
        "report",
        "transcription",
        "narrative",
        "body",
        "content",
    ),
    "id": ("id", "note id", "document id", "doc id", "report id", "row id"),
}
_TEXT_SUFFIXES, _JSON_SUFFIXES = (".txt", ".text", ".md"), (".json", ".jsonl", ".ndjson")
_DOCUMENT_SUFFIXES = (".pdf", ".doc", ".docx", ".rtf", ".odt", ".pages", ".html", ".htm")


class _Format(Enum):
    LINES = auto()
    TEXT = auto()
    TABLE = auto()
    FHIR = auto()
    OTHER = auto()


@dataclass(frozen=True, slots=True)
class GivenNote:
    """One that could not be read has an `error`, which says where it is."""

    id: Any
    text: str = field(default="", repr=False)
    place: str = ""
    spans: list[list[int]] | None = None
    error: str = ""
    patient: str | None = None  # of a note in FHIR data
    is_about_relative: bool = False


def mentions_in(note: GivenNote, extractor: Extractor) -> list[Mention]:
    """Raises DataError for a note that could not be read, or whose spans do not fit."""
    if note.error:
        raise DataError(note.error)
    if len(note.text) > LONGEST_NOTE:
        raise DataError(f"{note.place}: the note has over {LONGEST_NOTE:,} characters; split it")
    try:
        mentions = extractor.extract(note.text, note.spans)
    except DataError as error:
        raise DataError(f"{note.place}: {error}") from None
    if note.is_about_relative:
        return [one._replace(modifiers=one.modifiers | OTHER_PERSON) for one in mentions]
    return mentions


def read_notes(sources: Sequence[str], columns: Columns, skipped: Counter[str]) -> Iterator[GivenNote]:
    """Those of FHIR data come last, as its files are read together. `skipped` gains what was left out."""
    fhir = [one for one in sources if "://" in one]
    for source in (Path(one) for one in sources if one not in fhir):
        for path, form in _files(source, skipped):
            if form is _Format.FHIR:
                fhir.append(str(path))
            elif path == source:
                yield from _notes_of(path, form, path.name, columns)
            else:
                yield from _notes_in_folder(path, form, path.relative_to(source).as_posix(), columns)
    if fhir:
        yield from _fhir_notes(fhir, skipped)


def _files(source: Path, skipped: Counter[str]) -> Sequence[tuple[Path, _Format]]:
    if not source.exists():
        raise DataError(f"{source}: no such file or folder")
    if not source.is_dir():
        if suffix_of(source) in _DOCUMENT_SUFFIXES:
            raise DataError(f"{source}: this kind of document is not read; save it as plain text")
        return [(source, _format(source) if source.is_file() else _Format.LINES)]  # a pipe can be read only once
    paths = (one for one in sorted(source.rglob("*")) if one.is_file())
    files = [(one, _format(one)) for one in paths if not _is_hidden(one.relative_to(source))]
    skipped.update(
        "file that is not text, a table, lines of notes or FHIR" for _, form in files if form is _Format.OTHER
    )
    if not (files := [(one, form) for one, form in files if form is not _Format.OTHER]):
        raise DataError(f"{source}: no notes found (.txt, .jsonl, .csv, .xlsx or FHIR)")
    return files


def _is_hidden(path: Path) -> bool:
    """Excel keeps a hidden ~$ file beside each workbook that is open."""
    return any(part.startswith((".", "~$")) for part in path.parts)


def _format(path: Path) -> _Format:
    suffix = suffix_of(path)
    if suffix in TABLE_SUFFIXES:
        return _Format.TABLE
    if suffix in (".xml", ".zip") or is_store(path):
        return _Format.FHIR
    with suppress(DataError):  # reading it will name the cause
        if _starts_with_a_note(path):
            return _Format.LINES
        if suffix in _JSON_SUFFIXES:
            return _Format.FHIR if any('"resourceType"' in line for line in read_lines(path)) else _Format.OTHER
    return _Format.TEXT if suffix in _TEXT_SUFFIXES else _Format.LINES if suffix in _JSON_SUFFIXES else _Format.OTHER


def _starts_with_a_note(path: Path) -> bool:
    try:
        first = _parsed(next((line for line in read_lines(path) if not line.isspace()), ""))
    except _BadLineError:
        return False
    return "text" in first and "resourceType" not in first


def _notes_of(path: Path, form: _Format, name: str, columns: Columns) -> Iterator[GivenNote]:
    if form is _Format.TABLE:
        return _rows(path, columns)
    if form is _Format.TEXT or (form is _Format.OTHER and suffix_of(path) not in _JSON_SUFFIXES):
        return iter([GivenNote(name, decode(read_bytes(path), path), str(path))])
    return _lines(path)


def _notes_in_folder(path: Path, form: _Format, name: str, columns: Columns) -> Iterator[GivenNote]:
    """A bad file does not stop the others."""
    try:
        yield from _notes_of(path, form, name, columns)
    except DataError as error:
        yield GivenNote(name, error=str(error))


def _rows(path: Path, columns: Columns) -> Iterator[GivenNote]:
    """With no column of ids, rows are numbered from 1. A column that the user named must be there."""
    optional, number = ["id"] * (columns["id"] == COLUMNS["id"]), 0
    try:
        for number, (text, own_id) in enumerate(_cells(path, columns, optional), 1):
            yield GivenNote(own_id.strip() or number, text, f"{path}, row {number}")
    except MissingColumnError as error:  # its own words may quote a note
        wanted = " or ".join(columns[error.column][:3])
        raise DataError(f"{path}: no column is headed {wanted}; name it with --{error.column}-column") from None
    if not number:
        raise DataError(f"{path}: no rows under the header")


def _cells(path: Path, columns: Columns, optional: list[str]) -> Iterator[Sequence[str]]:
    if suffix_of(path) in (".csv", ".tsv"):
        return stream_table(path, columns, optional)
    table = read_table(path, columns, optional)
    return ((row.cells[table.positions["text"]], row["id"]) for row in table.rows)


class _BadLineError(Exception):
    pass


def _lines(path: Path) -> Iterator[GivenNote]:
    """A bad line does not stop the others."""
    is_empty = True
    for number, line in enumerate(read_lines(path), 1):
        if line.isspace():
            continue
        is_empty, place, note = False, f"{path}, line {number}", {}
        try:
            note = _parsed(line)
            text, spans = _checked(note)
            yield GivenNote(note["id"], text, place, spans)
        except _BadLineError as error:
            yield GivenNote(note.get("id"), error=f"{place}: {error}")
    if is_empty:
        raise DataError(f"{path}: the file is empty")


def _parsed(line: str) -> dict[str, Any]:
    try:
        note = orjson.loads(line)
    except orjson.JSONDecodeError as error:
        raise _BadLineError(f"not valid JSON ({error.msg}); each note is one object on one line") from None
    if not isinstance(note, dict):
        raise _BadLineError('each line is one object, such as {"id": "1", "text": "No fever."}')
    if isinstance(note.get("id"), list | dict):
        raise _BadLineError('"id" is text or a number')
    return note


def _checked(note: dict[str, Any]) -> tuple[str, list[list[int]] | None]:
    text, spans = note.get("text"), note.get("spans")
    if "id" not in note or not isinstance(text, str):
        raise _BadLineError('a note needs an "id", and a "text" that is a string')
    if spans is not None and not (isinstance(spans, list) and all(map(_is_span, spans))):
        raise _BadLineError('"spans" is a list of [start, end], in whole numbers')
    return text, spans


def _is_span(span: object) -> bool:
    return isinstance(span, list) and [type(offset) for offset in span] == [int, int]


def _fhir_notes(sources: list[str], skipped: Counter[str]) -> Iterator[GivenNote]:
    from fhirqa.records.sources import open_data

    data, count = open_data(*sources), 0
    for patient in data.patients:
        notes = data.chart_by_id(patient.id).notes()
        skipped.update(notes.unread)
        count += len(notes.notes)
        for one in notes.notes:
            yield GivenNote(one.reference, one.text, patient=patient.id, is_about_relative=one.is_about_relative)
    skipped.update(data.skipped)
    skipped.update(["set of FHIR data with no note that can be read"] * (not count))
