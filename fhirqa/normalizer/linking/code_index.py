"""Links a phrase by the records' codes, and by what a vocabulary calls them."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import NamedTuple

from fhirqa.normalizer.linking.entries import Entry, Link
from fhirqa.normalizer.linking.profile import DRUG_DOMAINS
from fhirqa.normalizer.linking.term_index import TermIndex
from fhirqa.normalizer.linking.verify import Phrase, Verdict, has_rival
from fhirqa.normalizer.text.spelling import are_opposed
from fhirqa.normalizer.text.words import words
from fhirqa.normalizer.vocabulary.codes import CATEGORY, ICD, code_key
from fhirqa.normalizer.vocabulary.compiled import Domain, Match, Sense, Vocabulary
from fhirqa.normalizer.vocabulary.published import short_name
from fhirqa.normalizer.vocabulary.terminology import terminology
from fhirqa.records.model.concept import Concept, code_of

_REST_OF_A_GROUP = re.compile(r"(?<=\|\w{3})9[09]*$|(?<=\w{3})0$")
_UNSPECIFIED = re.compile("(?i)unspecified|not otherwise specified")
_NAMES_TRIED = 12

_Code = tuple[str, bool, Entry]  # a code, whether it was only mapped from the record's own, and its entry


class _Known(NamedTuple):
    """What a vocabulary knows of one entry."""

    entry: Entry
    restated: Entry | None  # under the vocabulary's names, where its own is clipped, missing or a brand
    codes: list[tuple[str, _Code]]  # each with its group


class CodeIndex:
    """A catalogue's entries, as one vocabulary knows them."""

    def __init__(self, entries: Sequence[Entry], by_terms: TermIndex, vocabulary: Vocabulary) -> None:
        self._by_terms, self._vocabulary = by_terms, vocabulary
        self._known = [_known(entry, vocabulary) for entry in entries]

    def link(self, phrase: Phrase) -> Iterator[Link]:
        """An entry may come several times."""
        index, originals = self._restated
        for link in index.link(phrase):
            if link.verdict >= Verdict.PAST and not link.is_substitute:
                yield from (Link(entry, link.verdict) for entry in originals[link.entry])
        for match in self._vocabulary.meant_by(phrase.words):
            for link in (*self._by_code(match), *self._by_other_names(phrase, match)):
                own = link.entry.profile
                is_other = has_rival(frozenset(phrase.words), own, link.entry.read_as, loosely=False)
                if not is_other and not are_opposed(phrase.words, own.written):
                    yield link if match.is_name else Link(link.entry, Verdict.DOUBTFUL)

    def _by_code(self, match: Match) -> Iterator[Link]:
        own = _key_of(match.sense)
        for key in (own, *match.sense.parents):
            for recorded, is_mapped, entry in self._by_group.get(_group_of(key), ()):
                verdict = _relation(key, match.sense.name, recorded)
                if verdict is not Verdict.UNRELATED:
                    yield Link(entry, Verdict.DOUBTFUL if is_mapped or key != own else verdict)

    def _by_other_names(self, phrase: Phrase, match: Match) -> Iterator[Link]:
        # The terms are finer than a classification, which files osteopenia under a disorder of bone density.
        if self._vocabulary.is_default and terminology().named(phrase.words):
            return
        for name in dict.fromkeys(map(words, map(short_name, match.sense.names[:_NAMES_TRIED]))):
            links = self._by_terms.link(Phrase(name, phrase.context)) if name != phrase.words else ()
            yield from (link for link in links if link.verdict >= Verdict.PAST and not link.is_substitute)

    @cached_property
    def _restated(self) -> tuple[TermIndex, dict[Entry, list[Entry]]]:
        originals = defaultdict(list)
        for known in self._known:
            if known.restated:
                originals[known.restated].append(known.entry)
        return TermIndex(originals), originals

    @cached_property
    def _by_group(self) -> dict[str, list[_Code]]:
        found = defaultdict(list)
        for known in self._known:
            for group, code in known.codes:
                found[group].append(code)
        return found


@lru_cache(maxsize=1 << 15)
def _known(entry: Entry, vocabulary: Vocabulary) -> _Known:
    senses = _senses_of(entry, vocabulary)
    names, parents = tuple(one.name for one in senses), tuple(code for one in senses for code in one.parents)
    restated = None
    if parents or (names and words(names[0]) != words(entry.concept.name)):
        restated = replace(entry, concept=Concept((*entry.concept.codes, *parents), names, entry.concept.qualifiers))
    own = [code_key(code) for code in (*entry.concept.codes, entry.concept.text_code)]
    return _Known(entry, restated, [(_group_of(key), (key, key not in own, entry)) for key in (*own, *parents)])


def _senses_of(entry: Entry, vocabulary: Vocabulary) -> list[Sense]:
    if vocabulary.is_default and not entry.needs_vocabulary:
        return []
    coded = [sense for code in entry.concept.codes for sense in vocabulary.coded(code)]
    if vocabulary.is_default:
        coded = coded[-1:]  # the classification's own, not a term that cites its code
    if coded or entry.domain not in DRUG_DOMAINS or entry.profile.own_terms:
        return coded
    matches = vocabulary.meant_by(entry.profile.core) or vocabulary.meant_by(words(entry.concept.name)[:1])
    return [match.sense for match in matches if match.sense.domain is Domain.DRUG][:1]


def _key_of(sense: Sense) -> str:
    return code_key(code_of(sense.system, sense.code))


def _group_of(key: str) -> str:
    system, _, code = key.partition("|")
    return f"{system}|{code[:CATEGORY]}" if system in ICD else key


def _relation(asked: str, name: str, recorded: str) -> Verdict:
    """Of two codes of one group."""
    if asked == recorded:
        return Verdict.SAME
    if recorded.startswith(asked):  # under "nausea and vomiting", a code may be either
        return Verdict.DOUBTFUL if re.search(r"\b(and|or)\b", name) else Verdict.KIND
    group = _REST_OF_A_GROUP.sub("", asked) if _UNSPECIFIED.search(name) else asked
    return Verdict.DOUBTFUL if asked.startswith(recorded) or recorded.startswith(group) else Verdict.UNRELATED
