"""Which of a note's words are about one thing."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate, groupby
from typing import NamedTuple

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


class _Item(NamedTuple):
    """Of a list, as the numbers of words."""

    run: list[int]
    own: list[int]  # without the fillers
    before: list[int]  # the same of the clause before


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
    items = _items(clauses, gaps, words)
    places = {n: one for n, one in items.items() if _is_place(words[one.before[-1]]) and _is_place(words[one.own[0]])}
    _join_later_places(clauses, places)
    _join_earlier_places(clauses, places, words)
    _join_findings(clauses, items, words)
    return clauses


def _items(clauses: list[int], gaps: Sequence[str], words: Sequence[str]) -> dict[int, _Item]:
    """The clauses that may go on with a list, by their number."""
    runs = [list(run) for _, run in groupby(range(len(clauses)), clauses.__getitem__)]
    own = [[at for at in run if words[at] not in _FILLERS] for run in runs]
    return {
        number: _Item(run, own[number], own[number - 1])
        for number, run in enumerate(runs)
        if number and own[number - 1] and own[number] and _lists(gaps[run[0]], words[run[0]])
    }


def _lists(gap: str, word: str) -> bool:
    return gap in (" ", ", ") and (word == "and" or word not in _PARTINGS)


def _join_later_places(clauses: list[int], places: dict[int, _Item]) -> None:
    """As in "in the liver, lungs and bones"; but not if "lungs and bones are clear"."""
    for number, (run, own, before) in places.items():
        if len(own) == 1 and (number + 1 not in places or len(places[number + 1].own) == 1):
            clauses[run[0] : run[-1] + 1] = [clauses[before[-1]]] * len(run)


def _join_earlier_places(clauses: list[int], places: dict[int, _Item], words: Sequence[str]) -> None:
    """As in "periumbilical and hypogastric pain"."""
    for number, (_, own, before) in reversed(places.items()):
        has_finding = len(own) > 1 or (number + 1 in places and _ADJECTIVE.search(words[own[0]]))
        if has_finding and _ADJECTIVE.search(words[before[-1]]):
            clauses[before[-1]] = clauses[own[0]]


def _join_findings(clauses: list[int], items: dict[int, _Item], words: Sequence[str]) -> None:
    """As in "with pain and swelling of the knee"; but not "chest pain and ..."."""
    for _, own, before in reversed(items.values()):
        last, first = before[-1], own[0]
        is_bare = len(before) == 1 or words[last - 1] in _LEADS
        if is_bare and len(own) > 1 and words[first + 1] in _LOCATING and not _is_place(words[last]):
            clauses[last] = clauses[first]


@lru_cache(maxsize=1 << 16)
def _starts_clause(gap: str, word: str) -> int:
    if gap == " " or (gap == ", " and word in _RESUMING):
        return word in _PARTINGS
    return word in _PARTINGS or bool(_PARTING_GAP.search(gap))


def _is_place(word: str) -> bool:
    return not PLACES.isdisjoint(said_by(word))
