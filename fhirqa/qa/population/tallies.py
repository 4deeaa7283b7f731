"""From the patients' rows to the number, the names or the groups that a plan asks for."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from math import fsum
from statistics import fmean, median

from fhirqa.qa.answer import Abstention, Status
from fhirqa.qa.execution.amounts import converted
from fhirqa.qa.execution.operators.values import Events
from fhirqa.qa.execution.results import Duration, Listing, Number, Result, Texts
from fhirqa.qa.execution.truth import Truth, all_true
from fhirqa.qa.execution.views import entry_for
from fhirqa.qa.phrasing import records as phrasing
from fhirqa.qa.population.execution import Row
from fhirqa.qa.population.plan import Plan
from fhirqa.records.model.chart import MEDICATIONS, Event, Kind
from fhirqa.records.model.concept import Concept
from fhirqa.records.model.quantity import Quantity
from fhirqa.records.model.snapshot import age_between

_AGGREGATES: dict[str, Callable[[list[float]], float]] = {
    "mean": fmean,
    "median": median,
    "max": max,
    "min": min,
    "sum": fsum,
}
_DECADES = tuple(range(10, 130, 10))
_UNKNOWN = "not recorded"


def is_in_cohort(row: Row) -> Truth:
    return all_true(*(one.truth for one in row.criteria))


def meets_all(row: Row) -> Truth:
    return all_true(*(one.truth for one in (*row.criteria, *row.tested)))


@dataclass(frozen=True)
class Measured:
    """The numbers of some patients, in one unit."""

    numbers: dict[str, list[float]]  # by patient
    unit: str
    inexact: tuple[str, ...]  # who has a value that is no exact number in that unit
    is_count: bool
    is_duration: bool

    def aggregate(self, name: str, rows: Sequence[Row]) -> float | None:
        values = [value for row in rows for value in self.numbers.get(row.patient.id, ())]
        own = round(_AGGREGATES[name](values), 4) if values else None
        return int(own) if own is not None and self.is_count and float(own).is_integer() else own


def measured(rows: Sequence[Row]) -> Measured:
    """In the unit that most of them have. Raises Abstention where the measure is no number at all."""
    findings = {row.patient.id: row.measure for row in rows if row.measure}
    results = {patient: one.result for patient, one in findings.items() if one.result}
    scale = _commonest_unit(list(results.values()))
    numbers = {patient: own for patient, one in results.items() if (own := _exact_numbers(one, scale))}
    return Measured(
        numbers,
        scale.unit,
        tuple(patient for patient, one in findings.items() if one.truth is not False and patient not in numbers),
        is_count=any(isinstance(one, Number) and one.is_count for one in results.values()),
        is_duration=any(isinstance(one, Duration) or _is_of_lengths(one) for one in results.values()),
    )


def _commonest_unit(results: Sequence[Result | Events]) -> Quantity:
    units = Counter((one.unit, one.ucum) for result in results for one in _quantities(result))
    if results and not units:
        text = "That is not one number for each patient. Name one, such as the systolic pressure or a count."
        raise Abstention(Status.UNSUPPORTED, text)
    return Quantity(1, *max(units, key=units.__getitem__, default=()))


def _exact_numbers(result: Result | Events, scale: Quantity) -> list[float]:
    """All or none: a value such as "<0.1" would move an aggregate by an amount that is not known."""
    analyte = "".join(one.concept.name for one in _records(result)[:1])
    own = [one if one.scale == scale.scale else converted(one, scale, analyte) for one in _quantities(result)]
    return [one.value for one in own if one] if all(one and not one.comparator for one in own) else []


def _is_of_lengths(result: Result | Events) -> bool:
    return isinstance(result, Listing) and result.step.name == "durations"


def _records(result: Result | Events) -> tuple[Event, ...]:
    return result.sure if isinstance(result, Events) else result.records


def _quantities(result: Result | Events) -> list[Quantity]:
    if isinstance(result, Number | Duration):
        return [result.quantity]
    if isinstance(result, Events):
        is_one_thing = len({one.concept for one in result.sure}) == 1
        return [one.value for one in result.sure if isinstance(one.value, Quantity) and is_one_thing]
    entries = result.entries if isinstance(result, Listing) and _is_of_lengths(result) else ()
    return [one.value for one in entries if isinstance(one.value, Quantity)]


def groups(plan: Plan, rows: Sequence[Row]) -> dict[str, list[Row]]:
    """By sex or by age band, in order. Bands that the question names are there even if empty."""
    found: dict[tuple[float, str], list[Row]] = defaultdict(list)
    starts = (0, *(plan.bands or _DECADES))
    for start in starts if plan.bands else ():
        found[_band(start, starts)] = []
    for row in rows:
        if plan.breakdown == "by_sex":
            found[not row.patient.gender, row.patient.gender or _UNKNOWN].append(row)
        else:
            found[_age_band(row, starts)].append(row)
    return {label: own for (_, label), own in sorted(found.items(), key=lambda one: one[0])}


def _age_band(row: Row, starts: tuple[int, ...]) -> tuple[float, str]:
    """The dead have the age at which they died."""
    birth, death, today = row.patient.birth, row.patient.death, row.now.replace(tzinfo=None)
    if birth is None or (row.is_deceased and death is None):
        return float("inf"), _UNKNOWN
    age = age_between(birth, *((death.first, death.last) if row.is_deceased and death else (today, today)))
    bands = {_band(age.value + more, starts) for more in (0, bool(age.comparator))}
    return bands.pop() if len(bands) == 1 else (float("inf"), _UNKNOWN)


def _band(age: float, starts: tuple[int, ...]) -> tuple[float, str]:
    at = bisect_right(starts, age)
    return starts[at - 1], f"{starts[at - 1]} to {starts[at] - 1}" if starts[at:] else f"{starts[-1]} and over"


def ranking(plan: Plan, rows: Sequence[Row]) -> list[tuple[str, int]]:
    """Every name with its count, the commonest first."""
    counts: Counter[str] = Counter()
    spellings: dict[str, str] = {}
    linked = {link.entry.concept for step in plan.steps[-1:] for one in step.subjects[:1] for link in one.links}
    for row in rows:
        found = row.measure.result if row.measure else None
        names = [spellings.setdefault(one.casefold(), one) for one in _names(found, linked)]
        counts.update(names if plan.by_records else set(names))
    return sorted(counts.items(), key=lambda one: (-one[1], one[0]))


def _names(result: Result | Events | None, linked: set[Concept]) -> Iterator[str]:
    """Of a mixture, each ingredient counts or, where a class of drugs is asked for, those that are `linked`."""
    if isinstance(result, Texts):
        yield from (one if isinstance(one, str) else phrasing.name(one) for one in result.texts)
    for record in result.sure if isinstance(result, Events) else ():
        if record.kind in MEDICATIONS:
            own = record.categories or (record.concept,)
            yield from map(_ingredient, [one for one in own if one in linked] or own)
        elif not record.is_component:
            yield phrasing.name(record)


@lru_cache(maxsize=1 << 12)
def _ingredient(drug: Concept) -> str:
    """Strengths and brands of one drug count together."""
    return " / ".join(sorted(entry_for(Kind.PRESCRIPTION, drug).profile.own_terms)) or drug.name
