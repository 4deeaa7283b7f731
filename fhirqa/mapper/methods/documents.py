"""The paper's vector space model: a term's reports as one document, compared with those of mapped codes."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from fhirqa.mapper.loinc.lexicon import stems
from fhirqa.mapper.reports import Report
from fhirqa.mapper.terms import Example, Term
from fhirqa.normalizer.text.words import stem, stop_words
from fhirqa.package_data import phrases, read_toml

Document = Counter[str]

_RULES = read_toml("mapper/data/reports.toml")
_STOP = frozenset(map(stem, stop_words(_RULES["stop"])))
_HEADINGS = "|".join(phrases(_RULES["boilerplate"]))
_BOILERPLATE = re.compile(rf"(?im)^[ \t]*(?:(?:{_HEADINGS})(?: \w+)? ?[:#]|(?:electronically )?signed by\b).{{0,80}}$")
_LABEL = re.compile(rf"\b((?i:{'|'.join(phrases(_RULES['sections']))})|[A-Z][A-Z /]{{2,40}}):")
_TECHNIQUE = frozenset(phrases(_RULES["technique"]))
_REPORTS_OF_A_CODE = 250
_OPENING = 200  # characters


@lru_cache(maxsize=1 << 12)
def canonical(text: str) -> tuple[str, ...]:
    """The report's words without headers, section labels, inflection, stop words and single characters."""
    return tuple(
        word for word in stems(_LABEL.sub(" ", _BOILERPLATE.sub(" ", text))) if len(word) > 1 and word not in _STOP
    )


def technique(text: str) -> str:
    """The part of a report that says what was done: those sections, or else its first sentence."""
    opening, *rest = _LABEL.split(_BOILERPLATE.sub(" ", text))
    sections = [body for label, body in zip(rest[::2], rest[1::2], strict=True) if label.strip().lower() in _TECHNIQUE]
    return " ".join(body[:_OPENING] for body in sections) or opening.partition(".")[0][:_OPENING]


def document(texts: Iterable[str]) -> Document:
    return Counter(word for text in texts for word in canonical(text))


class Library:
    """Reports by test. One with a LOINC code, or of an example, describes that code. The rest describe terms."""

    def __init__(self, reports: Iterable[Report], examples: Iterable[Example] = ()) -> None:
        self._local: dict[tuple[str, str], list[str]] = defaultdict(list)
        self.mapped: dict[str, list[str]] = defaultdict(list)
        for report in reports:
            if report.loinc:
                self.mapped[report.loinc].append(report.text)
            else:
                for key in _keys(report.code, report.name):
                    self._local[key].append(report.text)
        for example in examples:
            if texts := self.texts_of(example.term):
                self.mapped[example.loinc] += texts

    @property
    def has_local_reports(self) -> bool:
        return bool(self._local)

    def texts_of(self, term: Term) -> list[str]:
        return next((self._local[key] for key in _keys(term.code, term.name) if key in self._local), [])

    def space(self, weighted: bool) -> "VectorSpace":
        return VectorSpace(
            {code: document(texts[:_REPORTS_OF_A_CODE]) for code, texts in self.mapped.items()}, weighted
        )


def _keys(code: str, name: str) -> list[tuple[str, str]]:
    return [(kind, " ".join(text.casefold().split())) for kind, text in (("code", code), ("name", name)) if text]


class VectorSpace:
    """`weighted`: counts are multiplied by log2(documents / documents with the word)."""

    def __init__(self, documents: Mapping[str, Document], weighted: bool) -> None:
        from scipy.sparse import csr_array

        self.labels = list(documents)
        having = Counter(word for one in documents.values() for word in one)
        self._columns = {word: at for at, word in enumerate(having)}
        self._weighted = weighted
        self._weights = np.log2(len(documents) / np.array(list(having.values()))) if weighted else np.ones(len(having))
        rows = np.repeat(np.arange(len(documents)), [len(one) for one in documents.values()])
        columns = np.array([self._columns[word] for one in documents.values() for word in one], dtype=np.intp)
        values = np.array([count for one in documents.values() for count in one.values()]) * self._weights[columns]
        norms = np.sqrt(np.bincount(rows, values**2, len(documents))).clip(1e-12)
        self._matrix = csr_array((values / norms[rows], (rows, columns)), shape=(len(documents), len(having)))

    def cosines(self, asked: Document) -> NDArray[np.float64]:
        vector = np.zeros(len(self._columns))
        for word in asked.keys() & self._columns.keys():
            vector[self._columns[word]] = asked[word]
        vector *= self._weights
        norm = np.linalg.norm(vector if self._weighted else list(asked.values()))
        return np.asarray(self._matrix @ vector / max(float(norm), 1e-12))

    def nearest(self, texts: Sequence[str]) -> list[tuple[str, float]]:
        """Every label that shares a word with these reports, the most similar first."""
        cosines = self.cosines(document(texts))
        return [(self.labels[at], float(cosines[at])) for at in np.argsort(-cosines, kind="stable") if cosines[at] > 0]
