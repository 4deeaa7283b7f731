"""Reading users' files, gzipped or not, within limits that keep a damaged one from filling the memory."""

import gzip
import io
import json
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from fhirqa.errors import DataError

LARGEST_PIECE = 1 << 30  # of what is held at once: a line, a JSON document, a table
LONGEST_NOTE = 1_000_000  # characters. Finding a note's concepts takes over a hundred bytes for each
_FREELY_INFLATED = 32 << 20
_HIGHEST_RATIO = 300  # exports shrink about twentyfold; deflate can reach a thousand


def suffix_of(path: Path) -> str:
    """In lower case, and before any .gz."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def check_size(size: int, place: object) -> None:
    if size > LARGEST_PIECE:
        raise DataError(
            f"{place}: more than {LARGEST_PIECE >> 20:,} MB in one piece; split it, or export FHIR as NDJSON"
        )


def check_members(members: Iterable[zipfile.ZipInfo], path: Path) -> None:
    """Before they are unpacked. `zipfile` reads no more than a member declares."""
    sizes = [(one.file_size, one.compress_size) for one in members]
    check_size(inflated := sum(size for size, _ in sizes), path)
    _check_ratio(inflated, sum(size for _, size in sizes), path)


def _check_ratio(inflated: int, packed: int, path: Path) -> None:
    if inflated > max(_FREELY_INFLATED, _HIGHEST_RATIO * packed):
        raise DataError(f"{path}: unpacks to over {_HIGHEST_RATIO} times its size; if it is sound, save it unpacked")


class _Inflating(io.RawIOBase):
    def __init__(self, packed: io.BufferedReader, path: Path) -> None:
        self._packed, self._stream, self._path = packed, gzip.GzipFile(fileobj=packed), path

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count = self._stream.readinto(memoryview(buffer)[: 1 << 20])
        if (inflated := self._stream.tell()) > _FREELY_INFLATED:
            _check_ratio(inflated, self._packed.tell(), self._path)
        return count


@contextmanager
def _opened(path: Path) -> Iterator[io.BufferedReader]:
    try:
        with path.open("rb") as file:
            yield io.BufferedReader(_Inflating(file, path), 1 << 16) if path.suffix.lower() == ".gz" else file
    except gzip.BadGzipFile:
        raise DataError(f"{path}: cannot be read, as it is damaged or is not gzipped") from None
    except (OSError, EOFError, zlib.error) as error:
        raise DataError(f"{path}: cannot be read ({getattr(error, 'strerror', None) or error})") from None


def read_bytes(path: Path) -> bytes:
    content = io.BytesIO()
    with _opened(path) as stream:
        while chunk := stream.read(1 << 20):
            check_size(content.tell() + content.write(chunk), path)
    return content.getvalue()


def decode(content: bytes, path: Path) -> str:
    """Text as spreadsheets and hospital systems save it."""
    from charset_normalizer import from_bytes

    # Clinical shorthand looks like noise to the library, so it judges no prose: the first encoding that fits is taken.
    text = from_bytes(content, cp_isolation=["utf_8", "utf_16", "cp1252"], steps=1, chunk_size=1, threshold=10).best()
    if text is None or "\x00" in str(text):
        raise DataError(f"{path}: not text, or it holds a NUL character; save it in UTF-8")
    return str(text)


def read_lines(path: Path, newline: str | None = None) -> Iterator[str]:
    """The lines of a Unicode file of any size. `newline` is as for `open`."""
    number = 1
    try:
        with _opened(path) as stream:
            encoding = json.detect_encoding(stream.peek(4)[:4])
            with io.TextIOWrapper(stream, encoding=encoding, newline=newline) as text:
                while line := text.readline(LARGEST_PIECE + 1):
                    if len(line) > LARGEST_PIECE:
                        check_size(len(line), f"{path}, line {number}")
                    yield line
                    number += 1
    except UnicodeError as error:
        number += error.object[: error.start].count(b"\n") if isinstance(error, UnicodeDecodeError) else 0
        raise DataError(
            f"{path}, line {number}: not UTF-8 text; save it as UTF-8, or name it .gz if it is gzipped"
        ) from None
