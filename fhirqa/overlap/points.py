"""The paper's data points: a coded event, or a concept that a note mentions."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Literal, NamedTuple

from fhirqa.normalizer.default_vocabulary import as_written
from fhirqa.normalizer.vocabulary import Domain, Sense, Vocabulary, code_key
from fhirqa.normalizer.wordforms import word_numbers
from fhirqa.overlap.extraction import Extractor, Mention
from fhirqa.overlap.histories import RULES, Fact, History, Text
from fhirqa.overlap.rules import HISTORICAL, MODIFIERS, OTHER_PERSON
from fhirqa.records.concept import Concept, code_of

Side = Literal["coded", "text"]

_MODIFIED_NAMES = {MODIFIERS[name]: re.compile(pattern) for name, pattern in RULES["modified_names"].items()}
_SIDE = re.compile(r"(?i)\b(left|right|bilateral)\b")
_SIDE_BEFORE = re.compile(r"(?i)\b(left|right|bilateral)[ -](?:(?!and |or |with )[a-z]+ )?$")
_SIDE_AFTER = re.compile(r"(?i) (?:of|on|in) (?:the |his |her )?(left|right)\b")
_NEARBY = 60  # characters on each side of a mention that may complete it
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
    nearby: frozenset[int] = frozenset()  # the words around a mention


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
        self._written = lru_cache(1 << 15)(self._written_meaning)

    def coded(self, history: History) -> list[Point]:
        return [
            Point("coded", self._coded(one.concept, one.domain, one.terms, one.value, one.is_about_relative), one)
            for one in history.facts
        ]

    def written(self, text: Text) -> list[Point]:
        """Each concept once for each side of the body and set of modifiers that it has in the note."""
        points: dict[tuple[str, tuple[str, ...], int], Point] = {}
        for mention in self._extractor.extract(text.text):
            assert mention.sense
            modifiers = mention.modifiers & ~self._ignored | OTHER_PERSON * text.is_about_relative
            before, own, after = _around(mention, text.text, _NEARBY)
            side = _SIDE.search(own) or _SIDE_BEFORE.search(before) or _SIDE_AFTER.match(after)
            meaning = self._written(mention.sense, " ".join(own.split()), side and side[1].lower(), modifiers)
            key = meaning.code, meaning.concept.qualifiers, modifiers
            nearby = word_numbers(before + own + after)
            if key in points:
                points[key] = points[key]._replace(nearby=points[key].nearby | nearby)
            else:
                sentence = " ".join("".join(_around(mention, text.text, _LONGEST_EXAMPLE)).split())
                points[key] = Point("text", meaning, text, sentence, nearby)
        # "Wrist fracture" adds nothing to "left wrist fracture".
        sided = {(code, modifiers) for code, side, modifiers in points if side}
        return [point for (code, side, modifiers), point in points.items() if side or (code, modifiers) not in sided]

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
        alike = (other for one in self._vocabularies for other in one.named(written) if other.domain == sense.domain)
        codes = frozenset(code_key(code_of(one.system, one.code)) for one in (sense, *alike))
        concept = Concept((), sense.names, (side,) if side else ())
        terms = "immunization" if "vaccin" in sense.name.lower() else RULES["terms"][sense.domain]
        return Meaning(sense.id, concept, codes, sense.domain, terms, "", written, modifiers)


def without_modifier(name: str) -> str:
    """ "Asthma" for "Family history of asthma"."""
    for pattern in _MODIFIED_NAMES.values():
        name = name[match.end() :] if (match := pattern.match(name)) else name
    return name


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
