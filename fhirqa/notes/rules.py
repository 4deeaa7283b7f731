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
# Further states that cues and sections give, which context.toml explains. A mention shows only what they come to.
_STATES = {"historical_if_negated": 32, "planned": 64, "under_plan": 128, "conditional": 256}
_STATES |= {"vaccine": 512, "taken": 1024}
PAST_IF_NEGATED, PLANNED, UNDER_PLAN, CONDITIONAL, VACCINE, TAKEN = _STATES.values()
EVERY_STATE = EVERY_MODIFIER + sum(_STATES.values())
SHARED = read_toml("notes/data/context.toml")
Direction = Literal["forward", "backward", "both"]

NUMBER = "#"  # as a cue's second word, any number
_GAP = r"[\s\-/'’.]{1,8}"
_KINDS_SHIFT = EVERY_STATE.bit_length()
_WILDCARDS = {"*": r"\w+", "#": r"\d+", "####": r"(?:19|20)\d\d"}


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
    is_for_lists: bool = False  # only other mentions and "and" may stand between it and a mention
    spares: frozenset[str] = frozenset()  # kinds of mention, unless the span was given
    only: frozenset[str] = frozenset()  # kinds of mention. For the others it is not there
    after: re.Pattern[str] | None = None  # what the gap before it must hold
    is_symbol: bool = False  # it is sought only in gaps with check boxes and signs

    @cached_property
    def pattern(self) -> re.Pattern[str]:
        return re.compile(self.source, re.IGNORECASE)

    @cached_property
    def concerns(self) -> int:
        """The states that it has to do with. A rule for some kinds only has bits of its own for the modifiers."""
        states = self.sets | self.ends | self.clears or EVERY_STATE
        return states & ~EVERY_MODIFIER | (states & EVERY_MODIFIER) << _KINDS_SHIFT if self.only else states

    @cached_property
    def hides(self) -> int:
        """A cue inside this one is lost if it concerns one of these. "And takes" must leave "takes" its effect."""
        if not self.sets:
            return 0 if self.ends or self.clears else -1
        is_general = self.sets & EVERY_MODIFIER and not self.only
        return self.concerns | EVERY_MODIFIER | EVERY_MODIFIER << _KINDS_SHIFT if is_general else self.concerns


@dataclass(frozen=True)
class RuleSet:
    rules: Sequence[Rule]
    sections: dict[str, int] = field(default_factory=dict)  # headings, with the modifiers of what is under them
    relatives: dict[str, str] = field(default_factory=dict)  # each word for one, with the usual word
    continuing: frozenset[str] = frozenset()  # a line that ends in one of these goes on
    announcing: frozenset[str] = frozenset()  # a cue reaches past a colon that follows one of these
    answers: frozenset[str] = frozenset()  # alone on the line under a form's question, they belong to it
    abbreviations: frozenset[str] = frozenset()  # a full stop after one of these ends no sentence
    markers: frozenset[str] = frozenset()  # words that give the language away
    no_allergies: frozenset[str] = frozenset()  # a sentence that ends in one of these closes a list of allergens
    lineages: frozenset[str] = frozenset()  # "maternal", before a relative
    afterthought: re.Pattern[str] | None = None  # a sentence that starts so is part of the one before


def agree(modifiers: int, others: int) -> bool:
    """Whether both affirm a thing of the same person, or neither does; now or in the past."""
    return modifiers | HISTORICAL == others | HISTORICAL


def openings(firsts: Iterable[str], seconds: Iterable[str] = ("",)) -> frozenset[tuple[str, str]]:
    """The first two words of any of some phrases and any that follows. Empty if a phrase starts with no word."""
    if not all(map(WORD.match, firsts := list(firsts))):
        return frozenset()
    following = [start[0] if (start := WORD.match(fold(one))) else NUMBER * (one[:1] == NUMBER) for one in seconds]
    starts = [WORD.findall(fold(first)) for first in firsts]
    return frozenset((words[0], second) for words in starts for second in words[1:2] or following)


def bits_of(listing: str) -> int:
    named = MODIFIERS | _STATES | {"all": EVERY_STATE}
    return sum(named[name] for name in phrases(listing))


@cache
def own_rules(language: str) -> RuleSet:
    table = read_toml(f"notes/data/context.{language}.toml")
    lists = ("continuing", "announcing", "answers", "abbreviations", "markers", "no_allergies", "lineages")
    relatives = {word: name for name, words in table["relatives"].items() for word in (name, *phrases(words))}
    classes = table["classes"] | {"relative": ", ".join(relatives)}
    return RuleSet(
        [rule for group in (*table["rules"], *SHARED["rules"]) for rule in _rules(group, classes)],
        {heading: bits_of(names) for names, listing in table["sections"].items() for heading in phrases(listing)},
        relatives,
        afterthought=re.compile(table["afterthought"]) if "afterthought" in table else None,
        **{name: frozenset(phrases(table.get(name, ""))) for name in lists},
    )


def _rules(group: dict[str, Any], classes: dict[str, str]) -> Iterable[Rule]:
    position = SHARED["positions"][group["position"]] if "position" in group else {}
    plain = ("direction", "words", "targets", "stops_at_comma", "is_for_lists")
    effect: dict[str, Any] = {name: group[name] for name in plain if name in group}
    effect |= {name: bits_of(group.get(name, "")) for name in ("sets", "ends", "clears")}
    effect |= {name: frozenset(phrases(group.get(name, ""))) for name in ("spares", "only")}
    effect["after"] = re.compile(position["after"]) if "after" in position else None
    following = position.get("before", "") + (
        f"(?!{group['unless']})".replace(" ", r"\s+") if "unless" in group else ""
    )
    for source in group.get("symbols", ()):
        yield Rule(source, frozenset(), is_symbol=True, **effect)
    for cue in phrases(group.get("cues", "")):
        steps = [(_alternatives(step.removesuffix("?"), classes), step.endswith("?")) for step in cue.split()]
        sources = [f"(?:{'|'.join(map(_source, sorted(words, key=len, reverse=True)))})\\b" for words, _ in steps]
        rest = (
            f"(?:{_GAP}{one}){'?' * is_optional}" for one, (_, is_optional) in zip(sources[1:], steps[1:], strict=True)
        )
        pattern = sources[0] + "".join(rest) + following
        needed = next((at for at, (_, is_optional) in enumerate(steps) if at and not is_optional), len(steps))
        seconds = [word for words, _ in (*steps, ([""], False))[1 : needed + 1] for word in words]
        yield Rule(pattern, openings(steps[0][0], seconds), **effect)


def _alternatives(step: str, classes: dict[str, str]) -> list[str]:
    return [word for one in step.split("|") for word in (phrases(classes[one[1:]]) if one[0] == "$" else [one])]


@cache
def _source(word: str) -> str:
    return _WILDCARDS.get(word) or _GAP.join(map(re.escape, re.split(r"[ /'.\-]", word)))
