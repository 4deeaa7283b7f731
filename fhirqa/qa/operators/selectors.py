"""Operators that choose one record of a set."""

from fhirqa.qa.operators.comparisons import on_one_scale
from fhirqa.qa.operators.registry import operator
from fhirqa.qa.operators.values import Events, Pick
from fhirqa.records.chart import Event


def _by_time(events: Events, sign: int, adjective: str) -> Pick:
    def rank(event: Event) -> tuple[bool, float]:
        return (True, sign * event.time.instant) if event.time else (False, 0)

    best = max(map(rank, events.sure or events.some()))
    # A record that may not belong matters only if it would have been chosen.
    if any(rank(event) > best for event, _ in events.unsure):
        raise events.undecided()
    ties = [event for event in events.sure if rank(event) == best]
    ties.sort(key=lambda event: (event.value is None and not event.parts, event.current is False))
    return Pick(tuple(ties), events, adjective)


def _by_amount(events: Events, sign: int, adjective: str) -> Pick:
    measured = on_one_scale(events.some())
    outward = ">" if sign > 0 else "<"

    def rank(comparator: str | None, value: float) -> tuple[float, int]:
        return sign * value, 0 if not comparator else 1 if comparator.startswith(outward) else -1

    best = max(rank(number.comparator, number.value) for _, number in measured)
    ties = [event for event, number in reversed(measured) if rank(number.comparator, number.value) == best]
    open_ended = any(rank(number.comparator, number.value)[1] > 0 for _, number in measured)
    return Pick(tuple(ties), events, adjective, f"{outward}=" if open_ended and best[1] == 0 else None)


@operator()
def latest(events: Events) -> Pick:
    return _by_time(events, 1, "latest")


@operator()
def earliest(events: Events) -> Pick:
    return _by_time(events, -1, "earliest")


@operator("max")
def highest(events: Events) -> Pick:
    """Blood pressures rank by the systolic, and drugs by dose."""
    return _by_amount(events, 1, "highest")


@operator("min")
def lowest(events: Events) -> Pick:
    return _by_amount(events, -1, "lowest")
