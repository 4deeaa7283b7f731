"""Links a phrase by words and the package's own terms, which needs no compiled vocabulary."""

from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache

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
            for key in entry.keys:
                self._by_key[key].append(index)

    def has_word(self, word: str) -> bool:
        return word in self._by_key

    def link(self, phrase: Phrase) -> list[Link]:
        """Retrieve what may be the thing that the phrase names; then verify each."""
        links = [link for entry in self._retrieve(phrase) if (link := _verified(phrase, entry))]
        answered = {link.entry.domain for link in links if link.verdict >= Verdict.CONTAINS and not link.is_substitute}
        return [
            Link(link.entry, Verdict.DIFFERENT, True) if link.is_substitute and link.entry.domain in answered else link
            for link in links
        ]

    def _retrieve(self, phrase: Phrase) -> list[Entry]:
        keys = frozenset[str]().union(*(_keys_of(phrase.words, domain) for domain in self._domains))
        return [self._entries[index] for index in sorted({i for key in keys for i in self._by_key.get(key, ())})]


@lru_cache(maxsize=1 << 12)
def _keys_of(phrase: tuple[str, ...], domain: str) -> frozenset[str]:
    """Of the entries that share a word, a term or a parent term with the phrase."""
    everything, known = terminology(), terms_of(domain)
    named = everything.named(phrase).union(*(everything.named([word]) for word in phrase))
    terms = frozenset[str]().union(*(unit.terms for unit in units_of(phrase, domain)))
    wider = known.with_ancestors(terms) if domain in PRODUCTS else terms | known.parents(terms)
    return wider.union(phrase, everything.words_of(named), known.words_of(terms), known.substitutes(terms))


@lru_cache(maxsize=1 << 15)
def _verified(phrase: Phrase, entry: Entry) -> Link | None:
    """Whatever else the catalogue holds."""
    verdict = entry.verdict(phrase)
    if verdict < Verdict.PAST and is_substitute(phrase, entry.profile, entry.read_as):
        return Link(entry, Verdict.KIND, True)
    return None if verdict is Verdict.UNRELATED else Link(entry, verdict)
