"""Spans that rules know better than the reader: persons, times, measurements, and names that a chart spells out."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

from fhirqa.normalizer.linking.catalogue import Catalogue
from fhirqa.normalizer.linking.verify import Phrase, Verdict
from fhirqa.normalizer.text.words import words
from fhirqa.normalizer.vocabulary.terminology import terminology
from fhirqa.qa.execution.measurements import find_limits
from fhirqa.qa.execution.time_spans import find_timeframes
from fhirqa.qa.parsing.reading.decoding import NAME, likeliest_roles, markings, without_sorts
from fhirqa.qa.parsing.reading.marks import Marking, Stretch
from fhirqa.qa.parsing.reading.network import Reader, Scores
from fhirqa.qa.parsing.roles import (
    BEYOND,
    CUES,
    EXTREMES,
    LIMITS,
    NAMES,
    PEOPLE,
    STAYS,
    UNANSWERABLE,
    UNMARKED,
    Sort,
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
    question, roles = scores.question, likeliest_roles(scores)

    def read_as(start: int, end: int) -> list[str]:
        return [role for word, role in zip(scores.words, roles, strict=True) if start <= word.start < end]

    yield from ((*match.span(), UNMARKED) for match in _PATIENT.finditer(question))
    for start, end in catalogue.names_in(question) if catalogue else ():
        end += question.count("(", start, end) > question.count(")", start, end) and question[end : end + 1] == ")"
        inside = read_as(start, end)
        is_mostly_name = 2 * sum(role in (NAME, BEYOND, "why") for role in inside) >= len(inside) > 0
        if is_mostly_name and _NEVER_AT_AN_EDGE.isdisjoint({inside[0], inside[-1]}):
            yield _widened(scores, roles, start, end, NAME)
    yield from _linked_names(scores, roles, catalogue) if catalogue else ()
    for (word, role), (noun, next_role) in pairwise(zip(scores.words, roles, strict=True)):  # "the top number"
        if role in EXTREMES and next_role == UNMARKED and _is_a_test(f"{word.text} {noun.text}"):
            yield word.start, noun.end, "test"
        if role in _STATES and next_role == NAME and terminology("medication").named(words(f"{word.text} {noun.text}")):
            yield _widened(scores, roles, word.start, noun.end, NAME)  # "normal saline"
    if roles[:1] == [UNMARKED] and scores.words[0].text in ("where", "why") and _SAYS_WHERE_OR_WHY.isdisjoint(roles):
        yield scores.words[0].start, scores.words[0].end, scores.words[0].text
    for start, end, role in find_limits(question):  # the reader may pass one over, or part it from its number
        if (seen := set(read_as(start, end))) - {role} and seen <= {*LIMITS, UNMARKED}:
            yield _widened(scores, roles, start, end, role)
    for start, end in find_timeframes(question):
        if (seen := set(read_as(start, end))) and seen <= {"date", UNMARKED}:
            yield _widened(scores, roles, start, end, "date")


def _is_a_test(name: str) -> bool:
    return len(own := words(name)) > 1 and bool(terminology("observation").named(own))


def told_of(marking: Marking, reader: Reader, catalogue: Catalogue) -> list[Stretch]:
    """In "I broke my wrist once. When was that?" the story is no aside, as nothing else names a subject."""
    if marking.of(*NAMES, *CUES) or marking.sort is Sort.SAME:
        return []
    found = [
        replace(one, start=aside.start + one.start, end=aside.start + one.end)
        for aside in marking.asides
        for one in markings(without_sorts(reader.read(aside.text), UNANSWERABLE))[0].marks
        if one.role in (*NAMES, *PEOPLE, "relative", "family", "not")
    ]
    names = [one for one in found if one.role in NAMES]
    is_clear = len(names) == 1 and all(one.role != "not" for one in found) and is_charted(names[0].text, catalogue)
    return [(one.start, one.end, one.role) for one in found] if is_clear else []


def is_charted(name: str, catalogue: Catalogue) -> bool:
    return any(link.verdict >= Verdict.KIND for link in catalogue.link(Phrase(words(name))))


def _linked_names(scores: Scores, roles: list[str], catalogue: Catalogue) -> Iterator[Stretch]:
    """Where words that the reader keeps apart are together one record's name: "followed up on his asthma"."""
    found = scores.words
    content = [at for at, word in enumerate(found) if word.text not in small_words("inside_a_name")]
    usable = {
        at
        for at in content
        if found[at].text.isalnum()
        and (
            roles[at] == NAME
            or (roles[at] in _MAY_BE_IN_A_NAME and all(map(catalogue.has_word, words(found[at].text))))
        )
    }
    for length in range(_LONGEST_NAME, 1, -1):
        for start in range(len(content) - length + 1):
            run = content[start : start + length]
            read_as = [roles[at] for at in run]
            if not usable.issuperset(run) or _NAMES_A_THING.isdisjoint(read_as):
                continue
            first, last = run[0], run[-1]
            is_one_span = all(
                roles[at] == NAME and (at == first or scores.opens[at] < _SURELY_CONTINUES)
                for at in range(first, last + 1)
            )
            phrase = Phrase(words(" ".join(found[at].text for at in run)))
            if is_one_span or len(set(phrase.words)) < length:
                continue
            least = Verdict.KIND if set(read_as) == {NAME} else Verdict.SAME
            links = (link for link in catalogue.link(phrase) if link.verdict >= least and not link.entry.is_category)
            # A word that the reader gave another role must be in the record's own name.
            others = {word for at in run if roles[at] != NAME for word in words(found[at].text)}
            if any(others <= link.entry.profile.written for link in links):
                yield _widened(scores, roles, found[first].start, found[last].end, NAME)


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
