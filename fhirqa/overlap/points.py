"""The paper's data points: a coded event, or a concept that a note mentions."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, reduce
from operator import or_
from typing import Literal, NamedTuple

from fhirqa.normalizer.default_vocabulary import as_written
from fhirqa.normalizer.vocabulary import Domain, Sense, Vocabulary, code_key
from fhirqa.normalizer.wordforms import content_words
from fhirqa.overlap.extraction import Extractor, Mention
from fhirqa.overlap.histories import RULES, Fact, History, Text
from fhirqa.overlap.passages import Passages, Span
from fhirqa.overlap.rules import HISTORICAL, MODIFIERS, OTHER_PERSON
from fhirqa.overlap.wordings import Wording, names_in, wordings
from fhirqa.records.concept import Concept, code_of

Side = Literal["coded", "text"]

_MODIFIED_NAMES = {MODIFIERS[name]: re.compile(pattern) for name, pattern in RULES["modified_names"].items()}
_SIDE = re.compile(r"(?i)\b(left|right|bilateral)\b")
_SIDE_BEFORE = re.compile(r"(?i)\b(left|right|bilateral)[ -](?:(?!and |or |with )[a-z]+ )?$")
_SIDE_AFTER = re.compile(r"(?i) (?:of|on|in) (?:the |his |her )?(left|right)\b")
_NEARBY = 60  # characters on each side of a mention that may give its side
_SEARCHED = ("condition", "procedure")  # drugs and tests are named, not described
_LONGEST_EXAMPLE = 120


@dataclass(frozen=True, slots=True)
class Meaning:
    """What is compared. `concept` has all its names, and `codes` all that it goes by."""

    code: str
    concept: Concept
    codes: frozenset[str]
    domain: str
    terms: str
    value: str = ""
    written: str = ""  # the words of a mention
    modifiers: int = 0

    @property
    def name(self) -> str:
        return f"{self.concept.name} {self.value}".strip()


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


def site_senses(concepts: Sequence[tuple[str, Concept]]) -> Iterator[Sense]:
    """The data's own codes, each with its domain, as a vocabulary."""
    for domain, concept in concepts:
        if concept.names:
            system, _, code = (concept.codes or (concept.text_code,))[0].partition("|")
            yield as_written(Sense(system, code, Domain(domain), concept.names))


