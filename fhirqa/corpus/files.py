"""Corpora on disk: JSON Lines, a table of bracketed questions, or quEHRy's XML. The suffix says which."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from os import PathLike
from pathlib import Path

import orjson

from fhirqa.corpus import quehry
from fhirqa.corpus.annotations import Annotation
from fhirqa.corpus.lines import AnswerKind, kind_named
from fhirqa.errors import DataError, UsageError
from fhirqa.files.reading import read_lines, suffix_of
from fhirqa.files.tables import TABLE_SUFFIXES, read_table
from fhirqa.files.writing import write_csv, write_text

_COLUMNS = {
    "question": ["question"],
    "simple_form": ["simple_form", "simple logical form", "logical form", "lf", "form"],
    "patient": ["patient", "patient id"],
    "answer": ["answer", "answers", "answer resources", "resources"],
    "asked_at": ["asked_at", "now", "time asked"],
    "author": ["author", "annotator"],
    "comment": ["comment", "comments"],
    "kind": ["kind"],
    "id": ["id"],
    "record": ["record"],
}


def read_corpus(*files: str | PathLike[str]) -> list[Annotation]:
    """Raises DataError with the file, line and cause of the first bad question."""
    annotations = []
    for path in map(Path, files):
        suffix = suffix_of(path)
        reader = quehry.read if suffix == ".xml" else _from_table if suffix in TABLE_SUFFIXES else _from_lines
        if not (found := list(reader(path))):
            raise DataError(f"{path}: no questions found")
        annotations += found
    return annotations


def write_corpus(file: str | PathLike[str], annotations: Iterable[Annotation]) -> None:
    """Only JSON Lines keeps everything."""
    path = Path(file)
    match path.suffix.lower():
        case ".jsonl" | ".ndjson":
            write_text(path, "".join(orjson.dumps(one.to_json()).decode() + "\n" for one in annotations))
        case ".csv":
            write_csv(path, list(_COLUMNS), map(_row, annotations), for_excel=True)
        case ".xml":
            write_text(path, quehry.written(annotations))
        case _:
            raise UsageError(f"{path}: name the file .jsonl, .csv or .xml")


def _from_lines(path: Path) -> Iterator[Annotation]:
    for number, line in enumerate(read_lines(path), 1):
        origin = f"{path}, line {number}"
        try:
            if line.strip():
                yield _annotation(orjson.loads(line), origin)
        except orjson.JSONDecodeError as error:
            raise DataError(f"{origin}: not valid JSON ({error.msg}); a corpus has one object on each line") from None


def _annotation(line: object, origin: str) -> Annotation:
    try:
        return Annotation.from_json(line, origin)
    except DataError as error:
        raise DataError(f"{origin}: {error}") from None


def _from_table(path: Path) -> Iterator[Annotation]:
    table = read_table(path, _COLUMNS, optional=list(_COLUMNS)[2:])
    for row in table.rows:
        line: dict[str, object] = {
            key: cell for key, cell in table.others(row) if key and cell and key.lower() != "version"
        }
        line |= {column: row[column] for column in _COLUMNS if column != "record"}
        line["patient"] = table.code(row, "patient")
        if kind_named(row["answer"]) is AnswerKind.RECORDS:
            line["answer"] = re.findall(r"[^\s,;|]+", row["answer"])
        annotation = _annotation(line, f"{path}, line {row.line}")
        first = (replace(one, name=row["record"]) for one in annotation.concepts[:1])
        yield replace(annotation, concepts=(*first, *annotation.concepts[1:]))


def _row(annotation: Annotation) -> list[str]:
    special = {
        "question": annotation.bracketed,
        "answer": " ".join(annotation.answer)
        if annotation.answer_kind is AnswerKind.RECORDS
        else annotation.answer_kind,
        "record": next((one.name for one in annotation.concepts), ""),
    }
    return [special[column] if column in special else getattr(annotation, column) for column in _COLUMNS]
