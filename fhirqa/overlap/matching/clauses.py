"""Which of a note's words are about one thing."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate, groupby

from fhirqa.normalizer.text.wordforms import LISTS
from fhirqa.overlap.matching.lexicon import PLACES, RULES, said_by
from fhirqa.package_data import phrases

_PARTINGS, _RESUMING, _LEADS, _LOCATING = (
    frozenset(phrases(RULES["passages"][name])) for name in ("partings", "resuming", "leads", "locating")
)
_PARTING_GAP = re.compile(r"[.!?]\W*\s|[,;\n\r\t•]")
_SENTENCE_GAP = re.compile(r"[.!?]\W*\s|[;\n\r\t•]")
_ADJECTIVE = re.compile("(al|ic|ar|ary)$")
_FILLERS = LISTS["stop"] | LISTS["passable"] | {"and"}


class Clauses:
    """Words are known by their number. A sentence is parted into clauses when first asked about."""

    def __init__(self, gaps: Sequence[str], words: Sequence[str]) -> None:
        self._gaps, self._words = gaps, words
        self.sentences = list(accumulate(map(_starts_sentence, gaps[: len(words)])))
        self._numbers: dict[int, int] = {}

    def share(self, word: int, other: int) -> bool:
        """Whether the two are in one clause."""
        if (sentence := self.sentences[word]) != self.sentences[other]:
            return False
        if word not in self._numbers:
            start, end = bisect_left(self.sentences, sentence), bisect_right(self.sentences, sentence)
            self._numbers.update(enumerate(_clause_numbers(self._gaps[start:end], self._words[start:end]), start))
        return self._numbers[word] == self._numbers[other]


@lru_cache(maxsize=1 << 12)
def _starts_sentence(gap: str) -> int:
    return _SENTENCE_GAP.search(gap) is not None


def _clause_numbers(gaps: Sequence[str], words: Sequence[str]) -> list[int]:
    """For each word, in lower case and after its gap. An item of a list is in the clause whose words it shares."""
    clauses = list(accumulate(map(_starts_clause, gaps, words)))
    if clauses[0] == clauses[-1]:
        return clauses
    runs = [list(run) for _, run in groupby(range(len(clauses)), clauses.__getitem__)]
    own = [[at for at in run if words[at] not in _FILLERS] for run in runs]
    listed = [
        number
        for number, (at, *_) in enumerate(runs)
        if number and gaps[at] in (" ", ", ") and (words[at] == "and" or words[at] not in _PARTINGS)
        if own[number - 1] and own[number]
    ]
    places = {n for n in listed if _is_place(words[own[n - 1][-1]]) and _is_place(words[own[n][0]])}
    for n in sorted(places):  # "in the liver, lungs and bones"; but not if "lungs and bones are clear"
        if len(own[n]) == 1 and (n + 1 not in places or len(own[n + 1]) == 1):
            clauses[runs[n][0] : runs[n][-1] + 1] = [clauses[own[n - 1][-1]]] * len(runs[n])
    for n in sorted(places, reverse=True):  # "periumbilical and hypogastric pain"
        if len(own[n]) > 1 or (n + 1 in places and _ADJECTIVE.search(words[own[n][0]])):
            last = own[n - 1][-1]
            clauses[last] = clauses[own[n][0]] if _ADJECTIVE.search(words[last]) else clauses[last]
    for n in reversed(listed):  # "with pain and swelling of the knee"; but not "chest pain and ..."
        last, first = own[n - 1][-1], own[n][0]
        is_bare = len(own[n - 1]) == 1 or words[last - 1] in _LEADS
        if is_bare and len(own[n]) > 1 and words[first + 1] in _LOCATING and not _is_place(words[last]):
            clauses[last] = clauses[first]
    return clauses


@lru_cache(maxsize=1 << 16)
def _starts_clause(gap: str, word: str) -> int:
    if gap == " " or (gap == ", " and word in _RESUMING):
        return word in _PARTINGS
    return word in _PARTINGS or bool(_PARTING_GAP.search(gap))


def _is_place(word: str) -> bool:
    return not PLACES.isdisjoint(said_by(word))
