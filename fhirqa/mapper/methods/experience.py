"""What a site's approved mappings teach: its names for codes, its favourite codes, and its habits on each axis."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fhirqa.mapper.loinc.index import Floats, Rows, Shelf
from fhirqa.mapper.loinc.lexicon import OTHER, Words, stems
from fhirqa.mapper.methods.comparison import Comparison
from fhirqa.mapper.methods.query import Query
from fhirqa.mapper.terms import Example, Term

# Each is evidence for a code, so its weight is negative.
WEIGHTS = {"same test": -9.0, "same name": -2.0, "similar": -3.0, "used": -0.8, "times used": -0.6, "habit": -0.5}

_NEIGHBOURS = 8
_USUAL = 10
_SIMILAR = 0.3


class Experience:
    def __init__(self, shelf: Shelf, examples: Sequence[Example], queries: Sequence[Query]) -> None:
        self._shelf, self.examples, self.queries = shelf, examples, queries
        self.rows = np.array([shelf.rows[example.loinc] for example in examples], dtype=np.intp)
        self._uses = np.bincount(self.rows, minlength=len(shelf))
        self._of_code = {row: np.flatnonzero(self.rows == row) for row in set(self.rows.tolist())}
        keys = [_key(example.term, query) for example, query in zip(examples, queries, strict=True)]
        names = [_name(example.term) for example in examples]
        self._ids = {text: at for at, text in enumerate(keys + names)}
        self._keys, self._names = (np.array([self._ids[text] for text in texts]) for texts in (keys, names))
        self._panels = np.array([_panel(query) for query in queries])
        self._identities = np.array(["|".join(one.term.identity) if one.term.code else "" for one in examples])
        having = defaultdict(list)
        for at, (example, query) in enumerate(zip(examples, queries, strict=True)):
            for mark in _marks(example.term, query):
                having[mark].append(at)
        self._having = {mark: np.array(found) for mark, found in having.items()}
        self._norms = np.zeros(len(examples))
        for mark, found in self._having.items():
            self._norms[found] += self._weight(mark)
        self._habits: dict[tuple[str, str], Floats] = {}
        for axis, values in shelf.values.items():
            for query, value in zip(queries, shelf.value_of[axis][self.rows], strict=True):
                self._habits.setdefault((axis, query.values[axis]), np.zeros(len(values), np.float32))[value] += 1
        self._usual = np.array([row for row, _ in Counter(self.rows.tolist()).most_common(_USUAL)], dtype=np.intp)

    def _weight(self, mark: str) -> float:
        return float(np.log((len(self.examples) + 2) / (len(self._having.get(mark, ())) + 1)))

    def evidence(self, term: Term, query: Query, is_trial: bool = False) -> "Evidence":
        """In a trial, the examples of the term's own name are hidden: the term stands for one that is new."""
        shared, own = np.zeros(len(self.examples)), 0.0
        for mark in sorted(_marks(term, query)):
            own += (weight := self._weight(mark))
            shared[self._having.get(mark, [])] += weight
        same_name = self._names == self._ids.get(_name(term), -1)
        visible = ~same_name if is_trial else np.ones_like(same_name)
        same_test = visible & self._same_test(term, query)
        if query.panel and f"class:{OTHER}" not in query.facts:  # the panel names the analyte, so only its rows tell
            is_kin = same_test | (self._panels == _panel(query))
            shared, same_name = shared * is_kin, same_name & is_kin
        similarities = visible * shared / np.sqrt(own * self._norms + 1e-9)
        nearest = np.flatnonzero(similarities > _SIMILAR)
        nearest = nearest[np.argsort(-similarities[nearest], kind="stable")[:_NEIGHBOURS]]
        rows = np.concatenate([self.rows[nearest], self.rows[same_test], self._usual])
        return Evidence(visible, same_test, visible & same_name, similarities, rows)

    def _same_test(self, term: Term, query: Query) -> NDArray[np.bool_]:
        """By its code, or by all that it says: "IgG" is one test in a panel for mumps, and another for measles."""
        same = self._keys == self._ids.get(_key(term, query), -1)
        if panel := _panel(query):
            same &= (self._panels == panel) | (self._panels == "")
        return np.asarray(same | (self._identities == "|".join(term.identity)) if term.code else same)

    def measures(self, compared: Comparison, evidence: "Evidence") -> Floats:
        """A row for each of WEIGHTS."""
        rows, hidden = compared.rows, np.flatnonzero(~evidence.visible)
        habit = np.zeros(len(rows))
        for axis, said in compared.query.values.items():
            if (counts := self._habits.get((axis, said))) is not None:
                values = self._shelf.value_of[axis]
                own = [values[self.rows[at]] for at in hidden.tolist() if self.queries[at].values[axis] == said]
                counts = counts - np.bincount(np.array(own, dtype=np.intp), minlength=len(counts))
                habit += np.log((counts[values[rows]] + 1) / (counts.max() + 1))
        found = np.zeros((len(WEIGHTS), len(rows)), dtype=np.float32)
        for column in np.flatnonzero(self._uses[rows]).tolist():
            of_code = self._of_code[int(rows[column])]
            uses = evidence.visible[of_code].sum()
            same_test = evidence.same_test[of_code].sum() / max(1, evidence.same_test.sum())
            similar = evidence.similarities[of_code].max() ** 2
            found[:-1, column] = same_test, evidence.same_name[of_code].any(), similar, uses > 0, np.log1p(uses)
        found[-1] = habit
        return found

    def shorthand(self) -> dict[str, Words]:
        """What the site's unknown words stand for: all that their examples' codes share and their terms do not say."""
        meant: dict[str, set[str]] = {}
        for query, row in zip(self.queries, self.rows, strict=True):
            unknown = [phrase.text for phrase in query.phrases if not phrase.is_known]
            if len(unknown) == 1:
                subject = re.sub(r"\(.*?\)|/.*", " ", self._shelf.subjects[self._shelf.subject_of[row]])
                unsaid = (set(stems(subject)) & self._shelf.words.keys()) - query.facts
                meant[unknown[0]] = meant.get(unknown[0], unsaid) & unsaid
        return {word: tuple(sorted(words)) for word, words in meant.items() if words}


@dataclass(frozen=True)
class Evidence:
    """How each example stands to one term; and the codes to consider even if they share no word with it."""

    visible: NDArray[np.bool_]
    same_test: NDArray[np.bool_]
    same_name: NDArray[np.bool_]
    similarities: NDArray[np.float64]
    rows: Rows


def _name(term: Term) -> str:
    return " ".join(stems(term.name))


def _key(term: Term, query: Query) -> str:
    return "|".join((_name(term), query.subject, *query.values.values(), term.modality.casefold()))


def _panel(query: Query) -> str:
    return " ".join(phrase.text for phrase in query.panel)


def _marks(term: Term, query: Query) -> set[str]:
    return {*stems(term.name), *query.facts, f"filed:{term.modality}:{term.category}"}
