"""Reads medspaCy's ConText rule files, with spaCy's token patterns as regular expressions over the text."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from fhirqa.errors import DataError
from fhirqa.files.schemas import conforming
from fhirqa.normalizer.vocabulary.compiled import Domain
from fhirqa.notes.rules import EVERY_STATE, HISTORICAL, HYPOTHETICAL, NEGATED, OTHER_PERSON, Direction, Rule, openings
from fhirqa.records.fhir.files import read_json

_CATEGORIES = {
    "NEGATED_EXISTENCE": NEGATED,
    "HISTORICAL": HISTORICAL,
    "HYPOTHETICAL": HYPOTHETICAL,
    "POSSIBLE_EXISTENCE": HYPOTHETICAL,
    "FAMILY": OTHER_PERSON,
}
_DIRECTIONS: dict[str, Direction] = {"FORWARD": "forward", "BACKWARD": "backward", "BIDIRECTIONAL": "both"}
_TOKEN = r"(?:\w+|[^\w\s])"
_FLAGS = {
    "IS_DIGIT": r"\d+",
    "LIKE_NUM": r"\d+(?:[.,/]\d+)*",
    "IS_ALPHA": r"[^\W\d_]+",
    "IS_PUNCT": r"[^\w\s]",
    "IS_SPACE": r"(?<=\s)",
}
_REPEATS = re.compile(r"[?*+]|\{\d*,?\d*\}")
_ANY_NUMBER = {"*": "{0,20}", "+": "{1,20}"}  # unbounded, a wildcard would run through the note


class _Item(BaseModel):
    """One of "context_rules"."""

    category: str
    literal: str | None = None
    pattern: list[dict[str, Any]] | str | None = None
    direction: str | None = None
    allowed_types: list[str] | None = None
    excluded_types: list[str] | None = None
    terminated_by: list[str] | None = None
    max_scope: int | None = None
    max_targets: int | None = None


def read_medspacy_rules(path: Path) -> list[Rule]:
    documents = [document for _, document in read_json(path)]
    listed = documents[0].get("context_rules") if len(documents) == 1 and isinstance(documents[0], dict) else None
    if not isinstance(listed, list) or not listed:
        raise DataError(f'{path}: not a medspaCy rule file, which is one object with a list "context_rules"')
    rules = []
    for number, item in enumerate(listed, 1):
        place = f"{path}, rule {number}"
        try:
            rules.append(_rule(conforming(_Item, item, place)))
        except (ValueError, TypeError, re.error) as error:
            raise DataError(f"{place}: {error}") from None
    return rules


def _rule(item: _Item) -> Rule:
    cue, direction = _cue(item), (item.direction or "BIDIRECTIONAL").upper()
    if direction == "PSEUDO":
        return cue
    if direction == "TERMINATE":
        return replace(cue, ends=EVERY_STATE)  # in medspaCy it ends every category
    if direction not in _DIRECTIONS:
        raise ValueError(f"the direction {direction!r} is none of {', '.join(_DIRECTIONS)}, TERMINATE, PSEUDO")
    return replace(
        cue,
        sets=_bit(item.category.upper()),
        direction=_DIRECTIONS[direction],
        spares=_spared(item),
        ended_by=sum({_bit(one.upper()) for one in item.terminated_by or ()}),
        words=item.max_scope or cue.words,
        targets=item.max_targets or cue.targets,
    )


def _cue(item: _Item) -> Rule:
    """A rule that matches the item's words, and does nothing yet."""
    pattern = item.pattern or [{"LOWER": word} for word in re.findall(_TOKEN, item.literal or "")]
    if not pattern:
        raise ValueError("its literal is missing or empty")
    rule = Rule(pattern, frozenset()) if isinstance(pattern, str) else _from_tokens(pattern)
    re.compile(rule.source)  # a bad pattern shows now, and not at the first note that needs it
    return rule


def _spared(item: _Item) -> frozenset[str]:
    allowed, excluded = ({one.lower() for one in types or ()} for types in (item.allowed_types, item.excluded_types))
    if unknown := (allowed | excluded) - set(Domain):
        raise ValueError(f"the type {min(unknown)!r} is none of the domains: {', '.join(Domain)}")
    return frozenset(set(Domain) - allowed if allowed else excluded)


def _bit(category: str) -> int:
    if category not in _CATEGORIES:
        raise ValueError(f"the category {category!r} is none of {', '.join(_CATEGORIES)}")
    return _CATEGORIES[category]


def _from_tokens(pattern: list[dict[str, Any]]) -> Rule:
    source, starts, may_start_here = "", list[str](), True
    for token in pattern:
        token = {key.upper(): value for key, value in token.items()}
        repeat = token.pop("OP", "")
        tests = [_test(key, value) for key, value in token.items()] or [(_TOKEN, [""])]
        own, words = "".join(f"(?={test})" for test, _ in tests[1:]) + tests[0][0], tests[0][1]
        if repeat == "!":
            own, words, repeat = f"(?!{own}){_TOKEN}", [""], ""
        elif repeat and not _REPEATS.fullmatch(repeat):
            raise ValueError(f"the operator {repeat!r} is not one of spaCy's")
        source += rf"(?:\s*{own}){_ANY_NUMBER.get(repeat, repeat)}"
        starts += words * may_start_here
        may_start_here &= repeat in ("?", "*") or repeat.startswith(("{0", "{,"))
    return Rule(rf"(?=\S)(?!(?<=\w)\w){source}", openings(starts))


def _test(key: str, value: Any) -> tuple[str, list[str]]:
    """A pattern for one whole token, and the words that it may be; [""] if they cannot be listed."""
    source, words = _TOKEN, [""]
    if key in _FLAGS:
        source = _FLAGS[key] if value else f"(?!{_FLAGS[key]}){_TOKEN}"
    elif key not in ("LOWER", "TEXT", "ORTH", "NORM"):
        raise ValueError(f"the attribute {key} is not supported; use LOWER, TEXT or one of {', '.join(_FLAGS)}")
    else:
        ((operator, operand),) = value.items() if isinstance(value, dict) else [("IN", [value])]
        if operator.upper() == "REGEX":
            # spaCy searches within the token.
            inner = re.sub(r"(?<!\\)\$", r"\\b", re.sub(r"(?<![\\\[])\^", r"\\b", str(operand)))
            source = rf"(?=\w*?(?:{inner})){_TOKEN}"
        elif operator.upper() in ("IN", "NOT_IN"):
            source, words = "|".join(map(re.escape, operand)), operand
            if operator.upper() == "NOT_IN":
                source, words = rf"(?!(?:{source})\b){_TOKEN}", [""]
        else:
            raise ValueError(f"{operator} is not supported; use IN, NOT_IN or REGEX")
    return rf"(?{'-i' if key in ('TEXT', 'ORTH') else ''}:{source})(?!(?<=\w)\w)", words
