"""The LOINC table as arrays: for each field, which codes have each word, and each code's axes."""

import re
from collections.abc import Sequence
from functools import cached_property, lru_cache
from os import PathLike
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from fhirqa.errors import DataError
from fhirqa.files.reading import read_bytes
from fhirqa.mapper.loinc.building import Progress as Progress
from fhirqa.mapper.loinc.building import build
from fhirqa.mapper.loinc.lexicon import FIELDS, lexicon
from fhirqa.mapper.loinc.table import WHERE_TO_GET, Entry, Loinc, read_entries
from fhirqa.normalizer.cache import Arrays, cached, code_digest, digest, unpacked

Floats = NDArray[np.float32]
Rows = NDArray[np.intp]

_GENERAL = re.compile(r"(?i)(?: \[.*\])?(?: (?:of|in) (?:unspecified )?specimen)?(?: narrative)?")
# All that shapes an index, so that no edit can leave a stale one in use.
_BUILDER = (
    "normalizer/text/*.py",
    "normalizer/data/*.toml",
    "normalizer/data/terms/*",
    "files/tables.py",
    "mapper/loinc/*.py",
    "mapper/data/*.toml",
)


def quietly(step: str, done: int, total: int | None) -> None:
    """Progress that nobody watches."""


class Shelf:
    """The codes of one field. A code is known by its row here."""

    def __init__(self, field: str, arrays: Arrays) -> None:
        self.lexicon = lexicon(field)
        texts = unpacked(arrays["texts"])
        self._columns: list[list[str]] = texts["columns"]
        self.codes = self._columns[0]
        self.subjects: list[str] = texts["subjects"]
        self.spellings: dict[str, str] = texts["spellings"]  # of each word as spelled, its stem
        self.words = {word: at for at, word in enumerate(texts["words"])}
        self.values: dict[str, list[str]] = texts["values"]
        self.value_of = {axis: arrays[f"axis {axis}"] for axis in self.values}
        self.subject_of = arrays["subject"]
        self.word_weights: list[float] = arrays["word weights"].tolist()
        self.totals, self.inactive, self.rarity = arrays["totals"], arrays["inactive"], arrays["rarity"]
        self.decisive, self.is_compound = arrays["decisive"], arrays["compound"]
        self.general_rows = lru_cache(None)(self._general_rows)
        self._starts: list[int] = arrays["starts"].tolist()
        self._rows, self._weights = arrays["rows"].astype(np.intp), arrays["weights"]

    def __len__(self) -> int:
        return len(self.codes)

    def loinc(self, row: int) -> Loinc:
        return Loinc(*[column[row] for column in self._columns])

    @cached_property
    def rows(self) -> dict[str, int]:
        return {code: row for row, code in enumerate(self.codes)}

    @cached_property
    def variants(self) -> NDArray[np.intp]:
        """For each row, how many have its subject."""
        return np.bincount(self.subject_of)[self.subject_of]

    def postings(self, word: str) -> tuple[Rows, Floats]:
        """The rows that have a word, and its weight in each."""
        at = self.words[word]
        start, end = self._starts[at], self._starts[at + 1]
        return self._rows[start:end], self._weights[start:end]

    def _general_rows(self, subject: str) -> list[int]:
        """The codes whose names say this, and nothing of a specimen or a method."""
        starting = [(row, name) for row, name in enumerate(self._columns[1]) if name.startswith(subject)]
        return [row for row, name in starting if _GENERAL.fullmatch(name, len(subject))]

    def in_classes(self, classes: Sequence[str]) -> NDArray[np.bool_]:
        """A class takes in those below it: DRUG/TOX, and CARD for CARD.US."""
        wanted = tuple(f"{one.upper()}." for one in classes)
        return np.array([f"{one.upper()}.".startswith(wanted) for one in self._columns[2]], dtype=bool)


class LoincIndex:
    def __init__(self, arrays: Arrays) -> None:
        self.shelves = {
            field: Shelf(field, {name.partition("/")[2]: one for name, one in arrays.items() if name.startswith(field)})
            for field in FIELDS
            if f"{field}/texts" in arrays
        }

    @classmethod
    def open(cls, file: str | PathLike[str], progress: Progress = quietly) -> Self:
        """Loinc.csv, its zip or a subset. The index is made once for each table and version of the rules."""
        if not (path := Path(file)).is_file():
            raise DataError(f"{path}: no such file. {WHERE_TO_GET}")
        content = read_bytes(path)
        key = digest(content, code_digest(*_BUILDER).encode())
        return cls(cached("loinc", key, lambda: build(read_entries(content, path), progress)))

    @classmethod
    def of(cls, entries: list[Entry]) -> Self:
        return cls(build(entries, quietly))

    def get(self, code: str) -> Loinc | None:
        return next((shelf.loinc(shelf.rows[code]) for shelf in self.shelves.values() if code in shelf.rows), None)
