"""What sort of stay, test or dose a record is. The classes become its flags."""

import re
from dataclasses import replace
from functools import lru_cache

from fhirqa.records.fhir.layout import TABLE
from fhirqa.records.model.chart import Event, Kind
from fhirqa.records.model.concept import Concept

_PLACES = {name: re.compile(pattern, re.IGNORECASE) for name, pattern in TABLE["places"].items()}
_CLASSES = {name: re.compile(pattern, re.IGNORECASE) for name, pattern in TABLE["classes"].items()}
_UNFILED = {name: re.compile(pattern, re.IGNORECASE | re.VERBOSE) for name, pattern in TABLE["unfiled"].items()}
ALLERGEN_CLASSES: dict[str, str] = TABLE["allergy_categories"]
_INPATIENT = Concept(names=("inpatient",))
_DAY = 24 * 60 * 60


@lru_cache(maxsize=1 << 12)
def classes_of(
    kind: Kind, concept: Concept, filed_as: str, is_derived: bool, has_value: bool, unit: str
) -> frozenset[str]:
    """`filed_as` is the record's category, in codes and words. With none, its name and `unit` tell."""
    if kind is Kind.PRESCRIPTION and "discharge" in filed_as:
        return frozenset({"discharge"})
    if kind not in (Kind.OBSERVATION, Kind.REPORT):
        return frozenset()
    found = {name for name in ("lab", "vital", "output", "intake") if _CLASSES[name].search(filed_as)}
    if not filed_as and kind is Kind.OBSERVATION:
        about = " ".join((*concept.codes, *concept.names))
        found = set([name for name in ("vital", "lab") if _UNFILED[name].search(f"{about} ({unit})")][:1])
    if not _CLASSES["microbiology"].search(" ".join((filed_as, *concept.codes, *concept.names))):
        return frozenset(found)
    # A culture's organisms, and their susceptibilities, are results that are derived from it.
    return frozenset({"microbiology" if not is_derived else "susceptibility" if has_value else "organism"})


def ward_stay(visit: Event, ward: Concept) -> Event:
    return Event(
        visit.reference,
        Kind.ENCOUNTER,
        ward,
        places=ward.names[:1],
        flags=_unit_flags([ward]) | {"ward"},
        is_component=True,
    )


def is_ward(place: Concept) -> bool:
    """An institution does not say what sort of stay it was: not every visit to a hospital is a stay in it."""
    return not _PLACES["institution"].search(place.name)


def _unit_flags(units: list[Concept]) -> frozenset[str]:
    return frozenset(name for name in ("icu",) if any(_PLACES[name].search(unit.name) for unit in units))


def as_stay(visit: Event, classes: list[Concept], units: list[Concept], wards: list[Event], is_part: bool) -> Event:
    """Marks a whole hospital stay. `wards` are the stays in those of its `units` that have times."""
    inpatient = [one for one in classes if any(name.lower().startswith("inpatient") for name in one.names)]
    if is_part:
        own = (one for one in visit.categories if one not in inpatient)
        return replace(visit, categories=(*own, *units), flags=visit.flags | _unit_flags(units))
    untimed = [one for one in units if all(ward.concept != one for ward in wards)]
    flags = visit.flags | _unit_flags(untimed) | {"admission"}
    if inpatient:
        return replace(visit, categories=(*visit.categories, *untimed), flags=flags, parts=tuple(wards))
    if wards and _signs_of_a_stay(visit, [*classes, *units]) >= 2:
        own = (one for one in visit.categories if one not in classes)
        return replace(visit, categories=(*own, *untimed, _INPATIENT), flags=flags, parts=tuple(wards))
    if wards and _tells_of_admission(visit):
        return replace(visit, categories=(*visit.categories, *units, _INPATIENT), flags=visit.flags | {"unclear class"})
    return replace(visit, categories=(*visit.categories, *units))


def _signs_of_a_stay(visit: Event, concepts: list[Concept]) -> int:
    """Some systems class a stay by how it began, such as an emergency. It then has wards, and two of these signs."""
    is_short = visit.end and visit.time and visit.end.instant - visit.time.instant < _DAY
    has_bed = any(_PLACES["bed"].search(name) for one in concepts for name in one.names)
    return sum((_tells_of_admission(visit), not is_short, has_bed))


def _tells_of_admission(visit: Event) -> bool:
    return bool(dict(visit.facts).keys() & {"admission_source", "discharge_destination"})
