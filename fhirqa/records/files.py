"""Finds FHIR files and reads the resources in them."""

import gzip
import io
import json
import zlib
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import orjson

from fhirqa.errors import DataError

Resource = dict[str, Any]
_SUFFIXES = {".json", ".ndjson", ".jsonl"}


def fhir_files(source: Path, skipped: Counter[str]) -> list[Path]:
    """The file itself, or a folder's JSON and NDJSON files at any depth."""
    if not source.exists():
        raise DataError(f"{source}: no such file or folder")
    if not source.is_dir():
        return [source]
    found = []
    for path in sorted(path for path in source.rglob("*") if not path.is_dir()):
        hidden = any(part.startswith(".") for part in path.relative_to(source).parts)
        if not hidden and Path(path.name.lower().removesuffix(".gz")).suffix in _SUFFIXES:
            found.append(path)
        else:
            skipped["file that is hidden, or not JSON or NDJSON"] += 1
    return found


def read_resources(path: Path, skipped: Counter[str]) -> Iterator[tuple[Resource, str]]:
    """Each resource in a file, with its full URL where a bundle gives one."""
    for _, document in read_json(path):
        yield from unpack(document, "", skipped)


def read_json(path: Path) -> Iterator[tuple[int, Any]]:
    """The file's one JSON document, or one from each line, with the line on which it starts."""
    for number, text in _documents(path):
        try:
            yield number, orjson.loads(text)
        except orjson.JSONDecodeError as error:
            cause = "this is XML or HTML; only JSON is read" if text.lstrip().startswith("<") else error.msg
            raise DataError(f"{path}, line {number + error.lineno - 1}: not valid JSON ({cause})") from None


def read_lines(path: Path) -> Iterator[str]:
    """The lines of a JSON or NDJSON file, gzipped or not."""
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as binary:
            stream = io.BufferedReader(binary)
            yield from io.TextIOWrapper(stream, encoding=json.detect_encoding(stream.peek(4)[:4]))
    except UnicodeDecodeError:
        raise DataError(f"{path}: not UTF-8 text; save it as UTF-8, or name it .gz if it is gzipped") from None
    except (OSError, EOFError, zlib.error) as error:
        raise DataError(f"{path}: cannot be read ({getattr(error, 'strerror', None) or error})") from None


def _documents(path: Path) -> Iterator[tuple[int, str]]:
    lines = enumerate(read_lines(path), 1)
    for number, line in lines:
        if not line.strip():
            continue
        if line.strip().startswith("{") and line.rstrip().endswith("}"):
            yield number, line
            yield from ((number, line) for number, line in lines if line.strip())
        else:
            yield number, line + "".join(line for _, line in lines)


def unpack(document: Any, full_url: str, skipped: Counter[str]) -> Iterator[tuple[Resource, str]]:
    """The resources in a resource, a list of resources or a bundle, nested or not."""
    pending = [(document, full_url)]
    while pending:
        document, full_url = pending.pop()
        if isinstance(document, list):
            pending.extend((item, "") for item in document)
        elif not isinstance(document, dict) or not isinstance(document.get("resourceType"), str):
            skipped["JSON that is not a FHIR resource"] += 1
        elif document["resourceType"] != "Bundle":
            yield document, full_url
        else:
            entries = document.get("entry") or []
            for entry in entries if isinstance(entries, list) else [entries]:
                if isinstance(entry, dict) and "resource" in entry:
                    pending.append((entry["resource"], str(entry.get("fullUrl") or "")))
                else:
                    skipped["bundle entry without a resource"] += 1
