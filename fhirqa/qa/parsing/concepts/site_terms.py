"""What a model learned from one site's questions: its names for its concepts."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from fhirqa.normalizer.linking.catalogue import Catalogue, Link
from fhirqa.normalizer.linking.verify import Phrase, Verdict, contradicts, known_apart
from fhirqa.normalizer.models.inventory import Normalizer, Pair, plain
from fhirqa.normalizer.text.words import words

_LIKELY = 0.5
_ALIKE = 0.9


@dataclass(frozen=True, eq=False)
class SiteTerms:
    pairs: Sequence[Pair]
    load: Callable[[], Normalizer] = field(repr=False)  # most questions never need it

    @cached_property
    def normalizer(self) -> Normalizer:
        return self.load()

    @cached_property
    def _codes(self) -> dict[tuple[str, ...], set[str]]:
        codes: dict[tuple[str, ...], set[str]] = {}
        for phrase, code in self.pairs:
            codes.setdefault(words(phrase), set()).add(code)
        return codes

    def span_in(self, question: str) -> tuple[int, int] | None:
        """Where the question has the longest of the corpus's phrases."""
        present = set(plain(question).split())
        phrases = {phrase for phrase, _ in self.pairs if phrase and present.issuperset(phrase.split())}
        for phrase in sorted(phrases, key=lambda one: (-len(one), one)):
            if match := re.search(r"(?i)\b" + r"\W+".join(map(re.escape, phrase.split())) + r"\b", question):
                return match.span()
        return None

    def taught(self, phrase: Phrase, catalogue: Catalogue) -> list[Link]:
        """The chart's concepts that the corpus gave this very phrase, unless the verify step knows better."""
        codes = frozenset(self._codes.get(phrase.words, ()))
        entries = (
            (one for one in catalogue.entries if not one.is_category and one.concept.is_in(codes)) if codes else ()
        )
        return [Link(one, Verdict.KIND) for one in entries if not contradicts(phrase, one.profile, one.domain)]

    def guessed(self, text: str, catalogue: Catalogue, likeness: Callable[[str, list[str]], list[float]]) -> list[Link]:
        """A normaliser always has a best code. It is a link only if it is also close to a known name for that code."""
        probabilities, phrase = self.normalizer.probabilities([text])[0], Phrase(words(text))
        code = self.normalizer.inventory.codes[int(probabilities.argmax())]
        entries = [one for one in catalogue.entries if not one.is_category and one.concept.is_in(frozenset({code}))]
        entries = [
            one
            for one in entries
            if not (known_apart(phrase, one.profile, one.domain) or contradicts(phrase, one.profile, one.domain))
        ]
        if probabilities.max() < _LIKELY or not entries:
            return []
        names = [*(phrase for phrase, own in self.pairs if own == code), *(one.concept.name for one in entries)]
        # Every word must be accounted for, so the name must be like each of them too.
        is_close = max(likeness(text, names)) >= _ALIKE and all(_is_spelled_in(word, names) for word in phrase.words)
        return [
            Link(one, Verdict.KIND if is_close else Verdict.DOUBTFUL)
            for one in entries
            if is_close or max(likeness(text, names)) >= _LIKELY
        ]


def _is_spelled_in(word: str, names: list[str]) -> bool:
    return any(own == word or (len(word) > 3 and own.startswith(word)) for name in names for own in words(name))
