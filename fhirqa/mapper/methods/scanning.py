"""Cuts a name into phrases, and finds the ways in which LOINC may say each."""

import re
from collections.abc import Iterator, Mapping
from functools import lru_cache

from fhirqa.mapper.loinc.index import Shelf
from fhirqa.mapper.loinc.lexicon import Meaning, Phrases, Words, stems
from fhirqa.mapper.methods.query import Guess, Phrase
from fhirqa.mapper.methods.unknown_words import Vocabulary
from fhirqa.normalizer.text.words import stem

_SYNONYM_TRUST = 0.93  # when the phrase as written is LOINC's too
_LEARNED_TRUST = 0.85
_LONG_WORD = 8
_HUMPS = re.compile(r"(?<=[a-z]{2})(?=[A-Z])|(?<=[A-Z]{2})(?=[A-Z][a-z])")


class Scanner:
    """`translations` are a site's own words. They come before the lexicon's. `learned` ones are only likely."""

    def __init__(
        self,
        shelf: Shelf,
        translations: Mapping[str, str],
        guessing: bool = True,
        learned: Mapping[str, Words] | None = None,
    ) -> None:
        self.shelf, self._lexicon = shelf, shelf.lexicon
        self._guessing, self._learned = guessing, learned or {}
        self._vocabulary = Vocabulary(shelf)
        self._translations = Phrases({stems(local): meant for local, meant in translations.items() if stems(local)})
        self._meanings = Phrases(self._lexicon.meanings)
        self.phrase = lru_cache(1 << 16)(self._phrase)

    def unknown(self, name: str) -> set[str]:
        return {
            one
            for one in self._tokens(self.tidied(name))
            if not self._vocabulary.knows(stem(one)) and not one.isdigit()
        }

    def tidied(self, name: str) -> str:
        if self._guessing and _HUMPS.search(name):
            name = re.sub(r"[^\W_]+", lambda word: self._unhumped(word[0]), name)
        return self._lexicon.without_habits(name)

    def scan(self, text: str) -> Iterator[tuple[Words, Meaning | None]]:
        """The phrases of a tidied name, or of a part of one."""
        tokens = self._tokens(text)
        spans = list(self._meanings.scan(tuple(map(stem, tokens))))
        while spans:
            start, end, meaning = spans.pop(0)
            is_pair = end == start + 1 and spans and spans[0][1] == end + 1
            if is_pair and (joined := self._joined(*tokens[start : end + 1])):
                known = self._lexicon.meanings.get((joined,), Meaning())
                yield tokens[start : spans.pop(0)[1]], Meaning(((joined,),)) | known
            else:
                yield tokens[start:end], meaning

    def _tokens(self, text: str) -> Words:
        tokens = self._lexicon.tokens(text)
        if self._translations.known:
            tokens = self._translated(tokens)
        return self._vocabulary.mend(tokens) if self._guessing else tuple(tokens)

    def _unhumped(self, word: str) -> str:
        """WholeBody is two words, but HBsAg is one."""
        plain = stem(word.lower())
        return word if self._vocabulary.knows(plain) or (plain,) in self._translations.known else _HUMPS.sub(" ", word)

    def _translated(self, tokens: list[str]) -> list[str]:
        spans = self._translations.scan(tuple(map(stem, tokens)))
        return self._lexicon.tokens(
            " ".join(" ".join(tokens[a:b]) if meant is None else meant for a, b, meant in spans)
        )

    def _joined(self, first: str, second: str) -> str:
        """LOINC's one word for two: "hydroxy progesterone", "CD 4", "lactic acid"."""
        if first in self._lexicon.stop or second in self._lexicon.stop or first.isdigit() or len(first + second) < 3:
            return ""
        first = self._lexicon.word_rules.get("prefixes", {}).get(first, first)
        word = f"{first[:-2]}ate" if first.endswith("ic") and second == "acid" else first + second
        return self.shelf.spellings.get(word, "") if second[0].isdigit() or (len(word) > 5 and second != "s") else ""

    def _phrase(self, tokens: Words, meaning: Meaning | None, share: float) -> Phrase:
        wordings = self._wordings(tokens, meaning)
        whole = [words for words in dict.fromkeys(wordings) if words and all(one in self.shelf.words for one in words)]
        readings: list[Guess] = [(words, 1.0 if words == whole[0] else _SYNONYM_TRUST) for words in whole]
        if learned := self._learned.get(" ".join(tokens)):
            readings.append((learned, _LEARNED_TRUST))
        if len(tokens) == 1 and not (meaning and whole):
            readings += self._vocabulary.guesses(tokens[0])
        is_decisive = share == 1 and len(tokens) == 1 and self._lexicon.is_decisive(stem(tokens[0]))
        if whole:
            weight = max(map(self._weight, whole[:2]))
        else:
            readings += self._known_parts(wordings)
            guessed = self._weight(readings[0][0]) * readings[0][1] ** 2 if readings else 0
            weight = max(guessed, self._unknown_weight(tokens, is_telling=is_decisive or bool(meaning)))
        weight = share * min(weight, self._lexicon.word_rules["heaviest"])
        return Phrase(" ".join(tokens), weight, tuple(readings), bool(whole), is_decisive)

    def _wordings(self, tokens: Words, meaning: Meaning | None) -> list[Words]:
        """The phrase as written, and then the other ways to say it, without stop words."""
        wordings = [tuple(map(stem, tokens)), *(meaning.readings if meaning else ())]
        return [tuple(word for word in words if word not in self._lexicon.stop) for words in wordings]

    def _known_parts(self, wordings: list[Words]) -> list[Guess]:
        """The words of each that the table has, trusted by their share of it."""
        parts = ((tuple(word for word in words if word in self.shelf.words), words) for words in wordings)
        return [(part, len(part) / len(words)) for part, words in parts if part]

    def _weight(self, words: Words) -> float:
        return sum(self.shelf.word_weights[self.shelf.words[word]] for word in words)

    def _unknown_weight(self, tokens: Words, is_telling: bool) -> float:
        """A word that the table lacks counts by its class, or else by its length."""
        letters = _LONG_WORD if is_telling else min(len("".join(tokens)), _LONG_WORD)
        by_length: float = self._lexicon.word_rules["unknown_weight"] * letters
        return self._lexicon.class_weights.get(stem(" ".join(tokens)), by_length)
