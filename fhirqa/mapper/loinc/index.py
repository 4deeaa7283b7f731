"""The LOINC table as arrays: for each field, which codes have each word, and each code's axes."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import astuple
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from fhirqa.errors import DataError
from fhirqa.files.reading import read_bytes
from fhirqa.mapper.loinc.lexicon import FIELDS, lexicon, stems
from fhirqa.mapper.loinc.profiles import field_of, profile
from fhirqa.mapper.loinc.table import WHERE_TO_GET, Entry, Loinc, read_entries
from fhirqa.normalizer.cache import Arrays, cached, code_digest, digest, packed, unpacked
from fhirqa.normalizer.text.words import stem
from fhirqa.normalizer.vocabulary.terminology import read_terms

Floats = NDArray[np.float32]
Rows = NDArray[np.intp]
Progress = Callable[[str, int, int | None], None]

SYNONYM = -1  # in place of a weight: the word is only among the code's related names or parts
# Amphetamines are not amphetamine. Where LOINC has both, the plural has a small word of its own.
PLURAL, PLURAL_SHARE = "+", 0.12
_INACTIVE = {"DEPRECATED": 1.0, "DISCOURAGED": 0.6, "TRIAL": 0.1}
_RANKS = 20_000
# All that shapes an index, so that no edit can leave a stale one in use.
_BUILDER = (
    "normalizer/text/*.py",
    "normalizer/data/words.toml",
    "normalizer/data/terms/*",
    "files/tables.py",
    "mapper/loinc/*.py",
    "mapper/data/*",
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
        self._starts: list[int] = arrays["starts"].tolist()
        self._rows, self._weights = arrays["rows"].astype(np.intp), arrays["weights"]

    def __len__(self) -> int:
        return len(self.codes)

    def loinc(self, row: int) -> Loinc:
        return Loinc(*[column[row] for column in self._columns])

    @cached_property
    def rows(self) -> dict[str, int]:
        return {code: row for row, code in enumerate(self.codes)}

    def postings(self, word: str) -> tuple[Rows, Floats]:
        """The rows that have a word, and its weight in each."""
        at = self.words[word]
        start, end = self._starts[at], self._starts[at + 1]
        return self._rows[start:end], self._weights[start:end]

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
        return cls(cached("loinc", key, lambda: _build(read_entries(content, path), progress)))

    def get(self, code: str) -> Loinc | None:
        return next((shelf.loinc(shelf.rows[code]) for shelf in self.shelves.values() if code in shelf.rows), None)


def _build(entries: list[Entry], progress: Progress) -> Arrays:
    arrays: Arrays = {}
    for field in FIELDS:
        if own := [entry for entry in entries if field_of(entry) == field]:
            arrays |= {f"{field}/{name}": array for name, array in _shelve(field, own, progress).items()}
    return arrays


def _shelve(field: str, entries: list[Entry], progress: Progress) -> Arrays:
    rules = lexicon(field)
    spellings: dict[str, str] = {}
    words: dict[str, int] = {}
    subjects: dict[str, int] = {}
    values: dict[str, dict[str, int]] = {axis: {} for axis in rules.axes}
    columns: dict[str, list[int]] = {"subject": [], **{f"axis {axis}": [] for axis in rules.axes}}
    word_ids, rows, shares = [], [], []
    subjects_with: Counter[str] = Counter()
    firsts = {entry.loinc.name.partition(" [")[0].partition("/")[0].lower() for entry in entries}
    plurals = {first for first in firsts if first.endswith("s") and first[:-1] in firsts}
    for row, entry in enumerate(entries):
        if row % 1000 == 0:
            progress(f"Indexing {field} codes", row, len(entries))
        found = profile(entry)
        synonyms = stems(f"{entry.synonyms} {entry.parts['component']}")
        own: dict[str, float] = {word: SYNONYM for word in synonyms if len(word) > 1}
        for spelled, share in found.words.items():
            word = spellings.setdefault(spelled, stem(spelled))
            own[word] = max(share, own.get(word, SYNONYM))
            if spelled in plurals:
                own[spelled + PLURAL] = share * PLURAL_SHARE
        if found.subject not in subjects:
            subjects_with.update(word for word, share in own.items() if share >= 0)
        for word, share in own.items():
            if word not in rules.stop:
                word_ids.append(words.setdefault(word, len(words)))
                rows.append(row)
                shares.append(share)
        columns["subject"].append(subjects.setdefault(found.subject, len(subjects)))
        for axis, value in found.values.items():
            columns[f"axis {axis}"].append(values[axis].setdefault(value, len(values[axis])))

    # A letter or a number is common, but it is all that tells protein C from protein S.
    by_rarity = {word: _weight(3 if len(word) == 1 else subjects_with[word], len(subjects)) for word in words}
    in_loinc, in_term = (
        np.array([rules.class_weights.get(word, rules.word_rules.get(side, by_rarity[word])) for word in words])
        for side in ("loinc_weight", "term_weight")
    )
    ids, order = np.array(word_ids, dtype=np.intp), np.argsort(word_ids, kind="stable")
    weights = np.where(np.array(shares) < 0, SYNONYM, np.array(shares) * in_loinc[ids]).astype(np.float32)
    texts = {
        "columns": list(zip(*(astuple(entry.loinc) for entry in entries), strict=True)),
        "subjects": list(subjects),
        "spellings": {spelled: word for spelled, word in spellings.items() if word in words},
        "words": list(words),
        "values": {axis: list(found) for axis, found in values.items()},
    }
    return {name: np.array(column, dtype=np.int32) for name, column in columns.items()} | {
        "texts": packed(texts),
        "word weights": in_term,
        "starts": np.searchsorted(ids[order], np.arange(len(words) + 1)),
        "rows": np.array(rows, dtype=np.int32)[order],
        "weights": weights[order],
        "totals": np.bincount(np.array(rows, dtype=np.intp), weights.clip(0), len(entries)).astype(np.float32),
        "inactive": np.array([_INACTIVE.get(entry.loinc.status, 0) for entry in entries], dtype=np.float32),
        "rarity": _rarity(entries),
    }


def _weight(subjects: int, among: int) -> float:
    return 1 - 0.6 * math.log(max(subjects, 1)) / math.log(among + 100)


def _rarity(entries: list[Entry]) -> Floats:
    """From 0 for the most used codes. Failing ranks, there is only that common tests were coded early."""
    everyday = {code.removeprefix("loinc:") for term in read_terms("observation") for code in term.codes}
    ranks = np.array([entry.rank or (100 if entry.loinc.code in everyday else _RANKS) for entry in entries])
    numbers = np.array([int(entry.loinc.code.partition("-")[0]) for entry in entries])
    rarity: Floats = (np.log(ranks.clip(30, _RANKS)) / 4 + numbers.clip(max=100_000) / 200_000).astype(np.float32)
    return rarity - np.median(rarity)
