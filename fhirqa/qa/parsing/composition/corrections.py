"""Mends marks whose own words show that the reader gave the wrong role, or cut in the wrong place."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import zip_longest

from fhirqa.package_data import phrases
from fhirqa.qa.execution.measurements import read_limit
from fhirqa.qa.parsing.composition.ages import with_ages_read
from fhirqa.qa.parsing.composition.queries import TESTS, is_bare_comparison, is_length
from fhirqa.qa.parsing.reading.marks import Mark
from fhirqa.qa.parsing.roles import LIMITS, NAMES, RELATIONS, SLICES
from fhirqa.qa.parsing.wording import WORDING, has_word, small_words

_ORDINAL = re.compile(r"\d+(?:st|nd|rd|th)")
_DAYS_AFTER = re.compile(
    r"(?:within|in|during|up to) (?:the )?(?:(?:next|following) (\w+ \w+)|(\w+ \w+) (?:after|later))"
)
_IN_PIECES = {"via", "nth_last"}  # "via the oral route", "second to last"


def corrected(marks: list[Mark]) -> list[Mark]:
    marks = [one for one, after in zip_longest(marks, marks[1:]) if not _asks_no_reason(one, after)]
    marks = [own for one in _with_examples_joined(marks) for own in _as_its_words_say(one)]
    return _with_pairs_joined(with_ages_read(_with_the_days_after(_with_at_least_one_as_any(marks))))


def _with_at_least_one_as_any(marks: list[Mark]) -> list[Mark]:
    """ "At least one LDL" is any, and no LDL of 1 or more."""
    if any(one.role in {"among", "count", *SLICES} for one in marks):
        return marks
    return [replace(one, role="ever") if one.plain in small_words("at_least_one") else one for one in marks]


def _with_the_days_after(marks: list[Mark]) -> list[Mark]:
    """ "On the day of X or within the next 7 days" ends in "within 7 days after"."""
    roles = [one.role for one in marks]
    if "same_day" not in roles or "or" not in roles[roles.index("same_day") :]:
        return marks
    joint = len(roles) - 1 - roles[::-1].index("or")
    said = " ".join(word for one in marks[joint + 1 :] for word in (*one.gap, one.plain))
    if not (set(roles[joint + 1 :]) <= {"length", "date", "after", "next"} and (days := _DAYS_AFTER.fullmatch(said))):
        return marks
    length = replace(marks[joint + 1], role="length", text=f"within {days[1] or days[2]}", gap=())
    return [
        *marks[: joint + 1],
        length,
        replace(length, role="after", text="after", first=length.last + 1, last=length.last + 1),
    ]


def _asks_no_reason(mark: Mark, after: Mark | None) -> bool:
    """ "What was done for her?" does not, though "what was it done for?" does."""
    is_for_someone = after is not None and not small_words("someone").isdisjoint(after.gap[:1])
    idle = small_words("verbs").union(small_words("done"), ["for"] * is_for_someone)
    return mark.role == "why" and idle.issuperset(mark.plain.split())


def _with_examples_joined(marks: list[Mark]) -> Iterator[Mark]:
    """In "an opioid (oxycodone and fentanyl)", any one of the three will do."""
    is_inside = False
    for before, mark in zip((None, *marks), marks, strict=False):
        if before and before.role == mark.role and mark.role in NAMES and mark.gap[:1] == ("(",):
            is_inside = True
            yield replace(mark, role="or", text="(", last=mark.first)
        is_inside = is_inside and ")" not in mark.gap
        yield replace(mark, role="or") if is_inside and mark.role == "and" else mark


def _as_its_words_say(mark: Mark) -> list[Mark]:
    """The rules know a limit's direction better than the reader does, and that "I/O" is two things."""
    if mark.role in ("intake", "output") and mark.plain.replace(" ", "") in small_words("both_flows"):
        return [replace(mark, role=role, gap=mark.gap * (role == "intake")) for role in ("intake", "and", "output")]
    opening, _, rest = mark.text.partition(" ")
    if rest and (role := _role_listed("openings", mark.role, opening.lower())):
        return [replace(mark, role=role, text=opening, last=mark.first), _after_its_opening(mark, rest)]
    if role := _role_listed("impossible", mark.role, mark.plain):
        return [replace(mark, role=role)]
    if mark.role == "test" and (extreme := WORDING["extremes"].get(mark.plain)):
        return [replace(mark, role=extreme, text=""), replace(mark, gap=())]
    if mark.role in SLICES and mark.gap[:2] == ("which", "of"):
        return [replace(mark, role="among", text="of", last=mark.first), replace(mark, gap=())]
    if mark.role in ("female", "male"):
        return [replace(mark, role="fact", text=mark.role)]
    return [replace(mark, role=role) if (role := _role_stated(mark)) else mark]


