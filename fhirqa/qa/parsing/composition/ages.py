"""Ages as people give them: "over 65", "18+", "in their 40s", "13- to 26-year-olds", "adults"."""

import re
from dataclasses import replace

from fhirqa.package_data import phrases
from fhirqa.qa.execution.measurements import read_limit
from fhirqa.qa.execution.numbers import with_digits
from fhirqa.qa.parsing.composition.queries import SUBJECTS
from fhirqa.qa.parsing.reading.marks import Mark
from fhirqa.qa.parsing.wording import WORDING, has_word, small_words

_DECADE = re.compile(r"\b([1-9]0)['’]?s\b")
_RANGE = re.compile(r"(\d+) ?(?:[-–]|(?:- )?to|through|thru|(?<=between \d\d )and|(?<=between \d )and) ?(\d+)")
_GROUPS = {word: limits for listing, limits in WORDING["age_groups"].items() for word in phrases(listing)}
_IDLE = small_words("of_an_age").union(_GROUPS)
_DECADES = {word: f"{10 * tens}s" for tens, word in enumerate(phrases(WORDING["decades"]), 2)}
_ENDS = ({"above", "at_least"}, {"below", "at_most"})
_INWARDS = {"above": 1, "at_least": 0, "below": -1, "at_most": 0}
_Limits = dict[str, int]  # by role, in whole years


def with_ages_read(marks: list[Mark]) -> list[Mark]:
    """After a subject, an age says when its records were made. Before any, it is the patient's age."""
    found: list[Mark] = []
    for mark in _without_repeats([one for one in marks if not _is_the_patient(one)]):
        is_said_of = any(one.role in SUBJECTS or one.role == "age" for one in found)
        found += _as_marks(mark, is_said_of) if mark.role == "aged" else [mark]
    return found


def _is_the_patient(mark: Mark) -> bool:
    """ "Is the child deaf?" asks for no age."""
    is_definite = not small_words("definite").isdisjoint(mark.gap[-1:])
    return mark.role == "aged" and is_definite and mark.plain in small_words("one_of_an_age")


def _without_repeats(marks: list[Mark]) -> list[Mark]:
    """ "Minors (under 18)" is one age."""
    found: list[Mark] = []
    for mark in marks:
        if found and found[-1].role == mark.role == "aged" and mark.gap in ((), ("(",)):
            found[-1] = replace(found[-1], text=f"{found[-1].text} {mark.text}", last=mark.last)
        else:
            found.append(mark)
    return found


def _as_marks(age: Mark, is_of_records: bool) -> list[Mark]:
    if not (limits := age_limits(age.text)):
        return [age]  # a single age
    if len(limits) == 1:
        ((role, years),) = limits.items()
        ends = str(years)
    else:
        least, most = (sum(years + _INWARDS[role] for role, years in limits.items() if role in end) for end in _ENDS)
        role, ends = "range", f"{least} to {most}"
    if is_of_records:
        return [replace(age, role=role, text=""), replace(age, text=ends, gap=())]
    return [replace(age, role="age", text=""), replace(age, role=role, text=f"{ends} years", gap=())]


def age_limits(text: str) -> _Limits:
    if has_word(text, ("month", "week", "day", "never", "early", "mid", "late")):
        return {}
    plain = re.sub(r"[a-z/]+", lambda word: _DECADES.get(word[0], word[0]), with_digits(text).lower())
    said = [word for word in re.findall(r"[a-z]+", plain) if word in _GROUPS]
    group: _Limits = _GROUPS[said[0]] if said else {}
    bare = re.sub(r"[a-z][a-z/]*", lambda word: word[0] * (word[0] not in _IDLE), plain)
    bare = " ".join(re.sub(r"[(),]|-(?![\d ])|-$", " ", bare).split())
    if not re.search(r"\d", bare):
        return group if not bare.strip(" -") else {}
    stated = _stated(bare)
    # "Adults under 65" keep their lower end.
    is_low = not stated.keys().isdisjoint(_ENDS[0])
    kept = {role: years for role, years in group.items() if len(stated) == 1 and (role == "at_least") != is_low}
    return kept | stated


def _stated(text: str) -> _Limits:
    if len(numbers := re.findall(r"\d+", text)) == 2 and (ends := _RANGE.search(text)):
        return {"at_least": int(ends[1]), "at_most": int(ends[2])}
    if len(numbers) != 1:
        return {}
    if (decade := _DECADE.search(text)) and decade[0] == text:
        return {"at_least": int(decade[1]), "at_most": int(decade[1]) + 9}
    limit = read_limit(text.replace(" +", "+").strip(" -"))
    return {limit.role: int(numbers[0])} if limit and limit.role and limit.role != "equal" else {}
