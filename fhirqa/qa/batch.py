"""The questions of a batch: JSON Lines, a table, plain text with one on each line, or a program's own."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import date
from functools import partial
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import Any

import orjson

from fhirqa.errors import DataError, UsageError
from fhirqa.files.reading import read_lines, suffix_of
from fhirqa.files.tables import TABLE_SUFFIXES, Row, Table, parse_table, read_table
from fhirqa.package_data import read_toml

_RULES = read_toml("qa/data/batch.toml")
_COLUMNS: dict[str, list[str]] = _RULES["columns"]
_OPTIONAL = _COLUMNS.keys() - {"question"}
_HEADING = re.compile(rf'(?i)(?:^|[,\t;|])\s*"?(?:{"|".join(_COLUMNS["question"])})"?\s*(?:$|[,\t;|])')

Questions = str | PathLike[str] | Iterable[str | Mapping[str, Any]]


@dataclass(frozen=True, slots=True)
class Request:
    question: str
    patient: str | None = None
    now: str | None = None
    id: str | int | None = None
    follows: bool = False
    fault: str = ""  # why it cannot be asked
    name: str = ""  # of its column in a table


def requests_in(questions: Questions) -> Iterable[tuple[int, Request]]:
    """Those of a file, or strings and mappings with the keys of a line. An iterator is read as they are needed."""
    if isinstance(questions, str | PathLike):
        return read_batch(Path(questions))
    if isinstance(questions, Mapping) or hasattr(questions, "columns"):  # they would yield their keys or columns
        raise UsageError('give the questions as a list; of a data frame, to_dict("records") or to_dicts() makes one')
    return enumerate(map(_from_program, questions), 1)


def _from_program(given: object) -> Request:
    if isinstance(given, Mapping):
        return _from_json({str(key): _as_json(value) for key, value in given.items()})
    return Request(given) if isinstance(given, str) else _from_json(given)


def _as_json(value: object) -> object:
    """A data frame's row has numbers and times of its own types, and NaN or NaT for an empty cell."""
    if isinstance(value, float | date) and value != value:
        return None
    if isinstance(value, Integral) and not isinstance(value, bool):
        return int(value)
    return value.isoformat() if isinstance(value, date) else value


def read_batch(path: Path) -> list[tuple[int, Request]]:
    """Each with the number of its line. One bad line spoils no other."""
    if not (requests := list(_requests(path))):
        raise DataError(f"{path}: there is no question in it")
    return requests


def _requests(path: Path) -> Iterable[tuple[int, Request]]:
    if suffix_of(path) in TABLE_SUFFIXES:
        return _from_table(read_table(path, _COLUMNS, _OPTIONAL))
    text = list(read_lines(path))
    lines = [(number, line.strip()) for number, line in enumerate(text, 1) if line.strip()]
    if lines and lines[0][1].startswith("[") and isinstance(listed := _json("".join(text)), list):
        return enumerate(map(_from_json, listed), 1)
    if any(line.startswith("{") for _, line in lines):
        return [(number, _from_json(_json(line))) for number, line in lines]
    if any(_HEADING.search(line) for _, line in lines):
        return _from_table(parse_table("".join(text).encode(), path, _COLUMNS, _OPTIONAL))
    # A cell beside the question may name a patient.
    return [(number, Request(line, fault=_RULES["faults"]["cells"] * ("\t" in line))) for number, line in lines]


def _json(text: str) -> Any:
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError as error:
        return error


def _from_json(fields: Any) -> Request:
    if isinstance(fields, orjson.JSONDecodeError):
        return Request("", fault=f"not valid JSON ({fields.msg}); a batch has one JSON object on each line")
    if not isinstance(fields, dict) or not isinstance(fields.get("question"), str):
        return Request("", fault=_RULES["faults"]["question"])
    own_id = fields.get("id") if type(fields.get("id")) in (str, int, float) else None
    faulty: Callable[..., Request] = partial(Request, fields["question"], id=own_id)
    for key in ("patient", "now"):
        if type(fields.get(key)) not in (str, int, type(None)):
            return faulty(fault=f'"{key}" must be text, not {_shown(fields[key])}')
    patient, now = (None if fields.get(key) in (None, "") else str(fields[key]) for key in ("patient", "now"))
    if fields.get("follows") not in (True, False, None):
        return faulty(fault=f'"follows" must be true or false, not {_shown(fields["follows"])}')
    given = [key for key in _OPTIONAL if fields.get(key) not in (None, "")]
    if fault := _misnamed([key for key in fields if key not in _COLUMNS], given, "key"):
        return faulty(fault=fault)
    request = Request(fields["question"], patient, now, fields.get("id"), bool(fields.get("follows")))
    return replace(request, name=str(fields.get("name") or "").strip())


def _from_table(table: Table) -> Iterator[tuple[int, Request]]:
    for row in table.rows:
        if fault := _misnamed([heading for heading, _ in table.others(row)], table.positions, "column"):
            raise DataError(f"{table.path}, line {table.header_line}: {fault}")
        yield row.line, _from_row(table, row)


def _from_row(table: Table, row: Row) -> Request:
    patient, follows = table.code(row, "patient"), _RULES["follows"].get(row["follows"].lower())
    fault = "" if follows is not None else f'"follows" must be true or false, not {row["follows"][:20]}'
    # Spreadsheets leave a repeated or merged cell blank, so it may mean the patient above or that of --patient.
    if not patient and not follows and "patient" in table.positions:
        fault = _RULES["faults"]["patient"]
    own = patient or None, row["now"] or None, row["id"] or None, bool(follows)
    return Request(row["question"], *own, fault, row["name"])


def _misnamed(others: list[str], given: Iterable[str], what: str) -> str:
    """Ignored, such a name would have the question answered for the wrong patient or day."""
    for name in others:
        words = " ".join(re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)).lower()
        for meant, pattern in _RULES["lookalikes"].items():
            if words == meant or (meant not in given and re.search(pattern, words)):
                return f'the {what} "{name[:40]}" must be written "{meant}", or renamed if it means something else'
    return ""


def _shown(value: object) -> str:
    return "a list" if isinstance(value, list) else "an object" if isinstance(value, dict) else str(value).lower()
