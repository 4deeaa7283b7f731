"""The input of `qa extract`: a JSON object on each line, with a note's id, its text and perhaps spans."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import orjson

from fhirqa.errors import DataError
from fhirqa.files.reading import LONGEST_NOTE, read_lines
from fhirqa.notes.extraction import Extractor, Mention


def extract_file(path: Path, extractor: Extractor) -> Iterator[tuple[Any, str, list[Mention] | DataError]]:
    """Each line's id, text and mentions. A bad line gives its error, and does not stop the others."""
    is_empty = True
    for number, line in enumerate(read_lines(path), 1):
        if line.isspace():
            continue
        is_empty, note = False, {}
        try:
            note = _parsed(line)
            yield note.get("id"), note.get("text", ""), extractor.extract(*_checked(note))
        except DataError as error:
            yield note.get("id"), "", DataError(f"{path}, line {number}: {error}")
    if is_empty:
        raise DataError(f"{path}: the file is empty")


def _parsed(line: str) -> dict[str, Any]:
    try:
        note = orjson.loads(line)
    except orjson.JSONDecodeError as error:
        raise DataError(f"not valid JSON ({error.msg}); each note is one object on one line") from None
    if not isinstance(note, dict):
        raise DataError('each line is one object, such as {"id": "1", "text": "No fever."}')
    if isinstance(note.get("id"), list | dict):
        raise DataError('"id" is text or a number')
    return note


def _checked(note: dict[str, Any]) -> tuple[str, list[list[int]] | None]:
    text, spans = note.get("text"), note.get("spans")
    if "id" not in note or not isinstance(text, str):
        raise DataError('a note needs an "id", and a "text" that is a string')
    if len(text) > LONGEST_NOTE:
        raise DataError(f"the note has over {LONGEST_NOTE:,} characters; split it")
    if spans is not None and not (isinstance(spans, list) and all(map(_is_span, spans))):
        raise DataError('"spans" is a list of [start, end], in whole numbers')
    return text, spans


def _is_span(span: object) -> bool:
    return isinstance(span, list) and [type(offset) for offset in span] == [int, int]
