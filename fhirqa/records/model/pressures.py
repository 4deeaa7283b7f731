"""Blood pressures that were recorded as two results."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache

from fhirqa.records.fhir.layout import TABLE
from fhirqa.records.model.chart import Event, Kind
from fhirqa.records.model.concept import Concept
from fhirqa.records.model.quantity import Quantity

_RULES = TABLE["blood_pressure"]
_NAME = re.compile(_RULES["names"], re.IGNORECASE)
_SIDE = re.compile(r"systolic|diastolic|\b[sd](?=bp\b)", re.IGNORECASE)
_WHOLE = Concept(tuple(_RULES["whole"][:1]), ("Blood pressure",))
SIDES = tuple(Concept((_RULES[side][0],), (f"{side.title()} blood pressure",)) for side in ("systolic", "diastolic"))


@lru_cache(maxsize=1 << 12)
def side_of(concept: Concept) -> str:
    """`systolic`, `diastolic`, `whole`, or nothing for another test."""
    if coded := [
        side for side in ("whole", "systolic", "diastolic") if not set(_RULES[side]).isdisjoint(concept.codes)
    ]:
        return coded[0]
    if not _NAME.fullmatch(concept.name):
        return ""
    said = {word[0].lower() for word in _SIDE.findall(concept.name)}
    return "systolic" if said == {"s"} else "diastolic" if said == {"d"} else "whole"


def is_blood_pressure(concept: Concept) -> bool:
    return side_of(concept) == "whole"


def paired_pressures(events: Sequence[Event]) -> Iterator[Event]:
    """A reading for each systolic and diastolic result of one time that no panel holds."""
    by_time, held = defaultdict(list), set()
    for event in _pressures_among(events):
        if is_blood_pressure(event.concept):
            held |= {(event.order[0], part.value) for part in event.parts}
        elif isinstance(event.value, Quantity):
            by_time[event.order[0]].append(event)
    for instant, own in by_time.items():
        # A cuff and an arterial line may be read at one time, and differ in name.
        by_name = defaultdict(list)
        for event in own:
            by_name[_SIDE.sub("", event.concept.name).casefold() if own[2:] else ""].append(event)
        for group in by_name.values():
            yield from _readings([one for one in group if (instant, one.value) not in held])


def _pressures_among(events: Sequence[Event]) -> list[Event]:
    observation = Kind.OBSERVATION
    results = [one for one in events if one.kind is observation and not one.is_component]
    concepts = {id(one.concept): one.concept for one in results}  # a chart repeats few, and hashing them is slow
    pressures = {key for key, concept in concepts.items() if side_of(concept)}
    return [one for one in results if id(one.concept) in pressures] if pressures else []


def _readings(results: list[Event]) -> Iterator[Event]:
    upper, lower = ([one for one in results if side_of(one.concept) == side] for side in ("systolic", "diastolic"))
    # Where several share a time, nothing says which belong together, so they are told as one.
    if upper and lower:
        first = upper[0]
        yield Event(
            first.reference,
            Kind.OBSERVATION,
            _WHOLE,
            time=first.time,
            time_is_entry=first.time_is_entry,
            parts=(*upper, *lower),
            flags=frozenset({"paired"}) | (first.flags & {"vital", "of its visit"}),
            encounter=first.encounter,
        )
