"""Reading users' files, gzipped or not, within limits that keep a damaged one from filling the memory."""

import gzip
import io
import json
import zipfile
import zlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any

from fhirqa.errors import DataError, UsageError

LARGEST_PIECE = 1 << 30  # of what is held at once: a line, a JSON document, a table
LONGEST_NOTE = 1_000_000  # characters. Finding a note's concepts takes over a hundred bytes for each
_FREELY_INFLATED = 32 << 20
_HIGHEST_RATIO = 300  # exports shrink about twentyfold; deflate can reach a thousand
_UNICODE = "UTF-8"  # or UTF-16 or UTF-32, which their first bytes give away
_Opener = Callable[[], AbstractContextManager[io.BufferedReader]]
_legacy_encoding: str | None = None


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


@contextmanager
def text_encoding(name: str | None) -> Iterator[None]:
    """Within it, a text file that is not Unicode is read in this encoding, such as cp1252. It holds for all threads."""
    global _legacy_encoding
    try:
        "".encode(name or "utf-8")
    except (LookupError, ValueError):
        raise UsageError(f"there is no encoding {name!r}; Windows uses cp1252, cp1251, cp932 and the like") from None
    before, _legacy_encoding = _legacy_encoding, name or _legacy_encoding
    try:
        yield
    finally:
        _legacy_encoding = before


def decode(content: bytes, path: Path) -> str:
    """The text of an upload or of a member of an archive."""
    text = "".join(_lines(lambda: nullcontext(io.BufferedReader(io.BytesIO(content))), path, newline=""))
    if "\x00" in text:
        raise DataError(f"{path}: not text, or it holds a NUL character; save it in UTF-8")
    return text


def encoding_of(content: bytes) -> str:
    """That in which `decode` reads it."""
    try:
        content.decode(unicode := json.detect_encoding(content[:4]))
    except UnicodeError:
        return _legacy_encoding or _UNICODE
    return unicode


def read_lines(path: Path, newline: str | None = None) -> Iterator[str]:
    """The lines of a text file of any size. `newline` is as for `open`."""
    if _legacy_encoding and not path.is_file():  # a pipe cannot be read twice
        return io.StringIO(decode(read_bytes(path), path), newline)
    return _lines(lambda: _opened(path), path, newline)


def _lines(opened: _Opener, path: Path, newline: str | None, encoding: str | None = None) -> Iterator[str]:
    """Unicode, or else the encoding that the user named. Code pages are never guessed, as each reads as any other."""
    if _legacy_encoding and not encoding:
        try:
            deque(_lines(opened, path, newline, _UNICODE), maxlen=0)
        except DataError:
            encoding = _legacy_encoding
    number = 1
    try:
        with opened() as stream:
            codec = json.detect_encoding(stream.peek(4)[:4]) if encoding in (None, _UNICODE) else encoding
            with io.TextIOWrapper(stream, encoding=codec, newline=newline) as text:
                while line := text.readline(LARGEST_PIECE + 1):
                    if len(line) > LARGEST_PIECE:
                        check_size(len(line), f"{path}, line {number}")
                    yield line
                    number += 1
    except UnicodeError as error:
        number += error.object[: error.start].count(b"\n") if isinstance(error, UnicodeDecodeError) else 0
        raise DataError(
            f"{path}, line {number}: not {encoding or _UNICODE} text; save it as UTF-8, give its --encoding "
            "(cp1252 for Western Windows and Excel), or name it .gz if it is gzipped"
        ) from None
