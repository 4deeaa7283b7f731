"""Records in words."""

import re
from collections.abc import Sequence
from functools import lru_cache

from fhirqa.qa.execution.amounts import blood_pressure
from fhirqa.qa.execution.derived import Ending, Period
from fhirqa.qa.execution.results import DAYS_IN, Duration
from fhirqa.records.model.chart import LASTING, RESULTS, Ages, Event, Kind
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
_ANY_VISIT = ("patient encounter procedure", "encounter", "inpatient")
_NAMED_AT_MOST = 6
_EVERY = {"day": "daily", "month": "monthly", "year": "yearly"}
_AGGREGATES = {"sum": "total", "max": "maximum", "min": "minimum", "count_distinct": "distinct count"}


@lru_cache(maxsize=1 << 12)
def plain(display: str) -> str:
    return _CLUTTER.sub("", display)


def period_noun(aggregate: str, length: str) -> str:
    return f"{_EVERY[length]} {_AGGREGATES.get(aggregate, aggregate)}"


def name(event: Event) -> str:
    if isinstance(event, Period):
        return period_noun(event.aggregate, event.length) + f" of {name(event.members[-1])}" * bool(event.concept.names)
    is_named_apart = event.kind is Kind.ALLERGY and not event.concept.names and "code without a name" in event.flags
    own = plain(next((one.name for one in event.concepts if one.names and is_named_apart), event.concept.name))
    if event.kind is Kind.ENCOUNTER and own.casefold() in _ANY_VISIT:
        return next((name for flag, name in STAYS.items() if flag in event.flags), "visit")
    if event.kind is Kind.ALLERGY and "allerg" not in own.lower():
        return f"{own} allergy"
    if event.kind is Kind.IMMUNIZATION and "vaccin" not in own.lower():
        return f"{own} vaccine"
    return f"{own} ({event.relative})" if event.relative else own


def title(event: Event) -> str:
    """Its name, as a sentence has it."""
    own = name(event)
    return f"the {own}" if isinstance(event, Period) or own in ("visit", *STAYS.values()) else own


def on(moment: Moment | None, with_clock: bool = False) -> str:
    if moment is None:
        return "with no date"
    if moment.precision in ("year", "month"):
        return f"in {moment.text}"
    return f"on {moment.date}" + (f" at {moment.first:%H:%M}" if with_clock and moment.precision == "time" else "")


def happened(event: Event, with_clock: bool = False) -> str:
    """ "was ordered on 2020-01-05"."""
    if event.ages:
        return f"{_VERBS.get(event.kind, 'began')} {_at_age(event.ages)}"
    if event.time is None:
        return "is recorded with no date"
    verb = "was recorded" if event.time_is_entry else _VERBS.get(event.kind, "began")
    verb = (
        "ended"
        if isinstance(event, Ending) or "no start" in event.flags
        else "was grown"
        if "organism" in event.flags
        else verb
    )
    return f"{verb} {on(event.time, with_clock)}"


def _at_age(ages: Ages) -> str:
    return f"at the age of {' to '.join(dict.fromkeys(map(str, ages)))}"


def result(event: Event) -> str:
    """The value of a record, or else its dose; empty when it has neither."""
    if event.kind is Kind.ENCOUNTER or "organism" in event.flags:
        return ""
    match event.value:
        case bool():
            return "yes" if event.value else "no"
        case Moment():
            return event.value.text
        case Quantity() | str():
            return str(event.value).rstrip(". ")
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


def describe(event: Event, with_clock: bool = False) -> str:
    """A clause about the record."""
    said, when = result(event), on(event.time, with_clock)
    if isinstance(event, Ending):
        return f"{title(event)} {happened(event, with_clock)}"
    if event.kind in RESULTS and said:
        if isinstance(event.value, Quantity) or blood_pressure(event):
            return f"{title(event)} was {said} {when}"
        if event.value is None and event.parts:
            verb = "grew" if all("organism" in part.flags for part in event.parts) else "showed"
            return f"{name(event)} {when} {verb} {said}"
        if event.time is None:
            return f'the undated result of "{name(event)}" was {said}'
        return f'the result of "{name(event)}" {when} was {said}'
    if event.kind is Kind.PERSON and event.value is not None:
        is_dated = isinstance(event.value, Moment)
        return f"{name(event)} {'was ' + when if 'death' in event.flags and is_dated else 'is ' + said}"
    return f"{title(event)} {happened(event, with_clock)}{_particulars(event)}"


def _particulars(event: Event) -> str:
    lasted = event.end and event.time and event.end.date != event.time.date
    aside = "; ".join(filter(None, (result(event), state(event) or (f"ended {on(event.end)}" if lasted else ""))))
    return f" ({aside})" if aside else ""


def brief(event: Event, with_name: bool) -> str:
    """As an entry of a list: "4.5 mmol/L on 2024-01-01"."""
    own, when = name(event) if with_name else "", on(event.time) if event.time else "(no date)"
    when = _at_age(event.ages) if event.ages else f"recorded {when}" if event.is_only_noted and event.time else when
    if event.kind is Kind.PERSON and event.value is not None:
        return f"{own} {result(event)}".strip()
    if event.kind in RESULTS and (said := result(event)):
        return f"{own}, {said} {when}" if own else f"{said} {when}"
    if event.kind is Kind.ENCOUNTER and event.time and event.end and event.end.date != event.time.date:
        return f"{own} from {event.time.date} to {event.end.date}".strip()
    return f"{own} {when}{_particulars(event)}".strip()


def length_words(length: Duration) -> str:
    number = length.quantity
    shown = f"{'at least ' * bool(number.comparator)}{round(number.value, 2):g} "
    shown += length.unit.removesuffix("s") if abs(number.value) == 1 else length.unit
    years = abs(length.days) / DAYS_IN["years"]
    return f"{shown} ({years:.1f} years)" if length.unit == "days" and years > 2 else shown


def listed(texts: Sequence[str], at_most: int = _NAMED_AT_MOST) -> str:
    texts = list(dict.fromkeys(texts))
    more = len(texts) - at_most
    return "; ".join(texts[:at_most]) + (f"; and {more} more" if more > 0 else "")


def joined(texts: Sequence[str], conjunction: str, at_most: int = _NAMED_AT_MOST) -> str:
    """ "a, b and c"."""
    if len(texts) > at_most:
        texts = [*texts[:at_most], f"{len(texts) - at_most} more"]
    return f"{', '.join(texts[:-1])} {conjunction} {texts[-1]}" if texts[1:] else "".join(texts)


def plural(noun: str) -> str:
    return re.sub(r"(?<![aeiou])y$", "ie", noun) + "s"


def counted(number: int, noun: str) -> str:
    return f"{number} {noun if number == 1 else plural(noun)}"


def sentence(text: str) -> str:
    first = text.partition(" ")[0]
    return (text[:1].upper() + text[1:] if first.islower() else text).rstrip(".") + "."


def ordinal(number: int) -> str:
    return f"{number}{'th' if number // 10 % 10 == 1 else {1: 'st', 2: 'nd', 3: 'rd'}.get(number % 10, 'th')}"
