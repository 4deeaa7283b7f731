"""Turns the entries of a LOINC table into the arrays of an index."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable
from functools import lru_cache
from itertools import chain
from operator import attrgetter

import numpy as np
from numpy.typing import NDArray

from fhirqa.mapper.loinc.lexicon import FIELDS, Lexicon, Words, lexicon, stems
from fhirqa.mapper.loinc.profiles import Profile, field_of, profile
from fhirqa.mapper.loinc.table import Entry, Loinc
from fhirqa.normalizer.cache import Arrays, packed
from fhirqa.normalizer.text.wordforms import singular
from fhirqa.normalizer.text.words import stem
from fhirqa.normalizer.vocabulary.terminology import read_terms

Progress = Callable[[str, int, int | None], None]

SYNONYM = -1  # in place of a weight: the word is only among the code's related names or parts
# Amphetamines are not amphetamine. Where LOINC has both, the plural has a small word of its own.
PLURAL, PLURAL_SHARE = "+", 0.12
_INACTIVE = {"DEPRECATED": 1.0, "DISCOURAGED": 0.6, "TRIAL": 0.1}
_RANKS = 20_000
_COMPOUND = re.compile(r"\w\+\w|/(?!100|.*\.total)| panel")  # a sum, a ratio of two things, or a panel


def build(entries: list[Entry], progress: Progress) -> Arrays:
    fields: dict[str, list[Entry]] = {field: [] for field in FIELDS}
    for entry in entries:
        fields[field_of(entry)].append(entry)
    shelves = {field: _shelve(lexicon(field), own, progress) for field, own in fields.items() if own}
    return {f"{field}/{name}": array for field, shelf in shelves.items() for name, array in shelf.items()}


class _Postings:
    """Each code's words, with how much each counts there."""

    def __init__(self, rules: Lexicon, entries: list[Entry]) -> None:
        self._rules = rules
        firsts = {entry.loinc.name.partition(" [")[0].partition("/")[0].lower() for entry in entries}
        self._plurals = {one for one in firsts if one.isalpha() and one[-1] == "s" and one != singular(one) in firsts}
        self.spellings: dict[str, str] = {}
        self._subjects: set[str] = set()
        self._subjects_with: Counter[str] = Counter()
        self._words: list[str] = []
        self._shares: list[float] = []
        self._counts: list[int] = []

    def add(self, entry: Entry, found: Profile) -> None:
        related = chain.from_iterable(map(_related, [*entry.synonyms.split(";"), entry.parts["component"]]))
        own: dict[str, float] = dict.fromkeys(related, SYNONYM)
        for spelled, share in found.words.items():
            word = self.spellings.get(spelled) or self.spellings.setdefault(spelled, stem(spelled))
            if share > own.get(word, SYNONYM):
                own[word] = share
            if spelled in self._plurals:
                own[spelled + PLURAL] = share * PLURAL_SHARE
        if found.subject not in self._subjects:
            self._subjects.add(found.subject)
            self._subjects_with.update(word for word, share in own.items() if share >= 0)
        for word in self._rules.stop.intersection(own):
            del own[word]
        self._words += own
        self._shares += own.values()
        self._counts.append(len(own))

    def arrays(self) -> tuple[list[str], Arrays]:
        words, ids = _numbered(self._words)
        rows, shares = np.repeat(np.arange(len(self._counts)), self._counts), np.array(self._shares)
        weights = np.where(shares < 0, SYNONYM, shares * self._weights(words, "loinc_weight")[ids]).astype(np.float32)
        is_decisive, order = np.array([*map(self._rules.is_decisive, words)], bool), np.argsort(ids, kind="stable")
        return words, {
            "word weights": self._weights(words, "term_weight"),
            "starts": np.searchsorted(ids[order], np.arange(len(words) + 1)),
            "rows": rows[order].astype(np.int32),
            "weights": weights[order],
            "totals": np.bincount(rows, weights.clip(0), len(self._counts)).astype(np.float32),
            "decisive": np.bincount(rows, weights.clip(0) * is_decisive[ids], len(self._counts)).astype(np.float32),
        }

    def _weights(self, words: list[str], side: str) -> NDArray[np.float64]:
        rules = self._rules
        return np.array(
            [rules.class_weights.get(one, rules.word_rules.get(side, self._by_rarity(one))) for one in words]
        )

    def _by_rarity(self, word: str) -> float:
        # A letter or a number is common, but it is all that tells protein C from protein S.
        subjects = 3 if len(word) == 1 else max(self._subjects_with[word], 1)
        return 1 - 0.6 * math.log(subjects) / math.log(len(self._subjects) + 100)


@lru_cache(maxsize=1 << 17)
def _related(name: str) -> Words:
    """LOINC repeats each related name for many codes."""
    return tuple(word for word in stems(name) if len(word) > 1)


def _shelve(rules: Lexicon, entries: list[Entry], progress: Progress) -> Arrays:
    postings, subject_of, values_of = _Postings(rules, entries), [], []
    for row, entry in enumerate(entries):
        if row % 1000 == 0:
            progress(f"Indexing {rules.field} codes", row, len(entries))
        postings.add(entry, found := profile(entry, rules.field))
        subject_of.append(found.subject)
        values_of.append(found.values)
    words, arrays = postings.arrays()
    subjects, arrays["subject"] = _numbered(subject_of)
    values = {}
    for axis in rules.axes:
        values[axis], arrays[f"axis {axis}"] = _numbered(own[axis] for own in values_of)
    texts = {
        "columns": [[*map(attrgetter(f"loinc.{name}"), entries)] for name in Loinc.__match_args__],
        "subjects": subjects,
        "spellings": {spelled: word for spelled, word in postings.spellings.items() if word not in rules.stop},
        "words": words,
        "values": values,
    }
    return arrays | {
        "texts": packed(texts),
        "compound": np.array([bool(_COMPOUND.search(one)) for one in subjects])[arrays["subject"]],
        "inactive": np.array([_INACTIVE.get(entry.loinc.status, 0) for entry in entries], dtype=np.float32),
        "rarity": _rarity(entries),
    }


def _numbered(items: Iterable[str]) -> tuple[list[str], NDArray[np.int32]]:
    """The distinct items, and the place of each item among them."""
    listed = list(items)
    places = {item: at for at, item in enumerate(dict.fromkeys(listed))}
    return list(places), np.fromiter(map(places.__getitem__, listed), np.int32, len(listed))


def _rarity(entries: list[Entry]) -> NDArray[np.float32]:
    """From 0 for the most used codes. Failing ranks, there is only that common tests were coded early."""
    everyday = {code.removeprefix("loinc:") for term in read_terms("observation") for code in term.codes}
    ranks = np.array([entry.rank or (100 if entry.loinc.code in everyday else _RANKS) for entry in entries])
    numbers = np.array([int(entry.loinc.code.partition("-")[0]) for entry in entries])
    rarity = np.log(ranks.clip(30, _RANKS)) / 4 + numbers.clip(max=100_000) / 200_000
    return np.asarray(rarity - np.median(rarity), dtype=np.float32)
