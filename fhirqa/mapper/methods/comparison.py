"""Measures how each code differs from a query."""

from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np
from numpy.typing import NDArray

from fhirqa.mapper.loinc.index import Floats, Rows, Shelf
from fhirqa.mapper.loinc.lexicon import Lexicon
from fhirqa.mapper.loinc.profiles import sides_of_ratio
from fhirqa.mapper.methods.matching import NO_ROWS, Match, match, rows_with
from fhirqa.mapper.methods.query import Query, Source

# What is measured of each code, beside its cost on each axis. data/laboratory.toml explains them.
MEASURES = (
    *("missed", "missed_share", "missed_decisive", "extra", "extra_share", "extra_decisive", "swapped", "inverse"),
    *("panel_explains", "panel_found", "panel_instead", "inactive", "rarity", "meaning", "general"),
)
AT = {name: at for at, name in enumerate(MEASURES)}

_KEPT = 25
_GENERAL_STEP = 0.35  # from one of a remark's subjects to the next


def first_weights(rules: Lexicon) -> dict[str, float]:
    """Of every measure, before any fitting. An axis has a measure for each source of the term's value."""
    axes = {
        f"{axis}, {source.name.lower()}": rules.weights.get(source.name.lower(), 1.0)
        for axis in rules.axes
        for source in Source
    }
    return {name: rules.weights.get(name, 0.0) for name in MEASURES} | axes


@dataclass
class Comparison:
    """The best codes of one shelf for one query. Arrays have a column for each."""

    shelf: Shelf
    query: Query
    rows: Rows
    measures: Floats  # as `first_weights` lists them
    found: Floats  # how well each phrase of the query was found

    def axis_costs(self) -> Floats:
        """A row for each of the query's axes."""
        by_source = self.measures[len(MEASURES) :].reshape(len(self.query.values), len(Source), len(self.rows))
        return np.asarray(by_source.sum(axis=1))

    def is_other_test(self) -> NDArray[np.bool_]:
        """The codes that differ from the term in something decisive."""
        measured = np.concatenate([self.measures[: len(MEASURES)], self.axis_costs()])
        measured[AT["extra"]] += measured[AT["panel_explains"]]
        return np.asarray((measured >= _limits(self.shelf.lexicon)).all(axis=1).any(axis=0))


@cache
def _limits(rules: Lexicon) -> Floats:
    """For each way of being another test, the least of each measure and axis."""
    names = (*MEASURES, *rules.axes)
    limits = [[own.get(name, -np.inf) for name in names] for own in rules.other_test]
    return np.array(limits, dtype=np.float32).reshape(-1, len(names), 1)


