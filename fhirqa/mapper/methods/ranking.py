"""The default method: retrieve by words, n-grams and meaning, then rank on LOINC's axes."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fhirqa.mapper.loinc.index import Floats, LoincIndex, Progress, Rows, Shelf
from fhirqa.mapper.loinc.lexicon import IMAGING, LABORATORY, Meaning, lexicon
from fhirqa.mapper.loinc.restrictions import Restrictions
from fhirqa.mapper.methods import experience
from fhirqa.mapper.methods.chances import shipped_weights, signs
from fhirqa.mapper.methods.comparison import AT, Comparer, Comparison
from fhirqa.mapper.methods.documents import Library, technique
from fhirqa.mapper.methods.embeddings import neighbours
from fhirqa.mapper.methods.experience import Experience
from fhirqa.mapper.methods.fitting import fitted
from fhirqa.mapper.methods.query import Query
from fhirqa.mapper.methods.reading import QueryReader
from fhirqa.mapper.methods.reasons import reason
from fhirqa.mapper.methods.scanning import Scanner
from fhirqa.mapper.results import Candidate, Suggestion
from fhirqa.mapper.terms import Example, Term
from fhirqa.normalizer.models.encoder import Encoder

_UNSETTLED = 0.45  # the share of a term's words that its best code must lack before the encoder is asked
_FITTED_FROM, _FITTED_ON = 20, 1500  # examples
_LEAST_CHANCE = 0.1
_OTHER_TEST_ODDS = -2.3  # the most log odds of a code that differs in something decisive
_REPORT_WEIGHT = 5.0
_REPORTS_READ = 20


@dataclass
class _Judged:
    compared: Comparison
    odds: NDArray[np.floating[Any]]  # the log odds of each code against there being none
    notes: dict[int, str]


class _FieldRanker:
    def __init__(self, shelf: Shelf, examples: Sequence[Example], translations: Mapping[str, str]) -> None:
        self.shelf, self.reader, self.comparer = shelf, QueryReader(Scanner(shelf, translations)), Comparer(shelf)
        self._shipped = shipped_weights(shelf.lexicon)
        self._weights = self._shipped.ranking
        self._experience = None
        if own := [example for example in examples if example.loinc in shelf.rows]:
            self._experience = Experience(shelf, own, [self.reader.read(example.term) for example in own])
            self._weights = np.concatenate([self._weights, np.array(list(experience.WEIGHTS.values()), np.float32)])
            if len(own) >= _FITTED_FROM:
                self._fit(self._experience)
            if shelf.lexicon.field == LABORATORY:  # in an exam's name, an unknown word is mostly a room or a scanner
                self.reader = QueryReader(Scanner(shelf, translations, learned=self._experience.shorthand()))

    def _fit(self, known: Experience) -> None:
        cases = []
        for at in range(0, len(known.rows), 1 + len(known.rows) // _FITTED_ON):
            query, right = known.queries[at], known.rows[at : at + 1]
            evidence = known.evidence(known.examples[at].term, query, is_trial=True)
            compared = self.comparer.compare(
                query, self.comparer.retrieve(query), np.concatenate([right, evidence.rows])
            )
            measures = np.concatenate([compared.measures, known.measures(compared, evidence)])
            cases.append((measures, int(np.flatnonzero(compared.rows == right)[0])))
        self._weights = fitted(self._weights, self._shipped.nothing, cases, free_from=len(self._shipped.ranking))

    def judge(self, term: Term, query: Query, rows: Rows, keep: Rows, likeness: Floats | None, top: int) -> _Judged:
        if (known := self._experience) is None:
            compared = self.comparer.compare(query, rows, keep, likeness, top)
            return _Judged(compared, self._odds(compared, compared.measures), {})
        evidence = known.evidence(term, query)
        compared = self.comparer.compare(query, rows, np.concatenate([keep, evidence.rows]), likeness, top)
        learned = known.measures(compared, evidence)
        odds = self._odds(compared, np.concatenate([compared.measures, learned]))
        notes = dict.fromkeys(np.flatnonzero(learned[2] > 0.4).tolist(), "approved for a similar term")
        if (same := learned[0] > 0).any():
            # An approval of this very test stands, however little the names agree.
            odds[same] += max(0, max(odds[~same].max(initial=0), 0) + 4 - odds[same].max())
            notes |= dict.fromkeys(np.flatnonzero(same).tolist(), "approved for this term")
        return _Judged(compared, odds, notes)

    def _odds(self, compared: Comparison, measures: Floats) -> Floats:
        if not compared.rows.size:
            return np.zeros(0, dtype=np.float32)
        is_whole = len(self.shelf) >= self.shelf.lexicon.whole_from
        odds: Floats = self._shipped.nothing - self._weights @ measures
        odds -= self._shipped.doubt @ signs(compared, odds, is_whole)
        # However well the rest agrees, another test is never suggested. Such codes keep their order.
        return np.where(compared.is_other_test(), -np.logaddexp(-odds, -_OTHER_TEST_ODDS), odds)


class Ranker:
    def __init__(
        self,
        index: LoincIndex,
        examples: Sequence[Example],
        library: Library,
        translations: Mapping[str, str],
        restrictions: Restrictions,
        encoder: Encoder | None,
    ) -> None:
        self._fields = {field: _FieldRanker(shelf, examples, translations) for field, shelf in index.shelves.items()}
        self._library, self._restrictions, self._encoder = library, restrictions, encoder
        self._uses_codes = bool(examples) or library.has_local_reports
        self._space = library.space(weighted=True) if library.mapped else None

    def suggest(self, terms: Sequence[Term], top: int, progress: Progress) -> list[Suggestion]:
        """A catalogue repeats a test under many codes, and it is judged once."""
        plain = [one if self._uses_codes else replace(one, code="", system="", volume=None) for one in terms]
        distinct = list(dict.fromkeys(plain))
        found = dict(zip(distinct, self._suggest(distinct, top, progress), strict=True))
        return [replace(found[own], term=term) for term, own in zip(terms, plain, strict=True)]

    def _suggest(self, terms: Sequence[Term], top: int, progress: Progress) -> list[Suggestion]:
        judged: list[dict[str, _Judged]] = []
        unsettled = []
        for at, term in enumerate(terms):
            if at % 100 == 0:
                progress("Terms", at, len(terms))
            judged.append({field: self._judge(field, term, query, top) for field, query in self._queries(term).items()})
            if LABORATORY in judged[-1] and _is_unsettled(judged[-1]):
                unsettled.append(at)
        if self._encoder and unsettled:
            queries = [judged[at][LABORATORY].compared.query for at in unsettled]
            found = neighbours(
                self._fields[LABORATORY].shelf, [one.subject for one in queries], self._encoder, progress
            )
            for at, query, (rows, likeness) in zip(unsettled, queries, found, strict=True):
                rows = np.concatenate([rows, judged[at][LABORATORY].compared.rows])
                judged[at][LABORATORY] = self._judge(LABORATORY, terms[at], query, top, rows, likeness)
        return [_suggestion(term, list(one.values()), top) for term, one in zip(terms, judged, strict=True)]

    def _queries(self, term: Term) -> dict[str, Query]:
        """The term as each field that it may belong to reads it."""
        queries, imaging = {}, self._fields.get(IMAGING)
        is_forced = bool(term.modality) or LABORATORY not in self._fields
        if imaging and (is_forced or self._may_be_exam(term)):
            query = imaging.reader.read(term, self._hints(term, imaging.reader))
            if query.is_exam or LABORATORY not in self._fields:
                queries[IMAGING] = query
        if LABORATORY in self._fields and not (term.modality and queries):
            queries[LABORATORY] = self._fields[LABORATORY].reader.read(term)
        return {field: query for field, query in queries.items() if query.phrases or query.remark}

    def _may_be_exam(self, term: Term) -> bool:
        if term.units or self._fields[LABORATORY].reader.names_specimen(term):
            return False
        return lexicon(IMAGING).may_name_exam(term.name) or bool(self._library.texts_of(term))

    def _hints(self, term: Term, reader: QueryReader) -> tuple[Meaning, ...]:
        """What most of a term's reports say was done."""
        if not (texts := self._library.texts_of(term)[:_REPORTS_READ]):
            return ()
        votes = Counter(fact for text in texts for fact in reader.stated(technique(text)))
        agreed = sorted(fact for fact, count in votes.items() if count > len(texts) / 2)
        return (Meaning.parse(" ".join(f"{fact}?" if ":" in fact else f"?{fact}" for fact in agreed)),)

    def _judge(
        self, field: str, term: Term, query: Query, top: int, rows: Rows | None = None, likeness: Floats | None = None
    ) -> _Judged:
        ranker, mask = self._fields[field], self._restrictions.mask(field, term)
        shelf = ranker.shelf
        if rows is None:
            is_linked = mask is not None and self._restrictions.linked(term)
            rows = np.flatnonzero(mask) if mask is not None and is_linked else ranker.comparer.retrieve(query, mask)
        texts = self._library.texts_of(term)
        nearest = self._space.nearest(texts) if self._space and texts else []
        cosines = {shelf.rows[code]: cosine for code, cosine in nearest if code in shelf.rows}
        judged = ranker.judge(term, query, rows, np.array(list(cosines)[:5], dtype=np.intp), likeness, top)
        for column, row in enumerate(judged.compared.rows.tolist() if cosines else ()):
            judged.odds[column] += _REPORT_WEIGHT * cosines.get(row, 0)
            if cosines.get(row, 0) > 0.3:
                judged.notes.setdefault(column, "its reports are alike")
        if mask is not None:
            judged.odds[~mask[judged.compared.rows]] = -np.inf
        return judged


