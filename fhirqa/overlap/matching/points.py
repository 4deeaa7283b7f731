"""The paper's data points: a coded event, or a concept that a note mentions."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from fhirqa.normalizer.vocabulary.compiled import Vocabulary
from fhirqa.notes.extraction import Extractor, Mention, Parsed
from fhirqa.notes.rules import ALLERGEN, HISTORICAL, OTHER_PERSON
from fhirqa.overlap.matching.ends import ends_at
from fhirqa.overlap.matching.histories import RULES, Fact, Text
from fhirqa.overlap.matching.meanings import Meaning, Meanings
from fhirqa.overlap.matching.prescriptions import by_prescription, identity

Side = Literal["coded", "text"]

_SIDE_SIGNS: list[str] = RULES["sides"]["signs"]
_SIDE_IN, _SIDE_BEFORE, _SIDE_AFTER = (re.compile(RULES["sides"][name]) for name in ("within", "before", "after"))
_NEARBY = 60  # characters on each side of a mention that may give its side
_LONGEST_EXAMPLE = 120


@dataclass(slots=True, eq=False)
class Point:
    """`meanings` has one, or a prescription's several. `mentions` are all of it in one note."""

    side: Side
    meanings: tuple[Meaning, ...]
    source: Fact | Text
    mentions: Sequence[Mention] = ()
    modifiers: int = 0  # with any, a mention is no data point, and may only confirm a code

    @property
    def meaning(self) -> Meaning:
        return self.meanings[0]

    @property
    def concept_name(self) -> str:
        if len(self.meanings) == 1:
            return self.meanings[0].concept.name
        return " / ".join(one.concept.name for one in {identity(one): one for one in self.meanings}.values())

    @property
    def name(self) -> str:
        """With a result's value."""
        value = self.source.value if isinstance(self.source, Fact) else ""
        return f"{self.concept_name} {value}" if value else self.concept_name

    @property
    def sentence(self) -> str:
        if not isinstance(self.source, Text):
            return ""
        return " ".join("".join(_around(self.mentions[0], self.source.text, _LONGEST_EXAMPLE)).split())


@dataclass(frozen=True, slots=True, eq=False)
class ReadNote:
    text: Text
    parsed: Parsed
    mentions: list[Mention]
    points: list[Point]  # with the modified
    counted: list[Point]


class PointReader:
    """It reads a note with the vocabularies alone, so the text's data points never depend on what is coded."""

    def __init__(
        self, extractor: Extractor, vocabularies: Sequence[Vocabulary], is_plain: bool, with_history: bool
    ) -> None:
        self.extractor, self._ignored = extractor, HISTORICAL * with_history
        self._meanings = Meanings(vocabularies, is_plain)

    def coded(self, fact: Fact) -> Point:
        return Point("coded", (self._meanings.coded(fact),), fact)

    def written(self, text: Text) -> ReadNote:
        """Each concept once for each side of the body, end of a bone and set of modifiers that it has in the note."""
        parsed = self.extractor.parse(text.text)
        mentions = self.extractor.mentions_in(parsed)
        has_sides = _may_have_side(text.text)
        points: dict[tuple[frozenset[str], tuple[str, ...], int], Point] = {}
        for run in by_prescription(text.text, mentions):
            modifiers = run[0].modifiers & ~self._ignored | OTHER_PERSON * text.is_about_relative
            meanings = tuple([self.meaning(one, text.text, has_sides, modifiers) for one in run])
            concept = frozenset().union(*map(identity, meanings))
            key = concept, (*meanings[0].concept.qualifiers, *sorted(meanings[0].ends)), modifiers & ~ALLERGEN
            if point := points.get(key):
                point.mentions = [*point.mentions, *run]
            else:
                points[key] = Point("text", meanings, text, run, key[2])
        kept = _without_repeats(list(points.values()))
        return ReadNote(text, parsed, mentions, kept, [point for point in kept if not point.modifiers])

    def meaning(self, mention: Mention, text: str, has_sides: bool, modifiers: int) -> Meaning:
        assert mention.sense
        written = " ".join(text[mention.start : mention.end].split())
        written = written.lower() if written[1:].islower() else written
        side, ends = _side(mention, text) if has_sides else None, ends_at(text, mention.start, mention.end)
        return self._meanings.written(mention.sense, written, side, modifiers, ends)


def _without_repeats(points: list[Point]) -> list[Point]:
    """ "Wrist fracture" adds nothing to "left wrist fracture", nor "Humulin" to "insulin (Humulin)"."""
    sided = {(code, one.modifiers) for one in points if one.meaning.concept.qualifiers for code in one.meaning.codes}
    parts = {(identity(part), one.modifiers) for one in points if len(one.meanings) > 1 for part in one.meanings}
    if not (sided or parts):
        return points

    def is_repeat(point: Point) -> bool:
        meaning = point.meaning
        if len(point.meanings) > 1 or meaning.concept.qualifiers:
            return False
        is_sideless = any((code, point.modifiers) in sided for code in meaning.codes)
        return is_sideless or (identity(meaning), point.modifiers) in parts

    return [point for point in points if not is_repeat(point)]


def _may_have_side(text: str) -> bool:
    return any(map(text.__contains__, _SIDE_SIGNS))


def _side(mention: Mention, text: str) -> str | None:
    if not _may_have_side(text[max(mention.start - _NEARBY, 0) : mention.end + _NEARBY]):
        return None
    before, own, after = _around(mention, text, _NEARBY)
    side = _SIDE_IN.search(own) or _SIDE_BEFORE.search(before) or _SIDE_AFTER.match(after)
    return side.lastgroup if side else None


def _around(mention: Mention, text: str, width: int) -> tuple[str, str, str]:
    """The mention, with so much of its sentence on each side, in whole words."""
    start, end = mention.sentence
    before = text[max(start, mention.start - width) : mention.start]
    after = text[mention.end : min(end, mention.end + width)]
    return (
        before if start >= mention.start - width else "…" + before.partition(" ")[2],
        text[mention.start : mention.end],
        after if end <= mention.end + width else after.rpartition(" ")[0] + "…",
    )
