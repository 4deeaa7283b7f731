"""The concepts that a phrase may link to, indexed for retrieval."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from fhirqa.normalizer.linking.profile import Profile, profile, terms_of
from fhirqa.normalizer.linking.verify import PRODUCTS, Phrase, Verdict, units_of, verify
from fhirqa.normalizer.text.words import TOKEN, fold, stem, words
from fhirqa.normalizer.vocabulary.terminology import terminology
from fhirqa.records.model.concept import Concept

_LONGEST_SPELLING = 40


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

    @cached_property
    def _by_spelling(self) -> dict[tuple[str, ...], list[Entry]]:
        found = defaultdict(list)
        for entry in self.entries:
            for name in entry.concept.names:
                found[tuple(TOKEN.findall(fold(name)))].append(entry)
        return dict(found)

    def spelled(self, text: str) -> list[Entry]:
        """The entries that have just this name, whatever its case and punctuation."""
        return self._by_spelling.get(tuple(TOKEN.findall(fold(text))), [])

    def names_in(self, text: str) -> list[tuple[int, int]]:
        """Where the text spells out a name of several words, the longest first and without overlaps."""
        tokens = list(TOKEN.finditer(text))
        spellings, spans = tuple(fold(token[0]) for token in tokens), list[tuple[int, int]]()
        for length in range(min(len(tokens), _LONGEST_SPELLING), 1, -1):
            for at in range(len(tokens) - length + 1):
                if spellings[at : at + length] in self._by_spelling:
                    start, end = tokens[at].start(), tokens[at + length - 1].end()
                    spans += [(start, end)] * all(end <= first or start >= last for first, last in spans)
        return spans

    def has_phrase(self, *stems: str) -> bool:
        """Whether a name has words of these stems in a row, the small ones included."""
        wanted = f" {' '.join(stems)} "
        return any(wanted in f" {' '.join(map(stem, name))} " for name in self._by_spelling)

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
