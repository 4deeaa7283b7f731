"""The concepts that a phrase may link to, indexed for retrieval."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise

from fhirqa.normalizer.profile import Profile, profile, terms_of
from fhirqa.normalizer.terminology import terminology
from fhirqa.normalizer.verify import PRODUCTS, Phrase, Verdict, units_of, verify
from fhirqa.normalizer.words import TOKEN, fold, words
from fhirqa.records.concept import Concept


@dataclass(frozen=True, slots=True)
class Entry:
    concept: Concept
    domain: str
    group: str = ""  # the caller's own label
    is_category: bool = False  # a wider thing that some record also is

    @property
    def profile(self) -> Profile:
        return profile(self.concept, self.domain)


@dataclass(frozen=True, slots=True)
class Link:
    entry: Entry
    verdict: Verdict


class Catalogue:
    def __init__(self, entries: Iterable[Entry]) -> None:
        self.entries = tuple(dict.fromkeys(entries))
        names = {name for entry in self.entries for name in entry.concept.names}
        self.spellings = frozenset(TOKEN.findall(fold(" ".join(names))))
        self.word_pairs = frozenset(pair for name in names for pair in pairwise(words(name)))
        self._domains = {entry.domain for entry in self.entries}
        self._by_key: dict[str, list[int]] = defaultdict(list)
        for index, entry in enumerate(self.entries):
            for key in entry.profile.words | entry.profile.terms | entry.profile.cause_terms:
                self._by_key[key].append(index)

    def has_word(self, word: str) -> bool:
        return word in self._by_key

    def link(self, phrase: Phrase) -> list[Link]:
        """Retrieve what shares a word, a term or a parent term with the phrase; then verify each."""
        keys = set(phrase.words) | terminology().words_of(
            term for word in phrase.words for term in terminology().named([word])
        )
        for domain in self._domains:
            terms = frozenset().union(*(unit.terms for unit in units_of(phrase.words, domain)))
            known = terms_of(domain)
            keys |= known.with_ancestors(terms) if domain in PRODUCTS else terms | known.parents(terms)
            keys |= known.words_of(terms)
        retrieved = (self.entries[index] for index in sorted({i for key in keys for i in self._by_key.get(key, ())}))
        links = (Link(entry, verify(phrase, entry.profile, entry.domain)) for entry in retrieved)
        return [link for link in links if link.verdict is not Verdict.UNRELATED]
