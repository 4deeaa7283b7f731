"""Links a phrase by the records' codes, and by what a vocabulary calls them."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

from fhirqa.normalizer.linking.entries import DRUG_DOMAINS, Entry, Link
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


class CodeIndex:
    """A catalogue's entries, as one vocabulary knows them."""

    def __init__(self, entries: Sequence[Entry], by_terms: TermIndex, vocabulary: Vocabulary) -> None:
        self._entries, self._by_terms, self._vocabulary = entries, by_terms, vocabulary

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
    def _senses(self) -> dict[Entry, list[Sense]]:
        return {entry: senses for entry in self._entries if (senses := self._senses_of(entry))}

    def _senses_of(self, entry: Entry) -> list[Sense]:
        if self._vocabulary.is_default and not entry.needs_vocabulary:
            return []
        coded = [sense for code in entry.concept.codes for sense in self._vocabulary.coded(code)]
        if self._vocabulary.is_default:
            coded = coded[-1:]  # the classification's own, not a term that cites its code
        if coded or entry.domain not in DRUG_DOMAINS or entry.profile.own_terms:
            return coded
        matches = self._vocabulary.meant_by(entry.profile.core) or self._vocabulary.meant_by(
            words(entry.concept.name)[:1]
        )
        return [match.sense for match in matches if match.sense.domain is Domain.DRUG][:1]

    @cached_property
    def _restated(self) -> tuple[TermIndex, dict[Entry, list[Entry]]]:
        """Entries under the vocabulary's names, for those whose own is clipped, missing or a brand."""
        originals = defaultdict(list)
        for entry, senses in self._senses.items():
            names, parents = tuple(one.name for one in senses), tuple(code for one in senses for code in one.parents)
            if parents or words(names[0]) != words(entry.concept.name):
                concept = Concept((*entry.concept.codes, *parents), names, entry.concept.qualifiers)
                originals[replace(entry, concept=concept)].append(entry)
        return TermIndex(originals), originals

    @cached_property
    def _by_group(self) -> dict[str, list[tuple[str, bool, Entry]]]:
        """Each code, whether it was only mapped from the record's own, and its entry."""
        found = defaultdict(list)
        for entry in self._entries:
            own = [code_key(code) for code in (*entry.concept.codes, entry.concept.text_code)]
            for key in (*own, *(code for sense in self._senses.get(entry, ()) for code in sense.parents)):
                found[_group_of(key)].append((key, key not in own, entry))
        return found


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
