"""Two results of one test, picked by their places: "how far did it shift from the first check to the last?"."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from fhirqa.package_data import phrases, read_toml
from fhirqa.qa.execution.timeframes import any_of
from fhirqa.qa.parsing.parts import Span, free
from fhirqa.qa.parsing.segments import Segments

_WORDS = {
    role: re.compile(rf"(?i)(?<![\w-]){any_of(phrases(listing))}(?![\w-])")
    for role, listing in read_toml("qa/data/taggers.toml")["pairs"].items()
}
_THAT_STAY = re.compile(r"(?i)\b(?:same|that)\s+(?:visit|stay|admission|encounter|hospitali[sz]ation)")
_FIRST, _LAST = 1, 10**6  # places count up from the first, and down from the last


@dataclass(frozen=True, slots=True)
class Pair:
    operator: str
    places: tuple[int, int]
    spent: tuple[Span, ...]  # the words that said so

    @property
    def selectors(self) -> list[tuple[str, ...]]:
        return [_selector(place) for place in self.places]


def _selector(place: int) -> tuple[str, ...]:
    if place in (_FIRST, _LAST):
        return ("earliest" if place == _FIRST else "latest",)
    return ("nth", str(place)) if place < _LAST // 2 else ("nth_last", str(_LAST - place + 1))


def _places(segments: Segments, earlier: list[Span]) -> Iterator[tuple[Span, int]]:
    """0 stands for the one before the other."""
    yield from ((span, 0) for span in earlier)
    for trigger in segments.triggers:
        if not any(start <= trigger.start < end for start, end in earlier):
            named = {
                item for reading in trigger.meaning.readings if "present" not in reading.items for item in reading.items
            }
            if {"earliest", "latest"} & named and "onset" not in named:
                yield (trigger.start, trigger.end), _FIRST if "earliest" in named else _LAST
    for tag in segments.tags:
        span, number = (tag.start, tag.end), int(tag.arguments[0]) if tag.role in ("ordinal", "several") else 0
        if tag.role == "ordinal":
            yield span, number if tag.operator == "nth" else _LAST - number + 1
        elif number == 2:
            yield from ((span, place) for place in ((_FIRST, 2) if tag.operator == "first" else (_LAST - 1, _LAST)))


def find_pair(segments: Segments) -> Pair | None:
    found = {role: [one.span() for one in free(pattern, segments)] for role, pattern in _WORDS.items()}
    if _THAT_STAY.search(segments.question) and not any(one.role == "stay" for one in segments.tags):
        return None
    mentions = sorted(_places(segments, found["earlier"]))
    named = {place for _, place in mentions if place}
    mentions = [(span, place or max(named, default=_LAST) - 1) for span, place in mentions]
    places = sorted({place for _, place in mentions})
    if len(places) != 2 or not places[0]:
        return None
    spent = (*(span for span, _ in mentions), *(span for spans in found.values() for span in spans))
    up, down = bool(found["higher"] or found["rises"]), bool(found["lower"] or found["falls"])
    is_closed = "open" not in segments.marks and any(one.meaning.asks_yes_or_no for one in segments.triggers)
    if found["how_much"] or (found["differs"] and not is_closed):
        return Pair("difference", (places[1], places[0]), spent)
    if up == down or "open" in segments.marks:
        return None
    # What follows "than" is the yardstick. A rise, or "the later one", is measured against the earlier.
    yardsticks = [place for start, _ in found["against"][-1:] for (at, _), place in mentions if at >= start]
    if found["rises"] or found["falls"] or found["later"]:
        yardsticks = places[:1]
    elif not yardsticks and len(mentions) > 2:
        yardsticks = [place for place in places if place != mentions[-1][1]]
    if not yardsticks:
        return None
    other = next(place for place in places if place != yardsticks[0])
    return Pair("is_greater" if up else "is_less", (other, yardsticks[0]), spent)
