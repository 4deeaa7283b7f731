"""Where a note states a code: by its very name, or in words that are no term, as "a mass in the left kidney"."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache, reduce
from operator import or_
from typing import NamedTuple

from fhirqa.normalizer.text.wordforms import WORD, content_words
from fhirqa.normalizer.vocabulary.compiled import Domain, Vocabulary
from fhirqa.notes.extraction import Mention
from fhirqa.notes.rules import ALLERGEN, OTHER_PERSON, agree
from fhirqa.overlap.matching.judging import Relation, are_apart, relation
from fhirqa.overlap.matching.lexicon import said_by
from fhirqa.overlap.matching.meanings import Meaning
from fhirqa.overlap.matching.points import Point, PointReader, ReadNote
from fhirqa.overlap.matching.search import Found, NoteIndex
from fhirqa.overlap.matching.wordings import Wordings, wordings_of
from fhirqa.records.model.concept import Concept


class Passage(NamedTuple):
    """It confirms one code, and is no data point."""

    point: Point
    parts: frozenset[int]  # the starts of the mentions that help to state the code
    is_name: bool  # word for word


class PassageFinder:
    """What all patients share."""

    def __init__(self, reader: PointReader, vocabularies: Sequence[Vocabulary]) -> None:
        self.reader, self._vocabularies = reader, vocabularies
        self.wordings = lru_cache(1 << 15)(self._wordings)
        self.modifiers_in = lru_cache(1 << 14)(self._modifiers_in)

    def _wordings(self, code: Meaning) -> Wordings:
        return wordings_of(code, self._vocabularies)

    def _modifiers_in(self, name: str) -> int:
        """Those that a name gives itself, as "Not in labor force" does."""
        return self.reader.extractor.extract(name, [(0, len(name))])[0].modifiers


class NotePassages:
    """Each code is looked for once in a note, when first wanted."""

    def __init__(self, finder: PassageFinder, note: ReadNote) -> None:
        self._finder, self._note = finder, note
        self._found: dict[Meaning, list[Passage]] = {}

    @cached_property
    def _index(self) -> NoteIndex:
        return NoteIndex(self._note.text.text)

    @cached_property
    def _mention_at(self) -> dict[int, Mention]:
        return {offset: one for one in self._note.mentions for offset in range(one.start, one.end)}

    def find(
        self, codes: Iterable[Meaning], wanted: Collection[Meaning], points: Iterable[Point]
    ) -> list[tuple[Meaning, list[Passage]]]:
        """Of the codes that are `wanted`, and of those that one of the points may help to state."""
        said = frozenset[int]().union(*(_said_in(one.written) for point in points for one in point.meanings))
        chosen = [one for one in codes if one in wanted or (said and self._finder.wordings(one).may_use(said))]
        new = {code: self._index.find(self._finder.wordings(code)) for code in chosen if code not in self._found}
        judged = self._judged([one for found in new.values() for one in found])
        for code, found in new.items():
            self._found[code] = list(self._passages(code, found, judged)) if found else []
        return [(code, self._found[code]) for code in chosen if self._found[code]]

    def _judged(self, found: list[Found]) -> dict[tuple[int, int], Mention]:
        """Each span with its modifiers. A word of a mention has the mention's."""
        judged, loose = {}, set()
        for one in found:
            for start, end in one.spans:
                if (mention := self._mention_at.get(start)) and end <= mention.end:
                    judged[start, end] = mention
                else:
                    loose.add((start, end))
        spans = sorted(loose)
        extracted = self._finder.reader.extractor.extract(self._note.text.text, spans) if spans else []
        return judged | dict(zip(spans, extracted, strict=True))

    def _passages(self, code: Meaning, found: list[Found], judged: dict[tuple[int, int], Mention]) -> Iterator[Passage]:
        text = self._note.text
        for one in found:
            first, *_ = parts = [judged[span] for span in one.spans]
            start, end = one.spans[0][0], one.spans[-1][1]
            words = " ".join(text.text[start:end].lower().split())
            modifiers = reduce(or_, (part.modifiers for part in parts))
            if one.is_name and not self._is_code_named(code, first, words):
                continue
            if one.is_name and modifiers:
                modifiers &= ~self._finder.modifiers_in(words)
            modifiers = modifiers & ~ALLERGEN | OTHER_PERSON * text.is_about_relative | code.modifiers * one.is_name
            if not agree(modifiers, code.modifiers):
                continue
            if term := self._longer_term(first, end, len(content_words(words)) if one.is_name else len(parts)):
                # It may be another thing, as "portal hypertension" is.
                if relation(code, term.meaning) is not Relation.REFUSED:
                    yield Passage(term, frozenset((first.start,)), False)
                continue
            meaning = replace(code, code=f"text|{words}", concept=Concept(names=(words,)), value="")
            point = Point("text", (meaning,), text, [first._replace(start=start, end=end)])
            yield Passage(point, self._parts(one, parts), one.is_name)

    def _longer_term(self, first: Mention, end: int, count: int) -> Point | None:
        """The mention that holds all the `count` words of a passage, and more."""
        if self._mention_at.get(first.start) is not first or end > first.end:
            return None
        if len(content_words(self._note.text.text[first.start : first.end])) <= count:
            return None
        meaning = self._finder.reader.meaning(first, self._note.text.text, True, first.modifiers)
        return Point("text", (meaning,), self._note.text, [first])

    def _is_code_named(self, code: Meaning, span: Mention, words: str) -> bool:
        """A vaccine may have its disease's name, a test its drug's, and an allergy its allergen's."""
        mention = self._mention_at.get(span.start)
        if code.terms == "allergy":
            return bool(span.modifiers & ALLERGEN) or "allerg" in words or "intoleran" in words
        if code.domain == Domain.DRUG and span.modifiers & ALLERGEN:
            return False
        return not (mention is span and span.sense and are_apart(code, span.sense.domain))

    def _parts(self, found: Found, parts: list[Mention]) -> frozenset[int]:
        if found.is_name:
            (start, end), *_ = found.spans
            return frozenset(one.start for one in self._note.mentions if one.start < end and start < one.end)
        # In "the pain is not in the knee", the pain does not stand for knee pain.
        whole = reduce(or_, (part.modifiers for part in parts))
        return frozenset(part.start for part in parts if agree(part.modifiers, whole))


@lru_cache(maxsize=1 << 16)
def _said_in(written: str) -> frozenset[int]:
    return frozenset[int]().union(*map(said_by, WORD.findall(written.lower())))
