"""Spans that rules know better than the reader: persons, times, measurements, and names that a chart spells out."""

import re
from collections.abc import Iterator
from itertools import pairwise

from fhirqa.normalizer.linking.catalogue import Catalogue
from fhirqa.normalizer.linking.verify import Phrase, Verdict
from fhirqa.normalizer.text.words import words
from fhirqa.normalizer.vocabulary.terminology import terminology
from fhirqa.qa.execution.measurements import find_limits
from fhirqa.qa.execution.time_spans import find_timeframes
from fhirqa.qa.parsing.reading.decoding import NAME, likeliest_roles
from fhirqa.qa.parsing.reading.marks import Stretch
from fhirqa.qa.parsing.reading.network import Scores
from fhirqa.qa.parsing.roles import (
    BEYOND,
    EXTREMES,
    LIMITS,
    STAYS,
    UNMARKED,
)
from fhirqa.qa.parsing.wording import small_words

_PATIENT = re.compile(
    r"(?i)(?<![\w/-])(?:patient|pt|subject)(?:\s+(?:id|number|no\.?|mrn))?\s*[#:]?\s*"
    r"(?P<id>(?=[\w-]*\d)[a-z\d][\w-]{2,})(?![\w/])"
)
# A record called "History of gout" or "Latex allergy" does not make those words a name in every question.
_NEVER_AT_AN_EDGE = {"ever", "family", "relative", "any_allergy", "any_plan", "any_vaccine", "any_goal"}
_NAMES_A_THING = {NAME, "death", "any_visit", "any_drug"}
_MAY_BE_IN_A_NAME = {
    *_NAMES_A_THING,
    UNMARKED,
    BEYOND,
    "any_procedure",
    "any_allergy",
    "why",
    "current",
    "start",
    "end",
}
_STATES = {"normal", "high", "low"}
_SAYS_WHERE_OR_WHY = {"where", "why", "discharged_to", "admitted_from", "specimen", *STAYS}
_LONGEST_NAME = 6
_SURELY_CONTINUES = 0.05


def named_patient(question: str) -> str | None:
    """The id in "patient 10014729"."""
    match = _PATIENT.search(question)
    return match["id"] if match else None


def known_spans(scores: Scores, catalogue: Catalogue | None = None) -> Iterator[Stretch]:
    """Of two that overlap, the first counts."""
    roles = likeliest_roles(scores)
    yield from ((*match.span(), UNMARKED) for match in _PATIENT.finditer(scores.question))
    if catalogue:
        yield from _spelled_names(scores, roles, catalogue)
        yield from _linked_names(scores, roles, catalogue)
    yield from _names_with_an_adjective(scores, roles)
    if roles[:1] == [UNMARKED] and scores.words[0].text in ("where", "why") and _SAYS_WHERE_OR_WHY.isdisjoint(roles):
        yield scores.words[0].start, scores.words[0].end, scores.words[0].text
    yield from _limits_and_times(scores, roles)


def _read_as(scores: Scores, roles: list[str], start: int, end: int) -> list[str]:
    return [role for word, role in zip(scores.words, roles, strict=True) if start <= word.start < end]


def _spelled_names(scores: Scores, roles: list[str], catalogue: Catalogue) -> Iterator[Stretch]:
    question = scores.question
    for start, end in catalogue.names_in(question):
        end += question.count("(", start, end) > question.count(")", start, end) and question[end : end + 1] == ")"
        inside = _read_as(scores, roles, start, end)
        is_mostly_name = 2 * sum(role in (NAME, BEYOND, "why") for role in inside) >= len(inside) > 0
        if is_mostly_name and _NEVER_AT_AN_EDGE.isdisjoint({inside[0], inside[-1]}):
            yield _widened(scores, roles, start, end, NAME)


