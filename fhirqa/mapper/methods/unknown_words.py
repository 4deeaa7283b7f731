"""What a word that LOINC does not know may stand for: a slip, a clipping, a compound, initials."""

import re
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cached_property, lru_cache
from itertools import islice, pairwise, takewhile

from rapidfuzz import process
from rapidfuzz.distance import LCSseq

from fhirqa.mapper.loinc.index import Shelf
from fhirqa.mapper.loinc.lexicon import Words, stems
from fhirqa.mapper.methods.query import Guess
from fhirqa.normalizer.text.spelling import complete, respell
from fhirqa.normalizer.text.wordforms import singular
from fhirqa.normalizer.text.words import stem
from fhirqa.package_data import phrases

_GUESSES = 6
_LEAST_OVERLAP = 0.55
_COMMONEST_GRAM = 400  # commoner letter groups tell little and cost much


class Vocabulary:
    def __init__(self, shelf: Shelf) -> None:
        self._shelf = shelf
        self._subjects = "\n".join(shelf.subjects)
        self._spelled = sorted(shelf.spellings)
        self._in_lexicon = {word for phrase in shelf.lexicon.meanings for word in phrase}
        self._axis_words = {
            word for axis in shelf.lexicon.axes.values() for word in axis.spellings if len(word) > 5 and word.isalpha()
        }
        self._kin = re.compile(f"(?:{'|'.join(phrases(shelf.lexicon.word_rules.get('kin', '')))})+")
        self._mended = lru_cache(1 << 16)(self._mend_word)
        self.guesses = lru_cache(1 << 16)(self._guesses)

    def knows(self, word: str) -> bool:
        return word in self._shelf.words or word in self._in_lexicon or word in self._shelf.lexicon.stop

    def _starting(self, start: str) -> list[str]:
        following = islice(self._spelled, bisect_left(self._spelled, start), None)
        return list(takewhile(lambda other: other.startswith(start), following))

    @cached_property
    def _by_letter(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for word in sorted({*self._spelled, *self._axis_words}):
            found[word[0]].append(word)
        return found

    def mend(self, tokens: list[str]) -> Words:
        genera = (len(one) == 1 and self._genera.get((one, after)) for one, after in pairwise([*tokens, ""]))
        return tuple(word for token, genus in zip(tokens, genera, strict=True) for word in self._mended(genus or token))

    @cached_property
    def _genera(self) -> dict[tuple[str, str], str]:
        """What the initial stands for in "G. vaginalis" or "G vagin", where only one thing does."""
        found = defaultdict(set)
        for genus, species in re.findall(r"(?m)^([A-Z][a-z]*) ([a-z]{4,}(?:ii|is|ae|us|um|[ai]))\b", self._subjects):
            for length in range(min(5, len(species)), len(species) + 1):
                found[genus[0].lower(), species[:length]].add(genus.lower())
        return {short: genera.pop() for short, genera in found.items() if len(genera) == 1}

    def _mend_word(self, token: str) -> tuple[str, ...]:
        """The token, or what it surely is: with a slip put right, or with its letters and digits apart."""
        if self.knows(stem(token)):
            return (token,)
        for pattern, replacement in self._shelf.lexicon.respellings:
            if (other := pattern.sub(replacement, token)) != token and all(self.knows(one) for one in stems(other)):
                return tuple(other.split())
        if not token.isalpha():
            return tuple(re.findall(r"[\d.]+|\D+", token))
        if longer := self._starting(token):
            return (complete(token, self._axis_words.intersection(longer)) or token,)
        if meant := complete(token, self._axis_words) or respell(token, self._by_letter[token[0]]):
            return (token if self._are_kin(token, meant) else meant,)
        return self._halves(token)

    def _halves(self, token: str) -> tuple[str, ...]:
        for halves in ((token[:cut], token[cut:]) for cut in range(len(token) - 3, 1, -1)):
            is_known = all((stem(half),) in self._shelf.lexicon.meanings for half in halves)
            if is_known and not self._kin.fullmatch(halves[0]):
                return halves
        return (token,)

    def _are_kin(self, word: str, other: str) -> bool:
        """Epitestosterone is no slip for testosterone, but another substance."""
        short, long = sorted((word, other), key=len)
        return long.endswith(short) and bool(self._kin.fullmatch(long.removesuffix(short)))

    def _guesses(self, token: str) -> tuple[Guess, ...]:
        if not token.isalpha():
            return ()
        found: dict[Words, float] = {}
        is_known = stem(token) in self._shelf.words
        for words, trust in self._variants(token) if is_known else (*self._variants(token), *self._likenesses(token)):
            if words != (stem(token),) and all(word in self._shelf.words for word in words):
                found[words] = max(found.get(words, 0), trust * (0.7 if is_known else 1))
        return tuple(Counter(found).most_common(_GUESSES))

    def _variants(self, token: str) -> Iterator[Guess]:
        clipped = singular(token) if len(token) > 4 else token
        if len(clipped) > 2:
            for other in self._starting(clipped):
                yield (stem(other),), min(0.95, 0.5 + 0.06 * len(clipped) + 0.1 * len(clipped) / len(other))
        for cut in range(3, len(token) - 2):
            if stem(token) not in self._shelf.words or not self._kin.fullmatch(token[:cut]):
                yield (stem(token[:cut]), stem(token[cut:])), 0.9 if min(cut, len(token) - cut) > 3 else 0.6

    def _likenesses(self, token: str) -> Iterator[Guess]:
        for name in self._initials.get(token, ()):
            yield stems(name), 0.75
        if 2 < len(token) < 8:
            # Its letters are all in the other word, in order: "plcmnt".
            others = self._by_letter[token[0]]
            for other, _, _ in process.extract(
                token, others, scorer=LCSseq.similarity, score_cutoff=len(token), limit=None
            ):
                yield (stem(other),), 0.25 + 0.5 * len(token) / len(other)
        grams = _grams(token)
        shared = Counter(other for gram in grams for other in self._with_gram.get(gram, ()))
        for other, _ in shared.most_common(3 * _GUESSES):
            if (overlap := 2 * len(grams & _grams(other)) / (len(grams) + len(other))) > _LEAST_OVERLAP:
                yield (stem(other),), 0.2 if self._are_kin(token, other) else 0.85 * overlap

    @cached_property
    def _with_gram(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for word in self._spelled:
            for gram in sorted(_grams(word)):
                found[gram].append(word)
        return {gram: words for gram, words in found.items() if len(words) < _COMMONEST_GRAM}

    @cached_property
    def _initials(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for start in dict.fromkeys(re.findall(r"(?m)^(?:[A-Za-z]{3,}\b[ -]?){3,5}", self._subjects)):
            spelled = start.lower().replace("-", " ").split()
            for length in range(3, len(spelled) + 1):
                found["".join(word[0] for word in spelled[:length])].append(" ".join(spelled[:length]))
        return found


def _grams(word: str) -> set[str]:
    return {f" {word} "[at : at + 3] for at in range(len(word))}
