"""Finds FHIR files and reads the resources in them."""

import io
import os
import zipfile
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any, cast

import orjson

from fhirqa.errors import DataError
from fhirqa.files.reading import check_members, check_size, read_bytes, read_lines, suffix_of
from fhirqa.records.fhir.bundles import unpack
from fhirqa.records.fhir.layout import LAYOUTS
from fhirqa.records.fhir.xml import ClinicalDocumentError, from_xml

Resource = dict[str, Any]
Located = tuple[Resource, str, str]  # with its full URL and its origin
_SUFFIXES = {".json", ".ndjson", ".jsonl", ".xml", ".zip"}
_ZIPS_DEEP = 2
_IS_XML = "this is XML or HTML"


def _files_in(folder: Path, skipped: Counter[str]) -> list[Path]:
    def refuse(error: OSError) -> None:
        raise DataError(f"{error.filename}: cannot be read ({error.strerror})")

    found = []
    for parent, folders, names in os.walk(folder, onerror=refuse):
        skipped["link to a folder"] += sum(Path(parent, name).is_symlink() for name in folders)
        found += [Path(parent, name) for name in names if _may_be_fhir(Path(parent, name).relative_to(folder), skipped)]
    return sorted(found)


def _may_be_fhir(path: Path, skipped: Counter[str]) -> bool:
    may_be = suffix_of(path) in _SUFFIXES and not any(part.startswith(".") for part in path.parts)
    skipped["file that is hidden, or not JSON, NDJSON, XML or zip"] += not may_be
    return may_be


def read_source(source: Path, skipped: Counter[str]) -> Iterator[Located]:
    """The resources of a file, zip or folder, which must have some."""
    if not source.exists():
        raise DataError(f"{source}: no such file or folder")
    strays: list[DataError] = []
    paths = _files_in(source, skipped) if source.is_dir() else [source]
    resources = (located for path in paths for located in _read_file(path, skipped, strays))
    if (first := next(resources, None)) is None:
        raise next(iter(strays), DataError(f"{source}: no FHIR resources found (JSON, NDJSON or XML)"))
    return chain([first], resources)


def _read_file(path: Path, skipped: Counter[str], strays: list[DataError]) -> Iterator[Located]:
    """A file that cannot be read is passed over only if nothing suggests that it is part of a chart."""
    if suffix_of(path) == ".zip":
        yield from _read_zip(path, skipped, strays)
        return
    try:
        yield from read_resources(path, skipped)
    except DataError as error:
        is_document = isinstance(error, ClinicalDocumentError)
        if not is_document and _looks_like_fhir(path):
            raise
        strays.append(error)
        skipped["C-CDA document, which is not FHIR" if is_document else "file that is not FHIR"] += 1


def _looks_like_fhir(path: Path) -> bool:
    """By its content, or by its name: a failed download may leave an error page in Observation.ndjson."""
    try:
        content = read_bytes(path).replace(b"\0", b"")
    except DataError:
        return True
    is_named = any(name in path.name for name in ("Patient", *LAYOUTS))
    return is_named or b'"resourceType"' in content or b'"http://hl7.org/fhir"' in content


def _read_zip(path: Path, skipped: Counter[str], strays: list[DataError]) -> Iterator[Located]:
    """Nothing is unpacked to the disk."""
    try:
        with path.open("rb") as file, zipfile.ZipFile(file) as archive:
            archive.filename = str(path)
            for member in sorted(archive.infolist(), key=lambda one: one.filename):
                if member.is_dir() or not _may_be_fhir(Path(member.filename), skipped):
                    continue
                if str(path).lower().count(".zip/") >= _ZIPS_DEEP:
                    raise DataError(f"{path}: zips within zips; unpack it first")
                check_members([member], path)
                yield from _read_file(cast(Path, zipfile.Path(archive, member.filename)), skipped, strays)
    except (zipfile.BadZipFile, OSError, RuntimeError) as error:
        cause = "it has a password; unpack it first" if "encrypted" in str(error) else error
        raise DataError(f"{path}: the zip cannot be read ({cause})") from None


def is_store(path: Path) -> bool:
    """Whether the file begins as DuckDB's do."""
    if not path.is_file() or not os.access(path, os.R_OK):
        return False
    with path.open("rb") as file:
        return file.read(12)[8:] == b"DUCK"


def read_resources(path: Path, skipped: Counter[str]) -> Iterator[Located]:
    """Each resource in a file, with its full URL where a bundle gives one, and its origin."""
    number, name = 0, str(path)
    for number, document in _documents(path):
        kind = document.get("resourceType") if type(document) is dict else None
        if type(kind) is str and kind not in ("Bundle", "OperationOutcome"):
            yield document, "", name
        else:
            # Each bundle on a line of its own has its own ids.
            yield from unpack(document, f"{name}, line {number}" if number > 1 and kind else name, skipped)
    skipped["empty file"] += not number


def _documents(path: Path) -> Iterator[tuple[int, Any]]:
    try:
        yield from read_json(path)
    except DataError as error:
        if suffix_of(path) != ".xml" and _IS_XML not in str(error):
            raise
        yield 1, from_xml(read_bytes(path), path)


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
        cause = _IS_XML if text.lstrip().startswith("<") else error.msg
        raise DataError(f"{path}, line {first_line + error.lineno - 1}: not valid JSON ({cause})") from None
