"""Writing files that may hold patient data."""

import csv
import io
import os
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from fhirqa.errors import DataError

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def cache_folder() -> Path:
    from platformdirs import user_cache_path

    return Path(os.environ.get("FHIRQA_CACHE") or user_cache_path("fhirqa"))


def check_writable(path: Path) -> None:
    """So that a slip in a name is found before the work, and not after it."""
    try:
        folder = next(one for one in _target(path).parents if one.exists())
    except OSError as error:
        raise _unwritable(path, error.strerror) from None
    if not (folder.is_dir() and os.access(folder, os.W_OK | os.X_OK)):
        raise _unwritable(path, f"{folder} is not a folder that you may write to")


def _target(path: Path) -> Path:
    """What a link leads to. Replacing a device such as /dev/null would destroy it."""
    if path.exists() and not path.is_file():
        raise _unwritable(path, "it is not an ordinary file")
    return Path(os.path.realpath(path))


def _unwritable(path: Path, cause: str | None) -> DataError:
    is_cached = path.absolute().is_relative_to(cache_folder().absolute())
    fix = "set FHIRQA_CACHE to a folder that can be" if is_cached else "name another place"
    return DataError(f"{path}: cannot be written ({cause}); {fix}")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A new file that only its owner can read. It takes the place of `path` if the block ends well."""
    try:
        real = _target(path)
        real.parent.mkdir(parents=True, exist_ok=True)
        handle, name = tempfile.mkstemp(dir=real.parent, prefix=f".{real.name}.", suffix=path.suffix)
        try:
            yield Path(name)
            os.fsync(handle)
            Path(name).replace(real)
        finally:
            os.close(handle)
            Path(name).unlink(missing_ok=True)
    except OSError as error:
        raise _unwritable(path, error.strerror) from None


@contextmanager
def locked(path: Path, patience: float = 20) -> Iterator[None]:
    """Keeps out writers in any process, waiting `patience` seconds. The system frees the lock of one that is killed."""
    from filelock import FileLock, Timeout

    try:
        real = _target(path)
        real.parent.mkdir(parents=True, exist_ok=True)
        held = FileLock(real.with_name(f".{real.name}.lock"), timeout=patience, mode=0o600).acquire()
    except Timeout:
        raise DataError(f"{path}: another program is writing it; try again when that has ended") from None
    except OSError as error:
        raise _unwritable(path, error.strerror) from None
    with held:
        yield


def write_text(path: Path, text: str) -> None:
    with replacing(path) as file:
        file.write_text(text, encoding="utf-8")


def write_bytes(path: Path, content: bytes) -> None:
    with replacing(path) as file:
        file.write_bytes(content)


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]], for_excel: bool = False) -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe, which `as_typed` takes off.

    Excel reads UTF-8 only after a byte-order mark, so a sheet that people fill in has one.
    """
    encoding = "utf-8-sig" if for_excel else "utf-8"
    with replacing(path) as file, file.open("w", encoding=encoding, newline="") as stream:
        csv.writer(stream).writerows(map(guarded, row) for row in (header, *rows))


def csv_line(cells: Iterable[object], separator: str = ",") -> str:
    """Without its end. Cells that may hold users' text must be `guarded`."""
    csv.writer(line := io.StringIO(), delimiter=separator).writerow(cells)
    return line.getvalue().removesuffix("\r\n")


def guarded(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and _is_formula(cell) else cell


def as_typed(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _is_formula(cell) else cell


def _is_formula(cell: str) -> bool:
    return cell.lstrip("' ").startswith(_FORMULA_STARTS)
