"""The concepts that a phrase may link to, indexed for retrieval."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import TYPE_CHECKING

from fhirqa.normalizer.linking.entries import Entry as Entry
from fhirqa.normalizer.linking.entries import Link as Link
from fhirqa.normalizer.linking.term_index import TermIndex
from fhirqa.normalizer.linking.typed_codes import typed_code_links
from fhirqa.normalizer.linking.verify import Phrase, Verdict
from fhirqa.normalizer.text.words import TOKEN, fold, words
from fhirqa.normalizer.vocabulary.sources import DEFAULT_SOURCES, VocabularySources
from fhirqa.normalizer.vocabulary.terminology import terminology

if TYPE_CHECKING:
    from fhirqa.normalizer.linking.code_index import CodeIndex
    from fhirqa.normalizer.vocabulary.compiled import Vocabulary

_LONGEST_SPELLING = 40


@lru_cache(maxsize=1 << 15)
def _spelling(name: str) -> tuple[str, ...]:
    return tuple(TOKEN.findall(fold(name)))


class Catalogue:
    """With no `sources`, only words and the package's terms link."""

    def __init__(self, entries: Iterable[Entry], sources: VocabularySources | None = DEFAULT_SOURCES) -> None:
        self.entries, self.sources = tuple(dict.fromkeys(entries)), sources
        self._by_terms = TermIndex(self.entries)
        self._by_vocabulary: dict[Vocabulary, CodeIndex] = {}

    @cached_property
    def spellings(self) -> frozenset[str]:
        return frozenset[str]().union(*self._by_spelling)

    @cached_property
    def word_pairs(self) -> frozenset[tuple[str, str]]:
        names = {name for entry in self.entries for name in entry.concept.names}
        return frozenset(pair for name in names for pair in pairwise(words(name)))

    @cached_property
    def _by_spelling(self) -> dict[tuple[str, ...], list[Entry]]:
        found = defaultdict(list)
        for entry in self.entries:
            for name in entry.concept.names:
                found[_spelling(name)].append(entry)
        return dict(found)

    def spelled(self, text: str) -> list[Entry]:
        """The entries that have just this name, whatever its case and punctuation."""
        return self._by_spelling.get(_spelling(text), [])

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

    def has_word(self, word: str) -> bool:
        return self._by_terms.has_word(word)

    def link(self, phrase: Phrase) -> list[Link]:
        """Each entry that bears on the phrase, once, with its best verdict."""
        if typed := typed_code_links(phrase, self.entries):
            return typed
        links = {link.entry: link for link in self._by_terms.link(phrase)}
        for vocabulary in self._vocabularies_for(phrase, links.values()):
            for link in self._index_by(vocabulary).link(phrase):
                if link.entry not in links or link.verdict > links[link.entry].verdict:
                    links[link.entry] = link
        return list(links.values())

    def _vocabularies_for(self, phrase: Phrase, links: Iterable[Link]) -> tuple["Vocabulary", ...]:
        """The user's own always. The default is large, so it is opened only where the terms leave something open."""
        if not self.sources:
            return ()
        is_linked = any(link.verdict >= Verdict.PAST for link in links)
        may_know_more = not is_linked and (self._needing_vocabulary or not terminology().named(phrase.words))
        has_nameless = any(not entry.concept.names for entry in self._needing_vocabulary)
        return self.sources.all if may_know_more or has_nameless else self.sources.given

    @cached_property
    def _needing_vocabulary(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.needs_vocabulary]

    def _index_by(self, vocabulary: "Vocabulary") -> "CodeIndex":
        from fhirqa.normalizer.linking.code_index import CodeIndex

        if vocabulary not in self._by_vocabulary:
            self._by_vocabulary[vocabulary] = CodeIndex(self.entries, self._by_terms, vocabulary)
        return self._by_vocabulary[vocabulary]
