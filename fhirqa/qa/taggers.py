"""Cuts a question into tokens, and tags its persons, times and measurements."""

import re
from dataclasses import dataclass

from fhirqa.normalizer.words import LETTERED, TOKEN, fold
from fhirqa.package_data import phrases
from fhirqa.qa.measurements import find_measurements
from fhirqa.qa.timeframes import RULES, find_timeframes

_PERSONS = frozenset(phrases(RULES["persons"]))
_CONTRACTED_NOT = re.compile(r"n['’]t\b", re.IGNORECASE)
_X_RAY = re.compile(r"\bx[- ]ray(s?)\b", re.IGNORECASE)
_SYMBOL = re.compile(r"[<>=≤≥≠↑↓±]|#(?! ?\d)|(?<=\s)[&+/](?=\s)")


@dataclass(frozen=True, slots=True)
class Token:
    text: str  # in lower case
    start: int
    end: int


@dataclass(frozen=True, slots=True)
class Tag:
    role: str  # person, time or measurement
    start: int
    end: int
    operator: str = ""
    arguments: tuple[str, ...] = ()


def tag(question: str, patient_names: tuple[str, ...] = ()) -> tuple[list[Tag], list[Token]]:
    """The tags, and the tokens outside them."""
    measured = [
        Tag("measurement", one.start, one.end, one.operator, one.measures) for one in find_measurements(question)
    ]
    timed = [Tag("time", start, end, "time_within", (question[start:end],)) for start, end in find_timeframes(question)]
    tags: list[Tag] = []
    # The longer wins, and of two as long the time: "between 2015 and 2018".
    for candidate in sorted(timed + measured, key=lambda one: one.start - one.end):
        if all(candidate.end <= other.start or candidate.start >= other.end for other in tags):
            tags.append(candidate)
    own_names = {word for name in patient_names for word in re.findall(r"[^\W\d_]{2,}", fold(name))}
    tokens: list[Token] = []
    previous = ""
    for token in _tokens(question):
        is_name = token.text.rstrip("0123456789") in own_names and question[token.start].isupper()
        if any(other.start <= token.start < other.end for other in tags):
            pass
        elif (token.text in _PERSONS and not (token.text == "i" and previous in LETTERED)) or is_name:
            tags.append(Tag("person", token.start, token.end))
        else:
            tokens.append(token)
        previous = token.text
    return sorted(tags, key=lambda one: one.start), tokens


def _tokens(question: str) -> list[Token]:
    # Same length, so that offsets hold: "hasn't" must not lose its negation.
    text = _CONTRACTED_NOT.sub(" no", question)
    text = _X_RAY.sub(lambda match: f"xray{match[1]} ", text)
    matches = sorted((*TOKEN.finditer(text), *_SYMBOL.finditer(text)), key=lambda match: match.start())
    return [Token(fold(one[0]), one.start(), one.end() + bool(_X_RAY.match(question, one.start()))) for one in matches]
