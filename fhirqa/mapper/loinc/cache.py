"""Arrays that are costly to make, kept between runs."""

import hashlib
import zipfile
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from fhirqa.errors import DataError
from fhirqa.files.writing import cache_folder, replacing

VERSION = 1
Arrays = dict[str, NDArray[Any]]


def digest(*parts: bytes) -> str:
    return hashlib.sha256(b"".join(hashlib.sha256(part).digest() for part in parts)).hexdigest()[:32]


def cached(key: str, make: Callable[[], Arrays]) -> Arrays:
    """A damaged file is made again, and a folder that cannot be written only costs time."""
    path = cache_folder() / f"loinc-v{VERSION}-{key}.npz"
    with suppress(OSError, ValueError, EOFError, zipfile.BadZipFile), path.open("rb") as stream:
        return dict(np.load(stream, allow_pickle=False))
    arrays = make()
    with suppress(DataError), replacing(path) as file:
        np.savez(file, allow_pickle=False, **arrays)
    return arrays


def packed(value: object) -> NDArray[np.uint8]:
    return np.frombuffer(orjson.dumps(value), dtype=np.uint8)


def unpacked(array: NDArray[np.uint8]) -> Any:
    return orjson.loads(array.tobytes())
