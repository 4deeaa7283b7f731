"""Keeps writers, in any process, from undoing each other's work."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from fhirqa.errors import DataError, UsageError

_PATIENCE = 20  # seconds


class ConflictError(UsageError):
    """What a page shows has been changed since it was loaded."""


def fingerprint(value: object) -> str:
    """A page sends it back with a change, to show what its user saw."""
    return hashlib.sha256(repr(value).encode()).hexdigest()[:20]


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """The system frees the lock of a process that is killed."""
    real = path.resolve()
    try:
        held = FileLock(real.with_name(f".{real.name}.lock"), timeout=_PATIENCE, mode=0o600).acquire()
    except Timeout:
        raise DataError(f"{path}: another program is writing it; try again") from None
    except OSError as error:
        raise DataError(f"{path}: cannot be written ({error.strerror})") from None
    with held:
        yield