def _names_with_an_adjective(scores: Scores, roles: list[str]) -> Iterator[Stretch]:
    """ "The top number" is no highest, and "normal saline" tests nothing."""
    for (word, role), (noun, next_role) in pairwise(zip(scores.words, roles, strict=True)):
        if role in EXTREMES and next_role == UNMARKED and _is_a_test(f"{word.text} {noun.text}"):
            yield word.start, noun.end, "test"
        if role in _STATES and next_role == NAME and terminology("medication").named(words(f"{word.text} {noun.text}")):
            yield _widened(scores, roles, word.start, noun.end, NAME)


def _limits_and_times(scores: Scores, roles: list[str]) -> Iterator[Stretch]:
    """The reader may pass one over, or part it from its number."""
    for start, end, role in find_limits(scores.question):
        first, *others = read = _read_as(scores, roles, start, end) or [role]
        # A sign or a part of a unit may look like a name.
        if set(read) - {role} and first != NAME and set(read) <= {*LIMITS, UNMARKED, *[NAME] * (others[-1:] == [role])}:
            yield _widened(scores, roles, start, end, role)
    for start, end in find_timeframes(scores.question):
        seen = set(_read_as(scores, roles, start, end))
        if seen and seen <= {
            "date",
            UNMARKED,
            *(("at_least", "at_most", "length") if "date" in seen else ()),
        }:  # "2010 or later"
            yield _widened(scores, roles, start, end, "date")


def _is_a_test(name: str) -> bool:
    return len(own := words(name)) > 1 and bool(terminology("observation").named(own))


def _linked_names(scores: Scores, roles: list[str], catalogue: Catalogue) -> Iterator[Stretch]:
    """Where words that the reader keeps apart are together one record's name: "followed up on his asthma"."""
    found = scores.words
    content = [at for at, word in enumerate(found) if word.text not in small_words("inside_a_name")]
    usable = {at for at in content if _may_be_in_a_name(found[at].text, roles[at], catalogue)}
    for length in range(_LONGEST_NAME, 1, -1):
        for start in range(len(content) - length + 1):
            run = content[start : start + length]
            if not usable.issuperset(run) or _is_one_name(scores, roles, run[0], run[-1]):
                continue
            if _names_a_record([found[at].text for at in run], [roles[at] for at in run], catalogue):
                yield _widened(scores, roles, found[run[0]].start, found[run[-1]].end, NAME)


def _may_be_in_a_name(word: str, role: str, catalogue: Catalogue) -> bool:
    return word.isalnum() and (
        role == NAME or (role in _MAY_BE_IN_A_NAME and all(map(catalogue.has_word, words(word))))
    )


def _is_one_name(scores: Scores, roles: list[str], first: int, last: int) -> bool:
    """To the reader, already."""
    return all(
        roles[at] == NAME and (at == first or scores.opens[at] < _SURELY_CONTINUES) for at in range(first, last + 1)
    )


def _names_a_record(texts: list[str], read_as: list[str], catalogue: Catalogue) -> bool:
    phrase = Phrase(words(" ".join(texts)))
    if _NAMES_A_THING.isdisjoint(read_as) or len(set(phrase.words)) < len(texts):
        return False
    least = Verdict.KIND if set(read_as) == {NAME} else Verdict.SAME
    links = (link for link in catalogue.link(phrase) if link.verdict >= least and not link.entry.is_category)
    # A word that the reader gave another role must be in the record's own name.
    others = {word for text, role in zip(texts, read_as, strict=True) if role != NAME for word in words(text)}
    return any(others <= link.entry.profile.written for link in links)


def _widened(scores: Scores, roles: list[str], start: int, end: int, role: str) -> Stretch:
    """With the words beside it that the reader takes for the same span, which must not be cut off and lost."""
    found = scores.words
    inside = [at for at, word in enumerate(found) if start <= word.start < end]
    first, last = inside[0], inside[-1]
    while first and roles[first - 1] == role and scores.opens[first] < 1 / 2:
        first -= 1
    while last + 1 < len(found) and roles[last + 1] == role and scores.opens[last + 1] < 1 / 2:
        last += 1
    return found[first].start, found[last].end, role
