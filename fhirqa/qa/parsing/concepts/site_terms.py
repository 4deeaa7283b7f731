"""What a model learned from one site's questions: its names for its concepts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from fhirqa.normalizer.linking.catalogue import Catalogue, Entry, Link
from fhirqa.normalizer.linking.verify import Phrase, Verdict, contradicts, known_apart, rules_out
from fhirqa.normalizer.models.inventory import Inventory, Normalizer, Pair
from fhirqa.normalizer.text.words import words
from fhirqa.qa.answer import Abstention, Status
from fhirqa.qa.phrasing.records import listed
from fhirqa.records.model.chart import Kind

_LIKELY = 0.5
_ALIKE = 0.9


@dataclass(frozen=True, eq=False)
class SiteTerms:
    pairs: Sequence[Pair]
    inventory: Inventory = field(repr=False)
    load: Callable[[], Normalizer] | None = field(repr=False)  # most questions never need it

    @cached_property
    def normalizer(self) -> Normalizer:
        assert self.load
        return self.load()

    @cached_property
    def _phrases(self) -> frozenset[str]:
        return frozenset(phrase.removesuffix("s") for phrase, _ in self.pairs)

    def __contains__(self, phrase: object) -> bool:
        """In the singular or the plural."""
        return str(phrase).removesuffix("s") in self._phrases

    @cached_property
    def _codes(self) -> dict[tuple[str, ...], list[str]]:
        codes: dict[tuple[str, ...], list[str]] = {}
        for phrase, code in self.pairs:
            codes.setdefault(words(phrase), []).append(code)
        return codes

    def _accepts(self, phrase: Phrase, entry: Entry) -> bool:
        """One annotation that gives a known term another's meaning may be a slip; two that outvote the rest are not."""
        codes = self._codes.get(phrase.words, ())
        votes = sum(entry.concept.is_in(frozenset({code})) for code in codes)
        refuses = rules_out if votes > max(1, len(codes) / 2) else contradicts
        return votes > 0 and not refuses(phrase, entry.profile, entry.domain)

    def _in_chart(self, phrase: Phrase, catalogue: Catalogue) -> list[Link]:
        """The chart's concepts that the corpus gave this very phrase, unless the verify step knows better."""
        codes = frozenset(self._codes.get(phrase.words, ()))
        entries = (one for one in catalogue.entries if codes and not one.is_category and one.concept.is_in(codes))
        return [Link(one, Verdict.KIND) for one in entries if self._accepts(phrase, one)]

    def meant(self, phrase: Phrase) -> list[Entry]:
        codes = dict.fromkeys(self._codes.get(phrase.words, ()))
        return [one for code in codes for one in self.inventory.entries.get(code, ()) if self._accepts(phrase, one)]

    def kinds(self, phrase: Phrase, catalogue: Catalogue | None) -> list[Kind]:
        """Of the records that the phrase means: in this chart, or with none in the site's."""
        entries = [one.entry for one in self._in_chart(phrase, catalogue)] if catalogue else self.meant(phrase)
        return [Kind(one.group) for one in entries]

    def taught(self, phrase: Phrase, catalogue: Catalogue) -> list[Link]:
        """Raises Abstention where the chart has only what the rules, and not the site, mean by the phrase."""
        if found := self._in_chart(phrase, catalogue):
            return found
        meant = self.meant(phrase)
        if not meant or _agreed(Catalogue(meant), phrase):
            return []
        names = dict.fromkeys(one.concept.name for one in meant)
        by_name = (link for name in names for link in _agreed(catalogue, Phrase(words(name))))
        if found := [one for one in by_name if one.verdict is Verdict.SAME and not one.entry.is_category]:
            return found
        groups = {one.group for one in meant}
        if others := [one.entry.concept.name for one in _agreed(catalogue, phrase) if one.entry.group in groups]:
            text = f"At this site those words mean {listed(tuple(names))}, which this chart lacks"
            choices = tuple(dict.fromkeys(others))
            raise Abstention(Status.AMBIGUOUS, f"{text}; it has {listed(choices)}.", choices=choices)
        return []

    def guessed(self, text: str, catalogue: Catalogue, likeness: Callable[[str, list[str]], list[float]]) -> list[Link]:
        """A normaliser always has a best code. It is a link only if it is also close to a known name for that code."""
        if not self.load:
            return []
        probabilities, phrase = self.normalizer.probabilities([text])[0], Phrase(words(text))
        code = self.inventory.codes[int(probabilities.argmax())]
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


def _agreed(catalogue: Catalogue, phrase: Phrase) -> list[Link]:
    return [one for one in catalogue.link(phrase) if one.verdict >= Verdict.PAST]


def _is_spelled_in(word: str, names: list[str]) -> bool:
    return any(own == word or (len(word) > 3 and own.startswith(word)) for name in names for own in words(name))
