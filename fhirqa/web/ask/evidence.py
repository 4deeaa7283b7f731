"""What an answer's tables hold."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from fhirqa.qa.answer import Item
from fhirqa.qa.execution.derived import Quotation
from fhirqa.qa.phrasing import records as phrasing
from fhirqa.records.model.chart import Event
from fhirqa.records.model.quantity import Quantity
from fhirqa.records.model.time import Moment

_NEAR, _FAR = 160, 10_000  # characters on each side of a sentence: shown, and shown on request


@dataclass(frozen=True, slots=True)
class Line:
    time: Moment | None
    name: str
    value: str
    state: str = ""
    reference: str = ""


@dataclass(frozen=True, slots=True)
class Excerpt:
    """Seven runs of a note: far, near, the sentence before and after the thing in its middle, near and far."""

    time: Moment | None
    reference: str
    runs: tuple[str, ...]


def of_quotation(quoted: Quotation) -> Excerpt:
    text, (start, end) = quoted.text, quoted.words
    first, last = min(quoted.sentence[0], start), max(quoted.sentence[1], end)
    near_first = text.rfind(" ", 0, max(first - _NEAR, 0)) + 1
    near_last = found if (found := text.find(" ", last + _NEAR)) >= 0 else len(text)
    cuts = max(near_first - _FAR, 0), near_first, first, start, end, last, near_last, near_last + _FAR
    return Excerpt(quoted.time, quoted.reference, tuple(text[a:b] for a, b in pairwise(cuts)))


def of_record(event: Event) -> Line:
    return Line(event.time, phrasing.name(event), phrasing.result(event), phrasing.state(event), event.reference)


def of_item(item: Item) -> Line:
    return Line(Moment.parse(item.time) if item.time else None, item.label, value_of(item))


def value_of(item: Item) -> str:
    match item.value:
        case bool():
            return "yes" if item.value else "no"
        case int() | float():
            return str(Quantity(item.value, item.unit or "", comparator=item.comparator))
    return "" if item.value is None or item.label.startswith(item.value) else item.value


def adds_to(items: Sequence[Line], records: Sequence[Line]) -> bool:
    """Whether a list says anything that the table of its evidence does not."""
    said = {(one.time, one.name, value) for one in records for value in (one.value, "", one.time and one.time.text)}
    return any((one.time, one.name, one.value) not in said for one in items)
