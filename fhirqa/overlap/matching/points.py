"""The paper's data points: a coded event, or a concept that a note mentions."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

from fhirqa.normalizer.vocabulary.compiled import Vocabulary
from fhirqa.notes.extraction import Extractor, Mention
from fhirqa.notes.rules import ALLERGEN, EVERY_MODIFIER, HISTORICAL, OTHER_PERSON, agree
from fhirqa.overlap.matching.histories import RULES, Fact, History, Text
from fhirqa.overlap.matching.meanings import Meaning, Meanings, as_allergy
from fhirqa.overlap.matching.passages import statements
from fhirqa.records.model.concept import Concept

Side = Literal["coded", "text"]

_SIDE_IN, _SIDE_BEFORE, _SIDE_AFTER = (re.compile(RULES["sides"][name]) for name in ("within", "before", "after"))
_NEARBY = 60  # characters on each side of a mention that may give its side
_LONGEST_EXAMPLE = 120


class Point(NamedTuple):
    side: Side
    meaning: Meaning
    source: Fact | Text
    sentence: str = ""
    stated: frozenset[Meaning] = frozenset()  # the codes whose words stand in or around a mention


class Passage(NamedTuple):
    """Where a note states a code. It confirms that code alone, and is no data point."""

    coded: Meaning
    point: Point


class PointReader:
    """`is_plain`: names are taken as they are, as in the paper."""

    def __init__(
        self, extractor: Extractor, vocabularies: Sequence[Vocabulary], is_plain: bool, with_history: bool
    ) -> None:
        self._extractor, self._is_plain, self._ignored = extractor, is_plain, HISTORICAL * with_history
        self._meanings = Meanings(vocabularies, EVERY_MODIFIER if is_plain else self._ignored)

    def coded(self, history: History) -> list[Point]:
        return [
            Point(
                "coded", self._meanings.coded(one.concept, one.domain, one.terms, one.value, one.is_about_relative), one
            )
            for one in history.facts
        ]

    def written(self, text: Text, coded: Iterable[Meaning]) -> tuple[list[Point], list[Passage]]:
        """Each concept once for each side of the body and set of modifiers that it has in the note."""
        points: dict[tuple[str, tuple[str, ...], int], Point] = {}
        mentions = self._extractor.extract(text.text)
        stated, passages = self._passages(text, mentions, () if self._is_plain else coded)
        for mention in mentions:
            assert mention.sense
            modifiers = self._modifiers(mention.modifiers, text)
            before, own, after = _around(mention, text.text, _NEARBY)
            side = _SIDE_IN.search(own) or _SIDE_BEFORE.search(before) or _SIDE_AFTER.match(after)
            meaning = self._meanings.written(mention.sense, " ".join(own.split()), side and side.lastgroup, modifiers)
            if not self._is_plain and mention.modifiers & ALLERGEN:
                meaning = as_allergy(meaning)
            key = meaning.code, meaning.concept.qualifiers, modifiers
            point = points.get(key) or Point("text", meaning, text, _sentence(mention, text.text))
            points[key] = point._replace(stated=point.stated.union(stated.get(mention.start, ())))
        # "Wrist fracture" adds nothing to "left wrist fracture".
        sided = {(code, bits) for (_, side, bits), point in points.items() if side for code in point.meaning.codes}
        kept = [
            point
            for (_, side, bits), point in points.items()
            if side or sided.isdisjoint((code, bits) for code in point.meaning.codes)
        ]
        return kept, passages

    def _modifiers(self, bits: int, text: Text) -> int:
        return bits & ~(self._ignored | ALLERGEN) | OTHER_PERSON * text.is_about_relative

    def _passages(
        self, text: Text, mentions: list[Mention], coded: Iterable[Meaning]
    ) -> tuple[dict[int, list[Meaning]], list[Passage]]:
        """The codes that each mention helps to state, by its start, and the passages."""
        stated: dict[int, list[Meaning]] = defaultdict(list)
        wanted = {meaning: ways for meaning in coded if (ways := self._meanings.wordings(meaning))}
        passages = []
        for meaning, whole, parts, is_in_term in statements(text.text, mentions, wanted, self._extractor):
            for part in parts:
                # In "the pain is not in the knee", the pain does not stand for knee pain.
                if agree(part.modifiers, whole.modifiers):
                    stated[part.start].append(meaning)
            if not is_in_term:
                words = " ".join(text.text[whole.start : whole.end].lower().split())
                modifiers = self._modifiers(whole.modifiers, text)
                own = replace(meaning, code=f"text|{words}", concept=Concept(names=(words,)), modifiers=modifiers)
                passages.append(Passage(meaning, Point("text", own, text, _sentence(whole, text.text))))
        return stated, passages


def _sentence(mention: Mention, text: str) -> str:
    return " ".join("".join(_around(mention, text, _LONGEST_EXAMPLE)).split())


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
