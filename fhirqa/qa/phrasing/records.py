"""Records in words."""

import re
from collections.abc import Sequence

from fhirqa.qa.answer import Item, Scalar
from fhirqa.records.model.chart import LASTING, Event, Kind
from fhirqa.records.model.quantity import Quantity
from fhirqa.records.model.time import Moment

_CLUTTER = re.compile(
    r" \[[\w #]+/[\w ./]+\]| \[(Presence|Ratio|Score)\]| in (Serum or Plasma|Serum, Plasma or Blood|Blood)\b"
    r"| in Platelet poor plasma| by Coagulation assay|/Hemoglobin\.total"
    r"| panel with all children optional| by Automated count"
)
_VERBS = {
    Kind.OBSERVATION: "was recorded",
    Kind.REPORT: "was done",
    Kind.CONDITION: "began",
    Kind.PROCEDURE: "was done",
    Kind.PRESCRIPTION: "was ordered",
    Kind.MEDICATION_STATEMENT: "was taken",
    Kind.ADMINISTRATION: "was given",
    Kind.DISPENSE: "was dispensed",
    Kind.IMMUNIZATION: "was given",
    Kind.ORDER: "was ordered",
    Kind.PERSON: "was",
}
STAYS = {"admission": "admission", "icu": "ICU stay"}
_ANY_VISIT = ("patient encounter procedure", "encounter")
_NAMED_AT_MOST = 6


def plain(display: str) -> str:
    return _CLUTTER.sub("", display)


def name(event: Event) -> str:
    own = plain(event.concept.name)
    if event.kind is Kind.ENCOUNTER and own.casefold() in _ANY_VISIT:
        return next((name for flag, name in STAYS.items() if flag in event.flags), "visit")
    if event.kind is Kind.ALLERGY and "allerg" not in own.lower():
        return f"{own} allergy"
    if event.kind is Kind.IMMUNIZATION and "vaccin" not in own.lower():
        return f"{own} vaccine"
    return f"{own} ({event.relative})" if event.relative else own


def on(moment: Moment | None) -> str:
    if moment is None:
        return "with no date"
    return f"in {moment.text}" if moment.precision in ("year", "month") else f"on {moment.date}"


def happened(event: Event) -> str:
    """ "was ordered on 2020-01-05"."""
    if event.time is None:
        return "is recorded with no date"
    return f"{'was recorded' if event.time_is_entry else _VERBS.get(event.kind, 'began')} {on(event.time)}"


def blood_pressure(event: Event) -> tuple[Event, Event] | None:
    """The systolic and diastolic parts of a reading."""
    found = [
        next((part for part in event.parts if code in part.concept.codes or word in part.concept.name.lower()), None)
        for code, word in (("loinc|8480-6", "systolic"), ("loinc|8462-4", "diastolic"))
    ]
    if (
        found[0]
        and found[1]
        and "pressure" in (event.concept.name + found[0].concept.name).lower()
        and len(event.parts) <= 3
    ):
        return found[0], found[1]
    return None


def result(event: Event) -> str:
    """The value of a record, or else its dose; empty when it has neither."""
    match event.value:
        case bool():
            return "yes" if event.value else "no"
        case Moment():
            return event.value.text
        case Quantity() | str():
            return str(event.value)
    if pair := blood_pressure(event):
        return f"{result(pair[0]).partition(' ')[0]}/{result(pair[1])}"
    if event.parts:
        return ", ".join(f"{name(part)} {result(part)}".strip() for part in event.parts)
    return ", ".join(
        filter(None, (str(event.dose) if event.dose and event.dose.unit else "", event.instructions.rstrip(".")))
    )


def state(event: Event) -> str:
    """ "resolved on 2021-02-20"; empty when a status would say nothing."""
    ordinary = event.kind not in LASTING and event.status in ("completed", "finished", "")
    status = "" if ordinary else event.status or ("ended" if event.current is False else "")
    if status and event.end:
        status += f" {on(event.end)}"
    return ", ".join(filter(None, (status, "unconfirmed" if event.uncertain else "")))


def describe(event: Event) -> str:
    if event.kind in (Kind.OBSERVATION, Kind.REPORT) and result(event):
        return f"{name(event)} was {result(event)} {on(event.time)}"
    if event.kind is Kind.PERSON and event.value is not None:
        return f"{name(event)} is {result(event)}"
    aside = "; ".join(filter(None, (result(event), state(event))))
    return f"{name(event)} {happened(event)}" + (f" ({aside})" if aside else "")


def listed(texts: Sequence[str], at_most: int = _NAMED_AT_MOST) -> str:
    texts = list(dict.fromkeys(texts))
    more = len(texts) - at_most
    return "; ".join(texts[:at_most]) + (f"; and {more} more" if more > 0 else "")


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def sentence(text: str) -> str:
    first = text.partition(" ")[0]
    return (text[:1].upper() + text[1:] if first.islower() else text).rstrip(".") + "."


def items(event: Event) -> list[Item]:
    """A record as entries of a list. A panel gives one for each part."""
    if event.value is None and event.parts and event.kind is not Kind.ENCOUNTER:
        return [one for part in event.parts for one in items(part)]
    time = event.time.text if event.time else None
    if isinstance(event.value, Quantity):
        return [item(event.value, event)]
    value: Scalar | None = event.value.text if isinstance(event.value, Moment) else event.value
    return [
        Item(name(event) if value is None and event.kind is not Kind.OBSERVATION else value, None, time, name(event))
    ]


def item(number: Quantity, event: Event) -> Item:
    return Item(
        number.value, number.unit or None, event.time.text if event.time else None, name(event), number.comparator
    )


def ordinal(number: str) -> str:
    return number + ("th" if number[-2:-1] == "1" else {"1": "st", "2": "nd", "3": "rd"}.get(number[-1:], "th"))
