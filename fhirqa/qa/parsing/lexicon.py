"""The parser's lexicon, read from data/lexicon.toml and checked against the operators."""

import re
from collections import defaultdict
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import product
from typing import Any

from fhirqa.package_data import phrases, read_toml
from fhirqa.qa.execution.operators import OPERATORS
from fhirqa.qa.execution.operators.conditions import kinds_named
from fhirqa.records.model.chart import Kind

START, END = "^", "$"
YES_OR_NO = frozenset({"yes_no", "closed", "some"})
_MARKS = {"yes_no", "closed", "loose", "open", "present", "ever", "some", "all", "onset"}
_PLACES = {"open", "leading", "unnamed", "unowned"}


@dataclass(frozen=True, slots=True)
class Cue:
    name: str
    kinds: tuple[Kind, ...]  # the likeliest first
    firm: bool
    key: bool
    within: str  # the class that it names, if any


@dataclass(frozen=True, slots=True)
class Reading:
    items: frozenset[str] = frozenset()
    needs: frozenset[str] = frozenset()  # one of these must come from another word
    unless: frozenset[str] = frozenset()  # none of these may


@dataclass
class Meaning:
    """All that one phrase can mean. With no reading it is a blocker."""

    readings: list[Reading] = field(default_factory=list)
    word_by_word: list[Reading] = field(default_factory=list)  # for when the phrase as a whole fits no form
    cue: Cue | None = None
    is_noun: bool = False
    relative: str = ""
    alone: "Meaning | None" = None  # where the question names nothing else
    is_idle: bool = False
    may_end_a_name: bool = False
    harmless: frozenset[str] = frozenset()  # the only places where it is passed over, if it has such

    @property
    def asks_yes_or_no(self) -> bool:
        return any(reading.items & YES_OR_NO for reading in self.readings)


@dataclass(frozen=True)
class Lexicon:
    meanings: dict[tuple[str, ...], Meaning]
    glue: frozenset[str]
    articles: frozenset[str]
    past_tense: frozenset[str]
    words: frozenset[str]
    shorthand: dict[str, str]
    longest: int
    merges: tuple[tuple[frozenset[str], str], ...]
    applies: dict[str, frozenset[Kind]]
    homes: dict[str, frozenset[Kind]]


def _reading(text: str) -> Reading:
    items = frozenset(item for item in text.split() if item[0] not in "?!")
    unless = frozenset(item[1:] for item in text.split() if item.startswith("!"))
    needs = frozenset(need for item in text.split() if item.startswith("?") for need in item[1:].split("|"))
    if unknown := {item for item in items | needs | unless if not item.startswith("unit:")} - _MARKS - OPERATORS.keys():
        raise ValueError(f"the lexicon's reading {text!r} names no operator or mark: {', '.join(sorted(unknown))}")
    return Reading(items, needs, unless)


def _cue(name: str, rules: dict[str, Any]) -> Cue:
    kinds = (kind for word in rules["kinds"].split() for kind in Kind if kind in kinds_named(word))
    return Cue(
        name, tuple(dict.fromkeys(kinds)), rules.get("firm", False), rules.get("key", False), rules.get("within", "")
    )


def _inflections(word: str) -> set[str]:
    """The regular ones. Those that are no words do no harm."""
    base = word.removesuffix("e")
    if re.search("[^aeiou]y$", word):
        return {word, word[:-1] + "ies", word[:-1] + "ied", word + "ing"}
    return {
        word,
        word + ("es" if word.endswith(("s", "sh", "ch")) else "s"),
        *(one + end for one in (base, word + word[-1]) for end in ("ed", "ing")),
    }


def _word_by_word(key: tuple[str, ...], meanings: dict[tuple[str, ...], Meaning]) -> list[Reading]:
    parts: list[tuple[str, ...]] = [(word,) for word in key if word not in (START, END)]
    if key[0] == START and (START, *parts[0]) in meanings:
        parts[0] = (START, *parts[0])
    if len(parts) < 2 or not all(part in meanings for part in parts):
        return []
    readings = [
        Reading(frozenset().union(*(one.items for one in choice)), frozenset().union(*(one.needs for one in choice)))
        for choice in product(*(meanings[part].readings for part in parts))
    ]
    # "Add" and "up" mean nothing, but "add up" is never passed over.
    is_operator = all(one.items & OPERATORS.keys() - {"is_current"} and not one.needs for one in meanings[key].readings)
    return [one for one in readings if one.items or not is_operator]


@cache
def lexicon() -> Lexicon:
    rules = read_toml("qa/data/lexicon.toml")
    articles = frozenset(phrases(rules["articles"]))
    meanings: dict[tuple[str, ...], Meaning] = defaultdict(Meaning)

    def entries(listing: str) -> list[Meaning]:
        keys = (tuple(phrase.replace(START, f"{START} ").split()) for phrase in phrases(listing))
        return [meanings[key] for key in keys]

    for text, listing in rules["readings"].items():
        for meaning in entries(listing):
            meaning.readings.append(_reading(text))
    for meaning in entries(rules["fillers"]) + entries(rules["glue"]):
        meaning.readings.append(Reading())
    entries(rules["blockers"])
    cues = {name: _cue(name, cue) for name, cue in rules["cues"].items()}
    for name, cue in rules["cues"].items():
        for field_name in ("words", "nouns"):
            for meaning in entries(cue.get(field_name, "")):
                meaning.cue, meaning.is_noun = cues[name], field_name == "nouns"
                meaning.readings.append(Reading())
        for meaning in entries(cue.get("also", "")):
            meaning.cue, meaning.is_noun = cues[name], bool(cues[name].within)
        for meaning in entries(cue.get("alone", "")):
            asks = [Reading(frozenset({"open"}) if "reason" in one.items else one.items) for one in meaning.readings]
            meaning.alone = Meaning(asks, cue=cues[name], is_noun=True)
    for mark, listing in rules["cue_marks"].items():
        for meaning in entries(listing):
            meaning.readings = [replace(reading, items=reading.items | {mark}) for reading in meaning.readings]
    for relative in rules["relatives"]:
        for meaning in entries(f"{relative}, {rules['relative_names'].get(relative, '')}"):
            meaning.cue, meaning.relative, meaning.readings = cues["family"], relative, [Reading()]
    for name in ("idle_words", "idle_nouns"):
        for form in (form for word in phrases(rules[name]) for form in _inflections(word)):
            meanings.setdefault((form,), Meaning([Reading()], is_idle=True, may_end_a_name=name == "idle_nouns"))
    for places, listing in rules["harmless"].items():
        kinds = kinds_named(" ".join(set(places.split()) - _PLACES))
        for meaning in entries(listing):
            meaning.harmless = frozenset(_PLACES.intersection(places.split()) | kinds)
    for meaning in meanings.values():
        meaning.readings = list(dict.fromkeys(meaning.readings))
    for key, meaning in meanings.items():
        meaning.word_by_word = _word_by_word(key, meanings) if meaning.readings else []
    return Lexicon(
        meanings=dict(meanings),
        glue=frozenset(phrases(rules["glue"])),
        articles=articles,
        past_tense=frozenset(phrases(rules["past_tense"])),
        words=articles.union(*meanings) - {START, END},
        shorthand=rules["shorthand"],
        longest=max(map(len, meanings)),
        merges=tuple((frozenset(both.split()), one) for both, one in rules["merges"].items()),
        applies={name: kinds_named(kinds) for names, kinds in rules["applies"].items() for name in names.split()},
        homes={file: kinds_named(kinds) for file, kinds in rules["homes"].items()},
    )
