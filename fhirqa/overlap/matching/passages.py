"""Where a note states a code: by its very name, or in words that are no term, as "a mass in the left kidney"."""

import re
from bisect import bisect_right
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property, lru_cache, reduce
from itertools import chain
from operator import attrgetter, or_
from typing import NamedTuple

from fhirqa.normalizer.text.wordforms import content_words
from fhirqa.normalizer.vocabulary.compiled import Domain, Vocabulary
from fhirqa.notes.extraction import Mention
from fhirqa.notes.rules import ALLERGEN, OTHER_PERSON, agree
from fhirqa.overlap.matching.ends import are_other_ends, ends_at
from fhirqa.overlap.matching.judging import Relation, are_apart, relation
from fhirqa.overlap.matching.lexicon import RULES
from fhirqa.overlap.matching.meanings import Meaning
from fhirqa.overlap.matching.points import Point, PointReader, ReadNote
from fhirqa.overlap.matching.search import Found, NoteIndex
from fhirqa.overlap.matching.wordings import Wordings, wordings_of
from fhirqa.records.model.concept import Concept

_ALLERGY, _ITEM_END, _VACCINES = (re.compile(RULES["names"][name]) for name in ("allergy", "item_end", "vaccines"))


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
        self._searched: dict[Meaning, frozenset[int] | None] = {}  # around which words, or everywhere

    @cached_property
    def _index(self) -> NoteIndex:
        return NoteIndex(self._note.parsed.tokens)

    def _mention_at(self, offset: int) -> Mention | None:
        mentions = self._note.mentions
        at = bisect_right(mentions, offset, key=attrgetter("start")) - 1
        return mentions[at] if at >= 0 and offset < mentions[at].end else None

    def find(
        self, codes: Iterable[Meaning], wanted: Collection[Meaning], points: list[Point]
    ) -> dict[Meaning, list[Passage]]:
        """Of the codes that are `wanted`, anywhere; and of the others, where one of the points takes part."""
        if not (wanted or points):
            return {}
        by_key = self._index.by_key((one.start, one.end) for point in points for one in point.mentions)
        chosen, new = [], {}
        for code in codes:
            wordings, around = self._finder.wordings(code), None
            if code not in wanted and not wordings.scale:
                if not (keys := by_key.keys() & wordings.keys):
                    continue
                around = frozenset(chain.from_iterable(map(by_key.__getitem__, keys)))
            chosen.append(code)
            if not self._is_searched(code, around):
                new[code], self._searched[code] = self._index.find(wordings, around), around
        judged = self._judged(list(chain.from_iterable(new.values())))
        self._found |= {code: list(self._passages(code, found, judged)) if found else [] for code, found in new.items()}
        return {code: self._found[code] for code in chosen if self._found[code]}

    def _is_searched(self, code: Meaning, around: frozenset[int] | None) -> bool:
        searched = self._searched.get(code, frozenset())
        return searched is None or (around is not None and around <= searched)

    def _judged(self, found: list[Found]) -> dict[tuple[int, int], Mention]:
        """Each span with its modifiers. A word of a mention has the mention's."""
        judged, loose = {}, set()
        for one in found:
            for start, end in one.spans:
                if (mention := self._mention_at(start)) and end <= mention.end:
                    judged[start, end] = mention
                else:
                    loose.add((start, end))
        spans = sorted(loose)
        extracted = self._finder.reader.extractor.mentions_in(self._note.parsed, spans) if spans else []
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
            if not agree(modifiers, code.modifiers) or are_other_ends(code.ends, ends_at(text.text, start, end)):
                continue
            if term := self._longer_term(first, end, len(content_words(words)) if one.is_name else len(parts)):
                # It may be another thing, as "portal hypertension" is.
                if relation(code, term.meaning) is not Relation.REFUSED:
                    yield Passage(term, frozenset((first.start,)), False)
                continue
            point = Point("text", (_as_written(words, code.domain),), text, [first._replace(start=start, end=end)])
            yield Passage(point, self._parts(one, parts), one.is_name)

    def _longer_term(self, first: Mention, end: int, count: int) -> Point | None:
        """The mention that holds all the `count` words of a passage, and more."""
        if self._mention_at(first.start) is not first or end > first.end:
            return None
        if len(content_words(self._note.text.text[first.start : first.end])) <= count:
            return None
        meaning = self._finder.reader.meaning(first, self._note.text.text, True, first.modifiers)
        return Point("text", (meaning,), self._note.text, [first])

    def _is_code_named(self, code: Meaning, span: Mention, words: str) -> bool:
        """A vaccine may have its disease's name, a test its drug's, and an allergy its allergen's."""
        text, mention = self._note.text.text, self._mention_at(span.start)
        sense = mention.sense if mention is span else None
        if code.terms == "allergy":
            is_listed = _ITEM_END.match(text, span.end) and not (sense and sense.domain is Domain.DRUG)
            return bool(span.modifiers & ALLERGEN or is_listed or _ALLERGY.search(words))
        if code.domain == Domain.DRUG and span.modifiers & ALLERGEN:
            return False
        if code.terms == "immunization" and _VACCINES.search(text, span.sentence[0], span.start):
            return True
        return not (sense and are_apart(code, sense.domain))

    def _parts(self, found: Found, parts: list[Mention]) -> frozenset[int]:
        if found.is_name:
            (start, end), *_ = found.spans
            return frozenset(one.start for one in self._note.mentions if one.start < end and start < one.end)
        # In "the pain is not in the knee", the pain does not stand for knee pain.
        whole = reduce(or_, (part.modifiers for part in parts))
        return frozenset(part.start for part in parts if agree(part.modifiers, whole))


@lru_cache(maxsize=1 << 15)
def _as_written(words: str, domain: str) -> Meaning:
    return Meaning(f"text|{words}", Concept(names=(words,)), frozenset(), domain, "", written=words)
