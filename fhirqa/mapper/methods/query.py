"""A term as the phrases to look for and the axes that it states."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache

from fhirqa.mapper.loinc.index import PLURAL, PLURAL_SHARE, Shelf
from fhirqa.mapper.loinc.lexicon import IMAGING, PROCEDURE, REGION, UNSAID, Meaning, Phrases, Words, stems
from fhirqa.mapper.loinc.units import meaning_of_units
from fhirqa.mapper.methods.unknown_words import Guess, Vocabulary
from fhirqa.mapper.terms import Term
from fhirqa.normalizer.text.words import stem

_SYNONYM_TRUST = 0.93  # when the phrase as written is LOINC's too
_LEARNED_TRUST = 0.85
_ASIDE_WEIGHT = 0.35  # of words in brackets, which often only repeat or comment
_HUMPS = re.compile(r"(?<=[a-z]{2})(?=[A-Z])|(?<=[A-Z]{2})(?=[A-Z][a-z])")
_ASIDE = re.compile(r"\(([^()]*)\)?")


@dataclass(frozen=True, slots=True)
class Phrase:
    """Words of a term that belong together. A code has them if it has any one reading."""

    text: str
    weight: float
    readings: tuple[Guess, ...]
    is_known: bool = True


@dataclass
class Query:
    phrases: list[Phrase] = field(default_factory=list)
    allowed: set[str] = field(default_factory=set)  # words that a code may have at no cost
    values: dict[str, str] = field(default_factory=dict)
    facts: set[str] = field(default_factory=set)

    @property
    def has_region(self) -> bool:
        return f"class:{REGION}" in self.facts

    @property
    def is_exam(self) -> bool:
        return self.has_region or self.values["modality"] != UNSAID or f"class:{PROCEDURE}" in self.facts

    @property
    def subject(self) -> str:
        return " ".join(phrase.text for phrase in self.phrases if phrase.text)


class QueryReader:
    """`translations` are a site's own words. They come before the lexicon's. `learned` ones are only likely."""

    def __init__(
        self,
        shelf: Shelf,
        translations: Mapping[str, str],
        guessing: bool = True,
        learned: Mapping[str, Words] | None = None,
    ) -> None:
        self._guessing, self._learned = guessing, learned or {}
        self._shelf, self._lexicon = shelf, shelf.lexicon
        self.vocabulary = Vocabulary(shelf)
        self._translations = Phrases({stems(local): meant for local, meant in translations.items() if stems(local)})
        self._meanings = Phrases(self._lexicon.meanings)
        self._phrase = lru_cache(1 << 16)(self._make_phrase)
        self._column = lru_cache(1 << 12)(self._values_in)

    def read(self, term: Term, hints: tuple[Meaning, ...] = ()) -> Query:
        """`hints` fill in what the term does not say."""
        query, meanings = Query(), []
        pieces = [(_ASIDE.sub(" ", term.name), 1.0), *((aside, _ASIDE_WEIGHT) for aside in _ASIDE.findall(term.name))]
        for text, share in [(term.name, 1.0)] if self._lexicon.field == IMAGING else pieces:
            for tokens, meaning in self._scan(text):
                self._add(query, tokens, meaning, share)
                meanings.append(meaning or Meaning())
        meanings += map(self._column, (term.specimen, term.method, term.category))
        said = [value for meaning in meanings for value in meaning.values]
        # The name knows better than the modality column: a PET series is often filed under CT.
        hints = (Meaning(defaults=self._column(term.modality).values), *hints)
        if term.units is not None and "property" in self._lexicon.axes:
            units = meaning_of_units(term.units)
            self._imply(query, units)
            if units.values and units.values != (("property", "qualitative"),):
                said = [value for value in said if value[0] != "property"] + list(units.values)
            hints = (*hints, Meaning(defaults=units.values + units.defaults))
        self._settle(query, said, [*meanings, *hints])
        if not query.phrases:  # "Urine volume", "Blood": what looked like an axis is the subject
            query.phrases = [self._phrase((token,), None, 1.0) for token in self._lexicon.tokens(term.name)]
        return query

    def literal(self, term: Term) -> tuple[dict[str, list[Words]], dict[str, str]]:
        """The term's words with their synonyms, and the axes that it states outright."""
        words = {}
        said: list[tuple[str, str]] = []
        for tokens, meaning in self._scan(term.name):
            said += meaning.values if meaning else ()
            if meaning.readings if meaning else stem(tokens[0]) not in self._lexicon.stop:
                words[" ".join(tokens)] = [tuple(map(stem, tokens)), *(meaning.readings if meaning else ())]
        said += [
            value for column in (term.specimen, term.method, term.modality) for value in self._column(column).values
        ]
        axes = self._lexicon.axes
        return words, {axis: axes[axis].first(value for own, value in said if own == axis) for axis, _ in said}

    def names_specimen(self, term: Term) -> bool:
        return bool(self._column(term.specimen).values)

    def unknown(self, name: str) -> set[str]:
        return {token for token in self.tokens(name) if not self.vocabulary.knows(stem(token)) and not token.isdigit()}

    def stated(self, text: str) -> set[str]:
        """The regions, and the `axis:value`s, that a sentence of a report names."""
        query = self.read(Term(text))
        values = {f"{axis}:{value}" for axis, value in query.values.items() if value != UNSAID}
        return values | {fact for fact in query.facts if self._lexicon.classes.get(fact) == REGION}

    def _settle(self, query: Query, said: list[tuple[str, str]], meanings: list[Meaning]) -> None:
        defaults = [value for meaning in meanings for value in meaning.defaults]
        for name, axis in self._lexicon.axes.items():
            stated = [value for own, value in said if own == name]
            query.values[name] = axis.first(stated or [value for own, value in defaults if own == name])
            if axis.counts and query.values[name] == UNSAID:
                named = [word for phrase in query.phrases for words, _ in phrase.readings[:1] for word in words]
                query.values[name] = self._lexicon.counted(axis, named)
        query.facts.update(f"{axis}:{value}" for axis, value in query.values.items())
        if not query.has_region:
            # The last hint is the most exact: a protocol's own name follows its folder's.
            fallback = next((meaning.fallback for meaning in reversed(meanings) if meaning.fallback), ())
            self._imply(query, Meaning((fallback,) if fallback else ()))
        for rule in self._lexicon.rules:
            if rule.when <= query.facts and rule.unless.isdisjoint(query.facts):
                self._imply(query, rule.then)
                unsaid = [(axis, value) for axis, value in rule.then.defaults if query.values[axis] == UNSAID]
                for name, value in (*unsaid, *rule.then.values):
                    query.facts.discard(f"{name}:{query.values[name]}")
                    query.facts.add(f"{name}:{value}")
                    query.values[name] = value

    def _imply(self, query: Query, meaning: Meaning) -> None:
        query.allowed.update(meaning.allowed)
        for word in (word for reading in meaning.readings for word in reading if word not in query.facts):
            self._add(query, (word,), None, 1.0)

    def tokens(self, text: str) -> tuple[str, ...]:
        if self._guessing and _HUMPS.search(text):
            text = re.sub(r"[^\W_]+", lambda word: self._unhumped(word[0]), text)
        tokens = self._lexicon.tokens(text)
        if self._translations.known:
            tokens = self._translated(tokens)
        return self.vocabulary.mend(tokens) if self._guessing else tuple(tokens)

    def _unhumped(self, word: str) -> str:
        """WholeBody is two words, but HBsAg is one."""
        plain = stem(word.lower())
        return word if self.vocabulary.knows(plain) or (plain,) in self._translations.known else _HUMPS.sub(" ", word)

    def _translated(self, tokens: list[str]) -> list[str]:
        spans = self._translations.scan(tuple(map(stem, tokens)))
        return self._lexicon.tokens(
            " ".join(" ".join(tokens[a:b]) if meant is None else meant for a, b, meant in spans)
        )

    def _scan(self, text: str) -> Iterator[tuple[Words, Meaning | None]]:
        tokens = self.tokens(text)
        spans = list(self._meanings.scan(tuple(map(stem, tokens))))
        while spans:
            start, end, meaning = spans.pop(0)
            if (
                end == start + 1
                and spans
                and spans[0][1] == end + 1
                and (joined := self._joined(*tokens[start : end + 1]))
            ):
                yield tokens[start : spans.pop(0)[1]], Meaning(((joined,),))
            else:
                yield tokens[start:end], meaning

    def _joined(self, first: str, second: str) -> str:
        """LOINC's one word for two: "hydroxy progesterone", "CD 4", "lactic acid"."""
        if first in self._lexicon.stop or second in self._lexicon.stop or first.isdigit() or len(first + second) < 3:
            return ""
        first = "hydroxy" if first == "oh" else first
        word = f"{first[:-2]}ate" if first.endswith("ic") and second == "acid" else first + second
        return self._shelf.spellings.get(word, "") if second[0].isdigit() or (len(word) > 5 and second != "s") else ""

    def _values_in(self, column: str) -> Meaning:
        words = stems(" ".join(self._lexicon.tokens(column)))
        found = (meaning for _, _, meaning in self._lexicon.axis_phrases.scan(words) if meaning)
        values, axes = (value for meaning in found for value in meaning.values), self._lexicon.axes
        return Meaning(values=tuple((axis, axes[axis].in_column.get(value, value)) for axis, value in values))

    def _add(self, query: Query, tokens: Words, meaning: Meaning | None, share: float) -> None:
        words = tuple(map(stem, tokens))
        if meaning:
            query.allowed.update(meaning.allowed)
            query.facts.update(meaning.allowed)
        if meaning and not meaning.readings:
            query.allowed.update(words)
        elif meaning or words[0] not in self._lexicon.stop:
            phrase = self._phrase(tokens, meaning, share)
            meant = phrase.readings[0][0] if phrase.readings and phrase.is_known else words
            if not query.facts.issuperset(meant) or query.allowed.issuperset(meant):  # said once is enough
                query.phrases.append(phrase)
                if (plural := f"{tokens[0]}{PLURAL}") in self._shelf.words:
                    query.phrases.append(Phrase("", PLURAL_SHARE, (((plural,), 1.0),)))
            else:
                query.allowed.update(word for reading, _ in phrase.readings for word in reading)
            query.facts.update(meant, (f"class:{self._lexicon.classes.get(word)}" for word in meant))

    def _make_phrase(self, tokens: Words, meaning: Meaning | None, share: float) -> Phrase:
        known, rules = self._shelf.words, self._lexicon.word_rules
        options = [tuple(map(stem, tokens)), *(meaning.readings if meaning else ())]
        options = [tuple(word for word in words if word not in self._lexicon.stop) for words in options]
        whole = [words for words in dict.fromkeys(options) if words and all(word in known for word in words)]
        readings: list[Guess] = [(words, 1.0 if words == whole[0] else _SYNONYM_TRUST) for words in whole]
        if learned := self._learned.get(" ".join(tokens)):
            readings.append((learned, _LEARNED_TRUST))
        if len(tokens) == 1 and not (meaning and whole):
            readings += self.vocabulary.guesses(tokens[0])
        if not whole:
            for words in options:
                if part := tuple(word for word in words if word in known):
                    readings.append((part, len(part) / len(words)))
        weights = [sum(self._shelf.word_weights[known[word]] for word in words) for words, _ in readings]
        if whole:
            weight = max(weights[: len(whole)][:2])
        else:
            weight = max(
                rules["unknown_weight"] * min(len("".join(tokens)), 8),
                weights[0] * readings[0][1] ** 2 if readings else 0,
            )
        return Phrase(" ".join(tokens), share * min(weight, rules["heaviest"]), tuple(readings), bool(whole))
