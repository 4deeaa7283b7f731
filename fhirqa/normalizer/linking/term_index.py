"""Links a phrase by words and the package's own terms, which needs no compiled vocabulary."""

from collections import defaultdict
from collections.abc import Iterable

from fhirqa.normalizer.linking.entries import Entry, Link
from fhirqa.normalizer.linking.profile import terms_of
from fhirqa.normalizer.linking.verify import PRODUCTS, Phrase, Verdict, is_substitute, units_of
from fhirqa.normalizer.vocabulary.terminology import terminology


class TermIndex:
    def __init__(self, entries: Iterable[Entry]) -> None:
        self._entries = tuple(entries)
        self._domains = {entry.read_as for entry in self._entries}
        self._by_key: dict[str, list[int]] = defaultdict(list)
        for index, entry in enumerate(self._entries):
            own = entry.profile
            for key in own.words | own.terms | own.cause_terms:
                self._by_key[key].append(index)

    def has_word(self, word: str) -> bool:
        return word in self._by_key

    def link(self, phrase: Phrase) -> list[Link]:
        """Retrieve what may be the thing that the phrase names; then verify each."""
        links = [Link(entry, entry.verdict(phrase)) for entry in self._retrieve(phrase)]
        answered = {link.entry.domain for link in links if link.verdict >= Verdict.CONTAINS}
        for at, link in enumerate(links):
            if link.verdict < Verdict.PAST and is_substitute(phrase, link.entry.profile, link.entry.read_as):
                links[at] = Link(link.entry, Verdict.DIFFERENT if link.entry.domain in answered else Verdict.KIND, True)
        return [link for link in links if link.verdict is not Verdict.UNRELATED]

    def _retrieve(self, phrase: Phrase) -> list[Entry]:
        """What shares a word, a term or a parent term with the phrase."""
        everything = terminology()
        named = everything.named(phrase.words).union(*(everything.named([word]) for word in phrase.words))
        keys = set(phrase.words) | everything.words_of(named)
        for domain in self._domains:
            terms = frozenset().union(*(unit.terms for unit in units_of(phrase.words, domain)))
            known = terms_of(domain)
            keys |= known.with_ancestors(terms) if domain in PRODUCTS else terms | known.parents(terms)
            keys |= known.words_of(terms) | known.substitutes(terms)
        return [self._entries[index] for index in sorted({i for key in keys for i in self._by_key.get(key, ())})]