class Comparer:
    def __init__(self, shelf: Shelf) -> None:
        self._shelf = shelf
        self._weights = np.array(list(first_weights(shelf.lexicon).values()), dtype=np.float32)
        self._axis_costs = lru_cache(None)(self._costs_of)

    def _costs_of(self, axis: str, said: str) -> Floats:
        cost = self._shelf.lexicon.axes[axis].cost
        return np.array([cost(said, value) for value in self._shelf.values[axis]], dtype=np.float32)

    def retrieve(self, query: Query, among: NDArray[np.bool_] | None = None) -> Rows:
        rows = rows_with(self._shelf, query.phrases, among)
        if all(phrase.is_known and len(phrase.text) > 3 for phrase in query.phrases):
            return rows
        # The panel may spell out what the name cuts short.
        return np.concatenate([rows, rows_with(self._shelf, [one for one in query.panel if one.weight > 0.5], among)])

    def compare(
        self, query: Query, rows: Rows, keep: Rows = NO_ROWS, likeness: Floats | None = None, top: int = 0
    ) -> Comparison:
        """The cheapest of `rows`, and all of `keep`. `likeness` is the encoder's, of each of the shelf's subjects."""
        shelf, general = self._shelf, self._general_rows(query)
        rows = np.concatenate([rows, keep, np.array(list(general), dtype=np.intp)])
        rows.sort()
        rows = np.concatenate([rows[:1], rows[1:][rows[1:] != rows[:-1]]])  # np.unique takes thrice the time
        own = match(shelf, query.phrases, query.allowed, rows)
        measures = self._measures(query, own, rows, likeness)
        for row, place in general.items():
            column = rows.searchsorted(row)
            measures[:, column] = 0
            measures[[AT["general"], AT["inactive"]], column] = 1 + _GENERAL_STEP * place, shelf.inactive[row]
        kept = max(_KEPT, top)
        best = np.argpartition(self._weights @ measures, kept)[:kept] if len(rows) > kept else np.arange(len(rows))
        if len(keep):
            best = np.union1d(best, np.searchsorted(rows, keep))
        rows, measures = rows[best], measures[:, best]
        if query.is_ratio:
            measures[AT["inverse"]] = [_is_inverse(query, shelf.subjects[at]) for at in shelf.subject_of[rows]]
        return Comparison(shelf, query, rows, measures, own.found[:, best])

    def _measures(self, query: Query, own: Match, rows: Rows, likeness: Floats | None) -> Floats:
        shelf = self._shelf
        measured = self._word_measures(query, own, rows)
        measured |= {"inactive": shelf.inactive[rows], "rarity": shelf.rarity[rows]}
        if query.panel:
            measured |= self._panel_measures(query, own, rows, measured["extra"])
        if likeness is not None:
            measured["meaning"] = -likeness[shelf.subject_of[rows]] * (
                measured["missed_share"] + measured["extra_share"]
            )
        measures = np.zeros((len(self._weights), len(rows)), dtype=np.float32)
        for name, values in measured.items():
            measures[AT[name]] = values
        for at, (axis, said) in enumerate(query.values.items()):
            place = len(MEASURES) + at * len(Source) + query.sources[axis]
            measures[place] = self._axis_costs(axis, said)[shelf.value_of[axis][rows]]
        return measures

    def _general_rows(self, query: Query) -> dict[int, int]:
        """The codes for any remark of the query's kind, each with its place among them."""
        subjects = query.remark.subjects if query.remark else ()
        return {row: at for at, subject in enumerate(subjects) for row in self._shelf.general_rows(subject)}

    def _word_measures(self, query: Query, own: Match, rows: Rows) -> dict[str, Floats]:
        total, totals, lacking = max(own.weights.sum(), 1e-6), self._shelf.totals[rows], 1 - own.found
        missed = own.weights @ lacking
        # A term that uses a related name cannot be expected to have the formal one as well.
        expected = 1 - np.minimum(own.related / total, 0.7)
        extra = (totals - own.explained) * expected
        is_decisive = np.array([phrase.is_decisive for phrase in query.phrases], dtype=np.float32)
        return {
            "missed": missed,
            "missed_share": missed / total,
            "missed_decisive": is_decisive @ lacking**2,
            "extra": extra,
            "extra_share": extra / (totals + 1e-6),
            "extra_decisive": (self._shelf.decisive[rows] - own.decisive) * expected,
            # Each has a word that the other lacks: cat and dog, IgG and IgM. That is a sibling, and not a near miss.
            "swapped": np.minimum((own.weights[:, None] * lacking**2).max(axis=0, initial=0), extra),
        }

    def _panel_measures(self, query: Query, own: Match, rows: Rows, extra: Floats) -> dict[str, Floats]:
        """A sum or a ratio gains nothing from a panel, which names its parts whichever of them the row is."""
        panel, is_single = match(self._shelf, query.panel, (), rows), ~self._shelf.is_compound[rows]
        explains = np.minimum(panel.explained, extra) * is_single
        unknown = sum(phrase.weight for phrase in query.phrases if not phrase.is_known) / max(own.weights.sum(), 1e-6)
        found = np.minimum(panel.weights @ panel.found**2, 1) * is_single
        return {
            "panel_explains": -explains * (1 + 1 / (self._shelf.totals[rows] + 1e-6)) / 2,
            "panel_found": -found,
            "panel_instead": -found * unknown,
        }


def _is_inverse(query: Query, subject: str) -> bool:
    """Whether the term starts with the code's denominator, and goes on to its numerator."""
    above, below = sides_of_ratio(subject)
    words = [word for phrase in query.phrases for reading, _ in phrase.readings[:2] for word in reading]
    telling = [word in below for word in words if (word in above) != (word in below)]
    return bool(telling) and telling[0] and not all(telling)
