"""Concepts with their names, compiled into sorted arrays that processes share and running text is looked up in."""

import re
from array import array
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, Self
from zlib import crc32

import numpy as np
import orjson
from numpy.typing import NDArray

from fhirqa.errors import DataError
from fhirqa.files.writing import replacing
from fhirqa.normalizer.text.wordforms import (
    LISTS,
    RULES,
    content_words,
    key_of,
    number_of,
    order_of,
    rewrites,
)
from fhirqa.normalizer.vocabulary.codes import code_key

LONGEST_TERM = 9  # in words

_ARRAYS = ("keys", "entries", "code_keys", "code_senses", "offsets", "text")
_COLUMNS = ("order", "sense", "spelling", "demands", "rank")  # of an entry, beside its key
_SAME_CASE, _SAME_ORDER = 1, 2
_VARIANTS = rewrites(RULES["variants"]["names"])
_VAGUE = frozenset(key_of([word]) for word in LISTS["vague"])
_VOWEL = re.compile("(?i)[aeiouy]")
_FILTER_BITS = 24


class Domain(StrEnum):
    """OMOP's domains of clinical events."""

    CONDITION = "condition"
    DRUG = "drug"
    MEASUREMENT = "measurement"
    PROCEDURE = "procedure"
    OBSERVATION = "observation"
    DEVICE = "device"


@dataclass(frozen=True, slots=True)
class Sense:
    """A concept of a vocabulary. `aliases` find it in text, as its names do, and are no part of its vector."""

    system: str
    code: str
    domain: Domain
    names: tuple[str, ...]
    aliases: tuple[str, ...] = ()
    is_searched: bool = True  # False: only its aliases are looked for

    @property
    def name(self) -> str:
        return self.names[0]

    @property
    def id(self) -> str:
        return f"{self.system}|{self.code}"


class Vocabulary:
    """Of concepts that share a name, the earlier comes first. `is_open`: words may be found by their endings too."""

    def __init__(self, arrays: Mapping[str, NDArray[Any]], is_open: bool = False) -> None:
        self._arrays, self.is_open = arrays, is_open
        self.sense = lru_cache(1 << 16)(self._sense)
        self.named = lru_cache(1 << 17)(self._named)

    def __len__(self) -> int:
        return len(self._arrays["offsets"]) - 1

    @classmethod
    def compile(cls, senses: Iterable[Sense], is_open: bool = False) -> Self:
        rows, codes, offsets, text = array("Q"), array("Q"), array("Q", [0]), bytearray()
        for number, sense in enumerate(senses):
            text += orjson.dumps([sense.system, sense.code, sense.domain, sense.names, sense.aliases])
            offsets.append(len(text))
            codes.append(number_of(code_key(sense.id)))
            for key, order, spelling, demands, rank in _entries(sense):
                rows.extend((key, order, number, spelling, demands, rank))
        table = np.array(rows, dtype=np.uint64).reshape(-1, 1 + len(_COLUMNS))
        table = table[np.argsort(table[:, 0], kind="stable")]
        code_keys = np.array(codes, dtype=np.uint64)
        by_code = np.argsort(code_keys, kind="stable")
        entries = np.ascontiguousarray(table[:, 1:])
        arrays = table[:, 0].copy(), entries, code_keys[by_code], by_code, np.array(offsets), np.array(text)
        return cls(dict(zip(_ARRAYS, arrays, strict=True)), is_open)

    @staticmethod
    def is_saved(folder: Path) -> bool:
        return all((folder / f"{name}.npy").exists() for name in _ARRAYS)

    def save(self, folder: Path) -> None:
        for name, values in self._arrays.items():
            with replacing(folder / f"{name}.npy") as file:
                np.save(file, values, allow_pickle=False)

    @classmethod
    def open(cls, folder: Path, is_open: bool = False) -> Self:
        try:
            return cls({name: np.asarray(np.load(folder / f"{name}.npy", mmap_mode="r")) for name in _ARRAYS}, is_open)
        except (OSError, ValueError, EOFError) as error:
            raise DataError(f"{folder}: the compiled vocabulary is damaged ({error}); delete this folder") from None

    @cached_property
    def _filter(self) -> NDArray[np.bool_]:
        marks = np.zeros(1 << _FILTER_BITS, dtype=np.bool_)
        marks[self._arrays["keys"] >> np.uint64(64 - _FILTER_BITS)] = True
        return marks

    def having(self, keys: NDArray[np.uint64]) -> NDArray[np.intp]:
        """The places of the keys that some name has."""
        own = self._arrays["keys"]
        likely = np.flatnonzero(self._filter[(keys >> np.uint64(64 - _FILTER_BITS)).view(np.int64)])
        wanted = keys[likely]
        return likely[own.take(own.searchsorted(wanted), mode="clip") == wanted] if len(likely) else likely

    def _named(self, phrase: str) -> tuple[Sense, ...]:
        """The concepts that the phrase names, the best fit first."""
        if not (words := content_words(phrase)):
            return ()
        order, cased, spelling = order_of(words), _spelling(words, _SAME_CASE), _spelling(words, 0)
        fits = []
        for entry in self._arrays["entries"][_run(self._arrays["keys"], key_of(words))].tolist():
            own_order, sense, own_spelling, demands, rank = entry
            if (demands & _SAME_CASE and own_spelling != cased) or (demands & _SAME_ORDER and own_order != order):
                continue
            fits.append((rank > 1, own_spelling not in (cased, spelling), own_order != order, rank, sense))
        senses = list(map(self.sense, dict.fromkeys(fit[-1] for fit in sorted(fits))))
        if len(senses) > 1 and not self.is_open and (min(fits)[0] or min(fits)[2]):
            # None is called just so, and only the default is in order of trust. What has most names is most written of.
            system = senses[0].system
            senses.sort(key=lambda one: -len(one.names) * (one.system == system))
        return tuple(senses)

    def coded(self, code: str) -> tuple[Sense, ...]:
        found = self._arrays["code_senses"][_run(self._arrays["code_keys"], number_of(code_key(code)))]
        return tuple(map(self.sense, found.tolist()))

    def _sense(self, number: int) -> Sense:
        start, end = self._arrays["offsets"][number : number + 2]
        system, code, domain, names, aliases = orjson.loads(self._arrays["text"][start:end].tobytes())
        return Sense(system, code, Domain(domain), tuple(names), tuple(aliases))


