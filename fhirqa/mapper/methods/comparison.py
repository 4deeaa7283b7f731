"""Finds the codes that share words with a query, and measures how each differs from it."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from fhirqa.mapper.loinc.index import Floats, Rows, Shelf
from fhirqa.mapper.methods.query import Query

# What is measured of each code. The lexicon's weights turn them into a cost, and the axes' costs are added.
MEASURES = ("missed", "missed_share", "extra", "extra_share", "inactive", "rarity", "meaning", "swapped")

_ROWS_WANTED = 1500
_KEPT = 25
_RELATED_NAME = 0.8  # how much a word counts that is only among a code's related names
_NO_ROWS: Rows = np.zeros(0, dtype=np.intp)


@dataclass
class Comparison:
    """The best codes of one shelf for one query. Arrays have a column for each."""

    shelf: Shelf
    query: Query
    rows: Rows
    measures: Floats  # MEASURES, then the axes
    found: Floats  # how well each phrase of the query was found


class Comparer:
    def __init__(self, shelf: Shelf) -> None:
        self._shelf = shelf
        rules = shelf.lexicon
        self.weights = np.array([*(rules.weights[name] for name in MEASURES), *[1] * len(rules.axes)], dtype=np.float32)
        self._axis_costs = lru_cache(None)(self._costs_of)

    def _costs_of(self, axis: str, said: str) -> Floats:
        cost = self._shelf.lexicon.axes[axis].cost
        return np.array([cost(said, value) for value in self._shelf.values[axis]], dtype=np.float32)

    def retrieve(self, query: Query, among: NDArray[np.bool_] | None = None) -> Rows:
        """The rows with the query's most telling words, until there are enough."""
        lists = []
        for phrase in query.phrases:
            for words, trust in phrase.readings:
                rows = min((self._shelf.postings(word)[0] for word in words), key=len)
                lists.append((len(rows) / (phrase.weight * trust) ** 3, rows if among is None else rows[among[rows]]))
        chosen, count = [_NO_ROWS], 0
        for _, rows in sorted(lists, key=lambda one: one[0]):
            if count + len(rows) <= _ROWS_WANTED or count < _KEPT:
                chosen.append(rows)
                count += len(rows)
        return np.concatenate(chosen)

    def compare(
        self, query: Query, rows: Rows, keep: Rows = _NO_ROWS, likeness: Floats | None = None, top: int = 0
    ) -> Comparison:
        """The cheapest of `rows`, and all of `keep`. `likeness` is the encoder's, of each of the shelf's subjects."""
        shelf, rows = self._shelf, np.concatenate([rows, keep])
        rows.sort()
        rows = np.concatenate([rows[:1], rows[1:][rows[1:] != rows[:-1]]])  # np.unique takes thrice the time
        found, explained, only_related = self._match(query, rows)
        weights = np.array([phrase.weight for phrase in query.phrases], dtype=np.float32)
        total, totals = max(weights.sum(), 1e-6), shelf.totals[rows]
        measures = np.zeros((len(self.weights), len(rows)), dtype=np.float32)
        measures[0] = weights @ (1 - found)
        measures[1] = measures[0] / total
        # A term that uses a related name cannot be expected to have the formal one as well.
        measures[2] = (totals - explained) * (1 - np.minimum(only_related / total, 0.7))
        measures[3] = measures[2] / (totals + 1e-6)
        measures[4], measures[5] = shelf.inactive[rows], shelf.rarity[rows]
        if likeness is not None:
            measures[6] = -likeness[shelf.subject_of[rows]] * (measures[1] + measures[3])
        # Each has a word that the other lacks: cat and dog, IgG and IgM. That is a sibling, and not a near miss.
        measures[7] = np.minimum((weights[:, None] * (1 - found) ** 2).max(axis=0, initial=0), measures[2])
        for at, (axis, said) in enumerate(query.values.items(), len(MEASURES)):
            measures[at] = self._axis_costs(axis, said)[shelf.value_of[axis][rows]]
        costs = self.weights @ measures
        kept = max(_KEPT, top)
        best = np.argpartition(costs, kept)[:kept] if len(rows) > kept else np.arange(len(rows))
        if len(keep):
            best = np.union1d(best, np.searchsorted(rows, keep))
        return Comparison(shelf, query, rows[best], measures[:, best], found[:, best])

    def _match(self, query: Query, rows: Rows) -> tuple[Floats, Floats, Floats]:
        """For each row: how well it has each phrase, how much of it is explained, and how much by related names."""
        shelf = self._shelf
        readings = [(at, *reading) for at, phrase in enumerate(query.phrases) for reading in phrase.readings]
        allowed = sorted(query.allowed & shelf.words.keys())
        slots = {
            word: at for at, word in enumerate(dict.fromkeys([*allowed, *(w for one in readings for w in one[1])]))
        }
        held = np.full((len(slots), len(rows)), -2, dtype=np.float32)
        for word, slot in slots.items():
            having, weights = shelf.postings(word)
            if len(having) < len(rows):  # the shorter list is looked up in the longer
                places = rows.searchsorted(having)
                hit = rows.take(places, mode="clip") == having
                held[slot, places[hit]] = weights[hit]
            else:
                places = having.searchsorted(rows).clip(max=len(having) - 1)
                np.copyto(held[slot], weights[places], where=having[places] == rows)
        shares = np.zeros((len(readings), len(slots)), dtype=np.float32)
        for at, (_, words, trust) in enumerate(readings):
            weights_of = {word: shelf.word_weights[shelf.words[word]] for word in words}
            for word, weight in weights_of.items():
                shares[at, slots[word]] = trust * weight / sum(weights_of.values())
        in_name = shares @ (held >= 0).astype(np.float32)
        anywhere = in_name + _RELATED_NAME * (shares @ (held == -1).astype(np.float32))
        found, named = np.zeros((2, len(query.phrases), len(rows)), dtype=np.float32)
        for at, (phrase, _, _) in enumerate(readings):
            np.maximum(found[phrase], anywhere[at], out=found[phrase])
            np.maximum(named[phrase], in_name[at], out=named[phrase])
        credit = np.minimum((shares > 0).T.astype(np.float32) @ in_name, 1)
        credit[: len(allowed)] = 1
        phrase_weights = np.array([phrase.weight for phrase in query.phrases], dtype=np.float32)
        return found, (credit * np.maximum(held, 0)).sum(axis=0), phrase_weights @ (found - named)
