"""Cuts a question into tokens, and tags its persons, times and measurements."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from fhirqa.normalizer.text.words import LETTERED, TOKEN, fold
from fhirqa.package_data import phrases
from fhirqa.qa.execution.measurements import find_measurements
from fhirqa.qa.execution.timeframes import RULES, find_timeframes
from fhirqa.qa.parsing.clauses import find_clauses, named_patient
from fhirqa.qa.parsing.stays import find_stays
from fhirqa.qa.parsing.tags import Tag

_PERSONS = frozenset(phrases(RULES["persons"]))
_CONTRACTED_NOT = re.compile(r"n['’]t\b", re.IGNORECASE)
_DOTTED = re.compile(r"\b(?:[a-z]\.){2,}", re.IGNORECASE)
_EITHER_SEX = re.compile(r"\b(?:(?:fe)?male|(?:wo)?man) or (?:an? )?(?:(?:fe)?male|(?:wo)?man)\b", re.IGNORECASE)
_X_RAY = re.compile(r"\bx[- ]ray(s?)\b", re.IGNORECASE)
_OF_A_TEST = re.compile(r"(?i)\s*(?:values?|levels?|labs?|tests?|results?|/|and\b|trend|[<>])")
_SYMBOL = re.compile(r"[<>=≤≥≠↑↓±]|#(?! ?\d)|(?<=\s)[&+/](?=\s)")


@dataclass(frozen=True, slots=True)
class Token:
    text: str  # in lower case
    start: int
    end: int


def tag(
    question: str, patient_names: tuple[str, ...] = (), names: Sequence[tuple[int, int]] = (), of_stays: bool = False
) -> tuple[list[Tag], list[Token]]:
    """The tags, and the tokens outside them. Nothing inside `names` is tagged, nor, if the question is `of_stays`,
    a stay that may be its subject.
    """
    measured = [
        Tag("measurement", one.start, one.end, one.operator, one.measures) for one in find_measurements(question)
    ]
    times = find_timeframes(question)
    timed = [Tag("time", start, end, "time_within", (question[start:end],)) for start, end in times]
    stays = [one for one in find_stays(question, times) if not (of_stays and one.may_be_subject)]
    tags: list[Tag] = []
    # The longer wins, and of two as long the time: "between 2015 and 2018".
    for candidate in sorted([*timed, *measured, *stays, *find_clauses(question)], key=lambda one: one.start - one.end):
        if not any(start <= candidate.start and candidate.end <= end for start, end in names) and all(
            candidate.end <= other.start or candidate.start >= other.end for other in tags
        ):
            tags.append(candidate)
    own_names = {word for name in patient_names for word in re.findall(r"[^\W\d_]{2,}", fold(name))}
    tokens: list[Token] = []
    previous = ""
    for token in _tokens(question):
        is_name = token.text.rstrip("0123456789") in own_names and question[token.start].isupper()
        if any(other.start <= token.start < other.end for other in tags):
            pass
        elif any(start <= token.start < end for start, end in names):
            tokens.append(token)
        elif (
            (token.text in _PERSONS and not (token.text == "i" and previous in LETTERED))
            or is_name
            or (token.text == "pt" and _is_the_patient(question, token))
        ):
            tags.append(Tag("person", token.start, token.end))
        else:
            tokens.append(token)
        previous = token.text
    return sorted(tags, key=lambda one: one.start), tokens


def _tokens(question: str) -> list[Token]:
    # Same length, so that offsets hold: "hasn't" must not lose its negation.
    text = _CONTRACTED_NOT.sub(" no", question)
    text = _X_RAY.sub(lambda match: f"xray{match[1]} ", text)
    text = _DOTTED.sub(lambda match: match[0].replace(".", "").ljust(len(match[0])), text)
    text = _EITHER_SEX.sub(lambda match: "sex".ljust(len(match[0])), text)
    matches = sorted((*TOKEN.finditer(text), *_SYMBOL.finditer(text)), key=lambda match: match.start())
    return [Token(fold(one[0]), one.start(), one.end() + bool(_X_RAY.match(question, one.start()))) for one in matches]


def _is_the_patient(question: str, pt: Token) -> bool:
    """Rather than the prothrombin time."""
    before, after = question[: pt.start], question[pt.end :]
    if question[pt.start : pt.end] == "PT" or named_patient(question):
        return False
    return bool(
        re.match(r"['’]s\b", after) or (re.search(r"(?i)\b(?:the|this) $", before) and not _OF_A_TEST.match(after))
    )
