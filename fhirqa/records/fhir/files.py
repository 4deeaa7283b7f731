"""Finds FHIR files and reads the resources in them."""

import io
import os
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

import orjson

from fhirqa.errors import DataError
from fhirqa.files.reading import check_size, read_lines, suffix_of
from fhirqa.records.fhir.layout import strings

Resource = dict[str, Any]
_SUFFIXES = {".json", ".ndjson", ".jsonl"}


def fhir_files(source: Path, skipped: Counter[str]) -> list[Path]:
    """The file itself, or a folder's JSON and NDJSON files at any depth."""
    if not source.exists():
        raise DataError(f"{source}: no such file or folder")
    if not source.is_dir():
        return [source]

    def refuse(error: OSError) -> None:
        raise DataError(f"{error.filename}: cannot be read ({error.strerror})")

    found = []
    for folder, folders, names in os.walk(source, onerror=refuse):
        skipped["link to a folder"] += sum(Path(folder, name).is_symlink() for name in folders)
        for path in (Path(folder, name) for name in names):
            hidden = any(part.startswith(".") for part in path.relative_to(source).parts)
            if not hidden and suffix_of(path) in _SUFFIXES:
                found.append(path)
            else:
                skipped["file that is hidden, or not JSON or NDJSON"] += 1
    return sorted(found)


def read_source(source: Path, skipped: Counter[str]) -> Iterator[tuple[Resource, str, str]]:
    """The resources of a file or folder, which must have some."""
    resources = (located for path in fhir_files(source, skipped) for located in read_resources(path, skipped))
    if (first := next(resources, None)) is None:
        raise DataError(f"{source}: no FHIR resources found (JSON or NDJSON with a resourceType)")
    return chain([first], resources)


def is_store(path: Path) -> bool:
    """Whether the file begins as DuckDB's do."""
    if not path.is_file() or not os.access(path, os.R_OK):
        return False
    with path.open("rb") as file:
        return file.read(12)[8:] == b"DUCK"


def read_resources(path: Path, skipped: Counter[str]) -> Iterator[tuple[Resource, str, str]]:
    """Each resource in a file, with its full URL where a bundle gives one, and its origin."""
    number, name = 0, str(path)
    for number, document in read_json(path):
        kind = document.get("resourceType") if type(document) is dict else None
        if type(kind) is str and kind != "Bundle":
            yield document, "", name
        else:
            # Each bundle on a line of its own has its own ids.
            yield from unpack(document, f"{name}, line {number}" if number > 1 and kind else name, skipped)
    skipped["empty file"] += not number


def read_json(path: Path) -> Iterator[tuple[int, Any]]:
    """The file's one JSON document, or one from each line, with the line on which it starts."""
    lines = enumerate(read_lines(path), 1)
    filled = ((number, line) for number, line in lines if not line.isspace())
    for number, line in islice(filled, 1):
        try:
            first = orjson.loads(line)
        except orjson.JSONDecodeError:  # not NDJSON, then
            first = _parsed(_joined(line, lines, path), path, number)
        yield number, first
    yield from ((number, _parsed(line, path, number)) for number, line in filled)


def _joined(first: str, lines: Iterator[tuple[int, str]], path: Path) -> str:
    text, size = io.StringIO(), 0
    for _, line in chain([(0, first)], lines):
        check_size(size := size + text.write(line), path)
    return text.getvalue()


def _parsed(text: str, path: Path, first_line: int) -> Any:
    try:
        return orjson.loads(text.rstrip())
    except orjson.JSONDecodeError as error:
        cause = "this is XML or HTML; only JSON is read" if text.lstrip().startswith("<") else error.msg
        raise DataError(f"{path}, line {first_line + error.lineno - 1}: not valid JSON ({cause})") from None


def is_bundle(document: Any) -> bool:
    return isinstance(document, dict) and document.get("resourceType") == "Bundle"


def unpack(document: Any, origin: str, skipped: Counter[str]) -> Iterator[tuple[Resource, str, str]]:
    """The resources in a resource, a list of resources or a bundle, nested or not."""
    pending = [(document, "")]
    while pending:
        document, full_url = pending.pop()
        if isinstance(document, list):
            pending.extend((item, "") for item in document)
        elif not isinstance(document, dict) or not isinstance(document.get("resourceType"), str):
            skipped["JSON that is not a FHIR resource"] += 1
        elif not is_bundle(document):
            yield document, full_url, origin
        else:
            skipped["link to a bundle's next page"] += "next" in strings(document, "link.relation")
            entries = document.get("entry") or []
            for entry in entries if isinstance(entries, list) else [entries]:
                if isinstance(entry, dict) and "resource" in entry:
                    pending.append((entry["resource"], str(entry.get("fullUrl") or "")))
                else:
                    skipped["bundle entry without a resource"] += 1