def _is_unsettled(judged: dict[str, _Judged]) -> bool:
    if any(one.odds.max(initial=0) > 0 for one in judged.values()):
        return False
    own = judged[LABORATORY]
    return bool(own.compared.query.phrases) and (
        not len(own.odds) or own.compared.measures[AT["missed_share"], own.odds.argmax()] > _UNSETTLED
    )


def _suggestion(term: Term, judged: list[_Judged], top: int) -> Suggestion:
    places = [(one, column) for one in judged for column in range(len(one.odds))]
    odds = np.exp(np.concatenate([np.zeros(0), *(one.odds for one in judged)]).clip(max=200))
    chances = odds / (1 + odds.sum())
    candidates = []
    for at in np.argsort(-odds, kind="stable")[: min(top, np.count_nonzero(odds))].tolist():
        one, column = places[at]
        loinc = one.compared.shelf.loinc(one.compared.rows[column])
        why = "; ".join(filter(None, (one.notes.get(column), reason(one.compared, column))))
        candidates.append(Candidate(loinc.code, loinc.name, float(chances[at]), why))
    remark = next((one.compared.query.remark for one in judged if one.compared.query.remark), None)
    is_unmapped = bool(chances.max(initial=0) < _LEAST_CHANCE)
    return Suggestion(term, tuple(candidates), is_unmapped, remark.kind if remark else "")
