"""Concepts with their names, compiled into sorted arrays that processes share and running text is looked up in."""

import re
import unicodedata
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property, lru_cache
from typing import NamedTuple, Self
from zlib import crc32

import numpy as np
import orjson
from numpy.typing import NDArray

from fhirqa.normalizer.cache import Arrays, packed, unpacked
from fhirqa.normalizer.text.wordforms import (
    LISTS,
    RULES,
    content_words,
    key_of,
    number_of,
    order_of,
    singular_acronym,
)
from fhirqa.normalizer.text.words import TOKEN, fold, rewrites
from fhirqa.normalizer.text.words import words as phrase_words_of
from fhirqa.normalizer.vocabulary.codes import code_key
from fhirqa.records.model.concept import code_of

LONGEST_TERM = 9  # in words

_COLUMNS = ("order", "sense", "spelling", "demands", "rank")  # of an entry, beside its key
_SAME_CASE, _SAME_ORDER, _SAME_LETTERS = 1, 2, 4
_ALIAS, _VARIANT = 2, 3
_VARIANTS = rewrites(RULES["variants"]["names"])
_VAGUE = frozenset(key_of([word]) for word in LISTS["vague"])
_VOWEL = re.compile("(?i)[aeiouy]")
_FILTER_BITS = 23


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
    is_inflected: bool = True  # False: "prepared" is not the brand "Prepar"
    parents: tuple[str, ...] = ()  # wider concepts in another system. Within ICD, a code's start tells

    @property
    def name(self) -> str:
        return self.names[0]

    @property
    def id(self) -> str:
        return f"{self.system}|{self.code}"


class Match(NamedTuple):
    sense: Sense
    is_name: bool  # an alias may be just one of the things that the concept covers


