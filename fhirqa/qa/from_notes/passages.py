"""A sentence that names the thing, and what it says of it."""

import re
from bisect import bisect_right
from collections.abc import Hashable
from dataclasses import dataclass
from enum import StrEnum
from functools import cache, lru_cache
from string import Template
from typing import Any

from fhirqa.notes.rules import HISTORICAL, MODIFIERS, OTHER_PERSON, PLANNED
from fhirqa.package_data import phrases, read_toml
from fhirqa.qa.execution.derived import Quotation
from fhirqa.qa.from_notes.index import NoteIndex
from fhirqa.qa.from_notes.lexicon import Category
from fhirqa.qa.from_notes.matching import Finder, Hit
from fhirqa.qa.from_notes.sought import Sought
from fhirqa.records.model.chart import IN_A_NOTE, Event, Kind, Note
from fhirqa.records.model.concept import Concept

_STANCES = read_toml("qa/data/notes/stances.toml")
_CONTEXT = 250  # characters on each side of the thing that the rules see
_QUOTED = 110  # and that are quoted
_UNMARKED = str.maketrans("<>#", "   ")
_MODIFIERS = MODIFIERS | {"planned": PLANNED}
SOME_RELATIVE = "relative"
_A_NOTE = Concept(names=("Note",))


class Stance(StrEnum):
    FIRM = "firm"  # a word says that it is so
    PLAIN = "plain"  # nothing says otherwise
    STARTING = "starting"  # a drug that is prescribed there and then
    OVER = "over"
    DENIED = "denied"
    SUSPECTED = "suspected"
    PLANNED = "planned"
    CONDITIONAL = "conditional"
    ALLERGEN = "allergen"
    NAMED = "named"
    OTHER = "other"  # the same words in another sense


@dataclass(frozen=True, slots=True)
class Passage:
    note: Note
    hit: Hit
    stance: Stance
    relatives: frozenset[str]  # none if it is the patient's own
    marked: str  # "heading # before <the thing> after"

    @property
    def is_historical(self) -> bool:
        return bool(self.hit.setting.modifiers & HISTORICAL)

    def fits(self, name: str) -> bool:
        return bool(pattern(name).search(self.marked))

    @property
    def name(self) -> str:
        return " ".join(self.note.text[self.hit.start : self.hit.end].split())

    @property
    def thing(self) -> str:
        """The same for all the names of one thing, of one person."""
        return " ".join(((self.hit.kind or self.name).lower(), *sorted(self.relatives)))

    @property
    def denies_all(self) -> bool:
        """As "NKDA" does."""
        return self.stance is Stance.DENIED and not self.hit.kind and self.fits("of_all_allergies")

    @property
    def written(self) -> str | None:
        return self.note.time.text if self.note.time else None

    @property
    def record(self) -> Event:
        """As evidence."""
        note = self.note
        return Quotation(
            note.reference,
            Kind.REPORT,
            _A_NOTE,
            time=note.time,
            value=self.quote,
            flags=frozenset({IN_A_NOTE}),
            text=note.text,
            sentence=self.hit.sentence,
            words=(self.hit.start, self.hit.end),
        )

    @property
    def quote(self) -> str:
        """The sentence, or as much of a long one as is near the thing."""
        text, (first, last) = self.note.text, self.hit.sentence
        start = text.find(" ", self.hit.start - _QUOTED) + 1 if self.hit.start - first > 2 * _QUOTED else first
        end = text.rfind(" ", 0, self.hit.end + _QUOTED) if last - self.hit.end > 2 * _QUOTED else last
        start, end = min(start, self.hit.start), max(end, self.hit.end)
        end += text.count("(", start, end) > text.count(")", start, end) and text[end : end + 1] == ")"
        return "... " * (start > first) + " ".join(text[start:end].split()) + " ..." * (end < last)


@cache
def _compiled(source: str) -> re.Pattern[str]:
    return re.compile(Template(source).safe_substitute(_STANCES["macros"]))


def pattern(name: str) -> re.Pattern[str]:
    return _compiled(_STANCES["patterns"][name])


def passages_in(
    note: Note, sought: Sought, index: NoteIndex, with_echoes: bool = False, seen: set[Hashable] | None = None
) -> list[Passage]:
    """In the order of the text. There are none if it only repeats a note that is `seen`, and else it joins them."""
    if not sought.may_be_in(index.keys(note)):
        return []
    finder, found = Finder(note, sought, index), []
    if seen is not None:
        if (relevant := (finder.relevant, note.is_about_relative)) in seen:
            return []
        seen.add(relevant)
    for hit in finder.hits():
        if with_echoes or not index.extracted(note).is_echo(hit.start, hit.end):
            marked, (modifiers, named) = _marked(note.text, hit), hit.setting
            is_anothers = modifiers & OTHER_PERSON or note.is_about_relative
            relatives = frozenset(named or [SOME_RELATIVE]) if is_anothers else frozenset()
            found.append(Passage(note, hit, _stance(marked, modifiers, sought.category), relatives, marked))
    return [one for one in found if one.stance is not Stance.OTHER]


@lru_cache(maxsize=64)
def _headings(text: str) -> tuple[list[int], list[str]]:
    found = list(pattern("heading").finditer(text))
    return [one.end() for one in found], ["", *(one[1] for one in found)]


@lru_cache(maxsize=64)
def _choices(text: str) -> list[range]:
    return [range(*one.span(1)) for one in pattern("choices").finditer(text)]


def _marked(text: str, hit: Hit) -> str:
    ends, headings = _headings(text)
    before = text[max(hit.sentence[0], hit.start - _CONTEXT) : hit.start]
    if any(hit.start in one for one in _choices(text)):
        before = f"option: {before}"
    parts = (
        headings[bisect_right(ends, hit.start)],
        before,
        text[hit.start : hit.end],
        text[hit.end : min(hit.sentence[1], hit.end + _CONTEXT)],
    )
    return " ".join("{} # {}<{}>{}".format(*(one.translate(_UNMARKED) for one in parts)).lower().split())


@cache
def _rules_of(category: Category) -> list[dict[str, Any]]:
    def applies(rule: dict[str, Any]) -> bool:
        named = phrases(rule.get("of", category))
        as_unknown = Category.FINDING in named or (Category.PROCEDURE in named and rule["stance"] != Stance.FIRM)
        return category in named or (category is Category.UNKNOWN and as_unknown)

    return list(filter(applies, _STANCES["rules"]))


@lru_cache(maxsize=4096)
def _stance(marked: str, modifiers: int, category: Category) -> Stance:
    return next((Stance(one["stance"]) for one in _rules_of(category) if _fits(one, marked, modifiers)), Stance.PLAIN)


def _fits(rule: dict[str, Any], marked: str, modifiers: int) -> bool:
    if "modifier" in rule:
        fits = bool(modifiers & _MODIFIERS[rule["modifier"]])
    elif "without_modifier" in rule:
        fits = not modifiers & _MODIFIERS[rule["without_modifier"]]
    else:
        fits = any(_compiled(one).search(marked) for one in rule["patterns"])
    return fits and not ("unless" in rule and _compiled(rule["unless"]).search(marked))