class PointReader:
    """`is_plain`: names are taken as they are, as in the paper."""

    def __init__(
        self, extractor: Extractor, vocabularies: Sequence[Vocabulary], is_plain: bool, with_history: bool
    ) -> None:
        self._extractor, self._vocabularies, self._is_plain = extractor, vocabularies, is_plain
        self._ignored = HISTORICAL * with_history
        self._coded = lru_cache(1 << 15)(self._coded_meaning)
        self._wordings = lru_cache(1 << 15)(self._wordings_of)
        self._written = lru_cache(1 << 15)(self._written_meaning)

    def coded(self, history: History) -> list[Point]:
        return [
            Point("coded", self._coded(one.concept, one.domain, one.terms, one.value, one.is_about_relative), one)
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
            side = _SIDE.search(own) or _SIDE_BEFORE.search(before) or _SIDE_AFTER.match(after)
            meaning = self._written(mention.sense, " ".join(own.split()), side and side[1].lower(), modifiers)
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
        return bits & ~self._ignored | OTHER_PERSON * text.is_about_relative

    def _passages(
        self, text: Text, mentions: list[Mention], coded: Iterable[Meaning]
    ) -> tuple[dict[int, list[Meaning]], list[Passage]]:
        """The codes that each mention helps to state, by its start, and the passages."""
        stated: dict[int, list[Meaning]] = defaultdict(list)
        wanted = [(meaning, own) for meaning in coded if (own := self._wordings(meaning))]
        finder = Passages(text.text if wanted else "")
        holders = {offset: one for one in mentions for offset in range(one.start, one.end)} if wanted else {}
        found: list[tuple[Meaning, tuple[Span, ...]]] = []
        for meaning, spans in ((meaning, spans) for meaning, own in wanted for spans in finder.stating(own)):
            touched = {holders.get(start) for start, _ in spans}
            for mention in filter(None, touched):
                stated[mention.start].append(meaning)
            # Part of a longer term may be another thing, as in "portal hypertension". The verify step decides.
            whole = touched.pop()
            if touched or not whole or len(content_words(text.text[whole.start : whole.end])) <= len(spans):
                found.append((meaning, spans))
        loose = sorted({span for _, spans in found for span in spans if span[0] not in holders})
        holders |= {one.start: one for one in (self._extractor.extract(text.text, loose) if loose else ())}
        passages = []
        for meaning, spans in found:
            parts = [holders[start] for start, _ in spans]
            modifiers = self._modifiers(reduce(or_, (one.modifiers for one in parts)), text)
            words = " ".join(text.text[spans[0][0] : spans[-1][1]].lower().split())
            own = replace(meaning, code=f"text|{words}", concept=Concept(names=(words,)), modifiers=modifiers)
            passages.append(Passage(meaning, Point("text", own, text, _sentence(parts[0], text.text))))
        return stated, passages

    def _wordings_of(self, meaning: Meaning) -> tuple[Wording, ...]:
        if meaning.terms not in _SEARCHED or not meaning.concept.names:
            return ()
        name, *others = map(without_modifier, meaning.concept.names)
        others += (without_modifier(one) for each in self._vocabularies for one in names_in(each, name, meaning.codes))
        is_icd = any(code.startswith("icd10|") for code in meaning.codes)
        return wordings(" ".join((name, *meaning.concept.qualifiers)), others, is_icd)

    def _coded_meaning(self, concept: Concept, domain: str, terms: str, value: str, is_about_relative: bool) -> Meaning:
        known = [sense for code in concept.codes for one in self._vocabularies for sense in one.coded(code)[:1]]
        if not known and not concept.names:  # an ICD code with a seventh character, such as S52.501A
            shorter = (code[:-cut] for code in concept.codes if code.startswith("icd10|") for cut in range(1, 5))
            known = [sense for code in shorter for one in self._vocabularies for sense in one.coded(code)][:1]
        names = concept.names if value and concept.names else (*concept.names, *(n for one in known for n in one.names))
        named = replace(concept, names=tuple(dict.fromkeys(names)))
        modifiers = OTHER_PERSON * is_about_relative
        for bit, pattern in _MODIFIED_NAMES.items():
            modifiers |= bit * bool(pattern.match(named.name))
        if is_about_relative and modifiers and not _MODIFIED_NAMES[OTHER_PERSON].match(named.name):
            named = replace(named, names=tuple(f"Family history of {name}" for name in named.names))
        codes = frozenset(() if is_about_relative else map(code_key, concept.codes))
        modifiers = 0 if self._is_plain else modifiers & ~self._ignored
        return Meaning((concept.codes or (concept.text_code,))[0], named, codes, domain, terms, value, "", modifiers)

    def _written_meaning(self, sense: Sense, written: str, side: str | None, modifiers: int) -> Meaning:
        named = (other for one in self._vocabularies for name in (written, sense.name) for other in one.named(name))
        alike = (other for other in named if other.domain == sense.domain)
        codes = frozenset(code_key(code_of(one.system, one.code)) for one in (sense, *alike))
        concept = Concept((), sense.names, (side,) if side else ())
        terms = "immunization" if "vaccin" in sense.name.lower() else RULES["terms"][sense.domain]
        return Meaning(sense.id, concept, codes, sense.domain, terms, "", written, modifiers)


def without_modifier(name: str) -> str:
    """ "Asthma" for "Family history of asthma"."""
    for pattern in _MODIFIED_NAMES.values():
        name = name[match.end() :] if (match := pattern.match(name)) else name
    return name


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
