"""Every arrangement of a question's operators that the types allow."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import permutations, product
from math import prod

from fhirqa.grammar.types import Type
from fhirqa.qa.execution.operators import OPERATORS, SIGNATURES
from fhirqa.qa.parsing.lexicon import Reading, lexicon
from fhirqa.qa.parsing.segments import Segments
from fhirqa.qa.parsing.shapes import COMPARISONS, Shape
from fhirqa.records.model.chart import LASTING, RESULTS, Kind

_MAX_READINGS = 20_000
_MAX_OPERATORS = 3
# These say which records are meant, so they never stand at the top.
_ONLY_FILTERS = {"time_within", "is_current", "at_location"}
_OUT_OF_RANGE = {"is_abnormal", "is_high", "is_low"}
_IN_A_PART = {"latest", "earliest", "max", "min", "is_healed", "end_time", "is_current", "time"}
OVER_NUMBERS = frozenset(
    {"first_max", "first_min", "change", "max", "min", "mean", "sum", "trend", "is_increasing", "is_decreasing"}
)


@dataclass(frozen=True, slots=True)
class Plan(Shape):
    """A form without its arguments."""

    marks: frozenset[str]

    def suits(self, kind: Kind) -> bool:
        operators = self.filters.union(self.chain)
        if not all(kind in lexicon().applies.get(operator, (kind,)) for operator in operators):
            return False
        # Results are moments: they do not say how long a value held.
        if kind in RESULTS and "duration" in self.chain and self.filters - {"time_within"}:
            return False
        now = "present" in self.marks and "ever" not in self.marks
        if "latest" in self.marks and "present" in self.marks and kind in LASTING and self.head != "status":
            return "is_current" in self.filters or "open" in self.marks  # "currently" is a state, not an order
        # "Is her A1c above 7?" is about the last one.
        if kind in RESULTS and self.head == "delta" and now and "some" not in self.marks:
            return not self.filters or "time_within" in self.filters
        return True


def plans(segments: Segments, loosely: bool = False, is_scoped: bool = False) -> list[Plan]:
    """Where the phrases give none, or `loosely`, their words are read one by one too."""
    tagged = frozenset(tag.operator for tag in segments.tags if tag.operator)
    if is_scoped or any(tag.role == "stay" for tag in segments.tags):
        tagged |= {"ever", "scoped"}
    meanings = [trigger.meaning for trigger in segments.triggers]
    whole = [tuple(meaning.readings) for meaning in meanings]
    loose = [tuple(meaning.readings + meaning.word_by_word) for meaning in meanings]
    return (not loosely and _plans(whole, tagged)) or _plans(loose, tagged)


def parts(segments: Segments, wanted: Type) -> list[Plan]:
    """For a part of a question, which gives one record or a set whatever the whole asks."""
    selectors = [tag.operator for tag in segments.tags if tag.role == "ordinal"]
    selectors = (
        selectors
        or sorted(segments.marks & {"max", "min"})
        or sorted(segments.marks & {"latest", "earliest"})
        or ["latest"]
    )
    filters = frozenset(tag.operator for tag in segments.tags if tag.operator and tag.role != "ordinal")
    # An operator here would be dropped.
    asked = [
        one
        for one in segments.triggers
        if all((reading.items & OPERATORS.keys()) - _IN_A_PART for reading in one.meaning.readings)
    ]
    if asked or len(selectors) > 1 or any(SIGNATURES[name].returns is not Type.TRUTH for name in filters):
        return []
    return [Plan((selectors[0],) if wanted is Type.EVENT else (), filters, frozenset({"ever", "part", *selectors}))]


def _plans(readings_of_each: list[tuple[Reading, ...]], tagged: frozenset[str]) -> list[Plan]:
    choices = list(dict.fromkeys(readings_of_each))
    if prod(map(len, choices)) > _MAX_READINGS:
        return []
    found: dict[Plan, None] = {}
    for items in dict.fromkeys(_items(readings, tagged) for readings in product(*choices)):
        if items is not None:
            found |= dict.fromkeys(_arrangements(items))
    return list(found)


def _items(readings: tuple[Reading, ...], tagged: frozenset[str]) -> frozenset[str] | None:
    items = tagged.union(*(reading.items for reading in readings))
    for reading in readings:
        if reading.needs and reading.needs.isdisjoint(
            tagged.union(*(other.items for other in readings if other is not reading))
        ):
            return None
    if any(reading.unless & items for reading in readings):
        return None
    for both, one in lexicon().merges:
        if both <= items:
            items = items - both | {one}
    return items if sum(item.startswith("unit:") for item in items) <= 1 else None


def _arrangements(items: frozenset[str]) -> Iterator[Plan]:
    operators = items & OPERATORS.keys()
    marks = (
        items - operators
        | operators & {"latest", "earliest"}
        | ({"latest"} if operators & {"nth", "nth_last"} else set())
    )
    conditions = {name for name in operators if SIGNATURES[name].returns is Type.TRUTH}
    others = operators - conditions
    # "Potassium over 5?" is a yes or no.
    if conditions - {"time_within"} and not others and not marks & {"open", "all"}:
        marks |= {"yes_no"}
    if len(others) > _MAX_OPERATORS:
        return
    about_any = marks & {"ever", "some"} and not marks & {"latest", "earliest"}
    tops = [None, *(name for name in sorted(conditions - _ONLY_FILTERS) if not about_any or name == "is_healed")]
    # "Was it below 23?" asks about any record; "is it below 23?" about the last.
    if not marks & {"present", "latest", "earliest"} and not others:
        of_any = COMPARISONS | (_OUT_OF_RANGE if "time_within" in conditions else set())
        tops = [top for top in tops if top not in of_any]
    if others & {"first", "last"} and not others - {"first", "last", "dose", "time"}:
        yield Plan(tuple(others & {"first", "last"}), frozenset(conditions), marks)
        return
    # Where no word says so, a question is about the latest record, or about whether there is one.
    for top, implied in product(tops, ((), ("latest",), ("delta",))):
        if top is None and "is_healed" in conditions and "yes_no" in marks and not about_any:
            continue
        for chain in permutations(sorted({*others, *implied, *filter(None, [top])})):
            plan = Plan(chain, frozenset(conditions - {top}), marks)
            if _is_well_typed(chain) and _fits_wording(plan):
                yield plan
    if (
        "is_current" in conditions
        and len(others & {"latest", "earliest"}) == len(others) == 1
        and "present" not in marks
    ):
        plan = Plan((*others, "is_current"), frozenset(conditions - {"is_current"}), marks)
        if "yes_no" in marks:
            yield plan


def _is_well_typed(chain: tuple[str, ...]) -> bool:
    given = Type.EVENTS
    for name in chain:
        if SIGNATURES[name].parameters[0] is not given:
            return False
        given = SIGNATURES[name].returns
    return True


def _fits_wording(plan: Plan) -> bool:
    marks = plan.marks
    if "every" in plan.chain:
        return len(plan.filters - {"time_within"}) == 1
    if "all" in marks and plan.is_yes_or_no and plan.filters.union(plan.chain) - {"delta", "time_within"}:
        return False
    if "closed" in marks or ("yes_no" in marks and "open" not in marks):
        return plan.is_yes_or_no
    if "all" in marks:
        return plan.head in ("list", "trend")
    return not (plan.is_yes_or_no and "open" in marks)
