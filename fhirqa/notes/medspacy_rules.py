"""Reads medspaCy's ConText rule files, with spaCy's token patterns as regular expressions over the text."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from fhirqa.errors import DataError
from fhirqa.normalizer.vocabulary.compiled import Domain
from fhirqa.notes.rules import EVERY_STATE, HISTORICAL, HYPOTHETICAL, NEGATED, OTHER_PERSON, Rule, openings
from fhirqa.records.fhir.files import read_json

_CATEGORIES = {
    "NEGATED_EXISTENCE": NEGATED,
    "HISTORICAL": HISTORICAL,
    "HYPOTHETICAL": HYPOTHETICAL,
    "POSSIBLE_EXISTENCE": HYPOTHETICAL,
    "FAMILY": OTHER_PERSON,
}
_DIRECTIONS = {"FORWARD": "forward", "BACKWARD": "backward", "BIDIRECTIONAL": "both"}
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


def read_medspacy_rules(path: Path) -> list[Rule]:
    documents = [document for _, document in read_json(path)]
    listed = documents[0].get("context_rules") if len(documents) == 1 and isinstance(documents[0], dict) else None
    if not isinstance(listed, list) or not listed:
        raise DataError(f'{path}: not a medspaCy rule file, which is one object with a list "context_rules"')
    rules: list[Rule] = []
    for number, item in enumerate(listed, 1):
        try:
            rules += _rules(item)
        except KeyError as error:
            raise DataError(f"{path}, rule {number}: it has no {error}") from None
        except (ValueError, TypeError, AttributeError, re.error) as error:
            raise DataError(f"{path}, rule {number}: {error}") from None
    return rules


def _rules(item: dict[str, Any]) -> Iterator[Rule]:
    pattern = item.get("pattern") or [{"LOWER": word} for word in re.findall(_TOKEN, item["literal"])]
    if not pattern:
        raise ValueError("its literal is empty")
    rule = Rule(pattern, frozenset()) if isinstance(pattern, str) else _from_tokens(pattern)
    re.compile(rule.source)  # a bad pattern shows now, and not at the first note that needs it
    category, direction = item["category"].upper(), (item.get("direction") or "BIDIRECTIONAL").upper()
    if direction == "PSEUDO":
        yield rule
    elif direction == "TERMINATE":
        yield replace(rule, ends=EVERY_STATE)  # in medspaCy it ends every category
    elif direction not in _DIRECTIONS:
        raise ValueError(f"the direction {direction!r} is none of {', '.join(_DIRECTIONS)}, TERMINATE, PSEUDO")
    else:
        bit = _bit(category)
        allowed, excluded = ({one.lower() for one in item.get(f"{key}_types") or ()} for key in ("allowed", "excluded"))
        if unknown := (allowed | excluded) - set(Domain):
            raise ValueError(f"the type {min(unknown)!r} is none of the domains: {', '.join(Domain)}")
        limits = {
            own: int(item[key]) for own, key in (("words", "max_scope"), ("targets", "max_targets")) if item.get(key)
        }
        spares = frozenset(set(Domain) - allowed if allowed else excluded)
        ended_by = sum({_bit(one.upper()) for one in item.get("terminated_by") or ()})
        effect: dict[str, Any] = {"direction": _DIRECTIONS[direction], **limits}
        yield replace(rule, sets=bit, spares=spares, ended_by=ended_by, **effect)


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
