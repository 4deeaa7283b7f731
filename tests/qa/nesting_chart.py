"""A seeded, made-up chart as plain data and as FHIR, and the constructions that choose among its results.

Nothing here imports fhirqa. English is in the marked notation: `[words|role]`.
"""

import random
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

DAY = timedelta(days=1)


def at(month, day, year=2024, hour=12):
    return datetime(year, month, day, hour, tzinfo=UTC)


NOW = at(12, 15)
STAYS = {"first": (at(2, 5), at(2, 16)), "second": (at(5, 6), at(5, 28)), "third": (at(9, 9), at(9, 20))}
PROCEDURES = {
    "appendectomy": at(1, 10, 2023),
    "colectomy": at(2, 9),
    "thoracentesis": at(5, 17),
    "bronchoscopy": at(5, 22),
    "colonoscopy": at(9, 14),
}
VANCOMYCIN = (at(5, 7), at(5, 12))
RANGES = {"potassium": (3.5, 5.1), "sodium": (135, 145)}
EDGES = set()  # the days on which a window begins or ends: no result falls on one, so that no edge is in dispute


class Result(NamedTuple):
    time: datetime
    value: float


class Pick(NamedTuple):
    """Words that choose results, and the function on lists that they mean."""

    kind: str  # "window", "ends" (the first or last N) or "filter"
    words: str
    keep: Callable


def window(words, start=None, end=None):
    EDGES.update(edge.date() for edge in (start, end) if edge)
    start, end = start or at(1, 1, 2000), end or NOW
    return Pick("window", words, lambda rows: [row for row in rows if start < row.time < end])


def where(words, holds):
    return Pick("filter", words, lambda rows: [row for row in rows if holds(row.value)])


def above(limit):
    return where(f"[above {limit:g}|above]", lambda value: value > limit)


def below(limit):
    return where(f"[below {limit:g}|below]", lambda value: value < limit)


def between(low, high):
    return where(f"[between {low} and {high}|range]", lambda value: low < value < high)


def outside(low, high):
    return where(f"[above {high}|above] [or|or] [below {low}|below]", lambda value: value > high or value < low)


def not_above(limit):
    return where(f"[not|not] [above {limit}|above]", lambda value: not value > limit)


def last(words, n):
    return Pick("ends", f"[last {words}|last_n]", lambda rows: rows[-n:])


def first(words, n):
    return Pick("ends", f"[first {words}|first_n]", lambda rows: rows[:n])


def beside(side, name, days=None):
    """Before or after a procedure, for so many days or without limit."""
    time, words = PROCEDURES[name], f"[{side}|{side}] the [{name}|procedure]"
    far = days and time + (days if side == "after" else -days) * DAY
    words = f"[in the {days} days|length] {words}" if days else words
    return window(words, time, far) if side == "after" else window(words, far, time)


def from_to(one, other):
    words = f"[between|from] the [{one}|procedure] [and|to] the [{other}|procedure]"
    return window(words, PROCEDURES[one], PROCEDURES[other])


def after_discharge(days, ordinal):
    end, role = STAYS[ordinal][1], "first" if ordinal == "first" else "nth"
    words = f"[within {days} days|length] [after|after] the [{ordinal}|{role}] [discharge|discharge]"
    return window(words, end, end + days * DAY)


def stay(ordinal):
    role = "first" if ordinal == "first" else "nth"
    return window(f"[during|during] the [{ordinal}|{role}] [admission|admission]", *STAYS[ordinal])


# Each construction comes with several numbers, so that a pair can take those with which both of its halves matter.
SCOPES = {
    "calendar": [
        window("[in May 2024|date]", at(5, 1, hour=0), at(6, 1, hour=0)),
        window("[in February 2024|date]", at(2, 1, hour=0), at(3, 1, hour=0)),
        window("[in 2023|date]", at(1, 1, 2023, 0), at(1, 1, hour=0)),
    ],
    "since": [
        window("[since May 14, 2024|date]", at(5, 14, hour=0)),
        window("[since June 20, 2024|date]", at(6, 20, hour=0)),
    ],
    "stay": [stay(ordinal) for ordinal in STAYS],
    "landmark": [beside(side, "thoracentesis") for side in ("before", "after")],
    "length": [
        beside("before", "thoracentesis", 30),
        beside("after", "thoracentesis", 21),
        beside("after", "colectomy", 30),
    ],
    "two landmarks": [from_to("colectomy", "thoracentesis"), from_to("thoracentesis", "colonoscopy")],
    "drug stopped": [window("[after|after] [vancomycin|drug] was [stopped|end]", VANCOMYCIN[1])],
    "after discharge": [after_discharge(30, "second"), after_discharge(90, "first"), after_discharge(100, "first")],
    "last N": [last("3", 3), last("five", 5), last("8", 8), last("twelve", 12), last("30", 30)],
    "first N": [first("three", 3), first("5", 5), first("eight", 8), first("12", 12), first("thirty", 30)],
}
ABNORMAL = where("[abnormal|abnormal]", lambda value: not RANGES["potassium"][0] < value < RANGES["potassium"][1])
FILTERS = {
    "above": [above(limit) for limit in (2.5, 3.8, 4.5, 5.3, 6.5)],
    "below": [below(limit) for limit in (2.5, 3.8, 4.5, 5.3, 6.5)],
    "between": [between(*ends) for ends in ((3.2, 4.4), (4, 5.5), (2.5, 6.5), (6.5, 7))],
    "abnormal": [ABNORMAL],
    "above or below": [outside(*ends) for ends in ((3.3, 5.5), (4, 4.8), (2.5, 6.5))],
    "not above": [not_above(limit) for limit in (2.5, 4.2, 5.4, 6.5)],
}


