"""Finds the records that meet a λ's conditions."""

from collections.abc import Sequence

from fhirqa.qa.execution.amounts import amount, units_in_use
from fhirqa.qa.execution.no_answer import NoAnswer, Reason
from fhirqa.qa.execution.operators.values import Condition, Events, Measure, Scope
from fhirqa.records.model.chart import Event


def select(conditions: tuple[Condition, ...], scope: Scope) -> Events:
    subjects, filters = [one for one in conditions if one.pool], [one for one in conditions if not one.pool]
    pool = next((one.pool() for one in subjects if one.pool), scope.chart.events)
    doubts: dict[Event, tuple[Condition, ...]] = {}
    found = _meeting(subjects, pool, doubts)
    _check_units(filters, found)
    kept = _meeting(filters, found, doubts)
    # With no subject, the rest of the chart is no near miss.
    passed_over = set(found).difference(kept) if subjects and filters else ()
    return Events(
        tuple(one for one in kept if one not in doubts),
        {one: doubts[one] for one in kept if one in doubts},
        tuple(one for one in found if one in passed_over),
        conditions,
    )


def _meeting(
    conditions: list[Condition], pool: Sequence[Event], doubts: dict[Event, tuple[Condition, ...]]
) -> Sequence[Event]:
    """Those that fail none of the conditions. Notes in `doubts` which of them a record cannot be tested on."""
    for condition in conditions:
        kept = []
        for event in pool:
            if (truth := condition.test(event)) is None:
                own = condition.arguments[0].unsure[event] if condition.name == "among" else (condition,)
                doubts[event] = (*doubts.get(event, ()), *own)
            if truth is not False:
                kept.append(event)
        pool = kept
    return pool


def _check_units(filters: list[Condition], events: Sequence[Event]) -> None:
    """A number with no unit means nothing where the records have several."""
    arguments = (argument for one in filters for leaf in one.leaves() for argument in leaf.arguments)
    bare = next((one for one in arguments if isinstance(one, Measure) and not one.quantities[0].unit), None)
    if bare is None or len(units := units_in_use(events)) < 2:
        return
    samples = {number.scale.lower(): (number, event) for event in events if (number := amount(event))}
    (first, _), *others = (samples[scale] for scale in units)
    for number, event in others:
        same = number.in_unit_of(first, event.concept.name)
        if same is None or same.value != number.value:
            raise NoAnswer(Reason.BARE_NUMBER, (event,), bare, choices=tuple(units.values()))
