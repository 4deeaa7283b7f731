"""Whole time expressions: a point with its preposition, a range of two, or a stretch that ends now."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import lru_cache, partial

from fhirqa.package_data import phrases
from fhirqa.qa.execution.lengths import ago
from fhirqa.qa.execution.time_points import Point, Setting, Standing, as_clock, moment_ago, point_of
from fhirqa.qa.execution.time_words import LENGTH, TIMES, WORDS, YEAR
from fhirqa.qa.execution.wording import TIME_UNIT, any_of, meanings
from fhirqa.records.model.time import TICK, Interval


@dataclass(frozen=True, slots=True)
class Window:
    read: Callable[[Setting], Interval]
    standing: Standing = Standing.ALONE


_PREPOSITIONS = meanings(TIMES["prepositions"])
_FIRM = phrases(TIMES["finding"]["firm"])
_AROUND = timedelta(minutes=TIMES["minutes_around_a_clock_time"])
_SINCE = any_of(phrases(TIMES["prepositions"]["since"]))
_LEAD = rf"(?:{WORDS['before_recent']} )?(?:the )?"
_OF_NOW = rf"(?:(?:up )?(?:to|until|through) {WORDS['now']})"

# "Last year" and "the previous year" are of the calendar, but "the last year" and "in last year" end now.
_ROLLING = "(?:the last|the previous(?! year| month)|the preceding|past|this past)"
_UP_TO_NOW = {
    rf"{_LEAD}{WORDS['recent']} (?P<length>{LENGTH})": Standing.ALONE,
    rf"{_LEAD}{_ROLLING} (?P<length>{TIME_UNIT})": Standing.ALONE,
    rf"{_LEAD}last (?P<length>decade|fortnight)": Standing.ALONE,
    rf"(?:in|within) last (?P<length>{TIME_UNIT})": Standing.ALONE,
    rf"(?:within|during|in) (?P<length>{LENGTH})": Standing.ALONE,
    rf"(?:less than|under) (?P<length>{LENGTH}) ago": Standing.ALONE,
    r"within the (?P<length>hour|day|week|month|year)": Standing.CLOSING,
    rf"{_LEAD}(?:past|last) (?P<hours>{any_of(phrases(TIMES['bare_hours']))})": Standing.CLOSING,
    rf"{_LEAD}(?:past|last) (?P<count>\d\d?)/(?P<per>{any_of(TIMES['denominators'])})": Standing.CLOSING,
    rf"(?P<length>{LENGTH})": Standing.MARKED,
}
# "At 1900" is a time of day, but these are more likely years.
_RECENT_YEAR = r"20(?:0[1-9]|[12]\d)"
_LONG_AGO = rf"more than (?P<point>{LENGTH} ago)"
_ONWARD = (
    rf"(?:(?:from|in|{_SINCE}) )?(?P<point>.+?) (?:{WORDS['onward']}|{_OF_NOW})",
    rf"between (?P<point>.+) and {WORDS['now']}",
    r"(?P<point>.+)-(?:present|now)",
)
_PREPOSITION = (
    rf"(?:(?:in|for|over|during) the (?:time|period) (?={_SINCE}))?(?P<word>{any_of(_PREPOSITIONS)}) "
    r"(?:the (?:whole|month|course) of |all of )?(?P<point>.+)"
)
_RANGE = r"(?:(?:in|during|for|over|on|across) )?(?:(?:the )?(?:period|interval) )?(?P<opener>between |from )?"
_JOINT = r" (?:and|to|through|until) | ?- ?"
WINDOW_PATTERNS = (*_UP_TO_NOW, _LONG_AGO, *_ONWARD, _PREPOSITION, _RANGE, _JOINT)


@lru_cache(maxsize=4096)
def window_of(text: str) -> Window | None:
    """Of text as `respelled` gives it."""
    return _up_to_now(text) or _one_point(text) or _range(text) or _onward(text)


def _up_to_now(text: str) -> Window | None:
    for pattern, standing in _UP_TO_NOW.items():
        if match := re.fullmatch(pattern, text):
            return Window(partial(_ending_now, _length_in(match.groupdict())), standing)
    return None


def _length_in(groups: dict[str, str]) -> str:
    if "per" in groups:
        return f"{groups['count']} {TIMES['denominators'][groups['per']]}"
    return groups.get("length") or f"{groups['hours']} hours"


def _ending_now(length: str, at: Setting) -> Interval:
    return Interval(ago(length, at.wall), zone=at.zone)


def _onward(text: str) -> Window | None:
    for pattern in _ONWARD:
        if (match := re.fullmatch(pattern, text)) and (point := point_of(match["point"])):
            standing = Standing.ALONE if point.standing <= Standing.LED else point.standing
            return Window(partial(_related, "since", match["point"], point), standing)
    return None


def _one_point(text: str) -> Window | None:
    if point := point_of(text):
        standing = Standing.ALONE if point.standing == Standing.ALONE else Standing.MARKED
        return Window(partial(_related, "in", text, point), standing)
    if (match := re.fullmatch(_LONG_AGO, text)) and (point := point_of(match["point"])):
        return Window(partial(_related, "before", match["point"], point))
    match = re.fullmatch(_PREPOSITION, text)
    return _after_preposition(match["word"], match["point"]) if match else None


def _after_preposition(word: str, text: str) -> Window | None:
    if not (point := _point_after(word, text)) or not (relation := _relation(word, text, point)):
        return None
    standing = point.standing
    if standing == Standing.CLOSING and word not in _FIRM:
        standing = Standing.MARKED
    return Window(partial(_related, relation, text, point), Standing.ALONE if standing == Standing.LED else standing)


def _point_after(word: str, text: str) -> Point | None:
    may_be_a_clock = _PREPOSITIONS[word] == "at" and re.fullmatch(YEAR, text) and not re.fullmatch(_RECENT_YEAR, text)
    if may_be_a_clock and (clock := as_clock(text)):
        return replace(clock, standing=Standing.CLOSING)
    return point_of(text) or (as_clock(text) if word == "since" else None)


def _relation(word: str, text: str, point: Point) -> str | None:
    """What the preposition means before this point. None where that is vague."""
    relation = _PREPOSITIONS[word]
    if end := re.match(r"(?:the )?(start|beginning|end) of ", text):
        # "Before the end of 2020" has the last day in it. "In the start of 2020" is vague.
        inclusive = {"before": "until", "at": "until"} if end[1] == "end" else {"after": "since"}
        relation = inclusive.get(relation, relation)
        return None if relation in ("in", "at") or word == "around" else relation
    if relation == "at" and not (point.is_clock or re.search(r"\d:\d\d", text)):
        return None
    if relation == "in" and point.is_clock and (word not in ("on", "in") or point.cycle == timedelta(days=1)):
        return None  # "from 6am" could be at it or since it
    return relation


def _related(relation: str, text: str, point: Point, at: Setting) -> Interval:
    found = (relation in ("since", "after", "before") and moment_ago(text, at)) or point.read(at)
    match relation:
        case "since":
            return Interval(found.first, zone=found.zone)
        case "after":
            return Interval(found.last + TICK, zone=found.zone)
        case "before":
            return Interval(last=found.first - TICK, zone=found.zone)
        case "until":
            return Interval(last=found.last, zone=found.zone)
    return Interval(found.first - _AROUND, found.last + _AROUND - TICK, found.zone) if point.is_clock else found


def _range(text: str) -> Window | None:
    opening = re.match(_RANGE, text)
    assert opening
    rest = text[opening.end() :]
    for joint in re.finditer(_JOINT, rest):
        one, other, word = rest[: joint.start()], rest[joint.end() :], joint[0].strip()
        if (word == "and" and not opening["opener"]) or not (ends := _ends(one, other)):
            continue
        standing = min(end.standing for end in ends)
        are_years = re.fullmatch(YEAR, one) and re.fullmatch(YEAR, other)
        # Two bare numbers may be values, and "yesterday to today" may be a comparison.
        if (standing == Standing.CLOSING and ends[0].is_clock) or not (opening["opener"] or are_years or word != "to"):
            standing = Standing.MARKED
        return Window(partial(_between, *ends), Standing.ALONE if standing == Standing.LED else standing)
    return None


def _ends(one: str, other: str) -> tuple[Point, Point] | None:
    first, last = point_of(one), point_of(other)
    from_a_year = re.fullmatch(_RECENT_YEAR, one) and not other.isdecimal()
    if any(end and end.is_clock for end in (first, last)) and not from_a_year:
        first, last = (
            end if end and end.is_clock else as_clock(text) or end for text, end in ((one, first), (other, last))
        )
    return (first, last) if first and last else None


def _between(start: Point, end: Point, at: Setting) -> Interval:
    """An end that comes round takes its place from the other: "March to June 2020", "midnight to 6"."""
    last = end.read(at)
    if start.cycle and not (end.cycle and end.cycle < start.cycle):
        first = start.read(
            replace(at, latest=last.last if end.cycle or last.first > at.wall else min(last.last, at.wall))
        )
    else:
        first = start.read(at)
        if end.cycle and first.last - first.first + TICK < end.cycle:
            last = end.read(replace(at, latest=first.first + end.cycle - TICK))
    return Interval(min(first.first, last.first), max(first.last, last.last), first.zone or last.zone)
