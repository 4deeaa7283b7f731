"""The one way in: a LOINC table and what a site knows, and every method of mapping with them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from itertools import islice

from fhirqa.errors import UsageError
from fhirqa.mapper.loinc.index import LoincIndex, Progress, quietly
from fhirqa.mapper.loinc.restrictions import CPT_DIGITS, Restrictions
from fhirqa.mapper.loinc.table import is_code
from fhirqa.mapper.methods.documents import Library
from fhirqa.mapper.methods.intelligent import UnknownWord, WordMapper
from fhirqa.mapper.methods.ranking import Ranker
from fhirqa.mapper.reports import Report
from fhirqa.mapper.results import Candidate, Suggestion
from fhirqa.mapper.terms import Example, Term
from fhirqa.normalizer.models.encoder import DEFAULT_ENCODER, load_encoder


class Method(StrEnum):
    DEFAULT = "default"
    WORDS = "words"
    COSINE = "cosine"
    TFIDF = "tfidf"


@dataclass(frozen=True, eq=False)
class Mapper:
    """`encoder` may be None, to go without embeddings. Not for several threads at once."""

    index: LoincIndex
    examples: Sequence[Example] = ()
    reports: Sequence[Report] = ()
    translations: Mapping[str, str] = field(default_factory=dict)
    classes: Sequence[str] = ()
    cpt_links: Mapping[str, set[str]] = field(default_factory=dict)
    cpt_digits: int = CPT_DIGITS
    encoder: str | None = DEFAULT_ENCODER

    def suggest(
        self, terms: Sequence[Term], method: Method = Method.DEFAULT, top: int = 5, progress: Progress = quietly
    ) -> list[Suggestion]:
        """One for each term, in order."""
        if method == Method.DEFAULT:
            return self._ranker.suggest(terms, top, progress)
        if method == Method.WORDS:
            return [self._words.suggest(term, top) for term in terms]
        return self._by_documents(terms, method, top)

    def search(self, text: str, top: int = 20) -> list[Candidate]:
        """The codes for some words, or the one with this number."""
        if loinc := self.index.get(text.strip()):
            return [Candidate(loinc.code, loinc.name, 1.0, "its code")]
        return [] if is_code(text.strip()) else list(self.suggest([Term(text)], top=top)[0].candidates)

    def unknown_words(self, terms: Sequence[Term]) -> list[UnknownWord]:
        return self._words.unknown_words(terms)

    def unused(self, terms: Sequence[Term]) -> Counter[str]:
        """What was given and has no effect, by reason."""
        reasons = {
            "example whose code is not in the LOINC table": (not self.index.get(one.loinc) for one in self.examples),
            "reported code that is not in the LOINC table": (not self.index.get(code) for code in self.library.mapped),
            "term's CPT code that is linked to no LOINC code": (
                bool(term.cpt) and not self._restrictions.linked(term) for term in terms if self.cpt_links
            ),
            "term without a name": (not term.name for term in terms),
            "term without reports": (not self.library.texts_of(term) for term in terms if self.reports),
        }
        return +Counter({reason: sum(flags) for reason, flags in reasons.items()})

    @cached_property
    def library(self) -> Library:
        return Library(self.reports, self.examples)

    @cached_property
    def _restrictions(self) -> Restrictions:
        return Restrictions(self.index, self.classes, self.cpt_links, self.cpt_digits)

    @cached_property
    def _words(self) -> WordMapper:
        return WordMapper(self.index, self.translations, self._restrictions)

    @cached_property
    def _ranker(self) -> Ranker:
        encoder = load_encoder(self.encoder) if self.encoder else None
        return Ranker(self.index, self.examples, self.library, self.translations, self._restrictions, encoder)

    def _by_documents(self, terms: Sequence[Term], method: Method, top: int) -> list[Suggestion]:
        if not self.library.mapped:
            raise UsageError(
                f"the method {method} compares reports: give --reports for the terms, and for codes that are mapped "
                "already (reports with a LOINC code, or of terms in --examples)"
            )
        space, suggestions = self.library.space(weighted=method == Method.TFIDF), []
        for term in terms:
            texts = self.library.texts_of(term)
            found = (
                Candidate(code, loinc.name, cosine, f"{len(texts)} reports against {len(self.library.mapped[code])}")
                for code, cosine in space.nearest(texts)
                if (loinc := self.index.get(code)) and self._restrictions.allows(code, term)
            )
            candidates = tuple(islice(found, top))
            suggestions.append(Suggestion(term, candidates, not candidates))
        return suggestions
