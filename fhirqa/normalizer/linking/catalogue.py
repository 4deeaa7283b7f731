"""The concepts that a phrase may link to, indexed for retrieval."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from fhirqa.normalizer.linking.profile import Profile, profile, terms_of
from fhirqa.normalizer.linking.verify import PRODUCTS, Phrase, Verdict, is_substitute, units_of, verify
from fhirqa.normalizer.text.words import TOKEN, fold, stem, word_set, words
from fhirqa.normalizer.vocabulary.codes import ICD, code_key
from fhirqa.normalizer.vocabulary.terminology import terminology
from fhirqa.records.model.concept import Concept

_LONGEST_SPELLING = 40
_VACCINE = word_set("vaccine, vac")
_CODE_SYSTEMS = (*ICD, "loinc", "rxnorm", "snomed")
_CODE = re.compile(r"(?:(?:icd ?9|icd ?10|icd|cm|pcs|loinc|rxnorm|rxcui|snome|ct|code) )*([a-z\d]\d[\w. ]+|0\w{6})")


@dataclass(frozen=True, slots=True)
class Entry:
    concept: Concept
    domain: str
    group: str = ""  # the caller's own label
    is_category: bool = False  # a wider thing that some record also is

    @property
    def read_as(self) -> str:
        """The domain whose terms fit it: hospitals order vaccines as drugs."""
        is_vaccine = self.domain == "medication" and not _VACCINE.isdisjoint(words(self.concept.name))
        return "immunization" if is_vaccine else self.domain

    @property
    def profile(self) -> Profile:
        return profile(self.concept, self.read_as)

    def verdict(self, phrase: Phrase) -> Verdict:
        is_unasked = self.read_as != self.domain and _VACCINE.isdisjoint(phrase.all_words)
        verdict = verify(phrase, self.profile, self.read_as)
        return (
            min(verdict, Verdict.DIFFERENT) if is_unasked and terminology("condition").named(phrase.words) else verdict
        )


@dataclass(frozen=True, slots=True)
class Link:
    entry: Entry
    verdict: Verdict
    is_substitute: bool = False  # it is linked only where the catalogue has nothing better in its domain


class Catalogue:
    def __init__(self, entries: Iterable[Entry]) -> None:
        self.entries = tuple(dict.fromkeys(entries))
        names = {name for entry in self.entries for name in entry.concept.names}
        self.spellings = frozenset(TOKEN.findall(fold(" ".join(names))))
        self.word_pairs = frozenset(pair for name in names for pair in pairwise(words(name)))
        self._domains = {entry.read_as for entry in self.entries}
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
        """Retrieve what may be the thing that the phrase names; then verify each."""
        if coded := self._coded(phrase):
            return coded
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
        return [self.entries[index] for index in sorted({i for key in keys for i in self._by_key.get(key, ())})]

    def _coded(self, phrase: Phrase) -> list[Link]:
        """The records of a phrase that is a code, such as "E11.9" or "LOINC 4548-4". "D50" is a drug first."""
        typed = _CODE.fullmatch(" ".join(phrase.words))
        if not typed or terminology().named(phrase.words):
            return []
        wanted, links = re.sub(r"\W", "", typed[1]).upper(), []
        for entry in self.entries:
            for system, _, own in (code_key(code).partition("|") for code in entry.concept.codes):
                if system in _CODE_SYSTEMS and own.replace("-", "") == wanted:
                    links.append(Link(entry, Verdict.SAME))
                elif system in ICD and own.startswith(wanted):
                    links.append(Link(entry, Verdict.KIND))
        return links
