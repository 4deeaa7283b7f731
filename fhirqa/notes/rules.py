"""ConText rules: the cues that modify a mention, and how far they reach. Ours are in data/context.*.toml."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any, Literal

from fhirqa.normalizer.text.wordforms import WORD
from fhirqa.normalizer.text.words import fold
from fhirqa.package_data import phrases, read_toml

LANGUAGES = ("en", "nl")
MODIFIERS = {"negated": 1, "historical": 2, "hypothetical": 4, "other_person": 8, "allergen": 16}
NEGATED, HISTORICAL, HYPOTHETICAL, OTHER_PERSON, ALLERGEN = MODIFIERS.values()
EVERY_MODIFIER = sum(MODIFIERS.values())
PAST_IF_NEGATED = 32  # of a section that covers a lifetime, where "no" means "never"
Direction = Literal["forward", "backward", "both"]

_GAP = r"[\s\-/'’.]{1,8}"


@dataclass(frozen=True)
class Rule:
    """A rule that does nothing is a pseudo-cue: being the longer match, it hides a cue."""

    source: str  # a regular expression
    openings: frozenset[tuple[str, str]]  # its first two words, where "" is any. Empty: it may start anywhere
    sets: int = 0
    direction: Direction = "forward"
    ends: int = 0  # the modifiers whose cues do not reach past it
    clears: int = 0  # the modifiers that it takes off, even a section's
    ended_by: int = 0  # the modifiers whose cues it does not reach past
    words: int = 1 << 30  # how many words away a mention may start
    targets: int = 1 << 30  # how many mentions it reaches
    stops_at_comma: bool = False
    spares: frozenset[str] = frozenset()  # domains
    after: re.Pattern[str] | None = None  # what the gap before it must hold
    is_symbol: bool = False  # it is sought only in gaps with check boxes and signs

    @cached_property
    def pattern(self) -> re.Pattern[str]:
        return re.compile(self.source, re.IGNORECASE)


@dataclass(frozen=True)
class RuleSet:
    rules: Sequence[Rule]
    sections: dict[str, int] = field(default_factory=dict)  # headings, with the modifiers of what is under them
    continuing: frozenset[str] = frozenset()  # a line that ends in one of these goes on
    announcing: frozenset[str] = frozenset()  # a cue reaches past a colon that follows one of these
    answers: frozenset[str] = frozenset()  # alone on the line under a form's question, they belong to it
    abbreviations: frozenset[str] = frozenset()  # a full stop after one of these ends no sentence
    markers: frozenset[str] = frozenset()  # words that give the language away
    habits: frozenset[str] = frozenset()  # where one of these is denied, "no" means "never"


def agree(modifiers: int, others: int) -> bool:
    """Whether both affirm a thing of the same person, or neither does; now or in the past."""
    return modifiers | HISTORICAL == others | HISTORICAL


def openings(firsts: Iterable[str], seconds: Iterable[str] = ("",)) -> frozenset[tuple[str, str]]:
    """The first two words of any of some phrases and any that follows. Empty if a phrase starts with no word."""
    if not all(map(WORD.match, firsts := list(firsts))):
        return frozenset()
    following = [start[0] if (start := WORD.match(fold(one))) else "" for one in seconds]
    starts = [WORD.findall(fold(first)) for first in firsts]
    return frozenset((words[0], second) for words in starts for second in words[1:2] or following)


def _bits(listing: str) -> int:
    named = MODIFIERS | {"all": EVERY_MODIFIER, "historical_if_negated": PAST_IF_NEGATED}
    return sum(named[name] for name in phrases(listing))


@cache
def own_rules(language: str) -> RuleSet:
    table = read_toml(f"notes/data/context.{language}.toml")
    shared = read_toml("notes/data/context.toml")
    groups = [*table["rules"], *shared["rules"]]
    return RuleSet(
        [rule for group in groups for rule in _rules(group, table["classes"], shared["positions"])],
        {heading: _bits(names) for names, listing in table["sections"].items() for heading in phrases(listing)},
        *(
            frozenset(phrases(table.get(name, "")))
            for name in ("continuing", "announcing", "answers", "abbreviations", "markers", "habits")
        ),
    )


def _rules(group: dict[str, Any], classes: dict[str, str], positions: dict[str, Any]) -> Iterable[Rule]:
    position = positions[group["position"]] if "position" in group else {}
    effect: dict[str, Any] = {name: _bits(group.get(name, "")) for name in ("sets", "ends", "clears")}
    effect |= {name: group[name] for name in ("direction", "words", "targets", "stops_at_comma") if name in group}
    effect["spares"] = frozenset(phrases(group.get("spares", "")))
    effect["after"] = re.compile(position["after"]) if "after" in position else None
    for source in group.get("symbols", ()):
        yield Rule(source, frozenset(), is_symbol=True, **effect)
    for cue in phrases(group.get("cues", "")):
        steps = [(_alternatives(step.removesuffix("?"), classes), step.endswith("?")) for step in cue.split()]
        sources = [f"(?:{'|'.join(map(_source, sorted(words, key=len, reverse=True)))})\\b" for words, _ in steps]
        rest = (
            f"(?:{_GAP}{one}){'?' * is_optional}" for one, (_, is_optional) in zip(sources[1:], steps[1:], strict=True)
        )
        pattern = sources[0] + "".join(rest) + position.get("before", "")
        needed = next((at for at, (_, is_optional) in enumerate(steps) if at and not is_optional), len(steps))
        seconds = [word for words, _ in (*steps, ([""], False))[1 : needed + 1] for word in words]
        yield Rule(pattern, openings(steps[0][0], seconds), **effect)


def _alternatives(step: str, classes: dict[str, str]) -> list[str]:
    return [word for one in step.split("|") for word in (phrases(classes[one[1:]]) if one[0] == "$" else [one])]


@cache
def _source(word: str) -> str:
    return {"*": r"\w+", "#": r"\d+", "####": r"(?:19|20)\d\d"}.get(word) or _GAP.join(
        map(re.escape, re.split(r"[ /'.\-]", word))
    )
