"""Mends marks whose own words show that the reader gave the wrong role, or cut in the wrong place."""

import re
from dataclasses import replace

from fhirqa.package_data import phrases
from fhirqa.qa.execution.measurements import read_limit
from fhirqa.qa.parsing.composition.queries import ORDERS, TESTS, is_length
from fhirqa.qa.parsing.reading.marks import Mark
from fhirqa.qa.parsing.roles import LIMITS, RELATIONS, SLICES
from fhirqa.qa.parsing.wording import WORDING, has_word, small_words

_ORDINAL = re.compile(r"\d+(?:st|nd|rd|th)")
_EXTREME_OF = {"high": "max", "low": "min"}
_IN_PIECES = {"via", "nth_last"}  # "via the oral route", "second to last"


def corrected(marks: list[Mark]) -> list[Mark]:
    return _with_pairs_joined([own for one in marks for own in _as_its_words_say(one)])


def _as_its_words_say(mark: Mark) -> list[Mark]:
    """The rules know a limit's direction better than the reader does, and that "I/O" is two things."""
    if mark.role in ("intake", "output") and mark.plain.replace(" ", "") in small_words("both_flows"):
        return [replace(mark, role=role, gap=mark.gap * (role == "intake")) for role in ("intake", "and", "output")]
    opening, _, rest = mark.text.partition(" ")
    for role, listing in WORDING["openings"].get(mark.role, {}).items():
        if rest and opening.lower() in phrases(listing):
            return [replace(mark, role=role, text=opening, last=mark.first), _after_its_opening(mark, rest)]
    for role, listing in WORDING["impossible"].get(mark.role, {}).items():
        if mark.plain in phrases(listing):
            return [replace(mark, role=role)]
    if mark.role == "test" and (extreme := WORDING["extremes"].get(mark.plain)):
        return [replace(mark, role=extreme, text=""), replace(mark, gap=())]
    if mark.role == "any_culture" and not has_word(mark.text, "of_a_culture"):
        return [replace(mark, role="test")]
    if mark.role == "first_n" and _ORDINAL.fullmatch(mark.plain):
        return [replace(mark, role="nth")]
    limit = read_limit(mark.text) if mark.role in LIMITS | {"aged"} and not has_word(mark.text, ("never",)) else None
    if mark.role == "aged" and limit and limit.role:  # "80 or older"
        return [replace(mark, role=limit.role, text="")] + [replace(mark, text=one) for one in limit.measures]
    return [replace(mark, role=limit.role) if limit and limit.role and limit.measures else mark]


def _after_its_opening(mark: Mark, rest: str) -> Mark:
    return replace(mark, text=rest, first=mark.first + 1, gap=())


def _with_pairs_joined(marks: list[Mark]) -> list[Mark]:
    found: list[Mark] = []
    for mark in marks:
        roles = [one.role for one in (*found[-3:], mark)]
        if (
            roles[-2:] == [mark.role] * 2
            and mark.role in _IN_PIECES
            and small_words("inside_a_name").issuperset(mark.gap)
        ):
            found[-1] = replace(found[-1], text=" ".join((found[-1].text, *mark.gap, mark.text)), last=mark.last)
        elif roles[1:] == ["before", "or", "after"] and is_length(found[-3]):
            found[-2:] = [replace(mark, role="near")]
        elif roles[-2:-1] == ["except"] and mark.role in TESTS | RELATIONS | {"via", "end", "current"}:
            found[-1:] = [replace(found[-1], role="not"), mark]
        elif roles[-2:-1] == ["date"] and small_words("before_a_date").issuperset(found[-1].plain.split()):
            found[-1:] = [mark]  # only a preposition, which the reader has parted from its date
        elif found and mark.role == "date" and found[-1].plain in small_words("onwards") and not mark.gap:
            found[-1:] = [replace(mark, text=f"{found[-1].text} {mark.text}")]
        elif roles[-2:-1] == ["date"] and mark.plain in small_words("from_then_on") and not mark.gap:
            found[-1] = replace(found[-1], text=f"{found[-1].text} {mark.text}", last=mark.last)
        elif roles[-2:-1] == ["ever"] and mark.role in _EXTREME_OF and has_word(found[-1].text, ("time",)):
            found[-1:] = [replace(mark, role=_EXTREME_OF[mark.role])]  # "its all-time high"
        elif roles[-3:-1] == ["versus", "during"] and mark.role in ORDERS and mark is marks[-1]:
            found[-1:] = [mark]  # "than in the first"
        elif roles[-2:-1] in (["first"], ["last"]) and mark.role in SLICES and mark.plain.isdigit() and not mark.gap:
            found[-1] = replace(found[-1], role=f"{roles[-2]}_n", text=f"{found[-1].text} {mark.text}", last=mark.last)
        elif roles[-2:] == ["discharge", "from"] and mark.plain == "from" and "from" in roles[:-2]:
            continue  # "between discharge from the first stay and ..."
        elif found or mark.role != "and":
            found.append(mark)
    return found