def _run(keys: NDArray[np.uint64], key: int) -> slice:
    return slice(keys.searchsorted(np.uint64(key)), keys.searchsorted(np.uint64(key), "right"))


def _spelling(words: list[str], demands: int) -> int:
    text = " ".join(words)
    if not demands & _SAME_CASE:
        text = text.lower()
    elif text[:-1].isupper() and len(text) > 2:
        text = text.removesuffix("s")
    return crc32(text.encode())


def _entries(sense: Sense) -> Iterator[tuple[int, int, int, int, int]]:
    """A preferred name ranks 0, a synonym 1, and what was derived from them 2."""
    searched = (*sense.names, *sense.aliases) if sense.is_searched else sense.aliases
    ranks = {name: (name != sense.name) + (name not in sense.names) for name in searched}
    for pattern, replacement in _VARIANTS:
        for name in [name for name in ranks if pattern.search(name)]:
            ranks.setdefault(pattern.sub(replacement, name), 2)
    for name, rank in ranks.items():
        words = content_words(name)
        if not 0 < len(words) <= LONGEST_TERM or all(word.isdigit() for word in words):
            continue
        demands = _demands(words)
        if len(words) == 1 and len(words[0]) > 3 * demands and key_of(words) in _VAGUE:
            continue
        if len(words[0]) > 1 or len(words) > 1 or not words[0].isascii():
            yield key_of(words), order_of(words), _spelling(words, demands), demands, rank
            if demands & _SAME_CASE and words[0].isupper() and key_of([f"{words[0]}s"]) != key_of(words):
                yield key_of([f"{words[0]}s"]), 0, _spelling(words, demands), demands, 2


def _demands(words: list[str]) -> int:
    if len(words) == 1:
        (word,) = words
        if len(word) <= 2:
            return _SAME_CASE * word.isascii()
        # "htn" can be nothing else, while "all" and "aids" can. A long word in capitals is only shouted.
        vowels = len(_VOWEL.findall(word))
        is_acronym = word.isupper() and vowels > 0 and (len(word) <= 5 or 4 * vowels < len(word))
        return _SAME_CASE * is_acronym
    is_ordered = sum(word.isdigit() for word in words) > 1 or any(
        word.lower() in LISTS["ordering"] or word >= "\u3041" for word in words
    )
    return _SAME_ORDER * (is_ordered or all(len(word) <= 2 for word in words))
