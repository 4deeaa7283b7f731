"""Conditions that place a record in a class, in a stay, or before or after another record."""

from datetime import UTC

from fhirqa.errors import FormError
from fhirqa.normalizer.text.words import words
from fhirqa.package_data import phrases, read_toml
from fhirqa.qa.answer import Abstention, Status
from fhirqa.qa.execution.operators.registry import operator
from fhirqa.qa.execution.operators.values import Events, Pick, Scope, Truth, Wanted, all_true, any_true, opposite
from fhirqa.qa.execution.timeframes import length_of
from fhirqa.qa.phrasing import records as phrasing
from fhirqa.records.model.chart import RESULTS, Event, Kind
from fhirqa.records.model.time import Interval, Moment

# Each class, with the kinds of record that hold it.
CLASSES = dict.fromkeys(("visit", "admission", "icu", "ward"), frozenset({Kind.ENCOUNTER}))
CLASSES |= dict.fromkeys(("lab", "microbiology", "vital", "output"), RESULTS) | {
    "intake": RESULTS | {Kind.ADMINISTRATION}
}
ROUTES = {
    name: route for route, names in read_toml("qa/data/taggers.toml")["routes"].items() for name in phrases(names)
}


@operator(in_paper=())
def in_class(event: Event, name: str) -> Truth:
    if name not in CLASSES:
        raise FormError(f"unknown class {name}; the classes are {', '.join(CLASSES)}")
    if name == "visit":
        return event.kind is Kind.ENCOUNTER and not event.encounter and not event.is_component
    if name == "ward" and event.kind is Kind.ENCOUNTER and event.encounter and event.categories:
        return True  # a unit's stay with an Encounter of its own
    if name == "intake" and event.kind is Kind.ADMINISTRATION:
        return bool(event.dose and event.dose.scale == "mL")
    return True if name in event.flags else None if name == "admission" and "unclear class" in event.flags else False


@operator(says="other than {}", in_paper=())
def other_than(event: Event, concept: Wanted) -> Truth:
    return not event.concept.is_in(concept.codes)


@operator(says="by the route {}", in_paper=())
def has_route(event: Event, route: str, *, scope: Scope) -> Truth:
    """A route that the chart itself has means just that one. Otherwise its other names count."""
    wanted, own = route.casefold(), event.route.casefold()
    if not own and event.kind is Kind.ADMINISTRATION:
        return None
    if wanted == own or wanted in scope.index.routes or not own:
        return wanted == own
    theirs = {ROUTES.get(part.strip(), part.strip()) for part in own.removesuffix(" route").split("/")}
    return ROUTES.get(wanted, wanted) in theirs or words(wanted) == words(own)


@operator(says="during {}", in_paper=())
def during(event: Event, stay: Pick, *, scope: Scope) -> Truth:
    """By the visit that the record names, if it names one; else by its time."""
    return _within(event, stay.event, scope)


@operator(says="during any {}", in_paper=())
def during_any(event: Event, stays: Events, *, scope: Scope) -> Truth:
    return any_true(*(_within(event, one, scope) for one in stays.complete()))


def _within(event: Event, whole: Event, scope: Scope) -> Truth:
    if event.reference == whole.reference and not whole.is_component:
        return True
    if in_class(whole, "visit") and (
        named := event.encounter or (event.reference if in_class(event, "visit") and "admission" in event.flags else "")
    ):
        return whole.reference in (named, scope.index.part_of.get(named))
    if whole.time is None or (whole.end is None and not whole.current):
        return False if _compare(event, whole.time, before=True) else None
    is_later = whole.end is not None and _compare(event, whole.end, before=False)
    return opposite(any_true(_compare(event, whole.time, before=True), is_later))


def _compare(event: Event, moment: Moment | None, before: bool) -> Truth:
    if event.time is None or moment is None:
        return None
    if event.time.precision == moment.precision == "time":
        return event.time.instant < moment.instant if before else event.time.instant > moment.instant
    earlier, later = (event.time, moment) if before else (moment, event.time)
    return True if earlier.last < later.first else False if earlier.first > later.last else None


def _end_of(anchor: Pick) -> Moment:
    if anchor.event.end is None:
        raise Abstention(
            Status.NOT_FOUND, f"No record of an end date: {phrasing.describe(anchor.event)}.", anchor.events
        )
    return anchor.event.end


@operator(says="before {}", in_paper=())
def before(event: Event, anchor: Pick) -> Truth:
    return event not in anchor.events and _compare(event, anchor.event.time, before=True)


@operator(says="after {}", in_paper=())
def after(event: Event, anchor: Pick) -> Truth:
    return event not in anchor.events and _compare(event, anchor.event.time, before=False)


@operator(says="before the end of {}", in_paper=())
def before_end(event: Event, anchor: Pick) -> Truth:
    return _compare(event, _end_of(anchor), before=True)


@operator(says="after the end of {}", in_paper=())
def after_end(event: Event, anchor: Pick) -> Truth:
    return _compare(event, _end_of(anchor), before=False)


def _near(event: Event, moment: Moment | None, length: str, back: bool, on: bool) -> Truth:
    """Whether it lies in the stretch that goes `back` from the moment, or `on` from it, or both."""
    if event.time is None or moment is None:
        return None
    step, zone = length_of(length), UTC if event.time.precision == moment.precision == "time" else None
    first, last = moment.bounds(zone)
    widest = Interval(first - step * back, last + step * on, zone).contains(event.time)
    # A landmark with only a date may have been at any time of that day.
    return widest and (Interval(last - step * back, first + step * on, zone).contains(event.time) or None)


@operator(says="within {1} after {0}", in_paper=())
def soon_after(event: Event, anchor: Pick, length: str) -> Truth:
    return event not in anchor.events and _near(event, anchor.event.time, length, back=False, on=True)


@operator(says="within {1} before {0}", in_paper=())
def soon_before(event: Event, anchor: Pick, length: str) -> Truth:
    return event not in anchor.events and _near(event, anchor.event.time, length, back=True, on=False)


@operator(says="within {1} of {0}", in_paper=())
def near(event: Event, anchor: Pick, length: str) -> Truth:
    return event not in anchor.events and _near(event, anchor.event.time, length, back=True, on=True)


@operator(says="on the day of {}", in_paper=())
def same_day(event: Event, anchor: Pick) -> Truth:
    if not (event.time and (day := anchor.event.time)) or day.precision in ("year", "month"):
        return None
    whole = Moment.parse(day.date)
    return event not in anchor.events and Interval(whole.first, whole.last).contains(event.time)


@operator(says="in the same admission as {}", in_paper=())
def same_stay(event: Event, anchor: Pick, *, scope: Scope) -> Truth:
    truths = [all_true(_within(anchor.event, one, scope), _within(event, one, scope)) for one in scope.index.stays]
    return event not in anchor.events and any_true(*truths)
