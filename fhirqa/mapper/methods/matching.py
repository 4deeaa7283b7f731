"""Finds the codes that share words with some phrases, and how much of each other they account for."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fhirqa.mapper.loinc.building import SYNONYM
from fhirqa.mapper.loinc.index import Floats, Rows, Shelf
from fhirqa.mapper.methods.query import Phrase

NO_ROWS: Rows = np.zeros(0, dtype=np.intp)

_ROWS_WANTED, _ROWS_NEEDED = 1500, 25
_RELATED_NAME = 0.8  # how much a word counts that is only among a code's related names
_ABSENT = SYNONYM - 1


@dataclass(frozen=True, slots=True)
class Match:
    """Arrays have a column for each code."""

    weights: Floats  # of the phrases
    found: Floats  # how well the code has each phrase
    explained: Floats  # the weight of its words that the phrases account for
    decisive: Floats  # the same of its decisive words alone
    related: Floats  # the weight of the phrases that are only among its related names


def rows_with(shelf: Shelf, phrases: Sequence[Phrase], among: NDArray[np.bool_] | None) -> Rows:
    """The rows with the most telling of the phrases, until there are enough."""
    lists = []
    for phrase in phrases:
        for words, trust in phrase.readings:
            rows = min((shelf.postings(word)[0] for word in words), key=len)
            lists.append((len(rows) / (phrase.weight * trust) ** 3, rows if among is None else rows[among[rows]]))
    chosen, count = [NO_ROWS], 0
    for _, rows in sorted(lists, key=lambda one: one[0]):
        if count + len(rows) <= _ROWS_WANTED or count < _ROWS_NEEDED:
            chosen.append(rows)
            count += len(rows)
    return np.concatenate(chosen)


def match(shelf: Shelf, phrases: Sequence[Phrase], allowed: Collection[str], rows: Rows) -> Match:
    """`rows` are sorted. The `allowed` words of a code are explained whatever the phrases say."""
    readings = [(at, *reading) for at, phrase in enumerate(phrases) for reading in phrase.readings]
    free = sorted(word for word in allowed if word in shelf.words)
    slots = {word: at for at, word in enumerate(dict.fromkeys([*free, *(w for one in readings for w in one[1])]))}
    held = _held(shelf, list(slots), rows)
    shares = np.zeros((len(readings), len(slots)), dtype=np.float32)
    for at, (_, words, trust) in enumerate(readings):
        weights_of = {word: shelf.word_weights[shelf.words[word]] for word in words}
        for word, weight in weights_of.items():
            shares[at, slots[word]] = trust * weight / sum(weights_of.values())
    in_name = shares @ (held >= 0).astype(np.float32)
    anywhere = in_name + _RELATED_NAME * (shares @ (held == SYNONYM).astype(np.float32))
    found, named = np.zeros((2, len(phrases), len(rows)), dtype=np.float32)
    for at, (phrase, _, _) in enumerate(readings):
        np.maximum(found[phrase], anywhere[at], out=found[phrase])
        np.maximum(named[phrase], in_name[at], out=named[phrase])
    credit = np.minimum((shares > 0).T.astype(np.float32) @ in_name, 1)
    credit[: len(free)] = 1
    credit *= np.maximum(held, 0)
    weights = np.array([phrase.weight for phrase in phrases], dtype=np.float32)
    is_decisive = np.array([shelf.lexicon.is_decisive(word) for word in slots], dtype=np.float32)
    return Match(weights, found, credit.sum(axis=0), is_decisive @ credit, weights @ (found - named))


def _held(shelf: Shelf, words: Sequence[str], rows: Rows) -> Floats:
    """The weight of each word in each row."""
    held = np.full((len(words), len(rows)), _ABSENT, dtype=np.float32)
    for slot, word in enumerate(words):
        having, weights = shelf.postings(word)
        if len(having) < len(rows):  # the shorter list is looked up in the longer
            places = rows.searchsorted(having)
            hit = rows.take(places, mode="clip") == having
            held[slot, places[hit]] = weights[hit]
        else:
            places = having.searchsorted(rows)
            np.copyto(held[slot], weights.take(places, mode="clip"), where=having.take(places, mode="clip") == rows)
    return held