def _role_listed(table: str, given: str, text: str) -> str | None:
    """The role that a table of the wording has for this text, where the reader has `given` another."""
    return next((role for role, listing in WORDING[table].get(given, {}).items() if text in phrases(listing)), None)


def _role_stated(mark: Mark) -> str | None:
    if mark.role == "any_culture" and not has_word(mark.text, "of_a_culture"):
        return "test"
    if mark.role == "any_lab" and not all(has_word(word, "of_any_lab") for word in mark.plain.split()):
        return "test"
    if mark.role == "first_n" and _ORDINAL.fullmatch(mark.plain):
        return "nth"
    limit = read_limit(mark.text) if mark.role in LIMITS and not has_word(mark.text, ("never",)) else None
    if not limit or not limit.measures:
        return None
    return limit.role


def _after_its_opening(mark: Mark, rest: str) -> Mark:
    return replace(mark, text=rest, first=mark.first + 1, gap=())


def _with_pairs_joined(marks: list[Mark]) -> list[Mark]:
    found: list[Mark] = []
    for mark in marks:
        roles = [one.role for one in (*found[-3:], mark)]
        if found and (whole := _as_one(found[-1], mark) or _as_one_date(found[-1], mark)):
            found[-1] = whole
        elif roles[-3:-1] in (["prescribed", "for"], ["any_order", "for"]) and mark.role in ("drug", "any_drug"):
            found[-1] = mark  # an order for a drug is that drug's
        elif roles[1:] == ["before", "or", "after"] and is_length(found[-3]):
            found[-2:] = [replace(mark, role="near")]
        elif roles[-2:-1] == ["except"] and mark.role in TESTS | RELATIONS | {"via", "end", "current"}:
            found[-1:] = [replace(found[-1], role="not"), mark]
        elif roles[-2:] == ["discharge", "from"] and mark.plain == "from" and "from" in roles[:-2]:
            continue  # "between discharge from the first stay and ..."
        elif found or mark.role != "and":
            found.append(mark)
    return found


def _as_one(first: Mark, second: Mark) -> Mark | None:
    """Where the reader has cut one route, place in order, limit or slice in two."""
    if first.role == second.role and first.role in _IN_PIECES and small_words("inside_a_name").issuperset(second.gap):
        return first.run_on(second)
    if first.role == second.role and is_bare_comparison(first) and not second.gap:
        return second  # a verb that the reader took for the start of the limit
    if (first.role, second.role) == ("vaccine", "equal") and second.plain.isdigit() and not second.gap:
        return first.run_on(second)  # its valency
    if first.role in ("first", "last") and second.role in SLICES and second.plain.isdigit() and not second.gap:
        return replace(first.run_on(second), role=f"{first.role}_n")
    return None


def _as_one_date(first: Mark, second: Mark) -> Mark | None:
    if first.role == "date" and small_words("before_a_date").issuperset(first.plain.split()):
        return second  # only a preposition, which the reader has parted from its date
    if second.role == "date" and first.plain in small_words("onwards") and not second.gap:
        return replace(second, text=f"{first.text} {second.text}")
    if first.role == "date" and second.plain in small_words("from_then_on") and not second.gap:
        return first.run_on(second)
    return None
