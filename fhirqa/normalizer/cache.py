"""Arrays that are costly to make, kept between runs and mapped into memory."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from fhirqa.errors import DataError
from fhirqa.files.writing import cache_folder, replacing, write_text
from fhirqa.package_data import code_digest as code_digest
from fhirqa.package_data import digest as digest

FORMAT_VERSION = 2
Arrays = dict[str, NDArray[Any]]

_CONTENTS = "arrays.json"  # written last, so that a folder without it is unfinished


def file_stamps(paths: Iterable[Path]) -> list[tuple[str, int, int]]:
    """What changes when one of the files does."""
    return [(str(path.resolve()), (stat := path.stat()).st_size, stat.st_ctime_ns) for path in paths]


def cached(kind: str, key: str, make: Callable[[], Arrays]) -> Arrays:
    """What is damaged is made again, and a folder that cannot be written only costs time."""
    folder = cache_folder() / f"{kind}-{FORMAT_VERSION}" / key
    if not (arrays := saved_arrays(folder)):
        arrays = make()
        with suppress(DataError):
            save_arrays(folder, arrays)
    return arrays


def save_arrays(folder: Path, arrays: Arrays) -> None:
    for name, values in arrays.items():
        with replacing(folder / f"{name}.npy") as file:
            np.save(file, values, allow_pickle=False)
    write_text(folder / _CONTENTS, orjson.dumps(list(arrays)).decode())


def saved_arrays(folder: Path) -> Arrays:
    """None at all if one is missing or damaged."""
    try:
        names = orjson.loads((folder / _CONTENTS).read_bytes())
        return {name: np.asarray(np.load(folder / f"{name}.npy", mmap_mode="c")) for name in names}
    except (OSError, ValueError, EOFError, TypeError):
        return {}


def packed(value: object) -> NDArray[np.uint8]:
    return np.frombuffer(orjson.dumps(value), dtype=np.uint8)


def unpacked(array: NDArray[np.uint8]) -> Any:
    return orjson.loads(array.tobytes())