def results(seed, values):
    """At most one result a day, no two of the same value, and none of a round value that a question could name."""
    rng, rows = random.Random(seed), []
    spells = [  # first day, last day, how many results
        (at(3, 1, 2023), at(12, 20, 2023), 5),
        (*STAYS["first"], 5),
        (at(2, 18), at(3, 8), 3),
        (at(3, 15), at(4, 14), 1),
        (at(4, 20), at(4, 29), 2),
        (STAYS["second"][0], PROCEDURES["thoracentesis"], 6),
        (PROCEDURES["thoracentesis"], STAYS["second"][1], 5),
        (at(5, 29), at(6, 6), 3),
        (at(6, 9), at(6, 26), 4),
        (*STAYS["third"], 5),
        (at(10, 1), at(12, 1), 3),
    ]
    taken = EDGES | {time.date() for time in (*PROCEDURES.values(), *VANCOMYCIN)}
    for start, end, n in spells:
        days = [start + step * DAY for step in range((end - start).days + 1)]
        rows += rng.sample([day for day in days if day.date() not in taken], n)
    times = [day.replace(hour=rng.randrange(6, 18), minute=rng.randrange(60)) for day in sorted(rows)]
    return [Result(*row) for row in zip(times, rng.sample(values, len(times)), strict=True)]


POTASSIUM = results(6, [n / 100 for n in range(290, 610) if n % 10])
SODIUM = results(2, [n / 10 for n in range(1270, 1500) if n % 10])


def stamp(time):
    return time.strftime("%Y-%m-%dT%H:%M:%SZ")


def resources():
    def coded(system, code, name):
        return {"coding": [{"system": system, "code": code, "display": name}], "text": name}

    def amount(value):
        return {"value": value, "unit": "mmol/L", "system": "http://unitsofmeasure.org", "code": "mmol/L"}

    def period(start, end):
        return {"start": stamp(start), "end": stamp(end)}

    terms = "http://terminology.hl7.org/CodeSystem"
    records = [
        {
            "resourceType": "Observation",
            "status": "final",
            "category": [coded(f"{terms}/observation-category", "laboratory", "Laboratory")],
            "code": coded("http://loinc.org", code, name.title()),
            "effectiveDateTime": stamp(row.time),
            "valueQuantity": amount(row.value),
            "referenceRange": [{"low": amount(RANGES[name][0]), "high": amount(RANGES[name][1])}],
        }
        for name, code, rows in (("potassium", "2823-3", POTASSIUM), ("sodium", "2951-2", SODIUM))
        for row in rows
    ]
    records += [
        {
            "resourceType": "Encounter",
            "status": "finished",
            "class": {"system": f"{terms}/v3-ActCode", "code": "IMP", "display": "inpatient encounter"},
            "type": [{"text": "Hospital admission"}],
            "period": period(*ends),
        }
        for ends in STAYS.values()
    ]
    records += [
        {
            "resourceType": "Procedure",
            "status": "completed",
            "code": {"text": name.title()},
            "performedDateTime": stamp(time),
        }
        for name, time in PROCEDURES.items()
    ]
    records.append(
        {
            "resourceType": "MedicationRequest",
            "status": "stopped",
            "intent": "order",
            "medicationCodeableConcept": {"text": "Vancomycin"},
            "authoredOn": stamp(VANCOMYCIN[0]),
            "dosageInstruction": [{"timing": {"repeat": {"boundsPeriod": period(*VANCOMYCIN)}}}],
        }
    )
    random.Random(3).shuffle(records)  # so that no answer can come from the order of the file
    return [
        {"resourceType": "Patient", "id": "p", "gender": "female", "birthDate": "1956-08-27"},
        *(record | {"id": f"r{n}", "subject": {"reference": "Patient/p"}} for n, record in enumerate(records)),
    ]