class Vocabulary:
    """Of concepts that share a name, the earlier comes first. In the default, words are found by their endings too."""

    def __init__(self, arrays: Arrays, is_default: bool = False) -> None:
        self.arrays, self.is_default = arrays, is_default
        self.sense = lru_cache(1 << 16)(self._sense)
        self.named = lru_cache(1 << 17)(self._named)

    def __len__(self) -> int:
        return len(self.arrays["offsets"]) - 1

    @classmethod
    def compile(cls, senses: Iterable[Sense], is_default: bool = False) -> Self:
        rows, phrases, codes, offsets, text = array("Q"), array("Q"), array("Q"), array("Q", [0]), bytearray()
        spellings: set[str] = set()
        for number, sense in enumerate(senses):
            text += orjson.dumps([sense.system, sense.code, sense.domain, sense.names, sense.aliases, sense.parents])
            offsets.append(len(text))
            codes.extend((number_of(code_key(code_of(sense.system, sense.code))), number))
            for name, rank in _ranked_names(sense).items():
                for key, order, spelling, demands, own_rank in _entries(name, rank):
                    demands |= _SAME_LETTERS * (not sense.is_inflected)
                    rows.extend((key, order, number, spelling, demands, own_rank))
                if rank < _VARIANT and (own := phrase_words_of(name)):
                    phrases.extend((_phrase_key(own), number, rank < _ALIAS))
                    spellings.update(TOKEN.findall(fold(name)))
        arrays: Arrays = {"offsets": np.array(offsets), "text": np.array(text)}
        arrays["spellings"] = packed(sorted(filter(str.isalpha, spellings)))
        for name, values, width in (("", rows, 1 + len(_COLUMNS)), ("phrase_", phrases, 3), ("code_", codes, 2)):
            table = np.array(values, dtype=np.uint64).reshape(-1, width)
            table = table[np.argsort(table[:, 0], kind="stable")]
            arrays |= {f"{name}keys": table[:, 0].copy(), f"{name}entries": np.ascontiguousarray(table[:, 1:])}
        return cls(arrays, is_default)

    @property
    def skipped(self) -> Counter[str]:
        """What was left out of its files."""
        return Counter(unpacked(self.arrays["skipped"]) if "skipped" in self.arrays else ())

    @cached_property
    def spellings(self) -> frozenset[str]:
        """The words of every name, as written."""
        return frozenset(unpacked(self.arrays["spellings"]))

    def meant_by(self, phrase_words: Iterable[str]) -> list[Match]:
        """The concepts that a question's words name, in any order."""
        rows = self._rows("phrase_", _phrase_key(phrase_words))
        names = {sense for sense, is_name in rows if is_name}
        return [Match(self.sense(sense), sense in names) for sense in dict.fromkeys(row[0] for row in rows)]

    def _rows(self, table: str, key: int) -> list[list[int]]:
        keys, wanted = self.arrays[f"{table}keys"], np.uint64(key)
        rows: list[list[int]] = self.arrays[f"{table}entries"][
            keys.searchsorted(wanted) : keys.searchsorted(wanted, "right")
        ].tolist()
        return rows

    @cached_property
    def _filter(self) -> NDArray[np.bool_]:
        marks = np.zeros(1 << _FILTER_BITS, dtype=np.bool_)
        marks[self.arrays["keys"] >> np.uint64(64 - _FILTER_BITS)] = True
        return marks

    def having(self, keys: NDArray[np.uint64]) -> NDArray[np.intp]:
        """The places of the keys that some name has."""
        own = self.arrays["keys"]
        likely = np.flatnonzero(self._filter[(keys >> np.uint64(64 - _FILTER_BITS)).view(np.int64)])
        wanted = keys[likely]
        return likely[own.take(own.searchsorted(wanted), mode="clip") == wanted] if len(likely) else likely

    def _named(self, phrase: str) -> tuple[Sense, ...]:
        """The concepts that the phrase names, the best fit first."""
        if not (words := content_words(phrase)):
            return ()
        order, cased, spelling = order_of(words), _spelling(words, _SAME_CASE), _spelling(words, 0)
        fits = []
        for entry in self._rows("", key_of(words)):
            own_order, sense, own_spelling, demands, rank = entry
            if (demands & _SAME_CASE and own_spelling != cased) or (demands & _SAME_ORDER and own_order != order):
                continue
            if demands & _SAME_LETTERS and own_spelling not in (cased, spelling):
                continue
            fits.append((rank > 1, own_spelling not in (cased, spelling), own_order != order, rank, sense))
        senses = list(map(self.sense, dict.fromkeys(fit[-1] for fit in sorted(fits))))
        if len(senses) > 1 and not self.is_default and (min(fits)[0] or min(fits)[2]):
            # None is called just so, and only the default is in order of trust. What has most names is most written of.
            system = senses[0].system
            senses.sort(key=lambda one: -len(one.names) * (one.system == system))
        return tuple(senses)

    def coded(self, code: str) -> tuple[Sense, ...]:
        return tuple(self.sense(sense) for (sense,) in self._rows("code_", number_of(code_key(code))))

    def _sense(self, number: int) -> Sense:
        start, end = self.arrays["offsets"][number : number + 2]
        system, code, domain, names, aliases, parents = orjson.loads(self.arrays["text"][start:end].tobytes())
        return Sense(system, code, Domain(domain), tuple(names), tuple(aliases), parents=tuple(parents))


def _phrase_key(phrase_words: Iterable[str]) -> int:
    return number_of(" ".join(sorted(set(phrase_words))))


def _spelling(words: list[str], demands: int) -> int:
    text = unicodedata.normalize("NFC", " ".join(words))
    return crc32((singular_acronym(text) if demands & _SAME_CASE else text.lower()).encode())


def _ranked_names(sense: Sense) -> dict[str, int]:
    """A preferred name ranks 0, a synonym 1, and then come aliases and what rules make of them all."""
    searched = (*sense.names, *sense.aliases) if sense.is_searched else sense.aliases
    ranks = {name: (name != sense.name) + (name not in sense.names) for name in searched}
    for pattern, replacement in _VARIANTS if ranks and sense.is_inflected else ():
        for name in [name for name in ranks if pattern.search(name)]:
            ranks.setdefault(pattern.sub(replacement, name), _VARIANT)
    return ranks


def _entries(name: str, rank: int) -> Iterator[tuple[int, int, int, int, int]]:
    words, rank = content_words(name), min(rank, _ALIAS)
    if not 0 < len(words) <= LONGEST_TERM or all(word.isdigit() for word in words):
        return
    demands, key = _demands(words), key_of(words)
    if len(words) == 1 and len(words[0]) > 3 * demands and key in _VAGUE:
        return
    if len(words[0]) > 1 or len(words) > 1 or not words[0].isascii():
        yield key, order_of(words), _spelling(words, demands), demands, rank
        if demands & _SAME_CASE and words[0].isupper() and key_of([f"{words[0]}s"]) != key:
            yield key_of([f"{words[0]}s"]), 0, _spelling(words, demands), demands, _ALIAS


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
