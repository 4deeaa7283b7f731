"""Mends a typo, unless the word may mean something else as it stands."""

from collections.abc import Collection
from functools import lru_cache

from rapidfuzz import process
from rapidfuzz.distance import OSA

from fhirqa.normalizer.text.words import RULES, stem
from fhirqa.package_data import phrases

_SHORTEST = 5
_SHORTEST_CLIPPING = 4
_TWO_EDITS_FROM = 11
_OPPOSITES = [tuple(phrases(pair)) for pair in RULES["spelling"]["opposites"]]
_ENDINGS = tuple(phrases(RULES["spelling"]["endings"]))


def respell(word: str, vocabulary: Collection[str], likelier: Collection[str] = ()) -> str | None:
    """The one word of the vocabulary that this unknown word is a slip for. `likelier` words settle a tie."""
    if len(word) < _SHORTEST or not word.isalpha():
        return None
    near = _within(word, vocabulary, 1 + (len(word) >= _TWO_EDITS_FROM))
    least = min((distance for _, distance in near), default=0)
    best = sorted(other for other, distance in near if distance == least)
    best = [other for other in best if other in likelier] or best
    if len({stem(other) for other in best}) != 1 or _changes_meaning(word, best[0]):
        return None
    return best[0]


def nearest(word: str, vocabulary: Collection[str], likelier: Collection[str] = ()) -> list[str]:
    """The other words within a slip or two, the nearest first."""
    near = _within(word, vocabulary, 1 + (len(word) > _SHORTEST)) if len(word) >= _SHORTEST_CLIPPING else []
    return [other for _, _, other in sorted((far, other not in likelier, other) for other, far in near if far)]


def _within(word: str, vocabulary: Collection[str], edits: int) -> list[tuple[str, int]]:
    found = process.extract(word, vocabulary, scorer=OSA.distance, score_cutoff=edits, limit=None)
    return [(other, int(distance)) for other, distance, _ in found]


def complete(word: str, vocabulary: Collection[str]) -> str | None:
    """The one word of the vocabulary that this unknown word is clipped from: "atorva", "pyelo"."""
    longer = sorted(other for other in vocabulary if other.startswith(word) and len(other) > len(word) + 2)
    return longer[0] if len(word) >= _SHORTEST_CLIPPING and len({stem(other) for other in longer}) == 1 else None


def _changes_meaning(word: str, other: str) -> bool:
    if word[0] != other[0] and sorted(word[:2]) != sorted(other[:2]):
        return True  # "afebrile", "dysuria"
    if are_opposites(word, other, same_root=False):
        return True
    endings = [next((ending for ending in _ENDINGS if one.endswith(ending)), None) for one in (word, other)]
    return all(endings) and endings[0] != endings[1]


def are_opposed(own: Collection[str], other: Collection[str]) -> bool:
    """One ICD code holds both hyperphosphatemia and hypophosphatemia."""
    return any(
        theirs in other and theirs not in own for mine in own if mine not in other for theirs in _opposites(mine)
    )


@lru_cache(maxsize=1 << 16)
def _opposites(word: str) -> tuple[str, ...]:
    return tuple(b + word[len(a) :] for both in _OPPOSITES for a, b in (both, both[::-1]) if word.startswith(a))


def are_opposites(word: str, other: str, same_root: bool = True) -> bool:
    pairs = (pair for both in _OPPOSITES for pair in (both, both[::-1]))
    return any(
        word.startswith(a) and other.startswith(b) and (not same_root or word[len(a) :] == other[len(b) :])
        for a, b in pairs
    )
